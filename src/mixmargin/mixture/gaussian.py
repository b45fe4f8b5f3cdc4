"""The `GaussianMixture` estimator."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from mixmargin.arrays import Floats, Integers, Matrix, MatrixLike
from mixmargin.backends import open_device
from mixmargin.backends.kinds import to_host
from mixmargin.backends.moments import Moments, diagonals
from mixmargin.mixture import conditional, layouts, updates
from mixmargin.mixture.base import BaseMixture, is_auto, require_statistics
from mixmargin.mixture.collapse import find_collapsed
from mixmargin.mixture.criteria import count_parameters, information_criteria
from mixmargin.mixture.diagnostics import Diagnostics, Start
from mixmargin.mixture.em import Model
from mixmargin.mixture.entries import sample_sizes
from mixmargin.mixture.fitting import best_of, in_stable_order
from mixmargin.mixture.floor import Floor
from mixmargin.mixture.given import INITS, check_given, find_columns, hold, infer_layout
from mixmargin.mixture.launch import launch
from mixmargin.mixture.likelihood import Given, MaximumLikelihood
from mixmargin.mixture.parameters import Mixture
from mixmargin.mixture.stopping import STOPS
from mixmargin.mixture.streaming import EarlyRows, absorb
from mixmargin.mixture.structures import COVARIANCE_TYPES, SKLEARN_NAMES, Structure
from mixmargin.mixture.workspace import Workspace
from mixmargin.parameters import check_choice, check_real, check_seed
from mixmargin.progress import Report
from mixmargin.validation import check_rows, check_weights


class GaussianMixture(BaseMixture):
    """A Gaussian mixture fitted by EM, with scikit-learn's interface.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : str, default="full"
        "full", "tied", "diag", "spherical", or one of mclust's fourteen names such as "VEV".
    tol : float or "auto", default="auto"
        "auto" stops when under 1e-7 of log-likelihood per row is estimated to remain. A number bounds
        the last change: of that likelihood, of any parameter, or of the labels as a fraction.
    reg_covar : float or "auto", default="auto"
        "auto" holds covariances above a tiny floor in each column's units. A number is added to them.
    max_iter : int or None, default=None
        The most steps from each start. The automatic search comes before these, and counts as one start.
    n_init : int or "auto", default="auto"
        A number runs that many starts to the end and keeps the best, in place of the automatic search.
    init_params : str, default="auto"
        "auto" races starts and then splits and merges components. "kmeans", "k-means++", "random" and
        "random_from_data" are scikit-learn's. "split" begins with one Gaussian and splits the widest.
    weights_init, means_init, precisions_init : array-like or None
        Parameters to start from, shaped like the fitted attributes.
    fixed : collection of str, default=()
        Which of "weights", "means" and "covariances" keep their starting values.
    stop : {"likelihood", "parameters", "labels"}, default="likelihood"
    accelerate : bool, default=True
        False takes textbook EM steps.
    random_state : int, RandomState or None
    warm_start : bool, default=False
        Whether `fit` continues from the fitted parameters.
    verbose : bool, default=False
        Whether to show a progress bar. `verbose_interval` is accepted, and the bar has no use for it.
    device : str, default="cpu"
    n_threads : int or None, default=None
        By default, all the cores that the process may use. The result does not depend on it.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_columns)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        In scikit-learn's shapes; (n_components, n_columns, n_columns) for mclust's names.
    diagnostics_ : Diagnostics
    converged_, n_iter_, lower_bound_, lower_bounds_, n_features_in_, feature_names_in_
        As in scikit-learn.
    n_samples_seen_ : float
        The total weight of the rows that the parameters stand for.
    """

    _early: EarlyRows | None = None

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | str = "auto",
        reg_covar: float | str = "auto",
        max_iter: int | None = None,
        n_init: int | str = "auto",
        init_params: str = "auto",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        fixed: Collection[str] = (),
        stop: str = "likelihood",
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
        self.n_init, self.init_params = n_init, init_params
        self.weights_init, self.means_init, self.precisions_init = weights_init, means_init, precisions_init
        self.fixed, self.stop, self.accelerate = fixed, stop, accelerate
        self.random_state, self.warm_start = random_state, warm_start
        self.verbose, self.verbose_interval = verbose, verbose_interval
        self.device, self.n_threads = device, n_threads

    @classmethod
    def from_parameters(
        cls, weights: ArrayLike, means: ArrayLike, covariances: ArrayLike,
        covariance_type: str | None = None, **options: Any,
    ) -> Self:  # fmt: skip
        """Return a mixture that is ready to predict, and whose `fit` starts from these parameters.

        The covariances' shape gives their type. For one column, flat means and variances will do.
        """
        centres, spreads, kind = infer_layout(means, covariances, covariance_type)
        K, d = centres.shape
        model = cls(K, covariance_type=kind, **options)
        model._check_all_options()
        matrices = layouts.check_positive(spreads, f"{kind} covariance", kind, K, d)
        model.n_features_in_ = d
        model._adopt(Mixture.of(layouts.check_mixing_weights(weights, K), centres, *matrices), 0.0)
        starts = (model.weights_, model.means_, model.precisions_)
        return model.set_params(**{name: v.copy() for name, v in zip(INITS.values(), starts, strict=True)})

    def e_step(self, X: MatrixLike, sample_weight: ArrayLike | None = None) -> tuple[Floats, float]:
        """Return the responsibilities and the total log-likelihood under the current parameters."""
        with self._open(X, sample_weight) as (data, gaussians):
            total = data.totals(gaussians)[0]
        return self.predict_proba(X), total

    def m_step(
        self, X: MatrixLike, responsibilities: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Set the parameters to the likeliest under these responsibilities. No earlier fit is needed."""
        self._check_all_options()
        current = self._mixture() if hasattr(self, "converged_") else None
        rows = to_host(check_rows(self, X, reset=current is None, allow_nan=True))
        weights = check_weights(sample_weight, len(rows))
        shares = updates.weigh_responsibilities(
            to_host(responsibilities), weights, len(rows), self.n_components
        )
        require_statistics(self.n_components, rows.shape[1], Structure.named(self.covariance_type).full)
        with open_device(self.device, self.n_threads) as team:
            model = self._model(self._floor(Workspace.of(rows, weights, team, merge=False).data), current)
            moments = updates.moments_given(
                rows, shares, current and current.gaussians, team, full=model.full
            )
            mixture = model.maximize(moments, current)
            self._adopt(mixture, float(shares.sum()), find_collapsed(model, mixture, moments, len(rows))[0])
        return self

    def partial_fit(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Add a batch of rows to those seen so far. The first thousand or so are kept, and get whole fits."""
        self._check_all_options()
        first = not hasattr(self, "converged_")
        rows = check_rows(self, X, reset=first, allow_nan=True)
        weights = check_weights(sample_weight, len(rows))
        full = Structure.named(self.covariance_type).full
        enough = sample_sizes(self.n_components, rows.shape[1], full).heat
        if first and len(rows) >= enough:
            return self._fit_checked(rows, weights)
        early = EarlyRows.none(rows.shape[1]) if first else self._early
        early = early and early.extended(to_host(rows), weights)
        if early and (early.have_grown or len(early.X) >= enough):
            self.__dict__.pop("converged_", None)  # Not even a warm start may build on fewer rows.
            self._fit_checked(early.X, early.weights)
            early = early._replace(n_fitted=len(early.X)) if len(early.X) < enough else None
        else:
            self._absorb(rows, weights)
        self._early = early
        return self

    def _absorb(self, rows: Matrix, weights: Floats | None) -> None:
        current = self._mixture()
        with open_device(self.device, self.n_threads) as team:
            batch = Workspace.of(rows, weights, team, merge=False, whole=False).data
            # A batch may be one row, which tells nothing of the columns' units. The mixture does.
            floor = Floor.beneath(diagonals(current.covariances)) if is_auto(self.reg_covar) else None
            model = self._model(floor or self._floor(batch), current)
            seen, collapsed = self.n_samples_seen_, self.diagnostics_.collapsed
            self._adopt(*absorb(batch, model, current, seen, collapsed, team))

    def marginal(self, columns: Sequence[int | str]) -> "GaussianMixture":
        """Return the mixture of these columns alone, given by position or name."""
        kept = self._find_columns(columns)
        return self._derive(kept, conditional.marginal(self._mixture().as_moments(), kept))

    def condition(self, values: Mapping[int | str, float]) -> "GaussianMixture":
        """Return the mixture of the other columns, given ``{column: value}`` for some."""
        known = self._find_columns(values)
        rest = np.setdiff1d(np.arange(self.n_features_in_), known)
        numbers = np.array([check_real(f"the value of column {c!r}", value) for c, value in values.items()])
        return self._derive(rest, conditional.conditional(self._mixture().as_moments(), known, numbers, rest))

    def bic(self, X: MatrixLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the Bayesian information criterion. Lower is better."""
        return self._criterion("bic", X, sample_weight)

    def aic(self, X: MatrixLike, sample_weight: ArrayLike | None = None) -> float:
        """Return Akaike's information criterion. Lower is better."""
        return self._criterion("aic", X, sample_weight)

    def icl(self, X: MatrixLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the integrated completed likelihood: BIC plus a charge for overlap. Lower is better."""
        return self._criterion("icl", X, sample_weight)

    def _criterion(self, name: str, X: MatrixLike, sample_weight: ArrayLike | None) -> float:
        with self._open(X, sample_weight) as (data, gaussians):
            total, log_confidence = data.totals(gaussians)
        return information_criteria(total, log_confidence, data.total_weight, self._n_parameters())[name]

    def _n_parameters(self) -> int:
        K, d = self.means_.shape
        return count_parameters(Structure.named(self.covariance_type), K, d, self._fixed())

    def _check_options(self) -> None:
        check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        if check_choice("stop", self.stop, STOPS) == "labels" and not is_auto(self.tol):
            check_real("tol, the fraction of labels that may change,", self.tol, at_least=0, at_most=1)
        for name in self._fixed():
            check_choice("each entry of fixed", name, INITS)

    def _fixed(self) -> tuple[Any, ...]:
        listed = isinstance(self.fixed, Iterable) and not isinstance(self.fixed, str)
        return tuple(self.fixed) if listed else (self.fixed,)

    def _has_start(self) -> bool:
        return self._is_warm() or (self.means_init is not None and self.precisions_init is not None)

    def _given(self, d: int) -> Given:
        values = (self.weights_init, self.means_init, self.precisions_init)
        return check_given(*values, self.covariance_type, self.n_components, d)

    def _model(self, floor: Floor, current: Mixture | None) -> MaximumLikelihood:
        """Return the M step. Fixed parameters keep their `current` values, or else the given ones."""
        held = None
        if names := self._fixed():
            held = hold(
                names, self._given(len(floor.variances)) if current is None else Given.all_of(current)
            )
        return MaximumLikelihood(Structure.named(self.covariance_type), floor, held)

    def _fit(self, X: Matrix, weights: Floats | None, space: Workspace, report: Report) -> None:
        current = self._mixture() if self._is_warm() else None
        given = self._given(X.shape[1]) if current is None else Given.all_of(current)
        model, count = self._model(self._floor(space.data), current), self._n_starts()
        record: list[Start] = []
        starts: Iterable[tuple[str, Mixture]]
        if (complete := given.complete()) is not None:
            starts = [("given", complete)]
        elif self.init_params == "auto":
            random = check_seed(self.random_state)
            starts = launch(space, model, self.n_components, given, count, random, report, record)
        else:
            drawn = self._named_starts(X, weights, space, model.floor)
            starts = ((self.init_params, given.override(model.maximize(moments))) for moments in drawn)
        sort = not given.any() and not self.init_params.startswith("random")
        self._finish(starts, space, model, report, record, sort=sort)

    def _finish(
        self, starts: Iterable[tuple[str, Mixture]], space: Workspace, model: Model[Mixture],
        report: Report, record: list[Start], *, sort: bool,
    ) -> None:  # fmt: skip
        mixture, diagnostics = best_of(starts, space, model, self._plan(self.stop), report)
        if sort:
            mixture, diagnostics = in_stable_order(mixture, diagnostics, space.scales)
        self._publish(mixture, replace(diagnostics, starts=(*record, *diagnostics.starts)))
        self.n_samples_seen_, self._early = space.data.total_weight, None

    def _adopt(self, mixture: Mixture, seen: float, collapsed: ArrayLike = (), *history: float) -> None:
        """Publish parameters that no stop rule has judged."""
        numbers = tuple(np.flatnonzero(collapsed).tolist())
        self._publish(mixture, Diagnostics(False, "no rule", np.inf, numbers, np.array(history)))
        self.n_samples_seen_, self._early = seen, None

    def _log_weights(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(np.asarray(self.weights_, np.float64))

    def _mixture(self) -> Mixture:
        _, means, whiteners = self._gaussians()
        layouts.check_shape(means, (self.n_components, self.n_features_in_), "means_")
        covariances = layouts.from_public(
            self.covariances_, "covariances_", self.covariance_type, *means.shape
        )
        return Mixture.of(
            np.maximum(self.weights_, layouts.LEAST_WEIGHT), means, covariances.copy(), whiteners
        )

    def _find_columns(self, columns: Sequence[int | str] | Mapping[Any, float]) -> Integers:
        check_is_fitted(self)
        return find_columns(columns, self.n_features_in_, getattr(self, "feature_names_in_", None))

    def _derive(self, columns: Integers, moments: Moments) -> "GaussianMixture":
        if len(columns) == 0:
            raise ValueError("the new mixture would have no column; leave it at least one")
        # Dropping columns breaks most of mclust's constraints, but keeps the shape of their covariances.
        kind = self.covariance_type if self.covariance_type in SKLEARN_NAMES else "full"
        model = self._sibling(moments, kind)
        if hasattr(self, "feature_names_in_"):
            model.feature_names_in_ = self.feature_names_in_[columns]
        return model

    def _sibling(self, moments: Moments, kind: str) -> "GaussianMixture":
        """Return a mixture of other components, with this one's seed and device."""
        options = {"random_state": self.random_state, "device": self.device, "n_threads": self.n_threads}
        weights = moments.counts / moments.counts.sum()
        covariances = layouts.to_public(moments.covariances, kind)
        return GaussianMixture.from_parameters(weights, moments.means, covariances, kind, **options)
