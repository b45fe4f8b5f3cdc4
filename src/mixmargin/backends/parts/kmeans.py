"""Rows in parts, behind the `ClusterRows` contract."""

import hashlib
from functools import partial
from operator import add
from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.clustering import Clusters, ClusterSample, FarRows, Partition
from mixmargin.backends.cpu.kmeans.ledger import ERROR, PULL, WEIGHT, Ledger
from mixmargin.backends.cpu.kmeans.rows import CpuClusterRows
from mixmargin.backends.cpu.kmeans.sweeper import Sweeper
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.parts.base import Parts, WeightedParts, as_rows
from mixmargin.memory import available_bytes

#: The labels and bounds that skip distances take 12 bytes a row. They are kept if this much is free.
_ROOM_PER_ROW = 48
#: Otherwise so many rows at a time share one ledger. A worker's fresh pages cost as much as its distances.
_PIECE_ROWS = 1 << 16


class PartedClusterRows:
    """See `mixmargin.backends.clustering.ClusterRows`."""

    def __init__(self, parts: Parts, weights: Any, team: Team) -> None:
        self._parts, self._weights, self._team = parts, weights, team
        self.weighted = WeightedParts(parts, weights, team)

    def partition(self) -> Partition:
        """Return a partition in which no row has a label yet."""
        whole = self._parts.whole
        if whole is not None and _ROOM_PER_ROW * len(whole) < available_bytes():
            return CpuClusterRows(whole, self._weights, self._team).partition()
        return _Forgetful(self)

    def nearest(self, centres: Floats) -> Integers:
        """Return each row's nearest centre."""
        return self._parts.map_rows(partial(_nearest, centres, self._parts.dtype))

    def farthest(self, centres: Floats, count: int) -> FarRows:
        """Return the distinct rows farthest from any centre, which are among their parts' farthest."""
        return self.weighted.reduce(partial(_farthest, centres, count), partial(_farther, centres, count))

    def sample(self, size: int, random: np.random.Generator, guide: Floats | None = None) -> ClusterSample:
        """Return the distinct rows, or the union of the parts' importance samples."""
        quotas = self.weighted.quotas(size)
        seed = int(random.integers(2**63)) if self.weighted.n_rows > size else 0
        drawn = self.weighted.reduce(partial(_sample, seed, guide), add, range(len(quotas)), quotas)
        points, weights, complete = zip(*drawn, strict=True)
        X = np.concatenate(points).astype(self._parts.dtype)
        sample = CpuClusterRows(X, np.concatenate(weights), self._team).sample(len(X), random)
        sample.is_complete = all(complete)
        return sample


class _Forgetful:
    """A partition that keeps a digest in place of the labels, so that a lost task loses no state."""

    def __init__(self, rows: PartedClusterRows) -> None:
        self._rows, self._digest = rows, b""

    def assign(self, centres: Floats) -> Clusters:
        """Return the clusters' sums. If any row has moved, all count as moved."""
        before, self._centres = self._digest, centres.copy()
        sums, self._digest = self._rows.weighted.reduce(partial(_assign, self._centres), _add_assigned)
        return Clusters(sums.weights, sums.pulls, sums.errors, sums.n_moved * (self._digest != before))

    def labels(self) -> Integers:
        """Return the latest labels."""
        return self._rows.nearest(self._centres)


def _assign(centres: Floats, X: Floats, weights: Floats | None, team: Team) -> tuple[Clusters, bytes]:
    """Return a part's sums and the digest of its labels."""
    (K, d), digest = centres.shape, hashlib.sha256()
    ledger, tally = Ledger.blank(min(len(X), _PIECE_ROWS), K), np.zeros((K, PULL + d))
    for piece in spans(len(X), _PIECE_ROWS):
        ledger.labels[:], ledger.expiry[:] = K, 0
        sweeper = Sweeper(X[piece], None if weights is None else weights[piece], K, team)
        sweeper.sweep(centres, 0, ledger, tally)
        digest.update(ledger.labels.astype(np.min_scalar_type(K)).data)
    return Clusters(tally[:, WEIGHT], tally[:, PULL:], tally[:, ERROR], len(X)), digest.digest()


def _add_assigned(these: tuple[Clusters, bytes], those: tuple[Clusters, bytes]) -> tuple[Clusters, bytes]:
    return these[0] + those[0], hashlib.sha256(these[1] + those[1]).digest()


def _nearest(centres: Floats, dtype: np.dtype[Any], block: Any) -> Integers:
    with Team(1) as team:
        return CpuClusterRows(as_rows(block, dtype), None, team).nearest(centres)


def _farthest(centres: Floats, count: int, X: Floats, weights: Floats | None, team: Team) -> FarRows:
    return CpuClusterRows(X, weights, team).farthest(centres, count)


def _farther(centres: Floats, count: int, these: FarRows, those: FarRows) -> FarRows:
    points, weights = np.concatenate([these.points, those.points]), np.append(these.weights, those.weights)
    return _farthest(centres, count, points, weights, Team(1)) if len(points) else these


def _sample(
    seed: int, guide: Floats | None, X: Floats, weights: Floats | None, team: Team, number: int, size: int
) -> list[tuple[Floats, Floats, bool]]:
    sample = CpuClusterRows(X, weights, team).sample(size, np.random.default_rng([seed, number]), guide)
    return [(sample.take(np.arange(len(sample.weights))), sample.weights, sample.is_complete)]
