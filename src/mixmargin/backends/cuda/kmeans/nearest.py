"""Each row's nearest centre. The screen settles most wide rows, and differences in float64 all the others."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from mixmargin.backends.cuda.distances import TILE_POINTS, TILE_ROWS, shifted_rows, squared_distances
from mixmargin.backends.cuda.language import Block, Pointer, inlined, kernel
from mixmargin.backends.cuda.screen import Screen

#: From so many columns, and multiply-adds in a block, the screen repays its launches.
_WIDE, WORTH_SCREENING = 8, 1 << 28
#: The rows that a screen leaves are few, so each tile has many centres: rows, centres and warps.
_DOUBT_TILE = 8, 32, 1
_DOUBT_PROGRAMS = 4096
#: The cells, and the most columns, that a program of `errors` reads at a time.
_ERROR_CELLS, _ERROR_COLUMNS = 1024, 64


def nearest(X: Tensor, centres: Tensor, screen: Screen) -> Tensor:
    """Return the labels of a block of rows, the first of equals."""
    (n, d), K = X.shape, len(centres)
    if d < _WIDE or n * K * d < WORTH_SCREENING:
        labels = X.new_empty(n, dtype=torch.int32)
        _label_all[(triton.cdiv(n, TILE_ROWS),)](
            X, centres, labels, n, K, d, TILE_ROWS, TILE_POINTS, num_warps=1
        )
        return labels
    screen.aim(centres)
    doubts = X.new_zeros(1 + n, dtype=torch.int32)
    labels, (rows, points, warps) = screen.label(X, doubts=doubts), _DOUBT_TILE
    programs = min(_DOUBT_PROGRAMS, triton.cdiv(n, TILE_ROWS))
    _label_doubts[(programs,)](X, centres, labels, doubts, K, d, rows, points, num_warps=warps)
    return labels


def distances(X: Tensor, points: Tensor) -> Tensor:
    """Return the squared distance from each row of a block to each point."""
    (n, d), K = X.shape, len(points)
    out = points.new_empty((n, K))
    tiles = triton.cdiv(n, TILE_ROWS) * triton.cdiv(K, TILE_POINTS)
    _fill[(tiles,)](X, points, out, n, K, d, TILE_ROWS, TILE_POINTS, num_warps=1)
    return out


def errors(X: Tensor, centres: Tensor, labels: Tensor) -> Tensor:
    """Return the squared distance from each row of a block to the centre that it is labelled with."""
    (n, d), out = X.shape, centres.new_empty(len(X))
    columns = min(_ERROR_COLUMNS, triton.next_power_of_2(d))
    rows = _ERROR_CELLS // columns
    _measure[(triton.cdiv(n, rows),)](X, centres, labels, out, n, d, rows, columns)
    return out


@inlined
def _nearest(X: Pointer, centres: Pointer, rows: Block, K: int, d: int, POINTS: tl.constexpr) -> Block:
    best, label = tl.full(rows.shape, float("inf"), tl.float64), tl.zeros(rows.shape, tl.int32)
    for first in range(0, K, POINTS):
        ks = tl.minimum(first + tl.arange(0, POINTS), K - 1)
        squares = squared_distances(X, rows, centres, None, ks, d, 0)
        least = tl.min(squares, 0)
        leader = tl.min(tl.where(squares == least[None, :], ks[:, None], K - 1), 0)
        best, label = tl.minimum(best, least), tl.where(least < best, leader, label)
    return label


@kernel
def _label_all(
    X: Pointer, centres: Pointer, labels: Pointer, n: int, K: int, d: int,
    ROWS: tl.constexpr, POINTS: tl.constexpr,
) -> None:  # fmt: skip
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    tl.store(labels + rows, _nearest(X, centres, tl.minimum(rows, n - 1), K, d, POINTS), rows < n)


@kernel
def _label_doubts(
    X: Pointer, centres: Pointer, labels: Pointer, doubts: Pointer, K: int, d: int,
    ROWS: tl.constexpr, POINTS: tl.constexpr,
) -> None:  # fmt: skip
    count = tl.load(doubts)
    for start in range(tl.program_id(0) * ROWS, count, tl.num_programs(0) * ROWS):
        places = start + tl.arange(0, ROWS)
        rows = tl.load(doubts + 1 + places, places < count, 0)
        tl.store(labels + rows, _nearest(X, centres, rows, K, d, POINTS), places < count)


@kernel
def _measure(
    X: Pointer, centres: Pointer, labels: Pointer, out: Pointer, n: int, d: int,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    own = centres + tl.load(labels + tl.minimum(rows, n - 1)[:, None]) * d
    squares = tl.zeros((ROWS, COLUMNS), tl.float64)
    for start in range(0, d, COLUMNS):
        y = shifted_rows(X, own, rows[:, None], start + tl.arange(0, COLUMNS)[None, :], n, d)
        squares += y * y
    tl.store(out + rows, tl.sum(squares, 1), rows < n)


@kernel
def _fill(
    X: Pointer, points: Pointer, out: Pointer, n: int, K: int, d: int,
    ROWS: tl.constexpr, POINTS: tl.constexpr,
) -> None:  # fmt: skip
    tiles = tl.cdiv(K, POINTS)
    ks = tl.program_id(0) % tiles * POINTS + tl.arange(0, POINTS)
    rows = tl.program_id(0) // tiles * ROWS + tl.arange(0, ROWS)
    squares = squared_distances(X, tl.minimum(rows, n - 1), points, None, tl.minimum(ks, K - 1), d, 0)
    tl.store(out + rows[None, :] * K + ks[:, None], squares, (rows[None, :] < n) & (ks[:, None] < K))
