"""One column of a table: its cells as they were written, and their reading as numbers or labels.

A column is typed only when somebody asks, so a column that a job does not use cannot stop it.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mixmargin.arrays import Floats, Integers
from mixmargin.prepare.cells import Cells, pack, plain_numbers, spelled
from mixmargin.prepare.labels import Labels
from mixmargin.prepare.numerals import Notation, is_gap, is_number, read_number
from mixmargin.prepare.wording import quoted

_CHUNK_ROWS = 65_536
_SAMPLE_SIZE = 500
_MANY_NUMBERS = 10
# Squares and sums of squares of anything larger overflow.
_LARGEST = 1e150


class CellError(ValueError):
    """A cell cannot be read as the number that its column calls for."""


class Column(ABC):
    """A named column of cells.

    Attributes
    ----------
    name : str
        Unique within its table.
    rows : ndarray of shape (n_rows,)
        The number that a spreadsheet would show beside each cell, for messages.
    notation : Notation
        What the file tells about its decimal mark.
    """

    def __init__(self, name: str, rows: Integers, notation: Notation | None = None) -> None:
        self.name = name
        self.rows = rows
        self.notation = notation or Notation()

    @property
    @abstractmethod
    def text(self) -> Cells:
        """The cells as they were written, in chunks."""

    @property
    @abstractmethod
    def plain_numbers(self) -> Floats | None:
        """The quick reading, which exists where every cell is a bare number or a gap."""

    def cell(self, position: int) -> str:
        """Return one cell as it was written."""
        return self.text[position].as_py()

    def cells(self) -> Iterator[str]:
        """Yield the cells as they were written."""
        return itertools.chain.from_iterable(chunk.to_pylist() for chunk in self.text.chunks)

    @cached_property
    def spellings(self) -> tuple[list[str], Integers]:
        """The distinct cells, and each row's place among them."""
        chunks = self.text.dictionary_encode().chunks  # They share one dictionary.
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in chunks], dtype=np.intp)
        return chunks[-1].dictionary.to_numpy(zero_copy_only=False).tolist(), codes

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
        if self.plain_numbers is not None:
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
        values = self._written_numbers() if self.plain_numbers is None else self.plain_numbers
        if (huge := np.abs(values) > _LARGEST).any():
            raise self.error(int(huge.argmax()), "is infinite, or too large to compute with")
        return values

    def error(self, position: int, problem: str) -> CellError:
        """Return the error that names one cell and its problem."""
        cell = self.cell(position).strip()
        return CellError(f"column {quoted(self.name)}, row {self.rows[position]}: {quoted(cell)} {problem}")

    def _written_numbers(self) -> Floats:
        """Read each distinct cell under the decimal mark that makes sense of the most."""
        spellings, codes = self.spellings
        notation = self.notation
        first = notation.decimal or "."
        values = [read_number(cell, first) for cell in spellings]
        is_read = None not in values and all(map(notation.settles, spellings))
        if not (notation.stated or is_read):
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


class TextColumn(Column):
    """A column that arrived as text."""

    def __init__(
        self, name: str, chunks: Sequence[Cells], rows: Integers, notation: Notation | None = None
    ) -> None:
        super().__init__(name, rows, notation)
        self._text = pa.chunked_array(chunks, pa.string())

    @property
    def text(self) -> Cells:
        """The cells as they were written, in chunks."""
        return self._text

    @cached_property
    def plain_numbers(self) -> Floats | None:
        """The quick reading, which exists where every cell is a bare number or a gap."""
        return plain_numbers(self._text, self.notation.decimal)


class NumberColumn(Column):
    """A column that arrived as an array of numbers, with NaN or a mask for its gaps."""

    def __init__(self, name: str, values: NDArray[Any], rows: Integers) -> None:
        super().__init__(name, rows)
        self._values = values

    @cached_property
    def text(self) -> Cells:
        """The numbers in their shortest exact spelling."""
        return pa.chunked_array(map(spelled, _parts(self._values)), pa.string())

    @cached_property
    def plain_numbers(self) -> Floats:
        """The numbers as float64."""
        return np.ma.filled(self._values.astype(np.float64, copy=False), np.nan)


def _parts(values: NDArray[Any]) -> Iterator[NDArray[Any]]:
    return (values[start : start + _CHUNK_ROWS] for start in range(0, len(values), _CHUNK_ROWS))


def column_of(name: str, values: NDArray[Any], rows: Integers) -> Column:
    """Return a column for an array of any type, in which None, NaN and masked entries are gaps."""
    if values.dtype.kind in "iuf":
        return NumberColumn(name, values, rows)
    parts = _parts(values)
    if values.dtype.kind in "mM":
        parts = (np.where(np.isnat(part), "", part.astype(str)) for part in parts)
    return TextColumn(name, [pack(list(map(_written, part.tolist()))) for part in parts], rows)


def _written(cell: object) -> str:
    return "" if cell is None or (isinstance(cell, float) and math.isnan(cell)) else str(cell)
