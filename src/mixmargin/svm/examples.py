"""The training set as the solvers see it: repeated rows merged into weights, rows of no weight left out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixmargin.arrays import Floats, Integers, Matrix, run_starts
from mixmargin.backends import Team, distinct_rows
from mixmargin.backends.svm import entry_variance


@dataclass(frozen=True)
class Examples:
    """The distinct pairs of a row and its target, ordered by row.

    Attributes
    ----------
    X : matrix
        The table that `rows` index.
    rows, targets : ndarray of shape (n_examples,)
    owners : ndarray of shape (n_rows,)
        The example of each of the user's rows, or n_examples for a row of no weight.
    by_owner : ndarray
        The user's rows that have weight, example by example.
    """

    X: Matrix
    rows: Integers
    targets: NDArray[Any]
    owners: Integers
    by_owner: Integers

    @classmethod
    def as_given(cls, X: Matrix, y: Floats | Integers, weights: Floats) -> "Examples":
        """Take each row that has weight as an example, and leave X as it is."""
        rows = weights.nonzero()[0]
        owners = np.full(len(y), len(rows))
        owners[rows] = np.arange(len(rows))
        return cls(X, rows, y[rows], owners, rows)

    @classmethod
    def merged(cls, X: Matrix, y: Floats | Integers, weights: Floats, team: Team) -> "Examples":
        """Merge repeats. The result does not depend on the order of the rows, or on rows of no weight."""
        distinct = distinct_rows(X, team)
        if len(distinct.first) == len(y):
            leaders = order = distinct.first[weights[distinct.first] > 0]
            rows = examples = np.arange(len(order))
        else:
            order = np.flatnonzero(weights)
            order = order[np.lexsort((y[order], distinct.inverse[order]))]
            is_new_row = run_starts(distinct.inverse[order])
            is_new = is_new_row | run_starts(y[order])
            leaders, rows, examples = order[is_new], is_new_row.cumsum()[is_new] - 1, is_new.cumsum() - 1
        owners = np.full(len(y), len(leaders))
        owners[order] = examples
        first = leaders[run_starts(rows)]
        return cls(
            X.take(first, axis=0) if isinstance(X, np.ndarray) else X[first], rows, y[leaders], owners, order
        )

    def merge(self, per_row: Floats) -> Floats:
        """Sum a value over each example's rows."""
        return np.bincount(self.owners, per_row, len(self.rows) + 1)[:-1].astype(np.float64, copy=False)

    def variance(self, weights: Floats) -> float:
        """Return the variance of all the table's entries, with each example counted by its weight."""
        return entry_variance(self.X, np.bincount(self.rows, weights, self.X.shape[0]) / weights.sum())


class Shares:
    """Hands the examples' coefficients back to the user's rows, filling a repeated row's copies in turn."""

    def __init__(self, examples: Examples, row_weights: Floats) -> None:
        self._rows = examples.by_owner[row_weights[examples.by_owner] > 0]
        self._weights = row_weights[self._rows]
        self._counts = np.bincount(examples.owners[self._rows], minlength=len(examples.rows))
        self._starts = self._counts.cumsum() - self._counts

    def split(
        self, examples: Integers, coefficients: Floats, penalties: Floats | float
    ) -> tuple[Integers, Floats, Integers]:
        """Return the rows that get a coefficient, theirs, and their examples' positions among `examples`.

        No coefficient exceeds its penalty times its row's weight.
        """
        counts, starts, origins = self._counts[examples], self._starts[examples], np.arange(len(examples))
        if counts.max(initial=1) == 1 or np.isinf(penalties).any():
            return self._rows[starts], coefficients, origins
        place = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        at = starts.repeat(counts) + place
        bounds = np.broadcast_to(penalties, len(examples)).repeat(counts) * self._weights[at]
        wanted = np.abs(coefficients).repeat(counts)
        left = wanted - _sums_before(bounds, place)
        rounding = np.finfo(np.float64).eps * wanted * (counts.repeat(counts) + 1)
        amounts = np.where(left >= bounds - rounding, bounds, left)
        used = left > rounding
        return (
            self._rows[at[used]],
            (amounts * np.sign(coefficients).repeat(counts))[used],
            origins.repeat(counts)[used],
        )


def _sums_before(values: Floats, place: Integers) -> Floats:
    """Sum what precedes each value in its run. One long running sum would drown the small runs."""
    sums, reach, longest = np.concatenate([[0], values[:-1]]) * (place > 0), 1, place.max()
    while reach < longest:
        sums[reach:] += np.where(place[reach:] > reach, sums[:-reach], 0)
        reach *= 2
    return sums
