"""The compiled steps of the covariance structures that have no closed form, or none that is linear.

A matrix's *volume* is the d-th root of its determinant, and its *shape* is itself over that. Matrices are
(K, d, d), or (K, 1, d) if they are diagonal. All are positive definite.
"""

import math

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.cpu.mixture.factors import invert_factors
from mixmargin.backends.cpu.simd import compiled, compiled_with, keep_compact


@compiled_with("factors")
def equalise_volumes(counts: Floats, scatters: Floats, covariances: Floats) -> None:
    """Fill in the likeliest covariances of one volume: the scatters' shapes, at their average volume."""
    keep_compact()
    K, depth, d = scatters.shape
    volumes = _volumes(scatters)
    weight = volume = 0.0
    for k in range(K):
        weight, volume = weight + counts[k], volume + counts[k] * volumes[k]
    for k in range(K):
        for i in range(depth):
            for j in range(d):
                covariances[k, i, j] = scatters[k, i, j] * (volume / weight / volumes[k])


@compiled_with("factors")
def equalise_shapes(
    counts: Floats, scatters: Floats, previous: Floats, sweeps: int, covariances: Floats
) -> None:
    """Fill in covariances of one shape, by fitting that and the volumes in turn.

    The volumes begin as those of `previous`, or as equal if that is empty.
    """
    keep_compact()
    K, depth, d = scatters.shape
    volumes, W = _volumes(previous), np.empty((1, depth, d))
    volumes, shape = volumes if len(previous) else np.ones(K), np.empty((1, depth, d))
    for _ in range(sweeps):
        weight = 0.0
        for k in range(K):
            weight += counts[k] / volumes[k]
        for i in range(depth):
            for j in range(d):
                shape[0, i, j] = 0.0
                for k in range(K):
                    shape[0, i, j] += counts[k] / volumes[k] / weight * scatters[k, i, j]
        if depth > 1:
            invert_factors(shape, W)
        inverse = W[0].T @ W[0] if depth > 1 else 1 / shape[0]
        for k in range(K):
            volumes[k] = 0.0
            for i in range(depth):
                for j in range(d):
                    volumes[k] += scatters[k, i, j] * inverse[i, j] / d
    for k in range(K):
        for i in range(depth):
            for j in range(d):
                covariances[k, i, j] = volumes[k] * shape[0, i, j]


@compiled_with("factors")
def _volumes(matrices: Floats) -> Floats:
    keep_compact()
    K, depth, d = matrices.shape
    volumes, W = np.empty(K), np.empty((K, depth, d))
    if depth > 1:
        invert_factors(matrices, W)
    for k in range(K):
        log_det = 0.0
        for j in range(d):
            log_det += -2 * math.log(W[k, j, j]) if depth > 1 else math.log(matrices[k, 0, j])
        volumes[k] = math.exp(log_det / d)
    return volumes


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
