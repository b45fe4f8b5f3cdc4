"""``mixmargin predict``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mixmargin.cli.delivery import Outputs, progress
from mixmargin.cli.options import AsJson, ModelFile, Reading, TableFile, with_groups
from mixmargin.cli.terminal import show


@with_groups
def predict(
    model: ModelFile,
    file: TableFile,
    *,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Write the table here, or to standard output with -.")
    ] = None,
    as_json: AsJson = False,
    reading: Reading,
) -> None:
    """Apply a saved model to a table of any length.

    Finds the model's columns by name, passes all columns through unchanged, and adds prediction (or
    cluster, or outlier). If the table has the true classes, it prints the accuracy too.

    Example: mixmargin predict tumours.mm new.csv --output predictions.csv
    """
    from mixmargin import workflows

    outputs = Outputs(output)
    outputs.check(model, file)
    with progress("predict") as report:
        summary = workflows.predict(model, file, output, options=reading.options(), progress=report)
    show(summary, as_json=as_json, err=outputs.fills_stdout)
