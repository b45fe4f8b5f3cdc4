"""Gaussian mixtures, k-means and support vector machines that show they are right.

Names are imported on first use, so that a command's help does not wait for scikit-learn or Numba.
"""

from importlib import import_module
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


def __getattr__(name: str) -> object:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
