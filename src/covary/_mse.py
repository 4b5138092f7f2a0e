"""The mean squared error of given coefficients, and its gradient."""

import math
from typing import Any

import numpy as np

from . import _kernels
from ._arguments import NUMBERS
from ._input import as_data, check_along_columns
from ._refine import exact_residual_sums
from ._regression import read_model
from ._rows import Rows
from ._tables import no_shift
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


def _fit_as_given(X: Values, y: Values, coef: Values, intercept: float) -> bool:
    readable = _kernels.is_readable
    if not (readable(X) and readable(y) and readable(coef) and type(intercept) is float):
        return False
    agree = X.size > 0 and X.shape == (y.size, coef.size) == y.shape + coef.shape
    return agree and coef.dtype.char == "d" and coef.flags.c_contiguous


def _error_and_gradient(
    X: Values, y: Values, coef: Values, intercept: float, with_gradient: bool
) -> tuple[float, Any]:
    # Reading plain arrays as any others would take longer than 20,000 values.
    plain = _fit_as_given(X, y, coef, intercept)
    found = plain and _kernels.error_sums(_kernels.Table([X, y]), coef, intercept, with_gradient)
    if found and found[0] < math.inf:
        return found
    rows, given = read_one_target(X, y, None, "propagate"), as_data(coef, "coef")
    table, p = rows.table, rows.table.columns - 1
    point = read_parameters(given, intercept, p, "coef")
    check_along_columns(rows.X, given)
    if not plain:
        found = _kernels.error_sums(table, point, point[p], with_gradient)
    if found:
        return found
    means = exact_residual_sums(rows, no_shift(p + 1), point, p) / table.rows
    return float(means[-1]), -2 * means[:-1]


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
    return _error_and_gradient(X, y, coef, intercept, False)[0]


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
    gradient = _error_and_gradient(X, y, coef, intercept, True)[1]
    return gradient[:-1], gradient.item(-1)
