"""Collections that are not the same at each reading, or not what they are said to be."""

import itertools
import runpy
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mixmargin as mm
from mixmargin.backends.dask import cluster
from tests.dask.layouts import groups, uneven

X, GROUPS = groups()
START = X[[0, 1500, -1]]


def changing(change):
    """An array whose one partition is ``change(the number of this reading)``."""
    readings = itertools.count()
    return da.from_delayed(dask.delayed(lambda: change(next(readings)))(), (np.nan, 3), float)


def turning():
    return changing(lambda reading: np.roll(X, 1000 * reading, axis=0))


def merged():
    """A frame whose rows Dask's own shuffles give in another order each time."""
    table = pd.DataFrame({"key": range(400), "x": np.linspace(-1, 1, 400)}).sample(frac=1, random_state=0)
    table["y"] = table.x > 0
    return dd.from_pandas(table[["key", "x"]], 6).merge(dd.from_pandas(table[["key", "y"]], 6), on="key")


def test_weights_stay_with_the_rows_of_a_merged_frame():
    table = merged()
    model = mm.KMeans(1, init=[[0]]).fit(table[["x"]], sample_weight=table.y)
    assert_allclose(model.cluster_centers_, np.linspace(-1, 1, 400)[200:].mean())


@pytest.mark.parametrize(
    "fit",
    [
        lambda: mm.KMeans(3, init=START).fit(changing(lambda reading: X[reading:])),
        lambda: mm.KMeans(3, init=START).fit(turning(), sample_weight=1 + GROUPS),
        lambda: mm.SVC(kernel="linear").fit(turning(), GROUPS),
        lambda: mm.SVC().fit(turning(), GROUPS),
    ],
    ids=["length", "weights", "linear", "kernel"],
)
def test_rows_that_change_between_readings_are_refused(fit):
    with pytest.raises(ValueError, match=r"each time that it is computed; persist\(\)"):
        fit()


def test_a_table_for_the_workers_is_checked_too(client):
    rows = uneven(X).map_blocks(lambda block: np.random.default_rng().permutation(block), meta=X[:0])
    with pytest.raises(ValueError, match="each time that it is computed"):
        mm.SVC().fit(rows, GROUPS)


def test_the_order_of_rows_that_nothing_goes_with_is_free():
    ours, expected = (mm.KMeans(3, init=START).fit(rows) for rows in (turning(), X))
    assert_allclose(ours.cluster_centers_, expected.cluster_centers_, rtol=0, atol=1e-9)


def test_a_partition_of_another_width_is_refused():
    rows = da.concatenate([uneven(X), changing(lambda _: X[:, :2])], allow_unknown_chunksizes=True)
    with pytest.raises(ValueError, match="3 columns, but a partition of it has 2"):
        mm.GaussianMixture(3).fit(rows)


def test_an_override_of_a_prediction_is_applied_once():
    class FromOne(mm.KMeans):
        def predict(self, X):
            return super().predict(X) + 1

    model = FromOne(3, init=START).fit(X)
    assert_array_equal(model.predict(uneven(X)).compute(), model.labels_ + 1)


def test_the_local_scheduler_does_without_distributed(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "room_for_rows" in runpy.run_path(cluster.__file__)


def test_labels_stay_with_the_rows_of_a_merged_frame():
    table = merged()
    model = mm.SVC(kernel="linear", C=np.inf).fit(table[["x"]], table.y)
    assert model.margin_ == pytest.approx(2 / 399)
    assert model.score(table[["x"]], table.y) == 1


def test_methods_that_need_the_rows_in_memory_compute_them():
    shares, y = np.eye(3)[GROUPS], GROUPS == 2
    for call in (
        lambda cut: mm.GaussianMixture(3, random_state=0).partial_fit(cut(X), None, cut(1 + GROUPS)).means_,
        lambda cut: mm.GaussianMixture(3).m_step(cut(X), cut(shares)).means_,
        lambda cut: mm.SVC(kernel="linear").fit(X, y).margin_report(cut(X), cut(y)).slack,
    ):
        assert_array_equal(call(uneven), call(np.asarray))


def test_what_only_wraps_a_collection_is_read_as_an_array():
    class Labelled:
        """As xarray's DataArray, which has Dask's protocol whatever it holds."""

        ndim, shape = X.ndim, X.shape

        def __dask_graph__(self):
            return None

        def __array__(self, dtype=None, copy=None):
            return X

    assert mm.KMeans(3, init=START).fit(Labelled()).inertia_ == mm.KMeans(3, init=START).fit(X).inertia_
