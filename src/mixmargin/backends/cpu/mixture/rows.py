"""Rows in host memory, behind the `MixtureRows` contract."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.cpu.mixture.gaps import expect_with_gaps
from mixmargin.backends.cpu.mixture.matrices import centre_sums
from mixmargin.backends.cpu.mixture.pieces import (
    ALL,
    LEAST_WORK,
    NO_WEIGHTS,
    TASK_CELLS,
    TASKS,
    Part,
    gather_below,
    row_work,
    split_by_gaps,
    sums_shape,
)
from mixmargin.backends.cpu.mixture.sampling import line_up, thin
from mixmargin.backends.cpu.mixture.sweep import add_moments, score_rows
from mixmargin.backends.cpu.simd import BLOCK
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.moments import EMPTY_SHARE, Gaussians, Moments, Scores

Result = TypeVar("Result")

#: Samples are drawn from a pool of at least this many rows, which is drawn from blocks of so many cells.
_POOL_ROWS, _POOL_CELLS = 50_000, 1 << 18
#: Outputs that are not wanted.
_NO_SUMS, _NO_ROWS = np.empty((0, 0, 0)), np.empty((0, 0))
_NO_SCORES: tuple[Any, ...] = np.empty(0), np.empty(0, np.intp), np.empty(0), _NO_ROWS


class Block(NamedTuple):
    """Complete rows that are few enough for one task, with what the pass over them takes."""

    X: Floats
    weights: Floats
    total_weight: float
    gather_below: int
    sums: Floats


class Rows:
    """A C-ordered float32 or float64 array with optional positive weights. Neither is modified.

    `is_complete` vouches that no cell is missing, and saves the pass that looks for one.
    """

    def __init__(self, X: Floats, weights: Floats | None, team: Team, *, is_complete: bool = False) -> None:
        self.n_rows, self.n_columns = X.shape
        self.total_weight = float(len(X) if weights is None else weights.sum())
        if weights is not None and self.total_weight == len(X) and (weights == 1).all():
            weights = None
        self._X, self._weights, self._team = X, weights, team
        self.has_gaps = not is_complete and math.isnan(np.vdot(X, X))
        self._parts = split_by_gaps(X, weights) if self.has_gaps else [Part(X, weights, None, gapped=False)]
        self._cost = sum(part.work(1) for part in self._parts)
        self._columns: tuple[Floats, Floats] | None = None
        self._pool: tuple[Floats, Floats, Floats] = (NO_WEIGHTS, NO_WEIGHTS, NO_WEIGHTS)
        self._pool_size = 0

    def expected_moments(self, gaussians: Gaussians, *, full: bool) -> Moments:
        """Take the E step."""
        (K, d), densities = gaussians.means.shape, _as_operands(gaussians)
        shape, few = sums_shape(K, d, full), gather_below(d, full)

        def add(part: Part, span: slice) -> tuple[Floats, float, float]:
            sums, (X, weights) = np.zeros(shape), part.take(span)
            if part.gapped:
                return sums, *expect_with_gaps(X, weights, *densities, sums, _NO_ROWS, *_NO_SCORES)
            return sums, *add_moments(X, weights, *densities, few, sums)

        results = self._map(add, gaussians.whiteners, full=full)
        sums, likelihood, entropy = next(results)
        for more, more_likelihood, more_entropy in results:
            sums += more
            likelihood, entropy = likelihood + more_likelihood, entropy + more_entropy
        counts, means, covariances = np.empty(K), np.empty((K, d)), np.empty((K, d if full else 1, d))
        if not centre_sums(
            sums, gaussians.means, EMPTY_SHARE * self.total_weight, counts, means, covariances
        ):
            raise ValueError("the squares of X's values overflow (from about 1e150); rescale its columns")
        return Moments(counts, means, covariances if full else covariances.reshape(K, d), likelihood, entropy)

    def as_block(self, K: int, *, full: bool) -> Block | None:
        """Return the rows as one block, if they are complete and a pass is too short to share out."""
        d = self.n_columns
        if self.has_gaps or self._cost * row_work(K, d, full) >= 2 * LEAST_WORK:
            return None
        sums = np.empty(sums_shape(K, d, full))
        return Block(*self._parts[0].take(ALL), self.total_weight, gather_below(d, full), sums)

    def scores(self, gaussians: Gaussians, *, responsibilities: bool = False) -> Scores:
        """Score each row on the cells it has."""
        scores = _empty_scores(self.n_rows, len(gaussians.means), responsibilities)

        def score(part: Part, span: slice) -> None:
            rows = part.places(span)
            if isinstance(rows, slice):
                _score(part, span, gaussians, Scores._make([column[rows] for column in scores]))
                return
            piece = _empty_scores(len(rows), len(gaussians.means), responsibilities)
            _score(part, span, gaussians, piece)
            for whole, values in zip(scores, piece, strict=True):
                if len(whole):
                    whole[rows] = values

        list(self._map(score, gaussians.whiteners))
        return scores

    def totals(self, gaussians: Gaussians) -> tuple[float, float]:
        """Return the weighted sums of the rows' log densities, and of the logarithms of their confidences."""

        def add(part: Part, span: slice) -> tuple[float, float]:
            scores, weights = _weighted_scores(part, span, gaussians)
            return float(weights @ scores.log_densities), float(weights @ np.log(scores.confidences))

        likelihood, confidence = map(sum, zip(*self._map(add, gaussians.whiteners), strict=True))
        return likelihood, confidence

    def relabelled(self, before: Gaussians, after: Gaussians) -> float:
        """Return the weight of the rows whose likeliest component differs between two mixtures."""

        def add(part: Part, span: slice) -> float:
            (old, weights), (new, _) = (_weighted_scores(part, span, each) for each in (before, after))
            return float(weights @ (old.labels != new.labels))

        return sum(self._map(add, before.whiteners))

    def imputed(self, gaussians: Gaussians) -> Floats:
        """Return the rows with each missing cell replaced by its conditional mean."""
        result, densities = self._X.copy(), _as_operands(gaussians)

        def fill(part: Part, span: slice) -> None:
            if part.gapped:
                X, weights = part.take(span)
                block = np.where(np.isnan(X), 0, X)
                expect_with_gaps(X, weights[:0], *densities, _NO_SUMS, block, *_NO_SCORES)
                result[part.places(span)] = block

        list(self._map(fill, gaussians.whiteners))
        return result

    def column_moments(self) -> tuple[Floats, Floats]:
        """Return the weighted mean and variance of each column's observed cells."""
        if self._columns is None:
            # The second round is about the first one's mean, so that an offset cancels nothing.
            origin = np.fmax.reduce(self._X[:: self.n_rows // 16 + 1]).astype(np.float64)
            origin[np.isnan(origin)] = 0
            self._columns = self._columns_about(self._columns_about(origin)[0])
        return self._columns

    @cached_property
    def covariance(self) -> Floats:
        """The weighted covariance of complete rows."""
        return self.expected_moments(_flat(self.column_moments()[0]), full=True).covariances[0]

    def scarce_columns(self, part: float) -> dict[int, "Rows"]:
        """Return the columns that have values, but in under this part of the rows, and those rows."""
        found = {}
        for column in range(self.n_columns if self.has_gaps else 0):
            has = ~np.isnan(self._X[:, column])
            if 0 < np.count_nonzero(has) < part * self.n_rows:
                weights = None if self._weights is None else self._weights[has]
                found[column] = Rows(self._X[has], weights, self._team)
        return found

    def sample(self, size: int) -> tuple[Floats, Floats]:
        """Return at most `size` rows, with weights that make them stand for all."""
        pool = min(self.n_rows, max(_POOL_ROWS, 2 * size))
        if pool > self._pool_size:
            self._pool, self._pool_size = self._line_up(pool), pool
        return thin(*self._pool, size)

    def _line_up(self, pool: int) -> tuple[Floats, Floats, Floats]:
        """Line up all the rows or, to bound the memory, about `pool` of them thinned block by block."""
        columns = self.column_moments()

        def lined_up(rows: slice) -> tuple[Floats, Floats, Floats]:
            return line_up(self._X[rows].astype(np.float64, copy=False), self._weights_of(rows), *columns)

        def thinned(rows: slice) -> tuple[Floats, Floats]:
            return thin(*lined_up(rows), math.ceil(pool * (rows.stop - rows.start) / self.n_rows))

        if pool == self.n_rows:
            return lined_up(ALL)
        parts = self._team.map(thinned, spans(self.n_rows, max(1, _POOL_CELLS // self.n_columns)))
        X, weights = map(np.concatenate, zip(*parts, strict=True))
        return line_up(X, weights, *columns)

    def _columns_about(self, origin: Floats) -> tuple[Floats, Floats]:
        if not self.has_gaps:
            moments = self.expected_moments(_flat(origin), full=False)
            return moments.means[0], moments.covariances[0]
        sums = np.zeros((3, self.n_columns))
        for rows in spans(self.n_rows, max(1, TASK_CELLS // self.n_columns)):
            Y, weights = self._X[rows] - origin, self._weights_of(rows)
            observed = ~np.isnan(Y)
            Y[~observed] = 0
            sums += weights @ observed, weights @ Y, weights @ (Y * Y)
        step, square = sums[1:] / np.where(sums[0] > 0, sums[0], np.nan)
        return origin + step, np.maximum(square - step * step, 0)

    def _weights_of(self, rows: slice) -> Floats:
        return np.ones(len(range(self.n_rows)[rows])) if self._weights is None else self._weights[rows].copy()

    def _map(
        self, task: Callable[[Part, slice], Result], whiteners: Floats, *, full: bool = False
    ) -> Iterator[Result]:
        """Run a task on each piece of the rows, and yield the results in order."""
        K, d = whiteners.shape[:2]
        work = row_work(K, d, full or whiteners.ndim == 3)
        if self._cost * work >= 2 * LEAST_WORK:
            if (
                whiteners.ndim == 3
                and d >= BLOCK
                and not (full or self.has_gaps)
                and (whiteners[0] == whiteners[-1]).all()
            ):
                work = row_work(K, d, False) + d * d // 2  # The rows are whitened once.
            pieces = [(part, span) for part in self._parts for span in part.pieces(work)]
            # Hold only a few results per thread at a time, since each has K d^2 numbers.
            for wave in spans(len(pieces), TASKS * self._team.size):
                yield from self._team.map(lambda piece: task(*piece), pieces[wave])
            return
        self._team.checkpoint()
        for part in self._parts:
            yield task(part, ALL)


def _score(part: Part, span: slice, gaussians: Gaussians, scores: Scores) -> Floats:
    """Fill in the scores of a piece of the rows, and return its weights."""
    (X, weights), operands = part.take(span), _as_operands(gaussians)
    outputs: tuple[Any, ...] = scores
    if part.gapped:
        expect_with_gaps(X, weights, *operands, _NO_SUMS, _NO_ROWS, *outputs)
    else:
        score_rows(X, *operands, *outputs)
    return weights


def _weighted_scores(part: Part, span: slice, gaussians: Gaussians) -> tuple[Scores, Floats]:
    scores = _empty_scores(len(range(part.n_rows)[span]), 0, False)
    weights = _score(part, span, gaussians, scores)
    return scores, weights if len(weights) else np.ones(len(scores.labels))


def _as_operands(gaussians: Gaussians) -> tuple[Floats, Floats, Floats]:
    log_peaks, means, whiteners = gaussians
    return log_peaks, means, whiteners.reshape(len(means), -1, means.shape[1])


def _flat(origin: Floats) -> Gaussians:
    """Return one component that takes all rows, and their moments about `origin`."""
    return Gaussians(np.zeros(1), origin[None].copy(), np.zeros((1, len(origin))))


def _empty_scores(n: int, K: int, responsibilities: bool) -> Scores:
    return Scores(np.empty(n), np.empty(n, np.intp), np.empty(n), np.empty((n if responsibilities else 0, K)))
