"""Passes over the dual variables: how far they are from optimal, and which to work on."""

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.simd import compiled, inlined

#: Scores are ranked by a histogram, which is exact enough and needs no sort.
_BUCKETS = 256


def extremes(scores: Floats, coefficients: Floats, lower: Floats, upper: Floats, groups: Integers) -> Floats:
    """Return, for each of two groups, the highest score that can rise and the lowest that can fall."""
    out = np.empty((2, 2))
    _extremes(scores, coefficients, lower, upper, groups, out)
    return out


@compiled
def _extremes(
    scores: Floats, coefficients: Floats, lower: Floats, upper: Floats, groups: Integers, out: Floats
) -> None:
    high0 = high1 = -np.inf
    low0 = low1 = np.inf
    for i in range(len(scores)):
        rising = scores[i] if coefficients[i] < upper[i] else -np.inf
        falling = scores[i] if coefficients[i] > lower[i] else np.inf
        if groups[i] == 0:
            high0, low0 = max(high0, rising), min(low0, falling)
        else:
            high1, low1 = max(high1, rising), min(low1, falling)
    out[0, 0], out[0, 1], out[1, 0], out[1, 1] = high0, low0, high1, low1


def most_violating(
    scores: Floats,
    coefficients: Floats,
    lower: Floats,
    upper: Floats,
    groups: Integers,
    ends: Floats,
    kept: Integers,
    size: int,
) -> Integers:
    """Return `kept` and further variables, `size` at most, from both ends of each group's scores.

    `ends` is the result of `extremes`.
    """
    chosen = np.empty(size, np.int64)
    ranks, counts = np.empty((len(scores), 2), np.uint8), np.zeros((4, _BUCKETS), np.int64)
    return chosen[: _choose(scores, coefficients, lower, upper, groups, ends, kept, ranks, counts, chosen)]


@inlined
def _rank(distance: float, per_unit: float, movable: bool) -> int:
    """Return a bucket: 0 for the extreme score alone, and the last for a variable that is of no use."""
    return int(min(np.ceil(distance * per_unit), _BUCKETS - 1.0) if movable else _BUCKETS - 1.0)


@compiled
def _choose(
    scores: Floats,
    coefficients: Floats,
    lower: Floats,
    upper: Floats,
    groups: Integers,
    ends: Floats,
    kept: Integers,
    ranks: Integers,
    counts: Integers,
    chosen: Integers,
) -> int:
    width = max(ends[0, 0] - ends[0, 1], ends[1, 0] - ends[1, 1])
    per_unit = (_BUCKETS - 2) / width
    for i in range(len(scores)):
        ranks[i, 0] = _rank(ends[groups[i], 0] - scores[i], per_unit, coefficients[i] < upper[i])
        ranks[i, 1] = _rank(scores[i] - ends[groups[i], 1], per_unit, coefficients[i] > lower[i])
    n_chosen = len(kept)
    for k in range(n_chosen):
        chosen[k] = kept[k]
        ranks[kept[k], 0] = ranks[kept[k], 1] = _BUCKETS - 1
    for i in range(len(scores)):
        for end in range(2):
            if ranks[i, end] < _BUCKETS - 1:
                counts[2 * groups[i] + end, ranks[i, end]] += 1

    # Turn each bucket's count into the number to take from it.
    n_ends = 4 if ends[1, 0] > -np.inf or ends[1, 1] < np.inf else 2
    for end in range(n_ends):
        room = (len(chosen) - len(kept)) // n_ends
        for bucket in range(_BUCKETS):
            counts[end, bucket] = min(counts[end, bucket], room)
            room -= counts[end, bucket]
    for i in range(len(scores)):
        for end in range(2):
            if counts[2 * groups[i] + end, ranks[i, end]] > 0:
                counts[2 * groups[i] + end, ranks[i, end]] -= 1
                chosen[n_chosen] = i
                n_chosen += 1
                break
    return n_chosen
