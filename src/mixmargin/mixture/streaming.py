"""A mixture of rows that come in batches, by online EM (Cappé and Moulines 2009)."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from mixmargin.arrays import Booleans, Floats
from mixmargin.backends import MixtureData, Team, sample_data
from mixmargin.backends.moments import Gaussians, Moments, diagonals
from mixmargin.mixture.collapse import find_collapsed
from mixmargin.mixture.em import em_steps
from mixmargin.mixture.likelihood import MaximumLikelihood
from mixmargin.mixture.parameters import Mixture, draw

#: EM steps on each batch. After the first, they only revise the batch's own responsibilities.
_BATCH_STEPS = 3
_REFIT_GROWTH = 1.25
#: Overlap is the entropy of the responsibilities per row, on this many rows drawn from the mixture.
_OVERLAP_ROWS = 256
_DISCOUNT_PER_NAT, _MOST_DISCOUNT, _ROWS_PER_COLUMN = 10, 4, 10


class EarlyRows(NamedTuple):
    """The first rows of a stream. They are kept until there are enough to show where the groups lie."""

    X: Floats
    weights: Floats
    #: How many there were at the last whole fit.
    n_fitted: int

    @classmethod
    def none(cls, d: int) -> "EarlyRows":
        """Return the rows before the first batch."""
        return cls(np.empty((0, d)), np.empty(0), 0)

    def extended(self, X: Floats, weights: Floats | None) -> "EarlyRows":
        """Return these rows and a batch."""
        weights = np.concatenate([self.weights, np.ones(len(X)) if weights is None else weights])
        return EarlyRows(np.concatenate([self.X, X]), weights, self.n_fitted)

    @property
    def have_grown(self) -> bool:
        """Whether another whole fit is due."""
        return len(self.X) >= _REFIT_GROWTH * self.n_fitted


class _WithPast:
    """A batch, together with the moments of the rows that came before it."""

    def __init__(self, batch: MixtureData, past: Moments) -> None:
        self._batch, self._past = batch, past

    def expected_moments(self, gaussians: Gaussians, *, full: bool) -> Moments:
        return self._past.merge(self._batch.expected_moments(gaussians, full=full))


class Absorbed(NamedTuple):
    """A mixture after a batch."""

    mixture: Mixture
    #: The total weight of the rows that it stands for.
    seen: float
    collapsed: Booleans
    #: Of the batch, per unit of weight.
    log_likelihood: float


def absorb(
    batch: MixtureData, model: MaximumLikelihood, mixture: Mixture, seen: float, collapsed: tuple[int, ...],
    team: Team,
) -> Absorbed:  # fmt: skip
    """Add a batch to a mixture that stands for rows of total weight `seen`, or was given if that is 0.

    Where components overlap, past rows were shared out by parameters that have since improved, so they
    count for less. Where they do not, the past is exact and the result is that of one fit to all rows.
    """
    typical, _ = draw(mixture.weights, mixture.gaussians, _OVERLAP_ROWS, np.random.default_rng(0))
    overlap = sample_data(typical, None, team).expected_moments(mixture.gaussians, full=False).entropy
    discount = min(1 + _DISCOUNT_PER_NAT * overlap / _OVERLAP_ROWS, _MOST_DISCOUNT)
    row, size = batch.total_weight / batch.n_rows, mixture.means.size + len(mixture.means)
    seen = seen or size * row
    # A young mixture keeps enough of its past to define every component.
    kept = max(seen / discount, min(seen, _ROWS_PER_COLUMN * size * row))
    past = model.summarise(mixture)._replace(counts=kept * mixture.weights)
    step = next(islice(em_steps(_WithPast(batch, past), model, mixture), _BATCH_STEPS - 1, None))

    found = find_collapsed(model, step.updated, step.moments, int(seen / row) + batch.n_rows)[0]
    # This floor lies beneath the one that held up an earlier collapse, which lasts until it widens.
    before, after = (np.log(diagonals(m.gaussians.whiteners)).sum(axis=1) for m in (mixture, step.updated))
    for k in collapsed:
        found[k] |= after[k] > before[k] - 1
    return Absorbed(step.updated, seen + batch.total_weight, found, step.objective / batch.total_weight)
