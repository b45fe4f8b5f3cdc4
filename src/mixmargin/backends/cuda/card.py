"""The GPU of one call: its memory, and the way there and back."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from mixmargin.backends.cpu.memory import available_bytes
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.cuda.language import INTERPRETED

#: An upload goes through page-locked buffers of this size, which the threads fill side by side.
_STAGE_BYTES = 8 << 20


def current_device() -> torch.device:
    """Return PyTorch's current GPU, or refuse to go on without one."""
    if INTERPRETED:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "finds no NVIDIA GPU" if torch.version.cuda else "was built without CUDA"
        raise RuntimeError(f"device='cuda' needs a GPU, and this PyTorch {cause}; use device='cpu'")
    return torch.device("cuda", torch.cuda.current_device())


class Card(Team):
    """A GPU, and the host's threads that work beside it."""

    has_card = True

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.device = current_device()

    def upload(self, array: NDArray[Any] | Tensor) -> Tensor:
        """Return a C-ordered copy on the card, without waiting for it. A tensor is there already."""
        if isinstance(array, Tensor):
            return array
        out = self.empty(array.shape, getattr(torch, array.dtype.name))
        stream = None if INTERPRETED else torch.cuda.current_stream()

        def send(part: slice) -> None:
            with torch.cuda.stream(stream):
                stage = torch.empty(out[part].shape, dtype=out.dtype, pin_memory=not INTERPRETED)
                stage.numpy()[...] = array[part]
                out[part].copy_(stage, non_blocking=True)

        self.map(send, spans(len(array), max(1, _STAGE_BYTES * len(array) // max(1, array.nbytes))))
        return out

    def empty(self, shape: int | tuple[int, ...], dtype: torch.dtype = torch.float64) -> Tensor:
        """Return a tensor on the card whose values are yet to be written."""
        return torch.empty(shape, dtype=dtype, device=self.device)

    def zeros(self, shape: int | tuple[int, ...], dtype: torch.dtype = torch.float64) -> Tensor:
        """Return a tensor of zeros on the card."""
        return torch.zeros(shape, dtype=dtype, device=self.device)

    def free_bytes(self) -> int:
        """Return the card's memory that is unused, what PyTorch keeps for reuse included."""
        if INTERPRETED:
            return available_bytes()
        kept = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return torch.cuda.mem_get_info(self.device)[0] + kept

    def require(self, n_bytes: float, purpose: str, remedy: str) -> None:
        """Refuse an allocation on the card that cannot succeed. Small ones are not worth a look."""
        if n_bytes > 2**26 and n_bytes > (free := self.free_bytes()):
            raise MemoryError(
                f"{purpose} would take {n_bytes / 1e9:.3g} GB of the GPU's memory, and {free / 1e9:.3g} GB "
                f"is free; {remedy}"
            )
