"""Pictures of a few labelled points: boundaries with their margins, convex hulls, and lifted points."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy.spatial import ConvexHull, QhullError

from mixmargin.arrays import Booleans, Floats
from mixmargin.plot.style import (
    INK,
    LEVELS,
    MUTED,
    PALETTE,
    colours,
    dots,
    is_constant,
    key,
    legend,
    margin_lines,
    marker,
    plain,
    ring_supports,
    washes,
)
from mixmargin.plot.worked import Scene, bare_line, flattened


class Separator(NamedTuple):
    """A decision function of rows, and the number of nodes along each axis at which to call it."""

    decide: Callable[[Floats], Floats]
    nodes: int


def flat(w: Floats, b: float) -> Separator:
    """Return f(x) = w.x + b."""
    return Separator(lambda X: X @ w + b, 50)


def separators(
    scene: Scene,
    functions: Mapping[str, Separator],
    ax: Axes,
    *,
    supports: Booleans | None = None,
    queries: Floats | None = None,
) -> Axes:
    """Draw each function's boundary and margins. For points on a line, draw the functions themselves."""
    scene.frame(ax, queries)
    entries, is_alone = scene.draw(ax), len(functions) == 1
    for number, (name, separator) in enumerate(functions.items()):
        colour = INK if is_alone else PALETTE[2 + number]
        (_graph if scene.is_line else _contours)(ax, separator, colour, wash=is_alone)
        entries.append(key("f(x)" if scene.is_line and is_alone else name, color=colour, linestyle="-"))
    entries.append(key("margin", color=MUTED, linestyle="--", lw=1))
    if scene.is_line:
        ax.set_ylabel("f(x)")
        for level, style in LEVELS.items():
            ax.axhline(level, color=MUTED, linestyle=style, linewidth=0.8)
    if supports is not None:
        entries.append(ring_supports(ax, flattened(scene.points[supports]), 190))
    if queries is not None:
        entries.append(_stars(ax, queries, "new point"))
    legend(ax, entries)
    return ax


def _graph(ax: Axes, separator: Separator, colour: str, *, wash: bool) -> None:
    x = np.linspace(*ax.get_xlim(), separator.nodes)
    values = separator.decide(x[:, None])
    ax.plot(x, values, color=colour, linewidth=1.6)
    wash = wash and not is_constant(values)
    for side, tint in zip((values <= 0, values >= 0), washes(2)([0, 1]), strict=True):
        ax.fill_between(x, values, where=(side & wash).tolist(), color=tint, interpolate=True, zorder=0)


def _contours(ax: Axes, separator: Separator, colour: str, *, wash: bool) -> None:
    x, y = np.meshgrid(*(np.linspace(*limits, separator.nodes) for limits in (ax.get_xlim(), ax.get_ylim())))
    values = np.ma.masked_invalid(separator.decide(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape))
    margin_lines(ax, x, y, values, colour, wash=wash)


def hulls(scene: Scene, common_point: Floats | None, ax: Axes) -> Axes:
    """Draw each class's convex hull, and a point that lies in both if there is one."""
    scene.frame(ax)
    entries = scene.draw(ax)
    if scene.is_line:
        bare_line(ax)
    for number, colour in enumerate(colours(2)):
        members = flattened(scene.points[scene.groups == number])
        try:
            corners, width = members[ConvexHull(members).vertices], 1.5
        except QhullError:  # The hull is a segment or a point.
            corners, width = np.unique(members, axis=0), 5
        ax.fill(*corners.T, facecolor=(*colour, 0.2), edgecolor=(*colour, 0.5), linewidth=width)
    if common_point is not None:
        entries.append(_stars(ax, common_point[None], "in both hulls"))
    ax.set_title("convex hulls")
    legend(ax, entries)
    return ax


def lifted(scene: Scene, plane: tuple[Floats, float] | None, ax: Axes) -> Axes:
    """Draw images of up to three features, with the plane (w, b) between them.

    For three, axes with depth take the place of flat ones, and are returned.
    """
    if scene.points.shape[1] < 3:
        ax = hulls(scene, None, ax) if plane is None else separators(scene, {"boundary": flat(*plane)}, ax)
    else:
        ax = _in_space(scene, plane, ax)
    ax.set_title("the points after the feature map")
    return ax


def _in_space(scene: Scene, plane: tuple[Floats, float] | None, ax: Any) -> Axes:
    if ax.name != "3d":
        figure, place = ax.figure, ax.get_subplotspec()
        ax.remove()
        ax = figure.add_subplot(place, projection="3d")
    entries = []
    for number, (label, colour) in enumerate(zip(scene.labels, colours(2), strict=True)):
        look = {"color": colour, "marker": marker(number)}
        ax.scatter(*scene.points[scene.groups == number].T, s=50, depthshade=False, **look)
        entries.append(key(f"class {plain(label)}", **look))
    if plane is not None and plane[0].any():
        w, b = plane
        # Spread a sheet over the two axes that the plane is least steep against.
        upright = int(np.argmax(abs(w) * np.ptp(scene.points, axis=0)))
        sides = [
            [0.0] if k == upright else [column.min(), column.max()] for k, column in enumerate(scene.points.T)
        ]
        sheet = np.stack(np.meshgrid(*sides, indexing="ij"), axis=-1).reshape(2, 2, 3)
        sheet[..., upright] = -(sheet @ w + b) / w[upright]
        ax.plot_surface(*sheet.T, color=MUTED, alpha=0.25, shade=False)
        entries.append(key("boundary", color=MUTED, marker="s", alpha=0.4))
    ax.set(**dict(zip(("xlabel", "ylabel", "zlabel"), scene.axis_labels(), strict=True)))
    ax.locator_params(nbins=4)
    ax.view_init(elev=14)
    ax.set_box_aspect(None, zoom=0.88)
    legend(ax, entries)
    return ax


def _stars(ax: Axes, points: Floats, label: str) -> Any:
    dots(ax, flattened(points), s=170, marker="*", color=INK, zorder=5)
    return key(label, marker="*", color=INK, markersize=10)
