"""Running a job for a command: guarding its inputs, showing progress, and writing what was asked for."""

import os
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from mixmargin.cli.options import AsJson
from mixmargin.cli.terminal import show
from mixmargin.progress import Report, progress_bar

if TYPE_CHECKING:
    from mixmargin.workflows import Result

_STANDARD = Path("-")


@dataclass(frozen=True)
class Outputs:
    """What to write. Without any of these a command only prints."""

    output: Annotated[Path | None, Option(metavar="FILE", help="Write the result: see above.")] = None
    model: Annotated[Path | None, Option(metavar="FILE", help="Save the model.")] = None
    report: Annotated[Path | None, Option(metavar="FILE", help="Write a report, as one HTML page.")] = None
    as_json: AsJson = False

    def check(self, *inputs: Path) -> None:
        """Refuse, before any work is done, a file that cannot be written or would replace another."""
        check_outputs({"--output": self.output, "--model": self.model, "--report": self.report}, *inputs)

    def check_table(self, *inputs: Path) -> None:
        """`check` for a job whose output is a table."""
        from mixmargin.io.writing import check_table_path

        self.check(*inputs)
        if self.output:
            check_table_path(self.output)

    def check_tables(self, files: Sequence[Path], *inputs: Path, on_workers: bool) -> Path | list[Path]:
        """`check_table` for a job that may read many files, and return them as it takes them."""
        from mixmargin.io.folders import check_output_folder, find_files, is_folder_name, names_many

        source = files[0] if len(files) == 1 else list(files)
        if not (names_many(source) or on_workers):
            self.check_table(*files, *inputs)
        elif self.output and is_folder_name(self.output):
            check_output_folder(self.output)
            replace(self, output=None).check(*find_files(files)[0], *inputs)
        else:
            self.check_table(*find_files(files)[0], *inputs)
        return source

    @property
    def fills_stdout(self) -> bool:
        """Whether the table goes to standard output, so that the summary must not."""
        return self.output == _STANDARD


def check_outputs(paths: dict[str, Path | None], *inputs: Path) -> None:
    """Refuse any option's file that cannot be written, or would replace an input or another output."""
    taken = {_identity(path): "an input" for path in inputs}
    for option, path in paths.items():
        if path is None or (path == _STANDARD and option == "--output"):
            continue
        if path == _STANDARD or path.is_dir():
            raise ValueError(f"{option} {path} is not a file; give a file's name")
        if not path.parent.is_dir():
            raise ValueError(f"{option} {path}: there is no folder {path.parent}")
        if _identity(path) in taken:
            raise ValueError(f"{option} {path} would replace {taken[_identity(path)]}; give another name")
        taken[_identity(path)] = f"the file of {option}"


def _identity(path: Path) -> object:
    """Return what all names of one file share, through links and redirection too."""
    with suppress(OSError, ValueError):
        status = os.fstat(sys.stdin.fileno()) if path == _STANDARD else path.stat()
        return status.st_dev, status.st_ino
    return path.resolve()


def progress(title: str) -> AbstractContextManager[Report]:
    """Return a progress bar that shows only on a terminal."""
    return progress_bar(title, shown=sys.stderr.isatty())


def deliver(
    context: typer.Context, outputs: Outputs, job: Callable[..., "Result"], /, *given: Any, **settings: Any
) -> None:
    """Run one of `mixmargin.workflows` with these arguments, write its files and print its summary."""
    with progress(context.info_name or "") as report:
        result = job(*given, **settings, progress=report)
        report(None, "writing")
        if outputs.model:
            result.save_model(outputs.model)
        if outputs.output:
            result.write_output(outputs.output)
        if outputs.report:  # `main` puts the command line in the context.
            result.write_report(outputs.report, context.obj and shlex.join(["mixmargin", *context.obj]))
        report(1, "done")
    show(result.summary, as_json=outputs.as_json, err=outputs.fills_stdout)
