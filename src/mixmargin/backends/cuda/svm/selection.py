"""The choice of a round's block, with no sort and no word between multiprocessors.

A problem's variables are cut into runs, and each run fills a few slots of the block for each group.
Up to half of the slots keep variables of the last round that are still free. The others go, in turn,
to the highest score that can rise and the lowest that can fall. So the block always holds the worst
violators, and most of those that a sort would have chosen.
"""

import triton.language as tl

from mixmargin.backends.cuda.language import Block, Pointer, kernel
from mixmargin.backends.cuda.svm.tiles import FIRST_TARGET, JOB_WIDTH, N_TARGETS

#: The slots of one run and group.
SLOTS = tl.constexpr(8)
#: Ranks a variable that cannot move that way above none at all.
_LAST_RESORT = tl.constexpr(-1e308)


@kernel
def choose_blocks(
    variables: Block,
    rows: Pointer,
    jobs: Pointer,
    blocks: Pointer,
    block_rows: Pointer,
    SIZE: tl.constexpr,
    GROUPS: tl.constexpr,
    RUNS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Rewrite blocks[job] with the variables' positions, or -1, and block_rows[job] with their rows."""
    scores, coefficients, lower, upper, groups = variables
    job = tl.program_id(1)
    first, count = tl.load(jobs + job * JOB_WIDTH + FIRST_TARGET), tl.load(jobs + job * JOB_WIDTH + N_TARGETS)
    if count == 0:
        return
    runs = (tl.program_id(0) * RUNS + tl.arange(0, RUNS))[:, None]
    length, lanes = tl.cdiv(count, SIZE // SLOTS // GROUPS), tl.arange(0, LANES)[None, :]
    begin = first + runs // GROUPS * length
    end = tl.minimum(begin + length, first + count)

    # Each lane keeps the best that it has seen of either end.
    high = tl.full((RUNS, LANES), float("-inf"), tl.float64)
    at_high = tl.full((RUNS, LANES), -1, tl.int32)
    low, at_low = high, at_high
    for start in range(0, length, LANES):
        at = begin + start + lanes
        is_member = at < end
        score, beta = tl.load(scores + at, is_member, 0), tl.load(coefficients + at, is_member, 0)
        rising = tl.where(beta < tl.load(upper + at, is_member, 0), score, _LAST_RESORT)
        falling = tl.where(beta > tl.load(lower + at, is_member, 0), -score, _LAST_RESORT)
        if GROUPS > 1:
            is_member &= tl.load(groups + at, is_member, 0) == runs % GROUPS
        is_higher, is_lower = is_member & (rising > high), is_member & (falling > low)
        high, at_high = tl.where(is_higher, rising, high), tl.where(is_higher, at, at_high)
        low, at_low = tl.where(is_lower, falling, low), tl.where(is_lower, at, at_low)

    # Newcomers stand first, so the first that are free are the newest.
    slots = tl.arange(0, SLOTS)[None, :]
    places = job * SIZE + runs * SLOTS + slots
    last = tl.load(blocks + places)
    beta = tl.load(coefficients + last, last >= 0, 0)
    is_free = (tl.load(lower + last, last >= 0, 0) < beta) & (beta < tl.load(upper + last, last >= 0, 0))
    ranks = tl.where(is_free, tl.cumsum(is_free.to(tl.int32), 1), 0)
    n_new = SLOTS - tl.minimum(tl.max(ranks, 1, keep_dims=True), SLOTS // 2)
    chosen = tl.full((RUNS, SLOTS), -1, tl.int32)
    for turn in tl.static_range(SLOTS // 2 + SLOTS):
        if turn < SLOTS // 2:
            pick = tl.max(tl.where(ranks == turn + 1, last, -1), 1, keep_dims=True)
            chosen = tl.where(slots == n_new + turn, pick, chosen)
        else:
            keys, at = (low, at_low) if turn % 2 else (high, at_high)
            pick = tl.max(tl.where(keys == tl.max(keys, 1, keep_dims=True), at, -1), 1, keep_dims=True)
            chosen = tl.where((slots == turn - SLOTS // 2) & (slots < n_new), pick, chosen)
        high, at_high = tl.where(at_high == pick, float("-inf"), high), tl.where(at_high == pick, -1, at_high)
        low, at_low = tl.where(at_low == pick, float("-inf"), low), tl.where(at_low == pick, -1, at_low)
    tl.debug_barrier()  # Every thread has read the last block.
    tl.store(blocks + places, chosen)
    tl.store(block_rows + places, tl.load(rows + tl.where(chosen < 0, first, chosen)))
