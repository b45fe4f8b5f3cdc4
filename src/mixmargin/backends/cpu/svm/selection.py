"""Passes that decide which of the dual's variables to work on."""

import numpy as np

from mixmargin.arrays import Booleans, Floats, Integers
from mixmargin.backends.cpu.simd import compiled, inlined
from mixmargin.backends.variables import Survey, Variables

#: Scores are ranked by a histogram, which is exact enough and needs no sort.
_BUCKETS = 256
_HIGH, _LOW, _MIDDLE = range(3)


def survey(variables: Variables) -> Survey:
    """Return the violation, and what the other passes need to know of the scores."""
    ends = np.empty((2, 3))
    return Survey(*_survey(variables, ends), ends)


@compiled
def _survey(variables: Variables, ends: Floats) -> tuple[float, int]:
    scores, coefficients, lower, upper, groups = variables
    violation, n_free, n_seen = -np.inf, 0, 0
    for group in range(2):
        high, low, total, count = -np.inf, np.inf, 0.0, 0
        for i in range(len(scores) if n_seen < len(scores) else 0):
            is_member = groups[i] == group
            can_rise = is_member & (coefficients[i] < upper[i])
            can_fall = is_member & (coefficients[i] > lower[i])
            high = max(high, scores[i] if can_rise else -np.inf)
            low = min(low, scores[i] if can_fall else np.inf)
            total += scores[i] if can_rise & can_fall else 0.0
            count += can_rise & can_fall
            n_seen += is_member
        middle = (
            total / count
            if count
            else low
            if high == -np.inf
            else high
            if low == np.inf
            else (high + low) / 2
        )
        ends[group, _HIGH], ends[group, _LOW], ends[group, _MIDDLE] = high, low, middle
        violation, n_free = max(violation, high - low), n_free + count
    return violation, n_free


def wrong_side(variables: Variables, seen: Survey) -> Booleans:
    """Tell which variables would move, were the intercepts as estimated."""
    scores, coefficients, lower, upper, groups = variables
    return np.where(scores > seen.ends[groups, _MIDDLE], coefficients < upper, coefficients > lower)


@inlined
def _rank(distance: float, per_unit: float, is_of_use: bool) -> int:
    """Return a bucket: 0 for no distance at all, and the last for a variable that is of no use."""
    return int(min(max(np.ceil(distance * per_unit), 0.0), _BUCKETS - 1.0) if is_of_use else _BUCKETS - 1.0)


def most_violating(variables: Variables, seen: Survey, kept: Integers, size: int) -> Integers:
    """Return `kept` and further variables, `size` at most, from both ends of each group's scores."""
    chosen = np.empty(size, np.int64)
    ranks, counts = np.empty((len(variables.scores), 2), np.uint8), np.zeros((4, _BUCKETS), np.int64)
    return chosen[: _choose(variables, seen.ends, seen.violation, kept, ranks, counts, chosen)]


@compiled
def _choose(
    variables: Variables,
    ends: Floats,
    violation: float,
    kept: Integers,
    ranks: Integers,
    counts: Integers,
    chosen: Integers,
) -> int:
    scores, coefficients, lower, upper, groups = variables
    per_unit = (_BUCKETS - 2.5) / violation
    for i in range(len(scores)):
        ranks[i, _HIGH] = _rank(ends[groups[i], _HIGH] - scores[i], per_unit, coefficients[i] < upper[i])
        ranks[i, _LOW] = _rank(scores[i] - ends[groups[i], _LOW], per_unit, coefficients[i] > lower[i])
    n_chosen = len(kept)
    for k in range(n_chosen):
        chosen[k] = kept[k]
        ranks[kept[k], _HIGH] = ranks[kept[k], _LOW] = _BUCKETS - 1
    for i in range(len(scores)):
        for end in range(2):
            counts[2 * groups[i] + end, ranks[i, end]] += 1

    # Turn each bucket's count into the number to take from it.
    n_ends = 4 if np.isfinite(ends[1, _MIDDLE]) else 2
    for end in range(n_ends):
        room = (len(chosen) - len(kept)) // n_ends
        counts[end, _BUCKETS - 1] = 0
        for bucket in range(_BUCKETS - 1):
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


def nearest_to_margin(
    variables: Variables, seen: Survey, least: int, most: int
) -> tuple[Integers, Integers] | None:
    """Split the variables into those worth working on and the others, unless the first exceed `most`.

    They are the free and the violating ones, and the nearest others: a quarter as many again, and
    enough to make `least`, but none further from the intercept than half the violation.
    """
    size = len(variables.scores)
    parts, counts = np.empty((2, size + 1), np.int64), np.zeros(_BUCKETS, np.int64)
    n_near = _split(
        variables, seen.ends, seen.violation, least, most, np.empty(size, np.uint8), counts, parts
    )
    return (parts[0, :n_near], parts[1, : size - n_near]) if n_near <= most else None


@compiled
def _split(
    variables: Variables,
    ends: Floats,
    violation: float,
    least: int,
    most: int,
    ranks: Integers,
    counts: Integers,
    parts: Integers,
) -> int:
    scores, coefficients, lower, upper, groups = variables
    per_unit = (_BUCKETS - 2.5) / (violation / 2)
    for i in range(len(scores)):
        inwards = (coefficients[i] < upper[i]) * 1.0 - (coefficients[i] > lower[i]) * 1.0
        ranks[i] = _rank((ends[groups[i], _MIDDLE] - scores[i]) * inwards, per_unit, True)
        counts[ranks[i]] += 1
    wanted, n_near, last = max(least, counts[0] * 5 // 4 + 200), counts[0], 0
    while n_near < wanted and last < _BUCKETS - 2:
        last += 1
        n_near += counts[last]
    near = far = np.uint64(0)
    for i in range(len(scores) if n_near <= most else 0):
        parts[0, near] = parts[1, far] = i
        near += np.uint64(ranks[i] <= last)
        far += np.uint64(ranks[i] > last)
    return n_near


@compiled
def accept(
    variables: Variables,
    block: Integers,
    coefficients: Floats,
    moved: Integers,
    changes: Floats,
    free: Integers,
) -> tuple[int, int, int]:
    """Give the variables in `block` new coefficients, and list those that moved and those now free.

    Returns the lengths of the two lists, and the gain in non-zero coefficients.
    """
    n_moved = n_free = gain = 0
    for k in range(len(block)):
        i, new = block[k], coefficients[k]
        old, variables.coefficients[i] = variables.coefficients[i], new
        moved[n_moved], changes[n_moved], free[n_free] = i, new - old, i
        n_moved += new != old
        n_free += (variables.lower[i] < new) & (new < variables.upper[i])
        gain += int(new != 0) - int(old != 0)
    return n_moved, n_free, gain
