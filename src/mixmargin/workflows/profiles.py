"""Describing clusters in the table's own units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.prepare import Role, Table
from mixmargin.prepare.roles import having
from mixmargin.prepare.wording import figure, listing, share
from mixmargin.workflows.measurements import Measurements
from mixmargin.workflows.summary import Grid

#: A cluster is called high or low in a column from this many standard deviations off the mean.
_NOTABLE = 0.4
_TRAITS = 3
_MOST_COLUMNS_SHOWN = 20


@dataclass(frozen=True)
class Profiles:
    """Each cluster's size and typical row. The last row of `typical` is the whole table's.

    Attributes
    ----------
    statistic : str
        What is typical: the mean, or the median where the model works on logarithms.
    departures : ndarray of shape (n_clusters, n_columns)
        The clusters' means, in standard deviations from the overall mean, on the model's scale.
    commonest : dict
        For each category that the model did not see, each cluster's commonest level and its share.
    """

    names: list[str]
    sizes: Integers
    statistic: str
    typical: Floats
    spreads: Floats
    departures: Floats
    commonest: dict[str, list[tuple[str, float]]]

    @classmethod
    def of(cls, table: Table, data: Measurements, clusters: Integers, n_clusters: int) -> "Profiles":
        """Profile the clusters of the rows in `data`."""
        names = data.preparation.names
        logged = any(number.log_zero for number in data.preparation.numbers)
        members = [np.flatnonzero(clusters == number) for number in range(n_clusters)]
        groups = [*members, np.arange(len(clusters))]
        originals = [table.column(name).numbers[data.rows] for name in names]
        centre = np.median if logged else np.mean
        typical = np.array([[_known(centre, column[group]) for column in originals] for group in groups])
        means = typical
        if logged:
            means = np.array(
                [[_known(np.mean, column[group]) for column in data.values.T] for group in groups]
            )
        departures = np.nan_to_num((means[:-1] - means[-1]) / np.nanstd(data.values, axis=0))
        spreads = np.array([np.nanstd(column) for column in originals])
        commonest = {
            name: [_commonest(table, name, data.rows[group]) for group in groups]
            for name in having(data.roles, Role.CATEGORY)[:_MOST_COLUMNS_SHOWN]
        }
        sizes = np.array(list(map(len, members)))
        return cls(names, sizes, "median" if logged else "mean", typical, spreads, departures, commonest)

    @property
    def telling(self) -> Integers:
        """The columns in which the clusters differ most, in the table's order."""
        return np.sort(np.argsort(-self.sizes @ self.departures**2, kind="stable")[:_MOST_COLUMNS_SHOWN])

    def traits(self, cluster: int) -> str:
        """Say what sets a cluster apart, such as ``high Milk and Grocery, low Fresh``."""
        departures = self.departures[cluster]
        strongest = np.argsort(-np.abs(departures), kind="stable")[:_TRAITS]
        sides = {
            word: [self.names[column] for column in strongest if sign * departures[column] >= _NOTABLE]
            for word, sign in (("high", 1), ("low", -1))
        }
        phrases = [f"{word} {listing(names)}" for word, names in sides.items() if names]
        return ", ".join(phrases) or "values near the average"

    def size_grid(self) -> Grid:
        """Return each cluster's size and traits."""
        rows = [
            (str(number), f"{size:,}", share(size / self.sizes.sum()), self.traits(number))
            for number, size in enumerate(self.sizes)
        ]
        return Grid(("cluster", "rows", "share", "stands out by"), rows, worded=(0, 3))

    def typical_grid(self) -> Grid:
        """Return the typical rows, with the longer of clusters and columns running down."""
        rows = [
            (self.names[column], *(figure(value, self.spreads[column]) for value in self.typical[:, column]))
            for column in self.telling
        ]
        for name, levels in self.commonest.items():
            rows.append((name, *(f"{level} ({part:.0%})" if level else "-" for level, part in levels)))
        grid = Grid(("cluster", *map(str, range(len(self.sizes))), "all"), rows)
        return grid if len(rows) > len(self.sizes) else grid.turned()

    def facts(self) -> list[dict[str, Any]]:
        """Return the profiles as plain data."""
        return [
            {
                "cluster": number,
                "size": size,
                "profile": dict(zip(self.names, self.typical[number], strict=True)),
            }
            for number, size in enumerate(self.sizes)
        ]


def _known(statistic: Any, values: Floats) -> float:
    values = values[~np.isnan(values)]
    return float(statistic(values)) if len(values) else np.nan


def _commonest(table: Table, name: str, rows: Sequence[int] | Integers) -> tuple[str, float]:
    labels = table.column(name).labels
    counts = labels.counts(np.asarray(rows))
    return (labels.levels[counts.argmax()], counts.max() / len(rows)) if counts.any() else ("", 0.0)
