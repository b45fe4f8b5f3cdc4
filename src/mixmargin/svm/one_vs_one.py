"""Many classes as a machine per pair, in LIBSVM's layout.

Pairs come in the order (0, 1), (0, 2), ..., (1, 2), ... and a positive value favours the first class.
Support vectors are grouped by class. One of class c has its coefficient against class o in row
o of `dual_coef` if o < c, and in row o - 1 otherwise. With only two classes scikit-learn turns
the sign, so that a positive value favours the second.
"""

import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from mixmargin.arrays import Floats, Integers, index_pairs

#: Returns K[:, segment] @ coefficients for the rows at hand, given one column of coefficients or several.
Weigh: TypeAlias = Callable[[slice, Floats], Floats]


#: A row for each machine: the classes that its positive and its negative values favour.
Pairs: TypeAlias = Integers

#: Up to so many products for each class, one sweep over them all beats a loop over the classes.
_FEW_PER_CLASS = 4096


def pairs_of(n_classes: int) -> Pairs:
    """Return the machines' classes, in order."""
    return np.array([[1, 0]]) if n_classes == 2 else np.array(index_pairs(n_classes)).T


def lay_out(
    labels: Integers, pairs: Pairs, rows: Integers, coefficients: Floats, counts: Integers
) -> tuple[Integers, Floats]:
    """Return the support and `dual_coef`, given each machine's count of rows and coefficients."""
    support = np.bincount(rows).nonzero()[0]
    support = support[labels[support].argsort(kind="stable")]
    column = np.empty(len(labels), np.int64)
    column[support] = np.arange(len(support))
    dual_coef = np.zeros((max(pairs[-1]), len(support)))
    dual_coef[rival_rows(labels[rows], pairs, counts), column[rows]] = coefficients
    return support, dual_coef


def rival_rows(own: Integers, pairs: Pairs, counts: Integers) -> Integers:
    """Return the rows of `dual_coef` for coefficients of the classes `own`, so many from each pair."""
    other = (pairs[:, 0] + pairs[:, 1]).repeat(counts) - own
    return other - (other > own)


def terms_of(
    pair: Integers, support: Integers, n_support: Integers, dual_coef: Floats
) -> tuple[Integers, Floats]:
    """Return one machine's rows and coefficients: the reverse of `lay_out`, with zeros left in."""
    segments = _segments(n_support)
    sides = [(segments[own], other - (other > own)) for own, other in (pair, pair[::-1])]
    rows = np.concatenate([support[segment] for segment, _ in sides])
    return rows, np.concatenate([dual_coef[row, segment] for segment, row in sides])


def pair_values(weigh: Weigh, n_support: Integers, dual_coef: Floats) -> Floats:
    """Return every machine's kernel expansion, evaluating each support vector once.

    `dual_coef` may stack those of several models, and the result then stacks their values.
    """
    *models, n_rivals, _ = dual_coef.shape
    columns = dual_coef.reshape(math.prod(models) * n_rivals, -1).T
    values: Floats = np.empty(0)
    for own, (segment, machines) in enumerate(
        zip(_segments(n_support), machines_of(len(n_support)), strict=True)
    ):
        against = weigh(segment, columns[segment]).T.reshape(math.prod(models), n_rivals, -1)
        if own == 0:
            values = np.empty((len(against), n_rivals * (n_rivals + 1) // 2, against.shape[2]))
        values[:, machines[own:]] = against[:, own:]
        values[:, machines[:own]] += against[:, :own]
    return values.transpose(0, 2, 1).reshape(*models, values.shape[2], values.shape[1])


def block_values(K: Floats, n_support: Integers, dual_coef: Floats) -> Floats:
    """Return `pair_values` from the kernel values of some rows."""
    if len(K) * dual_coef.size > _FEW_PER_CLASS * len(n_support) or not n_support.all():
        return pair_values(lambda segment, columns: (columns.T @ K.T[segment]).T, n_support, dual_coef)
    against = np.add.reduceat(K[:, None] * dual_coef, n_support.cumsum() - n_support, axis=2)
    first, second = index_pairs(len(n_support))
    return against[:, second - 1, first] + against[:, first, second]


def machines_of(n_classes: int) -> Integers:
    """Return for each class the machines that its rows of `dual_coef` belong to."""
    first, second = index_pairs(n_classes)
    machines = np.empty((n_classes, n_classes - 1), np.intp)
    machines[first, second - 1] = machines[second, first] = np.arange(len(first))
    return machines


def tally(for_first: Floats, for_second: Floats, n_classes: int) -> Floats:
    """Sum over each class's machines what they give it, as the first or as the second of their pair."""
    if for_first.size <= _FEW_PER_CLASS * n_classes // 8:
        offsets, size = n_classes * np.arange(len(for_first))[:, None], n_classes * len(for_first)
        sides = zip(index_pairs(n_classes), (for_first, for_second), strict=True)
        one, other = (np.bincount((offsets + side).ravel(), gives.ravel(), size) for side, gives in sides)
        return np.add(one, other, dtype=np.float64).reshape(-1, n_classes)
    sums = np.zeros((n_classes, len(for_first)))
    for first, machines in _by_first_class(n_classes):
        sums[first] += for_first.T[machines].sum(axis=0)
        sums[first + 1 :] += for_second.T[machines]
    return sums.T


def votes(values: Floats, n_classes: int) -> Floats:
    """Return each class's wins."""
    return tally(values > 0, values <= 0, n_classes)  # type: ignore[arg-type]


def class_scores(values: Floats, n_classes: int) -> Floats:
    """Return the wins, with a third at most for confidence: enough to break a tie, never a majority."""
    confidence = tally(values, -values, n_classes)
    wins = tally(values >= 0, values < 0, n_classes)  # type: ignore[arg-type]
    return wins + confidence / (3 * (np.abs(confidence) + 1))


def _segments(n_support: Integers) -> list[slice]:
    ends = n_support.cumsum().tolist()
    return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]


def _by_first_class(n_classes: int) -> Iterator[tuple[int, slice]]:
    start = 0
    for first in range(n_classes - 1):
        yield first, slice(start, start := start + n_classes - 1 - first)
