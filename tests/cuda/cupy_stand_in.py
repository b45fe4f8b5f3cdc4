"""The part of CuPy that mixmargin uses, in host memory. As with CuPy, NumPy cannot read its arrays."""

import numpy as np


class ndarray:
    def __init__(self, values):
        self._values, self.shape, self.dtype = values, values.shape, values.dtype
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __len__(self):
        return len(self._values)

    def astype(self, dtype, order="K", *, copy=True):
        return ndarray(self._values.astype(dtype, order, copy=copy))

    def get(self):
        return self._values.copy()


def asarray(values):
    return ndarray(np.array(values))


def from_dlpack(values):
    return ndarray(np.from_dlpack(values))
