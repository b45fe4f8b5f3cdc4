"""Weighted rows as the passes see them: block by block, whether they stay on the card or stream through it.

Blocks are cut by sizes alone, so streamed rows give the same bits as rows that stay. Only on a card that is
nearly full are they cut smaller.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.cpu.threads import spans
from mixmargin.backends.cuda.card import Card, blank_on_host
from mixmargin.backends.cuda.language import INTERPRETED
from mixmargin.backends.kinds import to_host

#: The most cells and rows of a block. Kernels count a block's cells in 32 bits.
BLOCK_CELLS, BLOCK_ROWS = 1 << 27, 1 << 24
#: The most that a pass takes for scratch. With less room its sizes are halved, up to so many times.
_SCRATCH_BYTES, _MOST_HALVINGS = 6 << 30, 5
#: Rows stay on the card if they leave room for the least scratch, and for so many bytes about each row.
_BYTES_PER_ROW = 64
#: Rows of fewer bytes stay without a look at the free memory.
_TRIFLE = 1 << 26

#: One pass at a time: each fills the card, and takes scratch of its own.
_turn = threading.RLock()


class Rows(NamedTuple):
    """Some rows on the card, and their weights if they have any."""

    X: Tensor
    weights: Tensor | None

    def take(self, rows: Tensor | slice) -> "Rows":
        """Return some of the rows."""
        return Rows(self.X[rows], None if self.weights is None else self.weights[rows])

    def explicit_weights(self) -> Tensor:
        """Return the weights, which are ones if there are none."""
        return self.X.new_ones(len(self.X), dtype=torch.float64) if self.weights is None else self.weights


class Feed:
    """A tensor, used in place, or a NumPy array, copied once or else at every pass."""

    def __init__(self, X: Matrix, weights: Floats | None, card: Card) -> None:
        if not isinstance(X, np.ndarray | Tensor):
            raise TypeError("X is sparse, and device='cuda' takes dense rows; pass X.toarray(), or use 'cpu'")
        self.card, self.n_rows, self.n_columns = card, len(X), int(X.shape[1])
        self._from_host = isinstance(X, np.ndarray)
        self.dtype = torch.float32 if X.dtype.itemsize == 4 else torch.float64
        self._stream = None if INTERPRETED else torch.cuda.current_stream(card.device)
        self.is_streamed = self._from_host and not _fits(X, card)
        #: Where the rows lie, and so where a value for each of them is kept.
        self.home = torch.device("cpu") if self.is_streamed else card.device
        self.X, self._weights = X, weights
        if not self.is_streamed:
            with self.turn():
                self.X, self._weights = card.upload(X), None if weights is None else card.upload(weights)
        self._halvings = 0
        if X.nbytes > _TRIFLE:
            room = card.free_bytes() - (0 if self.is_streamed else _BYTES_PER_ROW * len(X))
            self._halvings = min(_MOST_HALVINGS, (_SCRATCH_BYTES // max(1, room)).bit_length())

    def afford(self, size: int) -> int:
        """Return a size of scratch, or less if the card is nearly full."""
        return max(1, size >> self._halvings)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Have the card for one pass, on the stream that the rows came by, whichever thread this is."""
        # Kernels meet infinities on purpose, and the interpreter computes with NumPy.
        with _turn, torch.cuda.stream(self._stream), np.errstate(all="ignore"):
            yield

    def blocks(self, most_rows: int = BLOCK_ROWS) -> Iterator[tuple[slice, Rows]]:
        """Yield blocks of about equal size, each with its place among the rows."""
        most_rows = self.afford(min(most_rows, BLOCK_ROWS, BLOCK_CELLS // self.n_columns))
        size = -(-self.n_rows // -(-self.n_rows // most_rows))
        # A multiple of 16 rows keeps every block aligned as the first is, and so spares a compilation.
        for span in spans(self.n_rows, min(most_rows // 16 * 16 or most_rows, -(-size // 16) * 16)):
            self.card.checkpoint()
            if self.is_streamed and self._stream is not None:
                self._stream.synchronize()  # Or the host would stage ever more blocks ahead of the card.
            weights = None if self._weights is None else self.card.upload(self._weights[span])
            yield span, Rows(self.card.upload(self.X[span]), weights)

    def take(self, rows: Integers | slice) -> Floats:
        """Return some of the rows, in host memory and in float64."""
        return np.array(to_host(self.X[rows]), np.float64, order="C")

    def output(self, *shape: int, dtype: torch.dtype = torch.float64) -> Tensor:
        """Return room for a result with so many values a row, where the rows came from."""
        size = (self.n_rows, *shape)
        if self._from_host:
            return blank_on_host(size, dtype)
        self.card.require(math.prod(size) * dtype.itemsize, "the result", "pass the rows in batches")
        return self.card.empty(size, dtype)

    def deliver(self, output: Tensor) -> Any:
        """Return a filled `output` as a NumPy array, if the rows came as one."""
        return output.numpy() if self._from_host else output


def place(X: Matrix, card: Card) -> Matrix:
    """Return a NumPy array as a tensor, if that leaves room for a copy of its rows; else X as it is."""
    return card.upload(X) if isinstance(X, np.ndarray) and _fits(X, card, copies=2) else X


def _fits(X: Floats, card: Card, copies: int = 1) -> bool:
    needed = copies * X.nbytes + _BYTES_PER_ROW * len(X) + (_SCRATCH_BYTES >> _MOST_HALVINGS)
    return X.nbytes <= _TRIFLE or needed <= card.free_bytes()
