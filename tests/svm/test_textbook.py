"""Problems that courses solve by hand, whose answers are simple fractions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mixmargin import SVC, NotSeparableError
from mixmargin.kernels import Polynomial

FIVE = [[3, 0], [1.5, 0], [0.5, 0], [0, 0], [1.8, 1]], [1, 1, 1, -1, -1]
LIFTED = [[1, 1], [-1, 1], [-1, -1], [1, -1], [8, 10], [10, 8], [12, 10], [10, 12]], [1] * 4 + [-1] * 4

# X, y, C, alpha, w, b
CASES = {
    "three points": ([[0, 1], [-1, 3], [1, 3]], [-1, 1, 1], np.inf, [1 / 2, 1 / 4, 1 / 4], [0, 1], -2),
    "off the origin": ([[4, 1], [4, 3]], [-1, 1], np.inf, [1 / 2, 1 / 2], [0, 1], -2),
    "diagonal": ([[2, 2], [0, 0]], [1, -1], np.inf, [1 / 4, 1 / 4], [1 / 2, 1 / 2], -1),
    "collinear": ([[2, 2], [3, 3], [1, 1], [0, 0]], [1, 1, -1, -1], np.inf, [1, 0, 1, 0], [1, 1], -3),
    "on a line": ([[2], [0]], [1, -1], np.inf, [1 / 2, 1 / 2], [1], -1),
    "opposite": ([[1, 1], [-1, -1]], [1, -1], np.inf, [1 / 4, 1 / 4], [1 / 2, 1 / 2], 0),
    "right triangle": ([[2, 0], [0, 2], [0, 0]], [1, 1, -1], np.inf, [1 / 2, 1 / 2, 1], [1, 1], -1),
    "idle on the margin": ([[2, 2], [0, 0], [2, 0]], [1, -1, -1], np.inf, [1 / 2, 0, 1 / 2], [0, 1], -1),
    "lifted squares": (*LIFTED, np.inf, [1 / 64, 0, 0, 0, 1 / 128, 1 / 128, 0, 0], [-1 / 8, -1 / 8], 5 / 4),
    "five points, C=1": (*FIVE, 1, [0, 1, 1, 1, 1], [0.2, -1], 0.55),
    "five points, C=10": (*FIVE, 10, [0, 98 / 225, 10, 1808 / 225, 12 / 5], [4 / 3, -12 / 5], -1),
    "the box binds": ([[2], [0]], [1, -1], 0.25, [1 / 4, 1 / 4], [1 / 2], -1 / 2),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kernel", ["linear", Polynomial(1, coef0=0)])
def test_multipliers_plane_and_objectives_are_exact(case, kernel):
    X, y, C, alpha, w, b = CASES[case]
    model = SVC(kernel=kernel, C=C).fit(X, y)
    report, proof = model.margin_report(X, y), model.certificate_
    margins, norm = np.multiply(y, np.dot(X, w) + b), np.linalg.norm(w)
    assert_allclose(report.alpha, alpha, atol=1e-12)
    assert sorted(model.support_) == np.flatnonzero(alpha).tolist()
    assert_allclose(model.dual_coef_ @ model.support_vectors_, [w], atol=1e-12)
    assert_allclose([model.intercept_[0], model.margin_], [b, 2 / norm], atol=1e-11)
    assert_allclose([proof.primal, proof.dual], sum(alpha) - norm**2 / 2, atol=1e-10)
    assert_allclose(report.functional_margin, margins, atol=1e-11)
    assert_allclose(report.distance, margins / norm, atol=1e-11)
    assert_allclose(report.slack, np.maximum(0, 1 - margins), atol=1e-11)
    assert ((report.status == "on_margin") == np.isclose(margins, 1)).all()


@pytest.mark.parametrize(
    ("case", "interval"),
    [("five points, C=1", (0.4, 0.7)), ("the box binds", (-1, 0)), ("three points", (-2, -2))],
)
def test_the_intercept_is_an_interval_when_no_multiplier_is_free(case, interval):
    X, y, C, *_ = CASES[case]
    assert_allclose(SVC(kernel="linear", C=C).fit(X, y).certificate_.intercept_interval, interval, atol=1e-11)


def test_the_report_tells_a_row_on_the_margin_from_a_support_vector():
    X, y, *_ = CASES["idle on the margin"]
    lines = repr(SVC(kernel="linear", C=np.inf).fit(X, y).margin_report(X, y)).splitlines()
    assert [line.split("  ")[-1] for line in lines[1:]] == [
        "on_margin, support vector",
        "on_margin",
        "on_margin, support vector",
    ]


def test_the_report_names_every_standing():
    status = SVC(kernel="linear").fit(*FIVE).margin_report(*FIVE).status
    assert status.tolist() == ["outside", "inside", "inside", "misclassified", "inside"]


def test_xor_under_the_quadratic_kernel_is_the_product_of_the_coordinates():
    model = SVC(kernel=Polynomial(2), C=np.inf).fit([[1, 1], [-1, -1], [1, -1], [-1, 1]], [1, 1, -1, -1])
    assert_allclose(np.abs(model.dual_coef_), 1 / 8, atol=1e-13)
    assert_allclose(model.decision_function([[2, 3], [0.5, -0.5], [0, 7]]), [6, -0.25, 0], atol=1e-11)


def test_a_square_splits_horizontally_but_not_along_its_diagonals():
    square = [[0, 0], [1, 0], [0, 1], [1, 1]]
    model = SVC(kernel="linear", C=np.inf).fit(square, [1, 1, -1, -1])
    assert_allclose([*model.coef_[0], *model.intercept_, model.margin_], [0, -2, 1, 1], atol=1e-12)
    with pytest.raises(NotSeparableError) as caught:
        model.fit(square, [1, -1, -1, 1])
    assert_allclose([*caught.value.point, *caught.value.hull_weights], 0.5, atol=1e-10)
