"""Applying a saved model to a table of any length, one batch at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor

from mixmargin.io import ReadOptions, load, read_batches, write_table
from mixmargin.io.libsvm_data import LABEL
from mixmargin.io.streams import PathLike, display_name
from mixmargin.prepare import Preparation, Table, TableModel
from mixmargin.prepare.encoders import Category, Number
from mixmargin.prepare.labels import MISSING, look_up
from mixmargin.prepare.model import Added, for_arrays
from mixmargin.prepare.wording import counted, listed, share
from mixmargin.progress import Report, silent
from mixmargin.workflows.scores import Scores
from mixmargin.workflows.summary import Grid, Section, Summary, plain_data


def predict(
    model: Any,
    path: PathLike,
    output: PathLike | None = None,
    *,
    options: ReadOptions | None = None,
    progress: Report = silent,
) -> Summary:
    """Apply a model, or the one saved at a path, to a file; with `output`, write the rows with the answers.

    A `TableModel` finds its columns by name, as does an estimator that was fitted on a data frame.
    Any other estimator takes all of the table's columns in order, or a LIBSVM file's features.
    """
    model = model if isinstance(model, TableModel) or hasattr(model, "predict") else load(model)
    tally = _Tally()

    def answered() -> Iterator[tuple[Table, Added]]:
        for table in read_batches(path, options):
            complete = model if isinstance(model, TableModel) else _around(model, table)
            added = complete.apply(table) if complete.preparation.encoders else _on_features(complete, table)
            tally.count(complete, table, added)
            progress(None, counted(tally.n_rows, "row"))
            yield table, added

    if output is None:
        for _ in answered():
            pass
    else:
        write_table(output, answered())
    return tally.summary(display_name(path), is_written=output is not None)


def _around(estimator: Any, table: Table) -> TableModel:
    """Give a bare estimator the table's numbers as they are. A LIBSVM file needs no encoder."""
    names, estimator = list(getattr(estimator, "feature_names_in_", [])), for_arrays(estimator)
    if table.sparse is not None and not names:
        return TableModel(Preparation(()), estimator, LABEL)
    if not names and len(names := table.names) != estimator.n_features_in_:
        raise ValueError(
            f"the model takes {counted(estimator.n_features_in_, 'column')} and knows no names for them, "
            f"but {table.name} has {len(names)}: {listed(names)}"
        )
    return TableModel(Preparation(tuple(map(Number, names))), estimator)


def _on_features(model: TableModel, table: Table) -> Added:
    """Apply a bare estimator to a LIBSVM file, in which features that are not listed are zero."""
    assert table.sparse is not None
    estimator = model.estimator
    if (table.sparse.indices == 0).any():
        raise ValueError(f"{table.name} has a feature number 0; LIBSVM's features count from 1")
    rows = table.sparse[:, 1:]
    is_svm = hasattr(estimator, "support_vectors_")
    if rows.shape[1] > estimator.n_features_in_:
        if not is_svm:
            raise ValueError(f"{table.name} has more features than the model's {estimator.n_features_in_}")
        if not hasattr(estimator, "coef_"):  # A feature that no support vector has still adds to distances.
            estimator.support_vectors_ = sparse.csr_matrix(estimator.support_vectors_, copy=True)
            estimator.support_vectors_.resize(estimator.support_vectors_.shape[0], rows.shape[1])
            estimator.n_features_in_ = rows.shape[1]
    rows.resize(len(table), estimator.n_features_in_)
    return model.answer(rows if is_svm else rows.toarray())


@dataclass
class _Tally:
    """What the batches have shown so far."""

    n_rows: int = 0
    answer: str = ""
    answers: Counter[Any] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    notes: tuple[str, ...] = ()
    scores: Scores | None = None
    strangers: int = 0

    def count(self, model: TableModel, table: Table, added: Added) -> None:
        self.n_rows, self.notes = self.n_rows + len(table), table.notes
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
            counts = Scores.of(names, true[scored], predicted[scored]).counts
            self.scores = Scores(names, counts + (self.scores.counts if self.scores else 0))
            self.strangers += int((true < MISSING).sum())

    def summary(self, name: str, *, is_written: bool) -> Summary:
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
