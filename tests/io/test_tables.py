"""A table gives the same columns however it was saved, or an error that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mixmargin.io import ReadOptions, delimited, read_batches, read_table, tables
from mixmargin.prepare import Choice, assign_roles

CLEAN = """city,height,weight
Zürich,1.72,1234.5
Bonn,1.8,2200
Rome,1.65,987.25
Bonn,,-12
Rome,1.91,1500.75
"""
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SPACED = CLEAN.replace(",,", ",NA,").replace(",", " ")
CITIES = ["Zürich", "Bonn", "Rome", "Bonn", "Rome"]
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        table = read_table(tmp_path / name, ReadOptions(**options))
        assign_roles(table, Choice())
        return table

    return read


def assert_clean(table, names=("city", "height", "weight")):
    city, height, weight = map(table.column, names)
    assert [city.labels.levels[code] for code in city.labels.codes] == CITIES
    np.testing.assert_array_equal(height.numbers, [1.72, 1.8, 1.65, np.nan, 1.91])
    np.testing.assert_array_equal(weight.numbers, [1234.5, 2200, 987.25, -12, 1500.75])


SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no final line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": SPACED.replace(" ", "  "),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234").replace("2200", "2.200"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("2200", '"2,200"'),
    "thousands spaces": EUROPEAN.replace("1234", "1\u00a0234"),
    "currency and brackets": CLEAN.replace("2200", "$2200").replace("-12", "($12)"),
    "typographic minus": CLEAN.replace("-12", "\u221212"),
    "blank rows": "\n" + CLEAN.replace("\nRome", "\n\n , ,\n   \nRome") + "\n,,\n",
    "title": "Survey of 2024\n\n" + CLEAN,
    "title with commas": "Survey, spring, 2024 edition\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "export details": "Year:,2024,\nSource:,field work,\n" + CLEAN,
    "comments": "# a, b\n# c\n" + CLEAN,
    "a comment as wide as the table": "# by us, today, version 1\n# height: m, weight: g\n" + CLEAN,
    "NumPy's header": "# Survey of the spring of 2024\n# " + SPACED,
    "R's write.table": '"city" "height" "weight"\n'
    + "".join(
        re.sub(r"^\w+", rf'"{n}" "\g<0>"', row) + "\n" for n, row in enumerate(SPACED.splitlines()[1:])
    ),
    "separator line": "sep=;\n" + EUROPEAN,
    "rule under the header": HEADER + "\n,-,---\n" + BODY,
    "group names": "Place,Body,\n" + CLEAN,
    "spaces around cells": CLEAN.replace(",", " , "),
    "spaces around quotes": CLEAN.replace("Bonn,", '"Bonn" ,').replace(",1.8", ', "1.8"'),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "separator after each row": CLEAN.replace("\n", ",\n"),
    "separator after data rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "R's row names": HEADER + "\n" + "".join(f"r{n},{row}\n" for n, row in enumerate(BODY.splitlines())),
    "capital names": HEADER.upper() + "\n" + BODY,
    "label in capitals": CLEAN.replace("Bonn,,", "BONN,,"),
    "NUL padding": CLEAN.replace("Zürich", "Zürich\0\0"),
} | {
    f"gap as {gap}": CLEAN.replace(",,", f",{gap},")
    for gap in ("NA", "n/a", "NULL", "?", "-", "#N/A", " nan")
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_gives_the_clean_columns(read, spelling):
    assert_clean(read(SPELLINGS[spelling]))


@pytest.mark.parametrize(
    "content", [BODY, "Survey\n\n" + BODY, "# spring, 2024\n" + BODY, EUROPEAN.split("\n", 1)[1]]
)
def test_a_file_without_a_header_keeps_its_first_row(read, content):
    table = read(content)
    assert_clean(table, names=("column1", "2", "-1"))
    assert any("No header" in note for note in table.notes)


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("0,1,2\n3.5,4,5\n1,2,3.5\n", ["0", "1", "2"]),
        ("land,2019,2020\nChad,4,5\nPeru,2,3\n", ["land", "2019", "2020"]),
        ("kind,400,410\na,4,5\nb,2,3\na,1,1\nb,0,2\n", ["kind", "400", "410"]),
        ("label,text\nham,hello there\nspam,win now\nham,see you\n", ["label", "text"]),
        ("ham,hello there\nspam,win now\nham,see you\n", ["column1", "column2"]),
        ("a,y\na,p\nb,q\na,q\nb,p\n", ["a", "y"]),
        ("HAM,hello there\nspam,win now\nham,see you\n", ["column1", "column2"]),
        ("1,2\n3,4\n5,7\n", ["column1", "column2"]),
        ("x,x,\n1,2,3\n3,4,5\n", ["x", "x_2", "column3"]),
        ("#,name,x\n1,a,2.5\n2,b,3\n", ["#", "name", "x"]),
        ("# of rooms,x\nNA,NA\n1,2.5\n2,3\n", ["# of rooms", "x"]),
        ("# of rooms,x\n1,2.5,\n2,3,\n", ["# of rooms", "x", "column3"]),
        ("# from a, b, c\nland,2001,2002\nx,1.5,2\ny,2.5,3\n", ["land", "2001", "2002"]),
        ("# x y\n1.5 2\n2.5 3\n", ["x", "y"]),
        ("# lengths\n1.5,2\n2.5,3\n", ["column1", "column2"]),
        ("Heights\nx\n1\n2\n", ["x"]),
    ],
)
def test_the_header_is_told_from_data(read, content, names):
    assert read(content).names == names


def test_a_lone_row_of_words_and_numbers_names_the_option_that_keeps_it(read):
    with pytest.raises(ValueError, match="no rows of data; pass --no-header"):
        read("25,private,clerk\n")
    assert read("25,private,clerk\n", header=False).column("1").numbers.tolist() == [25]


def test_a_few_numbers_that_add_up_are_no_totals_row(read):
    assert read("x\n0\n1\n2\n3\n").column("x").numbers.tolist() == [0, 1, 2, 3]


def test_a_single_column_may_have_decimal_commas(read):
    assert read("x\n1,5\n2,25\n3\n").column("x").numbers.tolist() == [1.5, 2.25, 3]


def test_quotation_marks_in_plain_tab_separated_text_swallow_no_row(read):
    texts = ['"Hello" she said', '"never closed', "plain", 'a 5" disk']
    table = read("".join(f"ham\t{text}\n" for text in texts), "t.tsv")
    assert list(table.column("2").cells()) == texts


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (
            CLEAN + "Total,7.08,5910.5\n",
            "row 7 looks like a totals row; pass --skip-last 1",
            {"skip_last": 1},
        ),
        (CLEAN + ",7.08,5910.5\n\n", "row 7 looks like a totals row", {"skip_last": 1}),
        (CLEAN + "\nSource: us\n", "row 8: 1 cell where the table has 3.*--skip-last", {"skip_last": 1}),
        (CLEAN.encode("cp1252"), "not UTF-8 text.*--encoding cp1252", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "not UTF-8 text.*--encoding utf-16", {"encoding": "utf-16"}),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(read, content, message, options):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert_clean(read(content, **options))


@pytest.mark.parametrize(
    ("content", "point", "comma"),
    [
        ('a,b\n7,x\n"1,234",y\n', 1234, 1.234),
        ("a;b\n7;x\n1.234;y\n", 1.234, 1234),
        ("a;b\n7;2.5\n1,234;3.5\n", 1234, 1.234),
        ("a\tb\n7\t2.5\n1,234\t3.5\n", 1234, 1.234),
    ],
)
def test_a_number_with_two_readings_is_never_guessed(read, content, point, comma):
    with pytest.raises(ValueError, match=r"column 'a', row 3: .* could be 1.234 or 1234; pass --decimal"):
        read(content)
    assert read(content, decimal=".").column("a").numbers.tolist() == [7, point]
    assert read(content.replace(".5", ""), decimal=",").column("a").numbers.tolist() == [7, comma]


def test_a_decimal_point_in_one_column_settles_the_commas_of_another(read):
    table = read('pay,years\n"55,000",2.5\n"61,250",3\n950,1\n')
    assert table.column("pay").numbers.tolist() == [55_000, 61_250, 950]


def test_rows_that_only_look_like_comments_are_kept(read):
    assert read("# 1,2.5\n# 2,3.5\nother,4\n").column("2").numbers.tolist() == [2.5, 3.5, 4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\n" + CLEAN.replace("1.65", "n/a?"), r"column 'height', row 6: 'n/a\?' is not a number"),
        (CLEAN.replace("1.72", "#DIV/0!"), "column 'height', row 2: '#DIV/0!' .* --ignore height"),
        (CLEAN.replace("1.72", "inf"), "column 'height', row 2: 'inf' is infinite"),
        (HEADER + "\nname,m,kg\n" + BODY, "column 'height', row 2: 'm' is not a number"),
        (CLEAN.replace("1.65,", "1,65,"), "row 4: 4 cells where the table has 3"),
        (CLEAN.replace("Rome,1.65", '"Rome,1.65'), "row 4: .* quotation mark that is not closed"),
        ("", "t.csv has no rows of data"),
        (HEADER + "\n", "t.csv has no rows of data"),
    ],
)
def test_a_broken_file_is_refused_with_the_place(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
def test_compressed_files_are_read_and_truncated_ones_refused(read, suffix, module):
    packed = module.compress(CLEAN.encode())
    assert_clean(read(packed, f"t.csv.{suffix}"))
    with pytest.raises(ValueError, match=f"t.csv.{suffix} is damaged"):
        read(packed[:-12], f"t.csv.{suffix}")


def test_a_zip_of_one_table_is_read(read):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("t.csv", CLEAN)
    assert_clean(read(packed.getvalue(), "t.zip"))


def test_parquet_keeps_gaps_and_long_integers_in_any_batch_size(tmp_path, read):
    frame = pl.read_csv(CLEAN.encode()).with_columns(pl.Series('o"d', [2**60 + 1, None, 3, 4, 5]))
    frame.write_parquet(path := tmp_path / "t[1].parquet")
    assert_clean(read_table(path))
    assert_clean(read(gzip.compress(path.read_bytes()), "t.parquet.gz"))
    cells = [list(batch.column('o"d').cells()) for batch in read_batches(path, batch_cells=8)]
    assert cells == [[str(2**60 + 1), ""], ["3", "4"], ["5"]]
    with pytest.raises(ValueError, match=r"cut\.parquet is not a readable Parquet file"):
        read(path.read_bytes()[:-20], "cut.parquet")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_libsvm_text_keeps_the_files_feature_numbers(read, end):
    table = read(end.join(["+1 1:0.5 3:2", "-1 2:1 # remark", "", "-1"]), "t.txt")
    assert list(table.column("label").cells()) == ["1", "-1", "-1"]
    assert [table.column(name).numbers.tolist() for name in "139"] == [[0.5, 0, 0], [2, 0, 0], [0, 0, 0]]
    with pytest.raises(ValueError, match=r"t.txt, line 3: '1 2:x' is not LIBSVM text"):
        read("1 1:1\n1 1:2\n1 2:x\n", "t.txt")


CELLS = st.sampled_from(["a", "b c", 'say "x"', "x,y", "two\nlines", " pad ", "", "é", "1_000", "#1"])
NUMBERS = st.floats(-1e9, 1e9) | st.integers(-99, 99) | st.just(np.nan)


@given(rows=st.lists(st.tuples(NUMBERS, CELLS, st.booleans()), min_size=8, max_size=20), bulk=st.booleans())
def test_either_way_of_splitting_returns_what_was_written(tmp_path_factory, rows, bulk):
    path = tmp_path_factory.mktemp("bulk") / "t.csv"
    numbers = []
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerow(["x", "text", "y"])
        for number, text, after_blank in rows:
            file.write(",,\r\n" * after_blank)
            csv.writer(file).writerow(["NA" if np.isnan(number) else number, text, 0.5])
            numbers.append((numbers[-1] if numbers else 1) + 1 + after_blank)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "_HEAD_LINES", 12)
        if not bulk:
            patch.setattr(delimited, "_at_once", lambda *_: None)
        batches = list(read_batches(path, ReadOptions(skip_last=0), batch_cells=12))
    assert [number for batch in batches for number in batch.rows] == numbers
    assert [cell for batch in batches for cell in batch.column("text").cells()] == [row[1] for row in rows]
    values = np.concatenate([batch.column("x").numbers for batch in batches])
    np.testing.assert_array_equal(values, [row[0] for row in rows])


@given(st.text('ab1.,;\t" \n\r:-\0', max_size=60))
def test_any_text_gives_a_table_or_a_clear_error(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("any") / "t.csv"
    path.write_bytes(text.encode())
    try:
        table = read_table(path)
        assign_roles(table, Choice())
        lengths = {len(list(column.cells())) for column in table.columns}
    except ValueError as error:
        message = str(error)
    else:
        assert lengths == {len(table)}
        return
    assert message.startswith(("t.csv", "column "))


def outcome(path):
    try:
        table = read_table(path, ReadOptions(separator=",", header=True, skip=0, skip_last=0))
    except ValueError as error:
        return str(error)
    return table.rows.tolist(), [list(column.cells()) for column in table.columns]


PIECES = st.sampled_from(
    ["a", "1", '"', '""', '"a"', '"\n"', " ", "\u2003", "\ufeff", "\\", "\r", "\x1c", ","]
)
LINE = st.lists(st.lists(PIECES, max_size=2).map("".join), min_size=2, max_size=2).map(",".join) | st.just("")


@settings(max_examples=300)
@given(st.lists(LINE, max_size=4), st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from([1, 100]))
def test_arrow_gives_the_rows_or_the_error_that_pythons_csv_gives(tmp_path_factory, lines, end, stretch):
    path = tmp_path_factory.getbasetemp() / "either.csv"
    path.write_bytes(end.join(["x,y", "1,2", "3,4", *lines]).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "_HEAD_LINES", 3)
        patch.setattr(tables, "_STRETCH_CHARACTERS", stretch)
        quickly = outcome(path)
        patch.setattr(delimited, "_at_once", lambda *_: None)
        assert quickly == outcome(path)


def test_parquet_columns_of_any_type_become_cells(tmp_path):
    columns = {
        "when": ([datetime(2024, 1, 31, 12, 30), None], "2024-01-31 12:30:00"),
        "day": ([date(2024, 1, 31), None], "2024-01-31"),
        "price": ([Decimal("1.50"), None], "1.50"),
        "paid": ([True, None], "true"),
        "kind": (pl.Series(["a", None], dtype=pl.Categorical), "a"),
        "tenth": (pl.Series([0.1, None], dtype=pl.Float32), "0.1"),
        "tags": ([[1, 2], None], "[1, 2]"),
        "nothing": ([None, None], ""),
    }
    pl.DataFrame({name: values for name, (values, _) in columns.items()}).write_parquet(
        tmp_path / "t.parquet"
    )
    found = {column.name: list(column.cells()) for column in read_table(tmp_path / "t.parquet").columns}
    assert found == {name: [cell, ""] for name, (_, cell) in columns.items()}


def test_the_row_labels_that_pandas_saves_in_parquet_are_no_measurement(read):
    rows = pd.DataFrame({"x": np.sqrt(np.arange(900))}).sample(30, random_state=0)
    roles = assign_roles(read(rows.to_parquet(), "t.parquet"), Choice())
    assert roles == {"x": "number", "__index_level_0__": "identifier"}


@pytest.mark.parametrize(
    "content", [pd.DataFrame({"x": [1, 2]}).to_parquet(), "1 1:2\n0 1:3\n"], ids=["Parquet", "LIBSVM"]
)
def test_rows_are_never_kept_against_the_users_word(read, content):
    with pytest.raises(ValueError, match=r"--skip-last apply to CSV and the like, which t\.data is not"):
        read(content, "t.data", skip_last=1)


@pytest.mark.parametrize("top", ["# of rooms,x\nstudio,3.5\n", "#,x\n1,tbd\n", "# of rooms,x\ncount,USD\n"])
def test_a_word_under_a_header_that_looks_like_a_comment_is_named_and_no_row_is_lost(read, top):
    with pytest.raises(ValueError, match=r"row 2: '\w+' is not a number"):
        read(top + "2,2.5\n3,3\n5,4\n")
