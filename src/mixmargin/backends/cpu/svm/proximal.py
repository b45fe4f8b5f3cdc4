"""The passes over the variables within one proximal step of `mixmargin.svm.lagrangian`."""

from typing import NamedTuple

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu import simd
from mixmargin.backends.cpu.simd import Vector, bits, compiled, fma, inlined, load, store

_MAX_LINE_STEPS = 100
#: The line search ends when the slope has fallen to this share.
_LINE_ACCURACY = 0.01

_UNCLIPPED, _COEFFICIENTS, _ORIGIN, _SIGMAS, _INVERSE_SIGMAS, _LOWER, _UPPER, _SLOPES = range(8)


class Projection(NamedTuple):
    """The variables that changed and by how much, those between their bounds, and beta's move.

    `distance` is the sum of (beta - beta0)^2 / sigma, and `violation` the largest |beta - beta0| / sigma.
    """

    moved: Integers
    changes: Floats
    inside: Integers
    distance: float
    violation: float


class Clipping:
    """beta = clip(beta0 + sigma * residual, lower, upper), as the residuals move along lines."""

    def __init__(self, lower: Floats, upper: Floats, coefficients: Floats) -> None:
        self._size = len(lower)
        # Spare lanes hold variables that are fixed at zero.
        self._state = np.zeros((8, self._size + -self._size % simd.DOUBLES))
        self._rows = self._state[:, : self._size]
        self._rows[_LOWER], self._rows[_UPPER], self._rows[_COEFFICIENTS] = lower, upper, coefficients
        self._lists, self._changes = np.empty((2, self._size), np.int64), np.empty(self._size)

    @property
    def coefficients(self) -> Floats:
        """The current beta."""
        return self._rows[_COEFFICIENTS]

    def restart(self, sigmas: Floats, residuals: Floats) -> None:
        """Make beta the new beta0. It stays as it is until the next `move`."""
        rows = self._rows
        rows[_ORIGIN], rows[_SIGMAS] = rows[_COEFFICIENTS], sigmas
        np.reciprocal(sigmas, out=rows[_INVERSE_SIGMAS])
        np.add(rows[_ORIGIN], np.multiply(sigmas, residuals, out=rows[_UNCLIPPED]), out=rows[_UNCLIPPED])

    def search(self, slopes: Floats, decrement: float, squared_step: float) -> tuple[float, bool]:
        """Return the best length of a Newton step, and whether the whole step met a kink.

        The step lowers the residuals by `slopes`, and changes w by a squared length of `squared_step`.
        """
        self._rows[_SLOPES] = slopes
        return _search(self._state, decrement, squared_step)

    def move(self, length: float) -> Projection:
        """Go so far along the last line that was searched. The result is valid until the next move."""
        n_moved, n_inside, *sizes = _move(self._state, length, self._lists, self._changes)
        return Projection(
            self._lists[0, :n_moved], self._changes[:n_moved], self._lists[1, :n_inside], *sizes
        )


@inlined
def _clip(value: Vector, low: Vector, high: Vector) -> Vector:
    return simd.minimum(simd.maximum(value, low), high)


@compiled
def _move(state: Floats, length: float, lists: Integers, changes: Floats) -> tuple[int, int, float, float]:
    n_moved = n_inside = 0
    distance = violation = simd.splat(load(state, 0), 0)
    for i in range(0, state.shape[1], simd.DOUBLES):
        low, high, old = load(state, (_LOWER, i)), load(state, (_UPPER, i)), load(state, (_COEFFICIENTS, i))
        rate = load(state, (_SIGMAS, i)) * load(state, (_SLOPES, i))
        value = fma(rate, -length, load(state, (_UNCLIPPED, i)))
        new = _clip(value, low, high)
        store(state, (_UNCLIPPED, i), value)
        shift = abs(new - load(state, (_ORIGIN, i)))
        miss = shift * load(state, (_INVERSE_SIGMAS, i))
        distance, violation = fma(miss, shift, distance), simd.maximum(miss, violation)

        lanes = bits(new != old)
        while lanes:
            k = i + simd.lowest_bit(lanes)
            clipped = min(max(state[_UNCLIPPED, k], state[_LOWER, k]), state[_UPPER, k])
            lists[0, n_moved], changes[n_moved] = k, clipped - state[_COEFFICIENTS, k]
            n_moved, lanes = n_moved + 1, lanes & (lanes - 1)
        store(state, (_COEFFICIENTS, i), new)
        lanes = bits((low < value) & (value < high))
        while lanes:
            lists[1, n_inside] = i + simd.lowest_bit(lanes)
            n_inside, lanes = n_inside + 1, lanes & (lanes - 1)
    return n_moved, n_inside, simd.total(distance), simd.largest(violation)


@compiled
def _search(state: Floats, decrement: float, squared_step: float) -> tuple[float, bool]:
    """Find the zero of the piecewise linear slope by Newton's iteration, kept within a bracket."""
    shortest, longest, length, derivative = 0.0, np.inf, 1.0, 0.0
    for attempt in range(_MAX_LINE_STEPS):
        gains = curvatures = simd.splat(load(state, 0), 0)
        kinks = 0
        for i in range(0, state.shape[1], simd.DOUBLES):
            low, high, old = load(state, (_LOWER, i)), load(state, (_UPPER, i)), load(state, (_UNCLIPPED, i))
            slope = load(state, (_SLOPES, i))
            rate = load(state, (_SIGMAS, i)) * slope
            new = fma(rate, -length, old)
            gains = fma(_clip(old, low, high) - _clip(new, low, high), slope, gains)
            curvatures += simd.where((low < new) & (new < high), rate * slope, 0)
            kinks |= (bits(old > low) ^ bits(new > low)) | (bits(old < high) ^ bits(new < high))
        if attempt == 0 and kinks == 0 and simd.total(curvatures) > 0:
            return 1.0, False
        derivative = length * squared_step + simd.total(gains) - decrement
        if abs(derivative) <= _LINE_ACCURACY * decrement:
            break
        shortest, longest = (length, longest) if derivative < 0 else (shortest, length)
        length -= derivative / (squared_step + simd.total(curvatures))
        if not shortest < length < longest:
            length = (
                4 * shortest if longest == np.inf else (shortest + longest) / 2 if shortest else longest / 8
            )
    # A slope that never turns is a rounding error in the gradient, not a way down.
    return (length if longest < np.inf or abs(derivative) <= _LINE_ACCURACY * decrement else 0.0), True
