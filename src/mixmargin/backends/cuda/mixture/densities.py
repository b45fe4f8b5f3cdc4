"""The log densities of a tile of complete rows."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

from mixmargin.backends.cuda.distances import TILE_POINTS, TILE_ROWS, shifted_rows, squared_distances
from mixmargin.backends.cuda.language import Block, Pointer, inlined, kernel

#: Up to this many columns, padding for the tensor cores would cost more than they save.
_NARROW = 6
#: For any width: a program's rows, the side of a block of W, and the warps.
_WIDE_TILE = 64, 32, 4
#: For held rows: the side of a block and, by the number of blocks across, a program's rows and warps.
_HELD_SIDE, _HELD_TILES = 16, {1: (128, 4), 2: (128, 4), 3: (64, 4), 4: (64, 4)}
#: How many steps' loads are under way at once.
_STAGES = 2
#: The greatest r of `HeldProducts`, which leaves log densities right to about 1e-11.
_REACH = 1e4


class Differences:
    """Diagonal whiteners, and full ones of few columns."""

    def __init__(self, log_peaks: Tensor, means: Tensor, W: Tensor) -> None:
        self._parameters = log_peaks, means, W

    def fill(self, X: Tensor, logs: Tensor) -> None:
        """Write the log densities to `logs`, which has a row per component and a column or more per row."""
        (n, d), (K, stride) = X.shape, logs.shape
        _by_differences[(triton.cdiv(K, TILE_POINTS) * (stride // TILE_ROWS),)](
            X, *self._parameters, logs, n, K, d, stride, self._parameters[2].ndim - 1, TILE_ROWS, TILE_POINTS,
            num_warps=1,
        )  # fmt: skip


class Products:
    """Full whiteners on the tensor cores, which skip the blocks above the diagonal."""

    def __init__(self, log_peaks: Tensor, means: Tensor, W: Tensor) -> None:
        self._parameters = log_peaks, *_padded(means, W, _WIDE_TILE[1])

    def fill(self, X: Tensor, logs: Tensor) -> None:
        """See `Differences.fill`."""
        (n, d), (K, stride), (rows, side, warps) = X.shape, logs.shape, _WIDE_TILE
        _by_products[(K * (stride // rows),)](
            X, *self._parameters, logs, n, K, d, stride, rows, side, num_warps=warps, num_stages=_STAGES
        )


class HeldProducts:
    """As `Products`, but as W (x - origin) - W (mean - origin), so that the rows can stay in registers.

    A mean that lies r of its deviations from the origin then costs r units of rounding.
    """

    def __init__(self, log_peaks: Tensor, means: Tensor, W: Tensor) -> None:
        origin = means.mean(dim=0)
        terms = W * (origin - means)[:, None]
        self._reach = torch.linalg.vector_norm(terms, 1, dim=2).max()
        self._parameters = origin, log_peaks, *_padded(terms.sum(dim=2), W, _HELD_SIDE)

    def is_precise(self) -> bool:
        """Tell whether the densities will keep their digits."""
        return float(self._reach) <= _REACH

    def fill(self, X: Tensor, logs: Tensor) -> None:
        """See `Differences.fill`."""
        (n, d), (K, stride) = X.shape, logs.shape
        blocks = triton.cdiv(d, _HELD_SIDE)
        rows, warps = _HELD_TILES[blocks]
        _by_held_products[(stride // rows,)](
            X, *self._parameters, logs, n, K, d, stride, rows, _HELD_SIDE, blocks,
            num_warps=warps, num_stages=_STAGES,
        )  # fmt: skip


def choose(log_peaks: Tensor, means: Tensor, W: Tensor) -> Differences | Products | HeldProducts:
    """Return the fastest of the ways that are precise for these components."""
    d = means.shape[1]
    if W.ndim == 2 or d <= _NARROW:
        return Differences(log_peaks, means, W)
    if d <= _HELD_SIDE * max(_HELD_TILES) and (held := HeldProducts(log_peaks, means, W)).is_precise():
        return held
    return Products(log_peaks, means, W)


def _padded(vectors: Tensor, W: Tensor, side: int) -> tuple[Tensor, Tensor]:
    padding = -vectors.shape[1] % side
    return (pad(vectors, (0, padding)), pad(W, (0, padding, 0, padding))) if padding else (vectors, W)


@kernel
def _by_differences(
    X: Pointer, log_peaks: Pointer, means: Pointer, W: Pointer, logs: Pointer, n: int, K: int, d: int,
    stride: tl.int32, METRIC: tl.constexpr, ROWS: tl.constexpr, POINTS: tl.constexpr,
) -> None:  # fmt: skip
    tiles = tl.cdiv(K, POINTS)
    ks = tl.program_id(0) % tiles * POINTS + tl.arange(0, POINTS)
    rows = tl.program_id(0) // tiles * ROWS + tl.arange(0, ROWS)
    distances = squared_distances(X, tl.minimum(rows, n - 1), means, W, tl.minimum(ks, K - 1), d, METRIC)
    values = tl.load(log_peaks + ks[:, None], ks[:, None] < K) - 0.5 * distances
    tl.store(logs + ks[:, None] * stride + rows, values, ks[:, None] < K)


@inlined
def _whiten(y: Block, W: Pointer, down: Block, across: Block, width: int, z: Block) -> Block:
    """Add to z what one block of W makes of one block of the rows' columns."""
    block = tl.load(W + down[None, :] * width + across[:, None])
    return tl.dot(y, block, z, out_dtype=tl.float64)


@kernel
def _by_held_products(
    X: Pointer, origin: Pointer, log_peaks: Pointer, shifts: Pointer, W: Pointer, logs: Pointer, n: int,
    K: int, d: tl.int32, stride: tl.int32, ROWS: tl.constexpr, SIDE: tl.constexpr, BLOCKS: tl.constexpr,
) -> None:  # fmt: skip
    rows, side = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, SIDE)
    WIDTH: tl.constexpr = SIDE * BLOCKS
    held = ()  # type: tuple[Block, ...]
    for j in tl.static_range(BLOCKS):
        held += (shifted_rows(X, origin, rows[:, None], (j * SIDE + side)[None, :], n, d),)
    for k in range(K):
        squares = tl.zeros((ROWS, SIDE), tl.float64)
        for i in tl.static_range(BLOCKS):
            z = tl.zeros((ROWS, SIDE), tl.float64)
            for j in tl.static_range(i + 1):
                z = _whiten(held[j], W + k * WIDTH * WIDTH, i * SIDE + side, j * SIDE + side, WIDTH, z)
            z += tl.load(shifts + k * WIDTH + i * SIDE + side)[None, :]
            squares += z * z
        tl.store(logs + k * stride + rows, tl.load(log_peaks + k) - 0.5 * tl.sum(squares, 1))


@kernel
def _by_products(
    X: Pointer, log_peaks: Pointer, means: Pointer, W: Pointer, logs: Pointer, n: int, K: int, d: tl.int32,
    stride: tl.int32, ROWS: tl.constexpr, SIDE: tl.constexpr,
) -> None:  # fmt: skip
    k, rows = tl.program_id(0) % K, tl.program_id(0) // K * ROWS + tl.arange(0, ROWS)
    side, width = tl.arange(0, SIDE), tl.cdiv(d, SIDE) * SIDE
    mean, whitener = means + k * width, W + k.to(tl.int64) * width * width
    squares = tl.zeros((ROWS, SIDE), tl.float64)
    for i in range(0, d, SIDE):
        z = tl.zeros((ROWS, SIDE), tl.float64)
        for j in range(0, i + 1, SIDE):
            y = shifted_rows(X, mean, rows[:, None], (j + side)[None, :], n, d)
            z = _whiten(y, whitener, i + side, j + side, width, z)
        squares += z * z
    tl.store(logs + k * stride + rows, tl.load(log_peaks + k) - 0.5 * tl.sum(squares, 1))
