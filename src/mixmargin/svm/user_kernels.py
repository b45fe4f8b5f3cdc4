"""Kernels that arrive as a function or as a matrix, and what can be claimed of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf

from mixmargin.arrays import Floats, MatrixLike, dense
from mixmargin.backends import require_memory
from mixmargin.kernels import Kernel
from mixmargin.kernels.check import first_asymmetry
from mixmargin.svm.certificate import KKT_POINT, OPTIMUM, OPTIMUM_IF_PSD

#: Rows on which definiteness is tested: few enough to cost less than the fit, more for the hard margin.
_TESTED_ROWS, _TESTED_ROWS_HARD = 600, 4000
#: Negative eigenvalues down to this share of the trace are what float32 rounding can leave.
_ROUNDING = 1e-7


def is_function(kernel: Any) -> bool:
    """Tell whether a kernel is a plain function of two tables."""
    return callable(kernel) and not isinstance(kernel, Kernel)


def count_rows(X: MatrixLike) -> int:
    """Return the length of anything that a kernel function may take."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def evaluate(kernel: Callable[..., Any], X: MatrixLike, Z: MatrixLike) -> Floats:
    """Return a function's matrix between two collections of rows, once it has passed for one."""
    shape = count_rows(X), count_rows(Z)
    remedy = "build the kernel from mixmargin.kernels, which never forms it"
    require_memory(
        8 * shape[0] * shape[1], f"the kernel function's {shape[0]:,} x {shape[1]:,} matrix", remedy
    )
    values = np.ascontiguousarray(dense(kernel(X, Z)), dtype=np.float64)
    if values.shape != shape:
        raise ValueError(
            f"the kernel function returned shape {values.shape} for {shape[0]} and {shape[1]} rows; "
            "it must return a value for each pair of rows"
        )
    if not np.isfinite(values).all():
        raise ValueError("the kernel function returned NaN or infinity")
    return values


def check_square(gram: Floats) -> None:
    """Refuse a training matrix that is not square."""
    if gram.shape[0] != gram.shape[1]:
        raise ValueError(
            f"Precomputed matrix must be a square matrix, of the kernel between all training rows; "
            f"got {gram.shape[0]}x{gram.shape[1]}"
        )


def check_symmetric(gram: Floats) -> None:
    """Refuse a matrix that differs from its transpose by more than a user's rounding could."""
    if (entry := first_asymmetry(gram)) is not None:
        i, j = entry
        raise ValueError(
            "the kernel matrix is not symmetric: "
            f"K[{i}, {j}] = {gram[i, j]:g} but K[{j}, {i}] = {gram[j, i]:g}"
        )


def claim_for(gram: Floats, *, hard: bool) -> str:
    """Return what a converged fit on this matrix proves."""
    stride = -(-len(gram) // (_TESTED_ROWS_HARD if hard else _TESTED_ROWS))
    sample = np.asarray(gram[::stride, ::stride], dtype=np.float64)
    rounding = 4 * np.finfo(gram.dtype).eps * np.abs(sample.diagonal()).sum() + np.finfo(float).tiny

    def passes(matrix: Floats, trace: float) -> bool:
        matrix = matrix.copy()
        matrix.ravel()[:: len(matrix) + 1] += _ROUNDING * trace + rounding
        return not dpotrf(matrix.T, overwrite_a=True, clean=False)[1]

    # A large constant in every entry would hide negative eigenvalues, so the centred matrix must pass too,
    # by its own trace. It does if the whole one passes by that trace.
    means = sample.sum(axis=0) / len(sample)
    mean = means.sum() / len(means)
    own, centred = np.abs(sample.diagonal()).sum(), np.abs(sample.diagonal() - 2 * means + mean).sum()
    if not passes(sample, min(own, centred)) and not (
        passes(sample, own) and passes(sample - means - means[:, None] + mean, centred)
    ):
        return KKT_POINT
    return OPTIMUM if stride == 1 else OPTIMUM_IF_PSD
