"""``mixmargin image``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from mixmargin.cli.delivery import Outputs, deliver
from mixmargin.cli.options import Device, DeviceName, Seed, with_groups


class Mode(StrEnum):
    """What to do with the colours."""

    segment = "segment"
    quantize = "quantize"


@with_groups
def image(
    context: Context,
    photo: Annotated[Path, Argument(metavar="PHOTO", help="A JPEG, PNG or other image file.")],
    *,
    k: Annotated[int, Option(min=1, max=256, metavar="K", help="How many segments or colours.")] = 6,
    mode: Annotated[Mode, Option(help="Mixture segments, or a k-means palette.")] = Mode.segment,
    outputs: Outputs,
    seed: Seed = 0,
    device: Device = DeviceName.cpu,
) -> None:
    """Split a photo into segments by colour, or reduce it to a palette.

    --output writes the picture with each pixel in its group's colour.

    Example: mixmargin image beach.jpg --k 6 --mode quantize --output poster.png
    """
    from mixmargin import workflows
    from mixmargin.io.photos import photo_format

    outputs.check(photo)
    if outputs.output:
        photo_format(outputs.output)
    deliver(context, outputs, workflows.image, photo, k=k, mode=mode.value, seed=seed, device=device.value)
