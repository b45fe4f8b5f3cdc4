"""These tests need the gpu extra. They use a GPU if there is one, and Triton's interpreter if not."""

import os
from importlib.util import find_spec

import pytest

if all(map(find_spec, ("torch", "triton", "greenlet"))):
    import torch

    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"
else:
    collect_ignore_glob = ["*"]


@pytest.fixture
def card():
    from mixmargin.backends import open_device

    with open_device("cuda", 2) as card:
        yield card
