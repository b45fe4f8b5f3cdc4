"""One reading of many files, which leaves their size, a random sample, and each column's extreme values."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.scheduling import map_reduce
from mixmargin.io.folders import Files
from mixmargin.mixture.strays import HANDFUL
from mixmargin.prepare import Table
from mixmargin.prepare.cells import spelled
from mixmargin.prepare.columns import CellError, Column, TextColumn

#: The sample has this many rows, or fewer if they would have more than so many cells.
SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 10_000_000


@dataclass(frozen=True)
class Census:
    """What some of the files hold. The sample is the rows with the least `lots`, which are drawn at random.

    Attributes
    ----------
    lots, owners, rows : ndarray
        For each sampled row: its lot, its file's number, and its number in that file.
    cells : Arrow table
        The sampled rows as text, with numbers spelled in one way whatever their file's.
    extremes : list of ndarray
        For each column: its few least and greatest numbers, and its least positive one.
    """

    n_rows: int
    lots: Floats
    owners: Integers
    rows: Integers
    cells: Any
    extremes: list[Floats]
    notes: tuple[str, ...]

    @classmethod
    def of(cls, files: Files, seed: int) -> "Census":
        """Read all the files, on the workers."""
        size = min(SAMPLE_ROWS, _SAMPLE_CELLS // len(files.names))
        census = map_reduce(partial(_of_file, files, size, seed), partial(_merge, size), len(files))
        assert census is not None
        return census

    def table(self, files: Files) -> Table:
        """Return the sample, in the files' order."""
        columns = tuple(
            _SampledColumn(name, cells.chunks, self, files)
            for name, cells in zip(files.names, self.cells.columns, strict=True)
        )
        return Table(files.name, columns, files.headings, (*files.notes, *self.notes))

    def extreme_values(self, files: Files) -> Table:
        """Return the extremes as a table, with gaps where a column has fewer."""
        length = max(1, *map(len, self.extremes))
        padded = (np.append(values, np.full(length - len(values), np.nan)) for values in self.extremes)
        return Table.from_columns(dict(zip(files.names, padded, strict=True)))

    def least(self, size: int) -> "Census":
        """Keep at most so many rows."""
        kept = np.sort(np.argpartition(self.lots, min(size, len(self.lots)) - 1)[:size])
        lots, owners, rows = self.lots[kept], self.owners[kept], self.rows[kept]
        return replace(self, lots=lots, owners=owners, rows=rows, cells=self.cells.take(kept))


class _SampledColumn(TextColumn):
    def __init__(self, name: str, chunks: list[Any], census: Census, files: Files) -> None:
        super().__init__(name, chunks, census.rows)
        self._owners, self._labels = census.owners, files.labels

    def error(self, position: int, problem: str) -> CellError:
        return CellError(f"{self._labels[self._owners[position]]}: {super().error(position, problem)}")


def _of_file(files: Files, size: int, seed: int, number: int) -> Census | None:
    random, census = np.random.default_rng([seed, number]), None
    for batch in files.batches(number):
        if batch.sparse is not None:
            raise ValueError(f"{batch.name} is a LIBSVM file; join such files into one, and pass that")
        lots = random.random(len(batch))
        bar = census.lots.max() if census and len(census.lots) == size else 1.0
        drawn = np.flatnonzero(lots < bar)
        read = [_read(column, drawn) for column in batch.columns]
        cells = pa.table([cells for cells, _ in read], list(files.names))
        owners, extremes = np.full(len(drawn), number), [extremes for _, extremes in read]
        found = Census(len(batch), lots[drawn], owners, batch.rows[drawn], cells, extremes, batch.notes)
        census = _merge(size, census, found)
    return census


def _read(column: Column, drawn: Integers) -> tuple[Any, Floats]:
    """Return the drawn cells, and the extremes. A bad cell is left for a job that needs the column."""
    with suppress(ValueError):
        if column.is_numeric:
            cells = pc.replace_substring_regex(spelled(column.numbers[drawn]), r"\.0$", "")
            return cells, _extremes(column.numbers)
    return column.text.take(drawn), np.empty(0)


def _extremes(values: Floats) -> Floats:
    values = np.sort(values[~np.isnan(values)])
    places, ends = np.arange(len(values)), HANDFUL + 1
    return values[
        (places < ends) | (places >= len(values) - ends) | (places == values.searchsorted(0, "right"))
    ]


def _merge(size: int, these: Census | None, those: Census | None) -> Census | None:
    if these is None or those is None:
        either = these or those
        return either and either.least(size)
    return Census(
        these.n_rows + those.n_rows,
        np.append(these.lots, those.lots),
        np.append(these.owners, those.owners),
        np.append(these.rows, those.rows),
        pa.concat_tables([these.cells, those.cells]),
        [_extremes(np.append(*pair)) for pair in zip(these.extremes, those.extremes, strict=True)],
        tuple(dict.fromkeys(these.notes + those.notes)),
    ).least(size)
