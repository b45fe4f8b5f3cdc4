"""Squared distances from dense rows to a few points, by differences in float64."""

from collections.abc import Callable

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.cpu.simd import DOUBLES, compiled, fma, item, load, splat, store

#: Rows that share each load of the points, and whose sums hide each other's latency.
_GROUP = 4


def dense_distances(X: Floats, points: Floats, out: Floats) -> Callable[[slice], None]:
    """Return the function that fills a span of the rows of `out`."""
    blocks = np.empty((-(-len(points) // DOUBLES), points.shape[1], DOUBLES))
    _transpose(points, blocks)
    return lambda span: _fill(
        X, span.start, span.stop, blocks, np.empty((_GROUP, len(blocks) * DOUBLES)), out
    )


@compiled
def _transpose(points: Floats, blocks: Floats) -> None:
    """Put one point in each lane, and pad with the last."""
    for block in range(len(blocks)):
        for j in range(points.shape[1]):
            for lane in range(DOUBLES):
                k = block * DOUBLES + lane
                blocks[block, j, lane] = item(points, (k if k < len(points) else len(points) - 1, j))


@compiled
def _fill(X: Floats, start: int, stop: int, blocks: Floats, scratch: Floats, out: Floats) -> None:
    for a in range(start, stop, _GROUP):
        # Past the end, the group repeats its first row.
        b, c, d = a + (a + 1 < stop), a + 2 * (a + 2 < stop), a + 3 * (a + 3 < stop)
        for block in range(len(blocks)):
            sum_a = sum_b = sum_c = sum_d = splat(load(blocks, 0), 0)
            for j in range(X.shape[1]):
                points = load(blocks, (block, j, 0))
                to_a, to_b = points - item(X, (a, j)), points - item(X, (b, j))
                to_c, to_d = points - item(X, (c, j)), points - item(X, (d, j))
                sum_a, sum_b = fma(to_a, to_a, sum_a), fma(to_b, to_b, sum_b)
                sum_c, sum_d = fma(to_c, to_c, sum_c), fma(to_d, to_d, sum_d)
            store(scratch, (0, block * DOUBLES), sum_a)
            store(scratch, (1, block * DOUBLES), sum_b)
            store(scratch, (2, block * DOUBLES), sum_c)
            store(scratch, (3, block * DOUBLES), sum_d)
        for k in range(out.shape[1]):
            out[np.uint64(a), k], out[np.uint64(b), k] = scratch[0, k], scratch[1, k]
            out[np.uint64(c), k], out[np.uint64(d), k] = scratch[2, k], scratch[3, k]
