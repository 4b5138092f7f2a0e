"""Finding the NaN and infinite values that a summary has shown to be there."""

from typing import Any

import numpy as np

from . import _kernels
from ._input import Data
from ._tables import row_blocks

NAN_POLICIES = ("propagate", "omit", "raise")


def refuse_nonfinite(
    data: Data, weights: Any, *, nan: bool, infinity: bool, flipped: bool = False
) -> None:
    """Raise an error that locates the first such value, among those with any weight.

    `flipped` says that the axes after the rows have been reversed, to follow the memory.
    """
    for rows, block in row_blocks(data.table()):
        bad = (np.isnan(block) & nan) | (np.isinf(block) & infinity)
        if weights is not None:
            present = weights[rows].reshape(len(block), -1) > 0
            bad &= present if present.shape == bad.shape else present.any(axis=1, keepdims=True)
        if bad.any():
            if flipped:
                given = np.arange(data.columns).reshape(data.shape[1:]).T.ravel()
                bad, block = bad[:, given], block[:, given]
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


def complete_rows(table: _kernels.Table) -> Any:
    complete = np.empty(table.rows, bool)
    _kernels.mark_complete(table, complete.view(np.uint8))
    return complete
