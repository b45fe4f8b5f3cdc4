"""The progress bar behind every estimator's ``verbose=True``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

#: Takes the fraction done (None when unknown) and a few words on the state of the job.
Report: TypeAlias = Callable[[float | None, str], None]


def silent(fraction: float | None, state: str) -> None:
    """Report to nobody."""


@contextmanager
def progress_bar(title: str, *, shown: bool | int) -> Iterator[Report]:
    """Draw a bar on standard error while the block runs, and yield the function that moves it."""
    if not shown:
        yield silent
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[state]}", markup=False),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None, state="")

        def report(fraction: float | None, state: str) -> None:
            bar.update(task, total=None if fraction is None else 1, completed=fraction, state=state)

        yield report
        bar.update(task, total=1, completed=1)
