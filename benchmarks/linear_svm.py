"""Linear SVM fits, against LIBLINEAR (scikit-learn's `LinearSVC`).

`LinearSVC` penalises the intercept and by default squares the hinge, so its optimum is another one.
Our answer is checked by the hinge objective, which must be no higher than at the peer's plane.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.svm import LinearSVC

import mixmargin as mm
from benchmarks.harness import OURS, Bench, at_most
from benchmarks.svc import as_given, commonest_cover, halved_alphabet, scaled

GAP = 1e-4

DENSE = {
    "letter, A-M against N-Z": ("letter", halved_alphabet),
    "spam, raw": ("spam", as_given),
    "magic": ("magic", scaled),
    "ijcnn1": ("ijcnn1", as_given),
    "codrna": ("codrna", as_given),
    "a9a, dense": ("a9a", as_given),
    "covtype, 40,000": ("covtype_sub", commonest_cover),
    "usps, even against odd": ("usps", lambda data: (data.X, data.y % 2)),
    "generated 500,000 x 50": ("classes 500000x50", as_given),
    "leukemia": ("leukemia", as_given),
}


def hinge_objective(model: Any, X: Any, y: Any, *, with_intercept: bool = False) -> float:
    """Return |w|^2 / 2 plus the summed hinge loss; `with_intercept` adds b^2 / 2, as LIBLINEAR does."""
    w = model.coef_ if isinstance(model.coef_, np.ndarray) else model.coef_.toarray()
    slack = np.maximum(0, 1 - np.where(y == model.classes_[1], 1, -1) * model.decision_function(X))
    return float(((w**2).sum() + with_intercept * model.intercept_[0] ** 2) / 2 + slack.sum())


def liblinear_at_our_gap(X: Any, y: Any) -> LinearSVC:
    """Return `LinearSVC` at the loosest tolerance that brings it within our gap of its own optimum."""
    models = [LinearSVC(loss="hinge", tol=10.0**-k, max_iter=10**6, random_state=0) for k in range(1, 9)]
    objectives = [hinge_objective(model.fit(X, y), X, y, with_intercept=True) for model in models]
    return next(
        m for m, value in zip(models, objectives, strict=True) if value <= min(objectives) * (1 + GAP)
    )


def run(bench: Bench) -> None:
    """Time dense tables, then sparse text."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    checks: dict[str, Any] = {"answer": "Hinge objective", "check": at_most(GAP)}
    with bench.table("Linear SVC fit, dense", against=["LinearSVC()"], **checks) as table:
        for name, (dataset, prepare) in DENSE.items():
            if bench.wants(f"dense {name}", needs=dataset):
                X, y = prepare(bench.data.load(dataset))
                models = {OURS: mm.SVC(kernel="linear"), "LinearSVC()": LinearSVC(random_state=0)}
                jobs = {who: partial(model.fit, X, y) for who, model in models.items()}
                table.compare(name, jobs, partial(hinge_objective, X=X, y=y))

    with bench.table("Linear SVC fit, sparse text", against=["LinearSVC, hinge"], **checks) as table:
        for dataset in ("sms", "news_basehock"):
            if bench.wants(f"text {dataset}", needs=dataset):
                counts, y, _ = bench.data.load(dataset)
                for form, X in (("counts", counts), ("tf-idf", TfidfTransformer().fit_transform(counts))):
                    models = {OURS: mm.SVC(kernel="linear"), "LinearSVC, hinge": liblinear_at_our_gap(X, y)}
                    jobs = {who: partial(model.fit, X, y) for who, model in models.items()}
                    table.compare(f"{dataset}, {form}", jobs, partial(hinge_objective, X=X, y=y))
