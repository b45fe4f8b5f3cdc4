"""A first attempt at small duals, many at a time: SMO on the whole of each, and one audit of them all.

That settles nearly every such problem, and leaves the interpreter no work on any single one.
Whatever it leaves without proof goes on alone, through `mixmargin.svm.solver`.
"""

from itertools import pairwise

import numpy as np

from mixmargin.arrays import Booleans, Floats, Integers
from mixmargin.backends.svm import Gram, Held, HeldStack, term_sizes
from mixmargin.svm.certificate import assess_each
from mixmargin.svm.dual import Dual
from mixmargin.svm.iterate import Iterate
from mixmargin.svm.solver import AIM, Settings, Solution, next_goal

#: A problem is better off alone after these steps and so many per variable. Above `_SHORT` variables it
#: gets fewer, as a block's steps then cost less: about as many as cost what its whole matrix does.
_SPARE_STEPS, _STEPS_PER_VARIABLE, _SHORT, _STEP_COST = 2000, 10, 1000, 16
#: One that is to be exact goes over to the active-set method after so many, or at this violation.
_STEPS_BEFORE_PIVOTS, _ROUGH = 3, 3e-3
#: Runs of SMO, with a look at the running scores after each.
_MAX_RUNS = 4
#: The first goal, as a share of the tolerance. Most problems' gaps then need no second run.
_FIRST_GOAL = 0.12
#: Where a fit would be exact, a fold is solved to this share of the tolerance.
_NEARLY_EXACT = 1e-3
#: A violation of so many rounding errors counts as none.
_EXACT = 4
#: A stack holds at most so many problems of the largest size.
_LARGEST_PROBLEMS = 8
#: The interpreter's work on a stack is that of about so many kernel values, so none is cut below them.
_LEAST_VALUES = 4e5
#: Nor below this many variables, unless it has ten times the values.
_LEAST_VARIABLES = 4096
#: Within those limits a job makes this many stacks, for the threads to share.
_STACKS = 8


def attempt(
    dual: Dual, held: Held, exact: Gram, quick: Gram, settings: Settings, *, is_small: bool
) -> tuple[Solution, Booleans]:
    """Return the solution within the tolerances, and which problems it finishes."""
    iterate, starts, tolerance = Iterate(dual, exact, quick, settings), dual.starts, settings.tolerance
    variables, sizes = iterate.variables, starts[1:] - starts[:-1]
    per_variable = _STEPS_PER_VARIABLE * np.minimum(1, _SHORT / sizes) ** 2 + quick.cost / _STEP_COST
    allowed = _at_most(_SPARE_STEPS + per_variable * sizes, settings.max_steps)
    steps, travel, is_open = 0 * allowed, np.zeros(len(allowed)), allowed > 0
    share = _NEARLY_EXACT if is_small else _FIRST_GOAL if settings.needs_proof else 0.8 * AIM
    goals = _goals(dual, share * tolerance.violation)
    is_under_way = dual.start_scores is None and dual.start.any()
    for run in range(_MAX_RUNS):
        if run or is_under_way:
            standing = assess_each(dual, variables, tolerance)
            is_open &= (standing.excess > AIM) & (steps < allowed)
            if not is_open.any():
                break
            goals = next_goal(standing.violation, standing.excess) / dual.n_groups
        taken, changes = held.descend(variables, goals, is_open * (allowed - steps))
        steps, travel = steps + taken, np.hypot(travel, term_sizes(changes, iterate.scales, starts)[0])

    standing = iterate.audit(quick, travel)
    return Solution(
        variables.coefficients, standing, steps, False, scores=variables.scores
    ), standing.converged


def attempt_exactly(dual: Dual, exact: Gram, quick: Gram, settings: Settings) -> tuple[Solution, Booleans]:
    """Do the same to the last digit. SMO finds which variables are free, and Newton's steps their values."""
    iterate, starts = Iterate(dual, exact, quick, settings), dual.starts
    variables, sizes = iterate.variables, starts[1:] - starts[:-1]
    held, most = HeldStack(quick, dual.rows, starts, settings.team), settings.max_steps
    steps, changes = held.descend(
        variables, _goals(dual, _ROUGH), _at_most(_STEPS_BEFORE_PIVOTS * sizes, most)
    )
    steps += held.finish(
        variables, iterate.noise(), _at_most(_STEPS_PER_VARIABLE * sizes, most - steps), changes
    )
    standing = iterate.audit(quick, term_sizes(changes, iterate.scales, starts)[0])
    is_finished = standing.converged & (standing.violation <= _EXACT * standing.noise)
    return Solution(variables.coefficients, standing, steps, False, scores=variables.scores), is_finished


def _goals(dual: Dual, violation: float) -> Floats:
    """Return each problem's goal. Where the margin is unknown, nothing is near enough."""
    return np.full(len(dual.starts) - 1, violation * (dual.unit or 0.0) / dual.n_groups)


def _at_most(steps: Floats | Integers, limit: float | Floats) -> Integers:
    return np.minimum(steps, limit).astype(np.int64)


def stacks_of(sizes: Integers, most_held: int, copies: int = 1) -> list[slice]:
    """Cut a list of problems, each posed `copies` times, into stacks. One that cannot be held stays alone."""
    if len(sizes) == 1:
        return [slice(0, 1)]
    variables, values = (np.concatenate([[0], (copies * one).cumsum()]) for one in (sizes, sizes**2))
    alone, ends = np.append((sizes > most_held).nonzero()[0], len(sizes)), [0]

    def reaching(totals: Integers, amount: float) -> int:
        return int(totals.searchsorted(totals[ends[-1]] + amount))

    while ends[-1] < len(sizes):
        least = min(reaching(variables, _LEAST_VARIABLES), reaching(values, 10 * _LEAST_VALUES))
        wanted = max(least, reaching(values, _LEAST_VALUES), reaching(variables, variables[-1] // _STACKS))
        most = min(
            reaching(variables, _LARGEST_PROBLEMS * most_held), int(alone[alone.searchsorted(ends[-1])])
        )
        ends.append(max(ends[-1] + 1, min(wanted, most)))
    return [slice(*pair) for pair in pairwise(ends)]
