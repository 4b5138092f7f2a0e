"""What groups and windows share: the same answers as the plain calls, for many sets of rows."""

from abc import ABC, abstractmethod
from typing import Any, Literal, NamedTuple

import numpy as np

from ._arguments import check_choice, check_number
from ._gaps import NAN_POLICIES, complete_rows, refuse_nonfinite
from ._input import Data, as_data, as_matrix, labelled
from ._line import METHODS
from ._many import Lines, MakeIndex, Regressions, statistic_from
from ._regression import read_model
from ._rows import Rows
from ._series import Series
from ._types import Floats, NanPolicy, Values


class Model(NamedTuple):
    """The options of a regression, as `Walker` takes them."""

    intercept: bool
    alpha: float
    max_inflation: float
    scale: Floats
    rounding: Floats


class Subsets(ABC):
    """Statistics and fits for each of many sets of rows.

    The methods take the arguments of the functions of the same name, with the rows on axis 0, and
    leave missing values out by default. A set for which the answer is undefined gives NaN.
    """

    # The sum of variance inflation factors up to which the kernel's regression is kept.
    _MAX_INFLATION: float

    @abstractmethod
    def _check_rows(self, data: Data) -> None:
        """Raise if these are not the rows that the sets were defined on."""

    @abstractmethod
    def _index(self, inputs: list[Data]) -> MakeIndex: ...

    @abstractmethod
    def _answer_series(self, series: Series, omit: bool, statistic: str, ddof: float) -> Floats:
        """An array of fields × series × sets."""

    @abstractmethod
    def _answer_model(self, rows: Rows, model: Model) -> Floats:
        """An array of fields × sets."""

    def _read_weights(self, weights: Values) -> Data | None:
        """Check their labels now, since `Rows` keeps none."""
        data = None if weights is None else as_data(weights, "weights")
        if data and data.index is not None:
            self._check_rows(data)
        return data

    def _per_series(
        self, statistic: str, x: Values, y: Values, ddof: float, weights: Values, nan_policy: str
    ) -> tuple[Floats, MakeIndex, list[Any]]:
        """An array of fields × sets × the series' shape, with its labels."""
        if nan_policy != "omit":
            check_choice("nan_policy", nan_policy, NAN_POLICIES)
        series = Series(x, y, weights)
        for data in series.inputs:
            self._check_rows(data)
        if nan_policy == "raise":
            series.refuse_gaps()
        if type(ddof) is not int or ddof < 0:
            ddof = check_number("ddof", ddof)
        values = self._answer_series(series, nan_policy == "omit", statistic, ddof)
        shape, make_index = series.shape, self._index(series.inputs)
        if len(shape) == 1:
            return values[:, 0], make_index, []
        axes: list[Any] = [None] * (len(shape) - 1)
        for data in series.inputs if len(shape) == 2 else ():
            if data.shape == shape and axes[0] is None:
                axes[0] = data.labels()
        return series.shaped(values.transpose(0, 2, 1)), make_index, axes

    def _statistic(
        self, statistic: str, x: Values, y: Values, ddof: float, weights: Values, nan_policy: str
    ) -> Any:
        x, y = as_data(x, "x"), None if y is None else as_data(y, "y")
        is_pandas = x.index is not None or (y is not None and y.index is not None)
        is_matrix = y is None and statistic in ("cov", "corr")
        names = x.labels() if is_matrix or len(x.shape) == 1 else None
        if is_matrix:
            weights = self._read_weights(weights)
            x, y, weights = _every_pair(x, weights, nan_policy)
        if nan_policy == "pairwise" and y is not None:
            nan_policy = "omit"
        values, make_index, axes = self._per_series(statistic, x, y, ddof, weights, nan_policy)
        if is_matrix:
            axes = [names, names]
            _make_symmetric(values[0], statistic == "corr")
        if not is_pandas or values.ndim > 3:
            return statistic_from(values[0], (statistic, make_index, axes))
        if values.ndim == 3:
            wide = next(d for d in (x, y) if d is not None and d.shape[1:] == values.shape[2:])
            names = wide.labels() if wide.index is None else wide.names
            return labelled(values[0], make_index(), names)
        return labelled(values[0], make_index(), names[0] if names and y is None else None)

    def mean(self, x: Values, *, weights: Values = None, nan_policy: NanPolicy = "omit") -> Any:
        """The mean of each series in each set of rows.

        Examples
        --------
        >>> covary.rolling(2).mean([1, 3, 7])
        array([nan,  2.,  5.])
        """
        return self._statistic("mean", x, None, 0, weights, nan_policy)

    def var(
        self, x: Values, *, ddof: float = 1, weights: Values = None, nan_policy: NanPolicy = "omit"
    ) -> Any:
        """The variance of each series in each set of rows.

        Examples
        --------
        >>> covary.rolling(2).var([1, 3, 7])
        array([nan,  2.,  8.])
        """
        return self._statistic("var", x, None, ddof, weights, nan_policy)

    def std(
        self, x: Values, *, ddof: float = 1, weights: Values = None, nan_policy: NanPolicy = "omit"
    ) -> Any:
        """The standard deviation of each series in each set of rows.

        Examples
        --------
        >>> covary.rolling(2).std([1, 3, 7], ddof=0)
        array([nan,  1.,  2.])
        """
        return self._statistic("std", x, None, ddof, weights, nan_policy)

    def cov(
        self,
        x: Values,
        y: Values = None,
        *,
        ddof: float = 1,
        weights: Values = None,
        nan_policy: NanPolicy | Literal["pairwise"] = "omit",
    ) -> Any:
        """The covariance of `x` with `y`, or the p × p matrix of `x`, in each set of rows.

        Examples
        --------
        >>> covary.rolling(2).cov([1, 3, 7], [0, 1, 0])
        array([nan,  1., -2.])
        """
        return self._statistic("cov", x, y, ddof, weights, nan_policy)

    def corr(
        self,
        x: Values,
        y: Values = None,
        *,
        weights: Values = None,
        nan_policy: NanPolicy | Literal["pairwise"] = "omit",
    ) -> Any:
        """The correlation of `x` with `y`, or the p × p matrix of `x`, in each set of rows.

        Examples
        --------
        >>> covary.rolling(2).corr([1, 3, 7], [0, 1, 0]).round(6)
        array([nan,  1., -1.])
        """
        return self._statistic("corr", x, y, 0, weights, nan_policy)

    def fit_line(
        self,
        x: Values,
        y: Values,
        *,
        method: Literal["ols", "orthogonal"] = "ols",
        weights: Values = None,
        nan_policy: NanPolicy = "omit",
    ) -> Lines:
        """The line through each pair of series in each set of rows.

        Examples
        --------
        >>> covary.groupby([7, 7, 9, 9]).fit_line([0, 1, 0, 1], [0, 1, 5, 8]).slope
        array([1., 3.])
        """
        if method not in METHODS:
            check_choice("method", method, METHODS)
        fields, index, axes = self._per_series(method, x, as_data(y, "y"), 0, weights, nan_policy)
        return Lines(fields, method, index, axes)

    def regress(
        self,
        X: Values,
        y: Values,
        *,
        intercept: bool = True,
        alpha: float = 0.0,
        weights: Values = None,
        nan_policy: NanPolicy = "omit",
    ) -> Regressions:
        """The regression of `y` on the columns of `X` in each set of rows.

        Examples
        --------
        >>> covary.groupby([7, 7, 9, 9]).regress([0, 1, 0, 1], [0, 1, 5, 8]).coef
        array([[1.],
               [3.]])
        """
        alpha = check_number("alpha", alpha)
        weights = self._read_weights(weights)
        rows = read_model(X, y, weights, nan_policy)
        assert rows.y is not None
        inputs = [rows.X, rows.y]
        for data in inputs:
            self._check_rows(data)
            if nan_policy == "raise":
                refuse_nonfinite(data, rows.weights, nan=True, infinity=False)
        shared = rows.without_gaps() if rows.y.columns > 1 else rows
        fits = []
        for target in range(rows.y.columns):
            one = Rows(rows.X, rows.y.take([target]), shared.weights, nan_policy, rows.unit)
            model = Model(
                bool(intercept),
                alpha / rows.unit,
                self._MAX_INFLATION,
                np.ones(one.table.columns),
                one.rounding(),
            )
            fits.append(self._answer_model(one, model))
            with np.errstate(over="ignore"):
                fits[-1][5] *= rows.unit**0.5  # residual_std alone has the weights' unit
        if len(rows.y.shape) == 1:
            return Regressions(fits[0], bool(intercept), self._index(inputs), [rows.X.labels()])
        axes = [rows.y.labels(), rows.X.labels()]
        return Regressions(np.stack(fits, axis=-1), bool(intercept), self._index(inputs), axes)


def _every_pair(x: Data, weights: Values, nan_policy: str) -> tuple[Data, Data, Values]:
    """The columns of x against themselves, as series that broadcast to p × p."""
    rows = Rows.read(as_matrix(x, "x"), None, weights, "propagate", argument="x")
    if nan_policy == "raise":
        refuse_nonfinite(x, rows.weights, nan=True, infinity=False)
    if nan_policy == "omit" and not (complete := complete_rows(rows.table)).all():
        weights = complete if rows.weights is None else rows.weights * complete
    matrix = x.array().reshape(x.shape[0], -1)
    left, right = matrix[:, :, None], matrix[:, None, :]
    return Data("x", [left], left.shape, None, x.index), Data("x", [right], right.shape), weights


def _make_symmetric(matrices: Floats, unit_diagonal: bool) -> None:
    """The two halves, and a column's correlation with itself, agree only to rounding."""
    for j in range(matrices.shape[1]):
        matrices[:, j + 1 :, j] = matrices[:, j, j + 1 :]
        if unit_diagonal:
            np.rint(matrices[:, j, j], out=matrices[:, j, j])
