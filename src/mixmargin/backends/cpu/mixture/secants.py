"""The two-loop recursion of limited-memory BFGS (Nocedal 1980), compiled because its vectors are short."""

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.cpu.simd import compiled, inlined, item

#: The most by which a plain step is lengthened in directions that the secants know nothing of.
_MOST_STRETCH = 10.0
#: A secant whose slope fell by less than this part shows no usable curvature.
_LEAST_BEND = 1e-3


class Secants:
    """Learns the curvature from the last few points of an ascent, and bends the plain step by it.

    A point comes with the gradient there and with the plain step, a preconditioned gradient.
    """

    def __init__(self, size: int, depth: int) -> None:
        self._history = np.empty((3, depth, size))
        self._last = np.empty((3, size))
        self._count = -1

    def forget(self) -> None:
        """Keep only the last point."""
        self._count = 0

    def direction(self, point: Floats, gradient: Floats, step: Floats) -> tuple[Floats, bool]:
        """Return the way to go from a new point, and whether the ascent was concave on the way to it."""
        way, count = np.empty(len(point)), self._count
        self._count = _learn(self._history, self._last, count, point, gradient, step)
        _bend(self._history, self._count, gradient, step, way)
        return way, self._count > count


@compiled
def _learn(history: Floats, last: Floats, count: int, point: Floats, gradient: Floats, step: Floats) -> int:
    before = after = 0.0
    for j in range(len(point) if count >= 0 else 0):
        before += (point[j] - last[0, j]) * last[1, j]
        after += (point[j] - last[0, j]) * gradient[j]
    usable, slot = before - after > _LEAST_BEND * abs(before), count % history.shape[1]
    for j in range(len(point)):
        if usable:
            history[0, slot, j] = point[j] - last[0, j]
            history[1, slot, j], history[2, slot, j] = last[1, j] - gradient[j], last[2, j] - step[j]
        last[0, j], last[1, j], last[2, j] = point[j], gradient[j], step[j]
    return max(0, count + usable)


@inlined
def _dot(history: Floats, part: int, slot: int, vector: Floats) -> float:
    product = 0.0
    for j in range(len(vector)):
        product += item(history, (part, slot, j)) * item(vector, j)
    return product


@compiled
def _bend(history: Floats, count: int, gradient: Floats, step: Floats, way: Floats) -> None:
    _, depth, size = history.shape
    known, rest = min(count, depth), np.empty(size)
    parts, curvatures, stretch = np.empty(depth), np.empty(depth), 1.0
    for j in range(size):
        rest[j], way[j] = gradient[j], step[j]
    for age in range(known):
        slot, curvature, plain = (count - 1 - age) % depth, 0.0, 0.0
        part = _dot(history, 0, slot, rest)
        for j in range(size):
            curvature += item(history, (0, slot, j)) * item(history, (1, slot, j))
            plain += item(history, (2, slot, j)) * item(history, (1, slot, j))
        parts[age], curvatures[age] = part / curvature, curvature
        for j in range(size):
            rest[j] -= part / curvature * item(history, (1, slot, j))
            way[j] -= part / curvature * item(history, (2, slot, j))
        if age == 0 and curvature > plain > 0:
            stretch = min(curvature / plain, _MOST_STRETCH)
    for j in range(size):
        way[j] *= stretch
    for age in range(known - 1, -1, -1):
        slot = (count - 1 - age) % depth
        part = parts[age] - _dot(history, 1, slot, way) / curvatures[age]
        for j in range(size):
            way[j] += part * item(history, (0, slot, j))
