"""The quick way through a large text table: DuckDB splits its regular stretches and reads their numbers.

A stretch is regular when each line is one full row. Anything else, and so every error, is left to
Python's `csv` module, which is six times slower but can say which row it is on.
"""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from mixmargin.io.duck import connect, exactly
from mixmargin.io.layout import Layout
from mixmargin.prepare.columns import JOINT, Chunk
from mixmargin.prepare.numerals import NUMERIC_GAPS

_SOURCE = """read_csv($path, columns = $columns, delim = $separator, quote = $quote, escape = $quote,
    auto_detect = false, header = false, strict_mode = true, hive_partitioning = false)"""


class BulkSplitter:
    """Splits stretches of one table, until `stack` closes."""

    def __init__(self, layout: Layout, stack: ExitStack) -> None:
        self._file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "stretch.csv")
        # On one thread a query keeps the rows in order. The two queries then run side by side.
        self._text_database = stack.enter_context(connect(threads=1))
        self._number_database = stack.enter_context(connect(threads=1))
        self._helper = stack.enter_context(ThreadPoolExecutor(1))
        self._numeric = sorted(layout.numeric)
        cells = [f"coalesce(c{place}, '')" for place in range(len(layout.headings))]
        self._parameters = {
            "path": exactly(self._file),
            "columns": {f"c{place}": "VARCHAR" for place in range(len(cells))},
            "separator": layout.dialect.separator,
            "quote": '"' if layout.dialect.quoted else "",
        }
        is_blank = " AND ".join(f"regexp_full_match({cell}, '[\\s\\pZ]*')" for cell in cells[:3])
        joined = ", ".join(f"string_agg({cell}, chr(0))" for cell in cells)
        self._text_query = f"SELECT count(*) FILTER (NOT ({is_blank})), {joined} FROM {_SOURCE}"
        numbers = ", ".join(f"{_number(cells[p], layout.notation.decimal)} AS n{p}" for p in self._numeric)
        self._number_query = f"SELECT {numbers} FROM {_SOURCE}"

    def split(self, lines: Sequence[str]) -> list[Chunk] | None:
        """Return a chunk for each column, or None if the lines are not regular."""
        text = "".join(lines)
        if JOINT in text:
            return None
        self._file.write_bytes(text.encode())
        pending = self._helper.submit(self._numbers)
        try:
            n_rows, *texts = self._text_database.execute(self._text_query, self._parameters).fetchall()[0]
        except duckdb.Error:
            n_rows = None
        numbers = pending.result()
        if n_rows != len(lines):
            return None
        return [Chunk(text, numbers.get(place)) for place, text in enumerate(texts)]

    def _numbers(self) -> dict[int, Any]:
        """Return the columns in which every cell is a number or a gap."""
        if not self._numeric:
            return {}
        try:
            arrays = self._number_database.execute(self._number_query, self._parameters).fetchnumpy()
        except duckdb.Error:
            return {}
        columns = zip(self._numeric, arrays.values(), strict=True)
        return {place: np.asarray(values) for place, values in columns if not np.ma.is_masked(values)}


def _number(cell: str, decimal: str | None) -> str:
    """Return the SQL for a cell's value: NaN for a gap, and NULL for anything else but a number."""
    bare = f"replace({cell}, ',', '.')" if decimal == "," else cell
    gaps = ", ".join(f"'{gap}'" for gap in sorted(NUMERIC_GAPS))
    return f"coalesce(try_cast({bare} AS DOUBLE), if(lower(trim({cell})) IN ({gaps}), 'nan'::DOUBLE, NULL))"
