"""Pictures of a worked solution about a kernel."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from mixmargin.arrays import Floats
from mixmargin.plot.style import INK, PALETTE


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
