"""Accelerated EM on a small block of complete rows, many steps to a compiled call.

On a few hundred rows a pass takes microseconds, far less than the Python around it, and a search takes
hundreds. These are the steps of `mixmargin.mixture.acceleration`, from the same compiled parts, for the
structures whose M step only averages. They end where a full covariance would have to be lifted.

A *record* holds a mixture in one row: its point (see `secants`), its whiteners and its log peaks.
"""

import math
from typing import NamedTuple

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.cpu.mixture.factors import count_strained, invert_factors, raise_flat_columns
from mixmargin.backends.cpu.mixture.gains import has_arrived
from mixmargin.backends.cpu.mixture.matrices import centre_sums
from mixmargin.backends.cpu.mixture.rows import Block
from mixmargin.backends.cpu.mixture.secants import LEAST_PART, Sizes, blank_secants, learn, propose
from mixmargin.backends.cpu.mixture.sweep import add_moments
from mixmargin.backends.cpu.simd import compiled, compiled_with, inlined, item, keep_compact
from mixmargin.backends.moments import EMPTY_SHARE, LOG_2PI, Gaussians, Moments

#: Keeps a call within some tens of milliseconds.
_STEPS_PER_CALL = 40
#: The records of a step: where it began, the moments there, and where it ended. A trial's follow.
_START, _MOMENTS, _END, _TRIAL = range(4)


#: Weights, means, covariances, and the same in the form that the E step takes.
Parameters = tuple[Floats, Floats, Floats, Gaussians]


class Averaging(NamedTuple):
    """An M step that adds a ridge to the scatters, may average them, and holds them above a floor."""

    full: bool
    #: Whether to average over the columns, and over the components.
    spherical: bool
    pooled: bool
    ridge: float
    floor: Floats


class SmallAscent:
    """EM from one mixture."""

    def __init__(self, block: Block, averaging: Averaging, start: Moments, gaussians: Gaussians) -> None:
        K, d = start.means.shape
        self._block, self._averaging, self._layout = block, averaging, start.covariances.shape
        self._sizes = K, d, d if averaging.full else 1, 1 if averaging.pooled else K
        self._secants = blank_secants(K, d, averaging.full, averaging.pooled)
        record = np.concatenate([*start[:3], gaussians.whiteners, gaussians.log_peaks], axis=None)
        self._records = np.empty((2 * _TRIAL, len(record)))
        self._records[_END] = record
        self._history, self._count = np.empty(_STEPS_PER_CALL), 0
        #: Whether a covariance needs lifting, so that no further step can be taken here.
        self.is_stuck = False

    def advance(self, goal: tuple[float, ...], most: int) -> list[float]:
        """Take up to `most` steps towards a goal of `has_arrived`; return each one's likelihood per row."""
        first, (_, spherical, _, ridge, floor) = self._count, self._averaging
        limit = first + min(most, _STEPS_PER_CALL)
        if limit > len(self._history):
            self._history = np.resize(self._history, 2 * limit)
        self._count, self.is_stuck = _advance(
            *self._block, self._sizes, spherical, ridge, floor, *self._secants, self._records,
            goal, self._history, first, limit,
        )  # fmt: skip
        return self._history[first : self._count].tolist()

    def last_step(self) -> tuple[Parameters, Moments, Parameters]:
        """Return the last step's start, its moments and its end."""
        K, d, depth, _ = self._sizes
        records, spread = self._records[:_TRIAL].copy(), K * depth * d
        counts, means = records[:, :K], records[:, K : K + K * d].reshape(3, K, d)
        matrices, peaks = records[:, K + K * d : -K].reshape(3, 2, *self._layout), records[:, -K:]
        start, end = (
            (counts[i], means[i], matrices[i, 0], Gaussians(peaks[i], means[i], matrices[i, 1]))
            for i in (_START, _END)
        )
        totals = records[_MOMENTS, K + K * d + spread :][:2].tolist()
        return start, Moments(counts[_MOMENTS], means[_MOMENTS], matrices[_MOMENTS, 0], *totals), end


@compiled_with("densities", "factors", "gains", "matrices", "secants", "sums", "sweep")
def _advance(
    X: Floats, weights: Floats, weight: float, gather_below: int, sums: Floats,
    sizes: Sizes, spherical: bool, ridge: float, floor: Floats, table: Floats, state: Floats, records: Floats,
    goal: tuple[float, ...], history: Floats, count: int, limit: int,
) -> tuple[int, bool]:  # fmt: skip
    """Step from the end of the last step. Return the length of the history, and whether it is stuck."""
    keep_compact()
    K, d, depth, _ = sizes
    totals, slack = K * (1 + d + depth * d), np.empty(d)
    for j in range(d):  # Unlike those of the Python steps, these points include the ridge.
        slack[j] = floor[j] + LEAST_PART * ridge
    start, moments, end = records[_TRIAL + _START], records[_TRIAL + _MOMENTS], records[_TRIAL + _END]
    _, means, _, W, log_peaks = _parts(start, sizes)
    counts, centres, scatters, _, _ = _parts(moments, sizes)
    is_new = True
    while count < limit:
        if is_new and count >= 2:
            learn(table, state, sizes, records[_START], records[_END], _parts(records[_START], sizes)[3])
        jumps = count >= 2 and propose(table, state, sizes, slack, start)
        if not jumps:
            _copy(records, _TRIAL + _START, _END, 1)
        elif not _maximize(start, sizes, spherical, 0.0, floor):
            return count, True
        sums.fill(0.0)
        moments[totals], moments[totals + 1] = add_moments(
            X, weights, log_peaks, means, W, gather_below, sums
        )
        is_new = not jumps or moments[totals] >= records[_MOMENTS, totals]
        if not is_new:
            continue
        finite = centre_sums(sums, means, EMPTY_SHARE * weight, counts, centres, scatters)
        _copy(records, _TRIAL + _END, _TRIAL + _MOMENTS, 1)
        if not (finite and _maximize(end, sizes, spherical, ridge, floor)):
            return count, True
        _copy(records, _START, _TRIAL + _START, _TRIAL)
        history[count] = moments[totals] / weight
        count += 1
        if has_arrived(history[:count], goal[0], goal[1], goal[2], goal[3]):
            break
    return count, False


@compiled_with("factors")
def _maximize(record: Floats, sizes: Sizes, spherical: bool, ridge: float, floor: Floats) -> bool:
    """Turn the moments in a record into its mixture, unless that takes lifting."""
    keep_compact()
    K, d, depth, distinct = sizes
    counts, _, C, W, log_peaks = _parts(record, sizes)
    weight = 0.0
    for k in range(K):
        weight += counts[k]
    for k in range(K):
        counts[k] /= weight
        trace = 0.0
        for j in range(d):
            C[k, j * (depth > 1), j] += ridge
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
def _parts(record: Floats, sizes: Sizes) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    K, d, depth, _ = sizes
    matrices = record[K + K * d : -K].reshape(2, K, depth, d)
    return record[:K], record[K : K + K * d].reshape(K, d), matrices[0], matrices[1], record[-K:]


@inlined
def _copy(records: Floats, to: int, first: int, count: int) -> None:
    keep_compact()
    for row in range(count):
        for j in range(records.shape[1]):
            records[to + row, j] = item(records, (first + row, j))
