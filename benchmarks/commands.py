"""Whole commands, from the start of the process to the written file, against scripts on scikit-learn."""

import compileall
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_sample_image, make_blobs, make_classification

import mixmargin
from benchmarks.harness import OURS, Bench, at_least, at_most, close, time_job
from mixmargin.io import read_batches, read_table, write_table

PEER = "pandas and scikit-learn"

START = """
import numpy as np
from {module} import {name}
y = np.arange(200) % 3
X = np.random.default_rng(0).normal(size=(200, 4)) + 8 * np.eye(3, 4)[y]
print({name}({size}).fit(X, y).score(X, y))
"""
CLUSTER = """
import pandas as pd
from sklearn.mixture import GaussianMixture
table = pd.read_csv("in.csv")
fits = [GaussianMixture(k, covariance_type=shape, random_state=0).fit(table)
        for k in range(1, 10) for shape in ("full", "tied", "diag")]
best = min(fits, key=lambda fit: fit.bic(table))
table.assign(cluster=best.predict(table), probability=best.predict_proba(table).max(1)).to_csv("out.csv")
print(best.bic(table))
"""
CLASSIFY = """
import joblib, pandas as pd
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
X = pd.read_csv("in.csv"); y = X.pop("y")
X_fit, X_test, y_fit, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
grid = {"svc__C": [0.25, 1, 4, 16, 64], "svc__gamma": [4.0**p / X.shape[1] for p in (-2, -1, 0, 1)]}
search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, n_jobs=-1).fit(X_fit, y_fit)
print(search.score(X_test, y_test))
joblib.dump(search.best_estimator_.fit(X, y), "model.joblib")
"""
PREDICT = """
import joblib, pandas as pd
table, model = pd.read_csv("new.csv"), joblib.load("model.joblib")
table.assign(prediction=model.predict(table[model.feature_names_in_])).to_csv("out.csv", index=False)
"""
QUANTIZE = """
import numpy as np
from PIL import Image
from sklearn.cluster import KMeans
photo = np.asarray(Image.open("in.jpg")); pixels = photo.reshape(-1, 3).astype(np.float32)
model = KMeans(6, random_state=0).fit(pixels[np.random.default_rng(0).integers(len(pixels), size=200_000)])
palette = model.cluster_centers_.round().astype(np.uint8)
Image.fromarray(palette[model.predict(pixels)].reshape(photo.shape)).save("peer.png")
"""


class Folder:
    """A working folder in which processes run."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)

    def python(self, *arguments: str) -> str:
        """Run Python, and return what it prints."""
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=self.path, check=True, stdout=subprocess.PIPE, text=True).stdout

    def mixmargin(self, line: str) -> dict:
        """Run a command, and return its facts."""
        return json.loads(self.python("-m", "mixmargin", *line.split(), "--json"))

    def write(self, name: str, X: np.ndarray, **more: np.ndarray) -> None:
        """Write a table with four decimals."""
        pd.DataFrame(X.round(4)).add_prefix("x").assign(**more).to_csv(self.path / name, index=False)


def run(bench: Bench) -> None:
    """Time each command on generated files."""
    # pip does this for the peers, but not for an editable install.
    compileall.compile_dir(Path(mixmargin.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as path:
        folder = Folder(path)
        if bench.wants("help"):
            seconds = time_job(lambda: folder.python("-m", "mixmargin", "--help")).seconds
            print(f"\n`mixmargin --help` takes {seconds:.2f} s.")
        _start(bench, folder)
        _tables(bench, folder)
        _cluster(bench, folder)
        _classify(bench, folder)
        _image(bench, folder)


def _start(bench: Bench, folder: Folder) -> None:
    with bench.table(
        "Import and fit", against=["scikit-learn"], answer="score", check=at_least(0.01)
    ) as table:
        for home, name, size in (
            ("svm", "SVC", ""),
            ("mixture", "GaussianMixture", 3),
            ("cluster", "KMeans", 3),
        ):
            if bench.wants(case := f"start {name}"):
                code = {OURS: "mixmargin", "scikit-learn": f"sklearn.{home}"}
                code = {
                    who: START.format(module=module, name=name, size=size) for who, module in code.items()
                }
                # In turns, since a whole process varies more than the two differ.
                runs = [
                    {who: time_job(partial(folder.python, "-c", code[who])) for who in code} for _ in range(5)
                ]
                seconds = {who: min(run[who].seconds for run in runs) for who in code}
                table.record(case, seconds, *(float(runs[0][who].result) for who in code))


def _tables(bench: Bench, folder: Folder) -> None:
    def read() -> float:
        return sum(column.numbers.sum() for column in read_table(source).columns)

    source, copy = folder.path / "in.csv", folder.path / "out.csv"
    with bench.table("Tables", against=["pandas"], answer="sum", check=close(1e-9)) as table:
        for n_rows in (200, 100_000, 1_000_000):
            if bench.wants(case := f"table {n_rows:,} x 8"):
                folder.write("in.csv", make_blobs(n_rows, 8, random_state=0)[0])
                jobs = {OURS: read, "pandas": lambda: pd.read_csv(source).to_numpy().sum()}
                table.compare(f"{case}, read", jobs, measure=float)
                jobs = {
                    OURS: lambda: write_table(copy, ((batch, {}) for batch in read_batches(source))),
                    "pandas": lambda: pd.read_csv(source).to_csv(copy, index=False),
                }
                seconds, sums = {}, []
                for who, job in jobs.items():
                    seconds[who] = time_job(job).seconds
                    sums.append(pd.read_csv(copy).to_numpy().sum())
                table.record(f"{case}, read and write", seconds, *sums)


def _cluster(bench: Bench, folder: Folder) -> None:
    with bench.table("cluster", against=[PEER], answer="BIC", check=at_most(1e-5)) as table:
        for n_rows in (300, 30_000):
            if bench.wants(case := f"cluster {n_rows:,} x 8"):
                folder.write(
                    "in.csv", make_blobs(n_rows, 8, centers=4, cluster_std=[1, 2, 3, 4], random_state=0)[0]
                )
                jobs = {
                    OURS: lambda: folder.mixmargin("cluster in.csv --output out.csv")["bic"],
                    PEER: lambda: folder.python("-c", CLUSTER),
                }
                table.compare(case, jobs, measure=float)


def _classify(bench: Bench, folder: Folder) -> None:
    X, y = make_classification(204_000, 10, n_informative=6, class_sep=1.5, random_state=0)
    fits = {
        OURS: lambda: folder.mixmargin("classify in.csv --target y --model model.mm"),
        PEER: lambda: folder.python("-c", CLASSIFY),
    }
    predictions = {
        OURS: lambda: folder.mixmargin("predict model.mm new.csv --output out.csv"),
        PEER: lambda: folder.python("-c", PREDICT),
    }

    def accuracy(name: str, n_rows: int) -> tuple[float, float]:
        folder.write("new.csv", X[-n_rows:])
        seconds = time_job(predictions[name]).seconds
        return seconds, float(np.mean(pd.read_csv(folder.path / "out.csv")["prediction"] == y[-n_rows:]))

    title, answer = "classify, then predict", "accuracy on new rows"
    with bench.table(title, against=[PEER], answer=answer, check=at_least(0.01)) as table:
        if bench.wants(case := "classify 4,000 x 10"):
            folder.write("in.csv", X[:4000], y=y[:4000])
            fitting = {
                name: time_job(job, min_runs=2 if name == OURS else 1).seconds for name, job in fits.items()
            }
            (our_time, ours), (their_time, theirs) = (accuracy(name, 200_000) for name in (OURS, PEER))
            table.record(case, fitting, ours, theirs)
            table.record("predict 200,000 x 10", {OURS: our_time, PEER: their_time}, ours, theirs)


def _image(bench: Bench, folder: Folder) -> None:
    def error(name: str) -> float:
        before, after = (
            np.asarray(Image.open(folder.path / n).convert("RGB"), "f4") for n in ("in.jpg", name)
        )
        return float(np.square(before - after).mean(dtype=np.float64))

    with bench.table("image", against=[PEER], answer="squared error", check=at_most(0.01)) as table:
        if bench.wants(case := "quantize 12 megapixels"):
            photo = np.asarray(Image.fromarray(load_sample_image("china.jpg")).resize((4240, 2832)))
            grain = np.random.default_rng(0).integers(-6, 7, photo.shape, np.int16)
            Image.fromarray((photo + grain).clip(0, 255).astype(np.uint8)).save(
                folder.path / "in.jpg", quality=92
            )
            jobs = {
                OURS: lambda: (
                    folder.mixmargin("image in.jpg --mode quantize --output ours.png") and "ours.png"
                ),
                PEER: lambda: folder.python("-c", QUANTIZE) or "peer.png",
            }
            table.compare(case, jobs, measure=error)
