import io
import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mixmargin.cli import main

THREE = "a,b,y\n0,1,-\n-1,3,+\n1,3,+\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text(THREE)
    return lambda line: (main(["explain", *shlex.split(line)]), *capsys.readouterr())


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("em --points 0,1,2,3 --means 0.5,2.5 --variances 1,1", ["0.9526", "0.7311", "0.7056", "0.6189"]),
        ("svm t.csv --target y --hard", ["alpha1 = 1/2", "alpha2 = 1/4", "alpha3 = 1/4"]),
        (
            "svm t.csv --target y --hard --bias-column",
            ["alpha1 = 7/2", "alpha2 = 3/4", "alpha3 = 3/4", "differs"],
        ),
        (
            "svm --points '(1,1) (-1,-1) (1,-1) (-1,1)' --labels +,+,-,- --kernel '(1 + x.z)^2'",
            ["1/8", "= x1*x2"],
        ),
        ("svm --points '0,0 1,1 0,1 1,0' --labels a,a,b,b", ["not separable", "(1/2, 1/2)"]),
        ("svm --points 2,0 --labels 1,-1 -C 1/4 --query 3,0.5", ["-1 <= b <= 0", "f(3) =", "f(0.5) ="]),
        ("svm t.csv --alpha 1,1,1 --format markdown", ["## 1. The points", "BROKEN"]),
        ("kmeans t.csv --ignore y --centres '0,0;0,4' --digits 2", ["(0.00, 3.00)"]),
        ("em t.csv --columns a,b --means '0,1;0,3' --covariances '2,1,1,2;1,0,0,1'", ["[[2, 1], [1, 2]]"]),
        ("line --points 2,1 -w 3,4 -b -5", ["3 * 2 + 4 * 1 - 5"]),
        ("line t.csv --target y -w 0,1 -b -2 -w 0,0.5 -b -1", ["= 1/4 = 0.25"]),
        ("kernel --kernel rbf --sigma 1 -x 1 -z 2 --terms 2,5", ["0.6065", "0.2463", "0.5746"]),
        ("kernel --kernel poly --degree 3 --dimensions 1000", ["167,668,501"]),
        ("kernel --gram '1,2;2,1' --probe 1,-1", ["= -2", "Not a valid kernel"]),
        ("", ["kmeans", "em", "svm", "line", "kernel"]),
    ],
)
def test_the_working_is_printed_in_order(run, line, shown):
    status, out, err = run(line)
    assert (status, err) == (0, "")
    for expected in shown:
        assert expected in out
        out = out.partition(expected)[2]


@pytest.mark.parametrize(
    "table",
    [
        "0,1,-\n-1,3,+\n1,3,+\n",
        "a;b;y\n0,0;1,0;no\n-1,0;3,0;yes\n1,0;3,0;yes\n",
        "a,b,y\n0,2/2,0\n-1,6/2,1\n1,3,1\n",
    ],
)
def test_json_holds_the_values_of_a_table_on_standard_input(run, monkeypatch, table):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(table.encode()))))
    values = json.loads(run("svm - --json")[1])
    assert (values["w"], values["exact"]["alpha"]) == ([0, 1], ["1/2", "1/4", "1/4"])


def test_files_are_written_as_their_names_end(run):
    assert run("svm t.csv --output s.tex --plot s.svg --picture hulls") == (0, "", "")
    assert Path("s.tex").read_text().startswith(r"\documentclass")
    assert "convex hulls" in Path("s.svg").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("svm big.csv --target y", "more than 30 rows, which is the limit"),
        ("svm t.csv --output t.csv", "would replace an input"),
        ("svm t.csv --output s.docx", "end the name in"),
        ("svm t.csv --plot s.png --picture nothing", "this solution has boundary, hulls"),
        ("svm t.csv --target z", "no column 'z'"),
        ("svm --points 0,1", "give the classes"),
        ("kmeans t.csv -k 2", "--ignore"),
        ("em --points 0,1,x --means 0", "holds 'x'"),
        ("em --means 0", "give the points"),
        ("line -w 1,1 -b 1 -b 2", "one -w and one -b"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(run, line, message):
    Path("big.csv").write_text("a,y\n" + "1,0\n2,1\n" * 20_000)
    status, out, err = run(line)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert sorted(path.name for path in Path().iterdir()) == ["big.csv", "t.csv"]
    assert Path("t.csv").read_text() == THREE


def test_a_wide_table_of_too_many_rows_is_refused_and_not_cut_short(run):
    pd.DataFrame(np.arange(40 * 600).reshape(40, 600)).add_prefix("x").to_parquet("t.parquet")
    status, _, err = run("kmeans t.parquet --columns x0 -k 2")
    assert (status, "more than 30 rows" in err) == (1, True)


@pytest.mark.parametrize(("formula", "value"), [("(x·z)²·2", 50), ("2·3·x · z", 30), ("x1·z1", 3)])
def test_a_raised_dot_is_a_product_and_never_a_decimal_point(run, formula, value):
    assert json.loads(run(f"kernel --kernel '{formula}' -x 1,2 -z 3,1 --json")[1])["value"] == value


def test_a_formula_may_be_pasted_from_a_book(run):
    formula = "(1 + x\N{DOT OPERATOR}z)² \N{MINUS SIGN} ‖x \N{MINUS SIGN} z‖²"
    assert json.loads(run(f"kernel --kernel '{formula}' -x 1,2 -z 3,1 --json")[1])["value"] == 36 - 5
