"""Whole mixture fits: the defaults, small jobs, and the model search against mclust."""

import shutil
import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import datasets, mixture

import mixmargin as mm
from benchmarks.harness import OURS, Bench, at_least, at_most, close, time_job

#: Each set's number of components, and the mean log-likelihood of scikit-learn 1.9's
#: ``GaussianMixture(K, n_init=10, tol=1e-5, max_iter=1000)``, which takes up to a minute to repeat.
BEST_OF_TEN = {
    "gvhd_pos": (5, -23.0598),
    "s3": (15, -26.5588),
    "a3": (50, -21.2009),
    "magic": (8, -26.6089),
}
SEEDS = range(5)
SMALL_SETS = {"faithful": 3, "diabetes_mclust": 3, "galaxies": 4}

_MCLUST = """suppressMessages(library(mclust)); set.seed(1); X <- as.matrix(read.csv("{}", header = FALSE))
seconds <- system.time(table <- mclustBIC(X, verbose = FALSE))[["elapsed"]]
cat(seconds, -max(table, na.rm = TRUE))"""


def run(bench: Bench) -> None:
    """Fill the tables."""
    _default_fits(bench)
    _small_jobs(bench)
    _small_defaults(bench)
    _search(bench)


def _default_fits(bench: Bench) -> None:
    title = "Default mixture fit: median time and worst answer of five seeds"
    reached = lambda ours, best: ours >= best - 1e-3  # noqa: E731
    with bench.table(title, against=["scikit-learn"], answer="log-likelihood", check=reached) as table:
        for name, (K, best) in (BEST_OF_TEN | {"blobs 200000x8 k10": (10, None)}).items():
            if not bench.wants(f"default {name}", needs=name):
                continue
            X, seconds, scores = bench.data.load(name).X, {}, {}
            for who, estimator in {OURS: mm.GaussianMixture, "scikit-learn": mixture.GaussianMixture}.items():
                runs = [time_job(lambda: estimator(K, random_state=seed).fit(X)) for seed in SEEDS]  # noqa: B023
                seconds[who] = statistics.median(run.seconds for run in runs)
                scores[who] = [run.result.score(X) for run in runs]
            table.record(f"{name}, K={K}", seconds, min(scores[OURS]), best or max(scores["scikit-learn"]))


def _small_jobs(bench: Bench) -> None:
    X = bench.data.load("blobs 200x4 k3").X
    same = {"init_params": "kmeans", "tol": 1e-3, "reg_covar": 1e-6, "random_state": 0}
    pairs = {
        "200 rows, scikit-learn's settings": (mm.GaussianMixture, mixture.GaussianMixture, same),
        "200 rows, defaults": (mm.GaussianMixture, mixture.GaussianMixture, {"random_state": 0}),
        "200 rows, variational": (mm.BayesianGaussianMixture, mixture.BayesianGaussianMixture, same),
    }
    with bench.table(
        "Small mixture jobs", against=["scikit-learn"], answer="log-likelihood", check=close(1e-3)
    ) as table:
        for case, (*estimators, options) in pairs.items():
            if bench.wants(case):
                ours, theirs = (estimator(n_components=3, **options) for estimator in estimators)
                jobs = {OURS: lambda m=ours: m.fit(X), "scikit-learn": lambda m=theirs: m.fit(X)}
                table.compare(case, jobs, measure=lambda model: model.score(X))
        if bench.wants(case := "one row, score_samples"):
            ours, theirs = mm.GaussianMixture(3, **same).fit(X), mixture.GaussianMixture(3, **same).fit(X)
            jobs = {
                OURS: lambda: ours.score_samples(X[:1]),
                "scikit-learn": lambda: theirs.score_samples(X[:1]),
            }
            table.compare(case, jobs, measure=lambda scores: scores[0])


def _small_defaults(bench: Bench) -> None:
    """Time default fits on small sets whose groups overlap, where the search does all that it can."""
    sets = {
        "iris": (datasets.load_iris().data, 3),
        "wine": (datasets.load_wine().data, 3),
        "overlapping blobs 200x2": (datasets.make_blobs(200, 2, centers=3, random_state=0)[0], 3),
        "overlapping blobs 200x8": (
            datasets.make_blobs(200, 8, centers=4, cluster_std=4, random_state=1)[0],
            4,
        ),
    }
    sets |= {name: (bench.data.load(name).X, K) for name, K in SMALL_SETS.items() if bench.data.has(name)}
    title = "Small default fits"
    with bench.table(title, against=["scikit-learn"], answer="log-likelihood", check=at_least(1e-4)) as table:
        for name, (X, K) in sets.items():
            if bench.wants(f"small {name}"):
                both = {OURS: mm.GaussianMixture, "scikit-learn": mixture.GaussianMixture}
                jobs = {who: partial(estimator(K, random_state=0).fit, X) for who, estimator in both.items()}
                table.compare(f"{name}, K={K}", jobs, measure=lambda model, X=X: model.score(X))


def _search(bench: Bench) -> None:
    if not shutil.which("Rscript"):
        return
    title = "Model search: 14 structures, 1 to 9 components"
    with bench.table(title, against=["mclust"], answer="best BIC", check=at_most(1e-6)) as table:
        for name in ("faithful", "gvhd_pos"):
            if bench.wants(f"search {name}", needs=name):
                X = bench.data.load(name).X
                search = mm.GaussianMixtureSearch(range(1, 10), covariance_types="all", random_state=0)
                seconds, _, _ = time_job(lambda search=search, X=X: search.fit(X), min_runs=2)
                with tempfile.TemporaryDirectory() as folder:
                    np.savetxt(path := Path(folder, "rows.csv"), X, delimiter=",")
                    command = ["Rscript", "-e", _MCLUST.format(path.as_posix())]
                    done = subprocess.run(command, capture_output=True, text=True, check=False)
                if done.returncode == 0:  # R may be there without mclust.
                    theirs, bic = map(float, done.stdout.split())
                    table.record(name, {OURS: seconds, "mclust": theirs}, search.best_estimator_.bic(X), bic)
