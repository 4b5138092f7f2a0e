"""The straight line through each pair of series."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from . import _kernels
from ._arguments import check_choice
from ._convert import joinable
from ._inference import two_sided_pvalues
from ._input import as_data, lazy_adapter
from ._projection import Projection
from ._series import Series
from ._types import Floats, NanPolicy, Result, Values, read_only

METHODS = ("ols", "orthogonal")


@dataclass(frozen=True, eq=False, repr=False)
class Line(Result):
    """A fitted line, or an array of them. An undefined line is NaN in every field but `n`.

    Attributes
    ----------
    slope, intercept : float or ndarray
    r : float or ndarray
        The correlation of x and y.
    n : int or ndarray
        The number of points used.
    mse : float or ndarray
        The mean squared residual: vertical, or perpendicular for an orthogonal fit.
    slope_stderr, intercept_stderr : float or ndarray
        NaN for two points.
    pvalue : float or ndarray
        Of the two-sided t test that the slope is zero.
    method : {"ols", "orthogonal"}

    Examples
    --------
    >>> line = covary.fit_line([0, 1, 2, 3], [1, 3, 4, 8])
    >>> round(line.slope, 2), line.n, round(line.pvalue, 3)
    (2.2, 4, 0.035)
    """

    _fields: Any  # in the kernels' order
    method: str

    slope = property(lambda self: self._fields[0])
    intercept = property(lambda self: self._fields[1])
    r = property(lambda self: self._fields[2])
    mse = property(lambda self: self._fields[4])
    slope_stderr = property(lambda self: self._fields[5])
    intercept_stderr = property(lambda self: self._fields[6])

    @cached_property
    def n(self) -> Any:
        count = self._fields[3]
        return int(count) if isinstance(count, float) else read_only(count.astype(np.int64))

    @cached_property
    def pvalue(self) -> Any:
        return read_only(two_sided_pvalues(self.slope, self.slope_stderr, self._fields[3] - 2))

    @cached_property
    def _projection(self) -> Projection:
        """From a point among the data, since a far intercept has lost digits."""
        near, value = self._fields[7:]
        return Projection(np.array([[1], [near], [0]]), np.array([self.slope]), value)

    def predict(self, x: Values) -> Any:
        """The line's value at `x`, which broadcasts against an array of lines.

        Examples
        --------
        >>> covary.fit_line([0, 1, 2], [1, 3, 5]).predict([10, 20])
        array([21., 41.])
        """
        if lazy_adapter(x):
            return (x.astype(np.float64) - self._fields[7]) * self.slope + self._fields[8]
        given = x if type(x) is np.ndarray else as_data(x, "x")
        if type(self._fields) is tuple and len(given.shape) == 1:
            return self._projection.of(given, None, "x")
        near, value = self._fields[7:]
        exact = joinable(as_data(given, "x").array())
        values = np.subtract(exact.real, near, dtype=np.float64)
        if exact.dtype.kind == "c":
            values += exact.imag
        with np.errstate(invalid="ignore", over="ignore"):
            values *= self.slope
        values += value
        return values if values.ndim else float(values)

    def __repr__(self) -> str:
        return self._describe("slope", "intercept", "r", "n")


def line_from(fields: Floats, method: str) -> Line:
    """One line, with plain floats, from a column of fields."""
    return Line(tuple(fields.ravel().tolist()), method)


def fit_line(
    x: Values,
    y: Values,
    *,
    method: Literal["ols", "orthogonal"] = "ols",
    axis: int | None = 0,
    weights: Values = None,
    nan_policy: NanPolicy = "propagate",
) -> Line:
    """Fit y = slope * x + intercept to each pair of series.

    Parameters
    ----------
    x, y : array_like
        The axes other than `axis` broadcast, and a 1-D argument lies along `axis`. So
        ``fit_line(t, cube)`` is a trend per pixel. A constant `x` gives NaN.
    method : {"ols", "orthogonal"}
        Minimise vertical distances, or perpendicular ones (total least squares).
    axis, weights, nan_policy
        As for `mean`. "omit" drops the points of a pair at which either value is missing.

    Returns
    -------
    Line

    Examples
    --------
    >>> covary.fit_line([0, 1, 2], [1, 3, 5])
    Line(slope=2, intercept=1, r=1, n=3)
    """
    if method not in METHODS:
        check_choice("method", method, METHODS)
    fields = (
        None if y is None else _kernels.answer_plainly(method, x, y, weights, axis, 1, nan_policy)
    )
    if fields is not None:
        return line_from(fields, method) if x.ndim == 1 else Line(fields, method)
    if lazy := lazy_adapter(x, y, weights):
        return lazy.fit_line(x, y, method, axis, weights, nan_policy)
    series = Series(x, as_data(y, "y"), weights, axis)
    fields = series.answer(method, nan_policy, pool=axis is None)
    if axis is None or len(series.shape) == 1:
        return line_from(fields, method)
    return Line(series.shaped(fields), method)
