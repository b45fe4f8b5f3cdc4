"""A large mapped file is fitted block by block: as in memory, and with nothing of its size allocated."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import mixmargin as mm
from mixmargin.backends import kinds
from mixmargin.backends.parts import kmeans, mapped

CENTRES = 8 * np.eye(3, 16)


def on_disk(X, folder, order="C"):
    np.save(folder / "rows.npy", np.asarray(X, order=order))
    return np.load(folder / "rows.npy", mmap_mode="r")


def groups(n_rows):
    random = np.random.default_rng(0)
    return CENTRES[np.sort(random.integers(3, size=n_rows))] + random.standard_normal((n_rows, 16))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(kinds, "_LARGE_FILE", 0)
    monkeypatch.setattr(mapped, "_BLOCK_CELLS", 16 * 700)


@pytest.mark.parametrize(("dtype", "order"), [(np.float64, "C"), (np.float32, "F"), (np.int16, "C")])
def test_blocks_give_the_fit_in_memory(small_blocks, tmp_path, dtype, order):
    X, weights = groups(3000).astype(dtype), np.arange(3000) % 3 * (np.arange(3000) > 800)
    file = on_disk(X, tmp_path, order)
    given = {"weights_init": [1 / 3] * 3, "means_init": CENTRES, "precisions_init": np.ones((3, 16))}
    for model, fitted in [
        (mm.KMeans(3, init=CENTRES), "cluster_centers_"),
        (mm.GaussianMixture(3, covariance_type="diag", **given), "covariances_"),
    ]:
        ours = clone(model).fit(file, sample_weight=weights)
        assert_allclose(
            getattr(ours, fitted), getattr(model.fit(X, None, weights), fitted), rtol=0, atol=1e-9
        )
        assert_array_equal(ours.predict(file), model.predict(X))
        assert ours.score(file) == pytest.approx(model.score(X), rel=1e-12)


def test_kmeans_labels_a_file_whose_bounds_would_not_fit(small_blocks, tmp_path, monkeypatch):
    monkeypatch.setattr(kmeans, "available_bytes", lambda: 0)
    X = groups(3000)
    ours, expected = (mm.KMeans(5, init=X[::600]).fit(rows) for rows in (on_disk(X, tmp_path), X))
    assert ours.n_iter_ == expected.n_iter_
    assert_array_equal(ours.labels_, expected.labels_)


@pytest.mark.parametrize("model", [mm.KMeans(3), mm.GaussianMixture(3, covariance_type="diag")])
def test_no_copy_is_made_of_repeated_or_weightless_rows(tmp_path, model):
    file = on_disk(np.tile(groups(100_000), (12, 1)), tmp_path)
    weights = np.arange(len(file)) % 1000 / 500
    model.set_params(random_state=0, n_threads=1).fit(np.array(file[::600]))  # Compiles.
    tracemalloc.start()
    model.fit(file, sample_weight=weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < file.nbytes / 3
    assert_array_equal(np.sort(model.predict(CENTRES)), [0, 1, 2])


def test_a_copy_in_memory_is_no_file(small_blocks, tmp_path):
    file = on_disk(groups(10), tmp_path)
    assert [kinds.is_large_file(rows) for rows in (file, file[2:], file.copy())] == [True, True, False]
