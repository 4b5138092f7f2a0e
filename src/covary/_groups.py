"""One answer per key."""

import bisect
import itertools
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from . import _kernels
from ._input import Data, check_same_rows
from ._keys import key_index, read_keys
from ._many import MakeIndex
from ._parallel import TASK_VALUES, fold, fold_ranges, rows_per_task
from ._regression import fit_rows, regression_from
from ._rows import Rows
from ._series import Series, evaluate, summarise
from ._subsets import Model, Subsets
from ._types import Floats, Values

_LARGE_GROUP = 16_384  # rows, from which a group is worth a call of its own


class Groups(Subsets):
    """Rows grouped by key. Results have one leading entry per key.

    Attributes
    ----------
    keys : ndarray
        The distinct keys, sorted. Several key columns give a record array.

    Examples
    --------
    >>> covary.groupby([3, 1, 3]).keys
    array([1, 3])
    """

    _MAX_INFLATION = 1e6

    def __init__(self, keys: Values) -> None:
        read = read_keys(keys)
        self._codes, self._count = read.codes, len(read.levels[0])
        self._rows = Data("keys", [], read.codes.shape, None, read.index)
        self._make_index = partial(key_index, read.levels, read.names)
        self.keys: Any = read.levels[0]
        if len(read.levels) > 1:
            names = [f"key{j}" if name is None else str(name) for j, name in enumerate(read.names)]
            if len(set(names)) < len(names):
                names = [f"{name}_{j}" for j, name in enumerate(names)]
            self.keys = np.rec.fromarrays(
                read.levels, [(n, v.dtype) for n, v in zip(names, read.levels)]
            )
        self.keys.setflags(write=False)

    def __repr__(self) -> str:
        return f"Groups({self._count} keys, {len(self._codes)} rows)"

    def _check_rows(self, data: Data) -> None:
        check_same_rows(self._rows, data)

    def _index(self, inputs: list[Data]) -> MakeIndex:
        return self._make_index

    @cached_property
    def _sizes(self) -> Any:
        sizes = np.zeros(self._count, np.intp)
        _kernels.count_rows(self._codes, sizes)
        return sizes

    def _sort(self, groups: Any) -> tuple[Any, Any]:
        """The rows of some groups, one group after another, and the bounds between them."""
        bounds = np.concatenate([[0], self._sizes[groups].cumsum()])
        cursors = np.full(self._count, -1, np.intp)
        cursors[groups] = bounds[:-1]
        order = np.empty(bounds[-1], np.intp)
        _kernels.sort_rows(self._codes, cursors, order)
        return order, bounds

    @cached_property
    def _sorted(self) -> tuple[Any, Any]:
        return self._sort(slice(None))

    def _answer_series(self, series: Series, omit: bool, statistic: str, ddof: float) -> Floats:
        n, columns, groups = series.x.rows, series.x.columns, self._count
        arrays = sum(len(data.arrays()) for data in series.inputs)
        if columns >= max(n / 8, arrays * max(2 * groups, 64)):
            return self._answer_wide(series, omit, statistic, ddof)
        answer = _kernels.Answer(statistic, columns * groups, ddof)
        # Each part of the rows has a record for every group, so it must be long to be worth one.
        step = max(TASK_VALUES // 8, n // 64, 32 * groups)
        step = min(step, max(n // 2 + 1, 2 * groups, TASK_VALUES // 8))

        def walker() -> "_kernels.Walker":
            return _kernels.Walker(series.x, series.y, series.weights, None, omit, answer)

        def one_column(column: int) -> None:
            parts = fold_ranges(
                lambda start, stop: [
                    _kernels.scatter(walker(), self._codes, groups, column, start, stop)
                ],
                n,
                step,
                list.__add__,
            )
            doubtful = np.zeros(groups, np.uint8)
            fold_ranges(
                lambda start, stop: _kernels.answer_groups(
                    walker(), parts, column * groups, start, stop, doubtful
                ),
                groups,
                max(2**15 // len(parts), 256),
            )
            if len(redo := doubtful.nonzero()[0]):
                inputs = _by_role(series, [[data.column(column)] for data in series.inputs])
                _walk(inputs, *self._sort(redo), redo + column * groups, omit, answer, None)

        if n <= step and n * columns > TASK_VALUES // 8:
            fold(one_column, columns, lambda *_: None)
        else:
            for column in range(columns):
                one_column(column)
        return answer.values.reshape(len(answer.values), columns, groups)

    def _answer_wide(self, series: Series, omit: bool, statistic: str, ddof: float) -> Floats:
        """Many short series go a group at a time, as in the plain call."""
        columns, inputs = series.x.columns, [data.joined() for data in series.inputs]
        repeats = [1 if len(data.shape) > 1 else columns for data in series.inputs]
        step = max(TASK_VALUES // columns, 64)

        def part(rows: Any, statistic: str = "summary") -> Floats:
            tables = [_kernels.Table(_take(a, rows), False, r) for a, r in zip(inputs, repeats)]
            x, y, weights = _by_role(series, tables)
            return summarise(x, y, weights, omit, statistic, ddof)

        def one_group(rows: Any) -> Floats:
            if len(rows) <= step:
                return part(rows, statistic)
            parts = map(part, np.array_split(rows, len(rows) // step + 1))
            return evaluate(reduce(_kernels.merge_summaries, parts), statistic, ddof)

        order, bounds = self._sorted
        answer = _kernels.Answer(statistic, self._count * columns)
        values = answer.values.reshape(len(answer.values), self._count, columns)
        for group, (start, stop) in enumerate(itertools.pairwise(bounds)):
            values[:, group] = one_group(order[start:stop])
        return values.transpose(0, 2, 1)

    def _answer_model(self, rows: Rows, model: Model) -> Floats:
        assert rows.y is not None
        answer = _kernels.Answer.for_models(rows.X.columns, self._count, 1)
        X, y = rows.X.joined(), rows.y.joined()
        weights = None if rows.weights is None else [rows.weights]
        order, bounds = self._sorted
        large = self._sizes >= _LARGE_GROUP
        small = (~large).nonzero()[0]
        runs = self._sort(small) if len(small) < len(large) else (order, bounds)
        _walk([X + y, None, weights], *runs, small, rows.omit, answer, model)
        fields = answer.values
        for group in (large | (fields[1] < 0)).nonzero()[0].tolist():
            taken = order[bounds[group] : bounds[group + 1]]
            own = Rows(
                Data("X", _take(X, taken), (len(taken), rows.X.columns)),
                Data("y", _take(y, taken), taken.shape),
                weights and _take(weights, taken)[0],
                "omit" if rows.omit else "propagate",
            )
            fields[:, group] = _fit_alone(own, model)
        return fields


def _by_role(series: Series, parts: list[Any]) -> list[Any]:
    """x, y and the weights, or None for each that is absent, from a part per input."""
    return [parts[0], series.y and parts[1], series.weights and parts[-1]]


def _take(arrays: list[Any], rows: Any) -> list[Any]:
    return [_rows_of(array, rows) for array in arrays]


def _rows_of(array: Any, rows: Any) -> Any:
    """`take` is the fastest gather, but would first copy an array that is not in C order."""
    if array.flags.c_contiguous:
        return array.take(rows, 0)
    return array.T.take(rows, -1).T if array.flags.f_contiguous else array[rows]


def _walk(
    inputs: list[Any],
    order: Any,
    bounds: Any,
    positions: Any,
    omit: bool,
    answer: "_kernels.Answer",
    model: Model | None,
) -> None:
    """Answer for groups from their own rows, which are gathered a few groups at a time."""
    if not len(positions):
        return
    step = min(rows_per_task(len(order), 32 * (len(model.scale) if model else 2)), 2**16)
    # Cut between whole vectors of groups, so that the lanes stay full.
    cuts = sorted({bisect.bisect_left(bounds, row) // 8 * 8 for row in range(0, len(order), step)})
    spans = list(itertools.pairwise([*cuts, len(positions)]))

    def task(number: int) -> None:
        first, stop = spans[number]
        taken = order[bounds[first] : bounds[stop]]
        if len(taken):
            x, y, weights = (arrays and _kernels.Table(_take(arrays, taken)) for arrays in inputs)
            walker = _kernels.Walker(x, y, weights, None, omit, answer, model and tuple(model))
            own_bounds = bounds[first : stop + 1] - bounds[first]
            _kernels.summarise_ranges(walker, own_bounds, positions[first:stop])

    fold(task, len(spans), lambda *_: None)


def _fit_alone(rows: Rows, model: Model) -> Floats:
    """The kernel's fields for one group, from the plain regression."""
    p = rows.X.columns
    undefined = np.full(7 + 2 * p, np.nan)
    undefined[:2] = 0
    try:
        solution = fit_rows(rows, model.intercept, model.alpha)
    except ValueError:  # an infinity, or no complete row
        undefined[0] = rows.without_gaps().column_summaries()[0, 0]
        return undefined
    fit = regression_from(solution, True, None, None)
    if np.isnan(fit.coef).any() or (fit.n < p + model.intercept and not model.alpha):
        undefined[0] = fit.n
        return undefined
    head = fit.n, fit.rank, fit._parameters, fit.intercept, fit.intercept_stderr, fit.residual_std
    return np.concatenate([head, fit._inference.unexplained, fit.coef, fit.stderr])


def groupby(keys: Values) -> Groups:
    """Group rows by key, for a statistic or a fit per group.

    Parameters
    ----------
    keys : array_like, list of array_like, or table
        One key per row, sorted or not: integers, floats, text, dates or categories. Several
        columns group by their combinations. A row with a missing key is left out.

    Returns
    -------
    Groups
        It has `mean`, `var`, `std`, `cov`, `corr`, `fit_line` and `regress`.

    Examples
    --------
    >>> shops = covary.groupby(["b", "a", "b", "a"])
    >>> shops.keys.tolist(), shops.mean([1, 10, 3, 20])
    (['a', 'b'], array([15.,  2.]))
    """
    return Groups(keys)
