"""Tiles of a kernel matrix, stored as a block or summed against coefficients at once.

A kernel is a sum of products of the formulas in `mixmargin.backends.formulas`. Its `FORM` is fixed when
compiling, and has three integers per factor: the profile, the degree, and whether a term ends there.
Its `numbers` are read when running, three per factor: the scale, the shift, and the term's weight.

Both kernels serve many *jobs* in a launch, one for each value of the grid's last index.
"""

import triton.language as tl

from mixmargin.backends import formulas
from mixmargin.backends.cuda.language import Block, Pointer, inlined, kernel

#: How the arguments are had. SPLIT holds each entry as two float16 parts, high and low, and gives
#: float32 accuracy from three products on the tensor cores. DOUBLE is one float64 product on them.
#: DIRECT does without them, and takes distances from differences.
SPLIT, DOUBLE, DIRECT = range(3)
#: The columns of a table of jobs. One without targets is over.
FIRST_TARGET, N_TARGETS, FIRST_SOURCE, N_SOURCES, JOB_WIDTH = (tl.constexpr(k) for k in range(5))

_SPLIT, _DOUBLE = tl.constexpr(SPLIT), tl.constexpr(DOUBLE)
_EXPONENTIAL, _TANH = tl.constexpr(formulas.EXPONENTIAL), tl.constexpr(formulas.TANH)


@inlined
def _add_products(
    dots: Block, x: Block, z: Block, width: Block, MODE: tl.constexpr, DEPTH: tl.constexpr
) -> Block:
    """Add the products over `DEPTH` columns, from the addresses x and z on."""
    x, z = x[:, None] + tl.arange(0, DEPTH)[None, :], z[None, :] + tl.arange(0, DEPTH)[:, None]
    x_high, z_high = tl.load(x), tl.load(z)
    if MODE == _SPLIT:
        dots = tl.dot(x_high, tl.load(z + width), tl.dot(tl.load(x + width), z_high, dots))
    return tl.dot(x_high, z_high, dots, out_dtype=dots.dtype)


@inlined
def _arguments(operands: Block, targets: Block, sources: Block, PLAN: tl.constexpr) -> Block:
    """Return x.z and -|x - z|^2 / 2."""
    X, x_halves, Z, z_halves, width = operands
    MODE: tl.constexpr = PLAN[0]
    DEPTH: tl.constexpr = PLAN[1]
    IS_NARROW: tl.constexpr = PLAN[2]
    stride = 2 * width if MODE == _SPLIT else width
    x, z = X + targets.to(tl.int64) * stride, Z + sources.to(tl.int64) * stride
    dots = tl.zeros((targets.shape[0], sources.shape[0]), x_halves.dtype.element_ty)
    if MODE <= _DOUBLE:
        if IS_NARROW:  # Without a loop here, the targets' rows stay loaded while the sources pass.
            dots = _add_products(dots, x, z, width, MODE, DEPTH)
        else:
            for start in range(0, width, DEPTH):
                dots = _add_products(dots, x + start, z + start, width, MODE, DEPTH)
        closeness = dots + (tl.load(x_halves + targets)[:, None] + tl.load(z_halves + sources)[None, :])
    else:
        closeness = dots
        for column in range(width):
            left, right = tl.load(x + column)[:, None], tl.load(z + column)[None, :]
            dots += left * right
            closeness -= (left - right) * (left - right)
        closeness /= 2
    return dots, closeness


@inlined
def _power(base: Block, DEGREE: tl.constexpr) -> Block:
    value = tl.full(base.shape, 1, base.dtype)
    for bit in tl.static_range(32):
        if (DEGREE >> bit) & 1:
            value *= base
        if DEGREE >> (bit + 1):
            base *= base
    return value


@inlined
def _tanh(x: Block) -> Block:
    """Use Lambert's continued fraction near zero, where the exponential would cancel."""
    u = x * x
    above = x * (2027025 + u * (270270 + u * (6930 + u * 36)))
    below = 2027025 + u * (945945 + u * (51975 + u * (630 + u)))
    decay = tl.exp(-2 * tl.abs(x))
    is_small = u < 0.25
    return tl.where(is_small, above, tl.where(x < 0, decay - 1, 1 - decay)) / tl.where(
        is_small, below, 1 + decay
    )


@inlined
def _values(
    operands: Block, targets: Block, sources: Block, numbers: Pointer, FORM: tl.constexpr, PLAN: tl.constexpr
) -> Block:
    dots, closeness = _arguments(operands, targets, sources, PLAN)
    total, term = tl.zeros_like(dots), tl.full(dots.shape, 1, dots.dtype)
    for k in tl.static_range(0, len(FORM), 3):
        scale, shift = tl.load(numbers + k).to(dots.dtype), tl.load(numbers + k + 1).to(dots.dtype)
        if FORM[k] == _EXPONENTIAL:
            factor = tl.exp2(scale * tl.minimum(closeness, 0))
            if PLAN[0] != _SPLIT:  # A new row may be so far out that its norm has overflowed.
                factor = tl.where(closeness == closeness, factor, 0)
        elif FORM[k] == _TANH:
            factor = _tanh(scale * dots + shift)
        else:
            factor = _power(scale * dots + shift, FORM[k + 1])
        term *= factor
        if FORM[k + 2]:
            term *= tl.load(numbers + k + 2).to(dots.dtype)
            total = term if len(FORM) == 3 else total + term
            term = tl.full(dots.shape, 1, dots.dtype)
    return total


@kernel
def store_blocks(
    operands: Block,
    numbers: Pointer,
    jobs: Pointer,
    all_targets: Pointer,
    all_sources: Pointer,
    n_targets: int,
    n_sources: Block,
    out: Pointer,
    FORM: tl.constexpr,
    PLAN: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Fill out[job] with K[targets[job], sources[job]]."""
    job, across = tl.program_id(1).to(tl.int64), tl.cdiv(n_sources, COLUMNS)
    if tl.load(jobs + job * JOB_WIDTH + N_TARGETS) == 0:
        return
    rows = tl.program_id(0) // across * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)
    targets = tl.load(all_targets + job * n_targets + rows, rows < n_targets, 0)
    sources = tl.load(all_sources + job * n_sources + columns, columns < n_sources, 0)
    values = _values(operands, targets, sources, numbers + job * len(FORM), FORM, PLAN)
    is_inside = (rows < n_targets)[:, None] & (columns < n_sources)[None, :]
    tl.store(out + (job * n_targets + rows[:, None]) * n_sources + columns[None, :], values, is_inside)


@kernel
def subtract_products(
    operands: Block,
    numbers: Pointer,
    jobs: Pointer,
    all_targets: Pointer,
    all_sources: Pointer,
    coefficients: Pointer,
    units: Pointer,
    out: Pointer,
    FORM: tl.constexpr,
    PLAN: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Take units[job] * K[targets, sources] @ coefficients off `out`, which has an entry per target."""
    job = tl.program_id(1)
    entry = jobs + job * JOB_WIDTH
    n_targets, n_sources = tl.load(entry + N_TARGETS), tl.load(entry + N_SOURCES)
    if tl.program_id(0) * ROWS >= n_targets:
        return
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    places, first_source = tl.load(entry + FIRST_TARGET) + rows, tl.load(entry + FIRST_SOURCE)
    targets, sums = tl.load(all_targets + places, rows < n_targets, 0), tl.zeros((ROWS,), tl.float64)
    for start in range(0, n_sources, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)
        # Past the end the last source stands in, as another row's value could be infinite.
        sources = tl.load(all_sources + first_source + tl.minimum(columns, n_sources - 1))
        weights = tl.load(coefficients + first_source + columns, columns < n_sources, 0)
        values = _values(operands, targets, sources, numbers + job * len(FORM), FORM, PLAN)
        sums += tl.sum(values * weights[None, :], 1).to(tl.float64)
    before = tl.load(out + places, rows < n_targets)
    tl.store(out + places, before - tl.load(units + job) * sums, rows < n_targets)
