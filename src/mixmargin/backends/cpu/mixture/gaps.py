"""The exact E step for rows with missing cells (Ghahramani and Jordan 1994).

With whitener W and y = x - mean, the missing part of y has as its conditional mean the values that
make |W y| least. Factor the missing columns of W as Q R. Then that least value is the distance in the
marginal density, the conditional covariance is (R' R)^-1, and the marginal's peak is the full peak
over prod(R_aa / sqrt(2 pi)).

Rows are taken in tiles, as complete ones are, with zeros for the missing cells of y. A *run* of
neighbouring rows that miss the same cells shares the factors, and projects Q out of W y.
"""

import math

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.mixture.densities import (
    FIT_CUTOFF,
    LOWEST,
    SCORE_CUTOFF,
    STRIP,
    TILE,
    exponentiate,
    pitch_for,
    put_power,
    put_scores,
    strip_weights,
    transpose,
    whiten_strip,
)
from mixmargin.backends.cpu.mixture.runs import ROW, add_uncertainty, factor_missing, list_runs, project
from mixmargin.backends.cpu.mixture.sums import add_four, add_head, scale_shares
from mixmargin.backends.cpu.simd import (
    DOUBLES,
    aligned_empty,
    bits,
    compiled_with,
    fma,
    inlined,
    item,
    keep_compact,
    load_wide,
    log,
    lowest_bit,
    splat,
    store,
    total,
    where,
)
from mixmargin.backends.moments import LOG_2PI

#: A tile ends early if the factors of its runs would take more numbers than this, per component.
_MOST_FACTORS = 4096


@compiled_with("densities", "runs", "sums")
def expect_with_gaps(
    X: Floats, weights: Floats, log_peaks: Floats, means: Floats, W: Floats, sums: Floats, imputed: Floats,
    log_densities: Floats, labels: Integers, confidences: Floats, responsibilities: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Add to `sums`, add to the missing cells of `imputed`, or fill in the scores: the one that has rows.

    Return the log-likelihood and the entropy. The arguments are otherwise those of `sweep`.
    """
    keep_compact()
    (n, d), K, diagonal = X.shape, len(means), W.shape[1] == 1
    width, room = -(-d // DOUBLES) * DOUBLES, 0 if diagonal else max(_MOST_FACTORS, d * d)
    # Diagonal components make their offsets again for the moments, and so need room for only one tile.
    pitch, slots = pitch_for(n), 1 if diagonal else K
    tile = aligned_empty(d * pitch, np.float64).reshape(1, d, pitch)
    Y = aligned_empty(slots * d * pitch, np.float64).reshape(slots, d, pitch)
    white = aligned_empty((d + 3) * STRIP, np.float64).reshape(1, d + 3, STRIP)
    shares = aligned_empty((K + 3) * pitch, np.float64).reshape(K + 3, pitch)
    pulls, origin = aligned_empty(4 * TILE + d, np.float64), np.zeros((K, d))
    Q, G = np.zeros((1 if diagonal else d, width)), np.empty((K, room))
    runs, missing = np.empty((TILE + 1, 3), np.int64), np.empty(room, np.int64)
    likelihood = entropy = zero = splat(load_wide(tile, 0), 0.0)

    start = 0
    while start < n:
        n_runs = 0 if diagonal else list_runs(X, start, min(TILE, n - start), runs, missing)
        length = min(TILE, n - start) if diagonal else runs[n_runs, ROW]
        for at in range(0, length, STRIP):
            transpose(X, start + at, tile, at)
            store(shares, (K, at), zero + LOWEST)
        for k in range(K):
            if diagonal:
                _diagonal_powers(tile, length, log_peaks, means, W, k, pulls, shares)
            else:
                own = Y[k : k + 1]
                _centre(tile, length, means, k, own)
                _full_powers(own, origin, length, log_peaks, W, k, runs, missing, Q, G, white, shares)

        for at in range(0, length, STRIP):
            cutoff = FIT_CUTOFF if len(sums) else SCORE_CUTOFF
            top, mass, spread = exponentiate(shares, K, at, load_wide(shares, (K, at)), cutoff)
            if len(labels):
                first, count = start + at, min(STRIP, length - at)
                put_scores(
                    shares, at, top, mass, first, count, log_densities, labels, confidences, responsibilities
                )
            weight = zero + 1.0
            if len(weights) or at + STRIP > length:
                weight = strip_weights(weights, start + at, start + length, pulls)
            log_mass, factor = weight * log(mass), weight / mass
            likelihood += fma(weight, top, log_mass)
            entropy += log_mass - factor * spread
            store(shares, (K, at), factor)

        for k in range(K if len(sums) or len(imputed) else 0):
            count = scale_shares(shares, length, k, K)
            if count == 0:
                continue
            own = Y[k % slots : k % slots + 1]
            if diagonal:
                _centre(tile, length, means, k, own)
            if len(imputed):
                _impute(tile, own, length, shares, means, k, imputed[start:])
                continue
            sums[k, 0, 0] += count
            if d % 4:
                add_head(own, length, shares, origin, k, sums)
            for i in range(d % 4, d, 4):
                add_four(own, length, shares, origin, k, i, pulls, sums)
            if diagonal:
                _add_variances(tile, length, shares, W, k, sums)
            for run in range(n_runs):
                add_uncertainty(runs, run, missing, G, shares, k, sums)
        start += length
    return total(likelihood), total(entropy)


@inlined
def _centre(tile: Floats, length: int, means: Floats, k: int, Y: Floats) -> None:
    keep_compact()
    for j in range(tile.shape[1]):
        for at in range(0, length, STRIP):
            x = load_wide(tile, (0, j, at))
            store(Y, (0, j, at), where(x == x, x - item(means, (k, j)), 0.0))


@inlined
def _diagonal_powers(
    tile: Floats,
    length: int,
    log_peaks: Floats,
    means: Floats,
    W: Floats,
    k: int,
    absent: Floats,
    shares: Floats,
) -> None:
    """Put component k's powers. A missing column takes its own height out of the peak."""
    keep_compact()
    K, d = means.shape
    for j in range(d):
        absent[j] = 2 * math.log(item(W, (k, 0, j))) - LOG_2PI
    for at in range(0, length, STRIP):
        distance = splat(load_wide(tile, 0), 0.0)
        for j in range(d):
            x = load_wide(tile, (0, j, at))
            z = (x - item(means, (k, j))) * item(W, (k, 0, j))
            distance += where(x == x, z * z, item(absent, j))
        store(shares, (K, at), put_power(distance, log_peaks, k, load_wide(shares, (K, at)), shares, at))


@inlined
def _full_powers(
    Y: Floats, origin: Floats, length: int, log_peaks: Floats, W: Floats, k: int,
    runs: Integers, missing: Integers, Q: Floats, G: Floats, white: Floats, shares: Floats,
) -> None:  # fmt: skip
    """Put component k's powers, and complete its tile `Y` with the conditional means."""
    keep_compact()
    K, d = origin.shape
    run, absent = -1, 0.0
    for at in range(0, length, STRIP):
        whiten_strip(Y, at, origin, W, k, True, white)
        store(shares, (k, at), splat(load_wide(Y, 0), 0.0))
        lane, end = at, min(at + STRIP, length)
        while lane < end:
            if lane == item(runs, (run + 1, ROW)):
                run += 1
                absent = factor_missing(W, k, runs, run, missing, Q, G)
            stop = min(item(runs, (run + 1, ROW)), end)
            project(runs, run, missing, Q, G, k, lane, stop, white, Y)
            for row in range(lane, stop):
                shares[k, row] = absent
            lane = stop
        distance = load_wide(shares, (k, at))
        for j in range(d):
            z = load_wide(white, (0, j, 0))
            distance = fma(z, z, distance)
        store(shares, (K, at), put_power(distance, log_peaks, k, load_wide(shares, (K, at)), shares, at))


@inlined
def _add_variances(tile: Floats, length: int, shares: Floats, W: Floats, k: int, sums: Floats) -> None:
    """Add a diagonal component's own variance for each missing cell."""
    keep_compact()
    for j in range(tile.shape[1]):
        mass = splat(load_wide(tile, 0), 0.0)
        for at in range(0, length, STRIP):
            x = load_wide(tile, (0, j, at))
            mass += where(x == x, 0.0, load_wide(shares, (k, at)))
        sums[k, 2 + j * (sums.shape[1] > 3), j] += total(mass) / (W[k, 0, j] * W[k, 0, j])


@inlined
def _impute(
    tile: Floats, Y: Floats, length: int, shares: Floats, means: Floats, k: int, imputed: Floats
) -> None:
    keep_compact()
    for j in range(tile.shape[1]):
        for at in range(0, length, STRIP):
            x = load_wide(tile, (0, j, at))
            lanes = bits(x != x)
            while lanes:
                row = at + lowest_bit(lanes)
                lanes &= lanes - 1
                if row < length:
                    imputed[row, j] += item(shares, (k, row)) * (item(means, (k, j)) + item(Y, (0, j, row)))
