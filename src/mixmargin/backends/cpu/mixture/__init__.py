"""The passes of a Gaussian mixture on the CPU, and the small dense algebra between them."""

from mixmargin.backends.cpu.mixture.factors import RESOLUTION, whiten
from mixmargin.backends.cpu.mixture.rows import Rows
from mixmargin.backends.cpu.mixture.secants import Secants
from mixmargin.backends.cpu.mixture.shapes import rotate_to_common_axes

__all__ = ["RESOLUTION", "Rows", "Secants", "rotate_to_common_axes", "whiten"]
