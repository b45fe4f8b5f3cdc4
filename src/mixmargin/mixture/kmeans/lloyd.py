"""Lloyd's algorithm (1982) for k-means.

Find K centres c that minimise the *distortion*, the sum over rows x of w min |x - c|^2. A step gives
each row to its nearest centre, then moves each centre to the mean of its rows. Neither half can
raise the distortion, so the steps end at a local optimum.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends import ClusterRows, Clusters, Partition
from mixmargin.progress import Report, silent

#: By default a fit stops at a step that lowers the distortion by at most this fraction. One row that
#: changes cluster gains about K / n^2, so up to some thousands of rows the fit ends at a fixed point.
LEAST_GAIN = 1e-7
#: Stands in for no limit. Only rounding could keep the steps going for so long.
MAX_STEPS = 10_000


class LloydStep(NamedTuple):
    """One step, from `centres` to `means`."""

    centres: Floats
    clusters: Clusters
    #: Its labels are this step's until the next step is taken.
    partition: Partition
    means: Floats
    #: Of the rows about `centres`.
    distortion: float
    #: The sum of the centres' squared moves.
    shift: float
    #: How much less the distortion is about `means`; infinite if an empty cluster was given a row.
    gain: float


@dataclass(frozen=True)
class Descent:
    """Where a run of steps ended, and how it got there."""

    #: Its centres, labels and distortion are the result.
    last: LloydStep
    #: The distortion at the start and after each step.
    history: Floats
    #: "labels", "gain", "tol" or "max_iter".
    stop_reason: str


def lloyd_steps(rows: ClusterRows, centres: Floats, dtype: type = np.float64) -> Iterator[LloydStep]:
    """Yield steps without end; the caller decides when to stop. Means are rounded to `dtype`."""
    partition = rows.partition()
    while True:
        clusters = partition.assign(centres)
        weights, pulls, refilled = clusters.weights, clusters.pulls, False
        if np.count_nonzero(weights) < len(weights):
            weights, pulls, refilled = _refill(rows, centres, clusters)
        moves = pulls * (1 / weights)[:, None]
        if dtype is np.float64:
            lengths, means = np.vecdot(moves, moves), np.add(moves, centres, out=moves)
        else:
            means = np.add(moves, centres, out=moves).astype(dtype).astype(np.float64)
            moves = np.subtract(means, centres, out=moves)
            lengths = np.vecdot(moves, moves)
        gain = np.inf if refilled else float(lengths.dot(weights))
        distortion = float(clusters.errors.sum())
        yield LloydStep(centres, clusters, partition, means, distortion, float(lengths.sum()), gain)
        centres = means


def _refill(rows: ClusterRows, centres: Floats, clusters: Clusters) -> tuple[Floats, Floats, bool]:
    """Hand the farthest rows to the empty clusters, as scikit-learn does. Any left over stay put."""
    weights, pulls = clusters.weights.copy(), clusters.pulls.copy()
    empty = np.flatnonzero(weights == 0)
    weights[empty], n_filled = 1, 0
    # No cluster gives up its last row, so up to one row of each is passed over.
    for point, weight, donor in zip(*rows.farthest(centres, len(centres)), strict=True):
        if n_filled < len(empty) and weights[donor] - weight > 1e-9 * clusters.weights[donor]:
            weights[donor] -= weight
            pulls[donor] -= weight * (point - centres[donor])
            pulls[empty[n_filled]] = point - centres[empty[n_filled]]
            n_filled += 1
    return weights, pulls, n_filled > 0


def lloyd(
    rows: ClusterRows,
    centres: Floats,
    *,
    least_gain: float = LEAST_GAIN,
    least_shift: float | None = None,
    max_steps: int = MAX_STEPS,
    dtype: type = np.float64,
    report: Report = silent,
) -> Descent:
    """Step from `centres` until no row changes cluster, or a step does too little.

    Too little is to lower the distortion by at most `least_gain` of itself or, if `least_shift` is
    given, to move the centres by squared lengths that sum to at most that.
    """
    steps = lloyd_steps(rows, centres, dtype)
    step = next(steps)
    history, reason = [step.distortion], None
    while reason is None:
        report(None, f"step {len(history)}, distortion {step.distortion:.6g}")
        if step.clusters.n_moved == 0 and step.gain < np.inf:
            reason = "labels"
        elif least_shift is None and not step.gain > least_gain * step.distortion:
            reason = "gain"
        elif least_shift is not None and step.shift <= least_shift:
            reason = "tol"
        elif len(history) == max_steps:
            reason = "max_iter"
        step = next(steps)  # After the last step too, so that the labels belong to the final centres.
        history.append(step.distortion)
    at_rest = step.clusters.n_moved == 0 and step.gain < np.inf
    return Descent(step, np.array(history), "labels" if at_rest else reason)
