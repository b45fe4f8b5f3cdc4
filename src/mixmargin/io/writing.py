"""Writing a table as CSV or TSV, with columns added to it."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mixmargin.io.streams import PathLike, format_suffix, open_output
from mixmargin.prepare.cells import Cells, may_hold, pack
from mixmargin.prepare.columns import Column, NumberColumn, column_of
from mixmargin.prepare.labels import fold
from mixmargin.prepare.numerals import is_gap, is_number
from mixmargin.prepare.table import Table

#: A spreadsheet might evaluate a cell that starts with one of these.
_FORMULA_SIGNS = "-+=@"
_CELLS_PER_WRITE = 200_000
_LEAST_ROWS_PER_WRITE = 256
_NOT_TEXT = {".parquet", ".xlsx", ".xls", ".ods", ".json", ".zip", ".zst"}


def check_table_path(path: PathLike) -> None:
    """Refuse a file name that promises a format which is not written."""
    if format_suffix(path) in _NOT_TEXT:
        raise ValueError(f"{path}: tables are written as text; name the output .csv or .tsv")


def write_table(path: PathLike, batches: Iterable[tuple[Table, Mapping[str, NDArray[Any]]]]) -> None:
    """Write batches of a table, each with its added columns, atomically. The path ``-`` is standard output.

    Cells pass through as they were written, except that one which a spreadsheet would run as a
    formula gets an apostrophe in front. A table with decimal commas is written with semicolons.
    """
    check_table_path(path)
    with open_output(path, compress=True) as stream:
        for number, (table, added) in enumerate(batches):
            comma = table.notation.decimal == ","
            separator = "\t" if format_suffix(path) in (".tsv", ".tab") else ";" if comma else ","
            columns = [*table.columns, *(column_of(name, added[name], table.rows) for name in added)]
            if number == 0:
                header = _quoted(_inert(pack(_header(table, added))), separator)
                stream.write((separator.join(header.to_pylist()) + "\n").encode())
            _write_rows(stream, [_cells(column, separator, comma) for column in columns], separator)


def _header(table: Table, added: Collection[str]) -> list[str]:
    """Name the added columns so that none hides another, or a column of the table."""
    header = list(table.headings if any(table.headings) else table.names)
    own, taken = set(map(fold, header)), set(map(fold, [*header, *added]))
    for name in added:
        copies = (f"{name}_{copy}" for copy in itertools.count(2))
        header.append(next(copy for copy in copies if fold(copy) not in taken) if fold(name) in own else name)
        taken.add(fold(header[-1]))
    return header


def _write_rows(stream: IO[bytes], columns: Sequence[Cells], separator: str) -> None:
    step = max(_CELLS_PER_WRITE // len(columns), _LEAST_ROWS_PER_WRITE)
    for part in pa.table(columns, [""] * len(columns)).to_batches(step):
        lines = pc.binary_join_element_wise(*part.columns, separator)
        if len(lines):
            stream.write(
                pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()
            )
            stream.write(b"\n")


def _cells(column: Column, separator: str, comma: bool) -> Cells:
    """Return a column's cells as they stand in the file. Most columns need no change."""
    cells = column.text
    if comma and isinstance(column, NumberColumn):
        cells = pc.replace_substring(cells, ".", ",")
    if may_hold(cells, _FORMULA_SIGNS) and column.plain_numbers is None:
        cells = pa.chunked_array(map(_inert, cells.chunks), pa.string())
    return _quoted(cells, separator)


def _inert(cells: Cells) -> Cells:
    """Put an apostrophe before each cell that a spreadsheet would run as a formula."""
    suspect = pc.match_substring_regex(pc.utf8_ltrim_whitespace(cells), f"(?s)^[{_FORMULA_SIGNS}].")
    safe = [
        cell if is_number(cell) or is_gap(cell) else f"'{cell}" for cell in cells.filter(suspect).to_pylist()
    ]
    return pc.replace_with_mask(cells, suspect, pack(safe)) if safe else cells


def _quoted(cells: Cells, separator: str) -> Cells:
    # A semicolon is quoted in any file, since a spreadsheet in a European locale would split there.
    specials = f'{separator};"\r\n'
    if not may_hold(cells, specials):
        return cells
    enclosed = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, f"[{specials}]"), enclosed, cells)
