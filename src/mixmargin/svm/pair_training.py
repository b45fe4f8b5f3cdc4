"""The machine of one pair of classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.kinds import to_host
from mixmargin.backends.svm import spans
from mixmargin.errors import NotSeparableError
from mixmargin.svm import formulations
from mixmargin.svm.certificate import OPTIMUM, Certificate
from mixmargin.svm.dual import Dual
from mixmargin.svm.examples import Examples, Shares
from mixmargin.svm.machine import HullsMeet, Machine
from mixmargin.svm.one_vs_one import Pair
from mixmargin.svm.probability import calibrate
from mixmargin.svm.trainer import Trainer

Task = TypeVar("Task")
Result = TypeVar("Result")

#: A batch on a GPU holds at most these many solves and variables: enough to fill it, and to bound the memory.
_BATCH_SOLVES, _BATCH_VARIABLES = 2048, 1 << 24


class Penalty(NamedTuple):
    """C or nu, whichever the classifier takes."""

    C: float | None = None
    nu: float | None = None

    def pose(self, rows: Integers, signs: Floats, weights: Floats) -> Dual:
        """Return the dual of these examples."""
        if self.C is not None:
            return formulations.classification(rows, signs, weights, self.C)
        assert self.nu is not None
        return formulations.nu_classification(rows, signs, weights, self.nu)


class PairFit(NamedTuple):
    """A machine, its support among the user's rows with their coefficients, and its sigmoid."""

    machine: Machine
    rows: Integers
    coefficients: Floats
    sigmoid: tuple[float, float] | None


class Labelled:
    """Examples with their classes and weights, which a fold changes by giving its test rows no weight."""

    def __init__(self, examples: Examples, y: Integers, row_weights: Floats, class_weights: Floats) -> None:
        self.examples, self.n_rows, self.class_weights = examples, len(y), class_weights
        self.counts = examples.merge(row_weights)
        self.weights = self.counts * class_weights[examples.targets]
        self.shares = Shares(examples, row_weights * class_weights[y])
        classes = np.where(self.weights > 0, examples.targets, len(class_weights))
        by_class = np.argsort(classes.astype(np.min_scalar_type(len(class_weights))), kind="stable")
        self.members = np.split(
            by_class, np.bincount(classes, minlength=len(class_weights) + 1).cumsum()[:-1]
        )

    @property
    def largest_pair(self) -> int:
        """The examples of the two largest classes."""
        return sum(sorted(map(len, self.members[:-1]))[-2:])

    def rows_of(self, pair: Pair) -> Integers:
        """Return the table's rows in two classes."""
        return self.examples.rows[np.concatenate([self.members[side] for side in pair])]

    def of(self, pair: Pair) -> tuple[Integers, Floats]:
        """Return the examples of two classes, and their signs."""
        if len(self.class_weights) == 2:
            chosen = np.flatnonzero(self.weights)
        else:
            chosen = np.sort(np.concatenate([self.members[side] for side in pair]), kind="stable")
        return chosen, 2.0 * (self.examples.targets[chosen] == pair.positive) - 1


@dataclass(frozen=True)
class PairTraining:
    """What the pairs of one fit share. A `seed` asks for probabilities."""

    data: Labelled
    penalty: Penalty
    classes: Any
    seed: int | None

    def fit(self, trainer: Trainer, pair: Pair, guess: tuple[Integers, Floats] | None = None) -> PairFit:
        """Train one pair, from the rows and coefficients of an earlier fit if there is one."""
        data = self.data
        if not all(len(data.members[side]) for side in pair):
            return self._walkover(pair)
        chosen, signs = data.of(pair)
        rows, weights = data.examples.rows[chosen], data.weights[chosen]
        dual = self.penalty.pose(rows, signs, weights)
        if guess is not None:
            start = np.bincount(data.examples.owners[guess[0]], guess[1], len(data.weights) + 1)[
                chosen
            ].astype(float)
            mass = np.abs(start).sum()
            dual = dual.starting_near(
                start if dual.is_conic or not mass else start * np.abs(dual.start).sum() / mass
            )
        try:
            machine = trainer.train(dual)
        except HullsMeet as meeting:
            raise self._explain(trainer, pair, chosen, meeting.coefficients) from None

        C = 1 / machine.scale if self.penalty.C is None else self.penalty.C
        used = np.flatnonzero(machine.coefficients)
        support, coefficients = data.shares.split(chosen[used], machine.coefficients[used], C)
        sigmoid = None
        if self.seed is not None:
            # A fold's weights may make nu infeasible, but never the C that nu came to.
            factors = data.class_weights[data.examples.targets[chosen]]
            n_classes = sum(len(members) > 0 for members in data.members[:-1])
            random = np.random.default_rng([self.seed, *pair])
            sigmoid = calibrate(
                trainer, machine, C, rows, signs, data.counts[chosen], factors, n_classes, random
            )
        return PairFit(
            replace(machine, coefficients=np.empty(0), scores=None), support, coefficients, sigmoid
        )

    def _walkover(self, pair: Pair) -> PairFit:
        """Return the constant machine of a pair in which a class has no weight."""
        b = 1.0 if len(self.data.members[pair.positive]) else -1.0
        certificate = Certificate(0.0, 0.0, 0.0, 0.0, 0.0, True, (b, b), OPTIMUM)
        normal = np.zeros(self.data.examples.X.shape[1])
        machine = Machine(np.empty(0), b, certificate, 0.0, 1.0, 0.0, 0, normal)
        return PairFit(
            machine, np.empty(0, np.int64), np.empty(0), None if self.seed is None else (-1.0, 0.0)
        )

    def _explain(self, trainer: Trainer, pair: Pair, chosen: Integers, coefficients: Floats) -> ValueError:
        names = " and ".join(repr(label) for label in self.classes[sorted(pair)].tolist())
        if self.penalty.C is None:
            return ValueError(
                f"nu={self.penalty.nu:g} is too small for classes {names}: with this kernel, no margin "
                "leaves only that share of the rows inside it; raise nu, or use SVC"
            )
        hull_weights, point = np.zeros(self.data.n_rows), None
        for sign in (1, -1):
            side = sign * coefficients > 0
            shares = coefficients[side] / coefficients[side].sum()
            rows, _ = self.data.shares.split(chosen[side], shares, np.inf)
            hull_weights[rows] = shares
        if trainer.is_linear:
            point = shares @ to_host(self.data.examples.X[self.data.examples.rows[chosen[side]]])
        return NotSeparableError(
            f"classes {names} are not separable: their convex hulls meet in the kernel's feature space, "
            "to within rounding, so there is no hard margin; use a finite C or a more flexible kernel",
            hull_weights,
            point,
        )


def run_tasks(
    trainer: Trainer, job: Callable[[Task], Result], tasks: Sequence[Task], most_rows: int, n_solves: int
) -> list[Result]:
    """Run tasks of `n_solves` solves each: side by side, unless they are slight or their caches too large.

    Each may use the whole cache either way, so the choice cannot change a result.
    """
    settings, done = trainer.settings, 0

    def counted(task: Task) -> Result:
        nonlocal done
        result = job(task)
        done += 1
        if len(tasks) > 1:
            settings.report(done / len(tasks), f"{done} of {len(tasks)} solved")
        return result

    if settings.team.has_card:
        at_once = max(1, min(_BATCH_SOLVES, _BATCH_VARIABLES // most_rows) // n_solves)
        return [
            one for part in spans(len(tasks), at_once) for one in settings.team.batch(counted, tasks[part])
        ]
    wanted = settings.team.size * trainer.bytes_needed(most_rows)
    is_slight = n_solves == 1 and trainer.is_slight(most_rows)
    if len(tasks) > 1 and not is_slight and settings.can_spare(wanted):
        return settings.team.map(counted, tasks)
    return [counted(task) for task in tasks]
