"""The passes of the Newton method for linear machines."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.cpu import simd
from mixmargin.backends.cpu.simd import compiled, fma, item, load
from mixmargin.backends.cpu.svm.rows import median_row, subtract_row
from mixmargin.backends.cpu.threads import Team, spans

#: Entries that one task reads, and that one piece of a Hessian holds.
_TASK_ENTRIES = 1 << 19
_PIECE_ENTRIES = 1 << 17
_MAX_LINE_STEPS = 100


class Design:
    """The matrix A = [X[rows] - centre, 1], dense or sparse as X is.

    Attributes
    ----------
    spreads, reach : ndarray
        Each column's largest magnitude in A, and a bound on it before centring.
    """

    def __init__(self, X: Matrix, rows: Integers, team: Team) -> None:
        self._team, width = team, X.shape[1] + 1
        self.centre = median_row(X[rows[:: max(1, len(rows) // 63)]])
        if sparse.issparse(X):
            A = sparse.hstack([subtract_row(X[rows], self.centre), np.ones((len(rows), 1))], format="csr")
            self._parts = [slice(0, len(rows))]
            self.spreads = abs(A).max(axis=0).toarray().ravel()
            squares = float(A.data @ A.data) - len(rows)
        else:
            A = np.empty((len(rows), width))
            self._parts = spans(len(rows), max(1, _TASK_ENTRIES // width))

            def fill(part: slice) -> tuple[Floats, Floats]:
                sizes = np.zeros((2, width))
                _fill(X, rows[part], self.centre, A[part], sizes)
                return sizes[0], sizes[1]

            largest, sums = zip(*team.map(fill, self._parts), strict=True)
            self.spreads, squares = np.max(largest, axis=0), float(np.sum(sums))
            self.spreads[-1] = 1
        self._A = A
        self.reach = self.spreads + 2 * np.abs(np.append(self.centre, 0))
        self.mean_squared_norm = squares / len(rows)

    def values(self, z: Floats) -> Floats:
        """Return A z."""
        if len(self._parts) == 1:
            return self._A @ z
        out = np.empty(len(self._A))
        self._team.map(lambda part: np.dot(self._A[part], z, out=out[part]), self._parts)
        return out

    def combine(self, coefficients: Floats, chosen: Integers | None = None) -> Floats:
        """Return A[chosen]' coefficients."""
        A = self._A
        if sparse.issparse(A):
            return coefficients @ (A if chosen is None else A[chosen])
        if chosen is None:
            return np.sum(self._team.map(lambda part: coefficients[part] @ A[part], self._parts), axis=0)
        out = np.zeros(A.shape[1])
        _add_rows(A, chosen, coefficients, out)
        return out

    def weighted_rows(self, chosen: Integers, weights: Floats) -> Iterator[Floats]:
        """Yield sqrt(weights) A[chosen], in dense pieces."""
        return (self._piece(chosen[part], weights[part]) for part in self._pieces(len(chosen)))

    def normal_matrix(self, chosen: Integers, weights: Floats) -> Floats:
        """Return A[chosen]' diag(weights) A[chosen]."""

        def task(part: slice) -> Floats:
            piece = self._piece(chosen[part], weights[part])
            return piece.T @ piece

        pieces, total = self._pieces(len(chosen)), np.zeros((self._A.shape[1],) * 2)
        for batch in spans(len(pieces), max(8, self._team.size)):
            for square in self._team.map(task, pieces[batch]):
                total += square
        return total

    def _pieces(self, n_rows: int) -> list[slice]:
        return spans(n_rows, max(512, _PIECE_ENTRIES // self._A.shape[1]))

    def _piece(self, chosen: Integers, weights: Floats) -> Floats:
        piece = self._A[chosen].toarray() if sparse.issparse(self._A) else self._A.take(chosen, axis=0)
        piece *= np.sqrt(weights)[:, None]
        return piece


@compiled
def _fill(X: Floats, rows: Integers, centre: Floats, A: Floats, sizes: Floats) -> None:
    for i in range(len(rows)):
        for column in range(len(centre)):
            value = item(X, (rows[i], column)) - centre[column]
            A[i, column] = value
            sizes[0, column] = max(sizes[0, column], abs(value))
            sizes[1, column] += value * value
        A[i, len(centre)] = 1


@compiled
def _add_rows(A: Floats, chosen: Integers, coefficients: Floats, out: Floats) -> None:
    for k in range(len(chosen)):
        row, coefficient = chosen[k], coefficients[k]
        for column in range(len(out)):
            out[column] += coefficient * item(A, (row, column))


def project(
    unclipped: Floats,
    sigmas: Floats,
    lower: Floats,
    upper: Floats,
    origin: Floats,
    slopes: Floats,
    length: float,
    coefficients: Floats,
) -> tuple[Integers, Floats, Integers, float, float]:
    """Move `unclipped` by a step of the given length, and set `coefficients` to its clipped values.

    Returns the variables that changed and their changes; those between their bounds; and the sum
    of (beta - origin)^2 / sigma, and the largest |beta - origin| / sigma.
    """
    lists, changes = np.empty((2, len(origin) + 1), np.int64), np.empty(len(origin) + 1)
    n_moved, n_inside, distance, violation = _project(
        unclipped, sigmas, lower, upper, origin, slopes, length, coefficients, lists, changes
    )
    return lists[0, :n_moved], changes[:n_moved], lists[1, :n_inside], distance, violation


@compiled
def _project(
    unclipped: Floats,
    sigmas: Floats,
    lower: Floats,
    upper: Floats,
    origin: Floats,
    slopes: Floats,
    length: float,
    coefficients: Floats,
    lists: Integers,
    changes: Floats,
) -> tuple[int, int, float, float]:
    n_moved = n_inside = np.uint64(0)
    distance = violation = 0.0
    for i in range(len(origin)):
        value = unclipped[i] - length * sigmas[i] * slopes[i]
        clipped = min(max(value, lower[i]), upper[i])
        # Both lists get the variable, and grow past it only if it belongs: no branch to mispredict.
        lists[0, n_moved], lists[1, n_inside], changes[n_moved] = i, i, clipped - coefficients[i]
        n_moved += np.uint64(clipped != coefficients[i])
        n_inside += np.uint64((lower[i] < value) & (value < upper[i]))
        unclipped[i], coefficients[i] = value, clipped
        miss = abs(clipped - origin[i]) / sigmas[i]
        distance += miss * abs(clipped - origin[i])
        violation = max(violation, miss)
    return np.int64(n_moved), np.int64(n_inside), distance, violation


@compiled
def _along(
    unclipped: Floats, sigmas: Floats, lower: Floats, upper: Floats, slopes: Floats, length: float
) -> tuple[float, float, bool]:
    """Return the losses' gain in slope at `length`, their curvature there, and whether any met a kink."""
    lanes, size = simd.REGISTER_BYTES // 8, len(slopes)
    whole = size - size % lanes
    gain, curvature, crossed = 0.0, 0.0, False
    if whole:
        gains = curvatures = simd.splat(load(slopes, 0), 0)
        for i in range(0, whole, lanes):
            old, low, high, slope = load(unclipped, i), load(lower, i), load(upper, i), load(slopes, i)
            rate = load(sigmas, i) * slope
            new = fma(rate, -length, old)
            moved = simd.minimum(simd.maximum(old, low), high) - simd.minimum(simd.maximum(new, low), high)
            gains = fma(moved, slope, gains)
            curvatures += simd.where((low < new) & (new < high), rate * slope, 0)
            kinks = (simd.bits(old > low) ^ simd.bits(new > low)) | (
                simd.bits(old < high) ^ simd.bits(new < high)
            )
            crossed |= kinks != 0
        gain, curvature = simd.total(gains), simd.total(curvatures)
    for i in range(whole, size):
        a, b = unclipped[i], unclipped[i] - length * sigmas[i] * slopes[i]
        gain += (min(max(a, lower[i]), upper[i]) - min(max(b, lower[i]), upper[i])) * slopes[i]
        curvature += sigmas[i] * slopes[i] ** 2 if lower[i] < b < upper[i] else 0.0
        crossed |= ((a > lower[i]) != (b > lower[i])) | ((a < upper[i]) != (b < upper[i]))
    return gain, curvature, crossed


def line_minimum(
    unclipped: Floats,
    sigmas: Floats,
    lower: Floats,
    upper: Floats,
    slopes: Floats,
    decrement: float,
    squared_step: float,
) -> tuple[float, bool]:
    """Return the best length of a Newton step, and whether the whole step met a kink.

    The derivative along the step is piecewise linear and starts at ``-decrement``; `squared_step`
    is |dw|^2. Newton's iteration on it is kept within a bracket.
    """
    low, high, length = 0.0, np.inf, 1.0
    for attempt in range(_MAX_LINE_STEPS):
        gain, curvature, crossed = _along(unclipped, sigmas, lower, upper, slopes, length)
        if attempt == 0 and not crossed and curvature > 0:
            return 1.0, False
        derivative = length * squared_step + gain - decrement
        if abs(derivative) <= 0.01 * decrement:
            break
        low, high = (length, high) if derivative < 0 else (low, length)
        guess = length - derivative / (squared_step + curvature) if squared_step + curvature > 0 else np.inf
        length = (
            guess
            if low < guess < high
            else 4 * low
            if high == np.inf
            else (low + high) / 2
            if low
            else high / 8
        )
    return length, True
