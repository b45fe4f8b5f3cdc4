"""Whole rows of the kernel matrix among many rows of a table, for `RowCache` to keep."""

from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu import simd
from mixmargin.backends.cpu.simd import compiled, compiled_with, keep_compact
from mixmargin.backends.cpu.svm import tiles
from mixmargin.backends.cpu.svm.rows import aligned_matrix
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.gram import Gram

#: The multiply-adds of one task: enough to outweigh its call, and little enough for threads to end together.
_TASK_WORK = 1 << 25
#: The blocks in which `WholeRows` computes.
_NEW_ROWS, _COLUMNS = 128, 1536
#: The float32 values in a cache line.
_LINE = simd.CACHE_LINE // 4


class WholeRows:
    """K[:, rows] of a symmetric matrix, for distinct, rising `rows`, whose `diagonal` is given.

    The arrays that it writes to have rows that are padded to whole vectors.
    """

    def __init__(self, gram: Gram, rows: Integers, diagonal: Floats, team: Team) -> None:
        self.gram, self.rows, self.diagonal, self._team = gram, rows, diagonal, team
        self._chunk = _NEW_ROWS

    def write(self, targets: Integers, out: Floats) -> None:
        """Write K[targets, rows]. The few targets take the part of the sources, which the tiles lay out."""

        def task(tile: tuple[slice, slice]) -> None:
            part, some = tile
            _transpose(self.gram.block(self.rows[part], targets[some]), out[some], part.start)

        self._team.map(task, list(product(spans(len(self.rows), _COLUMNS), spans(len(targets), _NEW_ROWS))))
        out[:, len(self.rows) :] = 0

    def write_all(self, out: Floats) -> None:
        """Write K[rows, rows]: compute one triangle, and mirror it."""

        def task(strip: slice) -> None:
            self._write_down_to(strip, out)
            _transpose(out[: strip.start, strip], out[strip], 0)

        self._team.map(task, spans(len(self.rows), self._chunk)[::-1])
        out[:, len(self.rows) :] = 0

    def _write_down_to(self, strip: slice, out: Floats) -> None:
        out[: strip.stop, strip] = self.gram.block(self.rows[: strip.stop], self.rows[strip])


class Panels(WholeRows):
    """The same for dense rows, which are laid out once, in chunks that stay in the processor's cache."""

    def __init__(
        self, gram: Gram, rows: Integers, diagonal: Floats, team: Team, z: Any, formula: Any, chunk: int
    ) -> None:
        super().__init__(gram, rows, diagonal, team)
        self._operands, self._chunk, self._width = (z, rows, formula), chunk, z[-1]
        self._n_chunks = -(-len(rows) // chunk)

    def write(self, targets: Integers, out: Floats) -> None:
        """Share out the chunks."""
        self._share(self._laid_out, targets, out)

    def _write_down_to(self, strip: slice, out: Floats) -> None:
        k = strip.start // self._chunk
        self._run(self._laid_out, slice(k, k + 1), self.rows[: strip.stop], out)

    @cached_property
    def _laid_out(self) -> tuple[Floats, Floats]:
        dtype, n_chunks, chunk = self.gram.dtype, self._n_chunks, self._chunk
        lanes = simd.WIDE_BYTES // np.dtype(dtype).itemsize
        panels = aligned_matrix(n_chunks * self._width, chunk, dtype).reshape(
            n_chunks, -1, self._width, lanes
        )
        laid_out = panels, np.empty((n_chunks, tiles.PER_SOURCE, chunk), dtype)
        self._share(laid_out, self.rows[:0], np.empty((0, 0), dtype))
        return laid_out

    def _share(self, laid_out: tuple[Floats, Floats], targets: Integers, out: Floats) -> None:
        step = max(1, _TASK_WORK // (self._chunk * self._width * max(len(targets), 2 * _LINE)))
        self._team.map(lambda chunks: self._run(laid_out, chunks, targets, out), spans(self._n_chunks, step))

    def _run(self, laid_out: tuple[Floats, Floats], chunks: slice, targets: Integers, out: Floats) -> None:
        tile = aligned_matrix(tiles.TARGETS_PER_TILE, self._chunk, self.gram.dtype)
        scratch = *laid_out, tile, np.empty(0, np.int32), np.empty(self._width, tile.dtype)
        _write(self._operands, scratch, chunks.start, chunks.stop, targets, out.reshape(-1), out.shape[1])


@compiled_with("tiles")
def _write(
    operands: Any, room: Any, start: int, stop: int, targets: Integers, out: Floats, stride: int
) -> None:
    """Write the targets' values with some chunks or, given no targets, fill those chunks' panels."""
    keep_compact()
    (z, rows, formula), (panels, per_source, tile, slot_of, by_slot) = operands, room
    chunk = tile.shape[1]
    for k in range(start, stop):
        scratch, first = (panels[k], tile, per_source[k], slot_of, by_slot), k * chunk
        if len(targets) == 0:
            tiles.pack(z, rows[first : first + chunk], formula, scratch)
        else:
            tiles.write_rows(
                z, targets, formula, scratch, min(chunk, stride - first), z[4], out, first, stride
            )


@compiled
def _transpose(block: Floats, out: Floats, start: int) -> None:
    """Write ``block.T`` to the columns of `out` from `start` on, a cache line at a time."""
    for first in range(0, len(block), _LINE):
        for j in range(block.shape[1]):
            for i in range(np.uint64(first), np.uint64(min(first + _LINE, len(block)))):
                out[j, np.uint64(start) + i] = block[i, j]
