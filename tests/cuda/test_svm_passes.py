"""The card's SVM passes against the references that hold the host's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mixmargin.backends import svm as passes
from mixmargin.backends.cuda.lockstep import ask, in_lockstep
from mixmargin.backends.cuda.svm import grams, rounds
from mixmargin.backends.gram import Lists
from mixmargin.kernels import RBF
from tests.backends.test_svm_passes import KERNELS, check_design, check_every_form
from tests.svm.reference import naive_gram, solve_dual


@pytest.mark.parametrize(
    ("kernel", "layout"),
    [(kernel, layout) for kernel in KERNELS for layout in ("narrow", "sparse outliers")]
    + [(KERNELS[0], "wide"), (KERNELS[2], "wide"), (RBF(100), "outliers")],
    ids=str,
)
def test_every_form_of_a_matrix_is_within_its_own_error_bound(kernel, layout, card):
    check_every_form(kernel, layout, card, n_rows=200)


@pytest.mark.parametrize("layout", ["narrow", "wide", "sparse outliers"])
def test_a_design_multiplies_as_its_matrix_does(layout, card):
    check_design(layout, card)


def test_products_with_new_rows_hold_for_many_sources_and_many_columns(card):
    random = np.random.default_rng(0)
    X, Z, beta = random.normal(size=(5, 3)), random.normal(size=(2500, 3)), random.normal(size=(2500, 4))
    gram, indices = passes.open_tables(Z, card).gram(RBF(0.5), X), (np.arange(5), np.arange(2500))
    expected = naive_gram(RBF(0.5), X, Z) @ beta
    assert_allclose(gram.multiply_many(*indices, beta), expected, rtol=1e-11)
    assert_allclose(gram.multiply(*indices, beta[:, 0]), expected[:, 0], rtol=1e-11)


def test_the_products_of_lists_are_added_to_their_own_columns_band_by_band(card, monkeypatch):
    monkeypatch.setattr(grams, "_STORED_VALUES", 40)
    random = np.random.default_rng(0)
    X, Z, beta = random.normal(size=(9, 3)), random.normal(size=(10, 3)), random.normal(size=(2, 10))
    sources, columns = Lists(np.arange(10), np.array([0, 4, 4, 10])), np.array([[0, 1], [0, 2], [1, 2]])
    K = naive_gram(RBF(0.5), X, Z)
    first, last = K[:, :4] @ beta[:, :4].T, K[:, 4:] @ beta[:, 4:].T
    sums = passes.open_tables(Z, card).gram(RBF(0.5), X).multiply_into(np.arange(9), sources, beta, columns)
    assert_allclose(sums.T, [first[:, 0], first[:, 1] + last[:, 0], last[:, 1]], rtol=1e-11)


def test_each_list_gets_its_own_product_though_some_are_empty(card):
    random = np.random.default_rng(0)
    X, beta = random.normal(size=(30, 3)), random.normal(size=12) * np.repeat([1e-60, 1e60], [5, 7])
    targets = Lists(random.integers(30, size=20), np.array([0, 4, 4, 9, 18, 20]))
    sources = Lists(random.integers(30, size=12), np.array([0, 5, 6, 6, 12, 12]))
    owners = [np.arange(5).repeat(np.diff(lists.starts)) for lists in (targets, sources)]
    K = naive_gram(RBF(0.1), X[targets.rows], X[sources.rows]) * np.equal.outer(*owners)
    gram = passes.open_tables(X, card).gram(RBF(0.1)).rounded()
    assert (np.abs(gram.multiply_each(targets, sources, beta) - K @ beta) <= 1e-6 * K @ np.abs(beta)).all()


@pytest.mark.parametrize(("n_groups", "precision"), [(1, "rounded"), (2, "rounded"), (1, "symmetrised")])
def test_a_batch_of_descents_reaches_clarabels_optima(n_groups, precision, card, monkeypatch):
    monkeypatch.setattr(rounds, "BLOCK", 32)  # So that a problem of 50 variables needs several blocks.
    random = np.random.default_rng(n_groups)
    X = random.normal(size=(60, 3))
    tables = passes.open_tables(X, card)

    def descend(problem):
        kernel, size = problem
        rows, signs = np.sort(random.choice(len(X), size, replace=False)), np.resize([1.0, -1.0], size)
        K, bounds = (
            naive_gram(kernel, X[rows], X[rows]).astype(float),
            signs * random.uniform(0.05, 0.5, size),
        )
        groups, beta = ((signs < 0) & (n_groups == 2)).view(np.uint8), bounds / 3 * (n_groups - 1)
        box, sums = (np.minimum(bounds, 0), np.maximum(bounds, 0)), np.bincount(groups, beta)
        variables = passes.Variables(signs - K @ beta, beta, *box, groups)
        getattr(tables.gram(kernel), precision)().descend(rows, variables, 1e-3, 10_000)

        assert passes.survey(variables).violation <= 1e-3
        assert_allclose(variables.scores, signs - K @ beta, atol=1e-5 if precision == "rounded" else 1e-13)
        assert_allclose(np.bincount(groups, beta), sums, atol=1e-13)
        assert ((box[0] <= beta) & (beta <= box[1])).all()
        return signs @ beta - beta @ K @ beta / 2, solve_dual(K, signs, *box, groups, sums)[1]

    assert_allclose(*np.transpose(card.batch(descend, [(RBF(1), 50), (RBF(3), 9)])), rtol=1e-5)


def test_nested_tasks_share_their_launches_and_get_their_own_answers():
    launches = []

    def scale(factor, values):
        launches.append(len(values))
        return [factor * value for value in values]

    def leaf(value):
        for _ in range(value % 3):
            value = ask(scale, 10, value)
        return value

    nested = in_lockstep(lambda values: in_lockstep(leaf, values), [[0, 1, 2], [], [4, 5]])
    assert nested == [[0, 10, 200], [], [40, 500]]
    assert launches == [4, 2]


def test_a_failing_task_unwinds_the_others():
    unwound = []

    def task(divisor):
        try:
            return ask(lambda _, values: values, None, 1 / divisor)
        finally:
            unwound.append(divisor)

    with pytest.raises(ZeroDivisionError):
        in_lockstep(task, [1, 0, 2])
    assert unwound == [0, 1]
