"""When to stop EM. A rule sees the last step, and the objective per unit of weight at every step."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from mixmargin.backends import MixtureData
from mixmargin.backends.moments import diagonals, outer_squares
from mixmargin.mixture.em import EMStep

Rule: TypeAlias = Callable[[EMStep[Any], Sequence[float]], bool]

STOPS = ("likelihood", "parameters", "labels")

#: By default a fit stops when this much gain remains per row, or parameters move this many widths.
REMAINING_GAIN, RELATIVE_CHANGE = 1e-7, 1e-6
#: Gains are summed over this many steps, because accelerated ones are uneven.
_WINDOW = 3
#: A gain below the first is rounding. So is a loss below the second, as with covariances on the floor.
_LEAST_GAIN, _MOST_NOISE = 1e-12, 1e-5


def recent_gain(history: Sequence[float]) -> float:
    """Return the gain of the last few steps, or infinity before there have been that many."""
    return abs(history[-1] - history[-1 - _WINDOW]) if len(history) > _WINDOW else math.inf


def remaining_gain(history: Sequence[float]) -> float:
    """Estimate what further steps would gain, were the gains to keep falling as they have (Aitken).

    Gains that do not fall mark a plateau rather than the top, and give infinity.
    """
    if len(history) > 1 and -_MOST_NOISE < history[-1] - history[-2] <= _LEAST_GAIN:
        return 0.0
    window = min(_WINDOW, (len(history) - 1) // 2)
    if window < 1:
        return math.inf
    last = abs(history[-1] - history[-1 - window])
    earlier = abs(history[-1 - window] - history[-1 - 2 * window])
    return last * last / (earlier - last) if last < earlier else math.inf


def near_the_top(tolerance: float) -> Rule:
    """Stop when little has been gained lately, and little remains."""

    def rule(_: EMStep[Any], history: Sequence[float]) -> bool:
        remaining = remaining_gain(history)
        return remaining == 0 or max(remaining, recent_gain(history)) < tolerance

    return rule


def small_gain(tolerance: float) -> Rule:
    """Stop, as scikit-learn does, when the objective changes by less than `tolerance`."""
    return lambda _, history: len(history) > 1 and abs(history[-1] - history[-2]) < tolerance


def small_move(tolerance: float | None) -> Rule:
    """Stop when no parameter moves by `tolerance` or, without one, by a tiny part of its own scale."""

    def rule(step: EMStep[Any], _: Sequence[float]) -> bool:
        old, new = step.mixture, step.updated
        moves = [new.weights - old.weights, new.means - old.means, new.covariances - old.covariances]
        if tolerance is None:
            widths = np.sqrt(diagonals(new.covariances))
            moves[1:] = moves[1] / widths, moves[2] / outer_squares(widths, new.covariances)
        limit = RELATIVE_CHANGE if tolerance is None else tolerance
        return all(np.abs(move).max() < limit for move in moves)

    return rule


def steady_labels(data: MixtureData, fraction: float) -> Rule:
    """Stop when an M step relabels at most this fraction of the rows' weight."""

    def rule(step: EMStep[Any], _: Sequence[float]) -> bool:
        return data.relabelled(step.mixture.gaussians, step.updated.gaussians) <= fraction * data.total_weight

    return rule


def stop_rule(stop: str, tolerance: float | None, data: MixtureData) -> Rule:
    """Return the rule that an estimator's ``stop`` and ``tol`` ask for. None is the automatic tolerance."""
    if stop == "labels":
        return steady_labels(data, tolerance or 0.0)
    if stop == "parameters":
        return small_move(tolerance)
    return near_the_top(REMAINING_GAIN) if tolerance is None else small_gain(tolerance)
