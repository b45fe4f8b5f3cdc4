"""The ``mixmargin`` command.

The modules here import the library only inside their commands, so that ``--help`` answers at once.
"""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from mixmargin.cli.classify import classify
from mixmargin.cli.cluster import cluster
from mixmargin.cli.demo import demo
from mixmargin.cli.explain import explain
from mixmargin.cli.image import image
from mixmargin.cli.inspect import inspect
from mixmargin.cli.outliers import outliers
from mixmargin.cli.predict import predict
from mixmargin.cli.terminal import complain
from mixmargin.version import __version__

__all__ = ["app", "main"]

_INTERRUPTED = 130

app = typer.Typer(
    add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]}
)
for _command in (demo, cluster, outliers, image, classify, predict, inspect):
    app.command()(_command)
app.add_typer(explain, name="explain")


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version and stop.")] = False,
) -> None:
    """Find clusters and outliers in a table, or learn to classify its rows.

    Example: mixmargin cluster customers.csv --report clusters.html
    """
    if version:
        print(f"mixmargin {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Any failure is one line on standard error."""
    if arguments is None:
        # The process is ours. Searching the libraries' objects for cycles, again and again as they are
        # imported and once more at the end, would be a quarter of a small job's time.
        gc.set_threshold(100_000)
        atexit.register(_skip_last_collection)
        # Arrow's own allocator reserves a gigabyte of address space, which `ulimit -v` would count.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
            return app(arguments, prog_name="mixmargin", standalone_mode=False, obj=arguments) or 0
    except (KeyboardInterrupt, typer.Abort):
        return _INTERRUPTED
    except Exception as error:
        complain(f"error: {_cause(error)}")
        return getattr(error, "exit_code", 1)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # Its bindings would report on standard error all that was not freed.
        gc.freeze()


def _cause(error: Exception) -> str:
    if hasattr(error, "format_message"):  # A mistake in the command line itself.
        return error.format_message()
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return f"out of memory; try fewer rows or columns. {error}"
    if isinstance(error, ValueError | OSError | ImportError):
        return str(error)
    return f"a fault in mixmargin, which is worth reporting: {type(error).__name__}: {error}"
