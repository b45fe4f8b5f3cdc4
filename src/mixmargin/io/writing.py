"""Writing a table as CSV or TSV, with columns added to it."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from numpy.typing import NDArray

from mixmargin.io.streams import PathLike, format_suffix, open_output
from mixmargin.prepare.columns import JOINT, Column, NumberColumn, column_of
from mixmargin.prepare.labels import fold
from mixmargin.prepare.numerals import is_gap, is_number
from mixmargin.prepare.table import Table

# A cell that a spreadsheet might evaluate. Plain signed numbers are set aside here, for speed.
_SUSPECT = re.compile(rf"{JOINT}(?=[-+=@\s])(?![-+][\d.,]+{JOINT})(\s*[-+=@][^{JOINT}]+)")
_LINES_PER_WRITE = 4096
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
            rows: Iterator[Iterable[str]] = zip(*(_cells(c, separator, comma) for c in columns), strict=True)
            if number == 0:
                rows = itertools.chain([_escaped(JOINT.join(_header(table, added)), separator)], rows)
            while lines := list(map(separator.join, itertools.islice(rows, _LINES_PER_WRITE))):
                stream.write(("\n".join(lines) + "\n").encode())


def _header(table: Table, added: Iterable[str]) -> list[str]:
    """Name the added columns so that none hides a column of the table."""
    header = list(table.headings if any(table.headings) else table.names)
    taken = set(map(fold, header))
    for name in added:
        candidates = itertools.chain([name], (f"{name}_{copy}" for copy in itertools.count(2)))
        header.append(next(candidate for candidate in candidates if fold(candidate) not in taken))
    return [heading.replace(JOINT, "") for heading in header]


def _cells(column: Column, separator: str, comma: bool) -> Iterator[str]:
    chunks = column.chunks()
    if comma and isinstance(column, NumberColumn):
        chunks = (chunk.replace(".", ",") for chunk in chunks)
    return itertools.chain.from_iterable(_escaped(chunk, separator) for chunk in chunks)


def _escaped(chunk: str, separator: str) -> list[str]:
    """Return a chunk's cells as they stand in the file. Most chunks need no change, and no loop."""
    if any(sign in chunk for sign in "-+=@"):
        chunk = _SUSPECT.sub(_as_text, JOINT + chunk)[1:]
    cells = chunk.split(JOINT)
    # A semicolon is quoted in any file, since a spreadsheet in a European locale would split there.
    specials = f'{separator};"\r\n'
    if any(character in chunk for character in specials):
        needs_quotes = re.compile(f"[{specials}]").search
        return ['"' + cell.replace('"', '""') + '"' if needs_quotes(cell) else cell for cell in cells]
    return cells


def _as_text(match: re.Match[str]) -> str:
    return match[0] if is_number(match[1]) or is_gap(match[1]) else f"{JOINT}'{match[1]}"
