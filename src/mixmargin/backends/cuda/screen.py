"""Each row's best centre at the speed of half precision, wherever a bound on rounding proves it.

In the units y = (x - origin) * scales, centre k with precisions p and log peak l has the score

    sum_j p_j (y_j - m_j)^2 / 2 - l  =  h + a . f,    f = [y, y^2],  a = [-p m, p / 2],  h = p . m^2 / 2 - l.

For k-means p = 1, and the squares, which all centres share, are left out. Both a and f are split into two
half-precision parts, whose three largest products the tensor cores add up to within g |a| |f| (after Ootomo
and Yokota 2022). A row is *sure* if its best score, raised by that much, beats all others, lowered by as
much. Overflow, underflow and offsets can only widen the bound, and leave rows to the exact passes.
"""

from functools import cached_property

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from mixmargin.backends.cuda.feed import Feed
from mixmargin.backends.cuda.language import Block, Pointer, inlined, kernel, product_side

#: A program's rows, the most centres and the columns that it multiplies at a time, and its warps.
_TILE = 64, 128, 32, 4
#: How many steps' loads are under way at once.
_STAGES = 2
#: Rows from which the origin and the scales are taken.
_PROBE_ROWS = 64
#: Each a is scaled to this length, which is well inside the range of half precision.
_LENGTH = tl.constexpr(4096.0)
#: Well inside the range of single precision.
_HUGE = tl.constexpr(1e30)


class Screen:
    """Screens the rows of a feed, for k-means or, with `squares`, for a mixture of diagonal Gaussians."""

    def __init__(self, feed: Feed, *, squares: bool) -> None:
        self._feed, self._squares = feed, squares

    def aim(self, centres: Tensor, whiteners: Tensor | None = None, log_peaks: Tensor | None = None) -> None:
        """Set the centres."""
        (self._K, d), (_, most_centres, columns, _) = centres.shape, _TILE
        self._lanes, self._columns = product_side(self._K, most_centres), product_side(d, columns)
        lanes, steps = self._lanes * triton.cdiv(self._K, self._lanes), triton.cdiv(d, self._columns)
        self._parts = centres.new_empty(
            (lanes, steps, 2 + 2 * self._squares, self._columns), dtype=torch.float16
        )
        self._terms = centres.new_empty((3, lanes), dtype=torch.float32)
        # In units of 2^-23: a tensor core truncates each term, each step rounds once, and the splits lose 8.
        self._error = ((1 + self._squares) * (self._columns + steps) + 12) * 2.0**-23
        _split_centres[(lanes // 16,)](
            centres, whiteners, log_peaks, self._units, self._parts, self._terms, self._K, d, self._error,
            16, self._columns,
        )  # fmt: skip

    def label(self, X: Tensor, margin: float = 0.0, doubts: Tensor | None = None) -> Tensor:
        """Return each row's best centre if it surely leads by more than `margin`, and K if not.

        The rows that are not sure are counted in ``doubts[0]``, and listed after it in any order.
        """
        (n, d), (rows, _, _, warps) = X.shape, _TILE
        labels = X.new_empty(n, dtype=torch.int32)
        _label_rows[(triton.cdiv(n, rows),)](
            X, self._units, self._parts, self._terms, labels, doubts, n, self._K, d, margin,
            self._squares, rows, self._lanes, self._columns, num_warps=warps, num_stages=_STAGES,
        )  # fmt: skip
        return labels

    @cached_property
    def _units(self) -> Tensor:
        """An origin among most of the rows, and the scales that make their cells about 1."""
        probe = np.nan_to_num(self._feed.take(slice(0, None, self._feed.n_rows // _PROBE_ROWS + 1)))
        origin = np.partition(probe, len(probe) // 2, axis=0)[len(probe) // 2]
        spreads = np.abs(probe - origin).mean(axis=0)
        typical = spreads.mean() or 1.0
        scales = 1 / np.where((spreads > 0) & self._squares, spreads, typical)
        return self._feed.card.upload(np.array([origin, scales]))


@inlined
def _halves(values: Block) -> tuple[Block, Block]:
    high = values.to(tl.float16)
    return high, (values - high.to(tl.float32)).to(tl.float16)


@inlined
def _coefficients(
    centres: Pointer, whiteners: Pointer, units: Pointer, ks: Block, columns: Block, K: int, d: int
) -> tuple[Block, Block]:
    """Return m and p for some centres and columns; zeros outside them."""
    is_inside, places = (ks[:, None] < K) & (columns < d), ks[:, None] * d + columns
    scales = tl.load(units + d + columns, columns < d, 1)
    m = (tl.load(centres + places, is_inside, 0) - tl.load(units + columns, columns < d, 0)) * scales
    if whiteners is None:
        root = tl.where(is_inside, 1, 0).to(tl.float64)
    else:
        root = tl.load(whiteners + places, is_inside, 0) / scales
    return tl.where(is_inside, m, 0), root * root


@kernel
def _split_centres(
    centres: Pointer, whiteners: Pointer, log_peaks: Pointer, units: Pointer, parts: Pointer, terms: Pointer,
    K: int, d: int, error: float, CENTRES: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Write each a in `parts`. `terms` gets a lower bound on h, the factor that restores a, and g |a|."""
    ks, lanes = tl.program_id(0) * CENTRES + tl.arange(0, CENTRES), tl.num_programs(0) * CENTRES
    PARTS: tl.constexpr = 2 if whiteners is None else 4
    height, squared = tl.zeros((CENTRES,), tl.float64), tl.zeros((CENTRES,), tl.float64)
    for start in range(0, d, COLUMNS):
        m, p = _coefficients(centres, whiteners, units, ks, start + tl.arange(0, COLUMNS), K, d)
        height += 0.5 * tl.sum(p * m * m, 1)
        squared += tl.sum(p * p * (m * m + (0.25 if PARTS == 4 else 0.0)), 1)
    length = tl.maximum(tl.sqrt(squared), 1 / _HUGE)
    factor = (1 / length * _LENGTH)[:, None]
    place = parts + ks[:, None] * (tl.cdiv(d, COLUMNS) * PARTS * COLUMNS) + tl.arange(0, COLUMNS)
    for start in range(0, d, COLUMNS):
        m, p = _coefficients(centres, whiteners, units, ks, start + tl.arange(0, COLUMNS), K, d)
        for power in tl.static_range(PARTS // 2):
            a = factor * p * (0.5 if power else -m)
            high, low = _halves(tl.where(tl.abs(a) < 2 * _LENGTH, a, 0).to(tl.float32))
            tl.store(place + start * PARTS + 2 * power * COLUMNS, high)
            tl.store(place + start * PARTS + (2 * power + 1) * COLUMNS, low)
    if log_peaks is not None:
        height -= tl.load(log_peaks + ks, ks < K, 0)
    # A centre out of range takes the lead in every row, with an error that leaves none sure.
    is_sound = (tl.abs(height) < _HUGE) & (squared < 1e60)
    height = tl.where(is_sound, height - tl.abs(height) * 2.0**-21, -float("inf"))
    tl.store(terms + ks, tl.where(ks < K, height, float("inf")))
    tl.store(terms + lanes + ks, tl.where(is_sound, length / _LENGTH, 0))
    tl.store(terms + 2 * lanes + ks, tl.where(is_sound, error * length, 0))


@inlined
def _multiply(
    features: Block, parts: Pointer, products: Block, squares: Block, COLUMNS: tl.constexpr
) -> tuple[Block, Block]:
    """Add to a . f, the small terms first lest they be lost beside the large ones, and to |f / 16|^2."""
    high, low = _halves(features)
    upper = tl.load(parts)
    products += tl.dot(high, upper, tl.dot(low, upper, tl.dot(high, tl.load(parts + COLUMNS))))
    # Summed as a product too: used in a second layout, the rows would load far more slowly.
    small = (features * features * (1 / 256)).to(tl.float16)
    return products, tl.dot(small, tl.full((COLUMNS, 16), 1, tl.float16), squares)


@inlined
def _in_units(cells: Pointer, units: Pointer, columns: Block, d: int) -> Block:
    x = tl.load(cells + columns[None, :], columns[None, :] < d, 0).to(tl.float64)
    origin, scales = tl.load(units + columns, columns < d, 0), tl.load(units + d + columns, columns < d, 0)
    return ((x - origin[None, :]) * scales[None, :]).to(tl.float32)


@kernel
def _label_rows(
    X: Pointer, units: Pointer, parts: Pointer, terms: Pointer, labels: Pointer, doubts: Pointer,
    n: int, K: int, d: tl.int32, margin: float,
    SQUARES: tl.constexpr, ROWS: tl.constexpr, CENTRES: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    cells = X + tl.minimum(rows, n - 1)[:, None] * d
    PARTS: tl.constexpr = 4 if SQUARES else 2
    lanes = tl.cdiv(K, CENTRES) * CENTRES
    best, second = tl.full((ROWS,), float("inf"), tl.float32), tl.full((ROWS,), float("inf"), tl.float32)
    label, length = tl.zeros((ROWS,), tl.int32), tl.zeros((ROWS,), tl.float32)
    for first in range(0, K, CENTRES):
        ks = first + tl.arange(0, CENTRES)
        place = parts + ks[None, :] * (tl.cdiv(d, COLUMNS) * PARTS * COLUMNS) + tl.arange(0, COLUMNS)[:, None]
        products, squares = tl.zeros((ROWS, CENTRES), tl.float32), tl.zeros((ROWS, 16), tl.float32)
        for start in range(0, d, COLUMNS):
            y = _in_units(cells, units, start + tl.arange(0, COLUMNS), d)
            products, squares = _multiply(y, place + start * PARTS, products, squares, COLUMNS)
            if SQUARES:
                products, squares = _multiply(
                    y * y, place + start * PARTS + 2 * COLUMNS, products, squares, COLUMNS
                )
        # At least |f|, with room for features that underflow; infinite long before any overflows.
        length = 16.1 * tl.sqrt(tl.sum(squares, 1) / 16) + tl.sqrt(d.to(tl.float32)) / 32
        scores = products * tl.load(terms + lanes + ks)[None, :] + tl.load(terms + ks)[None, :]
        scores -= length[:, None] * tl.load(terms + 2 * lanes + ks)[None, :]
        scores = tl.where(scores == scores, scores, 0)  # Of a row that is too long to be sure.
        least = tl.min(scores, 1)
        leader = tl.min(tl.where(scores == least[:, None], ks[None, :], lanes), 1)
        runner_up = tl.min(tl.where(ks[None, :] == leader[:, None], float("inf"), scores), 1)
        second = tl.minimum(tl.minimum(second, runner_up), tl.maximum(best, least))
        best, label = tl.minimum(best, least), tl.where(least < best, leader, label)
    slack = 2 * length * tl.load(terms + 2 * lanes + label) + tl.abs(tl.load(terms + label)) * 2.0**-19
    is_sure = second - best > slack + margin
    tl.store(labels + rows, tl.where(is_sure, label, K), rows < n)
    if doubts is not None:
        is_listed = (rows < n) & ~is_sure
        places = tl.atomic_add(doubts + tl.zeros_like(rows), 1, is_listed, sem="relaxed")
        tl.store(doubts + 1 + places, rows, is_listed)
