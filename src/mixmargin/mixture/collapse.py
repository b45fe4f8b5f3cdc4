"""Telling collapsed components from sound ones, and ranking fits so that a collapse earns nothing.

The likelihood grows without bound as a component shrinks onto a few rows or a repeated value, so the
likeliest fit that a search finds is often such a spike. A component has collapsed if the floor holds it
up in a direction in which the data do vary or are flat only for want of rows, or if it has few rows and
is far thinner than the rest. A shared variance is kept off the floor by any row that lies between the
repeated values, so it has collapsed once it is below that of rounding.
"""

from typing import Any, NamedTuple

import numpy as np

from mixmargin.arrays import Booleans, Floats, Integers
from mixmargin.backends.moments import Moments, diagonals
from mixmargin.mixture.climb import Climb
from mixmargin.mixture.floor import Floor
from mixmargin.mixture.likelihood import MaximumLikelihood
from mixmargin.mixture.parameters import Mixture, average, overall_covariance
from mixmargin.mixture.stopping import Rule
from mixmargin.progress import Report, silent

#: A variance is thin below this part of the pooled variance in the same direction.
_THIN = 1e-2
#: A collapse onto fewer rows than this is an accident of the sample, and not a repeated value.
_STRAY_ROWS = 3.5
#: Even when widened, a collapsed fit must lead a sound one by this much per row. A repeated value that
#: stands apart from all other rows does; a spike within a group does not.
_HANDICAP = 0.05
#: With this many rows beyond the number of columns, a thin component is no accident.
_ENOUGH_SPARE = 20
_PATIENCE = 40


class Verdict(NamedTuple):
    """How good a fit is. The greater `rank` is the better fit."""

    #: The numbers of the collapsed components.
    collapsed: tuple[int, ...]
    #: Whether no component has collapsed onto a few stray rows. A collapsed fit below `judge`'s bar is
    #: not looked into: it is not credible, and is not widened.
    credible: bool
    #: The fit with each collapsed component made as wide as the others.
    sound: Any
    #: That mixture's log-likelihood per row, less a handicap if any had collapsed.
    merit: float

    @property
    def rank(self) -> tuple[bool, float]:
        """A key to sort by."""
        return self.credible, self.merit

    def beats(self, other: "Verdict", margin: float) -> bool:
        """Tell whether this fit is the better one, by more than a margin of merit."""
        return self.rank > (other.credible, other.merit + margin)


def judge(climb: Climb[Any], bar: float = -np.inf) -> Verdict:
    """Judge the fit that a climb has reached. A collapse takes a pass, unless below the `bar` anyway."""
    data, model, mixture = climb.data, climb.model, climb.mixture
    if not (climb.history and isinstance(model, MaximumLikelihood)):  # A prior prevents collapse.
        return Verdict((), True, mixture, climb.height)
    collapsed, pinned = find_collapsed(model, mixture, climb.step.moments, data.n_rows)
    if not collapsed.any():
        return Verdict((), True, mixture, climb.height)
    numbers = tuple(collapsed.nonzero()[0].tolist())
    if climb.height < bar:
        return Verdict(numbers, False, mixture, climb.height)
    pooled, covariances = _pooled(mixture, ~collapsed, model.floor), mixture.covariances.copy()
    # A large component may be thin by right. Only its directions on the floor are in doubt.
    most = np.where(
        _has_few_rows(model, mixture, data.n_rows), data.n_columns, model.floor.count_pinned(covariances)
    )
    most[most == 0] = data.n_columns
    covariances[collapsed] = _widen(covariances[collapsed], pooled, model.floor, most[collapsed, None])
    widened = Mixture.of(mixture.weights, mixture.means, *model.floor.lift(covariances))
    merit = data.expected_moments(widened.gaussians, full=False).log_likelihood / data.total_weight
    merit -= _HANDICAP * (1 + collapsed.mean())
    rows = mixture.weights[pinned] * max(data.n_rows, data.total_weight)
    return Verdict(numbers, bool((rows >= _STRAY_ROWS).all()), widened, merit)


def pursue(climb: Climb[Any], rule: Rule, max_steps: int, report: Report = silent) -> Climb[Any]:
    """Run a climb, but give up where common axes are being fitted to collapsed components.

    The axes then creep towards the flat directions for thousands of steps, to a top that means nothing.
    """
    model = climb.model
    if isinstance(model, MaximumLikelihood) and model.structure.turns_common_axes:
        climb.run(rule, min(max_steps, _PATIENCE), report)
        if not climb.converged and len(climb.history) < max_steps and judge(climb).collapsed:
            return climb
    return climb.run(rule, max_steps, report)


def find_collapsed(
    model: MaximumLikelihood, mixture: Mixture, moments: Moments, n_rows: int
) -> tuple[Booleans, Booleans]:
    """Return which components have collapsed, and which of them all the way to the floor."""
    floor, structure, covariances = model.floor, model.structure, mixture.covariances
    if model.fixed.covariances is not None:
        return np.zeros(len(covariances), bool), np.zeros(len(covariances), bool)
    # A common volume lifts a flat component off the floor by stretching it, so look at its own rows.
    stretched = structure.volume == "E" and structure.shape == "V"
    own = floor.lift(floor.add_ridge(moments.covariances))[0] if stretched else covariances
    directions = floor.count_pinned(own[:1]).repeat(len(own)) if model.pooled else floor.count_pinned(own)
    if directions.any():
        directions -= _flat_by_right(floor, overall_covariance(mixture.as_moments()), n_rows)
    pinned = directions > 0
    thin = _has_few_rows(model, mixture, n_rows) & (not model.pooled)
    if thin.any():
        pooled, W = average(mixture.weights, covariances), mixture.gaussians.whiteners[thin]
        ratios = W * pooled * W if W.ndim == 2 else np.linalg.eigvalsh(W @ pooled @ W.mT)
        thin[thin] = ratios.max(axis=1) * _THIN > 1
    if not structure.volume == structure.shape == "V":
        narrow = np.maximum(diagonals(covariances), diagonals(moments.covariances)) < floor.rounding
        # A sphere gains nothing from one such column, since the others set its width.
        thin |= narrow.all(axis=1) if structure.shape == "I" else narrow.any(axis=1)
    return pinned | thin, pinned


def _flat_by_right(floor: Floor, overall: Floats, n_rows: int) -> int:
    """Return the number of directions in which the data do not vary, and would not with more rows."""
    flat = int(floor.count_pinned(overall)[0])
    if overall.ndim == 2 or overall.shape[1] - flat < n_rows - 1:
        return flat
    return int(floor.count_pinned(diagonals(overall))[0])  # The rows span all that so few can.


def _has_few_rows(model: MaximumLikelihood, mixture: Mixture, n_rows: int) -> Booleans:
    """Tell which components have hardly more rows than it takes to define a covariance."""
    needed = mixture.means.shape[1] + 1 if model.full else 2
    return mixture.weights * n_rows < needed + min(needed + 2, _ENOUGH_SPARE)


def _pooled(mixture: Mixture, sound: Booleans, floor: Floor) -> Floats:
    """Return the sound components' average covariance, or the best stand-in if there are none."""
    if sound.any():
        return average(mixture.weights[sound], mixture.covariances[sound])
    pooled, overall = average(mixture.weights, mixture.covariances), overall_covariance(mixture.as_moments())
    flat = floor.count_pinned(pooled)[0] - floor.count_pinned(overall)[0]
    return _widen(pooled, overall, floor, int(flat)) if flat > 0 else pooled


def _relative(covariances: Floats, reference: Floats, floor: Floor) -> tuple[Floats, Floats]:
    """Return variances over the reference's, along axes that make both diagonal, and those axes."""
    if covariances.ndim == 2:
        return covariances / reference, reference
    reference, W = floor.lift(reference)
    ratios, vectors = np.linalg.eigh(W @ covariances @ W.mT)
    return ratios, np.linalg.inv(W) @ vectors


def _widen(covariances: Floats, reference: Floats, floor: Floor, most: Integers | int) -> Floats:
    """Give the covariances the reference's variance in their thinnest directions, at `most` so many."""
    ratios, axes = _relative(covariances, reference, floor)
    missing = np.where((ratios < _THIN) & (ratios.argsort().argsort() < most), 1 - ratios, 0)
    return covariances + (missing * axes if axes.ndim == 2 else axes * missing[:, None, :] @ axes.mT)
