"""Means, variances, covariances and correlations, and centring."""

from typing import Any, Literal

import numpy as np

from . import _kernels
from ._arguments import check_choice, check_number
from ._comoments import upper_comoments
from ._frames import bare
from ._gaps import NAN_POLICIES, refuse_nonfinite
from ._input import (
    Data,
    as_data,
    check_along_columns,
    labelled,
    labelled_like,
    lazy_adapter,
    observes_along_columns,
)
from ._pairwise import pairwise_matrix
from ._rows import Rows
from ._series import Series
from ._types import Floats, NanPolicy, Values

_MATRIX_POLICIES = (*NAN_POLICIES, "pairwise")


def mean(
    x: Values, *, axis: int | None = 0, weights: Values = None, nan_policy: NanPolicy = "propagate"
) -> Any:
    """The mean of each series along an axis.

    Parameters
    ----------
    x : array_like
        Real numbers in any number of dimensions, or a data frame or column.
    axis : int or None
        The axis of the observations. None takes all values as one series.
    weights : array_like, optional
        Relative precisions, one per observation or one per value. A value of weight 0 is absent.
    nan_policy : {"propagate", "omit", "raise"}
        What a NaN, null or masked value does to its series.

    Returns
    -------
    float or ndarray
        One value per series; a Series for a pandas DataFrame.

    Examples
    --------
    >>> covary.mean([[1, 10], [2, 20], [6, 60]])
    array([ 3., 30.])
    """
    return _per_series("mean", x, None, axis, 0, weights, nan_policy)


def var(
    x: Values,
    *,
    axis: int | None = 0,
    ddof: float = 1,
    weights: Values = None,
    nan_policy: NanPolicy = "propagate",
) -> Any:
    """The variance of each series along an axis.

    Parameters
    ----------
    x, axis, weights, nan_policy
        As for `mean`.
    ddof : float
        The divisor is n - ddof; with weights, Σw - ddof Σw²/Σw. Too few rows give NaN.

    Returns
    -------
    float or ndarray
        One value per series; a Series for a pandas DataFrame.

    Examples
    --------
    >>> covary.var(1_700_000_000_000_000_000 + np.array([1, 2, 6]))
    7.0
    """
    return _per_series("var", x, None, axis, ddof, weights, nan_policy)


def std(
    x: Values,
    *,
    axis: int | None = 0,
    ddof: float = 1,
    weights: Values = None,
    nan_policy: NanPolicy = "propagate",
) -> Any:
    """The standard deviation of each series along an axis.

    Parameters
    ----------
    x, axis, ddof, weights, nan_policy
        As for `var`.

    Returns
    -------
    float or ndarray
        One value per series; a Series for a pandas DataFrame.

    Examples
    --------
    >>> covary.std([1, np.nan, 3, 5], nan_policy="omit")
    2.0
    """
    return _per_series("std", x, None, axis, ddof, weights, nan_policy)


def cov(
    x: Values,
    y: Values = None,
    *,
    axis: int | None = 0,
    ddof: float = 1,
    weights: Values = None,
    nan_policy: NanPolicy | Literal["pairwise"] = "propagate",
) -> Any:
    """The covariance matrix of the columns of `x`, or the covariance of `x` with `y`.

    Parameters
    ----------
    x, y : array_like
        With both, each series of `x` is paired with one of `y`. The axes other than `axis`
        broadcast, and a 1-D argument lies along `axis`.
    axis, ddof, weights
        As for `var`.
    nan_policy : {"propagate", "omit", "raise", "pairwise"}
        For a matrix, "omit" drops every row that has a gap, and "pairwise" uses for each entry
        the rows in which both of its columns are present.

    Returns
    -------
    float or ndarray
        A p × p matrix, or one value per pair; labelled for pandas input.

    Examples
    --------
    >>> covary.cov([1, 2, 6], [2, 1, 9])
    11.0
    >>> covary.cov([[1, 2], [2, 1], [6, 9]])
    array([[ 7., 11.],
           [11., 19.]])
    """
    if y is None:
        return _matrix("cov", x, axis, ddof, weights, nan_policy)
    return _per_series("cov", x, y, axis, ddof, weights, _for_pairs(nan_policy))


def corr(
    x: Values,
    y: Values = None,
    *,
    axis: int | None = 0,
    weights: Values = None,
    nan_policy: NanPolicy | Literal["pairwise"] = "propagate",
) -> Any:
    """Pearson's correlation matrix of the columns of `x`, or the correlation of `x` with `y`.

    Parameters
    ----------
    x, y, axis, weights, nan_policy
        As for `cov`.

    Returns
    -------
    float or ndarray
        Within [-1, 1], or NaN for a constant series; labelled for pandas input.

    Examples
    --------
    >>> round(covary.corr([1, 2, 6], [2, 1, 9]), 4)
    0.9538
    """
    if y is None:
        return _matrix("corr", x, axis, 0, weights, nan_policy)
    return _per_series("corr", x, y, axis, 0, weights, _for_pairs(nan_policy))


def center(
    X: Values,
    *,
    scale: bool = False,
    ddof: float = 1,
    weights: Values = None,
    nan_policy: NanPolicy = "propagate",
    out: Any = None,
) -> Any:
    """Subtract each column's mean and, with `scale`, divide by its standard deviation.

    Parameters
    ----------
    X : array_like
        One column, or rows of columns.
    scale : bool
        Whether to standardise. A constant column becomes zeros.
    ddof, weights, nan_policy
        As for `var`. Under "omit" a gap stays NaN and the rest of its column is centred.
    out : ndarray, optional
        A float64 or float32 array of the same shape to write into. It may be `X` itself.

    Returns
    -------
    ndarray
        float32 for float32 and float16 input, otherwise float64; labelled for pandas input.

    Examples
    --------
    >>> covary.center([1, 3, 5], scale=True)
    array([-1.,  0.,  1.])
    """
    ddof = check_number("ddof", ddof)
    statistic = "standardising" if scale else "centring"
    plain = (
        None
        if out is not None
        else _kernels.center_plainly(statistic, X, weights, ddof, nan_policy)
    )
    if plain is not None:
        return plain
    if lazy := lazy_adapter(X, weights):
        return lazy.center(X, scale, ddof, weights, nan_policy, out)
    data = as_data(X, "X")
    rows = Rows.read(data, None, weights, nan_policy)
    found = checked_columns(rows, statistic, ddof)
    if out is not None:
        _check_out(out, data)
    target = _kernels.output_like(rows.table, len(data.shape)) if out is None else out
    _kernels.center_rows(rows.table, found, found[3], target)
    return labelled_like(target, data) if out is None else out


def checked_columns(rows: Rows, statistic: str = "summary", ddof: float = 1) -> Floats:
    """A statistic of each column, unless the policy refuses a gap in one."""
    values = rows.column_summaries(None, statistic, ddof)
    if rows.nan_policy == "raise" and not _kernels.all_finite(values):
        refuse_nonfinite(rows.X, rows.weights, nan=True, infinity=False)
    return values


def _placement(array: Any) -> tuple[Any, ...]:
    return array.ctypes.data, array.squeeze().strides, array.shape, array.dtype


def _check_out(out: Any, data: Data) -> None:
    if not isinstance(out, np.ndarray) or out.dtype not in (np.float64, np.float32):
        raise TypeError("out must be a float64 or float32 NumPy array")
    if out.shape != data.shape:
        raise ValueError(f"out has shape {out.shape}, but X has shape {data.shape}")
    if not (out.flags.writeable and out.flags.aligned):
        raise ValueError("out must be writable and aligned")
    for array in data.arrays():
        if _placement(array) != _placement(out) and np.shares_memory(array, out):
            raise ValueError("out overlaps X without being the same array")


def _for_pairs(nan_policy: str) -> str:
    return "omit" if nan_policy == "pairwise" else nan_policy


def _per_series(
    statistic: str,
    x: Values,
    y: Values,
    axis: int | None,
    ddof: float,
    weights: Values,
    nan_policy: str,
) -> Any:
    if ddof != 1 and ddof != 0:
        check_number("ddof", ddof)
    x = x if type(x) is np.ndarray else bare(x)
    values = _kernels.answer_plainly(statistic, x, y, weights, axis, ddof, nan_policy)
    if values is not None:
        return values
    if lazy := lazy_adapter(x, y, weights):
        return lazy.per_series(statistic, x, y, axis, ddof, weights, nan_policy)
    series = Series(x, y, weights, axis)
    values = series.answer(statistic, nan_policy, ddof, axis is None)
    if axis is None or len(series.shape) == 1:
        return values.item()
    values = series.shaped(values[0])
    return values if series.labels is None or values.ndim > 1 else labelled(values, series.labels)


def _matrix(
    statistic: str, x: Values, axis: int | None, ddof: float, weights: Values, nan_policy: str
) -> Any:
    check_choice("nan_policy", nan_policy, _MATRIX_POLICIES)
    ddof = check_number("ddof", ddof)
    if lazy := lazy_adapter(x, weights):
        return lazy.matrix(statistic, x, axis, ddof, weights, nan_policy)
    data = as_data(x, "x")
    names = data.names if data.index is not None and len(data.shape) == 2 else None
    if axis != 0 and observes_along_columns(axis, data.shape):
        if weights is not None:
            check_along_columns(data, as_data(weights, "weights"))
        names, data = data.index, Data("x.T", [data.array().T], data.shape[::-1])
    rows = Rows.read(data, None, weights, _for_pairs(nan_policy), argument="x")
    matrix = pairwise_matrix(rows, statistic, ddof) if nan_policy == "pairwise" else None
    if matrix is None:
        n, weight, divisor, means, matrix = upper_comoments(rows)
        if nan_policy == "raise" and not _kernels.all_finite(means):
            refuse_nonfinite(data, rows.weights, nan=True, infinity=False)
        if statistic == "cov":
            _kernels.to_covariances(matrix, means, n, weight, divisor, ddof)
        else:
            _kernels.to_correlations(matrix)
    return matrix if names is None else labelled(matrix, names, names)
