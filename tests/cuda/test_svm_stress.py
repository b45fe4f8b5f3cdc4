"""Larger and harder problems than the interpreter has time for, against the host's solver."""

from itertools import combinations

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import mixmargin as mm
from mixmargin.kernels import RBF, Polynomial

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def awkward(trait, X, y, random):
    """Give a table one of the traits that have broken other solvers."""
    if trait == "offset":
        X[:, 0] += 1.7e9
    elif trait == "outliers":
        X[::97] *= 10.0 ** random.integers(1, 6)
    elif trait == "conflicting repeats":
        X[len(X) // 2 :] = X[: len(X) // 2]
    elif trait == "sorted":
        return X[y.argsort()], np.sort(y)
    return X.astype(np.float32) if trait == "float32" else X, y


def objectives(model):
    """Return the pairs' duals and primals. NuSVC's are made those of the problem in nu."""
    values = np.array([[one.dual, one.primal] for one in model.certificate_.pairs or [model.certificate_]]).T
    if not isinstance(model, mm.NuSVC):
        return values
    # They are SVC's, at a C that goes by the fit's own margin; so does the sum of the multipliers.
    masses = np.add.reduceat(np.abs(model.dual_coef_), model.n_support_.cumsum() - model.n_support_, axis=1)
    sums = np.array([2 * masses[j - 1, i] for i, j in combinations(range(len(model.classes_)), 2)])
    return (values - sums) / sums**2


def assert_same_optimum(model, X, y, weights=None):
    ours, hosts = (clone(model).set_params(device=device).fit(X, y, weights) for device in ("cuda", "cpu"))
    assert ours.certificate_.converged
    if ours.certificate_.claim == "optimum":  # Each one's primal bounds the other's dual.
        duals, primals = np.stack([objectives(ours), objectives(hosts)], axis=1)
        assert (duals.max(axis=0) <= primals.min(axis=0) + 1e-9 * np.abs(duals[1])).all()
    decide = getattr(ours, "decision_function", ours.predict)
    values = decide(X)
    ours.set_params(device="cpu")
    assert_allclose(values, decide(X), atol=1e-12 * np.abs(ours.dual_coef_).sum() + 1e-8, rtol=1e-7)


@pytest.mark.parametrize("trait", ["plain", "offset", "outliers", "conflicting repeats", "sorted", "float32"])
@pytest.mark.parametrize("machine", [mm.SVC, mm.NuSVC, mm.SVR, mm.NuSVR, mm.OneClassSVM])
def test_rbf_machines_reach_the_hosts_optimum(machine, trait):
    random = np.random.default_rng(list(f"{machine.__name__}{trait}".encode()))
    X = random.normal(size=(random.choice([800, 3000, 8000]), random.choice([3, 20, 100])))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.2 * random.normal(size=len(X))
    model = machine(gamma=1 / X.shape[1])
    if machine in (mm.SVC, mm.NuSVC):
        y = np.digitize(y, [-0.5, 0.5])
        model.set_params(decision_function_shape="ovo", **({"nu": 0.7} if machine is mm.NuSVC else {"C": 10}))
    assert_same_optimum(model, *awkward(trait, X, y, random), random.uniform(0.5, 2, len(X)))


@pytest.mark.parametrize(
    "model",
    [
        mm.SVC(C=1e8, gamma=0.05),
        mm.SVC(C=np.inf, gamma=30),
        mm.SVC(C=1e-30),
        mm.SVC(C=1e8, kernel="linear"),
        mm.NuSVC(nu=0.8, kernel="linear"),
        mm.SVC(kernel="sigmoid", gamma=2.0, coef0=1.0, C=10),
        mm.SVC(kernel=RBF(0.3) * Polynomial(2) + Polynomial(1)),
        mm.SVR(kernel="poly", gamma=0.5, coef0=1.0, C=100),
        mm.OneClassSVM(kernel="poly", degree=2, coef0=1.0),
    ],
    ids=repr,
)
def test_ill_conditioned_problems_end_with_proof(model):
    random = np.random.default_rng(0)
    y = np.arange(1200) % 2
    assert_same_optimum(model, random.normal(size=(1200, 3)) + y[:, None], y)


def test_shrinking_and_a_second_run_give_the_same_model():
    random = np.random.default_rng(0)
    X = random.normal(size=(60_000, 4)) @ random.normal(size=(4, 500)) / 20
    y = np.sin(10 * X[:, 0]) > 10 * X[:, 1]
    first, second, whole = (mm.SVC(shrinking=flag, device="cuda").fit(X, y) for flag in (True, True, False))
    assert_array_equal(first.dual_coef_, second.dual_coef_)
    assert_allclose(first.certificate_.dual, whole.certificate_.dual, rtol=1e-5)


def test_probabilities_are_the_hosts():
    random = np.random.default_rng(0)
    y = np.arange(3000) % 3
    X = random.normal(size=(3000, 4)) + y[:, None]
    ours, hosts = (mm.SVC(probability=True, device=device).fit(X, y) for device in ("cuda", "cpu"))
    assert_allclose(ours.predict_proba(X), hosts.predict_proba(X), atol=2e-3)
