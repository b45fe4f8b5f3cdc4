"""Functions of vectors that have no Python operator. Any but one operand may be a scalar."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mixmargin.backends.cpu.simd.vector import MaskType, VectorType, as_vectors, call_llvm, common_vector


def lanewise(emit: Callable[..., Any], *operands: Any) -> Any:
    """Return Numba's signature and code generator for ``emit(builder, *vectors)``."""
    vector = common_vector(*operands)
    if vector is None:
        return None

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return emit(builder, *as_vectors(context, builder, vector, signature.args, values))

    return vector(*operands), generate


def emit_maximum(builder: ir.IRBuilder, a: Any, b: Any) -> Any:
    """Emit the comparison that x86 does in one instruction: the result is `b` if either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _emit_minimum(builder: ir.IRBuilder, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    """Return a vector of the type of `like`, with `value` in every lane."""
    return lanewise(lambda _, __, copies: copies, like, value)


@intrinsic
def lane_numbers(_: Any, like: Any) -> Any:
    """Return 0, 1, 2, ... as a vector of the type of `like`."""
    return lanewise(lambda _, v: ir.Constant(v.type, [float(i) for i in range(v.type.count)]), like)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return ``a * b + c``, in one instruction where the processor has it."""
    return lanewise(lambda builder, *vectors: call_llvm(builder, "fmuladd", *vectors), a, b, c)


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    """Return each lane's square root."""
    return lanewise(lambda builder, vector: call_llvm(builder, "sqrt", vector), a)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the larger of each pair of lanes, or `b` where either is NaN."""
    return lanewise(emit_maximum, a, b)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """Return the smaller of each pair of lanes, or `b` where either is NaN."""
    return lanewise(_emit_minimum, a, b)


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """Return `a` in the lanes where `mask` holds, and `b` in the others."""
    vector = common_vector(a, b)
    if vector is None or mask != MaskType(vector.lanes):
        return None

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return builder.select(values[0], *as_vectors(context, builder, vector, (a, b), values[1:]))

    return vector(mask, a, b), generate


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """Return an int64 whose bit i is lane i of the mask, so that zero means no lane."""
    if not isinstance(mask, MaskType):
        return None

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), generate


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """Return the position of the lowest set bit of an int64: the first lane, after `bits`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


def _reduction(combine: Callable[..., Any], vector: Any) -> Any:
    """Fold a vector's halves onto each other until one lane is left."""
    if not isinstance(vector, VectorType):
        return None

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        (value,) = values
        while (half := value.type.count // 2) > 0:
            picks = ir.VectorType(ir.IntType(32), half)
            low = builder.shuffle_vector(value, value, ir.Constant(picks, list(range(half))))
            high = builder.shuffle_vector(value, value, ir.Constant(picks, list(range(half, 2 * half))))
            value = combine(builder, low, high)
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector.dtype(vector), generate


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""
    return _reduction(ir.IRBuilder.fadd, vector)


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """Return the largest lane."""
    return _reduction(emit_maximum, vector)


@intrinsic
def smallest(_: Any, vector: Any) -> Any:
    """Return the smallest lane."""
    return _reduction(_emit_minimum, vector)
