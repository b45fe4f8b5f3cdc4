"""Proof that a fit is optimal, from weak duality.

With the symbols of `mixmargin.svm.dual`, the primal objective at (beta, b) exceeds D(beta) by

    gap = sum_i  (upper_i - beta_i) max(s_i - b, 0) + (beta_i - lower_i) max(b - s_i, 0).

For a positive semidefinite kernel the optimum lies between the two, so the gap bounds the error.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.svm import Assessment, Figure, Standard, Variables, measure_gaps
from mixmargin.svm.dual import Dual

OPTIMUM = "optimum"
OPTIMUM_IF_PSD = "optimum if the kernel is positive semidefinite"
KKT_POINT = "KKT point"
NOTHING = "nothing"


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
    pairs: tuple["Certificate", ...] = field(default=(), repr=False)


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
    unit, norms = np.nan if dual.unit is None else float(dual.unit), []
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
    each = [
        Certificate(
            primal,
            dual,
            gap,
            relative_gap,
            violation,
            converged,
            (low, high),
            claim if converged else NOTHING,
        )
        for primal, dual, gap, relative_gap, violation, converged, low, high in proofs.tolist()
    ]
    if len(each) == 1:
        return each[0]
    worst = each[
        np.lexsort(
            (-np.arange(len(each)), proofs["kkt_violation"], proofs["relative_gap"], ~proofs["converged"])
        )[-1]
    ]
    return replace(worst, pairs=tuple(each))
