"""Working out, from its first rows, where a text table stands in its file: title, header and data."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mixmargin.io.dialect import Dialect, Row, find_dialect, is_blank, readable_rows, usual_width
from mixmargin.io.options import ReadOptions
from mixmargin.prepare.labels import fold
from mixmargin.prepare.numerals import Notation, are_mostly_numbers, is_gap

_SAMPLE_CELLS = 4000
_YEARS = range(1800, 2200)
_LONG_RUN = 5
_COMMENT = re.compile(r"\s*#([\s#]|$)")


@dataclass(frozen=True)
class Layout:
    """Where a table stands in its file: `title_rows`, perhaps a header, and the data from `first_row`."""

    dialect: Dialect
    headings: tuple[str, ...]
    title_rows: int
    first_row: int
    notation: Notation


def find_layout(lines: Sequence[str], options: ReadOptions) -> Layout | None:
    """Return the layout of a file that starts with these lines, or None if they hold no cell."""
    dialect = find_dialect(lines, options)
    numbered = itertools.islice(enumerate(readable_rows(lines, dialect)), options.skip, None)
    rows = {number: row for number, row in numbered if not is_blank(row)}
    if not rows:
        return None
    width = usual_width(rows.values())[0]
    body = [row for row in rows.values() if len(row) == width][1:]
    # The later rows are the least likely to be titles.
    sample = body[-max(_SAMPLE_CELLS // width, 5) :]
    columns = [[row[position] for row in sample] for position in range(width)]
    numeric = {position for position, cells in enumerate(columns) if are_mostly_numbers(cells)}

    top = (
        _top_row(_past_comments(rows, width, numeric), width, numeric) if options.skip is None else min(rows)
    )
    below = [row for number, row in rows.items() if number > top and len(row) == width]
    has_header = _is_header(rows[top], below, numeric) if options.header is None else options.header
    if options.decimal:
        notation = Notation(options.decimal, stated=True)
    else:
        cells = [cell for position in numeric for cell in columns[position]]
        notation = Notation.seen_in(cells, dialect.separator)
    headings = _headings(_unmarked(rows[top], width), width, below) if has_header else [""] * width
    title_rows = sum(number < top for number in rows)
    # A row of dashes under the header is a rule, or stands for units.
    is_ruled = has_header and top + 1 in rows and not "".join(rows[top + 1]).strip("-= ")
    first_row = top + has_header + is_ruled
    return Layout(dialect, tuple(headings), title_rows, first_row, notation)


def _holds_data(row: Row, numeric: set[int]) -> bool:
    return are_mostly_numbers([cell for position, cell in enumerate(row) if position in numeric])


def _has_names(row: Row, numeric: set[int]) -> bool:
    """Tell whether a row has words where the table has numbers."""
    return not _holds_data(row, numeric) and not all(
        is_gap(cell) for place, cell in enumerate(row) if place in numeric
    )


def _past_comments(rows: dict[int, Row], width: int, numeric: set[int]) -> dict[int, Row]:
    """Leave out the comments above a table of numbers. The last one may be its header, as NumPy writes it."""

    def is_comment(row: Row) -> bool:
        return bool(_COMMENT.match(row[0])) and not (len(row) == width and _holds_data(row, numeric))

    comments = list(itertools.takewhile(lambda number: is_comment(rows[number]), rows))
    others = dict(itertools.islice(rows.items(), len(comments), None))
    if not (comments and others and numeric):
        return rows
    names, first = _unmarked(rows[comments[-1]], width), next(iter(others.values()))
    fits = len(names) >= width - is_blank(first[-1:]) and is_blank(names[width:])
    # Prose has a space after its commas. A lone row without, such as "# of rooms,price", names the columns.
    last = rows[comments[-1]]
    is_tight = (
        len(comments) == 1 and len(last) == width > 1 and not any(cell.startswith(" ") for cell in last)
    )
    below = [row for row in others.values() if len(row) == len(first)][1:]
    is_header = fits and (is_tight or not _is_header(first, below, numeric))
    return {comments[-1]: names} | others if is_header else others


def _unmarked(row: Row, width: int) -> Row:
    """Drop the mark of ``# x y``, which a separator of spaces makes a cell of its own."""
    return row[1:] if row[0] == "#" and len(row) == width + 1 and row[-1].strip() else row


def _top_row(rows: dict[int, Row], width: int, numeric: set[int]) -> int:
    """Return the number of the header, or of the first row of data where there is no header."""
    # A title fills few cells, whether or not a spreadsheet has padded it with separators.
    filled = {number: sum(map(bool, map(str.strip, row))) for number, row in rows.items()}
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
        return not are_mostly_numbers(row)
    if len(row) != len(below[0]):
        return True
    if _has_names(row, numeric):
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
