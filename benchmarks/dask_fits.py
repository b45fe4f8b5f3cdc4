"""Fits on a cluster of two worker processes with one thread and 1.5 GB each, beside the same fits in memory.

The rows are written to the temporary folder first: 6.4 GB for the case "100000000x8".
"""

import pickle
import resource
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import mixmargin as mm
from benchmarks.harness import OURS, Bench, close, peer

IN_MEMORY = "in memory"
WORKER_BYTES = 1.5e9
K, COLUMNS, PARTITION_ROWS = 8, 8, 1_000_000
CENTRES = np.random.default_rng(0).normal(0, 2, (K, COLUMNS))
#: An iteration's time is the difference between fits of this many steps and of one, the best of some runs.
STEPS, RUNS = 9, 2


def run(bench: Bench) -> None:
    """Run the cases that are wanted, if Dask is installed."""
    cases = {
        "iterations 2000000x8": lambda *given: _iterations(*given, 2_000_000),
        "iterations 20000000x8": lambda *given: _iterations(*given, 20_000_000),
        "beyond memory 100000000x8": lambda *given: _beyond_memory(*given, 100_000_000),
        "scheduling": _scheduling,
        "svms": _svms,
    }
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name, case in cases.items():
        if peer("distributed") and bench.wants(name):
            with _cluster() as client, tempfile.TemporaryDirectory() as folder:
                case(bench, client, Path(folder))


@contextmanager
def _cluster() -> Iterator[Any]:
    from distributed import Client, LocalCluster

    options: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": WORKER_BYTES}
    options["worker_dashboard_address"] = "127.0.0.1:0"
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


def _blobs(n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng([1, seed])
    groups = random.integers(K, size=n_rows)
    return CENTRES[groups] + random.standard_normal((n_rows, COLUMNS)), groups


def _write(path: Path) -> None:
    np.save(path, _blobs(PARTITION_ROWS, int(path.stem))[0])


def _on_disk(client: Any, folder: Path, n_rows: int) -> Any:
    """Return an array with a file for each partition."""
    import dask
    import dask.array as da

    paths = [folder / f"{number}.npy" for number in range(n_rows // PARTITION_ROWS)]
    client.gather(client.map(_write, paths))
    shape = PARTITION_ROWS, COLUMNS
    return da.concatenate([da.from_delayed(dask.delayed(np.load)(path), shape, float) for path in paths])


def _mixture(steps: int, kind: str = "full") -> mm.GaussianMixture:
    precisions = np.tile(np.eye(COLUMNS), (K, 1, 1)) if kind == "full" else np.ones((K, COLUMNS))
    return mm.GaussianMixture(
        K, covariance_type=kind, tol=0, reg_covar=1e-6, max_iter=steps, accelerate=False,
        weights_init=np.full(K, 1 / K), means_init=CENTRES + 0.5, precisions_init=precisions,
    )  # fmt: skip


def _timed(job: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def _per_step(make: Callable[[int], Any], X: Any, runs: int = RUNS) -> tuple[float, Any]:
    one = min(_timed(lambda: make(1).fit(X))[0] for _ in range(runs))
    many, model = min((_timed(lambda: make(STEPS).fit(X)) for _ in range(runs)), key=lambda pair: pair[0])
    return (many - one) / (model.n_iter_ - 1), model


def _iterations(bench: Bench, client: Any, folder: Path, n_rows: int) -> None:
    from distributed import wait

    rows = _on_disk(client, folder, n_rows).persist()
    wait(rows)
    X = np.concatenate([np.load(folder / f"{number}.npy") for number in range(rows.npartitions)])
    np.save(folder / "all.npy", X)
    mapped = np.load(folder / "all.npy", mmap_mode="r")
    fits = {
        "mixture, full": (_mixture, "lower_bound_"),
        "k-means": (lambda steps: mm.KMeans(K, init=X[:K], tol=0, max_iter=steps), "inertia_"),
    }
    title = f"One iteration on {n_rows:,} x {COLUMNS} rows in {K} groups"
    with bench.table(title, against=[IN_MEMORY], answer="objective", check=close(1e-9)) as table:
        for name, (make, objective) in fits.items():
            make(1).fit(rows)  # The workers load the compiled code.
            seconds, expected = _per_step(make, X)
            for place, data in (("cluster", rows), ("memmap", mapped)):
                ours, model = _per_step(make, data)
                answers = getattr(model, objective), getattr(expected, objective)
                table.record(f"{name}, {place}", {OURS: ours, IN_MEMORY: seconds}, *answers)


def _peak_bytes() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _beyond_memory(bench: Bench, client: Any, folder: Path, n_rows: int) -> None:
    """Fit with the defaults, and check the means against the ones that the rows were drawn from."""
    rows, workers = _on_disk(client, folder, n_rows), set(client.nthreads())
    seconds, model = _timed(lambda: mm.GaussianMixture(K, random_state=0).fit(rows))
    misses = np.abs(model.means_[:, None] - CENTRES).max(axis=2).min(axis=0) * np.sqrt(n_rows / K)
    peaks = ", ".join(f"{peak / 1e9:.2f}" for peak in client.run(_peak_bytes).values())
    print(
        f"\nThe default mixture of {n_rows:,} x {COLUMNS} rows: {seconds:.1f} s, of which {model.n_iter_} "
        f"iterations on all rows. The worst mean is {misses.max():.1f} standard errors from the truth. "
        f"Peak memory: workers {peaks} GB, client and scheduler {_peak_bytes() / 1e9:.2f} GB."
    )
    if not (model.converged_ and misses.max() < 5 and set(client.nthreads()) == workers):
        bench.faults.append("the fit beyond memory missed the true means, or a worker was restarted")


def _scheduling(bench: Bench, client: Any, folder: Path) -> None:
    """Time iterations on partitions of next to no rows, which leaves what Dask costs."""
    import dask.array as da

    from mixmargin.backends import Team, mixture_data

    X = _blobs(4000, 0)[0]
    gaussians = _mixture(1).fit(X)._gaussians()
    moments = mixture_data(X, None, Team(1)).expected_moments(gaussians, full=True)
    print(f"\nA task gets {len(pickle.dumps(gaussians))} bytes and returns {len(pickle.dumps(moments))}.")
    for count in (2, 20, 100, 400):
        seconds, _ = _per_step(_mixture, da.from_array(X, (len(X) // count, COLUMNS)).persist(), 2)
        print(f"An iteration on {count} tiny partitions: {1000 * seconds:.0f} ms.")


def _svms(bench: Bench, client: Any, folder: Path) -> None:
    import dask.array as da

    fits = {
        "linear 2000000x8, 2 classes": (mm.SVC(kernel="linear"), 2_000_000, 2),
        "rbf 100000x8, 8 classes": (mm.SVC(), 100_000, K),
        "search of 12 candidates, 10000x8, 8 classes": (
            mm.SVCSearch([1, 4, 16], [0.02, 0.05, 0.1, 0.2]),
            10_000,
            K,
        ),
    }

    def objective(model: Any) -> float:
        return getattr(model, "best_estimator_", model).certificate_.primal

    with bench.table("SVM fits", against=[IN_MEMORY], answer="primal", check=close(1e-9)) as table:
        for name, (model, n_rows, n_classes) in fits.items():
            X, groups = _blobs(n_rows, 0)
            y, pieces = groups % n_classes, client.scatter(np.array_split(X, 4))
            rows = da.concatenate([da.from_delayed(piece, (n_rows // 4, COLUMNS), float) for piece in pieces])
            jobs = {OURS: partial(_fitted, model, rows, y), IN_MEMORY: partial(_fitted, model, X, y)}
            table.compare(name, jobs, objective)
            if n_classes == 2:
                tracemalloc.start()
                jobs[OURS]()
                peak = tracemalloc.get_traced_memory()[1] / n_rows
                tracemalloc.stop()
    print(f"\nAt the linear fit's peak, the client and the scheduler hold {peak:.0f} bytes a row.")


def _fitted(model: Any, X: Any, y: np.ndarray) -> Any:
    return clone(model).fit(X, y)
