"""Numba types for SIMD vectors and masks, and their Python operators.

LLVM's automatic vectoriser finds no argmax, has no ``exp`` and keeps no block of sums in registers.
With explicit vectors a loop says what it means, and LLVM maps it onto AVX-512, AVX2, SSE or NEON.

Vectors come in two lengths. One fills a register. A *wide* one fills several, whose independent
chains of arithmetic hide each other's latency; six wide sums and one wide operand fit the registers.
A scalar beside a vector is converted to the vector's precision and copied to every lane.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

#: A vector or mask in an annotation. They exist only inside compiled code.
Vector: TypeAlias = Any


def _register_and_wide_bytes() -> tuple[int, int]:
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    if "+avx512f" in features:
        return 64, 256
    if "+avx" in features:
        return 32, 64  # Only 16 registers.
    return 16, 64


REGISTER_BYTES, WIDE_BYTES = _register_and_wide_bytes()


class VectorType(types.Type):
    """`lanes` floats of one precision."""

    def __init__(self, dtype: types.Float, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")


class MaskType(types.Type):
    """The lane-by-lane result of a comparison."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Mask({lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(
            manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes)
        )


@register_model(MaskType)
class _MaskModel(models.PrimitiveModel):
    def __init__(self, manager: Any, mask: MaskType) -> None:
        super().__init__(manager, mask, ir.VectorType(ir.IntType(1), mask.lanes))


def common_vector(*operands: types.Type) -> VectorType | None:
    """Return the vector type of operands that are such vectors or scalars, or None if they clash."""
    vectors = {operand for operand in operands if not isinstance(operand, types.Number)}
    only = vectors.pop() if len(vectors) == 1 else None
    return only if isinstance(only, VectorType) else None


def as_vectors(
    context: Any, builder: ir.IRBuilder, vector: VectorType, kinds: Sequence[Any], values: Sequence[Any]
) -> list[Any]:
    """Emit code that turns each scalar among `values` into a vector."""
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), vector.lanes), None)

    def broadcast(kind: Any, value: Any) -> Any:
        scalar = context.cast(builder, value, kind, vector.dtype)
        first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
        return builder.shuffle_vector(first, empty, lane_zero)

    return [v if kind == vector else broadcast(kind, v) for kind, v in zip(kinds, values, strict=True)]


def call_llvm(builder: ir.IRBuilder, name: str, *operands: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`, whose operands and result are of one vector type."""
    vector = operands[0].type
    symbol = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    signature = ir.FunctionType(vector, [vector] * len(operands))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, symbol), operands)


def _define_binary(function: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    def result_type(left: Any, right: Any) -> types.Type | None:
        vector = common_vector(left, right)
        return MaskType(vector.lanes) if vector and compares else vector

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        vector = next(kind for kind in signature.args if isinstance(kind, VectorType))
        return emit(builder, *as_vectors(context, builder, vector, signature.args, values))

    type_callable(function)(lambda _: result_type)
    for kinds in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(function, *kinds)(lower)


def _define_comparison(function: Any, sign: str) -> None:
    # As in Python, NaN differs from everything and satisfies no other comparison.
    compare = ir.IRBuilder.fcmp_unordered if sign == "!=" else ir.IRBuilder.fcmp_ordered
    _define_binary(function, lambda builder, a, b: compare(builder, sign, a, b), compares=True)


def _define_unary(function: Any, kind: type, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda operand: operand if isinstance(operand, kind) else None)
    lower_builtin(function, kind)(lambda _, builder, __, values: emit(builder, *values))


def _define_logic(function: Any, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda a, b: a if isinstance(a, MaskType) and a == b else None)
    lower_builtin(function, MaskType, MaskType)(lambda _, builder, __, values: emit(builder, *values))


for _plain, _in_place, _emit in (
    (operator.add, operator.iadd, ir.IRBuilder.fadd),
    (operator.sub, operator.isub, ir.IRBuilder.fsub),
    (operator.mul, operator.imul, ir.IRBuilder.fmul),
    (operator.truediv, operator.itruediv, ir.IRBuilder.fdiv),
):
    _define_binary(_plain, _emit)
    _define_binary(_in_place, _emit)
_define_comparison(operator.lt, "<")
_define_comparison(operator.le, "<=")
_define_comparison(operator.gt, ">")
_define_comparison(operator.ge, ">=")
_define_comparison(operator.eq, "==")
_define_comparison(operator.ne, "!=")
_define_unary(operator.neg, VectorType, ir.IRBuilder.fneg)
_define_unary(abs, VectorType, lambda builder, value: call_llvm(builder, "fabs", value))
_define_logic(operator.and_, ir.IRBuilder.and_)
_define_logic(operator.or_, ir.IRBuilder.or_)
