"""A pytest plug-in that makes device="cuda" every estimator's default, so that any test runs on the GPU.

pytest -p tests.cuda.by_default tests/svm/test_hard_cases.py
"""

import mixmargin as mm

for name in mm.__all__:
    defaults = getattr(getattr(mm, name).__init__, "__kwdefaults__", None) or {}
    if "device" in defaults:
        defaults["device"] = "cuda"
