"""Cutting a pass over the rows into tasks for a team."""

import itertools
import math

import numpy as np
from scipy import sparse

from mixmargin.arrays import Floats, Matrix
from mixmargin.backends.cpu.kmeans.dense import DenseSweep
from mixmargin.backends.cpu.kmeans.distances import dense_distances
from mixmargin.backends.cpu.kmeans.ledger import NO_TALLY, NO_VALUES, Ledger, Sweep
from mixmargin.backends.cpu.kmeans.sparse import SparseSweep, sparse_distances
from mixmargin.backends.cpu.kmeans.tiles import KeptTiles
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.cpu.views import read_only

# Costs are rough counts of processor cycles.
#: Waking another thread costs about as much as this.
_WAKE_COST = 250_000
#: A compiled call returns after this, to let Ctrl-C through.
_CALL_COST = 100_000_000


def _row_cost(X: Matrix, n_centres: int) -> float:
    """Return the cost of finding one row's nearest centre."""
    if sparse.issparse(X):
        return 40 + (X.nnz / X.shape[0] + 4) * (n_centres + 8) / 4
    return 20 + (X.shape[1] + 4) * (n_centres + 20) / 16


def _task_rows(n_rows: int, row_cost: float, most_tasks: int) -> int:
    """More work gets both more tasks and longer ones, in a power of two that teams divide evenly."""
    wanted = min(math.sqrt(n_rows * row_cost / _WAKE_COST), most_tasks)
    return -(-n_rows >> max(0, int(wanted).bit_length() - 1))


class Sweeper:
    """Sweeps all rows for K centres. How it cuts the rows depends on sizes alone."""

    def __init__(
        self, X: Matrix, weights: Floats | None, n_clusters: int, team: Team, kept: KeptTiles | None = None
    ) -> None:
        self._n_rows, self._team = X.shape[0], team
        weights = read_only(NO_VALUES if weights is None else weights)
        self._sweep: Sweep = (
            SparseSweep(X, weights, n_clusters)
            if sparse.issparse(X)
            else DenseSweep(read_only(X), weights, n_clusters, kept)
        )
        self._row_cost = _row_cost(X, n_clusters)
        # Each task has a tally of its own. They must repay their cost and, beyond a few, stay small
        # beside the rows.
        tally_size = n_clusters * X.shape[1]
        repaid = int(self._n_rows * self._row_cost) // (6 * tally_size)
        most_tasks = max(X.size // (2 * tally_size), min(repaid, 2))
        self._tasks = spans(self._n_rows, _task_rows(self._n_rows, self._row_cost, most_tasks))
        self._n_expired, self._n_sweeps, self._n_moved = self._n_rows, 0, 0

    def sweep(self, centres: Floats, origin: int, ledger: Ledger, tally: Floats = NO_TALLY) -> int:
        """Update the ledger and the tally, and return the number of rows that moved."""
        self._sweep.aim(centres, origin, self._n_moved / self._n_rows if self._n_sweeps > 1 else None)
        # The first task writes to the tally itself, and the others are added to it in order.
        tallies = [tally, *(np.zeros(tally.shape) for _ in self._tasks[1:])]
        call_rows = math.ceil(_CALL_COST / self._row_cost)

        def run(number: int) -> tuple[int, int]:
            task, n_expired, n_moved = self._tasks[number], 0, 0
            for start in range(task.start, task.stop, call_rows):
                self._team.checkpoint()
                expired, moved = self._sweep.run(
                    start, min(start + call_rows, task.stop), ledger, tallies[number]
                )
                n_expired, n_moved = n_expired + expired, n_moved + moved
            return n_expired, n_moved

        numbers = range(len(tallies))
        # About as many rows expire as did last time. That decides nothing but the use of threads.
        alone = 2 * self._n_rows + self._n_expired * self._row_cost < 4 * _WAKE_COST
        expired, moved = zip(*(map(run, numbers) if alone else self._team.map(run, numbers)), strict=True)
        self._n_expired, self._n_sweeps, self._n_moved = sum(expired), self._n_sweeps + 1, sum(moved)
        for changes in itertools.compress(tallies[1:], moved[1:]):
            tally += changes
        return self._n_moved


def fill_distances(X: Matrix, points: Floats, out: Floats, team: Team) -> None:
    """Fill `out` with the squared distance from each row to each point."""
    fill = (
        sparse_distances(X, points, out) if sparse.issparse(X) else dense_distances(read_only(X), points, out)
    )
    n_rows, row_cost = len(out), _row_cost(X, len(points))
    if n_rows * row_cost < _WAKE_COST:
        fill(slice(0, n_rows))
    else:
        team.map(
            fill, spans(n_rows, min(_task_rows(n_rows, row_cost, n_rows), math.ceil(_CALL_COST / row_cost)))
        )
