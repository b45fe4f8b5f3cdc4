"""Parameters as users see them: scikit-learn's shapes, and the checks of values that they pass in."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from mixmargin.arrays import Floats
from mixmargin.backends.ascent import whiten
from mixmargin.backends.kinds import to_host
from mixmargin.backends.moments import as_matrices, diagonals
from mixmargin.mixture.structures import Structure

#: Stands in for a weight of zero, which has no logarithm.
LEAST_WEIGHT = 1e-300


def public_shape(covariance_type: str, K: int, d: int) -> tuple[int, ...]:
    """Return the shape of ``covariances_``."""
    return {"tied": (d, d), "diag": (K, d), "spherical": (K,)}.get(covariance_type, (K, d, d))


def to_public(matrices: Floats, covariance_type: str) -> Floats:
    """Return the solvers' covariances, or factors of them, in the shape of ``covariances_``."""
    if covariance_type == "tied":
        return matrices[0].copy()
    if covariance_type == "spherical":
        return matrices[:, 0].copy()
    return np.array(matrices if covariance_type == "diag" else as_matrices(matrices), order="C")


def from_public(values: Any, name: str, covariance_type: str, K: int, d: int) -> Floats:
    """Return values in the shape of ``covariances_`` in the solvers' layout."""
    array = np.asarray(values, np.float64)
    check_shape(array, public_shape(covariance_type, K, d), name)
    if covariance_type == "tied":
        return array[None].repeat(K, axis=0)
    if covariance_type == "spherical":
        return array[:, None].repeat(d, axis=1)
    return np.ascontiguousarray(array if Structure.named(covariance_type).full else diagonals(array))


def check_shape(array: Floats, shape: tuple[int, ...], name: str) -> None:
    """Refuse an array of another shape."""
    if array.shape != shape:
        raise ValueError(f"The parameter '{name}' should have the shape of {shape}, but got {array.shape}")


def check_values(values: Any, name: str, shape: tuple[int, ...] | None = None) -> Floats:
    """Return a float64 copy of finite values."""
    values = to_host(values)
    array = np.array(values, order="C")
    if array.dtype != np.float64 or not np.isfinite(array).all():
        array = check_array(
            values, dtype=np.float64, order="C", ensure_2d=False, allow_nd=True, input_name=name
        )
    if shape is not None:
        check_shape(array, shape, name)
    return array


def check_mixing_weights(values: Any, K: int) -> Floats:
    """Return K weights that sum to 1."""
    weights = check_values(values, "weights", (K,))
    if weights.min() < 0 or weights.max() > 1:
        raise ValueError(
            "The parameter 'weights' should be in the range [0, 1], "
            f"but got max value {weights.max():.5f}, min value {weights.min():.5f}"
        )
    if abs(weights.sum() - 1) > 1e-6:
        raise ValueError(
            f"The parameter 'weights' should be normalized, but got sum(weights) = {weights.sum():.5f}"
        )
    return np.maximum(weights, LEAST_WEIGHT)


def check_positive(values: Any, name: str, covariance_type: str, K: int, d: int) -> tuple[Floats, Floats]:
    """Return positive definite matrices in the solvers' layout, and their inverse Cholesky factors."""
    array = check_values(values, name)
    matrices = from_public(array, name, covariance_type, K, d)
    if matrices.ndim == 2:
        if not matrices.min() > 0:
            raise ValueError(f"'{name}' should be positive")
        if array.ndim == 3 and (array != as_matrices(matrices)).any():
            raise ValueError(f"'{name}' should be diagonal")
        return matrices, 1 / np.sqrt(matrices)
    roots = np.sqrt(np.abs(diagonals(matrices)))
    whiteners, _ = whiten(matrices, np.zeros(d))
    symmetric = (np.abs(matrices - matrices.mT) <= 1e-5 * roots[:, :, None] * roots[:, None, :]).all()
    if not (symmetric and np.isfinite(whiteners).all()):
        raise ValueError(f"'{name}' should be symmetric, positive-definite")
    return matrices, whiteners


def invert(precisions: Floats) -> tuple[Floats, Floats]:
    """Return the covariances and whiteners that belong to positive definite precisions."""
    if precisions.ndim == 2:
        return 1 / precisions, np.sqrt(precisions)
    # With the columns reversed, a Cholesky factor is the whitener's transpose.
    whiteners = np.linalg.cholesky(precisions[:, ::-1, ::-1])[:, ::-1, ::-1].mT
    factors = whiten(np.ascontiguousarray(precisions), np.zeros(precisions.shape[1]))[0]
    return factors.mT @ factors, np.ascontiguousarray(whiteners)
