"""Choosing the number of components and the covariance type."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.metrics import silhouette_score

from mixmargin import GaussianMixtureSearch
from tests.mixture.naive_mixture import MCLUST_TYPES, blobs, same_partition, with_gaps
from tests.mixture.test_gaussian_structures import IRIS_BIC

X, y = blobs([[0, 0], [12, 0], [0, 12], [12, 12]], 70)


@pytest.mark.parametrize("criterion", ["bic", "icl", "heldout", "silhouette", "elbow"])
def test_each_criterion_finds_four_clear_groups(criterion):
    options = {"covariance_types": ("full", "spherical"), "criterion": criterion, "random_state": 0}
    search = GaussianMixtureSearch(range(1, 7), **options).fit(X)
    assert search.best_params_["n_components"] == 4
    assert same_partition(search.predict(X), y)
    assert sorted(search.results_["rank"]) == list(range(1, 13))
    if criterion == "silhouette":
        assert_allclose(search.best_score_, silhouette_score(X, y))


def test_the_winners_row_describes_the_winner():
    frame = pd.DataFrame(with_gaps(X, 0.03), columns=["a", "b"])
    search = GaussianMixtureSearch([2, 4, 5], criterion="aic", random_state=0).fit(frame)
    table, best = pd.DataFrame(search.results_), search.best_estimator_
    row = table.loc[search.best_index_]
    assert (row.covariance_type, row.n_components) == (best.covariance_type, best.n_components)
    assert_allclose([row.aic, row.bic, row.icl], [best.aic(frame), best.bic(frame), best.icl(frame)])
    assert search.best_score_ == table.aic[~table.collapsed].min()
    assert best.converged_


def test_all_fourteen_structures_on_iris_are_as_good_as_mclusts():
    search = GaussianMixtureSearch(range(1, 5), covariance_types="all", random_state=0).fit(load_iris().data)
    table = pd.DataFrame(search.results_).pivot(index="n_components", columns="covariance_type", values="bic")
    for K, theirs in IRIS_BIC.items():
        assert (table.loc[K, MCLUST_TYPES] < np.array(theirs) + 2e-3).all()
    assert search.best_params_ == {"n_components": 2, "covariance_type": "VEV"}


def test_only_the_default_range_is_widened():
    rows, groups = blobs(12.0 * np.indices((4, 3)).reshape(2, -1).T, 40)
    assert same_partition(
        GaussianMixtureSearch(covariance_types="spherical", random_state=0).fit_predict(rows), groups
    )
    given = GaussianMixtureSearch(range(1, 4), covariance_types="spherical").fit(rows)
    assert given.results_["n_components"].max() == 3
    assert GaussianMixtureSearch(covariance_types="spherical").fit(X).results_["n_components"].max() == 9


def test_collapsed_fits_are_listed_but_do_not_win():
    rows = np.repeat([[0.0], [1], [2]], 30, axis=0)
    search = GaussianMixtureSearch([1, 3], covariance_types="full").fit(rows)
    assert_array_equal(search.results_["collapsed"], [False, True])
    assert search.results_["bic"][1] < search.results_["bic"][0] == search.best_score_
    with pytest.warns(UserWarning, match="Every candidate has a collapsed component"):
        GaussianMixtureSearch([3], covariance_types="full").fit(rows)


def test_a_wide_table_is_not_won_by_a_singular_covariance():
    search = GaussianMixtureSearch(range(1, 4), random_state=0).fit(blobs([[0] * 40], 20)[0])
    assert search.best_params_ == {"n_components": 1, "covariance_type": "spherical"}


def test_a_type_that_keeps_collapsing_is_left_out_of_the_widening():
    rows, groups = blobs(12.0 * np.indices((4, 3)).reshape(2, -1).T, 40)
    rows[groups % 2 == 0, 0] = 12.0 * (groups[groups % 2 == 0] // 3)
    table = GaussianMixtureSearch(covariance_types=("diag", "tied"), random_state=0).fit(rows).results_
    sizes = {kind: table["n_components"][table["covariance_type"] == kind] for kind in ("diag", "tied")}
    assert sizes["diag"].max() < sizes["tied"].max()


def test_a_sound_type_is_widened_however_far_behind():
    """Its fits are starts for the other types."""
    rows, _ = blobs(12.0 * np.indices((4, 3)).reshape(2, -1).T, 40)
    rows[:, 1] *= 1e-4
    table = GaussianMixtureSearch(covariance_types=("spherical", "tied"), random_state=0).fit(rows).results_
    sizes = {kind: table["n_components"][table["covariance_type"] == kind] for kind in ("spherical", "tied")}
    assert sizes["tied"].max() > 12
    assert_array_equal(sizes["spherical"], sizes["tied"])


def test_collapsed_candidates_are_fitted_to_the_end():
    random = np.random.default_rng(0)
    rows = np.c_[random.normal(size=(300, 2)), np.arange(300) == 0]
    with pytest.warns(UserWarning, match="Every candidate has a collapsed component"):
        table = GaussianMixtureSearch(range(2, 7), covariance_types="diag", random_state=0).fit(rows).results_
    assert table["converged"].all()


@pytest.mark.parametrize(("side", "gap", "size"), [(5, 8.0, 20), (6, 10.0, 30)])
def test_groups_on_a_lattice_are_found_past_a_false_optimum(side, gap, size):
    rows, _ = blobs(gap * np.indices((side, side)).reshape(2, -1).T, size)
    assert GaussianMixtureSearch(random_state=0).fit(rows).best_params_["n_components"] == side * side


def test_a_constant_column_beside_tiny_units_does_not_change_the_choice():
    search = GaussianMixtureSearch(range(1, 7), random_state=0)
    assert same_partition(search.fit_predict(1e-6 * np.c_[X, np.ones(len(X))]), y)


def test_a_column_with_one_value_does_not_stop_cross_validation():
    rows = np.c_[X, np.r_[3.0, np.full(len(X) - 1, np.nan)]]
    search = GaussianMixtureSearch([2, 4], covariance_types="diag", criterion="heldout", random_state=0)
    assert same_partition(search.fit_predict(rows), y)


def test_weights_that_sum_to_one_choose_as_no_weights_do():
    search = GaussianMixtureSearch(range(1, 7), covariance_types="diag", random_state=0)
    plain = search.fit(X).results_["bic"]
    assert_allclose(search.fit(X, sample_weight=np.full(len(X), 1 / len(X))).results_["bic"][:4], plain[:4])
    assert search.best_params_["n_components"] == 4


def test_the_table_is_the_same_at_any_thread_count():
    one, three = (GaussianMixtureSearch(range(2, 6), random_state=0, n_threads=n).fit(X) for n in (1, 3))
    assert_array_equal(one.results_["bic"], three.results_["bic"])


@pytest.mark.parametrize(
    "options",
    [
        {"n_components": []},
        {"n_components": [0]},
        {"n_components": [999]},
        {"covariance_types": ["round"]},
        {"criterion": "luck"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        GaussianMixtureSearch(**options).fit(X)


@pytest.mark.parametrize(("gap", "spread"), [(3, 0.6), (4, 0.6), (5, 1), (10, 0.7), (10, 2)])
def test_evenly_spaced_groups_of_whole_numbers_are_no_comb(gap, spread):
    rng = np.random.default_rng(0)
    X = np.round(gap * rng.integers(3, size=600) + spread * rng.normal(size=600))[:, None]
    search = GaussianMixtureSearch(range(1, 5), covariance_types="tied", random_state=0).fit(X)
    assert search.best_params_["n_components"] == 3
    assert search.best_estimator_.diagnostics_.collapsed == ()


@pytest.mark.parametrize("rounded", [0.9, 1.0])
def test_a_comb_of_tied_components_on_rounded_values_is_a_collapse(rounded):
    rng = np.random.default_rng(0)
    heights = rng.normal(68, 1.5, (1000, 1))
    heights = np.where(rng.random(heights.shape) < rounded, heights.round(), heights)
    search = GaussianMixtureSearch(range(1, 11), covariance_types="tied", random_state=0).fit(heights)
    assert search.best_params_["n_components"] == 1
    assert search.results_["collapsed"][search.results_["bic"].argmin()]
