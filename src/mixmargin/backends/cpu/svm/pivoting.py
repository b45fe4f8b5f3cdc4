"""An active-set method that solves a dense block exactly, however ill-conditioned.

The *basis* B holds the variables that are free to move. Each step is Newton's on them,

    maximise s'd - d'Kd / 2   with d summing to zero in each group,

cut short at the first bound, whose variable then leaves. After a whole step the variable that most
violates its condition enters. See Scheinberg, JMLR 7 (2006).

The upper Cholesky factor of H = K_BB + rho [same group] is updated as variables come and go. The
added term vanishes on feasible steps, and makes H definite whenever the step is unique. Where it is
not, the pivot is raised to the rounding level: the step then follows the flat direction to a bound.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpstrf

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.simd import compiled_with, inlined, item, keep_compact
from mixmargin.backends.cpu.svm.factor import Index, add_row, dot, remove_column, solve_forward
from mixmargin.backends.cpu.svm.gap import cut
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.variables import Variables

#: The least pivot, and the least that may start in the basis, as shares of H's diagonal.
_LEAST_PIVOT = 2e-15
_LEAST_FIRST_PIVOT = 1e-12
#: The second for a basis that is taken in the variables' own order, which magnifies rounding.
_LEAST_UNSORTED_PIVOT = 1e-9
#: Newton steps in a row on one basis. More would only chase rounding errors.
_MAX_REFINEMENTS = 4
#: Matrix entries that one compiled call reads: about 50 ms.
_CALL_WORK = 100_000_000

_SIZE, _WHOLE_STEPS, _STEPS, _WORK = range(4)
_DIRECTION, _CHANGE, _GROUPS = 0, 1, 2


def pivot(
    block: Floats,
    scores: Floats,
    coefficients: Floats,
    lower: Floats,
    upper: Floats,
    groups: Integers,
    tolerance: float,
    max_steps: int,
    checkpoint: Callable[[], None],
) -> tuple[int, int]:
    """Improve `coefficients` in place until the violation is within `tolerance`.

    Returns the number of steps, and of matrix entries read. `block` is float64, and may be padded.
    """
    size = len(scores)
    rho = float(np.abs(block.diagonal()[:size]).sum() / size) or 1.0
    factor, basis, in_basis, counters, _, _ = state = _empty_state(size)
    free = np.flatnonzero((lower < coefficients) & (coefficients < upper))
    if len(free):
        hessian = block.take(free, axis=0).take(free, axis=1) + rho * (groups[free, None] == groups[free])
        least = _LEAST_FIRST_PIVOT * np.abs(hessian.diagonal()).max()
        root, order, rank, _ = dpstrf(hessian.T, tol=least, lower=True, overwrite_a=True)
        factor[:rank, :rank], basis[:rank] = root.T[:rank, :rank], free[order[:rank] - 1]
        counters[_SIZE], counters[_WORK] = rank, len(free) * rank**2 // 16
    in_basis[basis[: counters[_SIZE]]] = True
    variables = scores.copy(), coefficients, lower, upper, groups
    while not _advance(
        (block, np.arange(size) * block.shape[1]), rho, variables, state, tolerance, max_steps
    ):
        checkpoint()
    return int(counters[_STEPS]), int(counters[_WORK])


def pivot_each(
    blocks: tuple[Floats, Integers, Integers],
    starts: Integers,
    variables: Variables,
    limits: tuple[Floats, Integers],
    changes: Floats,
    team: Team,
) -> Integers:
    """Do `pivot` on small problems that lie end to end, for one call's work each. Return the steps.

    `blocks` are the values, where each row begins in them, and where each problem begins in that list.
    `limits` are each problem's tolerance and steps. The changes' sizes are added to those of `changes`.
    """
    side, steps = int((starts[1:] - starts[:-1]).max()), np.zeros(len(starts) - 1, np.int64)
    state, outputs = _empty_state(side), (steps, changes, np.empty(side))
    for part in spans(len(steps), max(1, _CALL_WORK // side**3)):
        team.checkpoint()
        _pivot_each(blocks, starts, (part.start, part.stop), tuple(variables), limits, state, outputs)
    return steps


def _empty_state(side: int) -> tuple[Any, ...]:
    """Return the factor, the basis as a list and as a mask, the counters, and two work spaces."""
    basis = np.empty(side, np.int64), np.zeros(side, np.bool_)
    return (
        np.empty((side, side)),
        *basis,
        np.zeros(4, np.int64),
        np.zeros((_GROUPS + 2, side)),
        np.empty((4, 2)),
    )


@compiled_with("factor", "gap")
def _pivot_each(
    blocks: Any, starts: Integers, span: Any, variables: Any, limits: Any, state: Any, outputs: Any
) -> None:
    keep_compact()
    (values, offsets, firsts), (goals, max_steps), (steps, changes, before) = blocks, limits, outputs
    factor, basis, in_basis, counters, work, _ = state
    for k in range(*span):
        _, coefficients, lower, upper, groups = part = cut(variables, starts[k], starts[k + 1])
        size, block = len(groups), (values, offsets[firsts[k] :])
        rho, rank = 0.0, np.int64(0)
        for i in range(size):
            rho += abs(_entry(block, i, i)) / size
            before[i], in_basis[i] = coefficients[i], False
        rho = rho or 1.0
        for i in range(size):
            if lower[i] < coefficients[i] < upper[i]:
                square = _border(block, rho, groups, factor, basis, rank, i, work)
                if square > _LEAST_UNSORTED_PIVOT * (abs(_entry(block, i, i)) + rho):
                    factor[rank, rank], basis[rank], in_basis[i] = np.sqrt(square), i, True
                    rank += 1
        counters[_SIZE], counters[_WHOLE_STEPS], counters[_STEPS], counters[_WORK] = rank, 0, 0, 0
        _advance(block, rho, part, state, goals[k], max_steps[k])
        steps[k] = counters[_STEPS]
        for i in range(size):
            changes[starts[k] + i] = abs(changes[starts[k] + i]) + abs(coefficients[i] - before[i])


@inlined
def _entry(block: Any, i: int, j: int) -> float:
    """Return K[i, j] from the values, and the flat offset of each row in them."""
    return item(block[0], item(block[1], i) + j)


@inlined
def _border(
    block: Any,
    rho: float,
    groups: Integers,
    factor: Floats,
    basis: Integers,
    size: Index,
    entering: int,
    work: Floats,
) -> float:
    """Write the factor's next column for an entering variable, and return the square of its pivot."""
    for k in range(size):
        work[_DIRECTION, k] = _entry(block, entering, basis[k]) + rho * (groups[basis[k]] == groups[entering])
    solve_forward(factor, size, work, np.int64(_DIRECTION), np.int64(_DIRECTION))
    for k in range(size):
        factor[k, size] = work[_DIRECTION, k]
    return _entry(block, entering, entering) + rho - dot(work, np.int64(0), work, np.int64(0), size)


@inlined
def _price(variables: tuple[Any, ...], in_basis: Floats, tally: Floats) -> tuple[float, int]:
    """Return the violation and its worst offender. `tally` gets each group's intercept and basis count."""
    scores, coefficients, lower, upper, groups = variables
    for g in range(2):
        tally[0, g], tally[1, g], tally[2, g], tally[3, g] = 0, 0, -np.inf, np.inf
    for i in range(len(scores)):
        g = groups[i]
        if in_basis[i]:
            tally[0, g] += scores[i]
            tally[1, g] += 1
        if coefficients[i] < upper[i]:
            tally[2, g] = max(tally[2, g], scores[i])
        if coefficients[i] > lower[i]:
            tally[3, g] = min(tally[3, g], scores[i])
    for g in range(2):
        tally[0, g] = tally[0, g] / tally[1, g] if tally[1, g] else tally[3, g]
    worst, offender = 0.0, 0
    for i in range(len(scores)):
        excess = scores[i] - tally[0, groups[i]]
        movable = coefficients[i] < upper[i] if excess > 0 else coefficients[i] > lower[i]
        # A variable that is no worse than the basis's own rounding would only follow that rounding.
        excess = abs(excess) * (2 if in_basis[i] else 1)
        if movable and worst < excess < np.inf and tally[2, groups[i]] > tally[3, groups[i]]:
            worst, offender = excess, i
    return max(tally[2, 0] - tally[3, 0], tally[2, 1] - tally[3, 1]), offender


@inlined
def _newton_direction(
    factor: Floats, basis: Integers, size: int, scores: Floats, groups: Integers, tally: Floats, work: Floats
) -> None:
    """Write the step on the basis to ``work[_DIRECTION]``."""
    side, n_groups = len(factor), 2 if tally[1, 1] else 1
    for k in range(size):
        work[_CHANGE, k] = scores[basis[k]] - tally[0, groups[basis[k]]]
        work[_GROUPS, k], work[_GROUPS + 1, k] = groups[basis[k]] == 0, groups[basis[k]] == 1
    solve_forward(factor, size, work, np.int64(_CHANGE), _CHANGE + n_groups)

    # In the factor's coordinates, keeping the groups' sums is an orthogonal projection.
    for row in range(_GROUPS + n_groups - 1, _CHANGE, -1):
        square = dot(work, row * side, work, row * side, size)
        for other in range(_CHANGE, row if square > 0 else 0):
            overlap = dot(work, row * side, work, other * side, size)
            add_row(-overlap / square, work, row * side, work, other, np.int64(0), size)
    sum0 = sum1 = 0.0
    for k in range(size - 1, -1, -1):
        known = dot(factor, k * side + k + 1, work, k + 1, size - k - 1)
        work[_DIRECTION, k] = (work[_CHANGE, k] - known) / factor[k, k]
        sum0 += 0 if groups[basis[k]] else work[_DIRECTION, k]
        sum1 += work[_DIRECTION, k] if groups[basis[k]] else 0
    for k in range(size):
        work[_DIRECTION, k] -= sum1 / tally[1, 1] if groups[basis[k]] else sum0 / tally[1, 0]


@compiled_with("factor")
def _advance(
    block: Any,
    rho: float,
    variables: tuple[Any, ...],
    state: tuple[Any, ...],
    tolerance: float,
    max_steps: int,
) -> bool:
    """Take steps for one call's share of work, and tell whether the method has ended."""
    scores, coefficients, lower, upper, groups = variables
    factor, basis, in_basis, counters, work, tally = state
    pause = counters[_WORK] + _CALL_WORK
    while counters[_WORK] < pause:
        size = counters[_SIZE]
        violation, entering = _price(variables, in_basis, tally)
        if not violation > tolerance or counters[_STEPS] >= max_steps:
            return True
        if counters[_WHOLE_STEPS] > _MAX_REFINEMENTS and in_basis[entering]:
            return True
        if (counters[_WHOLE_STEPS] > 0 or size == 0) and not in_basis[entering]:
            square = _border(block, rho, groups, factor, basis, size, entering, work)
            least = _LEAST_PIVOT * (abs(_entry(block, entering, entering)) + rho)
            factor[size, size] = np.sqrt(max(abs(square), least))
            basis[size], in_basis[entering] = entering, True
            tally[1, groups[entering]] += 1
            size += 1
            counters[_WHOLE_STEPS] = 0

        _newton_direction(factor, basis, size, scores, groups, tally, work)
        for i in range(len(scores)):
            work[_CHANGE, i] = 0
        for k in range(size):
            add_row(
                work[_DIRECTION, k],
                block[0],
                block[1][basis[k]],
                work,
                np.int64(_CHANGE),
                np.int64(0),
                len(scores),
            )
        slope = curvature = 0.0
        for k in range(size):
            slope += work[_DIRECTION, k] * (scores[basis[k]] - tally[0, groups[basis[k]]])
            curvature += work[_DIRECTION, k] * work[_CHANGE, basis[k]]

        # The length is 1 in exact arithmetic; this keeps a rounded factor from overshooting.
        length, leaving = max(0.0, slope / curvature) if curvature > max(slope, 0.0) else 1.0, -1
        for k in range(size):
            i, move = basis[k], work[_DIRECTION, k]
            room = (upper[i] if move > 0 else lower[i]) - coefficients[i]
            if move != 0 and room / move <= length:
                length, leaving = room / move, k
        for k in range(size):
            i, move = basis[k], work[_DIRECTION, k]
            reached = (
                (upper[i] if move > 0 else lower[i]) if k == leaving else coefficients[i] + length * move
            )
            coefficients[i] = max(lower[i], min(upper[i], reached))
        for i in range(len(scores)):
            scores[i] -= length * work[_CHANGE, i]

        counters[_WHOLE_STEPS] += 1
        if leaving >= 0:
            in_basis[basis[leaving]] = False
            remove_column(factor, basis, size, leaving)
            size -= 1
            counters[_WHOLE_STEPS] = 0
        counters[_SIZE] = size
        counters[_STEPS] += 1
        counters[_WORK] += (size + 16) * (len(scores) + 2 * size)
    return False
