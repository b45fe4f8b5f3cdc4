"""The table of a model search: one row for each covariance type and number of components."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.moments import Gaussians
from mixmargin.mixture.criteria import count_parameters, information_criteria
from mixmargin.mixture.entries import Entry
from mixmargin.mixture.floor import Floor
from mixmargin.mixture.ladder import Ladder
from mixmargin.mixture.selection import Silhouette, elbow_heights, folds
from mixmargin.mixture.structures import Structure
from mixmargin.mixture.workspace import Workspace

#: Each criterion, and the sign that makes lower better.
CRITERIA = {"bic": 1, "aic": 1, "icl": 1, "heldout": -1, "silhouette": -1, "elbow": -1}


class Candidates:
    """Fits candidates on request, and scores them."""

    def __init__(
        self,
        space: Workspace,
        kinds: Sequence[str],
        floor: Floor,
        criterion: str,
        random: np.random.Generator,
    ) -> None:
        self._space, self._kinds, self._criterion = space, kinds, criterion
        structures, seed = list(dict.fromkeys(map(Structure.named, kinds))), int(random.integers(2**31))
        self._ladder = Ladder(space, structures, floor, seed)
        pairs = folds(space, random) if criterion == "heldout" else []
        self._folds = [(Ladder(training, structures, floor, seed), held_out) for training, held_out in pairs]
        self._silhouette = Silhouette(space) if criterion == "silhouette" else None
        self._rows: dict[tuple[str, int], dict[str, Any]] = {}

    def add(self, K: int, kinds: Sequence[str]) -> None:
        """Fit and score these covariance types with K components."""
        for ladder in (self._ladder, *(ladder for ladder, _ in self._folds)):
            ladder.add_rung(K, list(dict.fromkeys(map(Structure.named, kinds))))
        for kind in kinds:
            self._record(kind, K)
            size = K - 1
            while (kind, size) in self._rows and self._ladder.descend(Structure.named(kind), size):
                self._record(kind, size)
                size -= 1

    def refine(self, kind: str, K: int) -> None:
        """Search harder for one candidate."""
        self._ladder.refine(Structure.named(kind), K)
        self._record(kind, K)

    def fit_of(self, kind: str, K: int) -> Entry:
        """Return a candidate's fit."""
        return self._ladder.fits[Structure.named(kind), K]

    def describe(self, kind: str, K: int, gaussians: Gaussians) -> dict[str, Any]:
        """Return a candidate's size and criteria."""
        data, structure = self._space.data, Structure.named(kind)
        size, (total, log_confidence) = count_parameters(structure, K, data.n_columns), data.totals(gaussians)
        row = {"covariance_type": kind, "n_components": K, "log_likelihood": total, "n_parameters": size}
        row |= information_criteria(total, log_confidence, data.total_weight, size)
        if self._folds:
            fits = [(ladder.fits[structure, K].climb.mixture.gaussians, rows) for ladder, rows in self._folds]
            held_out = sum(rows.totals(fitted)[0] for fitted, rows in fits)
            row["heldout"] = held_out / sum(rows.total_weight for _, rows in fits)
        if self._silhouette:
            row["silhouette"] = self._silhouette.of(gaussians)
        return row

    def table(self) -> dict[str, Any]:
        """Return the columns. Rank 1 is the best, and collapsed fits come after all sound ones."""
        rows = list(self._rows.values())
        table = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        if self._criterion == "elbow":
            table["elbow"] = self._elbows(table)
        losses = CRITERIA[self._criterion] * table[self._criterion]
        keys = [table["n_parameters"], table["bic"].round(6), np.nan_to_num(losses, nan=np.inf).round(6)]
        if self._criterion == "elbow":  # An elbow compares sizes only, so BIC chooses among the types.
            keys.append(
                np.array([table["bic"][_sound_rows(table, k)].min() for k in table["covariance_type"]])
            )
        table["rank"] = np.lexsort([*keys, table["collapsed"]]).argsort() + 1
        return table

    def best(self) -> tuple[str, int]:
        """Return the best candidate's covariance type and number of components."""
        return list(self._rows)[self.table()["rank"].argmin()]

    def promises(self, K: int, kinds: Sequence[str]) -> bool:
        """Tell whether a rough fit of the simplest type, at a size far ahead, has the best BIC so far."""
        data = self._space.data
        counts = {kind: count_parameters(Structure.named(kind), K, data.n_columns) for kind in kinds}
        kind = min(counts, key=counts.__getitem__)
        if self._criterion == "elbow" or counts[kind] > data.n_rows:
            return False
        _, climb, verdict = self._ladder.glance(Structure.named(kind), K)
        totals = data.totals(climb.mixture.gaussians)
        bic = information_criteria(*totals, data.total_weight, counts[kind])["bic"]
        return not verdict.collapsed and all(
            row["collapsed"] or bic < row["bic"] for row in self._rows.values()
        )

    def still_sound(self, sizes: Sequence[int]) -> list[str]:
        """Return the covariance types that have a fit without collapse at one of these sizes."""
        sound = {kind for (kind, K), row in self._rows.items() if K in sizes and not row["collapsed"]}
        return [kind for kind in self._kinds if kind in sound]

    def _record(self, kind: str, K: int) -> None:
        _, climb, verdict = self.fit_of(kind, K)
        state = {"converged": climb.converged, "collapsed": bool(verdict.collapsed)}
        self._rows[kind, K] = self.describe(kind, K, climb.mixture.gaussians) | state

    def _elbows(self, table: dict[str, Any]) -> Floats:
        heights = np.full(len(self._rows), np.nan)
        for kind in self._kinds:
            rows = _sound_rows(table, kind)
            heights[rows] = elbow_heights(table["n_components"][rows], table["log_likelihood"][rows])
        return heights


def _sound_rows(table: dict[str, Any], kind: str) -> Any:
    """Return a type's rows that have not collapsed, or all of them if all have."""
    rows = table["covariance_type"] == kind
    return sound if (sound := rows & ~table["collapsed"]).any() else rows
