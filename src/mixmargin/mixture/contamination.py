"""Finding the training rows that a mixture should not have learnt from.

Many outliers mask each other: they win a wide component, or widen one. So the rows most in doubt are
left out, as in the concentration steps of Rousseeuw and Van Driessen (1999), and are then judged by the
mixture of the rest. Those beyond a gap are *gross*, unless they look like one more group.
"""

import numpy as np

from mixmargin.arrays import Booleans, Floats, Integers
from mixmargin.backends import open_device
from mixmargin.backends.moments import diagonals
from mixmargin.mixture.climb import Climb
from mixmargin.mixture.floor import Floor
from mixmargin.mixture.gaussian import GaussianMixture
from mixmargin.mixture.likelihood import MaximumLikelihood
from mixmargin.mixture.parameters import Mixture
from mixmargin.mixture.reasons import row_scores
from mixmargin.mixture.stopping import near_the_top
from mixmargin.mixture.strays import HANDFUL, beyond_a_gap
from mixmargin.mixture.structures import Structure
from mixmargin.mixture.workspace import Workspace

#: A stray lies this many times further below the median score than the next row. Even where that
#: distance has no finite mean, this costs less than half a normal row on average.
_STRAY_GAP = 4.0
#: A rare group's nearest tenth lies this many times further below the median than rows that just pass.
_GROUP_GAP, _NEAREST = 2.0, 0.1
#: The mixture of the rest need only be rough.
_CORE_GAIN, _CORE_STEPS = 1e-3, 10
#: Far rows are scatter, not a group, if a column's variance is this many times that of any component.
_SCATTERED = 16.0
#: A value that far rows share is a code, not a measurement, this many deviations from every component.
_CODE_DEVIATIONS = 10.0
#: Fewer rows than this are no group either, if they lie this far below the median score (25 deviations).
_GROUP_ROWS, _REMOTE = 20, 300.0


def strays_among(scores: Floats, most: int) -> Booleans:
    """Tell which scores, `most` at most, lie far below all others. NaN is none."""
    return beyond_a_gap(1 + np.nanmedian(scores) - scores, most, _STRAY_GAP)


def in_rare_groups(mixture: GaussianMixture, rows: Floats, most: float, rate: float) -> Booleans:
    """Tell which rows, `most` at most, belong to small components that stand apart from the others.

    A small component that joins on to the others is their tail. Without it, its rows would use up the rate.
    """
    owners = mixture.predict(rows)
    rare = _in_smallest_components(owners, most)
    if rare.any():
        scores = row_scores(only_components(mixture, np.unique(owners[~rare])), rows)
        depths = np.median(scores) - scores
        edge = np.quantile(depths[~rare], 1 - min(rate, _NEAREST))
        for owner in np.unique(owners[rare]):
            rare[owners == owner] = np.quantile(depths[owners == owner], _NEAREST) > _GROUP_GAP * edge
    return rare


def only_components(mixture: GaussianMixture, components: Integers) -> GaussianMixture:
    """Return the mixture of some of the components, from which its `fit` starts."""
    return mixture._sibling(mixture._mixture().as_moments().take(components), mixture.covariance_type)


def _in_smallest_components(owners: Integers, most: float) -> Booleans:
    """Tell which rows belong to the smallest components that together hold at most `most` rows."""
    sizes = np.bincount(owners)
    order = np.argsort(sizes, kind="stable")
    return np.isin(owners, order[np.cumsum(sizes[order]) <= most])


def with_every_column(rows: Floats, kept: Booleans) -> Floats:
    """Return the kept rows, and the few others without which a column would be empty."""
    present = ~np.isnan(rows)
    needed: Floats = rows[kept | present[:, ~present[kept].any(axis=0)].any(axis=1)]
    return needed


def gross_outliers(mixture: GaussianMixture, rows: Floats, most: int) -> Booleans:
    """Tell which of the rows that the mixture was fitted to, `most` at most, are gross outliers."""
    owners = mixture.predict(rows)
    doubted = _in_smallest_components(owners, most)
    doubted[np.argsort(np.where(doubted, np.inf, row_scores(mixture, rows)))[:most]] = True
    core = _fit_core(mixture, rows, ~doubted, np.unique(owners[~doubted]))
    fitted = GaussianMixture.from_parameters(core.weights, core.means, core.covariances, _layout(core))
    scores = row_scores(fitted.set_params(n_threads=mixture.n_threads), rows)
    far, depths = strays_among(scores, int(doubted.sum())), np.median(scores) - scores
    enough = min(_GROUP_ROWS, core.weights.min() * len(rows) / 2)
    for owner in np.flatnonzero(np.bincount(owners[far]) > HANDFUL):
        members = far & (owners == owner)
        is_remote = members.sum() < enough and depths[members].min() > _REMOTE
        if not is_remote and _look_like_a_group(rows[members], core):
            far &= ~members
    far[np.argsort(np.where(far, scores, np.inf))[most:]] = False
    return far


def _layout(mixture: Mixture) -> str:
    return "full" if mixture.covariances.ndim == 3 else "diag"


def _fit_core(mixture: GaussianMixture, rows: Floats, kept: Booleans, components: Integers) -> Mixture:
    """Refit some components to the kept rows, above a floor that keeps rare values from seeming far."""
    core = with_every_column(rows, kept)
    with open_device("cpu", mixture.n_threads) as team:
        data = Workspace.of(core, None, team, merge=False).data
        # A column that seldom leaves one value, such as a rare flag, is to decide nothing.
        least, low, high, greatest = np.nanquantile(rows, [0, 0.1, 0.9, 1], axis=0, method="nearest").astype(
            float
        )
        floor = Floor(
            np.maximum(Floor.under(data).coarse(core).variances, (low == high) * (greatest - least) ** 2)
        )
        structure = Structure.named(mixture.covariance_type)
        model = MaximumLikelihood(structure if structure.full else Structure.named("diag"), floor)
        climb = Climb(data, model, mixture._mixture().take(components))
        return climb.run(near_the_top(_CORE_GAIN), _CORE_STEPS).mixture


def _look_like_a_group(rows: Floats, core: Mixture) -> bool:
    """Tell whether far rows are about as compact as a component, and share no code such as 999."""
    observed, variances = np.ma.masked_invalid(rows), diagonals(core.covariances)
    is_scattered = observed.var(axis=0) > _SCATTERED * variances.max(axis=0)
    is_far = (np.abs(observed.mean(axis=0) - core.means) > _CODE_DEVIATIONS * np.sqrt(variances)).all(axis=0)
    is_code = is_far & (observed.ptp(axis=0) == 0) & (observed.count(axis=0) > 1)
    return not np.ma.filled(is_scattered | is_code, False).any()
