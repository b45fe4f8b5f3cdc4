"""Folds, and the choice of an SVM's C and gamma."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from mixmargin.arrays import Integers, Matrix
from mixmargin.svm import SVC, SVCSearch

#: The rows to learn from, and the rows to score.
Split: TypeAlias = tuple[Integers, Integers]

N_FOLDS = 5
#: The best C and gamma move little beyond this many rows, while a search's time grows with their square.
TUNING_ROWS = 4000
#: A linear fit's time grows only with the rows.
LINEAR_TUNING_ROWS = 20_000
#: A subsample keeps at least this many rows of each class that has them.
_LEAST_PER_CLASS = 50


def _ranks(classes: Integers, seed: int) -> tuple[Integers, Integers]:
    """Return the rows class by class, in random order within each, and their rank in their class."""
    order = np.random.default_rng(seed).permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    return order, np.arange(len(order)) - np.searchsorted(classes[order], classes[order])


def stratified_splits(classes: Integers, seed: int) -> list[Split]:
    """Deal each class's rows to the folds in turn. The only row of a class is never held out."""
    order, _ = _ranks(classes, seed)
    order = order[np.bincount(classes)[classes[order]] > 1]
    folds = np.full(len(classes), -1)
    folds[order] = np.arange(len(order)) % N_FOLDS
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(folds.max() + 1)]


def subsample(classes: Integers, size: int, seed: int) -> Integers:
    """Return about `size` rows that keep the classes' shares, apart from sparing the rare ones."""
    order, ranks = _ranks(classes, seed)
    quotas = np.maximum(np.bincount(classes) * size / len(classes), _LEAST_PER_CLASS)
    return np.sort(order[ranks < quotas[classes[order]]])


@dataclass(frozen=True)
class Recipe:
    """What the user fixed about the classifier; a search settles the rest."""

    kernel: str
    hard: bool
    balanced: bool
    seed: int

    def search(self, inputs: Matrix, classes: Integers) -> tuple[SVCSearch | None, int]:
        """Cross-validate C and gamma, and say on how many rows. None where there is nothing to choose."""
        rows = subsample(classes, LINEAR_TUNING_ROWS if self.kernel == "linear" else TUNING_ROWS, self.seed)
        splits = stratified_splits(classes[rows], self.seed)
        if not splits or (self.hard and self.kernel == "linear"):
            return None, 0
        search = SVCSearch(
            C=[math.inf] if self.hard else None,
            cv=splits,
            scoring=_mean_recall if self.balanced else None,
            refit=False,
            **self._fixed(),
        )
        return search.fit(inputs[rows], classes[rows]), len(rows)

    def classifier(self, search: SVCSearch | None, *, probability: bool) -> SVC:
        """Return the classifier that a search has chosen, not yet fitted."""
        chosen: dict[str, Any] = {"C": math.inf if self.hard else 1.0} | (
            search.best_params_ if search else {}
        )
        return SVC(probability=probability, random_state=self.seed, **self._fixed(), **chosen)

    def _fixed(self) -> dict[str, Any]:
        # Without its constant, a polynomial kernel has no term below its degree.
        constant = {"coef0": 1.0} if self.kernel == "poly" else {}
        return {"kernel": self.kernel, "class_weight": "balanced" if self.balanced else None} | constant


def _mean_recall(classifier: Any, inputs: Matrix, classes: Integers) -> float:
    """Return the balanced accuracy, over the classes that a fold holds."""
    sizes = np.bincount(classes)
    found = np.bincount(classes, weights=classifier.predict(inputs) == classes)
    return float(np.mean(found[sizes > 0] / sizes[sizes > 0]))
