"""Counting a model's answers, batch by batch, for the summary of a prediction."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from mixmargin.io.plain import plain_data
from mixmargin.prepare import Table, TableModel
from mixmargin.prepare.encoders import Category
from mixmargin.prepare.labels import MISSING, look_up
from mixmargin.prepare.model import Added
from mixmargin.prepare.wording import counted, share
from mixmargin.workflows.scores import Scores
from mixmargin.workflows.summary import Grid, Section, Summary


@dataclass
class Tally:
    """What the batches have shown so far."""

    n_rows: int = 0
    answer: str = ""
    answers: Counter[Any] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    notes: tuple[str, ...] = ()
    scores: Scores | None = None
    strangers: int = 0

    def count(self, model: TableModel, table: Table, added: Added) -> None:
        """Enter a batch and its answers."""
        self.n_rows, self.notes = self.n_rows + len(table), tuple(dict.fromkeys(self.notes + table.notes))
        self.answer, values = next(iter(added.items()))
        if not is_regressor(model.estimator):
            self.answers.update(values.tolist())
        for encoder in model.preparation.encoders:
            if isinstance(encoder, Category):
                self.unseen += {encoder.name: encoder.count_unseen(table)}
        if is_classifier(model.estimator) and model.target and (truth := table.find(model.target)):
            classes = model.estimator.classes_.tolist()
            names, places = tuple(map(str, classes)), {label: place for place, label in enumerate(classes)}
            true = look_up(truth.spellings[0], names)[truth.spellings[1]]
            predicted = np.array([places.get(label, MISSING) for label in values.tolist()])
            scored = (true >= 0) & (predicted >= 0)
            self._score(Scores.of(names, true[scored], predicted[scored]))
            self.strangers += int((true < MISSING).sum())

    def merge(self, other: "Tally") -> None:
        """Enter the batches of another tally."""
        self.n_rows, self.strangers = self.n_rows + other.n_rows, self.strangers + other.strangers
        self.answer, self.notes = other.answer or self.answer, tuple(dict.fromkeys(self.notes + other.notes))
        self.answers += other.answers
        self.unseen += other.unseen
        if other.scores:
            self._score(other.scores)

    def _score(self, more: Scores) -> None:
        self.scores = Scores(more.classes, more.counts + (self.scores.counts if self.scores else 0))

    def summary(self, name: str, *, is_written: bool) -> Summary:
        """Return what ``mixmargin predict`` prints."""
        finding = f"Applied the model to {counted(self.n_rows, 'row')} of {name}."
        blank = self.answers.pop(None, 0)
        facts: dict[str, Any] = {"job": "predict", "file": name, "rows": self.n_rows, "counts": self.answers}
        rows = [(str(label), f"{n:,}", share(n / self.n_rows)) for label, n in sorted(self.answers.items())]
        sections = [Section("The answers", grid=Grid((self.answer, "rows", "share"), rows))] if rows else []
        if self.scores and self.scores.n_rows:
            finding += (
                f" Accuracy {share(self.scores.accuracy)} on the {self.scores.n_rows:,} with a known class."
            )
            sections.append(Section("Against the true classes", grid=self.scores.grid()))
            facts |= self.scores.facts()
        if notes := [*self.notes, *([] if is_written else ["Nothing was written: pass --output FILE."])]:
            sections.append(Section("Notes", notes))
        cautions = [
            f"{column} has a value that the model does not know in {counted(count, 'row')}."
            for column, count in self.unseen.items()
        ]
        if self.strangers:
            cautions.append(
                f"Not scored, being of a class that the model never saw: {counted(self.strangers, 'row')}."
            )
        if blank:
            cautions.append(
                f"No answer is given for {counted(blank, 'row')} without any of the model's numbers."
            )
        return Summary(f"Predictions for {name}", finding, sections, plain_data(facts), cautions)
