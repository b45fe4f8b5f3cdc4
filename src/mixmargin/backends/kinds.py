"""The kinds of array that users pass, told apart without importing their libraries."""

import sys
from typing import Any

import numpy as np

#: A smaller mapped file is treated as any other array, of which a fit may make a copy.
_LARGE_FILE = 1 << 26


def _is_a(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_tensor(value: Any) -> bool:
    """Tell whether this is a PyTorch tensor, as rows on the card are once they have been checked."""
    return _is_a(value, "torch", "Tensor")


def is_cupy(value: Any) -> bool:
    """Tell whether this is a CuPy array."""
    return _is_a(value, "cupy", "ndarray")


def is_on_card(value: Any) -> bool:
    """Tell whether an array lies in a GPU's memory."""
    return is_cupy(value) or (is_tensor(value) and value.is_cuda)


def is_dask(value: Any) -> bool:
    """Tell whether this is a Dask array, DataFrame or Series. What wraps one, as xarray does, is not."""
    return hasattr(type(value), "__dask_graph__") and (
        _is_a(value, "dask.array", "Array")
        or any(_is_a(value, "dask.dataframe", name) for name in ("DataFrame", "Series"))
    )


def is_shared(value: Any) -> bool:
    """Tell whether this is a table that each of a cluster's workers holds."""
    return _is_a(value, "mixmargin.backends.dask.shared", "SharedTable")


def is_large_file(value: Any) -> bool:
    """Tell whether this is a table of numbers mapped from a file, and too large to copy lightly."""
    return (
        isinstance(value, np.memmap)
        and value.mode is not None  # A copy in memory keeps the type.
        and value.ndim == 2
        and value.dtype.kind in "biuf"
        and value.nbytes > _LARGE_FILE
    )


def precision_of(rows: Any) -> np.dtype[Any]:
    """Return the NumPy type of checked rows of any kind."""
    return np.dtype(np.float32 if rows.dtype.itemsize == 4 else np.float64)


def blank_beside(rows: Any, n_columns: int) -> Any:
    """Return float64 room for so many values for each of the checked rows, on the device where they lie."""
    shape = rows.shape[0], n_columns
    return rows.new_empty(shape, dtype=sys.modules["torch"].float64) if is_tensor(rows) else np.empty(shape)


def in_precision_of(rows: Any, values: Any) -> Any:
    """Return values that lie beside the checked rows in the rows' own type."""
    return values.to(rows.dtype) if is_tensor(rows) else values.astype(precision_of(rows), copy=False)


def to_host(value: Any) -> Any:
    """Return a PyTorch or CuPy array as a NumPy one, and anything else as it is."""
    if is_tensor(value):
        return (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy(force=True)
    return value.get() if is_cupy(value) else value


def in_memory(values: Any) -> Any:
    """Return rows, labels, weights or predictions in host memory, wherever they lie."""
    if is_dask(values):
        from mixmargin.backends.dask.collections import gathered

        return gathered(values)
    return to_host(values)


def like(X: Any, values: Any) -> Any:
    """Return a GPU's results, a tensor or a NumPy array, in the kind of array that the rows X came in.

    Labels that are not numbers stay with NumPy, which alone can hold them.
    """
    if not is_tensor(values) and values.dtype.kind not in "biuf":
        return values
    if is_tensor(X):
        return sys.modules["torch"].as_tensor(values, device=X.device)
    if is_cupy(X):
        cupy = sys.modules["cupy"]
        return cupy.from_dlpack(values) if is_tensor(values) else cupy.asarray(values)
    return to_host(values)
