"""What the suites on a GPU share."""

from typing import Any, NamedTuple

from benchmarks.harness import peer
from mixmargin.backends import open_device

torch = peer("torch")


class Gpu(NamedTuple):
    """The device that ``device="cuda"`` stands for. In Triton's interpreter that is the host."""

    device: Any

    @property
    def name(self) -> str:
        """What the figures belong to."""
        card = torch.cuda.get_device_name() if self.device.type == "cuda" else "Triton's interpreter"
        return f"{card}, PyTorch {torch.__version__}"

    def wait(self) -> None:
        """Return once the card is idle."""
        if self.device.type == "cuda":
            torch.cuda.synchronize()


def find_gpu(job: str) -> Gpu | None:
    """Return the GPU, or say why the job is skipped."""
    try:
        gpu = Gpu(open_device("cuda", 1).device)
    except (ImportError, RuntimeError) as lack:
        print(f"\nThe {job} is skipped: {lack}.")
        return None
    print(f"\n{gpu.name}.")
    return gpu
