"""EM and Lloyd's steps on a GPU, from the same start as their peers and with the rows on the card.

Every answer is checked against mixmargin's own on the CPU. The floors are for an H100.
"""

import os
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sklearn
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning

import mixmargin as mm
from benchmarks.gpu import Gpu, find_gpu, torch
from benchmarks.harness import OURS, Bench, close

STEPS, RUNS = 10, 3
#: Apart, a row belongs to few components. Overlapping, every row counts towards every component's moments.
LAYOUTS = {"apart": 1.0, "overlapping": 0.03}
#: Bytes read, and float64 multiply-adds on the tensor cores, in a second.
BANDWIDTH, MULTIPLY_ADDS = 3e12, 29.5e12


class Case(NamedTuple):
    """The size of a problem."""

    n: int
    d: int
    K: int
    kind: str

    def blobs(self, spread: float, device: Any) -> Any:
        """Return float32 rows on the card: unit noise about centres in a cube of side 20 times `spread`."""
        options = {"device": device, "generator": torch.Generator(device).manual_seed(0)}
        centres = spread * (20 * torch.rand(self.K, self.d, **options) - 10)
        return centres[torch.randint(self.K, (self.n,), **options)] + torch.randn(self.n, self.d, **options)


CASES = [
    Case(10_000_000, 2, 8, "full"),
    Case(2_000_000, 16, 32, "full"),
    Case(1_000_000, 64, 32, "full"),
    Case(1_000_000, 128, 256, "diag"),
]


def run(bench: Bench) -> None:
    """Time ten steps from K random rows, as whole calls of ``fit``."""
    if not (gpu := find_gpu("gpu_mixture suite")):
        return
    warnings.simplefilter("ignore", ConvergenceWarning)
    os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn asks for it, though its mixture calls no SciPy.
    for layout, spread in LAYOUTS.items():
        _compare_em(bench, gpu, layout, spread)
        _compare_lloyd(bench, gpu, layout, spread)


def _compare_em(bench: Bench, gpu: Gpu, layout: str, spread: float) -> None:
    title, against = f"Ten EM steps on a GPU, blobs {layout}", "scikit-learn on PyTorch"
    with bench.table(title, against=[against], answer="log-likelihood", check=close(1e-9)) as table:
        for case in CASES:
            if not bench.wants(name := f"em {layout} {case.n}x{case.d} k{case.K} {case.kind}"):
                continue
            rows = case.blobs(spread, gpu.device)
            reference = _our_em(case, rows.cpu().numpy(), "cpu")().lower_bound_
            # Densities, and the moments of one component for each row or of all.
            per_pair = case.d * (case.d + 3) / 2 if case.kind == "full" else 2 * case.d
            work = case.n * per_pair * (case.K + (1 if layout == "apart" else case.K))
            for X in rows.double(), rows:
                ours, fitted = _time(gpu, _our_em(case, X, "cuda"), RUNS)
                _their_em(case, X, 1)()
                seconds = {OURS: ours, against: _time(gpu, _their_em(case, X, STEPS), 1)[0]}
                seconds["reading"] = STEPS * X.nbytes / BANDWIDTH
                seconds["arithmetic"] = STEPS * work / MULTIPLY_ADDS
                table.record(_label(name, X), seconds, fitted.lower_bound_, reference)


def _compare_lloyd(bench: Bench, gpu: Gpu, layout: str, spread: float) -> None:
    title = f"Ten of Lloyd's steps on a GPU, blobs {layout}"
    with bench.table(title, against=["PyTorch"], answer="distortion", check=close(1e-9)) as table:
        for case in CASES:
            if not bench.wants(name := f"lloyd {layout} {case.n}x{case.d} k{case.K}"):
                continue
            rows = case.blobs(spread, gpu.device)
            for X in rows.double(), rows:
                reference = _our_lloyd(case, X.cpu().numpy(), "cpu")().inertia_
                ours, fitted = _time(gpu, _our_lloyd(case, X, "cuda"), RUNS)
                theirs = _time(gpu, partial(_plain_lloyd, X, case.K, fitted.n_iter_), 2)[0]
                seconds = {
                    OURS: ours,
                    "PyTorch": theirs,
                    "reading": (fitted.n_iter_ + 1) * X.nbytes / BANDWIDTH,
                }
                table.record(_label(name, X), seconds, fitted.inertia_, reference)


def _label(name: str, X: Any) -> str:
    return f"{name.split(maxsplit=2)[2]}, float{8 * X.itemsize}"


def _time(gpu: Gpu, job: Callable[[], Any], runs: int) -> tuple[float, Any]:
    """Return the best time of a job, with the card idle before and after, and its result."""
    times = []
    for _ in range(runs):
        gpu.wait()
        start = time.perf_counter()
        result = job()
        gpu.wait()
        times.append(time.perf_counter() - start)
    return min(times), result


def _first_rows(X: Any, K: int) -> np.ndarray:
    return np.array(X[:K].tolist())


def _em_options(case: Case, X: Any, steps: int, convert: Callable[[np.ndarray], Any]) -> dict[str, Any]:
    identity = np.tile(np.eye(case.d), (case.K, 1, 1)) if case.kind == "full" else np.ones((case.K, case.d))
    start = np.full(case.K, 1 / case.K), _first_rows(X, case.K), identity
    options = dict(zip(("weights_init", "means_init", "precisions_init"), map(convert, start), strict=True))
    return options | {"covariance_type": case.kind, "tol": 0, "max_iter": steps, "reg_covar": 1e-6}


def _our_em(case: Case, X: Any, device: str) -> Callable[[], Any]:
    model = mm.GaussianMixture(
        case.K, accelerate=False, device=device, **_em_options(case, X, STEPS, np.asarray)
    )
    return lambda: model.fit(X)


def _their_em(case: Case, X: Any, steps: int) -> Callable[[], Any]:
    model = mixture.GaussianMixture(case.K, init_params="random", **_em_options(case, X, steps, X.new_tensor))

    def fit() -> Any:
        with sklearn.config_context(array_api_dispatch=True):
            return model.fit(X)

    return fit


def _our_lloyd(case: Case, X: Any, device: str) -> Callable[[], Any]:
    model = mm.KMeans(case.K, init=_first_rows(X, case.K), tol=0, max_iter=STEPS, device=device)
    return lambda: model.fit(X)


def _plain_lloyd(X: Any, K: int, steps: int) -> Any:
    """Take the steps with a matrix product, an argmin and a scattered sum, and return the final labels."""
    centres = X[:K]
    for step in range(steps + 1):
        labels = torch.addmm(centres.square().sum(dim=1), X, centres.T, alpha=-2).argmin(dim=1)
        if step < steps:
            counts = torch.bincount(labels, minlength=K)[:, None]
            centres = torch.zeros_like(centres).index_add_(0, labels, X) / counts.clamp(min=1)
    return labels
