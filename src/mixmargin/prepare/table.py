"""A table in memory: named columns of equal length."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixmargin.arrays import Integers, Matrix, used_columns
from mixmargin.backends.kinds import is_dask
from mixmargin.prepare.columns import Column, NumberColumn, column_of
from mixmargin.prepare.labels import fold
from mixmargin.prepare.numerals import Notation
from mixmargin.prepare.wording import listed, quoted


def column_names(headings: Sequence[str]) -> list[str]:
    """Return distinct names for a header's cells: ``column3`` for a blank, ``x_2`` for a second x."""
    names: dict[str, None] = {}
    copies: Counter[str] = Counter()
    for position, heading in enumerate(headings, 1):
        name = stem = " ".join(heading.split()) or f"column{position}"
        while name in names:
            copies[stem] += 1
            name = f"{stem}_{copies[stem] + 1}"
        names[name] = None
    return list(names)


def _as_array(values: Any) -> NDArray[Any]:
    array = np.asanyarray(values)
    # A data frame turns whole numbers into floats to mark their gaps, which would spell 1 as 1.0.
    if array.dtype.kind == "f" and str(getattr(values, "dtype", "")).lower().startswith(("int", "uint")):
        return np.ma.array(values.to_list(), mask=np.isnan(array), dtype=object)
    return array


@dataclass(frozen=True, eq=False)
class Table:
    """Columns by name, with what a writer needs to pass them on unchanged.

    Attributes
    ----------
    name : str
        The file's name, for messages.
    columns : tuple of Column
    headings : tuple of str
        The header's cells as they were written; blank where there were none.
    notes : tuple of str
        What the reader decided, in sentences.
    notation : Notation
    sparse : CSR matrix or None
        The features of a LIBSVM file. Its column j is feature j, which `column` finds as ``"j"``.
    """

    name: str
    columns: tuple[Column, ...]
    headings: tuple[str, ...]
    notes: tuple[str, ...] = ()
    notation: Notation = field(default_factory=Notation)
    sparse: Matrix | None = None

    @classmethod
    def from_columns(cls, data: Any, name: str = "the table", first_row: int = 1) -> "Table":
        """Make a table of a pandas or Polars data frame, a mapping of names to arrays, or a 2-D array."""
        data = data.compute() if is_dask(data) else data  # Each reading may give its rows another order.
        if hasattr(data, "items"):
            pairs = list(data.items())
        elif hasattr(data, "columns"):  # Those of an Arrow table are its values, not their names.
            pairs = [(heading, data[heading]) for heading in getattr(data, "column_names", data.columns)]
        elif (array := np.asarray(data)).ndim == 2:
            pairs = [("", values) for values in array.T]
        else:
            raise ValueError(
                "a table is a file's path, a data frame, a mapping of columns or a dense 2-D array, "
                f"which this {type(data).__name__} is not"
            )
        arrays = [_as_array(values) for _, values in pairs]
        if len({array.shape for array in arrays}) != 1 or arrays[0].ndim != 1 or not len(arrays[0]):
            raise ValueError(f"{name} needs at least one row, and columns of one length")
        headings = tuple(str(heading) for heading, _ in pairs)
        rows = np.arange(len(arrays[0])) + first_row
        named = zip(column_names(headings), arrays, strict=True)
        return cls(name, tuple(column_of(label, array, rows) for label, array in named), headings)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def rows(self) -> Integers:
        """Each row's number as a spreadsheet shows it, counting the header and blank rows."""
        return self.columns[0].rows

    @property
    def names(self) -> list[str]:
        """The columns' names, apart from the features in `sparse`."""
        return [column.name for column in self.columns]

    def find(self, name: str) -> Column | None:
        """Return the column of that name, in any letter case, or None."""
        found = self._by_name.get(name) or self._by_name.get(fold(name))
        if found is None and self.sparse is not None and name.isdecimal():
            found = self._by_name[name] = self._feature(int(name))
        return found

    def column(self, name: str) -> Column:
        """Return the column of that name, or else at that position: 1 is the first, -1 the last."""
        if found := self.find(name):
            return found
        if re.fullmatch(r"-?[1-9]\d{0,8}", name) and abs(position := int(name)) <= len(self.columns):
            return self.columns[position - 1 if position > 0 else position]
        raise self.lacks([name])

    def select(self, names: Iterable[str | int]) -> list[Column]:
        """Return the `column` for each name or position. A name may also be a list of them, with commas."""
        given = map(str, [names] if isinstance(names, str | int) else names)
        parts = (part for name in given for part in ([name] if self.find(name) else name.split(",")))
        return [self.column(part.strip()) for part in parts]

    def lacks(self, names: Sequence[str]) -> ValueError:
        """Return the error for columns that are not here."""
        hint = "" if any(self.headings) else " (no header was found; pass --header if the first row is one)"
        absent = listed(map(quoted, names))
        return ValueError(f"{self.name} has no column {absent}; its columns are {listed(self.names)}{hint}")

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        folded = {fold(column.name): column for column in reversed(self.columns)}
        return folded | {column.name: column for column in self.columns}

    @cached_property
    def _features(self) -> tuple[Integers, Matrix]:
        numbers, columns = used_columns(self.sparse)
        return numbers, columns.tocsc()

    def _feature(self, index: int) -> Column:
        numbers, columns = self._features
        found = np.flatnonzero(numbers == index)
        values = columns[:, found].toarray().ravel() if len(found) else np.zeros(len(self))
        return NumberColumn(str(index), values, self.rows)
