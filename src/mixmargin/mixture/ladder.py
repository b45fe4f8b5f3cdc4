"""Mixtures of many sizes and structures, each started from those next to it.

A rung holds one fit per structure. Each tries its own fit from the rung below with a component split,
k-means starts that all of them share, and then the fits of the structures that differ from it least.
The rung below then tries the new fit with a pair merged.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from mixmargin.backends.moments import Moments, diagonals
from mixmargin.mixture import moves
from mixmargin.mixture.climb import Climb
from mixmargin.mixture.collapse import judge, pursue
from mixmargin.mixture.entries import Entry, attempt, sample_sizes
from mixmargin.mixture.floor import Floor
from mixmargin.mixture.launch import direct_start
from mixmargin.mixture.likelihood import MaximumLikelihood
from mixmargin.mixture.parameters import Mixture, join
from mixmargin.mixture.race import Race
from mixmargin.mixture.starts import automatic_starts, temper
from mixmargin.mixture.stopping import REMAINING_GAIN, near_the_top
from mixmargin.mixture.structures import Structure
from mixmargin.mixture.workspace import Sample, Workspace

_SHARED_STARTS = 2
#: After this many rungs on which most components collapsed, a structure is fitted without a search.
_LOST_RUNGS = 2
#: Steps that show which start is the most promising, and steps for that one before fits are exchanged.
_LOOK_STEPS, _HEAT_STEPS = 3, 10
_MOST_STEPS = 1000
#: Each further component gains less, as a rule. If one gains more than this part of what the one before
#: it did, the fit between them may be poor.
_SUSPECT = 0.6
#: The structures whose fits each one tries.
_NEIGHBOURS = 3
#: A candidate is finished to this much log-likelihood per row for each row, within limits. Large
#: data thus leave more to the winner's last polish, where the criteria also differ by more.
_GAIN_PER_ROW, _MOST_GAIN = 2e-8, 2e-4


class Ladder:
    """Fits of several structures, at rising numbers of components."""

    def __init__(self, space: Workspace, structures: Sequence[Structure], floor: Floor, seed: int) -> None:
        self._space, self._seed = space, seed
        self._models = {structure: MaximumLikelihood(structure, floor) for structure in structures}
        self._scouts = {structure: model.for_search() for structure, model in self._models.items()}
        self._full = any(structure.full for structure in structures)
        self._tolerance = min(max(_GAIN_PER_ROW * space.data.n_rows, REMAINING_GAIN), _MOST_GAIN)
        #: The best fit on all rows, by structure and number of components.
        self.fits: dict[tuple[Structure, int], Entry] = {}

    def add_rung(self, K: int, structures: Sequence[Structure]) -> None:
        """Fit these structures with K components."""
        if (direct := direct_start(self._space, K, full=self._full)) is not None:
            starts = [self._start(structure, direct) for structure in structures]
        else:
            starts = self._heats(K, structures)
        for structure, start in zip(structures, starts, strict=True):
            self.fits[structure, K] = self._finish(structure, start)

    def glance(self, structure: Structure, K: int) -> Entry:
        """Return a rough fit from one start on a sample, at a size that the ladder has not reached."""
        sample, random = self._sample(K), np.random.default_rng([self._seed, K])
        follows = structure.follows_units
        _, start = next(
            automatic_starts(self._space, sample, K, random, full=self._full, follows_units=follows)
        )
        return attempt(
            "", Climb(sample.data, self._models[structure], self._start(structure, start)), _LOOK_STEPS
        )

    def descend(self, structure: Structure, K: int) -> bool:
        """Try the fit from the rung above with a pair merged, and tell whether that was better."""
        if (structure, K + 1) not in self.fits or not 1 < K < self._space.data.n_rows:
            return False
        if self._is_lost(structure, K + 2):
            return False
        model, fit = self._models[structure], self.fits[structure, K]
        above, below = self.fits[structure, K + 1].verdict, self.fits.get((structure, K - 1), fit).verdict
        if above.merit - fit.verdict.merit < _SUSPECT * (fit.verdict.merit - below.merit):
            return False
        mixture = above.sound
        first, second, costs = moves.cheap_merges(self._sample(K), model, mixture)
        # The last two components are, as a rule, the halves of one from this very fit.
        pair = np.where(first == K - 1, np.inf, costs.round(9)).argmin()
        start = model.maximize(moves.rearrange(mixture, (first[pair], second[pair])))
        entry = attempt("", Climb(self._space.data, model, start), _MOST_STEPS, fit.verdict)
        return entry.verdict.beats(fit.verdict, 0) and self._offer(structure, K, entry.climb.mixture)

    def refine(self, structure: Structure, K: int) -> None:
        """Split and merge a fit's components, as the search for a single mixture would."""
        if 2 < K < self._space.data.n_rows:
            race = Race(self._space, self._models[structure], K, np.random.default_rng([self._seed, K]))
            entry = race.challenge(None, "", self.fits[structure, K].climb.mixture)
            if (better := race.improve(entry)) is not entry:
                self._offer(structure, K, better.climb.mixture)

    def _offer(self, structure: Structure, K: int, start: Mixture) -> bool:
        entry = self._finish(structure, start)
        if better := entry.verdict.beats(self.fits[structure, K].verdict, 0):
            self.fits[structure, K] = entry
        return better

    def _is_lost(self, structure: Structure, K: int) -> bool:
        """Tell whether most components collapsed on the rungs below. More of them will fare no better."""
        below = [self.fits.get((structure, size)) for size in range(max(1, K - _LOST_RUNGS), K)]
        return all(entry is not None and entry.is_mostly_collapsed for entry in below)

    def _heats(self, K: int, wanted: Sequence[Structure]) -> list[Mixture]:
        """Return each structure's best start, found on a sample. One that is lost gets the first."""
        structures, sample = [one for one in wanted if not self._is_lost(one, K)], self._sample(K)
        random, shared = np.random.default_rng([self._seed, K]), {}
        for follows in sorted({structure.follows_units for structure in wanted}):
            starts = automatic_starts(self._space, sample, K, random, full=self._full, follows_units=follows)
            shared[follows] = [moments for _, moments in islice(starts, _SHARED_STARTS)]
        leaders, offers = {}, {}
        for structure in structures:
            own = [*shared[structure.follows_units], *self._grown(structure, K)]
            leaders[structure] = self._contest(structure, sample, own, None)
            moments = sample.data.expected_moments(
                leaders[structure].verdict.sound.gaussians, full=self._full
            )
            offers[structure] = temper(moments, sample.data.n_rows)
        for structure in structures:
            if borrowed := [offers[other] for other in _nearest(structure, structures)]:
                leaders[structure] = self._contest(structure, sample, borrowed, leaders[structure])
        return [
            leaders[one].climb.mixture if one in leaders else self._start(one, shared[one.follows_units][0])
            for one in wanted
        ]

    def _contest(
        self, structure: Structure, sample: Sample, starts: list[Moments], rival: Entry | None
    ) -> Entry:
        """Take a few steps from each start, and run the most promising one against the rival."""
        steps = _LOOK_STEPS if rival is None else 1  # Borrowed fits have settled already.
        climbs = (Climb(sample.data, self._scouts[structure], self._start(structure, m)) for m in starts)
        leader = max((attempt("", climb, steps) for climb in climbs), key=lambda e: e.verdict.rank)
        return attempt("", leader.climb, _HEAT_STEPS, rival and rival.verdict).or_better(rival)

    def _grown(self, structure: Structure, K: int) -> Iterator[Moments]:
        """Yield the fit from the rung below, with the best split made, or with a component for its strays."""
        if below := self.fits.get((structure, K - 1)):
            model, mixture = self._scouts[structure], below.verdict.sound
            splits = moves.try_splits(self._sample(K), model, mixture, "longest", self._space.scales, None)
            yield moves.rearrange(mixture, split=(splits, int(splits.gains.argmax())))
            if strays := moves.strays(self._sample(K), mixture):
                yield join(mixture.as_moments(), strays[0])

    def _sample(self, K: int) -> Sample:
        return self._space.sample(sample_sizes(K, self._space.data.n_columns, self._full).heat)

    def _start(self, structure: Structure, moments: Moments) -> Mixture:
        if not structure.full:
            moments = moments._replace(covariances=diagonals(moments.covariances).copy())
        return self._models[structure].maximize(moments)

    def _finish(self, structure: Structure, start: Mixture) -> Entry:
        model = self._models[structure]
        climb = Climb(self._space.data, model, model.from_search(start))
        return Entry("ladder", climb, judge(pursue(climb, near_the_top(self._tolerance), _MOST_STEPS).rest()))


def _nearest(structure: Structure, structures: Sequence[Structure]) -> list[Structure]:
    """Return the few other structures that differ from this one in the fewest letters."""
    others = [other for other in structures if other != structure]
    return sorted(others, key=structure.distance)[:_NEIGHBOURS]
