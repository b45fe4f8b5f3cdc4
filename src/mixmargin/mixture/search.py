"""The `GaussianMixtureSearch` estimator."""

import warnings
from collections.abc import Iterable
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mixmargin.arrays import Floats, Integers, MatrixLike
from mixmargin.backends import open_device
from mixmargin.mixture.base import as_counts, require_rows, require_statistics
from mixmargin.mixture.candidates import CRITERIA, Candidates
from mixmargin.mixture.gaussian import GaussianMixture
from mixmargin.mixture.structures import COVARIANCE_TYPES, MCLUST_NAMES, SKLEARN_NAMES, Structure
from mixmargin.mixture.workspace import Workspace
from mixmargin.parameters import check_choice, check_integer, check_seed
from mixmargin.progress import Report, progress_bar
from mixmargin.validation import check_rows, check_weights_of

#: The default range ends here at first, and is widened by a third at a time up to the limit.
_FIRST_LIMIT, _LAST_LIMIT = 9, 64
#: Before the widening ends, rough fits of these sizes must show nothing better.
_FAR_SIZES = (20, 40, 64)
#: A type that has collapsed at this many sizes in a row is left out of the widening.
_LAST_CHANCES = 3
#: The most candidates that get a second, harder search for being the best or next to it.
_MOST_REFINED = 4


class GaussianMixtureSearch(DensityMixin, BaseEstimator):
    """Choose a Gaussian mixture's number of components and covariance type.

    Parameters
    ----------
    n_components : iterable of int or None, default=None
        The sizes to try. None tries 1 to 9, and goes on (up to 64) while the best lies at the edge
        or a rough fit of a much larger size is better.
    covariance_types : iterable of str, or "all", default=("full", "tied", "diag", "spherical")
        Any that `GaussianMixture` takes. "all" is mclust's fourteen.
    criterion : {"bic", "aic", "icl", "heldout", "silhouette", "elbow"}, default="bic"
        "heldout" is the cross-validated log-likelihood per row. "elbow" takes the size at which the
        likelihood bends most, for the type with the best BIC.
    reg_covar, random_state, verbose, device, n_threads
        As in `GaussianMixture`.

    Attributes
    ----------
    best_estimator_ : GaussianMixture
    best_params_ : dict
        Its ``n_components`` and ``covariance_type``.
    best_score_ : float
        Its value of the criterion.
    best_index_ : int
        Its row in `results_`.
    results_ : dict of ndarray
        Columns with a row per candidate: ``covariance_type``, ``n_components``, ``log_likelihood``,
        ``n_parameters``, ``bic``, ``aic``, ``icl``, the criterion if it is another, ``converged``,
        ``collapsed`` and ``rank``. A collapsed fit is listed, but wins only if all have collapsed.
    """

    def __init__(
        self,
        n_components: Iterable[int] | int | None = None,
        *,
        covariance_types: Iterable[str] | str = tuple(SKLEARN_NAMES),
        criterion: str = "bic",
        reg_covar: float | str = "auto",
        random_state: Any = None,
        verbose: bool | int = False,
        device: str = "cpu",
        n_threads: int | None = None,
    ) -> None:
        self.n_components, self.covariance_types, self.criterion = n_components, covariance_types, criterion
        self.reg_covar, self.random_state, self.verbose = reg_covar, random_state, verbose
        self.device, self.n_threads = device, n_threads

    def fit(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit all candidates to X, in which NaN marks a missing cell, and keep the best.

        A row of weight w counts as w rows. Positive weights that average less than 1 are scaled to 1.
        """
        kinds, sizes = self._kinds(), self._sizes()
        check_choice("criterion", self.criterion, CRITERIA)
        options = ("reg_covar", "random_state", "verbose", "device", "n_threads")
        best = GaussianMixture(**{name: getattr(self, name) for name in options})
        best._check_all_options()
        rows = check_rows(self, X, reset=True, allow_nan=True, min_rows=2, accept_parts=True)
        weights = as_counts(check_weights_of(rows, sample_weight))
        require_rows(len(rows), sizes[0] if sizes else 1)
        sizes = [K for K in sizes if len(rows) >= K]
        full = any(Structure.named(kind).full for kind in kinds)
        # A trial split doubles a fit, and each finished candidate keeps about an eighth of a running one.
        planned = sizes or range(1, _FIRST_LIMIT + 1)
        require_statistics(2 * planned[-1] + len(kinds) * sum(planned) // 8, rows.shape[1], full)
        with (
            open_device(self.device, self.n_threads) as team,
            progress_bar(type(self).__name__, shown=self.verbose) as report,
        ):
            space = Workspace.of(rows, weights, team, merge=True)
            floor, random = best._floor(space.data), check_seed(self.random_state)
            candidates = Candidates(space, kinds, floor, self.criterion, random)
            sizes = _add_all(candidates, kinds, sizes, space.data.n_rows, report)
            kind, K = _refine_leaders(candidates, sizes)
            best.set_params(n_components=K, covariance_type=kind)
            fit = candidates.fit_of(kind, K).climb
            best._finish([("search", fit.mixture)], space, fit.model, report, [], sort=True)
            self.results_ = candidates.table()
            # The winner's last polish is too slight to change a rank, but its row should match it.
            for name, value in candidates.describe(kind, K, best._gaussians()).items():
                self.results_[name][self.results_["rank"].argmin()] = value
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self, name):
                setattr(best, name, getattr(self, name))
        self.best_estimator_, self.best_params_ = best, {"n_components": K, "covariance_type": kind}
        self.best_index_ = int(self.results_["rank"].argmin())
        self.best_score_ = float(self.results_[self.criterion][self.best_index_])
        if self.results_["collapsed"].all():
            warnings.warn(
                "Every candidate has a collapsed component, so the criterion reflects the covariance floor. "
                "Allow fewer components, or drop the columns that take only a few values.",
                stacklevel=2,
            )
        return self

    def fit_predict(
        self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Integers:
        """Search, and return each row's likeliest component under the best mixture."""
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: MatrixLike) -> Integers:
        """Return each row's likeliest component under the best mixture."""
        return self._best().predict(X)

    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return the best mixture's responsibilities."""
        return self._best().predict_proba(X)

    def score_samples(self, X: MatrixLike) -> Floats:
        """Return each row's log density under the best mixture."""
        return self._best().score_samples(X)

    def score(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean log density under the best mixture."""
        return self._best().score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _best(self) -> GaussianMixture:
        check_is_fitted(self)
        return self.best_estimator_

    def _kinds(self) -> list[str]:
        kinds = self.covariance_types
        if isinstance(kinds, str) or not isinstance(kinds, Iterable):
            kinds = MCLUST_NAMES if kinds == "all" else [kinds]
        checked = [check_choice("each of covariance_types", kind, COVARIANCE_TYPES) for kind in kinds]
        if not checked:
            raise ValueError("covariance_types is empty; name at least one")
        return list(dict.fromkeys(checked))

    def _sizes(self) -> list[int]:
        """Return the sizes asked for, in rising order; none if they are left to the search."""
        if self.n_components is None:
            return []
        sizes: Any = self.n_components if isinstance(self.n_components, Iterable) else [self.n_components]
        checked = sorted({check_integer("each of n_components", K, at_least=1) for K in sizes})
        if not checked:
            raise ValueError("n_components is empty; give at least one size, or None")
        return checked


def _add_all(
    candidates: Candidates, kinds: list[str], sizes: list[int], n_rows: int, report: Report
) -> list[int]:
    """Fit the given sizes, or else as many as it takes to leave the best inside the range."""
    limit = 0 if sizes else max(1, min(_LAST_LIMIT, n_rows // 2))
    sizes = sizes or list(range(1, min(_FIRST_LIMIT, limit) + 1))
    done = 0
    while done < len(sizes):
        report(done / len(sizes), f"{sizes[done]} components")
        candidates.add(sizes[done], kinds)
        done += 1
        if done == len(sizes) and done < limit:
            kinds = candidates.still_sound(range(done - _LAST_CHANCES + 1, done + 1)) or kinds
            # Groups on a lattice repay no further component until nearly each has its own.
            ahead = (K for K in _FAR_SIZES if 1.5 * done < K <= limit)
            if candidates.best()[1] >= done - 1 or any(candidates.promises(K, kinds) for K in ahead):
                sizes += range(done + 1, min(done + done // 3, limit) + 1)
    return sizes


def _refine_leaders(candidates: Candidates, sizes: list[int]) -> tuple[str, int]:
    """Return the best candidate, once it is clear that no poor fit of the next smaller let it lead."""
    refined: set[tuple[str, int]] = set()
    while len(refined) < _MOST_REFINED:
        kind, K = candidates.best()
        waiting = [(kind, size) for size in (K, K - 1) if size in sizes and (kind, size) not in refined]
        if not waiting:
            break
        candidates.refine(*waiting[0])
        refined.add(waiting[0])
    return candidates.best()
