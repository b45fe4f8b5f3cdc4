"""From a table's columns to the matrix that an estimator takes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from mixmargin.arrays import Integers, Matrix
from mixmargin.prepare.encoders import Category, Encoder, Number, SparseFeatures, Words
from mixmargin.prepare.roles import Role
from mixmargin.prepare.table import Table

#: Beyond this many inputs that are mostly zero, a dense matrix costs more than it saves.
_DENSE_WIDTH = 500


@dataclass(frozen=True, eq=False)
class Preparation:
    """One encoder for each column that a model reads, in the order of the model's inputs."""

    encoders: tuple[Encoder, ...]

    @classmethod
    def fit(
        cls,
        table: Table,
        roles: dict[str, Role],
        rows: Integers | None = None,
        *,
        standardise: bool = True,
        log: bool = False,
    ) -> "Preparation":
        """Learn scales, fillers, levels and vocabularies from the given rows, and from no others.

        Parameters
        ----------
        roles : dict
            From `assign_roles`. Columns whose role is no model input are passed over.
        standardise : bool
            Scale numbers and fill their gaps with the median, as an SVM needs. A mixture needs neither.
        log : bool
            Take the logarithm of each numeric column that has no negative value.
        """
        rows = np.arange(len(table)) if rows is None else rows
        encoders: list[Encoder] = []
        for name, role in roles.items():
            if role is Role.NUMBER:
                encoders.append(Number.fit(table.column(name), rows, standardise=standardise, log=log))
            elif role is Role.CATEGORY:
                encoders.append(Category.fit(table.column(name), rows))
            elif role is Role.WORDS:
                encoders.append(Words.fit(table.column(name), rows))
            elif role is Role.SPARSE and table.sparse is not None:
                encoders.append(SparseFeatures.fit(name, table.sparse[rows]))
        return cls(tuple(encoders))

    @property
    def names(self) -> list[str]:
        """The columns that are read."""
        return [encoder.name for encoder in self.encoders]

    @cached_property
    def features(self) -> list[str]:
        """The names of the model's inputs."""
        return [feature for encoder in self.encoders for feature in encoder.features]

    @property
    def numbers(self) -> list[Number]:
        """The encoders of the numeric columns."""
        return [encoder for encoder in self.encoders if isinstance(encoder, Number)]

    @property
    def is_sparse(self) -> bool:
        """Whether `transform` gives a CSR matrix rather than an array."""
        return len(self.features) - len(self.numbers) > _DENSE_WIDTH

    def transform(self, table: Table, rows: Integers | None = None) -> Matrix:
        """Return the model's inputs for the rows of any table that has the columns, in any order."""
        needed = [encoder.name for encoder in self.encoders if not isinstance(encoder, SparseFeatures)]
        if absent := [name for name in needed if table.find(name) is None]:
            raise table.lacks(absent)
        rows = np.arange(len(table)) if rows is None else rows
        blocks = (encoder.encode(table, rows) for encoder in self.encoders)
        if self.is_sparse:
            return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")
        inputs, start = np.empty((len(rows), len(self.features))), 0
        for block in blocks:
            inputs[:, start : start + block.shape[1]] = (
                block if isinstance(block, np.ndarray) else block.toarray()
            )
            start += block.shape[1]
        return inputs
