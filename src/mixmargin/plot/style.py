"""What all pictures share: colours, axes, legends, and users' text kept as text."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgb
from matplotlib.lines import Line2D

from mixmargin.arrays import Floats, Integers

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness, then
# four of Paul Tol's muted colours.
PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288"),
    *("#999933", "#882255", "#44AA99", "#5A5A5A"),
)
MARKERS = "os^Dv<>PXph"
#: The values of a decision function that are drawn, each with its line: the boundary between two margins.
LEVELS = {-1: "--", 0: "-", 1: "--"}
INK = "#222222"
MUTED = "#8A8A8A"
FAINT = "#DADADA"

#: More points than this hide each other, and only slow the drawing down.
MOST_POINTS = 4000
_MOST_LEGEND_ENTRIES = 16
_WASH = 0.12
_NOISE = 1e-12
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]")


def colours(n: int) -> Floats:
    """Return n colours as rows of red, green and blue."""
    if n <= len(PALETTE):
        return np.array([to_rgb(colour) for colour in PALETTE[:n]])
    # Steps of the golden ratio keep neighbouring numbers far apart on the scale.
    return colormaps["viridis"](np.arange(n) * 0.618 % 1)[:, :3]


def washes(n_classes: int) -> ListedColormap:
    """Return the pale colours that stand behind each class."""
    return ListedColormap(1 - _WASH * (1 - colours(n_classes)))


def marker(number: int) -> str:
    """Return a group's marker, which tells groups apart where colour cannot."""
    return MARKERS[number % len(MARKERS)]


def plain(text: object, length: int = 28) -> str:
    """Return a user's text fit for a label: short, on one line, and never typeset as mathematics."""
    line = _CONTROL.sub(" ", str(text))
    line = line if len(line) <= length else line[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"
    return line.replace("$", r"\$")


def ready(ax: Axes | None) -> Axes:
    """Return the given axes, or those of a new figure, without the frame's top and right."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panels(ax: Sequence[Axes] | None, rows: int, columns: int) -> list[Axes]:
    """Return the given axes of a picture that has several, or those of a new figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        size = (4.5 * columns, 3.8 * rows)
        _, ax = plt.subplots(rows, columns, sharex=True, sharey=True, figsize=size, layout="constrained")
    flat = list(np.ravel(np.asarray(ax, dtype=object)))
    if len(flat) != rows * columns:
        raise ValueError(f"this picture needs {rows * columns} axes in ax=, got {len(flat)}")
    return flat


def key(label: str, **look: Any) -> Line2D:
    """Return a legend entry: a marker, unless `look` gives a line style."""
    look.setdefault("linestyle", "")
    return Line2D([], [], label=label, **look)


def legend(ax: Axes, entries: Sequence[Any], title: str | None = None) -> None:
    """Put a legend to the right of the data, unless it would be too long to read."""
    if 0 < len(entries) <= _MOST_LEGEND_ENTRIES:
        # Matplotlib hides a label that starts with an underscore.
        labels = [re.sub("^_", "\N{ZERO WIDTH SPACE}_", entry.get_label()) for entry in entries]
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "alignment": "left"}
        ax.legend(
            entries, labels, title=title, frameon=False, fontsize="small", title_fontsize="small", **place
        )


def some_rows(n_rows: int) -> Integers:
    """Return the rows to draw: all of them, or the same random few thousand each time."""
    if n_rows <= MOST_POINTS:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, MOST_POINTS, replace=False))


def dots(ax: Axes, points: Floats, *, among: int | None = None, **look: Any) -> None:
    """Scatter points, smaller the more there are in the picture (`among`)."""
    count = among or len(points)
    size = float(np.clip(500 / np.sqrt(max(count, 1)), 7, 60))
    usual: dict[str, Any] = {
        "s": size,
        "linewidths": 0,
        "alpha": 0.9 if count < 1000 else 0.65,
        "rasterized": count > 500,
    }
    ax.scatter(points[:, 0], points[:, 1], **(usual | look))


def is_constant(values: Floats) -> bool:
    """Tell whether a decision function varies only by rounding, as it does where w = 0."""
    return not np.ma.masked_invalid(values).ptp() > _NOISE


def margin_lines(ax: Axes, x: Floats, y: Floats, values: Floats, colour: str, *, wash: bool) -> list[Floats]:
    """Draw f = -1, 0 and 1 from its values on a mesh, and return many points along each margin."""
    if is_constant(values):
        return [np.empty((0, 2))] * 2
    if wash:
        reach = abs(values).max() + 1
        ax.contourf(x, y, values, [-reach, 0, reach], cmap=washes(2), zorder=0)
    lines = ax.contour(
        x, y, values, list(LEVELS), colors=colour, linestyles=list(LEVELS.values()), linewidths=[1, 1.6, 1]
    )
    return [np.asarray(path.vertices) for path in lines.get_paths()[::2]]


def ring_supports(ax: Axes, points: Floats, size: float) -> Line2D:
    """Ring the support vectors, and return their legend entry."""
    dots(ax, points, s=size, facecolors="none", edgecolors=INK, linewidths=0.7, zorder=4)
    return key("support vector", marker="o", markerfacecolor="none", color=INK, markersize=9)
