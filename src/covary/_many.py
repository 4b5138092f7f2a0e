"""Results with one leading entry per group or row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._inference import goodness_of_fit
from ._line import Line
from ._regression import Tests
from ._types import Floats, Result

# Makes the pandas index of the leading axis, so that pandas is needed only to ask for it.
type MakeIndex = Callable[[], Any]

LINE_FIELDS = ("slope", "intercept", "r", "n", "mse", "slope_stderr", "intercept_stderr", "pvalue")


def frame(fields: dict[str, Any], index: Any, axes: list[Any]) -> Any:
    """A column per field or, where fields have further axes, per field and labels along them."""
    import pandas

    parts = {}
    for name, values in fields.items():
        labels = [given or range(size) for given, size in zip(axes, values.shape[1:])]
        columns = pandas.MultiIndex.from_product(labels) if labels else [name]
        parts[name] = pandas.DataFrame(values.reshape(len(values), len(columns)), index, columns)
    if all(values.ndim == 1 for values in fields.values()):
        return pandas.concat(parts.values(), axis=1)
    depth = max(values.ndim for values in fields.values()) - 1
    for name, part in parts.items():
        tails = part.columns if fields[name].ndim > 1 else [()]
        part.columns = pandas.MultiIndex.from_tuples(
            [(name, *tail, *[""] * (depth - len(tail))) for tail in tails]
        )
    joined = pandas.concat(parts.values(), axis=1)
    return joined.droplevel(0, axis=1) if len(parts) == 1 else joined


class Statistic(np.ndarray):
    """An array of one statistic per group or row. Whatever is derived from it is a plain array.

    Examples
    --------
    >>> covary.groupby(["b", "a", "b"]).mean([1, 5, 2])
    array([5. , 1.5])
    """

    _labels: tuple[str, MakeIndex, list[Any]] | None = None

    def to_frame(self) -> Any:
        """A pandas DataFrame, labelled by key or by the input's index.

        Examples
        --------
        >>> covary.groupby(["b", "a", "b"]).mean([1, 5, 2]).to_frame()
           mean
        a   5.0
        b   1.5
        """
        if self._labels is None:
            raise ValueError("this array is a copy or a view, and has no labels")
        name, make_index, axes = self._labels
        return frame({name: self.view(np.ndarray)}, make_index(), axes)

    def __getitem__(self, key: Any) -> Any:
        return self.view(np.ndarray)[key]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array.view(np.ndarray)[()]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return statistic_from, (self.view(np.ndarray), self._labels)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))


def statistic_from(values: Floats, labels: Any) -> Statistic:
    statistic = values.view(Statistic)
    statistic._labels = labels
    return statistic


@dataclass(frozen=True, eq=False, repr=False)
class Lines(Line):
    """A `Line` whose fields have one leading entry per group or row.

    Examples
    --------
    >>> covary.rolling(2).fit_line([0, 1, 2], [0, 1, 4]).slope
    array([nan,  1.,  3.])
    """

    _make_index: MakeIndex
    _axes: list[Any]

    def to_frame(self) -> Any:
        """A pandas DataFrame of the fields, labelled by key or by the input's index.

        Examples
        --------
        >>> lines = covary.groupby(list("aabb")).fit_line([0, 1, 0, 1], [0, 1, 5, 8])
        >>> lines.to_frame()[["slope", "n"]]
           slope  n
        a    1.0  2
        b    3.0  2
        """
        fields = {name: getattr(self, name) for name in LINE_FIELDS}
        return frame(fields, self._make_index(), self._axes)


@dataclass(frozen=True, eq=False, repr=False)
class Regressions(Tests, Result):
    """The fields of `Regression`, each with one leading entry per group or row.

    A fit with fewer rows than coefficients, or with an infinity, is NaN and has rank 0.

    Examples
    --------
    >>> X, y = [[0, 1], [1, 0], [2, 2], [3, 1]], [3, 2, 7, 6]
    >>> covary.expanding().regress(X, y).coef.round(6)
    array([[nan, nan],
           [nan, nan],
           [ 1.,  2.],
           [ 1.,  2.]])
    """

    _fields: Floats  # in the kernels' order, with the fields first
    _fits_intercept: bool
    _make_index: MakeIndex
    _axes: list[Any]  # the names of the targets, if there are several, and of the predictors

    n = property(lambda self: self._fields[0].astype(np.int64))
    rank = property(lambda self: np.maximum(self._fields[1], 0).astype(np.int64))
    intercept = property(lambda self: self._fields[3])
    intercept_stderr = property(lambda self: self._fields[4])
    residual_std = property(lambda self: self._fields[5])
    coef = property(lambda self: self._per_predictor(0))
    stderr = property(lambda self: self._per_predictor(1))
    r2 = property(lambda self: self._fit[0])
    adj_r2 = property(lambda self: self._fit[1])
    fvalue = property(lambda self: self._fit[2])
    _parameters = property(lambda self: self._fields[2])
    _degrees = property(lambda self: self._fields[0] - self._parameters - self._fits_intercept)

    def _per_predictor(self, which: int) -> Floats:
        p = (len(self._fields) - 7) // 2
        return self._fields[7 + which * p :][:p].transpose(*range(1, self._fields.ndim), 0)

    @property
    def _fit(self) -> tuple[Floats, Floats, Floats]:
        n, unexplained = self._fields[0], self._fields[6]
        return goodness_of_fit(unexplained, n, self._parameters, self._fits_intercept)

    def to_frame(self) -> Any:
        """A pandas DataFrame, labelled by key or by the input's index.

        Its columns are (field, predictor), or (field, target, predictor) for a 2-D `y`.

        Examples
        --------
        >>> fits = covary.groupby(list("aabb")).regress([0, 1, 0, 1], [0, 1, 5, 8])
        >>> fits.to_frame()["coef"]
             0
        a  1.0
        b  3.0
        """
        names = ("coef", "stderr", "pvalues", "intercept", "intercept_stderr", "intercept_pvalue")
        fields = {name: getattr(self, name) for name in (*names, "r2", "residual_std", "n", "rank")}
        return frame(fields, self._make_index(), self._axes)

    def __repr__(self) -> str:
        return self._describe("coef", "intercept", "n")
