"""``mixmargin cluster``."""

from typing import Annotated

from typer import Context, Option

from mixmargin.cli.delivery import Outputs, deliver_table_job
from mixmargin.cli.options import Logarithms, Reading, Seed, Selecting, TableFile, with_groups


@with_groups
def cluster(
    context: Context,
    file: TableFile,
    *,
    k: Annotated[int | None, Option(min=1, metavar="K", help="How many clusters. Default: chosen.")] = None,
    log: Logarithms = False,
    drop_duplicates: Annotated[bool, Option("--drop-duplicates", help="Count equal rows once.")] = False,
    outputs: Outputs,
    seed: Seed = 0,
    selecting: Selecting,
    reading: Reading,
) -> None:
    """Find the groups in a table, with a Gaussian mixture.

    Chooses the number of clusters and their shape, and prints each one's size and profile. Cells may
    be missing. --output writes the table with the columns cluster and probability added.

    Example: mixmargin cluster customers.csv --log --output clusters.csv
    """
    settings = {"k": k, "log": log, "drop_duplicates": drop_duplicates, "seed": seed}
    deliver_table_job(context, "cluster", file, reading, outputs, choice=selecting.choice(), **settings)
