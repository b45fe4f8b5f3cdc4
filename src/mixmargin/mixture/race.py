"""The automatic start: race several starts on a sample, then split and merge the winner's components."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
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
from mixmargin.mixture.stopping import near_the_top, recent_gain, remaining_gain
from mixmargin.mixture.workspace import Sample, Workspace
from mixmargin.progress import Report, silent

#: Starts run on this many rows, or this many for each row that a component needs to be defined.
_HEAT_ROWS, _HEAT_ROWS_EACH = 1000, 20
_SCOUT_ROWS = 2000
#: The best of them, and all moves, run on this many rows, or this many times the heats' rows.
_FINAL_ROWS, _FINAL_TIMES = 20_000, 4
#: The search is thorough where steps are cheap, or where many columns make for many optima.
_FEW_ROWS, _MANY_COLUMNS = 3000, 6
#: Starts, those of them that go on to the final, and ways of splitting: if not thorough, and if so.
_STARTS, _FINALISTS, _WAYS = (4, 8), (2, 3), (3, 4)
#: Rounds of the whole search, while it ends in a collapse that some start avoided.
_RETRIES = 3
#: Below this entropy of the responsibilities per row, the groups are plain to see.
_CLEAR = 0.05
_HEAT_STEPS, _MOST_STEPS = 12, 200
#: Log-likelihoods per row that differ by less than this are taken for the same optimum.
_TOLERANCE = 3e-4
#: A run is given up when this many times its recent gain would still leave it behind.
_HOPE, _LEAST_STEPS = 6, 5
#: Moves tried for each way of splitting.
_MOVES_EACH = 2
_MOST_ROUNDS = 40
_WIDE, _ROWS_PER_COLUMN = 16, 10
#: A spike with more than this share of the rows is a feature of the data.
_SLIGHT = 0.05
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
        self._thorough = space.data.n_rows <= _FEW_ROWS or space.data.n_columns >= _MANY_COLUMNS
        self._finishers: list[Entry] = []
        #: Every run so far.
        self.record: list[Start] = []

    def run(self) -> Mixture:
        """Return the best mixture found."""
        starts = automatic_starts(self._space, self._heat, self._K, self._random, self._model.structure)
        best = None
        for _ in range(_RETRIES if self._thorough else 1):
            heats = self._run_heats(starts)
            if self._is_futile(heats[0]):
                return heats[0].climb.mixture
            leader = None
            for entry in islice(_distinct(heats), _FINALISTS[self._thorough]):
                leader = self.challenge(leader, entry.kind, entry.climb.mixture)
            assert leader is not None
            leader = self._confirm(self.improve(leader), self._finishers)
            best = leader if best is None or leader.verdict.beats(best.verdict, _TOLERANCE) else best
            if not best.verdict.collapsed or all(entry.verdict.collapsed for entry in heats):
                break  # Sound, or the data force the collapse.
            self._finishers.clear()
        assert best is not None
        return self._replace_spikes(best) if best.verdict.collapsed else best.climb.mixture

    def _replace_spikes(self, best: Entry) -> Mixture:
        """Where every run left a slight spike inside a group, fit the rest and make the spares copies.

        The data then hold fewer than K groups, and two equal components are a sound way to say so.
        """
        mixture, spikes = best.climb.mixture, list(best.verdict.collapsed)
        if len(spikes) == self._K or mixture.weights[spikes].max() > _SLIGHT:
            return mixture
        rest = self._model.maximize(
            self._model.summarise(mixture).take(np.delete(np.arange(self._K), spikes))
        )
        entry = self._confirm(self._climb("without spikes", self._final, rest, _MOST_STEPS), [])
        if entry.verdict.collapsed or entry.verdict.merit < best.verdict.merit:
            return mixture
        moments = self._model.summarise(entry.climb.mixture)
        copied = np.resize(np.argsort(-moments.counts), self._K)
        moments = moments.take(copied)
        return self._model.maximize(moments._replace(counts=moments.counts / np.bincount(copied)[copied]))

    def _run_heats(self, starts: Iterator[tuple[str, Moments]]) -> list[Entry]:
        # Two components leave no room for moves, so starts must do all the searching.
        most, heats = _STARTS[self._thorough] * (2 if self._K == 2 else 1), []
        for kind, moments in islice(starts, most):
            heats.append(self._climb(kind, self._heat, self._model.maximize(moments), _HEAT_STEPS))
            if _are_conclusive(heats) or self._is_futile(heats[0]):
                break
            if len(heats) == _STARTS[False] and all(map(_is_mostly_collapsed, heats)):
                self._thorough = False  # Columns are constant within groups; steps on the floor are dear.
                break
        return heats

    def _is_futile(self, first: Entry) -> bool:
        """Tell whether wide covariances collapse for want of rows. Likelihoods then compare only overfit."""
        n, d = self._space.data.n_rows, self._space.data.n_columns
        wide = self._model.full and d >= _WIDE and n < _ROWS_PER_COLUMN * self._K * d
        return wide and _is_mostly_collapsed(first)

    def challenge(self, best: Entry | None, kind: str, start: Mixture) -> Entry:
        """Run a start against the best so far, and return the winner."""
        # A collapsing run soars past any target, so against a collapsed rival it gets only a few steps.
        steps = _HEAT_STEPS if best and best.verdict.collapsed else _MOST_STEPS
        entry = self._climb(kind, self._final, start, steps, best and best.verdict)
        self._finishers.append(entry)
        return entry if best is None or entry.verdict.beats(best.verdict, _TOLERANCE) else best

    def improve(self, best: Entry) -> Entry:
        """Split and merge until several moves in a row have failed."""
        for _ in range(_MOST_ROUNDS if self._K > 2 else 0):
            before = best
            for moments in self._moves(best.verdict.sound):
                best = self.challenge(best, "split and merge", self._model.maximize(moments))
                if best is not before:
                    break
            else:
                break
        return best

    def _confirm(self, leader: Entry, rivals: list[Entry]) -> Entry:
        """Run the leader on, in case it was only creeping towards a spike; if so, turn to the next."""
        if self._final.data.n_rows > _FEW_ROWS or remaining_gain(leader.climb.history) == 0:
            return leader
        best = None
        others = _distinct([entry for entry in rivals if entry is not leader])
        for entry in islice(chain([leader], others), _CONFIRMATIONS):
            if best is not None and not entry.verdict.beats(best.verdict, _TOLERANCE):
                break
            climb = Climb(self._final.data, self._model, entry.climb.mixture)
            verdict = judge(pursue(climb, near_the_top(_CONFIRMED_GAIN), _MOST_STEPS).rest())
            if best is None or verdict.beats(best.verdict, _TOLERANCE):
                best = Entry(entry.kind, climb, verdict)
        return best or leader

    def _moves(self, mixture: Mixture) -> Iterator[Moments]:
        sample, model = self._scout, self._model
        merges = moves.cheap_merges(sample, model, mixture)
        for way in moves.WAYS[: _WAYS[self._thorough]]:
            splits = moves.try_splits(sample, model, mixture, way, self._space.scales, self._random)
            promising = list(islice(moves.best_first(mixture, merges, splits), _MOVES_EACH))
            if not promising:
                return
            yield from promising

    def _climb(
        self, kind: str, sample: Sample, start: Mixture, max_steps: int, rival: Verdict | None = None
    ) -> Entry:
        self._report(None, f"run {len(self.record) + 1}: {kind}")
        entry = attempt(kind, Climb(sample.data, self._model, start), max_steps, rival)
        self.record.append(entry.climb.rest().summary(kind, bool(entry.verdict.collapsed)))
        return entry


def _is_mostly_collapsed(entry: Entry) -> bool:
    return 2 * len(entry.verdict.collapsed) > len(entry.climb.mixture.weights)


def _are_conclusive(heats: list[Entry]) -> bool:
    """Tell whether two starts have found the same clear groups, and none anything better."""
    best = next(_distinct(heats))
    clear = best.climb.step.moments.entropy < _CLEAR * best.climb.data.total_weight
    agreeing = sum(not best.verdict.beats(entry.verdict, _TOLERANCE) for entry in heats)
    return clear and agreeing >= 2 and not best.verdict.collapsed


def _distinct(entries: list[Entry]) -> Iterator[Entry]:
    """Yield one entry for each optimum, the best first. Of equals, the earliest, so rounding has no say."""
    while entries:
        top = max((entry.verdict for entry in entries), key=lambda verdict: verdict.rank)
        yield next(entry for entry in entries if not top.beats(entry.verdict, 3 * _TOLERANCE))
        entries = [entry for entry in entries if top.beats(entry.verdict, 3 * _TOLERANCE)]
