"""Reading a table from any of the supported kinds of file."""

import codecs
import io
import itertools
import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mixmargin.errors import NoRowsError
from mixmargin.io.delimited import read_delimited
from mixmargin.io.libsvm_data import is_libsvm, read_libsvm
from mixmargin.io.options import ReadOptions
from mixmargin.io.streams import PathLike, display_name, format_suffix, open_input
from mixmargin.io.totals import refuse_totals
from mixmargin.parameters import check_real
from mixmargin.prepare.table import Table

BATCH_CELLS = 1_000_000

_HEAD_LINES = 1000
_HEAD_CHARACTERS = 1_000_000
_STRETCH_CHARACTERS = 1_000_000
_PARQUET = b"PAR1"
_OTHER_FORMATS = {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".npy", ".npz", ".pdf", ".zst", ".7z"}


def read_table(path: PathLike, options: ReadOptions | None = None) -> Table:
    """Read a CSV, TSV, Parquet or LIBSVM file, compressed or not. The path ``-`` is standard input."""
    (table,) = read_batches(path, options, batch_cells=math.inf)
    return table


def as_table(data: Any, options: ReadOptions | None = None) -> Table:
    """Return a `Table` as it is, the table in a file, or one made of a data frame or arrays."""
    if isinstance(data, Table):
        return data
    return read_table(data, options) if isinstance(data, str | os.PathLike) else Table.from_columns(data)


def read_batches(
    path: PathLike, options: ReadOptions | None = None, *, batch_cells: float = BATCH_CELLS
) -> Iterator[Table]:
    """Yield a file's rows as tables of about `batch_cells` cells, holding only a few at a time."""
    check_real("batch_cells", batch_cells, above=0, allow_infinity=True)
    name, options = display_name(path), options or ReadOptions()
    if format_suffix(path) in _OTHER_FORMATS:
        raise ValueError(f"{name}: {format_suffix(path)} files are not read; save the table as CSV")
    is_empty = True
    with open_input(path) as stream:
        is_parquet = stream.peek(len(_PARQUET)).startswith(_PARQUET + b"\x15")
        if is_parquet or format_suffix(path) == ".parquet":
            _refuse_skipping(name, options)
            batches = _read_parquet(stream, path, batch_cells)
        else:
            batches = _read_text(stream, name, options, batch_cells)
        for batch in batches:
            is_empty = False
            yield batch
    if is_empty:
        raise NoRowsError(f"{name} has no rows of data")


def _refuse_skipping(name: str, options: ReadOptions) -> None:
    if options.skip or options.skip_last:
        raise ValueError(f"--skip and --skip-last apply to CSV and the like, which {name} is not")


def _read_parquet(stream: Any, path: PathLike, batch_cells: float) -> Iterator[Table]:
    from mixmargin.io.parquet import read_parquet

    if Path(path).suffix.lower() == ".parquet":
        yield from read_parquet(stream, display_name(path), batch_cells)
        return
    with tempfile.TemporaryFile() as copy:  # Parquet is read from its end, which a pipe cannot do.
        shutil.copyfileobj(stream, copy)
        yield from read_parquet(copy, display_name(path), batch_cells)


def _head(lines: Iterator[str]) -> list[str]:
    """Return the first lines, from which the format and the layout are worked out."""
    head: list[str] = []
    size = 0
    while len(head) < _HEAD_LINES and size < _HEAD_CHARACTERS and (line := next(lines, "")):
        head.append(line)
        size += len(line)
    return head


def _read_text(stream: Any, name: str, options: ReadOptions, batch_cells: float) -> Iterator[Table]:
    try:
        is_utf8 = codecs.lookup(options.encoding).name == "utf-8"
        lines = io.TextIOWrapper(stream, "utf-8-sig" if is_utf8 else options.encoding, newline="")
    except LookupError:
        raise ValueError(f"--encoding {options.encoding} is not a known text encoding") from None
    try:
        head = _head(lines)
        if is_libsvm(head):
            _refuse_skipping(name, options)
            yield from read_libsvm(itertools.chain(head, lines), name, batch_cells)
            return
        stretch = math.ceil(min(_STRETCH_CHARACTERS, batch_cells))
        rest = iter(lambda: lines.read(stretch) + lines.readline(), "")
        batches = read_delimited(head, rest, name, options, batch_cells)
        for batch, following in itertools.pairwise(itertools.chain(batches, [None])):
            assert batch is not None
            if following is None and options.skip_last is None:
                refuse_totals(batch)
            yield batch
    except UnicodeError:
        raise ValueError(
            f"{name} is not {options.encoding.upper()} text; pass its encoding, such as "
            "--encoding cp1252 (Excel on Windows) or --encoding utf-16"
        ) from None
    finally:
        if not stream.closed:
            lines.detach()
