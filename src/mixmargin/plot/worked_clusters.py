"""Pictures of one iteration of k-means or EM on a few points, and curves of a worked solution."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.stats import norm

from mixmargin.arrays import Floats, Integers
from mixmargin.plot.style import INK, PALETTE, colours, dots, key, legend
from mixmargin.plot.worked import Scene, bare_line, flattened

_ANGLES = np.linspace(0, 2 * np.pi, 121)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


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
    legend(
        ax,
        [
            *_keys(palette, "cluster"),
            key("centre", marker="X", color=INK),
            key("earlier", marker="x", color=INK),
        ],
    )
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
        x = np.union1d(np.linspace(*ax.get_xlim(), 400), means)
        bells = weights * norm.pdf(x[:, None], means[:, 0], np.sqrt(covariances[:, 0, 0]))
        for bell, colour in zip(bells.T, palette, strict=True):
            ax.plot(x, bell, color=colour, linewidth=2)
        entries += ax.plot(x, bells.sum(axis=1), color=INK, linestyle="--", linewidth=1, label="mixture")
        ax.set(ylabel="weight \N{MULTIPLICATION SIGN} density", ylim=(0, top))
    else:
        for mean, covariance, colour in zip(means, covariances, palette, strict=True):
            outline = _CIRCLE @ np.linalg.cholesky(covariance).T
            ax.plot(*(mean + outline).T, color=colour, linewidth=1.8)
            ax.plot(*(mean + 2 * outline).T, color=colour, linewidth=0.8)
            ax.plot(*mean, "+", color=colour)
    ax.set_title(title)
    legend(ax, entries)
    return ax


def progress(values: Mapping[int, float], label: str, ax: Axes) -> Axes:
    """Draw a quantity against the iteration."""
    ax.plot(list(values), list(values.values()), "o-", color=PALETTE[0], markersize=4)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="iteration", ylabel=label)
    return ax


def marked_curve(
    x: Floats, y: Floats, mark: tuple[float, float], labels: Mapping[str, str], ax: Axes
) -> Axes:
    """Draw a curve with one of its points marked."""
    ax.plot(x, y, color=PALETTE[0], linewidth=2)
    ax.plot(*mark, "o", color=INK)
    ax.set(**labels)
    return ax


def spectrum(eigenvalues: Floats, ax: Axes) -> Axes:
    """Draw a Gram matrix's eigenvalues, the negative ones in a colour of their own."""
    numbers = np.arange(1, len(eigenvalues) + 1)
    bars = ax.bar(numbers, eigenvalues, color=np.where(eigenvalues < 0, PALETTE[5], PALETTE[0]).tolist())
    ax.bar_label(bars, fmt="%.3g", fontsize="small")
    ax.axhline(0, color=INK, linewidth=0.8)
    ax.set(xticks=numbers, ylabel="eigenvalue", title="the Gram matrix's eigenvalues")
    return ax


def _keys(palette: Floats, noun: str) -> list[Any]:
    return [key(f"{noun} {number}", color=colour, marker="o") for number, colour in enumerate(palette, 1)]
