"""Reading Parquet files, in batches, through DuckDB."""

import math
from collections.abc import Iterator
from pathlib import Path

import duckdb

from mixmargin.io.duck import connect, exactly
from mixmargin.prepare.table import Table

_NUMBER_TYPES = {"FLOAT", "DOUBLE"} | {
    sign + size for sign in ("", "U") for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
}
_SOURCE = "read_parquet($path, hive_partitioning = false)"


def read_parquet(path: Path, name: str, batch_cells: float) -> Iterator[Table]:
    """Yield a Parquet file's table, in batches of about `batch_cells` cells."""
    source = {"path": exactly(path)}
    try:
        with connect() as database:
            schema = database.execute(f"DESCRIBE SELECT * FROM {_SOURCE}", source).fetchall()
            n_rows = database.execute(f"SELECT count(*) FROM {_SOURCE}", source).fetchall()[0][0]
            # Columns go by position, so that no name from the file enters a query.
            selection = ", ".join(
                f"#{place}{'' if kind in _NUMBER_TYPES else '::VARCHAR'} AS c{place}"
                for place, (_, kind, *_) in enumerate(schema, 1)
            )
            step = max(1, math.ceil(min(n_rows, batch_cells / len(schema))))
            for start in range(0, n_rows, step):
                query = f"SELECT {selection} FROM {_SOURCE} LIMIT {step} OFFSET {start}"
                arrays = database.execute(query, source).fetchnumpy().values()
                columns = {entry[0]: array for entry, array in zip(schema, arrays, strict=True)}
                yield Table.from_columns(columns, name, first_row=start + 1)
    except duckdb.Error as error:
        raise ValueError(f"{name} is not a readable Parquet file: {str(error).splitlines()[0]}") from None
