"""Every SVM estimator and method beside the faster peer, small and large, on data not tuned to."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import datasets, svm
from sklearn.metrics.pairwise import rbf_kernel

import mixmargin as mm
from benchmarks.datasets import standardised
from benchmarks.harness import OURS, Bench, close, peer
from benchmarks.svc import PEER_CACHE_MB

SIZES = (200, 5000)


def rings(n_rows: int, n_classes: int = 2) -> tuple[Any, Any]:
    """Return noisy nested shells in twelve columns."""
    X, y = datasets.make_gaussian_quantiles(
        n_samples=n_rows, n_features=12, n_classes=n_classes, random_state=1
    )
    return X + 0.3 * np.random.default_rng(1).normal(size=X.shape) + 0.2 * y[:, None], y


def clouds(n_rows: int, n_classes: int) -> tuple[Any, Any]:
    """Return overlapping clouds in 24 columns."""
    X, y = datasets.make_blobs(n_rows, 24, centers=n_classes, cluster_std=8, random_state=1)
    return standardised(X), y


def surface(n_rows: int) -> tuple[Any, Any]:
    """Return Friedman's first regression problem."""
    return datasets.make_friedman1(n_rows, noise=1, random_state=1)


def words(n_rows: int) -> tuple[Any, Any]:
    """Return sparse rows of about 35 of 5,000 words, whose frequencies follow Zipf's law."""
    random = np.random.default_rng(1)
    columns = (5000 ** random.random(40 * n_rows)).astype(np.int32)
    X = sparse.csr_matrix(
        (np.full(len(columns), 0.15), (np.arange(n_rows, dtype=np.int32).repeat(40), columns))
    )
    scores = X @ random.normal(size=X.shape[1])
    return X, scores > np.median(scores)


class Case(NamedTuple):
    """An estimator with its options, a table of any length, and the method that is timed beside `fit`."""

    estimator: str
    options: dict[str, Any]
    table: Callable[[int], tuple[Any, ...]]
    method: str = "predict"


CASES = {
    "SVC, rbf": Case("SVC", {}, rings),
    "SVC, poly": Case("SVC", {"kernel": "poly", "coef0": 1}, rings, "decision_function"),
    "SVC, sigmoid": Case("SVC", {"kernel": "sigmoid", "gamma": 0.01}, rings),
    "SVC, linear": Case("SVC", {"kernel": "linear"}, rings),
    "SVC, precomputed": Case(
        "SVC", {"kernel": "precomputed"}, lambda n: (rbf_kernel(rings(n)[0]), rings(n)[1])
    ),
    "SVC, sparse": Case("SVC", {}, words),
    "SVC, float32": Case("SVC", {}, lambda n: (rings(n)[0].astype(np.float32), rings(n)[1])),
    "SVC, weights": Case("SVC", {}, lambda n: (*rings(n), np.random.default_rng(1).uniform(0.2, 5, n))),
    "SVC, 8 classes": Case("SVC", {}, partial(clouds, n_classes=8), "decision_function"),
    "SVC, 8 classes, linear": Case("SVC", {"kernel": "linear"}, partial(clouds, n_classes=8)),
    "SVC, 50 classes": Case("SVC", {}, partial(clouds, n_classes=50)),
    "SVC, probabilities": Case(
        "SVC", {"probability": True, "random_state": 0}, partial(rings, n_classes=4), "predict_proba"
    ),
    "NuSVC": Case("NuSVC", {}, rings),
    "NuSVC, 8 classes": Case("NuSVC", {"nu": 0.3}, partial(clouds, n_classes=8)),
    "SVR": Case("SVR", {"C": 10}, surface),
    "SVR, linear": Case("SVR", {"kernel": "linear"}, surface),
    "NuSVR": Case("NuSVR", {"C": 10}, surface),
    "OneClassSVM": Case("OneClassSVM", {"nu": 0.1}, lambda n: rings(n)[:1], "score_samples"),
}
CLASSICS = {"iris": datasets.load_iris, "wine": datasets.load_wine, "digits": datasets.load_digits}


def _quality(model: Any, X: Any, y: Any = None, _: Any = None) -> float:
    """Return the accuracy, R^2, or the mean score of a one-class machine."""
    return float(model.score_samples(X).mean() if y is None else model.score(X[:1000], y[:1000]))


def run(bench: Bench) -> None:
    """Time each case's fit and one of its methods, on the training rows."""
    warnings.filterwarnings("ignore", "The `probability` parameter", FutureWarning)
    warnings.filterwarnings("ignore", "random_state does not influence oneDAL", RuntimeWarning)
    modules = {"scikit-learn": svm, "sklearnex": peer("sklearnex.svm")}
    cases = [(f"{name}, {n:,} rows", case, n) for n in SIZES for name, case in CASES.items()]
    for name, load in CLASSICS.items():
        for kernel in ("rbf", "linear"):
            cases.append(
                (
                    f"{name}, {kernel}",
                    Case("SVC", {"kernel": kernel}, lambda _, load=load: load(return_X_y=True)),
                    0,
                )
            )
    with (
        bench.table("SVM methods", against=list(modules), answer="Score", check=close(0.02)) as methods,
        bench.table("SVM fits", against=list(modules), answer="Score", check=close(0.02)) as fits,
    ):
        for name, case, n_rows in cases:
            if not bench.wants(name):
                continue
            data, models = case.table(n_rows), {OURS: getattr(mm, case.estimator)(**case.options)}
            for who, module in modules.items():
                if hasattr(module, case.estimator):
                    models[who] = getattr(module, case.estimator)(**case.options, cache_size=PEER_CACHE_MB)
            fits.compare(
                name,
                {who: partial(model.fit, *data) for who, model in models.items()},
                lambda model, data=data: _quality(model, *data),
            )
            jobs = {who: partial(getattr(model, case.method), data[0]) for who, model in models.items()}
            methods.compare(f"{name}: {case.method}", jobs, lambda values: float(np.mean(np.abs(values))))
