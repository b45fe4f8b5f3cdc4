"""The manual's examples run, and show what it says they show."""

import re
from pathlib import Path

from numpy.testing import assert_allclose


def test_the_examples_in_the_manual_run():
    page, names = (Path(__file__).parents[2] / "docs" / "mixtures.md").read_text(), {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert_allclose(names["log_likelihood"], -6.2246, atol=5e-5)
    assert f"# {names['search'].best_params_}" in page
