"""The `MixtureOutlierDetector` estimator.

A mixture scores the rows that it was fitted to higher than new ones, so a quantile of those scores
raises too many alarms. The threshold is a quantile of held-out scores instead, as in cross-conformal
prediction (Vovk 2015): each training row is scored by a mixture that never saw it.

Training rows hold outliers too, and two kinds are kept out of the mixture. A *rare group* has won a
component of its own, in which its rows would vouch for each other. It may yet be normal, so it counts
towards the rate. A *stray* scores far below all others, and does not count; `contamination` finds those
that mask each other.
"""

import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mixmargin.arrays import Booleans, Floats, Integers, Matrix, MatrixLike
from mixmargin.backends import Parts, open_device
from mixmargin.backends.kinds import is_dask, to_host
from mixmargin.mixture.contamination import (
    gross_outliers,
    in_smallest_components,
    strays_among,
    with_every_column,
)
from mixmargin.mixture.gaussian import GaussianMixture
from mixmargin.mixture.layouts import to_public
from mixmargin.mixture.reasons import Reason, density_of, row_scores
from mixmargin.mixture.search import GaussianMixtureSearch
from mixmargin.mixture.strays import HANDFUL
from mixmargin.parameters import check_real, check_seed
from mixmargin.progress import progress_bar
from mixmargin.rowwise import row_by_row
from mixmargin.validation import check_rows

#: A fold's mixture lacks some rows, and so fits a little worse. That matters only when rows are few.
_FOLDS_FOR_FEW, _FOLDS_FOR_MANY, _MANY_ROWS = 10, 5, 2000
#: Components are rare up to this multiple of the rate, since part of such a group can still be flagged.
_RARE_RATES = 2.0
#: Neither kind of outlier makes up more than this share of the rows.
_MOST_SET_ASIDE = 0.1
#: A gross outlier can hide lesser ones, which show once it is gone.
_ROUNDS = 3
#: A mixture of more components than this is refitted without the outliers, and not searched for again.
#: In the end it is fitted as the folds' are: a search fits the rows closer, and would flag more new ones.
_MANY_COMPONENTS = 9
#: Of a Dask collection, so many rows are drawn to learn from.
_DRAWN_ROWS = 200_000


class MixtureOutlierDetector(OutlierMixin, BaseEstimator):
    """Flag the rows that a Gaussian mixture finds unlikely, at a chosen rate of false alarms.

    Parameters
    ----------
    false_alarm_rate : float
        The fraction of new rows, drawn like the training rows, that may be flagged; at most 0.5.
    n_components, covariance_types
        The mixtures among which BIC chooses, as in `GaussianMixtureSearch`.
    random_state, verbose, device, n_threads
        As in `GaussianMixture`.

    Attributes
    ----------
    mixture_ : GaussianMixture
        The chosen mixture, fitted to all rows but rare groups and strays.
    offset_ : float
        A row is flagged if its score is below this.
    held_out_scores_ : ndarray of shape (n_rows,)
        Each training row's score under a mixture fitted without it. To find the outliers among the
        training rows, compare these with `offset_`: an outlier cannot vouch for itself here.
        Of a Dask collection, 200,000 rows drawn at random are the training rows.
    n_features_in_, feature_names_in_
        The number of columns, and their names if X had any.
    """

    def __init__(
        self,
        false_alarm_rate: float = 0.01,
        *,
        n_components: Iterable[int] | int | None = None,
        covariance_types: Iterable[str] | str = ("full", "tied", "diag", "spherical"),
        random_state: Any = None,
        verbose: bool | int = False,
        device: str = "cpu",
        n_threads: int | None = None,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.n_components = n_components
        self.covariance_types = covariance_types
        self.random_state = random_state
        self.verbose = verbose
        self.device = device
        self.n_threads = n_threads

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Learn what is usual from X of shape (n_rows, n_columns), in which NaN marks a missing cell."""
        rate = check_real("false_alarm_rate", self.false_alarm_rate, above=0, at_most=0.5)
        random = check_seed(self.random_state)
        rows = to_host(check_rows(self, X, reset=True, allow_nan=True, min_rows=3, accept_parts=is_dask(X)))
        if isinstance(rows, Parts):
            with open_device(self.device, self.n_threads) as team:
                rows = rows.draw(_DRAWN_ROWS, random, team)
        options: dict[str, Any] = {
            "random_state": int(random.integers(2**31)),
            "device": self.device,
            "n_threads": self.n_threads,
        }
        most = int(_MOST_SET_ASIDE * len(rows))
        most_rare = min(max(_RARE_RATES * rate * len(rows), HANDFUL), most)
        mixture = self._choose(rows, np.ones(len(rows), bool), None, options)
        gross, rare = gross_outliers(mixture, rows, most), np.zeros(len(rows), bool)
        usual = ~gross
        for attempt in range(_ROUNDS):
            if attempt or gross.any():
                mixture = self._choose(rows, usual, mixture, options)
            if not rare.any():
                rare[usual] = in_smallest_components(mixture.predict(rows[usual]), most_rare)
                if rare.any():
                    usual &= ~rare
                    mixture = self._choose(rows, usual, mixture, options)
            fitted_rows = with_every_column(rows, usual)
            scores = self._held_out_scores(rows, usual, mixture, random, options)
            strays = strays_among(scores, min(HANDFUL, most))
            if gross.any():  # They were found by a mixture that had seen the other rows, unlike these scores.
                strays |= gross & strays_among(
                    np.where(rare, np.nan, scores), min(gross.sum() + HANDFUL, most)
                )
            revised = (usual | gross) & ~strays
            if np.array_equal(revised, usual):
                break
            usual, gross = revised, gross & strays
        if mixture.n_components > _MANY_COMPONENTS:
            mixture = _fit_like(mixture, fitted_rows, options)
        self.mixture_, self.held_out_scores_ = mixture, scores
        self.offset_ = _threshold(scores[~strays], rate)
        return self

    @row_by_row
    def score_samples(self, X: MatrixLike) -> Floats:
        """Return each row's log density or, if cells are missing, the one it can expect. Low is unusual."""
        rows = self._check_new_rows(X)
        return row_scores(self.mixture_, rows)

    def decision_function(self, X: MatrixLike) -> Floats:
        """Return each row's score less `offset_`, which is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    @row_by_row
    def predict(self, X: MatrixLike) -> Integers:
        """Return -1 for each outlier and +1 for each other row."""
        return np.where(to_host(self.decision_function(X)) >= 0, 1, -1)

    def explain(self, X: MatrixLike) -> list[list[Reason]]:
        """Return for each row the columns that got it flagged, the worst first; none if it is not flagged.

        They are the columns without which the row would pass, five at most. Each `Reason` has
        ``column``, ``observed``, ``expected`` and ``spread``.
        """
        rows = to_host(self._check_new_rows(X))
        flagged = np.flatnonzero(~(row_scores(self.mixture_, rows) >= self.offset_))
        names = list(getattr(self, "feature_names_in_", range(rows.shape[1])))
        explanations: list[list[Reason]] = [[] for _ in rows]
        found = density_of(self.mixture_).reasons(rows[flagged].astype(np.float64), self.offset_)
        for row, reasons in zip(flagged, found, strict=True):
            explanations[row] = [reason._replace(column=names[int(reason.column)]) for reason in reasons]
        return explanations

    def __sklearn_tags__(self) -> Tags:
        """Declare that cells may be missing."""
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_new_rows(self, X: MatrixLike) -> Matrix:
        check_is_fitted(self, "offset_")
        return check_rows(self, X, reset=False, allow_nan=True)

    def _choose(
        self, rows: Floats, usual: Booleans, earlier: GaussianMixture | None, options: dict[str, Any]
    ) -> GaussianMixture:
        """Search for the mixture of the usual rows or, if an earlier one was long sought, refit that."""
        training = with_every_column(rows, usual)
        if earlier and self.n_components is None:
            kept = np.unique(earlier.predict(training))
            if len(kept) > _MANY_COMPONENTS:
                weights, means, covariances, _ = earlier._mixture().take(kept)
                kind = earlier.covariance_type
                start = weights / weights.sum(), means, to_public(covariances, kind), kind
                refitted = GaussianMixture.from_parameters(*start, **options).fit(training)
                if not refitted.diagnostics_.collapsed:
                    return refitted
        search = GaussianMixtureSearch(
            self.n_components, covariance_types=self.covariance_types, verbose=self.verbose, **options
        )
        return search.fit(training).best_estimator_

    def _held_out_scores(
        self,
        rows: Floats,
        usual: Booleans,
        chosen: GaussianMixture,
        random: np.random.Generator,
        options: dict[str, Any],
    ) -> Floats:
        """Fit the chosen kind afresh for each fold: a start from its parameters would remember the rows."""
        n_folds = min(len(rows), _FOLDS_FOR_FEW if len(rows) < _MANY_ROWS else _FOLDS_FOR_MANY)
        folds = random.permutation(len(rows)) % n_folds
        scores = np.empty(len(rows))
        with progress_bar("Held-out scores", shown=self.verbose) as report:
            for fold in range(n_folds):
                report(fold / n_folds, f"fold {fold + 1} of {n_folds}")
                training = with_every_column(rows, usual & (folds != fold))
                scores[folds == fold] = row_scores(_fit_like(chosen, training, options), rows[folds == fold])
        return scores


def _fit_like(chosen: GaussianMixture, rows: Floats, options: dict[str, Any]) -> GaussianMixture:
    """Fit a mixture of the chosen size and type from scratch."""
    size = min(chosen.n_components, len(rows))
    return GaussianMixture(size, covariance_type=chosen.covariance_type, **options).fit(rows)


def _threshold(scores: Floats, rate: float) -> float:
    """Return the score below which a new row falls with probability `rate`.

    It falls below the j-th lowest of n with probability j / (n + 1). For a rate under 1 / (n + 1) there
    is no such score, and the tail is taken to be exponential, as that of a normal's log density is.
    """
    rank = rate * (len(scores) + 1)
    if rank >= 1:
        return float(np.quantile(scores, rate, method="weibull"))
    tail = np.sort(scores)[: math.isqrt(len(scores)) + 1]
    return float(tail[0] + (tail[-1] - tail[:-1]).mean() * math.log(rank))
