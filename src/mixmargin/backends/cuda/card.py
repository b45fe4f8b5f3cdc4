"""The GPU of one call: its memory, and the way there and back."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mixmargin.backends.cpu.threads import Item, Result, Team, spans
from mixmargin.backends.cuda.language import INTERPRETED
from mixmargin.backends.cuda.lockstep import in_lockstep
from mixmargin.memory import available_bytes, require_space

#: An upload goes through page-locked buffers of this size, which the threads fill side by side.
_STAGE_BYTES = 8 << 20
_LEAST_CAPABILITY = 8, 0
#: The capabilities at which Triton multiplies float64 on the tensor cores: those of the A100, H100 and B200.
_DOUBLE_CORES = (8, 0), (9, 0), (10, 0)
#: Rows that need a working copy on the card are taken this many entries at a time.
PIECE_ENTRIES = 1 << 26


def current_device() -> torch.device:
    """Return PyTorch's current GPU, or refuse to go on without one."""
    if INTERPRETED:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "finds no NVIDIA GPU" if torch.version.cuda else "was built without CUDA"
        raise RuntimeError(f"device='cuda' needs a GPU, and this PyTorch {cause}; use device='cpu'")
    if (capability := torch.cuda.get_device_capability()) < _LEAST_CAPABILITY:
        raise RuntimeError(
            f"device='cuda' needs a GPU of compute capability 8.0 or more, as Triton does, and "
            f"{torch.cuda.get_device_name()} has {capability[0]}.{capability[1]}; use device='cpu'"
        )
    return torch.device("cuda", torch.cuda.current_device())


def _staged(arrays: Sequence[NDArray[Any]], dtype: torch.dtype) -> Tensor:
    """Return the arrays end to end in page-locked memory, which PyTorch reuses once a copy has left it."""
    shape = sum(map(len, arrays)), *arrays[0].shape[1:]
    stage = torch.empty(shape, dtype=dtype, device="cpu", pin_memory=not INTERPRETED)
    np.concatenate(arrays, out=stage.numpy(), casting="unsafe")
    return stage


def blank_on_host(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """Return room in host memory. NumPy's comes in huge pages, which are far quicker to write at first."""
    return torch.from_numpy(np.empty(shape, str(dtype).removeprefix("torch.")))


def download(tensor: Tensor) -> NDArray[Any]:
    """Return a C-ordered copy in host memory."""
    return blank_on_host(tensor.shape, tensor.dtype).copy_(tensor).numpy()


def download_later(tensor: Tensor) -> Callable[[], NDArray[Any]]:
    """Queue a small copy to page-locked memory, and return a function that waits for that copy alone."""
    copy = tensor.to("cpu", non_blocking=True, copy=True)
    arrival = None if INTERPRETED else torch.cuda.current_stream().record_event()

    def wait() -> NDArray[Any]:
        if arrival is not None:
            arrival.synchronize()
        return copy.numpy()

    return wait


class Card(Team):
    """A GPU, and the host's threads that work beside it."""

    has_card = True

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.device = current_device()
        self.has_double_cores = INTERPRETED or torch.cuda.get_device_capability() in _DOUBLE_CORES

    def batch(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Run the solves in lockstep, so that they share their launches."""
        return in_lockstep(task, items) if len(items) > 1 else [task(item) for item in items]

    def chain(self, task: Callable[[Item, Result | None], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Run the solves in lockstep, since idle multiprocessors save more than a good start."""
        return iter(self.batch(lambda item: task(item, None), items))

    def upload(self, array: NDArray[Any] | Tensor) -> Tensor:
        """Return a C-ordered copy on the card, without waiting for it. A tensor is there already."""
        if isinstance(array, Tensor):
            return array
        dtype = getattr(torch, array.dtype.name)
        if array.nbytes <= _STAGE_BYTES:
            return self.join([array], dtype)
        out, stream = self.empty(array.shape, dtype), None if INTERPRETED else torch.cuda.current_stream()

        def send(part: slice) -> None:
            with torch.cuda.stream(stream), torch.inference_mode(out.is_inference()):  # Both are per thread.
                out[part].copy_(_staged([array[part]], dtype), non_blocking=True)

        self.map(send, spans(len(array), max(1, _STAGE_BYTES * len(array) // array.nbytes)))
        return out

    def join(self, arrays: Sequence[NDArray[Any]], dtype: torch.dtype) -> Tensor:
        """Upload small arrays end to end, as one tensor of the given type."""
        return _staged(arrays, dtype).to(self.device, non_blocking=True)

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
        """Refuse an allocation on the card that cannot succeed."""
        require_space(n_bytes, self.free_bytes, purpose, remedy, "the GPU's memory", "free")
