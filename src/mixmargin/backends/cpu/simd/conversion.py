"""Loads that change the precision or the layout of float32 and float64 rows on the way."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mixmargin.backends.cpu.simd.vector import REGISTER_BYTES, VectorType, as_vectors

#: The number of float64 values in a register.
DOUBLES = REGISTER_BYTES // 8
#: `transpose_block` moves this many rows by this many columns.
BLOCK = 8


def _pointer(context: Any, builder: ir.IRBuilder, kind: Any, array: Any, *indices: Any) -> Any:
    return cgutils.get_item_pointer(
        context, builder, kind, context.make_array(kind)(context, builder, array), indices
    )


def _read_doubles(builder: ir.IRBuilder, pointer: Any, dtype: Any, lanes: int) -> Any:
    stored = ir.VectorType(ir.DoubleType() if dtype == types.float64 else ir.FloatType(), lanes)
    values = builder.load(builder.bitcast(pointer, stored.as_pointer()), align=dtype.bitwidth // 8)
    return values if dtype == types.float64 else builder.fpext(values, ir.VectorType(ir.DoubleType(), lanes))


@intrinsic
def load_doubles(_: Any, X: Any, row: Any, column: Any) -> Any:
    """Return ``X[row, column : column + DOUBLES]`` in float64, whichever precision X has."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return _read_doubles(builder, _pointer(context, builder, X, *values), X.dtype, DOUBLES)

    return VectorType(types.float64, DOUBLES)(X, types.intp, types.intp), emit


def _transposed(builder: ir.IRBuilder, vectors: list[Any]) -> list[Any]:
    """Interleave the first half of the vectors with the second, once per bit of a lane's number."""
    half = BLOCK // 2
    picks = [
        ir.Constant(
            ir.VectorType(ir.IntType(32), BLOCK), [start + i // 2 + i % 2 * BLOCK for i in range(BLOCK)]
        )
        for start in (0, half)
    ]
    for _ in range(half.bit_length()):
        vectors = [
            builder.shuffle_vector(vectors[i], vectors[i + half], p) for i in range(half) for p in picks
        ]
    return vectors


@intrinsic
def transpose_block(
    _: Any, X: Any, rows: Any, lane: Any, column: Any, origin: Any, scale: Any, tile: Any
) -> Any:
    """Set ``tile[j, i] = (X[rows[i], j] - origin[j]) * scale`` for `BLOCK` values of i and of j.

    They start at `lane` and at `column`. The arithmetic is in float64, and the tile is float32.
    """

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        source, numbers, first_lane, first_column, offsets, factor, target = values
        singles = ir.VectorType(ir.FloatType(), BLOCK)
        shift = _read_doubles(
            builder, _pointer(context, builder, origin, offsets, first_column), origin.dtype, BLOCK
        )
        (factors,) = as_vectors(context, builder, VectorType(types.float64, BLOCK), [types.float64], [factor])
        block = []
        for i in range(BLOCK):
            row = builder.load(
                _pointer(context, builder, rows, numbers, builder.add(first_lane, first_lane.type(i)))
            )
            entries = _read_doubles(
                builder, _pointer(context, builder, X, source, row, first_column), X.dtype, BLOCK
            )
            block.append(builder.fptrunc(builder.fmul(builder.fsub(entries, shift), factors), singles))
        for j, vector in enumerate(_transposed(builder, block)):
            place = _pointer(
                context, builder, tile, target, builder.add(first_column, first_column.type(j)), first_lane
            )
            builder.store(vector, builder.bitcast(place, singles.as_pointer()), align=4)

    if rows.dtype != types.intp or tile.dtype != types.float32:
        return None
    return types.none(X, rows, types.intp, types.intp, origin, types.float64, tile), emit


@intrinsic
def transpose_doubles(_: Any, X: Any, row: Any, column: Any, strips: Any, strip: Any, lane: Any) -> Any:
    """Set ``strips[strip, column + j, lane + i] = X[row + i, column + j]`` for `BLOCK` values of i and j."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        source, first_row, first_column, target, number, first_lane = values
        rows = [builder.add(first_row, first_row.type(i)) for i in range(BLOCK)]
        places = [_pointer(context, builder, X, source, i, first_column) for i in rows]
        block = [_read_doubles(builder, place, X.dtype, BLOCK) for place in places]
        for j, vector in enumerate(_transposed(builder, block)):
            position = number, builder.add(first_column, first_column.type(j)), first_lane
            place = _pointer(context, builder, strips, target, *position)
            builder.store(vector, builder.bitcast(place, vector.type.as_pointer()), align=8)

    if strips.dtype != types.float64:
        return None
    return types.none(X, types.intp, types.intp, strips, types.intp, types.intp), emit


@intrinsic
def prefetch(_: Any, X: Any, row: Any, column: Any) -> Any:
    """Start to bring ``X[row, column]`` into the second-level cache. A wild index does no harm."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        address = builder.bitcast(_pointer(context, builder, X, *values), cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        read, keep_nearby, data = word(0), word(2), word(1)
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, read, keep_nearby, data])

    return types.none(X, types.intp, types.intp), emit
