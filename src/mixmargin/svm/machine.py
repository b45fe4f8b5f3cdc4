"""Solved duals on the scale that users see."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.svm.certificate import Proofs, certify
from mixmargin.svm.dual import Dual
from mixmargin.svm.solver import Solution


class HullsMeet(Exception):
    """No margin or tube exists without slack, in this problem of a stack. The coefficients are the proof."""

    def __init__(self, coefficients: Floats) -> None:
        self.coefficients, self.problem = coefficients, 0


class Machines(NamedTuple):
    """For each problem of a stack, a decision function f(x) = sum_i coefficients[i] k(x_i, x) + intercept.

    Attributes
    ----------
    coefficients, scores : ndarray
        One per variable. The scores are the dual's, for a warm start with a larger C, or NaN.
    scales : ndarray
        What each dual's solution was divided by, so that the margin lies at f = +1 and -1.
    noises : ndarray
        The rounding errors of the f.
    normals : ndarray of shape (n_problems, n_features)
        Each w, for the linear kernel. For any other, it has no columns.
    """

    coefficients: Floats
    scores: Floats
    intercepts: Floats
    squared_norms: Floats
    scales: Floats
    noises: Floats
    steps: Integers
    normals: Floats
    proofs: Proofs

    @classmethod
    def of(cls, dual: Dual, solution: Solution) -> "Machines":
        """Scale the solution of a dual, or of a stack."""
        standing, coefficients, steps = (
            solution.standing,
            solution.coefficients,
            np.array(solution.steps, ndmin=1),
        )
        scales, shifts = np.ones(len(steps)), np.full(len(steps), dual.shift)
        if dual.has_free_margin:
            # One that was stopped before any margin showed takes the scale that an optimum would have.
            masses = np.add.reduceat(np.abs(coefficients), dual.starts[:-1])
            likely = np.abs(standing.squared_norm) / np.where(masses > 0, masses, 1)
            scales = np.where(standing.unit > 0, standing.unit, np.where(likely > 0, likely, 1))
            coefficients = coefficients / scales.repeat(np.diff(dual.starts))
        normals = np.empty((len(steps), 0)) if solution.normal is None else solution.normal / scales[:, None]
        if solution.centre is not None:
            shifts = shifts - normals @ solution.centre
        return cls(
            coefficients,
            np.full(len(coefficients), np.nan) if solution.scores is None else solution.scores,
            standing.intercept / scales + shifts,
            standing.squared_norm / scales / scales,
            scales,
            standing.noise / scales,
            steps,
            normals,
            certify(standing, scales, shifts),
        )

    @classmethod
    def constant(cls, value: float, n_variables: int, width: int) -> "Machines":
        """Return the one machine f(x) = value, with a normal of this width."""
        proofs, zero = np.zeros(1, Proofs), np.zeros(1)
        proofs["converged"], proofs["low"], proofs["high"] = True, value, value
        variables = np.zeros(n_variables), np.full(n_variables, np.nan)
        return cls(
            *variables,
            zero + value,
            zero,
            zero + 1,
            zero,
            np.zeros(1, np.int64),
            np.zeros((1, width)),
            proofs,
        )

    @classmethod
    def joined(cls, parts: Sequence["Machines"]) -> "Machines":
        """Lay machines end to end."""
        return parts[0] if len(parts) == 1 else cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def put(self, problem: int, variables: Integers, other: "Machines") -> None:
        """Write over one machine with another, whose variables stand at these positions."""
        self.coefficients[variables], self.scores[variables] = other[:2]
        for mine, theirs in zip(self[2:], other[2:], strict=True):
            mine[problem] = theirs[0]
