"""The passes of a Gaussian mixture on the CPU, and the small dense algebra between them."""

from mixmargin.backends.cpu.mixture.rows import Rows

__all__ = ["Rows"]
