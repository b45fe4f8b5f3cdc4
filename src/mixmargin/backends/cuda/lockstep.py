"""Many solves in one launch, each still written as a plain loop.

One small solve keeps one multiprocessor busy. So tasks run as coroutines: each goes on until it asks
for a pass, and when all are waiting, those that wait for the same pass get it in a single launch.
There are no threads in this, and the order of events is the same in every run.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from greenlet import getcurrent, greenlet

Item = TypeVar("Item")
Result = TypeVar("Result")
Launch = Callable[[Any, list[Any]], Sequence[Any]]


class _Wish(NamedTuple):
    launch: Launch
    shared: Hashable
    request: Any


class _Task(greenlet):
    pass


def ask(launch: Launch, shared: Hashable, request: Any) -> Any:
    """Return ``launch(shared, [request])[0]``; inside `in_lockstep`, others share that list."""
    return _grant([_Wish(launch, shared, request)])[0]


def _grant(wishes: Sequence[_Wish]) -> list[Any]:
    if isinstance(task := getcurrent(), _Task):
        return task.parent.switch(wishes)
    alike = defaultdict(list)
    answers: dict[int, Any] = {}
    for position, wish in enumerate(wishes):
        alike[wish.launch, wish.shared].append(position)
    for (launch, shared), positions in alike.items():
        answers.update(zip(positions, launch(shared, [wishes[k].request for k in positions]), strict=True))
    return [answers[position] for position in range(len(wishes))]


def in_lockstep(job: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return ``[job(item) for item in items]``. A job may itself call this, and the launches still merge."""
    tasks = [_Task(job) for _ in items]
    try:
        # What a task handed back last: its wishes or, once it is dead, its result.
        latest = [task.switch(item) for task, item in zip(tasks, items, strict=True)]
        while waiting := [k for k, task in enumerate(tasks) if not task.dead]:
            answers = iter(_grant([wish for k in waiting for wish in latest[k]]))
            for k in waiting:
                latest[k] = tasks[k].switch([next(answers) for _ in latest[k]])
        return latest
    finally:
        for task in tasks:
            task.throw()  # Unwinds one that is left waiting after another's failure.
