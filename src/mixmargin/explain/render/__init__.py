"""The four renderings of a page."""

from mixmargin.explain.render.html import to_html
from mixmargin.explain.render.latex import to_latex
from mixmargin.explain.render.markdown import to_markdown
from mixmargin.explain.render.text import to_text

__all__ = ["to_html", "to_latex", "to_markdown", "to_text"]
