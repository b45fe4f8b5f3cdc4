"""Threads for compiled loops that release the GIL.

Numba's own ``parallel=True`` aborts the process on concurrent calls and after a fork, so the loops
are serial and a `Team` runs them side by side. Callers cut their work by its size alone and get the
results in order, which keeps every sum, and so every fit, the same at any thread count.
"""

import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, Self, TypeVar

import joblib
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the guard finds it)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_cores = functools.cache(joblib.cpu_count)


def usable_cores() -> int:
    """Return the cores this process may use: its affinity and quota, and any limit set by joblib."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(_cores(), int(limit)) if limit.isdecimal() and int(limit) > 0 else _cores()


def spans(length: int, step: int) -> list[slice]:
    """Cut ``range(length)`` into consecutive slices of at most `step` items."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


class _SerialBlas:
    """Holds BLAS to one thread while any team is at work.

    The limit is process-wide, and two overlapping limits would restore each other's setting, so the
    first to arrive sets it and the last to leave lifts it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._settings: list[tuple[Any, int]] = []

    @functools.cached_property
    def _libraries(self) -> list[Any]:
        return ThreadpoolController().select(user_api="blas").lib_controllers

    def hold(self) -> None:
        with self._lock:
            self._holders += 1
            if self._holders == 1:
                self._settings = [(library, library.num_threads) for library in self._libraries]
                for library in self._libraries:
                    library.set_num_threads(1)

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                for library, threads in self._settings:
                    library.set_num_threads(threads)

    def renew_lock(self) -> None:
        """Replace the lock, which a forked child may inherit in its held state."""
        self._lock = threading.Lock()


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_serial_blas.renew_lock)


class Team:
    """The calling thread and up to ``size - 1`` others, for the length of a ``with`` block.

    Threads start on first need and end with the block, so small jobs pay for none and a later fork
    inherits none.
    """

    #: Whether the passes are to run on a GPU.
    has_card = False

    def __init__(self, size: int) -> None:
        self.size = size
        self._pool: ThreadPoolExecutor | None = None
        self._busy = False
        self._abandoned = False

    def __enter__(self) -> Self:
        _serial_blas.hold()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._pool is not None:
                self._pool.shutdown()
                self._pool = None
        finally:
            _serial_blas.release()

    @property
    def is_free(self) -> bool:
        """Whether a `map` would be shared out, as it is outside the tasks of another."""
        return self.size > 1 and not self._busy

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Return ``[task(item) for item in items]``, with free threads taking the next item.

        A `map` inside a task runs on that task's thread. When a task fails, or on Ctrl-C, the other
        tasks end at their next `map` or `checkpoint`; compiled calls should last 100 ms at most.
        """
        if self.is_free and len(items) > 1:
            return self._share(task, items)
        results = []
        for item in items:
            self.checkpoint()
            results.append(task(item))
        return results

    def batch(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Run whole solves side by side, in the way that suits the device: here, by `map`."""
        return self.map(task, items)

    def chain(self, task: Callable[[Item, Result | None], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Run solves in turn, each given the last one's result. A GPU runs them at once, and gives none."""
        last = None
        for item in items:
            yield (last := task(item, last))

    def checkpoint(self) -> None:
        """End the calling task if its result is no longer wanted."""
        if self._abandoned:
            raise CancelledError

    def _share(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        results: list[Any] = [None] * len(items)
        failures: list[BaseException] = []
        tickets = itertools.count()

        def work() -> None:
            try:
                while (position := next(tickets)) < len(items) and not self._abandoned:
                    results[position] = task(items[position])
            except BaseException as failure:
                failures.append(failure)
                self._abandoned = True

        if self._pool is None:
            self._pool = ThreadPoolExecutor(self.size - 1, thread_name_prefix="mixmargin")
        self._busy = True
        try:
            others = [self._pool.submit(work) for _ in range(min(self.size, len(items)) - 1)]
            work()
            for other in others:
                if not other.cancel():
                    other.result()
        except BaseException:
            self._abandoned = True
            raise
        self._busy = self._abandoned = False
        if failures:
            raise failures[0]
        return results
