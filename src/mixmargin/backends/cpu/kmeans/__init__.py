"""The k-means passes on the CPU. `mixmargin.backends.clustering` states what they must do."""

from mixmargin.backends.cpu.kmeans.rows import CpuClusterRows

__all__ = ["CpuClusterRows"]
