"""The options that several commands share, in groups that each command takes as one parameter."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from mixmargin.io import ReadOptions
    from mixmargin.prepare import Choice

TableFile = Annotated[
    Path, Argument(metavar="FILE", help="A CSV, TSV, Parquet or LIBSVM file, or - for standard input.")
]
TableFiles = Annotated[
    list[Path],
    Argument(
        metavar="FILE...",
        help="CSV, TSV, Parquet or LIBSVM files, a folder or a pattern; or - for standard input.",
    ),
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Have this Dask scheduler's workers read the files and do the work."),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file written by --model, or a LIBSVM model.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same result.")]
AsJson = Annotated[bool, Option("--json", help="Print the summary as JSON.")]
Logarithms = Annotated[
    bool, Option("--log", help="Work on logarithms: for amounts that span orders of magnitude.")
]


def columns_option(text: str) -> Any:
    """Return an option that names columns."""
    return Option(metavar="COLUMN", help=f"{text} Repeat it, or list names with commas.")


class DeviceName(StrEnum):
    """Where to compute."""

    cpu = "cpu"
    cuda = "cuda"


Device = Annotated[DeviceName, Option(help="Where to compute: cuda is an NVIDIA GPU.")]


class Mark(StrEnum):
    """A decimal mark."""

    point = "point"
    comma = "comma"


@dataclass(frozen=True)
class Reading:
    """How to read a text table, where working it out is not enough."""

    encoding: Annotated[str, Option(metavar="NAME", help="The file's text encoding.")] = "utf-8"
    separator: Annotated[str | None, Option(metavar="CHARACTER", help="Between cells; or 'tab'.")] = None
    decimal: Annotated[Mark | None, Option(help="The decimal mark, where 1,234 could be either.")] = None
    header: Annotated[bool | None, Option("--header/--no-header", help="Whether row 1 has the names.")] = None
    skip: Annotated[int | None, Option(min=0, metavar="N", help="Leave out N rows above the header.")] = None
    skip_last: Annotated[int | None, Option(min=0, metavar="N", help="Leave out the last N rows.")] = None

    def options(self) -> "ReadOptions":
        """Return the same in the library's terms."""
        from mixmargin.io import ReadOptions

        separator = "\t" if self.separator in ("tab", r"\t") else self.separator
        marks: dict[Mark | None, Literal[".", ","]] = {Mark.point: ".", Mark.comma: ","}
        decimal = marks.get(self.decimal)
        return ReadOptions(self.encoding, separator, decimal, self.header, self.skip, self.skip_last)


@dataclass(frozen=True)
class Selecting:
    """Which columns to use."""

    ignore: Annotated[list[str] | None, columns_option("Leave a column out.")] = None
    columns: Annotated[list[str] | None, columns_option("Use only these, even if they look like ids.")] = None
    categorical: Annotated[list[str] | None, columns_option("Take a column's numbers as categories.")] = None

    def choice(self, text: list[str] | None = None) -> "Choice":
        """Return the same in the library's terms."""
        from mixmargin.prepare import Choice

        return Choice(self.ignore or (), self.columns or (), self.categorical or (), text or ())


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options, and pass the command the dataclass."""
    signature = inspect.signature(command)
    groups = {
        name: (parameter.annotation, inspect.signature(parameter.annotation).parameters)
        for name, parameter in signature.parameters.items()
        if dataclasses.is_dataclass(parameter.annotation) and isinstance(parameter.annotation, type)
    }
    parameters = [
        member.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, parameter in signature.parameters.items()
        for member in (groups[name][1].values() if name in groups else [parameter])
    ]

    @functools.wraps(command)
    def flat(**values: Any) -> None:
        for name, (group, fields) in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields})
        command(**values)

    flat.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flat
