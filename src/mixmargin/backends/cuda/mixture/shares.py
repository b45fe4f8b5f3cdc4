"""From a tile of log densities to responsibilities, in place. A tile has a row per component."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from mixmargin.backends.cuda.language import Block, Pointer, inlined, kernel

#: A tile's columns are a multiple of this, and so of every kernel's rows.
GRAIN = 256
#: In moments, a density this far below a row's largest, as a logarithm, counts as zero.
CUTOFF = 64 * math.log(2)

#: In scores, that is where the exponential would near underflow.
_SCORE_CUTOFF = tl.constexpr(623.0)
#: Stands in for the logarithm of zero, and keeps differences finite.
_LOWEST = tl.constexpr(-1e300)
#: The cells that a warp holds, and the most components among a program's.
_WARP_CELLS, _MOST_COMPONENTS = 256, 256
#: A program has two warps for up to so many components, and four for more.
_FEW_COMPONENTS = 32


def blank_tile(X: Tensor, K: int) -> Tensor:
    """Return room for the log densities of these rows."""
    return X.new_empty((K, GRAIN * triton.cdiv(len(X), GRAIN)), dtype=torch.float64)


def weigh(tile: Tensor, weights: Tensor | None, n: int, marks: Tensor | None = None) -> Tensor:
    """Leave weighted responsibilities, which are zero past n rows, and mark those that are not zero.

    Return the weighted sums of the log densities and of the responsibilities' entropies.
    """
    (K, stride), (lanes, rows, warps) = tile.shape, _shape(len(tile))
    totals = tile.new_empty((2, stride // rows))
    _weigh[(stride // rows,)](
        tile, weights, marks, totals, n, K, stride, stride, CUTOFF, lanes, rows, lanes < K, num_warps=warps
    )
    return totals.sum(dim=1)


def score(tile: Tensor, n: int, *, responsibilities: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Return the log densities, labels and confidences of n rows, and on request leave responsibilities."""
    (K, stride), (lanes, rows, warps) = tile.shape, _shape(len(tile))
    scores = tile.new_empty(n), tile.new_empty(n, dtype=torch.int64), tile.new_empty(n)
    _score[(triton.cdiv(n, rows),)](
        tile, *scores, n, K, stride, int(responsibilities), lanes, rows, lanes < K, num_warps=warps
    )
    return scores


def _shape(K: int) -> tuple[int, int, int]:
    """Return a program's components, rows and warps."""
    lanes = min(_MOST_COMPONENTS, triton.next_power_of_2(max(K, 2)))
    warps = 2 if K <= _FEW_COMPONENTS else 4
    return lanes, min(GRAIN, warps * _WARP_CELLS // lanes), warps


@inlined
def _logs(column: Pointer, ks: Block, K: int, stride: int) -> Block:
    logs = tl.load(column + ks * stride, ks < K, 0)
    return tl.where(ks < K, tl.where(logs > _LOWEST, logs, _LOWEST), -float("inf"))


@inlined
def _ratios(logs: Block, top: Block, cutoff: float) -> tuple[Block, Block]:
    """Return each density over the row's largest, and its logarithm."""
    powers = logs - top[None, :]
    counts = powers > -cutoff
    powers = tl.where(counts, powers, 0)
    return tl.where(counts, tl.exp(powers), 0), powers


@inlined
def _masses(
    column: Pointer, ks: Block, K: int, stride: int, cutoff: float, MANY: tl.constexpr
) -> tuple[Block, Block, Block, Block]:
    """Return the rows' largest log densities, the first `_ratios`, and the sums of all r and r log r."""
    logs = _logs(column, ks, K, stride)
    top = tl.max(logs, 0)
    for first in range(ks.shape[0], K if MANY else 0, ks.shape[0]):
        top = tl.maximum(top, tl.max(_logs(column, first + ks, K, stride), 0))
    ratios, powers = _ratios(logs, top, cutoff)
    mass, spread = tl.sum(ratios, 0), tl.sum(ratios * powers, 0)
    for first in range(ks.shape[0], K if MANY else 0, ks.shape[0]):
        more, powers = _ratios(_logs(column, first + ks, K, stride), top, cutoff)
        mass, spread = mass + tl.sum(more, 0), spread + tl.sum(more * powers, 0)
    return top, ratios, mass, spread


@kernel
def _weigh(
    tile: Pointer, weights: Pointer, marks: Pointer, totals: Pointer, n: int, K: int, stride: tl.int32,
    marks_stride: int, cutoff: tl.float64, LANES: tl.constexpr, ROWS: tl.constexpr, MANY: tl.constexpr,
) -> None:  # fmt: skip
    rows, ks = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, LANES)[:, None]
    column = tile + rows[None, :]
    top, ratios, mass, spread = _masses(column, ks, K, stride, cutoff, MANY)
    weight = (
        tl.where(rows < n, 1, 0).to(tl.float64) if weights is None else tl.load(weights + rows, rows < n, 0)
    )
    log_mass, factor = tl.log(mass), weight / mass
    tl.store(totals + tl.program_id(0), tl.sum(weight * (top + log_mass)))
    tl.store(totals + tl.num_programs(0) + tl.program_id(0), tl.sum(weight * log_mass - factor * spread))
    for first in range(0, K if MANY else 1, LANES):
        if first > 0:
            ratios, _ = _ratios(_logs(column, first + ks, K, stride), top, cutoff)
        shares, places = ratios * factor[None, :], (first + ks) * stride + rows[None, :]
        tl.debug_barrier()  # Threads that share a cell have all read it.
        tl.store(tile + places, shares, first + ks < K)
        if marks is not None:
            # Knowing this stride to be a multiple of 16, Triton would lay all cells out to suit the bytes.
            tl.store(marks + (first + ks) * marks_stride + rows[None, :], shares > 0, first + ks < K)


@kernel
def _score(
    tile: Pointer, log_densities: Pointer, labels: Pointer, confidences: Pointer, n: int, K: int,
    stride: tl.int32, responsibilities: int, LANES: tl.constexpr, ROWS: tl.constexpr, MANY: tl.constexpr,
) -> None:  # fmt: skip
    rows, ks = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, LANES)[:, None]
    column = tile + rows[None, :]
    top, _, mass, _ = _masses(column, ks, K, stride, _SCORE_CUTOFF, MANY)
    label = tl.zeros((ROWS,), tl.int32) + K
    for first in range(0, K, LANES):
        logs = _logs(column, first + ks, K, stride)
        label = tl.minimum(label, tl.min(tl.where(logs == top[None, :], first + ks, K), 0))
        if responsibilities:
            tl.debug_barrier()
            tl.store(
                column + (first + ks) * stride,
                _ratios(logs, top, _SCORE_CUTOFF)[0] / mass[None, :],
                first + ks < K,
            )
    tl.store(log_densities + rows, top + tl.log(mass), rows < n)
    tl.store(labels + rows, label, rows < n)
    tl.store(confidences + rows, 1 / mass, rows < n)
