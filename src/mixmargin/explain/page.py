"""A worked solution before it is rendered: headings, sentences, equations and tables.

Our own strings may hold mathematics between dollar signs, in the part of TeX that `render.tex` reads.
A user's text travels as `Quoted`, and is never read as markup.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from mixmargin.explain.numerals import Numerals
from mixmargin.prepare.wording import listing


class Quoted:
    """A user's text, with control characters spelt out."""

    def __init__(self, text: object) -> None:
        self.text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


Piece: TypeAlias = str | Quoted


@dataclass(frozen=True)
class Heading:
    """The start of a step."""

    text: str


@dataclass(frozen=True)
class Paragraph:
    """Sentences."""

    pieces: tuple[Piece, ...]


@dataclass(frozen=True)
class Equations:
    """Formulas in TeX, each on a line of its own."""

    lines: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """Rows of cells. The first row is the header, and the first column names the rows."""

    rows: tuple[tuple[Piece, ...], ...]


Block: TypeAlias = Heading | Paragraph | Equations | Table


class Page(Numerals):
    """Collects the blocks of a solution, and writes the numbers in them."""

    def __init__(self, title: str, digits: int) -> None:
        super().__init__(digits)
        self.title = title
        self.blocks: list[Block] = []

    def step(self, heading: str) -> None:
        """Start the next numbered step."""
        number = 1 + sum(isinstance(block, Heading) for block in self.blocks)
        self.blocks.append(Heading(f"{number}. {heading}"))

    def say(self, *pieces: Piece) -> None:
        """Add a paragraph."""
        self.blocks.append(Paragraph(pieces))

    def show(self, *lines: str) -> None:
        """Add equations."""
        self.blocks.append(Equations(lines))

    def table(self, *columns: tuple[Piece, Iterable[Piece]]) -> None:
        """Add a table, given each column's heading and cells."""
        self.blocks.append(Table(tuple(zip(*((head, *cells) for head, cells in columns), strict=True))))

    def matrix(self, corner: str, rows: Sequence[Sequence[str]]) -> None:
        """Add a square table of cells, with its rows and columns numbered."""
        columns = enumerate(zip(*rows, strict=True), 1)
        self.table(numbering(corner, len(rows)), *((str(number), cells) for number, cells in columns))


def numbering(heading: str, count: int) -> tuple[str, Iterator[str]]:
    """Return a column that counts from 1."""
    return heading, map(str, range(1, count + 1))


def named(noun: str, positions: Iterable[int]) -> str:
    """Return "point 1" or "points 1 and 3" for positions that count from 0."""
    numbers = [str(position + 1) for position in positions]
    return f"{noun}{'s' * (len(numbers) > 1)} {listing(numbers)}" if numbers else f"no {noun}"
