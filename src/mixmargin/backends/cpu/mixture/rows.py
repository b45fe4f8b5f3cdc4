"""Rows in host memory, behind the `MixtureData` contract."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.mixture.gaps import expect_with_gaps
from mixmargin.backends.cpu.mixture.matrices import centre_sums
from mixmargin.backends.cpu.mixture.sampling import line_up, thin
from mixmargin.backends.cpu.mixture.sweep import TILE, add_moments, score_rows
from mixmargin.backends.cpu.simd import BLOCK
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.moments import EMPTY_SHARE, Gaussians, Moments, Scores

Result = TypeVar("Result")

#: A task's size in multiply-adds: enough to repay waking a thread, few enough to share out evenly.
_LEAST_WORK, _MOST_WORK, _TASKS = 8e6, 2e8, 8
#: The most cells that a task may copy (float32 rows, or rows that are picked out).
_TASK_CELLS = 1 << 20
#: Samples are drawn from a pool of at least this many rows, which is drawn from blocks of so many cells.
_POOL_ROWS, _POOL_CELLS = 50_000, 1 << 18
#: How many times longer a row with gaps takes than a complete one.
_GAP_COST = 10
_NO_WEIGHTS = np.empty(0)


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
        self._complete: Integers | None = None
        self._gapped: Integers = np.empty(0, np.intp)
        if self.has_gaps:
            self._complete, self._gapped = _sort_by_gaps(X)
        self._columns: tuple[Floats, Floats] | None = None
        self._pool: tuple[Floats, Floats, Floats] = (_NO_WEIGHTS, _NO_WEIGHTS, _NO_WEIGHTS)
        self._pool_size = 0

    def expected_moments(self, gaussians: Gaussians, *, full: bool) -> Moments:
        """Take the E step."""
        log_peaks, centres, whiteners = gaussians
        K, d = centres.shape
        W, shape, gather_below = whiteners.reshape(K, -1, d), _sums_shape(K, d, full), _gather_below(d, full)

        def sum_rows(rows: slice | Integers) -> tuple[Floats, float, float]:
            sums = np.zeros(shape)
            weights = _NO_WEIGHTS if self._weights is None else self._weights[rows]
            X, weights = _read_only(self._X[rows]), _read_only(weights)
            return sums, *add_moments(X, weights, log_peaks, centres, W, gather_below, sums)

        def sum_gapped(rows: Integers) -> tuple[Floats, float, float]:
            sums, weights = np.zeros(shape), self._weights_of(rows)
            log_densities, shares = self._expect_gapped(rows, gaussians, sums=sums)
            entropies = -(shares * np.log(np.maximum(shares, 1e-300))).sum(axis=1)
            return sums, float(weights @ log_densities), float(weights @ entropies)

        parts = self._map(sum_rows, sum_gapped, whiteners, full)
        sums, likelihood, entropy = next(parts)
        for more, more_likelihood, more_entropy in parts:
            sums += more
            likelihood, entropy = likelihood + more_likelihood, entropy + more_entropy
        counts, means, covariances = np.empty(K), np.empty((K, d)), np.empty((K, d if full else 1, d))
        if not centre_sums(sums, centres, EMPTY_SHARE * self.total_weight, counts, means, covariances):
            raise ValueError("the squares of X's values overflow (from about 1e150); rescale its columns")
        return Moments(counts, means, covariances if full else covariances.reshape(K, d), likelihood, entropy)

    def as_block(self, K: int, *, full: bool) -> Block | None:
        """Return the rows as one block, if they are complete and a pass is too short to share out."""
        d = self.n_columns
        if self.has_gaps or self.n_rows * _row_work(K, d, full) >= 2 * _LEAST_WORK:
            return None
        X, weights = _read_only(self._X), _read_only(_NO_WEIGHTS if self._weights is None else self._weights)
        return Block(X, weights, self.total_weight, _gather_below(d, full), np.empty(_sums_shape(K, d, full)))

    def scores(self, gaussians: Gaussians, *, responsibilities: bool = False) -> Scores:
        """Score each row on the cells it has."""
        log_peaks, means, whiteners = gaussians
        (K, d), n = means.shape, self.n_rows
        scores = _empty_scores(n, K, responsibilities)

        def put(rows: Integers, part: Scores) -> None:
            for whole, values in zip(scores, part, strict=True):
                if len(whole):
                    whole[rows] = values

        def score(rows: slice | Integers) -> None:
            X = _read_only(self._X[rows])
            if isinstance(rows, slice):
                views = Scores._make([column[rows] for column in scores])
                score_rows(X, log_peaks, means, whiteners.reshape(K, -1, d), *views)
            else:
                part = _empty_scores(len(X), K, responsibilities)
                score_rows(X, log_peaks, means, whiteners.reshape(K, -1, d), *part)
                put(rows, part)

        def score_gapped(rows: Integers) -> None:
            log_densities, shares = self._expect_gapped(rows, gaussians)
            put(rows, Scores(log_densities, shares.argmax(axis=1), shares.max(axis=1), shares))

        list(self._map(score, score_gapped, whiteners, False))
        return scores

    def totals(self, gaussians: Gaussians) -> tuple[float, float]:
        """Return the weighted sums of the rows' log densities, and of the logarithms of their confidences."""
        scores, weights = self.scores(gaussians), self._weights_of(slice(None))
        return float(weights @ scores.log_densities), float(weights @ np.log(scores.confidences))

    def relabelled(self, before: Gaussians, after: Gaussians) -> float:
        """Return the weight of the rows whose likeliest component differs between two mixtures."""
        moved = self.scores(before).labels != self.scores(after).labels
        return float(np.count_nonzero(moved) if self._weights is None else self._weights @ moved)

    def imputed(self, gaussians: Gaussians) -> Floats:
        """Return the rows with each missing cell replaced by its conditional mean."""
        result = self._X.copy()

        def fill(rows: Integers) -> None:
            block = np.nan_to_num(self._X[rows].astype(np.float64))
            self._expect_gapped(rows, gaussians, imputed=block)
            result[rows] = block

        list(self._map(lambda _: None, fill, gaussians.whiteners, False))
        return result

    def column_moments(self) -> tuple[Floats, Floats]:
        """Return the weighted mean and variance of each column's observed cells."""
        if self._columns is None:
            # The second round is about the first one's mean, so that an offset cancels nothing.
            origin = np.nan_to_num(np.fmax.reduce(self._X[:: self.n_rows // 16 + 1]).astype(np.float64))
            self._columns = self._columns_about(self._columns_about(origin)[0])
        return self._columns

    @cached_property
    def covariance(self) -> Floats:
        """The weighted covariance of complete rows."""
        return self.expected_moments(_flat(self.column_moments()[0]), full=True).covariances[0]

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
            return lined_up(slice(None))
        parts = self._team.map(thinned, spans(self.n_rows, max(1, _POOL_CELLS // self.n_columns)))
        X, weights = map(np.concatenate, zip(*parts, strict=True))
        return line_up(X, weights, *columns)

    def _columns_about(self, origin: Floats) -> tuple[Floats, Floats]:
        if self._complete is None:
            moments = self.expected_moments(_flat(origin), full=False)
            return moments.means[0], moments.covariances[0]
        sums = np.zeros((3, self.n_columns))
        for rows in spans(self.n_rows, max(1, _TASK_CELLS // self.n_columns)):
            Y, weights = self._X[rows] - origin, self._weights_of(rows)
            observed = ~np.isnan(Y)
            Y[~observed] = 0
            sums += weights @ observed, weights @ Y, weights @ (Y * Y)
        step, square = sums[1:] / np.where(sums[0] > 0, sums[0], np.nan)
        return origin + step, np.maximum(square - step * step, 0)

    def _weights_of(self, rows: slice | Integers) -> Floats:
        if self._weights is not None:
            return self._weights[rows].copy()
        return np.ones(len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows))

    def _expect_gapped(
        self, rows: Integers, gaussians: Gaussians, sums: Floats | None = None, imputed: Floats | None = None
    ) -> tuple[Floats, Floats]:
        log_peaks, means, W = gaussians
        (K, d), X = means.shape, self._X[rows].astype(np.float64, copy=False)
        columns = np.zeros((K, 1 if W.ndim == 2 else d, _padded(d)))
        columns[:, :, :d] = W[:, None] if W.ndim == 2 else W.mT
        log_densities, shares = np.empty(len(X)), np.empty((len(X), K))
        expect_with_gaps(
            X, self._weights_of(rows), log_peaks, means, columns, int(np.isnan(X).sum(axis=1).max()),
            log_densities, shares,
            np.empty((0, 0, 0)) if sums is None else sums, np.empty((0, 0)) if imputed is None else imputed,
        )  # fmt: skip
        return log_densities, shares

    def _map(
        self,
        on_complete: Callable[[slice | Integers], Result],
        on_gapped: Callable[[Integers], Result],
        whiteners: Floats,
        full: bool,
    ) -> Iterator[Result]:
        """Run a task on each piece of the rows. The pieces and their order depend on the sizes alone."""
        K, d = whiteners.shape[:2]
        if (
            whiteners.ndim == 3
            and d >= BLOCK
            and not (full or self.has_gaps)
            and (whiteners[0] == whiteners[-1]).all()
        ):
            work = _row_work(K, d, False) + d * d // 2  # The rows are whitened once.
        else:
            work = _row_work(K, d, full or whiteners.ndim == 3)
        if self._complete is None:
            if self.n_rows * work < 2 * _LEAST_WORK:
                self._team.checkpoint()
                return iter((on_complete(slice(None)),))
            return self._in_waves(on_complete, _pieces(self.n_rows, work, d))
        complete = [self._complete[span] for span in _pieces(len(self._complete), work, d)]
        gapped = [self._gapped[span] for span in _pieces(len(self._gapped), _GAP_COST * work, d + K)]
        jobs = [(on_gapped, rows) for rows in gapped] + [(on_complete, rows) for rows in complete]
        return self._in_waves(lambda job: job[0](job[1]), jobs)

    def _in_waves(self, task: Callable[..., Result], pieces: list) -> Iterator[Result]:  # type: ignore[type-arg]
        """Hold only a few results per thread at a time, since each has K d^2 numbers."""
        for wave in spans(len(pieces), _TASKS * self._team.size):
            yield from self._team.map(task, pieces[wave])


def _flat(origin: Floats) -> Gaussians:
    """Return one component that takes all rows, and their moments about `origin`."""
    return Gaussians(np.zeros(1), origin[None].copy(), np.zeros((1, len(origin))))


def _row_work(K: int, d: int, full: bool) -> int:
    """Return roughly the multiply-adds of a pass, per row."""
    return K * (40 + (d * (d + 4) if full else 4 * d)) + 8 * d


def _sums_shape(K: int, d: int, full: bool) -> tuple[int, int, int]:
    return K, 2 + (_padded(d) if full else 1), _padded(d)


def _pieces(n_rows: int, work_per_row: int, cells_per_row: int) -> list[slice]:
    work = n_rows * work_per_row
    count = max(min(work / _LEAST_WORK, _TASKS), work / _MOST_WORK, n_rows * cells_per_row / _TASK_CELLS, 1)
    count = 2 ** math.floor(math.log2(count) + 0.5)  # Shares out evenly among 2, 4, 8 ... threads.
    grain = TILE if TILE * work_per_row < 4 * _MOST_WORK else TILE // 8
    return spans(n_rows, grain * max(1, math.ceil(n_rows / count / grain)))


def _gather_below(d: int, full: bool) -> int:
    """Return the number of rows in a tile below which visiting them alone is the faster way."""
    if d < BLOCK:
        return 0
    blocks = _padded(d) // BLOCK
    all_rows = TILE * (d * (d + 3) / 14 + d / 8 if full else d / 3.5)
    one_row = 10 + 4 * blocks + (4.6 * blocks * (blocks + 1) if full else 0)
    return int(all_rows / one_row)


def _sort_by_gaps(X: Floats) -> tuple[Integers, Integers]:
    """Return the complete rows and the others, those with the same gaps together."""
    patterns = np.concatenate([np.packbits(np.isnan(X[rows]), axis=1) for rows in spans(len(X), 1 << 16)])
    has_gaps = patterns.any(axis=1)
    gapped = np.flatnonzero(has_gaps)
    return np.flatnonzero(~has_gaps), gapped[np.lexsort(patterns[gapped].T)]


def _empty_scores(n: int, K: int, responsibilities: bool) -> Scores:
    return Scores(np.empty(n), np.empty(n, np.intp), np.empty(n), np.empty((n if responsibilities else 0, K)))


def _padded(d: int) -> int:
    return -(-d // BLOCK) * BLOCK


def _read_only(array: Floats) -> Floats:
    """Return float64 values as the one array type that the kernels are compiled for."""
    view = np.asarray(array, np.float64).view()
    view.setflags(write=False)
    return view
