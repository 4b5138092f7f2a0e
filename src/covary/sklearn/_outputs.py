"""Outputs computed from the fitted attributes as they now stand, since users may edit them."""

import math
from typing import Any

import numpy as np

from .. import _kernels, _lapack
from .._gaps import refuse_nonfinite
from .._input import Data
from .._parallel import fold_ranges, rows_per_task
from .._tables import copy_rows, no_shift
from .._types import Floats
from ._base import reworded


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


def project(
    data: Data, shift: Floats | None, matrix: Any, bias: Any, fitted: Any, single: bool = False
) -> Any:
    """(rows - shift) @ matrix + bias, for rows that must be finite. It is float32 if they and the
    `fitted` array are, and with `single` so is the arithmetic."""
    if not _kernels.is_readable(matrix):
        matrix = np.asarray(matrix, np.float64)
    if not (
        isinstance(bias, float)
        or (_kernels.is_readable(bias) and bias.shape == matrix.shape[1:] != ())
    ):
        bias = np.full(matrix.shape[1:] or 1, bias, np.float64)
    table = data.table()
    narrow = table.narrow and fitted.dtype.char == "f"
    if (out := _kernels.Projector(shift, matrix, bias, single, True).apply(table, narrow)) is None:
        refuse(data)  # or else finite rows have overflowed
        return _kernels.Projector(shift, matrix, bias, single).apply(table, narrow)
    return out


def project_plainly(X: Any, matrix: Any, bias: Any) -> Any:
    """`project`, or None unless all three are arrays of one type that fit, and X is finite.
    Checking them as any others takes as long as 100 short rows do."""
    alike = (
        type(X) is np.ndarray
        and _kernels.is_readable(bias)
        and X.dtype is matrix.dtype is bias.dtype
    )
    if not (alike and X.ndim == matrix.ndim == 2 and bias.shape == matrix.shape[1:]):
        return None
    return _kernels.Projector(None, matrix, bias, True, True).apply_plainly(X, True)


def log_densities(data: Data, shift: Floats, loadings: Floats, noise: float) -> Floats:
    """Of each row, under the normal law whose covariance is loadings.T @ loadings + noise * I.

    Along the axes of the loadings the scores are independent, and what is left of a row is noise,
    so no p × p matrix is needed.
    """
    table, p = data.table(), data.shape[1]
    _, values, axes = _lapack.svd(loadings if len(loadings) else np.zeros((1, p)))
    variances, left = values**2 + noise, p - len(axes)
    if not (noise if left else variances[-1]) > 0:
        return np.full(table.rows, -np.inf)
    log_determinant = np.log(variances).sum() + (left and left * math.log(noise))
    noise_precision = 1 / noise if left else 0.0
    scores = _kernels.Projector(shift, axes.T, 0.0, False)
    # The squares of what is left are the row's less its scores', unless that would cancel.
    cancels = left and variances[0] > 1e4 * noise
    explained = _kernels.Projector(None, axes, 0.0, False) if cancels else None
    precisions = 1 / variances - (0 if cancels else noise_precision)
    out, step = np.zeros(table.rows), max(2**16 // p, 32)

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            last = min(first + step, stop)
            block = scores.apply(table, False, first, last)
            if left:
                rest = copy_rows(table, shift, first, last)
                if explained:
                    rest -= explained.apply(_kernels.Table([block]))
                out[first:last] = noise_precision * np.einsum("ij,ij->i", rest, rest)
            out[first:last] += np.einsum("ij,j->i", np.square(block, out=block), precisions)

    fold_ranges(fill, table.rows, max(rows_per_task(table.rows, axes.size / 16 + 2 * p), 32))
    if not _kernels.all_finite(out):
        refuse(data)
    return (out + (log_determinant + p * math.log(2 * math.pi))) / -2


def refuse(data: Data, nan: bool = True) -> None:
    """Raise for the first value that is not finite, if there is one."""
    try:
        refuse_nonfinite(data, None, nan=nan, infinity=True)
    except ValueError as error:
        reworded(error)
        raise
