"""The GPU's benchmarks on tiny tables, so that they are known to run when a card is at hand."""

import pytest

from benchmarks import gpu_mixture, gpu_svm, harness
from benchmarks.datasets import Datasets
from benchmarks.svc import Case, as_given


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.setattr(harness, "SECONDS_PER_JOB", 0)
    monkeypatch.setattr(harness, "PAUSE_SECONDS", 0)
    return harness.Bench(Datasets(None))


def test_the_svm_suite_finds_the_cpus_answers(bench, monkeypatch, capsys):
    case = gpu_svm.Recorded(Case("classes 60x8 k3", as_given, 1, 0.1), 1.0, 1.0)
    monkeypatch.setattr(gpu_svm, "CASES", {"tiny": case})
    gpu_svm.run(bench)
    assert (capsys.readouterr().out.count("| tiny |"), bench.faults) == (2, [])


def test_the_mixture_suite_finds_the_cpus_answers(bench, monkeypatch, capsys):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    tiny = {"CASES": [gpu_mixture.Case(60, 2, 2, "full")], "LAYOUTS": {"apart": 1.0}, "STEPS": 2, "RUNS": 1}
    for name, value in tiny.items():
        monkeypatch.setattr(gpu_mixture, name, value)
    gpu_mixture.run(bench)
    assert (capsys.readouterr().out.count("| 60x2 k2"), bench.faults) == (4, [])
