"""The exact E step for rows with missing cells (Ghahramani and Jordan 1994).

With whitener W and y = x - mean, the missing part of y has as its conditional mean the values that
make |W y| least. Factor the missing columns of W as Q R. Then that least value is the distance in the
marginal density, the conditional covariance is (R' R)^-1, and the marginal's peak is the full peak
over prod(R_aa / sqrt(2 pi)). Neighbouring rows that miss the same cells share the factors.

Vectors here run along the columns, which are padded with zeros to a whole number of registers.
"""

import math

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.simd import REGISTER_BYTES, compiled, fma, inlined, load, splat, store, total

_LANES = REGISTER_BYTES // 8
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
_NEGLIGIBLE = 2.0**-54


@inlined
def _dot(A: Floats, k: int, a: int, B: Floats, m: int, b: int) -> float:
    product = splat(load(A, 0), 0.0)
    for j in range(0, A.shape[2], _LANES):
        product = fma(load(A, (k, a, j)), load(B, (m, b, j)), product)
    return total(product)


@inlined
def _combine(A: Floats, k: int, a: int, keep: float, add: float, B: Floats, m: int, b: int) -> None:
    """Set ``A[k, a] = keep * A[k, a] + add * B[m, b]``."""
    for j in range(0, A.shape[2], _LANES):
        store(A, (k, a, j), fma(load(B, (m, b, j)), add, load(A, (k, a, j)) * keep))


@inlined
def _factor(columns: Floats, k: int, missing: Integers, count: int, Q: Floats, G: Floats) -> float:
    """Orthonormalise W's missing columns into Q, so that ``Q[k, a] = W G[k, a]``; return log det R."""
    log_det = 0.0
    for a in range(count):
        _combine(Q, k, a, 0.0, 1.0, columns, k, missing[a])
        _combine(G, k, a, 0.0, 0.0, G, k, a)
        G[k, a, missing[a]] = 1.0
        for b in range(a):
            overlap = _dot(Q, k, a, Q, k, b)
            _combine(Q, k, a, 1.0, -overlap, Q, k, b)
            _combine(G, k, a, 1.0, -overlap, G, k, b)
        length = math.sqrt(_dot(Q, k, a, Q, k, a))
        _combine(Q, k, a, 1 / length, 0.0, Q, k, a)
        _combine(G, k, a, 1 / length, 0.0, G, k, a)
        log_det += math.log(length)
    return log_det


@inlined
def _complete(columns: Floats, k: int, d: int, count: int, Q: Floats, G: Floats, Y: Floats) -> float:
    """Fill the missing cells of y = ``Y[k, 0]`` with their conditional means, and return |W y|^2."""
    for i in range(0, Y.shape[2], _LANES):
        z = splat(load(Y, 0), 0.0)
        for j in range(min(d, i + _LANES)):
            z = fma(load(columns, (k, j, i)), Y[k, 0, j], z)
        store(Y, (k, 1, i), z)
    for a in range(count):
        overlap = _dot(Y, k, 1, Q, k, a)
        _combine(Y, k, 1, 1.0, -overlap, Q, k, a)
        _combine(Y, k, 0, 1.0, -overlap, G, k, a)
    return _dot(Y, k, 1, Y, k, 1)


@compiled
def expect_with_gaps(
    X: Floats, weights: Floats, log_peaks: Floats, means: Floats, columns: Floats, most_missing: int,
    log_densities: Floats, responsibilities: Floats, sums: Floats, imputed: Floats,
) -> None:  # fmt: skip
    """Score the rows; add to `sums` and to the missing cells of `imputed` unless these are empty.

    ``columns[k, j]`` is column j of W_k, and a diagonal W_k is given as a single row. `sums` is laid
    out as in the pass over complete rows, and `imputed` starts with zeros in its missing cells.
    """
    (n, d), K, width = X.shape, len(means), columns.shape[2]
    diagonal, full_sums = columns.shape[1] == 1, sums.shape[1] > 3
    depth = 0 if diagonal else most_missing
    Q, G, Y = np.zeros((K, depth, width)), np.zeros((K, depth, width)), np.zeros((K, 2, width))
    missing, peaks, count = np.empty(d, np.int64), np.empty(K), -1

    for row in range(n):
        found, same = 0, True
        for j in range(d):
            if X[row, j] != X[row, j]:
                same = same and found < count and missing[found] == j
                missing[found] = j
                found += 1
        if not same or found != count:
            count = found
            for k in range(K):
                log_det = _factor(columns, k, missing, 0 if diagonal else count, Q, G)
                for a in range(count if diagonal else 0):
                    log_det += math.log(columns[k, 0, missing[a]])
                peaks[k] = log_peaks[k] - log_det + count * _HALF_LOG_2PI

        top, mass = -1e300, 0.0
        for k in range(K):
            for j in range(d):
                Y[k, 0, j] = X[row, j] - means[k, j]
            for a in range(count):
                Y[k, 0, missing[a]] = 0.0
            if diagonal:
                for j in range(0, width, _LANES):
                    store(Y, (k, 1, j), load(Y, (k, 0, j)) * load(columns, (k, 0, j)))
                distance = _dot(Y, k, 1, Y, k, 1)
            else:
                distance = _complete(columns, k, d, count, Q, G, Y)
            responsibilities[row, k] = max(-1e300, peaks[k] - 0.5 * distance)
            top = max(top, responsibilities[row, k])
        for k in range(K):
            responsibilities[row, k] = math.exp(responsibilities[row, k] - top)
            mass += responsibilities[row, k]
        log_densities[row] = top + math.log(mass)

        for k in range(K):
            responsibilities[row, k] /= mass
            for a in range(count if len(imputed) else 0):
                j = missing[a]
                imputed[row, j] += responsibilities[row, k] * (means[k, j] + Y[k, 0, j])
            share = responsibilities[row, k] * weights[row]
            if len(sums) == 0 or share <= _NEGLIGIBLE * sums[k, 0, 0]:
                continue
            sums[k, 0, 0] += share
            _combine(sums, k, 1, 1.0, share, Y, k, 0)
            for i in range(d):
                if full_sums:
                    _combine(sums, k, 2 + i, 1.0, share * Y[k, 0, i], Y, k, 0)
                else:
                    sums[k, 2, i] += share * Y[k, 0, i] * Y[k, 0, i]
            # The conditional covariance of the missing cells: G' G, or a diagonal W's own variances.
            for a in range(count):
                i = missing[a]
                if diagonal:
                    sums[k, 2 + i * full_sums, i] += share / (columns[k, 0, i] * columns[k, 0, i])
                for b in range(count if diagonal else a, count):
                    if full_sums:
                        _combine(sums, k, 2 + i, 1.0, share * G[k, b, i], G, k, b)
                    else:
                        sums[k, 2, i] += share * G[k, b, i] * G[k, b, i]
