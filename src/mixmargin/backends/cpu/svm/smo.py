"""Sequential minimal optimisation on a dense block, with second-order pair selection.

Each step moves weight from a variable j to a variable i of the same group. i has the highest score
among those that can rise, and j, among those that can fall, promises the largest gain
(s_i - s_j)^2 / (K_ii + K_jj - 2 K_ij). See Fan, Chen and Lin, JMLR 6 (2005).

Coefficients stay in float64. Scores are kept in the block's precision, relative to their group's
middle and in units of the starting violation, so float32 spends its digits where they matter.
"""

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu import simd
from mixmargin.backends.cpu.simd import Vector, compiled, fma, inlined, load_wide, splat, store, where
from mixmargin.backends.cpu.svm.rows import aligned_matrix

#: A curvature below so many roundings of the largest diagonal entry counts as flat, as a negative one does.
_FLAT = 2

#: A block's side is a multiple of this: a wide vector of float32.
BLOCK_MULTIPLE = simd.WIDE_BYTES // 4

_SCORES, _DIAGONAL, _BARS = 0, 1, 2


def smo(
    block: Floats,
    scores: Floats,
    coefficients: Floats,
    lower: Floats,
    upper: Floats,
    groups: Integers,
    reduction: float,
    tolerance: float,
    max_steps: int,
) -> int:
    """Improve `coefficients` in place, and return the number of steps.

    Stops when the violation is within `tolerance`, or `reduction` times what it was. The block's side
    is a multiple of `BLOCK_MULTIPLE`; the variables may be fewer.
    """
    work = aligned_matrix(_BARS + 4, len(block), block.dtype)
    return _smo(block, scores, coefficients, lower, upper, groups, reduction, tolerance, max_steps, work)


@inlined
def _best(values: Vector, positions: Vector) -> tuple[float, int]:
    """Return the largest lane and its position; among equals, the first."""
    top = simd.largest(values)
    return top, int(simd.smallest(where(values == top, positions, 1e9)))


@inlined
def _set_bars(work: Floats, i: int, group: int, coefficient: float, lower: float, upper: float) -> None:
    """Write the infinities that, added to a score, hide a variable that cannot rise, or cannot fall."""
    work[_BARS + 2 * group, i] = 0 if coefficient < upper else -np.inf
    work[_BARS + 2 * group + 1, i] = 0 if coefficient > lower else np.inf


@compiled
def _smo(
    block: Floats,
    scores: Floats,
    coefficients: Floats,
    lower: Floats,
    upper: Floats,
    groups: Integers,
    reduction: float,
    tolerance: float,
    max_steps: int,
    work: Floats,
) -> int:
    side, lanes = len(block), simd.WIDE_BYTES // block.itemsize
    zeros = splat(load_wide(work, 0), 0)
    for start in range(0, side, lanes):
        for row in range(len(work)):
            store(work, (row, start), zeros + (0 if row < _BARS else np.inf if row % 2 else -np.inf))

    n_groups, flat, unit = 1, 0.0, 0.0
    for i in range(len(scores)):
        n_groups, flat = max(n_groups, groups[i] + 1), max(flat, abs(block[i, i]))
        work[_DIAGONAL, i] = block[i, i]
        _set_bars(work, i, groups[i], coefficients[i], lower[i], upper[i])
    flat = _FLAT * float(np.finfo(block.dtype).eps) * (flat if flat > 0 else 1.0)
    high0 = high1 = -np.inf
    low0 = low1 = np.inf
    for i in range(len(scores)):
        high0, low0 = max(high0, scores[i] + work[_BARS, i]), min(low0, scores[i] + work[_BARS + 1, i])
        high1, low1 = max(high1, scores[i] + work[_BARS + 2, i]), min(low1, scores[i] + work[_BARS + 3, i])
    unit = max(high0 - low0, high1 - low1)
    if not unit > tolerance:
        return 0
    for i in range(len(scores)):
        top = high1 if groups[i] else high0
        work[_SCORES, i] = max(-1e15, min(1e15, (scores[i] - top) / unit))
    goal = max(reduction, tolerance / unit)

    i = j = 0
    move = 0.0
    for step in range(max_steps):
        # Apply the last move to the scores, and find the most violated group and its highest score.
        violation, group, highest, next_i = -np.inf, 0, 0.0, 0
        for g in range(n_groups):
            high, low, at_high, positions = zeros - np.inf, zeros + np.inf, zeros, simd.lane_numbers(zeros)
            for start in range(0, side, lanes):
                change = load_wide(block, (j, start)) - load_wide(block, (i, start))
                s = fma(change, move, load_wide(work, (_SCORES, start)))
                store(work, (_SCORES, start), s)
                rising = s + load_wide(work, (_BARS + 2 * g, start))
                at_high = where(rising > high, positions, at_high)
                high = simd.maximum(rising, high)
                low = simd.minimum(s + load_wide(work, (_BARS + 2 * g + 1, start)), low)
                positions += lanes
            move = 0.0
            top, where_top = _best(high, at_high)
            if top - simd.smallest(low) > violation:
                violation, group, highest, next_i = top - simd.smallest(low), g, top, where_top
        if not violation > goal:
            return step
        i = next_i

        best, at_best, positions = zeros - 1, zeros, simd.lane_numbers(zeros)
        for start in range(0, side, lanes):
            falling = load_wide(work, (_SCORES, start)) + load_wide(work, (_BARS + 2 * group + 1, start))
            slope = simd.maximum(highest - falling, 0)
            curvature = fma(load_wide(block, (i, start)), -2, load_wide(work, (_DIAGONAL, start)))
            gain = slope * slope / simd.maximum(curvature + work[_DIAGONAL, i], flat)
            at_best = where(gain > best, positions, at_best)
            best = simd.maximum(gain, best)
            positions += lanes
        top, j = _best(best, at_best)
        if not top > 0:
            return step

        bend = max(np.float64(block[i, i]) + block[j, j] - 2.0 * block[i, j], flat)
        room_i, room_j = upper[i] - coefficients[i], coefficients[j] - lower[j]
        amount = min((np.float64(highest) - work[_SCORES, j]) * unit / bend, room_i, room_j)
        coefficients[i] = upper[i] if amount == room_i else min(upper[i], coefficients[i] + amount)
        coefficients[j] = lower[j] if amount == room_j else max(lower[j], coefficients[j] - amount)
        _set_bars(work, i, group, coefficients[i], lower[i], upper[i])
        _set_bars(work, j, group, coefficients[j], lower[j], upper[j])
        move = amount / unit
    return max_steps


def smo_ladder(
    block: Floats, signs: Floats, weights: Floats, penalties: Floats, tolerance: float, max_steps: int
) -> tuple[Floats, Floats]:
    """Solve the classifier of each rising C in `penalties`, each from the best multiple of the last.

    Returns their coefficients and intercepts, as far as `max_steps` in all have reached. One compiled
    call does this, as small solves are otherwise bound by the interpreter.
    """
    size, work = len(signs), aligned_matrix(_BARS + 4, len(block), block.dtype)
    solutions, intercepts = np.zeros((len(penalties), size)), np.empty(len(penalties))
    arrays = np.empty((3, size)), np.zeros(size, np.uint8), work
    n_solved = _ladder(block, signs, weights, penalties, tolerance, max_steps, arrays, solutions, intercepts)
    return solutions[:n_solved], intercepts[:n_solved]


@compiled
def _ladder(
    block: Floats,
    signs: Floats,
    weights: Floats,
    penalties: Floats,
    tolerance: float,
    max_steps: int,
    arrays: tuple[Floats, Integers, Floats],
    solutions: Floats,
    intercepts: Floats,
) -> int:
    vectors, groups, work = arrays
    scores, lower, upper = vectors[0], vectors[1], vectors[2]
    reward = squared_norm = 0.0
    for rung in range(len(penalties)):
        beta, last = solutions[rung], max(rung - 1, 0)
        rise = penalties[rung] / penalties[last]
        factor = min(rise, reward / squared_norm) if squared_norm > 0 else 0.0
        for i in range(len(signs)):
            bound = signs[i] * (penalties[rung] * weights[i])
            was_bound = solutions[last, i] == signs[i] * (penalties[last] * weights[i])
            lower[i], upper[i] = min(bound, 0.0), max(bound, 0.0)
            beta[i] = bound if was_bound and factor == rise else factor * solutions[last, i]
            scores[i] = signs[i] - factor * (signs[i] - scores[i]) if factor else signs[i]

        # Scores are recomputed in float64 after each run, so the last run finds nothing to do.
        while True:
            steps = _smo(block, scores, beta, lower, upper, groups, 1e-5, tolerance, max_steps, work)
            if steps == 0:
                break
            max_steps -= steps
            if max_steps <= 0:
                return rung
            for i in range(len(signs)):
                scores[i] = signs[i]
            for j in range(len(signs)):
                amount = beta[j]
                for i in range(len(signs) if amount != 0 else 0):
                    scores[i] -= amount * block[j, i]

        reward = squared_norm = 0.0
        for i in range(len(signs)):
            reward += beta[i] * signs[i]
            squared_norm += beta[i] * (signs[i] - scores[i])
        # A coefficient that only rounding keeps off its bound must not pin the intercept.
        high, low, dust = -np.inf, np.inf, 1e-15 * reward
        for i in range(len(signs)):
            high = max(high, scores[i] if beta[i] < upper[i] - dust else -np.inf)
            low = min(low, scores[i] if beta[i] > lower[i] + dust else np.inf)
        if not -np.inf < high - low <= tolerance:
            return rung
        intercepts[rung] = (high + low) / 2
    return len(penalties)
