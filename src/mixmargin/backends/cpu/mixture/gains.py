"""What the objectives of an ascent so far say of those to come. Python and compiled code both ask."""

import math
from collections.abc import Sequence

from mixmargin.arrays import Floats
from mixmargin.backends.cpu.simd import inlined

History = Sequence[float] | Floats

#: Gains are summed over this many steps, because accelerated ones are uneven.
_WINDOW = 3
#: A gain below the first is rounding. So is a loss below the second, as with covariances on the floor.
_LEAST_GAIN, _MOST_NOISE = 1e-12, 1e-5
#: After a few steps, a run is given up if this many times its recent gain would still leave it behind.
_HOPE, _LEAST_STEPS = 6, 5


@inlined
def recent_gain(history: History) -> float:
    """Return the gain of the last few steps, or infinity before there have been that many."""
    return abs(history[-1] - history[-1 - _WINDOW]) if len(history) > _WINDOW else math.inf


@inlined
def remaining_gain(history: History) -> float:
    """Estimate what further steps would gain, were the gains to keep falling as they have (Aitken).

    Gains that do not fall mark a plateau rather than the top, and give infinity.
    """
    if len(history) > 1 and -_MOST_NOISE < history[-1] - history[-2] <= _LEAST_GAIN:
        return 0.0
    if len(history) < 3:
        return math.inf
    window = _WINDOW if len(history) > 2 * _WINDOW else (len(history) - 1) // 2
    last = abs(history[-1] - history[-1 - window])
    earlier = abs(history[-1 - window] - history[-1 - 2 * window])
    return last * last / (earlier - last) if last < earlier else math.inf


@inlined
def may_reach(history: History, target: float) -> bool:
    """Tell whether a run has any hope of an objective."""
    return history[-1] + _HOPE * recent_gain(history) >= target


@inlined
def has_arrived(history: History, near: float, last: float, stalled: float, rival: float) -> bool:
    """Tell whether a run should end. See `mixmargin.mixture.stopping.Goal`."""
    remaining, recent = remaining_gain(history), recent_gain(history)
    return (
        (near > 0 and (remaining == 0 or (remaining < near and recent < near)))
        or (len(history) > 1 and abs(history[-1] - history[-2]) < last)
        or recent < stalled
        or (len(history) >= _LEAST_STEPS and not may_reach(history, rival))
    )
