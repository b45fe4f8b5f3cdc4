"""Probabilities from decision values.

Each machine gets a sigmoid 1 / (1 + exp(A f + B)), fitted to values on rows that it did not see
(Platt 2000). The pairs' probabilities are then coupled by the second method of Wu, Lin and Weng,
JMLR 5 (2004), solved directly.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from mixmargin.arrays import Floats, Integers, index_pairs
from mixmargin.backends.svm import Lists
from mixmargin.svm.held_out import Folded, climb
from mixmargin.svm.machine import Machines
from mixmargin.svm.trainer import Trainer

N_FOLDS = 5
#: No pair is ever surer than this, so that no class gets a probability of zero.
_LEAST = 1e-7
#: An example that holds this share of its class, and a weight for every fold, counts as the repeated
#: row that it stands for. Without it, a table of few distinct rows would hold out whole regions.
_HEAVY = 0.02
_MAX_NEWTON_STEPS = 100
#: Added to the three entries of a Hessian.
_RIDGE = np.array([[1e-14], [0], [1e-14]])


class Calibration(NamedTuple):
    """The examples of some pairs end to end, the C that each was in effect trained with, and their seeds.

    An example's weight is its count times its class's factor. The factors count in the sigmoid too, or
    the likeliest class would undo what `class_weight` asked for.
    """

    rows: Lists
    signs: Floats
    counts: Floats
    factors: Floats
    penalties: Floats
    seeds: list[list[int]]


def calibrate(trainer: Trainer, machines: Machines, examples: Calibration, n_classes: int) -> Floats:
    """Return a row (A, B) for each machine."""
    (rows, starts), signs, counts, factors, penalties, seeds = examples
    parts, sizes = [slice(*ends) for ends in pairwise(starts)], np.diff(starts)
    dealt = [
        _fold_weights(signs[part], counts[part], np.random.default_rng(seed))
        for part, seed in zip(parts, seeds, strict=True)
    ]
    tested = Folded(rows, signs, sizes, np.hstack(dealt) * factors)
    # Each pair's C goes into its weights, so that one stack can hold pairs that differ in it.
    scales, C = (1.0, np.inf) if np.isinf(penalties[0]) else (penalties, 1.0)
    trained = tested._replace(weights=scales * (counts * factors - tested.weights))
    [folds] = climb(trainer, trained, np.array([C]), machines.coefficients)
    everywhere = Lists(np.tile(rows, N_FOLDS), np.concatenate([[0], np.tile(sizes, N_FOLDS).cumsum()]))
    held_out = np.flatnonzero(tested.weights)
    values, which = trainer.decide(folds, everywhere, everywhere.at(held_out)), held_out % len(rows)

    # Holding out a row of a tiny class moves the boundary past it: that says nothing of the machine.
    is_tiny = ~(tested.has_class(1) & tested.has_class(-1)).all(axis=0).repeat(sizes)
    if is_tiny.any():
        own = trainer.decide(machines, examples.rows, examples.rows.at(np.arange(len(rows))))
        values = np.where(is_tiny[which], own[which], values)
    order = which.argsort(kind="stable")
    which, weights = which[order], tested.weights.ravel()[held_out[order]]
    # A class's one imagined counter-example is shared among its rivals. One against each of them, as
    # in LIBSVM, makes the coupled probabilities needlessly timid.
    prior = 1 / (n_classes - 1)
    return fit_sigmoids(values[order], signs[which], weights, np.diff(which.searchsorted(starts)), prior)


def _fold_weights(signs: Floats, weights: Floats, random: np.random.Generator) -> Floats:
    """Return the weight that each fold holds out of each example, with the classes dealt evenly."""
    held_out = np.zeros((N_FOLDS, len(weights)))
    for sign in (1, -1):
        members = random.permutation(np.flatnonzero(signs == sign))
        is_heavy = weights[members] >= max(N_FOLDS, _HEAVY * weights[members].sum())
        heavy, light = members[is_heavy], members[~is_heavy]
        held_out[:, heavy] = weights[heavy] / N_FOLDS
        held_out[np.arange(len(light)) % N_FOLDS, light] = weights[light]
    return held_out


def fit_sigmoids(values: Floats, signs: Floats, weights: Floats, sizes: Integers, prior: float) -> Floats:
    """Return the A <= 0 and B of greatest likelihood for each of several samples, which lie end to end.

    Each class has `prior` imagined counter-examples.
    """
    firsts = sizes.cumsum() - sizes

    def total(terms: Floats) -> Floats:
        return np.add.reduceat(terms, firsts, axis=-1)

    # Weights below one per example say which rows matter more, not that there are fewer of them.
    weights = weights / np.minimum(1.0, total(weights) / sizes).repeat(sizes)
    doubts = (prior / (total(weights * np.array([signs > 0, signs < 0])) + 2 * prior)).repeat(sizes, axis=1)
    targets, weights = np.where(signs > 0, 1 - doubts[0], doubts[1]), weights / total(weights).repeat(sizes)
    mean, share = total(weights * values), total(weights * targets)
    x = values - mean.repeat(sizes)
    spread = np.sqrt(total(weights * x**2))
    # Held-out values that run against the labels are noise; turning the machine round would not help.
    is_open = (spread > 1e-12 * np.abs(mean)) & (total(weights * x * targets) > 0)
    spread[~is_open] = 1
    x /= spread.repeat(sizes)
    powers = weights * np.array([x**2, x, np.ones(len(x))])

    def loss(theta: Floats) -> tuple[Floats, Floats]:
        slopes, offsets = theta.repeat(sizes, axis=1)
        logits = slopes * x + offsets
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        return total(weights * (softplus - targets * logits)), np.exp(logits - softplus)

    theta = np.array([0 * share, np.log(share / (1 - share))])
    current, p = loss(theta)
    for _ in range(_MAX_NEWTON_STEPS):
        gradient, (a, b, c) = total(powers[1:] * (p - targets)), total(powers * (p * (1 - p))) + _RIDGE
        step = (
            is_open
            * np.array([c * gradient[0] - b * gradient[1], a * gradient[1] - b * gradient[0]])
            / (a * c - b * b)
        )
        is_open &= (gradient * step).sum(axis=0) > 1e-13 * current
        while is_open.any():
            trial, p = loss(theta - step)
            if not (is_worse := is_open & (trial > current)).any():
                current = trial
                break
            step[:, is_worse] /= 2
        theta -= step
        if not is_open.any():
            break
    return np.array([-theta[0] / spread, theta[0] * mean / spread - theta[1]]).T


def couple(values: Floats, A: Floats, B: Floats, n_classes: int, present: Integers) -> Floats:
    """Return class probabilities from the machines' values. Classes that are not `present` get none.

    The sigmoid gives the probability of a pair's first class, from a value that favours that class.
    """
    first, second = index_pairs(n_classes)
    wins = np.clip(expit(-(A * values + B)), _LEAST, 1 - _LEAST)
    if n_classes == 2:
        return np.hstack([wins, 1 - wins])
    beats = np.zeros((len(values), n_classes, n_classes))
    beats[:, first, second], beats[:, second, first] = wins, 1 - wins
    if len(present) < n_classes:
        beats = beats[:, present[:, None], present]
    # Minimise sum (r_ji p_i - r_ij p_j)^2 = p'Qp on the simplex: p is proportional to (Q + 11')^-1 1.
    system = 1 - beats * beats.transpose(0, 2, 1)
    diagonal = np.arange(len(present))
    system[:, diagonal, diagonal] += np.einsum("nji,nji->ni", beats, beats)
    solved = np.maximum(np.linalg.solve(system, np.ones((len(values), len(present), 1)))[..., 0], 1e-15)
    probabilities = np.zeros((len(values), n_classes))
    probabilities[:, present] = solved / solved.sum(axis=1, keepdims=True)
    return probabilities
