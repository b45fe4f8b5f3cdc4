"""A solved dual on the scale that users see."""

from dataclasses import dataclass

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.svm.certificate import Certificate, certify
from mixmargin.svm.dual import Dual
from mixmargin.svm.solver import Solution


class HullsMeet(Exception):
    """No margin or tube exists without slack. The coefficients are the proof."""

    def __init__(self, coefficients: Floats) -> None:
        self.coefficients = coefficients


@dataclass(frozen=True)
class Machine:
    """One decision function f(x) = sum_i coefficients[i] k(x_i, x) + intercept.

    Attributes
    ----------
    coefficients : ndarray
        One per variable of the dual.
    scale : float
        What the dual's solution was divided by, so that the margin lies at f = +1 and -1.
    noise : float
        The rounding error of f.
    normal : ndarray or None
        w, for the linear kernel.
    scores : ndarray or None
        The dual's scores, for a warm start with a larger C.
    """

    coefficients: Floats
    intercept: float
    certificate: Certificate
    squared_norm: float
    scale: float
    noise: float
    steps: int
    normal: Floats | None
    scores: Floats | None = None

    @classmethod
    def of(cls, dual: Dual, solution: Solution, claim: str, max_steps: float) -> "Machine":
        """Scale a solution, or raise `HullsMeet` if it shows that there is no margin to scale by."""
        standing, normal = solution.standing, solution.normal
        scale = standing.unit if dual.has_free_margin else 1.0
        if solution.vanishes or (scale == 0 and solution.steps < max_steps):
            raise HullsMeet(solution.coefficients)
        if scale == 0:  # Stopped before any margin showed: take the scale that an optimum would have.
            scale = abs(standing.squared_norm) / (float(np.abs(solution.coefficients).sum()) or 1.0) or 1.0
        shift = dual.shift
        if normal is not None:
            normal = normal / scale
            shift -= 0.0 if solution.centre is None else float(normal @ solution.centre)
        return cls(
            coefficients=solution.coefficients / scale,
            intercept=standing.intercept / scale + shift,
            certificate=certify(standing, claim, scale=scale, shift=shift),
            squared_norm=standing.squared_norm / scale / scale,
            scale=scale,
            noise=standing.noise / scale,
            steps=solution.steps,
            normal=normal,
            scores=solution.scores,
        )
