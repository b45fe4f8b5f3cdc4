"""Reading Parquet files, in batches, through Arrow."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from mixmargin.arrays import Integers
from mixmargin.prepare.cells import pack
from mixmargin.prepare.columns import Column, NumberColumn, TextColumn
from mixmargin.prepare.table import Table, column_names


def read_parquet(stream: IO[bytes], name: str, batch_cells: float) -> Iterator[Table]:
    """Yield the table in a stream that can seek, in batches of about `batch_cells` cells."""
    try:
        file = parquet.ParquetFile(stream, pre_buffer=False)
        headings = tuple(file.schema_arrow.names)
        if not headings:
            return
        if math.isinf(batch_cells):
            batches = [file.read(use_threads=False)]
        else:
            parts = file.iter_batches(math.ceil(batch_cells / len(headings)), use_threads=False)
            batches = (pa.Table.from_batches([part]) for part in parts)  # type: ignore[assignment]
        done = 0
        for batch in filter(len, batches):
            batch.validate(full=True)
            rows = np.arange(len(batch)) + done + 1
            named = zip(column_names(headings), batch.columns, strict=True)
            yield Table(name, tuple(_column(label, values, rows) for label, values in named), headings)
            done += len(batch)
    except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{name} is not a readable Parquet file: {cause}") from None


def _column(name: str, values: Any, rows: Integers) -> Column:
    if pa.types.is_floating(values.type):
        return NumberColumn(name, values.to_numpy(), rows)
    if pa.types.is_integer(values.type):  # NaN for a gap would round the long ones.
        masked = np.ma.array(values.fill_null(0).to_numpy(), mask=values.is_null().to_numpy())
        return NumberColumn(name, masked, rows)
    if pa.types.is_timestamp(values.type):
        with suppress(pa.ArrowInvalid):  # Some have fractions of a second.
            values = values.cast(pa.timestamp("s", values.type.tz))
    try:
        return TextColumn(name, values.cast(pa.string()).fill_null("").chunks, rows)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # Lists, records and bytes.
        return TextColumn(
            name, [pack(["" if cell is None else str(cell) for cell in values.to_pylist()])], rows
        )
