"""The choice of an SVM's C and gamma."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixmargin.arrays import Integers, Matrix
from mixmargin.svm import SVC, SVCSearch
from mixmargin.workflows.folds import stratified_splits, subsample

#: The best C and gamma move little beyond this many rows, while a search's time grows with their square.
TUNING_ROWS = 4000
#: A linear fit's time grows only with the rows.
LINEAR_TUNING_ROWS = 20_000


@dataclass(frozen=True)
class Tuning:
    """C and any gamma, with the search that chose them, if there was a choice, and the rows that it saw."""

    parameters: dict[str, Any]
    search: SVCSearch | None = None
    n_rows: int = 0


@dataclass(frozen=True)
class Recipe:
    """What the user fixed about the classifier; a search settles the rest."""

    kernel: str
    hard: bool
    probability: bool
    balanced: bool
    seed: int
    device: str = "cpu"

    def tune(self, inputs: Matrix, classes: Integers) -> Tuning:
        """Cross-validate C and gamma, on a subsample if there are many rows."""
        rows = subsample(classes, LINEAR_TUNING_ROWS if self.kernel == "linear" else TUNING_ROWS, self.seed)
        inputs, classes = inputs[rows], classes[rows]
        splits = stratified_splits(inputs, classes, self.seed)
        if not splits or (self.hard and self.kernel == "linear"):
            return Tuning({"C": math.inf if self.hard else 1.0})
        search = SVCSearch(
            C=[math.inf] if self.hard else None,
            cv=splits,
            scoring=_mean_recall if self.balanced else None,
            refit=False,
            **self._fixed(),
        )
        return Tuning(search.fit(inputs, classes).best_params_, search, len(rows))

    def classifier(self, tuning: Tuning) -> SVC:
        """Return the classifier with the tuned parameters, not yet fitted."""
        return SVC(probability=self.probability, random_state=self.seed, **self._fixed(), **tuning.parameters)

    def _fixed(self) -> dict[str, Any]:
        # Without its constant, a polynomial kernel has no term below its degree.
        constant = {"coef0": 1.0} if self.kernel == "poly" else {}
        weights = "balanced" if self.balanced else None
        return {"kernel": self.kernel, "class_weight": weights, "device": self.device} | constant


def _mean_recall(classifier: Any, inputs: Matrix, classes: Integers) -> float:
    """Return the balanced accuracy, over the classes that a fold holds."""
    sizes = np.bincount(classes)
    found = np.bincount(classes, weights=classifier.predict(inputs) == classes)
    return float(np.mean(found[sizes > 0] / sizes[sizes > 0]))
