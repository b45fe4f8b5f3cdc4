"""Whole fits with device="cuda", against the same fits on the CPU, and with each kind of array."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mixmargin as mm
from mixmargin import backends
from mixmargin.backends.kinds import to_host
from tests.cuda.large_jobs import stream


def blobs(n=90, d=3, dtype=np.float64):
    random = np.random.default_rng(0)
    return (random.normal(size=(n, d)) + 7 * random.normal(size=(3, d))[np.arange(n) % 3]).astype(dtype)


def on_both(estimator, *arguments, **options):
    return [estimator(*arguments, random_state=0, device=device, **options) for device in ("cuda", "cpu")]


@pytest.fixture(params=["numpy", "torch", "cupy"])
def kind(request, card):
    if request.param == "cupy":
        return request.getfixturevalue("cupy").asarray
    return np.asarray if request.param == "numpy" else card.upload


def assert_answers_alike(ours, hosts, X, kind, methods):
    for method in methods:
        got, expected = getattr(ours, method)(kind(X)), getattr(hosts, method)(X)
        if np.ndim(expected):
            assert type(got) is type(kind(X)), method
            assert to_host(got).dtype == expected.dtype, method
        assert_allclose(to_host(got), expected, rtol=1e-6, atol=1e-9, err_msg=method)


@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical", "VEV", "EVE"])
def test_a_default_fit_with_weights_is_the_cpus(covariance_type):
    X, weights = blobs(), np.arange(90) % 4 * 0.7
    ours, hosts = on_both(mm.GaussianMixture, 3, covariance_type=covariance_type)
    for model in ours, hosts:
        model.fit(X, sample_weight=weights)
    for name in "weights_", "means_", "covariances_":
        assert_allclose(getattr(ours, name), getattr(hosts, name), atol=1e-8)


@pytest.mark.parametrize("init", ["kmeans", "k-means++", "random", "random_from_data", "split"])
def test_each_named_start_takes_a_tensor(card, init):
    ours, hosts = on_both(mm.GaussianMixture, 3, init_params=init, max_iter=1, tol=0)
    with pytest.warns(match="did not converge"):
        assert_allclose(ours.fit(card.upload(blobs())).means_, hosts.fit(blobs()).means_, atol=1e-8)


def test_a_mixture_answers_in_the_kind_of_its_rows(kind):
    X = blobs(dtype=np.float32)
    X[::9, 1] = np.nan
    ours, hosts = on_both(mm.GaussianMixture, 3, tol=1e-2, accelerate=False)
    methods = ["fit_predict", "predict_proba", "score_samples", "score", "impute", "icl"]
    assert_answers_alike(ours, hosts, X, kind, methods)
    for model, convert in (ours, kind), (hosts, np.asarray):
        model.m_step(convert(X), model.predict_proba(convert(X)), convert(np.arange(90.0)))
        model.partial_fit(convert(X[:20]))
    assert_allclose(ours.covariances_, hosts.covariances_, atol=1e-8)


def test_k_means_answers_in_the_kind_of_its_rows(kind):
    X = blobs(dtype=np.float32)
    ours, hosts = on_both(mm.KMeans, 3, tol=1e-4)
    assert_answers_alike(ours, hosts, X, kind, ["fit_predict", "predict", "transform", "score"])
    assert_array_equal(ours.labels_, hosts.labels_, strict=True)
    assert_array_equal(ours.cluster_centers_, hosts.cluster_centers_, strict=True)


@pytest.mark.parametrize(
    ("estimator", "options", "methods"),
    [
        (mm.BayesianGaussianMixture, {"n_components": 3}, ["fit_predict", "score_samples"]),
        (mm.GaussianMixtureSearch, {"n_components": [2, 3], "covariance_types": "diag"}, ["fit_predict"]),
    ],
)
def test_the_variational_fit_and_the_search_take_a_tensor(card, estimator, options, methods):
    assert_answers_alike(*on_both(estimator, **options), blobs(), card.upload, methods)


def test_the_outlier_detector_takes_a_tensor(card):
    ours, hosts = on_both(mm.MixtureOutlierDetector, 0.1, n_components=1, covariance_types="diag")
    X = blobs(30)
    assert_answers_alike(ours, hosts, X, card.upload, ["fit_predict"])
    X[0, 0], X[1, 1] = np.nan, 500
    assert_answers_alike(ours, hosts, X, card.upload, ["decision_function"])
    assert [reason.column for reason in ours.explain(card.upload(X))[1]] == [1]


def test_large_samples_of_the_search_go_to_the_card(monkeypatch):
    monkeypatch.setattr(backends, "_CARD_SAMPLE_CELLS", 0)
    ours, hosts = on_both(mm.GaussianMixture, 3, covariance_type="diag", n_init=1)
    assert_allclose(ours.fit(blobs()).means_, hosts.fit(blobs()).means_, atol=1e-8)


@pytest.mark.parametrize("estimator", [mm.KMeans, mm.GaussianMixture])
def test_a_default_fit_on_streamed_rows_is_the_cpus(estimator, monkeypatch):
    stream(monkeypatch, 48)
    X, weights = blobs(), np.arange(90) % 4 * 0.7
    ours, hosts = (model.fit(X, sample_weight=weights) for model in on_both(estimator, 3))
    assert_answers_alike(ours, hosts, X, np.asarray, ["predict", "score"])
