"""Proof that a fit is optimal, from weak duality.

With the symbols of `mixmargin.svm.dual`, the primal objective at (beta, b) exceeds D(beta) by

    gap = sum_i  (upper_i - beta_i) max(s_i - b, 0) + (beta_i - lower_i) max(b - s_i, 0).

For a positive semidefinite kernel the optimum lies between the two, so the gap bounds the error.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.svm import Variables, gap_terms
from mixmargin.svm.dual import Dual

OPTIMUM = "optimum"
OPTIMUM_IF_PSD = "optimum if the kernel is positive semidefinite"
KKT_POINT = "KKT point"
NOTHING = "nothing"

#: An optimum of zero has no relative error, so the gap is then set against this share of sum |beta|.
_OBJECTIVE_FLOOR = 1e-6
#: The intercept makes way for rounding only if that could cost this share of the objective or, where
#: no slack is allowed, miss the margin by this share. Textbook answers thus stay exact.
_SLIGHT_LOSS, _SLIGHT_MISS = 1e-9, 1e-13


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
#: A float, or for a stack an array with one for each problem.
Figure: TypeAlias = Any


class Tolerance(NamedTuple):
    """The KKT violation and the relative gap that count as converged."""

    violation: float
    gap: float


class Assessment(NamedTuple):
    """An iterate's standing, in the dual's own scale.

    `noise` is the largest doubt. `excess` is the larger of the violation and the gap, each as a multiple
    of what is allowed, were every score off by its doubt.
    """

    intercept: Figure
    lowest_intercept: Figure
    highest_intercept: Figure
    unit: Figure
    violation: Figure
    objective: Figure
    gap: Figure
    size: Figure
    squared_norm: Figure
    noise: Figure
    excess: Figure

    @property
    def converged(self) -> Any:
        """Whether both tolerances are met."""
        return self.excess <= 1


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
    doubts = np.zeros(len(dual.rows)) if doubts is None else doubts
    terms = gap_terms(variables, dual.targets, doubts, dual.starts, dual.n_groups)
    with np.errstate(all="ignore"):
        size, noise = np.abs(terms.reward) + np.abs(terms.squared_norm), terms.noise
        is_wary = terms.worst_gap - terms.gap > _SLIGHT_LOSS * size
        if dual.is_hard:
            is_wary |= noise * terms.mass > _SLIGHT_MISS * size
        if is_wary.any():
            terms = gap_terms(variables, dual.targets, doubts, dual.starts, dual.n_groups, is_wary)
        intercept = terms.first_intercept / 2 + terms.last_intercept / 2
        violation = np.maximum(terms.rise - terms.fall, 0.0)
        low, high = intercept + np.where(violation, 0, (terms.rise, terms.fall))

        squared_norm, dual_norm, mismatch = terms.squared_norm, terms.squared_norm, 0.0
        if normals is not None:
            w, combination = normals
            squared_norm, dual_norm = np.array([[w @ w], [combination @ combination]])
            mismatch = float((w - combination) @ (w - combination)) / 2
        unit, reward = np.full(len(size), dual.unit or 0.0), terms.reward
        if dual.unit is None:
            # Dividing by the margin gives the optimum of a C-SVC, whose objectives we report.
            unit = np.maximum((terms.last_intercept - terms.first_intercept) / 2, 0.0)
            reward = unit * terms.mass
        objective, gap = reward - dual_norm / 2, terms.gap + mismatch
        size = np.maximum(np.maximum(-objective, objective + gap), _OBJECTIVE_FLOOR * unit * terms.mass)
        if not dual.is_balanced:  # A one-class optimum is zero when the origin lies among the rows.
            size = np.maximum(size, noise * terms.mass / _OBJECTIVE_FLOOR)
        excess = np.maximum(
            _ratio(violation + 2 * noise, tolerance.violation * unit),
            _ratio(terms.worst_gap + mismatch, tolerance.gap * size),
        )
        if dual.has_free_margin:  # Without a margin there is no machine, however exact the zeros are.
            excess[unit == 0] = np.inf
    return Assessment(
        intercept, low, high, unit, violation, objective, gap, size, squared_norm, noise, excess
    )


def _ratio(amount: Figure, allowed: Figure) -> Floats:
    """Divide, taking 0 / 0 for 0 and any other NaN for infinity."""
    return np.fmin(np.divide(amount, allowed), np.where(amount + allowed == 0, 0.0, np.inf))


def certify(standing: Assessment, scales: Floats, shifts: Figure) -> Proofs:
    """Return the proofs of the decision functions ``f / scale + shift``."""
    proofs = np.empty(len(scales), Proofs)
    with np.errstate(all="ignore"):
        proofs["dual"], proofs["gap"] = standing.objective / scales / scales, standing.gap / scales / scales
        proofs["primal"] = (standing.objective + standing.gap) / scales / scales
        proofs["relative_gap"] = _ratio(standing.gap, standing.size)
        proofs["kkt_violation"], proofs["converged"] = (
            _ratio(standing.violation, standing.unit),
            standing.converged,
        )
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
    worst = max(each, key=lambda one: (not one.converged, one.relative_gap, one.kkt_violation))
    return replace(worst, pairs=tuple(each))
