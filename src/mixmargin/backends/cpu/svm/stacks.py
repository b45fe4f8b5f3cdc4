"""SMO on the whole of many small problems, which lie end to end.

The interpreter would take longer over each than the solve does, so one compiled call goes through them.
Of a standard kernel it computes only the rows that the steps ask for: often a tenth of the matrix.
"""

from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu import simd
from mixmargin.backends.cpu.simd import (
    compiled_with,
    fma,
    inlined,
    item,
    keep_compact,
    load_wide,
    where,
)
from mixmargin.backends.cpu.svm import smo, tiles
from mixmargin.backends.cpu.svm.cache import RowCache
from mixmargin.backends.cpu.svm.gap import cut
from mixmargin.backends.cpu.svm.held import padded, padded_blocks
from mixmargin.backends.cpu.svm.pivoting import pivot_each
from mixmargin.backends.cpu.svm.tiled import TiledGram
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.gram import Gram, Lists
from mixmargin.backends.variables import Variables

#: Rows are kept for later calls until they take this much, or what the largest problem could need.
_KEPT_BYTES = 8 << 20
#: Below this cost, computing the rows that the steps ask for beats picking a whole block out of a cache.
_GATHER_COST = 250
#: Steps times variables in one compiled call: about 50 ms.
_CALL_WORK = 1 << 27


class HeldStack:
    """K among the ``rows[starts[k]:starts[k + 1]]`` for each k. It belongs to the thread that made it."""

    def __init__(self, gram: Gram, rows: Integers, starts: Integers, team: Team) -> None:
        self._rows, self._team = rows, team
        sizes = starts[1:] - starts[:-1]
        if (
            isinstance(gram, RowCache)
            and gram.behind.cost < _GATHER_COST
            and sizes.max() <= gram.behind.most_held
        ):
            gram = gram.behind
        sides = padded(sizes, gram)
        self._starts, self._side = (starts, np.concatenate([[0], sides.cumsum()])), int(sides.max())
        self._work = smo.work_space(self._side, gram.dtype)
        self._reduction = smo.resolution(gram)
        self._source: Any = None
        # Rows on demand need a whole problem in panels, which are dense however sparse a wide table is.
        if isinstance(gram, TiledGram) and sizes.max() <= gram.most_held:
            size = max(self._side**2, min(int(sides @ sizes), _KEPT_BYTES // self._work.itemsize))
            self._values, self._offsets = gram.lend(size, self), np.full(self._starts[1][-1], smo.MISSING)
            wanted = np.empty(gram.rows_at_once, np.int64)
            self._source = (
                *gram.operands(self._side),
                wanted,
                np.empty(self._side, gram.dtype),
                np.zeros(1, np.int64),
            )
        else:
            self._values, self._offsets = padded_blocks(gram, Lists(rows, starts), sides)

    def descend(self, variables: Variables, goals: Floats, max_steps: Integers) -> tuple[Integers, Floats]:
        """Do as `Held` says."""
        steps, changes = np.zeros(len(goals), np.int64), np.zeros(len(variables.scores))
        # Problems on the same rows follow each other, while those are in the processor's cache.
        chosen = np.arange(len(goals)).reshape(-1, len(self._starts[0]) - 1).T.ravel()
        chosen = chosen[max_steps[chosen] > 0]
        held = self._values, self._offsets, self._rows, *self._starts, self._work, np.empty(smo.STATE_SIZE)
        limits = goals, max_steps, self._reduction
        for part in spans(len(chosen), max(1, _CALL_WORK // self._side // max(1, int(max_steps.max())))):
            self._team.checkpoint()
            _descend(held, self._source, chosen[part], tuple(variables), limits, steps, changes)
        return steps, changes

    def finish(self, variables: Variables, goals: Floats, max_steps: Integers, changes: Floats) -> Integers:
        """Go on to each optimum by the active-set method, on a `HeldGram`. Return the steps.

        The sizes of its changes are added to those of `changes`.
        """
        starts, padded_starts = self._starts
        blocks = self._values[None], self._offsets, padded_starts
        return pivot_each(blocks, starts, variables, (goals, max_steps), changes, self._team)


@inlined
def _make_room(
    size: int, all_offsets: Integers, offsets: Integers, bars: Floats, room: int, filled: Integers
) -> None:
    """Bar the variables whose rows are there. But forget all rows, unless there is room for the others."""
    keep_compact()
    n_missing = 0
    for i in range(size):
        n_missing += item(offsets, i) == smo.MISSING
    if filled[0] + n_missing * len(offsets) > room:
        filled[0] = 0
        for i in range(len(all_offsets)):
            all_offsets[i] = smo.MISSING
    for i in range(len(offsets)):
        bars[i] = 0 if i < size and offsets[i] == smo.MISSING else -np.inf


@inlined
def _choose_rows(needed: int, side: int, bars: Floats, work: Floats, state: Floats, chosen: Integers) -> int:
    """List the variable whose row is needed, and the worst violators that lack theirs; return how many."""
    keep_compact()
    lanes, group_bars = simd.WIDE_BYTES // work.itemsize, smo.BARS + 2 * int(state[smo.GROUP])
    count, chosen[0], bars[needed] = 1, needed, -np.inf
    worst = at_worst = simd.splat(load_wide(work, 0), 0)
    positions = simd.lane_numbers(worst)
    for start in range(0, side if len(chosen) > 1 else 0, lanes):
        excess = load_wide(work, (smo.SCORES, start)) - (state[smo.HIGHEST] - state[smo.VIOLATION] / 2)
        rising, falling = (
            excess + load_wide(work, (group_bars, start)),
            excess + load_wide(work, (group_bars + 1, start)),
        )
        excess = simd.maximum(rising, -falling) + load_wide(bars, start)
        at_worst, worst = where(excess > worst, positions, at_worst), simd.maximum(excess, worst)
        positions += lanes
    while count < len(chosen):
        top, other = smo.best_lane(worst, at_worst)
        if not top > 0:
            break
        worst = where(at_worst == other, 0, worst)
        chosen[count], bars[other] = other, -np.inf
        count += 1
    return count


@inlined
def _subtract_rows(matrix: Floats, offsets: Integers, changes: Floats, scores: Floats) -> None:
    """Do ``scores -= changes @ K`` in float64, two rows at a time."""
    keep_compact()
    size, waiting = len(scores), -1
    whole = size - size % simd.DOUBLES
    for j in range(size):
        if waiting < 0 and changes[j] != 0 and j < size - 1:
            waiting = j
        elif changes[j] != 0 or (j == size - 1 and waiting >= 0):
            first, second = j if waiting < 0 else waiting, j if changes[j] != 0 else waiting
            a, b, row_a, row_b = (
                0.0 if waiting < 0 else changes[first],
                changes[j],
                offsets[first],
                offsets[second],
            )
            for i in range(0, whole, simd.DOUBLES):
                sums = fma(simd.load_doubles(matrix, 0, row_a + i), -a, simd.load(scores, i))
                simd.store(scores, i, fma(simd.load_doubles(matrix, 0, row_b + i), -b, sums))
            for i in range(whole, size):
                scores[i] -= a * matrix[0, row_a + i] + b * matrix[0, row_b + i]
            waiting = -1


@compiled_with("gap", "smo", "tiles")
def _descend(
    held: Any,
    source: Any,
    chosen: Integers,
    variables: Any,
    limits: Any,
    steps: Integers,
    all_changes: Floats,
) -> None:
    keep_compact()
    values, all_offsets, all_rows, starts, padded_starts, work, state = held
    goals, max_steps, reduction = limits
    n_lists, depth, matrix = len(starts) - 1, 0, values.reshape(1, -1)
    for position, problem in enumerate(chosen):
        copy, k = divmod(problem, n_lists)
        rows, offsets = (
            all_rows[starts[k] : starts[k + 1]],
            all_offsets[padded_starts[k] : padded_starts[k + 1]],
        )
        start, size, side = copy * len(all_rows) + starts[k], len(rows), len(offsets)
        part, changes = cut(variables, start, start + size), all_changes[start:]
        scores, coefficients = part[0], part[1]
        for i in range(size):
            changes[i] = coefficients[i]
        for i in range(len(state)):
            state[i] = 0
        if source is None:
            for i in range(side):
                work[smo.DIAGONAL, i] = values[offsets[i] + i]
        else:
            z, formula, scratch, wanted, bars, filled = source
            if position == 0 or chosen[position - 1] % n_lists != k:
                depth = tiles.pack(z, rows, formula, scratch)
                tiles.write_diagonal(formula, scratch, side, depth, work[smo.DIAGONAL])
            _make_room(size, all_offsets, offsets, bars, len(values), filled)

        stop = reduction, goals[problem], max_steps[problem]
        while True:
            needed = smo.take_steps(values, offsets, part, stop, work, state)
            if needed == smo.DONE:
                break
            if source is not None:
                count = _choose_rows(needed, side, bars, work, state, wanted)
                for i in range(count):
                    offsets[wanted[i]], wanted[i] = filled[0] + i * side, rows[wanted[i]]
                tiles.write_rows(z, wanted[:count], formula, scratch, side, depth, values, filled[0], side)
                filled[0] += count * side
        steps[problem] = state[smo.STEPS]
        if source is not None:  # noqa: SIM102  (Numba drops the branch only for the plain test)
            if position + 1 == len(chosen) or chosen[position + 1] % n_lists != k:
                tiles.unpack(z, rows, scratch)

        for j in range(size):
            changes[j] = coefficients[j] - changes[j]
        _subtract_rows(matrix, offsets, changes, scores)
