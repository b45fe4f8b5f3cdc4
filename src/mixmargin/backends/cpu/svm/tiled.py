"""The matrix of a standard kernel, computed tile by tile."""

import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers, distinct_values
from mixmargin.backends.cpu import simd
from mixmargin.backends.cpu.svm import tiles
from mixmargin.backends.cpu.svm.cache import RowCache, is_wide
from mixmargin.backends.cpu.svm.held import padded
from mixmargin.backends.cpu.svm.rows import Table, aligned_matrix
from mixmargin.backends.cpu.svm.whole_rows import Panels, WholeRows
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.formulas import PROFILE_COST, fit_float32, formula_of
from mixmargin.backends.gram import Gram, Lists
from mixmargin.kernels import RBF, Kernel

#: Panels of one chunk of sources stay in the second-level cache.
_CHUNK_BYTES = 384 << 10
_MAX_PANELS = 8
#: The multiply-adds of one compiled call: about 30 ms.
_CALL_WORK = 1 << 30
#: Less work than this is done before a second thread has woken. With fewer targets it is mostly transposing.
_SHARED_WORK, _SHARED_TARGETS = 1 << 23, 64
#: The sources of one call, and the tasks of a symmetric product whose sums are held at once.
_CALL_SOURCES, _STRIPS = 4096, 32
#: A problem is solved whole up to these many variables, and entries of its panels.
_MOST_HELD, _HELD_ENTRIES = 4096, 1 << 20
#: A loan of more values is made large enough for any later one. Pages are taken as they are written.
_SMALL_LOAN = 1 << 18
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
        self.cost = tables[0].entries_per_row + PROFILE_COST
        #: A tile of dense rows takes little longer than a single one.
        self.rows_at_once = 1 if tables[1].is_sparse else tiles.TARGETS_PER_TILE
        self.most_held = min(_MOST_HELD, _HELD_ENTRIES // tables[1].width)
        self._formula = formula_of(kernel)
        self._use(np.float64)

    def _use(self, dtype: type[np.floating[Any]]) -> None:
        x, z = self._tables
        kernel = self._kernel
        self.dtype = dtype
        self._lanes = simd.WIDE_BYTES // np.dtype(dtype).itemsize
        self._x = tuple(x.rows(dtype, with_norms=isinstance(kernel, RBF)))
        self._z = self._x if z is x else tuple(z.rows(dtype, with_norms=isinstance(kernel, RBF)))
        self._chunk = self._lanes * min(_MAX_PANELS, max(1, _CHUNK_BYTES // (z.width * simd.WIDE_BYTES)))
        self._of_thread = threading.local()
        self._nothing = np.empty(0), np.empty((0, 0), dtype)

    def error_scales(self) -> Floats:
        """Return the formula's."""
        return self._formula.error_scales(self._tables[1].squared_norms)

    def target_scales(self) -> Floats:
        """Return the formula's."""
        return self._formula.error_scales(self._tables[0].squared_norms)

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
        z = self._tables[1]
        if not is_wide(z.entries_per_row, z.is_sparse):
            return self
        rows = distinct_values(rows)
        about = self, rows, self._formula.diagonal(z.squared_norms[rows]), self._team
        source = (
            WholeRows(*about) if z.is_sparse else Panels(*about, self._z, tuple(self._formula), self._chunk)
        )
        return RowCache(source, max_bytes, self._team)

    def block(self, targets: Integers, sources: Integers) -> Floats:
        """Return K[targets, sources], in rows that are padded to whole vectors."""
        out = aligned_matrix(len(targets), padded(len(sources), self), self.dtype)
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
        """Compute one triangle of K, and use each of its values both ways."""
        work = len(rows) * self._chunk * self.cost
        step = self._chunk * int(max(1, _SHARED_WORK // max(work, 1)))

        def task(strip: slice) -> Floats:
            sums, jobs = np.zeros(strip.stop), np.array([[0, strip.stop, strip.start, strip.stop]])
            self._run(rows, rows, jobs, coefficients, sums, is_symmetric=True)
            return sums

        strips, total = spans(len(rows), step)[::-1], np.zeros(len(rows))
        for batch in spans(len(strips), _STRIPS):
            for sums in self._team.map(task, strips[batch]):
                total[: len(sums)] += sums
        return total

    def multiply_each(self, targets: Lists, sources: Lists, coefficients: Floats) -> Floats:
        """Take many small products in each compiled call."""
        jobs = np.array([targets.starts[:-1], targets.starts[1:], sources.starts[:-1], sources.starts[1:]])
        work = self.cost * int(((jobs[1] - jobs[0]) * (jobs[3] - jobs[2])).max())
        if len(targets.starts) == 2 or work > _CALL_WORK:
            return super().multiply_each(targets, sources, coefficients)
        sums, jobs, is_symmetric = np.zeros(len(targets.rows)), jobs.T.copy(), targets is sources
        self._team.map(
            lambda part: self._run(
                targets.rows, sources.rows, jobs[part], coefficients, sums, is_symmetric=is_symmetric
            ),
            spans(len(jobs), int(_CALL_WORK // max(work, 1))),
        )
        return sums

    def operands(self, side: int) -> tuple[Any, Any, Any]:
        """Return the rows, the formula and this thread's scratch, for code that packs `side` rows."""
        return self._z, tuple(self._formula), self._scratch(max(side, self._chunk))

    def lend(self, size: int, holder: object) -> Floats:
        """Return memory for so many values, which is the holder's alone for as long as that lives.

        This thread uses it again afterwards, which saves the faults of fresh pages.
        """
        loans = vars(self._of_thread).setdefault("loans", [])
        spare = [room for room, last in loans if last() is None and len(room) >= size]
        wanted = size if size < _SMALL_LOAN else max(size, _MOST_HELD**2)
        room = spare[0] if spare else aligned_matrix(1, wanted, self.dtype)[0]
        loans[:] = [*(loan for loan in loans if loan[1]() is not None), (room, weakref.ref(holder))]
        return room[:size]

    def _sweep(self, targets: Integers, sources: Integers, coefficients: Floats, out: Floats) -> None:
        """Share out the targets in few parts, as each part transposes the sources anew."""

        def task(part: slice) -> None:
            self._run(
                targets, sources, np.array([[part.start, part.stop, 0, len(sources)]]), coefficients, out
            )

        work = len(targets) * len(sources) * self.cost
        if work < _SHARED_WORK or (len(targets) < _SHARED_TARGETS and work < _CALL_WORK):
            return task(slice(0, len(targets)))
        threads = self._team.size if self._team.is_free else 1
        n_parts = min(threads, 1 + int(work / _SHARED_WORK)) * (1 + int(work / threads / _CALL_WORK))
        self._team.map(task, spans(len(targets), -(-len(targets) // n_parts)))
        return None

    def _run(
        self,
        targets: Integers,
        sources: Integers,
        jobs: Integers,
        coefficients: Floats,
        out: Floats,
        *,
        is_symmetric: bool = False,
    ) -> None:
        outputs = (out, self._nothing[1]) if out.ndim == 1 else (self._nothing[0], out)
        formula, scratch = tuple(self._formula), self._scratch(self._chunk)
        tiles.sweep(
            (self._x, self._z), targets, sources, jobs, formula, scratch, coefficients, is_symmetric, *outputs
        )

    def _scratch(self, chunk: int) -> tuple[Floats, Floats, Floats, Integers, Floats]:
        """Return this thread's panels, tile and the rest for so many sources. It keeps the last two sizes."""
        kept, name = vars(self._of_thread), "scratch" if chunk == self._chunk else "other scratch"
        if name not in kept or kept[name][1].shape[1] < chunk:
            z, dtype, lanes = self._tables[1], self.dtype, self._lanes
            depth = 1 + min(z.width, chunk * z.longest_row)
            kept[name] = (
                aligned_matrix(depth, chunk, dtype).reshape(chunk // lanes, depth, lanes),
                aligned_matrix(tiles.TARGETS_PER_TILE, chunk, dtype),
                aligned_matrix(tiles.PER_SOURCE, chunk, dtype),
                np.zeros(z.width if z.is_sparse else 0, np.int32),
                np.empty(depth, dtype),
            )
        return kept[name]
