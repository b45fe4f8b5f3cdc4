"""Wide diagonal Gaussians as matrix products against [y, y^2], where y is a row less a common origin.

That puts both halves of the E step on the tensor cores, but it cancels: a component whose mean lies r of
its deviations from the origin loses r^2 units of rounding. So it serves only where every r is small.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from mixmargin.backends.cuda.distances import shifted_rows
from mixmargin.backends.cuda.language import Pointer, kernel, product_side
from mixmargin.backends.cuda.mixture.shares import GRAIN

#: The greatest r^2, which leaves log densities and variances right to about 1e-11.
_REACH = 1e5
#: Components, rows and columns of a program's tile, and its warps: for the densities, and for the sums.
_DENSITY_TILE, _SUM_TILE = (64, 128, 16, 4), (64, 16, 64, 4)
#: Programs enough to fill any card, and how many steps' loads are under way at once.
_PROGRAMS, _STAGES = 1024, 3


class Expansion:
    """Diagonal Gaussians about the mean of their means."""

    def __init__(self, log_peaks: Tensor, means: Tensor, W: Tensor) -> None:
        self._origin = means[0] + (means - means[0]).mean(dim=0)  # Exact in a constant column.
        self._means, precisions = means - self._origin, W * W
        self._linear, self._quadratic = precisions * self._means, -0.5 * precisions
        self._reaches = (self._linear * self._means).sum(dim=1)
        self._heights = log_peaks.add(self._reaches, alpha=-0.5)

    def is_precise(self) -> bool:
        """Tell whether the densities will keep their digits."""
        return float(self._reaches.max()) <= _REACH

    def fill(self, X: Tensor, logs: Tensor) -> None:
        """Write the log densities to `logs`, which has a row per component and a column or more per row."""
        (n, d), (K, stride), (lanes, rows, columns, warps) = X.shape, logs.shape, _DENSITY_TILE
        lanes = product_side(K, lanes)
        _by_expansion[(triton.cdiv(K, lanes) * (stride // rows),)](
            X, self._origin, self._heights, self._linear, self._quadratic, logs, n, K, d, stride,
            lanes, rows, columns, num_warps=warps, num_stages=_STAGES,
        )  # fmt: skip

    def add(self, X: Tensor, shares: Tensor, sums: Tensor) -> None:
        """Add the rows' moments about the origin to `sums`."""
        (n, d), (K, stride), (lanes, rows, columns, warps) = X.shape, shares.shape, _SUM_TILE
        lanes, columns = product_side(K, lanes), product_side(d, columns)
        tiles = triton.cdiv(K, lanes) * triton.cdiv(d, columns)
        length = GRAIN * triton.cdiv(stride, GRAIN * max(1, _PROGRAMS // tiles))
        slots = sums.new_zeros((triton.cdiv(n, length), *sums.shape))
        _sum_powers[tiles, len(slots)](
            X, self._origin, shares, slots, n, K, d, stride, length, lanes, rows, columns,
            num_warps=warps, num_stages=_STAGES,
        )  # fmt: skip
        sums += slots.sum(dim=0)

    def merge(self, expanded: Tensor, sums: Tensor) -> bool:
        """Add moments about the origin to those about the means; tell if every variance keeps its digits."""
        first = expanded[:, 1] - expanded[:, 0, :1] * self._means
        sums += torch.stack(
            [expanded[:, 0], first, expanded[:, 2] - self._means * (expanded[:, 1] + first)], 1
        )
        scatters = sums[:, 2] - sums[:, 1] * (sums[:, 1] / sums[:, 0, :1]).nan_to_num(0)
        return bool((expanded[:, 2] <= _REACH * scatters).all())


@kernel
def _by_expansion(
    X: Pointer, origin: Pointer, heights: Pointer, linear: Pointer, quadratic: Pointer, logs: Pointer,
    n: int, K: int, d: tl.int32, stride: tl.int32,
    LANES: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    tiles = tl.cdiv(K, LANES)
    ks = tl.program_id(0) % tiles * LANES + tl.arange(0, LANES)[:, None]
    rows = tl.program_id(0) // tiles * ROWS + tl.arange(0, ROWS)[None, :]
    total = tl.zeros((LANES, ROWS), tl.float64)
    for start in range(0, d, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)
        y = shifted_rows(X, origin, rows, columns[:, None], n, d)
        places, is_inside = tl.minimum(ks, K - 1) * d + columns, columns[None, :] < d
        total = tl.dot(tl.load(linear + places, is_inside, 0), y, total, out_dtype=tl.float64)
        total = tl.dot(tl.load(quadratic + places, is_inside, 0), y * y, total, out_dtype=tl.float64)
    tl.store(logs + ks * stride + rows, total + tl.load(heights + ks, ks < K), ks < K)


@kernel
def _sum_powers(
    X: Pointer, origin: Pointer, shares: Pointer, slots: Pointer, n: int, K: int, d: tl.int32,
    stride: tl.int32, length: tl.int32, LANES: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    tiles, start = tl.cdiv(d, COLUMNS), tl.program_id(1) * length
    ks = tl.program_id(0) // tiles * LANES + tl.arange(0, LANES)[:, None]
    columns = tl.program_id(0) % tiles * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    ones, count = tl.full((ROWS, 16), 1, tl.float64), tl.zeros((LANES, 16), tl.float64)
    first, second = tl.zeros((LANES, COLUMNS), tl.float64), tl.zeros((LANES, COLUMNS), tl.float64)
    for step in range(0, tl.minimum(length, n - start), ROWS):
        rows = start + step + tl.arange(0, ROWS)
        weights = tl.load(shares + tl.minimum(ks, K - 1) * stride + rows)
        y = shifted_rows(X, origin, rows[:, None], columns, n, d)
        count = tl.dot(weights, ones, count, out_dtype=tl.float64)
        first = tl.dot(weights, y, first, out_dtype=tl.float64)
        second = tl.dot(weights, y * y, second, out_dtype=tl.float64)
    slot, is_inside = slots + (tl.program_id(1) * K + ks) * 3 * d, (ks < K) & (columns < d)
    tl.store(slot + columns, tl.max(count, 1)[:, None], is_inside & (columns == 0))
    tl.store(slot + d + columns, first, is_inside)
    tl.store(slot + 2 * d + columns, second, is_inside)
