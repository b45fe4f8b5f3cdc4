"""Many small problems in one pass, and labels from float32."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm as libsvm
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

import mixmargin as mm
from mixmargin.backends import Team
from mixmargin.backends import svm as passes
from mixmargin.kernels import RBF, Linear, Polynomial
from tests.svm.reference import naive_gram, solve_dual, two_clouds


def some_lists(random, n_rows, least):
    sizes = random.integers(least, 90, size=4)
    return passes.Lists(random.integers(n_rows, size=sizes.sum()), np.r_[0, sizes.cumsum()])


def some_gram(random, team, is_sparse, kernel):
    X = random.normal(size=(150, 20)) * (random.random((150, 20)) < (0.2 if is_sparse else 1))
    X[::40, 0] += 60 * isinstance(kernel, RBF)  # Rows so far out are subtracted from the others.
    gram = passes.open_tables(sparse.csr_array(X) if is_sparse else X, team).gram(kernel)
    return gram, naive_gram(kernel, X, X).astype(float)


CHOICES = {
    "seed": st.integers(0, 2**32),
    "is_sparse": st.booleans(),
    "kernel": st.sampled_from([RBF(0.1), Polynomial(2, 0.1), RBF(0.1) + 0.1 * Linear()]),
}


@settings(max_examples=20)
@given(**CHOICES)
def test_each_list_is_multiplied_by_its_own_sources(seed, is_sparse, kernel):
    random = np.random.default_rng(seed)
    with Team(1) as team:
        gram, K = some_gram(random, team, is_sparse, kernel)
        sources = some_lists(random, len(K), 0)
        beta = random.normal(size=len(sources.rows))
        for targets in (sources, some_lists(random, len(K), 0)):
            ends = zip(pairwise(targets.starts), pairwise(sources.starts), strict=True)
            sums = [K[np.ix_(targets.rows[a:b], sources.rows[c:d])] @ beta[c:d] for (a, b), (c, d) in ends]
            assert_allclose(gram.multiply_each(targets, sources, beta), np.concatenate(sums), atol=1e-9)


@settings(max_examples=12)
@given(**CHOICES)
def test_a_stack_reaches_clarabels_optimum_of_each_problem_and_keeps_its_scores(seed, is_sparse, kernel):
    random = np.random.default_rng(seed)
    with Team(1) as team:
        gram, K = some_gram(random, team, is_sparse, kernel)
        lists = some_lists(random, len(K), 2)
        rows, starts = np.tile(lists.rows, 2), np.r_[lists.starts, lists.starts[-1] + lists.starts[1:]]
        signs = np.resize([1.0, -1.0], len(rows))
        bounds = signs * random.uniform(0.5, 2, len(rows))
        box = np.minimum(bounds, 0), np.maximum(bounds, 0)
        variables = passes.Variables(signs.copy(), 0 * signs, *box, np.zeros(len(rows), np.uint8))
        held = passes.HeldStack(gram, *lists, team)
        for goal in (0.1, 1e-9):
            held.descend(variables, np.full(8, goal), np.full(8, 10**6))
    for part in (slice(*ends) for ends in pairwise(starts)):
        own, beta = K[np.ix_(rows[part], rows[part])], variables.coefficients[part]
        assert_allclose(variables.scores[part], signs[part] - own @ beta, atol=1e-9)
        _, optimum = solve_dual(own, signs[part], box[0][part], box[1][part])
        assert_allclose(signs[part] @ beta - beta @ own @ beta / 2, optimum, rtol=1e-7)


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
@pytest.mark.parametrize("n_rows", [300, 1500])
def test_thirty_classes_have_libsvms_machines(name, n_rows):
    X, y = make_blobs(n_rows, 5, centers=30, cluster_std=2, random_state=0)
    ours = getattr(mm, name)(decision_function_shape="ovo", tol=1e-6).fit(X, y)
    theirs = getattr(libsvm, name)(decision_function_shape="ovo", tol=1e-8).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-3)
    assert [proof.claim for proof in ours.certificate_.pairs] == ["optimum"] * 435


def test_max_iter_counts_the_steps_in_a_stack_and_those_after_it():
    X, y = two_clouds(900, 2, 1)
    with pytest.warns(ConvergenceWarning, match="max_iter=12000"):
        model = mm.SVC(C=1e6, max_iter=12_000).fit(X, y + 2 * (X[:, 0] > 2))
    assert model.n_iter_.max() == 12_000


@pytest.mark.parametrize("width", [2, 300])
@pytest.mark.parametrize("model", [mm.SVC(C=100), mm.SVC(kernel="poly", coef0=1), mm.OneClassSVM()], ids=repr)
def test_labels_a_hair_from_the_boundary_are_those_of_float64(model, width):
    X, y = two_clouds(600, width, 2)
    values = model.fit(X, y).decision_function(X)
    inner, outer = X[values.argsort()[-150:]], X[values.argsort()[:150]]
    for _ in range(28):
        middle = (inner + outer) / 2
        is_inside = model.decision_function(middle)[:, None] > 0
        inner, outer = np.where(is_inside, middle, inner), np.where(is_inside, outer, middle)
    assert_array_equal(
        model.predict(np.tile(np.r_[inner, outer], (60, 1))) > 0, np.tile(np.arange(300) < 150, 60)
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_hard_margin_has_the_probabilities_of_a_c_that_no_multiplier_reaches(kernel):
    X, y = make_blobs(90, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    hard, soft = (mm.SVC(kernel=kernel, C=C, probability=True).fit(X, y) for C in (np.inf, 1e4))
    assert_allclose(hard.predict_proba(X), soft.predict_proba(X), atol=1e-4)
