"""Working out, from a text table's first lines, how lines split into cells: separator and quoting."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from mixmargin.io.options import ReadOptions
from mixmargin.prepare.numerals import are_mostly_numbers

Row: TypeAlias = list[str]

#: In order of preference, since a comma is the likeliest of these to occur inside a cell.
_SEPARATORS = "\t;|,"
_WORD = re.compile(r'"[^"]*"|\S+')
_DECIMAL_COMMA = re.compile(r"\s*-?\d+(,\d+)?\s*")


@dataclass(frozen=True)
class Dialect:
    """How lines split into cells."""

    separator: str
    quoted: bool = True
    strict: bool = True
    padded: bool = False

    def split(self, lines: Iterable[str]) -> Iterator[Row]:
        """Return the rows that the lines hold."""
        quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(
            lines, delimiter=self.separator, quoting=quoting, strict=self.strict, skipinitialspace=self.padded
        )


def find_dialect(lines: Sequence[str], options: ReadOptions) -> Dialect:
    """Return the dialect of a file that starts with these lines."""
    return _dialect(lines, options.separator or _separator(lines[options.skip :]))


def is_blank(row: Row) -> bool:
    """Tell whether a row holds nothing but spaces and separators."""
    return not "".join(row).strip()


def readable_rows(lines: Sequence[str], dialect: Dialect) -> list[Row]:
    """Return the rows before the first fault, which the reader proper will meet and name."""
    rows = []
    try:
        for row in dialect.split(lines):
            rows.append(row)
    except csv.Error:
        pass
    return rows


def usual_width(rows: Iterable[Row]) -> tuple[int, int]:
    """Return the commonest number of cells in a row, and how many rows have it."""
    widths = Counter(len(row) for row in rows if not is_blank(row))
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def _separator(lines: Sequence[str]) -> str:
    """Return the separator that cuts the most lines into equally many cells."""
    filled = [line for line in lines if line.strip()]
    if filled and "," not in filled[0] and all(map(_DECIMAL_COMMA.fullmatch, filled[1:])):
        return "\t"  # A single column, whose commas are decimal marks.
    agreement = {}
    for separator in _SEPARATORS:
        if any(separator in line for line in filled):
            width, count = usual_width(readable_rows(lines, _dialect(lines, separator, lenient=True)))
            agreement[separator] = count if width > 1 else 0
    if any(agreement.values()):
        return max(agreement, key=agreement.__getitem__)
    words = [_WORD.findall(line) for line in filled[-20:] if not line.startswith("# ")]
    bare = [word for row in words for word in row if not word.startswith('"')]  # R quotes all but numbers.
    return " " if usual_width(words)[0] > 1 and are_mostly_numbers(bare) else ","


def _dialect(lines: Sequence[str], separator: str, *, lenient: bool = False) -> Dialect:
    """Settle what quotation marks mean. Reading is strict, so that an open quote cannot swallow rows."""
    text, mark = "".join(lines), re.escape(separator)
    padded = separator == " " or bool(re.search(rf'{mark} +"', text))
    spaced_after_quote = bool(re.search(rf'(?m)(^|{mark}) *"[^"\n]*" +({mark}|\r?$)', text))
    dialect = Dialect(separator, strict=not (spaced_after_quote or lenient), padded=padded)
    if separator != "\t":
        return dialect
    # Tab-separated text often has no quoting at all, and then a quotation mark is just a character.
    try:
        list(Dialect(separator).split(lines))
    except csv.Error as error:
        if "expected after" in str(error) or len(readable_rows(lines, Dialect(separator))) < len(lines) - 20:
            return Dialect(separator, quoted=False)
    return Dialect(separator, quoted=bool(re.search(r'(?m)(^|\t)"', text)))
