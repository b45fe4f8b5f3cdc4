"""Accelerated EM on a small block of complete rows, many steps to a compiled call.

On a few hundred rows a pass takes microseconds, far less than the Python around it, and a search takes
hundreds. These are the steps of `mixmargin.mixture.acceleration`, from the same compiled parts, for the
structures whose M step only averages. They end where a full covariance would have to be lifted.
"""

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.cpu.mixture.averaging import Averaging, Parameters, maximize, parts_of, unpack
from mixmargin.backends.cpu.mixture.gains import has_arrived
from mixmargin.backends.cpu.mixture.matrices import centre_sums
from mixmargin.backends.cpu.mixture.rows import Block
from mixmargin.backends.cpu.mixture.secants import LEAST_PART, Sizes, blank_secants, learn, propose, sizes_of
from mixmargin.backends.cpu.mixture.sweep import add_moments
from mixmargin.backends.cpu.simd import compiled_with, inlined, item, keep_compact
from mixmargin.backends.moments import EMPTY_SHARE, Moments

#: Keeps a call within some tens of milliseconds.
_STEPS_PER_CALL = 40
#: The records of a step: where it began, the moments there, and where it ended. A trial's follow.
#: In that of the moments, the log-likelihood and the entropy are the last two entries.
_START, _MOMENTS, _END, _TRIAL = range(4)


class SmallAscent:
    """EM from one mixture."""

    def __init__(self, block: Block, averaging: Averaging, start: Parameters) -> None:
        weights, means, covariances, (log_peaks, _, whiteners) = start
        self._block, self._averaging, self._layout = block, averaging, covariances.shape
        self._sizes = sizes_of(covariances, averaging.pooled)
        self._secants = blank_secants(self._sizes)
        record = np.concatenate([weights, means, covariances, whiteners, log_peaks], axis=None)
        self._records = np.empty((2 * _TRIAL, len(record)))
        self._records[_END] = record
        self._history, self._count = np.empty(_STEPS_PER_CALL), 0
        #: Whether a covariance needs lifting, so that no further step can be taken here.
        self.is_stuck = False

    def advance(self, goal: tuple[float, ...], most: int) -> list[float]:
        """Take up to `most` steps towards a goal of `has_arrived`; return each one's likelihood per row."""
        first, (spherical, _, ridge, floor) = self._count, self._averaging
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
        records, layout = self._records[:_TRIAL].copy(), self._layout
        moments = Moments(*unpack(records[_MOMENTS], layout)[:3], *records[_MOMENTS, -2:].tolist())
        return unpack(records[_START], layout), moments, unpack(records[_END], layout)


@compiled_with("averaging", "densities", "factors", "gains", "matrices", "secants", "sums", "sweep")
def _advance(
    X: Floats, weights: Floats, weight: float, gather_below: int, sums: Floats,
    sizes: Sizes, spherical: bool, ridge: Floats, floor: Floats, table: Floats, state: Floats,
    records: Floats, goal: tuple[float, ...], history: Floats, count: int, limit: int,
) -> tuple[int, bool]:  # fmt: skip
    """Step from the end of the last step. Return the length of the history, and whether it is stuck."""
    keep_compact()
    totals, slack, nothing = records.shape[1] - 2, np.empty(len(floor)), np.zeros(len(floor))
    for j in range(len(floor)):  # Unlike those of the Python steps, these points include the ridge.
        slack[j] = floor[j] + LEAST_PART * ridge[j]
    start, moments, end = records[_TRIAL + _START], records[_TRIAL + _MOMENTS], records[_TRIAL + _END]
    _, means, _, W, log_peaks = parts_of(start, sizes)
    counts, centres, scatters, _, _ = parts_of(moments, sizes)
    is_new = True
    while count < limit:
        if is_new and count >= 2:
            learn(table, state, sizes, records[_START], records[_END], parts_of(records[_START], sizes)[3])
        jumps = count >= 2 and propose(table, state, sizes, slack, start)
        if not jumps:
            _copy(records, _TRIAL + _START, _END, 1)
        elif not maximize(start, sizes, spherical, nothing, floor):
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
        if not (finite and maximize(end, sizes, spherical, ridge, floor)):
            return count, True
        _copy(records, _START, _TRIAL + _START, _TRIAL)
        history[count] = moments[totals] / weight
        count += 1
        if has_arrived(history[:count], goal[0], goal[1], goal[2], goal[3]):
            break
    return count, False


@inlined
def _copy(records: Floats, to: int, first: int, count: int) -> None:
    keep_compact()
    for row in range(count):
        for j in range(records.shape[1]):
            records[to + row, j] = item(records, (first + row, j))
