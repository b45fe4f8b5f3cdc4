"""Hartigan's transfers (see `transfers`) on a small block of wide dense rows.

Among few rows of many columns, each row draws its own centre so far towards itself that Lloyd's steps
stop almost where they begin (Telgarsky and Vattani 2010). A transfer judges the row by the other rows' mean.
"""

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.clustering import Solution
from mixmargin.backends.cpu.kmeans.transfers import MOST_PASSES, is_worth_moving, leaving_factor
from mixmargin.backends.cpu.simd import (
    DOUBLES,
    WIDE_BYTES,
    aligned_empty,
    compiled_with,
    fma,
    inlined,
    load,
    load_wide,
    splat,
    store,
    total,
)

_LANES = WIDE_BYTES // 8
#: A pass that gains less than this part of an average row's distortion is the last.
_LEAST_ROWS = 0.5


def padded(rows: Floats) -> Floats:
    """Return a copy with columns of zeros added, in which every row is a whole number of aligned vectors."""
    (n, d), width = rows.shape, -(-rows.shape[1] // _LANES) * _LANES
    copy = aligned_empty(n * width, rows.dtype).reshape(n, width)
    copy[:, :d], copy[:, d:] = rows, 0
    return copy


def transfer_dense(X: Floats, weights: Floats, labels: Integers, means: Floats, max_passes: int) -> Solution:
    """Move `padded` rows between the clusters that have these means, until a pass gains little."""
    centres, (held, errors, utilities) = padded(means), np.empty((3, len(means)))
    held[:] = np.bincount(labels, weights, len(means))
    for _ in range(min(max_passes, MOST_PASSES)):
        errors[:] = utilities[:] = 0
        if (
            not _pass(X, weights, labels, centres, held, errors, utilities) * len(X)
            > _LEAST_ROWS * errors.sum()
        ):
            break
    return Solution(centres[:, : means.shape[1]].copy(), held, errors, utilities)


@inlined
def _squared_distance(X: Floats, row: int, means: Floats, k: int) -> float:
    squares = splat(load_wide(X, 0), 0)
    for j in range(0, X.shape[1], _LANES):
        offsets = load_wide(X, (row, j)) - load_wide(means, (k, j))
        squares = fma(offsets, offsets, squares)
    return total(squares)


@compiled_with("transfers")
def _pass(
    X: Floats, weights: Floats, labels: Integers,
    means: Floats, held: Floats, errors: Floats, utilities: Floats,
) -> float:  # fmt: skip
    """Move each row where that pays most, and return the gain."""
    gain = 0.0
    for row in range(len(X)):
        weight, own = weights[row], labels[row]
        other, cost, distance = own, np.inf, 0.0
        for k in range(len(means)):
            squared = _squared_distance(X, row, means, k)
            if k == own:
                distance = squared
            elif squared * held[k] < cost * (held[k] + weight):
                other, cost = k, squared * held[k] / (held[k] + weight)
        saving = distance * leaving_factor(held[own], weight)
        if is_worth_moving(cost, saving):
            for k, change in ((own, -weight), (other, weight)):
                held[k] += change
                step = change / held[k]
                for j in range(0, X.shape[1], DOUBLES):
                    mean = load(means, (k, j))
                    store(means, (k, j), fma(load(X, (row, j)) - mean, step, mean))
            gain += weight * (saving - cost)
            labels[row] = own = other
            distance, cost = cost * (held[own] - weight) / held[own], saving
        errors[own] += weight * distance
        utilities[own] += weight * (cost - distance)
    return gain
