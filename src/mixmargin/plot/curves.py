"""Curves: a fit's progress, and the measures by which the number of clusters is chosen."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sklearn.metrics import silhouette_score

from mixmargin.arrays import MatrixLike
from mixmargin.mixture import BayesianGaussianMixture, KMeans
from mixmargin.plot.plane import rows_and_names
from mixmargin.plot.style import FAINT, INK, PALETTE, colours, key, legend, marker, ready, some_rows
from mixmargin.prepare.model import inner_model

_CRITERIA = {
    "bic": "BIC (lower is better)",
    "aic": "AIC (lower is better)",
    "icl": "ICL (lower is better)",
    "heldout": "held-out log-likelihood per row",
    "silhouette": "mean silhouette (higher is better)",
    "elbow": "bend of the likelihood",
    "log_likelihood": "log-likelihood",
}
_PROGRESS = {KMeans: "distortion", BayesianGaussianMixture: "lower bound"}
_RING: dict[str, Any] = {"marker": "o", "markersize": 13, "markerfacecolor": "none", "color": INK}
_MOST_MARKED_STEPS = 40


def likelihood(fit: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the log-likelihood climbing, step by step, for a fitted mixture or a sequence of values.

    A variational mixture has its lower bound drawn instead, and k-means its distortion.
    """
    fit = inner_model(fit)
    if not hasattr(fit, "diagnostics_"):
        return curve(ax, np.arange(len(fit)), fit, "step", "log-likelihood")
    history = fit.diagnostics_.history
    return curve(
        ax, np.arange(len(history)), history, "step", _PROGRESS.get(type(fit), "log-likelihood per row")
    )


def criterion(search: Any, name: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw a column of a `GaussianMixtureSearch`'s results against size, for each covariance type.

    `name` is "bic", "aic", "icl", "log_likelihood", or by default the search's own criterion. Fits
    that collapsed are left out, since their scores mean nothing.
    """
    ax, results, name = ready(ax), search.results_, name or search.criterion
    if name not in _CRITERIA or name not in results:
        raise ValueError(
            f"name must be one of {[known for known in _CRITERIA if known in results]}, got {name!r}"
        )
    sizes, kinds = results["n_components"], list(dict.fromkeys(results["covariance_type"]))
    values = np.where(results["collapsed"] & ~results["collapsed"].all(), np.nan, results[name])
    entries = []
    for number, (kind, colour) in enumerate(zip(kinds, colours(len(kinds)), strict=True)):
        rows = results["covariance_type"] == kind
        entries += ax.plot(sizes[rows], values[rows], color=colour, marker=marker(number), ms=4.5, label=kind)
    ax.plot(sizes[search.best_index_], values[search.best_index_], **_RING)
    legend(ax, [*entries, key("best", **_RING)])
    return _label(ax, "number of components", _CRITERIA[name])


def elbow(
    X: MatrixLike,
    sizes: Iterable[int] = range(1, 11),
    *,
    random_state: int | None = 0,
    ax: Axes | None = None,
) -> Axes:
    """Fit k-means at each size, and draw the distortion, whose bend suggests the number of clusters."""
    points = np.array([(fit.n_clusters, fit.inertia_) for fit in _kmeans_fits(X, sizes, random_state)])
    return curve(ax, points[:, 0], points[:, 1], "number of clusters", "distortion")


def silhouette(
    X: MatrixLike,
    sizes: Iterable[int] = range(2, 11),
    *,
    random_state: int | None = 0,
    ax: Axes | None = None,
) -> Axes:
    """Fit k-means at each size, and draw the mean silhouette, of a sample where there are many rows."""
    rows, _ = rows_and_names(X, None)
    sample = some_rows(rows.shape[0])
    fits = _kmeans_fits(rows, sizes, random_state)
    points = np.array([(fit.n_clusters, silhouette_score(rows[sample], fit.labels_[sample])) for fit in fits])
    ax = curve(ax, points[:, 0], points[:, 1], "number of clusters", _CRITERIA["silhouette"])
    ax.plot(*points[points[:, 1].argmax()], **_RING)
    return ax


def _kmeans_fits(X: MatrixLike, sizes: Iterable[int], random_state: int | None) -> Iterator[Any]:
    return (KMeans(size, random_state=random_state).fit(X) for size in sizes)


def curve(ax: Axes | None, x: ArrayLike, y: ArrayLike, across: str, up: str) -> Axes:
    """Draw a quantity against whole numbers."""
    ax = ready(ax)
    ax.plot(x, y, color=PALETTE[0], marker="o" if np.size(x) <= _MOST_MARKED_STEPS else "", markersize=4.5)
    return _label(ax, across, up)


def _label(ax: Axes, across: str, up: str) -> Axes:
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.grid(axis="y", color=FAINT, linewidth=0.6)
    ax.set(xlabel=across, ylabel=up)
    return ax
