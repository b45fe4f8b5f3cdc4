"""The matrix of a standard kernel, computed tile by tile."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu import simd
from mixmargin.backends.cpu.svm import tiles
from mixmargin.backends.cpu.svm.cache import RowCache
from mixmargin.backends.cpu.svm.rows import Table, aligned_matrix
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.formulas import fit_float32, formula_of
from mixmargin.backends.gram import Gram
from mixmargin.kernels import RBF, Kernel

#: Panels of one chunk of sources stay in the second-level cache.
_CHUNK_BYTES = 384 << 10
_MAX_PANELS = 8
#: Sources in one compiled call, and its multiply-adds: about 30 ms.
_CALL_SOURCES = 4096
_CALL_WORK = 1 << 30
#: Less work than this is done before a second thread has woken.
_SHARED_WORK = 1 << 23
#: The profile and the sum of one value, counted in multiply-adds.
_PROFILE_COST = 12
#: Sources in one task of a symmetric product.
_STRIP = 128
#: Above this cost a value is cheaper to read from memory than to compute again.
_CACHE_COST = 100
#: Rounding a row to float32 moves it by 1e-4 of the RBF kernel's width when gamma |x|^2 is this.
_FLOAT32_REACH = 1e6


class TiledGram(Gram):
    """A linear, polynomial, RBF or sigmoid kernel between two tables of one frame.

    `uncentred` makes the same two tables without their move to a centre, which rounds them.
    """

    def __init__(
        self,
        kernel: Kernel,
        tables: tuple[Table, Table],
        uncentred: Callable[[], tuple[Table, Table]],
        team: Team,
    ) -> None:
        self._kernel, self._tables, self._uncentred, self._team = kernel, tables, uncentred, team
        self._largest_norm = float(max(table.squared_norms.max() for table in tables))
        self.cost = tables[0].entries_per_row + _PROFILE_COST
        self._formula = formula_of(kernel)
        self._use(np.float64)

    def _use(self, dtype: type[np.floating[Any]]) -> None:
        x, z = self._tables
        kernel = self._kernel
        self.dtype = dtype
        self._lanes = simd.WIDE_BYTES // np.dtype(dtype).itemsize
        self._x = x.rows(dtype, with_norms=isinstance(kernel, RBF))
        self._z = self._x if z is x else z.rows(dtype, with_norms=isinstance(kernel, RBF))
        self._of_thread = threading.local()
        self._nothing = np.empty(0), np.empty((0, 0), dtype)

    def error_scales(self) -> Floats:
        """Return the formula's."""
        return self._formula.error_scales(self._tables[1].squared_norms)

    def rounded(self) -> Gram:
        """Go to float32 unless it would overflow, underflow or cancel."""
        too_far = isinstance(self._kernel, RBF) and self._kernel.gamma * self._largest_norm > _FLOAT32_REACH
        if too_far or not fit_float32(self._largest_norm, self.scales.max() ** 2):
            return self
        twin = self._twin()
        twin._use(np.float32)
        return twin

    def sharpened(self) -> Gram:
        """Take all of the RBF kernel's distances from differences of the rows as they were given."""
        if not isinstance(self._kernel, RBF) or self._formula.near < 0:
            return self
        twin = TiledGram(self._kernel, self._uncentred(), self._uncentred, self._team)
        twin._formula = self._formula._replace(near=-1.0)
        return twin

    def cached(self, rows: Integers, max_bytes: int) -> Gram:
        """Keep the values of wide tables."""
        if self.cost < _CACHE_COST:
            return self
        return RowCache(self, rows, max_bytes, self._team)

    def block(self, targets: Integers, sources: Integers) -> Floats:
        """Return K[targets, sources], in rows that are padded to whole vectors."""
        padded = -(-len(sources) // self._lanes) * self._lanes
        out = aligned_matrix(len(targets), padded, self.dtype)
        self._sweep(targets, sources, self._nothing[0], out)
        return out[:, : len(sources)]

    def multiply(self, targets: Integers, sources: Integers, coefficients: Floats) -> Floats:
        """Return K[targets, sources] @ coefficients without storing K."""
        sums = np.zeros(len(targets))
        for start in range(0, len(sources), _CALL_SOURCES):
            some = slice(start, start + _CALL_SOURCES)
            self._sweep(targets, sources[some], coefficients[some], sums)
        return sums

    def multiply_among(self, rows: Integers, coefficients: Floats) -> Floats:
        """Compute one triangle of a wide table's K, and use each of its tiles both ways."""
        if self.cost < _CACHE_COST:
            return self.multiply(rows, rows, coefficients)
        strips = spans(len(rows), _STRIP)

        def task(strip: slice) -> Floats:
            sums = np.zeros(strip.stop)
            for part in spans(strip.stop, _CALL_SOURCES):
                values = self.block(rows[part], rows[strip])
                sums[part] += values @ coefficients[strip]
                above = slice(part.start, max(part.start, min(part.stop, strip.start)))
                sums[strip] += coefficients[above] @ values[: above.stop - above.start]
            return sums

        total = np.zeros(len(rows))
        for batch in spans(len(strips), 64):
            for sums in self._team.map(task, strips[batch][::-1]):
                total[: len(sums)] += sums
        return total

    def _sweep(self, targets: Integers, sources: Integers, coefficients: Floats, out: Floats) -> None:
        """Share out the targets in few parts, as each part transposes the sources anew."""

        def task(part: slice) -> None:
            outputs = (out[part], self._nothing[1]) if out.ndim == 1 else (self._nothing[0], out[part])
            formula, scratch = self._formula, self._scratch()
            tiles.sweep(self._x, targets[part], self._z, sources, formula, scratch, coefficients, *outputs)

        work = len(targets) * len(sources) * self.cost
        if work < _SHARED_WORK:
            return task(slice(None))
        threads = self._team.size if self._team.is_free else 1
        n_parts = min(threads, 1 + int(work / _SHARED_WORK)) * (1 + int(work / threads / _CALL_WORK))
        self._team.map(task, spans(len(targets), -(-len(targets) // n_parts)))
        return None

    def _scratch(self) -> tuple[Floats, Floats, Floats, Integers, Floats]:
        if not hasattr(self._of_thread, "scratch"):
            z, dtype, lanes = self._tables[1], self.dtype, self._lanes
            n_panels = min(_MAX_PANELS, max(1, _CHUNK_BYTES // (z.width * simd.WIDE_BYTES)))
            chunk, is_sparse = n_panels * lanes, len(self._z.starts) > 0
            depth = 1 + min(z.width, chunk * z.longest_row)
            self._of_thread.scratch = (
                aligned_matrix(depth, chunk, dtype).reshape(n_panels, depth, lanes),
                aligned_matrix(tiles.TARGETS_PER_TILE, chunk, dtype),
                aligned_matrix(3, chunk, dtype),
                np.zeros(z.width if is_sparse else 0, np.int32),
                np.empty(depth, dtype),
            )
        return self._of_thread.scratch
