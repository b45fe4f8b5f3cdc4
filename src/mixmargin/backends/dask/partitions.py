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
from mixmargin.backends.parts.base import Parts, Result, as_rows, float_type, look_at, mark_of


class DaskParts(Parts):
    """See `Parts`. The workers hold the partitions that they have room for, and read the rest at each pass.

    Dask remembers how a held partition was made, and makes it again if its worker dies. Every task
    checks that it was given the partition of the first look.
    """

    def __init__(self, X: Any, team: Team) -> None:
        X = as_matrix(X)
        dtype, blocks = float_type([X.dtype]), X.to_delayed().ravel().tolist()
        found = tree_reduce(partial(look_at, dtype), add, [(block,) for block in blocks], team.size)
        filled = [part.shape[0] > 0 for part in found]
        blocks, found = list(compress(blocks, filled)), list(compress(found, filled))
        # Compiled code would read past the end of narrower rows.
        if odd := {part.shape[1] for part in found} - {X.shape[1]}:
            raise ValueError(f"X is said to have {X.shape[1]} columns, but a partition of it has {odd.pop()}")
        convert = dask.delayed(partial(as_rows, dtype=dtype), pure=False)
        blocks = [
            block if part.is_ready else convert(block) for block, part in zip(blocks, found, strict=True)
        ]
        super().__init__(X, dtype, blocks, found)
        self._recipes, self._is_ordered = blocks, False
        self.blocks = self._hold(blocks, dtype.itemsize * self.shape[1])
        self._found = {block.key: part for block, part in zip(self.blocks, found, strict=True)}

    def run(
        self, task: Callable[..., Result], merge: Callable[[Result, Result], Result],
        arguments: Sequence[tuple[Any, ...]], team: Team,
    ) -> Result:  # fmt: skip
        """Run the tasks on the workers, and merge the results there in a tree."""
        checks = [self._check_for(first) for first, *_ in arguments]
        checked = [(check, *each) for check, each in zip(checks, arguments, strict=True)]
        return tree_reduce(partial(_after_check, task), merge, checked, team.size)

    def keep_order(self) -> None:
        """Check the rows' order in every task from now on."""
        self._is_ordered = True

    def cut(self, values: Any) -> list[Any]:
        """Return each partition's share of a NumPy or Dask vector of known length."""
        self.keep_order()
        chunks = (tuple(self.lengths),)
        if not isinstance(values, da.Array):
            values = da.from_array(values, chunks, name=False)
        return self._hold(values.rechunk(chunks).to_delayed().tolist(), values.dtype.itemsize)

    def map_rows(self, function: Callable[[Floats], Any]) -> Any:
        """Return ``function(X)`` as a lazy array."""
        return map_rows(function, self.source)

    def select(self, rows: Integers) -> Any:
        """Return some of the rows as a lazy array, which keeps no partition in the workers' memory."""
        width, take = self.shape[1], dask.delayed(partial(_after_check, np.take), pure=False)
        rising = np.split(rows, np.flatnonzero(np.diff(rows) < 0) + 1)
        pieces = [
            da.from_delayed(take(self._check_for(block), block, places, 0), (len(places), width), self.dtype)
            for run in rising
            for block, _, places in self.locate(run, self._recipes)
        ]
        return da.concatenate(pieces or [np.empty((0, width))]).astype(np.float64)

    def _check_for(self, block: Any) -> Callable[[Floats], None] | None:
        found = self._found.get(block.key)
        return found and partial(_require_same, found.shape, found.mark if self._is_ordered else None)

    def _hold(self, blocks: list[Any], row_bytes: int) -> list[Any]:
        n_held = int(np.searchsorted(np.cumsum(self.lengths) * row_bytes, room_for_rows()))
        return [*dask.persist(*blocks[:n_held]), *blocks[n_held:]]


def _after_check(
    task: Callable[..., Result], check: Callable[[Floats], None] | None, *arguments: Any
) -> Result:
    if check:
        check(arguments[0])
    return task(*arguments)


def _require_same(shape: tuple[int, ...], mark: int | None, X: Floats) -> None:
    if X.shape != shape or (mark is not None and mark_of(X) != mark):
        raise ValueError(
            "X gives other rows, or another order of them, each time that it is computed; persist() the "
            "collection that it comes from before taking X, y and the weights, or write that to files"
        )
