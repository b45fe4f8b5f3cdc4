"""The one way in which this package calls Numba."""

import gc
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys
from numba.extending import intrinsic, register_jitable

from mixmargin.version import __version__

Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED_CODE = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))

# No fastmath flag is set: vectors and `fma` say what is wanted, and tests for NaN keep working.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Cache(FunctionCache):
    """What ``cache=True`` gives, but a hit does not set up the compiler, which is a sixth of a small job."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # Machine code needs only Numba's allocator.
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _Compiler(Compiler):
    """Numba's compiler, with the garbage collector paused: its rounds are an eighth of the time."""

    def compile_extra(self, function: Any) -> Any:
        was_enabled = gc.isenabled()  # Numba's lock keeps other threads out of here.
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()


def compiled(function: Function, modules: Sequence[str] = ()) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk if possible."""
    # The name picks the cache file, so changed code can meet neither stale machine code nor a stale
    # index, which Numba unpickles before it looks at dates.
    own = Path(function.__code__.co_filename)
    sources = [own, *(own.with_stem(module) for module in modules)]
    code = b"".join([__version__.encode(), *(path.read_bytes() for path in sources)])
    function.__qualname__ += f"_{zlib.crc32(code, _SHARED_CODE):08x}"
    dispatcher = numba.njit(pipeline_class=_Compiler, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable.
        dispatcher._cache = _Cache(function)
    return dispatcher


def compiled_with(*modules: str) -> Callable[[Function], Function]:
    """Return `compiled` for a function that calls, directly or not, into these modules of its folder."""
    return lambda function: compiled(function, modules)


def inlined(function: Function) -> Function:
    """Compile a helper into the compiled functions that call it. It may take and return vectors.

    One that uses none stays a function that Python can call too. A helper cannot allocate, and so needs no
    atomic counts of references to its arrays, which slow a loop. For want of those counts it must never
    return an array, not even a view: the array would be freed twice.
    """
    register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function)
    return function


@intrinsic
def keep_compact(_: Any) -> Any:
    """Have LLVM neither unroll nor vectorise the calling function's loops, which halves its compile time."""
    return numba.types.none(), lambda _, builder, *__: builder.function.attributes.add("optsize")
