"""Tables laid out for the tiles, and the launches that two of them and a kernel's form decide."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor

from mixmargin.arrays import Floats
from mixmargin.backends.cuda.card import PIECE_ENTRIES, Card, download
from mixmargin.backends.cuda.language import INTERPRETED
from mixmargin.backends.cuda.svm import tiles

#: Rows are scaled to a norm of at most two to this power, which leaves float16 room for the low parts.
_HALF_EXPONENT = 15


class Shape(NamedTuple):
    """A tile's targets and sources, and the warps and pipeline stages that work on it."""

    rows: int
    columns: int
    warps: int
    stages: int


#: By mode, for narrow tables and for wide ones.
SHAPES = {
    tiles.SPLIT: (Shape(128, 64, 4, 3), Shape(128, 128, 4, 3)),
    tiles.DOUBLE: (Shape(64, 32, 4, 2), Shape(64, 64, 4, 3)),
    tiles.DIRECT: (Shape(32, 64, 4, 1), Shape(32, 64, 4, 1)),
}
#: By mode, the most columns that one step of a product takes: if it is the only step, and if not.
DEPTHS = {tiles.SPLIT: (64, 32), tiles.DOUBLE: (32, 16), tiles.DIRECT: (0, 16)}


class CardTable:
    """Rows less a centre in float64, with zeros up to a width that the tensor cores take."""

    def __init__(self, X: Tensor, centre: Floats, card: Card) -> None:
        n_rows, self.n_columns = X.shape
        self.card, self.centre = card, centre
        self.width = 16 if self.n_columns <= 16 else -(-self.n_columns // 32) * 32
        card.require(8 * n_rows * self.width, f"laying out {n_rows:,} rows", "use fewer, or device='cpu'")
        self.values = card.zeros((n_rows, self.width))
        torch.sub(X, card.upload(centre), out=self.values[:, : self.n_columns])
        self.halves = torch.linalg.vector_norm(self.values, dim=1).square_().mul_(-0.5)

    @cached_property
    def squared_norms(self) -> Floats:
        """The rows' squared norms, on the host."""
        return -2 * download(self.halves)

    @cached_property
    def largest_norm(self) -> float:
        """The largest of them."""
        return float(self.squared_norms.max())

    @cached_property
    def unit(self) -> float:
        """The power of two that multiplies the rows before they are split."""
        return 2.0 ** (_HALF_EXPONENT - math.frexp(math.sqrt(self.largest_norm))[1])

    @cached_property
    def split(self) -> tuple[Tensor, Tensor]:
        """Each row's high parts and then its low parts, and the `halves` in the same unit."""
        parts = self.card.empty((len(self.values), 2, self.width), torch.float16)
        step = max(1, PIECE_ENTRIES // self.width)
        for values, part in zip(self.values.split(step), parts.split(step), strict=True):
            high, low = part.unbind(1)
            scaled = values.float().mul_(self.unit)
            low.copy_(scaled.sub_(high.copy_(scaled)))
        return parts, (self.halves * self.unit**2).float()


class Operands(NamedTuple):
    """What the jobs of one launch share."""

    x: CardTable
    z: CardTable
    form: tuple[int, ...]
    mode: int

    @property
    def dtype(self) -> torch.dtype:
        """The type of the kernel's values."""
        return torch.float32 if self.mode == tiles.SPLIT else torch.float64

    def store_blocks(
        self, numbers: Tensor, jobs: Tensor, targets: Tensor, sources: Tensor, out: Tensor
    ) -> None:
        """Launch `tiles.store_blocks`."""
        tables, options = self._arguments()
        _, n_targets, n_sources = out.shape
        grid = triton.cdiv(n_targets, options["ROWS"]) * triton.cdiv(n_sources, options["COLUMNS"]), len(jobs)
        tiles.store_blocks[grid](
            tables, numbers, jobs, targets, sources, n_targets, n_sources, out, **options
        )

    def subtract_products(self, most_targets: int, numbers: Tensor, jobs: Tensor, *arrays: Tensor) -> None:
        """Launch `tiles.subtract_products`."""
        tables, options = self._arguments()
        grid = triton.cdiv(most_targets, options["ROWS"]), len(jobs)
        tiles.subtract_products[grid](tables, numbers, jobs, *arrays, **options)

    def _arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        x, z, form, mode = self
        only, each = DEPTHS[mode]
        is_narrow = z.width <= only
        # The interpreter's time goes by the number of tiles, not by their size.
        shape = Shape(512, 256, 4, 1) if INTERPRETED else SHAPES[mode][not is_narrow]
        tables = (*x.split, *z.split) if mode == tiles.SPLIT else (x.values, x.halves, z.values, z.halves)
        return (*tables, z.width), {
            "FORM": form,
            "PLAN": (mode, z.width if is_narrow else each, is_narrow),
            "ROWS": shape.rows,
            "COLUMNS": shape.columns,
            "num_warps": shape.warps,
            "num_stages": shape.stages,
        }
