"""Finding the few rows that a wide gap sets apart from all others."""

import numpy as np

from mixmargin.arrays import Booleans, Floats

#: So few rows are no pattern.
HANDFUL = 5


def beyond_a_gap(distances: Floats, most: int, ratio: float) -> Booleans:
    """Tell which distances, `most` at most, exceed the others `ratio` times over. NaN is none.

    Once more than a handful lie beyond the gap, one for every six of them may lie within it.
    """
    furthest, ranks = -np.sort(-distances)[: 2 * most + 1], np.arange(1, most + 1)
    others = ranks + ranks // (HANDFUL + 1)
    near, far = furthest[others[others < len(furthest)]], furthest[:most]
    apart = far[: len(near)][(far[: len(near)] > ratio * near) & (near > 0)]
    return np.greater_equal(distances, apart[-1] if len(apart) else np.nan)
