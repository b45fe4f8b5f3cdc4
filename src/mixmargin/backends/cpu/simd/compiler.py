"""The one way in which this package calls Numba."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED_CODE = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))

# No fastmath flag is set: vectors and `fma` say what is wanted, and tests for NaN keep working.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk if possible."""
    # The name picks the cache file, so an edit to the shared code cannot meet stale machine code.
    function.__qualname__ += f"_{_SHARED_CODE:08x}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder is writable.
        return numba.njit(**_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """Compile a helper into the compiled functions that call it. It may take and return vectors."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
