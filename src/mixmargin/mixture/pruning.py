"""The automatic start of a variational fit: race a few starts, then merge while the bound rises.

Variational steps empty a spare component only slowly, and on many rows not at all: two halves of one
group are a local top of the bound. Merging them leaves it (Hughes and Sudderth 2013).
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from mixmargin.backends.moments import EMPTY_SHARE, Moments
from mixmargin.mixture.climb import Climb
from mixmargin.mixture.diagnostics import Start
from mixmargin.mixture.entries import sample_sizes
from mixmargin.mixture.moves import close_pairs
from mixmargin.mixture.parameters import Mixture
from mixmargin.mixture.starts import automatic_starts
from mixmargin.mixture.stopping import REMAINING_GAIN, near_the_top
from mixmargin.mixture.variational import Posterior, VariationalBayes
from mixmargin.mixture.workspace import Workspace
from mixmargin.progress import Report

_STARTS, _HEAT_GAIN, _MOST_STEPS = 3, 1e-4, 200
#: A spare component costs the bound several nats in all, so fits are compared to within this many.
_NATS = 1.0
#: The merges that must fail in a row.
_TRIALS = 3
#: A component with less than this much of a row is empty already.
_LEAST_COUNT = 0.5


def variational_starts(
    space: Workspace, model: VariationalBayes, K: int, random: np.random.Generator
) -> Iterator[tuple[str, Posterior]]:
    """Yield starts of several kinds, without end."""
    sample = space.sample(sample_sizes(K, space.data.n_columns, model.full).scout)
    follows = model.structure.follows_units
    for kind, moments in automatic_starts(space, sample, K, random, full=model.full, follows_units=follows):
        yield kind, model.maximize(_largest_first(moments))


def search(
    space: Workspace, model: VariationalBayes, K: int, random: np.random.Generator,
    report: Report, record: list[Start],
) -> Posterior:  # fmt: skip
    """Return the best posterior found, and add the runs that were made to `record`."""
    sample, heats = space.sample(sample_sizes(K, space.data.n_columns, model.full).scout), []
    for kind, start in islice(variational_starts(space, model, K, random), min(K, _STARTS)):
        heats.append(Climb(sample.data, model, start).run(near_the_top(_HEAT_GAIN), _MOST_STEPS).rest())
        record.append(heats[-1].summary(kind, False))
    top = max(climb.height for climb in heats)
    winner = next(climb.mixture for climb in heats if climb.height >= top - _HEAT_GAIN)

    # On all rows: a sample's noise, weighted to stand for them all, would pass for further groups.
    tolerance = min(max(_NATS / space.data.total_weight, REMAINING_GAIN), _HEAT_GAIN)
    best = Climb(space.data, model, model.maximize(_largest_first(winner.moments)))
    best.run(near_the_top(tolerance), _MOST_STEPS, report).rest()
    for _ in range(K - 1):
        for merged in _merges(best.mixture):
            rule = near_the_top(tolerance, best.height)
            trial = Climb(space.data, model, model.maximize(merged)).run(rule, _MOST_STEPS, report).rest()
            record.append(trial.summary("merge", False))
            if trial.height > best.height + tolerance:
                best = trial
                break
        else:
            break
    return best.mixture


def _merges(posterior: Posterior) -> Iterator[Moments]:
    """Yield the moments with a close pair merged, and an empty component in the place that this frees."""
    moments = posterior.moments
    live = np.flatnonzero(moments.counts > _LEAST_COUNT)
    first, second, _ = close_pairs(Mixture(*posterior[:4]).take(live), _TRIALS)
    for i, j in zip(live[first], live[second], strict=True):
        merged = moments.take(np.arange(len(moments.counts)))
        for values, union in zip(merged[:3], moments.take([i]).merge(moments.take([j]))[:3], strict=True):
            values[i] = union[0]
        merged.counts[j] *= EMPTY_SHARE
        yield _largest_first(merged)


def _largest_first(moments: Moments) -> Moments:
    """Stick breaking favours the first components, so the largest groups go there."""
    return moments.take(np.argsort(-moments.counts.round(6), kind="stable"))
