"""The mean squared error of given coefficients, and its gradient."""

import math
import operator

import numpy as np

from . import _kernels
from ._arguments import NUMBERS
from ._input import as_data, check_along_columns
from ._parallel import fold_ranges, rows_per_task
from ._refine import exact_residual_sums
from ._regression import read_model
from ._rows import Rows
from ._types import Floats, Values


def read_parameters(coef: Values, intercept: float, p: int, argument: str) -> Floats:
    point = np.zeros(p + 1)
    if coef is not None:
        given = as_data(coef, argument).array().real
        if given.size != p or given.ndim > 1:
            raise ValueError(
                f"{argument} has shape {given.shape}, but X has {p} columns: pass ({p},)"
            )
        point[:p] = given
    if not isinstance(intercept, NUMBERS):
        raise TypeError(
            f"{argument.replace('coef', 'intercept')} must be a number, not {intercept!r}"
        )
    point[p] = intercept
    if not _kernels.all_finite(point):
        raise ValueError(f"{argument} and the intercept must be finite")
    return point


def read_one_target(X: Values, y: Values, weights: Values, nan_policy: str) -> Rows:
    rows = read_model(X, y, weights, nan_policy)
    if rows.y is not None and rows.y.columns != 1:
        raise ValueError(f"y must be one column, not shape {rows.y.shape}")
    return rows


def _error_sums(
    X: Values, y: Values, coef: Values, intercept: float, with_gradient: bool
) -> tuple[Floats, Floats]:
    """The means of r (x - origin), r and r², where r is fitted less observed; and that origin."""
    rows = read_one_target(X, y, None, "propagate")
    table, n, p = rows.table, rows.table.rows, rows.table.columns - 1
    point = read_parameters(as_data(coef, "coef"), intercept, p, "coef")
    check_along_columns(rows.X, as_data(coef, "coef"))
    shift = _kernels.guess_shift(table, None, False)
    miss, terms = _kernels.miss_at(table, shift, point)

    def part(start: int, stop: int) -> Floats:
        return _kernels.Gradient(table, None, shift, with_gradient).at(point, miss, start, stop)

    sums = fold_ranges(part, n, rows_per_task(n, p + 2), operator.add)
    if math.sqrt(sums[-1] / n) <= 1e-6 * terms:  # the residuals may be mostly rounding
        shift[1] = 0
        sums = exact_residual_sums(rows, shift, point, p)
        sums[:-1] *= -1
    return sums / n, shift[1, :p]


def mse(X: Values, y: Values, coef: Values, intercept: float) -> float:
    """The mean squared error of y against X @ coef + intercept.

    Parameters
    ----------
    X, y : array_like
        As for `regress`, with one target. A NaN propagates.
    coef : array_like
        One per column; a number will do for one column.
    intercept : float

    Returns
    -------
    float

    Examples
    --------
    >>> covary.mse([0, 1, 2], [1, 3, 5], 2, 0)
    1.0
    """
    return float(_error_sums(X, y, coef, intercept, False)[0][-1])


def mse_gradient(X: Values, y: Values, coef: Values, intercept: float) -> tuple[Floats, float]:
    """The gradient of `mse`.

    Parameters
    ----------
    X, y, coef, intercept
        As for `mse`.

    Returns
    -------
    d_coef : ndarray
    d_intercept : float

    Examples
    --------
    >>> covary.mse_gradient([0, 1, 2], [1, 3, 5], 2, 0)
    (array([-2.]), -2.0)
    """
    means, origin = _error_sums(X, y, coef, intercept, True)
    with np.errstate(over="ignore", invalid="ignore"):
        return 2 * (means[:-2] + origin * means[-2]), 2 * float(means[-2])
