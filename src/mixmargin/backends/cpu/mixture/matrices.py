"""Algebra on K small matrices at once, compiled because NumPy's calls would outlast a small pass."""

import math

import numpy as np
from scipy.linalg import lapack

from mixmargin.arrays import Floats
from mixmargin.backends.cpu.simd import compiled, item

#: Above this many columns LAPACK's blocking pays for its calls.
_LAPACK_ABOVE = 24
#: No variance, given the other columns, may be a smaller part than this of the variance it is the
#: remainder of: rounding decides a smaller one.
RESOLUTION = 1e-12


def whiten(covariances: Floats, floor: Floats) -> tuple[Floats, list[int]]:
    """Return the inverse Cholesky factors of (K, d, d) covariances, and the components to distrust.

    Those not listed are sure to exceed ``diag(floor)`` and to be resolved: trace(F C^-1) < 1 shows C > F.
    """
    whiteners, strains = np.zeros(covariances.shape), np.empty(len(covariances))
    if covariances.shape[1] <= _LAPACK_ABOVE:
        _invert_factors(covariances, whiteners)
    else:
        for k, covariance in enumerate(covariances):
            factor, failed = lapack.dpotrf(covariance.T, lower=False)
            whiteners[k] = np.nan if failed else lapack.dtrtri(factor, lower=False, overwrite_c=True)[0].T
    if _strain(covariances, whiteners, floor, strains) == 0:
        return whiteners, []
    return whiteners, np.flatnonzero(~(strains < 1)).tolist()


@compiled
def _invert_factors(covariances: Floats, W: Floats) -> None:
    """Build W row by row. A matrix that is not positive definite leaves NaN or infinity."""
    K, d, _ = covariances.shape
    L = np.empty((d, d))
    for k in range(K):
        for i in range(d):
            for j in range(i + 1):
                rest = covariances[k, i, j]
                for m in range(j):
                    rest -= item(L, (i, m)) * item(L, (j, m))
                L[i, j] = rest * W[k, j, j] if j < i else math.sqrt(rest)
            W[k, i, i] = 1 / L[i, i]
            for j in range(i):
                rest = 0.0
                for m in range(j, i):
                    rest -= item(L, (i, m)) * item(W, (k, m, j))
                W[k, i, j] = rest * W[k, i, i]


@compiled
def _strain(covariances: Floats, W: Floats, floor: Floats, strains: Floats) -> int:
    K, d, _ = covariances.shape
    strained = 0
    for k in range(K):
        strain = 0.0
        for j in range(d):
            precision = 0.0
            for i in range(j, d):
                precision += item(W, (k, i, j)) * item(W, (k, i, j))
            strain += precision * max(floor[j], RESOLUTION * covariances[k, j, j])
        strains[k] = strain
        strained += not strain < 1
    return strained


@compiled
def centre_sums(
    sums: Floats, centres: Floats, empty: float, counts: Floats, means: Floats, covariances: Floats
) -> bool:
    """Turn a pass's sums about `centres` into counts, means and covariances; tell if they are finite.

    Diagonal covariances have a single row each.
    """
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
