"""Decision values on rows that a machine did not see, for searches and for probabilities.

The folds and the values of C of one pair of classes share their kernel values, and each solve starts
from a finished neighbour. A small pair holds its whole matrix, and climbs through the values of C in
one pass of the back end; what that leaves undone, and any large pair, goes to the trainer. A GPU has
multiprocessors to spare, and there all the solves run side by side instead.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.svm import padded_block, smo_ladder, spans
from mixmargin.svm.formulations import classification
from mixmargin.svm.machine import HullsMeet
from mixmargin.svm.solver import SMALL
from mixmargin.svm.trainer import Trainer

#: The most examples whose whole matrix is worth computing.
MAX_WHOLE = 2048
#: Small tables are solved this much more tightly, as their own fits are exact.
_SMALL_TIGHTENING = 1e-3
#: SMO steps for one fold's whole climb. What takes more is ill-conditioned, and needs the trainer.
_STEPS_PER_EXAMPLE = 30


class Fold(NamedTuple):
    """The examples' weights in training, and the rows of the table to decide."""

    weights: Floats
    tested: Integers


class HeldOut(NamedTuple):
    """For each fold the values, a row per C (NaN without a solution); and the solves that lack proof."""

    values: list[Floats]
    n_unproved: int


def held_out_values(
    trainer: Trainer,
    rows: Integers,
    signs: Floats,
    folds: Sequence[Fold],
    penalties: Floats,
    guess: Floats | None = None,
) -> HeldOut:
    """Train on each fold with each of the rising `penalties`. `guess` is near the first solution."""
    trainer, settings, n_unproved = trainer.without_proof(), trainer.settings, 0
    is_small = max(np.count_nonzero(fold.weights) for fold in folds) <= SMALL
    finite = penalties[np.isfinite(penalties)]
    if settings.team.has_card and not is_small:
        if len(folds) * len(penalties) > 1:
            return _side_by_side(trainer, rows, signs, folds, penalties, guess)
        finite = finite[:0]
    if is_whole := 0 < len(rows) <= MAX_WHOLE and len(finite) > 0 and settings.can_spare(8 * len(rows) ** 2):
        gram = trainer.exact.symmetrised() if is_small else trainer.rounded
        block, scales = padded_block(gram, rows), gram.scales[rows]
        tolerance = settings.tolerance.violation * (_SMALL_TIGHTENING if is_small else 1)
        max_steps = int(min(settings.max_steps, _STEPS_PER_EXAMPLE * len(rows)))

    all_values: list[Floats] = []
    for weights, tested in folds:
        settings.team.checkpoint()
        values, kept, n_done = np.empty((len(penalties), len(tested))), weights.nonzero()[0], 0
        all_values.append(values)
        if abs(balance := signs[kept].sum()) == len(kept):  # A class is absent, and the other one wins.
            values[:] = 1.0 if balance > 0 else -1.0
            continue
        start, scores = None if guess is None else guess[kept], None
        if is_whole and len(finite):
            solutions, intercepts = smo_ladder(block, signs, weights, finite, tolerance, max_steps)
            noise = gram.epsilon * scales.max() * np.linalg.norm(solutions * scales, axis=1)
            n_done = int(np.cumprod(noise <= settings.tolerance.violation).sum())
            support = np.flatnonzero(solutions[:n_done].any(axis=0))
            products = gram.multiply_many(tested, rows[support], solutions[:n_done, support].T)
            values[:n_done] = products.T + intercepts[:n_done, None]
            start = solutions[n_done - 1, kept] if n_done else start
            finite = finite[: len(solutions)]  # The next fold would stall at the same C.
        for rung in range(n_done, len(penalties)):
            dual = classification(rows[kept], signs[kept], weights[kept], penalties[rung])
            if start is not None and not dual.is_hard:
                dual = (
                    dual.starting_near(start)
                    if scores is None
                    else replace(dual, start=start, start_scores=scores)
                )
            try:
                machine = trainer.train(dual)
            except HullsMeet:
                values[rung] = np.nan
                continue
            start, scores = machine.coefficients, machine.scores
            values[rung] = trainer.decide(machine, dual.rows, tested)
            n_unproved += not machine.certificate.converged
            if rung == 0:
                guess = np.bincount(kept, start, len(rows)).astype(float)
    return HeldOut(all_values, n_unproved)


def _side_by_side(
    trainer: Trainer,
    rows: Integers,
    signs: Floats,
    folds: Sequence[Fold],
    penalties: Floats,
    guess: Floats | None,
) -> HeldOut:
    solves = [([fold], np.array([C])) for fold in folds for C in penalties]
    done = trainer.settings.team.batch(
        lambda solve: held_out_values(trainer, rows, signs, *solve, guess), solves
    )
    values = [np.vstack([one.values[0] for one in done[part]]) for part in spans(len(done), len(penalties))]
    return HeldOut(values, sum(one.n_unproved for one in done))
