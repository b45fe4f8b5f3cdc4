"""The passes of a Gaussian mixture on a GPU. All arithmetic is in float64, whatever the rows' type."""

from mixmargin.backends.cuda.mixture.rows import CardRows

__all__ = ["CardRows"]
