"""``cluster`` and ``predict`` on many files, with and without a scheduler."""

import json
import shlex
import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mixmargin as mm
from mixmargin.backends.dask import cluster
from mixmargin.cli import main
from mixmargin.workflows import census
from tests.dask.layouts import groups

X, GROUPS = groups()
TABLE = pd.DataFrame(np.exp((X - 1000) / 2 + 3 * GROUPS[:, None]).round(4), columns=["a", "b", "c"])
TABLE.insert(0, "n", range(len(X)))
TABLE.loc[::7, "b"] = np.nan
TABLE.loc[100, ["a", "b", "c"]] = np.nan
TABLE.loc[2500, "a"] = 1e140


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line beside t.csv and the same rows, sorted by group, in the folder parts."""
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False)
    Path("parts").mkdir()
    TABLE[:1200].to_csv("parts/1.csv", index=False)
    TABLE[:0].to_parquet("parts/2.parquet", index=False)
    TABLE[1200:2000].to_parquet("parts/3.parquet", index=False)
    TABLE[2000:].to_csv("parts/4.csv", index=False)

    def run(line):
        status, (out, err) = main(shlex.split(line)), capsys.readouterr()
        return json.loads(out) if status == 0 else err

    return run


def test_a_small_folder_is_clustered_as_one_file_is(run):
    TABLE[2000:].to_csv("parts/4.csv", index=False, sep=";", decimal=",")
    alone = run("cluster t.csv --log --k 3 --json --model alone.mm")
    ours = run("cluster parts --log --k 3 --json --model ours.mm --report r.html")
    assert ours["clusters"] == alone["clusters"]
    assert (ours["rows"], ours["columns"], ours["bic"]) == (
        3000,
        alone["columns"],
        pytest.approx(alone["bic"]),
    )
    assert mm.load("ours.mm").preparation.encoders == mm.load("alone.mm").preparation.encoders
    assert "a in row 502 of 4.csv" in Path("r.html").read_text()


def test_a_cluster_fits_all_the_rows_from_a_sample_and_writes_their_answers(run, shared_client, monkeypatch):
    monkeypatch.setattr(census, "SAMPLE_ROWS", 400)
    remote = f"--json --scheduler {shared_client.scheduler.address}"
    alone = run("cluster t.csv --log --k 3 --json --model alone.mm")
    ours = run(f"cluster parts --log --k 3 --model ours.mm --output out {remote}")
    assert (ours["rows"], ours["columns"]) == (3000, alone["columns"])
    assert [one["size"] for one in ours["clusters"]] == [one["size"] for one in alone["clusters"]]
    model, expected = mm.load("ours.mm"), mm.load("alone.mm")
    assert model.preparation.encoders == expected.preparation.encoders
    assert model.estimator.n_samples_seen_ == 2998
    assert_allclose(model.estimator.means_, expected.estimator.means_, atol=1e-4)

    here = run("predict ours.mm t.csv --json --output here.csv")
    there = run(f"predict ours.mm parts --output there.csv {remote}")
    assert json.dumps(there) == json.dumps(here).replace("t.csv", "parts")
    assert Path("there.csv").read_text() == Path("here.csv").read_text()
    written = pd.concat([pd.read_csv(f"out/{name}.csv") for name in (1, 3, 4)], ignore_index=True)
    pd.testing.assert_frame_equal(written, pd.read_csv("here.csv"))


def test_a_bad_cell_outside_the_sample_is_named_with_its_file(run, monkeypatch):
    monkeypatch.setattr(census, "SAMPLE_ROWS", 100)
    with open("parts/4.csv", "a") as file:
        file.write("3000,1,oops,3\n")
    assert "4.csv: column 'b', row 1002: 'oops' is not a number" in run("cluster parts --log --k 1")
    assert "--drop-duplicates needs all the rows" in run("cluster parts --drop-duplicates")


def test_an_address_without_a_scheduler_is_one_line(run, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        error = run(f"cluster parts --scheduler tcp://127.0.0.1:{unused.getsockname()[1]}")
    assert error.startswith("mixmargin: error: no Dask scheduler answers at tcp://127.0.0.1")
    assert error.count("\n") == 1
