"""These tests need the gpu extra. They use a GPU if there is one, and Triton's interpreter if not."""

import os
import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from types import SimpleNamespace

import pytest


def interpret():
    """Switch the interpreter on, and spare it work that it repeats at each call or never looks at."""
    os.environ["TRITON_INTERPRET"] = "1"
    from triton.language import uint64
    from triton.runtime import interpreter

    patch, patched, lasting = interpreter._patch_lang, set(), SimpleNamespace(restore=lambda: None)

    def patch_once(function):
        if function.__module__ not in patched:
            patched.add(function.__module__)
            patch(function)
        return lasting

    interpreter._patch_lang, builder = patch_once, interpreter.interpreter_builder
    builder.options = replace(builder.options, sanitize_overflow=False)
    numpy_type = cache(interpreter._get_np_dtype)
    interpreter._get_np_dtype = lambda kind: numpy_type(uint64 if kind.scalar.is_ptr() else kind.scalar)


if all(map(find_spec, ("torch", "triton", "greenlet"))):
    import torch

    if not torch.cuda.is_available():
        interpret()
else:
    collect_ignore_glob = ["*"]


@pytest.fixture(autouse=True)
def strict_card():
    from tests.cuda.card_stand_in import standing_in

    with nullcontext() if torch.cuda.is_available() else standing_in():
        yield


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
