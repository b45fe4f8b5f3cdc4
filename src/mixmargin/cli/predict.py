"""``mixmargin predict``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mixmargin.cli.delivery import Outputs, progress
from mixmargin.cli.options import (
    AsJson,
    Device,
    DeviceName,
    ModelFile,
    Reading,
    Scheduler,
    TableFiles,
    with_groups,
)
from mixmargin.cli.terminal import show


@with_groups
def predict(
    model: ModelFile,
    files: TableFiles,
    *,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Write the table here, or to standard output with -.")
    ] = None,
    as_json: AsJson = False,
    device: Device = DeviceName.cpu,
    scheduler: Scheduler = None,
    reading: Reading,
) -> None:
    """Apply a saved model to a table of any length.

    Finds the model's columns by name, passes all columns through unchanged, and adds prediction (or
    cluster, or outlier). If the table has the true classes, it prints the accuracy too. For many
    files, --output may be a new folder, which gets a table for each.

    Example: mixmargin predict tumours.mm new.csv --output predictions.csv
    """
    from mixmargin import workflows

    outputs = Outputs(output)
    source = outputs.check_tables(files, model, on_workers=scheduler is not None)
    with progress("predict") as report:
        summary = workflows.predict(
            model,
            source,
            output,
            options=reading.options(),
            device=device.value,
            scheduler=scheduler,
            progress=report,
        )
    show(summary, as_json=as_json, err=outputs.fills_stdout)
