"""Files: tables, model files, and LIBSVM's formats."""

from mixmargin.io.layout import ReadOptions
from mixmargin.io.tables import read_batches, read_table
from mixmargin.io.writing import write_table

__all__ = ["ReadOptions", "read_batches", "read_table", "write_table"]
