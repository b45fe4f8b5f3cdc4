"""The passes of k-means on a GPU. Labels and sums are those of float64, whatever the rows' type."""

from mixmargin.backends.cuda.kmeans.rows import CardClusterRows

__all__ = ["CardClusterRows"]
