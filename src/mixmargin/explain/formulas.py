"""Formulas that a user types, such as ``(1 + x.z)^2`` or ``(x1^2, sqrt(2)*x1*x2, x2^2)``.

The text is parsed into a tree, and only the arithmetic that is listed here is carried out on it. It is
never run as a program.
"""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from mixmargin.explain.exact import Numbers
from mixmargin.explain.inputs import read_number

MOST_CHARACTERS, MOST_POWER = 400, 100
_LARGEST = 1e100
#: A base with more bits than this goes on as a float, so that nested powers stay quick.
_MOST_BITS = 200
_FLOAT_DIGITS = 20
_EXACT = np.dtype(object)
#: Signs as they are typed, or pasted from a book.
_SIGNS = str.maketrans(
    {"^": "**", "²": "**2", "³": "**3", "\N{DOT OPERATOR}": "·", "\N{MINUS SIGN}": "-", "‖": "|"}
)
#: What stands before a product sign that was left out, as in 2x1, x1x2, 0.5|x| and sqrt(2)x1.
_UNWRITTEN_PRODUCT = re.compile(r"((?<![\w.])[\d.]+|[xz]\d|\))(?=[xz(]|norm|sqrt|exp)")


def _power(base: Any, exponent: Any) -> Any:
    """Raise exactly where that is quick, and in floating point where it is not."""
    is_steep = exponent.is_number and abs(exponent) > MOST_POWER
    if not base.is_number:
        if is_steep:
            raise ValueError(f"a polynomial's degree is limited to {MOST_POWER}")
        return base**exponent
    is_long = any(max(abs(q.p), q.q).bit_length() > _MOST_BITS for q in base.atoms(sympy.Rational))
    is_quick = exponent.is_Rational and not (is_steep or is_long or base.has(sympy.Add))
    return (base if is_quick else base.evalf(_FLOAT_DIGITS)) ** exponent


def _norm(vector: Numbers) -> Any:
    return sympy.sqrt(vector @ vector)


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: np.frompyfunc(_power, 2, 1),
    ast.MatMult: operator.matmul,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_ELEMENTARY = ("sqrt", "exp", "log", "sin", "cos", "tanh")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: np.frompyfunc(getattr(sympy, name), 1, 1) for name in _ELEMENTARY},
    "abs": abs,
    "norm": _norm,
    "dot": operator.matmul,
    "sum": lambda vector: vector.sum(),
    "min": lambda *vectors: sympy.Min(*np.concatenate(vectors)),
    "max": lambda *vectors: sympy.Max(*np.concatenate(vectors)),
}
#: The same in floating point, which is many times quicker.
_IN_FLOATS: dict[str | type, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _ELEMENTARY},
    ast.Pow: np.power,
    "norm": np.linalg.norm,
    "min": lambda *vectors: np.concatenate(vectors).min(),
    "max": lambda *vectors: np.concatenate(vectors).max(),
}
_GRAMMAR = f"numbers, + - * / ^, x.z, |x|, 'a if c < d else b', pi and {', '.join(_FUNCTIONS)}"


class Formula:
    """A function of points. Each point has a letter, and x1 is the first coordinate of x."""

    def __init__(self, text: str, letters: str) -> None:
        if len(text) > MOST_CHARACTERS:
            raise ValueError(f"the formula has {len(text):,} characters and the limit is {MOST_CHARACTERS}")
        self.text, self._letters = text, letters
        source = " ".join(text.split()).translate(_SIGNS)
        source = re.sub(r"(?<=[xz]) ?· ?(?=[xz]\b)", ".", source).replace("·", "*")
        source = re.sub(r"\|+([^|]+)\|+", r"norm(\1)", source)
        source = re.sub(r"<x, ?z>|\bx(\*\*T ?|' ?)z\b", "x.z", source)
        source = _UNWRITTEN_PRODUCT.sub(r"\g<0>*", source)
        try:
            self._tree = ast.parse(source, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise ValueError(f"cannot read the formula {text!r}; it may use {_GRAMMAR}") from None

    def __call__(self, *points: Numbers) -> Numbers:
        """Return the formula's values as a vector: of floats for arrays of floats, or else of SymPy."""
        kind = np.result_type(*points)
        names = {"pi": _vector(sympy.pi, kind), "e": _vector(sympy.E, kind)}
        for letter, point in zip(self._letters, points, strict=True):
            names[letter] = point * sympy.S.One if kind == _EXACT else point
            for number, coordinate in enumerate(names[letter], 1):
                names[f"{letter}{number}"] = names[f"{letter}_{number}"] = _vector(coordinate, kind)
        try:
            return self._evaluate(self._tree, names, kind)
        except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
            raise ValueError(f"cannot work out the formula {self.text!r}: {error}") from None

    def in_terms_of(self, product: sympy.Symbol, distance: sympy.Symbol) -> Any:
        """Return the formula in x.z and |x - z|, or None if it uses the points in some other way."""
        source = re.sub(r"\b(x\.z\b|z\.x\b|dot\((x, z|z, x)\))", "_product", ast.unparse(self._tree))
        source = re.sub(r"\bnorm\((x - z|z - x)\)", "_distance", source)
        names = {"_product": _vector(product, _EXACT), "_distance": _vector(distance, _EXACT)}
        try:
            return self._evaluate(ast.parse(source, mode="eval").body, names, _EXACT).item()
        except (ValueError, TypeError, ArithmeticError, RecursionError):
            return None

    def _evaluate(self, node: ast.expr, names: dict[str, Numbers], kind: np.dtype[Any]) -> Numbers:
        """Return a node's value. Checking every one keeps a tower of powers from ever growing."""
        values = _vector(self._apply(node, names, kind), kind)
        for value in values if kind == _EXACT else ():
            if value.is_number and not (value.is_real and abs(value) < _LARGEST):
                raise ValueError(f"{ast.unparse(node)} is undefined or too large at one of the points")
        return values

    def _apply(self, node: ast.expr, names: dict[str, Numbers], kind: np.dtype[Any]) -> Any:
        def each(*nodes: ast.expr) -> list[Numbers]:
            return [self._evaluate(child, names, kind) for child in nodes]

        quicker = {} if kind == _EXACT else _IN_FLOATS

        match node:
            case ast.Constant(value=int() | float() as value):
                return read_number(value, "it") * sympy.S.One if kind == _EXACT else value
            case ast.Name(id=name) if name in names:
                return names[name]
            case ast.Name(id=name):
                known = ", ".join(key for key in names if "_" not in key)
                raise ValueError(f"{name} is unknown; the names are {known}")
            case ast.Attribute(value=left, attr=name) if name in names:
                return each(left)[0] @ names[name]
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](*each(operand))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return quicker.get(type(op), _OPERATORS[type(op)])(*each(left, right))
            case ast.Call(ast.Name(id=name), arguments, []) if name in _FUNCTIONS:
                if name not in ("min", "max") and len(arguments) != 1 + (name == "dot"):
                    raise ValueError(f"{name} has the wrong number of arguments")
                return quicker.get(name, _FUNCTIONS[name])(*each(*arguments))
            case ast.Tuple(parts) | ast.List(parts) if parts:
                return np.concatenate(each(*parts))
            case ast.IfExp(ast.Compare(left, [op], [right]), yes, no) if type(op) in _OPERATORS:
                return each(yes if _OPERATORS[type(op)](*each(left, right)).all() else no)[0]
        raise ValueError(f"{ast.unparse(node)} is not allowed; a formula may use {_GRAMMAR}")


def _vector(values: Any, kind: np.dtype[Any]) -> Numbers:
    return np.atleast_1d(np.asarray(values, dtype=kind))
