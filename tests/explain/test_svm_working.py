"""What a reader of `svm`, `line` and `kernel` is told."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sympy
from matplotlib.figure import Figure

from mixmargin import explain, kernels

X, Y = [[0, 1], [-1, 3], [1, 3]], [-1, 1, 1]
XOR, XOR_Y = [[1, 1], [-1, -1], [1, -1], [-1, 1]], [1, 1, -1, -1]
TRIANGLE, TRIANGLE_Y = [[2, 0], [0, 2], [0, 0]], [1, 1, -1]


def words(solution):
    return " ".join(solution.to_text().split())


def test_three_points_are_worked_in_fractions():
    text = words(explain.svm(X, Y, queries=[2, 5]))
    for expected in (
        "K12 = 0 * (-1) + 1 * 3 = 3",
        "-w1 + 3*w2 + b >= 1",
        "-3*alpha1 + 10*alpha2 + 8*alpha3 + b = 1",
        "alpha1 = 1/2 = 0.5 alpha2 = 1/4 = 0.25 alpha3 = 1/4 = 0.25",
        "point 2: b = 1 - (0 * (-1) + 1 * 3) = 1 - 3 = -2",
        "b = -2 in f = w.x + b. A course that writes f = w.x - b has b = 2.",
        "boundary, f = 0: x2 = 2",
        "f(2, 5) = 0 * 2 + 1 * 5 - 2 = 3",
    ):
        assert expected in text
    assert "BROKEN" not in text


def test_the_bias_column_is_set_beside_the_usual_form():
    same, tilted = (
        explain.svm(X, Y, bias_column=True),
        explain.svm([[4, 1], [4, 3]], [-1, 1], bias_column=True),
    )
    assert same.exact.alpha == [Fraction(7, 2), Fraction(3, 4), Fraction(3, 4)]
    assert "penalises b too" in words(same)
    assert "alpha = (1/2, 1/4, 1/4)" in words(same)
    assert "both give the same boundary" in words(same)
    assert "the decision function differs too" in words(tilted)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "poly", "degree": 2},
        {"kernel": "(1 + x.z)^2"},
        {"kernel": kernels.Polynomial(2)},
        {"kernel": kernels.Polynomial(1) * kernels.Polynomial(1)},
        {"feature_map": "(1, sqrt(2)*x1, sqrt(2)*x2, x1^2, x2^2, sqrt(2)*x1*x2)"},
    ],
)
def test_xor_is_a_product_however_the_kernel_is_given(options):
    solution = explain.svm(XOR, XOR_Y, **options)
    assert solution.exact.alpha == [Fraction(1, 8)] * 4
    assert solution.exact.margin_width == 2 * sympy.sqrt(2)
    assert "= x1*x2 The boundary" in words(solution)


@pytest.mark.parametrize(
    "options", [{"kernel": lambda x, z: (1 + x @ z) ** 2}, {"feature_map": kernels.Polynomial(2).feature_map}]
)
def test_python_functions_of_floats_still_give_fractions(options):
    assert explain.svm(XOR, XOR_Y, **options).exact.alpha == [Fraction(1, 8)] * 4


@pytest.mark.parametrize("third", [1 / 3, "1/3", Fraction(1, 3), sympy.Rational(1, 3)])
def test_a_fraction_may_be_given_in_any_form(third):
    assert explain.svm(points=[0, third], labels=[-1, 1]).exact.alpha == [18, 18]


def test_irrational_points_get_decimals_and_keep_their_ties():
    angles = np.pi / 3 * np.arange(6)
    solution = explain.svm(np.c_[np.cos(angles), np.sin(angles)], [1, 1, 1, -1, -1, -1])
    assert (solution.is_exact, solution.broken, solution.on_margin.tolist()) == (False, [], [0, 2, 3, 5])
    assert solution.margin_width == pytest.approx(1)


def test_irrational_points_far_from_the_origin_keep_their_margin():
    solution = explain.svm(np.pi * (np.array(X) + 1e6), Y)
    assert solution.broken == []
    assert solution.alpha == pytest.approx(np.array([0.5, 0.25, 0.25]) / np.pi**2)


def test_a_kernel_beyond_the_precision_of_floats_is_still_solved_exactly():
    # Far from the origin, the cubic terms drown the one that separates these points.
    solution = explain.svm([5000, 5001, 5002, 5003], [1, -1, 1, -1], kernel="poly", degree=3)
    assert solution.exact.functional_margins == [1] * 4


@pytest.mark.parametrize(
    ("alpha", "C", "broken", "sentence"),
    [
        ([0.5, 0.5, 1], None, [], "proves these multipliers optimal"),
        (
            [0.25, 0.25, 0.5],
            None,
            ["margin", "complementarity"],
            "y_i f(x_i) >= 1: BROKEN at points 1, 2 and 3",
        ),
        ([0.5, 0.5, 2], None, ["balance"], "(here 1/2 + 1/2 - 2 = -1): BROKEN"),
        ([0.5, 0.5, 1], 0.75, ["at_most_C"], "alpha_i <= C = 0.75: BROKEN at point 3"),
        (
            [1.5, -0.5, 1],
            None,
            ["nonnegative", "margin", "complementarity"],
            "alpha_i >= 0: BROKEN at point 2",
        ),
        ([0.5, 0.5, 1.001], None, ["balance"], "which rounded multipliers would explain"),
    ],
)
def test_given_multipliers_are_told_what_they_break(alpha, C, broken, sentence):
    solution = explain.svm(TRIANGLE, TRIANGLE_Y, alpha=alpha, C=C)
    assert solution.broken == broken
    assert sentence in words(solution)


@pytest.mark.parametrize(
    ("y", "positive", "w"),
    [
        (list("-++"), None, 1),
        (["no", "Yes", "Yes"], None, 1),
        (["9", "10", "10"], None, 1),
        ([0, 1, 1], 0, -1),
    ],
)
def test_the_positive_class_is_the_one_a_reader_expects(y, positive, w):
    solution = explain.svm(pd.DataFrame(X, columns=["a", "b"]), y, positive=positive, query=[0, 9])
    assert (solution.w[1], solution.predictions) == (w, [y[1]])
    assert "x2 is the column 'b'" in words(solution)


def test_a_function_that_is_no_kernel_proves_nothing():
    text = words(explain.svm([1, 2, 3], [1, -1, 1], C=1, kernel="sigmoid", coef0=1))
    assert "negative eigenvalue" in text
    assert "proves" not in text


def test_a_line_is_rescaled_to_canonical_form():
    solution = explain.line(points=[[2, 2], [0, 0]], labels=[1, -1], w=[3, 3], b=-6)
    assert solution.feasible
    assert solution.exact.canonical == {"w": [Fraction(1, 2)] * 2, "b": -1, "margin_width": 2 * sympy.sqrt(2)}
    assert "Changing the signs" in words(explain.line([[2, 2], [0, 0]], [-1, 1], w=[3, 3], b=-6))


@pytest.mark.parametrize("seed", range(10))
def test_two_lines_cost_the_same_where_they_break_even(seed):
    random = np.random.default_rng(seed)
    points, y = random.integers(-3, 4, (6, 2)), np.array([1, -1] * 3)
    lines = [(random.integers(1, 4, 2), random.integers(-3, 4)) for _ in range(2)]

    def lead(C):
        first, second = (w @ w / 2 + C * np.maximum(0, 1 - y * (points @ w + b)).sum() for w, b in lines)
        return first - second

    C = explain.line(points, y, lines=lines).break_even_C
    assert lead(1e-9) * lead(1e9) >= 0 if C is None else lead(C) == pytest.approx(0)


@pytest.mark.parametrize(("degree", "gamma", "coef0", "d"), [(3, 0.5, 2, 2), (2, 1, 0, 3), (4, 2, 1, 1)])
def test_the_explicit_map_is_the_kernels_own(degree, gamma, coef0, d):
    kernel, (x, z) = (
        kernels.Polynomial(degree, gamma, coef0),
        np.random.default_rng(d).integers(-3, 4, (2, d)),
    )
    solution = explain.kernel(kernel, x, z)
    assert solution.phi_x == pytest.approx(kernel.feature_map(x))
    assert solution.exact.feature_product == solution.exact.value == (gamma * (x @ z) + coef0) ** degree
    assert solution.dimension == len(solution.phi_x)


def test_a_wrong_feature_map_is_called_wrong():
    assert explain.kernel("(x.z)^2", [1, 2], [3, 1], feature_map="(x1^2, sqrt(2)*x1*x2, x2^2)").agrees
    assert not explain.kernel("(x.z)^2", [1, 2], [3, 1], feature_map="(x1^2, x1*x2, x2^2)").agrees


def test_definiteness_is_decided_exactly_for_fractions():
    assert explain.kernel(gram=[[1, 1], [1, 1]]).valid
    assert not explain.kernel(gram=[[1, 1], [1, 1 - Fraction(1, 10**30)]]).valid


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("exp(-|x - z|^2 / 2)", math.exp(-2.5)),
        ("e^(-30 * ||x - z||^2)", math.exp(-150)),
        ("2x1*z_2 + min(x2, z2) - dot(x, z)", -2),
        ("tanh(x @ z) if x1 < z1 else 0", math.tanh(5)),
        ("-x1^2 + 2^-1", -0.5),
    ],
)
def test_formulas_mean_what_they_do_on_paper(formula, value):
    assert explain.kernel(formula, [1, 2], [3, 1]).value == pytest.approx(value, rel=1e-12, abs=0)


def test_the_dual_is_derived_from_the_lagrangian():
    assert "sum_i alpha_i y_i = 0, alpha_i + mu_i = C" in words(explain.svm(X, Y, C=1))
    assert "w = sum_i alpha_i y_i x_i, sum_i alpha_i y_i = b" in words(explain.svm(X, Y, bias_column=True))


def test_each_point_bounds_an_intercept_that_none_fixes():
    text = words(explain.svm([0, 1, 2], [-1, 1, 1], C=0.1))  # w = 1/10.
    for expected in ("b >= -1", "b <= 9/10", "b >= 4/5", "4/5 <= b <= 9/10"):
        assert expected in text


def test_multipliers_of_zero_are_not_called_a_sound_trade():
    text = words(explain.svm(X, Y, alpha=[0, 0, 0]))
    assert "No b meets them all" in text
    assert "are not optimal" in text
    assert "worth its cost" not in text
    assert "misclassified" not in text


def test_multipliers_of_the_bias_column_form_are_recognised():
    assert "the bias-column form" in words(explain.svm(X, Y, alpha=[3.5, 0.75, 0.75]))
    assert "the bias-column form" not in words(explain.svm(X, Y, alpha=[3, 1, 1]))


def test_no_kernel_is_recommended_for_one_point_in_both_classes():
    assert "points 1 and 3 are the same point" in words(explain.svm([0, 1, 0], [1, 1, -1]))
    assert "more flexible kernel" in words(explain.svm(XOR, XOR_Y))


def test_kkt_conditions_without_convexity_leave_optimality_open():
    assert explain.svm([1, 2, 4], [1, -1, 1], kernel="-x.z", C=1).optimal is None


@pytest.mark.parametrize(
    ("formula", "dimension"),
    [
        ("(1 + x.z)^5", 56),
        ("(x^T z)^2", 6),
        ("(<x, z>/2 + 3)^2", 10),
        ("z.x", 3),
        ("exp(-0.5|x-z|^2)", math.inf),
    ],
)
def test_a_formula_for_a_standard_kernel_has_its_dimension(formula, dimension):
    assert explain.kernel(formula, n_features=3).dimension == dimension


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("(x.z/3 - 1)^3", 8 / 27),
        ("(1 - x.z)^2", 16),
        ("exp(-|z - x|^2 / 2)", math.exp(-2.5)),
        ("exp(|x - z|^2 / 2)", math.exp(2.5)),
        ("exp(-|x - z|)", math.exp(-math.sqrt(5))),
        ("(x1 + x.z)^2", 36),
        ("2x1z2 + (x1 + 1)(z1 + 1)", 10),
    ],
)
def test_a_formula_keeps_its_value_whether_or_not_it_is_standard(formula, value):
    assert explain.kernel(formula, [1, 2], [3, 1]).value == pytest.approx(value)


def test_eigenvalues_come_from_the_characteristic_polynomial_and_without_noise():
    assert "det(lambda*I - K) = lambda^2 - 2*lambda - 3 = 0" in words(explain.kernel(gram=[[1, 2], [2, 1]]))
    assert explain.kernel("x*z^2", points=[1, 2, 3]).eigenvalues[1] == 0


def test_a_formulas_picture_is_its_decision_function():
    lift = "(min(x, 1)^2, exp(-|x|)) if x < 2 else (pi, max(x, 3) / 2)"
    curve = explain.svm([0, 1, 3], [1, -1, 1], feature_map=lift)
    x, f = curve.plot(ax=Figure().add_subplot()).lines[0].get_data()
    images = np.where(x < 2, [np.minimum(x, 1) ** 2, np.exp(-abs(x))], [0 * x + np.pi, np.maximum(x, 3) / 2])
    assert f == pytest.approx(curve.w @ images + curve.b)
