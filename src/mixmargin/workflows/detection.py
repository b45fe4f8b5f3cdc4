"""From a table to its unusual rows, each with its reason."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from mixmargin.arrays import Booleans, Floats, Integers
from mixmargin.io import ReadOptions
from mixmargin.io.tables import as_table
from mixmargin.mixture import MixtureOutlierDetector
from mixmargin.parameters import check_real
from mixmargin.prepare import Choice, Role, TableModel
from mixmargin.prepare.flags import flag_columns, leading_column, leading_reason
from mixmargin.prepare.model import Added, spread_out
from mixmargin.prepare.roles import having
from mixmargin.prepare.wording import counted, figure, listed, share
from mixmargin.progress import Report, silent
from mixmargin.workflows.job import Job, check_device
from mixmargin.workflows.measurements import Measurements
from mixmargin.workflows.proof import proof_of
from mixmargin.workflows.result import Result
from mixmargin.workflows.summary import Grid, Picture, Section, Summary

_LEAST_ROWS = 10
_MOST_LISTED = 15


def outliers(
    data: Any,
    *,
    rate: float = 0.01,
    log: bool = False,
    choice: Choice | None = None,
    seed: int = 0,
    options: ReadOptions | None = None,
    device: str = "cpu",
    progress: Report = silent,
) -> Result:
    """Flag the rows that a mixture of the table's numeric columns finds least likely.

    Each row is judged by a mixture that never saw it, so that an outlier cannot vouch for itself.

    Parameters
    ----------
    data : path, Table, data frame or mapping of columns
    rate : float
        The share of the rows to flag, and so of new rows like them that the model will flag.
    log : bool
        Work on the logarithms of the columns that have no negative value.
    choice : Choice
        The columns to use or leave out.
    options : ReadOptions
        How to read a text file.
    """
    check_real("rate", rate, above=0, at_most=0.5)
    check_device(device)
    progress(None, "reading")
    table, choice = as_table(data, options), choice or Choice()
    measured = Measurements.of(table, choice, log=log, least_rows=_LEAST_ROWS)

    progress(None, "learning what is usual")
    detector, scores = _fit(measured, rate, seed, device)
    flags = flag_columns(detector, measured.values, detector.offset_ - scores, measured.preparation.numbers)

    settings = {"rate": rate, "log": log, "choice": choice, "seed": seed, "options": options}
    job = Job("outliers", table, measured.roles, settings)
    model = TableModel(measured.preparation, detector)
    summary = _summary(job, measured, detector, flags)
    return job.finish(model, summary, spread_out(flags, measured.rows, len(table)))


def _fit(data: Measurements, rate: float, seed: int, device: str) -> tuple[MixtureOutlierDetector, Floats]:
    """Return the detector, and each row's score under a mixture that was fitted without it."""
    sample = data.sample(seed)
    detector = MixtureOutlierDetector(
        rate, n_components=data.sizes, covariance_types=data.shapes, random_state=seed, device=device
    ).fit(data.values[sample])
    scores = detector.score_samples(data.values)
    scores[sample] = detector.held_out_scores_
    return detector, scores


def _summary(job: Job, data: Measurements, detector: MixtureOutlierDetector, flags: Added) -> Summary:
    flagged = flags["outlier"] == 1
    worst = np.argsort(-flags["score"], kind="stable")[: flagged.sum()]
    rows, scores, reasons = job.table.rows[data.rows[worst]], flags["score"][worst], flags["reason"][worst]
    finding = f"Flagged as outliers: {len(worst):,} of {len(flagged):,} rows ({share(flagged.mean())})."
    sections = []
    if len(worst):
        finding += f" The most unusual is row {rows[0]}: {leading_reason(reasons[0])}."
        leading = Counter(map(leading_column, reasons)).most_common()
        sentences = [
            "Rows are numbered as in a spreadsheet. Each point of score is a row 2.7 times less likely.",
            f"The leading reasons: {listed((f'{name} ({count:,})' for name, count in leading), 5)}.",
        ]
        grid = _listing(job, data.rows[worst[:_MOST_LISTED]], scores, reasons)
        sections.append(Section("The most unusual", sentences, grid))
    mixture, proof = detector.mixture_, proof_of(detector)
    described = [
        f"A Gaussian mixture with {counted(mixture.n_components, 'component')} and {mixture.covariance_type} "
        f"covariances, learned from {counted(len(detector.held_out_scores_), 'row')}, says what is usual.",
        f"The threshold flags {share(job.settings['rate'])} of such rows even if nothing is wrong with them: "
        "a flag is a reason to look, not a verdict.",
    ]
    listing = [{"row": r, "score": s, "reason": why} for r, s, why in zip(rows, scores, reasons, strict=True)]
    return Summary(
        f"Outliers in {job.table.name}",
        finding,
        [
            *sections,
            Section("The model", described),
            proof.section,
            job.data_section(data.preparation, data.remarks),
        ],
        {"rate": job.settings["rate"], "flagged": len(worst), "outliers": listing} | proof.facts,
        proof.cautions,
        partial(_pictures, data, flagged),
    )


def _listing(job: Job, positions: Integers, scores: Floats, reasons: Iterable[str]) -> Grid:
    """List the rows at these positions, with the table's identifier if it has one."""
    table, names = job.table, having(job.roles, Role.IDENTIFIER)[:1]
    rows = [
        (str(table.rows[place]), *(table.column(name).cell(place) for name in names), figure(score), reason)
        for place, score, reason in zip(positions.tolist(), scores, reasons, strict=False)
    ]
    return Grid(("row", *names, "score", "reason"), rows, worded=(len(names) + 2,))


def _pictures(data: Measurements, flagged: Booleans) -> list[Picture]:
    from mixmargin import plot

    caption = "The flagged rows among the others."
    if len(data.axis_names) > 2:
        caption += " A row can be unusual in a direction that this flat view does not show."
    return [Picture(caption, partial(plot.outliers, data.values, flagged, names=data.axis_names))]
