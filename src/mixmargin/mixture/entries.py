"""Runs of EM as entries in a contest: on how many rows they run, when they are given up, and which differ."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mixmargin.mixture.climb import Climb
from mixmargin.mixture.collapse import Verdict, judge, pursue
from mixmargin.mixture.parameters import Mixture
from mixmargin.mixture.stopping import near_the_top

#: Log-likelihoods per row that differ by less than this are taken for the same optimum.
TOLERANCE = 3e-4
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


def attempt(kind: str, climb: Climb[Mixture], max_steps: int, rival: Verdict | None = None) -> Entry:
    """Run a climb until it has roughly settled, or has no hope of passing a rival."""
    bar = rival.merit if rival and rival.credible else -np.inf
    return Entry(kind, climb, judge(pursue(climb, near_the_top(TOLERANCE, bar), max_steps), bar))


def distinct(entries: list[Entry]) -> Iterator[Entry]:
    """Yield one entry for each optimum, the best first. Of equals, the earliest, so rounding has no say."""
    while entries:
        # Runs that were cut short end farther apart than finished ones.
        top = max((entry.verdict for entry in entries), key=lambda verdict: verdict.rank)
        yield next(entry for entry in entries if not top.beats(entry.verdict, 3 * TOLERANCE))
        entries = [entry for entry in entries if top.beats(entry.verdict, 3 * TOLERANCE)]
