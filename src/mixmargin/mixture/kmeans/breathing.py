"""Breathing k-means (Fritzke 2020), which leaves the local optima that trap Lloyd's steps.

A breath adds a few centres where the error is greatest, runs Lloyd's steps, takes away as many
centres where they are least useful, and runs the steps again. So centres jump from crowded regions to
starved ones. After a breath that gains nothing the next is shallower, until none is left.
"""

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends import ClusterSample, Solution
from mixmargin.mixture.kmeans.lloyd import lloyd
from mixmargin.progress import Report, silent

#: The most centres that one breath moves.
_DEPTH = 5
#: A breath must lower the distortion by this fraction to count as a gain.
_PROGRESS = 1e-4
#: Lloyd's steps need only show where they lead; the caller finishes the winner.
_ROUGH_GAIN = 1e-4
#: A new centre starts this many of its cluster's radii from the old one.
_NUDGE = 0.01


def settle(sample: ClusterSample, centres: Floats) -> Solution:
    """Return roughly the local optimum to which Lloyd's steps lead."""
    small = sample.solve_small(centres, _ROUGH_GAIN)
    return small or sample.appraise(lloyd(sample, centres, least_gain=_ROUGH_GAIN).last.centres)


def breathe(
    sample: ClusterSample, start: Solution, random: np.random.Generator, report: Report = silent
) -> Solution:
    """Return the best solution that breathing reaches from a local optimum."""
    best = current = start
    least = float(start.errors.sum())
    mass = sample.weights.sum()
    n_clusters = len(start.centres)
    depth = min(_DEPTH, (n_clusters + 1) // 2) if n_clusters > 1 else 0
    while depth > 0 and 0 < least < np.inf:
        report(None, f"breathing, distortion {least:.6g}")
        grown = settle(sample, _breathe_in(current, depth, mass, random))
        current = settle(sample, _breathe_out(grown, depth))
        distortion = float(current.errors.sum())
        if not distortion < (1 - _PROGRESS) * least:
            depth -= 1
        if distortion < least:
            best, least = current, distortion
    return best


def _breathe_in(solution: Solution, count: int, mass: float, random: np.random.Generator) -> Floats:
    """Add a centre beside each of those with the greatest error."""
    centres, errors, _ = solution
    worst = errors.argsort()[-count:]
    radii = np.sqrt(errors[worst] * (len(centres) / mass / centres.shape[1]))
    nudges = random.normal(0, _NUDGE, (count, centres.shape[1])) * radii[:, None]
    return np.concatenate([centres, centres[worst] + nudges])


def _breathe_out(solution: Solution, count: int) -> Floats:
    """Drop the least useful centres, but spare each one's neighbour, whose use has just grown."""
    centres = solution.centres
    kept = np.ones(len(centres), bool)
    spared: set[int] = set()
    for k in solution.utilities.argsort().tolist():
        if k in spared:
            continue
        kept[k] = False
        count -= 1
        if count == 0:
            break
        offsets = centres - centres[k]
        distances = np.vecdot(offsets, offsets)
        distances[k] = np.inf
        spared.add(int(distances.argmin()))
    return centres[kept]
