"""The automatic start: race several starts on a sample, then split and merge the winner's components."""

from collections.abc import Iterator, Sequence
from itertools import chain, cycle, islice
from typing import Any, NamedTuple

import numpy as np

from mixmargin.backends.moments import Moments
from mixmargin.mixture import moves
from mixmargin.mixture.climb import Climb
from mixmargin.mixture.collapse import Verdict, judge, pursue
from mixmargin.mixture.diagnostics import Start
from mixmargin.mixture.em import EMStep
from mixmargin.mixture.likelihood import MaximumLikelihood
from mixmargin.mixture.parameters import Mixture
from mixmargin.mixture.starts import automatic_starts
from mixmargin.mixture.stopping import near_the_top, recent_gain
from mixmargin.mixture.workspace import Sample, Workspace
from mixmargin.progress import Report, silent

#: Starts run on this many rows, or this many for each row that a component needs to be defined.
_HEAT_ROWS, _HEAT_ROWS_EACH = 1000, 20
_SCOUT_ROWS = 2000
#: The best of them, and all moves, run on this many rows, or this many times the heats' rows.
_FINAL_ROWS, _FINAL_TIMES = 20_000, 4
_STARTS, _FINALISTS = 6, 2
_HEAT_STEPS, _MOST_STEPS = 12, 200
#: Log-likelihoods per row that differ by less than this are taken for the same optimum.
_TOLERANCE = 3e-4
#: A run is given up when this many times its recent gain would still leave it behind.
_HOPE, _LEAST_STEPS = 6, 5
#: Moves tried for each way of splitting, and in all since the last one that helped.
_MOVES_EACH, _FAILURES = 3, 6
_MOST_ROUNDS = 40
_CONFIRMATIONS, _CONFIRMED_GAIN = 4, 1e-6


class Entry(NamedTuple):
    """A run of EM, and how good its fit is."""

    kind: str
    climb: Climb[Mixture]
    verdict: Verdict


def sample_sizes(K: int, d: int, full: bool) -> tuple[int, int, int]:
    """Return the rows on which to run starts, to rank moves, and to decide between fits."""
    heat = max(_HEAT_ROWS, _HEAT_ROWS_EACH * K * (d + 1 if full else 2))
    return heat, max(heat, _SCOUT_ROWS), max(_FINAL_ROWS, _FINAL_TIMES * heat)


def attempt(kind: str, climb: Climb[Mixture], max_steps: int, rival: Verdict | None = None) -> Entry:
    """Run a climb until it has roughly settled, or has no hope of passing a rival."""
    settled = near_the_top(_TOLERANCE)
    target = rival.merit if rival and rival.credible else -np.inf

    def rule(step: EMStep[Any], history: Sequence[float]) -> bool:
        hopeless = len(history) >= _LEAST_STEPS and history[-1] + _HOPE * recent_gain(history) < target
        return hopeless or settled(step, history)

    return Entry(kind, climb, judge(pursue(climb, rule, max_steps)))


class Race:
    """The search for the best mixture of one structure and one size."""

    def __init__(
        self, space: Workspace, model: MaximumLikelihood, K: int, random: np.random.Generator,
        report: Report = silent,
    ) -> None:  # fmt: skip
        self._space, self._model, self._K, self._random, self._report = space, model, K, random, report
        sizes = sample_sizes(K, space.data.n_columns, model.full)
        self._heat, self._scout, self._final = map(space.sample, sizes)
        self._finishers: list[Entry] = []
        #: Every run so far.
        self.record: list[Start] = []

    def run(self, n_starts: int | None = None) -> Mixture:
        """Return the best mixture found."""
        model, K = self._model, self._K
        starts = automatic_starts(self._space, self._heat, K, self._random, model.structure)
        heats = [
            self._climb(kind, self._heat, model.maximize(moments), _HEAT_STEPS)
            for kind, moments in islice(starts, n_starts or _STARTS)
        ]
        best = None
        for entry in islice(_distinct(heats), _FINALISTS):
            best = self.challenge(best, entry.kind, entry.climb.mixture)
        assert best is not None
        return self._confirm(self.improve(best))

    def challenge(self, best: Entry | None, kind: str, start: Mixture) -> Entry:
        """Run a start against the best so far, and return the winner."""
        entry = self._climb(kind, self._final, start, _MOST_STEPS, best and best.verdict)
        self._finishers.append(entry)
        return entry if best is None or entry.verdict.beats(best.verdict, _TOLERANCE) else best

    def improve(self, best: Entry) -> Entry:
        """Split and merge until several moves in a row have failed."""
        for _ in range(_MOST_ROUNDS if self._K > 2 else 0):
            before = best
            for moments in islice(self._moves(best.verdict.sound), _FAILURES):
                best = self.challenge(best, "split and merge", self._model.maximize(moments))
                if best is not before:
                    break
            else:
                break
        return best

    def _confirm(self, leader: Entry) -> Mixture:
        """Run the leader on, in case it was only creeping towards a spike; if so, turn to the next."""
        best = None
        others = _distinct([entry for entry in self._finishers if entry is not leader])
        for entry in islice(chain([leader], others), _CONFIRMATIONS):
            if best is not None and not entry.verdict.beats(best[1], _TOLERANCE):
                break
            climb = Climb(self._final.data, self._model, entry.climb.mixture)
            verdict = judge(pursue(climb, near_the_top(_CONFIRMED_GAIN), _MOST_STEPS))
            if best is None or verdict.beats(best[1], _TOLERANCE):
                best = climb.mixture, verdict
        assert best is not None
        return best[0]

    def _moves(self, mixture: Mixture) -> Iterator[Moments]:
        sample, model = self._scout, self._model
        merges = moves.cheap_merges(sample, model, mixture)
        for way in cycle(moves.WAYS):
            splits = moves.try_splits(sample, model, mixture, way, self._space.scales, self._random)
            yield from islice(moves.best_first(mixture, merges, splits), _MOVES_EACH)

    def _climb(
        self, kind: str, sample: Sample, start: Mixture, max_steps: int, rival: Verdict | None = None
    ) -> Entry:
        self._report(None, f"run {len(self.record) + 1}: {kind}")
        entry = attempt(kind, Climb(sample.data, self._model, start), max_steps, rival)
        self.record.append(entry.climb.rest().summary(kind, bool(entry.verdict.collapsed)))
        return entry


def _distinct(entries: list[Entry]) -> Iterator[Entry]:
    """Yield one entry for each optimum, the best first. Of equals, the earliest, so rounding has no say."""
    while entries:
        top = max((entry.verdict for entry in entries), key=lambda verdict: verdict.rank)
        yield next(entry for entry in entries if not top.beats(entry.verdict, 3 * _TOLERANCE))
        entries = [entry for entry in entries if top.beats(entry.verdict, 3 * _TOLERANCE)]
