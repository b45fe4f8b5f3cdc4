"""Drawing into a file, on figures that pyplot does not know: no window opens and nothing needs closing."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from matplotlib.axes import Axes
from matplotlib.figure import Figure


def new_axes(size: tuple[float, float]) -> Axes:
    """Return the axes of a new figure, whose size is in inches."""
    return Figure(size, dpi=100, layout="constrained").add_subplot()


def figure_of(ax: Axes) -> Figure:
    """Return the whole figure, also where the axes lie in a part of one."""
    figure = ax.figure.figure
    assert isinstance(figure, Figure)
    return figure


@contextmanager
def any_script() -> Iterator[None]:
    """Let a label be in a script that the font lacks, without a warning for each letter."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield
