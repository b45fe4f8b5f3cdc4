"""Proof that a fit is optimal, from weak duality.

With the symbols of `mixmargin.svm.dual`, the primal objective at (beta, b) exceeds D(beta) by

    gap = sum_i  (upper_i - beta_i) max(s_i - b, 0) + (beta_i - lower_i) max(b - s_i, 0).

For a positive semidefinite kernel the optimum lies between the two, so the gap bounds the error.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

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


class Tolerance(NamedTuple):
    """The KKT violation and the relative gap that count as converged."""

    violation: float
    gap: float


class Assessment(NamedTuple):
    """An iterate's standing, in the dual's own scale.

    `noise` is the largest doubt. `excess` holds the violation and the gap as multiples of what is
    allowed, were every score off by its doubt.
    """

    intercept: float
    intercept_interval: tuple[float, float]
    unit: float
    violation: float
    objective: float
    gap: float
    size: float
    squared_norm: float
    noise: float
    excess: Tolerance

    @property
    def converged(self) -> bool:
        """Whether both tolerances are met."""
        return self.excess.violation <= 1 and self.excess.gap <= 1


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
    noise = 0.0 if doubts is None else float(doubts.max())
    doubts = np.zeros(len(dual.rows)) if doubts is None else doubts
    terms = gap_terms(variables, dual.targets, doubts, dual.n_groups)
    size = abs(terms.reward) + abs(terms.squared_norm)
    if terms.worst_gap - terms.gap > _SLIGHT_LOSS * size or (
        dual.is_hard and noise * terms.mass > _SLIGHT_MISS * size
    ):
        terms = gap_terms(variables, dual.targets, doubts, dual.n_groups, wary=True)
    intercept, violation = sum(terms.intercepts) / dual.n_groups, max(terms.rise - terms.fall, 0.0)
    interval = (intercept, intercept) if violation else (intercept + terms.rise, intercept + terms.fall)

    squared_norm, dual_norm, mismatch = terms.squared_norm, terms.squared_norm, 0.0
    if normals is not None:
        w, combination = normals
        squared_norm, dual_norm = float(w @ w), float(combination @ combination)
        mismatch = float((w - combination) @ (w - combination)) / 2
    unit, reward = dual.unit, terms.reward
    if unit is None:
        # Dividing by the margin gives the optimum of a C-SVC, whose objectives we report.
        unit = max((terms.intercepts[1] - terms.intercepts[0]) / 2, 0.0)
        reward = unit * terms.mass
    objective, gap = reward - dual_norm / 2, terms.gap + mismatch
    size = max(abs(objective), abs(objective + gap), _OBJECTIVE_FLOOR * unit * terms.mass)
    if not dual.is_balanced:  # A one-class optimum is zero when the origin lies among the rows.
        size = max(size, noise * terms.mass / _OBJECTIVE_FLOOR)
    excess = Tolerance(
        _ratio(violation + 2 * noise, tolerance.violation * unit),
        _ratio(terms.worst_gap + mismatch, tolerance.gap * size),
    )
    return Assessment(intercept, interval, unit, violation, objective, gap, size, squared_norm, noise, excess)


def _ratio(amount: float, allowed: float) -> float:
    if math.isnan(amount + allowed):
        return math.inf
    return amount / allowed if allowed > 0 else math.inf if amount > 0 else 0.0


def certify(standing: Assessment, claim: str, *, scale: float = 1.0, shift: float = 0.0) -> Certificate:
    """Return the certificate of the decision function ``f / scale + shift``."""
    low, high = standing.intercept_interval
    return Certificate(
        primal=(standing.objective + standing.gap) / scale / scale,
        dual=standing.objective / scale / scale,
        gap=standing.gap / scale / scale,
        relative_gap=_ratio(standing.gap, standing.size),
        kkt_violation=_ratio(standing.violation, standing.unit),
        converged=standing.converged,
        intercept_interval=(low / scale + shift, high / scale + shift),
        claim=claim if standing.converged else NOTHING,
    )


def worst_of(certificates: Sequence[Certificate]) -> Certificate:
    """Return the certificate of a model made of several machines."""
    if len(certificates) == 1:
        return certificates[0]
    worst = max(certificates, key=lambda one: (not one.converged, one.relative_gap, one.kkt_violation))
    return replace(worst, pairs=tuple(certificates))
