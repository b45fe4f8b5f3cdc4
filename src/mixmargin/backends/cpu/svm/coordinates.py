"""Epochs of dual coordinate ascent on sparse rows, for `mixmargin.svm.coordinate_method`."""

from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.cpu.simd import compiled, inlined, item

#: Steps are this much longer than exact ones, which about halves the epochs.
_OVER_RELAXATION = 1.7
#: The weight of the penalty on sum(beta), as a share of a row's mean squared norm.
_PENALTY = 0.01
#: Entries that one compiled call reads: about 50 ms.
_CALL_ENTRIES = 20_000_000
#: Knuth's linear congruential generator, which shuffles the epochs.
_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)

_INTERCEPT, _SUM, _OBJECTIVE, _REACH, _N_ACTIVE, _VISITS, _STEPS = range(7)


class Coordinates:
    """The iterate of a conic dual on the given rows of a CSR matrix, with w = X'beta kept beside it."""

    def __init__(self, X: Matrix, rows: Integers, lower: Floats, upper: Floats, coefficients: Floats) -> None:
        self._csr, self._rows = (X.data, X.indices, X.indptr), rows
        self._box, self.coefficients = (lower, upper), coefficients
        self.normal, self.squared_norms = np.zeros(X.shape[1]), np.empty(len(rows))
        _squared_norms(self._csr, rows, self.squared_norms)
        self._penalty = _PENALTY * float(self.squared_norms.mean()) or 1.0
        self._visits_per_call = _CALL_ENTRIES * X.shape[0] / (X.nnz + 10 * X.shape[0])
        self._active, self._random = np.arange(len(rows)), np.ones(1, np.uint64)
        self._state = np.zeros(7)

    @property
    def epochs(self) -> float:
        """The work so far, in passes over all rows."""
        return float(self._state[_VISITS]) / len(self._rows)

    @property
    def steps(self) -> int:
        """The coefficients changed so far."""
        return int(self._state[_STEPS])

    def refresh(self, targets: Floats) -> Floats:
        """Recompute w from the coefficients, let all variables back in, and return the scores."""
        self.normal[:], scores = 0, targets.copy()
        if self.coefficients.any():
            _combine_and_score(self._csr, self._rows, self.coefficients, self.normal, scores)
        objective = self.coefficients @ (targets + scores) / 2
        self._state[_SUM : _N_ACTIVE + 1] = self.coefficients.sum(), objective, np.inf, len(targets)
        return scores

    def advance(self, targets: Floats, goal: float, gap_goal: float, max_steps: float) -> float:
        """Run epochs for a moment. Return the violation, or 0 once it and the gap meet their goals."""
        variables = self._rows, targets, self.coefficients, *self._box, self.squared_norms
        limits = goal, gap_goal, float(max_steps), self._state[_VISITS] + self._visits_per_call
        return _epochs(
            self._csr, variables, self.normal, self._penalty, self._active, self._random, self._state, limits
        )


@inlined
def _dot(csr: Any, row: int, w: Floats) -> float:
    values, columns, starts = csr
    entry, stop = np.int64(item(starts, row)), np.int64(item(starts, row + 1))
    even = odd = 0.0
    while entry + 1 < stop:
        even += item(values, entry) * item(w, item(columns, entry))
        odd += item(values, entry + 1) * item(w, item(columns, entry + 1))
        entry += 2
    return even + odd + (item(values, entry) * item(w, item(columns, entry)) if entry < stop else 0.0)


@inlined
def _add(csr: Any, row: int, amount: float, w: Floats) -> None:
    values, columns, starts = csr
    for entry in range(item(starts, row), item(starts, row + 1)):
        w[np.uint64(item(columns, entry))] += amount * item(values, entry)


@compiled
def _squared_norms(csr: Any, rows: Integers, out: Floats) -> None:
    values, _, starts = csr
    for i in range(len(rows)):
        squares = 0.0
        for entry in range(starts[rows[i]], starts[rows[i] + 1]):
            squares += np.float64(item(values, entry)) ** 2
        out[i] = squares


@compiled
def _combine_and_score(csr: Any, rows: Integers, coefficients: Floats, w: Floats, scores: Floats) -> None:
    for i in range(len(rows)):
        if coefficients[i] != 0:
            _add(csr, rows[i], coefficients[i], w)
    for i in range(len(rows)):
        scores[i] -= _dot(csr, rows[i], w)


@compiled
def _epochs(
    csr: Any,
    variables: Any,
    w: Floats,
    penalty: float,
    active: Integers,
    random: Integers,
    state: Floats,
    limits: tuple[float, float, float, float],
) -> float:
    rows, targets, coefficients, lower, upper, squared_norms = variables
    goal, gap_goal, max_steps, max_visits = limits
    violation = np.inf
    while state[_VISITS] < max_visits and state[_STEPS] < max_steps:
        size, total, reach = int(state[_N_ACTIVE]), state[_SUM], state[_REACH]
        for k in range(size):
            random[0] = random[0] * _MULTIPLIER + _INCREMENT
            other = k + np.int64((random[0] >> np.uint64(32)) * np.uint64(size - k) >> np.uint64(32))
            active[k], active[other] = active[other], active[k]

        high, low, gap, n_kept = -np.inf, np.inf, 0.0, 0
        for k in range(size):
            i = np.uint64(active[k])
            residual = targets[i] - _dot(csr, rows[i], w) - state[_INTERCEPT] - penalty * total
            up, down = upper[i] - coefficients[i], coefficients[i] - lower[i]
            if (up == 0 and residual > reach) or (down == 0 and residual < -reach):
                continue
            active[k], active[n_kept] = active[n_kept], active[k]
            n_kept += 1
            high, low = max(high, residual if up > 0 else -np.inf), min(low, residual if down > 0 else np.inf)
            gap += max(up * residual, -down * residual)
            curvature = squared_norms[i] + penalty
            new = min(upper[i], max(lower[i], coefficients[i] + _OVER_RELAXATION * residual / curvature))
            if new != coefficients[i] and state[_STEPS] < max_steps:
                change, coefficients[i] = new - coefficients[i], new
                _add(csr, rows[i], change, w)
                total += change
                state[_OBJECTIVE] += change * (residual - curvature * change / 2)
                state[_STEPS] += 1

        violation = max(high, 0.0) - min(low, 0.0) + abs(total) * penalty / _PENALTY / np.sqrt(n_kept + 1.0)
        state[_INTERCEPT] += penalty * total
        state[_OBJECTIVE] -= penalty * total * total
        state[_SUM], state[_REACH], state[_N_ACTIVE] = total, violation / 2, n_kept
        state[_VISITS] += size + 1
        if violation <= goal and gap <= gap_goal * abs(state[_OBJECTIVE]):
            if size == len(rows):
                return 0.0
            state[_N_ACTIVE] = len(rows)
    return violation
