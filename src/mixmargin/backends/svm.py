"""The passes that the SVM solvers use."""

from mixmargin.backends.cpu.memory import available_bytes
from mixmargin.backends.cpu.svm.gap import best_intercept, gap_terms
from mixmargin.backends.cpu.svm.grams import StoredGram, Tables
from mixmargin.backends.cpu.svm.linear import Design, line_minimum, project
from mixmargin.backends.cpu.svm.pivoting import pivot
from mixmargin.backends.cpu.svm.selection import extremes, most_violating
from mixmargin.backends.cpu.svm.smo import BLOCK_MULTIPLE, smo
from mixmargin.backends.cpu.threads import spans
from mixmargin.backends.gram import Gram

__all__ = [
    "BLOCK_MULTIPLE",
    "Design",
    "Gram",
    "StoredGram",
    "Tables",
    "available_bytes",
    "best_intercept",
    "extremes",
    "gap_terms",
    "line_minimum",
    "most_violating",
    "pivot",
    "project",
    "smo",
    "spans",
]
