"""What the pictures of worked solutions share: a few numbered points, on a line or in a plane."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mixmargin.arrays import Floats, Integers
from mixmargin.plot.style import INK, colours, dots, key, marker, plain

#: The room around the points, as a share of their extent.
_ROOM = 0.3
#: Axes share a unit unless one extent is this many times the other.
_SQUARISH = 8


@dataclass(frozen=True, eq=False)
class Scene:
    """Points of one or two coordinates. Those of one lie on the horizontal axis."""

    points: Floats
    names: Sequence[str] | None = None
    #: Each point's place in `labels`.
    groups: Integers | None = None
    labels: Sequence[Any] = ()
    #: Further points that the view must take in.
    landmarks: Floats | None = None

    @property
    def is_line(self) -> bool:
        """Whether the points have one coordinate."""
        return bool(self.points.shape[1] == 1)

    def axis_labels(self) -> list[str]:
        """Name each coordinate."""
        numbered = ["x"] if self.is_line else [f"x{k}" for k in range(1, self.points.shape[1] + 1)]
        return [plain(name, 50) for name in self.names or numbered]

    def frame(self, ax: Axes, *others: Floats | None) -> None:
        """Label the axes, and fix a view of the points and any others, to scale if that is readable."""
        shown = np.vstack([part for part in (self.points, self.landmarks, *others) if part is not None])
        low, high = shown.min(axis=0), shown.max(axis=0)
        extent = np.where(high > low, high - low, (high - low).max() or 1)
        is_square = not self.is_line and extent.max() <= _SQUARISH * extent.min()
        room = _ROOM * (np.full(2, extent.max()) if is_square else extent)
        ax.set(xlim=(low[0] - room[0], high[0] + room[0]), xlabel=self.axis_labels()[0])
        if not self.is_line:
            ax.set(ylim=(low[1] - room[1], high[1] + room[1]), ylabel=self.axis_labels()[1])
        if is_square:
            ax.set_aspect("equal")

    def draw(self, ax: Axes, blend: Floats | None = None) -> list[Any]:
        """Draw the numbered points, by group or in a `blend` of colours each, and return the groups' keys."""
        places, entries = flattened(self.points), []
        if self.groups is None:
            dots(ax, places, c=INK if blend is None else blend, alpha=1, zorder=4, clip_on=False)
        for number, (label, colour) in enumerate(zip(self.labels, colours(len(self.labels)), strict=True)):
            look = {"color": colour, "marker": marker(number)}
            dots(ax, places[self.groups == number], alpha=1, zorder=4, **look)
            entries.append(key(f"class {plain(label)}", **look))
        for place in np.unique(places, axis=0):
            numbers = ", ".join(map(str, np.flatnonzero((places == place).all(axis=1)) + 1))
            ax.annotate(
                numbers, place, (7, 7), textcoords="offset points", color=INK, fontsize="small", zorder=5
            )
        return entries


def flattened(points: Floats) -> Floats:
    """Return where points are drawn."""
    return np.pad(points, ((0, 0), (0, 2 - points.shape[1])))


def bare_line(ax: Axes) -> None:
    """Make a picture of one coordinate a number line."""
    ax.set(ylim=(-1, 1), yticks=[])
    ax.spines["left"].set_visible(False)
    ax.axhline(0, color=INK, linewidth=0.5, zorder=0)
