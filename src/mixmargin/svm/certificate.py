"""Proof that a fit is optimal, from weak duality.

With the symbols of `mixmargin.svm.dual`, the primal objective at (beta, b) exceeds D(beta) by

    gap = sum_i  (upper_i - beta_i) max(s_i - b, 0) + (beta_i - lower_i) max(b - s_i, 0).

For a positive semidefinite kernel the optimum lies between the two, so the gap bounds the error.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.svm import Assessment, Figure, Standard, Variables, measure_gaps
from mixmargin.svm.dual import Dual

OPTIMUM = "optimum"
OPTIMUM_IF_PSD = "optimum if the kernel is positive semidefinite"
KKT_POINT = "KKT point"
NOTHING = "nothing"


class _OnFirstUse:
    """A field that may be given a function, which is called for its value when that is first read."""

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __set__(self, owner: object, value: Any) -> None:
        vars(owner)[self._name] = () if value is self else value

    def __get__(self, owner: object, _: type) -> Any:
        if owner is None:
            return self
        if callable(value := vars(owner)[self._name]):
            value = vars(owner)[self._name] = value()
        return value


@dataclass(frozen=True)
class Certificate:
    """How near to optimal a fitted model is, computed from that model in float64.

    Attributes
    ----------
    primal, dual : float
        The objectives. The true optimum lies between them.
    gap, relative_gap : float
        ``primal - dual``, and that over the larger of their magnitudes.
    kkt_violation : float
        The worst violation of the optimality conditions, on the scale of `tol`.
    converged : bool
        The violation is within `tol` and the relative gap within 1e-3 (1e-4 for the linear kernel),
        with room to spare for rounding.
    intercept_interval : (float, float)
        The optimal intercepts. It is wider than a point only when no multiplier is free.
    claim : str
        What this proves: "optimum"; "KKT point" for an indefinite kernel; "optimum if the kernel is
        positive semidefinite" for a user's matrix too large to test; "nothing" unless converged.
    pairs : tuple of Certificate
        With three or more classes, one per pair in the order of `intercept_`. The other fields are
        then the worst pair's.
    """

    primal: float
    dual: float
    gap: float
    relative_gap: float
    kkt_violation: float
    converged: bool
    intercept_interval: tuple[float, float]
    claim: str
    # Making one takes as long as solving a small pair does, and a thousand classes have half a million.
    pairs: tuple["Certificate", ...] = field(default=_OnFirstUse(), repr=False)  # type: ignore[arg-type]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "pairs": self.pairs}


#: The numbers of many certificates, as the records of an array.
Proofs: Any = np.dtype(
    [
        (name, bool if name == "converged" else float)
        for name in ("primal", "dual", "gap", "relative_gap", "kkt_violation", "converged", "low", "high")
    ]
)


class Tolerance(NamedTuple):
    """The KKT violation and the relative gap that count as converged."""

    violation: float
    gap: float


def assess(
    dual: Dual,
    variables: Variables,
    tolerance: Tolerance,
    doubts: Floats | None = None,
    normals: tuple[Floats, Floats] | None = None,
) -> Assessment:
    """Choose the intercepts that minimise the primal objective, and measure the iterate against them.

    `doubts` are the scores' rounding errors. A linear solver keeps a w of its own, from which the
    scores come; it passes that w and X'beta as `normals`, and half their squared distance adds to the gap.
    """
    return only(assess_each(dual, variables, tolerance, doubts, normals))


def only(standing: Assessment) -> Assessment:
    """Return the standing of a stack's only problem."""
    return Assessment._make([figure.item() for figure in standing])


def assess_each(
    dual: Dual,
    variables: Variables,
    tolerance: Tolerance,
    doubts: Floats | None = None,
    normals: tuple[Floats, Floats] | None = None,
) -> Assessment:
    """Do `assess` for each problem of a stack."""
    unit = np.nan if dual.unit is None else float(dual.unit)
    norms: list[Any] = []
    if normals is not None:
        w, combination = normals
        norms = [w @ w, combination @ combination, (w - combination) @ (w - combination) / 2]
    standard = Standard(*tolerance, unit, dual.n_groups, dual.is_hard, dual.is_balanced, *norms)
    doubts = np.zeros(len(dual.rows)) if doubts is None else doubts
    return Assessment._make(measure_gaps(variables, dual.targets, doubts, dual.starts, standard))


def certify(standing: Assessment, scales: Floats, shifts: Figure) -> Proofs:
    """Return the proofs of the decision functions ``f / scale + shift``."""
    proofs = np.empty(len(scales), Proofs)
    with np.errstate(all="ignore"):
        proofs["dual"], proofs["gap"] = standing.objective / scales / scales, standing.gap / scales / scales
        proofs["primal"] = (standing.objective + standing.gap) / scales / scales
        proofs["relative_gap"], proofs["kkt_violation"] = standing.relative_gap, standing.relative_violation
        proofs["converged"] = standing.converged
        proofs["low"] = standing.lowest_intercept / scales + shifts
        proofs["high"] = standing.highest_intercept / scales + shifts
    return proofs


def certificate_of(proofs: Proofs, claim: str) -> Certificate:
    """Return the certificate of a model made of these machines. `claim` is what convergence proves."""
    if len(proofs) == 1:
        return _certificate(proofs[0].item(), claim)
    order = -np.arange(len(proofs)), proofs["kkt_violation"], proofs["relative_gap"], ~proofs["converged"]
    return _certificate(proofs[np.lexsort(order)[-1]].item(), claim, partial(_certificates, proofs, claim))


def _certificate(record: tuple[Any, ...], claim: str, pairs: Any = ()) -> Certificate:
    primal, dual, gap, share, violation, converged, low, high = record
    claim = claim if converged else NOTHING
    return Certificate(primal, dual, gap, share, violation, converged, (low, high), claim, pairs)


def _certificates(proofs: Proofs, claim: str) -> tuple[Certificate, ...]:
    return tuple(_certificate(record, claim) for record in proofs.tolist())
