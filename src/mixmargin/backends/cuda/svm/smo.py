"""Sequential minimal optimisation on dense blocks, one for each multiprocessor.

The steps are those of `mixmargin.backends.cpu.svm.smo`. Here their cost is latency: a reduction over
the block, then a wait for a row of K. So the next step's i is chosen, from scores that are one step
old, in the same reduction as this step's j, and their rows arrive together. That takes no more steps.

A reduction is the maximum of integer keys, whose high bits are a float32 and whose low bits a slot.
Scores are kept in units of the starting violation and near zero, so the high bits are enough.
"""

import triton.language as tl

from mixmargin.backends.cuda.language import Block, Pointer, inlined, kernel
from mixmargin.backends.cuda.svm.selection import SLOTS
from mixmargin.backends.cuda.svm.tiles import JOB_WIDTH, N_SOURCES, N_TARGETS

#: The columns of a job's ledger. `TRAVEL` is the sum, over the rounds, of the squared sum of |changes|.
GOAL, REDUCTION, MAX_STEPS, STEPS, TRAVEL, LEDGER_WIDTH = (tl.constexpr(k) for k in range(6))
#: A job's scratch has a row each for the block's coefficients and their two bounds.
SCRATCH_ROWS = tl.constexpr(3)

#: Steps overshoot the best point by this factor, which saves about a fifth of them.
_RELAXATION = tl.constexpr(1.4)
_STEPS_PER_SLOT, _STEPS_PER_LOOK = tl.constexpr(4), tl.constexpr(32)
#: Added to a score, this hides it. Scores are clipped far below it.
_BAR, _CLIP = tl.constexpr(1e30), tl.constexpr(1e15)


@inlined
def _turn(bits: Block) -> Block:
    """Map a float's bits to an integer that sorts as the float does, and back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@inlined
def _keys(values: Block, slots: Block, SIZE: tl.constexpr) -> Block:
    return _turn(values.to(tl.int32, bitcast=True)) & -SIZE | slots


@inlined
def _unpack(key: Block, SIZE: tl.constexpr) -> Block:
    """Return a key's value, rounded down, and its slot."""
    return _turn(key & -SIZE).to(tl.float32, bitcast=True), key & (SIZE - 1)


@inlined
def _of_group(bars: Block, groups: Block, group: Block, GROUPS: tl.constexpr) -> Block:
    if GROUPS > 1:
        bars = tl.where(groups == (group & (GROUPS - 1)), bars, _BAR)
    return bars


@inlined
def _look(scores: Block, can_rise: Block, can_fall: Block, groups: Block, GROUPS: tl.constexpr) -> Block:
    """Return the violation, and for each slot the highest score of its group that can rise."""
    violation, levels = tl.zeros((), scores.dtype), tl.zeros_like(scores)
    for group in tl.static_range(GROUPS):
        high = tl.max(tl.where(can_rise & (groups == group), scores, float("-inf")))
        low = tl.min(tl.where(can_fall & (groups == group), scores, float("inf")))
        violation = tl.maximum(violation, high - low)
        levels = tl.where(groups == group, tl.where(high > float("-inf"), high, 0), levels)
    return violation, levels


@inlined
def _fetch(K: Pointer, scratch: Pointer, i: Block, j: Block, n: Block, SIZE: tl.constexpr) -> Block:
    """Start the loads for a step from j to i, after which n is to rise."""
    slots = tl.arange(0, SIZE)
    rows = tl.load(K + j * SIZE + slots), tl.load(K + n * SIZE + slots)
    pair = tl.load(K + j * (SIZE + 1)), tl.load(K + i * SIZE + j)
    of_n = tl.load(K + n * (SIZE + 1)), tl.load(K + i * SIZE + n), tl.load(K + j * SIZE + n)
    of_i = tl.load(scratch + i), tl.load(scratch + 2 * SIZE + i)
    of_j = tl.load(scratch + j), tl.load(scratch + SIZE + j)
    tl.debug_barrier()  # Every warp reads the two coefficients before one writes them.
    return rows + pair + of_n + of_i + of_j


@inlined
def _take_steps(
    K: Pointer, scratch: Pointer, start: Block, limits: Block, SIZE: tl.constexpr, GROUPS: tl.constexpr
) -> Block:
    """Step, in the groups by turns, until the goal is met or the steps are spent; return their number."""
    scores, can_rise, can_fall, groups = start
    unit, goal, allowed = limits
    dtype: tl.constexpr = scores.dtype
    FLAT: tl.constexpr = 2.0 ** (1 - dtype.fp_mantissa_width)
    slots, per_unit = tl.arange(0, SIZE), 1 / unit
    diagonal = tl.load(K + slots * (SIZE + 1))
    top = tl.max(tl.abs(diagonal))
    per_top = 1 / tl.where(top > 0, top, 1)
    reach = _RELAXATION * unit * per_top.to(tl.float64)
    no_rise, no_fall = tl.where(can_rise, 0.0, _BAR), tl.where(can_fall, 0.0, _BAR)

    # The loop ends on the loads, or the compiler would issue them one after the other as they are needed.
    # It begins two idle turns before the first step.
    step, gain, score_n = tl.full((), -2, tl.int32), tl.zeros((), tl.float32), tl.full((), -_BAR, tl.float32)
    i, j, n = step * 0, step * 0, step * 0
    row_i, own_i, fetched = diagonal, top, _fetch(K, scratch, i, j, n, SIZE)
    while step < allowed:
        row_j, row_n, own_j, k_ij, own_n, k_in, k_jn, beta_i, upper_i, beta_j, lower_j = fetched
        bend = tl.maximum(((own_j + own_i - 2 * k_ij) * per_top).to(tl.float32), FLAT)
        wanted = (gain * tl.rsqrt(bend)).to(tl.float64) * reach
        room_i, room_j = upper_i - beta_i, beta_j - lower_j
        room = tl.where(room_i < room_j, room_i, room_j)
        amount = tl.where(wanted < room, wanted, room)
        move = (amount * per_unit).to(dtype)
        scores += move * (row_j - row_i)
        tl.store(scratch + i, tl.where(amount == room_i, upper_i, beta_i + amount))
        tl.store(scratch + j, tl.where(amount == room_j, lower_j, beta_j - amount))
        has_risen, has_fallen = slots == tl.where(gain > 0, i, -1), slots == tl.where(gain > 0, j, -1)
        no_rise = tl.where(has_risen, tl.where(amount == room_i, _BAR, 0), tl.where(has_fallen, 0, no_rise))
        no_fall = tl.where(has_fallen, tl.where(amount == room_j, _BAR, 0), tl.where(has_risen, 0, no_fall))
        i, row_i, own_i, score_i = n, row_n, own_n, score_n + (move * (k_jn - k_in)).to(tl.float32)

        step += 1
        if step & (_STEPS_PER_LOOK - 1) == _STEPS_PER_LOOK - 2:
            violation, levels = _look(scores, no_rise == 0, no_fall == 0, groups, GROUPS)
            scores -= levels
            score_i = tl.max(tl.where(slots == i, scores.to(tl.float32) - no_rise, -_BAR))
            allowed = tl.where(violation > goal, allowed, step)

        short = scores.to(tl.float32)
        slopes = tl.maximum(score_i - short - _of_group(no_fall, groups, step, GROUPS), 0)
        curvatures = tl.maximum(((diagonal + own_i - 2 * row_i) * per_top).to(tl.float32), FLAT)
        gains = (slopes * tl.rsqrt(curvatures)).to(tl.int32, bitcast=True) & -SIZE | slots
        rising = short - tl.where(slots == i, _BAR, _of_group(no_rise, groups, step + 1, GROUPS))
        best, highest = tl.split(tl.max(tl.join(gains, _keys(rising, slots, SIZE)), 0))
        score_n, n = _unpack(highest, SIZE)
        j = best & (SIZE - 1)
        gain = tl.where(i == j, 0, best & -SIZE).to(tl.float32, bitcast=True)
        fetched = _fetch(K, scratch, i, j, n, SIZE)
    return step


@kernel
def solve_blocks(
    variables: Block,
    jobs: Pointer,
    ledgers: Pointer,
    blocks: Pointer,
    block_rows: Pointer,
    matrices: Pointer,
    scratches: Pointer,
    moves: Block,
    SIZE: tl.constexpr,
    GROUPS: tl.constexpr,
) -> None:
    """Improve each job's block and list its moves, or end a job that is at its goal or out of steps."""
    all_scores, coefficients, all_lower, all_upper, _ = variables
    sources, changes, units = moves
    job, slots = tl.program_id(0).to(tl.int64), tl.arange(0, SIZE)
    entry, ledger = jobs + job * JOB_WIDTH, ledgers + job * LEDGER_WIDTH
    if tl.load(entry + N_TARGETS) == 0:
        return
    K, scratch = matrices + job * SIZE * SIZE, scratches + job * SCRATCH_ROWS * SIZE
    at, groups = tl.load(blocks + job * SIZE + slots), slots // SLOTS % GROUPS
    is_used = at >= 0
    before = tl.load(coefficients + at, is_used, 0)
    lower, upper = tl.load(all_lower + at, is_used, 0), tl.load(all_upper + at, is_used, 0)
    tl.store(scratch + slots, before)
    tl.store(scratch + SIZE + slots, lower)
    tl.store(scratch + 2 * SIZE + slots, upper)
    scores, can_rise, can_fall = tl.load(all_scores + at, is_used, 0), before < upper, before > lower
    unit, levels = _look(scores, can_rise, can_fall, groups, GROUPS)
    goal, steps = tl.load(ledger + GOAL), tl.load(ledger + STEPS)
    allowed = tl.minimum(tl.load(ledger + MAX_STEPS) - steps, _STEPS_PER_SLOT * SIZE).to(tl.int32)
    if (unit > goal) & (allowed > 0):
        scaled = tl.minimum(tl.maximum((scores - levels) * (1 / unit), -_CLIP), _CLIP).to(K.dtype.element_ty)
        limits = unit, tl.maximum(goal / unit, tl.load(ledger + REDUCTION)), allowed
        steps += _take_steps(K, scratch, (scaled, can_rise, can_fall, groups), limits, SIZE, GROUPS)

    tl.debug_barrier()
    after = tl.load(scratch + slots)
    has_moved = after != before
    n_moved, travel = tl.sum(has_moved.to(tl.int32)), tl.sum(tl.abs(after - before))
    places = job * SIZE + tl.cumsum(has_moved.to(tl.int32)) - 1
    tl.store(coefficients + at, after, has_moved)
    tl.store(sources + places, tl.load(block_rows + job * SIZE + slots), has_moved)
    tl.store(changes + places, (after - before) * (1 / tl.where(travel > 0, travel, 1)), has_moved)
    tl.store(units + job, travel)
    tl.store(entry + N_SOURCES, n_moved)
    tl.store(entry + N_TARGETS, 0, n_moved == 0)
    tl.store(ledger + STEPS, steps)
    tl.store(ledger + TRAVEL, tl.load(ledger + TRAVEL) + travel * travel)
