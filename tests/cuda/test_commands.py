"""``--device cuda`` reaches every estimator that a command fits or loads."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import make_blobs

from mixmargin import validation
from mixmargin.cli import main

X, GROUPS = make_blobs([25, 15], centers=[[0, 0], [9, 9]], random_state=0)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line, and return its facts and the devices of the estimators that checked any rows."""
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "kind": np.array(["low", "high"])[GROUPS]}).to_csv("t.csv")
    Image.fromarray(np.uint8(12 * X[:, [0, 1, 1]].clip(0).reshape(5, 8, 3))).save("p.png")
    devices, has_the_shape = set(), validation._has_the_shape
    monkeypatch.setattr(
        validation, "_has_the_shape", lambda *given: devices.add(given[0].device) or has_the_shape(*given)
    )

    def run(line):
        devices.clear()
        assert main([*shlex.split(line), "--json"]) == 0
        return json.loads(capsys.readouterr().out), set(devices)

    return run


@pytest.mark.parametrize(
    ("line", "fact"),
    [
        ("cluster t.csv --k 2", "clusters"),
        ("classify t.csv --target kind --kernel linear --hard", "accuracy"),
        ("image p.png --k 2 --mode quantize", "colours"),
    ],
)
def test_a_fit_on_the_gpu_finds_what_the_cpu_finds(run, line, fact):
    facts, devices = run(f"{line} --device cuda")
    assert (facts[fact], devices) == (run(line)[0][fact], {"cuda"})


@pytest.mark.parametrize("job", ["outliers t.csv --rate 0.1", "classify t.csv --target kind"])
def test_a_saved_model_predicts_on_the_gpu(run, job):
    run(f"{job} --model m.mm")
    assert run("predict m.mm t.csv --device cuda") == (run("predict m.mm t.csv")[0], {"cuda"})
