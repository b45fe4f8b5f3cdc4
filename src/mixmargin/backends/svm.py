"""The passes that the SVM solvers use."""

from mixmargin.backends.cpu.svm.cache import RowCache, is_wide
from mixmargin.backends.cpu.svm.coordinates import Coordinates
from mixmargin.backends.cpu.svm.gap import Standard, measure_gaps
from mixmargin.backends.cpu.svm.held import HeldGram, padded_block
from mixmargin.backends.cpu.svm.interior import interior_point
from mixmargin.backends.cpu.svm.pivoting import pivot
from mixmargin.backends.cpu.svm.proximal import Clipping
from mixmargin.backends.cpu.svm.rounding import find_doubtful, settle, term_sizes
from mixmargin.backends.cpu.svm.selection import accept, most_violating, nearest_to_margin, survey
from mixmargin.backends.cpu.svm.stacks import HeldStack
from mixmargin.backends.cpu.svm.stored import StoredGram
from mixmargin.backends.cpu.threads import spans
from mixmargin.backends.design import Design
from mixmargin.backends.formulas import PROFILE_COST
from mixmargin.backends.gram import LONGEST_SUM, Gram, Held, Lists, ResidentGram, Tables
from mixmargin.backends.kinds import in_memory, is_shared
from mixmargin.backends.scheduling import require_room, whole_table
from mixmargin.backends.tables import centred_design, entry_variance, open_tables, place_rows, project
from mixmargin.backends.variables import Assessment, Figure, Survey, Variables
from mixmargin.memory import available_bytes

__all__ = [
    "LONGEST_SUM",
    "PROFILE_COST",
    "Assessment",
    "Clipping",
    "Coordinates",
    "Design",
    "Figure",
    "Gram",
    "Held",
    "HeldGram",
    "HeldStack",
    "Lists",
    "ResidentGram",
    "RowCache",
    "Standard",
    "StoredGram",
    "Survey",
    "Tables",
    "Variables",
    "accept",
    "available_bytes",
    "centred_design",
    "entry_variance",
    "find_doubtful",
    "in_memory",
    "interior_point",
    "is_shared",
    "is_wide",
    "measure_gaps",
    "most_violating",
    "nearest_to_margin",
    "open_tables",
    "padded_block",
    "pivot",
    "place_rows",
    "project",
    "require_room",
    "settle",
    "spans",
    "survey",
    "term_sizes",
    "whole_table",
]
