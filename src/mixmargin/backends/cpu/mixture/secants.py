"""Where to jump in an EM ascent: the two-loop recursion of limited-memory BFGS (Nocedal 1980).

A *point* is a mixture's counts, means and covariances in one vector. The plain EM step from it is a
preconditioned gradient, and times the complete-data information it is the gradient itself.
"""

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.cpu.mixture.factors import blank_factor, factorise
from mixmargin.backends.cpu.simd import (
    WIDE_BYTES,
    compiled,
    compiled_with,
    fma,
    inlined,
    item,
    keep_compact,
    load_wide,
    splat,
    store,
    total,
)
from mixmargin.backends.moments import Moments

#: The number of past steps that shape a jump.
DEPTH = 8
#: The most by which a plain step is lengthened in directions that the secants know nothing of.
_MOST_STRETCH = 10.0
#: A secant whose slope fell by less than this part shows no usable curvature.
_LEAST_BEND = 1e-3
#: A jump leaves every weight and variance at least this part of the plain step's, so it cannot land
#: outside the parameters' domain, nor on a spike.
LEAST_PART = 0.25
#: The fractions of a jump to try, and how many of them may cost a pass.
_LENGTHS, _TRIALS = (1.0, 0.3, 0.1), 2

_LANES = WIDE_BYTES // 8
#: The rows of the table. Points, gradients and steps are followed by the ones before, and then by their
#: `DEPTH` last differences.
_POINT, _GRADIENT, _STEP = (part * (DEPTH + 2) for part in range(3))
_WAY, _REST, _ROWS = (3 * (DEPTH + 2) + row for row in range(3))
#: The entries of the state: secants learnt (plus one), the stride, lengths and passes tried, and then
#: each secant's curvature and its part in the way.
_COUNT, _STRIDE, _TRIED, _PASSES, _CURVATURES = range(5)
_PARTS = _CURVATURES + DEPTH


#: Components, columns, rows of one covariance, and covariances that differ.
Sizes = tuple[int, int, int, int]


def sizes_of(covariances: Floats, pooled: bool) -> Sizes:
    """Return the sizes of a mixture with these covariances. A pooled one is held once."""
    K, d = covariances.shape[:2]
    return K, d, d if covariances.ndim == 3 else 1, 1 if pooled else K


def blank_secants(sizes: Sizes) -> tuple[Floats, Floats]:
    """Return the table and the state of an ascent that has not begun."""
    K, d, depth, distinct = sizes
    size = K + K * d + distinct * depth * d
    return np.zeros((_ROWS, -(-size // _LANES) * _LANES)), np.zeros(_PARTS + DEPTH)


class Secants:
    """Learns the curvature from the last few steps of an ascent, and proposes where to go.

    With `pooled`, all components have the same covariance. `slack` is how far, in each column, a proposed
    covariance may fall short of its least part.
    """

    def __init__(self, like: Moments, pooled: bool, slack: Floats) -> None:
        self._layout, self._slack = like.covariances.shape, slack
        self._sizes = sizes_of(like.covariances, pooled)
        self._arrays = blank_secants(self._sizes)

    def learn(self, start: Moments, plain: Moments, whiteners: Floats) -> None:
        """Take note of a plain step, from a `start` with these whiteners."""
        K, d, _, _ = self._sizes
        before, after = (np.concatenate(moments[:3], axis=None) for moments in (start, plain))
        learn(*self._arrays, self._sizes, before, after, whiteners.reshape(K, -1, d))

    def propose(self) -> Moments | None:
        """Return the next point to try in place of that step's end, or None if the step itself is due."""
        K, d, depth, _ = self._sizes
        point = np.empty(K * (1 + d + depth * d))
        if not propose(*self._arrays, self._sizes, self._slack, point):
            return None
        means, covariances = point[K : K + K * d], point[K + K * d :]
        return Moments(point[:K], means.reshape(K, d), covariances.reshape(self._layout))


@compiled
def learn(table: Floats, state: Floats, sizes: Sizes, start: Floats, plain: Floats, W: Floats) -> None:
    """Enter the plain step between two points, and work out the way to go."""
    keep_compact()
    K, d, depth, distinct = sizes
    for j in range(K + K * d + distinct * depth * d):
        table[_POINT, j], table[_STEP, j] = start[j], plain[j] - start[j]
    _fill_gradient(table, plain, W, distinct)

    count = int(state[_COUNT]) - 1
    _combine(table, _REST, _POINT, -1.0, _POINT + 1)
    before, after = _dot(table, _REST, _GRADIENT + 1), _dot(table, _REST, _GRADIENT)
    concave = count >= 0 and before - after > _LEAST_BEND * abs(before)
    for row in range(_POINT, _WAY, DEPTH + 2):
        if concave:
            _combine(table, row + 2 + count % DEPTH, row + 1, -1.0, row)
        _combine(table, row + 1, row, 0.0, row)
    if concave:
        state[_CURVATURES + count % DEPTH] = before - after
    # On a plateau, each stride doubles the last.
    state[_STRIDE] = 1.0 if concave or count < 0 else 2 * state[_STRIDE]
    count = 0 if count < 0 else count + concave
    state[_COUNT], state[_TRIED], state[_PASSES] = count + 1, 0, 0
    _bend(table, state, count)


@inlined
def _bend(table: Floats, state: Floats, count: int) -> None:
    """Set the way. Each difference is held as the earlier value less the later."""
    known, stretch = DEPTH if count > DEPTH else count, 1.0
    _combine(table, _REST, _GRADIENT, 0.0, _GRADIENT)
    _combine(table, _WAY, _STEP, 0.0, _STEP)
    for age in range(known):
        slot = (count - 1 - age) % DEPTH
        curvature = state[_CURVATURES + slot]
        state[_PARTS + slot] = part = -_dot(table, _POINT + 2 + slot, _REST) / curvature
        _combine(table, _REST, _REST, -part, _GRADIENT + 2 + slot)
        _combine(table, _WAY, _WAY, -part, _STEP + 2 + slot)
        plain = _dot(table, _STEP + 2 + slot, _GRADIENT + 2 + slot) if age == 0 else 0.0
        if 0 < plain < curvature:
            stretch = curvature / plain if curvature < _MOST_STRETCH * plain else _MOST_STRETCH
    _combine(table, _WAY, _WAY, stretch - 1, _WAY)
    for age in range(known - 1, -1, -1):
        slot = (count - 1 - age) % DEPTH
        part = state[_PARTS + slot] - _dot(table, _GRADIENT + 2 + slot, _WAY) / state[_CURVATURES + slot]
        _combine(table, _WAY, _WAY, -part, _POINT + 2 + slot)


@compiled
def _fill_gradient(table: Floats, counts: Floats, W: Floats, distinct: int) -> None:
    """Multiply the step by the complete-data information of weights, means and covariances."""
    keep_compact()
    K, depth, d = W.shape
    P, change, product = blank_factor(depth), blank_factor(depth), blank_factor(depth)
    weight = 0.0
    for k in range(K):
        weight += counts[k]
    for k in range(K):
        table[_GRADIENT, k] = table[_STEP, k] / counts[k]
        means, covariance = K + k * d, K + K * d + k * depth * d
        half = 0.5 * (counts[k] if distinct == K else weight)
        if depth == 1:
            for j in range(d):
                precision = W[k, 0, j] * W[k, 0, j]
                table[_GRADIENT, means + j] = counts[k] * precision * item(table, (_STEP, means + j))
                if k < distinct:
                    pull = half * precision * item(table, (_STEP, covariance + j))
                    table[_GRADIENT, covariance + j] = pull * precision
            continue
        if k < distinct:
            for i in range(d):
                for j in range(d):
                    product[i, j], change[i, j] = W[k, i, j], item(table, (_STEP, covariance + i * d + j))
            _multiply(product, product, P)
            _multiply(change, P, product)
            _multiply(P, product, change)
            for i in range(d):
                for j in range(d):
                    table[_GRADIENT, np.uint64(covariance + i * d + j)] = half * change[i, j]
        for j in range(0, d, _LANES):
            pulls = splat(load_wide(P, 0), 0.0)
            for m in range(d):
                pulls = fma(load_wide(P, (m, j)), item(table, (_STEP, means + m)), pulls)
            store(product, j, pulls * counts[k])
        for j in range(d):
            table[_GRADIENT, means + j] = product[0, j]


@inlined
def _multiply(A: Floats, B: Floats, product: Floats) -> None:
    """Set ``product = A' B`` for padded matrices, four rows at a time. Past the end, a row repeats."""
    keep_compact()
    d = len(A)
    for j in range(0, d, _LANES):
        for a in range(0, d, 4):
            b, c, e = a + (a + 1 < d), a + 2 * (a + 2 < d), a + 3 * (a + 3 < d)
            sum_a = sum_b = sum_c = sum_e = splat(load_wide(B, 0), 0.0)
            for m in range(d):
                row = load_wide(B, (m, j))
                sum_a, sum_b = fma(row, item(A, (m, a)), sum_a), fma(row, item(A, (m, b)), sum_b)
                sum_c, sum_e = fma(row, item(A, (m, c)), sum_c), fma(row, item(A, (m, e)), sum_e)
            store(product, (a, j), sum_a)
            store(product, (b, j), sum_b)
            store(product, (c, j), sum_c)
            store(product, (e, j), sum_e)


@compiled_with("factors")
def propose(table: Floats, state: Floats, sizes: Sizes, slack: Floats, point: Floats) -> bool:
    """Fill in the next point to try along the way. If none is left, forget the secants and return False."""
    keep_compact()
    K, d, depth, distinct = sizes
    size, U = K + K * d + distinct * depth * d, blank_factor(depth)
    while state[_TRIED] < len(_LENGTHS) and state[_PASSES] < _TRIALS:
        _combine(table, _REST, _POINT, _LENGTHS[int(state[_TRIED])] * state[_STRIDE], _WAY)
        state[_TRIED] += 1
        for j in range(K * (1 + d + depth * d)):
            point[j] = table[_REST, j] if j < size else item(point, j - depth * d)
        _combine(table, _REST, _REST, -LEAST_PART, _POINT)
        _combine(table, _REST, _REST, -LEAST_PART, _STEP)
        if _is_positive(table, sizes, slack, U):
            state[_PASSES] += 1
            return True
    state[_COUNT] = state[_STRIDE] = 1
    return False


@inlined
def _is_positive(table: Floats, sizes: Sizes, slack: Floats, U: Floats) -> bool:
    """Tell whether the counts in the table's spare row are positive, and its covariances with the slack."""
    keep_compact()
    K, d, depth, distinct = sizes
    positive = True
    for k in range(K):
        positive &= table[_REST, k] > 0
    for k in range(distinct):
        first = K + K * d + k * depth * d
        if depth == 1:
            for j in range(d):
                positive &= item(table, (_REST, first + j)) + slack[j] >= 0
        elif positive:
            for i in range(d):
                for j in range(d):
                    U[i, j] = item(table, (_REST, first + i * d + j))
                U[i, i] += slack[i]
            positive = factorise(U)
    return positive


@inlined
def _dot(table: Floats, a: int, b: int) -> float:
    keep_compact()
    product = splat(load_wide(table, 0), 0.0)
    for j in range(0, table.shape[1], _LANES):
        product = fma(load_wide(table, (a, j)), load_wide(table, (b, j)), product)
    return total(product)


@inlined
def _combine(table: Floats, row: int, a: int, times: float, b: int) -> None:
    """Set ``table[row] = table[a] + times * table[b]``."""
    keep_compact()
    for j in range(0, table.shape[1], _LANES):
        store(table, (row, j), fma(load_wide(table, (b, j)), times, load_wide(table, (a, j))))
