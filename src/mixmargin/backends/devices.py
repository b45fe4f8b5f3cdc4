"""From an estimator's ``device`` and ``n_threads`` to its workers. PyTorch is imported on first use."""

from importlib.util import find_spec
from numbers import Integral
from typing import TYPE_CHECKING, TypeGuard

from mixmargin.backends.cpu.threads import Team, usable_cores

if TYPE_CHECKING:
    from mixmargin.backends.cuda.card import Card


def open_device(device: str, n_threads: int | None) -> Team:
    """Return the workers for one call of an estimator, to be used in a ``with`` block."""
    if n_threads is None:
        n_threads = usable_cores()
    elif isinstance(n_threads, bool) or not isinstance(n_threads, Integral) or n_threads < 1:
        raise ValueError(f"n_threads must be None or an integer >= 1, got {n_threads!r}")
    if device == "cpu":
        return Team(int(n_threads))
    if device != "cuda":
        raise ValueError(f"device={device!r} is not known; choose 'cpu' or 'cuda'")
    require_gpu_extra()
    from mixmargin.backends.cuda.card import Card

    return Card(int(n_threads))


def require_gpu_extra() -> None:
    """Refuse to go on without the packages that the GPU's passes need."""
    if missing := [name for name in ("torch", "triton", "greenlet") if find_spec(name) is None]:
        raise ImportError(
            f"device='cuda' needs {' and '.join(missing)}; install mixmargin with its gpu extra, as in "
            "pip install \".[gpu]\", or use device='cpu'"
        )


def has_card(team: Team) -> "TypeGuard[Card]":
    """Tell whether the team is a `Card`."""
    return team.has_card
