"""Pictures of a support vector classifier on its training rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree
from sklearn.base import is_classifier

from mixmargin.arrays import Floats, Integers, Matrix, MatrixLike, dense
from mixmargin.plot.plane import Plane, model_of, one_per_row, rows_and_names
from mixmargin.plot.style import (
    INK,
    LEVELS,
    MUTED,
    colours,
    dots,
    key,
    legend,
    margin_lines,
    marker,
    plain,
    ready,
    ring_supports,
    some_rows,
    washes,
)

#: Slack below this is the solver's tolerance, not a violation of the margin.
_LEAST_SLACK = 1e-2
#: Beyond this many, rings and lines of slack would bury the points.
_MOST_MARKED = 400
_SQUARISH = 3


def boundary(
    svc: Any, X: MatrixLike, y: ArrayLike, *, names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a classifier's boundary and margins, with its support vectors ringed and their slack as lines.

    X and y are the rows that it was fitted on. Two columns are drawn as they are. With more (or one),
    two classes are laid out by their decision value, which shows boundary, margins and slack exactly.
    Three or more classes have no single margin: they get their regions in two columns, and the rows
    alone on a projection beyond.
    """
    ax, svc = ready(ax), model_of(X, svc)
    rows, names = rows_and_names(X, names)
    if not is_classifier(svc):
        raise ValueError(f"boundary draws a classifier, not a {type(svc).__name__}")
    shown = some_rows(rows.shape[0])
    classes = _places(svc.classes_, one_per_row(y, "y", rows)[shown])
    # A model from a LIBSVM file does not know which rows its support vectors were.
    rows, supports = rows[shown], np.isin(shown, getattr(svc, "support_", []))
    is_binary = len(svc.classes_) == 2
    values = svc.decision_function(rows) if is_binary else None

    if len(names) == 1 or (is_binary and len(names) > 2):
        points = _by_decision_value(ax, rows, names, values, classes)
    else:
        plane = Plane.through(rows, names)
        points = plane.project(rows)
        plane.label(ax)
    entries = _draw_classes(ax, points, classes, svc.classes_)
    if 0 < supports.sum() <= _MOST_MARKED:
        entries.append(ring_supports(ax, points[supports], np.clip(1500 / np.sqrt(len(points)), 22, 190)))
    ax.margins(0.1 if len(points) > 20 else 0.3)
    if len(names) == 2 and np.ptp(points, axis=0).max() <= _SQUARISH * np.ptp(points, axis=0).min():
        ax.set_aspect("equal")  # Only then does the margin look as wide as it is.

    if values is not None:
        if len(names) == 2:
            margins = margin_lines(ax, *plane.mesh(ax, svc.decision_function), INK, wash=True)
        else:
            margins = _upright_margins(ax, points)
        entries += [key("boundary", color=INK, linestyle="-"), key("margin", color=INK, linestyle="--", lw=1)]
        entries += _draw_slack(ax, points, classes, values, margins)
    elif len(names) == 2:
        x, v, winners = plane.mesh(ax, lambda nodes: _places(svc.classes_, svc.predict(nodes)))
        ax.contourf(x, v, winners, np.arange(len(svc.classes_) + 1) - 0.5, cmap=washes(len(svc.classes_)))
    legend(ax, entries)
    return ax


def _places(classes: NDArray[Any], labels: NDArray[Any]) -> Integers:
    places = {label: place for place, label in enumerate(classes.tolist())}
    try:
        return np.array([places[label] for label in labels.tolist()])
    except KeyError as error:
        raise ValueError(f"y holds {error}, which is not one of the model's classes") from None


def _by_decision_value(
    ax: Axes, rows: Matrix, names: Sequence[str], values: Floats | None, classes: Integers
) -> Floats:
    if len(names) > 1:
        plane = Plane.through(rows, names)
        heights, label = plane.project(rows)[:, 0], plane.labels[0]
    else:
        heights, label = dense(rows)[:, 0], plain(names[0], 50)
    ax.set(xlabel="class" if values is None else "decision value f(x)", ylabel=label)
    return np.column_stack([classes if values is None else values, heights])


def _draw_classes(ax: Axes, points: Floats, classes: Integers, labels: Sequence[Any]) -> list[Any]:
    entries = []
    for number, (label, colour) in enumerate(zip(labels, colours(len(labels)), strict=True)):
        look = {"color": colour, "marker": marker(number)}
        dots(ax, points[classes == number], among=len(points), zorder=3, **look)
        entries.append(key(plain(label), **look))
    return entries


def _upright_margins(ax: Axes, points: Floats) -> list[Floats]:
    """Draw f = -1, 0 and 1 where f is the horizontal axis, and return the points' feet on each margin."""
    for value, style in LEVELS.items():
        ax.axvline(value, color=INK, linestyle=style, linewidth=1 if value else 1.6)
    left, right = ax.get_xlim()
    for end, wash in zip((left, right), washes(2)([0, 1]), strict=True):
        ax.axvspan(0, end, color=wash, linewidth=0, zorder=0)
    ax.set_xlim(left, right)
    return [np.column_stack([np.full(len(points), side), points[:, 1]]) for side in (-1, 1)]


def _draw_slack(
    ax: Axes, points: Floats, classes: Integers, values: Floats, margins: list[Floats]
) -> list[Any]:
    """Join each row that violates its class's margin to the nearest point of that margin."""
    violating = 1 - (2 * classes - 1) * values > _LEAST_SLACK
    if not 0 < violating.sum() <= _MOST_MARKED:
        return []
    for number, margin in enumerate(margins):
        starts = points[violating & (classes == number)]
        if len(starts) and len(margin):
            ends = margin[KDTree(margin).query(starts)[1]]
            segments = list(np.stack([starts, ends], axis=1))
            ax.add_collection(LineCollection(segments, colors=MUTED, linewidths=0.8, zorder=2), autolim=False)
    return [key("slack", color=MUTED, linestyle="-", lw=0.8)]
