"""A run of EM steps that can be paused, judged and resumed."""

import math
from collections.abc import Iterator
from typing import Generic

from mixmargin.backends import MixtureData
from mixmargin.mixture.acceleration import accelerated_steps
from mixmargin.mixture.diagnostics import Start
from mixmargin.mixture.em import EMStep, Model, P, em_steps
from mixmargin.mixture.stopping import Rule
from mixmargin.progress import Report, silent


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
        self._steps: Iterator[EMStep[P]] = (accelerated_steps if accelerate else em_steps)(data, model, start)

    def run(self, rule: Rule, max_steps: int, report: Report = silent) -> "Climb[P]":
        """Step until the rule is met, or there have been `max_steps` in all."""
        self.converged = bool(self.history) and rule(self.step, self.history)
        while not self.converged and len(self.history) < max_steps:
            self.step = next(self._steps)
            self.mixture = self.step.updated
            self.history.append(self.step.objective / self.data.total_weight)
            self.converged = rule(self.step, self.history)
            if report is not silent:
                report(None, f"step {len(self.history)}, {self.history[-1]:.6f} per row")
        return self

    def rest(self) -> "Climb[P]":
        """Free the accelerator's history, which is many times the size of the mixture. No step can follow."""
        self._steps = iter(())
        return self

    @property
    def height(self) -> float:
        """The last objective per unit of weight."""
        return self.history[-1] if self.history else -math.inf

    def summary(self, kind: str, collapsed: bool) -> Start:
        """Return this run's line in the diagnostics."""
        return Start(kind, self.height, self.data.n_rows, len(self.history), collapsed)
