"""The rows of one fit, with the samples that its starts and its search draw from them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends import (
    MixtureData,
    MixtureRows,
    Parts,
    Team,
    distinct_rows,
    in_parts,
    mixture_data,
    place,
    sample_data,
)
from mixmargin.backends.kinds import to_host

#: Beyond this many rows, the search for duplicates is made only if every so-manyth row shows it pays.
_ALWAYS_MERGED, _PROBE_ROWS, _WORTH_MERGING = 1 << 21, 1 << 18, 0.9
_CHEAP_COPY = 1 << 20
#: Merging so many rows would take more than a fifth of their memory, were more than this part distinct.
_MOST_DISTINCT = 1 / 60
#: A column's tails are compared on this many rows, and are equal but for this part of its deviation.
_TAIL_ROWS, _SYMMETRIC = 1000, 1e-4


class Sample:
    """Weighted rows in host memory, and the passes over them."""

    def __init__(self, X: Floats, weights: Floats, team: Team) -> None:
        self.X, self.weights, self.team = X, weights, team
        self.data = sample_data(X, weights, team)

    def blocks(self, size: int) -> Iterator[tuple[Floats, MixtureRows]]:
        """Yield the weights and the rows, `size` at a time."""
        if len(self.X) <= size:
            yield self.weights, self.data
            return
        for start in range(0, len(self.X), size):
            rows = slice(start, start + size)
            yield self.weights[rows], sample_data(self.X[rows], None, self.team)


class Workspace:
    """All the rows, and samples of them on request."""

    def __init__(self, data: MixtureData, team: Team, n_duplicates: int | None = None) -> None:
        self.data, self.team, self.n_duplicates = data, team, n_duplicates
        self._samples: dict[int, Sample] = {}

    @classmethod
    def of(cls, X: Matrix, weights: Floats | None, team: Team, *, merge: bool, whole: bool = True) -> Self:
        """Leave out the rows of weight zero and, with `merge`, turn duplicate rows into weights.

        If these are the `whole` of the rows, every column must have a value in one of them.
        """
        n_duplicates = None
        if _is_dear_to_thin(X, weights, team):
            X = in_parts(X, team)
        if not isinstance(X, Parts):  # Those are never copied. They pass over rows of weight zero.
            X, weights, n_duplicates = _tidy(place(X, team), weights, team, merge=merge)
        data = mixture_data(X, weights, team)
        if whole and data.has_gaps and (empty := np.isnan(data.column_moments()[0])).any():
            raise ValueError(f"column {empty.argmax()} of X is NaN in every row; drop it")
        return cls(data, team, n_duplicates)

    @cached_property
    def scales(self) -> Floats:
        """Each column's standard deviation, or 1 if it is constant."""
        variances = self.data.column_moments()[1]
        return np.sqrt(np.where(variances > 0, variances, 1))

    @cached_property
    def signs(self) -> Floats:
        """Which way each column's longer tail points. A search that follows it is blind to negation."""
        offsets = self.sample(_TAIL_ROWS).X - self.data.column_moments()[0]
        lean = np.fmax.reduce(offsets) + np.fmin.reduce(offsets)
        return np.where(lean < -_SYMMETRIC * self.scales, -1.0, 1.0)

    def sample(self, size: int) -> Sample:
        """Return at most `size` rows that stand for all. A size near that of the data gives all of it."""
        size = self.data.n_rows if 1.5 * size > self.data.n_rows else size
        if size not in self._samples:
            self._samples[size] = Sample(*self.data.sample(size), self.team)
        return self._samples[size]


def _is_dear_to_thin(X: Matrix, weights: Floats | None, team: Team) -> bool:
    """Tell whether a copy without the rows of weight zero would take over a fifth of a large table again."""
    is_large = isinstance(X, np.ndarray) and len(X) > _ALWAYS_MERGED and not team.has_card
    return is_large and weights is not None and len(X) // 5 < int(np.count_nonzero(weights)) < len(X)


def _tidy(
    X: Matrix, weights: Floats | None, team: Team, *, merge: bool
) -> tuple[Matrix, Floats | None, int | None]:
    """Return the rows to fit of an array or a tensor, their weights, and the number of duplicates."""
    if weights is not None and not weights.all():
        X, weights = _take(X, np.flatnonzero(weights)), weights[weights > 0]
    if not merge or (len(X) > _ALWAYS_MERGED and not _repeats_often(X, team)):
        return X, weights, None
    if len(X) > _ALWAYS_MERGED and isinstance(X, np.ndarray):
        return _merge_in_blocks(X, weights, team)
    groups = distinct_rows(X, team)
    n_duplicates = len(X) - len(groups.first)
    if n_duplicates or len(X) * X.shape[1] <= _CHEAP_COPY:  # In one order, weights and repeats round alike.
        X, weights = _take(X, groups.first), groups.merge(weights)
    return X, weights, n_duplicates


def _merge_in_blocks(
    X: Floats, weights: Floats | None, team: Team
) -> tuple[Floats, Floats | None, int | None]:
    """Merge duplicates in little memory, or leave the rows as they are once too many prove distinct."""
    totals: Floats = np.empty(0)
    kept, done = X[:0], 0
    while done < len(X):
        if len(kept) > max(_PROBE_ROWS // 2, len(X) * _MOST_DISTINCT):
            return X, weights, None
        block = slice(done, done := done + max(len(kept), _PROBE_ROWS // 2))
        kept = np.concatenate([kept, X[block]])
        totals = np.concatenate([totals, np.ones(len(X[block])) if weights is None else weights[block]])
        groups = distinct_rows(kept, team)
        kept, totals = kept.take(groups.first, axis=0), groups.merge(totals)
    return kept, totals, len(X) - len(kept)


def _take(X: Matrix, rows: Integers) -> Matrix:
    return X.take(rows, axis=0) if isinstance(X, np.ndarray) else X[rows]


def _repeats_often(X: Matrix, team: Team) -> bool:
    probe = np.ascontiguousarray(to_host(X[:: len(X) // _PROBE_ROWS]))
    return len(distinct_rows(probe, team).first) < _WORTH_MERGING * len(probe)
