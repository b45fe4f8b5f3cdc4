import re

import numpy as np
import pandas as pd
import pytest

from mixmargin import workflows
from mixmargin.workflows import measurements
from tests.workflows.test_clustering import FRAME, GROUPS


@pytest.mark.parametrize(("log", "search_rows"), [(False, 1000), (True, 1000), (False, 200)])
def test_planted_outliers_are_flagged_with_their_column(tmp_path, monkeypatch, log, search_rows):
    monkeypatch.setattr(measurements, "SEARCH_ROWS", search_rows)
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


def test_outliers_that_resemble_each_other_are_flagged_now_and_by_the_saved_model():
    rows = np.random.default_rng(0).normal(size=(1000, 4))
    rows[:8] = 8 + rows[:8] / 2
    result = workflows.outliers(rows)
    assert {found["row"] for found in result.summary.facts["outliers"]} >= set(range(1, 9))
    assert result.summary.facts["flagged"] == 10
    assert result.model.predict(rows[:8]).all()


def test_the_finding_gives_only_the_first_of_a_rows_reasons():
    rows = np.random.default_rng(0).normal(100, 1, (200, 3))
    rows[0] = 190, 150, 130
    summary = workflows.outliers(rows).summary
    assert summary.facts["outliers"][0]["reason"].count("expected about") == 3
    assert re.search(r"row 1: column1 is 190, expected about [\d.]+\.$", summary.finding)


def test_empty_rows_do_not_count_towards_the_least():
    with pytest.raises(ValueError, match="has numbers in 2 rows, and this needs 10"):
        workflows.outliers({"a": [1.5, 2] + [np.nan] * 12})
