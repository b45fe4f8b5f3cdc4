"""Working out, from its first lines, how a text table is laid out: separator, title and header."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from mixmargin.parameters import check_integer
from mixmargin.prepare.labels import fold
from mixmargin.prepare.numerals import Notation, is_gap, is_number

Row: TypeAlias = list[str]

#: In order of preference, since a comma is the likeliest of these to occur inside a cell.
_SEPARATORS = "\t;|,"
_DECIMAL_COMMA = re.compile(r"\s*-?\d+(,\d+)?\s*")
_SAMPLE_CELLS = 4000
_YEARS = range(1800, 2200)
_LONG_RUN = 5


@dataclass(frozen=True)
class ReadOptions:
    """What the user may say about a text table. Whatever is left as None is worked out.

    Attributes
    ----------
    encoding : str
        The text's encoding.
    separator : str or None
        The character between cells.
    decimal : {".", ",", None}
        The decimal mark; the other one then groups thousands.
    header : bool or None
        Whether the first row names the columns.
    skip, skip_last : int or None
        How many rows to leave out above the header, and below the data.
    """

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    skip: int | None = None
    skip_last: int | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"the separator must be one character, and no quote; got {self.separator!r}")
        if self.decimal not in (".", ",", None):
            raise ValueError(f"the decimal mark must be '.' or ',', got {self.decimal!r}")
        for name in ("skip", "skip_last"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), at_least=0)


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


@dataclass(frozen=True)
class Layout:
    """Where a table stands in its file: `title_rows`, perhaps a header, and the data from `first_row`."""

    dialect: Dialect
    headings: tuple[str, ...]
    title_rows: int
    first_row: int
    notation: Notation


def is_blank(row: Row) -> bool:
    """Tell whether a row holds nothing but spaces and separators."""
    return not "".join(row).strip()


def find_layout(lines: Sequence[str], options: ReadOptions) -> Layout | None:
    """Return the layout of a file that starts with these lines, or None if they hold no cell."""
    dialect = _dialect(lines, options.separator or _separator(lines[options.skip :]))
    numbered = itertools.islice(enumerate(_readable_rows(lines, dialect)), options.skip, None)
    rows = {number: row for number, row in numbered if not is_blank(row)}
    if not rows:
        return None
    width = _usual_width(rows.values())[0]
    body = [row for row in rows.values() if len(row) == width][1:]
    # The later rows are the least likely to be titles.
    sample = body[-max(_SAMPLE_CELLS // width, 5) :]
    columns = [[row[position] for row in sample] for position in range(width)]
    numeric = {position for position, cells in enumerate(columns) if _is_mostly_numbers(cells)}

    top = min(rows) if options.skip is not None else _top_row(rows, width, numeric)
    below = [row for number, row in rows.items() if number > top and len(row) == width]
    has_header = _is_header(rows[top], below, numeric) if options.header is None else options.header
    if options.decimal:
        notation = Notation(options.decimal, stated=True)
    else:
        cells = (cell for position in numeric for cell in columns[position])
        notation = Notation.seen_in(cells, default=None if dialect.separator == ";" else ".")
    headings = _headings(rows[top], width, below) if has_header else [""] * width
    title_rows = sum(number < top for number in rows)
    # A row of dashes under the header is a rule, or stands for units.
    is_ruled = has_header and top + 1 in rows and not "".join(rows[top + 1]).strip("-= ")
    first_row = top + has_header + is_ruled
    return Layout(dialect, tuple(headings), title_rows, first_row, notation)


def _readable_rows(lines: Sequence[str], dialect: Dialect) -> list[Row]:
    """Return the rows before the first fault, which the reader proper will meet and name."""
    rows = []
    try:
        for row in dialect.split(lines):
            rows.append(row)
    except csv.Error:
        pass
    return rows


def _usual_width(rows: Iterable[Row]) -> tuple[int, int]:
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
            width, count = _usual_width(_readable_rows(lines, _dialect(lines, separator, lenient=True)))
            agreement[separator] = count if width > 1 else 0
    if any(agreement.values()):
        return max(agreement, key=agreement.__getitem__)
    words = [line.split() for line in filled[-20:]]
    is_spaced = _usual_width(words)[0] > 1 and _is_mostly_numbers([word for row in words for word in row])
    return " " if is_spaced else ","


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
        if "expected after" in str(error) or len(_readable_rows(lines, Dialect(separator))) < len(lines) - 20:
            return Dialect(separator, quoted=False)
    return Dialect(separator, quoted=bool(re.search(r'(?m)(^|\t)"', text)))


def _is_mostly_numbers(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if not is_gap(cell)]
    return 2 * sum(map(is_number, filled)) > len(filled)


def _holds_data(row: Row, numeric: set[int]) -> bool:
    return _is_mostly_numbers([cell for position, cell in enumerate(row) if position in numeric])


def _top_row(rows: dict[int, Row], width: int, numeric: set[int]) -> int:
    """Return the number of the header, or of the first row of data where there is no header."""
    # A title fills few cells, whether or not a spreadsheet has padded it with separators.
    filled = {number: sum(bool(cell.strip()) for cell in row) for number, row in rows.items()}
    usual = sorted(filled.values())[len(rows) // 2]
    wide = [number for number, row in rows.items() if len(row) >= width - 1]
    # "Year:,2024" is a detail of the export, not data.
    data = (n for n in wide if _holds_data(rows[n], numeric) and not rows[n][0].rstrip().endswith(":"))
    if (first := next(data, None)) is None:
        return next((n for n in wide if filled[n] >= max(min(2, width), usual / 2)), min(rows))
    first_full = next((n for n in itertools.chain([first], data) if filled[n] >= usual), first)
    least = 1 if width <= 2 else 2
    above = [n for n in wide if n < first_full and filled[n] >= least and not _holds_data(rows[n], numeric)]
    if not above or width == 1:
        return above[-1] if above else first
    # The fullest of them names the columns. Among equals a blank row sets a title apart, and a
    # second row of words (units, say) is left to be refused as data rather than taken for names.
    header = max(above, key=lambda n: (filled[n], n + 1 in rows or n == above[-1], -n))
    return header if first > header or filled[header] >= usual else first


def _is_header(row: Row, below: Sequence[Row], numeric: set[int]) -> bool:
    if not below:
        return not _is_mostly_numbers(row)
    if len(row) != len(below[0]):
        return True
    if not _holds_data(row, numeric) and not all(is_gap(row[position]) for position in numeric):
        return True
    # There is no word above a number, so look at the other columns: a name does not recur as a value.
    tops = {place: fold(cell) for place, cell in enumerate(row) if place not in numeric and cell.strip()}
    counts = {place: Counter(fold(other[place]) for other in below) for place in tops}
    is_new_level = any(
        tops[place] not in levels and len(levels) > 1 and min(levels.values()) > 1
        for place, levels in counts.items()
    )
    recurring = sum(top in counts[place] for place, top in tops.items())
    if recurring > is_new_level:
        return False
    if not numeric:
        return True
    # Numbers as names (0, 1, 2, or years, or wavelengths) are whole and rise in even steps.
    names = [int(row[place]) for place in sorted(numeric) if re.fullmatch(r"\s*\d{1,6}\s*", row[place])]
    steps = {second - first for first, second in itertools.pairwise(names)}
    if len(names) < len(numeric) or len(steps) != 1 or min(steps) <= 0 or row in below:
        return False
    return is_new_level or (names[:2] == [0, 1] and not tops) or names[0] in _YEARS or len(names) > _LONG_RUN


def _headings(row: Row, width: int, below: Sequence[Row]) -> Row:
    if len(row) == width - 1:
        # Either the rows end in a separator, or they start with names that R gives no heading.
        return ["", *row] if any(other[-1].strip() for other in below) else [*row, ""]
    return row[:width] if is_blank(row[width:]) else row
