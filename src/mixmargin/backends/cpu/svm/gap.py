"""The passes behind a certificate: the best intercepts, the duality gap at them, and rounding.

The variables may be those of several problems, end to end: problem k has those from ``starts[k]`` on.
"""

from typing import Any, NamedTuple

import numpy as np

from mixmargin.arrays import Booleans, Floats, Integers
from mixmargin.backends.cpu.simd import compiled, inlined
from mixmargin.backends.variables import Variables


class GapTerms(NamedTuple):
    """For each problem, sums over the variables at the intercepts that minimise the gap.

    Attributes
    ----------
    first_intercept, last_intercept : ndarray
        Those of the two groups, or both that of the only one.
    rise, fall : ndarray
        The highest score that can rise and the lowest that can fall, each less its group's intercept.
    gap, worst_gap : ndarray
        The duality gap, and the most that it could be were each score off by its doubt.
    reward, squared_norm, mass : ndarray
        t'beta, beta'K beta and the sum of |beta|.
    noise : ndarray
        The largest doubt.
    """

    first_intercept: Floats
    last_intercept: Floats
    rise: Floats
    fall: Floats
    gap: Floats
    worst_gap: Floats
    reward: Floats
    squared_norm: Floats
    mass: Floats
    noise: Floats


def gap_terms(
    variables: Variables,
    targets: Floats,
    doubts: Floats,
    starts: Integers,
    n_groups: int,
    is_wary: Booleans | None = None,
) -> GapTerms:
    """Choose each problem's intercepts, and sum what a certificate needs.

    A wary intercept keeps the rows that are on the margin outside it, however their scores round.
    """
    terms, kinks = np.empty((len(starts) - 1, len(GapTerms._fields))), np.empty((3, len(targets) + 1))
    cautions = np.zeros(len(terms)) if is_wary is None else 2.0 * is_wary
    _gap_terms(tuple(variables), targets, doubts, starts, n_groups, cautions, kinks, terms)
    return GapTerms._make(terms.T)


@compiled
def cut(variables: Any, start: int, stop: int) -> Any:
    """Return a view of one problem's variables."""
    scores, coefficients, lower, upper, groups = variables
    return (
        scores[start:stop],
        coefficients[start:stop],
        lower[start:stop],
        upper[start:stop],
        groups[start:stop],
    )


@inlined
def _best_intercept(variables: Any, doubts: Floats, caution: float, group: int, kinks: Floats) -> float:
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
        # An exact tie, common with equal bounds, must not be left to rounding.
        low, high = (low, below) if rise >= fall * (1 - 1e-9) else (above, high)
    return low


@compiled
def _gap_terms(
    variables: Any,
    all_targets: Floats,
    all_doubts: Floats,
    starts: Integers,
    n_groups: int,
    cautions: Floats,
    kinks: Floats,
    terms: Floats,
) -> None:
    for k, row in enumerate(terms):
        scores, coefficients, lower, upper, groups = part = cut(variables, starts[k], starts[k + 1])
        targets, doubts = all_targets[starts[k] :], all_doubts[starts[k] :]
        for group in range(n_groups):
            row[group] = row[1] = _best_intercept(part, doubts, cautions[k], group, kinks)
        rise, fall = -np.inf, np.inf
        gap = worst = reward = squared_norm = mass = noise = 0.0
        for i in range(len(scores)):
            excess = scores[i] - row[groups[i]]
            up, down = upper[i] - coefficients[i], coefficients[i] - lower[i]
            rise, fall = max(rise, excess if up > 0 else -np.inf), min(fall, excess if down > 0 else np.inf)
            # Infinite room marks a constraint, not a loss: that is for the KKT violation to judge.
            up, down = up if up < np.inf else 0.0, down if down < np.inf else 0.0
            gap += max(up * excess, -down * excess)
            worst += max(up * (excess + doubts[i]), down * (doubts[i] - excess))
            reward += coefficients[i] * targets[i]
            squared_norm += coefficients[i] * (targets[i] - scores[i])
            mass, noise = mass + abs(coefficients[i]), max(noise, doubts[i])
        for column, value in enumerate((rise, fall, gap, worst, reward, squared_norm, mass, noise)):
            row[2 + column] = value


def term_sizes(coefficients: Floats, scales: Floats, starts: Integers | None = None) -> Any:
    """Return the sum of |beta| m, and how many roundings of that size a sum of those terms suffers.

    N equal terms err by sqrt(N) roundings of one term if they are independent, and by N at worst.
    This allows for N^(3/4). Given `starts`, each of the two is an array with an entry per problem.
    """
    sizes = np.empty((2, 1 if starts is None else len(starts) - 1))
    _term_sizes(coefficients, scales, np.array([0, len(scales)]) if starts is None else starts, sizes)
    return sizes[:, 0].tolist() if starts is None else sizes


@compiled
def _term_sizes(coefficients: Floats, scales: Floats, starts: Integers, sizes: Floats) -> None:
    for k in range(len(starts) - 1):
        total = squares = 0.0
        for i in range(np.uint64(starts[k]), np.uint64(starts[k + 1])):
            total += abs(coefficients[i]) * scales[i]
        per_total = 1 / total if total > 0 else 0.0
        for i in range(np.uint64(starts[k]), np.uint64(starts[k + 1])):
            squares += (coefficients[i] * scales[i] * per_total) ** 2
        sizes[0, k], sizes[1, k] = total, np.sqrt(np.sqrt(squares))


def settle(variables: Variables, rounding: float | Floats, starts: Integers | None = None) -> None:
    """Put onto its bound each coefficient that only its problem's rounding keeps off it: 1e-17 is no support.

    A coefficient within a few roundings of a short binary fraction, such as 1/4, becomes that.
    """
    starts = np.array([0, len(variables.lower)]) if starts is None else starts
    _settle(*variables[1:4], np.array(rounding, ndmin=1), starts)


@compiled
def _settle(coefficients: Floats, lower: Floats, upper: Floats, roundings: Floats, starts: Integers) -> None:
    for k, rounding in enumerate(roundings):
        for i in range(np.uint64(starts[k]), np.uint64(starts[k + 1])):
            old, reach = coefficients[i], min(4 * rounding, 1e-9 * (upper[i] - lower[i]))
            short = np.float64(np.float32(old))
            new = short if abs(short - old) <= min(reach, 1e-13 * abs(old)) else old
            new = upper[i] if upper[i] - old <= reach else new
            coefficients[i] = lower[i] if old - lower[i] <= reach else new


def find_doubtful(
    variables: Variables, starts: Integers, drifts: Floats, scales: Floats, is_sure: Booleans
) -> Integers:
    """List, and mark as sure, the zeros that an error of their drift times `scales` could misplace."""
    found = np.empty(len(scales) + 1, np.int64)
    return found[: _find_doubtful(tuple(variables), starts, drifts, scales, is_sure, found)]


@compiled
def _find_doubtful(
    variables: Any, starts: Integers, drifts: Floats, scales: Floats, is_sure: Booleans, found: Integers
) -> int:
    scores, coefficients, lower, upper, groups = variables
    count = np.uint64(0)
    for k, drift in enumerate(drifts):
        start, stop = np.uint64(starts[k]), np.uint64(starts[k + 1])
        high0 = high1 = -np.inf
        low0 = low1 = np.inf
        for i in range(start, stop):
            rising = scores[i] if coefficients[i] < upper[i] else -np.inf
            falling = scores[i] if coefficients[i] > lower[i] else np.inf
            high0, high1 = (
                max(high0, -np.inf if groups[i] else rising),
                max(high1, rising if groups[i] else -np.inf),
            )
            low0, low1 = (
                min(low0, np.inf if groups[i] else falling),
                min(low1, falling if groups[i] else np.inf),
            )
        for i in range(start, stop):
            high, low = (high1, low1) if groups[i] else (high0, low0)
            room = min(high, low) - scores[i] if upper[i] > 0 else scores[i] - max(high, low)
            found[count] = i
            is_doubtful = (room <= drift * scales[i]) & ~is_sure[i] & (lower[i] < upper[i])
            count += np.uint64(is_doubtful)
            is_sure[i] |= is_doubtful
    return int(count)
