"""Rows in parts, behind the `Design` contract: each product is a sum over the parts."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.svm.design import _DenseDesign
from mixmargin.backends.cpu.svm.rows import median_row, sample_of
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.design import Columns, Design
from mixmargin.backends.parts.base import Parts, Result, as_rows

#: Rows are centred this many entries at a time.
_PIECE_ENTRIES = 1 << 17
#: Chosen rows are fetched if they have at most this many entries per variable, which is less than the
#: solver's own vectors. The screened problems of a narrow table are then solved without a round trip.
_FETCHED_ENTRIES = 8


def centred_design(X: Parts, rows: Integers, groups: Integers, team: Team) -> tuple[Design, Columns]:
    """Return X[rows] - centre with a column of ones for each group."""
    centre, width = median_row(X[sample_of(rows)]), X.shape[1] + int(groups.max()) + 1
    design = _PartedDesign(X, centre, rows, groups, np.empty((0, width)), team)
    spreads, squares = design.reduce(
        partial(_sizes, len(centre)), _merge_sizes, np.arange(len(rows)), np.ones(len(rows))
    )
    return design, Columns(centre, spreads, squares / len(rows))


def project(X: Parts, centre: Floats, normals: Floats, team: Team) -> Floats:
    """Return (X - centre) @ normals.T in host memory."""
    task = partial(_project, X.dtype, centre, normals)
    return np.concatenate(X.run(task, add, [(block,) for block in X.blocks], team))


class _PartedDesign:
    """The variables' rows of a table in parts, followed by a few `extra` ones in memory."""

    def __init__(
        self, X: Parts, centre: Floats, rows: Integers, groups: Integers, extra: Floats, team: Team
    ) -> None:
        self._X, self._centre, self._team = X, centre, team
        self._rows, self._groups, self._extra = rows, groups, extra
        self.n_rows, self.width = len(rows) + len(extra), extra.shape[1]

    def values(self, z: Floats) -> Floats:
        w, intercepts = np.split(z, [len(self._centre)])
        products = project(self._X, self._centre, w, self._team)
        return np.append(products[self._rows] + intercepts[self._groups], self._extra @ z)

    def combine(self, coefficients: Floats, chosen: Integers | None = None) -> Floats:
        if chosen is None:
            chosen = coefficients.nonzero()[0]
            coefficients = coefficients[chosen]
        return self.reduce(_combination, add, chosen, coefficients)

    def normal_matrix(self, chosen: Integers, weights: Floats) -> Floats:
        return self.reduce(_square, add, chosen, weights)

    def weighted_rows(self, chosen: Integers, weights: Floats) -> Iterator[Floats]:
        """Yield the rows' triangular factor, which stands for them in a QR factorisation."""
        yield self.reduce(_triangle, _merge_triangles, chosen, weights)

    def take(self, chosen: Integers, extra: Floats) -> Design:
        rows, groups = self._rows[chosen], self._groups[chosen]
        if len(chosen) * self.width > _FETCHED_ENTRIES * self.n_rows:
            return _PartedDesign(self._X, self._centre, rows, groups, extra, self._team)
        return _DenseDesign(
            np.vstack([_piece(self._X[rows], self._centre, groups, self.width), extra]), self._team
        )

    def reduce(
        self, task: Callable[[Floats, Floats], Result], merge: Callable[[Result, Result], Result],
        chosen: Integers, values: Floats,
    ) -> Result:  # fmt: skip
        """Merge ``task(A[piece], values[piece])`` over pieces of the chosen variables."""
        is_extra = chosen >= len(self._rows)
        result = task(self._extra[chosen[is_extra] - len(self._rows)], values[is_extra])
        chosen, values = chosen[~is_extra], values[~is_extra]
        arguments = [
            (block, places, self._groups[chosen[members]], values[members])
            for block, members, places in self._X.locate(self._rows[chosen])
        ]
        if not arguments:
            return result
        on_part = partial(_on_part, task, merge, self._X.dtype, self._centre, self.width)
        with warnings.catch_warnings():
            # The values are new at each step, and within the graph they outlive the death of a worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return merge(result, self._X.run(on_part, merge, arguments, self._team))


def _on_part(
    task: Callable[[Floats, Floats], Result], merge: Callable[[Result, Result], Result], dtype: np.dtype[Any],
    centre: Floats, width: int, block: Any, places: Integers, groups: Integers, values: Floats,
) -> Result:  # fmt: skip
    X = as_rows(block, dtype)
    with Team(1):
        pieces = spans(len(places), max(4 * width, _PIECE_ENTRIES // width))
        return reduce(
            merge, (task(_piece(X[places[s]], centre, groups[s], width), values[s]) for s in pieces)
        )


def _piece(X: Floats, centre: Floats, groups: Integers, width: int) -> Floats:
    A = np.empty((len(X), width))
    np.subtract(X, centre, out=A[:, : len(centre)], dtype=np.float64)
    A[:, len(centre) :] = groups[:, None] == np.arange(width - len(centre))
    return A


def _project(dtype: np.dtype[Any], centre: Floats, normals: Floats, block: Any) -> list[Floats]:
    X = as_rows(block, dtype)
    with Team(1):
        pieces = spans(len(X), max(1, _PIECE_ENTRIES // len(centre)))
        return [np.concatenate([(X[piece] - centre) @ normals.T for piece in pieces])]


def _sizes(n_columns: int, A: Floats, _: Floats) -> tuple[Floats, float]:
    return np.abs(A).max(axis=0, initial=0), float(np.vdot(A[:, :n_columns], A[:, :n_columns]))


def _merge_sizes(these: tuple[Floats, float], those: tuple[Floats, float]) -> tuple[Floats, float]:
    return np.maximum(these[0], those[0]), these[1] + those[1]


def _combination(A: Floats, coefficients: Floats) -> Floats:
    return coefficients @ A


def _square(A: Floats, weights: Floats) -> Floats:
    weighted = A * np.sqrt(weights)[:, None]
    return weighted.T @ weighted


def _triangle(A: Floats, weights: Floats) -> Floats:
    return _merge_triangles(A * np.sqrt(weights)[:, None], np.zeros((1, A.shape[1])))


def _merge_triangles(these: Floats, those: Floats) -> Floats:
    return np.asarray(np.linalg.qr(np.vstack([these, those]), mode="r"))
