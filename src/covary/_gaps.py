"""Finding the NaN and infinite values that a summary has shown to be there."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from . import _kernels
from ._input import Data
from ._types import Floats

NAN_POLICIES = ("propagate", "omit", "raise")


def no_shift(columns: int) -> Floats:
    shift = np.zeros((3, columns))
    shift[0] = 1
    return shift


def copy_rows(table: "_kernels.Table", shift: Floats, start: int, stop: int) -> Floats:
    """Some rows as float64, less the means in a shift that scales nothing."""
    rows = np.empty((stop - start, table.columns))
    ones = shift[0]
    _kernels.center_rows(table, shift, ones, _kernels.Table([rows], True), start, stop, 0, start)
    return rows


def row_blocks(
    table: "_kernels.Table", shift: Floats | None = None
) -> Iterator[tuple[slice, Floats]]:
    """`copy_rows` of the whole table, a cache-sized block at a time."""
    shift = no_shift(table.columns) if shift is None else shift
    step = max(2**16 // table.columns, min(2**19 // table.columns + 1, 256))
    for start in range(0, table.rows, step):
        stop = min(start + step, table.rows)
        yield slice(start, stop), copy_rows(table, shift, start, stop)


def refuse_nonfinite(data: Data, weights: Any, *, nan: bool, infinity: bool) -> None:
    """Raise an error that locates the first such value, among those with any weight."""
    for rows, block in row_blocks(data.table()):
        bad = (np.isnan(block) & nan) | (np.isinf(block) & infinity)
        if weights is not None:
            present = weights[rows].reshape(len(block), -1) > 0
            bad &= present if present.shape == bad.shape else present.any(axis=1, keepdims=True)
        if bad.any():
            row, column = np.argwhere(bad)[0].tolist()
            where = f"row {rows.start + row}"
            if len(data.shape) > 1:
                where += f", column {data.column_name(column)}"
            if np.isinf(block[row, column]):
                raise ValueError(f"{data.argument} has an infinite value at {where}")
            raise ValueError(
                f"{data.argument} has a missing value (NaN) at {where}; "
                'pass nan_policy="omit" to leave such values out'
            )


def complete_rows(table: "_kernels.Table") -> Any:
    complete = np.empty(table.rows, bool)
    _kernels.mark_complete(table, complete.view(np.uint8))
    return complete
