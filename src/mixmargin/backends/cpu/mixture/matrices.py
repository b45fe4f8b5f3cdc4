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


@compiled
def rotate_to_common_axes(rotated: Floats, axes: Floats, pulls: Floats) -> None:
    """Turn `axes` D so as to lower sum_k sum_j pulls[k, j] (D' S_k D)[j, j]; `rotated` holds D' S_k D.

    One sweep of plane rotations, each by the best angle (Flury and Gautschi 1986). Both arrays change.
    """
    K, d, _ = rotated.shape
    for p in range(d):
        for q in range(p):
            # As a function of the angle t, the sum is a constant plus along cos 2t + across sin 2t.
            along = across = 0.0
            for k in range(K):
                contrast = pulls[k, p] - pulls[k, q]
                along += contrast * 0.5 * (rotated[k, p, p] - rotated[k, q, q])
                across += contrast * rotated[k, p, q]
            if across == 0 and along <= 0:
                continue
            angle = 0.5 * math.atan2(-across, -along)
            c, s = math.cos(angle), math.sin(angle)
            for j in range(d):
                axes[j, p], axes[j, q] = c * axes[j, p] + s * axes[j, q], c * axes[j, q] - s * axes[j, p]
            for k in range(K):
                for j in range(d):
                    a, b = rotated[k, j, p], rotated[k, j, q]
                    rotated[k, j, p], rotated[k, j, q] = c * a + s * b, c * b - s * a
                for j in range(d):
                    a, b = rotated[k, p, j], rotated[k, q, j]
                    rotated[k, p, j], rotated[k, q, j] = c * a + s * b, c * b - s * a
