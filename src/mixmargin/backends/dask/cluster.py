"""The current scheduler: what its workers can hold, and a tree of tasks on them."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import dask
import psutil
from dask.base import get_scheduler

from mixmargin.backends.parts.base import Result
from mixmargin.memory import available_bytes

#: Results that one task merges. They are small, so the tree is best kept shallow.
FAN_IN = 16
#: The parts of its memory at which a worker, by default, begins to spill to disk and stops taking tasks.
_SPILLS, _PAUSES = 0.6, 0.8
#: Seconds to wait for a scheduler's answer, and then for its first worker.
PATIENCE = 15


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Compute on the cluster whose scheduler is at this address, for the length of a ``with`` block."""
    from distributed import Client  # The local scheduler does without it.

    try:
        client = Client(address, timeout=PATIENCE)
    except (OSError, ValueError) as error:
        raise ValueError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise ValueError(
                f"the scheduler at {address} has no worker; run: dask worker {address}"
            ) from None
        yield


def current_client() -> Any:
    """Return the `distributed.Client` that computes collections now, or None for a local scheduler."""
    return getattr(get_scheduler(), "__self__", None)


def room_for_rows() -> float:
    """Return the bytes that the workers can still hold between passes."""
    if current_client() is None:
        return _SPILLS * available_bytes()
    return sum(max(0, _SPILLS * limit - used) for limit, used, _ in _memories())


def room_for_a_solver() -> float:
    """Return the bytes that a task may take on any worker, once Dask has spilled what it holds there."""
    if current_client() is None:
        return available_bytes()
    return min(max(0, _PAUSES * limit - max(0, used - held)) for limit, used, held in _memories())


def tree_reduce(
    task: Callable[..., Result], merge: Callable[[Result, Result], Result],
    arguments: Sequence[tuple[Any, ...]], n_threads: int,
) -> Result:  # fmt: skip
    """Run a task for each tuple of arguments, and merge neighbours until one result is left.

    The tree's shape depends on the number of tasks alone, so no sum depends on where or how often one ran.
    """
    leaf, branch = dask.delayed(task, pure=False), dask.delayed(partial(_merge, merge), pure=False)
    level = [leaf(*each) for each in arguments]
    while len(level) > 1:
        level = [branch(*level[start : start + FAN_IN]) for start in range(0, len(level), FAN_IN)]
    return level[0].compute(**({"num_workers": n_threads} if current_client() is None else {}))


def in_order(task: Callable[[Any], Result], items: Sequence[Any]) -> Iterator[Result]:
    """Yield each item's result from the cluster, with no more of them in hand than keep its threads busy."""
    client, waiting = current_client(), deque[Any]()
    ahead = 2 * sum(client.nthreads().values())
    shared = dask.delayed([task], traverse=False).persist()  # It may hold a model, which is sent once.
    for item in items:
        waiting.append(client.compute(dask.delayed(_call)(shared, item)))
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def _call(shared: list[Callable[[Any], Result]], item: Any) -> Result:
    return shared[0](item)


def _merge(merge: Callable[[Result, Result], Result], *results: Result) -> Result:
    return reduce(merge, results)


def _memories() -> list[tuple[int, int, int]]:
    """Return each worker's limit, the memory in use, and how much of that is Dask's results."""
    client = current_client()
    client.wait_for_workers(1)
    return list(client.run(_memory_of, on_error="ignore").values())


def _memory_of(dask_worker: Any) -> tuple[int, int, int]:
    used = psutil.Process().memory_info().rss
    return dask_worker.memory_manager.memory_limit or used + available_bytes(), used, dask_worker.state.nbytes
