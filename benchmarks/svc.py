"""Kernel SVM fits and predictions, against LIBSVM (scikit-learn) and oneDAL (sklearnex)."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import svm as libsvm
from sklearn.metrics.pairwise import rbf_kernel

import mixmargin as mm
from benchmarks.datasets import Dataset, standardised
from benchmarks.harness import OURS, Bench, at_least, close, peer

PEER_CACHE_MB = 2000
PREDICTED_ROWS = 10_000
#: LIBSVM takes up to a minute on these, far longer than oneDAL, and runs only in its absence.
SLOW_FOR_LIBSVM = ("codrna", "a9a, dense", "covtype, 40,000", "Fashion-MNIST, 0 against 6")


class Case(NamedTuple):
    """A set, how to make a problem of it, and the RBF machine's parameters."""

    dataset: str
    prepare: Callable[[Dataset], tuple[Any, Any]]
    C: float
    gamma: float


def as_given(data: Dataset) -> tuple[Any, Any]:
    """Take a set as it is, but dense."""
    return data.X if isinstance(data.X, np.ndarray) else data.X.toarray(), data.y


def scaled(data: Dataset) -> tuple[Any, Any]:
    """Standardise the columns."""
    return standardised(data.X), data.y


def halved_alphabet(data: Dataset) -> tuple[Any, Any]:
    """Set the letters A to M against N to Z."""
    return standardised(data.X), data.y < 13


def commonest_cover(data: Dataset) -> tuple[Any, Any]:
    """Set the largest class against the rest, on the first 40,000 rows."""
    return standardised(data.X)[:40_000], (data.y == np.bincount(data.y).argmax())[:40_000]


def _shirts(data: Dataset) -> tuple[Any, Any]:
    rows = np.flatnonzero(np.isin(data.y[: data.n_train], [0, 6]))
    return data.X[rows] / 255, data.y[rows]


CASES = {
    "letter, A-M against N-Z": Case("letter", halved_alphabet, 10, 1 / 8),
    "magic": Case("magic", scaled, 10, 0.1),
    "ijcnn1": Case("ijcnn1", as_given, 32, 2),
    "codrna": Case("codrna", as_given, 10, 1 / 8),
    "a9a, dense": Case("a9a", as_given, 1, 0.05),
    "covtype, 40,000": Case("covtype_sub", commonest_cover, 10, 0.1),
    "Fashion-MNIST, 0 against 6": Case("fashion", _shirts, 10, 0.01),
    "letter, 26 classes": Case("letter", scaled, 10, 1 / 8),
    "usps, 10 classes": Case("usps", as_given, 10, 0.01),
    "pendigits, 10 classes": Case("pendigits", scaled, 10, 1 / 16),
    "spam": Case("spam", scaled, 10, 1 / 57),
    "generated 20,000 x 30": Case("classes 20000x30", as_given, 1, 1 / 30),
    "generated 6,000 x 200, 4 classes": Case("classes 6000x200 k4", as_given, 1, 1 / 200),
    "generated 6,000 x 1,000": Case("classes 6000x1000", as_given, 10, 1 / 1000),
    "generated 1,000 x 1,000": Case("classes 1000x1000", as_given, 10, 1 / 1000),
}


def dual_objective(model: Any, X: Any, gamma: float) -> float:
    """Return the dual objective, summed over the pairs of classes, from a model's public attributes."""
    ends = np.cumsum(model.n_support_)
    classes = [slice(end - count, end) for end, count in zip(ends, model.n_support_, strict=True)]
    vectors, coefficients = X[model.support_], np.asarray(model.dual_coef_, dtype=np.float64)
    total = float(np.abs(coefficients).sum())
    for i, first in enumerate(classes):
        for j, second in enumerate(classes[i + 1 :], i + 1):
            beta = np.r_[coefficients[j - 1, first], coefficients[i, second]]
            beta, Z = beta[beta != 0], np.r_[vectors[first], vectors[second]][beta != 0]
            for start in range(0, len(beta), 1000):
                part = slice(start, start + 1000)
                total -= beta[part] @ rbf_kernel(Z[part], Z, gamma) @ beta / 2
    return total


def _problems(bench: Bench, prefix: str) -> Iterator[tuple[str, Any, Any, dict[str, float]]]:
    for name, case in CASES.items():
        if bench.wants(f"{prefix} {name}", needs=case.dataset):
            yield name, *case.prepare(bench.data.load(case.dataset)), {"C": case.C, "gamma": case.gamma}


def run(bench: Bench) -> None:
    """Time fits, then predictions, then single rows."""
    onedal = peer("sklearnex.svm")
    against = ["scikit-learn", "sklearnex"]
    rival, module = ("sklearnex", onedal) if onedal else ("scikit-learn", libsvm)
    fitted = {}
    with bench.table("RBF SVC fit", against=against, answer="Dual objective", check=at_least(1e-5)) as table:
        for name, X, y, options in _problems(bench, "fit"):
            theirs = {**options, "cache_size": PEER_CACHE_MB}
            jobs = {
                OURS: partial(mm.SVC(**options).fit, X, y),
                "scikit-learn": None
                if onedal and name in SLOW_FOR_LIBSVM
                else partial(libsvm.SVC(**theirs).fit, X, y),
                "sklearnex": onedal and partial(onedal.SVC(**theirs).fit, X, y),
                "sklearnex, float32": onedal and partial(onedal.SVC(**theirs).fit, X.astype(np.float32), y),
            }
            table.compare(name, jobs, partial(dual_objective, X=X, gamma=options["gamma"]))
            fitted[name] = jobs[rival].func.__self__

    title = f"RBF SVC predict, {PREDICTED_ROWS:,} rows at most"
    with bench.table(title, against=[rival], answer="Accuracy", check=close(1e-3)) as table:
        for name, X, y, options in _problems(bench, "predict"):
            theirs = fitted.get(name) or module.SVC(**options, cache_size=PEER_CACHE_MB).fit(X, y)
            models = {OURS: mm.SVC(**options).fit(X, y), rival: theirs}
            rows, labels = X[:PREDICTED_ROWS], y[:PREDICTED_ROWS]
            jobs = {who: partial(model.predict, rows) for who, model in models.items()}
            table.compare(name, jobs, lambda predicted, labels=labels: float(np.mean(predicted == labels)))

    with bench.table(
        "One-row SVC predict", against=["scikit-learn"], answer="Accuracy", check=close(1e-9)
    ) as table:
        X, y, _ = bench.data.load("classes 200x10")
        for kernel in ("rbf", "linear") if bench.wants("one row") else ():
            models = {OURS: mm.SVC(kernel=kernel), "scikit-learn": libsvm.SVC(kernel=kernel)}
            predictions = {who: partial(model.fit(X, y).predict, X[:1]) for who, model in models.items()}
            table.compare(kernel, predictions, lambda label: float(label[0] == y[0]))
