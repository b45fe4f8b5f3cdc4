"""Checks of data and parameters that all estimators share. No check modifies its input."""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from mixmargin.arrays import Floats, Matrix, MatrixLike
from mixmargin.backends import Parts, in_parts, is_clean_csr, open_device, require_gpu_extra
from mixmargin.backends.kinds import in_memory, is_cupy, is_dask, is_large_file, is_on_card, is_tensor

#: Up to this many cells, a mask of them all is no burden.
_SMALL = 1 << 20


def check_rows(
    estimator: BaseEstimator,
    X: MatrixLike,
    *,
    reset: bool,
    accept_sparse: bool = False,
    allow_nan: bool = False,
    min_rows: int = 1,
    accept_parts: bool = False,
) -> Matrix:
    """Return X as C-ordered float32 or float64 rows, or as CSR with sorted, distinct columns.

    With ``reset`` the estimator records the number and names of the columns; without it, X must
    match them. The result may share memory with X. For an estimator on a GPU, a PyTorch or CuPy
    array becomes a tensor on the card. With ``accept_parts``, a Dask collection or a large
    mapped file becomes `Parts`, and stays where it is; without it, a Dask collection is computed.
    """
    is_clean = _is_clean_array(X, allow_nan) or (accept_sparse and is_clean_csr(X))
    if is_clean and _has_the_shape(estimator, X, reset, min_rows):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        return X
    if is_dask(X) and not accept_parts:
        X = in_memory(X)
    if accept_parts and comes_in_parts(estimator, X):
        return _check_parts(estimator, X, reset, allow_nan, min_rows)
    if (is_tensor(X) or is_cupy(X)) and getattr(estimator, "device", None) == "cuda":
        return _check_card_rows(estimator, X, reset, allow_nan, min_rows)
    if is_on_card(X):
        raise ValueError("X is on a GPU; pass device='cuda', or copy X to host memory first")
    if type(X).__module__ == "polars.dataframe.frame":
        X = X.to_arrow()  # Before 1.9, scikit-learn sees the column names of Arrow, but not of Polars 2.
    with np.errstate(invalid="ignore"):  # The search for infinities adds them up, of either sign.
        rows = validate_data(
            estimator,
            X,
            reset=reset,
            accept_sparse="csr" if accept_sparse else False,
            dtype=[np.float64, np.float32],
            order="C",
            ensure_all_finite="allow-nan" if allow_nan else True,
            ensure_min_samples=min_rows,
        )
    if sparse.issparse(rows):
        # Compiled code does not check bounds, so an index out of range must stop here.
        rows = type(rows)((rows.data, rows.indices, rows.indptr), shape=rows.shape)
        rows.check_format(full_check=True)
        if not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
    return rows


def comes_in_parts(estimator: BaseEstimator, X: MatrixLike) -> bool:
    """Tell whether X is to be read part by part. A GPU reads a mapped file as it does any array."""
    on_card = getattr(estimator, "device", None) == "cuda"
    if on_card and is_dask(X):
        raise ValueError(
            "device='cuda' does not take Dask collections; use device='cpu', or pass X.compute()"
        )
    return is_dask(X) or (is_large_file(X) and not on_card)


def check_columns(estimator: BaseEstimator, X: MatrixLike, *, reset: bool) -> None:
    """Record or check the number and names of the columns of rows in parts, without reading any."""
    if is_dask(X):
        from mixmargin.backends.dask.collections import one_row_like

        X = one_row_like(X)
    validate_data(estimator, X[:1], reset=reset, ensure_all_finite=False)


def _check_parts(
    estimator: BaseEstimator, X: MatrixLike, reset: bool, allow_nan: bool, min_rows: int
) -> Parts:
    check_columns(estimator, X, reset=reset)
    with open_device(estimator.device, estimator.n_threads) as team:
        parts = in_parts(X, team)
    name = type(estimator).__name__
    if len(parts) < min_rows:
        raise ValueError(f"Found {len(parts)} sample(s) while a minimum of {min_rows} is required by {name}")
    if parts.has_infinity or (parts.has_nan and not allow_nan):
        fault = "infinity" if parts.has_infinity else "NaN"
        raise ValueError(f"Input X contains {fault}, which {name} does not accept")
    return parts


def _check_card_rows(
    estimator: BaseEstimator, X: MatrixLike, reset: bool, allow_nan: bool, min_rows: int
) -> Matrix:
    require_gpu_extra()
    from mixmargin.backends.cuda.tensors import as_rows, first_fault

    # A stand-in of the same shape, which takes no memory, gets scikit-learn's checks and messages.
    stand_in = np.broadcast_to(0.0, tuple(X.shape))
    validate_data(estimator, stand_in, reset=reset, ensure_all_finite=False, ensure_min_samples=min_rows)
    rows = as_rows(X)
    if fault := first_fault(rows, allow_nan=allow_nan):
        raise ValueError(f"Input X contains {fault}, which {type(estimator).__name__} does not accept")
    return rows


def _is_clean_array(X: MatrixLike, allow_nan: bool) -> bool:
    """Recognise a clean array in microseconds: the general check takes longer than a small job."""
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype in (np.float64, np.float32)
        and X.flags.c_contiguous
        and X.flags.aligned
        # Not by BLAS, whose threads would spin on for 100 ms and take cores from the fit.
        and (math.isfinite(np.einsum("ij->", X)) or (allow_nan and X.size < _SMALL and not np.isinf(X).any()))
    )


def _has_the_shape(estimator: BaseEstimator, X: Matrix, reset: bool, min_rows: int) -> bool:
    return (
        X.shape[0] >= min_rows
        and X.shape[1] > 0
        and not hasattr(estimator, "feature_names_in_")
        and (reset or X.shape[1] == getattr(estimator, "n_features_in_", None))
    )


def check_numbers(values: ArrayLike, name: str) -> Floats:
    """Return finite numbers, such as targets or weights, as a C-ordered float64 array."""
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuf" and len(values):
        numbers = np.ascontiguousarray(values, np.float64)
        if np.isfinite(numbers).all():
            return numbers
    return check_array(values, ensure_2d=False, dtype=np.float64, order="C", input_name=name)


def check_weights_of(rows: Matrix, sample_weight: ArrayLike | None) -> Floats | None:
    """Return the checked weights of checked rows. Those of Dask rows may stay a Dask array."""
    if not (is_dask(sample_weight) and isinstance(rows, Parts) and is_dask(rows.source)):
        return check_weights(sample_weight, rows.shape[0])
    from mixmargin.backends.dask.collections import weights_and_range

    weights, least, greatest = weights_and_range(sample_weight)
    _require_one_each(weights.shape, len(rows))
    if least < 0:
        raise ValueError(f"sample_weight is negative in some row ({least:g}); weights must be >= 0")
    check_weights([least, greatest], 2)
    return weights


def _require_one_each(shape: tuple[int, ...], n_rows: int) -> None:
    if shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {shape} but X has {n_rows} rows; give one weight per row")


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats | None:
    """Return one finite, non-negative float64 weight per row, or None where none were given."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_numbers(in_memory(sample_weight), "sample_weight")
    _require_one_each(weights.shape, n_rows)
    if weights.min() < 0:
        row = int(weights.argmin())
        raise ValueError(f"sample_weight is negative in row {row} ({weights[row]:g}); weights must be >= 0")
    if not weights.any():
        raise ValueError("every sample_weight is zero; at least one weight must be positive")
    return weights
