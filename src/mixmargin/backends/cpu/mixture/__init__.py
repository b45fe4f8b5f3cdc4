"""The passes of a Gaussian mixture on the CPU, and the small dense algebra between them."""

from mixmargin.backends.cpu.mixture.matrices import RESOLUTION, rotate_to_common_axes, whiten
from mixmargin.backends.cpu.mixture.rows import Rows
from mixmargin.backends.cpu.mixture.secants import Secants

__all__ = ["RESOLUTION", "Rows", "Secants", "rotate_to_common_axes", "whiten"]
