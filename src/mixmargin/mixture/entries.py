"""Runs of EM as entries in a contest: on how many rows they run, when they are given up, and which differ."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mixmargin.mixture.climb import Climb
from mixmargin.mixture.collapse import Verdict, judge, pursue
from mixmargin.mixture.em import EMStep
from mixmargin.mixture.parameters import Mixture
from mixmargin.mixture.stopping import Rule, near_the_top, recent_gain

#: Log-likelihoods per row that differ by less than this are taken for the same optimum.
TOLERANCE = 3e-4
#: After a few steps, a run is given up if this many times its recent gain would still leave it behind.
_HOPE, _LEAST_STEPS = 6, 5
#: Every sample has at least this many rows for each row that it takes to define all components.
_ROWS_EACH = 20
_HEAT_ROWS, _SCOUT_ROWS, _FINAL_ROWS = 1000, 2000, 20_000


class Entry(NamedTuple):
    """A run of EM, and how good its fit is."""

    kind: str
    climb: Climb[Mixture]
    verdict: Verdict

    @property
    def is_mostly_collapsed(self) -> bool:
        """Whether more than half of the components have collapsed."""
        return 2 * len(self.verdict.collapsed) > len(self.climb.mixture.weights)

    def or_better(self, other: "Entry | None") -> "Entry":
        """Return the other entry, unless this one has found a better optimum."""
        return self if other is None or self.verdict.beats(other.verdict, TOLERANCE) else other


class SampleSizes(NamedTuple):
    """The rows on which to run starts, to rank moves, and to decide between fits."""

    heat: int
    scout: int
    final: int


def sample_sizes(K: int, d: int, full: bool) -> SampleSizes:
    """Return the sizes that suit K components of d columns."""
    heat = max(_HEAT_ROWS, _ROWS_EACH * K * (d + 1 if full else 2))
    return SampleSizes(heat, max(heat, _SCOUT_ROWS), max(4 * heat, _FINAL_ROWS))


def may_reach(history: Sequence[float], target: float) -> bool:
    """Tell whether a run has any hope of a log-likelihood per row."""
    return history[-1] + _HOPE * recent_gain(history) >= target


def until_beaten(target: float, tolerance: float = TOLERANCE) -> Rule:
    """Stop when a run has settled, or has no hope of a log-likelihood per row."""
    settled = near_the_top(tolerance)

    def rule(step: EMStep[Any], history: Sequence[float]) -> bool:
        return (len(history) >= _LEAST_STEPS and not may_reach(history, target)) or settled(step, history)

    return rule


def attempt(kind: str, climb: Climb[Mixture], max_steps: int, rival: Verdict | None = None) -> Entry:
    """Run a climb until it has roughly settled, or has no hope of passing a rival."""
    rule = until_beaten(rival.merit if rival and rival.credible else -np.inf)
    return Entry(kind, climb, judge(pursue(climb, rule, max_steps)))


def distinct(entries: list[Entry]) -> Iterator[Entry]:
    """Yield one entry for each optimum, the best first. Of equals, the earliest, so rounding has no say."""
    while entries:
        # Runs that were cut short end farther apart than finished ones.
        top = max((entry.verdict for entry in entries), key=lambda verdict: verdict.rank)
        yield next(entry for entry in entries if not top.beats(entry.verdict, 3 * TOLERANCE))
        entries = [entry for entry in entries if top.beats(entry.verdict, 3 * TOLERANCE)]
