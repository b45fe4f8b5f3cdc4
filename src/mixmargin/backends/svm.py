"""The passes that the SVM solvers use."""

from mixmargin.backends.cpu.memory import available_bytes
from mixmargin.backends.cpu.svm.coordinates import Coordinates
from mixmargin.backends.cpu.svm.design import Design, centred_design
from mixmargin.backends.cpu.svm.gap import find_doubtful, gap_terms, settle, term_sizes
from mixmargin.backends.cpu.svm.grams import StoredGram, Tables
from mixmargin.backends.cpu.svm.held import HeldGram, padded_block
from mixmargin.backends.cpu.svm.interior import interior_point
from mixmargin.backends.cpu.svm.pivoting import pivot
from mixmargin.backends.cpu.svm.proximal import Clipping
from mixmargin.backends.cpu.svm.selection import accept, most_violating, nearest_to_margin, survey
from mixmargin.backends.cpu.svm.smo import BLOCK_MULTIPLE, smo, smo_ladder
from mixmargin.backends.cpu.threads import spans
from mixmargin.backends.gram import Gram
from mixmargin.backends.variables import Survey, Variables

__all__ = [
    "BLOCK_MULTIPLE",
    "Clipping",
    "Coordinates",
    "Design",
    "Gram",
    "HeldGram",
    "StoredGram",
    "Survey",
    "Tables",
    "Variables",
    "accept",
    "available_bytes",
    "centred_design",
    "find_doubtful",
    "gap_terms",
    "interior_point",
    "most_violating",
    "nearest_to_margin",
    "padded_block",
    "pivot",
    "settle",
    "smo",
    "smo_ladder",
    "spans",
    "survey",
    "term_sizes",
]
