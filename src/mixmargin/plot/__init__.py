"""Pictures. Each function draws on ``ax=``, or on a new figure, and returns the Axes.

Colours are safe for colour-blind readers. Rows of more than two columns are shown on a labelled
projection, and at most a few thousand points are drawn.
"""

from mixmargin.plot.curves import criterion, elbow, likelihood, silhouette
from mixmargin.plot.grids import confusion, photo, profiles, search_heatmap
from mixmargin.plot.margins import boundary
from mixmargin.plot.mixtures import (
    bell_curves,
    borders,
    covariance_shapes,
    ellipses,
    hard_and_soft_borders,
    outliers,
)

__all__ = [
    "bell_curves",
    "borders",
    "boundary",
    "confusion",
    "covariance_shapes",
    "criterion",
    "elbow",
    "ellipses",
    "hard_and_soft_borders",
    "likelihood",
    "outliers",
    "photo",
    "profiles",
    "search_heatmap",
    "silhouette",
]
