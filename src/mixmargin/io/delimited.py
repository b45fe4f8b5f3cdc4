"""Reading CSV and its relatives, a stretch of lines at a time."""

import csv
import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from mixmargin.arrays import Integers
from mixmargin.io.layout import Layout, ReadOptions, Row, find_layout, is_blank
from mixmargin.prepare.columns import Chunk, Column, pack
from mixmargin.prepare.table import Table, column_names
from mixmargin.prepare.wording import counted, quoted

_STRETCH_CHARACTERS = 4_000_000
#: Below this size, or above this width, starting DuckDB takes longer than it saves.
_BULK_CHARACTERS = 3_000_000
_BULK_WIDTH = 300
#: Few enough cells to stay in the processor's cache while rows turn into columns.
_BLOCK_CELLS = 20_000
_LEAST_BLOCK_ROWS = 32
_OPEN_QUOTE = "check for a quotation mark that is not closed"


class _Block(NamedTuple):
    """Consecutive rows: their numbers, and a chunk for each column."""

    rows: Integers
    chunks: list[Chunk]


def read_delimited(
    head: Sequence[str], rest: Iterator[str], name: str, options: ReadOptions, batch_cells: float
) -> Iterator[Table]:
    """Yield the table in the lines of `head` and `rest`, in batches of about `batch_cells` cells."""
    layout = find_layout(head, options)
    if layout is None:
        if '"' in "".join(head[options.skip :]):
            raise ValueError(f"{name} has no readable row; {_OPEN_QUOTE}")
        return
    lines: Iterator[str] = itertools.chain(head, rest)
    deque(itertools.islice(layout.dialect.split(lines), layout.first_row), maxlen=0)
    if options.skip_last:
        lines = _without_last(lines, options.skip_last, layout.dialect.separator)
    stretch = _STRETCH_CHARACTERS * len(head) // sum(map(len, head)) + 1
    blocks: list[_Block] = []
    n_cells = 0
    for block in _blocks(lines, stretch, name, layout):
        if n_cells >= batch_cells:
            yield _table(name, layout, blocks)
            blocks, n_cells = [], 0
        blocks.append(block)
        n_cells += len(block.rows) * len(block.chunks)
    if blocks:
        yield _table(name, layout, blocks)


def _without_last(lines: Iterator[str], count: int, separator: str) -> Iterator[str]:
    """Yield the lines that come before the last `count` lines with something on them."""
    held: deque[list[str]] = deque([[]])
    for line in lines:
        if line.strip(f'{separator}" \t\r\n'):
            held.append([])
        held[-1].append(line)
        if len(held) > count:
            yield from held.popleft()


def _blocks(lines: Iterator[str], stretch_lines: int, name: str, layout: Layout) -> Iterator[_Block]:
    dialect, splitter, done = layout.dialect, None, layout.first_row
    suits_bulk = dialect.strict and not dialect.padded and len(layout.headings) <= _BULK_WIDTH
    with ExitStack() as stack:
        while stretch := list(itertools.islice(lines, stretch_lines)):
            if splitter is None and suits_bulk and sum(map(len, stretch)) >= _BULK_CHARACTERS:
                from mixmargin.io.bulk import BulkSplitter

                splitter = BulkSplitter(layout, stack)
            if splitter and (chunks := splitter.split(stretch)):
                yield _Block(np.arange(len(stretch)) + done + 1, chunks)
            else:
                # As many rows as lines: where a cell spans lines, this reads on beyond the stretch.
                rows = itertools.islice(dialect.split(itertools.chain(stretch, lines)), len(stretch))
                yield from _row_by_row(rows, done, name, len(layout.headings))
            done += len(stretch)


def _row_by_row(reader: Iterator[Row], done: int, name: str, width: int) -> Iterator[_Block]:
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
        if rows:
            yield _Block(numbers, [Chunk(pack(cells)) for cells in zip(*rows, strict=True)])


def _trimmed(row: Row, width: int, place: str) -> Row:
    if len(row) < width or not is_blank(row[width:]):
        raise ValueError(
            f"{place}: {counted(len(row), 'cell')} where the table has {width}, starting with "
            f"{quoted(row[0])}; fix the row, or pass --skip-last N if it is a footnote"
        )
    return row[:width]


def _table(name: str, layout: Layout, blocks: list[_Block]) -> Table:
    rows = np.concatenate([block.rows for block in blocks])
    names = column_names(layout.headings)
    columns = tuple(
        Column(label, [block.chunks[place] for block in blocks], rows, layout.notation)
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
