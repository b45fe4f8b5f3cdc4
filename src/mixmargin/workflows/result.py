"""What a job returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mixmargin.io import save
from mixmargin.io.streams import PathLike
from mixmargin.workflows.report import write_report
from mixmargin.workflows.summary import Summary


@dataclass(frozen=True, eq=False)
class Result:
    """A job's model and summary, and the three files that it can write.

    Attributes
    ----------
    model : TableModel, or an estimator of colours
    summary : Summary
    call : str
        The Python call that gives this result.
    write_output : callable
        Takes a path, and writes the table with the model's columns added, or the picture.
    """

    model: Any = field(repr=False)
    summary: Summary
    call: str
    write_output: Callable[[PathLike], None] = field(repr=False)

    def save_model(self, path: PathLike) -> None:
        """Write the model, for `mixmargin.load` and ``mixmargin predict``."""
        save(self.model, path)

    def write_report(self, path: PathLike, command: str | None = None) -> None:
        """Write the report. It ends with `command`, or else with the Python call."""
        write_report(self.summary, path, command or self.call)


def python_call(job: str, source: str, settings: dict[str, Any]) -> str:
    """Return the call of a job, as source text."""
    arguments = ", ".join([repr(source), *(f"{name}={value!r}" for name, value in settings.items())])
    return f"mixmargin.workflows.{job}({arguments})"
