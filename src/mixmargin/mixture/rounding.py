"""Finding the step to which a column's values, or most of them, have been rounded."""

import numpy as np

from mixmargin.arrays import Floats

#: A lattice is looked for among the commonest values that hold each of these shares of the weight.
_SHARES = (0.5, 0.9)
#: Steps that differ by less than this part are equal. It allows for values that were float32.
_EQUAL = 1e-3
#: Values that escaped rounding lie a quarter of a step from the lattice, as a rule. If so many lie this
#: near it, its points are the centres of real groups.
_MANY, _NEAR = 10, 0.1
#: So they are if the others lie on a finer lattice, and nearer than this share of what an even spread gives.
_GATHERED = 0.92


def rounding_step(column: Floats, weights: Floats) -> float:
    """Return the even spacing of the commonest values, or 0 if they have none. NaN is no value."""
    seen = ~np.isnan(column)
    values, places = np.unique(column[seen], return_inverse=True)
    masses, step = np.bincount(places, weights[seen]), 0.0
    falling = np.sort(masses)[::-1]
    for share in _SHARES if len(values) > 2 else ():
        least = falling[falling.cumsum().searchsorted(share * masses.sum())]
        step = max(step, _spacing(values[masses >= least], values[masses < least], masses[masses < least]))
    return step


def _spacing(common: Floats, others: Floats, masses: Floats) -> float:
    """Return the usual gap between sorted values, if it is even and the others do not gather round them."""
    gaps = np.sort(np.diff(common))
    usual = gaps[len(gaps) // 2] if len(gaps) else 0.0
    if np.count_nonzero(abs(gaps - usual) < _EQUAL * usual) < max(2, len(gaps) / 2):
        return 0.0
    is_between = (others > common[0]) & (others < common[-1]) & (masses > 0)
    between = others[is_between]
    above = common.searchsorted(between)
    offsets = np.minimum(common[above] - between, between - common[above - 1]) / usual
    offsets = abs(offsets - offsets.round())
    is_off = offsets > _EQUAL
    return 0.0 if is_off.any() and _gather(offsets[is_off], masses[is_between][is_off]) else usual


def _gather(offsets: Floats, masses: Floats) -> bool:
    """Tell whether values that lie so many steps from a lattice gather round its points."""
    finer = offsets.min()
    multiples = np.append(offsets, 1) / finer
    if len(offsets) > 1 and (abs(multiples - multiples.round()) < _EQUAL * multiples.clip(max=_MANY)).all():
        return bool(np.average(offsets, weights=masses) < _GATHERED / 4 / (1 - finer))
    return len(offsets) >= _MANY and bool(np.median(offsets) < _NEAR)
