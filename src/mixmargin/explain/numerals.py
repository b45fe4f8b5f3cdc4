"""Numbers, vectors and sums in TeX. A fraction is written as one; a float gets a fixed number of places."""

import math
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction

import numpy as np

from mixmargin.explain.exact import Number, Numbers, tidy
from mixmargin.parameters import check_integer

MOST_DIGITS = 15
#: Nobody reads a fraction with longer parts than this, so it is shown rounded. The data keep it whole.
_LONGEST = 10**12
_PLAIN = re.compile(r"[\d.]+|\\sqrt\{\d+\}")

Writer = Callable[[Number], str]


class Numerals:
    """Writes numbers with `digits` decimal places where they are not exact."""

    def __init__(self, digits: int) -> None:
        self.digits = check_integer("digits", digits, at_least=0)
        if self.digits > MOST_DIGITS:
            raise ValueError(f"digits is {digits} and the limit is {MOST_DIGITS}, all that a float holds")

    def decimal(self, value: Number) -> str:
        """Write a rounded number, with a power of ten if the places would hide it."""
        value = float(value) + 0.0
        if math.isinf(value):
            return "-" * (value < 0) + r"\infty"
        if value == 0 or min(1e-4, 10.0**-self.digits) <= abs(value) < _LONGEST:
            return f"{value:z.{self.digits}f}"
        mantissa, exponent = f"{value:.{self.digits}e}".split("e")
        return rf"{mantissa}\e{{{int(exponent)}}}"

    def number(self, value: Number) -> str:
        """Write a result: exactly if it is exact and short enough to read."""
        value = tidy(value)
        if not _is_readable(value):
            return self.decimal(value)
        factor, radicand = _split_surd(value)
        top = str(abs(factor.numerator))
        if radicand != 1:
            top = rf"\sqrt{{{radicand}}}" if top == "1" else rf"{top}\*\sqrt{{{radicand}}}"
        sign = "-" * (factor < 0)
        return sign + (top if factor.denominator == 1 else rf"\frac{{{top}}}{{{factor.denominator}}}")

    def given(self, value: Number) -> str:
        """Write a number as its user would have typed it: 1.8 rather than 9/5."""
        if isinstance(value, Fraction) and _is_readable(value) and 10**10 % value.denominator == 0:
            return f"{Decimal(value.numerator) / value.denominator:f}"
        return self.number(value)

    def both(self, value: Number) -> str:
        """Write a final result, followed by its decimal where that adds something."""
        exact, rounded = self.number(value), self.decimal(value)
        if exact == rounded or exact.lstrip("-").isdigit():
            return exact
        ends = isinstance(value, Fraction) and 10**self.digits % value.denominator == 0
        return f"{exact} = {self.given(value)}" if ends else rf"{exact} \approx {rounded}"

    def factor(self, value: Number, write: Writer | None = None) -> str:
        """Write a number that is multiplied or subtracted: in brackets, unless it is plain."""
        text = (write or self.number)(value)
        return rf"\p{{{text}}}" if text.startswith(r"\frac") else _bracketed(text)

    def base(self, value: Number, write: Writer | None = None) -> str:
        """Write a number that is raised to a power."""
        return _bracketed((write or self.number)(value))

    def vector(self, values: Numbers, write: Writer | None = None) -> str:
        """Write a vector, which in one dimension is a number, or a small matrix."""
        write, values = write or self.number, np.asarray(values)
        if values.size == 1:
            return write(values.item())
        if values.ndim == 1:
            return rf"\left({', '.join(map(write, values))}\right)"
        rows = r" \\ ".join(" & ".join(map(write, row)) for row in values)
        return rf"\begin{{bmatrix}}{rows}\end{{bmatrix}}"

    def point(self, values: Numbers) -> str:
        """Write a point that the user gave."""
        return self.vector(values, self.given)

    def operand(self, values: Numbers, write: Writer | None = None) -> str:
        """Write a vector that is multiplied or subtracted."""
        values = np.asarray(values)
        return self.factor(values.item(), write) if values.size == 1 else self.vector(values, write)

    def cells(self, values: Iterable[Number], write: Writer | None = None) -> list[str]:
        """Write a table's column of numbers or vectors."""
        return [f"${self.vector(value, write)}$" for value in values]

    def products(self, left: Numbers, right: Numbers, write: Writer | None = None) -> str:
        """Write a dot product term by term. `write` is for the left factors, if they are results."""
        pairs = zip(left, right, strict=True)
        return added(
            rf"{self.factor(a, write or self.given)} \times {self.factor(b, self.given)}" for a, b in pairs
        )

    def combination(self, terms: Iterable[tuple[Number, str]], write: Writer | None = None) -> str:
        """Write a sum of coefficients times symbols, without its zeros and its factors of 1."""
        parts = []
        for coefficient, symbol in terms:
            size = abs(coefficient)
            if not symbol:
                text = (write or self.number)(size)
            else:
                text = symbol if size == 1 else rf"{self.factor(size, write)}\*{symbol}"
            if float(size):
                parts.append("-" * (float(coefficient) < 0) + text)
        return added(parts)


def added(terms: Iterable[str]) -> str:
    """Join terms into a sum, in which a negative one is subtracted."""
    first, *others = list(terms) or ["0"]
    return first + "".join(f" - {term[1:]}" if term[0] == "-" else f" + {term}" for term in others)


def chain(*forms: str) -> str:
    """Join the successive forms of a value with equals signs, leaving out any that only repeats."""
    kept = [form for form, following in zip(forms, [*forms[1:], ""], strict=True)
            if form != following.split(" = ")[0].split(r" \approx ")[0]]  # fmt: skip
    return " = ".join(kept)


def coordinates(count: int, letter: str = "x") -> list[str]:
    """Name the coordinates of a point."""
    return [letter] if count == 1 else [f"{letter}_{{{number}}}" for number in range(1, count + 1)]


def monomial(symbols: Iterable[str], powers: Iterable[int]) -> str:
    """Write a product of powers, which is empty if they are all 0."""
    pairs = zip(symbols, powers, strict=True)
    return r"\*".join(symbol + f"^{{{power}}}" * (power > 1) for symbol, power in pairs if power)


def _bracketed(text: str) -> str:
    return text if _PLAIN.fullmatch(text) else rf"\left({text}\right)"


def _split_surd(value: Number) -> tuple[Fraction, Fraction]:
    """Return q and n such that the value is q sqrt(n)."""
    if isinstance(value, Fraction):
        return value, Fraction(1)
    factor, surd = value.as_coeff_Mul()
    return tidy(factor), tidy(surd**2)


def _is_readable(value: Number) -> bool:
    if isinstance(value, float):
        return False
    return all(max(abs(part.numerator), part.denominator) < _LONGEST for part in _split_surd(value))
