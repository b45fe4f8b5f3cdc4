"""One pass over the rows under one mixture.

Rows go a tile at a time, and a tile's size has a fixed limit, so no n x K array exists. One kernel fills
the tile with log densities, the next turns them into shares, and the last sums the moments.
"""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from mixmargin.arrays import Floats
from mixmargin.backends.cpu.threads import spans
from mixmargin.backends.cuda.card import download_later
from mixmargin.backends.cuda.feed import Feed, Rows
from mixmargin.backends.cuda.mixture import densities, gaps, shares
from mixmargin.backends.cuda.mixture.expansion import Expansion
from mixmargin.backends.cuda.screen import Screen
from mixmargin.backends.cuda.sums import NARROW, Groups, add_groups, blank_sums
from mixmargin.backends.moments import Gaussians

#: The most cells in a tile. Smaller tiles would leave the card waiting for the host's launches.
TILE_CELLS = 1 << 26
#: The most cells in each of the arrays for a batch of rows with gaps.
_BATCH_CELLS = 1 << 24
#: From so many components and columns on, diagonal Gaussians repay the tensor cores...
_MANY, _WIDE = 8, 12
#: ...and from so many multiply-adds in a block, a screen, if of a probe's rows it settles this share.
WORTH_SCREENING, _PROBE_ROWS, _LEAST_SURE = 1 << 32, 4096, 0.3


class Step:
    """The E step, and the scores of rows. `screen` is kept from step to step."""

    def __init__(self, feed: Feed, gaussians: Gaussians, has_gaps: bool, screen: Screen) -> None:
        self._feed, self._has_gaps, self._screen = feed, has_gaps, screen
        self._parameters = [feed.card.upload(values).double() for values in gaussians]
        self._K, d = gaussians.means.shape
        self._is_diagonal = gaussians.whiteners.ndim == 2
        self._is_broad = self._is_diagonal and self._K >= _MANY and d >= _WIDE
        self._tile_rows = shares.GRAIN * max(1, TILE_CELLS // (self._K * shares.GRAIN))

    def moments(self, *, full: bool) -> tuple[Floats, float, float]:
        """Return the sums of `blank_sums` about the means, the log-likelihood and the entropy."""
        sums, totals, expanded = self._sum(full, may_expand=not full)
        if expanded is not None and self._expansion and not self._expansion.merge(expanded, sums):
            sums, totals, _ = self._sum(full, may_expand=False)
        arrival = download_later(sums)
        likelihood, entropy = totals.tolist()
        return arrival(), likelihood, entropy

    def scores(self, *, responsibilities: bool) -> Iterator[tuple[slice | Tensor, Rows, tuple[Tensor, ...]]]:
        """Yield the places of some rows, the rows, and their `Scores`, until every row has had its turn."""
        for span, block in self._feed.blocks(self._tile_rows):
            for places, rows, completion in self._parts(block):
                tile, n = self._fill(rows, completion), len(rows.X)
                scores = shares.score(tile, n, responsibilities=responsibilities)
                yield span if places is None else span.start + places, rows, (*scores, tile[:, :n].T)

    def impute(self, out: Tensor) -> None:
        """Fill `out` with the rows, each missing cell replaced by its conditional mean."""
        for span, block in self._feed.blocks():
            filled = block.X.clone()
            for places, rows, completion in self._parts(block):
                if completion:
                    tile, n = self._fill(rows, completion), len(rows.X)
                    shares.score(tile, n, responsibilities=True)
                    filled[places] = completion.imputed(tile[:, :n])
            out[span] = filled

    def _sum(self, full: bool, *, may_expand: bool) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return the sums about the means, the two totals, and any sums about the expansion's origin."""
        means = self._parameters[1]
        sums, totals, expanded = blank_sums(means, full=full), means.new_zeros(2), None
        for _, block in self._feed.blocks():
            for _, part, completion in self._parts(block):
                if completion:
                    tile = self._fill(part, completion)
                    totals += shares.weigh(tile, part.weights, len(part.X))
                    completion.add(tile[:, : len(part.X)], sums)
                    continue
                for rows in self._unsure_tiles(part, sums, totals):
                    if may_expand and self._expansion:
                        expanded = torch.zeros_like(sums) if expanded is None else expanded
                        tile = self._fill(rows)
                        totals += shares.weigh(tile, rows.weights, len(rows.X))
                        self._expansion.add(rows.X, tile, expanded)
                    else:
                        self._add_tile(rows, sums, totals)
        return sums, totals, expanded

    def _unsure_tiles(self, rows: Rows, sums: Tensor, totals: Tensor) -> Iterator[Rows]:
        """Add the complete rows that a screen settles, if one pays, and yield the others a tile at a time."""
        unsure = self._add_sure_rows(rows, sums, totals) if self._repays_screen(rows.X) else None
        for span in spans(len(rows.X if unsure is None else unsure), self._feed.afford(self._tile_rows)):
            yield rows.take(span if unsure is None else unsure[span])

    def _add_tile(self, rows: Rows, sums: Tensor, totals: Tensor) -> None:
        """Add complete rows. Unless they are narrow, a component visits only those it has a share in."""
        tile = self._fill(rows)
        marks = torch.empty_like(tile, dtype=torch.bool) if rows.X.shape[1] > NARROW else None
        totals += shares.weigh(tile, rows.weights, len(rows.X), marks)
        add_groups(rows.X, Groups.by_share(tile, marks), self._parameters[1], sums)

    def _repays_screen(self, X: Tensor) -> bool:
        if not self._is_broad or X.numel() * self._K < WORTH_SCREENING:
            return False
        log_peaks, means, whiteners = self._parameters
        self._screen.aim(means, whiteners, log_peaks)
        labels = self._screen.label(X[:: len(X) // _PROBE_ROWS + 1].contiguous(), shares.CUTOFF)
        return int((labels < self._K).sum()) > _LEAST_SURE * len(labels)

    def _add_sure_rows(self, rows: Rows, sums: Tensor, totals: Tensor) -> Tensor:
        """Add the rows that surely belong to one component alone, and return the numbers of the others."""
        log_peaks, means, whiteners = self._parameters
        groups = Groups.by_label(self._screen.label(rows.X, shares.CUTOFF), rows.weights, self._K)
        sure = torch.zeros_like(sums)
        add_groups(rows.X, groups, means, sure)
        # Such rows need no densities: the sum of their logarithms follows from the moments.
        squares = sure[:, 2:].diagonal(0, 1, 2) if sure.shape[1] > 3 else sure[:, 2]
        totals[0] += sure[:, 0, 0] @ log_peaks - 0.5 * (squares * whiteners * whiteners).sum()
        sums += sure
        _ = self._expansion  # Set up while the card is busy, before the count below is waited for.
        assert groups.entries is not None
        return groups.entries[int(groups.ends[-1]) :]

    def _parts(self, block: Rows) -> Iterator[tuple[Tensor | None, Rows, gaps.Completion | None]]:
        """Yield the complete rows and then batches of the others, with their numbers unless they are all."""
        if not self._has_gaps:
            yield None, block, None
            return
        complete, batches = gaps.batches(
            block.X, self._feed.afford(_BATCH_CELLS) // self._K, diagonal=self._is_diagonal
        )
        if len(complete):
            yield complete, block.take(complete), None
        for batch in batches:
            rows = block.take(batch)
            yield batch, rows, gaps.Completion(rows.X, *self._parameters)

    def _fill(self, rows: Rows, completion: gaps.Completion | None = None) -> Tensor:
        tile = shares.blank_tile(rows.X, self._K)
        if completion:
            tile[:, : len(rows.X)] = completion.logs
        else:
            self._densities.fill(rows.X, tile)
        return tile

    @cached_property
    def _expansion(self) -> Expansion | None:
        # Without tensor cores for them, its products spill up to 14 kB a thread.
        if not (self._is_broad and self._feed.card.has_double_cores):
            return None
        expansion = Expansion(*self._parameters)
        return expansion if expansion.is_precise() else None

    @cached_property
    def _densities(self) -> Expansion | densities.Differences | densities.Products | densities.HeldProducts:
        return self._expansion or densities.choose(*self._parameters)
