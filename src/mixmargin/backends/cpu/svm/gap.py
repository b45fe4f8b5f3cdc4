"""The passes behind a certificate: the best intercept, and the duality gap at it."""

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.simd import compiled


def best_intercept(
    scores: Floats,
    coefficients: Floats,
    lower: Floats,
    upper: Floats,
    groups: Integers,
    group: int,
    low: float,
    high: float,
) -> float:
    """Return the intercept in [low, high] that minimises a group's gap.

    The gap is piecewise linear in it, with a kink at each score, so this is a weighted median.
    """
    kinks = np.empty((3, len(scores) + 1))
    return _weighted_median(scores, coefficients, lower, upper, groups, group, low, high, kinks)


@compiled
def _weighted_median(
    scores: Floats,
    coefficients: Floats,
    lower: Floats,
    upper: Floats,
    groups: Integers,
    group: int,
    low: float,
    high: float,
    kinks: Floats,
) -> float:
    count = 0
    for i in range(len(scores)):
        kinks[0, count] = scores[i]
        kinks[1, count], kinks[2, count] = coefficients[i] - lower[i], upper[i] - coefficients[i]
        count += (groups[i] == group) & (low <= scores[i]) & (scores[i] <= high)
    while low < high:
        middle = low / 2 + high / 2
        middle = middle if middle < high else low
        rise, fall, below, above = 0.0, 0.0, low, high
        for k in range(count):
            is_below = kinks[0, k] <= middle
            rise += kinks[1, k] if is_below else 0.0
            fall += 0.0 if is_below else kinks[2, k]
            below = max(below, kinks[0, k] if is_below else low)
            above = min(above, high if is_below else kinks[0, k])
        low, high = (low, below) if rise >= fall else (above, high)
    return low


@compiled
def gap_terms(
    scores: Floats,
    coefficients: Floats,
    lower: Floats,
    upper: Floats,
    groups: Integers,
    intercepts: Floats,
    doubts: Floats,
) -> tuple[float, float]:
    """Return the duality gap, and the most that it could be if each score were off by its doubt.

    A variable adds its score's distance from the intercept times the room that it has to move that
    way. Infinite room marks a constraint, not a loss: that is for the KKT violation to judge.
    """
    gap = worst = 0.0
    for i in range(len(scores)):
        excess = scores[i] - intercepts[groups[i]]
        up = upper[i] - coefficients[i] if upper[i] < np.inf else 0.0
        down = coefficients[i] - lower[i] if lower[i] > -np.inf else 0.0
        gap += max(up * excess, -down * excess)
        worst += max(up * (excess + doubts[i]), down * (doubts[i] - excess))
    return gap, worst
