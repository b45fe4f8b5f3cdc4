"""Weighted moments of groups of rows, each about its own centre and summed in a fixed order.

The work is a list of *entries*, ordered by group, and ``ends[k]`` is where group k's entries end. Entry e
of group k stands for the row ``e - k * stride`` with the weight ``shares[e]``. The list is cut into equal
pieces, however unequal the groups are. Piece p writes its part of group k to the slot p + k, which no
other part has, and a second kernel adds up each group's slots.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from mixmargin.backends.cuda.language import Block, Pointer, inlined, kernel, product_side

#: Programs enough to fill any card, the fewest entries that repay one, and the most cells in all slots.
_PROGRAMS, _LEAST_PIECE, _SLOT_CELLS = 2048, 256, 1 << 24
#: Up to this many columns, padding for the tensor cores would cost more than they save.
NARROW = 4
#: Cells that a program of plain sums reads at a time: twice as many, from so many in a row on.
_PLAIN_CELLS, _LONG_ROW, _PLAIN_WARPS = 1024, 64, 4
#: By the side of a block of the second moments: the rows read at a time, and the warps.
_PRODUCT_TILES = {16: (32, 1), 32: (32, 2), 64: (16, 4)}
#: How many steps' loads are under way at once.
_STAGES = 3
#: The slots, and the cells of each, that a program adds up at a time.
_SLOT_TILE = 32, 64


class Groups(NamedTuple):
    """See the module. With no `entries` each is its own position, and with no `shares` each weighs 1."""

    entries: Tensor | None
    shares: Tensor | None
    ends: Tensor
    stride: int
    #: At least ``ends[-1]``.
    length: int

    @classmethod
    def by_label(cls, labels: Tensor, weights: Tensor | None, K: int) -> "Groups":
        """Group the rows by their labels. Those labelled K follow the last group's end."""
        narrowest = torch.uint8 if K < 1 << 8 else torch.int16 if K < 1 << 15 else torch.int32
        ordered, order = labels.to(narrowest).sort(stable=True)
        ends = torch.searchsorted(ordered, torch.arange(K, dtype=narrowest, device=labels.device), right=True)
        return cls(order, weights, ends, 0, len(labels))

    @classmethod
    def by_share(cls, tile: Tensor, marks: Tensor | None) -> "Groups":
        """Make each row of a tile of shares a group: of its marked cells, or of all."""
        K, stride = tile.shape
        ends = torch.arange(stride, (K + 1) * stride, stride, device=tile.device)
        if marks is None:
            return cls(None, tile, ends, stride, tile.numel())
        entries = marks.view(-1).nonzero().view(-1)
        return cls(entries, tile, torch.searchsorted(entries, ends), stride, len(entries))


def blank_sums(centres: Tensor, *, full: bool) -> Tensor:
    """Return zeros for each group's count at [0, 0], first moments in row 1 and second ones from row 2 on.

    Those are a matrix, of which the lower triangle counts, or else one row for its diagonal.
    """
    K, d = centres.shape
    return centres.new_zeros((K, 2 + (d if full else 1), d))


def add_groups(X: Tensor, groups: Groups, centres: Tensor, sums: Tensor) -> None:
    """Add each group's moments about its centre to `sums`, which is laid out by `blank_sums`."""
    (K, d), slot, full = centres.shape, sums[0].numel(), sums.shape[1] > 3
    if full and d > NARROW:
        side = product_side(d, max(_PRODUCT_TILES))
        rows, warps = _PRODUCT_TILES[side]
        parts = triton.cdiv(d, side) * (triton.cdiv(d, side) + 1) // 2
    else:
        side = min(triton.next_power_of_2(slot - 2 * d), 128)
        rows = _PLAIN_CELLS * (2 if side >= _LONG_ROW else 1) // side
        warps, parts = _PLAIN_WARPS, triton.cdiv(slot - 2 * d, side)
    n_pieces = max(1, min(_PROGRAMS // parts, groups.length // _LEAST_PIECE, _SLOT_CELLS // slot))
    if n_pieces > K:  # Groups that all hold every row then read them in step, mostly from the cache.
        n_pieces -= n_pieces % K
    slots = sums.new_zeros((n_pieces + K, slot))
    _sum_pieces[parts, n_pieces](
        X, groups.entries, groups.shares, groups.ends, centres, slots, K, d, groups.stride,
        full, full and d > NARROW, rows, side, num_warps=warps, num_stages=_STAGES,
    )  # fmt: skip
    pieces, cells = _SLOT_TILE
    _add_slots[(K * triton.cdiv(slot, cells),)](slots, groups.ends, sums, K, n_pieces, slot, pieces, cells)


@inlined
def _piece_length(ends: Pointer, K: int, n_pieces: int) -> Block:
    return tl.maximum(1, tl.cdiv(tl.load(ends + K - 1).to(tl.int32), n_pieces))


@kernel
def _sum_pieces(
    X: Pointer, entries: Pointer, shares: Pointer, ends: Pointer, centres: Pointer, slots: Pointer,
    K: int, d: tl.int32, stride: int,
    FULL: tl.constexpr, PRODUCTS: tl.constexpr, ROWS: tl.constexpr, SIDE: tl.constexpr,
) -> None:  # fmt: skip
    piece, length = tl.program_id(1), _piece_length(ends, K, tl.num_programs(1))
    start = piece * length
    stop = tl.minimum(start + length, tl.load(ends + K - 1).to(tl.int32))
    k = 0
    for first in range(0, K, 256):
        ks = first + tl.arange(0, 256)
        k += tl.sum((tl.load(ends + ks, ks < K, 1 << 30) <= start).to(tl.int32))
    while start < stop:
        end = tl.minimum(stop, tl.load(ends + k).to(tl.int32))
        if start < end:
            slot = slots + (piece + k).to(tl.int64) * (2 + (d if FULL else 1)) * d
            if PRODUCTS:
                _sum_products(
                    X, entries, shares, centres + k * d, slot, start, end, k * stride, d, ROWS, SIDE
                )
            else:
                _sum_plainly(
                    X, entries, shares, centres + k * d, slot, start, end, k * stride, d, FULL, ROWS, SIDE
                )
        start, k = end, k + 1


@inlined
def _read_entries(entries: Pointer, shares: Pointer, places: Block, end: int) -> tuple[Block, Block]:
    """Return the entries at these places, and their weights, which are zero past the end."""
    is_inside = places < end
    if entries is not None:
        places = tl.load(entries + places, is_inside, 0).to(tl.int32)
    if shares is None:
        weights = tl.where(is_inside, 1, 0).to(tl.float64)
    else:
        weights = tl.load(shares + places, is_inside, 0)
    return places, weights


@inlined
def _offsets(X: Pointer, centre: Pointer, rows: Block, counts: Block, columns: Block, d: int) -> Block:
    """Return x - centre, in the shape that rows and columns span. A row that does not count is not read."""
    x = tl.load(X + rows * d + columns, counts & (columns < d), 0).to(tl.float64)
    return x - tl.load(centre + columns, columns < d, 0)


@inlined
def _sum_plainly(
    X: Pointer, entries: Pointer, shares: Pointer, centre: Pointer, slot: Pointer, start: int, end: int,
    shift: int, d: int, FULL: tl.constexpr, ROWS: tl.constexpr, SIDE: tl.constexpr,
) -> None:  # fmt: skip
    """Sum a diagonal, or a small matrix as if it were one row of d^2 cells."""
    cells = tl.program_id(0) * SIDE + tl.arange(0, SIDE)
    count = tl.zeros((ROWS, 1), tl.float64)
    first = tl.zeros((ROWS, SIDE), tl.float64)
    second = tl.zeros((ROWS, SIDE), tl.float64)
    for place in range(start, end, ROWS):
        found, weights = _read_entries(entries, shares, place + tl.arange(0, ROWS)[:, None], end)
        y = _offsets(X, centre, found - shift, weights > 0, (cells % d if FULL else cells)[None, :], d)
        pull = weights * y
        if FULL:
            y = _offsets(X, centre, found - shift, weights > 0, (cells // d)[None, :], d)
        count, first, second = count + weights, first + pull, second + pull * y
    tl.store(slot, tl.sum(count), tl.program_id(0) == 0)
    tl.store(slot + d + cells, tl.sum(first, 0), cells < d)
    tl.store(slot + 2 * d + cells, tl.sum(second, 0), cells < (d * d if FULL else d))


@inlined
def _sum_products(
    X: Pointer, entries: Pointer, shares: Pointer, centre: Pointer, slot: Pointer, start: int, end: int,
    shift: int, d: int, ROWS: tl.constexpr, SIDE: tl.constexpr,
) -> None:  # fmt: skip
    """Sum one block of the lower triangle, on the tensor cores."""
    i, j = 0, tl.program_id(0)
    while j > i:
        i, j = i + 1, j - i - 1
    down, across = i * SIDE + tl.arange(0, SIDE), j * SIDE + tl.arange(0, SIDE)
    # Column sums are taken as a product too: used in a second layout, the rows would load far more slowly.
    ones, first = tl.full((ROWS, 16), 1, tl.float64), tl.zeros((SIDE, 16), tl.float64)
    second = tl.zeros((SIDE, SIDE), tl.float64)
    for place in range(start, end, ROWS):
        places = place + tl.arange(0, ROWS)
        found, weights = _read_entries(entries, shares, places, end)
        rows, counts = (found - shift)[:, None], (places < end)[:, None]
        pulls = (weights[:, None] * _offsets(X, centre, rows, counts, down[None, :], d)).T
        y = _offsets(X, centre, rows, counts, across[None, :], d)
        first = tl.dot(pulls, ones, first, out_dtype=tl.float64)
        second = tl.dot(pulls, y, second, out_dtype=tl.float64)
    if i == 0:
        count = tl.zeros((256,), tl.float64)
        for place in range(start, end, 256):
            count += _read_entries(entries, shares, place + tl.arange(0, 256), end)[1]
        tl.store(slot, tl.sum(count))
    tl.store(slot + d + down, tl.max(first, 1), down < tl.where(i == j, d, 0))
    tl.store(slot + (2 + down[:, None]) * d + across, second, (down[:, None] < d) & (across < d))


@kernel
def _add_slots(
    slots: Pointer, ends: Pointer, sums: Pointer, K: int, n_pieces: int, size: tl.int64,
    PIECES: tl.constexpr, CELLS: tl.constexpr,
) -> None:  # fmt: skip
    k, cells = tl.program_id(0) % K, tl.program_id(0) // K * CELLS + tl.arange(0, CELLS)
    start, end = tl.load(ends + k - 1, k > 0, 0).to(tl.int32), tl.load(ends + k).to(tl.int32)
    if start < end:
        length = _piece_length(ends, K, n_pieces)
        stop, total = tl.cdiv(end, length), tl.zeros((PIECES, CELLS), tl.float64)
        for first in range(start // length, stop, PIECES):
            pieces = first + tl.arange(0, PIECES)[:, None]
            total += tl.load(slots + (pieces + k) * size + cells, (pieces < stop) & (cells < size), 0)
        place = sums + k * size + cells
        tl.store(place, tl.load(place, cells < size) + tl.sum(total, 0), cells < size)
