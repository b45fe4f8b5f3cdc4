"""Opening files: compressed ones and standard input for reading, and atomically for writing."""

import bz2
import gzip
import lzma
import os
import secrets
import shutil
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

#: The path that stands for standard input or standard output.
STANDARD = "-"


def _gzip(stream: IO[bytes], mode: str = "rb") -> gzip.GzipFile:
    # The archive records no name, or unpacking it would restore the draft's. At gzip's own level of 9, a
    # table of numbers takes five times as long and is 7% smaller.
    return gzip.GzipFile("", mode, compresslevel=4, fileobj=stream, mtime=0)


_COMPRESSORS: dict[str, Any] = {".gz": _gzip, ".bz2": bz2.open, ".xz": lzma.open}


def is_standard(path: PathLike) -> bool:
    """Tell whether a path stands for standard input or output."""
    return os.fspath(path) == STANDARD


def display_name(path: PathLike) -> str:
    """Return how messages name an input."""
    return "standard input" if is_standard(path) else Path(path).name


def format_suffix(path: PathLike) -> str:
    """Return the ending that names a file's format, such as ``.csv`` for ``Sales.CSV.gz``."""
    name = Path(os.fspath(path).lower())
    return Path(name.stem).suffix if name.suffix in _COMPRESSORS else name.suffix


@contextmanager
def open_input(path: PathLike) -> Iterator[Any]:
    """Yield a binary stream that can ``peek``, decompressed as the file's ending says."""
    if is_standard(path):
        yield sys.stdin.buffer
        return
    suffix = Path(path).suffix.lower()
    with open(path, "rb") as file:
        if suffix not in (*_COMPRESSORS, ".zip"):
            yield file
            return
        try:
            if suffix == ".zip":
                with zipfile.ZipFile(file) as archive, archive.open(_only_member(archive, path)) as stream:
                    yield stream
            else:
                with _COMPRESSORS[suffix](file) as stream:
                    yield stream
        # ZIP raises a RuntimeError for a password or an unknown method, and bzip2 a bare OSError.
        except (EOFError, OSError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(
                f"{display_name(path)} is damaged, or not a plain {suffix} file: {error}"
            ) from None


def _only_member(archive: zipfile.ZipFile, path: PathLike) -> str:
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if len(names) != 1:
        raise ValueError(f"{display_name(path)} holds {len(names)} files; unpack it and name one of them")
    return names[0]


@contextmanager
def open_output(path: PathLike, *, compress: bool = False) -> Iterator[IO[bytes]]:
    """Yield a binary stream whose content appears under `path` only if the block succeeds.

    With ``compress``, an ending of ``.gz``, ``.bz2`` or ``.xz`` chooses a compressor.
    """
    if is_standard(path):
        yield sys.stdout.buffer
        return
    if Path(path).exists() and not Path(path).is_file():  # A pipe or a device cannot be replaced.
        with open(path, "wb") as stream:
            yield stream
        return
    final = Path(path).resolve()
    draft = final.with_name(f".mixmargin-{secrets.token_hex(6)}.part")
    compressor = _COMPRESSORS.get(final.suffix.lower()) if compress else None
    try:
        with open(draft, "xb") as stream:
            if final.exists():
                shutil.copymode(final, draft)
            if compressor is None:
                yield stream
            else:
                with compressor(stream, "wb") as compressed:
                    yield compressed
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(final)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
