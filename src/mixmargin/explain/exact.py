"""Numbers that stay exact for as long as they can.

A number is a `Fraction`, a SymPy multiple of a square root, or else a float. Arrays of them have the
dtype ``object``, so that one formula serves all three.
"""

import math
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
import sympy
from numpy.typing import NDArray

from mixmargin.arrays import Floats

Number: TypeAlias = Any
Numbers: TypeAlias = NDArray[Any]

#: A float stands for a decimal of this many digits, or a fraction with at most this denominator, if it
#: lies within a few roundings of one. An arbitrary float does so about once in 100,000 times.
_DIGITS, _DENOMINATOR, _ROUNDINGS = 10, 10_000, 4
#: Sums of floats that cancel leave about this share of their terms.
_NOISE = 1e-12


def recognise(value: float) -> Fraction | float:
    """Return the fraction that a float was meant to be, such as 3/10 for 0.1 + 0.2, or else the float."""
    if value.is_integer() and abs(value) < 2**53:
        return Fraction(value)
    simplest = Fraction(value).limit_denominator(_DENOMINATOR)
    for guess in (Fraction(f"{value:.{_DIGITS}g}"), simplest):
        if abs(guess - Fraction(value)) <= _ROUNDINGS * math.ulp(value):
            return guess
    return value


def tidy(value: Any) -> Number:
    """Return the result of some arithmetic as one of the three kinds of number."""
    if isinstance(value, sympy.Expr):
        value = sympy.expand(value)
        if value.is_Rational:
            return Fraction(int(value.p), int(value.q))
        is_surd = not value.has(sympy.Add, sympy.Float) and (value**2).is_Rational
        return value if is_surd else float(value)
    if isinstance(value, int | np.integer):
        return Fraction(int(value))
    return value if isinstance(value, Fraction) else float(value)


def tidied(values: Any) -> Numbers:
    """Apply `tidy` to each entry of an array."""
    return np.frompyfunc(tidy, 1, 1)(np.asarray(values, dtype=object))


def root(value: Number) -> Number:
    """Return a square root, which is exact for a fraction."""
    return tidy(sympy.sqrt(value)) if isinstance(value, Fraction) else math.sqrt(value)


def is_rational(*values: Any) -> bool:
    """Tell whether all these numbers and arrays consist of fractions."""
    return all(isinstance(entry, Fraction) for value in values for entry in np.ravel(value))


def floats(values: Any) -> Floats:
    """Return an array as float64."""
    return np.array(values, dtype=np.float64)


def denoise(values: Any, scale: Any) -> Any:
    """Return the values with 0 for each float that is only the rounding of terms as large as `scale`."""

    def clean(value: Number, size: Number) -> Number:
        return 0.0 if isinstance(value, float) and abs(value) <= _NOISE * float(size) else value

    cleaned = np.frompyfunc(clean, 2, 1)(values, scale)
    return cleaned.astype(values.dtype) if isinstance(values, np.ndarray) else cleaned


def dot(left: Numbers, right: Numbers) -> Any:
    """Return a matrix product in tidy numbers, and without the noise of cancelled floats."""
    product = left @ right
    product = tidied(product) if isinstance(product, np.ndarray) else tidy(product)
    return product if is_rational(product) else denoise(product, abs(floats(left)) @ abs(floats(right)))
