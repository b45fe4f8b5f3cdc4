"""A first attempt at small duals, many at a time: SMO on the whole of each, and one audit of them all.

That settles nearly every such problem, and leaves the interpreter no work on any single one.
Whatever it leaves without proof goes on alone, through `mixmargin.svm.solver`.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mixmargin.arrays import Booleans, Floats
from mixmargin.backends.svm import (
    Gram,
    Held,
    Variables,
    padded_block,
    pivot,
    term_sizes,
)
from mixmargin.svm.certificate import assess_each
from mixmargin.svm.dual import Dual
from mixmargin.svm.iterate import Iterate
from mixmargin.svm.solver import AIM, Settings, Solution, next_goal

#: A problem is better off alone after these steps and so many per variable. Above `_SHORT` variables it
#: gets fewer, as a block's steps then cost less: about as many as cost what its whole matrix does.
_SPARE_STEPS, _STEPS_PER_VARIABLE, _SHORT, _STEP_COST = 2000, 10, 1000, 16
#: One that is to be exact gets this share of them, and then the active-set method.
_BEFORE_PIVOTS = 0.15
#: Runs of SMO, with a look at the running scores after each.
_MAX_RUNS = 4
#: The first goal, as a share of the tolerance. Most problems' gaps then need no second run.
_FIRST_GOAL = 0.12
#: Where a fit would be exact, a fold is solved to this share of the tolerance.
_NEARLY_EXACT = 1e-3
#: A violation of so many rounding errors counts as none.
_EXACT = 4
#: A stack holds at most so many problems of the largest size, and is not cut below this many variables.
_LARGEST_PROBLEMS, _LEAST_VARIABLES = 8, 4096
#: Within those limits a job makes this many stacks, for the threads to share.
_STACKS = 8


def attempt(
    dual: Dual, held: Held, exact: Gram, quick: Gram, settings: Settings, *, polish: bool
) -> tuple[Solution, Booleans]:
    """Return the solution, and which problems it finishes. To `polish` is to go on to the last digit."""
    iterate, starts, tolerance = Iterate(dual, exact, quick, settings), dual.starts, settings.tolerance
    variables, is_exact = iterate.variables, polish and settings.needs_proof
    sizes = starts[1:] - starts[:-1]
    per_variable = _STEPS_PER_VARIABLE * np.minimum(1, _SHORT / sizes) ** 2 + quick.cost / _STEP_COST
    allowed = _SPARE_STEPS + per_variable * sizes
    allowed = np.minimum(allowed * (_BEFORE_PIVOTS if is_exact else 1), settings.max_steps).astype(np.int64)
    steps, travel, is_open = 0 * allowed, np.zeros(len(allowed)), allowed > 0
    share = (
        0.0 if is_exact else _NEARLY_EXACT if polish else _FIRST_GOAL if settings.needs_proof else 0.8 * AIM
    )
    goals = np.full(len(allowed), share * tolerance.violation * (dual.unit or 0.0) / dual.n_groups)
    is_under_way = dual.start_scores is None and dual.start.any()
    for run in range(1 if is_exact else _MAX_RUNS):
        if run or (is_under_way and not is_exact):
            standing = assess_each(dual, variables, tolerance)
            is_open &= (standing.excess > AIM) & (steps < allowed)
            if not is_open.any():
                break
            goals = next_goal(standing.violation, standing.excess) / dual.n_groups
        taken, changes = held.descend(variables, goals, is_open * (allowed - steps))
        if is_exact and (is_slow := taken == allowed).any():
            noises = iterate.noise()
            for k in is_slow.nonzero()[0].tolist():
                span, most = (
                    slice(*starts[k : k + 2]),
                    min(_STEPS_PER_VARIABLE * sizes[k], settings.max_steps - taken[k]),
                )
                part = Variables._make([array[span] for array in variables])
                taken[k] += _pivot(
                    padded_block(quick, dual.rows[span]), part, changes[span], noises[k], int(most), settings
                )
        steps, travel = steps + taken, np.hypot(travel, term_sizes(changes, iterate.scales, starts)[0])

    standing = iterate.audit(quick, travel)
    is_finished = standing.converged & (standing.violation <= _EXACT * standing.noise if is_exact else True)
    return Solution(variables.coefficients, standing, steps, False, scores=variables.scores), is_finished


def _pivot(
    block: Floats, part: Variables, changes: Floats, goal: float, max_steps: int, settings: Settings
) -> int:
    """Finish one problem exactly, add the sizes of its changes to those so far, and return the steps."""
    before = part.coefficients.copy()
    steps, _ = pivot(block, *part, goal, max_steps, settings.team.checkpoint)
    change = part.coefficients - before
    part.scores[:] -= change @ block[: len(change), : len(change)]
    changes[:] = np.abs(changes) + np.abs(change)
    return steps


def stacks_of(sizes: Sequence[int], most_held: int, copies: int = 1) -> list[slice]:
    """Cut a list of problems, each posed `copies` times, into stacks. One that cannot be held stays alone."""
    room = min(_LARGEST_PROBLEMS * most_held, max(_LEAST_VARIABLES, copies * sum(sizes) // _STACKS))
    starts, load = [], room
    for k, size in enumerate(sizes):
        if load >= room or size > most_held:
            starts.append(k)
            load = 0
        load += room if size > most_held else copies * size
    return [slice(*ends) for ends in pairwise([*starts, len(sizes)])]
