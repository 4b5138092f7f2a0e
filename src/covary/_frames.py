"""The columns of pandas, polars and PyArrow objects, read in place wherever they have no nulls.

No library is imported here: whoever holds one of its objects has already loaded it.
"""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ._convert import READABLE, Block, chunks_of, readable, refusal, with_gaps

# Blocks, shape, column names and row labels.
Frame = tuple[list[Block], tuple[int, ...], Any, Any]


def library_of(values: Any) -> str | None:
    for kind in type(values).__mro__:
        if (name := kind.__module__.partition(".")[0]) in _READERS:
            return name
    return None


def read(values: Any, argument: str) -> Frame | None:
    """The parts of a table or column, or None if it is from none of these libraries."""
    library = library_of(values)
    return _READERS[library](sys.modules[library], values, argument) if library else None


def _column(block: Block, name: Any, index: Any = None) -> Frame:
    chunks = chunks_of(block)
    shape = (sum(map(len, chunks)), *chunks[0].shape[1:])
    return [block], shape, None if name in (None, "") or len(shape) > 1 else [name], index


def _table(columns: Iterable[tuple[Any, Block]], rows: int) -> Frame:
    """Columns side by side. A column of fixed-size lists counts as that many columns."""
    blocks, names = [], []
    for name, block in columns:
        blocks.append(block)
        width = chunks_of(block)[0][:1].size if chunks_of(block)[0].ndim > 1 else None
        names += [name] if width is None else [f"{name}[{j}]" for j in range(width)]
    return blocks, (rows, len(names)), names, None


def _each(chunks: Iterable[Any], convert: Callable[[Any], Any]) -> Block:
    arrays = [convert(chunk) for chunk in chunks]
    arrays = [array for array in arrays if len(array)] or arrays[:1]
    return arrays if len(arrays) > 1 else arrays[0]


def _named(argument: str, name: Any) -> str:
    return f"column {name!r} of {argument}"


def _read_pandas(pandas: Any, values: Any, argument: str) -> Frame | None:
    if isinstance(values, pandas.Series):
        return _column(_pandas_column(pandas, values, argument), values.name, values.index)
    if isinstance(values, pandas.Index | pandas.api.extensions.ExtensionArray):
        return _column(_pandas_column(pandas, pandas.Series(values), argument), None)
    if not isinstance(values, pandas.DataFrame):
        return None
    # A frame that is one array gives the same memory twice. Asking column by column is slow.
    head = values if values.size < 4096 else values.iloc[:1]
    sample = head.to_numpy()
    if sample.dtype in READABLE and np.may_share_memory(sample, head.to_numpy()):
        return [readable(values.to_numpy(), argument)], values.shape, values.columns, values.index
    blocks, shape, names, _ = _table(
        (
            (name, _pandas_column(pandas, column, _named(argument, name)))
            for name, column in values.items()
        ),
        len(values),
    )
    return blocks, shape, values.columns if shape == values.shape else names, values.index


def _pandas_column(pandas: Any, column: Any, what: str) -> Block:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        array = column.to_numpy()
        if dtype.kind == "O" and len(array) and isinstance(array[0], np.ndarray | list):
            return readable(array.tolist(), what)  # embeddings, as read_parquet gives them
        return readable(array, what)
    if isinstance(dtype, pandas.ArrowDtype):
        arrow = sys.modules["pyarrow"]
        return _arrow_column(arrow, arrow.array(column.array), what)
    if isinstance(dtype, pandas.SparseDtype):
        raise TypeError(f"{what} is sparse; covary needs dense data: use .sparse.to_dense()")
    if dtype.kind not in "biuf":
        raise refusal(what, "U" if isinstance(dtype, pandas.StringDtype) else dtype.kind, dtype)
    if not column.hasnans:
        return column.to_numpy(dtype.numpy_dtype)
    return with_gaps(column.to_numpy(dtype.numpy_dtype, na_value=0), column.isna().to_numpy())


def _read_polars(polars: Any, values: Any, argument: str) -> Frame | None:
    if isinstance(values, polars.Series):
        return _column(_polars_column(polars, values, argument), values.name)
    if isinstance(values, polars.LazyFrame):
        raise TypeError(f"{argument} is a LazyFrame; collect() it, or stream it through Moments")
    if not isinstance(values, polars.DataFrame):
        return None
    return _table(
        (
            (name, _polars_column(polars, column, _named(argument, name)))
            for name, column in zip(values.columns, values.get_columns())
        ),
        values.height,
    )


def _polars_column(polars: Any, column: Any, what: str) -> Block:
    def convert(chunk: Any) -> Any:
        if not chunk.has_nulls():
            return chunk.to_numpy()
        return with_gaps(chunk.fill_null(strategy="zero").to_numpy(), chunk.is_null().to_numpy())

    dtype = column.dtype
    if isinstance(dtype, polars.Array):
        return _each(column.get_chunks(), lambda chunk: readable(chunk.to_numpy(), what))
    if not (dtype.is_numeric() or dtype == polars.Boolean):
        if dtype != polars.Null:
            code = "M" if dtype.is_temporal() else "U" if dtype == polars.String else "O"
            raise refusal(what, code, dtype)
        column = column.cast(polars.Float64)
    elif type(dtype).__name__ in ("Decimal", "Int128", "UInt128"):
        column = column.cast(polars.Float64)
    return convert(column) if column.n_chunks() == 1 else _each(column.get_chunks(), convert)


def _read_arrow(arrow: Any, values: Any, argument: str) -> Frame | None:
    if isinstance(values, arrow.Array | arrow.ChunkedArray):
        return _column(_arrow_column(arrow, values, argument), None)
    if not isinstance(values, arrow.Table | arrow.RecordBatch):
        return None
    return _table(
        (
            (name, _arrow_column(arrow, column, _named(argument, name)))
            for name, column in zip(values.column_names, values.columns)
        ),
        values.num_rows,
    )


def _arrow_column(arrow: Any, column: Any, what: str) -> Block:
    types = arrow.types

    def convert(chunk: Any) -> Any:
        kind = chunk.type
        if types.is_fixed_size_list(kind):
            size = kind.list_size
            flat = convert(chunk.values.slice(chunk.offset * size, len(chunk) * size))
            array = flat.reshape(len(chunk), size)
            if not chunk.null_count:
                return array
            missing = chunk.is_null().to_numpy(zero_copy_only=False)
            return with_gaps(array, np.broadcast_to(missing[:, None], array.shape))
        if types.is_decimal(kind) or types.is_null(kind):
            return convert(chunk.cast(arrow.float64()))
        if not (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)):
            code = "M" if types.is_temporal(kind) else "U" if "string" in str(kind) else "O"
            raise refusal(what, code, kind)
        if not chunk.null_count or types.is_floating(kind):
            return readable(chunk.to_numpy(zero_copy_only=False), what)
        filled = chunk.fill_null(False if types.is_boolean(kind) else 0)
        return with_gaps(convert(filled), chunk.is_null().to_numpy(zero_copy_only=False))

    if isinstance(column, arrow.ChunkedArray):
        return _each(column.chunks or [column.combine_chunks()], convert)
    return convert(column)


_READERS: dict[str, Callable[[Any, Any, str], Frame | None]] = {
    "pandas": _read_pandas,
    "polars": _read_polars,
    "pyarrow": _read_arrow,
}
