"""Classifiers for many folds and parameters, with the work shared between them.

The rows are merged and laid out once, and a fold is the same examples with its test rows at weight
zero. For each kernel and pair of classes, the folds and the values of C use one cache of kernel
values, and each solve starts from a finished neighbour.
"""

import copy
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mixmargin.arrays import Integers
from mixmargin.backends.svm import Tables
from mixmargin.svm.base import TrainingSet
from mixmargin.svm.classifiers import SVC
from mixmargin.svm.one_vs_one import Pair, pairs_of
from mixmargin.svm.pair_training import PairFit, PairTraining, run_tasks
from mixmargin.svm.solver import Settings
from mixmargin.svm.trainer import Trainer


class FoldFit(NamedTuple):
    """One candidate's classifier for one fold. Its `support_` indexes the whole table."""

    candidate: int
    fold: int
    model: SVC
    seconds: float


class _Job(NamedTuple):
    candidate: int
    fold: int
    model: SVC
    training: PairTraining


class Folds:
    """The training parts of a cross-validation, for a classifier that has checked the data."""

    def __init__(
        self, template: SVC, data: TrainingSet, parts: Sequence[Integers], settings: Settings
    ) -> None:
        self._settings = replace(settings, watch=lambda _: None)
        self.examples = template._examples(data, settings)
        self._tables = Tables(self.examples.X, settings.team, shift_linear=True)
        self._folds = []
        for rows in parts:
            model = copy.copy(template)
            part = data._replace(weights=data.weights * np.bincount(rows, minlength=len(data.y)))
            self._folds.append((model, part, model._label(self.examples, part)))
        self._whole = copy.copy(template)._label(self.examples, data)
        self._pairs = pairs_of(len(template.classes_))

    def fit(self, candidates: Sequence[dict[str, Any]]) -> Iterator[FoldFit]:
        """Fit every candidate on every fold."""
        chains: dict[Any, list[_Job]] = defaultdict(list)
        for fold, (template, part, labelled) in enumerate(self._folds):
            for candidate in sorted(range(len(candidates)), key=lambda i: candidates[i]["C"]):
                model = copy.copy(template)
                model.__dict__.update(candidates[candidate])
                model._check_parameters()
                model.kernel_ = model._resolve_kernel(self.examples, part.weights)
                key = None if model._takes_matrix else model.kernel_
                chains[key].append(_Job(candidate, fold, model, model._pair_training(labelled)))

        # The largest C comes last in a chain; if it is infinite, the kernel must suit a hard margin.
        trainers = [
            jobs[-1].model._trainer(self.examples, self._tables, self._settings) for jobs in chains.values()
        ]
        tasks = [
            (t, jobs, pair) for t, jobs in zip(trainers, chains.values(), strict=True) for pair in self._pairs
        ]
        done = iter(run_tasks(trainers[0], lambda task: self._follow(*task), tasks, self._whole.largest_pair))
        for jobs in chains.values():
            by_pair = [next(done) for _ in self._pairs]
            for job, results in zip(jobs, zip(*by_pair, strict=True), strict=True):
                model = copy.copy(job.model)
                model._publish_pairs(self._folds[job.fold][1], [fit for fit, _ in results])
                yield FoldFit(job.candidate, job.fold, model, sum(seconds for _, seconds in results))

    def _follow(self, trainer: Trainer, jobs: list[_Job], pair: Pair) -> list[tuple[PairFit, float]]:
        trainer = trainer.within(self._whole.rows_of(pair))
        results: list[tuple[PairFit, float]] = []
        last_fold: dict[int, PairFit] = {}
        for job in jobs:
            began = time.perf_counter()
            neighbour = last_fold.get(job.candidate) or (results[-1][0] if results else None)
            guess = None if neighbour is None else (neighbour.rows, neighbour.coefficients)
            last_fold[job.candidate] = job.training.fit(trainer, pair, guess)
            results.append((last_fold[job.candidate], time.perf_counter() - began))
        return results
