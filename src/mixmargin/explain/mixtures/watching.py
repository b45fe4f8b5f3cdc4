"""Watching the EM loop on a few points, and keeping everything that a reader would want to see."""

from dataclasses import dataclass, field, replace

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends import MixtureRows, mixture_data, open_device
from mixmargin.backends.moments import Gaussians, as_matrices, diagonals
from mixmargin.explain.exact import denoise
from mixmargin.mixture.em import em_steps
from mixmargin.mixture.floor import Floor
from mixmargin.mixture.likelihood import MaximumLikelihood
from mixmargin.mixture.parameters import Mixture
from mixmargin.mixture.starts import moments_from
from mixmargin.mixture.stopping import small_gain, small_move, steady_labels
from mixmargin.mixture.structures import Structure

MOST_ITERATIONS = 1000
STOP_RULES = {
    "labels_unchanged": "no point changes its likeliest component",
    "mean_log_likelihood_change": "log-likelihood per point changes by less than tol",
    "total_log_likelihood_change": "total log-likelihood changes by less than tol",
    "parameter_change": "no parameter changes by tol or more",
}
#: Below this effective count, a component's new mean would be one rounding error over another.
_EMPTY = 1e-15
_MOST_LISTED = 25


@dataclass(frozen=True, eq=False)
class State:
    """A mixture, and its E step on the points."""

    weights: Floats
    means: Floats
    covariances: Floats
    #: Of each point under each component, without the weights.
    densities: Floats
    responsibilities: Floats
    log_densities: Floats
    labels: Integers

    @classmethod
    def of(cls, mixture: Mixture, data: MixtureRows, scale: Floats) -> "State":
        """Score the points. `scale` is the size of their coordinates, beside which a mean may be 0."""
        _, means, whiteners = mixture.gaussians
        alone = (Gaussians.weighted(np.zeros(1), means[[k]], whiteners[[k]]) for k in range(len(means)))
        densities = np.exp([data.scores(one).log_densities for one in alone]).T
        scores = data.scores(mixture.gaussians, responsibilities=True)
        covariances = as_matrices(mixture.covariances)
        widths = np.sqrt(diagonals(covariances))
        return cls(
            mixture.weights,
            denoise(means, scale),
            denoise(covariances, widths[:, :, None] * widths[:, None]),
            densities,
            scores.responsibilities,
            scores.log_densities,
            scores.labels.astype(np.intp),
        )

    @property
    def log_likelihood(self) -> float:
        """The total over the points."""
        return float(self.log_densities.sum())


@dataclass
class Run:
    """The states that EM went through, and how it ended."""

    #: Keyed by the number of M steps taken. From given responsibilities, the first is number 1.
    states: dict[int, State] = field(default_factory=dict)
    #: For each stop rule that has fired, the M steps taken until it first did.
    fired: dict[str, int] = field(default_factory=dict)
    #: Components that the next M step would leave without a point, or without spread in some direction.
    empty: list[int] = field(default_factory=list)
    collapsed: list[int] = field(default_factory=list)
    #: What that step would give. Of its fields, only the parameters mean anything.
    beyond: State | None = None

    @property
    def converged(self) -> bool:
        """Whether every stop rule has fired, and nothing broke down afterwards."""
        return len(self.fired) == len(STOP_RULES) and self.beyond is None

    @property
    def listed(self) -> list[int]:
        """The iterations that a table or an animation shows: of a long run, the first ones and the last."""
        numbers = list(self.states)
        return numbers if len(numbers) <= _MOST_LISTED else [*numbers[: _MOST_LISTED - 5], *numbers[-3:]]


def watch(X: Floats, start: Mixture | Floats, kind: str, iterations: int | None, tol: float) -> Run:
    """Run EM from a mixture or from responsibilities, for some M steps or until every stop rule has fired."""
    run, scale = Run(), abs(X).max(axis=0)
    with open_device("cpu", 1) as team:
        data = mixture_data(X, None, team)
        model = MaximumLikelihood(Structure.named(kind), Floor.under(data))
        rules = steady_labels(data, 0), small_gain(tol * len(X)), small_gain(tol), small_move(tol)

        def keep(number: int, mixture: Mixture) -> bool:
            """Record the result of an M step, unless it has degenerated."""
            state = State.of(mixture, data, scale)
            run.empty = np.flatnonzero(len(X) * mixture.weights < _EMPTY).tolist()
            run.collapsed = np.flatnonzero(model.floor.count_pinned(mixture.covariances)).tolist()
            if run.empty or run.collapsed:
                floor = 2 * np.sqrt(np.outer(model.floor.variances, model.floor.variances))
                run.beyond = replace(state, covariances=state.covariances * (abs(state.covariances) > floor))
            else:
                run.states[number] = state
            return run.beyond is None

        if isinstance(start, Mixture):
            run.states[0] = State.of(start, data, scale)
        elif not keep(1, start := model.maximize(moments_from(X, start, full=model.full))):
            return run
        numbers = range(max(run.states) + 1, 1 + (MOST_ITERATIONS if iterations is None else iterations))
        for number, step in zip(numbers, em_steps(data, model, start), strict=False):
            if not keep(number, step.updated):
                break
            history = [run.states[t].log_likelihood for t in (number - 1, number)]
            for name, rule in zip(STOP_RULES, rules, strict=True):
                if name not in run.fired and rule(step, history):
                    run.fired[name] = number
            if iterations is None and len(run.fired) == len(rules):
                break
    return run
