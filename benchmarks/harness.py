"""Timing, checking and tabulating. A suite looks like this.

def run(bench):
with bench.table("Fit", against=["scikit-learn"], answer="distortion", check=close(1e-7)) as table:
for name in ("s2", "blobs 100000x8 k16"):
if bench.wants(name, needs=name):
X = bench.data.load(name).X
fits = {OURS: lambda: ours.fit(X), "scikit-learn": lambda: theirs.fit(X)}
table.compare(name, fits, measure=lambda model: distortion(X, model))
"""

import os
import platform
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.datasets import Datasets

OURS = "mixmargin"

#: A job is repeated until it has had this many seconds, and its best time counts.
SECONDS_PER_JOB = 0.5
#: OpenMP and BLAS threads spin for a while after a job, and would slow the next contender.
PAUSE_SECONDS = 0.15

#: Takes our answer and a peer's, and tells whether ours is right.
Check = Callable[[float, float], bool]


def close(tolerance: float) -> Check:
    """Return a check that our answer equals the peer's, to a relative tolerance."""
    return lambda ours, theirs: abs(ours - theirs) <= tolerance * abs(theirs)


def at_most(tolerance: float) -> Check:
    """Return a check that our answer is no higher than the peer's, to a relative tolerance."""
    return lambda ours, theirs: ours <= theirs + tolerance * abs(theirs)


def at_least(tolerance: float) -> Check:
    """Return a check that our answer is no lower than the peer's, to a relative tolerance."""
    return lambda ours, theirs: ours >= theirs - tolerance * abs(theirs)


def peer(module: str) -> Any:
    """Return a peer's module, or None if it is not installed."""
    try:
        return import_module(module)
    except ImportError:
        return None


class Timing(NamedTuple):
    """A job's best time, the time of its first call, and its result."""

    seconds: float
    first_seconds: float
    result: Any


def time_job(job: Callable[[], Any], *, min_runs: int = 1) -> Timing:
    """Call a job at least `min_runs` times, and until it has had its share of time."""
    time.sleep(PAUSE_SECONDS)
    times: list[float] = []
    while len(times) < min_runs or sum(times) < SECONDS_PER_JOB:
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return Timing(min(times), times[0], result)


class Table:
    """One Markdown table: a row per case, a column per contender, and our speed-up."""

    def __init__(self, title: str, against: Sequence[str], answer: str, check: Check) -> None:
        self.title, self.against, self.answer, self.check = title, against, answer, check
        self.faults: list[str] = []
        self._rows: list[tuple[str, dict[str, float], list[str]]] = []
        self._ratios: dict[str, float] = {}
        self._warmed: set[str] = set()
        self._warm_up = 0.0

    def compare(
        self,
        case: str,
        jobs: Mapping[str, Callable[[], Any] | None],
        measure: Callable[[Any], float],
        *,
        reference: float | None = None,
    ) -> None:
        """Time the jobs, of which None stands for an absent peer, and add a row.

        `measure` turns a job's result into its answer, outside the timing. Ours is checked against
        `reference`, or else against the first peer in ``against``.
        """
        timings = {
            # Any call of ours may compile, and a peer's first call loads its libraries.
            name: time_job(job, min_runs=1 if name in self._warmed else 2)
            for name, job in jobs.items()
            if job is not None
        }
        self._warmed |= {name for name in timings if not name.startswith(OURS)}
        self._warm_up += timings[OURS].first_seconds - timings[OURS].seconds
        if reference is None:
            reference = measure(next(timings[name].result for name in self.against if name in timings))
        seconds = {name: timing.seconds for name, timing in timings.items()}
        self.record(case, seconds, measure(timings[OURS].result), reference)

    def record(self, case: str, seconds: Mapping[str, float], answer: float, reference: float) -> None:
        """Add a row from times and answers that the suite measured itself."""
        ratio = min(seconds[name] for name in self.against if name in seconds) / seconds[OURS]
        right = self.check(answer, reference)
        if not right:
            self.faults.append(f"{self.title}, {case}: {self.answer} {answer!r} against {reference!r}")
        verdict = f"{answer:.8g}" if right else f"**WRONG** {answer:.8g}"
        self._ratios[case] = ratio
        self._rows.append((case, dict(seconds), [f"{ratio:.1f}x", verdict, f"{reference:.8g}"]))
        times = ", ".join(f"{name} {value:.3g}" for name, value in seconds.items())
        print(f"{case}: {ratio:.1f}x ({times}) {verdict}", file=sys.stderr, flush=True)

    def markdown(self) -> str:
        """Return the table and its summary, or nothing if no case ran."""
        if not self._rows:
            return ""
        names = list(dict.fromkeys(name for _, seconds, _ in self._rows for name in seconds))
        header = ["Case", *(f"{name} (s)" for name in names), "Speed-up", self.answer, "Reference"]
        lines = [header, ["---"] * len(header)]
        for case, seconds, cells in self._rows:
            lines.append([case, *(f"{seconds[n]:.3g}" if n in seconds else "" for n in names), *cells])
        peers = [name for name in self.against if name in names]
        worst = min(self._ratios, key=self._ratios.__getitem__)
        return (
            f"\n### {self.title}\n\n"
            + "".join(f"| {' | '.join(line)} |\n" for line in lines)
            + f"\nAgainst {'the faster of ' if len(peers) > 1 else ''}{' and '.join(peers)}: "
            f"geometric mean {statistics.geometric_mean(self._ratios.values()):.1f}x, "
            f"worst {self._ratios[worst]:.1f}x ({worst}). "
            f"Warm-up and compiling, not counted: {self._warm_up:.1f} s.\n"
        )


class Bench:
    """What a suite is given: the data, the choice of cases, and tables to fill."""

    def __init__(self, data: Datasets, only: Sequence[str] = ()) -> None:
        self.data = data
        self.faults: list[str] = []
        self._only = only

    def wants(self, case: str, *, needs: str | None = None) -> bool:
        """Tell whether a case was asked for, and the set it `needs` is at hand."""
        chosen = not self._only or any(part in case for part in self._only)
        return chosen and (needs is None or self.data.has(needs))

    @contextmanager
    def table(self, title: str, *, against: Sequence[str], answer: str, check: Check) -> Iterator[Table]:
        """Yield a table, and print it afterwards. Speed-ups are over the fastest peer in `against`."""
        table = Table(title, against, answer, check)
        yield table
        print(table.markdown(), end="", flush=True)
        self.faults += table.faults


def describe_machine() -> str:
    """Return the processor and the versions that the figures belong to."""
    processor = platform.processor() or platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        models = [line for line in cpuinfo.read_text().splitlines() if line.startswith("model name")]
        processor = models[0].partition(":")[2].strip() if models else processor
    packages = (OURS, "numba", "numpy", "scikit-learn", "scikit-learn-intelex", "faiss-cpu")
    versions = [
        f"{name} {found.version}"
        for name in packages
        for found in list(metadata.distributions(name=name))[:1]
    ]
    return f"{processor}, {os.cpu_count()} cores; Python {platform.python_version()}, {', '.join(versions)}."
