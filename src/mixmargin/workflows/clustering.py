"""From a table to its clusters, by a Gaussian mixture whose size and shape are chosen for it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from mixmargin.backends.scheduling import on_dask
from mixmargin.io import ReadOptions
from mixmargin.io.folders import Files, names_many
from mixmargin.io.tables import as_table
from mixmargin.mixture.criteria import count_parameters, information_criteria
from mixmargin.mixture.structures import Structure
from mixmargin.parameters import check_integer
from mixmargin.prepare import Choice, Table, TableModel
from mixmargin.prepare.wording import counted, listed, share
from mixmargin.progress import Report, silent
from mixmargin.workflows.all_rows import SURE, AllRows, Totals
from mixmargin.workflows.census import Census
from mixmargin.workflows.grouping import Grouping, find_groups
from mixmargin.workflows.job import Job, check_device
from mixmargin.workflows.measurements import SEARCH_ROWS, Measurements, remarks_on, wild_remarks
from mixmargin.workflows.prediction import write_answers
from mixmargin.workflows.profiles import Profiles
from mixmargin.workflows.proof import proof_of
from mixmargin.workflows.result import Result
from mixmargin.workflows.summary import Picture, Section, Summary

_SHAPES = {
    "full": "each cluster has its own shape",
    "tied": "all clusters share one shape",
    "diag": "within a cluster, the columns vary independently",
}
_MANY_CLUSTERS = 10
_VERY_SKEWED = 2.0


def cluster(
    data: Any,
    *,
    k: int | None = None,
    log: bool = False,
    drop_duplicates: bool = False,
    choice: Choice | None = None,
    seed: int = 0,
    options: ReadOptions | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
    progress: Report = silent,
) -> Result:
    """Find the groups among a table's rows, from its numeric columns. Cells may be missing.

    Parameters
    ----------
    data : path, Table, data frame or mapping of columns
        A folder, a pattern or a list of paths is read by Dask's workers, a file at a time.
    k : int or None
        The number of clusters. None lets BIC choose, and merges the components that run together.
    log : bool
        Work on the logarithms of the columns that have no negative value.
    drop_duplicates : bool
        Count rows with the same numbers once, in the fit and the profiles. Each still gets its cluster.
    choice : Choice
        The columns to use or leave out.
    options : ReadOptions
        How to read text files.
    device : {"cpu", "cuda"}
    scheduler : str or None
        The address of the Dask scheduler whose workers are to read and fit the rows.
    """
    settings = {
        "k": k,
        "log": log,
        "drop_duplicates": drop_duplicates,
        "choice": choice or Choice(),
        "seed": seed,
        "options": options,
    }
    is_many = names_many(data) or scheduler is not None
    check_device(device, on_dask=is_many)
    least_rows = 2 if k is None else max(check_integer("k", k, at_least=1), 2)
    measure = partial(Measurements.of, choice=choice or Choice(), log=log, least_rows=least_rows)
    if is_many:
        with on_dask(scheduler, "clustering many files" if scheduler is None else "--scheduler"):
            return _cluster_files(Files.of(data, options), measure, settings, scheduler, progress)

    progress(None, "reading")
    table = as_table(data, options)
    measured = measure(table)
    measured = measured.without_duplicates() if drop_duplicates else measured
    measured = _enough(measured.without_wild_rows(table, measured.limits()), table, k)
    progress(None, "choosing the model")
    grouping = find_groups(measured, k, seed, device)
    job = Job("cluster", table, measured.roles, settings)
    return job.finish(TableModel(measured.preparation, grouping.mixture), _summary(job, measured, grouping))


def _cluster_files(
    files: Files, measure: Callable[..., Measurements], settings: dict[str, Any], scheduler: str | None,
    progress: Report,
) -> Result:  # fmt: skip
    """Choose the columns and the model on a sample of the files, and have the workers fit it to all."""
    if settings["drop_duplicates"]:
        raise ValueError(
            "--drop-duplicates needs all the rows in one place; pass one file and no --scheduler"
        )
    progress(None, "reading")
    k, seed = settings["k"], settings["seed"]
    census = Census.of(files, seed)
    table, extremes = census.table(files), census.extreme_values(files)
    is_sample = len(table) < census.n_rows
    measured = measure(table, head=files.head() if is_sample else None, extremes=extremes)
    rows = AllRows(files, census.n_rows, measured.preparation, measured.limits(extremes), seed)
    measured = _enough(measured.without_wild_rows(table, rows.limits), table, k)

    progress(None, "choosing and fitting the model")
    grouping = find_groups(measured, k, seed, "cpu", cache(rows.collection) if is_sample else None)
    model = TableModel(measured.preparation, grouping.mixture)
    progress(None, "counting")
    totals = rows.totals(model)
    remarks = remarks_on(model.preparation, totals.n_empty, totals.n_gaps, log=settings["log"])
    remarks += wild_remarks(totals.wild_cells)
    if is_sample:
        remarks.append(f"The profiles and pictures are of {len(table):,} rows drawn at random.")
    job = Job("cluster", table, measured.roles, settings, census.n_rows)
    result = job.finish(model, _summary(job, replace(measured, remarks=remarks), grouping, totals))
    return replace(result, write_output=partial(write_answers, model, files, scheduler))


def _enough(measured: Measurements, table: Table, k: int | None) -> Measurements:
    if len(measured.rows) < max(k or 2, 2):
        raise ValueError(
            f"{table.name} has only {counted(len(measured.rows), 'row')} to fit; pass a lower --k"
        )
    return measured


def _summary(job: Job, data: Measurements, grouping: Grouping, totals: Totals | None = None) -> Summary:
    mixture = grouping.mixture
    answers = TableModel(data.preparation, mixture).answer(data.values)
    totals = totals or Totals.of(mixture, data.values, answers)
    k, shape, n_rows = mixture.n_components, mixture.covariance_type, int(totals.sizes.sum())
    profiles = replace(Profiles.of(job.table, data, answers["cluster"], k), sizes=totals.sizes)
    proof, size = proof_of(mixture), count_parameters(Structure.named(shape), *mixture.means_.shape)
    bic = information_criteria(totals.log_likelihood, 0.0, n_rows, size)["bic"]
    largest = int(profiles.sizes.argmax())
    if k == 1:
        finding = f"The {n_rows:,} rows form a single cluster."
    else:
        finding = (
            f"The {n_rows:,} rows fall into {k} clusters. The largest holds "
            f"{share(profiles.sizes[largest] / n_rows)} of them, with {profiles.traits(largest)}."
        )
    sure = f"{share(totals.n_sure / n_rows)} of the rows are at least {SURE:.0%} sure of their cluster."
    facts = {"k": k, "covariance_type": shape, "bic": bic, "clusters": profiles.facts()}
    return Summary(
        f"Clusters in {job.table.name}",
        finding,
        [
            Section("Sizes", [sure], profiles.size_grid()),
            Section(f"Profiles ({profiles.statistic}s, in the original units)", grid=profiles.typical_grid()),
            Section("The model", list(_description(grouping, n_rows))),
            proof.section,
            job.data_section(data.preparation, data.remarks),
        ],
        facts | proof.facts,
        [*proof.cautions, *_cautions(job, data, grouping)],
        partial(_pictures, data, grouping, profiles),
    )


def _description(grouping: Grouping, n_rows: int) -> Iterator[str]:
    k, shape = grouping.mixture.n_components, grouping.mixture.covariance_type
    yield f"A Gaussian mixture with {counted(k, 'component')} and {shape} covariances: {_SHAPES[shape]}."
    candidates = counted(grouping.n_candidates, "candidate")
    sample = f", on a sample of {grouping.n_searched:,} rows" if n_rows > grouping.n_searched else ""
    yield f"BIC, which weighs fit against size, chose among {candidates}{sample}."
    if (size := grouping.search.best_estimator_.n_components) != k:
        yield f"Of its {size} components some ran together, and were merged. --k {size} keeps them apart."


def _cautions(job: Job, data: Measurements, grouping: Grouping) -> Iterator[str]:
    k = grouping.mixture.n_components
    if grouping.is_one_peak:
        yield "These clusters overlap so much that they may be one group that is not bell-shaped."
    if not job.settings["log"] and k > 1:
        known = np.ma.masked_invalid(data.values[:: len(data.values) // SEARCH_ROWS + 1])
        skews = (((known - known.mean(axis=0)) / known.std(axis=0)) ** 3).mean(axis=0)
        tailed = ((skews > _VERY_SKEWED) & (known.min(axis=0) >= 0)).filled(False)
        if 2 * tailed.sum() >= len(tailed):
            names = listed(np.array(data.preparation.names)[tailed].tolist(), 4)
            yield f"Long tails ({names}) can pass for clusters; --log often gives more useful ones."
    if job.settings["k"] is None and k >= _MANY_CLUSTERS:
        yield "So many clusters may be pieces of fewer, irregular groups; --k gives a coarser view."


def _pictures(data: Measurements, grouping: Grouping, profiles: Profiles) -> list[Picture]:
    from mixmargin import plot

    search, mixture, is_flat = grouping.search, grouping.mixture, len(data.axis_names) == 1
    draw = partial(
        plot.bell_curves if is_flat else plot.ellipses, mixture, data.values, names=data.axis_names
    )
    dotted = "Each dot is a row, in its cluster's colour; doubtful rows take a blend."
    pictures = [Picture("The values, and each cluster's bell curve." if is_flat else dotted, draw)]
    if len(data.axis_names) > 2 and mixture.n_components > 1:
        shown = profiles.telling
        names = [profiles.names[column] for column in shown]
        caption = "How far each cluster lies above (+) or below (-) the average, in standard deviations."
        pictures.append(Picture(caption, partial(plot.profiles, profiles.departures[:, shown], names)))
    if len(set(search.results_["n_components"])) > 1:
        caption = "The lowest BIC is the best balance of fit and simplicity."
        if search.best_estimator_.n_components != mixture.n_components:
            caption += f" Merging the components that run together left {mixture.n_components} clusters."
        pictures.append(Picture(caption, partial(plot.criterion, search)))
    if len(mixture.diagnostics_.history) > 5:
        caption = "The fit's last run, which climbs until no more is to be gained."
        pictures.append(Picture(caption, partial(plot.likelihood, mixture)))
    return pictures
