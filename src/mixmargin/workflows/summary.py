"""What a job found, in a form that the terminal, the report and ``--json`` all draw on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Grid:
    """A small table of ready text. The columns at `worded` are set to the left, numbers to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    worded: Sequence[int] = (0,)

    def turned(self) -> "Grid":
        """Return the grid with its rows as columns."""
        header, *rows = zip(self.header, *self.rows, strict=True)
        return Grid(header, rows)


@dataclass(frozen=True)
class Section:
    """A heading over sentences, and perhaps a grid."""

    heading: str
    sentences: Sequence[str] = ()
    grid: Grid | None = None


@dataclass(frozen=True)
class Picture:
    """A picture not yet drawn: `draw` takes ``ax=``. Its size is in inches."""

    caption: str
    draw: Callable[..., object]
    size: tuple[float, float] = (6.4, 4.2)


@dataclass(frozen=True)
class Summary:
    """A job's outcome.

    Attributes
    ----------
    title : str
    finding : str
        The answer, in a sentence or two.
    sections : sequence of Section
    facts : dict
        The same as plain data, which is what ``--json`` prints.
    cautions : sequence of str
        What the reader must know before relying on the finding.
    pictures : callable
        Returns the pictures. Only a report calls it, so only a report waits for Matplotlib.
    """

    title: str
    finding: str
    sections: Sequence[Section]
    facts: dict[str, Any]
    cautions: Sequence[str] = ()
    pictures: Callable[[], Sequence[Picture]] = field(default_factory=lambda: tuple, repr=False)
