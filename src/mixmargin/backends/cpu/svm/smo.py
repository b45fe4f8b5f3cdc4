"""Sequential minimal optimisation on a dense block, with second-order pair selection.

Each step moves weight from a variable j to a variable i of the same group. i has the highest score
among those that can rise, and j, among those that can fall, promises the largest gain
(s_i - s_j)^2 / (K_ii + K_jj - 2 K_ij). See Fan, Chen and Lin, JMLR 6 (2005).

Coefficients stay in float64. Scores are kept in the block's precision, relative to their group's
middle and in units of the starting violation, so float32 spends its digits where they matter.
"""

from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu import simd
from mixmargin.backends.cpu.simd import (
    Vector,
    fma,
    inlined,
    item,
    keep_compact,
    load_wide,
    splat,
    store,
    where,
)
from mixmargin.backends.cpu.svm.rows import aligned_matrix
from mixmargin.backends.gram import Gram

#: A curvature below so many roundings of the largest diagonal entry counts as flat, as a negative one does.
_FLAT = 2
#: Steps overshoot the best point by this factor, which saves about a fifth of them.
_RELAXATION = 1.3

#: The rows of the work space. Each group has two rows of bars.
DIAGONAL, SCORES, BARS = range(3)
#: The entries of the state that lets `take_steps` resume. It starts from zeros.
STEPS, GROUP, HIGHEST, VIOLATION, _RISING, _FALLING, _PHASE, UNIT, _FLAT_CURVATURE, _N_GROUPS, STATE_SIZE = (
    range(11)
)
#: The next thing to do: set up, find a variable to rise, find its partner, or move the two.
_BEGIN, _CHOOSE, _PAIR, _MOVE = range(4)
#: Stands for a row of K that is yet to be computed, and for no such row.
MISSING = DONE = -1


def work_space(side: int, dtype: Any) -> Floats:
    """Return what `take_steps` needs for blocks up to this side. Its rows are no power of two apart."""
    return aligned_matrix(BARS + 4, side + simd.WIDE_BYTES // 4, dtype)


def resolution(gram: Gram) -> float:
    """Return the share of the violation that they start from which running scores can resolve."""
    return gram.epsilon * (2 if gram.dtype is np.float64 else 80)


@inlined
def best_lane(values: Vector, positions: Vector) -> tuple[float, int]:
    """Return the largest lane and its position; among equals, the first."""
    top = simd.largest(values)
    return top, int(simd.smallest(where(values == top, positions, 1e9)))


@inlined
def _set_bars(work: Floats, i: int, variables: Any) -> None:
    """Write the infinities that, added to a score, hide a variable that cannot rise, or cannot fall."""
    _, coefficients, lower, upper, groups = variables
    at, bars = np.uint64(i), np.uint64(BARS + 2 * item(groups, i))
    work[bars, at] = 0 if coefficients[at] < upper[at] else -np.inf
    work[bars + np.uint64(1), at] = 0 if coefficients[at] > lower[at] else np.inf


@inlined
def _begin(side: int, variables: Any, work: Floats, state: Floats) -> None:
    keep_compact()
    scores, _, _, _, groups = variables
    zeros = splat(load_wide(work, 0), 0)
    for start in range(0, side, simd.WIDE_BYTES // work.itemsize):
        for row in range(SCORES, len(work)):
            store(
                work, (row, start), zeros + (0 if row == SCORES else np.inf if (row - BARS) % 2 else -np.inf)
            )
    n_groups, largest = 1, 0.0
    high0 = high1 = -np.inf
    low0 = low1 = np.inf
    for i in range(len(scores)):
        n_groups, largest = max(n_groups, groups[i] + 1), max(largest, abs(work[DIAGONAL, i]))
        _set_bars(work, i, variables)
        high0, low0 = max(high0, scores[i] + work[BARS, i]), min(low0, scores[i] + work[BARS + 1, i])
        high1, low1 = max(high1, scores[i] + work[BARS + 2, i]), min(low1, scores[i] + work[BARS + 3, i])
    unit = max(high0 - low0, high1 - low1)
    for i in range(len(scores)):
        work[SCORES, i] = max(-1e15, min(1e15, (scores[i] - (high1 if groups[i] else high0)) / unit))
    state[UNIT], state[_N_GROUPS], state[_PHASE] = unit, n_groups, _CHOOSE
    state[_FLAT_CURVATURE] = _FLAT * float(np.finfo(work.dtype).eps) * (largest if largest > 0 else 1.0)


@inlined
def take_steps(
    values: Floats, offsets: Integers, variables: Any, limits: Any, work: Floats, state: Floats
) -> int:
    """Improve the coefficients until the violation is within a tolerance, or a share of what it was.

    The block's row i starts at ``values[offsets[i]]``, and its diagonal is in `work`. There are offsets
    for whole wide vectors; the variables may be fewer.

    Returns `DONE`, or a variable whose row is `MISSING`. Call again once that is there.
    """
    keep_compact()
    (_, coefficients, lower, upper, _), (reduction, tolerance, max_steps) = variables, limits
    side, lanes, zeros = len(offsets), simd.WIDE_BYTES // work.itemsize, splat(load_wide(work, 0), 0)
    if state[_PHASE] == _BEGIN:
        _begin(side, variables, work, state)
    unit, flat, highest = state[UNIT], state[_FLAT_CURVATURE], state[HIGHEST]
    i, j, group, phase = int(state[_RISING]), int(state[_FALLING]), int(state[GROUP]), int(state[_PHASE])
    goal = max(reduction, tolerance / unit)
    while unit > tolerance and state[STEPS] < max_steps:
        row_i, row_j, move = item(offsets, i), item(offsets, j), 0.0
        if phase == _PAIR:
            best, at_best, positions = zeros - 1, zeros, simd.lane_numbers(zeros)
            for start in range(0, side, lanes):
                falling = load_wide(work, (SCORES, start)) + load_wide(work, (BARS + 2 * group + 1, start))
                slope = simd.maximum(highest - falling, 0)
                curvature = fma(load_wide(values, row_i + start), -2, load_wide(work, (DIAGONAL, start)))
                gain = slope * slope / simd.maximum(curvature + item(work, (DIAGONAL, i)), flat)
                at_best, best = where(gain > best, positions, at_best), simd.maximum(gain, best)
                positions += lanes
            top, j = best_lane(best, at_best)
            if not top > 0:
                break
            phase, needed = _MOVE, j
        else:
            if phase == _MOVE:
                own = np.float64(item(values, row_i + i)) + item(values, row_j + j)
                bend = max(own - 2.0 * item(values, row_i + j), flat)
                room_i, room_j = upper[i] - coefficients[i], coefficients[j] - lower[j]
                amount = min(_RELAXATION * unit * (highest - item(work, (SCORES, j))) / bend, room_i, room_j)
                coefficients[i] = upper[i] if amount == room_i else min(upper[i], coefficients[i] + amount)
                coefficients[j] = lower[j] if amount == room_j else max(lower[j], coefficients[j] - amount)
                _set_bars(work, i, variables)
                _set_bars(work, j, variables)
                move = amount / unit
                state[STEPS] += 1
            # Apply the move to the scores, and find the most violated group and its highest score.
            violation = -np.inf
            for g in range(int(state[_N_GROUPS])):
                high, low, at_high, positions = (
                    zeros - np.inf,
                    zeros + np.inf,
                    zeros,
                    simd.lane_numbers(zeros),
                )
                for start in range(0, side, lanes):
                    s = load_wide(work, (SCORES, start))
                    if move != 0:
                        s = fma(load_wide(values, row_j + start) - load_wide(values, row_i + start), move, s)
                        store(work, (SCORES, start), s)
                    rising = s + load_wide(work, (BARS + 2 * g, start))
                    at_high, high = where(rising > high, positions, at_high), simd.maximum(rising, high)
                    low = simd.minimum(s + load_wide(work, (BARS + 2 * g + 1, start)), low)
                    positions += lanes
                move = 0.0
                top, where_top = best_lane(high, at_high)
                if top - simd.smallest(low) > violation:
                    violation, group, highest, i = top - simd.smallest(low), g, top, where_top
            if not violation > goal:
                break
            phase, needed, state[VIOLATION] = _PAIR, i, violation
        if item(offsets, needed) == MISSING:
            state[_RISING], state[_FALLING], state[GROUP], state[_PHASE], state[HIGHEST] = (
                i,
                j,
                group,
                phase,
                highest,
            )
            return needed
    return DONE
