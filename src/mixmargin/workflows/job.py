"""What the jobs on tables share: the choice of columns, and the account of it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends import distinct_rows, open_device
from mixmargin.io import write_table
from mixmargin.mixture.strays import HANDFUL, beyond_a_gap
from mixmargin.prepare import Choice, Preparation, Role, Table, TableModel, assign_roles
from mixmargin.prepare.model import Added, has_values
from mixmargin.prepare.roles import having, set_codes_apart
from mixmargin.prepare.wording import counted, listed
from mixmargin.workflows.result import Result, python_call
from mixmargin.workflows.summary import Section, Summary, plain_data

#: A covariance matrix of more columns than this has more entries than real tables can pin down.
MOST_MEASUREMENTS = 500
#: A mixture's size and shape are chosen on at most this many rows.
SEARCH_ROWS = 20_000
#: With more columns than this, a search that went on to dozens of components would take minutes.
_FEW_COLUMNS = 12
#: A wild cell is this many times further from its column's median than the rest, and is rare.
_WILD_GAP, _ROWS_PER_WILD, _MOST_WILD = 20.0, 50, 0.05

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


@dataclass(frozen=True)
class Job:
    """One run of a workflow: its table, the roles of the columns, and the settings it was given."""

    name: str
    table: Table
    roles: dict[str, Role]
    settings: dict[str, Any]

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
        size = f"{self.table.name} has {counted(len(self.table), 'row')}."
        return Section("The data", [size, *self.table.notes, *sentences, *remarks])

    def finish(self, model: TableModel, summary: Summary, added: Added | None = None) -> Result:
        """Record the job in model and summary. The output gets `added`, or else the model's answers."""
        used = model.preparation.names
        settings = {name: value for name, value in self.settings.items() if value != Choice()}
        common = {"job": self.name, "file": self.table.name, "rows": len(self.table)}
        common |= {"columns": {"used": used, "left_out": self.left_out(used)}, "notes": self.table.notes}
        # The finding's later sentences may quote a row, which has no place in a model file.
        record = common | {"settings": settings, "finding": summary.finding.partition(". ")[0] + "."}
        model = replace(model, record=plain_data(record))
        return Result(
            model,
            replace(summary, facts=plain_data(common | summary.facts)),
            python_call(self.name, self.table.name, settings),
            lambda path: write_table(path, [(self.table, added or model.apply(self.table))]),
        )


@dataclass(frozen=True)
class Measurements:
    """A table's numeric columns for a mixture: unscaled, with NaN for gaps, and without empty rows."""

    roles: dict[str, Role]
    preparation: Preparation
    rows: Integers
    values: Floats
    remarks: list[str]

    @classmethod
    def of(cls, table: Table, choice: Choice, *, log: bool, least_rows: int) -> "Measurements":
        """Choose the columns, and take logarithms if asked."""
        if len(table) < least_rows:
            raise ValueError(f"{table.name} has {counted(len(table), 'row')}, and this needs {least_rows}")
        roles = assign_roles(table, choice)
        roles = roles if choice.columns else set_codes_apart(table, roles)
        names = having(roles, Role.NUMBER)
        if len(names) > MOST_MEASUREMENTS or having(roles, Role.SPARSE):
            raise ValueError(
                f"{table.name} has more numeric columns than the {MOST_MEASUREMENTS} that this job takes; "
                "choose some with --columns"
            )
        if not names:
            raise nothing_to_use(table, roles, "numeric column")
        preparation = Preparation.fit(table, dict.fromkeys(names, Role.NUMBER), standardise=False, log=log)
        values = preparation.transform(table)
        rows = np.flatnonzero(has_values(values))
        values = values if len(rows) == len(values) else values[rows]

        remarks = []
        if empty := len(table) - len(rows):
            remarks.append(f"No answer is given for {counted(empty, 'row')} without any of these numbers.")
        if gaps := int(np.isnan(values).sum()):
            remarks.append(
                f"Rows with gaps ({counted(gaps, 'cell')}) count through the cells that they have."
            )
        if log:
            signed = [number.name for number in preparation.numbers if number.log_zero is None]
            remarks.append("The model works on logarithms; a zero counts as half the column's least value.")
            remarks += [f"Not logged, for their negative values: {listed(signed)}."] if signed else []
        return cls(roles, preparation, rows, values, remarks)

    def without_duplicates(self) -> "Measurements":
        """Keep the first of each set of rows that have the same values, and the same gaps."""
        with open_device("cpu", None) as team:
            kept = np.sort(distinct_rows(self.values, team).first)
        remark = (
            f"Counted once: {counted(len(self.rows) - len(kept), 'row')} with the same numbers as another."
        )
        return replace(self, rows=self.rows[kept], values=self.values[kept], remarks=[*self.remarks, remark])

    def without_wild_rows(self, table: Table) -> "Measurements":
        """Leave out the few rows with a cell so far out that it would claim a cluster, as a typo does."""
        most = min(len(self.rows) // _ROWS_PER_WILD, HANDFUL)
        wild, cells = np.zeros(len(self.rows), bool), []
        for name, column in zip(self.preparation.names, self.values.T, strict=True):
            found = beyond_a_gap(np.abs(column - np.nanmedian(column)), most, _WILD_GAP)
            wild |= found
            cells += [f"{name} in row {row}" for row in table.rows[self.rows[found]]]
        rows, values = self.rows[~wild], self.values[~wild]
        if not 0 < wild.sum() <= _MOST_WILD * len(wild) or np.isnan(values).all(axis=0).any():
            return self
        remark = f"Not fitted or profiled, for a value far beyond all others: {listed(cells, 12)}."
        return replace(self, rows=rows, values=values, remarks=[*self.remarks, remark])

    def sample(self, seed: int, most: int | None = None) -> Integers:
        """Return the places in `values` of the rows on which a model is chosen."""
        most = most or SEARCH_ROWS
        if len(self.rows) <= most:
            return np.arange(len(self.rows))
        places = np.random.default_rng(seed).choice(len(self.rows), most, replace=False)
        # A column that is nearly always empty still needs a value there.
        first_values = (~np.isnan(self.values)).argmax(axis=0)
        return np.union1d(places, first_values[np.isnan(self.values[places]).all(axis=0)])

    @property
    def sizes(self) -> range | None:
        """The numbers of components to try first. None lets the search go on while more fit better."""
        return None if self.values.shape[1] <= _FEW_COLUMNS else range(1, 10)

    @property
    def shapes(self) -> list[str]:
        """The covariance types to try: those that the rows can support, and that units do not affect."""
        n_rows, n_columns = self.values.shape
        if n_columns == 1:
            return ["full", "tied"]
        return ["full", "tied", "diag"] if n_rows > 2 * n_columns else ["diag"]

    @property
    def axis_names(self) -> list[str]:
        """What the columns of `values` are called in a picture."""
        return [f"log({n.name})" if n.log_zero else n.name for n in self.preparation.numbers]


def nothing_to_use(table: Table, roles: dict[str, Role], wanted: str) -> ValueError:
    """Return the error for a table whose columns were all left out."""
    found = listed(f"{name} ({role})" for name, role in roles.items()) or "no other column"
    return ValueError(f"{table.name} has no {wanted} to work with; it has {found}")
