"""Random small integer problems, full of ties, repeats and collinear points, against Clarabel."""

from fractions import Fraction

import clarabel
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

from mixmargin import explain

KERNELS = {"linear": lambda dots: dots, "(1 + x.z)^2": lambda dots: (1 + dots) ** 2}
COSTS = [None, None, Fraction(1, 10), Fraction(1, 2), 1, 3, 100]


def random_problem(seed):
    random = np.random.default_rng(seed)
    n, d, reach = random.integers(2, 10), random.integers(1, 4), random.choice([1, 2, 5])
    X = random.integers(-reach, reach + 1, (n, d))
    is_planted = random.random() < 0.5
    y = np.where(X @ random.integers(-2, 3, d) > 0, 1, -1) if is_planted else random.choice([-1, 1], n)
    y[0] = -y[1] if len(set(y)) == 1 else y[0]
    return X, y, COSTS[random.integers(len(COSTS))], bool(random.random() < 0.3)


def is_separable(K, y):
    margins = y[:, None] * np.column_stack([K, np.ones(len(y))])
    return linprog(np.zeros(len(y) + 1), -margins, -np.ones(len(y)), bounds=(None, None)).status == 0


def clarabel_optimum(K, y, C, bias_column):
    """Solve the primal in (w, b, slack) on features with this Gram matrix: its minimum, and each w.x."""
    values, vectors = np.linalg.eigh(K)
    features = (vectors * np.sqrt(values.clip(0)))[:, values > 1e-13 * values.max()]
    n, d = features.shape
    margins = y[:, None] * np.column_stack([features, np.ones(n)])
    penalties, prices, limits = [1.0] * d + [float(bias_column)], [0.0] * (d + 1), [-1.0] * n
    if C is not None:
        margins = np.block([[margins, np.eye(n)], [np.zeros((n, d + 1)), np.eye(n)]])
        penalties, prices, limits = penalties + [0.0] * n, prices + [float(C)] * n, limits + [0.0] * n
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_abs, settings.tol_gap_rel = False, 1e-10, 1e-10
    problem = (
        sparse.csc_matrix(np.diag(penalties)),
        np.array(prices),
        sparse.csc_matrix(-margins),
        np.array(limits),
    )
    result = clarabel.DefaultSolver(*problem, [clarabel.NonnegativeConeT(len(limits))], settings).solve()
    assert result.status == clarabel.SolverStatus.Solved
    return result.obj_val, features @ result.x[:d]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("seed", range(100))
def test_rational_problems_are_solved_exactly(seed, kernel):
    X, y, C, bias_column = random_problem(seed)
    K = KERNELS[kernel](X @ X.T)
    solution = explain.svm(X, y, C=C, kernel=kernel, bias_column=bias_column)
    exact, signs = solution.exact, y.astype(object)

    if C is None and not is_separable(K, y):
        weights = np.array(exact.hull_weights)
        assert solution.separable is False
        assert weights.min() >= 0
        assert weights[y > 0].sum() == weights[y < 0].sum() == 1
        assert not (K.astype(object) @ (weights * signs)).any()
        return

    # The KKT conditions, in fractions and from nothing but the multipliers and b.
    alpha, b = np.array(exact.alpha), exact.b
    margins = signs * (K.astype(object) @ (alpha * signs) + b)
    assert (alpha @ signs) == (b if bias_column else 0)
    for multiplier, margin in zip(alpha, margins, strict=True):
        assert 0 <= multiplier <= (C or np.inf)
        assert multiplier == C or margin >= 1
        assert multiplier == 0 or margin <= 1
    assert exact.functional_margins == list(margins)
    assert exact.primal == exact.dual

    objective, products = clarabel_optimum(K, y, C, bias_column)
    assert solution.dual == pytest.approx(objective, rel=1e-7)
    assert K @ (solution.alpha * y) == pytest.approx(products, abs=1e-3 * (1 + objective**0.5))


@pytest.mark.parametrize("seed", range(40))
def test_the_gaussian_kernel_gives_the_optimum_in_decimals(seed):
    X, y, C, bias_column = random_problem(seed)
    K = np.exp(-0.5 * np.square(X[:, None] - X).sum(axis=2))
    solution = explain.svm(X, y, C=C, kernel="rbf", sigma=1, bias_column=bias_column)
    if C is None and ((K == 1) & (y[:, None] != y)).any():
        assert solution.separable is False
    else:
        assert solution.broken == []
        assert [solution.primal, solution.dual] == pytest.approx(
            [clarabel_optimum(K, y, C, bias_column)[0]] * 2
        )


@pytest.mark.parametrize("seed", range(60))
def test_multipliers_are_called_unique_only_if_none_can_vary(seed):
    X, y, C, bias_column = random_problem(seed)
    solution = explain.svm(X, y, C=C or 2, bias_column=bias_column)
    # Every optimum has the same w, the same balance and the same sum.
    rows = np.vstack([X.T * y, y, np.ones(len(y))])

    def least(direction):
        return linprog(direction, A_eq=rows, b_eq=rows @ solution.alpha, bounds=(0, float(C or 2))).fun

    direction = np.random.default_rng(seed).normal(size=len(y))
    assert solution.alpha_is_unique == (-least(-direction) - least(direction) < 1e-7)


@pytest.mark.parametrize(
    ("shift", "scale"), [(10**6, 1), (0, 10**6), (0, Fraction(1, 10**6)), (1000, "0.01")]
)
def test_shifted_and_rescaled_points_stay_exact(shift, scale):
    scale = Fraction(scale)
    X = np.array([[0, 1], [-1, 3], [1, 3], [0, 7]], dtype=object) * scale + shift
    exact = explain.svm(X, [-1, 1, 1, 1]).exact
    assert exact.alpha == [value / scale**2 for value in (Fraction(1, 2), Fraction(1, 4), Fraction(1, 4), 0)]
    assert (exact.w, exact.b) == ([0, 1 / scale], -2 - shift / scale)
