"""The public functions on Dask collections: one summary per partition, merged in a tree."""

import math
import operator
import re
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import dask.array
import numpy as np

from . import _blocks, _kernels
from ._arguments import check_choice
from ._blocks import Grid, collection, is_frame, labels_of, with_whole_rows
from ._convert import is_lazy
from ._factor import FINAL_TOLERANCE, Factor, factor, merge, require_rows
from ._gaps import NAN_POLICIES, refuse_nonfinite
from ._inference import Inference
from ._input import (
    Data,
    as_data,
    check_along_columns,
    labelled,
    labelled_like,
    observes_along_columns,
)
from ._line import Line, line_from
from ._moments import Moments, matrix_of, moments_of
from ._mse import read_one_target
from ._pca import PrincipalComponents
from ._regression import Regression, read_model
from ._rows import Rows
from ._series import COUNT, Series, evaluate, in_true_units, pooled, summarise
from ._solve import Solution
from ._statistics import checked_columns
from ._types import Floats, Values

_COLUMN = re.compile(r"(?<=, column )\d+")


class Summaries(NamedTuple):
    """The summaries of some series, whose weights have been divided by `unit`."""

    values: Floats  # fields × series
    unit: float
    shape: tuple[int, ...] = ()  # of the series
    labels: Any = None
    dtype: Any = np.float64  # of an output as large as the data

    def merge(self, other: Summaries) -> Summaries:
        unit = max((s.unit for s in (self, other) if s.values[COUNT].any()), default=1.0)
        a, b = (in_true_units(s.values.copy(), min(s.unit / unit, 1)) for s in (self, other))
        dtype = np.promote_types(self.dtype, other.dtype).type
        return self._replace(values=_kernels.merge_summaries(a, b), unit=unit, dtype=dtype)


# Series along an axis


def per_series(
    statistic: str,
    x: Values,
    y: Values,
    axis: int | None,
    ddof: float,
    weights: Values,
    nan_policy: str,
) -> Any:
    fields, labels = _series_fields(statistic, x, y, axis, ddof, weights, nan_policy)
    if fields.ndim == 1:
        return fields.item()
    return fields[0] if labels is None or fields.ndim > 2 else labelled(fields[0], labels)


def fit_line(
    x: Values, y: Values, method: str, axis: int | None, weights: Values, nan_policy: str
) -> Line:
    fields, _ = _series_fields(method, x, y, axis, 1, weights, nan_policy)
    return line_from(fields, method) if fields.ndim == 1 else Line(fields, method)


def _series_fields(
    statistic: str,
    x: Values,
    y: Values,
    axis: int | None,
    ddof: float,
    weights: Values,
    nan_policy: str,
) -> tuple[Floats, Any]:
    """The statistic's fields, each in the shape of the series, and the labels of those."""
    check_choice("nan_policy", nan_policy, NAN_POLICIES)
    sources = _blocks.read({"x": x, "y": y, "weights": weights}, whole_rows=False)
    along = int(np.argmax(sources[0].shape or 0)) if axis is None else operator.index(axis)
    ndim = max(len(source.shape) for source in sources) or 1
    for source in sources:
        source.axes = _series_axes(source.shape, along % ndim, ndim)
    for source in sorted(sources, key=lambda source: -len(source.shape)):
        along_names = along % ndim and any(other.names is not None for other in sources)
        if len(source.shape) == 2 or along_names:
            labels = labels_of(source.values, source.argument)
            source.names, source.index = labels.names, labels.index
    grid = Grid(sources, lambda x, y=None, weights=None: Series(x, y, weights, axis))
    parts = grid.reduce(partial(_of_series, along, axis is None, nan_policy), Summaries.merge)
    _raise_first_fault(grid, parts)
    found = [part.summary for part in parts.flat if part.summary is not None]
    if not found:
        grid.check_shapes()
    if axis is None:
        return evaluate(reduce(Summaries.merge, found).values, statistic, ddof)[:, 0], None

    def joined(parts: Any, axis: int = 1) -> Floats | None:
        if isinstance(parts, np.ndarray):
            pieces = [piece for row in parts if (piece := joined(row, axis + 1)) is not None]
            return np.concatenate(pieces, axis) if pieces else None
        summary = parts.summary
        return summary and evaluate(summary.values, statistic, ddof).reshape(-1, *summary.shape)

    labels = found[0].labels
    if len(found) > 1 and labels is not None:
        labels = labels.append([summary.labels for summary in found[1:]])
    return joined(parts[()]), labels  # type: ignore[return-value]


def _series_axes(shape: tuple[Any, ...], axis: int, ndim: int) -> _blocks.Axes:
    """One dimension lies along the rows. More are aligned at the end, and broadcast."""
    if len(shape) == 1:
        return (0,)
    places = [*range(1, axis + 1), 0, *range(axis + 1, ndim)][ndim - len(shape) :]
    return tuple(None if place and size == 1 else place for place, size in zip(places, shape))


def _of_series(
    axis: int, pool: bool, nan_policy: str, x: Data, y: Values = None, weights: Values = None
) -> Summaries:
    series = Series(x, y, weights, axis)
    values = series.answer("summary", nan_policy)
    if pool:
        return Summaries(pooled(values), series.unit)
    values = np.ascontiguousarray(series.shaped(values)).reshape(len(values), -1)
    return Summaries(values, series.unit, series.shape[1:], series.labels)


def _raise_first_fault(grid: Grid, parts: Any) -> None:
    """Raise a cell's error, with its column counted among those of all the cells."""
    for cell, part in np.ndenumerate(parts):
        if part.fault:
            raise ValueError(_blocks.renumbered(part.fault, _COLUMN, partial(grid.column, cell)))


# Whole rows


def _on_rows[T](function: Callable[[Rows], T], read: Callable[..., Rows], **cell: Data) -> T:
    return function(read(cell.get("X") or cell["x"], cell.get("y"), cell.get("weights")))


def reduce_rows[T](
    function: Callable[[Rows], T],
    combine: Callable[[T, T], T],
    X: Values,
    y: Values,
    weights: Values,
    nan_policy: str,
    *,
    read: Callable[..., Rows] = Rows.read,
    argument: str = "X",
) -> T:
    """Combine `function` of each partition that has rows, in order. `read` checks them."""
    read = partial(read, nan_policy=nan_policy)
    sources = _blocks.read({argument: X, "y": y, "weights": weights}, whole_rows=True)
    for source in sources:
        source.axes = tuple(None if axis else 0 for axis in range(len(source.shape)))
    grid = Grid(sources, partial(_on_rows, id, read))
    result = grid.reduce(partial(_on_rows, function, read), combine).item().checked()
    if result is None:
        grid.check_shapes()
    return result


def moments(X: Values, y: Values, weights: Values, nan_policy: Any) -> Moments:
    read = partial(Rows.read, allow_empty=True)
    merged = reduce_rows(moments_of, operator.add, X, y, weights, nan_policy, read=read)
    return merged or Moments(nan_policy=nan_policy)


def _for_model(X: Values, y: Values, weights: Values, nan_policy: str, read: Any) -> Moments:
    merged = reduce_rows(moments_of, operator.add, X, y, weights, nan_policy, read=read)
    require_rows(merged)
    return merged


def regress(
    X: Values,
    y: Values,
    intercept: bool,
    alpha: float,
    weights: Values,
    nan_policy: str,
    cov_type: str,
) -> Regression:
    fit = _for_model(X, y, weights, nan_policy, read_model).regress(intercept, alpha)
    inference = fit._inference
    if cov_type != "classical" and inference.solution.whitener is not None:
        # Residuals exist only once the fit does, so these errors take a second pass.
        meat = partial(_robust_meat, inference.solution, cov_type)
        inference.robust = reduce_rows(meat, operator.add, X, y, weights, nan_policy)
        inference.cov_type = cov_type
    return fit


def _robust_meat(solution: Solution, cov_type: str, rows: Rows) -> Any:
    inference = Inference(solution)
    inference.use_robust_errors(rows, cov_type)
    return inference.robust


def factor_for_descent(
    X: Values, y: Values, weights: Values, nan_policy: str, coef_init: Values = None
) -> tuple[Factor, list[Any] | None]:
    if coef_init is not None and getattr(X, "ndim", 2) == 2:
        check_along_columns(labels_of(X, "X"), as_data(coef_init, "coef_init"))
    merged = _for_model(X, y, weights, nan_policy, read_one_target)
    summary, layout = merged._parts(with_targets=True)
    return summary, layout.names


def pca(
    X: Values, choice: Any, scale: bool, whiten: bool, solver: str, weights: Values, nan_policy: str
) -> PrincipalComponents:
    """The SVD of the merged factor is as accurate as any `solver`, so it serves for them all."""
    merged = _for_model(X, None, weights, nan_policy, Rows.read)
    return merged.pca(choice, scale=scale, whiten=whiten)


# Covariance and correlation matrices


def matrix(
    statistic: str, x: Values, axis: int | None, ddof: float, weights: Values, nan_policy: str
) -> Any:
    names = None
    if axis != 0:
        x, names = _with_rows_first(x, axis, weights)
    read = partial(Rows.read, argument="x")
    over_rows = partial(reduce_rows, X=x, y=None, weights=weights, read=read, argument="x")
    if nan_policy == "pairwise":
        pairs = over_rows(_of_pairs, Summaries.merge, nan_policy="omit")
        values, labels = np.empty(pairs.shape), pairs.labels
        upper = np.triu_indices(len(values))
        values[upper] = values.T[upper] = evaluate(pairs.values, statistic, ddof)[0]
        if statistic == "corr":
            np.fill_diagonal(values, values.diagonal().round())
    else:
        summary, labels = over_rows(_of_matrix, _merge_matrices, nan_policy=nan_policy)
        values = matrix_of(summary, ddof if statistic == "cov" else None)
    names = labels if names is None else names
    return values if names is None else labelled(values, names, names)


def _with_rows_first(x: Values, axis: int | None, weights: Values) -> tuple[Values, Any]:
    """x with its observations down the rows, and any labels that turning it has lost."""
    x = collection(x, "x") if is_lazy(x) else as_data(x, "x")
    shape = (math.nan, *x.shape[1:]) if is_frame(x) else x.shape
    if not observes_along_columns(axis, shape):
        return x, None
    if is_frame(x):
        raise ValueError(
            f"axis={axis} would pair every row of the Dask DataFrame x with every other; "
            "compute() it first"
        )
    if is_lazy(x):
        return x.T, None
    if weights is not None:
        check_along_columns(x, labels_of(weights, "weights"))
    return x.array().T, x.index


def _pandas_names(x: Data) -> Any:
    return x.names if x.index is not None and len(x.shape) == 2 else None


def _of_matrix(rows: Rows) -> tuple[Factor, Any]:
    x = rows.X
    try:
        return factor(rows, FINAL_TOLERANCE), _pandas_names(x)
    except ValueError:
        # A factor refuses an infinity, which in a matrix spoils its own column as a NaN does.
        if rows.nan_policy == "raise":
            refuse_nonfinite(x, rows.weights, nan=True, infinity=False)
        array = x.array()
        spoiled = Data("x", [np.where(np.isinf(array), np.nan, array)], x.shape)
        rows = Rows(spoiled, None, rows.without_gaps().weights, "propagate", rows.unit)
        return factor(rows, FINAL_TOLERANCE), _pandas_names(x)


def _merge_matrices(a: tuple[Factor, Any], b: tuple[Factor, Any]) -> tuple[Factor, Any]:
    return (merge(a[0], b[0]), a[1]) if a[0].n and b[0].n else a if a[0].n else b


def _of_pairs(rows: Rows) -> Summaries:
    """A summary for each pair of columns in the upper triangle, over the rows that have both."""
    x, p = rows.X, rows.X.columns
    columns = x.take(range(p)).blocks
    values = []
    for i, column in enumerate(columns):
        weighting = None if rows.weights is None else _kernels.Table([rows.weights] * (p - i))
        pairs = _kernels.Table([column] * (p - i)), _kernels.Table(columns[i:])
        values.append(summarise(*pairs, weighting, True, "summary"))
    return Summaries(np.hstack(values), rows.unit, (p, p), _pandas_names(x))


# Outputs as large as the data, which stay lazy


def _of_columns(rows: Rows) -> Summaries:
    X, values = rows.X, checked_columns(rows)
    return Summaries(values, rows.unit, X.shape[1:], X.names, X.output_type())


def center(X: Values, scale: bool, ddof: float, weights: Values, nan_policy: str, out: Any) -> Any:
    if out is not None:
        raise TypeError("out cannot be used with Dask collections")
    # The means are found now. In the result's graph, they would make Dask hold every partition
    # in memory until the last had been read.
    columns = reduce_rows(_of_columns, Summaries.merge, X, None, weights, nan_policy)
    found = evaluate(columns.values, "standardising" if scale else "centring", ddof)
    task = partial(_centred, columns, found[:3], found[3])
    if not is_lazy(X):
        return task(X)
    if is_frame(X := with_whole_rows(collection(X, "X"))):
        return X.map_partitions(task, meta=task(X._meta), enforce_metadata=False)
    return X.map_blocks(task, meta=np.empty((0,) * X.ndim, columns.dtype))


def _centred(columns: Summaries, shift: Floats, factors: Floats, block: Any) -> Any:
    data = as_data(block, "X")
    table = data.table()
    # An empty block cannot tell how wide its embeddings are, nor what the others hold.
    out = np.empty((len(block), *columns.shape), columns.dtype, "C" if table.by_rows else "F")
    if len(block):
        _kernels.center_rows(table, shift, factors, out)
    return labelled_like(out, Data("X", [], out.shape, columns.labels, data.index))


def map_rows(function: Callable[[Any], Any], X: Values, shape: tuple[int, ...]) -> Any:
    """A Dask array of `function` of each partition, which gives this shape for each row."""
    X = with_whole_rows(collection(X, "X"))
    # One made-up row gives the output's type, and any complaint about the columns, at once.
    if not is_frame(X):
        dtype = np.asarray(function(np.zeros((1, *X.shape[1:]), X.dtype))).dtype
    elif object in np.ravel(X.dtypes if X.ndim == 2 else X.dtype):
        dtype = np.dtype(np.float64)  # only the data can tell how wide an embedding is
    else:
        dtype = np.asarray(function(X._meta_nonempty.iloc[:1])).dtype
    task = partial(_mapped, function, shape, dtype)
    meta = np.empty((0, *shape), dtype)
    if is_frame(X):
        return X.map_partitions(task, meta=meta, enforce_metadata=False)
    axes = tuple(range(X.ndim, X.ndim + len(shape)))
    return dask.array.blockwise(
        task, (0, *axes), X, tuple(range(X.ndim)),
        new_axes=dict(zip(axes, shape)), concatenate=True, meta=meta,
    )  # fmt: skip


def _mapped(function: Callable[[Any], Any], shape: tuple[int, ...], dtype: Any, block: Any) -> Any:
    return np.asarray(function(block), dtype) if len(block) else np.empty((0, *shape), dtype)
