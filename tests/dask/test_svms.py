"""SVMs on Dask give what they give in memory, with the same proof."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import mixmargin as mm
from mixmargin.backends import Team, in_parts
from mixmargin.backends.dask import shared
from mixmargin.backends.svm import centred_design
from tests.dask.layouts import frame, groups, uneven, unknown

X, GROUPS = groups()
NAMES = np.array(["a", "bb", "c"])[GROUPS]
WEIGHTS = np.random.default_rng(1).integers(4, size=len(X)) * 0.5


def assert_same_machines(ours, expected):
    assert ours.certificate_.converged
    assert ours.certificate_.claim == expected.certificate_.claim
    assert ours.certificate_.primal == pytest.approx(expected.certificate_.primal, rel=1e-9)
    assert_array_equal(ours.support_, expected.support_)
    assert_array_equal(np.asarray(ours.support_vectors_), expected.support_vectors_)
    assert_allclose(ours.dual_coef_, expected.dual_coef_, rtol=0, atol=1e-9)
    assert_allclose(ours.intercept_, expected.intercept_, rtol=1e-9)


def test_the_products_of_a_design_are_those_of_its_matrix():
    random, team = np.random.default_rng(0), Team(1)
    wide = np.hstack([X] * 4) + random.standard_normal((len(X), 12))
    rows = np.flatnonzero(WEIGHTS).repeat(2)
    sides = (np.arange(len(rows)) % 2).astype(np.uint8)
    design, columns = centred_design(in_parts(uneven(wide), team), rows, sides, team)
    A = np.hstack([wide[rows] - columns.centre, np.eye(2)[sides]])
    assert_allclose(columns.spreads, np.abs(A).max(axis=0))
    assert columns.mean_squared_norm == pytest.approx((A[:, :12] ** 2).sum() / len(A))

    extra, order = random.standard_normal((2, 14)), random.permutation(len(A))
    few, most = ((design.take(some, extra), np.vstack([A[some], extra])) for some in (order[:50], order[50:]))
    for one, matrix in [(design, A), few, most]:
        z, values = random.standard_normal(14), random.random(len(matrix))
        chosen = np.arange(len(matrix))[::-3]
        square = matrix[chosen].T * values[chosen] @ matrix[chosen]
        assert_allclose(one.values(z), matrix @ z, atol=1e-9)
        assert_allclose(one.combine(values), values @ matrix, atol=1e-9)
        assert_allclose(one.normal_matrix(chosen, values[chosen]), square, atol=1e-9)
        assert_allclose(sum(R.T @ R for R in one.weighted_rows(chosen, values[chosen])), square, atol=1e-9)


def test_a_linear_classifier_equals_the_one_in_memory(client):
    rows, labels = groups(20_000)  # Enough to be screened.
    model = mm.SVC(kernel="linear")
    ours = clone(model).fit(unknown(rows), unknown(labels == 1))
    assert_same_machines(ours, model.fit(rows, labels == 1))
    assert_allclose(ours.coef_, model.coef_, rtol=0, atol=1e-9)
    assert isinstance(ours.support_vectors_, da.Array)
    assert_allclose(ours.decision_function(unknown(rows)).compute(), model.decision_function(rows), atol=1e-9)


@pytest.mark.parametrize(
    ("model", "y"),
    [(mm.SVC(kernel="linear", class_weight="balanced"), NAMES), (mm.SVR(kernel="linear"), X[:, 0] + GROUPS)],
    ids=["three classes", "regression"],
)
def test_weighted_linear_machines_equal_those_in_memory(model, y, tmp_path):
    ours = clone(model).fit(uneven(X), uneven(y), unknown(WEIGHTS))
    assert_same_machines(ours, model.fit(X, y, WEIGHTS))
    assert ours.score(unknown(X), uneven(y)) == pytest.approx(model.score(X, y))
    mm.save(ours, tmp_path / "model.mm")
    assert_same_machines(mm.load(tmp_path / "model.mm"), model)


def test_linear_probabilities_and_the_proof_that_classes_overlap():
    rows, y = da.from_array(X, (1500, 3)), GROUPS == 2
    model = mm.SVC(kernel="linear", probability=True, random_state=0)
    shares = clone(model).fit(rows, y).predict_proba(rows).compute()
    assert_allclose(shares, model.fit(X, y).predict_proba(X), atol=0.05)  # The folds are other ones.
    with pytest.raises(mm.NotSeparableError) as caught:
        mm.SVC(kernel="linear", C=np.inf).fit(rows, GROUPS == 1)
    for side in (GROUPS == 1, GROUPS != 1):
        assert_allclose(caught.value.hull_weights[side] @ X[side], caught.value.point)


@pytest.mark.parametrize(
    ("model", "y"),
    [(mm.SVC(probability=True), NAMES), (mm.SVR(), X[:, 0] + GROUPS)],
    ids=["pairs", "one problem"],
)
def test_kernel_machines_equal_those_in_memory(client, model, y):
    ours = clone(model).fit(uneven(X), y, uneven(WEIGHTS))
    assert_same_machines(ours, model.fit(X, y, WEIGHTS))
    assert ours.kernel_ == model.kernel_
    for name in ("predict", "decision_function", "predict_proba"):
        if hasattr(model, name):
            lazy, expected = getattr(ours, name)(unknown(X)), getattr(model, name)(X)
            compare = assert_allclose if expected.dtype.kind == "f" else assert_array_equal
            compare(lazy.compute(), expected)


def test_other_machines_take_a_collection_on_the_local_scheduler():
    for model, y in [(mm.OneClassSVM(nu=0.1), None), (mm.NuSVC(nu=0.3, kernel="linear"), GROUPS)]:
        ours = clone(model).fit(unknown(X), y)
        assert_same_machines(ours, model.fit(X, y))
        assert_array_equal(ours.predict(uneven(X)).compute(), model.predict(X))


@pytest.mark.parametrize(("y", "gammas"), [(NAMES, [0.1, 1.0]), (GROUPS == 1, [0.1])], ids=["grid", "folds"])
def test_a_search_is_spread_over_the_workers_with_one_table(client, monkeypatch, y, gammas):
    from distributed import get_task_stream

    tables, join = [], shared.SharedTable.__init__
    monkeypatch.setattr(shared.SharedTable, "__init__", lambda *given: tables.append(join(*given)))
    search = mm.SVCSearch(C=[0.5, 4], gamma=gammas, cv=3)
    with get_task_stream(client) as stream:
        ours = clone(search).fit(frame(X), y)
    search.fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], search.cv_results_["mean_test_score"], atol=1e-9)
    assert_same_machines(ours.best_estimator_, search.best_estimator_)
    assert ours.score(frame(X), y) == search.score(X, y)
    assert ours.best_estimator_.feature_names_in_.tolist() == ["x0", "x1", "x2"]
    assert len(tables) == 1
    assert len({task["worker"] for task in stream.data if str(task["key"]).startswith("_call")}) == 2


def test_a_kernel_problem_too_large_for_a_worker_is_refused_before_it_is_read(client):
    def never(block):
        raise AssertionError

    huge = da.zeros((10**9, 100), chunks=(10**7, 100)).map_blocks(never, meta=X[:0])
    with pytest.raises(
        MemoryError, match=r"1,000,000,000 rows of 100 columns would take 3.46e\+03 GB.*linear"
    ):
        mm.SVC().fit(huge, None)


def test_a_worker_sends_its_errors_home(client):
    with pytest.raises(ValueError, match="nu is infeasible"):
        mm.NuSVC(nu=0.9).fit(uneven(X), GROUPS == 1)
