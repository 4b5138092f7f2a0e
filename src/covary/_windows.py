"""One answer per row, from a window that ends at it."""

import math
import operator
from collections.abc import Callable
from functools import lru_cache, partial
from types import NoneType
from typing import Any

import numpy as np

from . import _kernels
from ._arguments import check_count, check_number
from ._input import Data, check_same_rows
from ._many import MakeIndex, Statistic
from ._parallel import fold_ranges, rows_per_task
from ._rows import Rows
from ._series import Series
from ._subsets import Model, Subsets
from ._tables import check_memory
from ._times import DURATIONS, read_times
from ._types import Floats, Values

_EVERY_ROW = 2**60


class Windows(Subsets):
    """A window that ends at each row. Results have one leading entry per row.

    Made by `rolling`, `expanding` and `ewm`.

    Examples
    --------
    >>> covary.rolling(3, min_count=2).mean([1, 3, 8, 4])
    array([nan,  2.,  4.,  5.])
    """

    _MAX_INFLATION = 1e9

    def __init__(
        self,
        description: tuple[str, Any],  # a format, and its value
        longest: int,
        min_count: float,
        times: Data | None = None,
        starts: Any = None,
        fades: Any = None,
    ) -> None:
        self._description, self._longest, self._min_count = description, longest, min_count
        self._times = times and Data("times", [], times.shape, None, times.index)
        self._starts = starts  # each row's first row, unless that is `longest` - 1 rows back
        self._fades = fades  # what each row multiplies the earlier rows' weights by

    def __repr__(self) -> str:
        return f"Windows({str.format(*self._description)}, min_count={self._min_count:g})"

    def _check_rows(self, data: Data) -> None:
        if self._times:
            check_same_rows(self._times, data)

    def _index(self, inputs: list[Data]) -> MakeIndex:
        for data in (*inputs, self._times):
            if data and data.index is not None:
                return partial(operator.getitem, [data.index], 0)
        return NoneType

    def _statistic(
        self, statistic: str, x: Values, y: Values, ddof: float, weights: Values, nan_policy: str
    ) -> Any:
        """Plain arrays need no lining up or labels, which would take as long as 5,000 values do."""
        if weights is self._times is None and nan_policy == "omit" and ddof in (0, 1):
            values = _kernels.scan_plainly(
                statistic, x, y, self._fades, self._longest, self._min_count, ddof, Statistic
            )
            if values is not None:
                values._labels = statistic, NoneType, [None]
                return values
        return super()._statistic(statistic, x, y, ddof, weights, nan_policy)

    def _answer_series(self, series: Series, omit: bool, statistic: str, ddof: float) -> Floats:
        n, columns = series.x.rows, series.x.columns
        answer = _kernels.Answer(statistic, columns * n, ddof, self._min_count)
        self._scan(series.x, series.y, series.weights, omit, answer)
        return answer.values.reshape(len(answer.values), columns, n)

    def _answer_model(self, rows: Rows, model: Model) -> Floats:
        def fields(model: Model) -> Floats:
            answer = _kernels.Answer.for_models(rows.X.columns, rows.table.rows, self._min_count)
            inputs = rows.table, None, rows.weight_table, self._fade_table(), rows.omit
            walker = partial(_kernels.Walker, *inputs, answer, tuple(model))
            self._merge(walker, n, 16 + q**3 / 4 + 4 * q**2)
            return answer.values

        n, q = rows.table.rows, rows.table.columns
        # Two per block of rows, and in each task, one per row of a window's tail in every lane.
        models = n // 32 + _kernels.thread_count() * _kernels.VECTOR_LANES * (
            min(self._longest, n, 320) + 8
        )
        check_memory(models, q * q // 2, "the windows' co-moments")
        values = fields(model)
        # A column whose squares underflow passes for a constant, and such a y for a perfect fit.
        rank, residual_std, coef = values[1], values[5], values[7]
        constant = (rank < q - 1) | ~(residual_std > 0)
        doubtful = np.flatnonzero((rank < 0) | (constant & (coef == coef)))
        if len(doubtful) and (powers := self._extreme_powers(rows, doubtful)).any():
            for own in np.unique(powers[powers.any(axis=1)], axis=0):
                redo = doubtful[(powers == own).all(axis=1)]
                values[:, redo] = fields(model._replace(scale=np.ldexp(1.0, -own)))[:, redo]
        return values

    def _extreme_powers(self, rows: Rows, windows: Any) -> Any:
        """The size of each column within some windows, as a coarse power of two: mostly 0."""
        assert rows.y is not None
        table = Data("X", rows.X.blocks + rows.y.blocks, (rows.table.rows, rows.table.columns))
        weights = rows.without_gaps().weights
        sizes = np.maximum(
            np.abs(self.mean(table, weights=weights)[windows]),
            self.std(table, ddof=0, weights=weights)[windows],
        )
        return np.clip((np.frexp(sizes)[1] + 128) // 256 * 256, -768, 768)

    def _scan(
        self,
        x: _kernels.Table,
        y: _kernels.Table | None,
        weights: _kernels.Table | None,
        omit: bool,
        answer: _kernels.Answer,
    ) -> None:
        """Answer from running sums, and by the merge rule wherever they may have lost digits."""
        fades = self._fades if self._times is None else self._fade_table()
        marks = _kernels.scan_windows(
            x, y, weights, fades, omit, answer, self._longest, self._starts
        )
        if marks:
            walker = partial(_kernels.Walker, x, y, weights, fades, omit, answer)
            marks = np.frombuffer(marks, np.uint8).reshape(x.columns, -1)
            for column in np.flatnonzero(marks.any(axis=1)).tolist():
                self._merge(walker, x.rows, 60, column, marks[column])

    def _fade_table(self) -> Any:
        return _kernels.Table([self._fades]) if type(self._fades) is np.ndarray else self._fades

    def _merge(
        self,
        walker: Callable[[], _kernels.Walker],
        n: int,
        cost: float,
        column: int = 0,
        marks: Any = None,
    ) -> None:
        longest, step = min(self._longest, n), max(rows_per_task(n, cost), 512)
        tree = _kernels.new_tree(walker(), longest)
        if tree is not None and (leaves := len(tree) // 2):
            fold_ranges(
                lambda start, stop: _kernels.plant(walker(), tree, column, start, stop),
                leaves,
                step * leaves // n + 1,
            )
            _kernels.grow(walker(), tree)
        fold_ranges(
            lambda start, stop: _kernels.slide(
                walker(), longest, self._starts, tree, column, start, stop, marks
            ),
            n,
            step,
        )


def _least(min_count: int | None, default: int = 1) -> float:
    return default if min_count is None else check_number("min_count", min_count)


def _of_rows(window: Any, min_count: int | None) -> Windows:
    if isinstance(window, (bool, *DURATIONS)) or not isinstance(window, int | np.integer):
        raise TypeError(f"window must be a number of rows, not {window!r}; a span needs times")
    rows = min(check_count("window", window, positive=True), _EVERY_ROW)
    if (least := _least(min_count, rows)) > window:
        raise ValueError(f"min_count={min_count} exceeds the window of {window} rows")
    return Windows(("{} rows", window), rows, least)


_of_rows_again = lru_cache(_of_rows)  # the checks take as long as the means of 2,000 windows


def rolling(window: Any, *, min_count: int | None = None, times: Values = None) -> Windows:
    """A moving window that ends at each row.

    A value that has left the window leaves no trace, and a row costs about the same whatever the
    window's length.

    Parameters
    ----------
    window : int, float, timedelta or str
        A number of rows or, with `times`, a span: the window of a row at time t holds the rows
        up to it whose times are after t - window. Dates take a timedelta or text such as "30D"
        (W, D, h, min, s, ms, us, ns).
    min_count : int, optional
        The fewest values that give an answer: by default `window`, or 1 with `times`.
    times : array_like, optional
        Each row's time, sorted: numbers or dates.

    Returns
    -------
    Windows
        It has `mean`, `var`, `std`, `cov`, `corr`, `fit_line` and `regress`.

    Examples
    --------
    >>> covary.rolling(3).var([1, 1e200, 2, 3, 7])[-1].item()
    7.0
    >>> covary.rolling(10, times=[0, 5, 12]).mean([1, 3, 9])
    array([1., 2., 6.])
    """
    if times is None:
        plain = type(window) is int and (min_count is None or type(min_count) is int)
        return (_of_rows_again if plain else _of_rows)(window, min_count)
    data, span = read_times(times, window, "window")
    array, starts = data.blocks[0], np.empty(data.shape, np.intp)
    if array.dtype.kind == "f":
        span = float(span)
    else:  # the kernel reads it without a sign
        span = int(np.uint64(min(math.ceil(span), 2**64 - 1)).view(np.int64))
    longest = fold_ranges(
        partial(_kernels.window_starts, array, span, starts), len(array), 2**17, max
    )
    return Windows(("span {}", window), longest, _least(min_count), data, starts)


def expanding(*, min_count: int | None = None) -> Windows:
    """A window of all the rows up to each row.

    Parameters
    ----------
    min_count : int, optional
        The fewest values that give an answer; 1 by default.

    Returns
    -------
    Windows

    Examples
    --------
    >>> covary.expanding().mean([1, 3, 8])
    array([1., 2., 4.])
    """
    return Windows(("{}", "expanding"), _EVERY_ROW, _least(min_count))


def ewm(halflife: Any, *, min_count: int | None = None, times: Values = None) -> Windows:
    """All the rows up to each row, with weights that halve as they age.

    The answer is that of the plain call with those weights, as with pandas' ``adjust=True``.

    Parameters
    ----------
    halflife : float, timedelta or str
        In rows or, with `times`, a span as for `rolling`.
    min_count : int, optional
        The fewest values that give an answer; 1 by default.
    times : array_like, optional
        Each row's time, sorted: numbers or dates.

    Returns
    -------
    Windows

    Examples
    --------
    >>> covary.ewm(1).mean([3, 6]).round(6)
    array([3., 5.])
    """
    description, least = ("half-life {}", halflife), _least(min_count)
    if times is None:
        if isinstance(halflife, DURATIONS):
            raise TypeError(f"halflife must be a number of rows, not {halflife!r}; pass times")
        rate = 0.5 ** (1 / check_number("halflife", halflife, positive=True))
        return Windows(description, _EVERY_ROW, least, fades=rate)
    data, span = read_times(times, halflife, "halflife")
    array = data.blocks[0]
    with np.errstate(over="ignore"):
        # Without a sign, the gap between any two sorted integers fits.
        ticks = array.view(np.uint64) if array.dtype.kind == "i" else array
        fades = np.exp2(np.diff(ticks, prepend=ticks[:1]) / -float(span))
    return Windows(description, _EVERY_ROW, least, data, fades=fades)
