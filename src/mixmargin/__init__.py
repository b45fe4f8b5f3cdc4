"""Gaussian mixtures, k-means and support vector machines that show they are right.

Names are imported on first use, so that a command's help does not wait for scikit-learn or Numba.
"""

import gc
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from mixmargin.version import __version__ as __version__

if TYPE_CHECKING:
    from mixmargin import explain, kernels, plot
    from mixmargin.errors import NotSeparableError
    from mixmargin.io import load, save
    from mixmargin.mixture import (
        BayesianGaussianMixture,
        GaussianMixture,
        GaussianMixtureSearch,
        KMeans,
        MixtureOutlierDetector,
    )
    from mixmargin.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM, SVCSearch

__all__ = [
    "SVC",
    "SVR",
    "BayesianGaussianMixture",
    "GaussianMixture",
    "GaussianMixtureSearch",
    "KMeans",
    "MixtureOutlierDetector",
    "NotSeparableError",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "SVCSearch",
    "explain",
    "kernels",
    "load",
    "plot",
    "save",
]

_SUBPACKAGES = ("explain", "kernels", "plot")
_HOMES = {
    "errors": ("NotSeparableError",),
    "io": ("load", "save"),
    "mixture": (
        "BayesianGaussianMixture",
        "GaussianMixture",
        "GaussianMixtureSearch",
        "KMeans",
        "MixtureOutlierDetector",
    ),
    "svm": ("SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM", "SVCSearch"),
}


def _load(subpackage: str) -> ModuleType:
    """Import a subpackage, with the garbage collector at rest until it is done.

    The libraries make a few hundred thousand objects that live as long as the process. Searching them for
    cycles again and again, as they age, would be a tenth of a small job's time.
    """
    is_usual = gc.isenabled() and not gc.get_freeze_count()  # A program that manages it is left to do so.
    if is_usual:
        gc.disable()
    try:
        return import_module(f"{__name__}.{subpackage}")
    finally:
        if is_usual:
            gc.freeze()  # This and its undoing put every object in the oldest generation, without a search.
            gc.unfreeze()
            gc.enable()


def __getattr__(name: str) -> object:
    if name in _SUBPACKAGES:
        return _load(name)
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(_load(home), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
