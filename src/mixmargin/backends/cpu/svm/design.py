"""The design matrix of a linear machine, and the three products that Newton's method needs of it."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.cpu.simd import compiled, item
from mixmargin.backends.cpu.svm.rows import Table, add_rows, add_sparse_rows, choose_frame, sample_of
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.design import Columns, Design

#: Entries that one task reads, and that one piece of a Hessian holds.
_TASK_ENTRIES = 1 << 19
_PIECE_ENTRIES = 1 << 17
#: Pieces whose squares are held at once.
_BATCH = 16


def centred_design(X: Matrix, rows: Integers, groups: Integers, team: Team) -> tuple[Design, Columns]:
    """Return X[rows] - centre with a column of ones for each group, stored sparse if that is mostly zeros."""
    frame, n_groups = choose_frame(X[sample_of(rows)], centred=True), int(groups.max()) + 1
    width = X.shape[1] + n_groups
    if frame.is_sparse:
        table = Table(X if np.array_equal(rows, np.arange(X.shape[0])) else X[rows], frame, team)
        ones = sparse.csr_array((np.ones(len(rows)), groups.astype(np.int32), np.arange(len(rows) + 1)))
        A = sparse.hstack([table.matrix, ones], format="csr")
        spreads = np.zeros(width)
        np.maximum.at(spreads, A.indices, np.abs(A.data))
        return _SparseDesign(A, team), Columns(frame.centre, spreads, float(table.squared_norms.mean()))

    A = np.empty((len(rows), width))

    def fill(part: slice) -> Floats:
        sizes = np.zeros((2, width))
        _fill(X, rows[part], groups[part], frame.centre, A[part], sizes)
        return sizes

    design = _DenseDesign(A, team)
    sizes = np.array(team.map(fill, design.parts))
    return design, Columns(frame.centre, sizes[:, 0].max(axis=0), float(sizes[:, 1].sum()) / len(rows))


class _DenseDesign:
    def __init__(self, A: Matrix, team: Team) -> None:
        self._A, self._team = A, team
        self.n_rows, self.width = A.shape
        self.parts = spans(self.n_rows, max(1, _TASK_ENTRIES * self.n_rows // A.size))

    def values(self, z: Floats) -> Floats:
        if len(self.parts) == 1:
            return self._A @ z
        out = np.empty(self.n_rows)
        self._team.map(lambda part: np.dot(self._A[part], z, out=out[part]), self.parts)
        return out

    def combine(self, coefficients: Floats, chosen: Integers | None = None) -> Floats:
        if chosen is not None:
            out = np.zeros(self.width)
            add_rows(self._A, chosen, coefficients, out)
            return out
        first, *others = self._team.map(lambda part: coefficients[part] @ self._A[part], self.parts)
        return sum(others, first)

    def normal_matrix(self, chosen: Integers, weights: Floats) -> Floats:

        def task(part: slice) -> Floats:
            piece = self._piece(chosen[part], weights[part])
            return piece.T @ piece

        pieces, total = self._pieces(len(chosen)), np.zeros((self.width, self.width))
        for batch in spans(len(pieces), _BATCH):
            for square in self._team.map(task, pieces[batch]):
                total += square
        return total

    def weighted_rows(self, chosen: Integers, weights: Floats) -> Iterator[Floats]:
        return (self._piece(chosen[part], weights[part]) for part in self._pieces(len(chosen)))

    def take(self, chosen: Integers, extra: Floats) -> Design:
        A = np.empty((len(chosen) + len(extra), self.width))
        self._A.take(chosen, axis=0, out=A[: len(chosen)], mode="clip")
        A[len(chosen) :] = extra
        return _DenseDesign(A, self._team)

    def _pieces(self, n_rows: int) -> list[slice]:
        return spans(n_rows, max(512, _PIECE_ENTRIES // self.width))

    def _piece(self, chosen: Integers, weights: Floats) -> Floats:
        piece = np.empty((len(chosen), self.width))
        _scale_rows(self._A, chosen, weights, piece)
        return piece


class _SparseDesign(_DenseDesign):
    def __init__(self, A: Matrix, team: Team) -> None:
        super().__init__(A, team)
        self._csr = A.data, A.indices.astype(np.uint32), A.indptr.astype(np.int64)

    def values(self, z: Floats) -> Floats:
        return self._A @ z

    def combine(self, coefficients: Floats, chosen: Integers | None = None) -> Floats:
        if chosen is None:
            chosen = coefficients.nonzero()[0]
            coefficients = coefficients[chosen]
        out = np.zeros(self.width)
        add_sparse_rows(*self._csr, chosen, coefficients, out)
        return out

    def normal_matrix(self, chosen: Integers, weights: Floats) -> Floats:
        total = np.zeros((self.width, self.width))
        for part in spans(len(chosen), 8 * self.parts[0].stop):
            self._team.checkpoint()
            _add_sparse_squares(*self._csr, chosen[part], weights[part], total)
        return total

    def take(self, chosen: Integers, extra: Floats) -> Design:
        return _SparseDesign(
            sparse.vstack([self._A[chosen], sparse.csr_array(extra)], format="csr"), self._team
        )

    def _piece(self, chosen: Integers, weights: Floats) -> Floats:
        return self._A[chosen].toarray() * np.sqrt(weights)[:, None]


@compiled
def _fill(X: Floats, rows: Integers, groups: Integers, centre: Floats, A: Floats, sizes: Floats) -> None:
    for i in range(len(rows)):
        for column in range(len(centre)):
            value = item(X, (rows[i], column)) - centre[column]
            A[i, column] = value
            sizes[0, column] = max(sizes[0, column], abs(value))
            sizes[1, column] += value * value
        for column in range(len(centre), A.shape[1]):
            A[i, column], sizes[0, column] = column - len(centre) == groups[i], 1


@compiled
def _scale_rows(A: Floats, chosen: Integers, weights: Floats, out: Floats) -> None:
    for k in range(len(chosen)):
        row, root = chosen[k], np.sqrt(weights[k])
        for column in range(A.shape[1]):
            out[k, column] = root * item(A, (row, column))


@compiled
def _add_sparse_squares(
    values: Floats, columns: Integers, starts: Integers, chosen: Integers, weights: Floats, out: Floats
) -> None:
    for k in range(len(chosen)):
        stop = starts[chosen[k] + 1]
        for entry in range(starts[chosen[k]], stop):
            row, scaled = item(columns, entry), weights[k] * item(values, entry)
            for other in range(entry, stop):
                out[row, item(columns, other)] += scaled * item(values, other)
