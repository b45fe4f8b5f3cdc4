"""Pictures of mixtures and k-means on their data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from mixmargin.arrays import Floats, MatrixLike
from mixmargin.backends.moments import as_matrices
from mixmargin.mixture import GaussianMixture
from mixmargin.mixture.layouts import from_public
from mixmargin.plot.plane import Plane, rows_and_names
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
from mixmargin.prepare.model import for_arrays

_SHAPES = {
    "spherical": "spherical: round",
    "diag": "diag: along the axes",
    "tied": "tied: one shape for all",
    "full": "full: any shape",
}
_HALO = [patheffects.withStroke(linewidth=3, foreground="white")]
_WASH = 0.22


def bell_curves(
    mixture: Any,
    X: MatrixLike,
    *,
    column: int = 0,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each component's weighted bell curve, and their sum, over a histogram of one column."""
    ax, mixture = ready(ax), for_arrays(mixture)
    rows, names = rows_and_names(X, names)
    values = rows[~np.isnan(rows[:, column]), column]
    means, widths = mixture.means_[:, column], np.sqrt(_covariances(mixture)[:, column, column])
    ax.hist(values, _bins(values).tolist(), density=True, color=FAINT, edgecolor="white", linewidth=0.5)

    low, high = min(values.min(), (means - 2 * widths).min()), max(values.max(), (means + 2 * widths).max())
    # Points around each mean keep a narrow peak from falling between those of an even grid.
    near = (means[:, None] + widths[:, None] * np.linspace(-4, 4, 81)).ravel()
    x = np.unique(np.r_[np.linspace(low, high, 300), near.clip(low, high)])
    bells = np.exp(-0.5 * ((x[:, None] - means) / widths) ** 2) / (widths * np.sqrt(2 * np.pi))
    curves = []
    for number, (weight, colour) in enumerate(zip(mixture.weights_, colours(len(means)), strict=True)):
        curves += ax.plot(x, weight * bells[:, number], color=colour, lw=2, label=str(number))
    curves += ax.plot(x, bells @ mixture.weights_, color=INK, linestyle="--", lw=1.2, label="sum")
    ax.set(xlabel=plain(names[column], 50), ylabel="density")
    legend(ax, curves, "cluster")
    return ax


def ellipses(
    mixture: Any, X: MatrixLike, *, names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each component at one and two standard deviations, over points coloured by responsibility.

    A point that two components share takes a blend of their colours.
    """
    ax, mixture = ready(ax), for_arrays(mixture)
    rows, names = rows_and_names(X, names)
    plane, palette = Plane.through(rows, names), colours(len(mixture.means_))
    rows = rows[some_rows(len(rows))]
    dots(ax, plane.project(rows), c=(mixture.predict_proba(rows) @ palette).clip(0, 1))
    centres = plane.project(mixture.means_)
    for centre, covariance, colour in zip(centres, _covariances(mixture), palette, strict=True):
        variances, directions = np.linalg.eigh(plane.onto.T @ covariance @ plane.onto)
        short, long = np.sqrt(variances.clip(0))
        angle = np.degrees(np.arctan2(directions[1, 1], directions[0, 1]))
        for reach, width in ((1, 1.8), (2, 0.9)):
            size = 2 * reach * long, 2 * reach * short
            ax.add_patch(Ellipse(centre, *size, angle=angle, fill=False, color=0.8 * colour, lw=width))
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
    ax, model = ready(ax), for_arrays(model)
    rows, names = rows_and_names(X, names)
    is_soft = hasattr(model, "predict_proba")
    centres = model.means_ if is_soft else model.cluster_centers_
    plane, palette = Plane.through(rows, names), colours(len(centres))

    def memberships(points: Floats) -> Floats:
        return model.predict_proba(points) if is_soft else np.eye(len(centres))[model.predict(points)]

    rows = rows[some_rows(rows.shape[0])]
    dots(ax, plane.project(rows), c=(memberships(rows) @ palette).clip(0, 1), zorder=2)
    x, y, nodes = plane.mesh(ax)
    wash = 1 - _WASH * (1 - memberships(nodes) @ palette).clip(0, 1)
    extent = (x.min(), x.max(), y.min(), y.max())
    ax.imshow(
        wash.reshape(*x.shape, 3), origin="lower", extent=extent, aspect="auto", interpolation="bilinear"
    )
    closeness = model.predict_proba(nodes) if is_soft else -model.transform(nodes)
    for number in range(len(centres) if len(centres) > 1 else 0):
        lead = (closeness[:, number] - np.delete(closeness, number, axis=1).max(axis=1)).reshape(x.shape)
        if lead.min() < 0 < lead.max():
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
    kmeans, means = for_arrays(kmeans), for_arrays(mixture).means_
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
        panel.legend_ = None
    return axes


def outliers(
    X: MatrixLike, flagged: ArrayLike, *, names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the rows for which `flagged` is true among the others. One column is set against its order."""
    ax, flagged = ready(ax), np.asarray(flagged, dtype=bool)
    rows, names = rows_and_names(X, names)
    if len(names) == 1:
        rows, names = np.column_stack([np.arange(1, len(rows) + 1), rows]), ["position in the table", *names]
    plane, entries = Plane.through(rows, names), []
    kinds = (("ordinary", rows[~flagged], MUTED, "o"), ("outlier", rows[flagged], PALETTE[5], "D"))
    for label, part, colour, shape in kinds:
        dots(ax, plane.project(part[some_rows(len(part))]), color=colour, marker=shape)
        entries.append(key(label, color=colour, marker=shape))
    plane.label(ax)
    legend(ax, entries)
    return ax


def _covariances(mixture: Any) -> Floats:
    """Return one full matrix per component, whatever the covariance type."""
    stored = from_public(mixture.covariances_, "covariances_", mixture.covariance_type, *mixture.means_.shape)
    return as_matrices(stored)


def _bins(values: Floats) -> Floats:
    """Return bin edges. Whole numbers get bins of whole widths, or some bars would hold one value more."""
    count = int(np.clip(2 * np.sqrt(len(values)), 5, 60))
    if (values == np.round(values)).all():
        width = np.ceil((np.ptp(values) + 1) / count)
        return np.arange(values.min() - 0.5, values.max() + width, width)
    return np.histogram_bin_edges(values, count)


def _number(ax: Axes, centres: Floats) -> None:
    for number, (x, y) in enumerate(centres):
        look: dict[str, Any] = {
            "ha": "center",
            "va": "center",
            "weight": "bold",
            "path_effects": _HALO,
            "clip_on": True,
        }
        ax.text(x, y, str(number), color=INK, zorder=5, **look)
