"""What the jobs on tables share: their settings, and the account of the columns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mixmargin.backends import open_device
from mixmargin.io import write_table
from mixmargin.io.plain import plain_data
from mixmargin.prepare import Choice, Preparation, Role, Table, TableModel
from mixmargin.prepare.model import Added
from mixmargin.prepare.wording import counted, listed
from mixmargin.workflows.result import Result, python_call
from mixmargin.workflows.summary import Section, Summary

_LEFT_OUT_AS = {
    Role.IDENTIFIER: "Left out as identifiers (--columns overrules this)",
    Role.CONSTANT: "Left out as constant",
    Role.EMPTY: "Left out as empty",
    Role.TEXT: "Left out as free text",
    Role.DATE: "Left out as dates",
    Role.IGNORED: "Left out as asked",
    Role.CATEGORY: "Left out as categories or codes",
}
_USED_AS = {Role.NUMBER: "numbers", Role.CATEGORY: "categories", Role.WORDS: "words", Role.SPARSE: "sparse"}


def check_device(device: str, *, on_dask: bool = False) -> None:
    """Refuse, before anything is read, a device that is unknown or absent."""
    if device == "cuda" and on_dask:
        raise ValueError(
            "--device cuda does not work with Dask; leave it out, or pass one file and no --scheduler"
        )
    try:
        open_device(device, None)
    except (ImportError, RuntimeError) as error:
        raise ValueError(
            str(error).replace("device='cuda'", "--device cuda").replace("device='cpu'", "--device cpu")
        ) from None


@dataclass(frozen=True)
class Job:
    """One run of a workflow: its table, the roles of the columns, and the settings it was given."""

    name: str
    table: Table
    roles: dict[str, Role]
    settings: dict[str, Any]
    #: The rows of the whole table, if `table` is a sample of it.
    n_rows: int | None = None

    def left_out(self, used: Sequence[str]) -> dict[str, Role]:
        """Return the columns that the model does not read, and why."""
        taken = set(used)
        return {name: role for name, role in self.roles.items() if name not in taken}

    def data_section(self, preparation: Preparation, remarks: Sequence[str]) -> Section:
        """Return the account of what was read, used and left out."""
        groups = defaultdict(list)
        for name in preparation.names:
            groups[f"Used as {_USED_AS[self.roles[name]]}"].append(name)
        for name, role in self.left_out(preparation.names).items():
            groups[_LEFT_OUT_AS[role]].append(name)
        sentences = [f"{heading}: {listed(names, 12)}." for heading, names in groups.items()]
        size = f"{self.table.name} has {counted(self.n_rows or len(self.table), 'row')}."
        return Section("The data", [size, *self.table.notes, *sentences, *remarks])

    def finish(self, model: TableModel, summary: Summary, added: Added | None = None) -> Result:
        """Record the job in model and summary. The output gets `added`, or else the model's answers."""
        used = model.preparation.names
        settings = {
            name: value for name, value in self.settings.items() if value != Choice() and name != "options"
        }
        options = self.settings["options"]
        common = {"job": self.name, "file": self.table.name, "rows": self.n_rows or len(self.table)}
        common |= {"columns": {"used": used, "left_out": self.left_out(used)}, "notes": self.table.notes}
        recorded = settings | ({"choice": vars(settings["choice"])} if "choice" in settings else {})
        # The finding's later sentences may quote a row, which has no place in a model file.
        record = common | {
            "settings": recorded,
            "finding": summary.finding.partition(". ")[0].removesuffix(".") + ".",
        }
        model = replace(model, record=plain_data(record))
        return Result(
            model,
            replace(summary, facts=plain_data(common | summary.facts)),
            python_call(self.name, self.table.name, settings | ({"options": options} if options else {})),
            lambda path: write_table(path, [(self.table, added or model.apply(self.table))]),
        )


def nothing_to_use(table: Table, roles: dict[str, Role], wanted: str) -> ValueError:
    """Return the error for a table whose columns were all left out."""
    found = listed(f"{name} ({role})" for name, role in roles.items()) or "no other column"
    return ValueError(f"{table.name} has no {wanted} to work with; it has {found}")
