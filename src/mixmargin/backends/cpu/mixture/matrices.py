"""Algebra on K small matrices at once, compiled because NumPy's calls would outlast a small pass."""

import math

from mixmargin.arrays import Floats
from mixmargin.backends.cpu.simd import compiled, keep_compact


@compiled
def centre_sums(
    sums: Floats, centres: Floats, empty: float, counts: Floats, means: Floats, covariances: Floats
) -> bool:
    """Turn a pass's sums about `centres` into counts, means and covariances; tell if they are finite.

    Diagonal covariances have a single row each.
    """
    keep_compact()
    K, d = centres.shape
    finite = True
    for k in range(K):
        counts[k] = count = sums[k, 0, 0] + empty
        for i in range(d):
            step = sums[k, 1, i] / count
            means[k, i] = centres[k, i] + step
            finite &= math.isfinite(sums[k, 2 + min(i, covariances.shape[1] - 1), i])
            if covariances.shape[1] == 1:
                covariances[k, 0, i] = max(0.0, sums[k, 2, i] / count - step * step)
                continue
            for j in range(i + 1):
                covariance = (sums[k, 2 + i, j] - step * sums[k, 1, j]) / count
                covariances[k, i, j] = covariances[k, j, i] = covariance
    return finite
