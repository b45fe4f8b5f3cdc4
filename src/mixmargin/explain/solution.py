"""What every `explain` function returns: a page to read, its values, and its pictures."""

import io
import json
from collections.abc import Callable, Mapping
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np
import sympy
from matplotlib.animation import FuncAnimation, PillowWriter
from matplotlib.axes import Axes

from mixmargin.explain import render
from mixmargin.explain.page import Page
from mixmargin.io.plain import plain_data
from mixmargin.io.streams import PathLike, open_output
from mixmargin.plot.canvas import any_script, figure_of, new_axes
from mixmargin.plot.style import ready

Picture: TypeAlias = Callable[[Axes], Axes]

#: The rendering that each ending of a file's name asks for.
FORMATS = {".txt": "text", ".md": "markdown", ".tex": "latex", ".html": "html", ".json": "json"}
PICTURE_FORMATS = (".png", ".svg", ".pdf")
_FIGURE_SIZE, _FRAME_MS = (6.8, 4.4), 700


class Values(dict[str, Any]):
    """A dictionary whose entries are also attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no value {name!r}; the values are {', '.join(self)}")
        return self[name]


class Solution:
    """A worked solution. Print it, show it in a notebook, or read ``solution.alpha`` and the like.

    Attributes
    ----------
    values : dict
        Every result, as floats and NumPy arrays. Each is also an attribute of the solution. Positions
        count from 0 here, and from 1 in the text.
    exact : dict
        The results that are known exactly, as `Fraction` or, with a square root, as SymPy numbers.
    pictures : tuple of str
        The kinds that `plot` can draw; the first is its default.
    """

    def __init__(
        self,
        page: Page,
        values: Mapping[str, Any],
        pictures: Mapping[str, Picture] | None = None,
        frames: tuple[Picture, ...] = (),
    ) -> None:
        self.title, self.values, self.exact = page.title, _rounded(values), _exact_part(values) or Values()
        self.pictures = tuple(pictures or ())
        self._page, self._pictures, self._frames = page, pictures or {}, frames

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("values", Values()), name)

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.values]

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html(standalone=False)

    def to_text(self, width: int = 100) -> str:
        """Return the solution for a terminal."""
        return render.to_text(self._page, width)

    def to_markdown(self) -> str:
        """Return the solution as Markdown."""
        return render.to_markdown(self._page)

    def to_latex(self, *, standalone: bool = True) -> str:
        """Return a LaTeX document, or a part for one that loads amsmath."""
        return render.to_latex(self._page, standalone=standalone)

    def to_html(self, *, standalone: bool = True) -> str:
        """Return an HTML document or fragment, with the default picture in it."""
        png = self._picture_file(".png", None) if self.pictures else None
        return render.to_html(self._page, png, standalone=standalone)

    def to_dict(self) -> dict[str, Any]:
        """Return the values in JSON's types: infinity is "inf", and "exact" holds text such as "1/2"."""
        return plain_data({**self.values, "exact": self.exact})

    def to_json(self) -> str:
        """Return `to_dict` as JSON."""
        return json.dumps(self.to_dict(), indent=2) + "\n"

    def plot(self, kind: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw one of the `pictures`, on ``ax=`` or on a new figure."""
        if not self.pictures:
            raise ValueError("this solution has no picture: pictures need points in one or two dimensions")
        if kind is not None and kind not in self.pictures:
            raise ValueError(f"there is no picture {kind!r}; this solution has {', '.join(self.pictures)}")
        return self._pictures[kind or self.pictures[0]](ready(ax))

    def animate(self, *, ax: Axes | None = None) -> FuncAnimation:
        """Return the iterations as a Matplotlib animation, which plays by itself in a notebook."""
        if not self._frames:
            raise ValueError("only EM and k-means, in one or two dimensions, have an animation")
        axes = ready(ax or new_axes(_FIGURE_SIZE))

        def draw(frame: Picture) -> list[Any]:
            axes.clear()
            return [frame(axes)]

        return _Animation(figure_of(axes), draw, self._frames, interval=_FRAME_MS)

    def save(self, path: PathLike, kind: str | None = None) -> None:
        """Write the solution, a picture of that `kind` or the animation, as the path's ending says."""
        suffix = Path(path).suffix.lower()
        if suffix in FORMATS:
            content = getattr(self, f"to_{FORMATS[suffix]}")().encode()
        elif suffix in PICTURE_FORMATS:
            content = self._picture_file(suffix, kind)
        elif suffix == ".gif":
            content = self._animation_file()
        else:
            raise ValueError(
                f"{path}: the name must end in {', '.join([*FORMATS, *PICTURE_FORMATS])} or .gif"
            )
        with open_output(path) as stream:
            stream.write(content)

    def _picture_file(self, suffix: str, kind: str | None) -> bytes:
        stream = io.BytesIO()
        figure = figure_of(self.plot(kind, ax=new_axes(_FIGURE_SIZE)))
        with any_script():
            figure.savefig(stream, format=suffix[1:], bbox_inches="tight")
        return stream.getvalue()

    def _animation_file(self) -> bytes:
        with TemporaryDirectory() as folder, any_script():
            path = Path(folder, "animation.gif")
            self.animate().save(path, PillowWriter(fps=1000 / _FRAME_MS))  # type: ignore[arg-type]
            return path.read_bytes()


class _Animation(FuncAnimation):
    def _repr_html_(self) -> str:
        return self.to_jshtml()


def _rounded(value: Any) -> Any:
    match value:
        case Mapping():
            return Values({name: _rounded(entry) for name, entry in value.items()})
        case list():
            return [_rounded(entry) for entry in value]
        case np.ndarray() if value.dtype == object:
            return value.astype(np.float64)
        case np.generic():
            return value.item()
    return float(value) if isinstance(value, Fraction | sympy.Expr) else value


def _exact_part(value: Any) -> Any:
    """Return as much of a value as is exact, or None."""
    match value:
        case Mapping():
            parts = {name: _exact_part(entry) for name, entry in value.items()}
            return Values({name: part for name, part in parts.items() if part is not None}) or None
        case list() | np.ndarray():
            entries = [_exact_part(entry) for entry in value]
            return entries if entries and all(entry is not None for entry in entries) else None
    return value if isinstance(value, Fraction | sympy.Expr) else None
