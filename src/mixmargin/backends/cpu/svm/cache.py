"""Kept kernel rows, for tables so wide that reading a value beats computing it."""

from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers, distinct_values, run_starts
from mixmargin.backends.cpu import simd
from mixmargin.backends.cpu.simd import compiled, compiled_with, fma, item
from mixmargin.backends.cpu.svm import smo
from mixmargin.backends.cpu.svm.held import padded
from mixmargin.backends.cpu.svm.rows import aligned_matrix
from mixmargin.backends.cpu.svm.selection import most_violating, survey, wrong_side
from mixmargin.backends.cpu.svm.whole_rows import WholeRows
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.gram import Gram
from mixmargin.backends.variables import Survey, Variables

#: From this width on a value is cheaper to read than to compute again. A sparse entry counts as several.
_WIDE, _SPARSE_COST = 88, 1.5
#: Values that one task reads.
_TASK_VALUES = 1 << 20
#: Reading a value from memory, counted in multiply-adds.
_READ_COST = 24
#: SMO on whole rows is one thread's work. It pays up to this length, if such a share of the rows takes part.
_LONGEST, _LEAST_SHARE = 25_000, 0.6
#: The rows that join it at a time, and the share of the violation to which it then goes.
_BATCH, _REDUCTION = 192, 0.5
#: The whole matrix costs half as much a value, by symmetry. It is taken if values cost this much, and nearly
#: all other rows have stayed on the wrong side of the margin while such a share joined.
_DEAR, _NEARLY_ALL, _TRIAL_SHARE = 300, 0.97, 0.08


def is_wide(entries_per_row: float, is_sparse: bool) -> bool:
    """Tell whether such a table's kernel rows are worth keeping."""
    return entries_per_row * (_SPARSE_COST if is_sparse else 1) >= _WIDE


class RowCache(Gram):
    """K among a fixed set of rows. A row is kept from its first use.

    Nothing is evicted. A solver sweeps its support vectors in cycles, the worst case for any rule
    that favours recent rows; once the cache is full, further sources are computed for just the
    targets that are asked for.
    """

    def __init__(self, source: WholeRows, max_bytes: int, team: Team) -> None:
        self._source, self.behind, self._rows, self._team = source, source.gram, source.rows, team
        self.dtype, self.cost = self.behind.dtype, _READ_COST
        self._position = np.zeros(self._rows[-1] + 1, np.int64)
        self._position[self._rows] = np.arange(len(self._rows))
        self._slot = np.full(len(self._position), -1)
        itemsize = np.dtype(self.dtype).itemsize
        self._lanes = simd.WIDE_BYTES // itemsize
        length = padded(len(self._rows), self)
        capacity = min(len(self._rows), max_bytes // (length * itemsize))
        self._values = aligned_matrix(capacity, length, self.dtype)  # Pages are taken as they are written.
        self._filled, self._may_need_all = 0, self.behind.cost >= _DEAR

    def error_scales(self) -> Floats:
        """Return those of the matrix behind the cache."""
        return self.behind.scales

    def sharpened(self) -> Gram:
        """Leave the cache behind, if the matrix has a sharper form."""
        sharper = self.behind.sharpened()
        return self if sharper is self.behind else sharper

    def block(self, targets: Integers, sources: Integers) -> Floats:
        """Read the rows that are kept, and compute the others."""
        values = aligned_matrix(len(targets), len(sources), self.dtype)
        slots, positions = self._slot[targets], self._position[sources]
        if len(new := np.flatnonzero(slots < 0)):
            values[new] = self.behind.block(targets[new], sources)
        self._team.map(
            lambda part: _gather(self._values, slots[part], positions, values[part]),
            spans(len(targets), max(1, _TASK_VALUES // 4 // len(sources))),
        )
        return values

    def multiply(self, targets: Integers, sources: Integers, coefficients: Floats) -> Floats:
        """Keep the new sources' rows while there is room, and combine the rows."""
        self._keep(distinct_values(sources[self._slot[sources] < 0]))
        slots = self._slot[sources]
        kept = slots >= 0
        length = self._values.shape[1]
        slots, weights, sums = slots[kept], coefficients[kept], np.zeros(length)
        step = self._lanes * max(16, _TASK_VALUES // (self._lanes * max(1, len(slots))))
        self._team.map(
            lambda s: _combine(self._values, slots, weights, s.start, s.stop, sums), spans(length, step)
        )
        rest = self.behind.multiply(targets, sources[~kept], coefficients[~kept])
        return rest + sums[self._position[targets]]

    def can_descend(self, rows: Integers) -> bool:
        """Tell whether `descend` suits variables on these rows."""
        has_room = len(self._values) == len(self._rows) <= _LONGEST
        return has_room and len(rows) >= _LEAST_SHARE * len(self._rows) and bool(run_starts(rows).all())

    def descend(
        self, rows: Integers, variables: Variables, goal: float, max_steps: int
    ) -> tuple[int, Floats]:
        """Take SMO's steps on the kept rows where they lie, while the worst violators join them.

        Returns the steps and the new coefficients. The variables stay as they were.
        """
        n_rows, length, places = len(self._rows), self._values.shape[1], self._position[rows]
        spread = Variables._make(np.zeros(n_rows, array.dtype) for array in variables)
        for wide, array in zip(spread, variables, strict=True):
            wide[places] = array
        scores, coefficients, lower, upper, groups = spread
        work, offsets, steps = smo.work_space(length, self.dtype), np.zeros(length, np.int64), 0
        work[smo.DIAGONAL] = np.resize(self._source.diagonal, work.shape[1])
        seen = survey(spread)
        goal = max(goal, smo.resolution(self) * seen.violation)
        while seen.violation > goal and steps < max_steps:
            self._team.checkpoint()
            are_many_left = self._admit(spread, seen)
            slots, state = self._slot[self._rows], np.zeros(smo.STATE_SIZE)
            offsets[:n_rows] = np.maximum(slots, 0) * length
            bounds = (np.where(slots < 0, coefficients, bound) for bound in (lower, upper))
            inside = scores, coefficients, *bounds, groups
            limits = _REDUCTION if are_many_left else _REDUCTION**3, goal, max_steps - steps
            _take_steps(self._values.reshape(-1), offsets, inside, limits, work, state)
            if not state[smo.STEPS]:
                break
            # They are off by a constant in each group, which changes no step.
            np.multiply(work[smo.SCORES, :n_rows], state[smo.UNIT], out=scores, dtype=np.float64)
            seen, steps = survey(spread), steps + int(state[smo.STEPS])
        return steps, coefficients[places]

    def _admit(self, variables: Variables, seen: Survey) -> bool:
        """Keep the rows of the worst violators, and tell whether many others may be left."""
        outside = np.flatnonzero((self._slot[self._rows] < 0) & (variables.lower < variables.upper))
        waiting = variables.take(outside)
        if self._may_need_all and self._filled:
            self._may_need_all = int(wrong_side(waiting, seen).sum()) > _NEARLY_ALL * len(outside)
            if self._may_need_all and _TRIAL_SHARE < self._filled / len(self._rows) < 0.5:
                self._source.write_all(self._values)
                self._slot[self._rows], self._filled = np.arange(len(self._rows)), len(self._rows)
                return False
        joining = outside[most_violating(waiting, seen, outside[:0], _BATCH)]
        self._keep(self._rows[joining])
        return 2 * len(joining) > _BATCH

    def _keep(self, sources: Integers) -> None:
        sources = sources[: len(self._values) - self._filled]
        if len(sources):
            self._source.write(sources, self._values[self._filled : self._filled + len(sources)])
            self._slot[sources] = self._filled + np.arange(len(sources))
            self._filled += len(sources)


@compiled_with("smo")
def _take_steps(
    values: Floats, offsets: Integers, variables: Any, limits: Any, work: Floats, state: Floats
) -> int:
    return smo.take_steps(values, offsets, variables, limits, work, state)


@compiled
def _gather(kept: Floats, slots: Integers, positions: Integers, out: Floats) -> None:
    for i in range(len(slots)):
        if slots[i] >= 0:
            for j in range(len(positions)):
                out[i, j] = item(kept, (slots[i], positions[j]))


@compiled
def _combine(kept: Floats, slots: Integers, weights: Floats, start: int, stop: int, sums: Floats) -> None:
    """Add ``weights @ kept[slots]`` to ``sums[start:stop]`` in float64, reading eight rows abreast."""
    for first in range(0, len(slots), 8):
        for column in range(start, stop, simd.DOUBLES):
            partial = simd.load(sums, column)
            for j in range(first, min(first + 8, len(slots))):
                partial = fma(item(weights, j), simd.load_doubles(kept, item(slots, j), column), partial)
            simd.store(sums, column, partial)
