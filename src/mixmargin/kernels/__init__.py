"""Kernels as immutable values, joined by ``+`` and ``*``.

>>> kernel = Polynomial(degree=2) + 0.5 * RBF(sigma=1)
>>> kernel([1, 2], [1, 2])
36.5
"""

from mixmargin.kernels.base import Kernel, Product, Scaled, Sum
from mixmargin.kernels.check import KernelCheck, check_kernel
from mixmargin.kernels.standard import RBF, Linear, Polynomial, Sigmoid

__all__ = [
    "RBF",
    "Kernel",
    "KernelCheck",
    "Linear",
    "Polynomial",
    "Product",
    "Scaled",
    "Sigmoid",
    "Sum",
    "check_kernel",
]
