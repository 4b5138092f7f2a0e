"""Outputs as large as the data, each in one threaded pass: centred rows, or their projection."""

from typing import Any

import numpy as np

from . import _kernels
from ._input import Data
from ._parallel import fold_ranges, rows_per_task
from ._tables import pad_columns
from ._types import Floats


def centre_into(out: Any, table: "_kernels.Table", shift: Floats, factors: Floats) -> bool:
    """Fill `out` with the table's rows, centred and times a factor per column. Return whether
    none of them is infinite."""
    target = _kernels.Table([out], True)
    return fold_ranges(
        lambda start, stop: _kernels.center_rows(table, shift, factors, target, start, stop),
        table.rows,
        max(rows_per_task(table.rows, 2 * table.columns), 1 if table.by_rows else 512),
    )


def output_like(data: Data, table: "_kernels.Table") -> Any:
    """An empty array of the data's shape and order."""
    return np.empty(data.shape, data.output_type(), "C" if table.by_rows else "F")


class Projection:
    """The map from a row x to (x - mean) @ matrix + bias, with `shift` holding the mean.

    With `float32_will_do`, a large product that is wanted in float32 is also formed in it.
    """

    def __init__(
        self, shift: Floats, matrix: Floats, bias: Any = 0.0, float32_will_do: bool = False
    ) -> None:
        self.shift = shift
        self.shape = matrix.shape[1:]  # of one row's output
        outputs = matrix.size // len(matrix)
        self.matrix = pad_columns(matrix.ravel() if outputs == 1 else matrix)
        self.bias = np.zeros(outputs + _kernels.COLUMN_PADDING)
        self.bias[:outputs] = bias
        self.float32_will_do = float32_will_do and outputs > 8 and matrix.size >= 1024

    def __call__(self, table: "_kernels.Table", dtype: type = np.float64) -> tuple[Any, bool]:
        """The projected rows, and whether they are all finite."""
        out: Any = np.empty((table.rows, *self.shape), dtype)
        if not out.size:
            return out, True
        target, matrix = _kernels.Table([out], True), self.matrix
        if single := self.float32_will_do and dtype is np.float32:
            matrix = matrix.astype(np.float32).view(np.float64)

        def fill(start: int, stop: int) -> bool:
            return _kernels.project_rows(
                table, self.shift, matrix, self.bias, target, start, stop, 0, single
            )

        cost = table.columns * (1 + target.columns / 16) + 2 * target.columns
        return out, fold_ranges(fill, table.rows, max(rows_per_task(table.rows, cost), 32))

    def rows(self, table: "_kernels.Table", start: int, stop: int) -> Floats:
        """Some rows' projections, on the calling thread."""
        out = np.empty((stop - start, *self.shape))
        target = _kernels.Table([out], True)
        _kernels.project_rows(
            table, self.shift, self.matrix, self.bias, target, start, stop, start, False
        )
        return out


def scores_fit_float32(shares: Floats, deviations: Floats) -> bool:
    """Whether float32 products, which err by about 1e-6 of a row's length, leave each principal
    component's scores within 1e-4 of its deviation, and stay in range."""
    return bool(
        len(shares) and shares[-1] > 1e-4 and 1e-15 < deviations[-1] <= deviations[0] < 1e15
    )
