"""Compiling functions that call into other files of this folder, whose edits Numba's cache would miss."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from mixmargin.backends.cpu.simd import compiled

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled_with(*modules: str) -> Callable[[Function], Function]:
    """Return `compiled` for a function that calls, directly or not, into these neighbouring modules."""
    code = b"".join(Path(__file__).with_name(f"{module}.py").read_bytes() for module in modules)

    def compile_function(function: Function) -> Function:
        function.__qualname__ += f"_{zlib.crc32(code):08x}"
        return compiled(function)

    return compile_function
