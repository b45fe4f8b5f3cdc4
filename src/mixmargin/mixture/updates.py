"""EM outside a fit: the moments for one M step by hand, and a step on a batch of a stream."""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends import MixtureData, Team, mixture_data, sample_data
from mixmargin.backends.moments import Gaussians, Moments
from mixmargin.mixture import layouts
from mixmargin.mixture.em import EMStep, em_steps
from mixmargin.mixture.likelihood import MaximumLikelihood
from mixmargin.mixture.parameters import Mixture, draw, join
from mixmargin.mixture.starts import moments_from

#: EM steps on each batch. After the first, they only revise the batch's own responsibilities.
_BATCH_STEPS = 3
_REFIT_GROWTH = 1.25
#: Overlap is the entropy of the responsibilities per row, on this many rows drawn from the mixture.
_OVERLAP_ROWS = 256
_DISCOUNT_PER_NAT, _MOST_DISCOUNT, _ROWS_PER_COLUMN = 10, 4, 10


def weigh_responsibilities(values: Any, weights: Floats | None, n_rows: int, K: int) -> Floats:
    """Return checked responsibilities, each row multiplied by its weight."""
    shares = layouts.check_values(values, "responsibilities", (n_rows, K))
    wrong = (shares.min(axis=1) < 0) | (np.abs(shares.sum(axis=1) - 1) > 1e-3)
    if wrong.any():
        row = int(wrong.argmax())
        raise ValueError(
            f"responsibilities must be >= 0 and sum to 1 in each row; row {row} is {shares[row]}"
        )
    shares = shares if weights is None else shares * weights[:, None]
    if not shares.any(axis=0).all():
        raise ValueError(f"component {shares.any(axis=0).argmin()} has no responsibility for any row")
    return shares


def moments_given(X: Floats, shares: Floats, current: Gaussians | None, team: Team, *, full: bool) -> Moments:
    """Return the moments under given responsibilities. The `current` components fill missing cells."""
    if not np.isnan(X).any():
        return moments_from(X.astype(np.float64, copy=False), shares, full=full)
    if current is None:
        raise ValueError(
            "X has NaN, which an M step fills from the current parameters; set or fit some first"
        )
    alone = [Gaussians(*(field[k : k + 1] for field in current)) for k in range(shares.shape[1])]
    rows = (mixture_data(X, share.copy(), team) for share in shares.T)
    return join(*(data.expected_moments(one, full=full) for data, one in zip(rows, alone, strict=True)))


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


def absorb(
    batch: MixtureData, model: MaximumLikelihood, mixture: Mixture, seen: float, team: Team
) -> EMStep[Mixture]:
    """Add a batch to a mixture that stands for rows of total weight `seen` (Cappé and Moulines 2009).

    Where components overlap, past rows were shared out by parameters that have since improved, so they
    count for less. Where they do not, the past is exact and the result is that of one fit to all rows.
    """
    typical, _ = draw(mixture.weights, mixture.gaussians, _OVERLAP_ROWS, np.random.default_rng(0))
    overlap = sample_data(typical, None, team).expected_moments(mixture.gaussians, full=False).entropy
    discount = min(1 + _DISCOUNT_PER_NAT * overlap / _OVERLAP_ROWS, _MOST_DISCOUNT)
    # A young mixture keeps enough of its past to define every component.
    enough = _ROWS_PER_COLUMN * (mixture.means.size + len(mixture.means)) * batch.total_weight / batch.n_rows
    past = model.summarise(mixture)._replace(counts=max(seen / discount, min(seen, enough)) * mixture.weights)
    return next(islice(em_steps(_WithPast(batch, past), model, mixture), _BATCH_STEPS - 1, None))
