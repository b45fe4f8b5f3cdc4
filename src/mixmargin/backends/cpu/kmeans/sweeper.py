"""Cutting a pass over the rows into tasks for a team."""

import math

import numpy as np
from scipy import sparse

from mixmargin.arrays import Floats, Matrix
from mixmargin.backends.cpu.kmeans.dense import dense_sweep
from mixmargin.backends.cpu.kmeans.distances import dense_distances
from mixmargin.backends.cpu.kmeans.ledger import NO_TALLY, NO_VALUES, Ledger
from mixmargin.backends.cpu.kmeans.sparse import sparse_distances, sparse_sweep
from mixmargin.backends.cpu.threads import Team, spans

# Costs are rough counts of processor cycles.
#: Waking another thread costs about as much as this.
_WAKE_COST = 300_000
#: A compiled call returns after this, to let Ctrl-C through.
_CALL_COST = 100_000_000


def _read_only(array: Floats) -> Floats:
    """Numba compiles anew for a read-only array, so let it see no other kind."""
    view = array.view()
    view.flags.writeable = False
    return view


class Sweeper:
    """Runs the dense or the sparse kernels over all rows. How it cuts them depends on sizes alone."""

    def __init__(self, X: Matrix, weights: Floats | None, team: Team) -> None:
        self.n_rows, self._n_columns = X.shape
        self._is_sparse = sparse.issparse(X)
        self._X = X if self._is_sparse else _read_only(X)
        self._weights = _read_only(NO_VALUES if weights is None else weights)
        self._team = team

    def row_cost(self, n_centres: int) -> float:
        """Return the cost of finding one row's nearest centre."""
        if self._is_sparse:
            return (self._X.nnz / self.n_rows + 8) * (n_centres + 8) / 2
        return (self._n_columns + 4) * (n_centres + 20) / 16

    def sweep(
        self, centres: Floats, origin: Floats, ledger: Ledger, tally: Floats = NO_TALLY, due: float = 1.0
    ) -> tuple[int, int]:
        """Update the ledger and the tally, and return the numbers of expired and of moved rows.

        `due` is the fraction of rows expected to have expired. It decides only whether to use threads.
        """
        sweep = (sparse_sweep if self._is_sparse else dense_sweep)(self._X, self._weights, centres, origin)
        row_cost = self.row_cost(len(centres))
        call_rows = math.ceil(_CALL_COST / row_cost)

        def run(task: slice) -> tuple[Floats, int, int]:
            changes, n_expired, n_moved = np.zeros(tally.shape), 0, 0
            for start in range(task.start, task.stop, call_rows):
                self._team.checkpoint()
                expired, moved = sweep(slice(start, min(start + call_rows, task.stop)), ledger, changes)
                n_expired, n_moved = n_expired + expired, n_moved + moved
            return changes, n_expired, n_moved

        # Each task has a tally of its own. Together they stay small beside the rows.
        tasks = self._tasks(row_cost, at_most=self._X.size // (4 * tally.size + 1))
        alone = self.n_rows * (2 + due * row_cost) < 2 * _WAKE_COST
        n_expired = n_moved = 0
        for changes, expired, moved in map(run, tasks) if alone else self._team.map(run, tasks):
            n_expired, n_moved = n_expired + expired, n_moved + moved
            if moved:
                tally += changes
        return n_expired, n_moved

    def squared_distances(self, points: Floats, out: Floats) -> None:
        """Fill `out` with the squared distance from each row to each point."""
        fill = (sparse_distances if self._is_sparse else dense_distances)(self._X, points, out)
        row_cost = self.row_cost(len(points))
        task_rows = self._tasks(row_cost, at_most=self.n_rows)[0].stop
        self._team.map(fill, spans(self.n_rows, min(task_rows, math.ceil(_CALL_COST / row_cost))))

    def _tasks(self, row_cost: float, at_most: int) -> list[slice]:
        """More work gets both more tasks and longer ones, in a power of two that teams divide evenly."""
        wanted = min(math.sqrt(2 * self.n_rows * row_cost / _WAKE_COST), max(2, at_most))
        return spans(self.n_rows, -(-self.n_rows >> max(0, int(wanted).bit_length() - 1)))
