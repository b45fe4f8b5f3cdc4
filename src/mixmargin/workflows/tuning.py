"""Folds, and the choice of an SVM's C and gamma."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from mixmargin.arrays import Integers, Matrix
from mixmargin.backends import distinct_rows, open_device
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
_LEAST_DISTINCT, _MOST_CONFLICTS = 50, 0.05


def _ranks(classes: Integers, seed: int) -> tuple[Integers, Integers]:
    """Return the rows class by class, in random order within each, and their rank in their class."""
    order = np.random.default_rng(seed).permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    return order, np.arange(len(order)) - np.searchsorted(classes[order], classes[order])


def stratified_splits(inputs: Matrix, classes: Integers, seed: int) -> list[Split]:
    """Deal each class's rows to the folds in turn, with copies of a row going where it goes.

    The only row of a class is never held out.
    """
    originals, owners = _originals(inputs, classes)
    classes = classes[originals]
    order, _ = _ranks(classes, seed)
    order = order[np.bincount(classes)[classes[order]] > 1]
    folds = np.full(len(classes), -1)
    folds[order] = np.arange(len(order)) % N_FOLDS
    folds = folds[owners]
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(folds.max() + 1)]


def _originals(inputs: Matrix, classes: Integers) -> tuple[Integers, Integers]:
    """Return the rows that are no copy of another, and each row's place among them.

    A record that was entered twice must not be learned once and tested once. But where the columns
    allow only a few rows, or equal rows often differ in class, they are separate cases that coincide.
    """
    with open_device("cpu", None) as team:
        equal = distinct_rows(inputs, team)
    n_copies = len(classes) - len(equal.first)
    n_conflicts = (classes != classes[equal.first][equal.inverse]).sum()
    counts = np.bincount(classes)
    is_testable = np.bincount(classes[equal.first], minlength=len(counts)) >= counts.clip(max=2)
    is_varied = len(equal.first) >= _LEAST_DISTINCT and is_testable.all()
    if n_copies and is_varied and n_conflicts <= _MOST_CONFLICTS * n_copies:
        return equal.first, equal.inverse
    return np.arange(len(classes)), np.arange(len(classes))


def subsample(classes: Integers, size: int, seed: int) -> Integers:
    """Return about `size` rows that keep the classes' shares, apart from sparing the rare ones."""
    order, ranks = _ranks(classes, seed)
    quotas = np.maximum(np.bincount(classes) * size / len(classes), _LEAST_PER_CLASS)
    return np.sort(order[ranks < quotas[classes[order]]])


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
