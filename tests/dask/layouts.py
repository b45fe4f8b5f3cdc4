"""Rows, and awkward ways to cut them into partitions."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

N_ROWS = 3000
UNEVEN = (0, 1, 1200, 0, 7, 1792, 0)


def groups(n_rows=N_ROWS, seed=0):
    """Three overlapping groups far from the origin, one after the other, and each row's group."""
    random = np.random.default_rng(seed)
    labels = np.sort(random.integers(3, size=n_rows))
    centres = np.array([[0, 0, 0], [4, 1, 0], [1, 5, 3]]) + 1000.0
    return centres[labels] + random.standard_normal((n_rows, 3)) * [1, 1.5, 0.7], labels


def uneven(values):
    return da.from_array(values, (UNEVEN, *values.shape[1:]))


def unknown(values):
    """The sizes of the partitions show only once they are computed."""
    padded = da.from_array(np.repeat(values, 2, axis=0), (1700, *values.shape[1:]))
    return padded[da.arange(len(padded), chunks=1700) % 2 == 0]


def tiled(values):
    """Cut across the columns too, and into more partitions than one task merges."""
    return da.from_array(values, (170, *[2] * (values.ndim - 1)))


def frame(values):
    table = pd.Series(values) if values.ndim == 1 else pd.DataFrame(values).add_prefix("x")
    return dd.from_pandas(table, npartitions=3 if values.ndim == 2 else 2)


LAYOUTS = [uneven, unknown, tiled, frame]
