"""A table's numeric columns, made ready for a mixture."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mixmargin.arrays import Booleans, Floats, Integers
from mixmargin.backends import distinct_rows, open_device
from mixmargin.mixture.strays import HANDFUL, beyond_a_gap
from mixmargin.prepare import Choice, Preparation, Role, Table, assign_roles
from mixmargin.prepare.columns import CellError
from mixmargin.prepare.model import has_values
from mixmargin.prepare.roles import having, set_codes_apart
from mixmargin.prepare.wording import counted, listed
from mixmargin.workflows.job import nothing_to_use

#: A covariance matrix of more columns than this has more entries than real tables can pin down.
MOST_MEASUREMENTS = 500
#: A mixture's size and shape are chosen on at most this many rows.
SEARCH_ROWS = 20_000
#: With more columns than this, a search that went on to dozens of components would take minutes.
_FEW_COLUMNS = 12
#: A wild cell is this many times further from its column's median than the rest, and is rare.
_WILD_GAP, _ROWS_PER_WILD, _MOST_WILD = 20.0, 50, 0.05


class Limits(NamedTuple):
    """For each column, the distance from its median at which a cell is wild."""

    names: list[str]
    medians: Floats
    distances: Floats

    def exceeded(self, values: Floats) -> Booleans:
        """Tell which cells are wild."""
        wild = np.zeros(values.shape, bool)
        for place in np.flatnonzero(self.distances < np.inf):
            wild[:, place] = np.abs(values[:, place] - self.medians[place]) >= self.distances[place]
        return wild

    def name_cells(self, wild: Booleans, rows: Integers) -> list[str]:
        """Name the wild cells, given each row's number."""
        return [f"{self.names[column]} in row {rows[row]}" for column, row in np.argwhere(wild.T)]


@dataclass(frozen=True)
class Measurements:
    """A table's numeric columns for a mixture: unscaled, with NaN for gaps, and without empty rows."""

    roles: dict[str, Role]
    preparation: Preparation
    rows: Integers
    values: Floats
    remarks: list[str]

    @classmethod
    def of(
        cls, table: Table, choice: Choice, *, log: bool, least_rows: int,
        head: Table | None = None, extremes: Table | None = None,
    ) -> "Measurements":  # fmt: skip
        """Choose the columns, and take logarithms if asked.

        A random sample needs two more views of the whole table: its `head`, in which row numbers can be
        told from measurements, and its `extremes`, which say whether and how to take logarithms.
        """
        if len(table) < least_rows:
            raise ValueError(f"{table.name} has {counted(len(table), 'row')}, and this needs {least_rows}")
        roles = assign_roles(table, choice)
        if head is not None:
            with suppress(CellError):  # It is reported with its file's name, once all the rows are read.
                roles |= dict.fromkeys(having(assign_roles(head, choice), Role.IDENTIFIER), Role.IDENTIFIER)
        roles = roles if choice.columns else set_codes_apart(table, roles)
        names = having(roles, Role.NUMBER)
        if len(names) > MOST_MEASUREMENTS or having(roles, Role.SPARSE):
            raise ValueError(
                f"{table.name} has more numeric columns than the {MOST_MEASUREMENTS} that this job takes; "
                "choose some with --columns"
            )
        if not names:
            raise nothing_to_use(table, roles, "numeric column")
        preparation = Preparation.fit(
            extremes or table, dict.fromkeys(names, Role.NUMBER), standardise=False, log=log
        )
        values = preparation.transform(table)
        rows = np.flatnonzero(has_values(values))
        if len(rows) < least_rows:
            raise ValueError(
                f"{table.name} has numbers in {counted(len(rows), 'row')}, and this needs {least_rows}"
            )
        values = values if len(rows) == len(values) else values[rows]
        remarks = remarks_on(preparation, len(table) - len(rows), int(np.isnan(values).sum()), log=log)
        return cls(roles, preparation, rows, values, remarks)

    def without_duplicates(self) -> "Measurements":
        """Keep the first of each set of rows that have the same values, and the same gaps."""
        with open_device("cpu", None) as team:
            kept = np.sort(distinct_rows(self.values, team).first)
        remark = (
            f"Counted once: {counted(len(self.rows) - len(kept), 'row')} with the same numbers as another."
        )
        return replace(self, rows=self.rows[kept], values=self.values[kept], remarks=[*self.remarks, remark])

    def limits(self, extremes: Table | None = None) -> Limits:
        """Find the few cells so far out that they would claim a cluster, as a typo does."""
        most, medians = min(len(self.rows) // _ROWS_PER_WILD, HANDFUL), np.nanmedian(self.values, axis=0)
        candidates = self.values if extremes is None else self.preparation.transform(extremes)
        distances = (np.abs(column - median) for column, median in zip(candidates.T, medians, strict=True))
        least = [far[beyond_a_gap(far, most, _WILD_GAP)].min(initial=np.inf) for far in distances]
        limits = Limits(self.preparation.names, medians, np.array(least))
        wild = limits.exceeded(self.values).any(axis=1)
        if wild.any() and (wild.mean() > _MOST_WILD or np.isnan(self.values[~wild]).all(axis=0).any()):
            return limits._replace(distances=np.full(len(least), np.inf))
        return limits

    def without_wild_rows(self, table: Table, limits: Limits) -> "Measurements":
        """Leave out the rows that have a wild cell."""
        wild = limits.exceeded(self.values)
        if not wild.any():
            return self
        kept, remarks = ~wild.any(axis=1), wild_remarks(limits.name_cells(wild, table.rows[self.rows]))
        return replace(self, rows=self.rows[kept], values=self.values[kept], remarks=self.remarks + remarks)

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


def remarks_on(preparation: Preparation, n_empty: int, n_gaps: int, *, log: bool) -> list[str]:
    """Say how empty rows, gaps and logarithms were dealt with."""
    remarks = []
    if n_empty:
        remarks.append(f"No answer is given for {counted(n_empty, 'row')} without any of these numbers.")
    if n_gaps:
        remarks.append(f"Rows with gaps ({counted(n_gaps, 'cell')}) count through the cells that they have.")
    if log:
        signed = [number.name for number in preparation.numbers if number.log_zero is None]
        remarks.append("The model works on logarithms; a zero counts as half the least positive value.")
        remarks += [f"Not logged, for their negative values: {listed(signed)}."] if signed else []
    return remarks


def wild_remarks(cells: Sequence[str]) -> list[str]:
    """Name the wild cells, if there are any."""
    return (
        [f"Not fitted or profiled, for a value far beyond all others: {listed(cells, 12)}."] if cells else []
    )
