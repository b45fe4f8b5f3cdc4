"""From a table to its clusters, by a Gaussian mixture whose size and shape are chosen for it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from mixmargin.io.tables import as_table
from mixmargin.parameters import check_integer
from mixmargin.prepare import Choice, TableModel
from mixmargin.prepare.wording import counted, listed, share
from mixmargin.progress import Report, silent
from mixmargin.workflows.grouping import Grouping, find_groups
from mixmargin.workflows.job import SEARCH_ROWS, Job, Measurements
from mixmargin.workflows.profiles import Profiles
from mixmargin.workflows.proof import proof_of
from mixmargin.workflows.result import Result
from mixmargin.workflows.summary import Picture, Section, Summary

_SHAPES = {
    "full": "each cluster has its own shape",
    "tied": "all clusters share one shape",
    "diag": "within a cluster, the columns vary independently",
}
_SURE = 0.9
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
    progress: Report = silent,
) -> Result:
    """Find the groups among a table's rows, from its numeric columns. Cells may be missing.

    Parameters
    ----------
    data : path, Table, data frame or mapping of columns
    k : int or None
        The number of clusters. None lets BIC choose, and merges the components that run together.
    log : bool
        Work on the logarithms of the columns that have no negative value.
    drop_duplicates : bool
        Count rows with the same numbers once, in the fit and the profiles. Each still gets its cluster.
    choice : Choice
        The columns to use or leave out.
    """
    table, choice = as_table(data), choice or Choice()
    least_rows = 2 if k is None else max(check_integer("k", k, at_least=1), 2)
    measured = Measurements.of(table, choice, log=log, least_rows=least_rows)
    measured = measured.without_duplicates() if drop_duplicates else measured
    measured = measured.without_wild_rows(table)
    if len(measured.rows) < least_rows:
        raise ValueError(
            f"{table.name} has only {counted(len(measured.rows), 'row')} to fit; pass a lower --k"
        )

    progress(None, "choosing the model")
    grouping = find_groups(measured, k, seed)
    settings = {"k": k, "log": log, "drop_duplicates": drop_duplicates, "choice": choice, "seed": seed}
    job = Job("cluster", table, measured.roles, settings)
    model = TableModel(measured.preparation, grouping.mixture)
    return job.finish(model, _summary(job, measured, grouping))


def _summary(job: Job, data: Measurements, grouping: Grouping) -> Summary:
    mixture = grouping.mixture
    k, shape, n_rows = mixture.n_components, mixture.covariance_type, len(data.rows)
    answers = TableModel(data.preparation, mixture).answer(data.values)
    clusters, certainties = answers["cluster"], answers["probability"]
    profiles, proof = Profiles.of(job.table, data, clusters, k), proof_of(mixture)
    largest = int(profiles.sizes.argmax())
    if k == 1:
        finding = f"The {n_rows:,} rows form a single cluster."
    else:
        finding = (
            f"The {n_rows:,} rows fall into {k} clusters. The largest holds "
            f"{share(profiles.sizes[largest] / n_rows)} of them, with {profiles.traits(largest)}."
        )
    sure = (
        f"{share((certainties >= _SURE).mean())} of the rows are at least {_SURE:.0%} sure of their cluster."
    )
    facts = {"k": k, "covariance_type": shape, "bic": mixture.bic(data.values), "clusters": profiles.facts()}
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
    candidates = counted(len(grouping.search.results_["bic"]), "candidate")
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
