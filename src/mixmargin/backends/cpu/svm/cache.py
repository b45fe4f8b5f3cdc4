"""Kept kernel rows, for tables so wide that reading a value beats computing it."""

from itertools import product

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu import simd
from mixmargin.backends.cpu.simd import compiled, fma, item
from mixmargin.backends.cpu.svm.rows import aligned_matrix
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.gram import Gram

#: Values that one task reads.
_TASK_VALUES = 1 << 20
#: The tiles in which new rows are computed.
_FILL_SOURCES, _FILL_TARGETS = 128, 1536
#: Reading a value from memory, counted in multiply-adds.
_READ_COST = 24
#: The float32 values in a cache line.
_LINE = simd.CACHE_LINE // 4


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
        #: The last block's rows that were not kept.
        self._likely: Integers = np.empty(0, np.int64)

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
        self._likely, positions = targets[new_targets], self._position[sources]

        def gather(part: slice) -> None:
            _gather(self._values, self._slot[targets[part]], positions, values[part])

        self._team.map(gather, spans(len(targets), max(1, _TASK_VALUES // 4 // len(sources))))
        kept = np.flatnonzero(self._slot[sources] >= 0)
        self._mirror(self._slot[sources[kept]], self._position[self._likely], values, new_targets, kept)
        return values

    def multiply(self, targets: Integers, sources: Integers, coefficients: Floats) -> Floats:
        """Keep the new sources' rows while there is room, and combine the rows."""
        if len(new := sources[self._slot[sources] < 0]):
            self._keep(np.unique(new))
        slots = self._slot[sources]
        kept = slots >= 0
        length = self._values.shape[1]
        slots, weights, sums = slots[kept], coefficients[kept], np.zeros(length)
        step = self._lanes * max(16, _TASK_VALUES // (self._lanes * max(1, len(slots))))
        self._team.map(
            lambda s: _combine(self._values, slots, weights, s.start, s.stop, sums), spans(length, step)
        )
        rest = self._gram.multiply(targets, sources[~kept], coefficients[~kept])
        return rest + sums[self._position[targets]]

    def _keep(self, sources: Integers) -> None:
        # A tile's spare lanes cost the same, full or empty, and the last block's rows are the likeliest next.
        likely = np.setdiff1d(self._likely[self._slot[self._likely] < 0], sources)
        sources = np.append(sources, likely[: -len(sources) % self._lanes])[
            : len(self._values) - self._filled
        ]
        new, slots = self._values[self._filled : self._filled + len(sources)], self._slot[self._rows]
        kept, others = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)

        def fill(tile: tuple[slice, slice]) -> None:
            some, columns = tile[0], others[tile[1]]
            _transpose(self._gram.block(self._rows[columns], sources[some]), columns, new[some])

        # Parts of one size end together.
        n_parts = 2 * -(-len(others) // (2 * _FILL_TARGETS))
        if len(sources):
            tiles = product(
                spans(len(sources), _FILL_SOURCES), spans(len(others), -(-len(others) // n_parts))
            )
            self._team.map(fill, list(tiles))
            self._mirror(slots[kept], self._position[sources], new, np.arange(len(new)), kept)
        new[:, len(self._rows) :] = 0
        self._slot[sources] = self._filled + np.arange(len(sources))
        self._filled += len(sources)

    def _mirror(
        self, slots: Integers, positions: Integers, out: Floats, lines: Integers, columns: Integers
    ) -> None:
        """Set ``out[lines[i], columns[j]]`` to the entry at ``positions[i]`` of the row in ``slots[j]``."""
        self._team.map(
            lambda part: _mirror(self._values, slots[part], positions, out, lines, columns[part]),
            spans(len(slots), max(_LINE, _TASK_VALUES // 16 // max(1, len(positions)))),
        )


@compiled
def _transpose(block: Floats, columns: Integers, out: Floats) -> None:
    """Write ``block.T`` to some rising columns of `out`, a cache line at a time."""
    for first in range(0, len(block), _LINE):
        for j in range(block.shape[1]):
            for i in range(np.uint64(first), np.uint64(min(first + _LINE, len(block)))):
                out[j, np.uint64(columns[i])] = block[i, j]


@compiled
def _mirror(
    kept: Floats, slots: Integers, positions: Integers, out: Floats, lines: Integers, columns: Integers
) -> None:
    for first in range(0, len(slots), _LINE):
        for i in range(len(positions)):
            line, position = np.uint64(lines[i]), positions[i]
            for j in range(np.uint64(first), np.uint64(min(first + _LINE, len(slots)))):
                out[line, np.uint64(columns[j])] = item(kept, (slots[j], position))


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
