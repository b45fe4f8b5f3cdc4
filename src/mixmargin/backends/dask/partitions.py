"""A Dask collection's partitions as the parts of a fit."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from operator import add
from typing import Any

import dask
import dask.array as da
import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.threads import Team
from mixmargin.backends.dask.cluster import room_for_rows, tree_reduce
from mixmargin.backends.dask.collections import as_matrix, map_rows
from mixmargin.backends.parts.base import Parts, Result, as_rows, float_type, look_at


class DaskParts(Parts):
    """See `Parts`. The workers hold the partitions that they have room for, and read the rest at each pass.

    Dask remembers how a held partition was made, and makes it again if its worker dies.
    """

    def __init__(self, X: Any, team: Team) -> None:
        X = as_matrix(X)
        dtype, blocks = float_type([X.dtype]), X.to_delayed().ravel().tolist()
        found = self.run(partial(look_at, dtype), add, [(block,) for block in blocks], team)
        convert = dask.delayed(partial(as_rows, dtype=dtype), pure=False)
        blocks = [
            block if part.is_ready else convert(block) for block, part in zip(blocks, found, strict=True)
        ]
        filled = [part.n_rows > 0 for part in found]
        super().__init__(X, dtype, list(compress(blocks, filled)), list(compress(found, filled)))
        self._recipes = self.blocks
        self.blocks = self._hold(self.blocks, dtype.itemsize * self.shape[1])

    def run(
        self, task: Callable[..., Result], merge: Callable[[Result, Result], Result],
        arguments: Sequence[tuple[Any, ...]], team: Team,
    ) -> Result:  # fmt: skip
        """Run the tasks on the workers, and merge the results there in a tree."""
        return tree_reduce(task, merge, arguments, team.size)

    def cut(self, values: Any) -> list[Any]:
        """Return each partition's share of a NumPy or Dask vector of known length."""
        chunks = (tuple(self.lengths),)
        if not isinstance(values, da.Array):
            values = da.from_array(values, chunks, name=False)
        return self._hold(values.rechunk(chunks).to_delayed().tolist(), values.dtype.itemsize)

    def map_rows(self, function: Callable[[Floats], Any]) -> Any:
        """Return ``function(X)`` as a lazy array."""
        return map_rows(function, self.source)

    def select(self, rows: Integers) -> Any:
        """Return some of the rows as a lazy array, which keeps no partition in the workers' memory."""
        width, take = self.shape[1], dask.delayed(np.take, pure=False)
        rising = np.split(rows, np.flatnonzero(np.diff(rows) < 0) + 1)
        pieces = [
            da.from_delayed(take(block, places, 0), (len(places), width), self.dtype)
            for run in rising
            for block, _, places in self.locate(run, self._recipes)
        ]
        return da.concatenate(pieces or [np.empty((0, width))]).astype(np.float64)

    def _hold(self, blocks: list[Any], row_bytes: int) -> list[Any]:
        n_held = int(np.searchsorted(np.cumsum(self.lengths) * row_bytes, room_for_rows()))
        return [*dask.persist(*blocks[:n_held]), *blocks[n_held:]]
