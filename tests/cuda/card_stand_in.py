"""A card in host memory, as strict as a real one about what lies where.

In the interpreter every tensor is the host's, so code that mixes the two sides, or hands the card's
memory to NumPy, would pass. Here memory that was asked for on `CARD` is marked, and such code fails.
"""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from triton.runtime.interpreter import InterpretedFunction

from mixmargin.backends.cuda import card, tensors

CARD, HOST = torch.device("cpu", 1), torch.device("cpu")


def lies_on_card(tensor):
    return tensor.layout == torch.strided and hasattr(tensor.untyped_storage(), "is_marked")


def arrays_in(values):
    if isinstance(values, tuple | list):
        return [array for value in values for array in arrays_in(value)]
    return [values] if isinstance(values, Tensor | np.ndarray) else []


def is_hosts(array):
    return not (isinstance(array, Tensor) and lies_on_card(array))


def mark(result):
    for tensor in arrays_in(result):
        if isinstance(tensor, Tensor):
            tensor.untyped_storage().is_marked = True
    return result


def moved(tensor, device, function, arguments, options):
    """Call a function that takes a device, and see that its result shares no memory across the sides."""
    result = function(*arguments, **options)
    if is_hosts(tensor) == (device == CARD) and arrays_in(tensor):
        result = result.clone()
    return mark(result) if device == CARD else result


class StrictCard(TorchFunctionMode):
    """Applies PyTorch's rules for a GPU's tensors to the marked ones, on the thread that enters it."""

    def __torch_function__(self, function, _, arguments=(), options=None):
        options, first = dict(options or {}), arguments[0] if arguments else None
        name = function.__self__.__name__ if function.__name__ == "__get__" else function.__name__
        if name == "to" and len(arguments) > 1 and isinstance(arguments[1], torch.device | str):
            return moved(first, arguments[1], function, (first, HOST, *arguments[2:]), options)
        if name == "cpu" or options.get("device") in (CARD, HOST, "cpu"):
            device, source = options.get("device"), first if name in ("cpu", "to", "as_tensor") else None
            return moved(source, device, function, arguments, options | ({"device": HOST} if device else {}))

        arrays = arrays_in([*arguments, *options.values()])
        if name == "copy_" or all(map(is_hosts, arrays)):
            return function(*arguments, **options)
        if name in ("device", "is_cuda"):
            return CARD if name == "device" else True
        if name == "__array__" or (name == "numpy" and not options.get("force")):
            raise TypeError("NumPy cannot read a tensor on the card")
        if name == "numpy":
            return first.numpy(force=True).copy()
        if name == "new_tensor":
            return mark(function(*arguments, **options))
        if name == "__setitem__" and not arrays_in(arguments[1]) and isinstance(arguments[2], Tensor):
            return function(*arguments)  # A plain copy, which may cross.
        if name in ("__getitem__", "__setitem__") and not is_hosts(first):
            arrays = arrays_in([first, *arguments[2:]])  # The indices may be the host's.
        if any(is_hosts(array) and array.ndim for array in arrays):
            raise RuntimeError(f"{name} was given arrays both on the card and on the host")
        return mark(function(*arguments, **options))


@contextmanager
def standing_in():
    """Make `CARD` the current GPU, and have the interpreter's launches refuse the host's tensors."""
    launch = InterpretedFunction.run

    def checked(kernel, *arguments, **options):
        with torch._C.DisableTorchFunction():
            if any(map(is_hosts, arrays_in(arguments))):
                raise ValueError(f"{kernel.__name__} was given an array on the host")
            return launch(kernel, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch, StrictCard():
        patch.setattr(InterpretedFunction, "run", checked)
        for module in card, tensors:
            patch.setattr(module, "current_device", lambda: CARD)
        yield
