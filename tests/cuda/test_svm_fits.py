"""Whole fits on the card against the host's. The tables are just too large to count as small."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs

import mixmargin as mm
from mixmargin.backends.cuda.card import Card
from mixmargin.backends.cuda.svm import grams, rounds
from mixmargin.backends.cuda.svm.grams import CardGram
from mixmargin.backends.kinds import to_host
from mixmargin.kernels import RBF, Linear


@pytest.fixture
def batches(monkeypatch):
    """The number of problems in each launch of the block solver."""
    sizes, descend = [], rounds.descend

    def counted(shared, descents):
        sizes.append(sum(len(descent.goals) for descent in descents))
        return descend(shared, descents)

    monkeypatch.setattr(rounds, "descend", counted)
    return sizes


@pytest.fixture
def alone(monkeypatch):
    """Have the problems solved as large ones are, and not in stacks."""
    monkeypatch.setattr(CardGram, "most_held", 0)


def blobs(n_rows, n_classes=2):
    return make_blobs(n_rows, centers=[[0, 0], [6, 0], [3, 6]][:n_classes], random_state=0)


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def on_card(model):
    return clone(model).set_params(device="cuda")


@pytest.mark.parametrize(
    "model",
    [
        mm.SVC(kernel=RBF(0.05) + 0.1 * Linear()),
        mm.NuSVC(nu=0.2, gamma=0.01),
        mm.SVR(C=0.1, epsilon=0.4, gamma=0.02),
        mm.NuSVR(C=0.02, nu=0.05, gamma=0.02),
        mm.OneClassSVM(nu=0.05, gamma=0.01),
    ],
    ids=lambda model: type(model).__name__,
)
def test_each_machine_has_the_hosts_optimum_and_its_own_proof(model, batches, alone):
    X, y = blobs(520)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    ours, hosts = on_card(model).fit(X, y, weights), clone(model).fit(X, y, weights)
    assert batches
    assert ours.certificate_.converged
    assert_allclose(ours.certificate_.dual, hosts.certificate_.dual, rtol=1e-4)
    assert_allclose(values(ours, X), values(hosts, X), atol=5e-3)
    assert_allclose(values(ours, X), values(ours.set_params(device="cpu"), X), atol=1e-10)


def test_shrinking_leaves_the_card_fewer_variables_and_the_same_optimum(alone, monkeypatch):
    monkeypatch.setattr(grams, "_SHRINKING_WORK", 2e4)  # From 250 of these rows on.
    sizes, descend = [], CardGram.descend
    monkeypatch.setattr(
        CardGram, "descend", lambda gram, rows, *more: sizes.append(len(rows)) or descend(gram, rows, *more)
    )
    X, y = blobs(520)
    ours, hosts = (mm.SVC(gamma=0.02, device=device).fit(X, y) for device in ("cuda", "cpu"))
    assert 0 < max(sizes) < len(X) / 2
    assert ours.certificate_.converged
    assert_allclose(ours.certificate_.dual, hosts.certificate_.dual, rtol=1e-5)


def test_pairs_share_a_launch_and_the_model_opens_without_a_card(batches, tmp_path):
    X, y = blobs(780, 3)
    model = mm.SVC(C=0.3, gamma=0.02, device="cuda").fit(X, y)
    assert batches[0] == 3
    mm.save(model, tmp_path / "model")
    loaded = mm.load(tmp_path / "model")
    assert loaded.device == "cpu"
    assert_allclose(loaded.decision_function(X), model.decision_function(X), atol=1e-10)
    assert_array_equal(model.predict(X), mm.SVC(C=0.3, gamma=0.02).fit(X, y).predict(X))


@pytest.mark.parametrize("most_held", [0, 2048])
def test_a_search_solves_its_whole_grid_in_one_batch(most_held, batches, card, monkeypatch):
    monkeypatch.setattr(CardGram, "most_held", most_held)
    X, y = blobs(1040)
    search = mm.SVCSearch(C=[0.2, 1], gamma=[0.005, 0.01], cv=2, refit=False, scoring="roc_auc")
    ours = on_card(search).fit(card.upload(X), card.upload(y))
    assert batches[0] == 8
    assert_allclose(
        ours.cv_results_["mean_test_score"], search.fit(X, y).cv_results_["mean_test_score"], 1e-4
    )


def test_small_nu_pairs_with_probabilities_are_solved_on_the_card(batches):
    X, y = blobs(540, 3)
    model = mm.NuSVC(nu=0.1, gamma=0.01, probability=True)
    assert_allclose(on_card(model).fit(X, y).predict_proba(X), model.fit(X, y).predict_proba(X), atol=5e-3)
    assert batches[0] == 3
    assert max(batches) == 15


@pytest.mark.parametrize("as_input", [np.asarray, sparse.csr_array, np.float32])
def test_the_linear_solver_finds_the_hosts_plane(as_input):
    X, y = make_blobs(7000, 5, centers=2, cluster_std=6, random_state=0)
    X = as_input(X)
    ours, hosts = (mm.SVC(kernel="linear", device=device).fit(X, y) for device in ("cuda", "cpu"))
    assert ours.certificate_.converged
    assert_allclose(ours.decision_function(X), hosts.decision_function(X), atol=5e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_tensors_give_tensors(kernel, card):
    X, y = blobs(60, 3)
    rows, labels = card.upload(X), card.upload(y)
    model = mm.SVC(kernel=kernel, probability=True, device="cuda").fit(rows, labels, torch.ones(60))
    hosts = mm.SVC(kernel=kernel, probability=True).fit(X, y)
    for method in ("predict", "decision_function", "predict_proba", "predict_log_proba"):
        result = getattr(model, method)(rows)
        assert result.device == rows.device
        assert_allclose(to_host(result), getattr(hosts, method)(X), atol=1e-5)
    assert model.score(rows, labels) == hosts.score(X, y)
    assert isinstance(model.support_vectors_, np.ndarray)
    assert_allclose(model.margin_report(rows, labels).alpha, hosts.margin_report(X, y).alpha, atol=1e-6)
    assert_allclose(
        mm.SVR(device="cuda").fit(rows, labels).score(rows, labels), mm.SVR().fit(X, y).score(X, y)
    )


@pytest.mark.parametrize("most_held", [0, 2048])
def test_max_iter_caps_the_cards_steps(most_held, monkeypatch):
    monkeypatch.setattr(CardGram, "most_held", most_held)
    with pytest.warns(UserWarning, match="max_iter=5"):
        assert mm.SVC(max_iter=5, device="cuda").fit(*blobs(520)).n_iter_ == 5


@dataclass(frozen=True)
class Custom(Linear):
    pass


@pytest.mark.parametrize("kernel", ["precomputed", lambda X, Z: X @ Z.T, Custom() + RBF()])
def test_a_kernel_without_a_gpu_path_is_refused(kernel):
    with pytest.raises(ValueError, match="no GPU path"):
        mm.SVC(kernel=kernel, device="cuda").fit(np.eye(4), [0, 1, 0, 1])


def test_rows_beyond_the_cards_memory_are_refused_before_any_copy(monkeypatch):
    monkeypatch.setattr(Card, "free_bytes", lambda _: 10**9)
    X = sparse.eye_array(10_000, format="csr")
    with pytest.raises(
        MemoryError, match=r"10,000 dense rows .* 2.4 GB of the GPU's memory, and 1 GB is free"
    ):
        mm.SVC(device="cuda").fit(X, np.arange(10_000) % 2)
