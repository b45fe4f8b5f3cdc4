"""The whole procedure from raw rows to a classifier, and its test on rows that it never saw."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mixmargin.arrays import Integers, Matrix
from mixmargin.prepare import Preparation
from mixmargin.prepare.labels import Labels, look_up
from mixmargin.prepare.wording import listed
from mixmargin.progress import Report
from mixmargin.svm import SVC
from mixmargin.workflows.folds import N_FOLDS, stratified_splits
from mixmargin.workflows.job import Job
from mixmargin.workflows.scores import Scores
from mixmargin.workflows.tuning import Recipe, Tuning

#: Up to this many rows a fifth is too few to judge by, so each fifth is held out in turn.
SMALL_TABLE = 1000


@dataclass(frozen=True)
class Fit:
    """A classifier, what it was fitted to, and the search that chose its parameters."""

    preparation: Preparation
    classifier: SVC
    inputs: Matrix
    labels: Any
    tuning: Tuning


@dataclass(frozen=True)
class Learner:
    """Learns the `target` from a job's columns."""

    job: Job
    target: Labels
    recipe: Recipe

    def test_and_fit(self, progress: Report) -> tuple[Scores, Fit]:
        """Return the scores on held-out rows, and the fit to every row that has a class."""
        rows = np.flatnonzero(self.target.codes >= 0)
        is_small, classes, whole = len(rows) <= SMALL_TABLE, self.target.codes[rows], self._prepare(rows)
        splits = stratified_splits(whole[1], classes, self.recipe.seed)[: N_FOLDS if is_small else 1]
        true, predicted = [], []
        for done, (training, held_out) in enumerate(splits):
            progress(done / (len(splits) + 1), "tuning and testing")
            fit = self._fit(*self._prepare(rows[training]), classes[training])
            true.append(classes[held_out])
            predicted.append(self._predict(fit, rows[held_out]))
        scores = Scores.of(self.target.levels, np.concatenate(true), np.concatenate(predicted))
        progress(len(splits) / (len(splits) + 1), "fitting all rows")
        return scores, self._fit(*whole, classes, None if is_small else fit.tuning)

    def _prepare(self, rows: Integers) -> tuple[Preparation, Matrix]:
        preparation = Preparation.fit(self.job.table, self.job.roles, rows)
        if not preparation.features:
            raise ValueError(
                f"there is too little to learn from in {listed(preparation.names)}: most rows are empty"
            )
        return preparation, preparation.transform(self.job.table, rows)

    def _fit(
        self, preparation: Preparation, inputs: Matrix, classes: Integers, tuning: Tuning | None = None
    ) -> Fit:
        tuning = tuning or self.recipe.tune(inputs, classes)
        labels = np.array(self.target.levels)[classes]
        return Fit(preparation, self.recipe.classifier(tuning).fit(inputs, labels), inputs, labels, tuning)

    def _predict(self, fit: Fit, rows: Integers) -> Integers:
        labels = fit.classifier.predict(fit.preparation.transform(self.job.table, rows))
        distinct, places = np.unique(labels, return_inverse=True)
        return look_up(distinct.tolist(), self.target.levels)[places]
