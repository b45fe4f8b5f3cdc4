import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from mixmargin import workflows
from mixmargin.workflows import job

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


def test_a_model_chosen_on_a_sample_is_fitted_to_all_rows(monkeypatch):
    monkeypatch.setattr(job, "SEARCH_ROWS", 120)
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


@pytest.mark.parametrize(("log", "search_rows"), [(False, 1000), (True, 1000), (False, 200)])
def test_planted_outliers_are_flagged_with_their_column(tmp_path, monkeypatch, log, search_rows):
    monkeypatch.setattr(job, "SEARCH_ROWS", search_rows)
    table = FRAME.copy()
    table.loc[10, "a"], table.loc[200, "c"] = 90, 1.5
    result = workflows.outliers(table, rate=0.02, log=log)
    result.write_output(tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert set(written["score"].nlargest(2).index) == {10, 200}
    assert written["reason"].notna().tolist() == (written["outlier"] == 1).tolist()
    assert 2 <= written["outlier"].sum() == result.summary.facts["flagged"] <= 12
    assert written["reason"][10].startswith("a is 90, expected about ")
    expected = float(written["reason"][200].removeprefix("c is 1.5, expected about ").partition(";")[0])
    assert expected == pytest.approx(FRAME["c"][GROUPS[200] == GROUPS].mean(), abs=1)
