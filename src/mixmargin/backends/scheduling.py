"""What Dask does besides passes over rows: reading files, sharing a table. It is imported on first use."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from typing import Any

from mixmargin.arrays import Floats, Matrix
from mixmargin.backends.cpu.threads import usable_cores
from mixmargin.backends.parts.base import Parts, Result


def on_dask(address: str | None, purpose: str) -> AbstractContextManager[None]:
    """Return a block within which work goes to the scheduler at an address, or else to the current one."""
    if not all(map(find_spec, ("dask", "distributed"))):
        raise ImportError(
            f'{purpose} needs Dask; install mixmargin with its dask extra, as in pip install ".[dask]"'
        )
    from mixmargin.backends.dask import cluster

    return nullcontext() if address is None else cluster.connected(address)


def map_reduce(
    task: Callable[[int], Result], merge: Callable[[Result, Result], Result], count: int
) -> Result:
    """Merge ``task(0)``, ``task(1)`` and so on, in that order, on the workers."""
    from mixmargin.backends.dask import cluster

    return cluster.tree_reduce(task, merge, [(number,) for number in range(count)], usable_cores())


def in_order(task: Callable[[Any], Result], items: Sequence[Any]) -> Iterator[Result]:
    """Yield each item's result from a cluster's workers."""
    from mixmargin.backends.dask import cluster

    return cluster.in_order(task, items)


def require_room(X: Any, remedy: str) -> None:
    """Refuse a Dask collection that is known to be too large for a kernel solver."""
    from mixmargin.backends.dask import shared

    shared.require_room(X, remedy)


def whole_table(parts: Parts, remedy: str) -> Matrix:
    """Return a Dask collection's rows as a table on each of a cluster's workers, or else in memory."""
    from mixmargin.backends.dask import shared

    return shared.whole_table(parts, remedy)


def stacked(read: Callable[[int], Floats], count: int, shape: tuple[int, int]) -> Any:
    """Return the rows of ``read(0)``, ``read(1)`` and so on as a Dask array of at most this shape."""
    from mixmargin.backends.dask import cluster, collections

    rows = collections.stacked(read, count, shape[1])
    return rows.persist() if 8 * shape[0] * shape[1] < cluster.room_for_rows() else rows
