"""Pictures of one iteration of k-means or EM on a few points."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mixmargin.arrays import Floats, Integers
from mixmargin.plot.gaussians import draw_bells, draw_ellipses
from mixmargin.plot.style import INK, colours, dots, key, legend
from mixmargin.plot.worked import Scene, bare_line, flattened


def assignments(scene: Scene, labels: Integers, path: Floats, title: str, ax: Axes) -> Axes:
    """Join each point to its centre. `path` holds the centres of every iteration up to this one."""
    centres, palette = flattened(path[-1]), colours(path.shape[1])
    scene.frame(ax)
    scene.draw(ax, palette[labels])
    if scene.is_line:
        bare_line(ax)
        centres[:, 1] = -0.3  # Beneath the line, where they hide no point.
    for place, label in zip(flattened(scene.points), labels, strict=True):
        ax.plot(*np.array([place, centres[label]]).T, color=palette[label], linewidth=0.8, alpha=0.6)
    for trail, end, colour in zip(path.swapaxes(0, 1), centres, palette, strict=True):
        ax.plot(
            *(flattened(trail) - flattened(trail)[-1] + end).T, "x:", color=colour, linewidth=1, markersize=5
        )
    dots(ax, centres, c=palette, marker="X", s=130, edgecolors=INK, linewidths=0.7, zorder=5)
    ax.set_title(title)
    marks = [key("centre", marker="X", color=INK), key("earlier", marker="x", color=INK)]
    legend(ax, _keys(palette, "cluster") + marks)
    return ax


def components(
    scene: Scene,
    mixture: tuple[Floats, Floats, Floats],
    responsibilities: Floats,
    title: str,
    ax: Axes,
    *,
    top: float | None = None,
) -> Axes:
    """Colour the points by responsibility, among bell curves or ellipses at one and two deviations.

    `mixture` is the weights, the means and the full covariances. `top` fixes the height of the density axis.
    """
    weights, means, covariances = mixture
    palette = colours(len(weights))
    scene.frame(ax)
    scene.draw(ax, (responsibilities @ palette).clip(0, 1))
    entries = _keys(palette, "component")
    if scene.is_line:
        *_, total = draw_bells(ax, ax.get_xlim(), weights, means[:, 0], np.sqrt(covariances[:, 0, 0]))
        total.set_label("mixture")
        entries.append(total)
        ax.set(ylabel="weight \N{MULTIPLICATION SIGN} density", ylim=(0, top))
    else:
        draw_ellipses(ax, means, covariances)
        dots(ax, means, c=palette, marker="+", s=36, linewidths=1)
    ax.set_title(title)
    legend(ax, entries)
    return ax


def _keys(palette: Floats, noun: str) -> list[Any]:
    return [key(f"{noun} {number}", color=colour, marker="o") for number, colour in enumerate(palette, 1)]
