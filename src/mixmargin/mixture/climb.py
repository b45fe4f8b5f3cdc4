"""A run of EM steps that can be paused, judged and resumed."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Generic, cast

from mixmargin.backends import MixtureData
from mixmargin.backends.ascent import hastened, pooled, small_ascent
from mixmargin.backends.moments import Expectation
from mixmargin.mixture.acceleration import accelerated_steps
from mixmargin.mixture.diagnostics import Start
from mixmargin.mixture.em import EMStep, Model, P, em_steps
from mixmargin.mixture.likelihood import MaximumLikelihood
from mixmargin.mixture.parameters import Mixture
from mixmargin.mixture.stopping import Goal, Rule
from mixmargin.progress import Report, silent

#: After so many steps, a nearly empty column is the likely cause, and gets a few longer ones.
_CRAWL, _SPURT = 200, 30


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
        self._rows = pooled(data) if model.pooled and model.full else data
        self._steps: Iterator[EMStep[P]] = (accelerated_steps if accelerate else em_steps)(
            self._rows, model, start
        )
        self._small, self._may_hasten = None, False
        if accelerate and isinstance(model, MaximumLikelihood) and model.averaging:
            self._may_hasten = model.full and not (model.pooled or model.floor.has_ridge)
            self._small = small_ascent(data, model.averaging, cast("Mixture", start))

    def run(self, rule: Rule, max_steps: int, report: Report = silent) -> "Climb[P]":
        """Step until the rule is met, or there have been `max_steps` in all."""
        self.converged = bool(self.history) and rule(self.step, self.history)
        while not self.converged and len(self.history) < max_steps:
            if not self._leap(rule, max_steps):
                is_crawling = self._may_hasten and self.history and len(self.history) % _CRAWL == 0
                if is_crawling and (rows := hastened(self.data)):
                    self._steps = self._spurt(rows)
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

    def _spurt(self, rows: Expectation) -> Iterator[EMStep[P]]:
        """Take a few plain steps with another E step, and then go on as before."""
        yield from islice(em_steps(rows, self.model, self.mixture), _SPURT)
        yield from accelerated_steps(self._rows, self.model, self.mixture)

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
