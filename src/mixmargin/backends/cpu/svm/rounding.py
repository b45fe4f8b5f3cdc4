"""The passes that weigh rounding: how large it is, and which coefficients and scores it may have misplaced.

The variables may be those of several problems, end to end: problem k has those from ``starts[k]`` on.
"""

from typing import Any

import numpy as np

from mixmargin.arrays import Booleans, Floats, Integers
from mixmargin.backends.cpu.simd import compiled
from mixmargin.backends.variables import Variables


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
