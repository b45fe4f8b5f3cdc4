"""Finding the few rows that a wide gap sets apart from all others."""

import numpy as np

from mixmargin.arrays import Booleans, Floats

#: So few rows are no pattern.
HANDFUL = 5


def beyond_a_gap(distances: Floats, most: int, ratio: float) -> Booleans:
    """Tell which distances, `most` at most, exceed all the others `ratio` times over. NaN is none."""
    furthest = -np.sort(-distances)[: most + 1]
    apart = furthest[:-1][(furthest[:-1] > ratio * furthest[1:]) & (furthest[1:] > 0)]
    return np.greater_equal(distances, apart[-1] if len(apart) else np.nan)
