"""Tables of numbers as coloured grids: a search's scores, a confusion matrix, the segments' profiles."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike

from mixmargin.arrays import Floats
from mixmargin.plot.style import INK, plain, ready

_MOST_WRITTEN_COLUMNS = 12
_MOST_WRITTEN_ROWS = 20


def search_heatmap(search: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the cross-validated score at each C and gamma of a fitted `SVCSearch`, with the best framed."""
    ax = ready(ax)
    points = [(point["C"], point.get("gamma", "")) for point in search.cv_results_["params"]]
    costs, gammas = (sorted(set(values), key=_numbers_first) for values in zip(*points, strict=True))
    scores = np.full((len(gammas), len(costs)), np.nan)
    for (cost, gamma), score in zip(points, search.cv_results_["mean_test_score"], strict=True):
        scores[gammas.index(gamma), costs.index(cost)] = score
    # The scale covers the better scores, or a few hopeless corners would flatten the rest.
    floor = min(np.nanquantile(scores, 0.25), np.nanmax(scores) - 1e-3)
    look = {"cmap": "viridis", "vmin": floor, "vmax": np.nanmax(scores), "origin": "lower"}
    _grid(ax, scores, _ticks(gammas), _ticks(costs), lambda row, column: f"{scores[row, column]:.3f}", look)
    best = costs.index(search.best_params_["C"]), gammas.index(search.best_params_.get("gamma", ""))
    frame = Rectangle((best[0] - 0.5, best[1] - 0.5), 1, 1, fill=False, color=INK, lw=2.5, clip_on=False)
    ax.add_patch(frame)
    ax.set(xlabel="C (higher: fewer training errors allowed)")
    ax.set(ylabel="gamma (higher: a more winding boundary)" if gammas != [""] else "")
    return ax


def confusion(counts: ArrayLike, classes: Sequence[Any], *, ax: Axes | None = None) -> Axes:
    """Draw a confusion matrix, true classes down and predicted ones across, shaded by share of the row."""
    ax, counts = ready(ax), np.asarray(counts)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    labels = [plain(label, 18) for label in classes]
    look = {"cmap": "Blues", "vmin": 0, "vmax": 1}
    _grid(ax, shares, labels, labels, lambda row, column: f"{counts[row, column]:,}", look)
    ax.set(xlabel="predicted", ylabel="true")
    return ax


def profiles(departures: ArrayLike, names: Sequence[str], *, ax: Axes | None = None) -> Axes:
    """Draw how far each cluster (a row of `departures`) lies from the mean, in standard deviations."""
    ax, values = ready(ax), np.asarray(departures, dtype=np.float64).T
    look = {"cmap": "PuOr_r", "vmin": -2.5, "vmax": 2.5}
    clusters = [str(number) for number in range(values.shape[1])]
    labels = [plain(name) for name in names]
    _grid(ax, values, labels, clusters, lambda row, column: f"{values[row, column]:+z.1f}", look)
    ax.set(xlabel="cluster")
    return ax


def photo(pixels: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Show a picture, of shape (height, width, 3 or 4), without axes."""
    ax = ready(ax)
    ax.imshow(pixels)
    ax.set_axis_off()
    return ax


def _numbers_first(value: Any) -> tuple[bool, Any]:
    return isinstance(value, str), value


def _ticks(values: Sequence[Any]) -> list[str]:
    return [value if isinstance(value, str) else f"{float(f'{value:.3g}'):g}" for value in values]


def _grid(
    ax: Axes,
    values: Floats,
    rows: Sequence[str],
    columns: Sequence[str],
    write: Callable[[int, int], str],
    look: dict[str, Any],
) -> None:
    """Colour the cells, and write in them where there is room, or else add a colour bar."""
    image = ax.imshow(values, aspect="auto", interpolation="none", **look)
    slanted: dict[str, Any] = {"rotation": 40, "ha": "right"} if sum(map(len, columns)) > 45 else {}
    ax.set_xticks(range(len(columns)), columns, **slanted)
    ax.set_yticks(range(len(rows)), rows)
    ax.tick_params(length=0, labelsize="small" if len(rows) <= _MOST_WRITTEN_ROWS else "x-small")
    ax.spines[:].set_visible(False)
    if len(columns) > _MOST_WRITTEN_COLUMNS or len(rows) > _MOST_WRITTEN_ROWS:
        ax.figure.colorbar(image, ax=ax)
        return
    size = "large" if values.size <= 9 else "medium" if max(values.shape) <= 7 else "x-small"
    brightness = image.to_rgba(values)[..., :3] @ (0.3, 0.59, 0.11)
    for row, column in np.argwhere(~np.isnan(values)):
        ink = INK if brightness[row, column] > 0.55 else "white"
        ax.text(column, row, write(row, column), color=ink, ha="center", va="center", fontsize=size)
