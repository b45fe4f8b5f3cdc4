"""A small SVM problem, and everything that follows from a choice of multipliers for it.

With the Gram matrix K, the dual is: maximise sum(alpha) - sum_ij alpha_i alpha_j y_i y_j K_ij / 2 subject
to 0 <= alpha_i <= C and sum(alpha y) = 0. The *bias column* form appends a 1 to each point in place of
the intercept b. That adds 1 to every K_ij and drops the equality; b is then sum(alpha y).
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from mixmargin.explain.exact import Number, Numbers, dot, floats, is_rational, root, tidied, tidy
from mixmargin.explain.functions import FeatureMap, Similarity
from mixmargin.explain.margins.classes import Classes
from mixmargin.explain.margins.systems import System
from mixmargin.kernels import KernelCheck, check_kernel

#: Where the numbers are floats, y f this near to 1 is on the margin: the first figure, or the second as a
#: share of the terms that were summed.
_TOLERANCE, _ROUNDING = 1e-8, 1e-14


@dataclass(frozen=True, eq=False)
class Problem:
    """Labelled points and the form of the machine. C is infinite for the hard margin."""

    points: Numbers
    classes: Classes
    names: list[str] | None
    kernel: Similarity
    feature_map: FeatureMap | None
    C: Number
    bias_column: bool

    @property
    def y(self) -> Numbers:
        """Each point's class, as -1 or +1."""
        return self.classes.signs

    @property
    def is_hard(self) -> bool:
        """Whether no slack is allowed."""
        return bool(math.isinf(self.C))

    def lift(self, points: Numbers) -> Numbers:
        """Return the points as the kernel sees them."""
        return self.feature_map.images(points) if self.feature_map else points

    @cached_property
    def features(self) -> Numbers:
        """The training points as the kernel sees them."""
        return self.lift(self.points)

    @cached_property
    def plain_gram(self) -> Numbers:
        """The Gram matrix without a bias column."""
        return self.kernel.gram(self.features, self.features)

    @cached_property
    def gram(self) -> Numbers:
        """The Gram matrix of the dual."""
        return self.plain_gram + int(self.bias_column)

    @cached_property
    def check(self) -> KernelCheck:
        """Whether the Gram matrix is one of dot products."""
        return check_kernel(floats(self.gram))

    def on_margin_system(self, rows: Numbers, alpha: Numbers) -> System:
        """Return f(x_i) = y_i for some rows, in their multipliers and b. The other multipliers are known."""
        weighted = np.vstack([self.gram[rows] * self.y, *([] if self.bias_column else [self.y])])
        rhs = np.r_[self.y[rows], [Fraction(0)] * (not self.bias_column)] - weighted[:, ~rows] @ alpha[~rows]
        intercept = [] if self.bias_column else [[1] * rows.sum() + [0]]
        return System(tidied(np.column_stack([weighted[:, rows], *intercept])), tidied(rhs))


@dataclass(frozen=True, eq=False)
class Machine:
    """The decision function f(x) = sum_i alpha_i y_i k(x_i, x) + b of some multipliers, optimal or not."""

    problem: Problem
    alpha: Numbers

    @cached_property
    def is_exact(self) -> bool:
        """Whether everything is a fraction."""
        return is_rational(self.alpha, self.problem.gram)

    @cached_property
    def tolerance(self) -> Number:
        """How far two values of f may differ and count as equal."""
        terms = (abs(floats(self.problem.gram)) @ abs(floats(self.alpha))).max()
        return 0 if self.is_exact else max(_TOLERANCE, _ROUNDING * terms)

    @cached_property
    def coefficients(self) -> Numbers:
        """Each multiplier times its label."""
        return self.alpha * self.problem.y

    @cached_property
    def balance(self) -> Number:
        """The sum of the `coefficients`."""
        return dot(self.alpha, self.problem.y)

    @cached_property
    def free(self) -> Numbers:
        """Which multipliers lie strictly between 0 and C."""
        return is_free(self.alpha, self.problem.C)

    @cached_property
    def w(self) -> Numbers | None:
        """The normal vector, for the linear kernel."""
        return dot(self.coefficients, self.problem.features) if self.problem.kernel.is_linear else None

    @cached_property
    def products(self) -> Numbers:
        """w.x_i for each point, in the kernel's feature space."""
        return dot(self.problem.plain_gram, self.coefficients)

    @cached_property
    def intercepts(self) -> Numbers:
        """For each point, the b that would put it on its margin."""
        return self._snap(self.problem.y - self.products, 0)

    @cached_property
    def bounds_b_below(self) -> Numbers:
        """Which points need b to be at least their `intercepts`. Free ones bound it above as well."""
        return np.where(self.problem.y > 0, self.alpha < self.problem.C, self.alpha > 0)

    @cached_property
    def b_interval(self) -> tuple[Number, Number]:
        """The least and greatest b that the points allow: alpha < C needs y f >= 1, alpha > 0 y f <= 1."""
        if self.problem.bias_column:
            return self.balance, self.balance
        return (
            max(self.intercepts[self.bounds_b_below], default=-math.inf),
            min(self.intercepts[self.free | ~self.bounds_b_below], default=math.inf),
        )

    @cached_property
    def b(self) -> Number:
        """The mean over the free support vectors or, without any, the middle of `b_interval`."""
        ends = [end for end in self.b_interval if math.isfinite(end)] or [Fraction(0)]
        choices = self.intercepts[self.free] if self.free.any() and not self.problem.bias_column else ends
        return self._snap(np.array([sum(choices) / len(choices)]), 0)[0]

    @cached_property
    def margins(self) -> Numbers:
        """Each point's y f(x)."""
        return self._snap(self._snap(self.problem.y * (self.products + self.b), 1), 0)

    @cached_property
    def slack(self) -> Numbers:
        """How far each y f(x) falls short of 1."""
        return slack_of(self.margins)

    @cached_property
    def excess(self) -> Numbers:
        """By how much each point exceeds its constraint: y f - 1, plus its slack if that is allowed."""
        return self.margins - 1 if self.problem.is_hard else self.margins - 1 + self.slack

    @cached_property
    def squared_norm(self) -> Number:
        """|w|^2, which leaves b out."""
        return dot(self.coefficients, self.products)

    @cached_property
    def penalised_norm(self) -> Number:
        """The squared norm in the objectives, which with a bias column has b in it."""
        return self.squared_norm + (self.b**2 if self.problem.bias_column else 0)

    @property
    def primal(self) -> Number:
        """The primal objective. It bounds the optimum only if the line is feasible."""
        return self.penalised_norm / 2 + (0 if self.problem.is_hard else self.problem.C * self.slack.sum())

    @property
    def dual(self) -> Number:
        """The dual objective."""
        return self.alpha.sum() - self.penalised_norm / 2

    @cached_property
    def violations(self) -> dict[str, Numbers]:
        """By how much each point breaks each KKT condition, for the conditions that are broken."""
        problem, alpha = self.problem, self.alpha
        balance = 0 if problem.bias_column else self.balance
        amounts = multiplier_violations(alpha, balance, problem.C) | {
            "margin": np.where(alpha != problem.C, self.slack, 0),
            "complementarity": np.where(alpha != 0, abs(self.excess), 0),
        }
        return {name: amount for name, amount in amounts.items() if amount.any()}

    def agrees_with(self, other: "Machine") -> bool:
        """Tell whether another machine on the same points and kernel has the same decision function."""
        differences = np.r_[self.products - other.products, self.b - other.b]
        return bool((abs(differences) <= max(self.tolerance, other.tolerance)).all())

    def decide(self, points: Numbers) -> Numbers:
        """Return f at any points."""
        values = self.problem.kernel.gram(self.problem.lift(points), self.problem.features)
        return self._snap(dot(values, self.coefficients) + self.b, 0)

    def _snap(self, values: Numbers, target: int) -> Numbers:
        """Return floats that differ from the target only by rounding as the target itself."""
        if is_rational(values):
            return values
        return tidied(np.where(abs(floats(values) - target) <= self.tolerance, float(target), floats(values)))


@dataclass(frozen=True, eq=False)
class Overlap:
    """Proof that there is no hard margin: weights under which the two classes have the same mean."""

    problem: Problem
    weights: Numbers

    @property
    def point(self) -> Numbers | None:
        """That mean, where the features are explicit."""
        ours = self.problem.y > 0
        return dot(self.weights[ours], self.problem.features[ours]) if self.problem.kernel.is_linear else None


def is_free(alpha: Numbers, C: Number) -> Numbers:
    """Tell which multipliers lie strictly between their bounds."""
    return (alpha > 0) & (alpha < C)


def multiplier_violations(alpha: Numbers, balance: Number, C: Number) -> dict[str, Numbers]:
    """Return by how much the dual's own constraints are broken, which takes no points to tell."""
    return {
        "nonnegative": np.maximum(-alpha, 0),
        "at_most_C": np.maximum(alpha - C, 0),
        "balance": np.array([abs(balance)]),
    }


def slack_of(margins: Numbers) -> Numbers:
    """Return max(0, 1 - y f)."""
    return np.array([max(1 - margin, 0 * abs(margin)) for margin in margins], dtype=object)


def width_of(squared_norm: Number) -> Number:
    """Return the margin's full width, 2 / |w|."""
    return tidy(root(4 / squared_norm)) if squared_norm > 0 else math.inf
