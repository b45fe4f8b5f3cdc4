"""Each kind of support vector machine, posed as a `Dual`.

`rows` and `weights` have an entry per example. The regressions give each example two neighbouring
variables, for the upper and the lower edge of the tube. The scales are LIBSVM's (Chang and Lin 2011).
"""

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.svm.dual import Dual, pour

#: Scores larger than this get a tolerance that grows with them.
_LARGEST_ABSOLUTE = 1e10


def classification(rows: Integers, signs: Floats, weights: Floats, C: float) -> Dual:
    """Minimise |w|^2 / 2 + C sum weight * max(0, 1 - sign * f). An infinite C is the hard margin."""
    if np.inf == C:
        return nearest_points(rows, signs, np.full(len(rows), np.inf), 1.0)
    return Dual(rows, signs, *_box(signs, C * weights), _one_group(rows), np.zeros(len(rows)))


def nu_classification(rows: Integers, signs: Floats, weights: Floats, nu: float) -> Dual:
    """Leave at most a share nu of the weight inside the margin (Schölkopf et al. 2000)."""
    smaller = min(weights[signs > 0].sum(), weights[signs < 0].sum())
    if (most := 2 * smaller / weights.sum()) < nu * (1 - 1e-14):
        raise ValueError(
            f"the specified nu is infeasible: nu={nu:g}, but it can be at most twice the smaller class's "
            f"share of the weight, {most:.6g}; lower nu, or pass class_weight='balanced'"
        )
    return nearest_points(rows, signs, weights, min(nu * weights.sum() / 2, smaller))


def nearest_points(rows: Integers, signs: Floats, bounds: Floats, mass: float) -> Dual:
    """Find the nearest points of the classes' reduced hulls (Bennett and Bredensteiner 2000)."""
    start = np.zeros(len(rows))
    for sign in (1, -1):
        start[signs == sign] = sign * pour(mass, bounds[signs == sign])
    return Dual(rows, np.zeros(len(rows)), *_box(signs, bounds), (signs < 0).view(np.uint8), start, unit=None)


def regression(rows: Integers, y: Floats, weights: Floats, C: float, epsilon: float) -> Dual:
    """Minimise |w|^2 / 2 + C sum weight * max(0, |y - f| - epsilon)."""
    rows, signs, targets, unit, shift = _both_edges(rows, y)
    unit = max(unit, min(1.0, 1e-6 * epsilon))  # Finer detail would be lost in the rounding of y - epsilon.
    box = _box(signs, C * weights.repeat(2))
    return Dual(
        rows,
        targets - epsilon * signs,
        *box,
        _one_group(rows),
        np.zeros(len(rows)),
        unit,
        shift,
        max_push=epsilon,
    )


def nu_regression(rows: Integers, y: Floats, weights: Floats, C: float, nu: float) -> Dual:
    """Choose epsilon too, so that at most a share nu of the weight lies outside the tube."""
    rows, signs, targets, unit, shift = _both_edges(rows, y)
    start = signs * pour(C * nu * weights.sum() / 2, C * weights).repeat(2)
    box = _box(signs, C * weights.repeat(2))
    return Dual(rows, targets, *box, (signs < 0).view(np.uint8), start, unit, shift)


def one_class(rows: Integers, weights: Floats, nu: float, kernel_size: float) -> Dual:
    """Separate all but a share nu of the weight from the origin (Schölkopf et al. 2001).

    Its scores are sums of weighted kernel values, of which `kernel_size` is a typical one.
    """
    zeros, start = np.zeros(len(rows)), pour(nu * weights.sum(), weights)
    unit = _unit(kernel_size * float(weights.mean()) or 1.0, kernel_size * nu * float(weights.sum()))
    return Dual(rows, zeros, zeros, weights, _one_group(rows), start, unit, is_balanced=False)


def _unit(detail: float, size: float) -> float:
    """Return 1, as in LIBSVM, unless that would miss the scores' detail or be lost in their rounding."""
    return min(1.0, detail) if size <= _LARGEST_ABSOLUTE else size / _LARGEST_ABSOLUTE


def _box(signs: Floats, bounds: Floats) -> tuple[Floats, Floats]:
    signed = signs * bounds
    return np.minimum(signed, 0), np.maximum(signed, 0)


def _one_group(rows: Integers) -> Integers:
    return np.zeros(len(rows), np.uint8)


def _both_edges(rows: Integers, y: Floats) -> tuple[Integers, Floats, Floats, float, float]:
    """Return the variables' rows, signs and centred targets, the tolerance's unit, and the centre."""
    shift = float(np.median(y))
    spread = float(np.abs(y - shift).mean()) or 1.0
    return (
        rows.repeat(2),
        np.tile([1.0, -1.0], len(rows)),
        (y - shift).repeat(2),
        _unit(spread, spread),
        shift,
    )
