"""Outputs as large as the data, each in one threaded pass: centred rows, or their projection."""

from typing import Any

import numpy as np

from . import _kernels
from ._input import Data
from ._lapack import norms
from ._types import Floats


def output_like(data: Data, table: "_kernels.Table") -> Any:
    """An empty array of the data's shape and order."""
    return np.empty(data.shape, data.output_type(), "C" if table.by_rows else "F")


class Projection:
    """The map from a row x to (x - mean) @ matrix + bias, with `shift` holding the mean, if any.

    With `float32_will_do`, a product that is wanted in float32 is also formed in it.
    """

    def __init__(
        self, shift: Floats | None, matrix: Any, bias: Any = 0.0, float32_will_do: bool = False
    ) -> None:
        self.shape = matrix.shape[1:]  # of one row's output
        self.shift, self.float32_will_do = shift, float32_will_do
        self.matrix = np.ascontiguousarray(matrix)
        self.bias = np.full(self.shape or 1, bias, np.float64)

    def __call__(self, table: "_kernels.Table", dtype: type = np.float64) -> Any:
        out: Any = np.empty((table.rows, *self.shape), dtype)
        _kernels.project(table, self.shift, self.matrix, self.bias, out, self.float32_will_do)
        return out

    def rows(self, table: "_kernels.Table", start: int, stop: int) -> Floats:
        out = np.empty((stop - start, *self.shape))
        _kernels.project(table, self.shift, self.matrix, self.bias, out, False, False, start)
        return out


def scores_fit_float32(shares: Floats, deviations: Floats) -> bool:
    """Whether float32 products, which err by about 1e-6 of a row's length, leave each principal
    component's scores within 1e-4 of its deviation, and stay in range."""
    return bool(
        len(shares) and shares[-1] > 1e-4 and 1e-15 < deviations[-1] <= deviations[0] < 1e15
    )


def fits_float32(axes: Floats) -> bool:
    """Whether float32 can hold the entries of these axes that matter to each column."""
    sizes = norms(axes)
    return bool(np.all((sizes == 0) | ((sizes > 1e-25) & (sizes < 1e25))))
