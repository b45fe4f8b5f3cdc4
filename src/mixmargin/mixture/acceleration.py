"""EM in a fraction of the steps, by quasi-Newton extrapolation (Jamshidian and Jennrich 1997).

An EM step is the gradient times the inverse of the complete-data information. So each step also gives
the gradient for nothing, and L-BFGS with the EM step as its preconditioner learns the slow directions.
Unlike a fixed-point accelerator, it climbs away from saddles. A jump is kept only if it raises the
objective, and otherwise the plain step is taken.
"""

from collections.abc import Iterator

from mixmargin.backends.ascent import Secants
from mixmargin.backends.moments import Expectation
from mixmargin.mixture.em import EMStep, Model, P, em_step


def accelerated_steps(data: Expectation, model: Model[P], mixture: P) -> Iterator[EMStep[P]]:
    """Yield EM steps without end, each from a mixture that is no worse than the last one's."""
    step = em_step(data, model, mixture)
    yield step
    step = em_step(data, model, step.updated)
    yield step
    secants = Secants(step.moments, model.pooled, model.floor.variances + model.floor.ridge)
    while True:
        start, plain = model.summarise(step.mixture), model.summarise(step.updated)
        secants.learn(start, plain, step.mixture.gaussians.whiteners)
        while target := secants.propose():
            trial = em_step(data, model, model.maximize(target, step.updated))
            if trial.objective >= step.objective:
                break
        else:
            trial = em_step(data, model, step.updated)
        yield (step := trial)
