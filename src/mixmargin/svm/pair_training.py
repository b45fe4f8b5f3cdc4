"""The machines of the pairs of classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mixmargin.arrays import Booleans, Floats, Integers, run_starts
from mixmargin.backends.kinds import to_host
from mixmargin.backends.svm import Lists, spans
from mixmargin.errors import NotSeparableError
from mixmargin.svm import formulations
from mixmargin.svm.dual import Dual
from mixmargin.svm.examples import Examples, Shares
from mixmargin.svm.machine import HullsMeet, Machines
from mixmargin.svm.one_vs_one import Pairs
from mixmargin.svm.probability import Calibration, calibrate
from mixmargin.svm.trainer import Trainer

Task = TypeVar("Task")
Result = TypeVar("Result")
#: Some of the user's rows, and their coefficients.
Terms = tuple[Integers, Floats]

#: A batch on a GPU holds at most these many solves and variables: enough to fill it, and to bound the memory.
_BATCH_SOLVES, _BATCH_VARIABLES = 2048, 1 << 24


class Penalty(NamedTuple):
    """C or nu, whichever the classifier takes."""

    C: float | None = None
    nu: float | None = None

    def pose(self, rows: Integers, signs: Floats, weights: Floats, sizes: Integers) -> Dual:
        """Return the stack of these examples' duals."""
        if self.C is not None:
            return formulations.classification(rows, signs, weights, self.C, sizes)
        assert self.nu is not None
        return formulations.nu_classification(rows, signs, weights, self.nu, sizes)


class PairFits(NamedTuple):
    """Machines without their variables, and end to end their support among the user's rows.

    `counts` tells how many of those each machine has. `sigmoids` has a row (A, B) for each, or none at all.
    """

    machines: Machines
    rows: Integers
    coefficients: Floats
    counts: Integers
    sigmoids: Floats

    @classmethod
    def joined(cls, parts: Sequence["PairFits"]) -> "PairFits":
        """Lay fits end to end."""
        if len(parts) == 1:
            return parts[0]
        machines, *others = zip(*parts, strict=True)
        return cls(Machines.joined(machines), *map(np.concatenate, others))


class Labelled:
    """Examples with their classes and weights, which a fold changes by giving its test rows no weight."""

    def __init__(self, examples: Examples, y: Integers, row_weights: Floats, class_weights: Floats) -> None:
        self.examples, self.n_rows, self.class_weights = examples, len(y), class_weights
        self.counts = examples.merge(row_weights)
        self.weights = self.counts * class_weights[examples.targets]
        self.shares = Shares(examples, row_weights * class_weights[y])
        classes = np.where(self.weights > 0, examples.targets, len(class_weights))
        self._by_class = classes.astype(np.min_scalar_type(len(class_weights))).argsort(kind="stable")
        #: Each class's examples that have weight.
        self.sizes = np.bincount(classes, minlength=len(class_weights))[: len(class_weights)]

    def is_contested(self, pairs: Pairs) -> Booleans:
        """Tell for each pair whether both classes have weight."""
        return self.sizes[pairs[:, 0]] * self.sizes[pairs[:, 1]] > 0

    def walkovers(self, pairs: Pairs) -> Floats:
        """Return the decision value that each pair has if it is not contested."""
        return np.where(self.sizes[pairs[:, 0]] > 0, 1.0, -1.0)

    def sizes_of(self, pairs: Pairs) -> Integers:
        """Return the number of examples in each pair."""
        return self.sizes[pairs[:, 0]] + self.sizes[pairs[:, 1]]

    def of(self, pairs: Pairs) -> tuple[Integers, Floats, Integers]:
        """Return each pair's examples in rising order and their signs, end to end, and how many each has."""
        sizes = self.sizes_of(pairs)
        if len(self.sizes) == 2:
            chosen = self.weights.nonzero()[0]
        else:
            counts, ends = self.sizes[pairs.ravel()], self.sizes.cumsum()[pairs.ravel()]
            places = (ends - counts.cumsum()).repeat(counts)
            places += np.arange(len(places))
            offsets = (np.arange(len(pairs)) * len(self.weights)).repeat(sizes)
            chosen = np.sort(self._by_class[places] + offsets, kind="stable") - offsets
        return chosen, np.where(self.examples.targets[chosen] == pairs[:, 0].repeat(sizes), 1.0, -1.0), sizes


@dataclass(frozen=True)
class PairTraining:
    """What the pairs of one fit share. A `seed` asks for probabilities."""

    data: Labelled
    penalty: Penalty
    classes: Any
    seed: int | None

    def fit(self, trainer: Trainer, pairs: Pairs, guess: Terms | None = None) -> PairFits:
        """Train a stack of pairs, or a single one from the rows and coefficients of an earlier fit."""
        is_contested, parts = self.data.is_contested(pairs), []
        for start, stop in pairwise([*run_starts(is_contested).nonzero()[0].tolist(), len(pairs)]):
            if is_contested[start]:
                parts.append(self._fit(trainer, pairs[start:stop], guess))
            else:
                parts += [self._walkover(trainer, value) for value in self.data.walkovers(pairs[start:stop])]
        return PairFits.joined(parts)

    def _fit(self, trainer: Trainer, pairs: Pairs, guess: Terms | None) -> PairFits:
        data = self.data
        chosen, signs, sizes = data.of(pairs)
        dual = self.penalty.pose(data.examples.rows[chosen], signs, data.weights[chosen], sizes)
        if guess is not None:
            merged = np.bincount(data.examples.owners[guess[0]], guess[1], len(data.weights) + 1)
            start = merged[chosen].astype(float)
            mass = np.abs(start).sum()
            dual = dual.starting_near(
                start if dual.is_conic or not mass else start * np.abs(dual.start).sum() / mass
            )
        try:
            machines = trainer.train(dual)
        except HullsMeet as meeting:
            failed = chosen[dual.movable(meeting.problem)]
            raise self._explain(trainer, pairs[meeting.problem], failed, meeting.coefficients) from None

        penalties = ((self.penalty.C or 1) / machines.scales).repeat(sizes)
        sigmoids: Floats = np.empty((0, 2))
        if self.seed is not None:
            # A fold's weights may make nu infeasible, but never the C that nu came to.
            factors = data.class_weights[data.examples.targets[chosen]]
            seeds = [[self.seed, *pair] for pair in pairs.tolist()]
            examples = Calibration(
                Lists(dual.rows, dual.starts), signs, data.counts[chosen], factors, penalties, seeds
            )
            sigmoids = calibrate(trainer, machines, examples, int(np.count_nonzero(data.sizes)))
        used, nothing = machines.coefficients.nonzero()[0], np.empty(0)
        support, shares, origins = data.shares.split(
            chosen[used], machines.coefficients[used], penalties[used]
        )
        ends = used[origins].searchsorted(dual.starts)
        machines = machines._replace(coefficients=nothing, scores=nothing)
        return PairFits(machines, support, shares, ends[1:] - ends[:-1], sigmoids)

    def _walkover(self, trainer: Trainer, value: float) -> PairFits:
        """Return the constant machine of a pair in which a class has no weight."""
        machine = Machines.constant(value, 0, trainer.normal_width)
        sigmoids = np.array([[-1.0, 0.0]])[: self.seed is not None]
        return PairFits(machine, np.empty(0, np.int64), np.empty(0), np.zeros(1, np.int64), sigmoids)

    def _explain(
        self, trainer: Trainer, pair: Integers, chosen: Integers, coefficients: Floats
    ) -> ValueError:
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
            rows, _, _ = self.data.shares.split(chosen[side], shares, np.inf)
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
            settings.report(done / len(tasks), "pairs of classes")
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
