"""Which starts a maximum-likelihood fit runs from, when the user names none."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from mixmargin.backends.moments import Moments
from mixmargin.mixture.diagnostics import Start
from mixmargin.mixture.likelihood import Given, MaximumLikelihood
from mixmargin.mixture.parameters import Mixture
from mixmargin.mixture.race import Race
from mixmargin.mixture.starts import automatic_starts, nearest, temper, whole
from mixmargin.mixture.workspace import Workspace
from mixmargin.progress import Report

#: With weights or covariances given, starts must also find which group each belongs to.
_STARTS_FOR_GIVEN = 8
_SAMPLE_ROWS = 10_000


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
    elif given.any():
        starts = automatic_starts(space, space.sample(_SAMPLE_ROWS), K, random, model.structure)
        for kind, moments in islice(starts, n_starts or _STARTS_FOR_GIVEN):
            order = random.permutation(K)
            if given.weights is not None:  # The largest group takes the largest weight, and so on.
                order[np.lexsort((order, given.weights))] = np.argsort(moments.counts)
            yield kind, given.override(model.maximize(moments.take(order)))
    else:
        race = Race(space, model, K, random, report)
        winner = race.run(n_starts)
        record += race.record
        yield "winner", winner
