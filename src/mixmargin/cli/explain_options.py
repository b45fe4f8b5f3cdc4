"""How the ``explain`` commands take a problem: as typed numbers, or in a small file."""

import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from mixmargin.cli.options import Reading, columns_option

if TYPE_CHECKING:
    from mixmargin.prepare.columns import Column

_GROUP = re.compile(r"[(\[]([^()\[\]]*)[)\]]")


def numbers_option(text: str, *names: str) -> Any:
    """Return an option that takes a list of numbers, or of points."""
    return Option(*names, metavar="LIST", help=text)


def number_option(text: str, *names: str) -> Any:
    """Return an option that takes one number, which may be a fraction."""
    return Option(*names, metavar="NUMBER", help=text)


def split(text: str | None) -> list[Any] | None:
    """Return "0,1,2" as a flat list of words, and "0,1;2,3" or "(0,1) (2,3)" as a list of rows."""
    if text is None:
        return None
    rows = _GROUP.findall(text) or re.split(";" if ";" in text else r"(?<![,\s])\s+(?![,\s])", text.strip())
    if _GROUP.search(text) and _GROUP.sub("", text).strip(" ,;()[]"):
        raise ValueError(f"cannot read {text!r}; write points as 0,1;2,3 or as (0,1) (2,3)")
    cells = [re.split(r"\s*,\s*" if "," in row else r"\s+", row.strip()) for row in rows if row.strip()]
    is_flat = all(len(row) == 1 for row in cells) or (len(cells) == 1 and ";" not in text)
    return [word for row in cells for word in row] if is_flat else cells


def split_all(texts: list[str] | None, d: int) -> list[Any] | None:
    """Return the points of a repeated option. On a line, each number is a point."""
    lists = [split(text) or [] for text in texts or ()]
    rows = [words if d == 1 or not words or isinstance(words[0], list) else [words] for words in lists]
    return [row if isinstance(row, list) else [row] for part in rows for row in part] or None


@dataclass(frozen=True)
class Source:
    """Where the points come from."""

    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="A small table, or - for standard input.")
    ] = None
    points: Annotated[
        str | None, numbers_option("In place of FILE: 0,1,2 on a line, or '0,1;2,3' in a plane.")
    ] = None
    columns: Annotated[list[str] | None, columns_option("Use only these columns of FILE.")] = None
    ignore: Annotated[list[str] | None, columns_option("Leave a column of FILE out.")] = None

    def read(self, reading: Reading, target: str | None = None, *, needed: bool = True) -> dict[str, Any]:
        """Return the arguments X and names, and y if there is a `target` column."""
        if self.file is None:
            if target is not None:
                raise ValueError(
                    "--target names a column of FILE; with --points, give the classes as --labels"
                )
            if needed and self.points is None:
                raise ValueError("give the points, as a FILE or with --points")
            return {"X": split(self.points)}
        if self.points is not None:
            raise ValueError("give either a FILE or --points, not both")
        return self._read_file(self.file, reading, target)

    def _read_file(self, file: Path, reading: Reading, target: str | None) -> dict[str, Any]:
        from mixmargin.explain import LIMITS
        from mixmargin.io import read_batches

        table, *more = islice(read_batches(file, reading.options()), 2)
        if more or len(table) > LIMITS["points"]:
            raise ValueError(
                f"{table.name} has more than {LIMITS['points']} rows, which is the limit for a worked "
                "solution; take fewer, or see mixmargin cluster and mixmargin classify"
            )
        if table.sparse is not None:
            raise ValueError(
                f"{table.name} is a LIBSVM file; a worked solution takes a CSV, TSV or Parquet table"
            )

        labels = [] if target is None else [table.column(target)]
        left_out = [*labels, *table.select(self.ignore or ())]
        chosen = [
            column for column in table.select(self.columns or ()) or table.columns if column not in left_out
        ]
        if not chosen:
            raise ValueError(f"{table.name} has no column left to give the points' coordinates")
        names = [column.name for column in chosen] if any(table.headings) else None
        arguments = {"X": [list(row) for row in zip(*map(_coordinates, chosen), strict=True)], "names": names}
        return arguments | ({"y": _classes(labels[0])} if labels else {})


def _coordinates(column: "Column") -> list[Any]:
    from mixmargin.prepare.columns import CellError

    cells = [cell.strip() for cell in column.cells()]
    if any("/" in cell for cell in cells) and all(
        re.fullmatch(r"[-+]?[\d.]+(/\d+)?", cell) for cell in cells
    ):
        return cells  # Fractions, which the solution reads exactly.
    try:
        values = column.numbers.tolist()
    except CellError as error:
        raise ValueError(f"{error}; fix it, or leave the column out with --ignore") from None
    for position, value in enumerate(values):
        if value != value:
            raise column.error(position, "is missing, and a worked solution needs every coordinate")
    return values


def _classes(column: "Column") -> list[str]:
    """Return the labels as they were written. Elsewhere a lone dash is a gap; here it is a class."""
    cells = [cell.strip() for cell in column.cells()]
    if "" in cells:
        raise column.error(cells.index(""), "is missing, and every point needs a class")
    levels, codes = column.labels.levels, column.labels.codes
    return [cell if code < 0 else levels[code] for cell, code in zip(cells, codes, strict=True)]


@dataclass(frozen=True)
class KernelChoice:
    """A kernel or a feature map."""

    kernel: Annotated[
        str | None,
        Option(metavar="NAME", help="linear, poly, rbf, sigmoid, or a formula such as '(1 + x.z)^2'."),
    ] = None
    degree: Annotated[
        int | None, Option(metavar="N", help="Of poly: (coef0 + gamma x.z)^degree. Default: 3.")
    ] = None
    gamma: Annotated[str | None, number_option("Of poly, rbf or sigmoid. Default: 1.")] = None
    coef0: Annotated[str | None, number_option("Of poly (default 1) or sigmoid (default 0).")] = None
    sigma: Annotated[str | None, number_option("Of rbf, in place of gamma = 1 / (2 sigma^2).")] = None
    feature_map: Annotated[
        str | None, Option("--feature-map", "--map", metavar="FORMULA", help="Such as '(x1, x2, x1*x2)'.")
    ] = None

    def arguments(self) -> dict[str, Any]:
        """Return those that were given."""
        return {name: value for name, value in vars(self).items() if value is not None}
