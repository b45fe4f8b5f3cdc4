"""Rounds of block descent on the card, for many problems at once.

A round is four launches: choose each problem's block, compute its K, solve it, and update the scores.
Nothing in it waits for the host, which stays some rounds ahead and looks back to see if all are done.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.threads import spans
from mixmargin.backends.cuda.card import Card
from mixmargin.backends.cuda.language import INTERPRETED
from mixmargin.backends.cuda.svm import smo
from mixmargin.backends.cuda.svm.operands import Operands
from mixmargin.backends.cuda.svm.selection import SLOTS, choose_blocks
from mixmargin.backends.cuda.svm.tiles import N_TARGETS
from mixmargin.backends.variables import Variables

#: A block's side, and the warps that solve it.
BLOCK, WARPS = 1024, 4
#: A round ends when its block's violation has fallen to this share; the second is for a block of all.
#: A step costs more here than on a CPU and an update less, so rounds are shorter.
BLOCK_REDUCTION, WHOLE_REDUCTION = 0.3, 1e-3
#: The most problems in a launch, and the share of the free memory that their blocks may take.
_MOST_PROBLEMS, _MEMORY_SHARE = 528, 0.25
_ROUNDS_PER_LOOK = 2


class Descent(NamedTuple):
    """One problem: its kernel's numbers, its variables, and when to stop."""

    numbers: Floats
    rows: Integers
    variables: Variables
    goal: float
    max_steps: int


def descend(shared: tuple[Operands, int], problems: list[Descent]) -> list[tuple[int, float]]:
    """Improve the variables in place. Return each problem's steps and the root of its `smo.TRAVEL`."""
    operands, n_groups = shared
    at_once = len(problems)
    if at_once > 1:
        room = _MEMORY_SHARE * operands.z.card.free_bytes() / BLOCK**2 / operands.dtype.itemsize
        at_once = max(1, min(_MOST_PROBLEMS, int(room)))
    return [
        one for part in spans(len(problems), at_once) for one in _descend(operands, n_groups, problems[part])
    ]


def _descend(operands: Operands, n_groups: int, problems: list[Descent]) -> list[tuple[int, float]]:
    card, n_jobs = operands.z.card, len(problems)
    counts = np.array([len(problem.rows) for problem in problems])
    starts = counts.cumsum() - counts
    table = np.stack([starts, counts, BLOCK * np.arange(n_jobs), 0 * counts], axis=1)
    reductions = np.where(counts <= BLOCK, WHOLE_REDUCTION, BLOCK_REDUCTION)
    limits = [(one.goal, share, one.max_steps, 0, 0) for one, share in zip(problems, reductions, strict=True)]
    jobs, ledgers = card.upload(table.astype(np.int32)), card.upload(np.array(limits, np.float64))
    numbers = card.upload(np.array([problem.numbers for problem in problems]))
    rows = card.join([problem.rows for problem in problems], torch.int32)
    *reals, groups = zip(*(problem.variables for problem in problems), strict=True)
    variables = (*(card.join(parts, torch.float64) for parts in reals), card.join(groups, torch.uint8))

    blocks = torch.full((n_jobs, BLOCK), -1, dtype=torch.int32, device=card.device)
    block_rows, scratch = torch.empty_like(blocks), card.empty((n_jobs, smo.SCRATCH_ROWS.value, BLOCK))
    matrices = card.empty((n_jobs, BLOCK, BLOCK), operands.dtype)
    moves = torch.empty_like(blocks), card.empty((n_jobs, BLOCK), operands.dtype), card.empty(n_jobs)
    n_runs, most = BLOCK // SLOTS.value, int(counts.max())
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

    _repeat_while_any(take_round, jobs[:, N_TARGETS.value], card)
    for column, values in enumerate(variables[:2]):
        for problem, part in zip(problems, np.split(card.download(values), starts[1:]), strict=True):
            problem.variables[column][:] = part
    return [(int(ledger[smo.STEPS.value]), ledger[smo.TRAVEL.value] ** 0.5) for ledger in ledgers.tolist()]


def _repeat_while_any(launch: Callable[[], None], flags: Tensor, card: Card) -> None:
    """Keep the card's queue filled: each look is at the flags as they were before the latest launches."""
    look = None
    while True:
        for _ in range(_ROUNDS_PER_LOOK):
            launch()
        earlier, look = look, card.download_later(flags)
        if earlier is not None and not earlier().any():
            return
