"""The outside of a model file: an uncompressed ZIP archive of one JSON document and its arrays."""

import hashlib
import io
import json
import math
import os
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixmargin.io.streams import PathLike, open_output
from mixmargin.version import __version__

FORMAT = "mixmargin-model"
VERSION = 1
SIGNATURE = b"PK\x03\x04"

MOST_BYTES = 2**31
MOST_JSON_BYTES = 2**26

_DOCUMENT = "model.json"
_CHECKSUMS = "SHA256SUMS"
_NUMBER_TYPES = {"|b1", "|i1", "|u1", "<f4", "<f8"} | {f"<{kind}{size}" for kind in "iu" for size in "248"}


class Arrays:
    """The arrays that go into a file, or come out of it, under the names that its document gives."""

    def __init__(self, members: Mapping[str, bytes] | None = None) -> None:
        self.members = dict(members or {})

    def put(self, array: NDArray[Any]) -> str:
        """Store an array of numbers, and return its name."""
        array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        if array.dtype.str not in _NUMBER_TYPES:
            raise ValueError(f"an array of {array.dtype} cannot be stored")
        name, stream = f"arrays/{len(self.members)}.npy", io.BytesIO()
        np.lib.format.write_array(stream, array, version=(1, 0), allow_pickle=False)
        self.members[name] = stream.getvalue()
        return name

    def take(self, name: object) -> NDArray[Any]:
        """Return a stored array, once. Its header must agree with its length before memory is taken."""
        if not isinstance(name, str) or name not in self.members:
            raise ValueError("names no array of the file")
        stream = io.BytesIO(content := self.members.pop(name))
        try:
            version = np.lib.format.read_magic(stream)
            shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
        except Exception as error:  # NumPy parses the header as Python, and passes on whatever that raises.
            raise ValueError(f"is not a NumPy array: {error}") from None
        if version != (1, 0) or is_fortran or dtype.str not in _NUMBER_TYPES:
            raise ValueError("is not a little-endian, C-ordered array of numbers")
        if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
            raise ValueError(f"does not hold the {shape} values that its header promises")
        return np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape).astype(dtype.type)


def write_container(path: PathLike, model: Any, arrays: Arrays) -> None:
    """Write a model's document and arrays, atomically. The same model gives the same bytes."""
    document = {"format": FORMAT, "version": VERSION, "written_by": __version__, "model": model}
    members = {_DOCUMENT: json.dumps(document, indent=1, allow_nan=False).encode()} | arrays.members
    _check_size(sum(len(content) + 256 for content in members.values()), len(members[_DOCUMENT]))
    with open_output(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in (members | {_CHECKSUMS: _checksums(members)}).items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content)


def read_container(path: PathLike) -> tuple[Any, Arrays]:
    """Return a file's model document and arrays. The message of a ValueError continues "FILE ..."."""
    members = _members(path)
    try:
        document = json.loads(members[_DOCUMENT])
        is_ours, version = document["format"] == FORMAT, document["version"]
    except (KeyError, TypeError, ValueError, RecursionError):
        is_ours = False
    if not is_ours or type(version) is not int or version < 1:
        raise ValueError(f"is not a mixmargin model file: it has no readable {_DOCUMENT}")
    if version > VERSION:
        raise ValueError(
            f"is in format version {version}, newer than {VERSION}; upgrade mixmargin to read it"
        )
    if members.pop(_CHECKSUMS, None) != _checksums(members):
        raise ValueError("was altered after it was saved: its checksums do not match")
    return document.get("model"), Arrays(members)


def check_size(path: PathLike) -> None:
    """Refuse, without reading it, a file that is too large to be a model."""
    _check_size(os.stat(path).st_size, 0)


def _members(path: PathLike) -> dict[str, bytes]:
    size = os.stat(path).st_size
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                entries = archive.infolist()
                # Stored members that do not overlap cannot unpack to more than the file's own size.
                is_plain = all(entry.compress_type == zipfile.ZIP_STORED for entry in entries)
                is_plain &= sum(max(entry.file_size, entry.compress_size) for entry in entries) <= size
                members = {entry.filename: archive.read(entry) for entry in entries if is_plain}
        except (zipfile.BadZipFile, EOFError, OSError, RuntimeError, ValueError) as error:
            raise ValueError(f"is truncated or damaged: {error}") from None
    if not is_plain:
        raise ValueError(
            "is not a model file as mixmargin saves them: its members are compressed or oversized"
        )
    _check_size(size, len(members.get(_DOCUMENT, b"")))
    return members


def _check_size(total: int, document: int) -> None:
    if total > MOST_BYTES or document > MOST_JSON_BYTES:
        limits = f"{MOST_BYTES >> 30} GiB, with {MOST_JSON_BYTES >> 20} MiB of JSON"
        raise ValueError(f"is too large for a model file, which holds at most {limits}")


def _checksums(members: Mapping[str, bytes]) -> bytes:
    """Return what ``sha256sum`` prints for the members."""
    return "".join(
        f"{hashlib.sha256(members[name]).hexdigest()}  {name}\n" for name in sorted(members)
    ).encode()
