"""The distinct rows of a tensor, by the hash of `mixmargin.backends.cpu.duplicates` and in its order."""

import itertools

import torch
import triton
import triton.language as tl
from torch import Tensor

from mixmargin.backends.cpu.duplicates import FIRST_MIX, NAN_BITS, SECOND_MIX, STEP, DistinctRows
from mixmargin.backends.cuda.card import download
from mixmargin.backends.cuda.language import Pointer, kernel

_STEP, _FIRST_MIX, _SECOND_MIX, _NAN_BITS = (
    tl.constexpr(int(word)) for word in (STEP, FIRST_MIX, SECOND_MIX, NAN_BITS)
)
_TILE_ENTRIES, _COMPARED_ENTRIES = 2048, 1 << 24


def distinct_rows(X: Tensor) -> DistinctRows:
    """Group the equal rows. NaN equals NaN, and -0.0 equals 0.0."""
    return DistinctRows(*map(download, group_rows(X)))


def group_rows(X: Tensor) -> tuple[Tensor, Tensor]:
    """Return the fields of `distinct_rows` as tensors."""
    n_rows, width = X.shape
    columns = min(32, triton.next_power_of_2(width))
    rows, hashes = _TILE_ENTRIES // columns, X.new_empty(n_rows, dtype=torch.int64)
    for salt in itertools.count(1):
        _hash_rows[(triton.cdiv(n_rows, rows),)](X, hashes, n_rows, width, salt << 40, rows, columns)
        ordered, order = hashes.sort(stable=True)
        is_new = torch.ones_like(order, dtype=torch.bool)
        is_new[1:] = ordered[1:] != ordered[:-1]
        first, inverse = order[is_new], torch.empty_like(order)
        inverse[order] = is_new.cumsum(0) - 1
        parts = order[~is_new].split(max(1, _COMPARED_ENTRIES // width))
        if all(X[part].allclose(X[first[inverse[part]]], 0, 0, equal_nan=True) for part in parts):
            break
    return first, inverse


@kernel
def _hash_rows(
    X: Pointer,
    hashes: Pointer,
    n_rows: tl.int64,
    width: int,
    key: tl.int64,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    sums = tl.zeros((ROWS, COLUMNS), tl.uint64)
    for start in range(0, width, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)[None, :]
        is_inside = (rows[:, None] < n_rows) & (columns < width)
        values = tl.load(X + rows[:, None] * width + columns, is_inside, 0).to(tl.float64)
        words = tl.where(values == values, values.to(tl.uint64, bitcast=True), _NAN_BITS)
        words += (key + columns).to(tl.uint64) * _STEP
        words = (words ^ (words >> 30)) * _FIRST_MIX
        words = (words ^ (words >> 27)) * _SECOND_MIX
        sums += tl.where(values == 0, 0, words ^ (words >> 31))
    # With the top bit turned, signed words sort as the unsigned ones do.
    tl.store(hashes + rows, (tl.sum(sums, 1) ^ (1 << 63)).to(tl.int64, bitcast=True), rows < n_rows)
