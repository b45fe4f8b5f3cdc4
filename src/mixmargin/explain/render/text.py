"""A page as plain text for a terminal. Only a user's own words can be anything but ASCII."""

import re
import textwrap
from collections.abc import Iterator

from rich.cells import cell_len

from mixmargin.explain.page import Block, Equations, Heading, Page, Paragraph, Table
from mixmargin.explain.render.tex import Voice, as_plain

_INDENT, _GAP = "    ", "   "
#: Stands for a space at which a line must not break.
_TIE = "\N{NO-BREAK SPACE}"
#: A formula in a sentence stays on one line up to this length.
_SHORT = 50


def _inline(tex: str) -> str:
    formula = as_plain(tex)
    return formula.replace(" ", _TIE) if len(formula) <= _SHORT else _tied(formula)


_voice = Voice(str, _inline, "'{}'".format)


def to_text(page: Page, width: int) -> str:
    """Return the page in lines of about `width` characters at most."""
    parts = [f"{page.title}\n{'=' * len(page.title)}", *(_write(block, width) for block in page.blocks)]
    return "\n\n".join(parts).replace(_TIE, " ") + "\n"


def split_columns(table: Table, width: int) -> Iterator[Table]:
    """Cut a table that is too wide into several, which each repeat its first column."""
    sizes = [size + len(_GAP) for size in _column_sizes(table)]
    kept = [0]
    for column in range(1, len(sizes) + 1):
        if column == len(sizes) or (len(kept) > 1 and sum(sizes[k] for k in [*kept, column]) > width):
            yield Table(tuple(tuple(row[k] for k in kept) for row in table.rows))
            kept = [0]
        kept.append(column)


def _column_sizes(table: Table) -> list[int]:
    return [max(cell_len(_voice(cell)) for cell in column) for column in zip(*table.rows, strict=True)]


def _write(block: Block, width: int) -> str:
    match block:
        case Heading(text):
            return f"{text}\n{'-' * len(text)}"
        case Paragraph(pieces):
            return _wrap(_voice(*pieces), width, "", "")
        case Equations(lines):
            return "\n".join(_wrap(_tied(as_plain(line)), width, _INDENT, 2 * _INDENT) for line in lines)
        case Table():
            return "\n\n".join(map(_grid, split_columns(block, width - len(_INDENT) + len(_GAP))))


def _tied(formula: str) -> str:
    """Let a formula break only before a sign or after a comma, and not inside a short bracket."""
    short = r"\([^()]{,40}\)|\[\[.{,60}?\]\]"
    return re.sub(rf"{short}|(?<!,) (?![-+=~] )", lambda part: part[0].replace(" ", _TIE), formula)


def _wrap(text: str, width: int, first: str, others: str) -> str:
    return textwrap.fill(
        text,
        width,
        initial_indent=first,
        subsequent_indent=others,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _grid(table: Table) -> str:
    sizes = _column_sizes(table)
    header, *body = ([_voice(cell) for cell in row] for row in table.rows)
    return "\n".join(
        _INDENT
        + _GAP.join(" " * (size - cell_len(cell)) + cell for cell, size in zip(row, sizes, strict=True))
        for row in (header, ["-" * size for size in sizes], *body)
    )
