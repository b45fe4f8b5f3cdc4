"""Probabilities from decision values.

Each machine gets a sigmoid 1 / (1 + exp(A f + B)), fitted to values on rows that it did not see
(Platt 2000). The pairs' probabilities are then coupled by the second method of Wu, Lin and Weng,
JMLR 5 (2004), solved directly.
"""

import numpy as np
from scipy.special import expit

from mixmargin.arrays import Floats, Integers
from mixmargin.svm.held_out import Fold, held_out_values
from mixmargin.svm.machine import Machine
from mixmargin.svm.trainer import Trainer

N_FOLDS = 5
#: No pair is ever surer than this, so that no class gets a probability of zero.
_LEAST = 1e-7
#: An example that holds this share of its class, and a weight for every fold, counts as the repeated
#: row that it stands for. Without it, a table of few distinct rows would hold out whole regions.
_HEAVY = 0.02
_MAX_NEWTON_STEPS = 100


def calibrate(
    trainer: Trainer,
    machine: Machine,
    C: float,
    rows: Integers,
    signs: Floats,
    counts: Floats,
    factors: Floats,
    n_classes: int,
    random: np.random.Generator,
) -> tuple[float, float]:
    """Return the A and B of a machine that was trained, in effect, with this C.

    An example's weight is its count times its class's factor. The factors count in the sigmoid too, or
    the likeliest class would undo what `class_weight` asked for.
    """
    # A class's one imagined counter-example is shared among its rivals. One against each of them, as
    # in LIBSVM, makes the coupled probabilities needlessly timid.
    prior = 1 / (n_classes - 1)
    held_out, weights = _fold_weights(signs, counts, random) * factors, counts * factors
    if not all(held_out[:, signs == sign].any(axis=1).all() for sign in (1, -1)):
        # Holding out a row of a tiny class moves the boundary past it: that says nothing of this machine.
        return fit_sigmoid(trainer.decide(machine, rows, rows), signs, weights, prior)
    fold_of, tested = held_out.nonzero()
    folds = [Fold(weights - part, rows[tested[fold_of == fold]]) for fold, part in enumerate(held_out)]
    values = held_out_values(trainer, rows, signs, folds, np.array([C]), machine.coefficients).values
    return fit_sigmoid(np.hstack(values)[0], signs[tested], held_out[fold_of, tested], prior)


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


def fit_sigmoid(values: Floats, signs: Floats, weights: Floats, prior: float = 1.0) -> tuple[float, float]:
    """Return the A <= 0 and B of greatest likelihood, with `prior` imagined counter-examples per class."""
    # Weights below one per example say which rows matter more, not that there are fewer of them.
    weights = weights / min(1.0, weights.mean())
    n_positive, n_negative = weights[signs > 0].sum(), weights[signs < 0].sum()
    targets = np.where(signs > 0, 1 - prior / (n_positive + 2 * prior), prior / (n_negative + 2 * prior))
    weights = weights / weights.sum()
    mean, share = weights @ values, weights @ targets
    spread = np.sqrt(weights @ (values - mean) ** 2)
    flat = np.array([0.0, np.log(share / (1 - share))])
    # Held-out values that run against the labels are noise; turning the machine round would not help.
    if not spread > 1e-12 * abs(mean) or not weights @ ((values - mean) * targets) > 0:
        return 0.0, float(-flat[1])
    design = np.stack([(values - mean) / spread, np.ones(len(values))])

    def loss(theta: Floats) -> float:
        logits = theta @ design
        return float(weights @ (np.logaddexp(0, logits) - targets * logits))

    theta, current = flat, loss(flat)
    for _ in range(_MAX_NEWTON_STEPS):
        p = expit(theta @ design)
        gradient = design @ (weights * (p - targets))
        hessian = design * (weights * p * (1 - p)) @ design.T
        step = np.linalg.solve(hessian + 1e-14 * np.eye(2), gradient)
        if gradient @ step <= 1e-13 * current:
            theta = theta - step
            break
        while (trial := loss(theta - step)) > current:
            step /= 2
        theta, current = theta - step, trial
    return float(-theta[0] / spread), float(theta[0] * mean / spread - theta[1])


def couple(values: Floats, A: Floats, B: Floats, n_classes: int, present: Integers) -> Floats:
    """Return class probabilities from the machines' values. Classes that are not `present` get none.

    The sigmoid gives the probability of a pair's first class, from a value that favours that class.
    """
    first, second = np.triu_indices(n_classes, 1)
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
