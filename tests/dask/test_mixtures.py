"""Mixtures and k-means on Dask give what they give in memory."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score

import mixmargin as mm
from tests.dask.layouts import LAYOUTS, N_ROWS, frame, groups, tiled, uneven, unknown

X, GROUPS = groups()
START = X[[0, 1500, -1]]
WEIGHTS = np.random.default_rng(1).integers(4, size=N_ROWS) * 0.75
WEIGHTS[1201:1208] = 0  # All of one partition.
GAPPED = np.where(np.random.default_rng(2).random(X.shape) < 0.1, np.nan, X)
GAPPED[:1201, 2] = np.nan  # A column that two partitions lack.


def started(kind="full", **options):
    precisions = np.tile(np.eye(3), (3, 1, 1)) if kind == "full" else np.ones((3, 3))
    return mm.GaussianMixture(
        3,
        covariance_type=kind,
        weights_init=[1 / 3] * 3,
        means_init=START,
        precisions_init=precisions,
        **options,
    )


def assert_same_mixture(ours, expected):
    assert ours.n_iter_ == expected.n_iter_
    for name in ("weights_", "means_", "covariances_", "lower_bound_"):
        assert_allclose(getattr(ours, name), getattr(expected, name), rtol=0, atol=1e-9)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_mixture_equals_the_one_in_memory(client, layout):
    assert_same_mixture(started().fit(layout(X)), started().fit(X))


@pytest.mark.parametrize(("layout", "weights_layout"), [(uneven, np.asarray), (frame, unknown)])
def test_weights_and_missing_cells_count_as_in_memory(client, layout, weights_layout):
    ours = started("diag", tol=1e-3).fit(layout(GAPPED), sample_weight=weights_layout(WEIGHTS))
    expected = started("diag", tol=1e-3).fit(GAPPED, sample_weight=WEIGHTS)
    assert_same_mixture(ours, expected)
    for name in ("icl", "score"):
        value = getattr(ours, name)(layout(GAPPED), sample_weight=weights_layout(WEIGHTS))
        assert value == pytest.approx(getattr(expected, name)(GAPPED, sample_weight=WEIGHTS), rel=1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_kmeans_equals_the_one_in_memory(client, layout):
    # The last centre is near no row, so the farthest of all partitions must be found for it.
    model = mm.KMeans(4, init=np.vstack([START, np.zeros(3)]), max_iter=4)
    ours, expected = clone(model).fit(layout(X), sample_weight=layout(WEIGHTS)), model.fit(X, None, WEIGHTS)
    assert_allclose(ours.cluster_centers_, expected.cluster_centers_, rtol=0, atol=1e-9)
    assert (ours.n_iter_, ours.inertia_) == (expected.n_iter_, pytest.approx(expected.inertia_, rel=1e-9))
    assert isinstance(ours.labels_, da.Array)
    assert_array_equal(ours.labels_.compute(), expected.labels_)


def test_kmeans_stops_when_no_label_changes():
    ours, expected = (mm.KMeans(3, init=START, tol=1e-30).fit(rows) for rows in (uneven(X), X))
    assert (ours.n_iter_, ours.diagnostics_.stop_reason) == (expected.n_iter_, "labels")


@pytest.mark.parametrize(
    "model",
    [
        mm.KMeans(3, random_state=0),
        mm.GaussianMixture(3, random_state=0),
        mm.GaussianMixture(3, init_params="kmeans", stop="labels", random_state=0),
        mm.BayesianGaussianMixture(n_components=4, covariance_type="diag", random_state=0),
        mm.GaussianMixtureSearch([2, 3, 4], covariance_types=["diag"], random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_automatic_starts_find_what_they_find_in_memory(model):
    ours = clone(model).fit(uneven(X), sample_weight=tiled(WEIGHTS / 10))
    expected = clone(model).fit(X, sample_weight=WEIGHTS / 10)
    assert ours.score(uneven(X)) == pytest.approx(expected.score(X), rel=1e-5)


@pytest.mark.parametrize("start", ["random", "random_from_data", "k-means++", "split"])
def test_named_starts_lead_to_the_groups(start):
    model = mm.GaussianMixture(3, init_params=start, n_init=2, random_state=0).fit(
        da.from_array(X, (1500, 3))
    )
    assert model.score(X) == pytest.approx(started().fit(X).score(X), abs=1e-5)


@pytest.mark.parametrize("model", [mm.KMeans(4, random_state=0), mm.GaussianMixture(4, random_state=0)])
def test_the_sample_finds_a_rare_group_in_the_last_partition(model):
    rows, labels = groups(120_000)
    rows = rows + 20 * labels[:, None]
    rows[-40:], labels[-40:] = rows[-40:] + 500, 3
    found = model.fit_predict(da.from_array(rows, (25_000, 3))).compute()
    assert adjusted_rand_score(labels, found) == 1


def test_few_distinct_rows_are_each_a_cluster():
    rows = da.from_array(np.tile(np.eye(3), (30_000, 1)), (40_000, 3))
    with pytest.warns(ConvergenceWarning, match="distinct clusters"):
        assert mm.KMeans(4, random_state=0).fit(rows).inertia_ == 0
    model = mm.GaussianMixture(3, random_state=0).fit(rows)
    assert_allclose(model.means_, np.eye(3)[::-1], atol=1e-12)


def never(block):
    raise AssertionError("a lazy result was computed")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_predictions_are_lazy_and_equal_those_in_memory(client, layout):
    rows = layout(GAPPED)
    held = pd.DataFrame(GAPPED).add_prefix("x") if layout is frame else GAPPED
    mixture = started(tol=1e-2).fit(held)
    lazy = {
        name: getattr(mixture, name)(rows) for name in ("predict", "predict_proba", "score_samples", "impute")
    }
    expected = {name: getattr(mixture, name)(held) for name in lazy}
    mixture.set_params(means_init=START[::-1]).fit(held)  # Must not reach the results above.
    for name, values in zip(lazy, dask.compute(*lazy.values()), strict=True):
        assert isinstance(lazy[name], da.Array)
        assert lazy[name].dtype == values.dtype == expected[name].dtype
        assert_allclose(values, expected[name], rtol=1e-12, atol=1e-12)


def test_nothing_is_read_before_a_prediction_is_computed():
    rows = uneven(X).map_blocks(never, meta=X[:0])
    assert mm.KMeans(3, init=START).fit(X).transform(rows).shape == (N_ROWS, 3)
    assert started().fit(X).predict_proba(rows).chunks == rows.chunks


def test_float32_and_integer_rows_are_read_as_in_memory():
    for rows in (X.astype(np.float32), (100 * X).astype(int)):
        ours, expected = (mm.KMeans(3, init=rows[[0, 1500, -1]]).fit(r) for r in (uneven(rows), rows))
        assert ours.cluster_centers_.dtype == expected.cluster_centers_.dtype
        assert_allclose(ours.transform(uneven(rows)).compute(), expected.transform(rows), rtol=1e-6)


def test_a_frame_with_nullable_columns_keeps_its_names():
    table = frame(GAPPED).astype("Float64")
    model = started(tol=1e-2).fit(table)
    assert_same_mixture(model, started(tol=1e-2).fit(GAPPED))
    assert model.feature_names_in_.tolist() == ["x0", "x1", "x2"]
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(table[["x1", "x0", "x2"]])


def test_a_prediction_lines_up_with_the_frame_that_its_columns_came_from(tmp_path):
    frame(np.hstack([X, X, X])).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    labels = mm.KMeans(3, init=START).fit_predict(table[["x0", "x1", "x2"]])
    assert_array_equal(table.assign(label=labels).compute()["label"], mm.KMeans(3, init=START).fit_predict(X))


def test_the_outlier_detector_flags_as_in_memory():
    detector = mm.MixtureOutlierDetector(n_components=3, covariance_types="diag", random_state=0)
    flags = detector.fit(uneven(X)).predict(uneven(X))
    assert_array_equal(flags.compute(), detector.predict(X))
    assert_allclose(detector.decision_function(unknown(X)).compute(), detector.decision_function(X))
    assert (flags == -1).mean().compute() == pytest.approx(0.01, abs=0.004)


def test_a_model_fitted_on_dask_saves_and_loads(tmp_path):
    model = mm.KMeans(3, init=START).fit(unknown(X))
    mm.save(model, tmp_path / "model.mm")
    assert_array_equal(mm.load(tmp_path / "model.mm").labels_, model.predict(X))


def spoiled(value):
    return uneven(np.vstack([X[:-1], [0, value, 0]]))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: mm.KMeans(2).fit(spoiled(np.nan)), ValueError, "contains NaN"),
        (lambda: started().fit(spoiled(-np.inf)), ValueError, "contains infinity"),
        (lambda: started().fit(uneven(X * [1, np.nan, 1])), ValueError, "column 1 of X is NaN in every row"),
        (lambda: started().fit(uneven(X)[:0]), ValueError, "Found 0 sample"),
        (lambda: started().fit(uneven(X[:, 0])), ValueError, "Expected a 2D array"),
        (lambda: started().fit(uneven(X + 0j)), ValueError, "Complex"),
        (lambda: started().fit(frame(X).assign(x1="word")), ValueError, "could not convert string"),
        (lambda: started().fit(uneven(X), None, unknown(WEIGHTS[1:])), ValueError, "one weight per row"),
        (lambda: started().fit(uneven(X), None, uneven(WEIGHTS - 1)), ValueError, "negative"),
        (lambda: started().fit(uneven(X), None, uneven(0 * WEIGHTS)), ValueError, "every sample_weight"),
        (lambda: started().fit(uneven(X), None, uneven(GAPPED[:, 0])), ValueError, "weight contains NaN"),
        (lambda: started(device="cuda").fit(uneven(X)), ValueError, "does not take Dask"),
        (lambda: started().partial_fit(da.zeros((10**12, 3), chunks=(10**11, 3))), MemoryError, "a part"),
        (lambda: started().predict(uneven(X)), NotFittedError, "not fitted"),
        (lambda: started().fit(X).predict(uneven(X[:, :2])), ValueError, "has 2 features"),
    ],
)
def test_bad_input_is_refused_by_name(call, error, words):
    with pytest.raises(error, match=words):
        call()
