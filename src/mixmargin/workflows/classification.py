"""From a table with a column of classes to a tuned SVM, and an honest estimate of its accuracy."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from mixmargin.errors import NotSeparableError
from mixmargin.io import ReadOptions
from mixmargin.io.libsvm_data import LABEL
from mixmargin.io.tables import as_table
from mixmargin.parameters import check_choice
from mixmargin.prepare import Choice, Role, Table, TableModel, assign_roles
from mixmargin.prepare.columns import Column
from mixmargin.prepare.numerals import is_number
from mixmargin.prepare.roles import having
from mixmargin.prepare.wording import counted, figure, listed, quoted, share
from mixmargin.progress import Report, silent
from mixmargin.workflows.job import Job, check_device, nothing_to_use
from mixmargin.workflows.learning import SMALL_TABLE, Fit, Learner
from mixmargin.workflows.proof import proof_of
from mixmargin.workflows.result import Result
from mixmargin.workflows.scores import Scores
from mixmargin.workflows.summary import Picture, Section, Summary
from mixmargin.workflows.tuning import Recipe

KERNELS = ("rbf", "linear", "poly", "sigmoid")
MOST_CLASSES = 200
#: Grades such as 3.5 can be classes, but not this many of them.
_MOST_FRACTIONS = 20
#: A kernel fit's time grows with the square of the rows. Beyond this many the default is linear.
KERNEL_ROWS = 300_000
#: No column tells this much about a real outcome, unless it was derived from it.
_PERFECT_ROWS = 200
#: From this accuracy, on this many rows, the columns are searched for a copy of the target.
_SUSPECT, _FEW_ROWS = 0.95, 20


def classify(
    data: Any,
    target: str | int | None = None,
    *,
    kernel: str | None = None,
    hard: bool = False,
    probability: bool = False,
    balanced: bool = False,
    choice: Choice | None = None,
    seed: int = 0,
    options: ReadOptions | None = None,
    device: str = "cpu",
    progress: Report = silent,
) -> Result:
    """Learn to predict the column `target` from the others.

    Scales, fillers, vocabularies, C and gamma are all chosen without the rows on which the accuracy
    is measured. The model that is returned is then fitted to every row.

    Parameters
    ----------
    data : path, Table, data frame or mapping of columns
    target : str or int
        A column's name or position. A LIBSVM file needs none.
    kernel : {"rbf", "linear", "poly", "sigmoid"} or None
        None is linear for words, wide sparse files and very long tables, and otherwise RBF.
    hard : bool
        Allow no training error.
    probability : bool
        Calibrate probabilities.
    balanced : bool
        Weight the classes equally, and tune for the mean of their recalls.
    choice : Choice
        The columns to leave out, or to take as categories or as words.
    options : ReadOptions
        How to read a text file.
    """
    check_device(device)
    progress(None, "reading")
    table, choice = as_table(data, options), choice or Choice()
    column = _target_column(table, target)
    roles = assign_roles(table, choice, target=column.name)
    if not having(roles, Role.NUMBER, Role.CATEGORY, Role.WORDS, Role.SPARSE):
        error = nothing_to_use(table, roles, "column")
        raise ValueError(f"{error}; pass --text COLUMN to use words") if having(roles, Role.TEXT) else error
    is_linear = having(roles, Role.WORDS, Role.SPARSE) or len(table) > KERNEL_ROWS
    kernel = check_choice("kernel", kernel or ("linear" if is_linear else "rbf"), KERNELS)
    if hard and kernel == "sigmoid":
        raise ValueError("the sigmoid kernel has no hard margin; choose another kernel, or leave out --hard")
    settings = {"target": column.name, "kernel": kernel, "hard": hard, "probability": probability}
    settings |= {"balanced": balanced, "choice": choice, "seed": seed, "options": options}
    job = Job("classify", table, roles, settings)

    learner = Learner(job, column.labels, Recipe(kernel, hard, probability, balanced, seed, device))
    try:
        scores, fit = learner.test_and_fit(progress)
    except NotSeparableError as error:
        raise NotSeparableError(
            f"the classes of {quoted(column.name)} overlap, so no {kernel} boundary has a hard margin; "
            "leave out --hard",
            error.hull_weights,
            error.point,
        ) from None
    model = TableModel(fit.preparation, fit.classifier, column.name)
    return job.finish(model, _summary(job, column, scores, fit))


def _target_column(table: Table, target: str | int | None) -> Column:
    if target is None and table.sparse is None:
        raise ValueError(
            f"pass --target COLUMN to say what to predict; the columns are {listed(table.names)}"
        )
    column = table.column(LABEL if target is None else str(target))
    name = f"the target {quoted(column.name)}"
    too_many = f"{name} has too many different values to be classes; the limit is {MOST_CLASSES}"
    if len(column.spellings[0]) > 10 * MOST_CLASSES or len(column.labels.levels) > MOST_CLASSES:
        raise ValueError(too_many)
    counts = column.labels.counts()
    if len(counts) < 2:
        raise ValueError(f"{name} has {counted(len(counts), 'class', 'classes')}; at least two are needed")
    if 2 * counts[counts > 1].sum() <= counts.sum():
        raise ValueError(f"{name} has another value in most rows; each class needs at least two rows")
    if len(counts) > _MOST_FRACTIONS and _has_fractions(column.labels.levels):
        raise ValueError(f"{name} is a measurement, with {len(counts)} values; group them into classes first")
    return column


def _has_fractions(labels: Sequence[str]) -> bool:
    return all(map(is_number, labels)) and any(re.search(r"[.,]\d*[1-9]", label) for label in labels)


def _summary(job: Job, target: Column, scores: Scores, fit: Fit) -> Summary:
    counts, n_rows = target.labels.counts(), len(fit.labels)
    commonest, baseline = target.labels.levels[counts.argmax()], counts.max() / n_rows
    finding = (
        f"Held-out accuracy {share(scores.accuracy)}: how often the model got {target.name} right, on "
        f"{counted(scores.n_rows, 'row')} that it had not seen. "
        f"Always answering {quoted(commonest)} would get {share(baseline)}."
    )
    if job.settings["balanced"]:
        finding += f" With each class counted alike, it gets {share(float(np.nanmean(scores.recall)))}."
    part = "Each fifth of the rows in turn" if n_rows <= SMALL_TABLE else "A fifth of the rows"
    low, high = scores.interval
    held_out = [
        f"{part} was held out, from scaling and tuning too. "
        f"With 95% confidence the accuracy is {share(low)} to {share(high)}.",
        "Recall is the share of a class that was found; precision, how often that answer was right.",
    ]
    kernel, n_support, tuning = fit.classifier.kernel, len(fit.classifier.support_), fit.tuning
    chosen = ", ".join(f"{name} = {figure(value)}" for name, value in tuning.parameters.items())
    tuned = f", tuned by cross-validation on {counted(tuning.n_rows, 'row')}" if tuning.search else ""
    described = [
        f"A support vector machine: {kernel} kernel, {chosen}{tuned}.",
        f"It is fitted to all {n_rows:,} rows, of which {n_support:,} are support vectors.",
    ]
    proof = proof_of(fit.classifier)
    facts = {"target": target.name, **scores.facts(), "baseline": baseline, "kernel": kernel}
    return Summary(
        f"Predicting {target.name} in {job.table.name}",
        finding,
        [
            Section("Held-out results", held_out, scores.grid()),
            Section("The model", described),
            proof.section,
            job.data_section(fit.preparation, list(_remarks(job, target, fit))),
        ],
        facts | tuning.parameters | {"support_vectors": n_support} | proof.facts,
        [*proof.cautions, *_cautions(job, target, scores, baseline)],
        partial(_pictures, scores, fit),
    )


def _remarks(job: Job, target: Column, fit: Fit) -> Iterator[str]:
    if unlabelled := len(job.table) - len(fit.labels):
        spellings, codes = target.spellings
        gaps = sorted({spellings[code].strip() for code in np.unique(codes[target.labels.codes < 0])} - {""})
        written = f" (these stand for none: {listed(map(quoted, gaps), 5)})" if gaps else ""
        yield f"Not learned from, having no {target.name}: {counted(unlabelled, 'row')}{written}."
    if gappy := [n.name for n in fit.preparation.numbers if np.isnan(job.table.column(n.name).numbers).any()]:
        yield f"Gaps are filled with the median in: {listed(gappy, 12)}."
    if having(job.roles, Role.TEXT):
        yield "Pass --text COLUMN to use the words of a text column."


def _cautions(job: Job, target: Column, scores: Scores, baseline: float) -> Iterator[str]:
    labels = np.array([quoted(label) for label in scores.classes])
    if not job.settings["balanced"]:
        if scores.interval[0] <= baseline:
            yield "The model is not clearly better than always giving the commonest answer."
        if len(missed := labels[scores.recall < 0.5]):
            yield f"Most rows of {listed(missed, 5)} are missed; --balanced may help."
    if scores.accuracy > _SUSPECT and scores.n_rows >= _FEW_ROWS and (twins := list(_twins(job, target))):
        yield f"{target.name} is spelt out again in {listed(twins, 5)}; --ignore what new rows will not have."
    elif scores.accuracy == 1 and scores.n_rows >= _PERFECT_ROWS:
        yield "Not one error: check that no column gives the answer away, and --ignore it if so."
    if len(untested := labels[np.isnan(scores.recall)]):
        yield f"Too few rows to test: {listed(untested, 5)}. Check for a misspelt class."


def _twins(job: Job, target: Column) -> Iterator[str]:
    """Yield the columns that have exactly one value for each class."""
    classes, levels = target.labels.codes, target.labels.levels
    firsts = [int((classes == code).argmax()) for code in range(len(levels))]
    for name in having(job.roles, Role.NUMBER, Role.CATEGORY):
        column = job.table.column(name)
        values = column.numbers if job.roles[name] is Role.NUMBER else column.labels.codes
        if (
            len(set(values[firsts])) == len(levels)
            and (values == values[firsts][classes])[classes >= 0].all()
        ):
            yield name


def _pictures(scores: Scores, fit: Fit) -> list[Picture]:
    from mixmargin import plot

    inputs, names = fit.inputs, fit.preparation.features
    caption = "The training rows, with columns scaled. Support vectors, ringed if few, define the model."
    if len(scores.classes) == 2:
        caption += " The solid line divides the classes, and the dashed ones bound the margin."
    pictures = [
        Picture(
            "Held-out rows by true and predicted class. The diagonal holds the right answers.",
            partial(plot.confusion, scores.counts, scores.classes),
        ),
        Picture(caption, partial(plot.boundary, fit.classifier, inputs, fit.labels, names=names)),
    ]
    if search := fit.tuning.search:
        caption = "The cross-validated score of each setting that was tried. The chosen one is framed."
        size = (6.4, 4.2 if "gamma" in search.best_params_ else 1.3)
        pictures.append(Picture(caption, partial(plot.search_heatmap, search), size))
    return pictures
