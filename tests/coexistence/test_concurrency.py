"""Fits in threads, after a fork and in joblib's workers give the serial answers, on their share of cores."""

import multiprocessing
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib.externals.loky import get_reusable_executor
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info

import mixmargin as mm
from tests.coexistence.estimators import ESTIMATORS, X, Y, answers, name_of

# Enough rows for a fit to start threads of its own.
MANY = make_blobs(40_000, 8, centers=4, cluster_std=4, random_state=0)
THREADED = [
    (mm.KMeans(8, random_state=0, n_threads=2), *MANY, None),
    (mm.GaussianMixture(4, random_state=0, n_threads=2), *MANY, None),
    (mm.SVC(n_threads=2), MANY[0][:4000], MANY[1][:4000], None),
]
JOBS = THREADED + [(estimator,) for estimator in ESTIMATORS]


@pytest.fixture(scope="module")
def serial():
    return [answers(*job) for job in JOBS]


@pytest.fixture
def quick_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def test_concurrent_fits_give_the_serial_answers_and_leave_no_thread_or_limit(serial, quick_switches):
    pools, threads = threadpool_info(), set(threading.enumerate())
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda job: answers(*job), [job for job in JOBS for _ in range(2)]))
    for number, result in enumerate(found):
        assert_array_equal(result, serial[number // 2])
    assert threadpool_info() == pools
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=name_of)
def test_one_model_answers_several_threads(estimator, quick_switches):
    model, parts = clone(estimator).fit(X, Y), np.array_split(X, 24)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(model.predict, parts)), list(map(model.predict, parts)))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork.*")  # Other libraries' idle threads draw a warning.
def test_a_forked_child_fits_as_its_parent_did(serial):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        found = pool.starmap_async(answers, THREADED).get(timeout=120)
    for result, expected in zip(found, serial, strict=False):
        assert_array_equal(result, expected)


class Watched(mm.KMeans):
    """Scores the most threads that its fit had at once."""

    def fit(self, X, y=None):
        counts = {idle := threading.active_count()}
        threading.setprofile(lambda *_: counts.add(threading.active_count()))
        try:
            super().fit(X)
        finally:
            threading.setprofile(None)
        self.n_threads_ = 1 + max(counts) - idle
        return self

    def score(self, X, y=None):
        return self.n_threads_


def test_the_workers_of_a_grid_search_share_the_cores_between_them(serial, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert Watched(8, n_threads=2).fit(MANY[0]).score(X) == 2
    try:
        watch = GridSearchCV(Watched(8), {"random_state": [0, 1]}, cv=2, n_jobs=2, refit=False).fit(MANY[0])
        searches = [GridSearchCV(mm.SVC(), {"C": [0.01, 10]}, n_jobs=jobs).fit(X, Y) for jobs in (1, 2)]
    finally:
        get_reusable_executor().shutdown()
    assert watch.best_score_ <= max(os.cpu_count() // 2, 1)
    assert_array_equal(*(search.cv_results_["mean_test_score"] for search in searches))
