"""The passes of a Gaussian mixture on the CPU, and the small dense algebra between them."""

from mixmargin.backends.cpu.mixture.factors import RESOLUTION, whiten
from mixmargin.backends.cpu.mixture.matrices import rotate_to_common_axes
from mixmargin.backends.cpu.mixture.rows import Rows
from mixmargin.backends.cpu.mixture.secants import Secants

__all__ = ["RESOLUTION", "Rows", "Secants", "rotate_to_common_axes", "whiten"]
