"""DuckDB, set up to read local files only and to print nothing."""

import glob
from pathlib import Path

import duckdb


def connect(**settings: str | int) -> duckdb.DuckDBPyConnection:
    """Open an empty database in memory, which will not fetch extensions from the network."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False, **settings})
    database.execute("SET enable_progress_bar = false")
    return database


def exactly(path: Path) -> str:
    """Return the pattern that matches this file alone: DuckDB expands ``*`` and ``[]`` in paths."""
    return glob.escape(str(path.resolve()))
