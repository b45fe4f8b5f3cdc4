import csv
import gzip
import os
import stat

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixmargin.io import read_table, write_table
from mixmargin.prepare import Table


def rows_of(path, **dialect):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, **dialect))


def copy(folder, text, added, name="out.csv"):
    (folder / "in.csv").write_text(text, encoding="utf-8")
    write_table(folder / name, [(read_table(folder / "in.csv"), added)])
    return folder / name


def test_cells_pass_through_as_they_were_written(tmp_path):
    text = 'zip,amount,note\n00501,1.50, two  spaces \n10001,-1e3,"a, b"\n12345678901234567890,NA,\n'
    written = copy(tmp_path, text, {"n": np.array([1, 2, 3])}).read_text()
    assert written.splitlines() == [f"{line},{n}" for line, n in zip(text.splitlines(), "n123", strict=True)]


def test_an_added_column_never_hides_one_of_the_table(tmp_path):
    path = copy(tmp_path, "x,Cluster\n1,a\n", {"cluster": np.array([7])})
    assert rows_of(path) == [["x", "Cluster", "cluster_2"], ["1", "a", "7"]]


def test_decimal_commas_go_out_as_they_came_in(tmp_path):
    assert copy(tmp_path, "x;y\n1,5;2\n", {"p": np.array([0.25])}).read_text() == "x;y;p\n1,5;2;0,25\n"


def test_the_ending_chooses_tabs_and_compression(tmp_path):
    path = copy(tmp_path, "x,y\n1,2\n", {}, "out.tsv.gz")
    assert gzip.decompress(path.read_bytes()) == b"x\ty\n1\t2\n"


def test_a_spreadsheet_takes_no_cell_for_a_formula(tmp_path):
    formulas = ["=1+1", "+A1", "-A1", "@SUM(1)", " =A1", "\t=A1", "-1+1"]
    harmless = ["-1.5", "+3", "-1e-3", "-", "+", "a=b", "-5%"]
    table = Table.from_columns({"=name": formulas + harmless})
    write_table(tmp_path / "out.csv", [(table, {"label": np.array(formulas + harmless)})])
    expected = ["'" + cell for cell in formulas] + harmless
    assert rows_of(tmp_path / "out.csv") == [["'=name", "label"], *([cell, cell] for cell in expected)]
    assert read_table(tmp_path / "out.csv").find("=name") is not None


@given(st.lists(st.text('a ,;"\r\n\té', max_size=6), min_size=1, max_size=5))
def test_any_text_survives_the_trip(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("trip") / "out.csv"
    write_table(path, [(Table.from_columns({"a": cells, "b": cells}), {})])
    assert rows_of(path, strict=True)[1:] == [[cell, cell] for cell in cells]


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "out.csv").write_text("precious")

    def batches():
        yield Table.from_columns({"x": [1]}), {}
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_table(tmp_path / "out.csv", batches())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "precious")]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_private_file_stays_private_when_replaced(tmp_path):
    (tmp_path / "out.csv").touch(0o600)
    assert stat.S_IMODE(copy(tmp_path, "x\n1\n", {}).stat().st_mode) == 0o600


@given(st.lists(st.floats() | st.floats(-1e11, 1e11) | st.floats(-1e-3, 1e-3), min_size=1))
def test_numbers_are_spelled_as_python_spells_them(values):
    cells = Table.from_columns({"x": values}).column("x").cells()
    assert list(cells) == ["" if np.isnan(value) else repr(value) for value in values]


def test_a_renamed_column_takes_no_other_added_columns_name(tmp_path):
    added = dict.fromkeys(["probability", "probability_1", "probability_2"], np.array([7]))
    header = rows_of(copy(tmp_path, "x,probability\n1,a\n", added))[0]
    assert header == ["x", "probability", "probability_3", "probability_1", "probability_2"]


def test_a_gzip_file_holds_no_name_or_time_that_unpacking_would_restore(tmp_path):
    flags_and_time = copy(tmp_path, "x,y\n1,2\n", {}, "out.csv.gz").read_bytes()[3:8]
    assert flags_and_time == bytes(5)


def test_a_gap_among_a_data_frames_words_is_an_empty_cell():
    cells = Table.from_columns({"x": np.array(["a", np.nan, None, "nan"], object)}).column("x").cells()
    assert list(cells) == ["a", "", "", "nan"]
