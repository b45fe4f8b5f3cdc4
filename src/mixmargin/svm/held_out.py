"""Machines that have not seen some rows, for searches and for probabilities.

The folds and the values of C of one pair of classes share their kernel values, and each solve starts
from a finished neighbour. The folds of small pairs make one stack, which climbs through the values of C.
A GPU has multiprocessors to spare, and there all those solves run side by side instead.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mixmargin.arrays import Booleans, Floats, Integers
from mixmargin.backends.svm import Held
from mixmargin.svm.formulations import classification
from mixmargin.svm.machine import HullsMeet, Machines
from mixmargin.svm.trainer import Trainer

#: A narrow pair with more examples takes so many steps at a large C that it needs blocks and shrinking.
_LONGEST_CLIMBER = 2048


class Folded(NamedTuple):
    """The examples of some pairs end to end, with a row of `weights` for each fold's training."""

    rows: Integers
    signs: Floats
    sizes: Integers
    weights: Floats

    @property
    def starts(self) -> Integers:
        """Where each pair's examples begin, and where the last one's end."""
        return np.concatenate([[0], self.sizes.cumsum()])

    def has_class(self, sign: int) -> Booleans:
        """Tell for each fold and pair whether it trains on any example of this sign."""
        return np.logical_or.reduceat(sign * self.signs * self.weights > 0, self.starts[:-1], axis=1)


def climb(
    trainer: Trainer, folded: Folded, penalties: Floats, guess: Floats | None = None
) -> Iterator[Machines]:
    """Yield for each of the rising `penalties` the machines of all pairs, fold after fold.

    One that has no solution is NaN everywhere. `guess` is near the coefficients for the first penalty.
    """
    trainer, n_folds, n_pairs = trainer.without_proof(), len(folded.weights), len(folded.sizes)
    most_rows, chain = folded.sizes.max(), trainer.settings.team.chain
    is_short = len(penalties) == 1 or most_rows <= _LONGEST_CLIMBER or not trainer.is_narrow
    if is_short and trainer.can_stack(most_rows) and np.isfinite(penalties[0]):
        held, finite = trainer.hold(folded.rows, folded.starts), penalties[np.isfinite(penalties)].tolist()
        yield from chain(partial(_stacked, trainer, folded, held), finite)
        penalties = penalties[np.isinf(penalties)]

    problems = [
        (fold, slice(*folded.starts[pair : pair + 2])) for fold in range(n_folds) for pair in range(n_pairs)
    ]
    trainer = trainer.within(folded.rows)

    def solve(C: float, k: int, start: Floats | None, scores: Floats | None = None) -> Machines:
        fold, part = problems[k]
        return _alone(
            trainer, folded.rows[part], folded.signs[part], folded.weights[fold, part], C, start, scores
        )

    def first_fit(C: float, fold: int, before: list[Machines] | None) -> list[Machines]:
        guesses = [None if guess is None else guess[part] for _, part in problems[:n_pairs]]
        starts = guesses if before is None else [one.coefficients for one in before]
        return trainer.each(lambda pair: solve(C, fold * n_pairs + pair, starts[pair]), range(n_pairs))

    def rung(C: float, last: list[Machines] | None) -> list[Machines]:
        if last is None:
            return [one for fold in chain(partial(first_fit, C), range(n_folds)) for one in fold]
        return [solve(C, k, one.coefficients, one.scores) for k, one in enumerate(last)]

    yield from map(Machines.joined, chain(rung, list(penalties)))


def _stacked(trainer: Trainer, folded: Folded, held: Held, C: float, last: Machines | None) -> Machines:
    # A fold that lacks one class comes out as a constant by itself. One that lacks both is given a
    # negative example, for the constant that `_alone` has.
    weights, n_folds = folded.weights, len(folded.weights)
    if (is_empty := ~np.logical_or.reduceat(weights > 0, folded.starts[:-1], axis=1)).any():
        weights = weights + is_empty.repeat(folded.sizes, axis=1) * (folded.signs < 0)
    rows, signs = np.tile(folded.rows, n_folds), np.tile(folded.signs, n_folds)
    stack = classification(rows, signs, weights.ravel(), C, np.tile(folded.sizes, n_folds))
    if last is not None:
        stack = replace(stack, start=last.coefficients, start_scores=_known(last.scores))
    return trainer.train(stack, held)


def _alone(
    trainer: Trainer,
    rows: Integers,
    signs: Floats,
    weights: Floats,
    C: float,
    start: Floats | None,
    scores: Floats | None,
) -> Machines:
    kept = weights.nonzero()[0]
    machine = Machines.constant(1.0 if signs[kept].sum() > 0 else -1.0, len(rows), trainer.normal_width)
    if abs(signs[kept].sum()) == len(kept):  # A class is absent, and the other one wins.
        return machine
    dual = classification(rows[kept], signs[kept], weights[kept], C)
    if start is not None and not dual.is_hard:
        known = None if scores is None else _known(scores[kept])
        dual = (
            dual.starting_near(start[kept])
            if known is None
            else replace(dual, start=start[kept], start_scores=known)
        )
    try:
        machine.put(0, kept, trainer.train_alone(dual))
    except HullsMeet:
        machine.intercepts[0] = np.nan
    return machine


def _known(scores: Floats) -> Floats | None:
    return None if np.isnan(scores).any() else scores
