"""From starts to a finished fit: run EM from each by the user's rule, and keep the best."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.ascent import remaining_gain
from mixmargin.backends.moments import Moments
from mixmargin.mixture import moves
from mixmargin.mixture.climb import Climb
from mixmargin.mixture.collapse import judge, pursue
from mixmargin.mixture.diagnostics import Diagnostics
from mixmargin.mixture.em import Model, P
from mixmargin.mixture.likelihood import MaximumLikelihood
from mixmargin.mixture.parameters import Mixture, join
from mixmargin.mixture.stopping import REMAINING_GAIN, Goal, Rule, stop_rule
from mixmargin.mixture.workspace import Workspace
from mixmargin.progress import Report

#: Stands in for no limit on the steps.
MAX_STEPS = 10_000
#: Two components coincide if their union is wider than they are by less than this, in log volume.
_COINCIDE = 0.01
#: EM cannot give rows to a component with less weight than this.
_EMPTY = 1e-20
_SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class Plan:
    """How to run EM from a start. None leaves the tolerance or the limit on steps to the solver."""

    stop: str = "likelihood"
    tolerance: float | None = None
    max_steps: int | None = None
    accelerate: bool = True
    #: The objective per row at which an earlier fit stopped, if this one continues it.
    resumed_at: float | None = None
    #: A run that `max_steps` cuts short has still converged if its last step gained less than this.
    enough: float = 0.0


def best_of(
    starts: Iterable[tuple[str, P]], space: Workspace, model: Model[P], plan: Plan, report: Report
) -> tuple[P, Diagnostics]:
    """Return the best of the fits from the starts, and its diagnostics."""
    best, record = None, []
    for first_kind, start in starts:
        for kind, climb in _climbs(first_kind, start, space, model, plan, report):
            verdict = judge(climb)
            record.append(climb.summary(kind, bool(verdict.collapsed)))
            if best is None or verdict.beats(best[1], 1e-10):
                best = climb, verdict
    assert best is not None
    climb, verdict = best
    history = climb.history
    gave_up = plan.max_steps is None and len(history) < MAX_STEPS
    reason = plan.stop if climb.converged else "collapse" if gave_up else "max_iter"
    converged = climb.converged or (len(history) > 1 and abs(history[-1] - history[-2]) < plan.enough)
    return climb.mixture, Diagnostics(
        converged, reason, remaining_gain(history), verdict.collapsed, np.array(history),
        tuple(record), space.n_duplicates,
    )  # fmt: skip


def _climbs(
    kind: str, start: Any, space: Workspace, model: Model[Any], plan: Plan, report: Report
) -> Iterator[tuple[str, Climb[Any]]]:
    """Yield the climb from a start and, if it stalls where two components coincide, from their halves.

    That is a saddle, as is a component without rows: EM's gains vanish there to a high order.
    No rule on gains can tell it from a top.
    """

    def resumed(rule: Rule) -> Rule:
        if (before := plan.resumed_at) is None:
            return rule
        return lambda step, history: rule(step, [before, *history] if len(history) == 1 else history)

    def run(climb: Climb[Any], rule: Rule) -> Climb[Any]:
        if plan.max_steps is None:
            return pursue(climb, rule, MAX_STEPS, report)
        return climb.run(rule, plan.max_steps, report)

    climb = Climb(space.data, model, start, accelerate=plan.accelerate)
    automatic = plan.tolerance is None and plan.stop == "likelihood"
    if automatic and isinstance(model, MaximumLikelihood) and not model.fixed.any():
        stalled = resumed(Goal(near=REMAINING_GAIN, stalled=REMAINING_GAIN))
        for _ in range(len(start.weights) - 1):
            halves = _part(space, model, climb.mixture) if run(climb, stalled).converged else None
            if halves is None:
                break
            other = Climb(space.data, model, model.maximize(halves), accelerate=plan.accelerate)
            if not judge(run(other, stalled)).beats(judge(climb), REMAINING_GAIN):
                break
            yield kind, climb
            kind, climb = "off a saddle", other
    yield kind, run(climb, resumed(stop_rule(plan.stop, plan.tolerance, space.data)))


def _part(space: Workspace, model: MaximumLikelihood, mixture: Mixture) -> Moments | None:
    """Split the union of two components that coincide, or the widest in place of one without rows."""
    if mixture.weights.min() < _EMPTY:
        splits = moves.halve(space.sample(_SAMPLE_ROWS), mixture, space.scales)
        K, empty = len(mixture.weights), mixture.weights.argmin()
        widest = np.where(mixture.weights < _EMPTY, -np.inf, splits.gains).argmax()
        parts = mixture.as_moments()._replace(counts=mixture.weights * splits.halves.counts.sum())
        order = np.arange(K)  # The others keep their numbers, which may have been given.
        order[[widest, empty]] = K + widest, 2 * K + widest
        return join(parts, splits.halves).take(order)
    (i,), (j,), (cost,) = moves.close_pairs(mixture, 1)
    if cost > _COINCIDE * min(mixture.weights[i], mixture.weights[j]):
        return None
    merged = model.maximize(moves.rearrange(mixture, (i, j)))
    splits = moves.halve(space.sample(_SAMPLE_ROWS), merged, space.scales)
    return moves.rearrange(merged, split=(splits, len(merged.weights) - 1))


def in_stable_order(
    mixture: Mixture, diagnostics: Diagnostics, scales: Floats
) -> tuple[Mixture, Diagnostics]:
    """Put the components in order of their means: by the first column, then by the next."""
    order = np.lexsort(((mixture.means - mixture.means.min(axis=0)) / scales).round(6).T[::-1])
    collapsed = tuple(new for new, old in enumerate(order.tolist()) if old in diagnostics.collapsed)
    return mixture.take(order), replace(diagnostics, collapsed=collapsed)
