"""These tests need the gpu extra. They use a GPU if there is one, and Triton's interpreter if not."""

import os
import sys
from importlib.util import find_spec

import pytest


def interpret():
    """Switch the interpreter on, and halve its time: it would patch Triton anew for each inlined call."""
    os.environ["TRITON_INTERPRET"] = "1"
    from triton.runtime.interpreter import InterpretedFunction

    first_call, called = InterpretedFunction.__call__, set()

    def call(function, *arguments, **options):
        if function in called:
            return function.rewrite()(*arguments, **options)
        called.add(function)
        return first_call(function, *arguments, **options)

    InterpretedFunction.__call__ = call


if all(map(find_spec, ("torch", "triton", "greenlet"))):
    import torch

    if not torch.cuda.is_available():
        interpret()
else:
    collect_ignore_glob = ["*"]


@pytest.fixture
def card():
    from mixmargin.backends import open_device

    with open_device("cuda", 2) as card:
        yield card


@pytest.fixture
def cupy(card, monkeypatch):
    """CuPy on a GPU, and a stand-in for it in the interpreter."""
    if not torch.cuda.is_available():
        from tests.cuda import cupy_stand_in

        monkeypatch.setitem(sys.modules, "cupy", cupy_stand_in)
    return pytest.importorskip("cupy")
