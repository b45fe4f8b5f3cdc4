"""k-means: the estimator, and its solvers as plain functions.

rows = cluster_rows(X, weights, team)
centres = kmeans_plusplus(working_sample(rows, n_clusters, random), n_clusters, random)
labels = lloyd(rows, centres).last.partition.labels()
"""

from mixmargin.mixture.kmeans.estimator import KMeans, KMeansDiagnostics
from mixmargin.mixture.kmeans.lloyd import Descent, LloydStep, lloyd, lloyd_steps
from mixmargin.mixture.kmeans.seeding import kmeans_plusplus, random_rows, working_sample

__all__ = [
    "Descent",
    "KMeans",
    "KMeansDiagnostics",
    "LloydStep",
    "kmeans_plusplus",
    "lloyd",
    "lloyd_steps",
    "random_rows",
    "working_sample",
]
