"""``mixmargin classify``."""

from enum import StrEnum
from typing import Annotated

from typer import Context, Option

from mixmargin.cli.delivery import Outputs, deliver
from mixmargin.cli.options import (
    Device,
    DeviceName,
    Reading,
    Seed,
    Selecting,
    TableFile,
    columns_option,
    with_groups,
)


class Kernel(StrEnum):
    """The kernels on offer."""

    rbf = "rbf"
    linear = "linear"
    poly = "poly"
    sigmoid = "sigmoid"


@with_groups
def classify(
    context: Context,
    file: TableFile,
    *,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The column to predict: its name, or position (-1: last).")
    ] = None,
    kernel: Annotated[Kernel | None, Option(help="Default: rbf; linear for text and huge tables.")] = None,
    hard: Annotated[bool, Option("--hard", help="A hard margin: allow no training error.")] = False,
    probability: Annotated[bool, Option("--probability", help="Also give calibrated probabilities.")] = False,
    balanced: Annotated[bool, Option("--balanced", help="Count each class alike, however rare.")] = False,
    text: Annotated[list[str] | None, columns_option("Use a column as a bag of words.")] = None,
    outputs: Outputs,
    seed: Seed = 0,
    device: Device = DeviceName.cpu,
    selecting: Selecting,
    reading: Reading,
) -> None:
    """Learn to predict a column, with a support vector machine.

    Scales numbers, encodes categories, fills gaps and tunes C and gamma. Prints the accuracy on rows
    that were held out from all of that, then refits on every row. --output writes the table with the
    column prediction added.

    Example: mixmargin classify tumours.csv --target diagnosis --model tumours.mm
    """
    from mixmargin import workflows

    outputs.check_table(file)
    deliver(
        context, outputs, workflows.classify, file, target, kernel=kernel and kernel.value, hard=hard,
        probability=probability, balanced=balanced, choice=selecting.choice(text), seed=seed,
        options=reading.options(), device=device.value,
    )  # fmt: skip
