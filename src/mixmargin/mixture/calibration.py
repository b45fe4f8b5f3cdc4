"""Learning which rows are usual, and the score below which a new row is not.

A mixture scores the rows that it was fitted to higher than new ones, so a quantile of those scores
raises too many alarms. The threshold is a quantile of held-out scores instead, as in cross-conformal
prediction (Vovk 2015). Each fold fits the chosen kind of mixture afresh. EM from the chosen one would
keep the components that it placed in the tails for the held-out rows, and raise too many alarms.

Training rows hold outliers too, and `contamination` finds two kinds to keep out of the mixture. A *rare
group* has won a component of its own, in which its rows would vouch for each other. A *stray* scores far
below all others. So few of either kind may yet be normal, and count towards the rate; many strays do not.
"""

import math
from typing import NamedTuple

import numpy as np

from mixmargin.arrays import Booleans, Floats
from mixmargin.mixture.contamination import (
    gross_outliers,
    in_rare_groups,
    only_components,
    strays_among,
    with_every_column,
)
from mixmargin.mixture.gaussian import GaussianMixture
from mixmargin.mixture.reasons import row_scores
from mixmargin.mixture.search import GaussianMixtureSearch
from mixmargin.mixture.strays import HANDFUL
from mixmargin.progress import progress_bar

#: A fold's mixture lacks some rows, and so fits a little worse. That matters only when rows are few.
_FOLDS_FOR_FEW, _FOLDS_FOR_MANY, _MANY_ROWS = 10, 5, 2000
#: Outliers may be normal up to this multiple of the rate. Strays leave this part of it to the other rows.
_RARE_RATES, _LEAST_LEFT = 2.0, 1 / 3
#: Neither kind of outlier makes up more than this share of the rows.
_MOST_SET_ASIDE = 0.1
#: A gross outlier can hide lesser ones, which show once it is gone.
_ROUNDS = 3
#: A mixture of more components than this is refitted without the outliers, and not searched for again.
_MANY_COMPONENTS = 9


class Calibration(NamedTuple):
    """The mixture of the usual rows, each row's held-out score, and the threshold."""

    mixture: GaussianMixture
    scores: Floats
    threshold: float


def calibrate(
    rows: Floats, search: GaussianMixtureSearch, rate: float, random: np.random.Generator
) -> Calibration:
    """Fit the usual rows, and find the score below which a new row falls with probability `rate`."""
    most = int(_MOST_SET_ASIDE * len(rows))
    most_rare = min(max(_RARE_RATES * rate * len(rows), HANDFUL), most)
    mixture = search.fit(rows).best_estimator_
    gross, rare = gross_outliers(mixture, rows, most), np.zeros(len(rows), bool)
    usual = ~gross
    for attempt in range(_ROUNDS):
        if attempt or gross.any():
            mixture = _choose_again(search, mixture, with_every_column(rows, usual))
        if not rare.any():
            rare[usual] = in_rare_groups(mixture, rows[usual], most_rare, rate)
            if rare.any():
                usual &= ~rare
                mixture = _choose_again(search, mixture, with_every_column(rows, usual))
        scores = _held_out_scores(search, mixture, rows, usual, random)
        strays = strays_among(scores, min(HANDFUL, most))
        if gross.any():  # They were found by a mixture that had seen the other rows, unlike these scores.
            strays |= gross & strays_among(np.where(rare, np.nan, scores), min(gross.sum() + HANDFUL, most))
        revised = (usual | gross) & ~strays
        if np.array_equal(revised, usual):
            break
        usual, gross = revised, gross & strays
    if (share := float(strays.mean())) <= _RARE_RATES * rate:
        rate = max(rate - share, _LEAST_LEFT * rate)
    return Calibration(mixture, scores, _threshold(scores[~strays], rate))


def _choose_again(search: GaussianMixtureSearch, earlier: GaussianMixture, rows: Floats) -> GaussianMixture:
    """Search for the mixture of fewer rows or, if the earlier one was long sought, refit that."""
    if search.n_components is None and len(np.unique(earlier.predict(rows))) > _MANY_COMPONENTS:
        refitted = _refit(earlier, rows)
        if not refitted.diagnostics_.collapsed:
            return refitted
    return search.fit(rows).best_estimator_


def _refit(mixture: GaussianMixture, rows: Floats) -> GaussianMixture:
    """Run EM on the rows, from the components that have any of them."""
    refitted = only_components(mixture, np.unique(mixture.predict(rows))).fit(rows)
    return refitted.set_params(weights_init=None, means_init=None, precisions_init=None)


def _held_out_scores(
    search: GaussianMixtureSearch, chosen: GaussianMixture, rows: Floats, usual: Booleans,
    random: np.random.Generator,
) -> Floats:  # fmt: skip
    options = {name: getattr(search, name) for name in ("random_state", "device", "n_threads")}
    n_folds = min(len(rows), _FOLDS_FOR_FEW if len(rows) < _MANY_ROWS else _FOLDS_FOR_MANY)
    folds, scores = random.permutation(len(rows)) % n_folds, np.empty(len(rows))
    with progress_bar("Held-out scores", shown=search.verbose) as report:
        for fold in range(n_folds):
            report(fold / n_folds, f"fold {fold + 1} of {n_folds}")
            training = with_every_column(rows, usual & (folds != fold))
            size = min(chosen.n_components, len(training))
            fitted = GaussianMixture(size, covariance_type=chosen.covariance_type, **options).fit(training)
            scores[folds == fold] = row_scores(fitted, rows[folds == fold])
    return scores


def _threshold(scores: Floats, rate: float) -> float:
    """Return the score below which a new row falls with probability `rate`.

    It falls below the j-th lowest of n with probability j / (n + 1). For a rate under 1 / (n + 1) there
    is no such score, and the tail is taken to be exponential, as that of a normal's log density is.
    """
    rank = rate * (len(scores) + 1)
    if rank >= 1:
        return float(np.quantile(scores, rate, method="weibull"))
    tail = np.sort(scores)[: math.isqrt(len(scores)) + 1]
    return float(tail[0] + (tail[-1] - tail[:-1]).mean() * math.log(rank))
