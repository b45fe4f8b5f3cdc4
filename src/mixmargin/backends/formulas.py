"""The standard kernels as the tiles of any device evaluate them: a profile of a scaled, shifted argument.

The argument is x.z, or for the exponential profile x.z - |x|^2 / 2 - |z|^2 / 2 with 2 as the base.
"""

import math
from typing import NamedTuple

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.kernels import RBF, Kernel, Linear, Polynomial, Sigmoid

POWER, EXPONENTIAL, TANH = range(3)
#: The kernels that have a formula. A subclass may compute something else.
STANDARD = (Linear, Polynomial, RBF, Sigmoid)
#: The profile and the sum of one value, counted in multiply-adds.
PROFILE_COST = 12
#: Norms and kernel values must lie this far inside the range of float32.
_FLOAT32_RANGE = 1e12


class Formula(NamedTuple):
    """A kernel's numbers. An exponent whose terms exceed `near` comes from differences, which cancel less."""

    profile: int
    scale: float
    shift: float
    degree: int
    near: float = 256.0

    def error_scales(self, squared_norms: Floats) -> Floats:
        """Bound the argument's error by its terms' sizes, and carry that through the profile."""
        with np.errstate(over="ignore", invalid="ignore"):
            size = self.scale * squared_norms + abs(self.shift)
            if self.profile == POWER:
                return np.sqrt(max(self.degree, 1) * size**self.degree)
            if self.profile == TANH:
                return np.sqrt(size)
            far = np.sqrt(size) if self.near > 0 else 0  # A far row errs only by its own rounding.
            return np.sqrt(1 + np.where(size <= 2 * self.near, size, far))

    def diagonal(self, squared_norms: Floats) -> Floats:
        """Return each row's value with itself."""
        if self.profile == EXPONENTIAL:
            return np.ones(len(squared_norms))
        argument = self.scale * squared_norms + self.shift
        return np.tanh(argument) if self.profile == TANH else argument**self.degree


def formula_of(kernel: Kernel) -> Formula:
    """Return the formula of a standard kernel."""
    if isinstance(kernel, RBF):
        return Formula(EXPONENTIAL, 2 * math.log2(math.e) * float(kernel.gamma), 0.0, 0)
    if isinstance(kernel, Sigmoid):
        return Formula(TANH, float(kernel.gamma), float(kernel.coef0), 0)
    if isinstance(kernel, Polynomial):
        return Formula(POWER, float(kernel.gamma), float(kernel.coef0), int(kernel.degree))
    return Formula(POWER, 1.0, 0.0, 1)


def fit_float32(*sizes: float) -> bool:
    """Tell whether squared norms and kernel values of these sizes neither overflow nor underflow."""
    return all(1 / _FLOAT32_RANGE < size < _FLOAT32_RANGE for size in sizes)
