"""The candidates of a search: given values, or a grid that follows the data and grows at its edges."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from mixmargin.arrays import Floats

#: Neighbours on an automatic axis differ by this factor.
STEP = 4.0
#: Values that an automatic axis may gain.
MAX_GROWTH = 6
#: Fits slow down with C. After so many new values, the last must have gained this share of a standard error.
_FREE_GROWTH, _LEAST_GAIN = 2, 0.25


class Grid:
    """All combinations of the axes' values, in `GridSearchCV`'s order. Only `automatic` axes grow."""

    def __init__(self, axes: dict[str, Sequence[Any]], automatic: Sequence[str]) -> None:
        self.axes = {name: list(axes[name]) for name in sorted(axes)}
        self._room = dict.fromkeys(automatic, MAX_GROWTH)

    def candidates(self) -> list[dict[str, Any]]:
        """Return each combination as parameters."""
        return [
            dict(zip(self.axes, values, strict=True)) for values in itertools.product(*self.axes.values())
        ]

    def best(self, scores: Floats) -> int:
        """Return the first of the best candidates; among equals, one that is off the automatic edges."""
        candidates, scores = self.candidates(), np.nan_to_num(scores, nan=-np.inf)
        return min(
            np.flatnonzero(scores == scores.max()).tolist(), key=lambda i: len(self._edges(candidates[i]))
        )

    def grow(self, scores: Floats, errors: Floats) -> bool:
        """Extend the axes on whose edge the best lies, and tell whether any was. `errors` are the scores'."""
        index = self.best(scores)
        best = self.candidates()[index]
        edges = [name for name in self._edges(best) if self._room[name]]
        if "C" in edges and best["C"] == self.axes["C"][-1] and self._room["C"] <= MAX_GROWTH - _FREE_GROWTH:
            before = np.fmax.reduce(scores.reshape(len(self.axes["C"]), -1)[:-1], axis=None)
            if scores[index] - before < _LEAST_GAIN * errors[index]:
                edges.remove("C")
        for name in edges:
            axis = self.axes[name]
            self.axes[name] = [axis[0] / STEP, *axis] if best[name] == axis[0] else [*axis, axis[-1] * STEP]
            self._room[name] -= 1
        return bool(edges)

    def _edges(self, candidate: dict[str, Any]) -> list[str]:
        return [name for name in self._room if candidate[name] in (self.axes[name][0], self.axes[name][-1])]


def around(centre: float, below: int, above: int) -> list[float]:
    """Return an automatic axis with so many values below and above its centre."""
    return [centre * STEP**power for power in range(-below, above + 1)]
