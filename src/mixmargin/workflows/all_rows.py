"""The measurements of many files, which stay with the workers that read them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.scheduling import map_reduce, stacked
from mixmargin.io.folders import Files
from mixmargin.mixture import GaussianMixture
from mixmargin.prepare import Preparation, TableModel
from mixmargin.prepare.model import has_values
from mixmargin.workflows.grouping import Piles
from mixmargin.workflows.measurements import Limits

#: A row is sure of its cluster from this probability on.
SURE = 0.9


class Totals(NamedTuple):
    """What a mixture makes of some rows, and what was left out of them. Each field adds up."""

    sizes: Integers
    n_sure: int
    log_likelihood: float
    n_empty: int = 0
    n_gaps: int = 0
    wild_cells: tuple[str, ...] = ()

    @classmethod
    def of(cls, mixture: GaussianMixture, values: Floats, answers: dict[str, Any]) -> "Totals":
        """Count the answers that the mixture gave for these rows."""
        sizes = np.bincount(answers["cluster"], minlength=mixture.n_components)
        n_sure = int(np.count_nonzero(answers["probability"] >= SURE))
        return cls(sizes, n_sure, mixture.score(values) * len(values))

    def merge(self, other: "Totals") -> "Totals":
        """Return the totals of both sets of rows."""
        return Totals._make(ours + theirs for ours, theirs in zip(self, other, strict=True))  # type: ignore[operator]


@dataclass(frozen=True)
class AllRows:
    """The rows of the files that have a value, and none that is wild."""

    files: Files
    n_rows: int
    preparation: Preparation
    limits: Limits
    seed: int

    def collection(self, piles: Piles) -> Any:
        """Return them as a Dask array, with a partition for each file."""
        shape = self.n_rows, len(self.preparation.names)
        return stacked(partial(self._values, piles), len(self.files), shape)

    def totals(self, model: TableModel) -> Totals:
        """Apply a mixture to them all."""
        return map_reduce(partial(self._totals, model), Totals.merge, len(self.files))

    def _values(self, piles: Piles, number: int) -> Floats:
        parts = [np.empty((0, len(self.preparation.names))), *(values for values, _ in self._read(number))]
        return piles.widen(np.concatenate(parts), np.random.default_rng([self.seed, number]))

    def _totals(self, model: TableModel, number: int) -> Totals:
        totals = self._nothing(model)
        for values, left_out in self._read(number):
            found = (
                Totals.of(model.estimator, values, model.answer(values))
                if len(values)
                else self._nothing(model)
            )
            totals = totals.merge(found._replace(**left_out))
        return totals

    def _nothing(self, model: TableModel) -> Totals:
        return Totals(np.zeros(model.estimator.n_components, np.intp), 0, 0.0)

    def _read(self, number: int) -> Iterator[tuple[Floats, dict[str, Any]]]:
        for batch in self.files.batches(number):
            try:
                values = self.preparation.transform(batch)
            except ValueError as error:
                raise self.files.blame(number, error) from None
            filled, wild = has_values(values), self.limits.exceeded(values)
            cells = (f"{cell} of {batch.name}" for cell in self.limits.name_cells(wild, batch.rows))
            left_out = {"n_empty": int((~filled).sum()), "n_gaps": int(np.isnan(values[filled]).sum())}
            yield values[filled & ~wild.any(axis=1)], left_out | {"wild_cells": tuple(cells)}
