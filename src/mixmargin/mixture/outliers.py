"""The `MixtureOutlierDetector` estimator."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mixmargin.arrays import Floats, Integers, Matrix, MatrixLike
from mixmargin.backends import Parts, open_device
from mixmargin.backends.kinds import is_dask, to_host
from mixmargin.mixture.calibration import calibrate
from mixmargin.mixture.reasons import Reason, density_of, row_scores
from mixmargin.mixture.search import GaussianMixtureSearch
from mixmargin.parameters import check_real, check_seed
from mixmargin.rowwise import row_by_row
from mixmargin.validation import check_rows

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
        search = GaussianMixtureSearch(
            self.n_components, covariance_types=self.covariance_types, verbose=self.verbose,
            random_state=int(random.integers(2**31)), device=self.device, n_threads=self.n_threads,
        )  # fmt: skip
        self.mixture_, self.held_out_scores_, self.offset_ = calibrate(rows, search, rate, random)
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
