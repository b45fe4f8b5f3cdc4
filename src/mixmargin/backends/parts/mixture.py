"""Rows in parts, behind the `MixtureData` contract."""

from collections.abc import Callable
from functools import partial
from operator import add, methodcaller
from typing import Any

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.cpu.duplicates import distinct_rows
from mixmargin.backends.cpu.mixture import Rows
from mixmargin.backends.cpu.threads import Team
from mixmargin.backends.moments import Gaussians, Moments
from mixmargin.backends.parts.base import Parts, Result, WeightedParts

#: Samples are drawn from a pool of at least this many rows, to which every part gives its share.
_POOL_ROWS = 50_000


class PartedRows:
    """See `mixmargin.backends.moments.MixtureData`. Rows of weight zero are left out."""

    def __init__(self, parts: Parts, weights: Any, team: Team) -> None:
        self._parts, self._team = WeightedParts(parts, weights, team), team
        self.n_rows, self.n_columns = self._parts.n_rows, parts.shape[1]
        self.total_weight, self.has_gaps = self._parts.total_weight, parts.has_nan
        self._columns: tuple[Floats, Floats] | None = None
        self._pool_size = 0

    def expected_moments(self, gaussians: Gaussians, *, full: bool) -> Moments:
        """Take the E step."""
        return self._ask(methodcaller("expected_moments", gaussians, full=full), Moments.merge)

    def totals(self, gaussians: Gaussians) -> tuple[float, float]:
        """Return the weighted sums of the rows' log densities, and of the logarithms of their confidences."""
        log_likelihood, log_confidence = self._ask(methodcaller("totals", gaussians), np.add)
        return float(log_likelihood), float(log_confidence)

    def relabelled(self, before: Gaussians, after: Gaussians) -> float:
        """Return the weight of the rows whose likeliest component differs between two mixtures."""
        return self._ask(methodcaller("relabelled", before, after), add)

    def column_moments(self) -> tuple[Floats, Floats]:
        """Return the weighted mean and variance of each column's observed cells."""
        if self._columns is None:
            counts, means, variances = self._parts.reduce(_columns, _merge_columns)[:3]
            unseen = np.where(counts > 0, 0, np.nan)
            self._columns = means[:, 0] + unseen, variances[:, 0] + unseen
        return self._columns

    def sample(self, size: int) -> tuple[Floats, Floats]:
        """Return at most `size` rows, with weights that make them stand for all."""
        pool_size = min(self.n_rows, max(_POOL_ROWS, 2 * size))
        if pool_size > self._pool_size:
            drawn = self._parts.reduce(_sample, add, self._parts.quotas(pool_size))
            X, weights = map(np.concatenate, zip(*drawn, strict=True))
            groups = distinct_rows(X, self._team)
            self._pool, self._pool_size = Rows(X[groups.first], groups.merge(weights), self._team), pool_size
        return self._pool.sample(size)

    def _ask(self, question: Callable[[Rows], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return self._parts.reduce(partial(_answer, question, not self.has_gaps), merge)


def _answer(
    question: Callable[[Rows], Result], is_complete: bool, X: Floats, weights: Floats | None, team: Team
) -> Result:
    return question(Rows(X, weights, team, is_complete=is_complete))


def _columns(X: Floats, weights: Floats | None, team: Team) -> Moments:
    """Return each column as a component of one dimension, since each has its own observed weight."""
    rows = Rows(X, weights, team)
    counts = np.full(X.shape[1], rows.total_weight)
    if rows.has_gaps:
        counts[:] = [np.sum(seen if weights is None else weights[seen]) for seen in ~np.isnan(X).T]
    means, variances = (np.where(counts > 0, values, 0)[:, None] for values in rows.column_moments())
    return Moments(counts, means, variances)


def _merge_columns(these: Moments, those: Moments) -> Moments:
    with np.errstate(invalid="ignore"):  # A column may have no value in either.
        counts, means, variances = these.merge(those)[:3]
    seen = counts[:, None] > 0
    return Moments(counts, np.where(seen, means, 0), np.where(seen, variances, 0))


def _sample(X: Floats, weights: Floats | None, team: Team, size: int) -> list[tuple[Floats, Floats]]:
    return [Rows(X, weights, team).sample(size)]
