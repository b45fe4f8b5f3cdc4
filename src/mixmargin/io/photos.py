"""Reading and writing pictures, through Pillow."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from mixmargin.io.streams import PathLike, display_name, open_input, open_output
from mixmargin.memory import require_memory

Bytes: TypeAlias = NDArray[np.uint8]

MOST_PIXELS = 120_000_000
#: The most that reading, grouping and writing a picture hold at once.
_BYTES_PER_PIXEL = 16

_READ_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM")
_WRITTEN_FORMATS = {
    **{".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"},
    **{".tif": "TIFF", ".tiff": "TIFF", ".bmp": "BMP", ".gif": "GIF"},
}
# The least effort that keeps the file small: a picture of a few colours compresses easily.
_SAVE_OPTIONS = {
    "PNG": {"compress_level": 3},
    "JPEG": {"quality": 95},
    "WEBP": {"lossless": True, "method": 0},
}


@dataclass(frozen=True)
class Photo:
    """An upright picture: `pixels` of shape (height, width, 3), and any opacity and colour profile."""

    pixels: Bytes
    alpha: Bytes | None = None
    profile: bytes | None = None


def read_photo(path: PathLike) -> Photo:
    """Read a picture as 8-bit red, green and blue, turned as its camera recorded."""
    name = display_name(path)
    quiet = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
    with open_input(path) as stream, quiet, _decoding(name):
        image = Image.open(stream if stream.seekable() else io.BytesIO(stream.read()), formats=_READ_FORMATS)
        if image.width * image.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        size = f"{name}, of {image.width:,} x {image.height:,} pixels,"
        require_memory(_BYTES_PER_PIXEL * image.width * image.height, size, "scale it down first")
        ImageOps.exif_transpose(image, in_place=True)
        return _as_photo(image)


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    """Put Pillow's failures in the user's terms."""
    try:
        yield
    except Image.DecompressionBombError:
        raise ValueError(
            f"{name} has more than {MOST_PIXELS // 10**6} megapixels; scale it down first"
        ) from None
    except UnidentifiedImageError:
        raise ValueError(f"{name} is not a picture in any of {', '.join(_READ_FORMATS)}") from None
    except MemoryError:
        raise
    except Exception as error:  # Its decoders pass on whatever a false header makes Python raise.
        raise ValueError(f"{name} is damaged: {error}") from None


def _as_photo(image: Image.Image) -> Photo:
    profile = image.info.get("icc_profile") if image.mode in ("RGB", "RGBA", "P") else None
    if image.mode.startswith(("I", "F")):  # Pillow would clip these greys at 255, not scale them.
        greys = np.nan_to_num(np.asarray(image, np.float32))
        image = Image.fromarray(
            ((greys - greys.min()) * (255 / (np.ptp(greys) or 1))).round().astype(np.uint8)
        )
    if not image.has_transparency_data:
        return Photo(np.asarray(image if image.mode == "RGB" else image.convert("RGB")), None, profile)
    layers = np.asarray(image.convert("RGBA"))
    return Photo(layers[..., :3], layers[..., 3], profile)


def photo_format(path: PathLike) -> str:
    """Return the format that a file's name asks for."""
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITTEN_FORMATS:
        raise ValueError(f"{path}: a picture's name must end in one of {' '.join(_WRITTEN_FORMATS)}")
    return _WRITTEN_FORMATS[suffix]


def write_photo(path: PathLike, groups: Bytes, palette: Bytes, like: Photo) -> None:
    """Write the picture ``palette[groups]``, with the opacity and colour profile of another."""
    kind = photo_format(path)
    image = Image.fromarray(groups)
    image.putpalette(palette.tobytes())
    if kind == "JPEG":
        image = image.convert("RGB")
    elif like.alpha is not None:
        image = image.convert("RGB")
        image.putalpha(Image.fromarray(like.alpha))
    with open_output(path) as stream:
        image.save(stream, kind, icc_profile=like.profile, **_SAVE_OPTIONS.get(kind, {}))
