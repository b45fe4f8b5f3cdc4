"""Cells of text in Arrow's arrays, and their conversion to and from numbers without a loop in Python.

A Python string per cell would take eight times the file's size, and ten times as long to read or write.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mixmargin.arrays import Floats
from mixmargin.backends import open_device
from mixmargin.prepare.numerals import NUMERIC_GAPS

#: An Arrow array of strings without nulls, whole or in chunks. Arrow has no annotations to say so.
Cells: TypeAlias = Any

#: A column of words fails on its first cells, and Arrow would go on to word an error for each.
_TRIAL_CELLS = 100
#: A thread converts this many cells at a time.
_PART_CELLS = 50_000
#: Between these magnitudes Arrow spells a float as Python does, but for the final ".0".
_POSITIONAL = (1e-4, 1e10)


def pack(cells: Iterable[str]) -> Cells:
    """Return strings as an array, without the NUL padding that fixed-width exports leave in them."""
    packed = pa.array(cells, pa.string())
    return pc.replace_substring(packed, "\0", "") if may_hold(packed, "\0") else packed


def may_hold(cells: Cells, characters: str) -> bool:
    """Search the memory behind the cells for any of some ASCII characters, at the speed of a copy."""
    chunks = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
    memories = (bytes(chunk.buffers()[2] or b"") for chunk in chunks)
    return any(code in memory for memory in memories for code in characters.encode())


def plain_numbers(cells: Cells, decimal: str | None) -> Floats | None:
    """Return the cells' values, with NaN for gaps, or None unless all are bare numbers or gaps."""
    if decimal != "." and may_hold(cells, "."):
        return None
    try:
        if len(cells) > _TRIAL_CELLS:
            _cast(cells[:_TRIAL_CELLS], decimal)
        parts = [cells[start : start + _PART_CELLS] for start in range(0, len(cells), _PART_CELLS)]
        with open_device("cpu", None) as team:
            return np.concatenate(team.map(lambda part: _cast(part, decimal).to_numpy(), parts))
    except pa.ArrowInvalid:
        return None


def _cast(cells: Cells, decimal: str | None) -> Any:
    if decimal == ",":
        cells = pc.replace_substring(cells, ",", ".")
    try:
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        bare = pc.ascii_lower(pc.ascii_trim_whitespace(cells))
        return pc.if_else(pc.is_in(bare, pa.array(NUMERIC_GAPS)), "nan", bare).cast(pa.float64())


def spelled(values: NDArray[Any]) -> Cells:
    """Return numbers in their shortest exact spelling, and NaN and masked entries as empty cells."""
    bare = np.ma.getdata(values)
    is_float = bare.dtype.kind == "f"
    bare = bare.astype(np.float64 if is_float and bare.itemsize != 4 else bare.dtype.type, copy=False)
    gaps = np.ma.getmaskarray(values) | np.isnan(bare)
    cells = pa.array(bare, mask=gaps).cast(pa.string())
    if is_float:
        if (whole := bare == np.trunc(bare)).any():
            cells = pc.binary_join_element_wise(cells, pc.if_else(whole, ".0", ""), "")
        size = np.abs(bare)
        if (far := ~gaps & (size > 0) & ((size < _POSITIONAL[0]) | (size >= _POSITIONAL[1]))).any():
            cells = pc.replace_with_mask(cells, pa.array(far), pa.array(list(map(str, bare[far]))))
    return cells.fill_null("")
