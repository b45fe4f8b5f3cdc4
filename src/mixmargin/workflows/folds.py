"""Dealing a table's rows to folds and to a subsample, class by class."""

from typing import TypeAlias

import numpy as np

from mixmargin.arrays import Integers, Matrix
from mixmargin.backends import distinct_rows, open_device

#: The rows to learn from, and the rows to score.
Split: TypeAlias = tuple[Integers, Integers]

N_FOLDS = 5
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
