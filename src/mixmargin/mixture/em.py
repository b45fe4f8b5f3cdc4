"""The one EM loop (Dempster, Laird and Rubin 1977).

The E step gives row x to component k in proportion to weight_k N(x | mean_k, C_k), and returns each
component's moments. The M step turns the moments into parameters, and is all that differs between
covariance structures and between maximum likelihood and variational Bayes.
"""

from collections.abc import Iterator
from typing import Generic, NamedTuple, Protocol, TypeVar

from mixmargin.arrays import Floats
from mixmargin.backends.moments import Expectation, Gaussians, Moments
from mixmargin.mixture.floor import Floor


class Parameters(Protocol):
    """What the loop needs to know of a model's parameters."""

    @property
    def weights(self) -> Floats: ...  # noqa: D102
    @property
    def means(self) -> Floats: ...  # noqa: D102
    @property
    def covariances(self) -> Floats: ...  # noqa: D102
    @property
    def gaussians(self) -> Gaussians: ...  # noqa: D102


P = TypeVar("P", bound=Parameters)


class Model(Protocol[P]):
    """An M step, and the quantity that it raises."""

    #: Whether it needs whole covariance matrices, or only their diagonals.
    full: bool
    #: Whether `summarise` gives all components the same covariance.
    pooled: bool
    floor: Floor

    def maximize(self, moments: Moments, previous: P | None = None) -> P:
        """Take the M step."""

    def summarise(self, mixture: P) -> Moments:
        """Return moments on which the M step gives this mixture."""

    def objective(self, moments: Moments, updated: P) -> float:
        """Return the total that this step has reached."""


class EMStep(NamedTuple, Generic[P]):
    """One step: the E step from `mixture` gave `moments`, and the M step on those gave `updated`."""

    mixture: P
    moments: Moments
    updated: P
    #: For maximum likelihood, the total log-likelihood of `mixture`.
    objective: float


def em_step(data: Expectation, model: Model[P], mixture: P) -> EMStep[P]:
    """Take one E step and one M step."""
    moments = data.expected_moments(mixture.gaussians, full=model.full)
    updated = model.maximize(moments, mixture)
    return EMStep(mixture, moments, updated, model.objective(moments, updated))


def em_steps(data: Expectation, model: Model[P], mixture: P) -> Iterator[EMStep[P]]:
    """Yield textbook EM steps without end; the caller decides when to stop."""
    while True:
        step = em_step(data, model, mixture)
        yield step
        mixture = step.updated
