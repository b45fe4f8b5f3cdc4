"""The float32 tiles that a small dense table keeps of all its rows. See `dense`."""

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.kmeans.screen import LANES, gather
from mixmargin.backends.cpu.simd import aligned_empty, compiled_with

NO_TILES = np.empty((0, LANES), np.float32)
#: The tiles of a larger table would leave the caches, and count beside its own memory.
MOST_CELLS = 1 << 22


class KeptTiles:
    """Empty until a sweep finds them worth their making, and then shared by all later ones."""

    def __init__(self) -> None:
        self.tiles: Floats = NO_TILES
        self.is_filled = False

    def fill(self, X: Floats, origin: Floats, scale: float) -> None:
        """Hold the rows less `origin` and times `scale`, d rows of `tiles` to a tile."""
        self.origin, self.scale = origin.copy(), scale
        self.tiles = aligned_empty(-(-len(X) // LANES) * X.shape[1] * LANES, NO_TILES.dtype).reshape(
            -1, LANES
        )
        _fill(X, self.origin, scale, np.zeros(2 * LANES, np.intp), self.tiles)
        self.is_filled = True


@compiled_with("screen")
def _fill(X: Floats, origin: Floats, scale: float, rows: Integers, tiles: Floats) -> None:
    for start in range(0, len(X), LANES):
        for lane in range(LANES):
            rows[lane] = start + lane if start + lane < len(X) else start
        gather(X, rows, origin, scale, LANES, tiles[start // LANES * X.shape[1] :])
