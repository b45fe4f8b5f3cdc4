"""The parameters that the five estimators share: their checks, and the kernel and settings that they mean."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from mixmargin.arrays import Floats
from mixmargin.backends import open_device
from mixmargin.kernels import RBF, Kernel, Linear, Polynomial, Sigmoid
from mixmargin.parameters import check_choice, check_flag, check_integer, check_real
from mixmargin.progress import progress_bar
from mixmargin.svm.certificate import Tolerance
from mixmargin.svm.examples import Examples
from mixmargin.svm.solver import Settings
from mixmargin.svm.user_kernels import is_function

_KERNEL_NAMES = ("linear", "poly", "rbf", "sigmoid", "precomputed")
_GAP, _LINEAR_GAP = 1e-3, 1e-4
#: Beyond this the objective's terms could overflow.
_LARGEST_C = 1e100


class SVMOptions(BaseEstimator):
    """An estimator with the parameters of a support vector machine."""

    kernel: Any
    degree: int
    gamma: float | str
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float | None
    verbose: bool | int
    max_iter: int
    warm_start: bool
    device: str
    n_threads: int | None

    def set_params(self, **params: Any) -> Self:
        """Set parameters. One such as ``kernel__degree`` replaces the kernel, which is immutable."""
        if isinstance(kernel := params.get("kernel", self.kernel), Kernel):
            nested = [name for name in params if name.startswith("kernel__")]
            changes = {name.removeprefix("kernel__"): params.pop(name) for name in nested}
            params["kernel"] = kernel.with_params(**changes) if changes else kernel
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def _check_parameters(self) -> None:
        if not callable(self.kernel):
            check_choice("kernel", self.kernel, _KERNEL_NAMES)
        if isinstance(self.gamma, str):
            check_choice("gamma", self.gamma, ("scale", "auto"))
        else:
            check_real("gamma", self.gamma, at_least=0)
        check_integer("degree", self.degree, at_least=0)
        check_real("coef0", self.coef0)
        check_real("tol", self.tol, above=0)
        check_integer("max_iter", self.max_iter, at_least=-1)
        check_flag("shrinking", self.shrinking)
        check_flag("warm_start", self.warm_start)
        if isinstance(C := getattr(self, "C", None), float) and _LARGEST_C < C < math.inf:
            raise ValueError(f"C must be at most {_LARGEST_C:g} or infinite, got {C:g}")
        if self.cache_size is not None:
            check_real("cache_size", self.cache_size, above=0)
        self._check_device(self.kernel)

    def _check_device(self, kernel: Any) -> None:
        if self.device == "cuda" and (kernel == "precomputed" or is_function(kernel)):
            raise ValueError(
                "a precomputed kernel or a kernel function has no GPU path; build the kernel from "
                "mixmargin.kernels, or use device='cpu'"
            )

    @property
    def _takes_matrix(self) -> bool:
        return self.kernel == "precomputed" or is_function(self.kernel)

    @property
    def _is_linear(self) -> bool:
        return self.kernel == "linear" or type(self.kernel) is Linear

    @contextmanager
    def _settings(self) -> Iterator[Settings]:
        tolerance = Tolerance(float(self.tol), _LINEAR_GAP if self._is_linear else _GAP)
        max_steps = math.inf if self.max_iter == -1 else self.max_iter
        with (
            open_device(self.device, self.n_threads) as team,
            progress_bar(type(self).__name__, shown=self.verbose) as report,
        ):
            settings = Settings(tolerance, team, self.cache_size, max_steps, self.shrinking, report=report)
            yield replace(settings, watch=_follow(report, tolerance.violation)) if self.verbose else settings

    def _resolve_kernel(self, examples: Examples, row_weights: Floats) -> Any:
        if self._is_linear:
            return Linear()
        if callable(self.kernel) or self.kernel == "precomputed":
            return self.kernel
        width = examples.X.shape[1]
        if self.gamma == "scale":
            with np.errstate(over="ignore", invalid="ignore"):
                variance = examples.variance(examples.merge(row_weights))
            gamma = 1 / (width * variance) if variance else 1.0
            if not 0 < gamma < math.inf:
                raise ValueError("the variance of X is beyond the range of float64; rescale X")
        else:
            gamma = 1 / width if self.gamma == "auto" else float(self.gamma)
        if self.kernel == "poly":
            return Polynomial(int(self.degree), gamma, float(self.coef0))
        return RBF(gamma) if self.kernel == "rbf" else Sigmoid(gamma, float(self.coef0))


def _follow(report: Callable[[float | None, str], None], tolerance: float) -> Callable[[float], None]:
    """Return a watcher that moves the bar by the decades that the violation has fallen."""
    first, least = 0.0, math.inf

    def watch(violation: float) -> None:
        nonlocal first, least
        least = max(min(least, violation), tolerance)
        first = first or 2 * least
        report(math.log(first / least) / math.log(first / tolerance), f"KKT violation {violation:.1e}")

    return watch
