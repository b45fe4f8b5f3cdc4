"""Worked solutions of small problems, from the same solvers that fit large ones.

>>> solution = svm([[0, 1], [-1, 3], [1, 3]], [-1, 1, 1])
>>> solution.alpha
array([0.5 , 0.25, 0.25])

Each function returns a `Solution`, which prints as text, shows as HTML in a notebook, and has
``to_markdown``, ``to_latex``, ``plot`` and ``save``.
"""

from mixmargin.explain.inputs import LIMITS
from mixmargin.explain.kernels.similarities import kernel
from mixmargin.explain.margins.lines import line
from mixmargin.explain.margins.machines import svm
from mixmargin.explain.mixtures.clusters import kmeans
from mixmargin.explain.mixtures.gaussians import em
from mixmargin.explain.mixtures.sizes import criteria
from mixmargin.explain.solution import Solution

__all__ = ["LIMITS", "Solution", "criteria", "em", "kernel", "kmeans", "line", "svm"]
