"""How well predicted classes match the true ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import binomtest

from mixmargin.arrays import Floats, Integers
from mixmargin.prepare.wording import share
from mixmargin.workflows.summary import Grid


@dataclass(frozen=True)
class Scores:
    """A confusion matrix: ``counts[i, j]`` rows of class i were predicted as class j."""

    classes: tuple[str, ...]
    counts: Integers

    @classmethod
    def of(cls, classes: tuple[str, ...], true: Integers, predicted: Integers) -> "Scores":
        """Count the pairs of places in `classes`."""
        n = len(classes)
        return cls(classes, np.bincount(true * n + predicted, minlength=n * n).reshape(n, n))

    @property
    def n_rows(self) -> int:
        """The number of rows scored."""
        return int(self.counts.sum())

    @property
    def accuracy(self) -> float:
        """The share of rows predicted rightly."""
        return float(np.trace(self.counts)) / self.n_rows

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the accuracy."""
        low, high = binomtest(int(np.trace(self.counts)), self.n_rows).proportion_ci(method="wilson")
        return float(low), float(high)

    @property
    def recall(self) -> Floats:
        """The share of each class's rows that were found; NaN for a class without rows."""
        return self._share_right(axis=1)

    def grid(self) -> Grid:
        """Return each class's recall and precision."""
        columns = zip(
            self.classes, self.counts.sum(axis=1), self.recall, self._share_right(axis=0), strict=True
        )
        rows = [
            (label, f"{size:,}", share(recall), share(precision))
            for label, size, recall, precision in columns
        ]
        return Grid(("class", "rows", "recall", "precision"), rows)

    def facts(self) -> dict[str, Any]:
        """Return the scores as plain data."""
        return {
            "accuracy": self.accuracy,
            "accuracy_interval": self.interval,
            "scored_rows": self.n_rows,
            "classes": self.classes,
            "recall": dict(zip(self.classes, self.recall, strict=True)),
            "confusion": self.counts,
        }

    def _share_right(self, axis: int) -> Floats:
        totals = self.counts.sum(axis=axis)
        return np.divide(np.diag(self.counts), totals, out=np.full(len(totals), np.nan), where=totals > 0)
