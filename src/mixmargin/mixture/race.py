"""The automatic start: race several starts on a sample, then split and merge the winner's components."""

from collections.abc import Iterator
from itertools import chain, islice, tee
from typing import NamedTuple

import numpy as np

from mixmargin.backends.ascent import may_reach, remaining_gain
from mixmargin.backends.moments import Moments
from mixmargin.mixture import moves
from mixmargin.mixture.climb import Climb
from mixmargin.mixture.collapse import Verdict, judge, pursue
from mixmargin.mixture.diagnostics import Start
from mixmargin.mixture.entries import (
    TOLERANCE,
    Entry,
    attempt,
    distinct,
    sample_sizes,
)
from mixmargin.mixture.likelihood import MaximumLikelihood
from mixmargin.mixture.parameters import Mixture, join
from mixmargin.mixture.starts import automatic_starts
from mixmargin.mixture.stopping import REMAINING_GAIN, near_the_top
from mixmargin.mixture.workspace import Sample, Workspace
from mixmargin.progress import Report, silent


class _Effort(NamedTuple):
    starts: int
    #: The starts that go on from the heats to the final.
    finalists: int
    #: The ways of splitting that must fail in a row, and the moves tried for each.
    ways: int
    moves: int
    #: Repeats of the whole search, while it ends in a collapse that some start avoided.
    rounds: int
    #: Below this entropy of the responsibilities per row, the groups are plain to see.
    clear: float


_QUICK, _THOROUGH = _Effort(4, 2, 3, 2, 1, 0.05), _Effort(8, 3, 4, 3, 3, 0.02)
#: The search is thorough where steps are cheap, or where many columns make for many optima.
_FEW_ROWS, _MANY_COLUMNS = 3000, 6
#: Full covariances of this many columns want this many rows per column and component.
_WIDE, _ROWS_PER_COLUMN = 16, 10
_HEAT_STEPS, _MOST_STEPS = 12, 200
_MOST_MOVES = 40
#: A move is tried if its merge costs at most this many times what its split gains: as a rule, and where
#: the groups are so plain that EM can win back little.
_ODDS, _PLAIN_ODDS = 8.0, 2.0
#: Moves are screened on a sample this many times smaller than the final's. The leader gets a few steps
#: there, and a move may trail it by the sampling error.
_WORTH_SCREENING, _BAR_STEPS, _SAMPLING_ERROR = 3, 4, 5e-3
_MOST_CONFIRMED = 4
#: A spike with more than this share of the rows is a feature of the data.
_SLIGHT = 0.05


class Race:
    """The search for the best mixture of one structure and one size."""

    def __init__(
        self, space: Workspace, model: MaximumLikelihood, K: int, random: np.random.Generator,
        report: Report = silent,
    ) -> None:  # fmt: skip
        self._space, self._K, self._random, self._report = space, K, random, report
        self._model, self._floor = model.for_search(), model.floor
        n, d = space.data.n_rows, space.data.n_columns
        self._heat, self._scout, self._final = map(space.sample, sample_sizes(K, d, model.full))
        self._effort = _THOROUGH if n <= _FEW_ROWS or d >= _MANY_COLUMNS else _QUICK
        self._short_of_rows = model.full and d >= _WIDE and n < _ROWS_PER_COLUMN * K * d
        self._odds = _ODDS
        self._finishers: list[Entry] = []
        #: Every run so far.
        self.record: list[Start] = []

    def run(self) -> Mixture:
        """Return the best mixture found."""
        starts = automatic_starts(
            self._space,
            self._heat,
            self._K,
            self._random,
            full=self._model.full,
            follows_units=self._model.structure.follows_units,
        )
        best = None
        starts, again = tee(starts)
        for _ in range(self._effort.rounds):
            heats, leader = self._run_heats(starts), None
            if self._is_futile(heats):
                return best.climb.mixture if best else self._settle_coarsely(islice(again, len(heats)))
            self._finishers.clear()
            for entry in islice(distinct(heats), self._effort.finalists):
                if self._heat is self._final and entry.climb.converged:
                    self._finishers.append(entry)
                    leader = entry.or_better(leader)
                else:
                    leader = self.challenge(leader, entry.kind, entry.climb.mixture)
            assert leader is not None
            best = self._confirm(self.improve(leader), self._finishers).or_better(best)
            if not best.verdict.collapsed or all(entry.verdict.collapsed for entry in heats):
                break  # Sound, or the data force the collapse.
        assert best is not None
        return self._replace_spikes(best) if best.verdict.collapsed else best.climb.mixture

    def challenge(self, best: Entry | None, kind: str, start: Mixture) -> Entry:
        """Run a start against the best so far, and return the winner."""
        # A collapsing run soars past any target, so against a collapsed rival it gets only a few steps.
        steps = _HEAT_STEPS if best and best.verdict.collapsed else _MOST_STEPS
        self._finishers.append(self._climb(kind, self._final, start, steps, best and best.verdict))
        return self._finishers[-1].or_better(best)

    def improve(self, best: Entry) -> Entry:
        """Split and merge until no promising move helps."""
        for _ in range(_MOST_MOVES):
            tried = (self.challenge(best, "split and merge", start) for start in self._screened_moves(best))
            winner = next((entry for entry in tried if entry is not best), None)
            if winner is None:
                break
            best = winner
        return best

    def _run_heats(self, starts: Iterator[tuple[str, Moments]]) -> list[Entry]:
        # Two components leave no room for moves, so starts must do all the searching.
        most = self._effort.starts * (2 if self._K == 2 else 1)
        heats: list[Entry] = []
        origin, seen = self._space.data.column_moments()[0], []
        for kind, moments in islice(starts, most):
            # k-means often shares out the rows as it did for an earlier start, which would repeat its run.
            seen.append(sorted(((moments.means - origin) / self._space.scales).round(9).tolist()))
            if (twin := seen.index(seen[-1])) < len(heats):
                heats.append(heats[twin])
            else:
                heats.append(self._climb(kind, self._heat, self._model.maximize(moments), _HEAT_STEPS))
            if _are_conclusive(heats, self._effort.clear) or self._is_futile(heats):
                break
            if len(heats) == _QUICK.starts and all(entry.is_mostly_collapsed for entry in heats):
                self._effort = _QUICK  # Columns are constant within groups, and steps on the floor are dear.
                break
        if _are_conclusive(heats, self._effort.clear):
            self._odds = _PLAIN_ODDS
            return [next(distinct(heats))]
        if self._space.data.n_rows <= _FEW_ROWS and self._effort is _THOROUGH:
            self._odds = np.inf  # Steps are cheap here, and the ranking of moves is a poor guide.
        return heats

    def _is_futile(self, heats: list[Entry]) -> bool:
        """Tell whether a wide table makes every fit collapse. Likelihoods then only count flat directions."""
        enough = self._short_of_rows or (self._space.data.n_columns >= _WIDE and len(heats) >= _QUICK.starts)
        return enough and all(entry.is_mostly_collapsed for entry in heats)

    def _settle_coarsely(self, starts: Iterator[tuple[str, Moments]]) -> Mixture:
        """Race with no variance below that of rounding, so that a column of zeros draws no rows."""
        model = MaximumLikelihood(self._model.structure, self._floor.coarse(self._final.X))
        best = None
        for kind, start in starts:
            self._report(None, f"run {len(self.record) + 1}: {kind}, coarse")
            climb = Climb(self._final.data, model, model.maximize(start))
            climb.run(near_the_top(TOLERANCE, best.height if best else -np.inf), _MOST_STEPS).rest()
            self.record.append(climb.summary(f"{kind}, coarse", False))
            if best is None or climb.height > best.height + TOLERANCE:
                best = climb
        assert best is not None
        return best.mixture

    def _moves(self, mixture: Mixture) -> Iterator[Mixture]:
        sample, model, units = self._scout, self._model, self._space.signs * self._space.scales
        merges = None
        if self._K > 2:
            # Three components allow three moves. If all will be tried, there is nothing to rank.
            ranked = self._effort.moves < self._K or self._odds < np.inf
            merges = moves.cheap_merges(sample, model, mixture) if ranked else None
            for way in moves.ways_for(self._K)[: self._effort.ways]:
                splits = moves.try_splits(sample, model, mixture, way, units, self._random, ranked=ranked)
                ranking = moves.best_first(
                    mixture, moves.all_pairs(self._K) if merges is None else merges, splits, self._odds
                )
                promising = list(islice(ranking, self._effort.moves))
                if not promising:
                    break
                yield from map(model.maximize, promising)
        if strays := moves.strays(sample, mixture):
            newcomer, loss = strays
            merges = moves.cheap_merges(sample, model, mixture) if merges is None else merges
            if merged := moves.make_room(mixture, merges, _ODDS * loss):
                yield model.maximize(join(merged, newcomer))

    def _screened_moves(self, best: Entry) -> Iterator[Mixture]:
        """Yield the moves from a fit, less those that clearly lose on a much smaller sample."""
        starts, bar = self._moves(best.verdict.sound), None
        if self._final.data.n_rows < _WORTH_SCREENING * self._scout.data.n_rows or best.verdict.collapsed:
            yield from starts
            return
        for start in starts:
            if bar is None:
                held = attempt(
                    "", Climb(self._scout.data, self._model, best.climb.mixture), _BAR_STEPS
                ).verdict
                bar = held._replace(merit=held.merit - _SAMPLING_ERROR)
            climb = self._climb("split and merge", self._scout, start, _HEAT_STEPS, bar).climb
            if may_reach(climb.history, bar.merit):
                yield climb.mixture

    def _confirm(self, leader: Entry, rivals: list[Entry]) -> Entry:
        """Run the leader on, in case it was only creeping towards a spike; if so, turn to the next."""
        if self._final.data.n_rows > _FEW_ROWS or remaining_gain(leader.climb.history) == 0:
            return leader
        best = None
        others = distinct([entry for entry in rivals if entry is not leader])
        for entry in islice(chain([leader], others), _MOST_CONFIRMED):
            if entry.or_better(best) is best:
                break
            climb = Climb(self._final.data, self._model, entry.climb.mixture)
            verdict = judge(pursue(climb, near_the_top(REMAINING_GAIN / 10), _MOST_STEPS).rest())
            best = Entry(entry.kind, climb, verdict).or_better(best)
        return best or leader

    def _replace_spikes(self, best: Entry) -> Mixture:
        """Where every run left a slight spike inside a group, fit the rest and make the spares copies.

        The data then hold fewer than K groups, and two equal components are a sound way to say so.
        """
        model, mixture, spikes = self._model, best.climb.mixture, list(best.verdict.collapsed)
        if len(spikes) == self._K or mixture.weights[spikes].max() > _SLIGHT:
            return mixture
        rest = model.maximize(model.summarise(mixture).take(np.delete(np.arange(self._K), spikes)))
        entry = self._confirm(self._climb("without spikes", self._final, rest, _MOST_STEPS), [])
        if entry.verdict.collapsed or entry.verdict.merit < best.verdict.merit:
            return mixture
        copied = np.resize(np.argsort(-entry.climb.mixture.weights), self._K)
        moments = model.summarise(entry.climb.mixture).take(copied)
        return model.maximize(moments._replace(counts=moments.counts / np.bincount(copied)[copied]))

    def _climb(
        self, kind: str, sample: Sample, start: Mixture, max_steps: int, rival: Verdict | None = None
    ) -> Entry:
        self._report(None, f"run {len(self.record) + 1}: {kind}")
        entry = attempt(kind, Climb(sample.data, self._model, start), max_steps, rival)
        self.record.append(entry.climb.rest().summary(kind, bool(entry.verdict.collapsed)))
        return entry


def _are_conclusive(heats: list[Entry], most_entropy: float) -> bool:
    """Tell whether two starts have found the same clear groups, and none anything better."""
    best = next(distinct(heats))
    clear = best.climb.step.moments.entropy < most_entropy * best.climb.data.total_weight
    agreeing = sum(not best.verdict.beats(entry.verdict, TOLERANCE) for entry in heats)
    return clear and agreeing >= 2 and not best.verdict.collapsed
