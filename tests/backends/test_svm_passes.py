"""The SVM passes against naive NumPy and Clarabel."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from mixmargin.backends import Team
from mixmargin.backends import svm as passes
from mixmargin.kernels import RBF, Linear, Polynomial, Sigmoid
from tests.svm.reference import dense, naive_gram, solve_dual

KERNELS = [
    RBF(0.05),
    Linear(),
    Polynomial(3, 0.1),
    Sigmoid(0.05, -0.2),
    2 * RBF(0.1) + Linear(),
    RBF(0.1) * Polynomial(2, 0.1),
]


def table(layout, n_rows, random):
    width = {"narrow": 3, "wide": 130, "sparse": 2000}.get(layout, 40)
    X = random.normal(size=(n_rows, width)) * 2 / width**0.5
    if layout == "sparse":
        return sparse.csr_array(10 * X * (random.random(X.shape) < 0.01))
    if layout == "indicators":
        return 1.0 * (X > 0.4) - 0.3
    if layout.endswith("outliers"):
        X[::9, 0] += 300
    return sparse.csr_array(X * (np.abs(X) > 0.3)) if layout.startswith("sparse") else X


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("layout", ["narrow", "wide", "indicators", "sparse", "outliers", "sparse outliers"])
def test_every_form_of_a_matrix_is_within_its_own_error_bound(kernel, layout):
    with Team(2) as team:
        check_every_form(kernel, layout, team)


def check_every_form(kernel, layout, team, n_rows=600):
    random = np.random.default_rng(0)
    X = table(layout, 150 if layout == "sparse" else n_rows, random)
    n_rows = X.shape[0]
    targets, sources = random.integers(n_rows, size=37), random.integers(n_rows, size=n_rows - 17)
    K, beta = naive_gram(kernel, X[targets], X[sources]), 1e40 * random.normal(size=len(sources))
    exact = passes.open_tables(X, team).gram(kernel)
    forms = [exact, exact.sharpened(), exact.rounded()]
    forms += [form.cached(np.arange(n_rows), size) for form in forms for size in (200_000, 1 << 30)]
    for gram in dict.fromkeys(forms):
        bound = 8 * gram.epsilon * np.outer(gram.scales[targets], gram.scales[sources])
        assert (np.abs(gram.multiply(targets, sources, beta) - K @ beta) <= bound @ np.abs(beta)).all()
        assert (np.abs(gram.block(targets, sources) - K) <= bound).all()
    assert_allclose(exact.multiply_among(sources, beta), exact.multiply(sources, sources, beta), rtol=1e-9)


@pytest.mark.parametrize("kernel", [RBF(0.2), Polynomial(2, 0.3)], ids=repr)
@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize(("n_groups", "distance"), [(1, 0), (1, 3), (2, 1)])
def test_steps_on_kept_rows_meet_the_conditions_of_a_naive_matrix(kernel, layout, n_groups, distance):
    random, signs = np.random.default_rng(0), np.resize([1.0, -1.0], 451)
    X = (random.normal(size=(451, 320)) + distance * signs[:, None] / 4) / 18
    rows = np.flatnonzero(random.random(451) < 0.9)
    K, signs = kernel(X[rows]), signs[rows]
    groups = ((signs < 0) & (n_groups == 2)).view(np.uint8)
    start = signs * (np.arange(len(rows)) < 100 * (n_groups - 1))
    variables = passes.Variables(signs - K @ start, start, np.minimum(signs, 0), np.maximum(signs, 0), groups)
    with Team(2) as team:
        gram = passes.open_tables(X if layout == "dense" else sparse.csr_array(X), team).gram(kernel)
        cache = gram.cached(np.arange(451), 1 << 30)
        assert cache.can_descend(rows)
        _, beta = cache.descend(rows, variables, 1e-8, 10**6)
        assert_allclose(cache.block(rows, rows), K, atol=1e-13)
    assert ((variables.lower <= beta) & (beta <= variables.upper)).all()
    assert_allclose(np.bincount(groups, beta), np.bincount(groups, start), atol=1e-10)
    for group in range(n_groups):
        scores, members = signs - K @ beta, groups == group
        rising, falling = members & (beta < variables.upper), members & (beta > variables.lower)
        assert scores[rising].max() - scores[falling].min() < 1.01e-8


def test_two_stacks_of_one_matrix_keep_their_own_rows():
    X, signs = np.random.default_rng(0).normal(size=(128, 3)), np.resize([1.0, -1.0], 64)
    halves, team = np.arange(128).reshape(2, 64), Team(1)
    gram = passes.open_tables(X, team).gram(RBF(0.5))
    stacks = [passes.HeldStack(gram, rows, np.array([0, 64]), team) for rows in halves]
    for k in (0, 1, 0):
        bounds = np.minimum(signs, 0), np.maximum(signs, 0)
        variables = passes.Variables(signs.copy(), 0 * signs, *bounds, np.zeros(64, np.uint8))
        stacks[k].descend(variables, np.array([1e-3]), np.array([1000]))
        assert_allclose(variables.scores, signs - RBF(0.5)(X[halves[k]]) @ variables.coefficients, atol=1e-12)


def random_block(seed, n_groups):
    random = np.random.default_rng(seed)
    X = random.normal(size=(64, random.integers(1, 5)))
    size, K = random.integers(4, len(X) + 1), (RBF(0.5) if seed % 2 else Linear())(X)
    signs = np.resize([1.0, -1.0], size)
    bounds = signs * random.uniform(0.5, 2, size)
    groups = ((signs < 0) & (n_groups == 2)).view(np.uint8)
    start = bounds / 3 if n_groups == 2 else np.zeros(size)
    scores = signs - K[:size, :size] @ start
    return K, signs, passes.Variables(scores, start, np.minimum(bounds, 0), np.maximum(bounds, 0), groups)


@pytest.mark.parametrize("solver", ["smo", "smo in float32", "pivot", "pivot in a stack", "interior point"])
@given(seed=st.integers(0, 2**32), n_groups=st.sampled_from([1, 2]))
def test_block_solvers_reach_clarabels_optimum(solver, seed, n_groups):
    padded, targets, variables = random_block(seed, n_groups)
    scores, beta, lower, upper, groups = variables
    K, sums = padded[: len(beta), : len(beta)].copy(), np.bincount(groups, beta)
    if solver == "pivot":
        passes.pivot(K, *variables, 1e-12, 10_000, lambda: None)
    elif solver == "interior point":
        beta[:2] += 0.1 * targets[:2] * (n_groups == 1)  # It takes its scale from the start.
        scores[:] = targets - K @ beta
        beta[:], _ = passes.interior_point(K, np.arange(len(K)), variables, 1e-6, Team(1))
    else:
        rows, ends, most = np.arange(len(K)), np.array([0, len(K)]), np.array([10 * len(padded)])
        gram = passes.StoredGram(K, Team(1))
        gram.dtype = np.float32 if "32" in solver else np.float64
        gram.block = lambda these, those: K[np.ix_(these, those)].astype(gram.dtype)
        held = passes.HeldStack(passes.HeldGram(gram, rows), rows, ends, Team(1))
        if solver == "pivot in a stack":
            held.finish(variables, np.array([1e-12]), 20 * most, np.zeros(len(K)))
        while "smo" in solver and held.descend(variables, np.array([1e-7]), most)[0]:
            scores[:] = targets - K @ beta
    assert_allclose(np.bincount(groups, beta), sums, atol=1e-11)
    assert ((lower <= beta) & (beta <= upper)).all()
    _, optimum = solve_dual(K, targets, lower, upper, groups, sums)
    assert_allclose(targets @ beta - beta @ K @ beta / 2, optimum, rtol=1e-9 if "pivot" in solver else 1e-6)


@given(seed=st.integers(0, 2**32), n_groups=st.sampled_from([1, 2]))
def test_selection_and_the_gap_follow_their_definitions(seed, n_groups):
    _, targets, variables = random_block(seed, n_groups)
    scores, beta, lower, upper, groups = variables
    random = np.random.default_rng(seed)
    beta[:] = np.clip(random.normal(size=len(beta)), lower, upper)
    scores[:] = random.normal(size=len(beta))

    def gap(g, b):
        return np.maximum((upper - beta) * (scores - b), (lower - beta) * (scores - b))[groups == g].sum()

    least_gap = sum(min(gap(g, b) for b in scores) for g in range(n_groups))
    standard = passes.Standard(1e-3, 1e-3, 1.0, n_groups, is_hard=False, is_balanced=True)
    figures = passes.measure_gaps(variables, targets, 0 * beta, np.array([0, len(beta)]), standard)
    assert_allclose(passes.Assessment(*figures).gap, [least_gap], atol=1e-12)
    same_group = groups[:, None] == groups
    pairs = np.where(same_group & (beta < upper)[:, None] & (beta > lower), scores[:, None] - scores, -np.inf)
    seen = passes.survey(variables)
    assert (seen.violation, seen.n_free) == (pairs.max(), len(variables.free()))
    if seen.violation > 0:
        worst = set(np.unravel_index(pairs.argmax(), pairs.shape))
        chosen = passes.most_violating(variables, seen, np.array([0]), 9)
        near, far = passes.nearest_to_margin(variables, seen, 1, len(beta))
        assert worst | {0} <= set(chosen)
        assert len(set(chosen)) == len(chosen) <= 9
        assert worst <= set(near)
        assert sorted([*near, *far]) == list(range(len(beta)))


@pytest.mark.parametrize("layout", ["narrow", "wide", "indicators", "sparse outliers"])
def test_a_design_multiplies_as_its_matrix_does(layout):
    with Team(2) as team:
        check_design(layout, team)


def check_design(layout, team):
    random = np.random.default_rng(0)
    X, rows = table(layout, 5000, random), np.arange(0, 5000)[random.random(5000) < 0.9]
    design, columns = passes.centred_design(X, rows, (rows % 2).astype(np.uint8), team)
    A = np.c_[dense(X)[rows] - columns.centre, np.eye(2)[rows % 2]]
    z, beta, chosen = random.normal(size=A.shape[1]), random.random(len(A)), np.arange(0, len(A), 2)
    assert_allclose(design.values(z), A @ z, atol=1e-10)
    assert_allclose(design.combine(beta), beta @ A, atol=1e-9)
    assert_allclose(design.combine(beta[chosen], chosen), beta[chosen] @ A[chosen], atol=1e-9)
    normal = A[chosen].T * beta[chosen] @ A[chosen]
    assert_allclose(np.triu(design.normal_matrix(chosen, beta[chosen])), np.triu(normal), atol=1e-8)
    assert_allclose(design.take(chosen, z[None]).values(z), np.r_[A[chosen] @ z, z @ z], atol=1e-10)
    assert_allclose(columns.spreads, np.abs(A).max(axis=0))
