"""A pytest plug-in that makes device="cuda" every estimator's default, so that any test runs on the GPU.

python -m pytest -p tests.cuda.by_default tests/svm/test_hard_cases.py
"""

import pytest

import mixmargin as mm

for name in mm.__all__:
    defaults = getattr(getattr(mm, name).__init__, "__kwdefaults__", None) or {}
    if "device" in defaults:
        defaults["device"] = "cuda"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip the tests of k-means on sparse rows, which a GPU is documented to refuse."""
    try:
        return (yield)
    except TypeError as error:
        if "device='cuda' takes dense rows" in str(error):
            pytest.skip(str(error))
        raise
