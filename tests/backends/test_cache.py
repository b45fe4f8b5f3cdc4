"""Machine code is compiled once, and never outlives its source."""

import gc
import os

import pytest
from numba.core.errors import TypingError

from mixmargin.backends.cpu.simd import compiled
from tests.coexistence.estimators import run_python

MODULE = """
from typing import NamedTuple
import numpy as np
from mixmargin.backends.cpu.simd import compiled

class {name}(NamedTuple):
    size: int

@compiled
def total(given):
    return np.ones(given.size).sum() * {factor}

print(total({name}(3)), len(total.stats.cache_hits))
"""


def test_a_second_process_loads_the_code_and_an_upgrade_that_renames_a_type_does_not(tmp_path):
    def run():
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        return run_python("import loops", cwd=tmp_path, env=environment).split()

    (tmp_path / "loops.py").write_text(MODULE.format(name="Old", factor=1))
    assert [run(), run()] == [["3.0", "0"], ["3.0", "1"]]
    (tmp_path / "loops.py").write_text(MODULE.format(name="New", factor=2))
    assert run() == ["6.0", "0"]


@pytest.mark.parametrize("collecting", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was_even_when_it_fails(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        with pytest.raises(TypingError):
            compiled(lambda number: number.no_such_attribute)(1)
        assert gc.isenabled() == collecting
    finally:
        gc.enable()
