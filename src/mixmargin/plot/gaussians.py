"""A mixture's components as bell curves and as ellipses."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse

from mixmargin.arrays import Floats
from mixmargin.plot.style import INK, colours


def draw_bells(
    ax: Axes, span: tuple[float, float], weights: Floats, means: Floats, widths: Floats
) -> list[Line2D]:
    """Draw each weighted bell curve and then their sum, and return those lines."""
    # Points around each mean keep a narrow peak from falling between those of an even grid.
    near = (means[:, None] + widths[:, None] * np.linspace(-4, 4, 81)).ravel()
    x = np.union1d(np.linspace(*span, 300), near.clip(*span))
    bells = weights * np.exp(-0.5 * ((x[:, None] - means) / widths) ** 2) / (widths * np.sqrt(2 * np.pi))
    lines = []
    for number, colour in enumerate(colours(len(means))):
        lines += ax.plot(x, bells[:, number], color=colour, lw=2, label=str(number))
    return lines + ax.plot(x, bells.sum(axis=1), color=INK, linestyle="--", lw=1.2, label="sum")


def draw_ellipses(ax: Axes, centres: Floats, covariances: Floats) -> None:
    """Outline each Gaussian of a plane at one and two standard deviations."""
    for centre, covariance, colour in zip(centres, covariances, colours(len(centres)), strict=True):
        variances, directions = np.linalg.eigh(covariance)
        short, long = np.sqrt(variances.clip(0))
        angle = np.degrees(np.arctan2(directions[1, 1], directions[0, 1]))
        for reach, width in ((1, 1.8), (2, 0.9)):
            size = 2 * reach * long, 2 * reach * short
            ax.add_patch(Ellipse(centre, *size, angle=angle, fill=False, color=0.8 * colour, lw=width))
