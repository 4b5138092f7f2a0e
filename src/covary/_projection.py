"""Outputs as large as the data, each in one threaded pass: centred rows, or their projection."""

import operator
from typing import Any

import numpy as np

from . import _kernels
from ._comoments import pad_columns
from ._input import Data
from ._parallel import fold_ranges, rows_per_task
from ._types import Floats


def centre_into(out: Any, table: "_kernels.Table", shift: Floats, factors: Floats) -> bool:
    """Fill `out` with the table's rows, centred and times a factor per column. Return whether
    none of them is infinite."""
    target = _kernels.Table([out], True)
    return fold_ranges(
        lambda start, stop: _kernels.center_rows(table, shift, factors, target, start, stop),
        table.rows,
        max(rows_per_task(table.rows, 2 * table.columns), 1 if table.by_rows else 512),
        operator.and_,
    )


def output_like(data: Data, table: "_kernels.Table") -> Any:
    """An empty array of the data's shape and order."""
    return np.empty(data.shape, data.output_type(), "C" if table.by_rows else "F")


class Projection:
    """The map from a row x to (x - mean) @ matrix + bias, with `shift` holding the mean."""

    __slots__ = ("bias", "matrix", "shape", "shift")

    def __init__(self, shift: Floats, matrix: Floats, bias: Any = 0.0) -> None:
        self.shift = shift
        self.shape = matrix.shape[1:]  # of one row's output
        outputs = matrix.size // len(matrix)
        self.matrix = pad_columns(matrix.ravel() if outputs == 1 else matrix)
        self.bias = pad_columns(np.broadcast_to(bias, outputs))

    def __call__(self, table: "_kernels.Table", dtype: type = np.float64) -> tuple[Any, bool]:
        """The projected rows, and whether they are all finite."""
        out: Any = np.empty((table.rows, *self.shape), dtype)
        if not out.size:
            return out, True
        target = _kernels.Table([out], True)
        if table.rows < 64:
            return out, self.fill(table, target, 0, table.rows)
        cost = table.columns * (1 + target.columns / 16) + 2 * target.columns
        finite = fold_ranges(
            lambda start, stop: self.fill(table, target, start, stop),
            table.rows,
            max(rows_per_task(table.rows, cost), 32),
            operator.and_,
        )
        return out, finite

    def fill(
        self, table: "_kernels.Table", out: "_kernels.Table", start: int, stop: int, origin: int = 0
    ) -> bool:
        """Project some rows into `out`, whose first row stands for row `origin`."""
        return _kernels.project_rows(
            table, self.shift, self.matrix, self.bias, out, start, stop, origin
        )

    def rows(self, table: "_kernels.Table", start: int, stop: int) -> Floats:
        out = np.empty((stop - start, *self.shape))
        self.fill(table, _kernels.Table([out], True), start, stop, start)
        return out
