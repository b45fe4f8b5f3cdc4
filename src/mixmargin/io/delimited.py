"""Reading CSV and its relatives, a stretch of lines at a time.

Arrow splits a stretch in which every row is full and well quoted. Any other, and so every error, is
left to Python's `csv` module, which is ten times slower but can say which row it is on.
"""

import csv
import io
import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mixmargin.arrays import Integers
from mixmargin.backends import open_device
from mixmargin.errors import NoRowsError
from mixmargin.io.dialect import Dialect, Row, is_blank
from mixmargin.io.layout import Layout, find_layout
from mixmargin.io.options import ReadOptions
from mixmargin.prepare.cells import Cells, pack
from mixmargin.prepare.columns import TextColumn
from mixmargin.prepare.numerals import is_number
from mixmargin.prepare.table import Table, column_names
from mixmargin.prepare.wording import counted, quoted

#: Few enough cells to stay in the processor's cache while rows turn into columns.
_BLOCK_CELLS = 20_000
_LEAST_BLOCK_ROWS = 32
_STRETCHES_AT_ONCE = 8
_OPEN_QUOTE = "check for a quotation mark that is not closed"


class _Block(NamedTuple):
    """Consecutive rows: each column's cells, the rows' numbers, and that of the last row read."""

    columns: list[Cells]
    rows: Integers
    end: int


def read_delimited(
    head: Sequence[str], rest: Iterator[str], name: str, options: ReadOptions, batch_cells: float
) -> Iterator[Table]:
    """Yield the table in the lines `head` and the stretches `rest`, in batches of about `batch_cells`."""
    layout = find_layout(head, options)
    if layout is None:
        if '"' in "".join(head[options.skip :]):
            raise ValueError(f"{name} has no readable row; {_OPEN_QUOTE}")
        return
    lines = iter(head)
    deque(itertools.islice(layout.dialect.split(lines), layout.first_row), maxlen=0)
    stretches: Iterator[str] = itertools.chain(["".join(lines) + next(rest, "")], rest)
    if options.skip_last:
        stretches = _without_last(stretches, options.skip_last, layout.dialect.separator)
    blocks: list[_Block] = []
    n_cells = 0
    for block in _blocks(stretches, name, layout):
        if not len(block.rows):
            continue
        if n_cells >= batch_cells:
            yield _table(name, layout, blocks)
            blocks, n_cells = [], 0
        blocks.append(block)
        n_cells += len(block.rows) * len(block.columns)
    if blocks:
        yield _table(name, layout, blocks)
    elif options.header is None and any(map(is_number, layout.headings)):
        raise NoRowsError(f"{name} has no rows of data; pass --no-header if its only row is one")


def _lines(stretch: str) -> list[str]:
    """Split text at line ends of any kind, and at no other of the characters that `splitlines` takes."""
    return io.StringIO(stretch, newline="").readlines()


def _without_last(stretches: Iterator[str], count: int, separator: str) -> Iterator[str]:
    """Yield the text that comes before the last `count` lines with something on them."""
    held = ""
    for stretch in stretches:
        lines = _lines(held + stretch)
        filled = (n for n in reversed(range(len(lines))) if lines[n].strip(f'{separator}" \t\r\n'))
        end = next(itertools.islice(filled, count - 1, None), 0)
        held = "".join(lines[end:])
        yield "".join(lines[:end])


def _blocks(stretches: Iterator[str], name: str, layout: Layout) -> Iterator[_Block]:
    dialect, width, done = layout.dialect, len(layout.headings), layout.first_row
    attempts = _attempts(filter(None, stretches), dialect, width)
    for stretch, whole in attempts:
        if whole:
            yield _Block(whole.columns, whole.rows + done, done := done + whole.end)
            continue
        for block in _row_by_row(_rows(stretch, (more for more, _ in attempts), dialect), name, width, done):
            done = block.end
            yield block


def _attempts(stretches: Iterator[str], dialect: Dialect, width: int) -> Iterator[tuple[str, _Block | None]]:
    """Yield each stretch with what Arrow makes of it, having split several side by side."""
    while some := list(itertools.islice(stretches, _STRETCHES_AT_ONCE)):
        with open_device("cpu", None) as team:
            blocks = team.map(lambda stretch: _at_once(stretch, dialect, width), some)
        yield from zip(some, blocks, strict=True)


def _at_once(stretch: str, dialect: Dialect, width: int) -> _Block | None:
    """Return the rows that are not blank, counted from 1, or None unless Arrow reads them as `csv` would."""
    if dialect.padded and any(f"{end} " in f"\n{stretch}" for end in f"{dialect.separator}\r\n"):
        return None
    if not dialect.separator.isascii() or "\0" in stretch or stretch[0] == "\ufeff":
        return None
    text, has_quotes = stretch.encode(), dialect.quoted and '"' in stretch
    if has_quotes and not _is_well_quoted(text, dialect.separator):
        return None
    names = list(map(str, range(width)))
    try:
        table = pa.csv.read_csv(
            pa.py_buffer(text),
            pa.csv.ReadOptions(column_names=names, block_size=len(text) + 1, use_threads=False),
            pa.csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char=has_quotes and '"',
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    blank = np.ones(len(table), bool)
    for cells in table.itercolumns():
        if not blank.any():
            break
        blank &= pc.utf8_is_space(cells).to_numpy() | (pc.binary_length(cells).to_numpy() == 0)
    columns = (table.filter(~blank) if blank.any() else table).columns
    whole = [cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks() for cells in columns]
    return _Block(whole, np.flatnonzero(~blank) + 1, len(table))


def _is_well_quoted(text: bytes, separator: str) -> bool:
    """Tell whether each cell that opens with a quotation mark ends with one. Arrow does not mind if not."""
    ends = rf"\x{ord(separator):02x}\r\n"
    cell = f'(?:"(?:[^"]|"")*"|[^"{ends}][^{ends}]*|)'
    return pc.match_substring_regex(pa.scalar(text), rf"\A(?:{cell}[{ends}])*{cell}\z").as_py()


def _rows(stretch: str, following: Iterator[str], dialect: Dialect) -> Iterator[Row]:
    """Yield a stretch's rows, and also those of the next where a cell runs on into it."""
    pending = deque(_lines(stretch))

    def lines() -> Iterator[str]:
        for more in itertools.chain([""], following):
            pending.extend(_lines(more))
            while pending:
                yield pending.popleft()

    for row in dialect.split(lines()):
        yield row
        if not pending:
            return


def _row_by_row(reader: Iterator[Row], name: str, width: int, done: int) -> Iterator[_Block]:
    """Yield the rows that are not blank, refusing any that has the wrong length."""
    while True:
        rows: list[Row] = []
        try:
            rows.extend(itertools.islice(reader, max(_BLOCK_CELLS // width, _LEAST_BLOCK_ROWS)))
        except csv.Error as error:
            raise ValueError(f"{name}, row {done + len(rows) + 1}: {error}; {_OPEN_QUOTE}") from None
        if not rows:
            return
        numbers = np.arange(len(rows)) + done + 1
        done += len(rows)
        if not all(row and row[0].strip() for row in rows):
            filled = [not is_blank(row) for row in rows]
            numbers, rows = numbers[filled], list(itertools.compress(rows, filled))
        if set(map(len, rows)) - {width}:
            rows = [_trimmed(row, width, f"{name}, row {n}") for n, row in zip(numbers, rows, strict=True)]
        yield _Block([pack(cells) for cells in zip(*rows, strict=True)], numbers, done)


def _trimmed(row: Row, width: int, place: str) -> Row:
    if len(row) < width or not is_blank(row[width:]):
        raise ValueError(
            f"{place}: {counted(len(row), 'cell')} where the table has {width}, starting with "
            f"{quoted(row[0])}; fix the row, or leave out titles with --skip N and footnotes with "
            "--skip-last N"
        )
    return row[:width]


def _table(name: str, layout: Layout, blocks: list[_Block]) -> Table:
    rows = np.concatenate([block.rows for block in blocks])
    names = column_names(layout.headings)
    columns = tuple(
        TextColumn(label, [block.columns[place] for block in blocks], rows, layout.notation)
        for place, label in enumerate(names)
    )
    notes = []
    if layout.title_rows:
        notes.append(f"Passed over {counted(layout.title_rows, 'row')} above the table.")
    if not any(layout.headings):
        notes.append(f"No header was found, so the columns are called {names[0]} to {names[-1]}.")
    if layout.notation.decimal == ",":
        notes.append("Numbers were read with a decimal comma.")
    return Table(name, columns, layout.headings, tuple(notes), layout.notation)
