"""Outputs computed from the fitted attributes as they now stand, since users may edit them."""

from typing import Any

import numpy as np

from .. import _kernels
from .._gaps import no_shift, refuse_nonfinite
from .._input import Data
from .._lapack import matmul
from .._parallel import fold_ranges, rows_per_task
from .._projection import Projection
from .._types import Floats
from ._base import reworded

_FEW_ROWS = 16  # for which laying a matrix out for the kernels costs more than using it


class Centre:
    """The means of a fit, with the digits that its `mean_` has no room for."""

    def __init__(self, shift: Floats, published: Any) -> None:
        self.shift, self.published = shift, published.tobytes()


def shift_for(mean: Any, centre: Centre | None) -> Floats:
    """What to subtract from each row: the fit's own means, unless `mean` has been changed."""
    mean = np.asarray(mean)
    if centre and mean.tobytes() == centre.published:
        return centre.shift
    shift = no_shift(len(mean))
    shift[1] = mean
    return shift


def output_type(data: Data, fitted: Any) -> type:
    return data.output_type() if fitted.dtype.char == "f" else np.float64


def project(data: Data, shift: Floats | None, matrix: Any, bias: Any, dtype: type) -> Any:
    """(rows - shift) @ matrix + bias, for rows that must be finite."""
    if data.shape[0] <= _FEW_ROWS:
        if shift is None and len(data.blocks) == 1 and type(data.blocks[0]) is np.ndarray:
            rows = np.ascontiguousarray(data.blocks[0].real, np.float64).reshape(data.shape)
        else:
            rows = np.empty(data.shape)
            shift = no_shift(len(matrix)) if shift is None else shift
            target = _kernels.Table([rows], True)
            _kernels.center_rows(data.table(), shift, shift[0], target, 0, len(rows))
        if not _kernels.all_finite(rows):
            refuse(data)
        out = matmul(rows, matrix)
        return (out if bias is None else out + bias).astype(dtype, copy=False)
    shift = no_shift(len(matrix)) if shift is None else shift
    out, finite = Projection(shift, matrix, 0.0 if bias is None else bias)(data.table(), dtype)
    if not finite:
        refuse(data)
    return out


def squared_lengths(data: Data, shift: Floats, matrix: Floats) -> Floats:
    """The squared length of each row of (rows - shift) @ matrix, which is never held whole."""
    table, projection = data.table(), Projection(shift, matrix)
    out, step = np.empty(table.rows), max(2**16 // table.columns, 128)

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            block = projection.rows(table, first, min(first + step, stop))
            np.einsum("ij,ij->i", block, block, out=out[first : first + len(block)])

    fold_ranges(fill, table.rows, max(rows_per_task(table.rows, matrix.size / 16 + 8), 128))
    if not _kernels.all_finite(out):
        refuse(data)
    return out


def refuse(data: Data, nan: bool = True) -> None:
    """Raise for the first value that is not finite, if there is one."""
    try:
        refuse_nonfinite(data, None, nan=nan, infinity=True)
    except ValueError as error:
        reworded(error)
        raise
