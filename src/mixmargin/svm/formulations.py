"""Each kind of support vector machine, posed as a `Dual`.

`rows` and `weights` have an entry per example. The regressions give each example two neighbouring
variables, for the upper and the lower edge of the tube. The scales are LIBSVM's (Chang and Lin 2011).
"""

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.svm.dual import Dual, pour

#: Scores larger than this get a tolerance that grows with them.
_LARGEST_ABSOLUTE = 1e10


def classification(
    rows: Integers, signs: Floats, weights: Floats, C: float, sizes: Integers | None = None
) -> Dual:
    """Minimise |w|^2 / 2 + C sum weight * max(0, 1 - sign * f). An infinite C is the hard margin."""
    if np.inf == C:
        sizes = np.array([len(rows)]) if sizes is None else sizes
        return nearest_points(rows, signs, np.full(len(rows), np.inf), np.ones(len(sizes)), sizes)
    return Dual(rows, signs, *_box(signs, C * weights), _one_group(rows), np.zeros(len(rows)), sizes=sizes)


def nu_classification(rows: Integers, signs: Floats, weights: Floats, nu: float, sizes: Integers) -> Dual:
    """Leave at most a share nu of the weight inside the margin (Schölkopf et al. 2000). Returns a stack."""
    positive, negative = (
        np.add.reduceat(weights * side, sizes.cumsum() - sizes) for side in (signs > 0, signs < 0)
    )
    smaller, total = np.minimum(positive, negative), positive + negative
    if (most := (2 * smaller / total).min()) < nu * (1 - 1e-14):
        raise ValueError(
            f"the specified nu is infeasible: nu={nu:g}, but it can be at most twice the smaller class's "
            f"share of the weight, {most:.6g}; lower nu, or pass class_weight='balanced'"
        )
    return nearest_points(rows, signs, weights, np.minimum(nu * total / 2, smaller), sizes)


def nearest_points(rows: Integers, signs: Floats, bounds: Floats, masses: Floats, sizes: Integers) -> Dual:
    """Find the nearest points of the classes' reduced hulls (Bennett and Bredensteiner 2000)."""
    start, sides = np.empty(len(rows)), np.array([signs > 0, signs < 0])
    rooms = np.where(sides, bounds, 0)
    for mass, stop, size in zip(masses.tolist(), sizes.cumsum().tolist(), sizes.tolist(), strict=True):
        positive, negative = pour(mass, rooms[:, stop - size : stop])
        start[stop - size : stop] = positive - negative
    return Dual(
        rows,
        np.zeros(len(rows)),
        *_box(signs, bounds),
        sides[1].view(np.uint8),
        start,
        unit=None,
        sizes=sizes,
    )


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
    zeros, total = np.zeros(len(rows)), float(weights.sum())
    start, unit = (
        pour(nu * total, weights),
        _unit(kernel_size * total / len(rows) or 1.0, kernel_size * nu * total),
    )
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
    shift = float(np.sort(y)[len(y) // 2])
    spread, signs = float(np.abs(y - shift).sum()) / len(y) or 1.0, np.ones(2 * len(y))
    signs[1::2] = -1
    return rows.repeat(2), signs, (y - shift).repeat(2), _unit(spread, spread), shift
