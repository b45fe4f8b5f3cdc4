"""Numbers as people write them: either decimal mark, grouped digits, currencies, gaps."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

#: Spellings of a missing value, in lower case.
GAPS = frozenset({"", "na", "n/a", "n.a.", "nan", "null", "#n/a", "<na>", "?", "\\n"})
#: These are gaps among numbers too, but among labels they may be labels.
NUMERIC_GAPS = GAPS | {"none", "nil", "missing", "-", "--", ".", "..", "\N{EN DASH}", "\N{EM DASH}"}

_BARE = re.compile(r"-?\d+(?:\.\d+)?", re.ASCII)
_CURRENCY = re.compile(r" ?[$€£¥₹] ?")
_OWED = re.compile(r"\((.+)\)|(.+)-")


def _grammar(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{grouping}]\d{{2,3}})*[{grouping}]\d{{3}}|\d+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return re.compile(rf"[+-]?(?:{digits}(?:e[+-]?\d+)?|inf|infinity)")


_GRAMMARS = {".": _grammar(".", ", '"), ",": _grammar(",", ". '")}
_SHAPE = str.maketrans("23456789", "11111111")
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


def read_number(cell: str, decimal: str) -> float | None:
    """Return a cell's value under the given decimal mark: NaN for a gap, and None for a word."""
    if decimal == "." and _BARE.fullmatch(cell):
        return float(cell)
    text = unicodedata.normalize("NFKC", cell).strip().lower()
    if text in NUMERIC_GAPS:
        return math.nan
    text = _CURRENCY.sub("", text.replace("\N{MINUS SIGN}", "-"), count=1)
    if owed := _OWED.fullmatch(text):
        text = "-" + (owed[1] or owed[2])
    divisor = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip()
    if not _GRAMMARS[decimal].fullmatch(text):
        return None
    return float(text.translate(_TO_PYTHON[decimal])) / divisor


def is_gap(cell: str) -> bool:
    """Tell whether a cell would be a missing value in a column of numbers."""
    return cell.strip().lower() in NUMERIC_GAPS


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number under either decimal mark."""
    if _BARE.fullmatch(cell):
        return True
    return not is_gap(cell) and any(read_number(cell, mark) is not None for mark in ".,")


def _shapes(cells: Sequence[str]) -> Counter[str]:
    """Count cells by their shape. Digits of any value read alike, apart from a leading zero."""
    return Counter("\0".join(cells).translate(_SHAPE).split("\0"))


def are_mostly_numbers(cells: Sequence[str]) -> bool:
    """Tell whether more of the cells are numbers than words."""
    return sum(n if is_number(shape) else -n for shape, n in _shapes(cells).items() if not is_gap(shape)) > 0


@dataclass(frozen=True)
class Notation:
    """What is known about a file's decimal mark.

    Attributes
    ----------
    decimal : {".", ",", None}
        The mark that the file seems to use; None where nothing tells.
    stated : bool
        The user named the mark, so no column may use the other.
    confirmed : bool
        Commas separate the cells, and some numbers can be read only with a point.
    """

    decimal: str | None = "."
    stated: bool = False
    confirmed: bool = False

    @classmethod
    def seen_in(cls, cells: Sequence[str], separator: str) -> "Notation":
        """Infer the mark from the cells that are numbers under only one of the two."""
        votes = sum(
            count * ((read_number(shape, ".") is not None) - (read_number(shape, ",") is not None))
            for shape, count in _shapes(cells).items()
            if "." in shape or "," in shape
        )
        if votes == 0:
            return cls(None if separator == ";" else ".")
        mark = "." if votes > 0 else ","
        return cls(mark, confirmed=mark == "." and separator == ",")

    def settles(self, cell: str) -> bool:
        """Tell whether a cell with two readings, such as ``1,234``, can be read with `decimal`."""
        is_sure = self.stated or self.confirmed or self.decimal == ","
        return is_sure or (self.decimal is not None and self.decimal in cell)
