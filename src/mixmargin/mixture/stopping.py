"""When to stop EM. A rule sees the last step, and the objective per unit of weight at every step."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from mixmargin.backends import MixtureData
from mixmargin.backends.ascent import has_arrived
from mixmargin.backends.moments import diagonals, outer_squares
from mixmargin.mixture.em import EMStep


class Rule(Protocol):
    """A test of whether to stop."""

    def __call__(self, step: EMStep[Any], history: Sequence[float], /) -> bool:
        """Tell whether this step is the last."""


STOPS = ("likelihood", "parameters", "labels")

#: By default a fit stops when this much gain remains per row, or parameters move this many widths.
REMAINING_GAIN, RELATIVE_CHANGE = 1e-7, 1e-6


class Goal(NamedTuple):
    """A rule on the objective alone, which is met as soon as one of its parts is."""

    #: Less than this has been gained lately, and less is estimated to remain.
    near: float = 0.0
    #: The last step changed the objective by less than this.
    last: float = 0.0
    #: The last few steps gained less than this.
    stalled: float = 0.0
    #: There is no hope of reaching this.
    rival: float = -math.inf

    def __call__(self, _: EMStep[Any], history: Sequence[float]) -> bool:
        """Tell whether the goal is met."""
        return has_arrived(history, *self)


def near_the_top(tolerance: float, rival: float = -math.inf) -> Rule:
    """Stop when little has been gained lately and little remains, or a rival is out of reach."""
    return Goal(near=tolerance, rival=float(rival))


def small_gain(tolerance: float) -> Rule:
    """Stop, as scikit-learn does, when the objective changes by less than `tolerance`."""
    return Goal(last=tolerance)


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
