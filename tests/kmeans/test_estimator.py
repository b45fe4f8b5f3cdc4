"""`KMeans` as a scikit-learn estimator: its protocol, its methods and its errors."""

import _thread
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from mixmargin import KMeans

X = np.random.default_rng(0).normal(size=(90, 3)) + 10 * (np.arange(90) % 3)[:, None]


@parametrize_with_checks([KMeans(3)])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.coo_matrix, np.asfortranarray])
def test_methods_agree_with_plain_distances(container):
    model = KMeans(4, random_state=0).fit(container(X))
    new, weights = X[:20] * 0.7, np.arange(20.0)
    distances = cdist(new, model.cluster_centers_)
    assert_allclose(model.transform(container(new)), distances)
    assert_array_equal(model.predict(container(new)), distances.argmin(axis=1))
    assert_allclose(model.score(container(new), sample_weight=weights), -weights @ distances.min(axis=1) ** 2)


def test_pipelines_searches_pickles_and_frames():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    pipeline = make_pipeline(StandardScaler(), KMeans(random_state=0)).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [1, 3]}, cv=2).fit(frame)
    restored = pickle.loads(pickle.dumps(search.best_estimator_))
    assert list(restored.transform(frame).columns) == ["kmeans0", "kmeans1", "kmeans2"]
    assert_array_equal(restored.predict(frame), np.arange(90) % 3)
    with pytest.raises(ValueError, match="feature names"):
        restored[-1].predict(frame[["b", "a", "c"]])


def test_read_only_inputs_are_left_as_they_were():
    inputs = X.copy(), X[:3].copy(), np.ones(90)
    for array in inputs:
        array.flags.writeable = False
    model = KMeans(3, init=inputs[1], copy_x=False).fit(inputs[0], sample_weight=inputs[2])
    assert_allclose(model.cluster_centers_, X.reshape(30, 3, 3).mean(axis=0))
    assert_array_equal(inputs[0], X)


def test_restarts_keep_the_best_run():
    starts = iter([X[[0, 3, 1]] * [[1], [1], [1.5]], X[:3], X[[2, 5, 0]]])
    model = KMeans(3, init=lambda X, k, random_state: next(starts), n_init=3).fit(X)
    assert_allclose(model.inertia_, 30 * X.reshape(30, 3, 3).var(axis=0).sum())
    assert next(starts, None) is None
    with pytest.warns(RuntimeWarning, match="only one init"):
        KMeans(3, init=X[:3], n_init=2).fit(X)


@pytest.mark.parametrize(
    "seed", [lambda: 5, lambda: np.random.RandomState(5), lambda: np.random.default_rng(5)]
)
def test_every_kind_of_seed_repeats(seed):
    a, b = (KMeans(20, init="random", n_init=1, random_state=seed()).fit(X) for _ in range(2))
    assert_array_equal(a.cluster_centers_, b.cluster_centers_)


def test_only_verbose_fits_print(capsys):
    KMeans(3).fit(X)
    assert capsys.readouterr() == ("", "")
    KMeans(3, verbose=True).fit(X)
    assert "distortion" in capsys.readouterr().err


def test_ctrl_c_ends_a_fit_and_its_threads():
    rows = np.random.default_rng(0).random((200_000, 20))

    def interrupt_soon(X, k, random_state):
        threading.Timer(0.05, _thread.interrupt_main).start()
        return X[:k]

    model = KMeans(500, init=interrupt_soon, tol=0, n_threads=2)
    with pytest.raises(KeyboardInterrupt):
        model.fit(rows)
    assert not any(thread.name.startswith("mixmargin") for thread in threading.enumerate())
    with pytest.raises(NotFittedError):
        model.predict(rows)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"n_clusters": 0}, "n_clusters must be"),
        ({"n_clusters": 91}, "n_samples=90 should be >= n_clusters=91"),
        ({"init": "best"}, "init must be one of"),
        ({"init": None}, "init must be a name"),
        ({"init": X[:2]}, "number of clusters 8"),
        ({"init": X[:8, :2]}, "number of features of the data 3"),
        ({"init": X[:8] * np.nan}, "init contains NaN"),
        ({"n_init": 0}, "n_init must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"tol": -1}, "tol must be"),
        ({"tol": "tight"}, "tol must be"),
        ({"algorithm": "fast"}, "algorithm must be"),
        ({"random_state": "1"}, "random_state must be"),
        ({"n_threads": 0}, "n_threads must be"),
        ({"device": "abacus"}, "abacus"),
    ],
)
def test_a_bad_parameter_is_named(parameters, cause):
    with pytest.raises(ValueError, match=cause):
        KMeans(**parameters).fit(X)


@pytest.mark.parametrize(
    ("rows", "weights", "cause"),
    [
        (X * [1, np.nan, 1], None, "NaN"),
        (X * [1, np.inf, 1], None, "infinity"),
        (X[:0], None, "0 sample"),
        (X * 1e200, None, "overflow"),
        (X * 1e-200, None, "underflow"),
        (X, np.ones(5), "one weight per row"),
        (X, -np.ones(90), "negative"),
    ],
)
def test_bad_data_is_named(rows, weights, cause):
    with pytest.raises(ValueError, match=cause):
        KMeans(3, random_state=0).fit(rows, sample_weight=weights)


def test_centres_too_large_for_memory_are_refused():
    with pytest.raises(MemoryError, match="50 dense centres of 2000000000 columns"):
        KMeans(50).fit(sparse.eye_array(100, 2_000_000_000, format="csr"))
