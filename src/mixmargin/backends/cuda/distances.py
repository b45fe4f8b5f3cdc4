"""Differences from rows to points, and squared distances from them. In float64 they lose no digits."""

import triton.language as tl

from mixmargin.backends.cuda.language import Block, Pointer, inlined

#: A tile is one warp's. Each of its threads then holds a few rows, which share its loads of the points.
TILE_ROWS, TILE_POINTS = 128, 8


@inlined
def shifted_rows(X: Pointer, origin: Pointer, rows: Block, columns: Block, n: int, d: int) -> Block:
    """Return x - origin in the shape that rows and columns span: zeros past d, and the last row past n."""
    x = tl.load(X + tl.minimum(rows, n - 1) * d + columns, columns < d, 0).to(tl.float64)
    return x - tl.load(origin + columns, columns < d, 0)


@inlined
def squared_distances(
    X: Pointer, rows: Block, points: Pointer, W: Pointer, ks: Block, d: int, METRIC: tl.constexpr
) -> Block:
    """Return |W_k (x - point_k)|^2, with a row for each point of `ks`.

    `METRIC` is the number of axes of W_k: 0 for the identity, 1 if it is diagonal, 2 if lower triangular.
    """
    cells, places = X + rows[None, :] * d, ks[:, None] * d
    total = tl.zeros((ks.shape[0], rows.shape[0]), tl.float64)
    for i in range(d):
        z = tl.load(cells + i).to(tl.float64) - tl.load(points + places + i)
        if METRIC == 1:
            z *= tl.load(W + places + i)
        if METRIC == 2:
            factors = W + (places + i) * d
            z *= tl.load(factors + i)
            for j in range(i):
                z += (tl.load(cells + j).to(tl.float64) - tl.load(points + places + j)) * tl.load(factors + j)
        total += z * z
    return total
