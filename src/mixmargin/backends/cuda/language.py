"""How the Triton kernels are declared, and what their tiles must be."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import triton
import triton.language as tl

#: A tensor's address, and a block of values (or a single one) inside a kernel.
Pointer: TypeAlias = tl.tensor
Block: TypeAlias = tl.tensor

#: Whether the kernels run in Triton's interpreter.
INTERPRETED: bool = triton.knobs.runtime.interpret

#: A function that kernels call.
inlined = triton.jit


def product_side(size: int, most: int) -> int:
    """Return a tile's side for an axis of this size. The tensor cores take a power of two, from 16 on."""
    return min(most, max(16, triton.next_power_of_2(size)))


class kernel:
    """Declares a kernel, which Python launches as ``name[grid](...)``.

    Triton would compile it again for each size that is, or is not, a multiple of 16. That is switched
    off for the parameters annotated as ``int`` or ``tl.int64``.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        parameters = inspect.signature(function).parameters.values()
        sizes = [one.name for one in parameters if one.annotation is int or one.annotation is tl.int64]
        self.function = triton.jit(function, do_not_specialize=sizes)

    def __getitem__(self, grid: tuple[int, ...]) -> Callable[..., None]:
        return partial(self.function[grid], enable_fp_fusion=True)
