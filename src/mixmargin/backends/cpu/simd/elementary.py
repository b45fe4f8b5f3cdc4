"""Vector ``exp2`` and ``log``, which Numba lacks: a range reduction, then a polynomial."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba.extending import intrinsic

from mixmargin.backends.cpu.simd.operations import emit_maximum, lanewise
from mixmargin.backends.cpu.simd.vector import call_llvm

LOG2_E = 1 / math.log(2)


class _Format(NamedTuple):
    width: int
    fraction_bits: int
    #: `exp2` stops here, so far above the denormals that a product with its result stays clear of them.
    lowest_power: int
    #: Of 2^r on [-1/2, 1/2]: 1 + r q(r), with q fitted for the least largest relative error.
    exp2_coefficients: Sequence[float]
    #: Terms of the series of atanh that reach the format's precision on [-0.172, 0.172].
    log_terms: int


_FORMATS = {
    "f32": _Format(
        32, 23, -80, (1.0, 0.693146977, 0.24022242, 0.0555073401, 0.00967151793, 0.00132646474), 5
    ),
    "f64": _Format(
        64,
        52,
        -900,
        (
            1.0,
            0.6931471805599453,
            0.2402265069591013,
            0.055504108664820084,
            0.009618129107594109,
            0.001333355814677483,
            0.00015403530457123798,
            1.5252733492952222e-05,
            1.321543527718275e-06,
            1.0178199636717674e-07,
            7.073784038835774e-09,
            4.434762438681334e-10,
        ),
        10,
    ),
}


def _constant(vector: ir.VectorType, value: float) -> ir.Constant:
    return ir.Constant(vector, [value] * vector.count)


def _horner(builder: ir.IRBuilder, coefficients: Sequence[float], x: Any) -> Any:
    value = _constant(x.type, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = call_llvm(builder, "fmuladd", value, x, _constant(x.type, coefficient))
    return value


def _emit_exp2(builder: ir.IRBuilder, x: Any) -> Any:
    form = _FORMATS[x.type.element.intrinsic_name]
    words = ir.VectorType(ir.IntType(form.width), x.type.count)
    x = emit_maximum(builder, x, _constant(x.type, form.lowest_power))
    # Adding 1.5 * 2^fraction_bits rounds x to an integer and leaves that integer in the low bits.
    rounder = _constant(x.type, 1.5 * 2.0**form.fraction_bits)
    rounded = builder.fadd(x, rounder)
    power = _horner(builder, form.exp2_coefficients, builder.fsub(x, builder.fsub(rounded, rounder)))
    exponent = builder.shl(builder.bitcast(rounded, words), _constant(words, form.fraction_bits))
    return builder.bitcast(builder.add(builder.bitcast(power, words), exponent), x.type)


def _emit_log(builder: ir.IRBuilder, x: Any) -> Any:
    form = _FORMATS[x.type.element.intrinsic_name]
    words = ir.VectorType(ir.IntType(form.width), x.type.count)
    # x = 2^e m with m in [sqrt(1/2), sqrt(2)), and log m = 2 atanh((m - 1) / (m + 1)).
    word, shift = builder.bitcast(x, words), _constant(words, form.fraction_bits)
    e = builder.ashr(builder.sub(word, builder.bitcast(_constant(x.type, math.sqrt(0.5)), words)), shift)
    m = builder.bitcast(builder.sub(word, builder.shl(e, shift)), x.type)
    one = _constant(x.type, 1.0)
    s = builder.fdiv(builder.fsub(m, one), builder.fadd(m, one))
    series = _horner(builder, [2 / (2 * k + 1) for k in range(form.log_terms)], builder.fmul(s, s))
    log_2 = _constant(x.type, math.log(2))
    return call_llvm(builder, "fmuladd", builder.sitofp(e, x.type), log_2, builder.fmul(s, series))


@intrinsic
def exp2(_: Any, x: Any) -> Any:
    """Return 2^x to two units in the last place, for x that does not overflow. ``exp2(0)`` is 1.

    Lower values of x, -inf and NaN give the floor: 2^-80 in float32, 2^-900 in float64.
    """
    return lanewise(_emit_exp2, x)


@intrinsic
def log(_: Any, x: Any) -> Any:
    """Return the natural logarithm of positive, normal, finite x, to three units in the last place."""
    return lanewise(_emit_log, x)
