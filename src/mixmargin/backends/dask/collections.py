"""Users' Dask arrays, DataFrames and Series as arrays, and lazy results from them."""

import sys
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.parts.base import float_type
from mixmargin.memory import require_memory

#: How a frame is planned, so that X, y and the weights come in one order and are cut as their frame is.
#: Tuning joins the files of a narrow selection; the other shuffles leave rows in the order of their arrival.
_IN_STEP = {"optimization.tune.active": False, "dataframe.shuffle.method": "tasks"}


def as_matrix(X: Any) -> Any:
    """Return a Dask array of the same rows, in which every block has all the columns."""
    if X.ndim != 2:
        raise ValueError(
            f"Expected a 2D array, got {X.ndim}D; give X a row per sample and a column per feature"
        )
    if not isinstance(X, da.Array):
        return _as_array(X.astype(float_type(list(X.dtypes))))
    if np.isnan(X.shape[1]):
        X = X.copy().compute_chunk_sizes()
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def as_vector(values: Any, name: str) -> Any:
    """Return a Dask array or Series as a one-dimensional Dask array whose length is known."""
    vector = values if isinstance(values, da.Array) else _as_array(values)
    if vector.ndim != 1:
        raise ValueError(f"{name} has {vector.ndim} dimensions; give one value per row")
    return vector.copy().compute_chunk_sizes() if np.isnan(vector.shape[0]) else vector


def gathered(values: Any) -> Any:
    """Return a collection in memory, with its rows in the order that `as_matrix` gives them."""
    if isinstance(values, da.Array):  # A frame's size, and NaN here, are not known before they are read.
        require_memory(values.nbytes, "This Dask array, which is needed whole,", "pass a part of it")
    with dask.config.set(_IN_STEP):
        return values.compute()


def weights_and_range(sample_weight: Any) -> tuple[Any, float, float]:
    """Return weights as a Dask vector of float64, and the least and the greatest; NaN if there is one."""
    weights = as_vector(sample_weight.astype(np.float64), "sample_weight")
    ends = np.array(dask.compute(*map(dask.delayed(_ends), weights.to_delayed())))
    return weights, float(ends[:, 0].min()), float(ends[:, 1].max())


def one_row_like(X: Any) -> Any:
    """Return a row of zeros with the columns of X, and their names if they have any."""
    row = np.zeros((1, as_matrix(X).shape[1]))
    return row if isinstance(X, da.Array) else sys.modules["pandas"].DataFrame(row, columns=X.columns)


def map_rows(function: Callable[[Floats], Any], X: Any) -> Any:
    """Return ``function(X)`` as a lazy array, cut as X is, for a function that treats each row alone."""
    X = as_matrix(X)
    empty = function(np.zeros((1, X.shape[1]), float_type([X.dtype])))[:0]
    # As a task of its own, the function and its model travel once to a worker, not once for each block.
    shared = dask.delayed((function, empty), traverse=False)
    axes, widths = "ik"[: empty.ndim], dict(zip("k", empty.shape[1:], strict=False))
    return da.blockwise(_apply, axes, X, "ij", shared, None, new_axes=widths, meta=empty, concatenate=False)


def stacked(read: Callable[[int], Floats], count: int, width: int) -> Any:
    """Return the float64 rows of ``read(0)``, ``read(1)`` and so on, as a lazy array of unknown length."""
    task = dask.delayed(read, pure=False)
    return da.concatenate([da.from_delayed(task(n), (np.nan, width), np.float64) for n in range(count)])


def _as_array(frame: Any) -> Any:
    with dask.config.set(_IN_STEP):
        return frame.to_dask_array()


def _apply(blocks: list[Any], shared: tuple[Callable[[Floats], Any], Any]) -> Any:
    (block,), (function, empty) = blocks, shared
    return function(block) if block.shape[0] else empty


def _ends(weights: Floats) -> tuple[float, float]:
    return weights.min(initial=np.inf), weights.max(initial=-np.inf)
