"""A page as HTML for a notebook or a browser. It loads nothing and runs nothing."""

from base64 import b64encode
from html import escape

from mixmargin.explain.page import Block, Equations, Heading, Page, Paragraph, Table
from mixmargin.explain.render.tex import Voice, as_html

_STYLE = """<style>
.mixmargin { max-width: 56em; line-height: 1.5; font-family: system-ui, sans-serif }
.mixmargin .math { font-family: "STIX Two Text", Cambria, "Times New Roman", serif; font-size: 1.1em }
.mixmargin .equation { margin: .5em 0 .5em 4em; text-indent: -2em }
.mixmargin .math * { text-indent: 0 }
.mixmargin .upright i { font-style: normal }
.mixmargin .root { border-top: 1px solid; padding: 0 .1em }
.mixmargin .fraction { display: inline-grid; vertical-align: middle; text-align: center; font-size: .9em;
  line-height: 1.25; margin: 0 .12em }
.mixmargin .fraction > span:last-child { border-top: 1px solid }
.mixmargin .fraction > s { font-size: 0 }
.mixmargin .matrix { display: inline-table; vertical-align: middle; border: solid; border-width: 0 1px;
  border-radius: .4em; margin: .15em }
.mixmargin .matrix > span { display: table-row }
.mixmargin .matrix > span > span { display: table-cell; padding: 0 .4em; text-align: right }
.mixmargin .grid { overflow-x: auto; margin: .8em 0 .8em 2em }
.mixmargin table { border-collapse: collapse }
.mixmargin th, .mixmargin td { padding: .15em .7em; text-align: right; white-space: nowrap }
.mixmargin th { border-bottom: 1px solid; font-weight: normal }
.mixmargin img { max-width: 100%; width: 40em }
</style>"""
# The last two classes keep a notebook from typesetting dollar signs in a user's text.
_OPENING = '<div class="mixmargin tex2jax_ignore mathjax_ignore">'
_voice = Voice(escape, as_html, lambda text: f"<code>{escape(text)}</code>")


def to_html(page: Page, png: bytes | None, *, standalone: bool) -> str:
    """Return a whole document or a fragment, which ends with the picture if there is one."""
    title = escape(page.title)
    parts = [_STYLE, _OPENING, f"<h2>{title}</h2>", *map(_write, page.blocks)]
    if png:
        parts.append(f'<img alt="{title}: a picture" src="data:image/png;base64,{b64encode(png).decode()}">')
    body = "\n".join([*parts, "</div>\n"])
    if not standalone:
        return body
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{title}</title>'
    return f'<!doctype html>\n<html lang="en">\n<head>{head}</head>\n<body>\n{body}</body>\n</html>\n'


def _write(block: Block) -> str:
    match block:
        case Heading(text):
            return f"<h3>{escape(text)}</h3>"
        case Paragraph(pieces):
            return f"<p>{_voice(*pieces)}</p>"
        case Equations(lines):
            return "\n".join(f'<div class="equation">{as_html(line)}</div>' for line in lines)
        case Table(rows):
            tags = ["th"] + ["td"] * (len(rows) - 1)
            body = "\n".join(
                f"<tr>{''.join(f'<{tag}>{_voice(cell)}</{tag}>' for cell in row)}</tr>"
                for tag, row in zip(tags, rows, strict=True)
            )
            return f'<div class="grid"><table>\n{body}\n</table></div>'
