"""Every public method of the mixtures and of k-means, on 200 rows and on many, beside scikit-learn.

Where scikit-learn lacks a feature (weights, missing cells, mclust's structures, streams), it does the
nearest job that it can: the same call on complete, unweighted rows with full covariances. The rows are
skewed, correlated groups, to which nothing was tuned.
"""

import copy
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import cluster, mixture
from sklearn.exceptions import ConvergenceWarning

import mixmargin as mm
from benchmarks.harness import OURS, Bench, at_least
from mixmargin.mixture.structures import MCLUST_NAMES, SKLEARN_NAMES

#: Rows, columns and groups.
SIZES = {"small": (200, 5, 3), "large": (60_000, 12, 7)}
STEPS = 5


class Case(NamedTuple):
    """Two jobs, and a measure of their results in which higher is better. Without one, theirs is no match."""

    name: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    measure: Callable[[Any], float] | None = None


def run(bench: Bench) -> None:
    """Print a table for each size."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    for size, shape in SIZES.items():
        X = skewed_groups(*shape)
        title = "Methods on {} rows of {} columns, K={}".format(*shape)
        with bench.table(title, against=["scikit-learn"], answer="Answer", check=at_least(1e-4)) as table:
            for cases in (_mixture_fits, _mixture_queries, _kmeans):
                for name, ours, theirs, measure in cases(X, shape[2]):
                    if bench.wants(f"methods {size} {name}"):
                        jobs = {OURS: ours, "scikit-learn": theirs}
                        table.compare(name, jobs, measure or (lambda _: 0.0))


def skewed_groups(n_rows: int, n_columns: int, n_groups: int, seed: int = 0) -> np.ndarray:
    """Return groups of unequal sizes that overlap a little, each a linear map of gamma variables."""
    random = np.random.default_rng(seed)
    X = random.standard_gamma(9, (n_rows, n_columns)) / 3 - 3
    for rows in np.split(X, np.sort(random.integers(n_rows // 20, n_rows * 19 // 20, n_groups - 1))):
        mixing = np.eye(n_columns) + random.normal(0, 0.5 / n_columns**0.5, (n_columns, n_columns))
        rows[:] = rows @ mixing + random.normal(0, 5 / n_columns**0.5, n_columns)
    random.shuffle(X)
    return X


def _with_gaps(X: np.ndarray) -> np.ndarray:
    return np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)


def _mixture_fits(X: np.ndarray, K: int) -> Iterator[Case]:
    def steps(
        estimator: type, rows: np.ndarray = X, kind: str = "full", **arguments: Any
    ) -> Callable[[], Any]:
        options = {"accelerate": False} if estimator.__module__.startswith(OURS) else {}
        model = estimator(
            n_components=K, covariance_type=kind, init_params="random_from_data", random_state=0,
            reg_covar=0.1, tol=0, max_iter=STEPS, **options,
        )  # fmt: skip
        return partial(model.fit, rows, **arguments)

    def score(model: Any) -> float:
        return float(model.score(X[:5000]))

    ours, theirs = mm.GaussianMixture, mixture.GaussianMixture
    for kind in SKLEARN_NAMES:
        # scikit-learn's first tied covariance is that of all rows about zero, so only the default compares.
        same = None if kind == "tied" else score
        yield Case(f"{STEPS} steps, {kind}", steps(ours, kind=kind), steps(theirs, kind=kind), same)
        fits = (partial(each(K, covariance_type=kind, random_state=0).fit, X) for each in (ours, theirs))
        yield Case(f"default fit, {kind}", *fits, lambda model: model.score(X))
    for kind in sorted(set(MCLUST_NAMES) - set(SKLEARN_NAMES.values())):
        nearest = "diag" if kind.endswith("I") else "full"
        yield Case(f"{STEPS} steps, {kind}", steps(ours, kind=kind), steps(theirs, kind=nearest))
    singles, weights = X.astype(np.float32), np.linspace(0.5, 2, len(X))
    yield Case(f"{STEPS} steps, float32", steps(ours, singles), steps(theirs, singles), score)
    yield Case(f"{STEPS} steps, weights", steps(ours, sample_weight=weights), steps(theirs))
    for kind in ("full", "diag"):
        yield Case(
            f"{STEPS} steps, {kind}, 10% NaN", steps(ours, _with_gaps(X), kind), steps(theirs, kind=kind)
        )
    plain = partial(theirs(K, random_state=0).fit, X)
    yield Case("default fit, 10% NaN", partial(ours(K, random_state=0).fit, _with_gaps(X)), plain)
    bayesian = mm.BayesianGaussianMixture, mixture.BayesianGaussianMixture
    yield Case(f"{STEPS} steps, variational", *map(steps, bayesian), score)
    fits = (partial(each(n_components=K + 2, random_state=0).fit, X[:10_000]) for each in bayesian)
    yield Case("default fit, variational, 10,000 rows at most", *fits)

    def stream() -> Any:
        model = ours(K, random_state=0)
        for batch in np.array_split(X, len(X) // 1000 + 1):
            model.partial_fit(batch)
        return model

    yield Case("partial_fit by 1,000 rows", stream, plain)


def _mixture_queries(X: np.ndarray, K: int) -> Iterator[Case]:
    for kind in SKLEARN_NAMES:
        theirs = mixture.GaussianMixture(K, covariance_type=kind, max_iter=2, random_state=0).fit(X[:2000])
        parameters = theirs.weights_, theirs.means_, theirs.covariances_
        ours = mm.GaussianMixture.from_parameters(*parameters, kind, random_state=0)
        queries = {"predict": X, "predict_proba": X, "score_samples": X, "bic": X, "sample": len(X)}
        for method in queries if kind == "full" else ["predict"]:
            jobs = (partial(getattr(model, method), queries[method]) for model in (ours, theirs))
            yield Case(f"{method}, {kind}", *jobs, None if method == "sample" else _checksum)
        if kind == "full":
            gapped, proba = _with_gaps(X), partial(theirs.predict_proba, X)
            yield Case(
                "predict, one row", partial(ours.predict, X[:1]), partial(theirs.predict, X[:1]), _checksum
            )
            yield Case("predict_proba, 10% NaN", partial(ours.predict_proba, gapped), proba)
            yield Case("impute, 10% NaN", partial(ours.impute, gapped), proba)
            step = partial(copy.deepcopy(ours).m_step, X, proba())
            yield Case(
                "m_step", step, partial(copy.deepcopy(theirs).set_params(warm_start=True, max_iter=1).fit, X)
            )


def _kmeans(X: np.ndarray, K: int) -> Iterator[Case]:
    both, start = (mm.KMeans, cluster.KMeans), 0.99 * X[:K]
    forms = {"": X, ", float32": X.astype(np.float32), ", sparse": sparse.csr_matrix(X * (X > 1))}
    for form, rows in forms.items():
        fits = [partial(each(K, init=start, n_init=1, tol=0, max_iter=20).fit, rows) for each in both]
        yield Case(f"k-means, 20 steps{form}", *fits, lambda model: -model.inertia_)
        defaults = (partial(each(K, random_state=0).fit, rows) for each in both)
        yield Case(f"k-means, default fit{form}", *defaults, lambda model: -model.inertia_)
        ours, theirs = (fit() for fit in fits)
        for method in ("predict", "transform", "score"):
            jobs = (partial(getattr(model, method), rows) for model in (ours, theirs))
            yield Case(f"k-means, {method}{form}", *jobs, _checksum)
    weights = np.linspace(0.5, 2, len(X))
    fits = [partial(each(K, init=start, n_init=1, tol=0, max_iter=20).fit, X, None, weights) for each in both]
    yield Case("k-means, 20 steps, weights", *fits, lambda model: -model.inertia_)


def _checksum(result: Any) -> float:
    values = np.ravel(result)
    return float(values @ np.linspace(1, 2, len(values)))
