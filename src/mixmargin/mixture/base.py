"""What the maximum-likelihood and the variational estimator share: their options and their predictions."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mixmargin.arrays import Floats, Integers, Matrix, MatrixLike
from mixmargin.backends import MixtureData, mixture_data, open_device, require_memory
from mixmargin.backends.ascent import DEPTH
from mixmargin.backends.moments import Gaussians, Moments, Scores
from mixmargin.mixture import layouts
from mixmargin.mixture.diagnostics import Diagnostics
from mixmargin.mixture.em import Parameters
from mixmargin.mixture.fitting import Plan
from mixmargin.mixture.floor import Floor
from mixmargin.mixture.likelihood import MaximumLikelihood
from mixmargin.mixture.named_starts import NAMED_STARTS, named_starts
from mixmargin.mixture.parameters import draw
from mixmargin.mixture.structures import Structure
from mixmargin.mixture.workspace import Workspace
from mixmargin.parameters import check_choice, check_flag, check_integer, check_real, check_seed
from mixmargin.progress import Report, progress_bar
from mixmargin.rowwise import row_by_row
from mixmargin.validation import check_rows, check_weights_of

_SKLEARN_TOL = 1e-3


def is_auto(value: object) -> bool:
    """Tell whether an option was left to the estimator."""
    return isinstance(value, str) and value == "auto"


def as_counts(weights: Floats | None) -> Floats | None:
    """Scale up weights that average less than 1. Read as counts, they would be next to no evidence."""
    if weights is not None and (mean := float(weights.sum() / (weights > 0).sum())) < 1:
        return weights / mean
    return weights


def require_rows(n_rows: int, K: int) -> None:
    """Refuse more components than rows."""
    if n_rows < K:
        raise ValueError(
            f"Expected n_samples >= n_components but got n_components = {K}, n_samples = {n_rows}"
        )


def require_statistics(K: int, d: int, full: bool) -> None:
    """Refuse a fit whose covariances, with the accelerator's history of them, cannot be held."""
    remedy = "use covariance_type='diag', or fewer columns or components" if full else "use fewer components"
    copies = 3 * DEPTH + 32
    require_memory(
        8.0 * copies * K * d * (d if full else 2), f"fitting {K} covariances of {d} columns", remedy
    )


class BaseMixture(DensityMixin, BaseEstimator, ABC):
    """A Gaussian mixture that predicts from its public fitted attributes."""

    n_components: int
    covariance_type: str
    tol: float | str
    reg_covar: float | str
    max_iter: int | None
    n_init: int | str
    init_params: str
    accelerate: bool
    random_state: Any
    warm_start: bool
    verbose: bool | int
    verbose_interval: int
    device: str
    n_threads: int | None

    @abstractmethod
    def _check_options(self) -> None:
        """Check the options that the two estimators do not share."""

    @abstractmethod
    def _has_start(self) -> bool:
        """Tell whether the fit begins from known means, and so draws no start."""

    @abstractmethod
    def _fit(self, X: Matrix, weights: Floats | None, space: Workspace, report: Report) -> None:
        """Fit, and publish the attributes."""

    @abstractmethod
    def _log_weights(self) -> Floats:
        """Return what multiplies each normal density in the E step, as a logarithm."""

    def fit(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the mixture to X of shape (n_rows, n_columns), in which NaN marks a missing cell.

        A row of weight w counts as w copies of that row. `y` is ignored.
        """
        self._check_all_options()
        rows = check_rows(self, X, reset=not self._is_warm(), allow_nan=True, min_rows=2, accept_parts=True)
        return self._fit_checked(rows, check_weights_of(rows, sample_weight))

    def _fit_checked(self, rows: Matrix, weights: Floats | None) -> Self:
        require_rows(len(rows), self.n_components)
        require_statistics(self.n_components, rows.shape[1], Structure.named(self.covariance_type).full)
        with (
            open_device(self.device, self.n_threads) as team,
            progress_bar(type(self).__name__, shown=self.verbose) as report,
        ):
            self._fit(rows, weights, Workspace.of(rows, weights, team, merge=not self._has_start()), report)
        if not self.converged_ and self.max_iter != 0:
            warnings.warn(
                "Best performing initialization did not converge. Try different init parameters, or "
                "increase max_iter, tol, or check for degenerate data.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def fit_predict(
        self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Integers:
        """Fit the mixture, and return each row's likeliest component."""
        return self.fit(X, y, sample_weight).predict(X)

    @row_by_row
    def predict(self, X: MatrixLike) -> Integers:
        """Return each row's likeliest component."""
        return self._scores(X).labels

    @row_by_row
    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return the responsibilities, of shape (n_rows, n_components)."""
        return self._scores(X, responsibilities=True).responsibilities

    @row_by_row
    def score_samples(self, X: MatrixLike) -> Floats:
        """Return each row's log density. A row with missing cells gets that of the cells it has."""
        return self._scores(X).log_densities

    def score(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean log density."""
        with self._open(X, sample_weight) as (data, gaussians):
            return data.totals(gaussians)[0] / data.total_weight

    @row_by_row
    def impute(self, X: MatrixLike) -> Floats:
        """Return a copy of X with each NaN replaced by its expected value, given the rest of its row."""
        with self._open(X) as (data, gaussians):
            return data.imputed(gaussians)

    def sample(self, n_samples: int = 1) -> tuple[Floats, Integers]:
        """Return random rows, grouped by component, and the component of each."""
        check_is_fitted(self)
        n_samples = check_integer("Invalid value for 'n_samples': it", n_samples, at_least=1)
        gaussians = self._gaussians()
        require_memory(
            16.0 * n_samples * gaussians.means.shape[1], f"{n_samples} rows", "draw them in batches"
        )
        return draw(np.asarray(self.weights_), gaussians, n_samples, check_seed(self.random_state))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_all_options(self) -> None:
        check_integer("n_components", self.n_components, at_least=1)
        check_choice("init_params", self.init_params, ("auto", *NAMED_STARTS))
        check_flag("accelerate", self.accelerate)
        check_flag("warm_start", self.warm_start)
        check_integer("verbose_interval", self.verbose_interval, at_least=1)
        for name in ("tol", "reg_covar"):
            if not is_auto(getattr(self, name)):
                check_real(f"{name}, unless 'auto',", getattr(self, name), at_least=0)
        if not is_auto(self.n_init):
            check_integer("n_init, unless 'auto',", self.n_init, at_least=1)
        if self.max_iter is not None:
            check_integer("max_iter, unless None,", self.max_iter, at_least=0)
        if not isinstance(self.verbose, bool | np.bool_):
            check_integer("verbose", self.verbose, at_least=0)
        self._check_options()

    def _is_warm(self) -> bool:
        return bool(self.warm_start) and hasattr(self, "converged_")

    def _floor(self, data: MixtureData) -> Floor:
        if is_auto(self.reg_covar):
            return Floor.under(data)
        return Floor(np.zeros(data.n_columns), float(self.reg_covar))

    def _plan(self, stop: str = "likelihood", tolerance_unit: float = 1.0) -> Plan:
        resumed = self._is_warm() and len(self.diagnostics_.history) > 0
        # Whoever sets `max_iter` alone has chosen it for scikit-learn's tolerance.
        is_limited = self.max_iter is not None and is_auto(self.tol) and stop == "likelihood"
        return Plan(
            stop,
            None if is_auto(self.tol) else float(self.tol) / tolerance_unit,
            self.max_iter,
            self.accelerate,
            self.diagnostics_.history[-1] if resumed else None,
            _SKLEARN_TOL / tolerance_unit if is_limited else 0.0,
        )

    def _n_starts(self) -> int | None:
        return None if is_auto(self.n_init) else int(self.n_init)

    def _named_starts(
        self, X: Matrix, weights: Floats | None, space: Workspace, floor: Floor
    ) -> Iterator[Moments]:
        model = MaximumLikelihood(Structure.named(self.covariance_type), floor)
        drawn = named_starts(self.init_params, X, weights, space, model, self.n_components, self.random_state)
        return islice(drawn, self._n_starts() or 1)

    def _publish(self, mixture: Parameters, diagnostics: Diagnostics, bound_unit: float = 1.0) -> None:
        W, kind = mixture.gaussians.whiteners, self.covariance_type
        self.weights_, self.means_ = mixture.weights.copy(), mixture.means.copy()
        self.covariances_ = layouts.to_public(mixture.covariances, kind)
        self.precisions_cholesky_ = layouts.to_public(W if W.ndim == 2 else W.mT, kind)
        self.precisions_ = layouts.to_public(W * W if W.ndim == 2 else W.mT @ W, kind)
        self.diagnostics_ = diagnostics
        self.converged_, self.n_iter_ = diagnostics.converged, len(diagnostics.history)
        self.lower_bounds_ = (bound_unit * diagnostics.history).tolist()
        self.lower_bound_ = self.lower_bounds_[-1] if self.lower_bounds_ else -np.inf

    def _gaussians(self) -> Gaussians:
        """Rebuild the densities from the attributes, which users and model files may have set."""
        means, log_weights = np.array(self.means_, np.float64, order="C", ndmin=2), self._log_weights()
        K, d = means.shape
        layouts.check_shape(log_weights, (K,), "weights_")
        W = layouts.from_public(self.precisions_cholesky_, "precisions_cholesky_", self.covariance_type, K, d)
        if W.ndim == 3:
            W = layouts.invert(W @ W.mT)[1] if W[:, np.tri(d, k=-1, dtype=bool)].any() else W.mT
        return Gaussians.weighted(log_weights, means, np.array(W, order="C"))

    @contextmanager
    def _open(self, X: MatrixLike, sample_weight: ArrayLike | None = None) -> Iterator[tuple[Any, Gaussians]]:
        """Yield X as `MixtureRows` or, if it comes in parts, as `MixtureData`; and the densities."""
        check_is_fitted(self)
        rows = check_rows(self, X, reset=False, allow_nan=True, accept_parts=True)
        gaussians = self._gaussians()
        layouts.check_shape(gaussians.means, (len(gaussians.means), rows.shape[1]), "means_")
        with open_device(self.device, self.n_threads) as team:
            yield mixture_data(rows, check_weights_of(rows, sample_weight), team), gaussians

    def _scores(self, X: MatrixLike, *, responsibilities: bool = False) -> Scores:
        with self._open(X) as (data, gaussians):
            size = 8.0 * data.n_rows * len(gaussians.means) * responsibilities
            require_memory(size, "the responsibilities", "pass the rows in batches, or use predict")
            return data.scores(gaussians, responsibilities=responsibilities)
