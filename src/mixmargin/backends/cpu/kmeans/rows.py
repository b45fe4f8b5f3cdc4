"""Dense or sparse rows in this process's memory, as k-means sees them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mixmargin.arrays import Floats, Integers, Matrix, dense
from mixmargin.backends.clustering import FarRows, Solution, are_wide
from mixmargin.backends.cpu.duplicates import distinct_rows
from mixmargin.backends.cpu.kmeans.ledger import Ledger
from mixmargin.backends.cpu.kmeans.partition import CpuPartition
from mixmargin.backends.cpu.kmeans.small import SmallBlock
from mixmargin.backends.cpu.kmeans.sweeper import Sweeper, fill_distances
from mixmargin.backends.cpu.kmeans.tiles import MOST_CELLS, KeptTiles
from mixmargin.backends.cpu.kmeans.transfers import transfer
from mixmargin.backends.cpu.threads import Team

#: Rows x (d + 2) x (K + 8) up to which a plain compiled step beats a clever one called from Python.
_SMALL, _SMALL_IF_SPARSE = 13_000_000, 3_000_000
#: With wide centres the compiled call also finds better optima, which is worth some time.
_SMALL_IF_WIDE = 50_000_000
#: In a step, a number of the centres costs about as much as this many stored entries of sparse rows.
_CENTRE_COST = 2


class CpuClusterRows:
    """See `mixmargin.backends.clustering.ClusterRows`. The rows are never written to."""

    def __init__(self, X: Matrix, weights: Floats | None, team: Team) -> None:
        self._X, self._weights, self._team = X, weights, team
        self._kept = KeptTiles() if X.size <= MOST_CELLS else None

    def partition(self) -> CpuPartition:
        """Return a partition in which no row has a label yet."""
        return CpuPartition(self._X, self._weights, self._team, self._kept)

    def nearest(self, centres: Floats) -> Integers:
        """Return each row's nearest centre."""
        return self._survey(centres, Ledger.for_labels(self._X.shape[0])).labels

    def squared_distances(self, points: Floats, out: Floats) -> None:
        """Fill `out` with the squared distance from each row to each point."""
        fill_distances(self._X, points, out, self._team)

    def farthest(self, centres: Floats, count: int) -> FarRows:
        """Return the distinct rows farthest from any centre, the farthest first."""
        ledger = self._survey(centres)
        errors = ledger.errors if self._weights is None else ledger.errors * (self._weights > 0)
        # Merging costs more than a sweep, so merge only the far rows: more of them while too few differ.
        enough = count
        while True:
            cut = np.partition(errors, -enough)[-enough] if enough < len(errors) else 0.0
            far = np.flatnonzero(errors >= cut if cut > 0 else errors > 0)
            rows, weights = _merge(
                self._X[far], None if self._weights is None else self._weights[far], self._team
            )
            if len(rows) >= count or cut == 0:
                break
            enough = 4 * len(far)
        order = np.argsort(-errors[far[rows]], kind="stable")[:count]
        chosen = far[rows[order]]
        return FarRows(self.take(chosen), weights[order], ledger.labels[chosen])

    def sample(
        self, size: int, random: np.random.Generator, guide: Floats | None = None
    ) -> "CpuClusterSample":
        """Return the distinct rows, or an importance sample of them."""
        rows, weights = self._distinct
        if len(rows) <= size:
            # Unlike the order of hashes, that along a line survives rounding, a shift and a change of
            # units, and with it the rows that a seed draws.
            X = self._X[rows]
            order = (X @ np.log(np.arange(2, X.shape[1] + 2))).argsort(kind="stable")
            return CpuClusterSample(X[order], weights[order], self._team, is_complete=True)
        chances = np.zeros(len(rows))
        for share in self._shares(guide):
            if 0 < (whole := share.sum()) < np.inf:
                chances += share / whole
        chances *= size / chances.sum()
        drawn = np.flatnonzero(random.random(len(rows)) < chances)
        weights = weights[drawn] / np.minimum(chances[drawn], 1)
        return CpuClusterSample(self._X[rows[drawn]], weights, self._team, is_complete=False)

    def take(self, rows: Integers) -> Floats:
        """Return the given rows, dense and in float64."""
        points = self._X[rows].toarray() if sparse.issparse(self._X) else self._X.take(rows, axis=0)
        return points.astype(np.float64, copy=False)

    def _shares(self, guide: Floats | None) -> Iterator[Floats]:
        """Yield measures of each distinct row's importance."""
        rows, weights = self._distinct
        yield np.broadcast_to(1.0, len(rows))  # Or the sample could shrink to a few heavy rows.
        yield weights
        if guide is not None:
            # These bound a row's part in any solution's distortion (Bachem, Lucic and Krause 2017).
            ledger = self._survey(guide)
            labels, errors = ledger.labels[rows], ledger.errors[rows]
            del ledger
            yield np.multiply(errors, weights, out=errors)
            yield np.divide(weights, np.bincount(labels, weights)[labels], out=errors)

    @cached_property
    def _distinct(self) -> tuple[Integers, Floats]:
        return _merge(self._X, self._weights, self._team)

    def _survey(self, centres: Floats, ledger: Ledger | None = None) -> Ledger:
        """Return a ledger of every row. With no drift yet, a row's expiry is its gap."""
        ledger = ledger or Ledger.blank(self._X.shape[0], len(centres), with_errors=True)
        Sweeper(self._X, None, len(centres), self._team).sweep(centres, len(centres) // 2, ledger)
        return ledger


class CpuClusterSample(CpuClusterRows):
    """See `mixmargin.backends.clustering.ClusterSample`."""

    def __init__(self, X: Matrix, weights: Floats, team: Team, *, is_complete: bool) -> None:
        super().__init__(X, weights, team)
        self.weights, self.is_complete = weights, is_complete

    def appraise(self, centres: Floats) -> Solution:
        """Return the centres with their weights, errors and utilities."""
        labels, gaps, _, errors = self._survey(centres)
        losses = gaps * (gaps + 2 * np.sqrt(errors))
        sums: list[Any] = [
            np.bincount(labels, self.weights * each, len(centres)) for each in (1, errors, losses)
        ]
        return Solution(centres, *sums)

    def seed_small(self, draws: Floats) -> Floats | None:
        """Draw the centres of k-means++ in one call, if the problem is small."""
        return self._block.seed(draws) if self._is_small(len(draws)) else None

    def solve_small(self, centres: Floats, least_gain: float, max_steps: int) -> Solution | None:
        """Solve in one call if the problem is small, or if dense centres outweigh sparse rows."""
        if not self._is_small(len(centres)):
            are_heavy = sparse.issparse(self._X) and _CENTRE_COST * centres.size > self._X.nnz
            return transfer(self._X, self.weights, centres, least_gain, max_steps) if are_heavy else None
        return self._block.solve(centres, least_gain, max_steps)

    def _is_small(self, n_clusters: int) -> bool:
        n_rows, n_columns = self._X.shape
        limit = _SMALL_IF_WIDE if are_wide(n_clusters, n_columns, n_rows) else _SMALL
        size = n_rows * (n_columns + 2) * (n_clusters + 8)
        return size <= (_SMALL_IF_SPARSE if sparse.issparse(self._X) else limit)

    @cached_property
    def _block(self) -> SmallBlock:
        return SmallBlock(dense(self._X), self.weights)


def _merge(X: Matrix, weights: Floats | None, team: Team) -> tuple[Integers, Floats]:
    """Return the numbers of the distinct rows of positive weight, and their summed weights."""
    groups = distinct_rows(X, team)
    merged = groups.merge(weights)
    return (groups.first, merged) if weights is None else (groups.first[merged > 0], merged[merged > 0])
