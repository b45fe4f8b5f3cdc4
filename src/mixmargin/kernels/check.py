"""Mercer's test on finitely many points: a kernel's Gram matrix is symmetric, with no negative eigenvalue."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixmargin.arrays import Floats, MatrixLike
from mixmargin.kernels.base import Kernel

MAX_POINTS = 5_000

#: Entries may be off by this share of their range, so that a matrix made in float32 can pass.
_ASYMMETRY = 1e-5
_TILE = 256


@dataclass(frozen=True, eq=False)
class KernelCheck:
    """The outcome of `check_kernel`. Failing refutes a kernel; passing on some points proves nothing.

    Attributes
    ----------
    gram : ndarray of shape (n, n)
    symmetric : bool
    eigenvalues : ndarray of shape (n,)
        Ascending; of the symmetric part (K + K') / 2, which has the same quadratic form.
    psd : bool
        No eigenvalue is negative beyond rounding.
    violating_vector : ndarray of shape (n,) or None
        A unit vector v with v'Kv < 0, if there is one.
    """

    gram: Floats
    symmetric: bool
    eigenvalues: Floats
    psd: bool
    violating_vector: Floats | None

    @property
    def valid(self) -> bool:
        """Whether the matrix passes both tests."""
        return self.symmetric and self.psd

    def __bool__(self) -> bool:
        return self.valid


def check_kernel(kernel: Callable[..., Any] | MatrixLike, points: MatrixLike | None = None) -> KernelCheck:
    """Test a function k(x, z) on `points`, or test a Gram matrix.

    The function takes two points and returns a number. Points may be numbers, vectors or any objects.
    """
    if callable(kernel) == (points is None):
        raise ValueError("check_kernel takes a function with points to try it on, or a Gram matrix alone")
    if (size := len(kernel if points is None else points)) > MAX_POINTS:  # type: ignore[arg-type]
        raise ValueError(f"check_kernel takes at most {MAX_POINTS:,} points, got {size:,}; pass a sample")
    given = np.asarray(kernel if points is None else _evaluate(kernel, points))
    gram = given.astype(np.float64)
    if gram.ndim != 2 or gram.shape[0] != gram.shape[1] or gram.size == 0:
        raise ValueError(f"a Gram matrix is square and not empty, but this one has shape {gram.shape}")
    if not np.isfinite(gram).all():
        raise ValueError("the Gram matrix contains NaN or infinity")

    eigenvalues, vectors = np.linalg.eigh((gram + gram.T) / 2)
    epsilon = np.finfo(np.float32 if given.dtype == np.float32 else np.float64).eps
    psd = bool(eigenvalues[0] >= -8 * size * epsilon * np.abs(eigenvalues).max())
    return KernelCheck(gram, first_asymmetry(gram) is None, eigenvalues, psd, None if psd else vectors[:, 0])


def _evaluate(kernel: Callable[..., Any], points: MatrixLike) -> Floats:
    if isinstance(kernel, Kernel):
        return kernel(np.reshape(points, (len(points), -1)))
    items: Sequence[Any] = [
        np.asarray(point) if isinstance(point, list | tuple) else point
        for point in (points if isinstance(points, list | tuple) else np.asarray(points))
    ]
    values = np.array([[kernel(x, z) for z in items] for x in items])
    if values.size != len(items) ** 2:
        raise ValueError("the kernel function must return one number for two points")
    return values.reshape(len(items), len(items))


def first_asymmetry(gram: Floats) -> tuple[int, int] | None:
    """Return some (i, j) at which a square matrix differs from its transpose beyond rounding, if any."""
    high, low = float(gram.max()), float(gram.min())
    allowed = _ASYMMETRY * (high - low) + 8 * float(np.finfo(gram.dtype).eps) * max(high, -low)
    for top in range(0, len(gram), _TILE):
        for left in range(top, len(gram), _TILE):
            rows, columns = slice(top, top + _TILE), slice(left, left + _TILE)
            difference = np.abs(gram[rows, columns] - gram[columns, rows].T)
            if difference.max() > allowed:
                i, j = np.unravel_index(difference.argmax(), difference.shape)
                return top + int(i), left + int(j)
    return None
