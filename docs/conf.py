"""The site: ``make docs`` builds it in ``build/site``."""

import re

from mixmargin import __version__

project = html_title = "mixmargin"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

html_theme = "furo"
html_show_copyright = False
html_copy_source = False

myst_heading_anchors = 3
smartquotes = False  # It would turn an option's two hyphens into a dash.

default_role = "py:obj"
autodoc_default_options = {"members": True, "inherited-members": "tuple,str,BaseException"}
autodoc_preserve_defaults = True
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False  # It would repeat the text of "degree, gamma, coef0" for each of them.
napoleon_use_rtype = False
add_module_names = True
toc_object_entries_show_parents = "hide"


def is_inherited(app, what, name, member, *_):
    """Leave the methods that come from scikit-learn to its own manual."""
    return str(getattr(member, "__module__", "")).startswith("sklearn") or None


def keep_as_text(app, what, name, member, options, lines):
    """Escape ``|w|`` and ``n_iter_`` outside code, where they would be a substitution and a link."""
    for place, line in enumerate(lines):
        if not line.lstrip().startswith((">>>", "...")):
            lines[place] = re.sub(r"(`+[^`]*`+|\\.)|(\||(?<=\w)_\b)", lambda m: m[1] or "\\" + m[2], line)


def setup(app):
    """Register the two filters."""
    app.connect("autodoc-skip-member", is_inherited)
    app.connect("autodoc-process-docstring", keep_as_text, priority=600)
