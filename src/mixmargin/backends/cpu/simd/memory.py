"""Moving vectors to and from C-ordered arrays.

A position is a flat offset or a tuple of indices. Nothing checks bounds or wraps negative indices:
arrays that vectors touch are padded to a whole number of them.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mixmargin.arrays import Floats
from mixmargin.backends.cpu.simd.compiler import compiled
from mixmargin.backends.cpu.simd.vector import REGISTER_BYTES, WIDE_BYTES, VectorType

CACHE_LINE = 64


def _is_c_ordered(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


def _address(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
    """Emit the address of ``array[position]``, the first two arguments."""
    array_type, position_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    if not isinstance(position_type, types.BaseTuple):
        return builder.gep(array.data, [context.cast(builder, values[1], position_type, types.intp)])
    indices = [
        context.cast(builder, index, kind, types.intp)
        for index, kind in zip(cgutils.unpack_tuple(builder, values[1]), position_type, strict=True)
    ]
    return cgutils.get_item_pointer(context, builder, array_type, array, indices)


def _loader(array: Any, position: Any, size: int) -> Any:
    if not _is_c_ordered(array) or not isinstance(array.dtype, types.Float):
        return None
    itemsize = array.dtype.bitwidth // 8
    vector = VectorType(array.dtype, size // itemsize)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        pointer = builder.bitcast(address, context.get_value_type(vector).as_pointer())
        return builder.load(pointer, align=itemsize)

    return vector(array, position), emit


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    """Return the ``REGISTER_BYTES // array.itemsize`` values from `position` on."""
    return _loader(array, position, REGISTER_BYTES)


@intrinsic
def load_wide(_: Any, array: Any, position: Any) -> Any:
    """Return the ``WIDE_BYTES // array.itemsize`` values from `position` on."""
    return _loader(array, position, WIDE_BYTES)


@intrinsic
def store(_: Any, array: Any, position: Any, vector: Any) -> Any:
    """Write a vector of either length from `position` on."""
    if not (_is_c_ordered(array) and array.mutable and getattr(vector, "dtype", None) == array.dtype):
        return None

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature, values), values[2].type.as_pointer())
        builder.store(values[2], pointer, align=array.dtype.bitwidth // 8)

    return types.none(array, position, vector), emit


@intrinsic
def item(_: Any, array: Any, position: Any) -> Any:
    """Return ``array[position]`` without the test for a negative index, which slows inner loops."""
    if not _is_c_ordered(array) or not isinstance(array.dtype, types.Number):
        return None

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values))

    return array.dtype(array, position), emit


@compiled
def on_cache_line(spare: Floats, size: int) -> Floats:
    """Return so many of the entries, from the first that starts a cache line. Up to 15 are passed over."""
    start = -np.int64(spare.ctypes.data) % CACHE_LINE // spare.itemsize
    return spare[start : start + size]


@compiled
def aligned_empty(size: int, dtype: Any) -> Floats:
    """Return a flat array that starts on a cache line, so that no vector in it straddles two."""
    return on_cache_line(np.empty(size + CACHE_LINE // 4, dtype), size)
