"""``mixmargin inspect``."""

from mixmargin.cli.options import AsJson, ModelFile
from mixmargin.cli.terminal import show


def inspect(model: ModelFile, *, as_json: AsJson = False) -> None:
    """Say what a saved model is, how it was fitted, and whether it converged.

    Example: mixmargin inspect tumours.mm
    """
    from mixmargin import workflows

    show(workflows.inspect(model), as_json=as_json)
