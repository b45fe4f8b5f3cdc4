"""An interior-point method for a dense block: Mehrotra's predictor and corrector (SIAM J. Optim. 2, 1992).

Its thirty or so factorisations do not depend on how many variables change sides, so it brings a large,
ill-conditioned block close to the optimum where the active-set method would need a step for each.
With slacks u = beta - lower and v = upper - beta, and their multipliers y and z, it follows

    s - b + y - z = 0,    u y = v z = mu,    and each group's sum held,

as mu falls. The two variables of a regression's row share one line of the linear system.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.variables import Variables

MAX_ITERATIONS = 60
#: Steps stop this short of the bounds.
_TO_BOUNDARY = 0.99
#: A step this short shows that rounding has taken over the directions.
_STALLED = 1e-6
#: Coefficients are kept within this multiple of the largest so far, which also makes the bounds finite.
_TRUST = 1e4
#: Added to the diagonal, as a share of the trace: enough to outweigh the rounding of K.
_RIDGE = 2e-16
#: A factorisation takes so many columns at a time, and a task so many of their rows.
_PANEL, _STRIP = 192, 384


def interior_point(
    block: Floats, lines: Integers, variables: Variables, tolerance: float, team: Team
) -> tuple[Floats, int]:
    """Return feasible coefficients that are no worse than the given ones, and the iterations taken.

    Variable i has line ``lines[i]`` of the block, which at most one neighbour shares.
    """
    scores, origin, groups = variables.scores, variables.coefficients, variables.groups
    reach = _TRUST * np.abs(origin).max()
    lower, upper = np.maximum(variables.lower, -reach), np.minimum(variables.upper, reach)
    members = np.array([groups == group for group in range(groups.max() + 1)], dtype=np.float64)

    def pull(change: Floats) -> Floats:
        return (block @ np.bincount(lines, change, len(block)))[lines]

    u = np.clip(origin - lower, 0.1 * (upper - lower), 0.9 * (upper - lower))
    slacks, intercepts = np.array([u, upper - lower - u]), np.zeros(len(members))
    duals = np.mean((np.abs(scores - pull(lower + u - origin)) + tolerance) * (upper - lower)) / slacks
    diagonal, root = float(np.abs(block.diagonal()).max()), np.empty(block.shape)
    for iteration in range(1, MAX_ITERATIONS + 1):  # noqa: B007
        change = np.where(slacks[0] < slacks[1], lower + slacks[0], upper - slacks[1]) - origin
        residual, mu = scores - pull(change) - intercepts @ members, float(np.mean(slacks * duals))
        # A multiplier above the tolerance now has a slack too small to move any score by that much.
        if not mu * diagonal > 0.01 * tolerance**2:
            break
        solve = _factorise(block, lines, (duals / slacks).sum(axis=0), members, -members @ change, root, team)
        if solve is None:
            break
        aim = np.zeros_like(slacks)
        for _ in range(2):  # Predict with mu = 0, then correct.
            step, shift = solve(residual + aim[0] / slacks[0] - aim[1] / slacks[1])
            slack_steps = np.array([step, -step])
            dual_steps = (aim - duals * slack_steps) / slacks - duals
            length = 1 / max(1.0, (-slack_steps / slacks).max(), (-dual_steps / duals).max())
            if length < _STALLED:
                break
            reached = np.mean((slacks + length * slack_steps) * (duals + length * dual_steps))
            aim = mu * (reached / mu) ** 3 - slack_steps * dual_steps
        if length < _STALLED:
            break
        length *= _TO_BOUNDARY
        slacks, duals = slacks + length * slack_steps, duals + length * dual_steps
        intercepts += length * shift

    # Put on its bound what is held there, and let the others restore the sums.
    at_lower, at_upper = duals > diagonal * slacks
    found = np.where(at_lower, lower, np.where(at_upper, upper, np.clip(origin + change, lower, upper)))
    # With epsilon = 0 the two edges of a row are one, and the path ends with needless mass on both.
    partners = _partners(lines)
    is_moot = (groups == groups[partners]) & ((scores - scores[partners]) * np.sign(found) <= tolerance)
    overlap = np.minimum(np.abs(found), np.abs(found[partners])) * (is_moot & (found * found[partners] < 0))
    found -= np.sign(found) * overlap
    for member in members:
        excess, room = member @ (found - origin), member * np.minimum(found - lower, upper - found)
        if abs(excess) > room.sum():
            return origin.copy(), iteration
        found -= excess / (room.sum() or 1.0) * room
    gain = (found - origin) @ (scores - pull(found - origin) / 2)
    return found if gain > 0 else origin.copy(), iteration


def _partners(lines: Integers) -> Integers:
    """Return for each variable the other one of its line, or itself."""
    positions = np.arange(len(lines))
    return np.bincount(lines, positions)[lines].astype(np.int64) - positions * (np.bincount(lines)[lines] - 1)


def _cholesky(block: Floats, ridge: Floats, root: Floats, team: Team) -> bool:
    """Write the lower factor of block + diag(ridge) to `root`, and tell whether there is one.

    LAPACK's own would keep to one thread inside a team, and ignore Ctrl-C for a second.
    """

    def reduced(rows: slice, panel: slice) -> Floats:
        return block[rows, panel] - root[rows, : panel.start] @ root[panel, : panel.start].T

    def solve_strip(panel: slice, corner: Floats, strip: slice) -> None:
        rows = slice(panel.stop + strip.start, panel.stop + strip.stop)
        root[rows, panel] = blas.dtrsm(1.0, corner, reduced(rows, panel).T, lower=True, overwrite_b=True).T

    for panel in spans(len(block), _PANEL):
        corner, failed = lapack.dpotrf(reduced(panel, panel) + np.diag(ridge[panel]), lower=True)
        if failed:
            return False
        root[panel, panel] = corner
        team.map(partial(solve_strip, panel, corner), spans(len(block) - panel.stop, _STRIP))
    return True


def _factorise(
    block: Floats, lines: Integers, stiffness: Floats, members: Floats, lack: Floats, root: Floats, team: Team
) -> Callable[[Floats], tuple[Floats, Any]] | None:
    """Return the solver of (K + diag(stiffness)) d + members' b = r with members d = lack, if K allows."""
    partners = _partners(lines)
    softness = np.bincount(lines, 1 / stiffness)
    shares = 1 / stiffness / softness[lines]
    if not _cholesky(block, 1 / softness + _RIDGE * np.abs(block.diagonal()).sum(), root, team):
        return None

    def unconstrained(r: Floats) -> Floats:
        together = lapack.dpotrs(root.T, np.bincount(lines, shares * r))[0]
        return shares * together[lines] + (r - r[partners]) / (stiffness + stiffness[partners])

    responses = np.array([unconstrained(member) for member in members])

    def solve(r: Floats) -> tuple[Floats, Any]:
        step = unconstrained(r)
        shift = np.linalg.lstsq(members @ responses.T, members @ step - lack)[0]
        return step - shift @ responses, shift

    return solve
