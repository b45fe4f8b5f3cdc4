"""``mixmargin cluster``."""

from typing import Annotated

from typer import Context, Option

from mixmargin.cli.delivery import Outputs, deliver
from mixmargin.cli.options import (
    Device,
    DeviceName,
    Logarithms,
    Reading,
    Scheduler,
    Seed,
    Selecting,
    TableFiles,
    with_groups,
)


@with_groups
def cluster(
    context: Context,
    files: TableFiles,
    *,
    k: Annotated[int | None, Option(min=1, metavar="K", help="How many clusters. Default: chosen.")] = None,
    log: Logarithms = False,
    drop_duplicates: Annotated[bool, Option("--drop-duplicates", help="Count equal rows once.")] = False,
    outputs: Outputs,
    seed: Seed = 0,
    device: Device = DeviceName.cpu,
    scheduler: Scheduler = None,
    selecting: Selecting,
    reading: Reading,
) -> None:
    """Find the groups in a table, with a Gaussian mixture.

    Chooses the number of clusters and their shape, and prints each one's size and profile. Cells may
    be missing. --output writes the table with the columns cluster and probability added; for
    many files it may be a new folder, which gets a table for each.

    Example: mixmargin cluster customers.csv --log --output clusters.csv
    """
    from mixmargin import workflows

    source = outputs.check_tables(files, on_workers=scheduler is not None)
    deliver(
        context, outputs, workflows.cluster, source, k=k, log=log, drop_duplicates=drop_duplicates,
        choice=selecting.choice(), seed=seed, options=reading.options(), device=device.value,
        scheduler=scheduler,
    )  # fmt: skip
