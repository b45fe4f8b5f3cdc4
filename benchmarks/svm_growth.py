"""How an SVM's time and peak memory grow with the rows. Each measurement has a process of its own."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

import mixmargin as mm
from benchmarks.harness import Bench

WARM_UP_ROWS = 8000


class Case(NamedTuple):
    """An `SVC`'s options, the table's width, the share of flipped labels, and the rows to try."""

    options: dict[str, Any]
    width: int
    noise: float
    sizes: tuple[int, int]
    predicts: bool = False


CASES = {
    "linear fit": Case({"kernel": "linear"}, 50, 0.1, (500_000, 5_000_000)),
    "RBF predict": Case({}, 20, 0.1, (200_000, 2_000_000), predicts=True),
    "RBF fit": Case({"cache_size": 200}, 4, 0.01, (50_000, 500_000)),
}


class Usage(NamedTuple):
    """What a job took: seconds, and bytes beyond those that the process held before."""

    seconds: float
    peak: int
    table: int
    is_right: bool


def _table(n_rows: int, case: Case) -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, case.width))
    return X, (X[:, 0] + np.sin(2 * X[:, 1]) > 0) ^ (random.random(n_rows) < case.noise)


def measure(name: str, n_rows: int) -> Usage:
    """Run one job. In a process that had run others, their freed memory would hide its own."""
    case = CASES[name]
    model = mm.SVC(**case.options).fit(*(sample := _table(WARM_UP_ROWS, case)))
    model.predict(sample[0])
    X, y = _table(n_rows, case)
    Path("/proc/self/clear_refs").write_text("5")  # Forget the peak so far.
    before, began = psutil.Process().memory_info().rss, time.perf_counter()
    is_right = (
        np.mean(model.predict(X) == y) > 0.7 if case.predicts else model.fit(X, y).certificate_.converged
    )
    seconds, status = time.perf_counter() - began, Path("/proc/self/status").read_text()
    peak = 1024 * int(status.partition("VmHWM:")[2].split()[0])
    return Usage(seconds, peak - before, X.nbytes, bool(is_right))


def run(bench: Bench) -> None:
    """Print each case at its usual size and at ten times that. Needs Linux, for the peaks."""
    print(
        "\n### SVM growth\n\n| Case | Rows | Seconds | Input (MB) | Peak beyond it (MB) |\n"
        + "| --- " * 5
        + "|"
    )
    for name, case in CASES.items():
        for n_rows in case.sizes if bench.wants(name) else ():
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                seconds, peak, table, is_right = process.submit(measure, name, n_rows).result()
            print(
                f"| {name} | {n_rows:,} | {seconds:.3g} | {table / 1e6:.0f} | {peak / 1e6:.0f} |", flush=True
            )
            if not is_right:
                bench.faults.append(f"SVM growth, {name}, {n_rows:,} rows")
