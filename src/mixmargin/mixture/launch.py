"""Which starts a maximum-likelihood fit runs from, when the user names none."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from mixmargin.backends.moments import Moments, diagonals
from mixmargin.mixture.diagnostics import Start
from mixmargin.mixture.entries import sample_sizes
from mixmargin.mixture.likelihood import Given, MaximumLikelihood
from mixmargin.mixture.parameters import Mixture
from mixmargin.mixture.race import Race
from mixmargin.mixture.starts import automatic_starts, nearest, temper, whole
from mixmargin.mixture.workspace import Workspace
from mixmargin.progress import Report

#: With weights or covariances given, starts must also find which group each belongs to.
_STARTS_FOR_GIVEN = 8


def direct_start(space: Workspace, K: int, *, full: bool) -> Moments | None:
    """Return the start where there is nothing to search for: one component, or one for each row."""
    data = space.data
    if K == 1:
        return whole(space, full=full)
    if data.n_rows > K:
        return None
    points = np.resize(space.sample(K).X, (K, data.n_columns))  # Spare components share a row.
    return nearest(
        data, np.where(np.isnan(points), data.column_moments()[0], points), 1 / space.scales, full=full
    )


def launch(
    space: Workspace, model: MaximumLikelihood, K: int, given: Given, n_starts: int | None,
    random: np.random.Generator, report: Report, record: list[Start],
) -> Iterator[tuple[str, Mixture]]:  # fmt: skip
    """Yield the starts to finish from, and add to `record` the runs that were made to find them."""
    data, metric = space.data, 1 / space.scales
    if given.means is not None:
        moments = temper(nearest(data, given.means, metric, full=model.full), data.n_rows)
        yield "given", given.override(model.maximize(moments))
    elif (direct := direct_start(space, K, full=model.full)) is not None:
        yield "direct", given.override(model.maximize(direct))
    elif given.any() or n_starts is not None:
        sample = space.sample(sample_sizes(K, data.n_columns, model.full).final)
        starts = automatic_starts(
            space, sample, K, random, full=model.full, follows_units=model.structure.follows_units
        )
        for kind, moments in islice(starts, n_starts or _STARTS_FOR_GIVEN):
            yield kind, given.override(model.maximize(_matched(moments, given, random)))
    else:
        race = Race(space, model, K, random, report)
        winner = race.run()
        record += race.record
        yield "winner", model.from_search(winner)


def _matched(moments: Moments, given: Given, random: np.random.Generator) -> Moments:
    """Order the groups as the given weights are ordered, or else the given widths. Chance breaks ties."""
    if given.weights is not None:
        wanted, found = given.weights, moments.counts
    elif given.covariances is not None:
        spreads = (given.covariances[0], moments.covariances)
        wanted, found = (np.log(np.maximum(diagonals(C), 1e-300)).sum(axis=1) for C in spreads)
    else:
        return moments
    order = np.empty(len(found), np.intp)
    order[np.lexsort((random.permutation(len(found)), wanted))] = np.argsort(found)
    return moments.take(order)
