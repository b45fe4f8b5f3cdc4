"""Gaussian mixtures and k-means."""

from mixmargin.mixture.kmeans import KMeans

__all__ = ["KMeans"]
