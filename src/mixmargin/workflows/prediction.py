"""Applying a saved model to a table of any length, one batch at a time."""

import copy
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from scipy import sparse

from mixmargin.io import ReadOptions, load, read_batches, write_table
from mixmargin.io.folders import Files, names_many
from mixmargin.io.libsvm_data import LABEL
from mixmargin.io.streams import PathLike, display_name
from mixmargin.io.tables import as_table
from mixmargin.prepare import Preparation, Table, TableModel
from mixmargin.prepare.encoders import Number
from mixmargin.prepare.model import Added, for_arrays
from mixmargin.prepare.wording import counted, listed
from mixmargin.progress import Report, silent
from mixmargin.workflows.job import check_device
from mixmargin.workflows.many_answers import Answering
from mixmargin.workflows.summary import Summary
from mixmargin.workflows.tally import Tally


def predict(
    model: Any,
    path: Any,
    output: PathLike | None = None,
    *,
    options: ReadOptions | None = None,
    device: str | None = None,
    scheduler: str | None = None,
    progress: Report = silent,
) -> Summary:
    """Apply a model, or the one saved at a path, to a file; with `output`, write the rows with the answers.

    A `TableModel` finds its columns by name, as does an estimator that was fitted on a data frame.
    Any other estimator takes all of the table's columns in order, or a LIBSVM file's features.

    `path` may be a data frame or a mapping of columns. It may also be a folder, a pattern or a list of files,
    and `output` then a folder too. With the address of a Dask `scheduler`, its workers read the files.
    `device` overrules the model's own.
    """
    check_device(device or "cpu", on_dask=scheduler is not None)
    model = model if isinstance(model, TableModel) or hasattr(model, "predict") else load(model)
    answer = partial(_answer, model if device is None else _on_device(model, device))
    if names_many(path) or scheduler is not None:
        files = Files.of(path, options)
        tally = Answering(answer, files).run(output, scheduler, progress)
        tally.notes = files.notes + tally.notes
        return tally.summary(files.name, is_written=output is not None)
    tally = Tally()
    if isinstance(path, str | os.PathLike):
        name, tables = display_name(path), read_batches(path, options)
    else:
        name, tables = "the table", iter([as_table(path)])

    def answered() -> Iterator[tuple[Table, Added]]:
        for table in tables:
            added = answer(table, tally)
            progress(None, counted(tally.n_rows, "row"))
            yield table, added

    if output is None:
        for _ in answered():
            pass
    else:
        write_table(output, answered())
    return tally.summary(name, is_written=output is not None)


def write_answers(model: TableModel, files: Files, scheduler: str | None, output: PathLike) -> None:
    """Write the rows of many files with the model's columns added."""
    Answering(partial(_answer, model), files).run(output, scheduler, silent)


def _answer(model: Any, table: Table, tally: Tally) -> Added:
    complete = model if isinstance(model, TableModel) else _around(model, table)
    added = complete.apply(table) if complete.preparation.encoders else _on_features(complete, table)
    if complete is not model and complete.preparation.encoders and not hasattr(model, "feature_names_in_"):
        note = f"The model knows no column names, and took these in order: {listed(table.names)}."
        table = replace(table, notes=(*table.notes, note))
    tally.count(complete, table, added)
    return added


def _on_device(model: Any, device: str) -> Any:
    """Return a shallow copy that predicts on the device, as do the models inside it."""
    if isinstance(model, TableModel):
        return replace(model, estimator=_on_device(model.estimator, device))
    model = copy.copy(model)
    model.device = device
    for name in {"best_estimator_", "mixture_"} & set(vars(model)):
        setattr(model, name, _on_device(getattr(model, name), device))
    return model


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
