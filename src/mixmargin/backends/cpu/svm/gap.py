"""The pass behind `mixmargin.svm.certificate`: the best intercepts, and the duality gap at them.

The variables may be those of several problems, end to end: problem k has those from ``starts[k]`` on.
"""

from typing import Any, NamedTuple

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.simd import compiled, inlined, keep_compact
from mixmargin.backends.variables import Assessment, Variables

#: An optimum of zero has no relative error, so the gap is then set against this share of sum |beta|.
_OBJECTIVE_FLOOR = 1e-6
#: The intercept makes way for rounding only if that could cost this share of the objective or, where
#: no slack is allowed, miss the margin by this share. Textbook answers thus stay exact.
_SLIGHT_LOSS, _SLIGHT_MISS = 1e-9, 1e-13
#: A wary intercept keeps the rows that are on the margin so many doubts outside it.
_CAUTION = 2.0


class Standard(NamedTuple):
    """What problems of one kind are judged by. `mixmargin.svm.dual` defines the terms.

    Attributes
    ----------
    violation, gap : float
        The tolerances.
    unit : float
        NaN where the margin is itself an unknown.
    primal_norm, dual_norm, mismatch : float
        For a solver that keeps a w of its own: |w|^2, |X'beta|^2 and |w - X'beta|^2 / 2.
    """

    violation: float
    gap: float
    unit: float
    n_groups: int
    is_hard: bool
    is_balanced: bool
    primal_norm: float = np.nan
    dual_norm: float = np.nan
    mismatch: float = 0.0


def measure_gaps(
    variables: Variables, targets: Floats, doubts: Floats, starts: Integers, standard: Standard
) -> Floats:
    """Return a row for each field of `Assessment`, with a column for each problem."""
    figures, kinks = np.empty((len(Assessment._fields), len(starts) - 1)), np.empty((3, len(targets) + 1))
    _measure(tuple(variables), targets, doubts, starts, tuple(standard), kinks, figures)
    return figures


@compiled
def cut(variables: Any, start: int, stop: int) -> Any:
    """Return a view of one problem's variables."""
    scores, coefficients, lower, upper, groups = variables
    return (
        scores[start:stop],
        coefficients[start:stop],
        lower[start:stop],
        upper[start:stop],
        groups[start:stop],
    )


@inlined
def _best_intercept(variables: Any, doubts: Floats, caution: float, group: int, kinks: Floats) -> float:
    """Return the intercept that minimises a group's gap, or the middle of the interval that does.

    The gap is piecewise linear with a kink at each score, so this is a weighted median.
    """
    scores, coefficients, lower, upper, groups = variables
    high, low = -np.inf, np.inf
    for i in range(len(scores)):
        kinks[0, i] = scores[i] + (caution if upper[i] > 0 else -caution) * doubts[i]
        high = max(high, kinks[0, i] if (groups[i] == group) & (coefficients[i] < upper[i]) else -np.inf)
        low = min(low, kinks[0, i] if (groups[i] == group) & (coefficients[i] > lower[i]) else np.inf)
    if not high > low:
        return low if high == -np.inf else high if low == np.inf else (high + low) / 2

    count = np.uint64(0)
    for i in range(len(scores)):
        score = kinks[0, count] = kinks[0, i]
        kinks[1, count], kinks[2, count] = coefficients[i] - lower[i], upper[i] - coefficients[i]
        count += np.uint64((groups[i] == group) & (low <= score) & (score <= high))
    while low < high:
        middle = low / 2 + high / 2
        middle = middle if low <= middle < high else low
        rise, fall, below, above = 0.0, 0.0, low, high
        for k in range(count):
            is_below = kinks[0, k] <= middle
            rise += kinks[1, k] if is_below else 0.0
            fall += 0.0 if is_below else kinks[2, k]
            below = max(below, kinks[0, k] if is_below else low)
            above = min(above, high if is_below else kinks[0, k])
        # An exact tie, common with equal bounds, must not be left to rounding.
        low, high = (low, below) if rise >= fall * (1 - 1e-9) else (above, high)
    return low


@inlined
def _ratio(amount: float, allowed: float) -> float:
    """Divide, taking 0 / 0 for 0 and any other NaN for infinity."""
    ratio = amount / allowed if amount + allowed != 0 else 0.0
    return ratio if ratio == ratio else np.inf


@compiled
def _measure(
    variables: Any,
    all_targets: Floats,
    all_doubts: Floats,
    starts: Integers,
    standard: Any,
    kinks: Floats,
    figures: Floats,
) -> None:
    keep_compact()
    tolerance, gap_tolerance, given_unit, n_groups, is_hard, is_balanced = standard[:6]
    primal_norm, dual_norm, mismatch = standard[6:]
    for k in range(len(starts) - 1):
        scores, coefficients, lower, upper, groups = part = cut(variables, starts[k], starts[k + 1])
        targets, doubts, intercepts = all_targets[starts[k] :], all_doubts[starts[k] :], figures[:, k]
        for caution in (0.0, _CAUTION):
            for group in range(n_groups):
                intercepts[group] = intercepts[1] = _best_intercept(part, doubts, caution, group, kinks)
            rise, fall = -np.inf, np.inf
            gap = worst_gap = reward = squared_norm = mass = noise = 0.0
            for i in range(len(scores)):
                miss = scores[i] - intercepts[groups[i]]
                up, down = upper[i] - coefficients[i], coefficients[i] - lower[i]
                rise, fall = max(rise, miss if up > 0 else -np.inf), min(fall, miss if down > 0 else np.inf)
                # Infinite room marks a constraint, not a loss: that is for the KKT violation to judge.
                up, down = up if up < np.inf else 0.0, down if down < np.inf else 0.0
                gap += max(up * miss, -down * miss)
                worst_gap += max(up * (miss + doubts[i]), down * (doubts[i] - miss))
                reward += coefficients[i] * targets[i]
                squared_norm += coefficients[i] * (targets[i] - scores[i])
                mass, noise = mass + abs(coefficients[i]), max(noise, doubts[i])
            size = abs(reward) + abs(squared_norm)
            if not (
                worst_gap - gap > _SLIGHT_LOSS * size or (is_hard and noise * mass > _SLIGHT_MISS * size)
            ):
                break

        intercept, violation = intercepts[0] / 2 + intercepts[1] / 2, max(rise - fall, 0.0)
        low, high = intercept + (0.0 if violation else rise), intercept + (0.0 if violation else fall)
        unit, has_free_margin = given_unit, np.isnan(given_unit)
        if has_free_margin:  # Dividing by it gives the optimum of a C-SVC, whose objectives we report.
            unit = max((intercepts[1] - intercepts[0]) / 2, 0.0)
            reward = unit * mass
        objective, gap = reward - (squared_norm if np.isnan(dual_norm) else dual_norm) / 2, gap + mismatch
        size = max(-objective, objective + gap, _OBJECTIVE_FLOOR * unit * mass)
        if not is_balanced:  # A one-class optimum is zero when the origin lies among the rows.
            size = max(size, noise * mass / _OBJECTIVE_FLOOR)
        excess = max(
            _ratio(violation + 2 * noise, tolerance * unit),
            _ratio(worst_gap + mismatch, gap_tolerance * size),
        )
        # Without a margin there is no machine, however exact the zeros are. Nor is there with a NaN in it.
        if (has_free_margin and unit == 0) or np.isnan(objective + gap):
            excess = np.inf
        norm = squared_norm if np.isnan(primal_norm) else primal_norm
        shares = _ratio(violation, unit), _ratio(gap, size)
        for field, figure in enumerate(
            (intercept, low, high, unit, violation, objective, gap, shares[0], shares[1], norm, noise, excess)
        ):
            figures[field, k] = figure
