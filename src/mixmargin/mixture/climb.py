"""A run of EM steps that can be paused, judged and resumed."""

import math
from collections.abc import Iterator
from typing import Any, Generic, cast

from mixmargin.backends import MixtureData
from mixmargin.backends.cpu.mixture import Rows
from mixmargin.backends.cpu.mixture.pooled import PooledRows
from mixmargin.backends.cpu.mixture.small import SmallAscent
from mixmargin.backends.moments import Expectation, Moments
from mixmargin.mixture.acceleration import accelerated_steps
from mixmargin.mixture.diagnostics import Start
from mixmargin.mixture.em import EMStep, Model, P, em_steps
from mixmargin.mixture.likelihood import MaximumLikelihood
from mixmargin.mixture.parameters import Mixture
from mixmargin.mixture.stopping import Goal, Rule
from mixmargin.progress import Report, silent

#: From this many columns on, it pays not to sum the covariances of tied components one by one.
_POOLED_COLUMNS = 5


class Climb(Generic[P]):
    """EM from one start."""

    #: The last step, once there has been one.
    step: EMStep[P]

    def __init__(self, data: MixtureData, model: Model[P], start: P, *, accelerate: bool = True) -> None:
        self.data, self.model = data, model
        #: The best parameters so far: the last M step's.
        self.mixture = start
        #: The objective per unit of weight, at each step.
        self.history: list[float] = []
        #: Whether the last call of `run` ended because its rule was met.
        self.converged = False
        self._rows = _expectation(data, model)
        self._steps: Iterator[EMStep[P]] = (accelerated_steps if accelerate else em_steps)(
            self._rows, model, start
        )
        self._small = _small_ascent(data, model, start) if accelerate else None

    def run(self, rule: Rule, max_steps: int, report: Report = silent) -> "Climb[P]":
        """Step until the rule is met, or there have been `max_steps` in all."""
        self.converged = bool(self.history) and rule(self.step, self.history)
        while not self.converged and len(self.history) < max_steps:
            if not self._leap(rule, max_steps):
                self.step = next(self._steps)
                self.history.append(self.step.objective / self.data.total_weight)
            self.mixture, self.converged = self.step.updated, rule(self.step, self.history)
            if report is not silent:
                report(None, f"step {len(self.history)}, {self.history[-1]:.6f} per row")
        return self

    def _leap(self, rule: Rule, max_steps: int) -> bool:
        """Have the back end take steps on its own, as many as the rule allows. Tell whether it took any."""
        if (small := self._small) is None:
            return False
        goal, most = (rule, max_steps - len(self.history)) if isinstance(rule, Goal) else (Goal(), 1)
        if heights := small.advance(tuple(goal), most):
            start, moments, end = small.last_step()
            step = EMStep(Mixture(*start), moments, Mixture(*end), moments.log_likelihood)
            self.step = cast("EMStep[P]", step)
            self.history += heights
        if small.is_stuck:
            mixture = self.step.updated if heights else self.mixture
            self._small, self._steps = None, accelerated_steps(self._rows, self.model, mixture)
        return bool(heights)

    def rest(self) -> "Climb[P]":
        """Free the accelerator's history, which is many times the size of the mixture. No step can follow."""
        self._steps, self._small = iter(()), None
        return self

    @property
    def height(self) -> float:
        """The last objective per unit of weight."""
        return self.history[-1] if self.history else -math.inf

    def summary(self, kind: str, collapsed: bool) -> Start:
        """Return this run's line in the diagnostics."""
        return Start(kind, self.height, self.data.n_rows, len(self.history), collapsed)


def _expectation(data: MixtureData, model: Model[Any]) -> Expectation:
    tied = model.pooled and model.full and isinstance(data, Rows) and not data.has_gaps
    return PooledRows(cast("Rows", data)) if tied and data.n_columns >= _POOLED_COLUMNS else data


def _small_ascent(data: MixtureData, model: object, start: Any) -> SmallAscent | None:
    if not (isinstance(model, MaximumLikelihood) and model.averaging and isinstance(data, Rows)):
        return None
    block = data.as_block(len(start.weights), full=model.full)
    return block and SmallAscent(block, model.averaging, Moments(*start[:3]), start.gaussians)
