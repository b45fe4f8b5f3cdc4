"""One column of a table: its cells as they were written, and their reading as numbers or labels.

A column is typed only when somebody asks, so a column that a job does not use cannot stop it.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixmargin.arrays import Floats, Integers
from mixmargin.prepare.labels import Labels
from mixmargin.prepare.numerals import NUMERIC_GAPS, Notation, is_gap, is_number, read_number
from mixmargin.prepare.wording import quoted

#: Cells are kept joined by this character, in chunks. A Python string per cell would take eight
#: times the file's size, and one search of a chunk replaces a loop over its cells.
JOINT = "\0"

_CHUNK_ROWS = 16384
_SAMPLE_SIZE = 500
_MANY_NUMBERS = 10
# Squares and sums of squares of anything larger overflow.
_LARGEST = 1e150
_AS_NAN = {spelling: "nan" for gap in NUMERIC_GAPS for spelling in (gap, gap.upper(), gap.title())}


class CellError(ValueError):
    """A cell cannot be read as the number that its column calls for."""


class Chunk(NamedTuple):
    """Consecutive cells as `pack` joins them, and their values where the reader has found those."""

    text: str
    numbers: Floats | None = None


def pack(cells: Sequence[str]) -> str:
    """Join cells into a chunk, dropping the NUL padding that fixed-width exports leave in them."""
    chunk = JOINT.join(cells)
    if chunk.count(JOINT) == len(cells) - 1:
        return chunk
    return JOINT.join(cell.replace(JOINT, "") for cell in cells)


class Column:
    """A named column of cells.

    Parameters
    ----------
    name : str
        Unique within its table.
    chunks : sequence of Chunk
    rows : ndarray of shape (n_rows,)
        The number that a spreadsheet would show beside each cell, for messages.
    notation : Notation
        What the file tells about its decimal mark.
    """

    def __init__(self, name: str, chunks: Sequence[Chunk], rows: Integers, notation: Notation) -> None:
        self.name = name
        self.rows = rows
        self._chunks = chunks
        self._notation = notation

    def chunks(self) -> Iterable[str]:
        """Return the cells as they were written, joined in chunks."""
        return [chunk.text for chunk in self._chunks]

    def cells(self) -> Iterator[str]:
        """Yield the cells as they were written."""
        return itertools.chain.from_iterable(chunk.split(JOINT) for chunk in self.chunks())

    @cached_property
    def spellings(self) -> tuple[list[str], Integers]:
        """The distinct cells, and each row's place among them."""
        places: defaultdict[str, int] = defaultdict(itertools.count().__next__)
        codes = np.fromiter(map(places.__getitem__, self.cells()), np.intp, len(self.rows))
        return list(places), codes

    @cached_property
    def labels(self) -> Labels:
        """The cells as categories."""
        return Labels.merging(*self.spellings)

    @cached_property
    def sample(self) -> list[str]:
        """Some cells that are not gaps, from all along the column."""
        spellings, codes = self.spellings
        filled = codes[~np.array([is_gap(spelling) for spelling in spellings])[codes]]
        return [spellings[code] for code in filled[:: len(filled) // _SAMPLE_SIZE + 1]]

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most cells, or most of many distinct ones, are numbers. An empty column is numeric."""
        if self._plain_numbers is not None:
            return True
        distinct = set(self.sample)
        numerals = set(filter(is_number, distinct))
        return (
            2 * sum(cell in numerals for cell in self.sample) > len(self.sample)
            or len(numerals) >= max(_MANY_NUMBERS, len(distinct) / 2)
            or not distinct
        )

    @cached_property
    def numbers(self) -> Floats:
        """The cells as float64, with NaN for gaps. Raises `CellError` at the first that is neither."""
        values = self._written_numbers() if self._plain_numbers is None else self._plain_numbers
        if (huge := np.abs(values) > _LARGEST).any():
            raise self.error(int(huge.argmax()), "is infinite, or too large to compute with")
        return values

    def error(self, position: int, problem: str) -> CellError:
        """Return the error that names one cell and its problem."""
        cell = next(itertools.islice(self.cells(), position, None)).strip()
        return CellError(f"column {quoted(self.name)}, row {self.rows[position]}: {quoted(cell)} {problem}")

    @cached_property
    def _plain_numbers(self) -> Floats | None:
        """The quick reading, which works where every cell is a bare number or a common gap."""
        decimal = self._notation.decimal
        foreign = {"_", ".", ","} - {decimal}  # Python reads 2024_01 as a number.
        parts = []
        for text, numbers in self._chunks:
            if any(character in text for character in foreign):
                return None
            if numbers is None:
                cells = text.replace(",", ".").split(JOINT)
                try:
                    numbers = np.array(list(map(_AS_NAN.get, cells, cells)), np.float64)
                except ValueError:
                    return None
            parts.append(numbers)
        return np.concatenate(parts)

    def _written_numbers(self) -> Floats:
        """Read each distinct cell under the decimal mark that makes sense of the most."""
        spellings, codes = self.spellings
        notation = self._notation
        first = notation.decimal or "."
        values = [read_number(cell, first) for cell in spellings]
        if not notation.stated:
            others = [read_number(cell, "," if first == "." else ".") for cell in spellings]
            if others.count(None) < values.count(None):
                values = others
            elif others.count(None) == 0:
                for code, (cell, value, other) in enumerate(zip(spellings, values, others, strict=True)):
                    if value != other and not is_gap(cell) and not notation.settles(cell):
                        low, high = sorted(f"{reading:.12g}" for reading in (value, other))
                        raise ValueError(
                            f"{self.error(int(np.argmax(codes == code)), f'could be {low} or {high}')}; "
                            "pass --decimal point or --decimal comma to name the file's decimal mark"
                        )
        if None in values:
            raise self.error(int(np.argmax(codes == values.index(None))), "is not a number")
        return np.array(values, np.float64)[codes]


class NumberColumn(Column):
    """A column that arrived as an array of numbers, with NaN or a mask for its gaps."""

    def __init__(self, name: str, values: NDArray[Any], rows: Integers) -> None:
        super().__init__(name, (), rows, Notation())
        self.values = values

    def chunks(self) -> Iterator[str]:
        """Yield the numbers in their shortest exact spelling."""
        for start in range(0, len(self.values), _CHUNK_ROWS):
            part = self.values[start : start + _CHUNK_ROWS]
            bare = np.ma.getdata(part)
            cells = list(map(str, bare if bare.dtype == np.float32 else bare.tolist()))
            for position in np.flatnonzero(np.ma.getmaskarray(part) | np.isnan(bare)):
                cells[position] = ""
            yield JOINT.join(cells)

    @cached_property
    def _plain_numbers(self) -> Floats:
        return np.ma.filled(self.values.astype(np.float64, copy=False), np.nan)


def column_of(name: str, values: NDArray[Any], rows: Integers) -> Column:
    """Return a column for an array of any type, in which None, NaN and masked entries are gaps."""
    if values.dtype.kind in "iuf":
        return NumberColumn(name, values, rows)
    parts = (values[start : start + _CHUNK_ROWS] for start in range(0, len(values), _CHUNK_ROWS))
    if values.dtype.kind in "mM":
        parts = (np.where(np.isnat(part), "", part.astype(str)) for part in parts)
    cells = (["" if cell is None else str(cell) for cell in part.tolist()] for part in parts)
    return Column(name, [Chunk(pack(part)) for part in cells], rows, Notation())
