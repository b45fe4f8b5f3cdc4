"""Answering for the rows of many files: into one table, or into a folder with a table for each file."""

import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from mixmargin.backends.scheduling import in_order, on_dask
from mixmargin.io import write_table
from mixmargin.io.folders import Files, is_folder_name
from mixmargin.io.streams import PathLike, format_suffix, open_output
from mixmargin.io.writing import check_table_path
from mixmargin.prepare import Table
from mixmargin.prepare.model import Added
from mixmargin.progress import Report
from mixmargin.workflows.tally import Tally

Item = TypeVar("Item")


@dataclass(frozen=True)
class Answering:
    """`answer` gives a batch's added columns, and enters them in a tally."""

    answer: Callable[[Table, Tally], Added]
    files: Files

    def run(self, output: PathLike | None, scheduler: str | None, progress: Report) -> Tally:
        """Answer for every row, here or on a cluster's workers, and write any output."""
        tally, numbers = Tally(), range(len(self.files))

        def followed(items: Iterable[Item]) -> Iterator[Item]:
            for done, item in enumerate(items):
                progress(done / len(numbers), f"file {done + 1} of {len(numbers)}")
                yield item

        with nullcontext() if scheduler is None else on_dask(scheduler, "--scheduler"):
            if output is None or is_folder_name(output):
                task = partial(self._to_file, None if output is None else self.files.outputs_in(output))
                for found in followed(map(task, numbers) if scheduler is None else in_order(task, numbers)):
                    tally.merge(found)
            elif scheduler is None:
                parts = (self._answered(number, tally, joined=True) for number in followed(numbers))
                write_table(output, itertools.chain.from_iterable(parts))
            else:
                check_table_path(output)
                with open_output(output, compress=True) as stream:
                    for found, text in followed(
                        in_order(partial(self._to_text, format_suffix(output)), numbers)
                    ):
                        stream.write(_without_header(text) if tally.n_rows else text)
                        tally.merge(found)
        return tally

    def _answered(self, number: int, tally: Tally, *, joined: bool) -> Iterator[tuple[Table, Added]]:
        for batch in self.files.batches(number):
            try:
                added = self.answer(batch, tally)
                if joined and (batch.notation.decimal == ",") != self.files.has_decimal_comma:
                    raise ValueError(
                        "its decimal mark is not the first file's, so they cannot be written as one table; "
                        "give --output a folder"
                    )
            except ValueError as error:
                raise self.files.blame(number, error) from None
            yield batch, added

    def _to_file(self, paths: list[Path] | None, number: int) -> Tally:
        tally = Tally()
        batches = self._answered(number, tally, joined=False)
        for first in batches:  # A file without rows gets no table.
            if paths:
                paths[number].parent.mkdir(parents=True, exist_ok=True)
                write_table(paths[number], itertools.chain([first], batches))
        return tally

    def _to_text(self, suffix: str, number: int) -> tuple[Tally, bytes]:
        tally = Tally()
        with tempfile.TemporaryDirectory() as folder:
            write_table(path := Path(folder, f"table{suffix}"), self._answered(number, tally, joined=True))
            return tally, path.read_bytes()


def _without_header(text: bytes) -> bytes:
    end = text.find(b"\n") + 1
    while text.count(b'"', 0, end) % 2:  # A heading has a line break in it.
        end = text.index(b"\n", end) + 1
    return text[end:]
