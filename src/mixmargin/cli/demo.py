"""``mixmargin demo``."""

import shlex
import tempfile
from pathlib import Path

from mixmargin.cli.terminal import say

_JOBS = (("cluster", "iris", ["--ignore", "species"]), ("classify", "tumours", ["--target", "diagnosis"]))


def demo() -> None:
    """Cluster and classify two real tables, and write a report on each.

    The tables come with scikit-learn, so nothing is downloaded. They and the reports go to a new
    temporary folder.

    Example: mixmargin demo
    """
    from mixmargin.cli import app
    from mixmargin.workflows.samples import write_sample

    folder = Path(tempfile.mkdtemp(prefix="mixmargin-demo-"))
    say("The first run compiles the solvers, which takes a while. Later runs start at once.")
    reports = []
    for command, sample, options in _JOBS:
        table, report = folder / f"{sample}.csv", folder / f"{sample}.html"
        arguments = [command, str(table), *options, "--report", str(report)]
        for line in ("", write_sample(sample, table), f"$ mixmargin {shlex.join(arguments)}", ""):
            say(line)
        if app(arguments, prog_name="mixmargin", standalone_mode=False, obj=arguments):
            raise KeyboardInterrupt  # Typer turns an interruption into an exit status.
        reports.append(report)
    say()
    say("Open the reports in a browser:")
    for report in reports:
        say(f"  {report.as_uri()}")
