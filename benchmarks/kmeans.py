"""k-means: Lloyd's steps from the same start, default fits, prediction and small jobs."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import cluster
from sklearn.preprocessing import normalize

from benchmarks.harness import OURS, Bench, at_most, close, peer, time_job
from mixmargin import KMeans

STEPS = 20
#: Narrow to wide, with few and many clusters. Uniform rows are the worst case for the bounds.
LLOYD_CASES = [
    ("blobs 1000000x2 k8", 8),
    ("birch1", 100),
    ("skin", 16),
    ("uniform 200000x8", 256),
    ("magic", 8),
    ("letter", 26),
    ("blobs 200000x16 k16", 16),
    ("uniform 100000x32", 4),
    ("covtype_sub", 50),
    ("spam", 10),
    ("uniform 50000x128", 200),
    ("usps", 10),
    ("fashion", 10),
    ("fashion", 100),
    ("sms", 20),
    ("a9a", 50),
]
#: Sets with known clusters.
LANDMARKS = ["s2", "s3", "s4", "a3", "birch1", "unbalance", "blobs 5000x8 k40"]
DEFAULT_CASES = [("blobs 1000000x2 k8", 8), ("letter", 26), ("covtype_sub", 50), ("usps", 10), ("sms", 20)]
SMALL_CASES = [
    ("blobs 200x2 k3", 3),
    ("blobs 200x8 k8", 8),
    ("uniform 200x50", 8),
    ("uniform 200x500", 8),
    ("blobs 200x4 k20", 20),
]


def run(bench: Bench) -> None:
    """Print the k-means tables."""
    _lloyd(bench)
    _landmarks(bench)
    _defaults(bench)
    _small_jobs(bench)


def distortion(X: Any, model: Any) -> float:
    """Return the distortion of a model's centres, recomputed in float64."""
    centres = np.asarray(model.cluster_centers_, np.float64)
    norms = (centres**2).sum(axis=1)
    total = 0.0
    for start in range(0, X.shape[0], 4096):
        rows = X[start : start + 4096]
        squares = rows.power(2) if sparse.issparse(rows) else rows**2
        total += squares.sum() + (norms - 2 * rows @ centres.T).min(axis=1).sum()
    return float(total)


def _rows(bench: Bench, name: str) -> Any:
    X = bench.data.load(name).X
    return normalize(X) if name == "sms" else X


def _fit(library: Any, X: Any, n_clusters: int, **settings: Any) -> Callable[[], Any] | None:
    return library and (lambda: library(n_clusters, **settings).fit(X))


def _faiss(X: Any, start: np.ndarray, n_steps: int) -> Callable[[], Any] | None:
    faiss = None if sparse.issparse(X) else peer("faiss")
    if faiss is None:
        return None
    model = faiss.Kmeans(X.shape[1], len(start), niter=n_steps, max_points_per_centroid=len(X))
    return partial(model.train, X, init_centroids=start.astype(np.float32))


def _lloyd(bench: Bench) -> None:
    intel = getattr(peer("sklearnex.cluster"), "KMeans", None)
    title = f"Up to {STEPS} of Lloyd's steps from the same start"
    against = ["scikit-learn", "sklearnex"]
    with bench.table(title, against=against, answer="Distortion", check=close(1e-7)) as table:
        for name, k in LLOYD_CASES:
            if not bench.wants(case := f"lloyd {name}, K={k}", needs=name):
                continue
            X, random = _rows(bench, name), np.random.default_rng(0)
            # Means of random rows, with unequal weights: whole numbers would tie, and ties fall by rounding.
            picks = random.choice(X.shape[0], (2, k), replace=False)
            start = 0.97 * X[picks[0]] + 0.03 * sparse.diags_array(random.random(k)) @ X[picks[1]]
            start = start.toarray() if sparse.issparse(start) else start
            settings = {"init": start, "n_init": 1, "max_iter": STEPS, "tol": 0}
            singles = X.astype(np.float32)
            jobs = {
                OURS: _fit(KMeans, X, k, **settings),
                "scikit-learn": _fit(cluster.KMeans, X, k, **settings),
                "sklearnex": _fit(intel, X, k, **settings),
                f"{OURS}, float32": _fit(KMeans, singles, k, **settings),
                "sklearnex, float32": _fit(intel, singles, k, **settings),
                "faiss, float32": _faiss(singles, start, STEPS),
            }
            table.compare(case, jobs, partial(distortion, X))


def _landmarks(bench: Bench) -> None:
    title = "The default fit against scikit-learn's `n_init=10`: median time and worst answer of ten seeds"
    with bench.table(title, against=["scikit-learn"], answer="Distortion", check=at_most(1e-3)) as table:
        for name in LANDMARKS:
            if not bench.wants(case := f"default {name}", needs=name):
                continue
            X, y, _ = bench.data.load(name)
            truth = np.array([X[y == label].mean(axis=0) for label in np.unique(y)])
            reference = cluster.KMeans(len(truth), init=truth, tol=0).fit(X).inertia_
            theirs = time_job(_fit(cluster.KMeans, X, len(truth), n_init=10, random_state=0)).seconds
            time_job(_fit(KMeans, X, len(truth)), min_runs=2)
            times, answers = [], []
            for seed in range(10):
                start = time.perf_counter()
                model = KMeans(len(truth), random_state=seed).fit(X)
                times.append(time.perf_counter() - start)
                answers.append(model)
            worst = max(distortion(X, model) for model in answers)
            table.record(case, {OURS: statistics.median(times), "scikit-learn": theirs}, worst, reference)


def _defaults(bench: Bench) -> None:
    title = "The default fit against scikit-learn's default, a single run: means of five seeds"
    with bench.table(title, against=["scikit-learn"], answer="Distortion", check=at_most(1e-3)) as table:
        for name, k in DEFAULT_CASES:
            if bench.wants(case := f"single {name}, K={k}", needs=name):
                X = _rows(bench, name)
                seconds, answers = {}, {}
                for who, library in {OURS: KMeans, "scikit-learn": cluster.KMeans}.items():
                    runs = [time_job(_fit(library, X, k, random_state=seed)) for seed in range(5)]
                    seconds[who] = statistics.mean(run.seconds for run in runs)
                    answers[who] = statistics.mean(distortion(X, run.result) for run in runs)
                table.record(case, seconds, answers[OURS], answers["scikit-learn"])


def _default_fits(X: Any, k: int) -> dict[str, Any]:
    return {
        OURS: _fit(KMeans, X, k, random_state=0),
        "scikit-learn": _fit(cluster.KMeans, X, k, random_state=0),
    }


def _small_jobs(bench: Bench) -> None:
    with bench.table(
        "Small jobs", against=["scikit-learn"], answer="Distortion", check=at_most(1e-9)
    ) as table:
        for name, k in SMALL_CASES:
            if not bench.wants(case := f"small {name}"):
                continue
            X = _rows(bench, name)
            fits = _default_fits(X, k)
            table.compare(f"{case}, default fit", fits, partial(distortion, X))
            ours, theirs = (fit() for fit in fits.values())
            centres = ours.cluster_centers_ = theirs.cluster_centers_
            jobs = {OURS: partial(ours.predict, X[:1]), "scikit-learn": partial(theirs.predict, X[:1])}
            errors = ((centres - X[0]) ** 2).sum(axis=1)
            table.compare(f"{case}, one-row predict", jobs, lambda labels, errors=errors: errors[labels[0]])
