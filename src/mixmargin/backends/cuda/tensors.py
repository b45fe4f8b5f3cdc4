"""Users' PyTorch and CuPy arrays as rows on the card."""

from typing import Any

import torch
from torch import Tensor

from mixmargin.backends.cuda.card import PIECE_ENTRIES, current_device


def as_rows(X: Any) -> Tensor:
    """Return X as a C-ordered float32 or float64 tensor on the card; in place, if it is one."""
    # PyTorch aborts the process on a negative stride, so CuPy puts its own arrays in order.
    rows = X.detach() if isinstance(X, Tensor) else torch.from_dlpack(X.astype(X.dtype, "C", copy=False))
    if rows.is_complex():
        raise ValueError("Complex data not supported")
    if rows.layout != torch.strided:
        raise TypeError("X is a sparse tensor; pass X.to_dense(), or a SciPy sparse matrix")
    dtype = rows.dtype if rows.dtype in (torch.float32, torch.float64) else torch.float64
    return rows.to(current_device(), dtype).contiguous()


def first_fault(rows: Tensor, *, allow_nan: bool) -> str | None:
    """Name a kind of value in the rows that no fit can use."""
    if torch.isfinite(rows.sum()):
        return None
    for part in rows.view(-1).split(PIECE_ENTRIES):
        if torch.isinf(part).any():
            return "infinity"
        if not allow_nan and torch.isnan(part).any():
            return "NaN"
    return None
