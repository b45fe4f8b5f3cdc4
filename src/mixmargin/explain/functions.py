"""Kernels and feature maps, however a user gives them, evaluated exactly where they are rational."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import sympy

from mixmargin.explain.exact import Number, Numbers, denoise, floats, recognise, root, tidied, tidy
from mixmargin.explain.formulas import MOST_POWER, Formula
from mixmargin.explain.inputs import read_array, read_number, require_small
from mixmargin.explain.numerals import Numerals, added
from mixmargin.explain.page import Page, Piece, Quoted
from mixmargin.kernels import RBF, Kernel, Linear, Polynomial, Product, Scaled, Sigmoid, Sum

_NAMED = {"linear": Linear, "poly": Polynomial, "polynomial": Polynomial, "rbf": RBF, "gaussian": RBF,
          "sigmoid": Sigmoid}  # fmt: skip
_PARAMETERS = {
    Linear: (),
    Polynomial: ("degree", "gamma", "coef0"),
    RBF: ("gamma", "sigma"),
    Sigmoid: ("gamma", "coef0"),
}
_LARGEST = 1e140


@dataclass(frozen=True)
class Similarity:
    """A kernel k(x, z): one of `mixmargin.kernels`, a formula, or a Python function of two points."""

    source: Kernel | Formula | Callable[..., Any]

    @classmethod
    def read(cls, kernel: Any, **parameters: Any) -> "Similarity":
        """Return a kernel, which takes the `parameters` that are not None if it is given by name."""
        given = {name: value for name, value in parameters.items() if value is not None}
        kind = _NAMED.get(kernel.lower()) if isinstance(kernel, str) else None
        if stray := [name for name in given if kind is None or name not in _PARAMETERS[kind]]:
            takers = [name for name in ("poly", "rbf", "sigmoid") if stray[0] in _PARAMETERS[_NAMED[name]]]
            raise ValueError(f"{stray[0]} applies only to a kernel named {' or '.join(map(repr, takers))}")
        if kind is not None:
            numbers = {name: float(read_number(value, name)) for name, value in given.items()}
            kernel = kind(**(numbers | {name: given[name] for name in given.keys() & {"degree"}}))
        elif isinstance(kernel, str) and (not kernel.isalpha() or kernel in "xz"):
            kernel = _standard_form(Formula(kernel, "xz"))
        if not callable(kernel):
            raise ValueError(
                f"kernel must be 'linear', 'poly', 'rbf', 'sigmoid', a formula in x and z, one of "
                f"mixmargin.kernels or a function of two points, got {kernel!r}"
            )
        return cls(kernel)

    @property
    def is_linear(self) -> bool:
        """Whether it is the dot product."""
        return isinstance(self.source, Linear)

    def expression(self, x: Numbers, z: Numbers) -> Any:
        """Return k(x, z), where the coordinates may be symbols."""
        if isinstance(self.source, Kernel):
            return _evaluate(self.source, x, z)
        values = self.source(x, z) if isinstance(self.source, Formula) else _call(self.source, x, z)
        if len(values) != 1:
            raise ValueError(f"a kernel must give one number for two points, but this gives {len(values)}")
        return values[0]

    def gram(self, X: Numbers, Z: Numbers) -> Numbers:
        """Return k(x, z) for each row x of X and z of Z."""
        try:
            values = tidied([[self.expression(x, z) for z in Z] for x in X])
        except OverflowError:
            values = np.array(math.inf)
        if not (abs(values) < _LARGEST).all():
            raise ValueError("the kernel's values are too large to work with; scale the points down")
        return denoise(values, abs(floats(X)) @ abs(floats(Z)).T) if self.is_linear else values

    def describe(self, page: Numerals) -> Piece:
        """Return the definition, as a part of a sentence."""
        if isinstance(self.source, Kernel):
            return rf"$k(\mathbf{{x}}, \mathbf{{z}}) = {_write(self.source, page, _DOT, _SQUARED_DISTANCE)}$"
        return _describe(self.source)

    def work_out(self, page: Page, x: Numbers, z: Numbers) -> list[str]:
        """Return the kernel's formula at two points, with more of its numbers put in each time."""
        if self.is_linear:
            return [page.products(x, z)]
        if not isinstance(self.source, Kernel):
            return []
        left, right = page.operand(x, page.given), page.operand(z, page.given)
        stages = [
            (rf"{left} \{'cdot' if len(x) > 1 else 'times'} {right}", rf"\lVert {left} - {right}\rVert^2"),
            (page.factor(x @ z, page.given), page.factor((x - z) @ (x - z), page.given)),
        ]
        return [_write(self.source, page, *stage, times=r" \times ") for stage in stages]


@dataclass(frozen=True)
class FeatureMap:
    """A map phi(x): a formula, or a Python function of one point."""

    source: Formula | Callable[..., Any]

    @classmethod
    def read(cls, feature_map: Any) -> "FeatureMap":
        """Return a user's map."""
        if not (isinstance(feature_map, str) or callable(feature_map)):
            raise ValueError(f"feature_map must be a formula or a function of one point, got {feature_map!r}")
        return cls(Formula(feature_map, "x") if isinstance(feature_map, str) else feature_map)

    def expression(self, x: Numbers) -> Numbers:
        """Return phi(x), where the coordinates may be symbols."""
        return self.source(x) if isinstance(self.source, Formula) else _call(self.source, x)

    def images(self, X: Numbers) -> Numbers:
        """Return phi(x) for each row."""
        images = [tidied(self.expression(x)) for x in X]
        if len(sizes := {len(image) for image in images}) > 1:
            raise ValueError(
                f"the feature map must give each point as many features, but gives {sorted(sizes)}"
            )
        require_small(len(images[0]), "features")
        return np.array(images)

    def describe(self) -> Piece:
        """Return the definition, as a part of a sentence."""
        return _describe(self.source)


def _standard_form(formula: Formula) -> Kernel | Formula:
    """Return the linear, polynomial or Gaussian kernel that a formula spells: more is known of those."""
    product, distance = sympy.symbols("product distance", real=True)
    if (expression := formula.in_terms_of(product, distance)) is None:
        return formula

    def is_kept(number: Any) -> bool:
        return bool(number.is_Rational and _exact(number) == tidy(number))

    base, power = expression.as_base_exp()
    if base == sympy.E and is_kept(gamma := -power / distance**2) and gamma > 0:
        return RBF(float(gamma))
    coef0, rest = base.as_coeff_Add()
    if power.is_Integer and power > 1 and is_kept(coef0) and is_kept(gamma := rest / product) and gamma > 0:
        return Polynomial(int(power), float(gamma), float(coef0))
    return Linear() if expression == product else formula


def _describe(source: Callable[..., Any]) -> Piece:
    return Quoted(source.text) if isinstance(source, Formula) else "the function that was given"


def _call(function: Callable[..., Any], *points: Numbers) -> Numbers:
    """Call a user's function on floats, and recognise fractions and square roots in what it returns."""

    def exact(value: Number) -> Number:
        square = recognise(value * value) if isinstance(value, float) else None
        return root(square) * (1 if value > 0 else -1) if isinstance(square, Fraction) else value

    values = read_array(np.ravel(function(*map(floats, points))), "the function's result")
    return np.frompyfunc(exact, 1, 1)(values)


def _exact(parameter: float) -> Number:
    return recognise(float(parameter))


def _evaluate(kernel: Kernel, x: Numbers, z: Numbers) -> Any:
    match kernel:
        case Linear():
            return x @ z
        case Polynomial(degree, gamma, coef0):
            if degree > MOST_POWER:
                raise ValueError(
                    f"the degree is {degree:,} and the limit for a worked solution is {MOST_POWER}"
                )
            return (_exact(gamma) * (x @ z) + _exact(coef0)) ** degree
        case Sum(first, second):
            return _evaluate(first, x, z) + _evaluate(second, x, z)
        case Product(first, second):
            return _evaluate(first, x, z) * _evaluate(second, x, z)
        case Scaled(factor, part):
            return _exact(factor) * _evaluate(part, x, z)
    return tidy(kernel(floats(x), floats(z)))


_DOT, _SQUARED_DISTANCE = r"\mathbf{x} \cdot \mathbf{z}", r"\lVert \mathbf{x} - \mathbf{z}\rVert^2"


def _write(kernel: Kernel, page: Numerals, dot: str, squared_distance: str, times: str = r"\*") -> str:
    """Write a kernel's formula, given how to write x.z and |x - z|^2."""

    def part(inner: Kernel, *, is_factor: bool = True) -> str:
        text = _write(inner, page, dot, squared_distance, times)
        return rf"\left({text}\right)" if is_factor and isinstance(inner, Sum) else text

    def scaled(factor: float, text: str) -> str:
        return text if factor == 1 else page.factor(_exact(factor), page.given) + times + text

    def affine(gamma: float, coef0: float) -> str:
        return rf"\left({added([page.given(_exact(coef0))] * bool(coef0) + [scaled(gamma, dot)])}\right)"

    match kernel:
        case Linear():
            return dot
        case Polynomial(degree, gamma, coef0):
            return f"{affine(gamma, coef0)}^{{{degree}}}"
        case RBF(gamma):
            return rf"\exp\left(-{scaled(gamma, squared_distance)}\right)"
        case Sigmoid(gamma, coef0):
            return rf"\tanh{affine(gamma, coef0)}"
        case Sum(first, second):
            return f"{part(first, is_factor=False)} + {part(second, is_factor=False)}"
        case Product(first, second):
            return rf"{part(first)} \times {part(second)}"
        case Scaled(factor, inner):
            return scaled(factor, part(inner))
    return r"k(\mathbf{x}, \mathbf{z})"
