"""Numbers and names as they stand in a sentence."""

import math
from collections.abc import Iterable


def figure(value: float, spread: float = math.inf) -> str:
    """Write a number to three significant digits, or more where values `spread` apart must differ."""
    if math.isnan(value):
        return "-"
    if value == 0 or math.isinf(value):
        return f"{value:zg}"
    scale = min(abs(value), 10 * spread or math.inf)
    decimals = 2 - math.floor(math.log10(scale))
    return f"{value:,.{max(decimals, 0)}f}" if decimals <= 8 and abs(value) < 1e15 else f"{value:.3g}"


def share(part: float) -> str:
    """Write a fraction as a percentage, without rounding it to nothing or to all."""
    if math.isnan(part):
        return "-"
    return "<0.1%" if 0 < part < 0.0005 else ">99.9%" if 0.9995 <= part < 1 else f"{part:.1%}"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Write ``1 row`` or ``1,200 rows``."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Iterable[str], most: int = 20) -> str:
    """Write names one after another, cut short where there are many."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def listing(words: Iterable[str]) -> str:
    """Return "a, b and c"."""
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def quoted(text: str, length: int = 40) -> str:
    """Write a user's text as it appears in a message: quoted, on one line and short."""
    return repr(text if len(text) <= length else text[: length - 3] + "...")
