"""Rounds of block descent on the card, for many problems at once.

A round is four launches: choose each problem's block, compute its K, solve it, and update the scores.
Nothing in it waits for the host, which stays some rounds ahead and looks back to see if all are done.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.threads import spans
from mixmargin.backends.cuda.card import download, download_later
from mixmargin.backends.cuda.language import INTERPRETED
from mixmargin.backends.cuda.svm import smo
from mixmargin.backends.cuda.svm.operands import Operands
from mixmargin.backends.cuda.svm.selection import SLOTS, choose_blocks
from mixmargin.backends.cuda.svm.tiles import N_TARGETS
from mixmargin.backends.gram import Lists
from mixmargin.backends.variables import Variables

#: A block's side, and the warps that solve it.
BLOCK, WARPS = 1024, 4
#: A round ends when its block's violation has fallen to this share; the second is for a block of all.
#: A step costs more here than on a CPU and an update less, so rounds are shorter.
BLOCK_REDUCTION, WHOLE_REDUCTION = 0.3, 1e-3
#: The most problems in a launch, and the share of the free memory that their blocks may take.
_MOST_PROBLEMS, _MEMORY_SHARE = 528, 0.25
#: So few blocks are not worth a look at the free memory.
_FEW_PROBLEMS = 8
_ROUNDS_PER_LOOK = 2


class Descent(NamedTuple):
    """Problems that lie end to end: their kernel's numbers, their variables, and when each is to stop."""

    numbers: Floats
    lists: Lists
    variables: Variables
    goals: Floats
    max_steps: Integers


def descend(shared: tuple[Operands, int], descents: list[Descent]) -> list[Floats]:
    """Improve the variables in place. Return a row each of the problems' `smo.STEPS` and `smo.TRAVEL`."""
    operands, n_groups = shared
    card = operands.z.card
    numbers, lists, parts, goals, max_steps = zip(*descents, strict=True)
    starts, counts = end_to_end(lists)
    reductions = np.where(counts <= BLOCK, WHOLE_REDUCTION, BLOCK_REDUCTION)
    limits = np.stack(
        [np.concatenate(goals), reductions, np.concatenate(max_steps), 0 * counts, 0 * counts], 1
    )
    n_problems = np.array([len(part) for part in goals])
    all_numbers, ledgers = card.upload(np.repeat(numbers, n_problems, axis=0)), card.upload(limits)
    rows = card.join([part.rows for part in lists], torch.int32)
    *reals, groups = zip(*parts, strict=True)
    variables = (*(card.join(arrays, torch.float64) for arrays in reals), card.join(groups, torch.uint8))

    at_once = min(len(counts), _MOST_PROBLEMS)
    if at_once > _FEW_PROBLEMS:
        room = _MEMORY_SHARE * card.free_bytes() / BLOCK**2 / operands.dtype.itemsize
        at_once = max(1, min(at_once, int(room)))
    for some in spans(len(counts), at_once):
        jobs = np.stack(
            [starts[some], counts[some], BLOCK * np.arange(len(counts[some])), 0 * counts[some]], 1
        )
        _take_rounds(operands, n_groups, jobs, all_numbers[some], ledgers[some], rows, variables)

    ends = np.cumsum([len(part.rows) for part in lists])[:-1]
    for column, values in enumerate(variables[:2]):
        for part, fetched in zip(parts, np.split(download(values), ends), strict=True):
            part[column][:] = fetched
    outcomes = download(ledgers).T[[smo.STEPS.value, smo.TRAVEL.value]]
    return np.split(outcomes, n_problems.cumsum()[:-1], axis=1)


def end_to_end(lists: Sequence[Lists]) -> tuple[Integers, Integers]:
    """Return where each list starts once all are joined, and its length."""
    counts = np.concatenate([np.diff(part.starts) for part in lists])
    return counts.cumsum() - counts, counts


def _take_rounds(
    operands: Operands, n_groups: int, table: Integers, numbers: Tensor, ledgers: Tensor, rows: Tensor,
    variables: tuple[Tensor, ...],
) -> None:  # fmt: skip
    card, n_jobs = operands.z.card, len(table)
    jobs = card.join([table], torch.int32)
    blocks = torch.full((n_jobs, BLOCK), -1, dtype=torch.int32, device=card.device)
    block_rows, scratch = torch.empty_like(blocks), card.empty((n_jobs, smo.SCRATCH_ROWS.value, BLOCK))
    matrices = card.empty((n_jobs, BLOCK, BLOCK), operands.dtype)
    moves = torch.empty_like(blocks), card.empty((n_jobs, BLOCK), operands.dtype), card.empty(n_jobs)
    n_runs, most = BLOCK // SLOTS.value, int(table[:, N_TARGETS.value].max())
    runs, lanes = n_runs if INTERPRETED else 1, 32 if most * n_groups <= 128 * n_runs else 256

    def take_round() -> None:
        choose_blocks[n_runs // runs, n_jobs](
            variables, rows, jobs, blocks, block_rows, BLOCK, n_groups, runs, lanes, num_warps=1
        )
        operands.store_blocks(numbers, jobs, block_rows, block_rows, matrices)
        smo.solve_blocks[(n_jobs,)](
            variables, jobs, ledgers, blocks, block_rows, matrices, scratch, moves, BLOCK, n_groups,
            num_warps=WARPS, num_stages=1,
        )  # fmt: skip
        operands.subtract_products(most, numbers, jobs, rows, *moves, variables[0])

    _repeat_while_any(take_round, jobs[:, N_TARGETS.value])


def _repeat_while_any(launch: Callable[[], None], flags: Tensor) -> None:
    """Keep the card's queue filled: each look is at the flags as they were before the latest launches."""
    look = None
    while True:
        for _ in range(_ROUNDS_PER_LOOK):
            launch()
        earlier, look = look, download_later(flags)
        if earlier is not None and not earlier().any():
            return
