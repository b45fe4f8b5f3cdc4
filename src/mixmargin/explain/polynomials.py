"""Expanding a kernel or a decision function into monomials, where it is a short polynomial."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from mixmargin.explain.exact import Number, Numbers, tidy

#: The most monomials that a polynomial of the same degree could have, for it to be expanded.
_MOST_MONOMIALS = 20_000


def expand(function: Callable[..., Any], d: int, arguments: int = 1) -> dict[tuple[int, ...], Number] | None:
    """Return the coefficient of each tuple of powers, for a function of points with d coordinates.

    The terms come by degree, pure powers first. None means that there is no short expansion.
    """
    symbols: Numbers = np.array(sympy.symbols(f"t:{d * arguments}", real=True))
    try:
        expression = sympy.S.One * function(*symbols.reshape(arguments, d))
    except (TypeError, ValueError):  # It branches on the point, or works on floats alone.
        return None
    degree = _degree(expression)
    if degree is None or math.comb(len(symbols) + degree, len(symbols)) > _MOST_MONOMIALS:
        return None
    terms = {powers: tidy(value) for powers, value in sympy.Poly(expression, *symbols).terms() if value}
    order = sorted(terms, key=lambda powers: (sum(powers), np.count_nonzero(powers), [-p for p in powers]))
    return {powers: terms[powers] for powers in order}


def _degree(expression: Any) -> int | None:
    """Bound the degree without multiplying anything out."""
    if expression.is_number or expression.is_Symbol:
        return int(expression.is_Symbol)
    degrees = [degree for part in expression.args if (degree := _degree(part)) is not None]
    if len(degrees) < len(expression.args):
        return None
    if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
        return degrees[0] * int(expression.exp)
    return max(degrees) if expression.is_Add else sum(degrees) if expression.is_Mul else None
