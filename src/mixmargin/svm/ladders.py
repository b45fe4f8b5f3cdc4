"""A search's decision values: of each pair of classes, on each fold's test rows, at each C of a kernel."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.svm import one_vs_one
from mixmargin.svm.held_out import Folded, climb
from mixmargin.svm.pair_training import Labelled, run_tasks
from mixmargin.svm.trainer import Trainer


class HeldOut(NamedTuple):
    """Each fold's `Ladders.values`, the solves that lack proof, and the time that all solves took."""

    values: list[Floats]
    n_unproved: int
    seconds: float


class Ladders:
    """The machines of one kernel, filled in stack by stack. `weights` has a row for each fold's training.

    Linear machines decide at once. The others are laid out as `dual_coef` is, so that a support vector
    meets a test row once, whatever the pairs and values of C that it serves.
    """

    def __init__(
        self, trainer: Trainer, data: Labelled, weights: Floats, tested: Sequence[Integers], penalties: Floats
    ) -> None:
        self.trainer, self._data, self._weights = trainer, data, weights
        self.tested, self._penalties = tested, penalties
        trainer.n_trained = int(np.count_nonzero(weights, axis=1).max())
        self._pairs = pairs = one_vs_one.pairs_of(len(data.sizes))
        contested = np.flatnonzero(data.is_contested(pairs))
        sizes = data.sizes_of(pairs[contested])
        self.stacks = [contested[part] for part in trainer.stacks_of(sizes, len(weights))]
        self.most_rows, self.n_solves = int(sizes.max()), len(weights) * len(penalties)
        self._intercepts = np.tile(data.walkovers(pairs), (len(weights), len(penalties), 1))
        if trainer.is_linear:
            self._projections = [np.zeros((len(penalties), len(rows), len(pairs))) for rows in tested]
        else:
            self._dual_coef = np.zeros((len(weights), len(penalties), len(data.sizes) - 1, weights.shape[1]))
        self.costs: list[tuple[int, float]] = []

    def train(self, stack: Integers) -> None:
        """Solve some of the pairs."""
        began, examples, pairs = time.perf_counter(), self._data.examples, self._pairs[stack]
        chosen, signs, sizes = self._data.of(pairs)
        folded = Folded(examples.rows[chosen], signs, sizes, self._weights[:, chosen])
        n_folds, n_unproved = len(self._weights), 0
        rivals = one_vs_one.rival_rows(examples.targets[chosen], pairs, sizes)
        for rung, machines in enumerate(climb(self.trainer, folded, self._penalties)):
            n_unproved += int(np.count_nonzero(~machines.proofs["converged"]))
            self._intercepts[:, rung, stack] = machines.intercepts.reshape(n_folds, -1)
            if self.trainer.is_linear:
                for fold, normals in enumerate(np.split(machines.normals, n_folds)):
                    self._projections[fold][rung][:, stack] = self.trainer.project(self.tested[fold], normals)
            else:
                self._dual_coef[:, rung, rivals, chosen] = machines.coefficients.reshape(n_folds, -1)
        self.costs.append((n_unproved, time.perf_counter() - began))

    def values(self, fold: int) -> Floats:
        """Return a fold's values, of shape (n_penalties, n_tested, n_pairs); NaN without a solution."""
        intercepts = self._intercepts[fold, :, None]
        if self.trainer.is_linear:
            return self._projections[fold] + intercepts
        dual_coef, examples = self._dual_coef[fold], self._data.examples
        support = dual_coef.any(axis=(0, 1)).nonzero()[0]
        support = support[examples.targets[support].argsort(kind="stable")]
        dual_coef, rows, tested = dual_coef[..., support], examples.rows[support], self.tested[fold]
        gram = self.trainer.deciding(float(np.linalg.norm(dual_coef, axis=-1).max()))
        n_support = np.bincount(examples.targets[support], minlength=len(self._data.sizes))
        return intercepts + one_vs_one.pair_values(
            lambda segment, coefficients: gram.multiply_many(tested, rows[segment], coefficients),
            n_support,
            dual_coef,
        )


def held_out_values(ladders: Sequence[Ladders]) -> list[HeldOut]:
    """Train the ladders, and return the values of each one's folds."""
    first, team = ladders[0], ladders[0].trainer.settings.team
    tasks = [(ladder, stack) for ladder in ladders for stack in ladder.stacks]
    run_tasks(first.trainer, lambda task: task[0].train(task[1]), tasks, first.most_rows, first.n_solves)
    folds = [(ladder, fold) for ladder in ladders for fold in range(len(ladder.tested))]
    values = iter(team.batch(lambda task: task[0].values(task[1]), folds))
    return [
        HeldOut([next(values) for _ in ladder.tested], *map(sum, zip(*ladder.costs, strict=True)))
        for ladder in ladders
    ]
