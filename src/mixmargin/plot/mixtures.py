"""Pictures of mixtures and k-means on their data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from mixmargin.arrays import Floats, MatrixLike
from mixmargin.backends.moments import as_matrices
from mixmargin.mixture import GaussianMixture
from mixmargin.mixture.layouts import from_public
from mixmargin.plot.gaussians import draw_bells, draw_ellipses
from mixmargin.plot.plane import Plane, model_of, one_per_row, rows_and_names
from mixmargin.plot.style import (
    FAINT,
    INK,
    MUTED,
    PALETTE,
    colours,
    dots,
    key,
    legend,
    panels,
    plain,
    ready,
    some_rows,
)

_SHAPES = {
    "spherical": "spherical: round",
    "diag": "diag: along the axes",
    "tied": "tied: one shape for all",
    "full": "full: any shape",
}
_HALO = [patheffects.withStroke(linewidth=3, foreground="white")]
_WASH = 0.22
_MOSTLY = 0.75


def bell_curves(
    mixture: Any,
    X: MatrixLike,
    *,
    column: int = 0,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each component's weighted bell curve, and their sum, over a histogram of one column."""
    ax, mixture = ready(ax), model_of(X, mixture)
    rows, names = rows_and_names(X, names)
    values = rows[~np.isnan(rows[:, column]), column]
    means, widths = mixture.means_[:, column], np.sqrt(_covariances(mixture)[:, column, column])
    ax.hist(values, _bins(values).tolist(), density=True, color=FAINT, edgecolor="white", linewidth=0.5)

    low, high = min(values.min(), (means - 2 * widths).min()), max(values.max(), (means + 2 * widths).max())
    curves = draw_bells(ax, (low, high), mixture.weights_, means, widths)
    ax.set(xlabel=plain(names[column], 50), ylabel="density")
    legend(ax, curves, "cluster")
    return ax


def ellipses(
    mixture: Any, X: MatrixLike, *, names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each component at one and two standard deviations, over points coloured by responsibility.

    A point that two components share takes a blend of their colours.
    """
    ax, mixture = ready(ax), model_of(X, mixture)
    rows, names = rows_and_names(X, names)
    plane, palette = Plane.through(rows, names), colours(len(mixture.means_))
    rows = rows[some_rows(len(rows))]
    dots(ax, plane.project(rows), c=(mixture.predict_proba(rows) @ palette).clip(0, 1))
    centres = plane.project(mixture.means_)
    draw_ellipses(ax, centres, plane.onto.T @ _covariances(mixture) @ plane.onto)
    ax.autoscale_view()
    _number(ax, centres)
    plane.label(ax)
    legend(
        ax, [key(str(number), color=colour, marker="o") for number, colour in enumerate(palette)], "cluster"
    )
    return ax


def borders(model: Any, X: MatrixLike, *, names: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Colour the plane by cluster: with hard borders for k-means, and soft ones for a mixture.

    Beyond two columns the borders are those on the plane of projection, so a point that lies off
    the plane may show a colour other than its background's.
    """
    ax, model = ready(ax), model_of(X, model)
    rows, names = rows_and_names(X, names)
    is_soft = hasattr(model, "predict_proba")
    centres = model.means_ if is_soft else model.cluster_centers_
    plane, palette = Plane.through(rows, names), colours(len(centres))

    def closeness(points: Floats) -> Floats:
        return model.predict_proba(points) if is_soft else -model.transform(points)

    def blend(scores: Floats) -> Floats:
        return (scores @ palette).clip(0, 1) if is_soft else palette[scores.argmax(axis=-1)]

    rows = rows[some_rows(rows.shape[0])]
    dots(ax, plane.project(rows), c=blend(closeness(rows)), zorder=2)
    x, y, scores = plane.mesh(ax, closeness)
    extent = (x.min(), x.max(), y.min(), y.max())
    wash = 1 - _WASH * (1 - blend(scores))
    ax.imshow(wash, origin="lower", extent=extent, aspect="auto", interpolation="bilinear")
    if len(winners := np.unique(leaders := scores.argmax(axis=-1))) > 1:
        second, first = np.moveaxis(np.partition(scores, -2)[..., -2:], -1, 0)
        for number in winners:
            lead = scores[..., number] - np.where(leaders == number, second, first)
            ax.contour(x, y, lead, [0], colors=INK, linewidths=0.5 if is_soft else 1.1)
    _number(ax, plane.project(centres))
    plane.label(ax)
    ax.set_title("mixture: soft borders" if is_soft else "k-means: hard borders")
    return ax


def hard_and_soft_borders(
    kmeans: Any,
    mixture: Any,
    X: MatrixLike,
    *,
    names: Sequence[str] | None = None,
    ax: Sequence[Axes] | None = None,
) -> list[Axes]:
    """Draw the `borders` of a k-means fit beside those of a mixture, on two axes."""
    kmeans, means = model_of(X, kmeans), model_of(X, mixture).means_
    if len(means) == len(kmeans.cluster_centers_):  # Number the centres like the means nearest to them.
        order = linear_sum_assignment(cdist(means, kmeans.cluster_centers_))[1]
        kmeans.cluster_centers_ = kmeans.cluster_centers_[order]
    pair = zip((kmeans, mixture), panels(ax, 1, 2), strict=True)
    return [borders(model, X, names=names, ax=panel) for model, panel in pair]


def covariance_shapes(
    X: MatrixLike,
    n_components: int,
    *,
    names: Sequence[str] | None = None,
    random_state: int | None = 0,
    ax: Sequence[Axes] | None = None,
) -> list[Axes]:
    """Fit a mixture with each of the four covariance types, and draw its `ellipses`, on four axes."""
    rows, names = rows_and_names(X, names)
    axes = panels(ax, 2, 2)
    for (shape, title), panel in zip(_SHAPES.items(), axes, strict=True):
        mixture = GaussianMixture(n_components, covariance_type=shape, random_state=random_state).fit(rows)
        ellipses(mixture, rows, names=names, ax=panel).set_title(f"{title} (BIC {mixture.bic(rows):,.0f})")
        if (entries := panel.get_legend()) is not None:
            entries.remove()
    return axes


def outliers(
    X: MatrixLike, flagged: ArrayLike, *, names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the flagged rows among the others. One column is set against its order.

    `flagged` is true for an outlier, or is a detector's prediction: -1 for an outlier and +1 otherwise.
    """
    ax, (rows, names) = ready(ax), rows_and_names(X, names)
    marks = one_per_row(flagged, "flagged", rows)
    flagged = marks < 0 if marks.dtype != bool and marks.all() else marks.astype(bool)
    if len(names) == 1:
        rows, names = np.column_stack([np.arange(1, len(rows) + 1), rows]), ["position in the table", *names]
    plane, entries = Plane.through(rows, names), []
    kinds = (("ordinary", ~flagged, MUTED, "o"), ("outlier", flagged, PALETTE[5], "D"))
    for label, chosen, colour, shape in kinds:
        shown = np.flatnonzero(chosen)[some_rows(chosen.sum())]
        dots(ax, plane.project(rows[shown]), color=colour, marker=shape)
        entries.append(key(label, color=colour, marker=shape))
    plane.label(ax)
    legend(ax, entries)
    return ax


def _covariances(mixture: Any) -> Floats:
    """Return one full matrix per component, whatever the covariance type."""
    stored = from_public(mixture.covariances_, "covariances_", mixture.covariance_type, *mixture.means_.shape)
    return as_matrices(stored)


def _bins(values: Floats) -> Floats:
    """Return bin edges. Mostly whole numbers get bins of whole widths, or the bars would form a comb."""
    count = int(np.clip(2 * np.sqrt(len(values)), 5, 60))
    if (values == np.round(values)).mean() > _MOSTLY:
        width = np.ceil((np.ptp(values) + 1) / count)
        return np.arange(np.round(values.min()) - 0.5, values.max() + width, width)
    return np.histogram_bin_edges(values, count)


def _number(ax: Axes, centres: Floats) -> None:
    look: dict[str, Any] = {"ha": "center", "va": "center", "weight": "bold", "path_effects": _HALO}
    for number, (x, y) in enumerate(centres):
        ax.text(x, y, str(number), color=INK, zorder=5, clip_on=True, **look)
