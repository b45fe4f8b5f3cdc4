"""The `BayesianGaussianMixture` estimator."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mixmargin.arrays import Floats, Matrix
from mixmargin.mixture import layouts, pruning
from mixmargin.mixture.base import BaseMixture, as_counts
from mixmargin.mixture.climb import Climb
from mixmargin.mixture.diagnostics import Start
from mixmargin.mixture.fitting import MAX_STEPS, best_of
from mixmargin.mixture.floor import Floor
from mixmargin.mixture.likelihood import MaximumLikelihood
from mixmargin.mixture.starts import whole
from mixmargin.mixture.stopping import near_the_top
from mixmargin.mixture.structures import SKLEARN_NAMES, Structure
from mixmargin.mixture.variational import Posterior, Prior, VariationalBayes, expected_log_weights
from mixmargin.mixture.workspace import Workspace
from mixmargin.parameters import check_choice, check_real, check_seed
from mixmargin.progress import Report

_PRIOR_TYPES = ("dirichlet_process", "dirichlet_distribution")


class BayesianGaussianMixture(BaseMixture):
    """A Gaussian mixture fitted by variational Bayes, which empties the components it does not need.

    The priors and the fitted attributes are scikit-learn's, and the other options `GaussianMixture`'s.
    Sample weights that average less than 1 are scaled to 1, or the prior would outweigh the rows.

    Parameters
    ----------
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
    tol : float or "auto", default="auto"
        A number bounds the last change of the total lower bound, as in scikit-learn.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
    weight_concentration_prior : float or None
        Lower values favour fewer components. By default ``1 / n_components``.
    mean_prior, mean_precision_prior : array-like, float or None
        By default the mean of X, with the weight of one row.
    covariance_prior, degrees_of_freedom_prior : array-like, float or None
        By default the covariance of X, and the number of columns.
    """

    def __init__(
        self,
        *,
        n_components: int = 1,
        covariance_type: str = "full",
        tol: float | str = "auto",
        reg_covar: float | str = "auto",
        max_iter: int | None = None,
        n_init: int | str = "auto",
        init_params: str = "auto",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: ArrayLike | None = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: ArrayLike | None = None,
        accelerate: bool = True,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: bool | int = False,
        verbose_interval: int = 10,
        device: str = "cpu",
        n_threads: int | None = None,
    ) -> None:
        self.n_components, self.covariance_type = n_components, covariance_type
        self.tol, self.reg_covar, self.max_iter = tol, reg_covar, max_iter
        self.n_init, self.init_params, self.accelerate = n_init, init_params, accelerate
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior, self.mean_prior = mean_precision_prior, mean_prior
        self.degrees_of_freedom_prior, self.covariance_prior = degrees_of_freedom_prior, covariance_prior
        self.random_state, self.warm_start = random_state, warm_start
        self.verbose, self.verbose_interval = verbose, verbose_interval
        self.device, self.n_threads = device, n_threads

    def _check_options(self) -> None:
        check_choice("covariance_type", self.covariance_type, SKLEARN_NAMES)
        check_choice("weight_concentration_prior_type", self.weight_concentration_prior_type, _PRIOR_TYPES)
        for name in ("weight_concentration_prior", "mean_precision_prior", "degrees_of_freedom_prior"):
            if getattr(self, name) is not None:
                check_real(name, getattr(self, name), above=0)

    def _has_start(self) -> bool:
        return self._is_warm()

    def _fit_checked(self, rows: Matrix, weights: Floats | None) -> Self:
        return super()._fit_checked(rows, as_counts(weights))

    def _fit(self, X: Matrix, weights: Floats | None, space: Workspace, report: Report) -> None:
        structure, floor = Structure.named(self.covariance_type), self._floor(space.data)
        model = VariationalBayes(structure, floor, self._prior(space, structure), gaps=space.data.has_gaps)
        count = self._n_starts()
        record: list[Start] = []
        starts: Iterable[tuple[str, Posterior]]
        if self._is_warm():
            starts = [("given", self._resume(space, model))]
        elif self.init_params == "auto":
            K, random = self.n_components, check_seed(self.random_state)
            if count is None:
                starts = [("winner", pruning.search(space, model, K, random, report, record))]
            else:
                starts = islice(pruning.variational_starts(space, model, K, random), count)
        else:
            drawn = self._named_starts(X, weights, space, floor)
            starts = ((self.init_params, model.maximize(moments)) for moments in drawn)
        total = space.data.total_weight
        posterior, diagnostics = best_of(starts, space, model, self._plan(tolerance_unit=total), report)
        self._publish(posterior, replace(diagnostics, starts=(*record, *diagnostics.starts)), total)
        concentration, freedom = posterior.concentration, posterior.degrees_of_freedom
        self.weight_concentration_ = tuple(concentration) if concentration.ndim == 2 else concentration
        self.mean_precision_ = posterior.mean_precision
        self.degrees_of_freedom_ = float(freedom[0]) if self.covariance_type == "tied" else freedom

    def _resume(self, space: Workspace, model: VariationalBayes) -> Posterior:
        """Return a posterior whose E step is the fitted one's, which is all that the first step uses."""
        gaussians = self._gaussians()
        layouts.check_shape(gaussians.means, (self.n_components, space.data.n_columns), "means_")
        posterior = model.maximize(space.data.expected_moments(gaussians, full=model.full))
        return posterior._replace(gaussians=gaussians)

    def _prior(self, space: Workspace, structure: Structure) -> Prior:
        """Publish and return the hyperparameters, taking those not given from the data."""
        data, kind = space.data, self.covariance_type
        d, freedom = data.n_columns, self.degrees_of_freedom_prior
        if freedom is not None and freedom <= d - 1:
            raise ValueError(
                f"The parameter 'degrees_of_freedom_prior' should be greater than {d - 1}, "
                f"but got {freedom:.3f}."
            )
        shape = layouts.public_shape(kind, 1, d)[kind != "tied" :]
        if self.covariance_prior is None:
            covariance = structure.estimate(np.ones(1), _covariance_of(space, structure.full), None)
        else:
            values = layouts.check_values(self.covariance_prior, f"{kind} covariance_prior", shape)
            values = values.reshape(layouts.public_shape(kind, 1, d))
            covariance, _ = layouts.check_positive(values, f"{kind} covariance_prior", kind, 1, d)
        mean = data.column_moments()[0] if self.mean_prior is None else self.mean_prior
        self.mean_prior_ = layouts.check_values(mean, "means", (d,))
        self.covariance_prior_ = layouts.to_public(covariance, kind).reshape(shape)[()]
        self.weight_concentration_prior_ = self.weight_concentration_prior or 1 / self.n_components
        self.mean_precision_prior_ = self.mean_precision_prior or 1.0
        self.degrees_of_freedom_prior_ = freedom or d
        return Prior(
            self.weight_concentration_prior_type == "dirichlet_process", self.weight_concentration_prior_,
            self.mean_precision_prior_, self.mean_prior_, self.degrees_of_freedom_prior_, covariance,
        )  # fmt: skip

    def _log_weights(self) -> Floats:
        mean_precision, d = np.asarray(self.mean_precision_), np.shape(self.means_)[1]
        freedom = np.broadcast_to(self.degrees_of_freedom_, mean_precision.shape)
        return expected_log_weights(np.asarray(self.weight_concentration_), mean_precision, freedom, d)


def _covariance_of(space: Workspace, full: bool) -> Floats:
    """Return the unbiased covariance of all rows. With missing cells that takes EM."""
    data = space.data
    moments = whole(space, full=full)
    if data.has_gaps and full:
        model = MaximumLikelihood(Structure.named("full"), Floor.under(data))
        moments = Climb(data, model, model.maximize(moments)).run(near_the_top(1e-9), MAX_STEPS).step.moments
    return moments.covariances * (
        data.total_weight / (data.total_weight - 1) if data.total_weight >= 2 else 1
    )
