"""Explicit SIMD for Numba: a vector type, its arithmetic, and the decorator that compiles it.

Numba's cache notices edits to a function's own file alone. `compiled` adds the files of this folder to
that, and `compiled_with` any others that the function calls into.
"""

from mixmargin.backends.cpu.simd.compiler import compiled, compiled_with, inlined, keep_compact
from mixmargin.backends.cpu.simd.conversion import (
    BLOCK,
    DOUBLES,
    load_doubles,
    prefetch,
    transpose_block,
    transpose_doubles,
)
from mixmargin.backends.cpu.simd.elementary import LOG2_E, exp2, log
from mixmargin.backends.cpu.simd.memory import (
    CACHE_LINE,
    aligned_empty,
    item,
    load,
    load_wide,
    on_cache_line,
    store,
)
from mixmargin.backends.cpu.simd.operations import (
    bits,
    fma,
    lane_numbers,
    largest,
    lowest_bit,
    maximum,
    minimum,
    smallest,
    splat,
    sqrt,
    total,
    where,
)
from mixmargin.backends.cpu.simd.vector import REGISTER_BYTES, WIDE_BYTES, Vector

__all__ = [
    "BLOCK",
    "CACHE_LINE",
    "DOUBLES",
    "LOG2_E",
    "REGISTER_BYTES",
    "WIDE_BYTES",
    "Vector",
    "aligned_empty",
    "bits",
    "compiled",
    "compiled_with",
    "exp2",
    "fma",
    "inlined",
    "item",
    "keep_compact",
    "lane_numbers",
    "largest",
    "load",
    "load_doubles",
    "load_wide",
    "log",
    "lowest_bit",
    "maximum",
    "minimum",
    "on_cache_line",
    "prefetch",
    "smallest",
    "splat",
    "sqrt",
    "store",
    "total",
    "transpose_block",
    "transpose_doubles",
    "where",
]
