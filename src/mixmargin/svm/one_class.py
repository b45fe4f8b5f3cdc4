"""The one-class support vector machine."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from mixmargin.arrays import Floats, Integers, MatrixLike
from mixmargin.parameters import check_real
from mixmargin.rowwise import row_by_row
from mixmargin.svm import formulations
from mixmargin.svm.base import BaseSVM
from mixmargin.svm.dual import Dual
from mixmargin.svm.examples import Examples
from mixmargin.svm.machine import Machines
from mixmargin.svm.trainer import Trainer

#: Kernel values up to this size have no bearing on the tolerance.
_LARGE = 1e3


class OneClassSVM(OutlierMixin, BaseSVM):
    """Outlier detection by the smallest region, in the kernel's terms, that holds most of the rows.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training weight is predicted to be outliers, and at least this
        share is support vectors.

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        ``decision_function = score_samples - offset_``.

    The other parameters and attributes are those of `SVC` that do not concern classes.
    """

    _is_balanced = False

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        warm_start: bool = False,
        device: str = "cpu",
        n_threads: int | None = None,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.device = device
        self.n_threads = n_threads

    def fit(self, X: MatrixLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the region that holds the rows of X. `y` is ignored."""
        return super().fit(X, None, sample_weight)

    @row_by_row
    def decision_function(self, X: MatrixLike) -> Floats:
        """Return f(x): negative for an outlier."""
        return self._decide(X)[:, 0]

    @row_by_row
    def score_samples(self, X: MatrixLike) -> Floats:
        """Return f(x) without its intercept."""
        return self._decide(X)[:, 0] + self.offset_

    @row_by_row
    def predict(self, X: MatrixLike) -> Integers:
        """Return -1 for an outlier and +1 for any other row."""
        return np.where(self._decide(X, signs_only=True)[:, 0] >= 0, 1, -1)

    def _check_targets(self, y: ArrayLike | None, n_rows: int) -> Floats:
        return np.zeros(n_rows)

    def _pose(self, trainer: Trainer, examples: Examples, weights: Floats) -> tuple[Dual, float]:
        nu = check_real("nu", self.nu, above=0, at_most=1)
        # The squared error scales follow the kernel's diagonal, closely enough to set a tolerance by.
        scales = trainer.exact.scales[examples.rows]
        kernel_size = float(scales @ scales) / len(scales)
        if kernel_size > _LARGE:  # But a bounded kernel's do not, at a far row.
            farthest = examples.rows[[scales.argmax()]]
            kernel_size = min(kernel_size, abs(trainer.exact.block(farthest, farthest).item()))
        return formulations.one_class(examples.rows, weights, nu, kernel_size), 1.0

    def _solve(self, trainer: Trainer, dual: Dual) -> Machines:
        machine = trainer.train(dual)
        # Rows on the boundary are not outliers, whichever way their decision values round.
        intercepts = machine.intercepts + 6 * machine.noises
        machine.proofs["high"] = np.maximum(machine.proofs["high"], intercepts)
        self.offset_ = -intercepts
        return machine._replace(intercepts=intercepts)
