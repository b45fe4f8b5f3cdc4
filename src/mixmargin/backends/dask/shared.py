"""A table that every worker holds whole, for solvers that need all of its rows at once."""

from collections.abc import Callable, Sequence
from operator import getitem
from typing import Any, TypeVar

import dask
import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.dask.cluster import current_client, room_for_a_solver
from mixmargin.backends.dask.collections import as_matrix
from mixmargin.backends.parts.base import Parts, Result

Task = TypeVar("Task")

#: A kernel solver keeps the table, its distinct rows, and their layouts for the tiles; and some vectors.
_BYTES_PER_CELL, _BYTES_PER_ROW = 32, 256
#: So little is granted without a look.
_SLIGHT_BYTES = 1 << 24


class SharedTable:
    """The partitions, joined on one worker and copied from there to each of the others on first need."""

    def __init__(self, parts: Parts) -> None:
        self._client, self.shape = current_client(), parts.shape
        self._spare = room_for_a_solver() - _bytes_needed(self.shape)
        parts[np.cumsum(parts.lengths) - 1]  # A task on each part, which checks it.
        self._rows = self._client.compute(dask.delayed(np.concatenate)(parts.blocks))

    def __getitem__(self, rows: Integers | slice) -> Floats:
        return self._client.submit(getitem, self._rows, rows, pure=False).result()

    @property
    def n_workers(self) -> int:
        """The workers that there are now."""
        return len(self._client.nthreads())

    def map(
        self, work: Callable[[Floats, Sequence[Task], int, float], list[Result]], tasks: Sequence[Task]
    ) -> list[Result]:
        """Deal the tasks to the workers, and return a result for each.

        A worker calls ``work(X, its tasks, its threads, its spare bytes)`` once, so that it lays out X once.
        """
        workers = list(self._client.nthreads().items())[: len(tasks)]
        futures = [
            self._client.submit(
                _call, _Share(work, tasks[first :: len(workers)], n_threads, self._spare), self._rows,
                workers=[address], allow_other_workers=True, pure=False,
            )
            for first, (address, n_threads) in enumerate(workers)
        ]  # fmt: skip
        results: list[Any] = [None] * len(tasks)
        for first, share in enumerate(self._client.gather(futures)):
            results[first :: len(workers)] = share
        return results


class _Share:
    """One worker's call. Dask searches tuples and lists for its keys, and leaves an object alone."""

    def __init__(self, work: Callable[..., Any], *arguments: Any) -> None:
        self.work, self.arguments = work, arguments


def _call(share: _Share, X: Floats) -> Any:
    return share.work(X, *share.arguments)


def require_room(X: Any, remedy: str) -> None:
    """Refuse a table, `Parts` or a Dask collection, that is known to be too large for the smallest worker."""
    n_rows, width = shape = X.shape if isinstance(X, Parts) else as_matrix(X).shape
    needed = _bytes_needed(shape)  # NaN while the length is unknown.
    if needed > _SLIGHT_BYTES and needed > (room := room_for_a_solver()):
        place = "this machine" if current_client() is None else "the smallest worker"
        raise MemoryError(
            f"a kernel problem is solved in one place, where its {n_rows:,} rows of {width:,} columns would "
            f"take {needed / 1e9:.3g} GB, and {place} has {room / 1e9:.3g} GB to spare; {remedy}"
        )


def whole_table(parts: Parts, remedy: str) -> "Floats | SharedTable":
    """Return all the rows: on the workers of a cluster, or else in memory."""
    require_room(parts, remedy)
    return parts[np.arange(len(parts))] if current_client() is None else SharedTable(parts)


def _bytes_needed(shape: tuple[int, int]) -> float:
    return shape[0] * (_BYTES_PER_CELL * shape[1] + _BYTES_PER_ROW)
