"""The M step of the structures that only average, as one compiled call.

A *record* holds a mixture in one row: its weights, means, covariances, whiteners and log peaks.
"""

import math
from typing import NamedTuple

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.cpu.mixture.factors import count_strained, invert_factors, raise_flat_columns
from mixmargin.backends.cpu.mixture.secants import Sizes, sizes_of
from mixmargin.backends.cpu.simd import compiled, compiled_with, keep_compact
from mixmargin.backends.moments import LOG_2PI, Gaussians, Moments

#: With more entries in the covariances, the calls that this step saves count for nothing.
_MOST_ENTRIES = 1 << 13

#: Weights, means, covariances, and the same in the form that the E step takes.
Parameters = tuple[Floats, Floats, Floats, Gaussians]


class Averaging(NamedTuple):
    """An M step that adds a ridge to the scatters, may average them, and holds them above a floor."""

    #: Whether to average over the columns, and over the components.
    spherical: bool
    pooled: bool
    #: One for each column, as is the floor.
    ridge: Floats
    floor: Floats

    def step(self, moments: Moments) -> Parameters | None:
        """Return the likeliest mixture, unless it is large or a full covariance would have to be lifted."""
        counts, means, scatters, _, _ = moments
        if scatters.size > _MOST_ENTRIES:
            return None
        record = np.concatenate([counts, means, scatters, scatters, counts], axis=None)
        sound = maximize(record, sizes_of(scatters, self.pooled), self.spherical, self.ridge, self.floor)
        return unpack(record, scatters.shape) if sound else None


def unpack(record: Floats, layout: tuple[int, ...]) -> Parameters:
    """Return views of a record whose covariances have this shape."""
    K, d = layout[:2]
    means, matrices = record[K : K + K * d].reshape(K, d), record[K + K * d : -K].reshape(2, *layout)
    return record[:K], means, matrices[0], Gaussians(record[-K:], means, matrices[1])


@compiled_with("factors")
def maximize(record: Floats, sizes: Sizes, spherical: bool, ridge: Floats, floor: Floats) -> bool:
    """Turn the moments in a record into its mixture, unless that takes lifting."""
    keep_compact()
    K, d, depth, distinct = sizes
    counts, _, C, W, log_peaks = parts_of(record, sizes)
    weight = 0.0
    for k in range(K):
        weight += counts[k]
    for k in range(K):
        counts[k] /= weight
        trace = 0.0
        for j in range(d):
            C[k, j * (depth > 1), j] += ridge[j]
            trace += C[k, j * (depth > 1), j]
        for j in range(d if spherical else 0):
            C[k, 0, j] = trace / d
        for i in range(depth if distinct < K else 0):
            for j in range(d):
                C[0, i, j] = counts[k] * C[k, i, j] + (C[0, i, j] if k else 0.0)

    if depth > 1:
        raise_flat_columns(C[:distinct], floor)
        invert_factors(C[:distinct], W)
        sound = count_strained(C[:distinct], W, floor, log_peaks) == 0
    else:
        sound = True
        for k in range(distinct):
            for j in range(d):
                C[k, 0, j] = C[k, 0, j] if C[k, 0, j] > floor[j] else floor[j]
                W[k, 0, j] = 1 / math.sqrt(C[k, 0, j])
                sound &= C[k, 0, j] > 0
    log_height = 0.0
    for k in range(K):
        if k < distinct:
            log_height = -0.5 * LOG_2PI * d
            for j in range(d):
                log_height += math.log(W[k, j * (depth > 1), j])
        for i in range(depth if k >= distinct else 0):
            for j in range(d):
                C[k, i, j], W[k, i, j] = C[0, i, j], W[0, i, j]
        log_peaks[k] = math.log(counts[k]) + log_height
    return sound


@compiled
def parts_of(record: Floats, sizes: Sizes) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Return views of a record's five parts."""
    K, d, depth, _ = sizes
    matrices = record[K + K * d : -K].reshape(2, K, depth, d)
    return record[:K], record[K : K + K * d].reshape(K, d), matrices[0], matrices[1], record[-K:]
