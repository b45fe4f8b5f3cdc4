"""Reading a small problem's numbers, and refusing one that is too large to read."""

import math
import re
from decimal import Decimal
from fractions import Fraction
from numbers import Rational, Real
from typing import Any

import numpy as np
import sympy

from mixmargin.explain.exact import Number, Numbers, recognise, tidy
from mixmargin.explain.numerals import coordinates
from mixmargin.explain.page import Page, Piece, Quoted

#: The most of each thing that a worked solution takes.
LIMITS = {"points": 30, "dimensions": 6, "clusters": 6, "features": 30, "queries": 30, "lines": 6}
#: Squares of squares of these still fit in a float.
_SMALLEST, _LARGEST = 1e-50, 1e50
NUMERAL = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?|\d+/0*[1-9]\d*)")


def require_small(count: int, things: str, limit: int | None = None) -> None:
    """Refuse more of something than a reader could follow."""
    limit = limit or LIMITS[things]
    if count > limit:
        raise ValueError(
            f"the problem has {count:,} {things} and the limit for a worked solution is {limit:,}: "
            "more would be too long to read; use fewer, or fit a model instead"
        )


def one_of(**spellings: Any) -> Any:
    """Return an argument that has several customary names."""
    given = {name: value for name, value in spellings.items() if value is not None}
    if len(given) > 1:
        raise ValueError(f"give only one of {' and '.join(given)}")
    return next(iter(given.values()), None)


def read_number(value: Any, name: str) -> Number:
    """Return a number, or text such as "1/3", exactly where it is rational."""
    if isinstance(value, Decimal | str):
        text = str(value).strip().replace("\N{MINUS SIGN}", "-")
        value = Fraction(text) if len(text) < 100 and NUMERAL.fullmatch(text) else value
    elif isinstance(value, np.float32 | np.float16):
        value = float(str(value))
    if isinstance(value, sympy.Expr) and value.is_number and value.is_real:
        value = tidy(value)
    elif isinstance(value, Rational):
        value = Fraction(int(value.numerator), int(value.denominator))
    elif isinstance(value, Real | np.bool_) and math.isfinite(value):
        value = recognise(float(value))
    else:
        raise ValueError(f"{name} must consist of finite numbers, but holds {value!r:.60}")
    if value != 0 and not _SMALLEST <= abs(value) <= _LARGEST:
        raise ValueError(f"{name} holds a number whose size is outside the limits {_SMALLEST} to {_LARGEST}")
    return value


def read_positive(value: Any, name: str) -> Number:
    """Return a number that must be above zero."""
    if not (number := read_number(value, name)) > 0:
        raise ValueError(f"{name} must be positive, got {value}")
    return number


def read_cost(C: Any, hard: bool | None) -> Number:
    """Return the price of slack, which is infinite for the hard margin. ``hard=False`` alone means 1."""
    if C is None or str(C).lower() in ("inf", "infinity"):
        return Fraction(1) if C is None and hard is False else math.inf
    if hard:
        raise ValueError("a hard margin allows no slack, so it has no C; give only one of the two")
    return read_positive(C, "C")


def read_array(values: Any, name: str) -> Numbers:
    """Return numbers in an array of at least one dimension."""
    if values is None:
        raise ValueError(f"{name} must be given")
    values = values.toarray() if hasattr(values, "toarray") else values
    if getattr(values, "dtype", None) == np.float32:
        values = np.asarray(values).astype(str)  # Widening would turn 0.1 into 0.10000000149.
    array = np.atleast_1d(np.asarray(values, dtype=object))
    if array.size == 0:
        raise ValueError(f"{name} is empty")
    require_small(array.size, f"numbers in {name}", LIMITS["points"] ** 2)
    if any(np.ndim(entry) for entry in array.flat):
        raise ValueError(f"the rows of {name} differ in length")
    return np.array([read_number(entry, name) for entry in array.flat], dtype=object).reshape(array.shape)


def read_vector(values: Any, name: str, size: int | None = None, each: str = "") -> Numbers:
    """Return a flat list of numbers; if `size` is given, that many: one for `each` of something."""
    vector = np.atleast_1d(read_array(values, name).squeeze())
    if vector.ndim != 1 or size not in (None, len(vector)):
        wanted = "a flat list of numbers" if size is None else f"{size} numbers, one for each {each}"
        raise ValueError(f"{name} must be {wanted}, but has shape {vector.shape}")
    return vector


def read_points(values: Any, name: str, d: int | None = None, things: str = "points") -> Numbers:
    """Return points as rows. A flat list is points on a line or, if they have `d` > 1 coordinates, one."""
    shape = getattr(values, "shape", (len(values),) if isinstance(values, list | tuple | range) else ())
    for count, what in zip(shape, (things, "dimensions"), strict=False):
        require_small(count, what)
    points = read_array(values, name)
    if points.ndim == 1:
        points = points[:, None] if d in (None, 1) else points[None, :]
    if points.ndim != 2:
        raise ValueError(f"{name} must be a list of points, but has shape {points.shape}")
    if d not in (None, points.shape[1]):
        raise ValueError(f"each point of {name} needs {d} coordinates, but has {points.shape[1]}")
    require_small(points.shape[1], "dimensions")
    return points


def read_names(X: Any, names: Any, d: int) -> list[str] | None:
    """Return the columns' names, if they were given or X is a data frame."""
    names = getattr(X, "columns", None) if names is None else names
    if names is not None and len(names) != d:
        raise ValueError(f"names has {len(names)} entries but the points have {d} coordinates")
    return None if names is None else [str(name) for name in names]


def introduce_names(page: Page, names: list[str] | None) -> None:
    """Say which column each coordinate stands for."""
    pieces: list[Piece] = []
    for symbol, name in zip(coordinates(len(names or ())), names or (), strict=True):
        if name != re.sub("[_{}]", "", symbol):
            pieces += [", " if pieces else "Here ", f"${symbol}$ is the column ", Quoted(name)]
    if pieces:
        page.say(*pieces, ".")
