"""Names for the array types in annotations."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Booleans: TypeAlias = NDArray[np.bool_]

#: Rows as a C-ordered float array or a SciPy CSR matrix. SciPy has no annotations to say so.
Matrix: TypeAlias = Any

#: Rows as users pass them: an array, nested lists, a data frame or a sparse matrix.
MatrixLike: TypeAlias = Any
