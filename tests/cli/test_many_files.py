"""``predict`` on folders and patterns, which needs no Dask; and ``--device``."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

from mixmargin.cli import main

X, GROUPS = make_blobs([70, 50], centers=[[0, 0], [9, 9]], random_state=0)
TABLE = pd.DataFrame(
    {"x": X[:, 0].round(3), "y": X[:, 1].round(3), "kind": np.array(["low", "high"])[GROUPS]}
)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line beside m.mm, a model of t.csv, and the same rows in the folder parts."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        return main(shlex.split(line)), *capsys.readouterr()

    TABLE.to_csv("t.csv", index=False)
    assert run("classify t.csv --target kind --kernel linear --model m.mm")[0] == 0
    Path("parts/year=2").mkdir(parents=True)
    TABLE[:0].to_csv("parts/part.1.csv", index=False)
    TABLE[:30].to_csv("parts/part.2.csv.gz", index=False)
    reordered = TABLE[30:80][["kind", "y", "x"]].to_csv(index=False, sep="\t", lineterminator="\n")
    Path("parts/part.10.tsv").write_text(reordered.replace("\n", "\t\n"))
    TABLE[80:].to_parquet("parts/year=2/part.0.parquet", index=False)
    for name in ("_SUCCESS", ".part.2.csv.crc", "notes.txt"):
        Path("parts", name).write_text("not a table")
    return run


def test_a_folder_gives_what_its_rows_give_in_one_file(run):
    alone = run("predict m.mm t.csv --output alone.csv --json")[1]
    status, out, _ = run("predict m.mm parts --output joined.csv --json")
    assert (status, out) == (0, alone.replace("t.csv", "parts"))
    assert Path("joined.csv").read_text() == Path("alone.csv").read_text()
    assert "Passed over, as neither CSV, TSV nor Parquet: notes.txt." in run("predict m.mm parts")[1]


def test_an_output_folder_gets_a_table_for_each_file_that_has_rows(run):
    assert run("predict m.mm parts --output out")[0] == 0
    names = ["part.2.csv", "part.10.csv", "year=2/part.0.csv"]
    assert {path.relative_to("out").as_posix() for path in Path("out").rglob("*.csv")} == set(names)
    written = pd.concat([pd.read_csv(f"out/{name}") for name in names], ignore_index=True)
    pd.testing.assert_frame_equal(written, TABLE.assign(prediction=TABLE["kind"]))


@pytest.mark.parametrize(
    ("source", "n_rows"),
    [("'parts/part.*'", 80), ("'parts/**/*.parquet'", 40), ("t.csv parts/part.10.tsv ./t.csv", 170)],
)
def test_patterns_and_lists_name_each_file_once(run, source, n_rows):
    assert json.loads(run(f"predict m.mm {source} --json")[1])["rows"] == n_rows


@pytest.mark.parametrize(
    ("extra", "line", "words"),
    [
        ("x,y,kind\n1,2,low\n3,oops,low\n", "parts", "z.csv: column 'y', row 3: 'oops' is not a number"),
        ("x,y\n1,2\n", "parts", "z.csv has the columns x, y, but the first file has x, y, kind"),
        ("x;y;kind\n1,5;2,5;low\n", "parts --output o.csv", "z.csv: its decimal mark is not the first"),
        ("", "parts --output parts/part.10.tsv", "would replace an input"),
        ("", "parts --output parts", "is a folder that is not empty"),
        ("", "'parts/*.xls'", "no file matches parts/*.xls"),
        ("", "t.csv -", "standard input cannot be read with other files"),
        ("", "t.csv absent.csv", "absent.csv: No such file"),
        ("", "parts --device cuda --scheduler ADDRESS", "--device cuda does not work with Dask"),
    ],
)
def test_a_fault_in_one_of_many_files_is_named_and_nothing_is_written(run, extra, line, words):
    Path("parts/z.csv").write_text(extra)
    status, out, err = run(f"predict m.mm {line}")
    assert (status, out, err.count("\n"), Path("o.csv").exists()) == (1, "", 1, False)
    assert words in err


def test_without_the_extras_the_package_works_and_their_options_say_what_to_install(run):
    lines = ["predict m.mm parts", "cluster parts", "predict m.mm t.csv --device cuda"]
    lines += [f"{command} absent --device cuda" for command in ("cluster", "classify", "outliers", "image")]
    code = (
        "from importlib.machinery import PathFinder\n"
        "find, absent = PathFinder.find_spec, ('dask', 'distributed', 'torch')\n"
        "PathFinder.find_spec = lambda name, *a: None if name in absent else find(name, *a)\n"
        f"from mixmargin.cli import main; print([main(line.split()) for line in {lines}])"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    first, *others = done.stderr.splitlines()
    assert done.stdout.endswith("[0, 1, 1, 1, 1, 1, 1]\n")
    assert 'pip install ".[dask]"' in first
    assert len(others) == 5
    assert all("--device cuda needs torch" in line and ".[gpu]" in line for line in others)
