"""What `KMeans`'s ``init`` and ``n_init`` mean: the centres from which Lloyd's steps set out."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from mixmargin.arrays import Floats, Matrix
from mixmargin.backends import ClusterRows, Parts
from mixmargin.backends.kinds import to_host
from mixmargin.mixture.kmeans.breathing import breathe, settle
from mixmargin.mixture.kmeans.seeding import kmeans_plusplus, random_rows, working_sample
from mixmargin.parameters import check_choice, check_integer
from mixmargin.progress import Report

#: What ``n_init="auto"`` means for starts that are left to chance, as in scikit-learn.
_BLIND_STARTS = 10


def count_starts(init: Any, n_init: Any) -> int:
    """Check the two parameters, and return the number of starts."""
    named = isinstance(init, str)
    if named:
        check_choice("init", init, ("auto", "k-means++", "random"))
    if isinstance(n_init, str):
        check_choice("n_init", n_init, ("auto",))
        return _BLIND_STARTS if callable(init) or (named and init == "random") else 1
    count = check_integer("n_init", n_init, at_least=1)
    if count > 1 and not named and not callable(init):
        warnings.warn(
            "Explicit initial center position passed: performing only one init in KMeans "
            f"instead of n_init={count}.",
            RuntimeWarning,
            stacklevel=3,
        )
        return 1
    return count


def starts(
    X: Matrix,
    rows: ClusterRows,
    n_clusters: int,
    init: Any,
    count: int,
    max_steps: int,
    random: np.random.Generator,
    report: Report,
) -> Iterator[Floats]:
    """Yield `count` sets of centres or, for ``"auto"``, the one that a search among as many ends at."""
    shape = (n_clusters, X.shape[1])
    if callable(init):
        legacy = np.random.RandomState(random.integers(2**32))
        X = X.source if isinstance(X, Parts) else X
        for _ in range(count):
            yield _check_centres(init(X, n_clusters, random_state=legacy), shape)
    elif not isinstance(init, str):
        yield _check_centres(init, shape)
    else:
        sample = working_sample(rows, n_clusters, random)
        seed = random_rows if init == "random" else kmeans_plusplus
        seeds = (seed(sample, n_clusters, random) for _ in range(count))
        if init != "auto":
            yield from seeds
            return
        best = min((settle(sample, centres, max_steps) for centres in seeds), key=lambda s: s.errors.sum())
        centres = breathe(sample, best, random, max_steps, report).centres
        # So that seeds which find the same clusters also number them alike.
        yield centres[centres.sum(axis=1).argsort(kind="stable")]


def _check_centres(given: Any, shape: tuple[int, int]) -> Floats:
    if np.isscalar(given) or given is None:
        raise ValueError(f"init must be a name, a function or an array of shape {shape}, got {given!r}")
    if (
        type(given) is np.ndarray
        and given.shape == shape
        and given.dtype.kind == "f"
        and np.isfinite(given).all()
    ):
        return np.array(given, np.float64, order="C")  # The general check takes as long as a step.
    centres = check_array(
        to_host(given), accept_sparse=True, dtype=np.float64, order="C", copy=True, input_name="init"
    )
    for size, wanted, name in zip(centres.shape, shape, ("clusters", "features of the data"), strict=True):
        if size != wanted:
            raise ValueError(
                f"The shape of the initial centers {centres.shape} does not match "
                f"the number of {name} {wanted}."
            )
    return centres.toarray(order="C") if sparse.issparse(centres) else centres
