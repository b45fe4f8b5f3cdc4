"""How the ``explain`` commands give out a solution."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from mixmargin.cli.delivery import check_outputs
from mixmargin.cli.terminal import say

if TYPE_CHECKING:
    from mixmargin.explain import Solution

_WIDEST = 100


class Format(StrEnum):
    """A rendering."""

    text = "text"
    markdown = "markdown"
    latex = "latex"
    html = "html"
    json = "json"


@dataclass(frozen=True)
class Showing:
    """How to give out a solution."""

    format: Annotated[Format | None, Option(help="Default: text, or as --output ends.")] = None
    as_json: Annotated[bool, Option("--json", help="Give the values as JSON.")] = False
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Write to a .txt, .md, .tex, .html or .json file.")
    ] = None
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw a .png, .svg or .pdf, or animate as a .gif.")
    ] = None
    picture: Annotated[str | None, Option(metavar="KIND", help="Which picture --plot draws.")] = None
    digits: Annotated[int, Option(min=0, max=15, metavar="N", help="Decimal places.")] = 4

    def deliver(self, file: Path | None, work: Callable[..., "Solution"], **arguments: Any) -> None:
        """Work a problem out, then print it or write it."""
        from mixmargin.explain.solution import FORMATS, PICTURE_FORMATS
        from mixmargin.io.streams import is_standard, open_output

        check_outputs({"--output": self.output, "--plot": self.plot}, *filter(None, [file]))
        if self.plot and self.plot.suffix.lower() not in (*PICTURE_FORMATS, ".gif"):
            raise ValueError(f"--plot {self.plot}: the name must end in {', '.join(PICTURE_FORMATS)} or .gif")
        if self.picture and not self.plot:
            raise ValueError("--picture chooses what --plot draws; give --plot FILE too")
        output = None if self.output is None or is_standard(self.output) else self.output
        implied = FORMATS.get(output.suffix.lower()) if output else "text"
        form = "json" if self.as_json else self.format or implied
        if form is None:
            raise ValueError(f"--output {output}: end the name in {', '.join(FORMATS)}, or pass --format")

        solution = work(**arguments, digits=self.digits)
        if self.plot:
            solution.save(self.plot, self.picture)
        is_narrowed = form == "text" and output is None and sys.stdout.isatty()
        width = {"width": min(shutil.get_terminal_size().columns, _WIDEST)} if is_narrowed else {}
        content = getattr(solution, f"to_{form}")(**width)
        if output is None:
            for line in content.splitlines():
                say(line)
        else:
            with open_output(output) as stream:
                stream.write(content.encode())
