"""Which pictures a run of EM has."""

from functools import partial

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.moments import diagonals
from mixmargin.explain.mixtures.watching import Run
from mixmargin.explain.solution import Picture
from mixmargin.plot import worked_clusters as draw
from mixmargin.plot.curves import curve
from mixmargin.plot.worked import Scene


def run_pictures(
    X: Floats, names: list[str] | None, run: Run
) -> tuple[dict[str, Picture], tuple[Picture, ...]]:
    """Return the still pictures and the animation's frames, which all share one view."""
    history = [state.log_likelihood for state in run.states.values()]
    climb: dict[str, Picture] = {
        "likelihood": partial(curve, x=list(run.states), y=history, across="iteration", up="log-likelihood")
    }
    if X.shape[1] > 2:
        return climb, ()
    states = {number: run.states[number] for number in run.listed}
    widths = {number: np.sqrt(diagonals(state.covariances)) for number, state in states.items()}
    reach = np.vstack([state.means + side * widths[t] for t, state in states.items() for side in (-1, 1)])
    peaks = [np.exp(state.log_densities).max() for state in states.values()]
    peaks += [(state.weights / widths[t][:, 0]).max() / np.sqrt(2 * np.pi) for t, state in states.items()]
    frames = tuple(
        partial(
            draw.components,
            Scene(X, names, landmarks=reach),
            (state.weights, state.means, state.covariances),
            state.responsibilities,
            f"iteration {number}: log-likelihood {state.log_likelihood:.4f}",
            top=1.2 * max(peaks),
        )
        for number, state in states.items()
    )
    return {"mixture": frames[-1], "start": frames[0], **climb}, frames
