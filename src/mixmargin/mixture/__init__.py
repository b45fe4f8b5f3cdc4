"""Gaussian mixtures and k-means."""

from mixmargin.mixture.bayesian import BayesianGaussianMixture
from mixmargin.mixture.gaussian import GaussianMixture
from mixmargin.mixture.kmeans import KMeans
from mixmargin.mixture.outliers import MixtureOutlierDetector
from mixmargin.mixture.search import GaussianMixtureSearch

__all__ = [
    "BayesianGaussianMixture",
    "GaussianMixture",
    "GaussianMixtureSearch",
    "KMeans",
    "MixtureOutlierDetector",
]
