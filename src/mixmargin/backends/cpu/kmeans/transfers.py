"""Hartigan's transfers on wide sparse rows, whose centres hold more numbers than the rows do.

There a step of Lloyd's is mostly spent on the centres. Here each cluster is only the sum S of its rows,
their weight W and |S|^2, which a row that moves changes in its own columns alone. A row of weight w at
squared distance D from a mean adds w D W / (W + w) to the distortion by joining, and saves
w D W / (W - w) by leaving (Hartigan 1975). Where no move pays, Lloyd's steps stand still too.
"""

import numpy as np

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.clustering import Solution
from mixmargin.backends.cpu.kmeans.sparse import blank_lanes, first_at, least_but, multiply, transpose
from mixmargin.backends.cpu.simd import WIDE_BYTES, compiled_with, fma, inlined, item, load_wide, store

_LANES = WIDE_BYTES // 8
#: Sums about zero are trusted while weights, and the rows' squares against the distortion, span less.
MOST_SPAN = 1e6
MOST_PASSES = 100
#: The rows of the table, which has a column per cluster. The first is the one that `sparse` ranks.
_COST, _DISTANCE, _PRODUCT, _WEIGHT, _INVERSE, _SQUARE, _ERROR, _UTILITY = range(8)


def transfer(
    X: Matrix, weights: Floats, centres: Floats, least_gain: float, max_passes: int
) -> Solution | None:
    """Move rows until a pass gains at most `least_gain` of the distortion. None if rounding could mislead."""
    if weights.max() > MOST_SPAN * weights.min():
        return None
    (K, d), rows = centres.shape, (X.data, X.indices, X.indptr, np.require(weights, np.float64, ["C", "W"]))
    sums, table, labels = blank_lanes(d, K), np.zeros((8, K + _LANES)), np.zeros(len(weights), np.intp)
    transpose(centres, sums)
    table[_INVERSE], table[_SQUARE], table[_SQUARE, :K] = 1, np.inf, np.vecdot(centres, centres)
    _pass(rows, K, False, sums, table, labels)
    sums.fill(0)
    _add_up(rows, sums, table, labels)
    table[_SQUARE, :K] = np.einsum("jk,jk->k", sums[0], sums[0])[:K]
    table[_INVERSE, :K] = 1 / np.where(table[_WEIGHT, :K] > 0, table[_WEIGHT, :K], 1)
    for _ in range(min(max_passes, MOST_PASSES)):
        table[_ERROR:] = 0
        if not _pass(rows, K, True, sums, table, labels) > least_gain * table[_ERROR].sum():
            break
    weight, inverse, square, errors, utilities = table[_WEIGHT:, :K]
    if not square @ inverse < MOST_SPAN * errors.sum():
        return None
    return Solution(np.multiply(sums[0, :d, :K].T, inverse[:, None], order="C"), weight, errors, utilities)


@inlined
def leaving_factor(held: float, weight: float) -> float:
    """Return W / (W - w), or 0 for a cluster's last row, which must stay."""
    return held / (held - weight) if held - weight > weight / (2 * MOST_SPAN) else 0.0


@inlined
def is_worth_moving(cost: float, saving: float) -> bool:
    """Tell whether a move gains more than rounding could."""
    return cost < saving * (1 - 1 / MOST_SPAN)


Rows = tuple[Floats, Integers, Integers, Floats]


@compiled_with("sparse")
def _add_up(rows: Rows, sums: Floats, table: Floats, labels: Integers) -> None:
    for row in range(len(labels)):
        _add(rows, row, rows[3][row], labels[row], sums, table)


@inlined
def _add(rows: Rows, row: int, weight: float, k: int, sums: Floats, table: Floats) -> None:
    values, columns, starts, _ = rows
    for entry in range(starts[row], starts[row + 1]):
        sums[0, item(columns, entry), k] += weight * item(values, entry)
    table[_WEIGHT, k] += weight


@compiled_with("sparse")
def _pass(rows: Rows, K: int, moving: bool, sums: Floats, table: Floats, labels: Integers) -> float:
    """Move each row where that pays most, and return the gain. If not `moving`, label it with the nearest."""
    values, columns, starts, weights = rows
    gain = norm = 0.0
    for row in range(len(labels)):
        weight, own = weights[row], labels[row]
        for k in range(0, K, _LANES):
            products, norm = multiply(values, columns, starts[row], starts[row + 1], sums, k)
            inverses = load_wide(table, (_INVERSE, k))
            distances = fma(fma(load_wide(table, (_SQUARE, k)), inverses, -2 * products), inverses, norm)
            held = load_wide(table, (_WEIGHT, k))
            store(table, (_PRODUCT, k), products)
            store(table, (_DISTANCE, k), distances)
            store(table, (_COST, k), distances * held / (held + weight) if moving else distances)
        cost = least_but(table, K, own if moving else -1)
        if not moving:
            labels[row] = first_at(table, K, cost)
            continue
        distance = table[_DISTANCE, own]
        saving = distance * leaving_factor(table[_WEIGHT, own], weight)
        if is_worth_moving(cost, saving):
            table[_COST, own] = np.inf
            labels[row] = other = first_at(table, K, cost)
            for k, change in ((own, -weight), (other, weight)):
                _add(rows, row, change, k, sums, table)
                table[_SQUARE, k] += change * (2 * table[_PRODUCT, k] + change * norm)
                table[_INVERSE, k] = 1 / table[_WEIGHT, k]
            gain += weight * (saving - cost)
            own, distance, cost = other, cost, saving
        table[_ERROR, own] += weight * distance
        table[_UTILITY, own] += weight * (cost - distance)
    return gain
