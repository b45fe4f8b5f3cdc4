"""The passes behind a certificate: the best intercepts, the duality gap at them, and rounding."""

from typing import NamedTuple

import numpy as np

from mixmargin.arrays import Booleans, Floats, Integers
from mixmargin.backends.cpu.simd import compiled
from mixmargin.backends.variables import Variables


class GapTerms(NamedTuple):
    """Sums over the variables, at the intercepts that minimise the gap.

    Attributes
    ----------
    rise, fall : float
        The highest score that can rise and the lowest that can fall, each less its group's intercept.
    gap, worst_gap : float
        The duality gap, and the most that it could be were each score off by its doubt.
    reward, squared_norm, mass : float
        t'beta, beta'K beta and the sum of |beta|.
    """

    intercepts: tuple[float, ...]
    rise: float
    fall: float
    gap: float
    worst_gap: float
    reward: float
    squared_norm: float
    mass: float


def gap_terms(
    variables: Variables, targets: Floats, doubts: Floats, n_groups: int, *, wary: bool = False
) -> GapTerms:
    """Choose each group's intercept, and sum what a certificate needs.

    A `wary` intercept keeps the rows that are on the margin outside it, however their scores round.
    """
    intercepts = np.empty(n_groups)
    sums = _gap_terms(variables, targets, doubts, 2.0 * wary, intercepts, np.empty((3, len(targets) + 1)))
    return GapTerms(tuple(intercepts.tolist()), *sums)


@compiled
def _best_intercept(variables: Variables, doubts: Floats, caution: float, group: int, kinks: Floats) -> float:
    """Return the intercept that minimises a group's gap, or the middle of the interval that does.

    The gap is piecewise linear with a kink at each score, so this is a weighted median.
    """
    scores, coefficients, lower, upper, groups = variables
    high, low = -np.inf, np.inf
    for i in range(len(scores)):
        kinks[0, i] = scores[i] + (caution if upper[i] > 0 else -caution) * doubts[i]
        high = max(high, kinks[0, i] if (groups[i] == group) & (coefficients[i] < upper[i]) else -np.inf)
        low = min(low, kinks[0, i] if (groups[i] == group) & (coefficients[i] > lower[i]) else np.inf)
    if not high > low:
        return low if high == -np.inf else high if low == np.inf else (high + low) / 2

    count = np.uint64(0)
    for i in range(len(scores)):
        score = kinks[0, count] = kinks[0, i]
        kinks[1, count], kinks[2, count] = coefficients[i] - lower[i], upper[i] - coefficients[i]
        count += np.uint64((groups[i] == group) & (low <= score) & (score <= high))
    while low < high:
        middle = low / 2 + high / 2
        middle = middle if low <= middle < high else low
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
def _gap_terms(
    variables: Variables, targets: Floats, doubts: Floats, caution: float, intercepts: Floats, kinks: Floats
) -> tuple[float, ...]:
    scores, coefficients, lower, upper, groups = variables
    for group in range(len(intercepts)):
        intercepts[group] = _best_intercept(variables, doubts, caution, group, kinks)
    rise, fall = -np.inf, np.inf
    gap = worst = reward = squared_norm = mass = 0.0
    for i in range(len(scores)):
        excess = scores[i] - intercepts[groups[i]]
        up, down = upper[i] - coefficients[i], coefficients[i] - lower[i]
        rise, fall = max(rise, excess if up > 0 else -np.inf), min(fall, excess if down > 0 else np.inf)
        # Infinite room marks a constraint, not a loss: that is for the KKT violation to judge.
        up, down = up if up < np.inf else 0.0, down if down < np.inf else 0.0
        gap += max(up * excess, -down * excess)
        worst += max(up * (excess + doubts[i]), down * (doubts[i] - excess))
        reward += coefficients[i] * targets[i]
        squared_norm += coefficients[i] * (targets[i] - scores[i])
        mass += abs(coefficients[i])
    return rise, fall, gap, worst, reward, squared_norm, mass


@compiled
def term_sizes(coefficients: Floats, scales: Floats) -> tuple[float, float]:
    """Return the sum of |beta| m, and how many roundings of that size a sum of those terms suffers.

    N equal terms err by sqrt(N) roundings of one term if they are independent, and by N at worst.
    This allows for N^(3/4).
    """
    total = squares = 0.0
    for i in range(len(scales)):
        total += abs(coefficients[i]) * scales[i]
    per_total = 1 / total if total > 0 else 0.0
    for i in range(len(scales)):
        squares += (coefficients[i] * scales[i] * per_total) ** 2
    return total, np.sqrt(np.sqrt(squares))


@compiled
def settle(variables: Variables, rounding: float) -> None:
    """Put onto its bound each coefficient that only rounding keeps off it: 1e-17 is no support vector.

    A coefficient within a few roundings of a short binary fraction, such as 1/4, becomes that.
    """
    _, coefficients, lower, upper, _ = variables
    for i in range(len(lower)):
        reach = min(4 * rounding, 1e-9 * (upper[i] - lower[i]))
        if coefficients[i] - lower[i] <= reach:
            coefficients[i] = lower[i]
        elif upper[i] - coefficients[i] <= reach:
            coefficients[i] = upper[i]
        elif abs(np.float32(coefficients[i]) - coefficients[i]) <= min(reach, 1e-13 * abs(coefficients[i])):
            coefficients[i] = np.float32(coefficients[i])


@compiled
def find_doubtful(
    variables: Variables, ends: Floats, drift: float, scales: Floats, is_sure: Booleans, found: Integers
) -> int:
    """List, and mark as sure, the zeros that an error of ``drift * scales`` could turn into violators."""
    scores, _, _, upper, groups = variables
    count = 0
    for i in range(len(scores)):
        high, low = ends[groups[i], 0], ends[groups[i], 1]
        room = min(high, low) - scores[i] if upper[i] > 0 else scores[i] - max(high, low)
        found[count] = i
        is_doubtful = (room <= drift * scales[i]) & ~is_sure[i]
        count += is_doubtful
        is_sure[i] |= is_doubtful
    return count
