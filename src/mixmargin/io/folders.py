"""One table in many files: a folder, a pattern such as ``sales/*.csv``, or a list of paths."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from mixmargin.errors import NoRowsError
from mixmargin.io.options import ReadOptions
from mixmargin.io.streams import PathLike, format_suffix, is_standard
from mixmargin.io.tables import read_batches
from mixmargin.prepare.table import Table
from mixmargin.prepare.wording import counted, listed

_TABLES = (".csv", ".tsv", ".tab", ".parquet")
#: What Spark, Dask, editors and file managers leave beside the data begins with one of these.
_ASIDE = (".", "_")


def names_many(source: Any) -> bool:
    """Tell whether this is a folder, a pattern or a list of paths, rather than one file or a table."""
    if isinstance(source, list | tuple):
        return len(source) > 0 and all(isinstance(item, str | os.PathLike) for item in source)
    if not isinstance(source, str | os.PathLike):
        return False
    return Path(source).is_dir() or (not Path(source).exists() and glob.escape(str(source)) != str(source))


def is_folder_name(output: PathLike) -> bool:
    """Tell whether the output for many files is to be a folder: it is one, or is new and has no ending."""
    path = Path(output)
    return not is_standard(output) and (path.is_dir() or not (path.suffix or path.exists()))


@dataclass(frozen=True)
class Files:
    """Files that have the same columns, in any order. Each is read as it would be alone.

    Attributes
    ----------
    name : str
        The folder or pattern, for messages.
    paths : tuple of Path
        Absolute, since workers run elsewhere. ``part.9`` comes before ``part.10``.
    labels : tuple of str
        Each file's path from the folder that holds them all.
    notes : tuple of str
        How many files there are, and which were passed over.
    names, headings : tuple of str
        The columns, as the first file has them.
    has_decimal_comma : bool
        Of the first file.
    """

    name: str
    paths: tuple[Path, ...]
    labels: tuple[str, ...]
    options: ReadOptions | None
    notes: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    headings: tuple[str, ...] = ()
    has_decimal_comma: bool = False

    @classmethod
    def of(cls, source: PathLike | Sequence[PathLike], options: ReadOptions | None = None) -> Self:
        """List the files, and learn the columns from the first that has rows."""
        sources = [source] if isinstance(source, str | os.PathLike) else source
        if not names_many(sources):
            raise ValueError("workers read their rows from files; pass paths, or no scheduler")
        name = listed(map(_short_name, sources), 2)
        paths, others = find_files(sources)
        root = os.path.commonpath([path.parent for path in paths])
        notes = [f"Read as one table: {counted(len(paths), 'file')}."]
        if others:
            notes.append(f"Passed over, as neither CSV, TSV nor Parquet: {listed(others, 5)}.")
        files = cls(name, tuple(paths), tuple(os.path.relpath(p, root) for p in paths), options, tuple(notes))
        head = files.head()
        comma = head.notation.decimal == ","
        return replace(files, names=tuple(head.names), headings=head.headings, has_decimal_comma=comma)

    def __len__(self) -> int:
        return len(self.paths)

    def head(self) -> Table:
        """Return the first batch of rows."""
        for number in range(len(self)):
            for batch in self.batches(number):
                return batch
        raise ValueError(f"{self.name} has no rows of data")

    def batches(self, number: int) -> Iterator[Table]:
        """Yield one file's rows, with the columns in the common order. An empty file yields nothing."""
        try:
            for batch in read_batches(self.paths[number], self.options):
                yield self._aligned(replace(batch, name=self.labels[number]))
        except NoRowsError:
            return
        except ValueError as error:
            raise self.blame(number, error) from None

    def outputs_in(self, folder: PathLike) -> list[Path]:
        """Return the name of each file's output in a folder, which must be new or empty."""
        check_output_folder(folder)
        stems = [
            re.sub(r"(?i)(\.(csv|tsv|tab|parquet))?(\.(gz|bz2|xz|zip))?$", "", label, count=1)
            for label in self.labels
        ]
        if len(set(map(str.casefold, stems))) < len(stems):
            stems = list(self.labels)
        return [Path(folder).resolve() / f"{stem}.csv" for stem in stems]

    def blame(self, number: int, error: ValueError) -> ValueError:
        """Return the error with the file's name in front."""
        label, own, message = self.labels[number], self.paths[number].name, str(error)
        named = next((name for name in (label, own) if message.startswith(name)), None)
        return ValueError(label + message.removeprefix(named) if named else f"{label}: {message}")

    def _aligned(self, table: Table) -> Table:
        while any(table.headings) and not table.headings[-1] and not any(table.columns[-1].spellings[0]):
            # A separator at the end of each line.
            table = replace(table, columns=table.columns[:-1], headings=table.headings[:-1])
        if not self.names or tuple(table.names) == self.names:
            return table
        columns = [table.find(name) for name in self.names]
        if len(table.columns) != len(columns) or None in columns:
            raise ValueError(
                f"{table.name} has the columns {listed(table.names)}, but the first file has "
                f"{listed(self.names)}; all the files must have the same"
            )
        places = [table.columns.index(column) for column in columns]
        return replace(
            table,
            columns=tuple(table.columns[place] for place in places),
            headings=tuple(table.headings[place] for place in places),
        )


def find_files(sources: Sequence[PathLike]) -> tuple[list[Path], list[str]]:
    """Return the tables that paths, folders and patterns name, once each; and the folders' other files."""
    if any(map(is_standard, sources)):
        raise ValueError("standard input cannot be read with other files, or by workers; save it to a file")
    found = [_find(source) for source in sources]
    paths = {path.resolve(): Path(os.path.abspath(path)) for tables, _ in found for path in tables}
    return list(paths.values()), [path.name for _, others in found for path in others]


def check_output_folder(folder: PathLike) -> None:
    """Refuse a folder in which new tables would replace files, or mingle with an earlier run's."""
    if Path(folder).exists() and any(Path(folder).iterdir()):
        raise ValueError(f"--output {folder} is a folder that is not empty; name a new one")
    if not Path(folder).parent.is_dir():
        raise ValueError(f"--output {folder}: there is no folder {Path(folder).parent}")


def _find(source: PathLike) -> tuple[list[Path], list[Path]]:
    """Return the tables that a path names, and the other files of a folder."""
    if not names_many(source):
        Path(source).stat()
        return [Path(source)], []
    is_folder = Path(source).is_dir()
    matches = [Path(source)] if is_folder else map(Path, glob.glob(str(source), recursive=True))
    tables, others = list[Path](), list[Path]()
    for match in matches:
        if match.is_dir():
            for path in _inside(match):
                (tables if format_suffix(path) in _TABLES else others).append(path)
        elif not match.name.startswith(_ASIDE):
            tables.append(match)
    if not tables:
        raise ValueError(
            f"{source} holds no CSV, TSV or Parquet file" if is_folder else f"no file matches {source}"
        )
    return sorted(tables, key=_natural), sorted(others)


def _inside(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if not path.name.startswith(_ASIDE):
            yield from _inside(path) if path.is_dir() else [path]


def _short_name(source: PathLike) -> str:
    """Return the last part of a path, or the last two of a pattern. The rest has no place in a model file."""
    parts = Path(os.path.abspath(source)).parts
    return str(Path(*parts[-1 if Path(source).exists() else -2 :]))


def _natural(path: Path) -> list[Any]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", str(path)))]
