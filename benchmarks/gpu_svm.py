"""Kernel SVM fits and predictions on a GPU, from rows in host memory, checked against the CPU's.

ThunderSVM has to be built from source, so its times are recorded ones: its head of 2024, in single runs
on one H100 80GB in January 2027. The ratios mean something only on that card.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

import mixmargin as mm
from benchmarks.datasets import Dataset, standardised
from benchmarks.gpu import find_gpu
from benchmarks.harness import OURS, Bench, at_most, close, time_job
from benchmarks.svc import PREDICTED_ROWS, Case, as_given, halved_alphabet, scaled

THUNDER, ON_CPU, FLOOR = "ThunderSVM, recorded", "mixmargin, CPU", "floor"
#: The H100's float64 operations, and the bytes of its link to the host (PCIe 5), per second.
OPERATIONS, LINK = 59e12, 55e9


class Recorded(NamedTuple):
    """A case with ThunderSVM's seconds for the fit and for 10,000 predictions."""

    case: Case
    fit: float
    predict: float


def _cover(data: Dataset) -> tuple[Any, Any]:
    return standardised(data.X), data.y == np.bincount(data.y).argmax()


def _clothes(data: Dataset) -> tuple[Any, Any]:
    return data.X[: data.n_train] / 255, data.y[: data.n_train]


def _even_clothes(data: Dataset) -> tuple[Any, Any]:
    X, y = _clothes(data)
    return X, y % 2


CASES = {
    "letter, A-M against N-Z": Recorded(Case("letter", halved_alphabet, 10, 1 / 8), 0.42, 0.054),
    "ijcnn1": Recorded(Case("ijcnn1", as_given, 32, 2), 0.44, 0.022),
    "covtype, 92,962": Recorded(Case("covtype_sub", _cover, 10, 0.1), 4.8, 0.10),
    "Fashion-MNIST, even against odd": Recorded(Case("fashion", _even_clothes, 10, 0.01), 2.5, 0.63),
    "generated 300,000 x 30": Recorded(Case("classes 300000x30", as_given, 1, 1 / 30), 5.8, 0.12),
    "letter, 26 classes": Recorded(Case("letter", scaled, 10, 1 / 8), 2.3, 0.085),
    "Fashion-MNIST, 10 classes": Recorded(Case("fashion", _clothes, 10, 0.01), 13.8, 0.81),
}


def total_dual(model: Any) -> float:
    """Return the dual objective, summed over the pairs, or NaN without proof."""
    proofs = model.certificate_.pairs or [model.certificate_]
    return sum(proof.dual if proof.converged else np.nan for proof in proofs)


def fit_floor(model: Any, X: Any, y: Any) -> float:
    """Return the seconds to send X, and to compute each support vector's row of K once in float64."""
    sizes = np.unique(y, return_counts=True)[1]
    n_classes, owners = len(sizes), np.arange(len(sizes)).repeat(model.n_support_)
    rivals = np.arange(n_classes - 1)[:, None] + (np.arange(n_classes - 1)[:, None] >= owners)
    values = ((sizes[owners] + sizes[rivals]) * (model.dual_coef_ != 0)).sum()
    return X.nbytes / LINK + 2 * X.shape[1] * values / OPERATIONS


def predict_floor(model: Any, X: Any) -> float:
    """Return the seconds to send the rows and the support vectors, and to multiply them in float64."""
    Z = model.support_vectors_
    return (X.nbytes + Z.nbytes) / LINK + 2 * X.size * len(Z) / OPERATIONS


def run(bench: Bench) -> None:
    """Time the fits, then the predictions."""
    if not find_gpu("gpu_svm suite"):
        return
    fitted = {}
    with bench.table(
        "RBF fit on a GPU", against=[THUNDER], answer="Dual objective", check=close(1e-5)
    ) as table:
        for name, (case, seconds, _) in CASES.items():
            if bench.wants(name, needs=case.dataset):
                X, y = case.prepare(bench.data.load(case.dataset))
                ours, hosts = (
                    mm.SVC(C=case.C, gamma=case.gamma, device=device) for device in ("cuda", "cpu")
                )
                times = {
                    OURS: time_job(partial(ours.fit, X, y), min_runs=3).seconds,
                    THUNDER: seconds,
                    ON_CPU: time_job(partial(hosts.fit, X, y)).seconds,
                    FLOOR: fit_floor(ours, X, y),
                }
                table.record(name, times, total_dual(ours), total_dual(hosts))
                fitted[name] = ours, X[:PREDICTED_ROWS].copy()

    title, answer = f"{PREDICTED_ROWS:,} predictions on a GPU", "Largest difference from the CPU's values"
    with bench.table(title, against=[THUNDER], answer=answer, check=at_most(0)) as table:
        for name, (model, X) in fitted.items():
            model.set_params(decision_function_shape="ovo")
            timing, values = time_job(partial(model.predict, X), min_runs=3), model.decision_function(X)
            times = {OURS: timing.seconds, THUNDER: CASES[name].predict, FLOOR: predict_floor(model, X)}
            difference = np.abs(values - model.set_params(device="cpu").decision_function(X)).max()
            table.record(name, times, float(difference), 1e-8)
