"""The report: one HTML page that needs no other file, no network and no script."""

import base64
import io
from importlib.resources import files

from mixmargin.io.streams import PathLike, open_output
from mixmargin.version import __version__
from mixmargin.workflows.summary import Picture, Summary

# Text stays text, so the browser draws it, in any script and at any size. The salt fixes the ids.
_SVG_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "mixmargin", "text.usetex": False, "font.size": 11}
_DOTS_PER_INCH = 160


def write_report(summary: Summary, path: PathLike, command: str) -> None:
    """Write the page for a summary, ending with the command that reproduces it."""
    import jinja2

    source = files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    pictures = [(picture.caption, _as_address(picture)) for picture in summary.pictures()]
    page = environment.from_string(source).render(
        summary=summary, pictures=pictures, command=command, version=__version__
    )
    with open_output(path) as stream:
        stream.write(page.encode(errors="replace"))


def _as_address(picture: Picture) -> str:
    """Draw a picture, and return it as a ``data:`` address."""
    from matplotlib import rc_context

    from mixmargin.plot.canvas import any_script, figure_of, new_axes

    svg = io.BytesIO()
    with rc_context(_SVG_SETTINGS), any_script():  # type: ignore[arg-type]
        picture.draw(ax=(ax := new_axes(picture.size)))
        figure_of(ax).savefig(svg, format="svg", dpi=_DOTS_PER_INCH, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
