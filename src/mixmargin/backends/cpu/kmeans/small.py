"""Lloyd's steps on a small dense block, in one compiled call.

On a few hundred rows a step takes microseconds, far less than the Python around it, and a search
takes a hundred steps. Here there are no bounds and no threads: one row to a lane, in float64.
"""

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.clustering import Solution
from mixmargin.backends.cpu.simd import (
    DOUBLES,
    WIDE_BYTES,
    Vector,
    aligned_empty,
    compiled,
    fma,
    inlined,
    item,
    load,
    load_wide,
    maximum,
    minimum,
    splat,
    store,
    where,
)

_LANES = WIDE_BYTES // 8
#: Keeps a call within milliseconds. The search that asked carries on from wherever this ends.
_MAX_STEPS = 200


class SmallBlock:
    """Rows of positive weight, held both as they are and transposed in strips."""

    def __init__(self, X: Floats, weights: Floats) -> None:
        self._X, self._weights = np.require(X, np.float64, ["C", "W"]), weights
        self._strips = aligned_empty(-(-len(X) // _LANES) * _LANES * X.shape[1], self._X.dtype)
        self._strips = self._strips.reshape(-1, X.shape[1], _LANES)
        whole = len(X) // _LANES
        self._strips[:whole] = X[: whole * _LANES].reshape(whole, _LANES, X.shape[1]).mT
        self._strips[whole:] = 0
        self._strips[whole:, :, : len(X) % _LANES] = X[whole * _LANES :].T

    def solve(self, centres: Floats, least_gain: float, max_steps: int) -> Solution:
        """Step until the distortion falls by at most `least_gain` of itself. An empty cluster stays put."""
        centres = centres.copy()
        sums, pulls, scratch = np.empty((3, len(centres))), np.empty_like(centres), np.empty((3, _LANES))
        _solve(
            self._X,
            self._strips,
            self._weights,
            least_gain,
            min(max_steps, _MAX_STEPS),
            centres,
            sums,
            pulls,
            scratch,
        )
        return Solution(centres, sums[0], sums[1], sums[2])


@inlined
def _admit(squared: Vector, k: int, choice: Vector, best: Vector, second: Vector) -> tuple[Vector, ...]:
    """Return the nearest centre and the two least distances, with centre k among the candidates."""
    return where(squared < best, k, choice), minimum(squared, best), minimum(maximum(squared, best), second)


@compiled
def _solve(
    X: Floats,
    strips: Floats,
    weights: Floats,
    least_gain: float,
    max_steps: int,
    centres: Floats,
    sums: Floats,
    pulls: Floats,
    scratch: Floats,
) -> None:
    """Move `centres`, and leave each cluster's weight, error and utility in the rows of `sums`."""
    n_clusters, d = centres.shape
    whole = d - d % DOUBLES
    zero = splat(load_wide(strips, 0), 0)
    for step in range(max_steps + 1):
        for k in range(n_clusters):
            sums[0, k] = sums[1, k] = sums[2, k] = 0.0
            for j in range(d):
                pulls[k, j] = 0.0
        for start in range(0, len(weights), _LANES):
            choice, best, second = zero, zero + np.inf, zero + np.inf
            for k in range(0, n_clusters, 2):  # Two centres share each load of the rows.
                other, ours, theirs = k + (k + 1 < n_clusters), zero, zero
                for j in range(d):
                    x = load_wide(strips, (start // _LANES, j, 0))
                    to_ours, to_theirs = x - item(centres, (k, j)), x - item(centres, (other, j))
                    ours, theirs = fma(to_ours, to_ours, ours), fma(to_theirs, to_theirs, theirs)
                choice, best, second = _admit(ours, k, choice, best, second)
                if other > k:
                    choice, best, second = _admit(theirs, other, choice, best, second)
            store(scratch, (0, 0), choice)
            store(scratch, (1, 0), best)
            store(scratch, (2, 0), second - best)
            for lane in range(min(_LANES, len(weights) - start)):
                label, weight = np.uint64(np.int64(scratch[0, lane])), item(weights, start + lane)
                sums[0, label] += weight
                sums[1, label] += weight * scratch[1, lane]
                sums[2, label] += weight * scratch[2, lane]
                for j in range(0, whole, DOUBLES):
                    offsets = load(X, (start + lane, j)) - load(centres, (label, j))
                    store(pulls, (label, j), fma(offsets, weight, load(pulls, (label, j))))
                for j in range(whole, d):
                    pulls[label, np.uint64(j)] += weight * (
                        item(X, (start + lane, j)) - item(centres, (label, j))
                    )

        gain = distortion = 0.0
        for k in range(n_clusters):
            distortion += sums[1, k]
            for j in range(d if sums[0, k] > 0 else 0):
                shift = pulls[k, j] / sums[0, k]
                gain += shift * pulls[k, j]
                pulls[k, j] = shift
        if not gain > least_gain * distortion or step == max_steps:
            break
        for k in range(n_clusters):
            for j in range(d):
                centres[k, j] += pulls[k, j]
