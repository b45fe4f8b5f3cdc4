"""Kept kernel rows, for tables so wide that reading a value beats computing it."""

from itertools import product

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu import simd
from mixmargin.backends.cpu.simd import compiled, fma, item, load_wide
from mixmargin.backends.cpu.svm.rows import aligned_matrix
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.gram import Gram

#: Values that one task reads.
_TASK_VALUES = 1 << 20
#: The tiles in which new rows are computed.
_FILL_SOURCES, _FILL_TARGETS = 128, 1536
#: Reading a value from memory, counted in multiply-adds.
_READ_COST = 24


class RowCache(Gram):
    """K among a fixed set of rows. A source's row is kept from its first use in `multiply`.

    Nothing is evicted. A solver sweeps its support vectors in cycles, the worst case for any rule
    that favours recent rows; once the cache is full, further sources are computed for just the
    targets that are asked for.
    """

    def __init__(self, gram: Gram, rows: Integers, max_bytes: int, team: Team) -> None:
        self._gram, self._rows, self._team = gram, np.flatnonzero(np.bincount(rows)), team
        self.dtype, self.cost = gram.dtype, _READ_COST
        self._position = np.zeros(self._rows[-1] + 1, np.int64)
        self._position[self._rows] = np.arange(len(self._rows))
        self._slot = np.full(len(self._position), -1)
        itemsize = np.dtype(self.dtype).itemsize
        self._lanes = simd.WIDE_BYTES // itemsize
        length = -(-len(self._rows) // self._lanes) * self._lanes
        capacity = min(len(self._rows), max_bytes // (length * itemsize))
        self._values = aligned_matrix(capacity, length, self.dtype)  # Pages are taken as they are written.
        self._filled = 0

    def error_scales(self) -> Floats:
        """Return those of the matrix behind the cache."""
        return self._gram.scales

    def sharpened(self) -> Gram:
        """Leave the cache behind, if the matrix has a sharper form."""
        sharper = self._gram.sharpened()
        return self if sharper is self._gram else sharper

    def block(self, targets: Integers, sources: Integers) -> Floats:
        """Read what is kept, using K's symmetry, and compute the rest."""
        values = aligned_matrix(len(targets), len(sources), self.dtype)
        new_targets, new_sources = (np.flatnonzero(self._slot[rows] < 0) for rows in (targets, sources))
        if len(new_targets) and len(new_sources):
            values[np.ix_(new_targets, new_sources)] = self._gram.block(
                targets[new_targets], sources[new_sources]
            )
        slots, positions = self._slot[sources], self._position[sources]

        def gather(part: slice) -> None:
            rows = targets[part]
            _gather(self._values, self._slot[rows], self._position[rows], slots, positions, values[part])

        self._team.map(gather, spans(len(targets), max(1, _TASK_VALUES // 4 // len(sources))))
        return values

    def multiply(self, targets: Integers, sources: Integers, coefficients: Floats) -> Floats:
        """Keep the new sources' rows while there is room, and combine the rows."""
        if len(new := sources[self._slot[sources] < 0]):
            self._keep(np.unique(new))
        slots = self._slot[sources]
        kept = slots >= 0
        length = self._values.shape[1]
        unit = np.abs(coefficients).max(initial=0) or 1.0
        slots, weights = slots[kept], (coefficients[kept] / unit).astype(self.dtype)
        sums = np.empty(length, self.dtype)
        step = self._lanes * max(16, _TASK_VALUES // (self._lanes * max(1, len(slots))))
        self._team.map(
            lambda s: _combine(self._values, slots, weights, s.start, s.stop, sums), spans(length, step)
        )
        rest = self._gram.multiply(targets, sources[~kept], coefficients[~kept])
        return rest + sums[self._position[targets]].astype(np.float64) * unit

    def _keep(self, sources: Integers) -> None:
        sources = sources[: len(self._values) - self._filled]
        new = self._values[self._filled : self._filled + len(sources)]

        def fill(tile: tuple[slice, slice]) -> None:
            part, some = tile
            _transpose(self._gram.block(self._rows[part], sources[some]), new[some], part.start)
            if part.stop == len(self._rows):
                new[some, part.stop :] = 0

        tiles = product(spans(len(self._rows), _FILL_TARGETS), spans(len(sources), _FILL_SOURCES))
        self._team.map(fill, list(tiles))
        self._slot[sources] = self._filled + np.arange(len(sources))
        self._filled += len(sources)


@compiled
def _transpose(block: Floats, out: Floats, start: int) -> None:
    """Write ``block.T`` to the columns of `out` from `start` on, a cache line at a time."""
    for first in range(0, len(block), 16):
        for j in range(block.shape[1]):
            for i in range(first, min(first + 16, len(block))):
                out[j, np.uint64(start + i)] = block[np.uint64(i), j]


@compiled
def _gather(
    kept: Floats,
    target_slots: Integers,
    target_positions: Integers,
    source_slots: Integers,
    source_positions: Integers,
    out: Floats,
) -> None:
    for i in range(len(target_slots)):
        if target_slots[i] >= 0:
            for j in range(len(source_slots)):
                out[i, j] = item(kept, (target_slots[i], source_positions[j]))
    for j in range(len(source_slots)):
        if source_slots[j] >= 0:
            for i in range(len(target_slots)):
                if target_slots[i] < 0:
                    out[i, j] = item(kept, (source_slots[j], target_positions[i]))


@compiled
def _combine(kept: Floats, slots: Integers, weights: Floats, start: int, stop: int, sums: Floats) -> None:
    """Write ``weights @ kept[slots]`` to ``sums[start:stop]``, reading eight rows abreast."""
    lanes = simd.WIDE_BYTES // sums.itemsize
    for column in range(start, stop):
        sums[column] = 0
    for first in range(0, len(slots), 8):
        for column in range(start, stop, lanes):
            partial = load_wide(sums, column)
            for j in range(first, min(first + 8, len(slots))):
                partial = fma(item(weights, j), load_wide(kept, (item(slots, j), column)), partial)
            simd.store(sums, column, partial)
