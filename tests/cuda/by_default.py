"""A pytest plug-in that makes device="cuda" every estimator's default, so that any test runs on the GPU.

python -m pytest -p tests.cuda.by_default tests/svm/test_hard_cases.py
"""

from functools import wraps

import pytest
from scipy import sparse

import mixmargin as mm
from tests.cuda.conftest import strict_card  # noqa: F401  (without a GPU, this brings the interpreter)

for name in mm.__all__:
    defaults = getattr(getattr(mm, name).__init__, "__kwdefaults__", None) or {}
    if "device" in defaults:
        defaults["device"] = "cuda"


def skipping_sparse_rows(fit):
    """Skip a test that reaches what a GPU is documented to refuse."""

    @wraps(fit)
    def fit_dense(model, X, *more, **options):
        if model.device == "cuda" and sparse.issparse(X):
            pytest.skip("k-means on a GPU takes dense rows")
        return fit(model, X, *more, **options)

    return fit_dense


mm.KMeans.fit = skipping_sparse_rows(mm.KMeans.fit)
