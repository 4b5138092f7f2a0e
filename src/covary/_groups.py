"""One answer per key."""

import bisect
import itertools
from functools import partial, reduce
from typing import Any

import numpy as np

from . import _kernels
from ._input import Data, check_same_rows
from ._keys import key_index, read_keys
from ._many import MakeIndex
from ._parallel import TASK_VALUES, fold_ranges, rows_per_task
from ._regression import fit_rows, regression_from
from ._rows import Rows
from ._series import Series, evaluate, summarise
from ._subsets import Model, Subsets
from ._types import Floats, Values

_FEW_COLUMNS = 24  # up to which a regression's products are added up a row at a time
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
        self._codes, levels, names, self._row_labels = read_keys(keys)
        self._count = len(levels[0])
        self._make_index = partial(key_index, levels, names)
        self.keys: Any = levels[0]
        if len(levels) > 1:
            names = [f"key{j}" if name is None else str(name) for j, name in enumerate(names)]
            if len(set(names)) < len(names):
                names = [f"{name}_{j}" for j, name in enumerate(names)]
            self.keys = np.rec.fromarrays(levels, [(n, v.dtype) for n, v in zip(names, levels)])
        self.keys.setflags(False)

    def __repr__(self) -> str:
        return f"Groups({self._count} keys, {len(self._codes)} rows)"

    def _check_rows(self, data: Data) -> None:
        if data.shape[0] != len(self._codes) or self._row_labels is not None:
            check_same_rows(Data("keys", [], self._codes.shape, None, self._row_labels), data)

    def _index(self, inputs: list[Data]) -> MakeIndex:
        return self._make_index

    def _sort(self, wanted: Any) -> tuple[Any, Any, Any]:
        """Some groups' rows, group by group, the bounds between them, and their numbers."""
        wanted = np.ascontiguousarray(wanted)
        return *_kernels.sort_rows(self._codes, wanted.view(np.uint8)), wanted.nonzero()[0]

    def _answer_series(self, series: Series, omit: bool, statistic: str, ddof: float) -> Floats:
        answer = _kernels.Answer(statistic, series.x.columns * self._count, ddof)
        values, doubts = _kernels.scatter_series(
            series.x, series.y, series.weights, omit, answer, self._codes
        )
        if doubts is None:
            return values
        columns = doubts.any(axis=1).nonzero()[0].tolist() if len(doubts) > 1 else [0]
        if len(columns) > 16 and len(columns) > (groups := doubts.any(axis=0)).sum():
            self._redo_groups(values, groups, series, omit, statistic, ddof)
            return values
        for column in columns:
            inputs = _by_role(series, [[data.column(column)] for data in series.inputs])
            order, bounds, redone = self._sort(doubts[column])
            answer = _kernels.Answer(statistic, len(redone), ddof)
            _walk(inputs, order, bounds, np.arange(len(redone)), omit, answer, None)
            values[:, column, redone] = answer.values
        return values

    def _redo_groups(
        self, values: Floats, wanted: Any, series: Series, omit: bool, statistic: str, ddof: float
    ) -> None:
        """All the series of a group at a time, as in the plain call."""
        columns, inputs = series.x.columns, [data.joined() for data in series.inputs]
        repeats = [1 if len(data.shape) > 1 else columns for data in series.inputs]
        step = max(TASK_VALUES // columns, 64)

        def part(rows: Any, statistic: str = "summary") -> Floats:
            tables = [_kernels.Table(_take(a, rows), r) for a, r in zip(inputs, repeats)]
            x, y, weights = _by_role(series, tables)
            return summarise(x, y, weights, omit, statistic, ddof)

        def one_group(rows: Any) -> Floats:
            if len(rows) <= step:
                return part(rows, statistic)
            parts = map(part, np.array_split(rows, len(rows) // step + 1))
            return evaluate(reduce(_kernels.merge_summaries, parts), statistic, ddof)

        order, bounds, groups = self._sort(wanted)
        for group, (start, stop) in zip(groups, itertools.pairwise(bounds)):
            values[:, :, group] = one_group(order[start:stop])

    def _answer_model(self, rows: Rows, model: Model) -> Floats:
        """From sums of products; where those lose digits, by rotations; failing that, alone."""
        answer = _kernels.Answer.for_models(rows.X.columns, self._count, 1)
        fields, table = answer.values, rows.table
        if table.columns <= _FEW_COLUMNS and table.columns * self._count <= 2 * table.rows:
            doubts = _kernels.scatter_models(
                table, rows.weight_table, rows.omit, answer, self._codes, tuple(model)
            )
            if doubts is None:
                return fields
        else:
            doubts = np.ones(self._count, bool)
        assert rows.y is not None
        X, y = rows.X.joined(), rows.y.joined()
        weights = None if rows.weights is None else [rows.weights]
        runs = order, bounds, groups = self._sort(doubts)
        if (large := np.diff(bounds) >= _LARGE_GROUP).any():
            small = doubts.copy()
            small[groups[large]] = False
            runs = self._sort(small)
        _walk([X + y, None, weights], *runs, rows.omit, answer, model)
        for k in (large | (fields[1, groups] < 0)).nonzero()[0].tolist():
            taken = order[bounds[k] : bounds[k + 1]]
            own = Rows(
                Data("X", _take(X, taken), (len(taken), rows.X.columns)),
                Data("y", _take(y, taken), taken.shape),
                weights and _take(weights, taken)[0],
                "omit" if rows.omit else "propagate",
            )
            fields[:, groups[k]] = _fit_alone(own, model)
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
    answer: _kernels.Answer,
    model: Model | None,
) -> None:
    """Answer for groups from their own rows, which are gathered a few groups at a time."""
    if not len(positions):
        return
    step = min(rows_per_task(len(order), 32 * (len(model.scale) if model else 2)), 2**16)
    # Cut between whole vectors of groups, so that the lanes stay full.
    cuts = sorted({bisect.bisect_left(bounds, row) // 8 * 8 for row in range(0, len(order), step)})
    spans = list(itertools.pairwise([*cuts, len(positions)]))

    def task(number: int, _: int) -> None:
        first, stop = spans[number]
        taken = order[bounds[first] : bounds[stop]]
        if len(taken):
            x, y, weights = (arrays and _kernels.Table(_take(arrays, taken)) for arrays in inputs)
            walker = _kernels.Walker(x, y, weights, None, omit, answer, model and tuple(model))
            own_bounds = bounds[first : stop + 1] - bounds[first]
            _kernels.walk_groups(walker, own_bounds, positions[first:stop])

    fold_ranges(task, len(spans), 1)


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
