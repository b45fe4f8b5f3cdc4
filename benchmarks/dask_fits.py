"""Fits on a cluster of two worker processes with one thread and 1.5 GB each, beside the same fits in memory.

The rows are written to the temporary folder first: 6.4 GB for the case "100000000x8".
"""

import pickle
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

import mixmargin as mm
from benchmarks.harness import OURS, Bench, close, peer
from mixmargin.backends import Team, cluster_rows, in_parts, mixture_data
from mixmargin.mixture.em import em_steps
from mixmargin.mixture.floor import Floor
from mixmargin.mixture.kmeans import lloyd_steps
from mixmargin.mixture.likelihood import MaximumLikelihood
from mixmargin.mixture.parameters import Mixture
from mixmargin.mixture.structures import Structure

IN_MEMORY = "in memory"
WORKER_BYTES = 1.5e9
K, COLUMNS, PARTITION_ROWS = 8, 8, 1_000_000
CENTRES = np.random.default_rng(0).normal(0, 2, (K, COLUMNS))
START = Mixture.of(np.full(K, 1 / K), CENTRES + 0.5, *(np.tile(np.eye(COLUMNS), (K, 1, 1)) for _ in range(2)))
STEPS = 11


def run(bench: Bench) -> None:
    """Run the cases that are wanted, if Dask is installed."""
    cases = {
        "iterations 2000000x8": lambda *given: _iterations(*given, 2_000_000),
        "iterations 20000000x8": lambda *given: _iterations(*given, 20_000_000),
        "beyond memory 100000000x8": lambda *given: _beyond_memory(*given, 100_000_000),
        "scheduling": _scheduling,
        "svms": _svms,
    }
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


def _em(X: Any, team: Team) -> Iterator[float]:
    """Yield the log-likelihood at each of EM's iterations, as a fit takes them."""
    data = mixture_data(X if type(X) is np.ndarray else in_parts(X, team), None, team)
    model = MaximumLikelihood(Structure.named("full"), Floor(np.zeros(COLUMNS), 1e-6))
    return (step.objective for step in em_steps(data, model, START))


def _lloyd(X: Any, team: Team) -> Iterator[float]:
    """Yield the distortion at each of Lloyd's steps, from a poor start so that rows keep moving."""
    rows = cluster_rows(X if type(X) is np.ndarray else in_parts(X, team), None, team)
    return (step.distortion for step in lloyd_steps(rows, _blobs(K, 0)[0]))


def _timed(job: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def _in_turns(runs: dict[Any, Iterator[float]]) -> dict[Any, tuple[float, float]]:
    """Have the runs take a step each in turn, and return each one's median time and last value."""
    rounds = [{name: _timed(steps.__next__) for name, steps in runs.items()} for _ in range(STEPS)]
    return {name: (float(np.median([one[name][0] for one in rounds])), rounds[-1][name][1]) for name in runs}


def _iterations(bench: Bench, client: Any, folder: Path, n_rows: int) -> None:
    from distributed import wait

    rows = _on_disk(client, folder, n_rows).persist()
    wait(rows)
    X = np.concatenate([np.load(folder / f"{number}.npy") for number in range(rows.npartitions)])
    np.save(folder / "all.npy", X)
    places = {IN_MEMORY: X, "cluster": rows, "memmap": np.load(folder / "all.npy", mmap_mode="r")}
    title = f"One iteration on {n_rows:,} x {COLUMNS} rows in {K} groups"
    with (
        bench.table(title, against=[IN_MEMORY], answer="objective", check=close(1e-9)) as table,
        Team(2) as team,
    ):
        for name, steps in {"mixture": _em, "k-means": _lloyd}.items():
            results = _in_turns({place: steps(data, team) for place, data in places.items()})
            seconds, expected = results.pop(IN_MEMORY)
            for place, (ours, objective) in results.items():
                table.record(f"{name}, {place}", {OURS: ours, IN_MEMORY: seconds}, objective, expected)


def _peak_bytes() -> int:
    """Return this process's own peak. ``ru_maxrss`` would start at that of the one that launched it."""
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def _beyond_memory(bench: Bench, client: Any, folder: Path, n_rows: int) -> None:
    """Fit with the defaults, and check the means against the ones that the rows were drawn from."""
    rows, workers = _on_disk(client, folder, n_rows), set(client.nthreads())
    Path("/proc/self/clear_refs").write_text("5")  # Forget the peak of the cases before.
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

    X, team = _blobs(4000, 0)[0], Team(1)
    moments = mixture_data(X, None, team).expected_moments(START.gaussians, full=True)
    print(
        f"\nA task gets {len(pickle.dumps(START.gaussians))} bytes and returns {len(pickle.dumps(moments))}."
    )
    runs = {count: _em(da.from_array(X, (len(X) // count, COLUMNS)), team) for count in (2, 20, 100, 400)}
    for count, (seconds, _) in _in_turns(runs).items():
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
