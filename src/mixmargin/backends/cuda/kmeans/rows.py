"""Rows on a GPU, behind the `ClusterArray` contract. Rows that are picked out go to the host."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.clustering import Clusters, ClusterSample, FarRows
from mixmargin.backends.cpu.duplicates import DistinctRows, distinct_rows
from mixmargin.backends.cpu.kmeans.rows import CpuClusterRows, CpuClusterSample
from mixmargin.backends.cuda.card import Card, download, download_later
from mixmargin.backends.cuda.duplicates import group_rows
from mixmargin.backends.cuda.feed import Feed
from mixmargin.backends.cuda.kmeans.nearest import distances, errors, nearest
from mixmargin.backends.cuda.screen import Screen
from mixmargin.backends.cuda.sums import Groups, add_groups, blank_sums

#: The most cells in an array of distances.
_CELLS = 1 << 25


class CardPartition:
    """See `mixmargin.backends.clustering.Partition`."""

    def __init__(self, feed: Feed, screen: Screen) -> None:
        self._feed, self._screen = feed, screen
        with feed.turn():
            #: The latest labels, where the rows lie.
            self.tensor = torch.full((feed.n_rows,), -1, dtype=torch.int32, device=feed.home)

    def assign(self, centres: Floats) -> Clusters:
        """Label each row with its nearest centre, and return the clusters' sums."""
        with self._feed.turn():
            points = self._feed.card.upload(centres)
            sums, n_moved = blank_sums(points, full=False), []
            for span, (X, weights) in self._feed.blocks():
                labels = nearest(X, points, self._screen)
                add_groups(X, Groups.by_label(labels, weights, len(points)), points, sums)
                has_moved = labels != self.tensor[span].to(X.device)
                n_moved.append((has_moved if weights is None else has_moved & (weights > 0)).sum())
                self.tensor[span] = labels
            arrival = download_later(sums)
            count, tally = sum(map(int, n_moved)), arrival()
            return Clusters(tally[:, 0, 0], tally[:, 1], tally[:, 2].sum(axis=1), count)

    def labels(self) -> Integers:
        """Return a copy of the latest labels, in host memory."""
        with self._feed.turn():
            return download(self.tensor)


class CardClusterRows:
    """A tensor or a NumPy array with optional weights. Results for each row are of the same kind."""

    def __init__(self, X: Matrix, weights: Floats | None, card: Card) -> None:
        self._feed, self._weights, self._card = Feed(X, weights, card), weights, card
        self._screen = Screen(self._feed, squares=False)

    def partition(self) -> CardPartition:
        """Return a partition in which no row has a label yet."""
        return CardPartition(self._feed, self._screen)

    def nearest(self, centres: Floats) -> Any:
        """Return each row's nearest centre."""
        with self._feed.turn():
            points, labels = self._card.upload(centres), self._feed.output(dtype=torch.int32)
            for span, rows in self._feed.blocks():
                labels[span] = nearest(rows.X, points, self._screen)
        return self._feed.deliver(labels)

    def squared_distances(self, points: Floats, out: Any) -> None:
        """Fill `out`, an array or a tensor, with the squared distance from each row to each point."""
        with self._feed.turn():
            targets = self._card.upload(points)
            whole = torch.from_numpy(out) if isinstance(out, np.ndarray) else out
            for span, rows in self._feed.blocks(_CELLS // len(points)):
                whole[span] = distances(rows.X, targets)

    def farthest(self, centres: Floats, count: int) -> FarRows:
        """Return the distinct rows farthest from any centre, the farthest first."""
        with self._feed.turn():
            squares, enough = self._errors(centres), count
            while True:  # The host merges the far rows: more of them while too few differ.
                cut = float(squares.topk(enough).values[-1]) if enough < len(squares) else 0.0
                far = download((squares >= cut if cut > 0 else squares > 0).nonzero()[:, 0])
                if len(far) == 0:
                    return FarRows(np.empty((0, centres.shape[1])), np.empty(0), np.empty(0, np.int32))
                weights = None if self._weights is None else self._weights[far]
                found = CpuClusterRows(self._feed.take(far), weights, self._card).farthest(centres, count)
                if len(found.points) >= count or cut == 0:
                    return found
                enough = 4 * len(far)

    def sample(self, size: int, random: np.random.Generator, guide: Floats | None = None) -> ClusterSample:
        """Return the distinct rows, or the importance sample of them that the CPU would draw."""
        with self._feed.turn():
            rows, weights = self._distinct
            if len(rows) <= size:
                X = self._feed.take(download(rows))
                return CpuClusterRows(X, download(weights), self._card).sample(size, random)
            chances = torch.zeros_like(weights)
            for share in self._shares(guide):
                chances += (share / share.sum()).nan_to_num(0)
            chances *= size / chances.sum()
            is_drawn = torch.from_numpy(random.random(len(rows))).to(rows.device) < chances
            X, weights = self._feed.take(download(rows[is_drawn])), (weights / chances.clamp(max=1))[is_drawn]
            return CpuClusterSample(X, download(weights), self._card, is_complete=False)

    def _shares(self, guide: Floats | None) -> Iterator[Tensor]:
        """Yield the measures of each distinct row's importance."""
        rows, weights = self._distinct
        yield from (torch.ones_like(weights), weights)
        if guide is not None:
            partition = self.partition()
            totals = torch.tensor(partition.assign(guide).weights, device=rows.device)
            yield weights * self._errors(guide, partition.tensor)[rows]
            yield weights / totals[partition.tensor[rows]]

    def _errors(self, centres: Floats, labels: Tensor | None = None) -> Tensor:
        """Return each row's squared distance to its nearest centre; zero for a row of no weight."""
        points = self._card.upload(centres)
        out = torch.empty(self._feed.n_rows, dtype=torch.float64, device=self._feed.home)
        for span, (X, weights) in self._feed.blocks():
            own = nearest(X, points, self._screen) if labels is None else labels[span].to(X.device)
            squares = errors(X, points, own)
            out[span] = squares if weights is None else squares.where(weights > 0, 0)
        return out

    @cached_property
    def _distinct(self) -> tuple[Tensor, Tensor]:
        """The numbers of the distinct rows of positive weight, and their summed weights."""
        X = self._feed.X
        if self._feed.is_streamed:
            groups = distinct_rows(X, self._card)
            first, inverse = torch.from_numpy(groups.first), torch.from_numpy(groups.inverse)
        else:
            first, inverse = group_rows(X)
        if self._weights is None:
            return first, inverse.bincount().double()
        # On the card, equal rows' weights would be added in an order that varies.
        merged = DistinctRows(download(first), download(inverse)).merge(self._weights)
        weights = torch.from_numpy(merged).to(first.device)
        return first[weights > 0], weights[weights > 0]
