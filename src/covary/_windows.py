"""One answer per row, from a window that ends at it."""

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from . import _kernels
from ._arguments import check_number
from ._input import Data, check_same_rows
from ._many import MakeIndex
from ._parallel import fold_ranges, rows_per_task, thread_count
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
        description: str,
        longest: int,
        min_count: int | None,
        times: Data | None = None,
        starts: Any = None,
        fades: Any = None,
    ) -> None:
        self._description, self._longest = description, longest
        self._min_count = check_number("min_count", 1 if min_count is None else min_count)
        self._times = times and Data("times", [], times.shape, None, times.index)
        self._starts = starts  # each row's first row, unless that is `longest` - 1 rows back
        self._fades = fades  # what each row multiplies the earlier rows' weights by

    def __repr__(self) -> str:
        return f"Windows({self._description}, min_count={self._min_count:g})"

    def _check_rows(self, data: Data) -> None:
        if self._times:
            check_same_rows(self._times, data)

    def _index(self, inputs: list[Data]) -> MakeIndex:
        known = [data.index for data in [*inputs, self._times] if data and data.index is not None]
        return partial(operator.getitem, [*known, None], 0)

    def _answer_series(self, series: Series, omit: bool, statistic: str, ddof: float) -> Floats:
        n, columns = series.x.rows, series.x.columns
        answer = _kernels.Answer(statistic, columns * n, ddof, self._min_count)
        self._slide(series.x, series.y, series.weights, omit, answer, None)
        return answer.values.reshape(len(answer.values), columns, n)

    def _answer_model(self, rows: Rows, model: Model) -> Floats:
        def fields(model: Model) -> Floats:
            answer = _kernels.Answer.for_models(rows.X.columns, rows.table.rows, self._min_count)
            self._slide(rows.table, None, rows.weight_table, rows.omit, answer, model)
            return answer.values

        n, q = rows.table.rows, rows.table.columns
        # Two per block of rows, and in each task, one per row of a window's tail in every lane.
        models = n // 32 + thread_count() * _kernels.VECTOR_LANES * (min(self._longest, n, 320) + 8)
        check_memory(models, q * q // 2, "the windows' co-moments")
        values = fields(model)
        doubtful = np.flatnonzero(values[1] < 0)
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

    def _slide(
        self,
        x: "_kernels.Table",
        y: "_kernels.Table | None",
        weights: "_kernels.Table | None",
        omit: bool,
        answer: "_kernels.Answer",
        model: Model | None,
    ) -> None:
        n, columns, longest = x.rows, answer.size // x.rows, min(self._longest, x.rows)
        fades: Any = self._fades
        if isinstance(fades, np.ndarray):
            fades = _kernels.Table([fades])
        walker = partial(
            _kernels.Walker, x, y, weights, fades, omit, answer, model and tuple(model)
        )
        cost = 16 + x.columns**3 / 4 + 4 * x.columns**2 if model else 6 + 2 * len(answer.values)
        values, fewest_rows = rows_per_task(n * columns, cost), 512 if model else 4096

        def slide(column: int, stop_column: int) -> None:
            """A task takes some rows of all these columns, which may share their cache lines."""
            own, step = walker(), max(values // (stop_column - column), fewest_rows)
            for_task = walker if n > step else lambda: own
            trees = _kernels.new_trees(own, longest, stop_column - column)
            if trees is not None and (leaves := trees.shape[1] // 2):
                fold_ranges(
                    lambda start, stop: _kernels.plant(for_task(), trees, column, start, stop),
                    leaves,
                    leaves if n <= step else step * leaves // n + 1,
                )
                _kernels.grow(own, trees)
            fold_ranges(
                lambda start, stop: _kernels.slide(
                    for_task(), longest, self._starts, trees, column, stop_column, start, stop
                ),
                n,
                step,
            )

        together = 16 if x.by_rows or (y and y.by_rows) else 1
        if n <= 4096 or (together == 1 and n <= values):
            fold_ranges(slide, columns, max(values // n, 1))
        else:
            for column in range(0, columns, together):
                slide(column, min(column + together, columns))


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
        if isinstance(window, (bool, *DURATIONS)) or not isinstance(window, int | np.integer):
            raise TypeError(f"window must be a number of rows, not {window!r}; a span needs times")
        check_number("window", window, positive=True)
        min_count = int(window) if min_count is None else min_count
        if check_number("min_count", min_count) > window:
            raise ValueError(f"min_count={min_count} exceeds the window of {window} rows")
        return Windows(f"{window} rows", int(window), min_count)
    data, span = read_times(times, window, "window")
    array, starts = data.blocks[0], np.empty(data.shape, np.intp)
    if array.dtype.kind == "f":
        span = float(span)
    else:  # the kernel reads it without a sign
        span = int(np.uint64(min(math.ceil(span), 2**64 - 1)).view(np.int64))
    longest = fold_ranges(
        partial(_kernels.window_starts, array, span, starts), len(array), 2**17, max
    )
    return Windows(f"span {window}", longest, min_count, data, starts)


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
    return Windows("expanding", _EVERY_ROW, min_count)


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
    description = f"half-life {halflife}"
    if times is None:
        if isinstance(halflife, DURATIONS):
            raise TypeError(f"halflife must be a number of rows, not {halflife!r}; pass times")
        rate = 0.5 ** (1 / check_number("halflife", halflife, positive=True))
        return Windows(description, _EVERY_ROW, min_count, fades=rate)
    data, span = read_times(times, halflife, "halflife")
    array = data.blocks[0]
    with np.errstate(over="ignore"):
        # Without a sign, the gap between any two sorted integers fits.
        ticks = array.view(np.uint64) if array.dtype.kind == "i" else array
        fades = np.exp2(np.diff(ticks, prepend=ticks[:1]) / -float(span))
    return Windows(description, _EVERY_ROW, min_count, data, fades=fades)
