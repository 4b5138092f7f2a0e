"""Series along an axis, alone or in pairs: lining them up, and summarising each."""

import itertools
import math
from typing import Any

import numpy as np

from . import _kernels
from ._arguments import check_choice
from ._gaps import NAN_POLICIES, refuse_nonfinite
from ._input import (
    Data,
    as_data,
    as_weights,
    check_aligned,
    check_along_columns,
    check_same_rows,
)
from ._types import Floats, Values

# The rows of an array of summaries, as laid out in formulas.pxd.
COUNT, WEIGHT, DIVISOR, X_MEAN, XX = 0, 1, 2, slice(3, 6), 6
Y_MEAN, SLOPE, RESIDUAL = slice(7, 10), 10, 11


class Series:
    """x, or x and y, and their weights, broadcast to one shape with the rows first."""

    __slots__ = ("inputs", "labels", "reversed", "shape", "unit", "weights", "x", "y")

    def __init__(self, x: Values, y: Values, weights: Values, axis: int | None = 0) -> None:
        first = as_data(x, "x")
        self.inputs = inputs = [first] if y is None else [first, as_data(y, "y")]
        self.unit, self.reversed = 1.0, False
        if weights is not None:
            checked, self.unit = as_weights(weights)
            inputs.append(checked)
        self.labels = first.names if first.index is not None else None
        given, shape = tuple(inputs), first.shape
        if len(inputs) > 1 or axis != 0 or not 0 < len(shape) < 3:
            shape = self._line_up(axis)
        if 0 in shape:
            empty = next(data for data in given if 0 in data.shape)
            raise ValueError(f"{empty.argument} is empty: its shape is {empty.shape}")
        self.shape = shape
        self.x = _table(inputs[0], shape)
        self.y = None if y is None else _table(inputs[1], shape)
        self.weights = None if weights is None else _table(inputs[-1], shape)

    def _line_up(self, axis: int | None) -> tuple[int, ...]:
        inputs = self.inputs
        first = inputs[0]
        if axis == 0 and (shape := self._shape_as_given()):
            return shape
        ndim = max(len(data.shape) for data in inputs if data.argument != "weights")
        for data in inputs:
            if not data.shape or len(data.shape) > ndim:
                raise ValueError(f"{data.argument} cannot have shape {data.shape}: pass a series")
        if axis is None:
            if any(data.shape != first.shape for data in inputs):
                given = " and ".join(f"{data.argument} {data.shape}" for data in inputs)
                raise ValueError(f"axis=None needs equal shapes, not {given}")
            axis = int(np.argmax(first.shape))
        if not isinstance(axis, int | np.integer):
            raise TypeError(f"axis must be an integer or None, not {axis!r}")
        if not -ndim <= axis < ndim:
            raise ValueError(f"axis {axis} is out of range for {ndim} dimensions")
        axis %= ndim
        frames = self._agreeing_frames()
        self.labels = (frames[0].index if axis else frames[0].names) if frames else None
        for pair in itertools.permutations(inputs, 2) if axis else ():
            check_along_columns(*pair)
        inputs[:] = [_rows_first(data, axis, ndim) for data in inputs]
        for pair in itertools.combinations(inputs, 2):
            check_same_rows(*pair)
        shapes = {data.shape for data in inputs if len(data.shape) > 1} or {first.shape}
        try:
            shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else shapes.pop()
        except ValueError:
            given = " and ".join(f"{data.argument} {data.shape[1:]}" for data in inputs)
            raise ValueError(f"the series do not broadcast: {given}") from None
        inputs[:] = [_broadcast(data, shape) for data in inputs]
        if ndim > 2:
            # The kernels walk the last axis fastest.
            full = [data for data in inputs if len(data.shape) > 1]
            strides = [np.abs(data.array().strides[1:]) for data in full]
            order = max(strides, key=np.count_nonzero)
            self.reversed = bool(order[0] < order[-1])
            if self.reversed:
                flip = (0, *range(ndim - 1, 0, -1))
                for data in full:
                    inputs[inputs.index(data)] = _with_array(data, data.array().transpose(flip))
        return shape

    def _shape_as_given(self) -> tuple[int, ...] | None:
        """The common shape, if the inputs are unlabelled columns and matrices that fit already."""
        shape = self.inputs[0].shape
        for data in self.inputs:
            if data.index is not None or not 0 < len(data.shape) < (3 if data.names is None else 2):
                return None
            if data.shape == shape or data.shape == shape[:1]:
                continue
            if shape != data.shape[:1] or data.argument == "weights":
                return None
            shape = data.shape
        return shape

    def _agreeing_frames(self) -> list[Data]:
        """The inputs that are pandas frames, once it is clear that they agree."""
        tables = [data for data in self.inputs if data.names is not None and len(data.shape) == 2]
        frames = [data for data in tables if data.index is not None]
        for a, b in itertools.combinations(tables, 2):
            check_aligned(a, b)
            left, right = a.labels() or [], b.labels() or []
            # Series are paired by position. Labels that will be on the result must be the same.
            if left != right and (len(frames) > 1 or set(left) == set(right)):
                raise ValueError(f"{a.argument} and {b.argument} have different columns")
        return frames

    def answer(self, statistic: str, nan_policy: str, ddof: float = 1, pool: bool = False) -> Any:
        """The statistic's fields, each flat. With `pool`, of all the series as one."""
        if nan_policy not in NAN_POLICIES:
            check_choice("nan_policy", nan_policy, NAN_POLICIES)
        omit = nan_policy == "omit"
        if pool:
            values = evaluate(self._pooled_summary(omit), statistic, ddof)
        else:
            values = summarise(self.x, self.y, self.weights, omit, statistic, ddof)
        if nan_policy == "raise" and np.isnan(values).any():
            self.refuse_gaps()
        return values

    def _pooled_summary(self, omit: bool) -> Floats:
        x, y, weights = self.x, self.y, self.weights
        arrays = [array for data in self.inputs for array in data.arrays()]
        if len(arrays) == len(self.inputs) and len(self.shape) > 1:
            order = np.argsort(arrays[0].strides)[::-1]
            if all(array.transpose(order).flags.c_contiguous for array in arrays):
                flat = [_kernels.Table([array.transpose(order).ravel()]) for array in arrays]
                x, y, weights = flat[0], y and flat[1], weights and flat[-1]
        pieces = _pieces(x.columns, 2**15)
        return pooled(
            np.hstack(
                [pooled(summarise(x, y, weights, omit, "summary", 1, only)) for only in pieces]
            )
        )

    def refuse_gaps(self) -> None:
        weights = None if self.weights is None else self.inputs[-1].array()
        for data in self.inputs[: 1 if self.y is None else 2]:
            refuse_nonfinite(data, weights, nan=True, infinity=False, flipped=self.reversed)

    def shaped(self, values: Floats) -> Floats:
        """Values with one entry per series in the last axis, in the shape of the series."""
        lead, shape = values.shape[:-1], self.shape[1:]
        if not self.reversed:
            return values.reshape(lead + shape)
        axes = (*range(len(lead)), *range(-1, -len(shape) - 1, -1))
        return values.reshape(lead + shape[::-1]).transpose(axes)


def _table(data: Data, shape: tuple[int, ...]) -> _kernels.Table:
    return _kernels.Table(data.blocks, 1 if data.shape == shape else math.prod(shape[1:]))


def _with_array(data: Data, array: Any, names: Any = None, index: Any = None) -> Data:
    return Data(data.argument, [array], array.shape, names, index)


def _rows_first(data: Data, axis: int, ndim: int) -> Data:
    if len(data.shape) == 1 or (axis == 0 and len(data.shape) == ndim):
        return data
    array = data.array()[(None,) * (ndim - len(data.shape))]
    order = (axis, *range(axis), *range(axis + 1, ndim))
    turned = array.transpose(order)
    name = data.argument + (".T" if order == (1, 0) else f".transpose{order}" if axis else "")
    return Data(name, [turned], turned.shape)


def _broadcast(data: Data, shape: tuple[int, ...]) -> Data:
    if data.shape == shape or len(data.shape) == 1:
        return data
    return _with_array(data, np.broadcast_to(data.array(), shape), None, data.index)


def _pieces(size: int, step: int) -> list[range]:
    return [range(start, min(start + step, size)) for start in range(0, size, step)]


def summarise(
    x: _kernels.Table,
    y: _kernels.Table | None,
    weights: _kernels.Table | None,
    omit: bool,
    statistic: str,
    ddof: float = 1,
    only: range | None = None,
) -> Floats:
    """A statistic of each column of x, or each pair of columns, with one row per field."""
    first, columns = (only.start, len(only)) if only else (0, x.columns)
    return _kernels.summarise_series(x, y, weights, omit, statistic, ddof, first, columns)


def evaluate(summaries: Floats, statistic: str, ddof: float = 1) -> Floats:
    return _kernels.Answer(statistic, summaries.shape[1], ddof).evaluate(summaries)


def pooled(summaries: Floats) -> Floats:
    """Merge all the summaries of an array into one, pairwise."""
    while (count := summaries.shape[1]) > 1:
        half = count // 2
        merged = _kernels.merge_summaries(
            summaries[:, :half].copy(), summaries[:, half : 2 * half].copy()
        )
        summaries = np.hstack([merged, summaries[:, 2 * half :]])
    return summaries


def in_true_units(summaries: Floats, unit: float) -> Floats:
    """Undo the scaling of extreme weights, so that summaries of different calls can merge."""
    if not math.isclose(unit, 1):
        summaries[[WEIGHT, DIVISOR, XX, RESIDUAL]] *= unit
    return summaries


def summaries_of(
    n: int,
    weight: float,
    divisor: float,
    origin: Floats,
    offset: Floats,
    sizes: Floats,
    along: float | None = None,
) -> Floats:
    """The summaries of columns with these means and centred norms. With `along`, the summary of
    one pair instead: y has that much along x, and sizes[1] across it."""
    extent = np.maximum(np.abs(origin), np.abs(sizes) / math.sqrt(weight))
    extent[-1] = max(extent[-1], abs(along or 0) / math.sqrt(weight))
    scale = np.ldexp(1.0, np.minimum(-np.frexp(extent)[1], 1000))
    centres = np.array([np.ones(len(scale)), origin, offset]) * scale
    roots = sizes * scale / math.sqrt(weight) + (origin - origin)
    # Weights are relative, so these are given a total of 1, which keeps every square in range.
    summaries = np.zeros((RESIDUAL + 1, len(origin)))
    summaries[COUNT], summaries[WEIGHT], summaries[DIVISOR] = n, 1, divisor / weight
    summaries[X_MEAN], summaries[XX] = centres, roots**2
    if along is None:
        return summaries
    pair = summaries[:, :1].copy()
    pair[Y_MEAN, 0], pair[RESIDUAL] = centres[:, 1], roots[1] ** 2
    pair[SLOPE] = along and along * scale[1] / math.sqrt(weight) / roots[0]
    return pair
