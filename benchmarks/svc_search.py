"""`SVCSearch` against `GridSearchCV`, and calibrated probabilities against LIBSVM's."""

import warnings
from functools import partial

import numpy as np
from sklearn import svm as libsvm
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split

import mixmargin as mm
from benchmarks.datasets import standardised
from benchmarks.harness import OURS, Bench, at_most, close
from benchmarks.svc import PEER_CACHE_MB

SEARCHED = {"svmguide1": 7089, "spam": 4601, "magic": 6000, "pendigits": 4000, "classes 4000x20": 4000}
CALIBRATED = ("svmguide1", "spam", "magic", "pendigits", "usps", "heart_scale", "classes 4000x20")
CALIBRATED_ROWS = 6000


def _sample(bench: Bench, dataset: str, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    X, y, _ = bench.data.load(dataset)
    rows = np.random.default_rng(0).permutation(len(y))[:n_rows]
    return standardised(X[rows]), y[rows]


def run(bench: Bench) -> None:
    """Time a 5 x 4 grid on five folds, then fits with probabilities."""
    title = "SVC search: 5 x 4 grid, five folds"
    with bench.table(
        title, against=["GridSearchCV"], answer="Mean of all scores", check=close(1e-4)
    ) as table:
        for dataset, n_rows in SEARCHED.items():
            if bench.wants(f"grid {dataset}", needs=dataset):
                X, y = _sample(bench, dataset, n_rows)
                grid = {"C": [0.1, 1, 10, 100, 1000], "gamma": [g / X.shape[1] for g in (0.03, 0.1, 0.3, 1)]}
                theirs = GridSearchCV(libsvm.SVC(cache_size=PEER_CACHE_MB), grid, n_jobs=2)
                jobs = {
                    OURS: partial(mm.SVCSearch(**grid).fit, X, y),
                    "GridSearchCV": partial(theirs.fit, X, y),
                }
                name = f"{dataset}, {n_rows:,} rows"
                table.compare(name, jobs, lambda search: search.cv_results_["mean_test_score"].mean())

    warnings.filterwarnings("ignore", "The `probability` parameter", FutureWarning)
    title = "SVC fit with probabilities"
    # The folds are random, which moves either side's loss by about a hundredth of itself.
    with bench.table(
        title, against=["scikit-learn"], answer="Held-out log loss", check=at_most(0.02)
    ) as table:
        for dataset in CALIBRATED:
            if bench.wants(f"probabilities {dataset}", needs=dataset):
                X, y = _sample(bench, dataset, CALIBRATED_ROWS)
                X, new, y, labels = train_test_split(X, y, test_size=0.5, random_state=0)
                options = {"probability": True, "random_state": 0}
                models = {OURS: mm.SVC(**options), "scikit-learn": libsvm.SVC(**options)}
                jobs = {who: partial(model.fit, X, y) for who, model in models.items()}
                table.compare(
                    dataset, jobs, lambda m, new=new, labels=labels: log_loss(labels, m.predict_proba(new))
                )
