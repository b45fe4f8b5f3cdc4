"""What EM does between its passes, on the host whatever the device, and short cuts for rows there."""

from mixmargin.backends.cpu.mixture.averaging import Averaging, Parameters
from mixmargin.backends.cpu.mixture.factors import RESOLUTION, whiten
from mixmargin.backends.cpu.mixture.gains import has_arrived, may_reach, remaining_gain
from mixmargin.backends.cpu.mixture.pooled import PooledRows
from mixmargin.backends.cpu.mixture.rows import Rows
from mixmargin.backends.cpu.mixture.scarce import ScarceRows
from mixmargin.backends.cpu.mixture.secants import DEPTH, Secants
from mixmargin.backends.cpu.mixture.shapes import equalise_shapes, equalise_volumes, rotate_to_common_axes
from mixmargin.backends.cpu.mixture.small import SmallAscent
from mixmargin.backends.moments import Expectation, MixtureData

__all__ = [
    "DEPTH",
    "RESOLUTION",
    "Averaging",
    "Secants",
    "SmallAscent",
    "equalise_shapes",
    "equalise_volumes",
    "has_arrived",
    "hastened",
    "may_reach",
    "pooled",
    "remaining_gain",
    "rotate_to_common_axes",
    "small_ascent",
    "whiten",
]

#: From this many columns on, it pays not to sum the covariances of tied components one by one.
_POOLED_COLUMNS = 5
#: A column is scarce with values in under this part of the rows.
_SCARCE = 0.05


def pooled(data: MixtureData) -> Expectation:
    """Return the E step for components that share a full covariance, which needs only their average."""
    if isinstance(data, Rows) and not data.has_gaps and data.n_columns >= _POOLED_COLUMNS:
        return PooledRows(data)
    return data


def hastened(data: MixtureData) -> Expectation | None:
    """Return an E step that goes further in scarce columns, for free full covariances. None without any."""
    if isinstance(data, Rows) and data.n_columns > 1 and (scarce := data.scarce_columns(_SCARCE)):
        return ScarceRows(data, scarce)
    return None


def small_ascent(data: MixtureData, step: Averaging, start: Parameters) -> SmallAscent | None:
    """Return EM as compiled runs of steps, or None where a pass is long enough to repay a call per step."""
    block = data.as_block(len(start[0]), full=start[2].ndim == 3) if isinstance(data, Rows) else None
    return block and SmallAscent(block, step, start)
