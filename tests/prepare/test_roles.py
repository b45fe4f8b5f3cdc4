import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from mixmargin.prepare import Choice, Table, assign_roles
from mixmargin.prepare.roles import set_codes_apart

N = 200
RANDOM = np.random.default_rng(0)
MEASURED = RANDOM.normal(size=N)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("n", np.arange(N), "identifier"),
        ("n", RANDOM.permutation(N) + 1000, "identifier"),
        ("n", np.sort(RANDOM.choice(300, N, replace=False)), "identifier"),
        ("n", np.arange(N) * 10 + 5000, "identifier"),
        ("CustomerID", RANDOM.integers(0, 10**6, N), "identifier"),
        ("invoice no", RANDOM.choice(10**6, N, replace=False), "identifier"),
        ("n", [f"C{number:05}" for number in range(N)], "identifier"),
        ("store_id", RANDOM.integers(0, 9, N), "category"),
        ("velocity", np.sort(RANDOM.choice(30_000, N, replace=False)), "number"),
        ("paid", RANDOM.integers(0, 10**6, N), "number"),
        ("age", RANDOM.integers(18, 90, N), "number"),
        ("n", np.full(N, 3.5), "constant"),
        ("n", ["same"] * N, "constant"),
        ("n", [None] * N, "empty"),
        ("n", ["x", ""] * (N // 2), "category"),
        ("n", ["red", "green"] * 70 + [f"rare{number}" for number in range(60)], "category"),
        ("n", [f"remark number {number}" for number in range(N)], "text"),
        ("n", ["2024-01-31", "2024-02-01"] * (N // 2), "date"),
        ("n", ["31.01.2024", "1 Feb 2024"] * (N // 2), "date"),
        ("order date", RANDOM.integers(45_000, 45_400, N), "date"),
        ("customerid", RANDOM.integers(0, 10**6, N), "identifier"),
        ("InvoiceNo", RANDOM.integers(0, 10**6, N), "identifier"),
        ("Sample code number", np.r_[RANDOM.integers(0, 10**6, N - 9), [7] * 9], "identifier"),
        ("customers", RANDOM.integers(0, 10**6, N), "number"),
        ("n", 20240100 + RANDOM.integers(1, 29, N), "date"),
        ("revenue", RANDOM.integers(20_000_000, 20_900_000, N), "number"),
        ("created_at", RANDOM.integers(1_600_000_000, 1_700_000_000, N), "date"),
        ("time", RANDOM.integers(60, 4000, N), "number"),
        ("n", ["2024_01", "2024_02"] * (N // 2), "category"),
    ],
)
def test_a_column_is_recognised(name, values, role):
    assert assign_roles(Table.from_columns({name: values, "x": MEASURED}), Choice())[name] == role


def test_distinct_values_under_a_blank_first_heading_are_row_labels():
    table = Table.from_columns({"": RANDOM.choice(10**5, N, replace=False), "x": MEASURED})
    assert assign_roles(table, Choice()) == {"column1": "identifier", "x": "number"}


def test_the_users_choice_overrules_the_guesses():
    table = Table.from_columns({"id": np.arange(N), "Size": ["1", "2", "2", "5+"] * 50, "x": MEASURED})
    with pytest.raises(ValueError, match=r"'Size', row 4: '5\+' is not a number.*--categorical Size"):
        assign_roles(table, Choice())
    assert assign_roles(table, Choice(ignore=["size,X"])) == {
        "id": "identifier",
        "Size": "ignored",
        "x": "ignored",
    }
    chosen = assign_roles(table, Choice(columns=["ID"], categorical=["2"]))
    assert chosen == {"id": "number", "Size": "category", "x": "ignored"}
    assert assign_roles(table, Choice(columns=[1], categorical=[-2])) == chosen
    with pytest.raises(ValueError, match="no column 'y'; its columns are id, Size, x"):
        assign_roles(table, Choice(ignore=["y"]))


def test_codes_are_set_apart_unless_they_are_most_of_the_table():
    codes = {name: RANDOM.integers(1, 4, N) for name in "ab"}
    few = Table.from_columns({"a": codes["a"], "x": MEASURED})
    most = Table.from_columns(codes | {"x": MEASURED})
    assert list(set_codes_apart(few, assign_roles(few, Choice())).values()) == ["category", "number"]
    assert set(set_codes_apart(most, assign_roles(most, Choice())).values()) == {"number"}


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["Yes", "Yes", "yes ", "YES.", "no", "no", "No", "No", "no"], ("Yes", "no")),
        (["1", "1", "1.0", "10", "2"], ("1", "2", "10")),
        (["AA", "Aa", "aa"] * 3, ("AA", "Aa", "aa")),
        (["M", "M", "M", "m", "F"], ("F", "M")),
        (["+", "-", "none", "NA", ""], ("+", "-", "none")),
        (["é", "e\u0301"], ("é",)),
    ],
)
def test_spellings_of_one_label_merge_and_different_labels_do_not(cells, levels):
    assert Table.from_columns({"c": cells}).column("c").labels.levels == levels


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, pl.DataFrame, pa.table, lambda d: pd.DataFrame(d).convert_dtypes()]
)
def test_a_data_frame_keeps_its_gaps(frame):
    table = Table.from_columns(frame({"x": [1, None, 3], "c": ["a", "b", None]}))
    np.testing.assert_array_equal(table.column("x").numbers, [1, np.nan, 3])
    assert table.column("c").labels.codes.tolist() == [0, 1, -1]


def test_what_is_no_table_is_named():
    with pytest.raises(ValueError, match="dense 2-D array, which this csr_matrix is not"):
        Table.from_columns(sparse.csr_matrix(np.eye(3)))
