"""What users hold, as `Data` that the kernels can read, and the checks that its parts agree."""

import math
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from . import _frames, _kernels
from ._convert import Block, alike, chunks_of, held_chunks, is_lazy, joined, readable
from ._types import Floats, Values


class Data:
    """Numbers with their labels. Axis 0 is the rows; any others, flattened, are the columns."""

    __slots__ = ("argument", "blocks", "index", "names", "shape")

    def __init__(
        self,
        argument: str,
        blocks: list[Block],
        shape: tuple[int, ...],
        names: Any = None,
        index: Any = None,
    ) -> None:
        self.argument = argument  # the parameter's name, for messages
        self.blocks = blocks
        self.shape = shape
        self.names = names  # of the columns, if they have any: a list, or whatever has `tolist`
        self.index = index  # pandas' row labels

    @property
    def columns(self) -> int:
        shape = self.shape
        return shape[1] if len(shape) == 2 else math.prod(shape[1:])

    def table(self) -> _kernels.Table:
        return _kernels.Table(self.blocks)

    def arrays(self) -> list[Any]:
        return [chunk for block in self.blocks for chunk in chunks_of(block)]

    def labels(self) -> list[Any] | None:
        if self.names is None or type(self.names) is list:
            return self.names
        return self.names.tolist()

    def column_name(self, column: int) -> str:
        return repr(labels[column] if (labels := self.labels()) else column)

    def output_type(self) -> type:
        """The type of an output as large as these data."""
        return np.float32 if self.table().narrow else np.float64

    def joined(self) -> list[Any]:
        """Each block as one array."""
        return list(map(joined, self.blocks))

    def column(self, number: int) -> Any:
        """One column as an array. A single series stands for every column."""
        if len(self.shape) == 1:
            return self.joined()[0]
        if len(self.shape) > 2:
            return self.blocks[0][:, *np.unravel_index(number, self.shape[1:])]
        return self.take([number]).joined()[0]

    def array(self) -> Any:
        """One array of this shape: a view where there is just one, otherwise a copy."""
        if len(self.blocks) == 1:
            array = joined(self.blocks[0])
            return array if array.shape == self.shape else array.reshape(self.shape)
        arrays = alike(self.joined())
        if len(arrays) == self.columns and {array.ndim for array in arrays} == {1}:
            return np.array(arrays).T
        return np.column_stack(arrays)

    def span(self, columns: range) -> Data:
        """Neighbouring columns of a matrix, in place, and called what they were called here."""
        labels = self.labels()
        if len(self.blocks) > 1 or self.shape[1] == 1:
            return self.take(columns)
        chunks = [chunk[:, columns.start : columns.stop] for chunk in self.arrays()]
        names = [labels[j] if labels else j for j in columns]
        return Data(self.argument, [chunks], (self.shape[0], len(columns)), names, self.index)

    def take(self, columns: Sequence[int]) -> Data:
        """Some columns of a matrix, in place."""
        labels = self.labels()
        every: list[Block] = []
        for block in self.blocks:
            if getattr(held_chunks(block)[0], "ndim", 1) == 1:
                every.append(block)
                continue
            chunks = [chunk.T for chunk in chunks_of(block)]
            every.extend(chunks[0] if len(chunks) == 1 else map(list, zip(*chunks)))
        blocks = [every[j] for j in columns]
        names = labels and [labels[j] for j in columns]
        return Data(self.argument, blocks, (self.shape[0], len(blocks)), names, self.index)


def as_data(values: Values, argument: str) -> Data:
    if _kernels.is_readable(values):
        return Data(argument, [values], values.shape)
    held: type = type(values)
    if held is Data:
        return values
    if (read := _frames.reader_of(held)) and (frame := read(values, argument)):
        return Data(argument, *frame)
    if values is None:
        raise TypeError(f"{argument} must hold real numbers, not None")
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values):
        raise TypeError(f"{argument} is sparse; covary needs dense data: use {argument}.toarray()")
    array = readable(values, argument)
    return Data(argument, [array], array.shape)


def as_matrix(values: Values, argument: str, *, allow_empty: bool = False) -> Data:
    """Rows of columns. One dimension is one column."""
    data = as_data(values, argument)
    shape = data.shape
    if not 0 < len(shape) < 3:
        raise ValueError(f"{argument} must have 1 or 2 dimensions, not shape {data.shape}")
    if 0 in shape and 0 in shape[allow_empty:]:
        raise ValueError(f"{argument} is empty: its shape is {data.shape}")
    return data


def as_predictors(
    values: Values, columns: int, names: list[Any] | None, argument: str = "X"
) -> Data:
    """New rows for a fitted model, with named columns put in the fitted order."""
    data = as_matrix(values, argument, allow_empty=True)
    given = data.labels() if names is not None and len(data.shape) == 2 else None
    if names is not None and given is not None and given != names:
        position = {name: j for j, name in enumerate(given)}
        if len(position) != len(given) or len(given) != len(names) or set(given) != set(names):
            raise ValueError(f"{argument} has the columns {given}, but the fit had {names}")
        data = data.take([position[name] for name in names])
    if data.columns != columns:
        hint = "; one row must have shape (1, columns)" if data.shape == (columns,) else ""
        raise ValueError(f"{argument} has {data.columns} columns, but the fit had {columns}{hint}")
    return data


def check_aligned(first: Data, second: Data) -> None:
    """Rows are paired by position, so refuse labels that say otherwise."""
    if not (first.index is None or second.index is None or first.index.equals(second.index)):
        raise ValueError(
            f"{first.argument} and {second.argument} have different indexes; align them, "
            "or pass .to_numpy() to pair the rows by position"
        )


def check_along_columns(frame: Data, series: Data) -> None:
    """A pandas Series that lies along a table's columns must have them for its index."""
    if len(frame.shape) != 2 or len(series.shape) != 1 or series.index is None:
        return
    if (labels := frame.labels()) and len(labels) == len(series.index):
        given = series.index.tolist()
        if given != labels and (frame.index is not None or set(given) == set(labels)):
            raise ValueError(
                f"the index of {series.argument} differs from the columns of {frame.argument}; "
                "align them, or pass .to_numpy() to pair them by position"
            )


def observes_along_columns(axis: int | None, shape: tuple[Any, ...]) -> bool:
    """Whether `axis` asks for the matrix of the rows of x rather than of its columns."""
    if axis is None or axis not in range(-len(shape), len(shape)):
        raise ValueError(f"axis={axis} does not name the rows of x, of shape {shape}")
    return len(shape) == 2 and axis % 2 == 1


def check_same_rows(first: Data, second: Data) -> None:
    if first.shape[0] != second.shape[0]:
        raise ValueError(
            f"{first.argument} has {first.shape[0]} rows but {second.argument} has "
            f"{second.shape[0]}"
        )
    if first.index is not second.index:
        check_aligned(first, second)


def as_weights(values: Values) -> tuple[Data, float]:
    """Checked weights, in units that keep their products in range, and that unit."""
    data = as_data(values, "weights")
    array, unit = values if data.blocks and data.blocks[0] is values else data.array().real, 1.0
    if array.size:
        least, most = _kernels.extremes(
            _kernels.Table([array if array.ndim == 1 else array.ravel()])
        )
        if not (least >= 0 and most < math.inf):
            at = np.unravel_index(np.argmin((array >= 0) & (array < math.inf)), array.shape)
            raise ValueError(
                f"weights must be finite and not negative, but row {at[0] if at else 0} has "
                f"{array[at]}"
            )
        if most and not _kernels.needs_no_unit(most):
            unit = 4.0 ** (math.frexp(most)[1] // 2 - 1)
            array = array / unit
    if array is not values:
        data = Data("weights", [array], array.shape, None, data.index)
    return data, unit


def labelled(values: Floats, index: Any, columns: Any = None) -> Any:
    """A statistic of pandas input, with its labels."""
    import pandas

    if values.ndim == 1:
        return pandas.Series(values, index=index, name=columns, copy=False)
    return pandas.DataFrame(values, index=index, columns=columns, copy=False)


def labelled_like(values: Any, data: Data) -> Any:
    """An output of the data's shape, with its labels if it is from pandas."""
    if data.index is None:
        return values
    return labelled(
        values, data.index, data.names if values.ndim == 2 else (data.names or [None])[0]
    )


def lazy_adapter(*arguments: Values) -> Any:
    """The module that takes over a call if any argument is a Dask collection, else None."""
    if "dask" in sys.modules:
        for argument in arguments:
            if argument is not None and type(argument) is not np.ndarray and is_lazy(argument):
                return import_module("._dask", __package__)
    return None
