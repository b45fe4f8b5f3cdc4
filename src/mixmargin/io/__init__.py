"""Files: tables, model files, and LIBSVM's formats."""

from mixmargin.io.libsvm_models import save_libsvm
from mixmargin.io.models import load, save
from mixmargin.io.options import ReadOptions
from mixmargin.io.tables import read_batches, read_table
from mixmargin.io.writing import write_table

__all__ = ["ReadOptions", "load", "read_batches", "read_table", "save", "save_libsvm", "write_table"]
