"""Labels and sums that follow the centres, touching only the rows that may have moved."""

import numpy as np

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.clustering import Clusters
from mixmargin.backends.cpu.kmeans.ledger import COUNT, ERROR, PULL, WEIGHT, WORN_OUT, Ledger, move_centres
from mixmargin.backends.cpu.kmeans.sweeper import Sweeper
from mixmargin.backends.cpu.kmeans.tiles import KeptTiles
from mixmargin.backends.cpu.threads import Team


class CpuPartition:
    """See `mixmargin.backends.clustering.Partition`."""

    _tally: Floats

    def __init__(self, X: Matrix, weights: Floats | None, team: Team, kept: KeptTiles | None) -> None:
        self._X, self._weights, self._team, self._kept = X, weights, team, kept
        self._centres: Floats | None = None

    def assign(self, centres: Floats) -> Clusters:
        """Label each row with its nearest centre, and return the clusters' sums."""
        if self._centres is None:
            self._sweeper = Sweeper(self._X, self._weights, len(centres), self._team, self._kept)
            n_moved = self._recount(centres)
        else:  # The last tally has been handed out, and stays as it is.
            before, self._tally = self._tally, np.empty_like(self._tally)
            move_centres(self._centres, centres, before, self._tally, self._ledger.drift)
            n_moved = self._sweep(centres)
            if self._is_worn_out():
                self._recount(centres)
        self._centres, tally = centres, self._tally
        return Clusters(tally[:, WEIGHT], tally[:, PULL:], np.maximum(tally[:, ERROR], 0), n_moved)

    def labels(self) -> Integers:
        """Return a copy of the latest labels."""
        return self._ledger.labels.copy()

    def _recount(self, centres: Floats) -> int:
        self._ledger = Ledger.blank(self._X.shape[0], len(centres))
        self._tally = np.zeros((len(centres), PULL + centres.shape[1]))
        n_moved = self._sweep(centres)
        self._peak_distortion = self._tally[:, ERROR].sum()
        self._peak_weights = self._tally[:, WEIGHT].copy()
        return n_moved

    def _sweep(self, centres: Floats) -> int:
        counts = self._tally[:, COUNT]
        # Unlike the mean, the centre of the most populous cluster is not dragged off by outliers.
        n_moved = self._sweeper.sweep(centres, int(counts.argmax()), self._ledger, self._tally)
        if np.count_nonzero(counts) < len(counts):
            self._tally[counts == 0] = 0
        return n_moved

    def _is_worn_out(self) -> bool:
        if self._tally[:, ERROR].sum() < WORN_OUT * self._peak_distortion:
            return True
        if self._weights is None:  # Counts add exactly.
            return False
        weights = self._tally[:, WEIGHT]
        self._peak_weights = np.maximum(self._peak_weights, weights) * (self._tally[:, COUNT] > 0)
        return bool((weights < WORN_OUT * self._peak_weights).any())
