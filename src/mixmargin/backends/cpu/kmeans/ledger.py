"""What a sweep over the rows reads and writes, whether they are dense or sparse.

A row keeps its label while its own centre and the others have together moved less than the gap
between its two nearest centres (Hamerly 2010). So each cluster has a *drift*, the running sum of its
own centre's moves and of the longest move among the others, and each row an *expiry*, the drift at
which its gap is used up. A row that has not expired costs one comparison, and is not written to.
"""

from typing import NamedTuple, Protocol

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.simd import DOUBLES, compiled, fma, load, splat, store, total

#: A *tally* has a row per cluster: these columns, then the pull. See `clustering.Clusters`.
COUNT, WEIGHT, ERROR, PULL = range(4)

#: Stands for the weights of unweighted rows, and for an output that is not wanted.
NO_VALUES = np.empty(0)
NO_TALLY = np.empty((0, 0))

#: A gap gives up this fraction of its longer distance, which is more than float64 can be wrong by.
ROUNDING = 1e-9
_ROUND_UP = 1 + 2.0**-50
#: A running sum keeps the rounding error of its peak. Once it is this far below, it is summed afresh.
WORN_OUT = 1e-4


class Ledger(NamedTuple):
    """The state of each row, and the drift of each cluster."""

    labels: Integers
    expiry: Floats
    drift: Floats
    #: Each swept row's squared distance to its centre, or `NO_VALUES`. With them, gaps are exact.
    errors: Floats

    @classmethod
    def blank(cls, n_rows: int, n_clusters: int, *, with_errors: bool = False) -> "Ledger":
        """Return a ledger in which every row has expired. The label K stands for none."""
        errors = np.empty(n_rows) if with_errors else NO_VALUES
        return cls(np.full(n_rows, n_clusters, np.int32), np.zeros(n_rows), np.zeros(n_clusters + 1), errors)

    @classmethod
    def for_labels(cls, n_rows: int) -> "Ledger":
        """Return a ledger in which a sweep sets the labels and nothing else."""
        return cls(np.empty(n_rows, np.int32), NO_VALUES, NO_VALUES, NO_VALUES)


class Sweep(Protocol):
    """The pass over one kind of rows, with the arrays that it keeps from step to step."""

    def aim(self, centres: Floats, origin: int, churn: float | None) -> None:
        """Set the centres. The one numbered `origin` should lie among most of the rows.

        `churn` is the part of the rows that the last sweep moved from one cluster to another, if known.
        """

    def run(self, start: int, stop: int, ledger: Ledger, tally: Floats) -> tuple[int, int]:
        """Relabel the expired rows in a range, and enter those that move in the tally.

        Return how many rows had expired, and how many of positive weight moved.
        """


@compiled
def move_centres(old: Floats, new: Floats, before: Floats, tally: Floats, drift: Floats) -> None:
    """Fill in the tally about the new centres from that `before`, and add their moves to the drift."""
    longest = runner_up = 0.0
    leader = 0
    d = old.shape[1]
    whole = d - d % DOUBLES
    for k in range(len(old)):
        squared = along = 0.0
        tally[k, COUNT], tally[k, WEIGHT] = before[k, COUNT], before[k, WEIGHT]
        if whole:
            squares = alongs = splat(load(old, 0), 0)
            for j in range(0, whole, DOUBLES):
                steps, pulls = load(new, (k, j)) - load(old, (k, j)), load(before, (k, PULL + j))
                squares, alongs = fma(steps, steps, squares), fma(steps, pulls, alongs)
                store(tally, (k, PULL + j), fma(steps, -before[k, WEIGHT], pulls))
            squared, along = total(squares), total(alongs)
        for j in range(whole, d):
            step = new[k, j] - old[k, j]
            squared += step * step
            along += step * before[k, PULL + j]
            tally[k, PULL + j] = before[k, PULL + j] - step * tally[k, WEIGHT]
        tally[k, ERROR] = before[k, ERROR] + (squared * tally[k, WEIGHT] - 2 * along)
        length = np.sqrt(squared)
        drift[k] += length
        if length > longest:
            leader, longest, runner_up = k, length, longest
        elif length > runner_up:
            runner_up = length
    for k in range(len(old)):
        # Rounded up, or a short move would vanish beside a long drift.
        drift[k] = (drift[k] + (runner_up if k == leader else longest)) * _ROUND_UP
