"""The support vector regressions."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from mixmargin.arrays import Floats, MatrixLike
from mixmargin.backends.svm import in_memory
from mixmargin.parameters import check_real
from mixmargin.rowwise import row_by_row
from mixmargin.svm import formulations
from mixmargin.svm.base import BaseSVM
from mixmargin.svm.dual import Dual
from mixmargin.svm.examples import Examples
from mixmargin.svm.machine import Machines
from mixmargin.svm.trainer import Trainer
from mixmargin.validation import check_numbers


class _BaseSVR(RegressorMixin, BaseSVM):
    @row_by_row
    def predict(self, X: MatrixLike) -> Floats:
        """Return f(x) for each row."""
        return self._decide(X)[:, 0]

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the coefficient of determination, R^2."""
        return r2_score(in_memory(y), in_memory(self.predict(X)), sample_weight=in_memory(sample_weight))

    def _check_targets(self, y: ArrayLike | None, n_rows: int) -> Floats:
        return check_numbers(super()._check_targets(y, n_rows), "y")


class SVR(_BaseSVR):
    """Support vector regression: errors within epsilon are free, and larger ones cost linearly.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of error beyond epsilon. ``float("inf")`` allows none, and is an error
        if no function fits.
    epsilon : float, default=0.1
        Half the width of the tube.
    tol : float, default=1e-3
        The KKT violation that counts as converged, in the units of y. If y's mean deviation is
        below 1, it is relative to that.

    The other parameters and the attributes are those of `SVC` that do not concern classes.
    """

    _is_conic = True

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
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
        self.C = C
        self.epsilon = epsilon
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

    def _pose(self, trainer: Trainer, examples: Examples, weights: Floats) -> tuple[Dual, float]:
        C = check_real("C", self.C, above=0, allow_infinity=True)
        epsilon = check_real("epsilon", self.epsilon, at_least=0)
        return formulations.regression(examples.rows, examples.targets, weights, C, epsilon), C

    @property
    def _is_hard(self) -> bool:
        return bool(np.inf == self.C)


class NuSVR(_BaseSVR):
    """Support vector regression in which nu takes the place of epsilon.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight lies outside the tube, and at least this share is support
        vectors.

    The other parameters and the attributes are those of `SVR`.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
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
        self.C = C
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

    def _pose(self, trainer: Trainer, examples: Examples, weights: Floats) -> tuple[Dual, float]:
        C, nu = check_real("C", self.C, above=0), check_real("nu", self.nu, above=0, at_most=1)
        return formulations.nu_regression(examples.rows, examples.targets, weights, C, nu), C

    def _solve(self, trainer: Trainer, dual: Dual) -> Machines:
        machine = trainer.train(dual)
        if machine.proofs["converged"][0] or machine.steps[0] >= trainer.settings.max_steps:
            return machine
        # When the tube closes, the mass that nu demands sits on both edges of the same rows, and its
        # cancelling costs digits. The same optimum is that of epsilon = 0, which needs no such mass.
        zeros = np.zeros(len(dual.rows))
        closed = trainer.train(replace(dual, groups=zeros.astype(np.uint8), start=zeros, max_push=0.0))
        return closed if np.abs(closed.coefficients).sum() <= np.abs(dual.start).sum() else machine
