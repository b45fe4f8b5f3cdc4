"""What device="cuda" says on a machine that cannot serve it."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

import mixmargin as mm

ESTIMATORS = [mm.KMeans, mm.GaussianMixture, mm.BayesianGaussianMixture, mm.GaussianMixtureSearch]
ESTIMATORS += [mm.MixtureOutlierDetector, mm.SVC, mm.NuSVC, mm.SVR, mm.NuSVR, mm.OneClassSVM, mm.SVCSearch]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_missing_extra_is_named(estimator, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(ImportError, match=r"needs .*triton.*gpu extra"):
        estimator(device="cuda").fit([[k, k % 7] for k in range(200)], [0, 1] * 100)


@pytest.mark.skipif(not find_spec("triton"), reason="needs the gpu extra")
def test_a_missing_gpu_is_named(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    program = "import mixmargin as mm; mm.SVC(device='cuda').fit([[0], [1]], [0, 1])"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert "RuntimeError: device='cuda' needs a GPU" in ended.stderr
