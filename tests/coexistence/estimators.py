"""One of each estimator, a table for it, and a fresh interpreter for what must not touch this one."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.utils.validation import has_fit_parameter

import mixmargin as mm

X, Y = make_blobs(120, 3, centers=3, cluster_std=2, random_state=0)
WEIGHTS = 1.0 + np.arange(len(X)) % 3

ESTIMATORS = [
    mm.KMeans(3, random_state=0),
    mm.GaussianMixture(3, random_state=0),
    mm.BayesianGaussianMixture(n_components=3, random_state=0),
    mm.GaussianMixtureSearch(range(2, 4), covariance_types=["diag"], random_state=0),
    mm.MixtureOutlierDetector(0.1, n_components=[2], covariance_types=["diag"], random_state=0),
    mm.SVC(probability=True),
    mm.SVC(kernel="linear"),
    mm.NuSVC(),
    mm.SVR(),
    mm.NuSVR(),
    mm.OneClassSVM(),
    mm.SVCSearch(C=[1, 10], gamma=[0.1], cv=3),
]


def name_of(estimator):
    return type(estimator).__name__


def answers(estimator, rows=X, y=Y, weights=WEIGHTS):
    """Fit a copy, and return all that it says of the rows, side by side."""
    weighted = {"sample_weight": weights} if has_fit_parameter(estimator, "sample_weight") else {}
    model = clone(estimator).fit(rows, y, **weighted)
    methods = ("predict", "predict_proba", "decision_function", "score_samples", "transform")
    return np.column_stack([getattr(model, name)(rows) for name in methods if hasattr(model, name)])


def run_python(code, *, prefix=(), **options):
    """Run code in the repository's root unless told otherwise, and return what it prints."""
    options = {"cwd": Path(__file__).resolve().parents[2], "timeout": 300} | options
    process = subprocess.run([*prefix, sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout
