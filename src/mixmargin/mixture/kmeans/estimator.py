"""The `KMeans` estimator."""

import math
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mixmargin.arrays import Floats, Integers, Matrix, MatrixLike
from mixmargin.backends import ClusterRows, cluster_rows, open_device, place, require_memory
from mixmargin.backends.kinds import blank_beside, in_precision_of, like, precision_of, to_host
from mixmargin.mixture.kmeans.lloyd import MAX_STEPS, Descent, lloyd
from mixmargin.mixture.kmeans.starts import count_starts, starts
from mixmargin.parameters import check_choice, check_flag, check_integer, check_real, check_seed
from mixmargin.progress import progress_bar
from mixmargin.rowwise import row_by_row
from mixmargin.validation import check_rows, check_weights_of

#: The number of K x d arrays that a fit holds at its peak.
_CENTRE_COPIES = 16
#: The squares of smaller values underflow.
_SMALLEST_SCALE = 1e-140


@dataclass(frozen=True)
class KMeansDiagnostics:
    """How a k-means fit ended.

    Attributes
    ----------
    converged : bool
        Whether a stop rule ended the fit, and not the limit on steps.
    stop_reason : str
        ``"labels"``: no row changes cluster, so each centre is the mean of its rows. ``"gain"``: a step
        lowered the distortion by under 1e-7 of itself. ``"tol"`` or ``"max_iter"``: that parameter.
    remaining_gain : float
        The fraction of ``inertia_`` that moving each centre to the mean of its rows would save.
    empty_clusters : ndarray of int
        The clusters without a row.
    history : ndarray of shape (n_iter_ + 1,)
        The distortion at the start of the final run, and after each of its steps.
    """

    converged: bool
    stop_reason: str
    remaining_gain: float
    empty_clusters: Integers
    history: Floats


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """k-means clustering of dense or sparse rows, which by default searches past local optima.

    Parameters
    ----------
    n_clusters : int
        The number of clusters, K.
    init : "auto", "k-means++", "random", array of shape (K, d) or callable
        ``"auto"`` is k-means++ followed by breathing, which moves centres from where they are of little
        use to where they are needed. Any other start is followed by Lloyd's steps alone. A callable is
        called as ``init(X, n_clusters, random_state=...)``.
    n_init : "auto" or int
        The number of starts, of which the best is kept; with ``init="auto"``, the best goes on to
        breathe. ``"auto"`` is 10 for ``"random"`` or a callable, and otherwise 1.
    max_iter : int or None
        The most steps in one run. None runs to convergence.
    tol : "auto" or float
        ``"auto"`` stops when no row changes cluster or a step gains under 1e-7 of the distortion. A
        number bounds the centres' summed squared moves, relative to the columns' mean variance.
    verbose : bool or int
        Whether to show a progress bar.
    random_state : None, int, RandomState or Generator
        The seed. It gives the same centres at any thread count.
    copy_x, algorithm
        Accepted for compatibility. X is never modified, and ``"lloyd"`` and ``"elkan"`` both take
        Lloyd's steps, with bounds that skip distances.
    device : str
        Where the passes over the rows run.
    n_threads : int or None
        None uses the cores that this process may use.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (K, d)
        In the precision of X.
    labels_ : ndarray of shape (n,)
        Each row's nearest centre, as `predict` gives it: lazily for a Dask collection.
    inertia_ : float
        The distortion: the weighted sum of the rows' squared distances to their centres.
    n_iter_ : int
        The number of steps in the final run.
    diagnostics_ : KMeansDiagnostics
        Whether the fit converged, and the evidence.
    n_features_in_, feature_names_in_
        The number of columns, and their names if X had any.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int | None = None,
        tol: float | str = "auto",
        verbose: bool | int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        device: str = "cpu",
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.device = device
        self.n_threads = n_threads

    def fit(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the centres of X, of shape (n, d). A weight of 2 is the same as a row given twice."""
        n_clusters, max_steps, tol = self._check_parameters()
        n_starts = count_starts(self.init, self.n_init)
        random = check_seed(self.random_state)
        X = check_rows(self, X, reset=True, accept_sparse=True, accept_parts=True)
        weights, dtype = check_weights_of(X, sample_weight), precision_of(X)
        _check_size(X, n_clusters)

        with (
            open_device(self.device, self.n_threads) as team,
            progress_bar("k-means", shown=self.verbose) as report,
            np.errstate(over="ignore", invalid="ignore"),  # Overflow is refused below.
        ):
            placed = place(X, team)
            rows = cluster_rows(placed, weights, team)
            least_shift = tol and tol * _mean_variance(cluster_rows(placed, None, team), X.shape)
            descents = (
                lloyd(
                    rows,
                    start,
                    least_shift=least_shift,
                    max_steps=max_steps,
                    dtype=dtype.type,
                    report=report,
                )
                for start in starts(X, rows, n_clusters, self.init, n_starts, max_steps, random, report)
            )
            best = min(descents, key=lambda descent: descent.last.distortion)
        self._publish(best, dtype)
        return self

    @row_by_row
    def predict(self, X: MatrixLike) -> Integers:
        """Return the number of each row's nearest centre, the first of equals."""
        X, centres = self._check_new_rows(X)
        with open_device(self.device, self.n_threads) as team:
            return cluster_rows(X, None, team).nearest(centres)

    def transform(self, X: MatrixLike) -> Floats:
        """Return the distance from each row to each centre, of shape (n, K)."""
        distances, chosen = self._distances(X), getattr(self, "_sklearn_output_config", {})
        # The data frame that `set_output` asks for can only lie on the host.
        is_framed = chosen.get("transform", get_config()["transform_output"]) != "default"
        return to_host(distances) if is_framed else distances

    @row_by_row
    def _distances(self, X: MatrixLike) -> Floats:
        X, centres = self._check_new_rows(X)
        require_memory(12 * X.shape[0] * len(centres), "The distances", "transform fewer rows at a time")
        squared = blank_beside(X, len(centres))
        with open_device(self.device, self.n_threads) as team:
            cluster_rows(X, None, team).squared_distances(centres, squared)
        squared **= 0.5
        return in_precision_of(X, squared)

    def score(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the distortion of X about the centres, so that higher is better."""
        X, centres = self._check_new_rows(X)
        weights = check_weights_of(X, sample_weight)
        with open_device(self.device, self.n_threads) as team:
            return -float(cluster_rows(X, weights, team).partition().assign(centres).errors.sum())

    def fit_predict(
        self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Integers:
        """Fit, and return ``labels_``."""
        labels = self.fit(X, sample_weight=sample_weight).labels_
        return like(X, labels) if self.device == "cuda" else labels

    def fit_transform(
        self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Floats:
        """Fit, and return the distance from each row to each centre."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def __sklearn_tags__(self) -> Tags:
        """Declare sparse input, and distances in the precision of X."""
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        """Tell whether there are centres; a fit that failed leaves none."""
        return hasattr(self, "cluster_centers_")

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _check_parameters(self) -> tuple[int, int, float | None]:
        check_flag("copy_x", self.copy_x)
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        if not isinstance(self.verbose, bool | np.bool_):
            check_integer("verbose", self.verbose, at_least=0)
        automatic = isinstance(self.tol, str) and check_choice("tol", self.tol, ("auto",))
        return (
            check_integer("n_clusters", self.n_clusters, at_least=1),
            MAX_STEPS if self.max_iter is None else check_integer("max_iter", self.max_iter, at_least=1),
            None if automatic else check_real("tol", self.tol, at_least=0),
        )

    def _check_new_rows(self, X: MatrixLike) -> tuple[Matrix, Floats]:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        X = check_rows(self, X, reset=False, accept_sparse=True, accept_parts=True)
        # The centres are public, and compiled code would read past the end of wrong ones.
        centres = np.array(self.cluster_centers_, np.float64, order="C")
        if centres.shape[1:] != X.shape[1:] or len(centres) == 0:
            raise ValueError(f"cluster_centers_ has shape {centres.shape}, but X has {X.shape[1]} features")
        return X, centres

    def _publish(self, descent: Descent, dtype: np.dtype[Any]) -> None:
        last = descent.last
        if not math.isfinite(last.distortion):
            raise ValueError("the squared distances between rows overflow; rescale X or sample_weight")
        if last.distortion < _SMALLEST_SCALE and 0 < np.abs(last.centres).max() < _SMALLEST_SCALE:
            raise ValueError("the values in X are so small that their squares underflow; rescale X")
        self.cluster_centers_ = last.centres.astype(dtype)
        self.labels_ = to_host(last.partition.labels())
        self.inertia_ = last.distortion
        self.n_iter_ = len(descent.history) - 1
        empty = np.flatnonzero(last.clusters.weights == 0)
        converged = descent.stop_reason != "max_iter"
        remaining_gain = min(1.0, last.gain / last.distortion) if last.distortion > 0 else 0.0
        self.diagnostics_ = KMeansDiagnostics(
            converged, descent.stop_reason, remaining_gain, empty, descent.history
        )

        if len(empty):
            cause = "duplicate points in X" if last.gain < math.inf else "too few steps"
            warnings.warn(
                f"Number of distinct clusters ({len(last.centres) - len(empty)}) found smaller than "
                f"n_clusters ({len(last.centres)}). Possibly due to {cause}.",
                ConvergenceWarning,
                stacklevel=3,
            )
        if not converged and self.max_iter is None:
            message = f"k-means had not converged after {MAX_STEPS} steps; raise tol or max_iter"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)


def _check_size(X: Matrix, n_clusters: int) -> None:
    n_rows, n_columns = X.shape
    if n_rows < n_clusters:
        raise ValueError(f"n_samples={n_rows} should be >= n_clusters={n_clusters}.")
    require_memory(
        8 * _CENTRE_COPIES * n_clusters * n_columns,
        f"Fitting {n_clusters} dense centres of {n_columns} columns",
        "use fewer clusters or columns",
    )


def _mean_variance(rows: ClusterRows, shape: tuple[int, int]) -> float:
    """Return the columns' mean variance: the distortion of one cluster, per entry."""
    one_cluster = lloyd(rows, np.zeros((1, shape[1])), max_steps=1)
    return one_cluster.last.distortion / (shape[0] * shape[1])
