import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import mixmargin as mm
from mixmargin import workflows
from mixmargin.workflows import measurements

X, GROUPS = make_blobs([150, 100, 50], centers=[[0, 0, 0], [10, 0, 5], [0, 10, 5]], random_state=0)
FRAME = pd.DataFrame(X + 20, columns=["a", "b", "c"])


def profiles(result):
    return sorted(((c["size"], c["profile"]) for c in result.summary.facts["clusters"]), key=lambda c: -c[0])


def test_the_groups_are_found_despite_columns_that_would_ruin_them():
    codes = np.random.default_rng(0).integers(1, 3, 300)
    table = FRAME.assign(row=np.arange(300), region=codes, note="same", name=[f"n{i}" for i in range(300)])
    result = workflows.cluster(table)
    assert adjusted_rand_score(GROUPS, result.model.predict(table)) == 1
    left_out = {"row": "identifier", "region": "category", "note": "constant", "name": "identifier"}
    assert result.summary.facts["columns"] == {"used": ["a", "b", "c"], "left_out": left_out}
    for group, (size, profile) in enumerate(profiles(result)):
        assert size == (group == GROUPS).sum()
        assert profile == pytest.approx(FRAME[group == GROUPS].mean().to_dict())


@settings(max_examples=5)
@given(st.lists(st.integers(-6, 6), min_size=3, max_size=3))
def test_the_columns_units_do_not_matter(powers):
    table = FRAME * 10.0 ** np.array(powers)
    assert adjusted_rand_score(GROUPS, workflows.cluster(table).model.predict(table)) == 1


def test_with_logarithms_the_profiles_are_medians_in_the_original_units():
    amounts = np.exp(FRAME)
    _, profile = profiles(workflows.cluster(amounts, log=True))[0]
    assert profile == pytest.approx(amounts[GROUPS == 0].median().to_dict())
    assert any("--log" in caution for caution in workflows.cluster(amounts, k=3).summary.cautions)


def test_a_row_with_gaps_is_placed_and_one_without_values_is_not(tmp_path):
    table = FRAME.copy()
    table.iloc[::7, 2] = table.iloc[5] = np.nan
    workflows.cluster(table, k=3).write_output(tmp_path / "out.csv")
    clusters = pd.read_csv(tmp_path / "out.csv")["cluster"]
    assert np.flatnonzero(clusters.isna()).tolist() == [5]
    assert adjusted_rand_score(np.delete(GROUPS, 5), clusters.dropna()) == 1


def test_dropped_duplicates_count_once_and_still_get_their_cluster(tmp_path):
    table = pd.concat([FRAME, FRAME.iloc[[0] * 200]])
    result = workflows.cluster(table, drop_duplicates=True)
    assert [size for size, _ in profiles(result)] == [150, 100, 50]
    result.write_output(tmp_path / "out.csv")
    clusters = pd.read_csv(tmp_path / "out.csv")["cluster"]
    assert clusters[300:].tolist() == [clusters[0]] * 200


def test_more_than_nine_groups_are_found_in_a_wide_table():
    rows, groups = make_blobs(440, 15, centers=11, random_state=0)
    result = workflows.cluster(rows)
    assert adjusted_rand_score(groups, result.model.predict(rows)) == 1
    # Nine sizes in three shapes, and then the sizes 8 to 20 in one.
    assert "among 40 candidates" in str(result.summary.sections)


def test_the_model_records_a_finding_of_one_sentence_as_it_is():
    assert workflows.cluster(FRAME, k=1).model.record["finding"] == "The 300 rows form a single cluster."


def test_a_model_chosen_on_a_sample_is_fitted_to_all_rows(monkeypatch):
    monkeypatch.setattr(measurements, "SEARCH_ROWS", 120)
    mixture = workflows.cluster(FRAME).model.estimator
    np.testing.assert_allclose(np.sort(mixture.weights_), [1 / 6, 1 / 3, 1 / 2], atol=1e-6)


@pytest.mark.parametrize(
    ("table", "k", "message"),
    [
        (FRAME[:2], 3, "has 2 rows, and this needs 3"),
        (
            {"kind": ["a", "b"] * 10, "id": range(20)},
            None,
            r"no numeric column.*kind \(category\), id \(ident",
        ),
        (np.random.default_rng(0).normal(size=(3, 501)), None, "more numeric columns than the 500"),
    ],
)
def test_a_table_that_cannot_be_clustered_says_why(table, k, message):
    with pytest.raises(ValueError, match=message):
        workflows.cluster(table, k=k)


def test_a_group_with_heavy_tails_stays_one_cluster_where_bic_would_split_it():
    groups = np.random.default_rng(0).standard_t(6, size=(3000, 2)) + np.repeat(
        [[0, 0], [20, 20]], 1500, axis=0
    )
    assert mm.GaussianMixtureSearch(range(1, 6), random_state=0).fit(groups).best_params_["n_components"] > 2
    assert workflows.cluster(groups).summary.facts["k"] == 2


def test_groups_that_overlap_stay_apart_and_pieces_of_one_peak_get_a_caution():
    noise = np.random.default_rng(0).normal(size=2000)
    two = workflows.cluster({"x": noise + np.repeat([0, 2.5], 1000)}).summary
    assert (two.facts["k"], two.cautions) == (2, [])
    assert "may be one group" in workflows.cluster({"x": noise * np.repeat([1, 4], 1000)}).summary.cautions[0]


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_groups"), [(200, 1, 2), (600, 2, 3), (700, 3, 2), (800, 2, 1)]
)
def test_a_flat_group_stays_one_cluster(n_rows, n_columns, n_groups):
    groups = np.repeat(np.arange(n_groups), n_rows)
    rows = np.random.default_rng(0).random((len(groups), n_columns)) + 2 * groups[:, None]
    assert adjusted_rand_score(groups, workflows.cluster(rows).model.predict(rows)) == 1


def test_a_row_of_overlapping_gaussians_is_not_taken_for_a_flat_group():
    values = np.random.default_rng(0).normal(size=1200) + np.repeat([0, 3.3, 6.6, 9.9], 300)
    assert workflows.cluster({"x": values}).summary.facts["k"] == 4


@pytest.mark.parametrize("k", [None, 3])
def test_a_typo_claims_no_cluster_and_spoils_no_profile(k):
    table = FRAME.copy()
    table.loc[5, "a"] = 99_999
    result = workflows.cluster(table, k=k)
    assert result.summary.facts["k"] == 3
    assert adjusted_rand_score(np.delete(GROUPS, 5), np.delete(result.model.predict(table), 5)) == 1
    assert max(profile["a"] for _, profile in profiles(result)) == pytest.approx(30, abs=0.5)
    assert "a in row 6" in result.summary.sections[-1].sentences[-1]


def test_a_column_that_is_mostly_zeros_is_not_sliced_into_clusters():
    random = np.random.default_rng(0)
    spend = np.where(random.random(300) < 0.6, 0, random.exponential(50, 300))
    assert (
        workflows.cluster(FRAME.assign(spend=spend)).summary.facts["k"] <= 6
    )  # With and without, in each group.
