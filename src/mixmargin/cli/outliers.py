"""``mixmargin outliers``."""

from typing import Annotated

from typer import Context, Option

from mixmargin.cli.delivery import Outputs, deliver
from mixmargin.cli.options import (
    Device,
    DeviceName,
    Logarithms,
    Reading,
    Seed,
    Selecting,
    TableFile,
    with_groups,
)


@with_groups
def outliers(
    context: Context,
    file: TableFile,
    *,
    rate: Annotated[float, Option(metavar="SHARE", help="The share of ordinary rows to flag.")] = 0.01,
    log: Logarithms = False,
    outputs: Outputs,
    seed: Seed = 0,
    device: Device = DeviceName.cpu,
    selecting: Selecting,
    reading: Reading,
) -> None:
    """Flag the unusual rows of a table, each with its reason.

    --output writes the table with the columns outlier, score and reason added.

    Example: mixmargin outliers readings.csv --rate 0.01 --output flagged.csv
    """
    from mixmargin import workflows

    outputs.check_table(file)
    deliver(
        context, outputs, workflows.outliers, file, rate=rate, log=log, choice=selecting.choice(), seed=seed,
        options=reading.options(), device=device.value,
    )  # fmt: skip
