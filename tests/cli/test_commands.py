import html
import io
import json
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import make_blobs

from mixmargin import workflows
from mixmargin.cli import main

COMMANDS = ("demo", "cluster", "outliers", "image", "classify", "predict", "inspect")
X, GROUPS = make_blobs([60, 40], centers=[[0, 0], [9, 9]], random_state=0)
TABLE = pd.DataFrame(
    {"id": range(100), "x": X[:, 0], "y": X[:, 1], "kind": np.array(["low", "high"])[GROUPS]}
)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line in a folder that holds t.csv, and return its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False)

    def run(line):
        return main(shlex.split(line)), *capsys.readouterr()

    return run


def files():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_has_an_example(run, command):
    status, out, _ = run(f"{command} --help")
    assert (status, f"Example: mixmargin {command}" in out) == (0, True)


def test_help_waits_for_no_heavy_library():
    code = "import sys, mixmargin.cli as c; c.main(['classify', '--help']); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "typer" in loaded
    assert not {"numpy", "sklearn", "numba", "matplotlib", "pyarrow"} & set(loaded)


def test_cluster_prints_sizes_and_decisions_and_writes_only_when_asked(run):
    status, out, err = run("cluster t.csv")
    assert (status, err, files()) == (0, "", ["t.csv"])
    assert out.startswith("The 100 rows fall into 2 clusters. The largest holds 60.0%")
    assert re.search(r"Left out as identifiers.*: id\.", out)
    run("cluster t.csv --k 2 --output out.csv")
    written = pd.read_csv("out.csv")
    assert list(written) == [*TABLE, "cluster", "probability"]
    assert sorted(written.groupby(["kind", "cluster"]).size()) == [40, 60]


def test_a_model_goes_from_classify_through_inspect_to_predict(run):
    status, out, _ = run("classify t.csv --target kind --model m.mm")
    assert status == 0
    assert out.startswith("Held-out accuracy 100.0%")
    assert re.search(r"Certificate: primal \S+ dual \S+ gap", out)
    facts = json.loads(run("inspect m.mm --json")[1])
    assert (facts["estimator"], facts["converged"], facts["columns"]) == ("SVC", True, ["x", "y"])
    assert "on the 100 rows of t.csv" in run("inspect m.mm")[1]
    Path("new.csv").write_text("Y;note;X\n9,5;a;8,5\n0,5;b;-1\n")
    assert run("predict m.mm new.csv --output out.csv")[0] == 0
    assert Path("out.csv").read_text() == "Y;note;X;prediction\n9,5;a;8,5;high\n0,5;b;-1;low\n"


def test_a_table_can_be_piped_through(run, monkeypatch):
    source = io.BufferedReader(io.BytesIO(Path("t.csv").read_bytes()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(source))
    _, out, err = run("outliers - --rate 0.05 --output - --json")
    assert pd.read_csv(io.StringIO(out))["outlier"].sum() == json.loads(err)["flagged"] == 5


def test_the_command_in_a_report_reproduces_it(run):
    run("cluster t.csv --ignore y --seed 3 --report 'my report.html'")
    page = Path("my report.html").read_text(encoding="utf-8")
    Path("my report.html").unlink()
    run(html.unescape(re.search("<code>mixmargin (.*)</code>", page)[1]))
    assert Path("my report.html").read_text(encoding="utf-8") == page


def test_image_writes_its_palette(run):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)).save("in.jpg")
    facts = json.loads(run("image in.jpg --k 4 --mode quantize --output out.png --report r.html --json")[1])
    with Image.open("out.png") as written:
        assert {f"#{bytes(colour).hex()}" for _, colour in written.convert("RGB").getcolors()} == set(
            facts["colours"]
        )
    assert len(facts["colours"]) == 4


def test_the_demo_ends_with_reports_to_open(run, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    status, out, err = run("demo")
    assert (status, err) == (0, "")
    assert [line.strip() for line in out.splitlines()[-2:]] == [
        p.as_uri() for p in sorted(tmp_path.glob("*/*.html"))
    ]
    assert float(re.search(r"Held-out accuracy ([\d.]+)%", out)[1]) > 96


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cluster absent.csv", "absent.csv: No such file"),
        ("cluster t.csv --k 0", "--k"),
        ("cluster t.csv --kk 2", "--kk"),
        ("cluster t.csv --ignore z", "has no column 'z'; its columns are id, x, y, kind"),
        ("cluster t.csv --encoding klingon", "not a known text encoding"),
        ("cluster t.csv --output ./t.csv", "--output t.csv would replace an input"),
        ("cluster t.csv --report link.csv", "--report link.csv would replace an input"),
        ("cluster t.csv --output a --model a", "--model a would replace the file of --output"),
        ("cluster t.csv --output no/out.csv", "there is no folder no"),
        ("cluster t.csv --output out.parquet", "name the output .csv"),
        ("outliers t.csv --rate 5", "rate must be"),
        ("classify t.csv", "pass --target"),
        ("image t.csv", "t.csv is not a picture"),
        ("predict t.csv t.csv", "t.csv is not a model file"),
        ("inspect .", "Is a directory"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, line, message):
    Path("link.csv").symlink_to("t.csv")
    before = Path("t.csv").read_bytes()
    status, out, err = run(line)
    assert (status > 0, out, err.count("\n")) == (True, "", 1)
    assert err.startswith("mixmargin: error: ")
    assert message in err
    assert (files(), Path("t.csv").read_bytes()) == (["link.csv", "t.csv"], before)


@pytest.mark.parametrize(
    ("failure", "status", "lines"), [(KeyboardInterrupt, 130, 0), (KeyError("x\ny"), 1, 1)]
)
def test_an_interruption_or_a_fault_shows_no_traceback(run, monkeypatch, failure, status, lines):
    def fail(*_, **__):
        raise failure

    monkeypatch.setattr(workflows, "cluster", fail)
    found, _, err = run("cluster t.csv")
    assert (found, len(err.strip().splitlines())) == (status, lines)


def test_names_reach_the_terminal_as_text(run):
    TABLE.rename(columns={"x": "[red]\x1b[2Jx[/]"}).to_csv("t.csv", index=False)
    out = run("cluster t.csv --k 2")[1]
    assert r"[red]\x1b[2Jx[/]" in out
    assert "\x1b" not in out
