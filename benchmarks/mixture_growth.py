"""How the time and the peak memory of mixtures and k-means grow with the rows, and what is refused.

Each measurement has a process of its own, so that its peak is its own. Linux only.
"""

import json
import resource
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

import mixmargin as mm
from benchmarks.harness import Bench

K = 6
#: Time or memory may grow this many times over for ten times the rows.
MOST_GROWTH = 15
#: A mixture's fit to ten million rows may need this many times their memory, they included.
MOST_MEMORY = 1.3
CAP = 2 * 10**9


def _fit(estimator: type, **options: Any) -> Callable[[Any], Any]:
    return lambda X: estimator(random_state=0, **options).fit(X)


def _query(method: str) -> Callable[[Any], Any]:
    return lambda X: getattr(mm.GaussianMixture(K, random_state=0).fit(X[:2000]), method)(X)


MIXTURE = _fit(mm.GaussianMixture, n_components=K)
#: Each case's usual number of rows, its columns, the kind of its rows, and its job.
CASES = {
    "mixture fit, 2 columns": (10**6, 2, "plain", MIXTURE),
    "mixture fit, 8 columns": (10**6, 8, "plain", MIXTURE),
    "mixture fit, float32": (10**6, 4, "float32", MIXTURE),
    "mixture fit, repeated rows": (10**6, 2, "rounded", MIXTURE),
    "mixture fit, 1% NaN": (10**6, 4, "gaps", MIXTURE),
    "variational fit": (10**6, 4, "plain", _fit(mm.BayesianGaussianMixture, n_components=K)),
    "mixture predict": (10**6, 4, "plain", _query("predict")),
    "mixture bic": (10**6, 4, "plain", _query("bic")),
    "k-means fit": (10**6, 4, "plain", _fit(mm.KMeans, n_clusters=K)),
    "k-means fit, sparse": (10**5, 8, "sparse", _fit(mm.KMeans, n_clusters=K)),
    "search": (10**5, 4, "plain", _fit(mm.GaussianMixtureSearch)),
    "outlier detector": (10**5, 4, "plain", _fit(mm.MixtureOutlierDetector)),
}
#: Jobs whose statistics cannot be held, on 200 rows of so many columns.
TOO_LARGE = {
    "full mixture": (6000, MIXTURE),
    "variational mixture": (6000, _fit(mm.BayesianGaussianMixture, n_components=K)),
    "partial_fit": (6000, lambda X: mm.GaussianMixture(K).partial_fit(X)),
    "search": (2000, _fit(mm.GaussianMixtureSearch)),
    "outlier detector": (2000, _fit(mm.MixtureOutlierDetector)),
    "k-means": (200_000, _fit(mm.KMeans, n_clusters=100)),
}


def run(bench: Bench) -> None:
    """Print the table of growth, and that of refusals."""
    if cases := [case for case in CASES if bench.wants(f"growth {case}")]:
        print("\n### Growth. Memory is the peak with the input, over the input's\n")
        print("| Job | Rows | Seconds | Memory | Rows | Seconds | Memory |\n" + "| --- " * 7 + "|")
    for case in cases:
        sizes = CASES[case][0], 10 * CASES[case][0]
        usual, large = (_in_a_process("measure", case, n_rows) for n_rows in sizes)
        cells = (
            f"{n:,} | {each[0]:.2f} | {each[1]:.2f}x" for n, each in zip(sizes, (usual, large), strict=True)
        )
        print(f"| {case} | {' | '.join(cells)} |", flush=True)
        if large[0] > MOST_GROWTH * usual[0] or 10 * large[1] > MOST_GROWTH * usual[1]:
            bench.faults.append(f"{case}: grows faster than its rows")
        if case.startswith("mixture fit") and large[1] > MOST_MEMORY:
            bench.faults.append(f"{case}: needs {large[1]:.2f} times its input's memory")
    if cases := [case for case in TOO_LARGE if bench.wants(f"refusal {case}")]:
        print("\n### Under a 2 GB cap\n\n| Job | Seconds | Error |\n| --- | --- | --- |")
    for case in cases:
        seconds, message = _in_a_process("refuse", case)
        print(f"| {case} | {seconds:.2f} | {message} |", flush=True)
        if "GB is available" not in message:
            bench.faults.append(f"{case}: not refused before the allocation")


def _in_a_process(function: str, *arguments: Any) -> Any:
    code = f"from {__name__} import *; print(json.dumps({function}(*{arguments!r})))"
    return json.loads(subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, check=True).stdout)


def _rows(n_rows: int, n_columns: int, kind: str) -> Any:
    """Return rows in groups, made a block at a time so that making them sets no peak."""
    random = np.random.default_rng(0)
    X = np.empty((n_rows, n_columns), np.float32 if kind == "float32" else np.float64)
    centres = random.normal(0, 6 / n_columns**0.5, (K, n_columns)) + 3 * np.arange(K)[:, None]
    for block in np.array_split(X, n_rows // 10_000 + 1):
        block[:] = centres[random.integers(K, size=len(block))] + random.normal(size=block.shape)
        if kind == "rounded":
            block.round(1, out=block)
        if kind == "gaps":
            block[random.random(block.shape) < 0.01] = np.nan
    if kind != "sparse":
        return X
    columns = np.tile(np.arange(n_columns, dtype=np.int32) * 100, n_rows)
    columns += random.integers(100, size=X.size, dtype=np.int32)
    return sparse.csr_array((X.ravel(), columns, np.arange(0, X.size + 1, n_columns, dtype=np.int32)))


def _status(field: str) -> int:
    with open("/proc/self/status") as lines:
        return next(1024 * int(line.split()[1]) for line in lines if line.startswith(field))


def measure(case: str, n_rows: int) -> tuple[float, float]:
    """Return a job's better time of two, and its peak memory over that of its input."""
    _, n_columns, kind, job = CASES[case]
    job(_rows(30_000, n_columns, kind))  # Loads the compiled code.
    X = _rows(n_rows, n_columns, kind)
    size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if kind == "sparse" else X.nbytes
    before, first = _status("VmRSS"), timeit.timeit(lambda: job(X), number=1)
    peak = 1 + (_status("VmHWM") - before) / size
    # A virtual machine is slow to give memory that it has not lately used, which only the large job meets.
    return min(first, timeit.timeit(lambda: job(X), number=1)), peak


def refuse(case: str) -> tuple[float, str]:
    """Return how long a job takes to fail under the cap, and its message."""
    n_columns, job = TOO_LARGE[case]
    X = np.random.default_rng(0).normal(size=(200, n_columns))
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    start = time.perf_counter()
    try:
        job(X)
    except MemoryError as error:
        return time.perf_counter() - start, str(error)
    return time.perf_counter() - start, "none"
