"""The columns of pandas, polars and PyArrow objects, read in place wherever possible.

No library is imported here: whoever holds one of its objects has already loaded it. Each is read
directly, because a layer such as narwhals would join a column's chunks, and round large integers
that have nulls.
"""

import math
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from . import _kernels
from ._convert import Block, held_chunks, readable, refusal, with_gaps

# Blocks, shape, column names and row labels.
type Frame = tuple[list[Block], tuple[int, ...], Any, Any]


def library_of(values: Any) -> str | None:
    return _library_of_class(values.__class__)


@cache
def _library_of_class(held: type) -> str | None:
    for kind in held.__mro__:
        if (name := kind.__module__.partition(".")[0]) in _READERS:
            return name
    return None


@cache
def reader_of(held: type) -> Callable[[Any, str], Frame | None] | None:
    """For a class from one of these libraries, what gives the parts of a table or column."""
    library = _library_of_class(held)
    return partial(_READERS[library], sys.modules[library]) if library else None


def _borrow(values: Any, columns: int | None = None) -> list[Block | None]:
    """An Arrow column, or a table's columns, in place, if they are plain numbers."""
    return _kernels.borrow(values.__arrow_c_stream__(), bool(columns))


def _column(block: Block, rows: int, name: Any, index: Any = None) -> Frame:
    if width := _width(block):
        return [block], (rows, *width), None if name is None else _spread(name, block), index
    return [block], (rows,), None if name is None else [name], index


def _width(block: Block) -> tuple[int, ...]:
    first = held_chunks(block)[0]
    return first.shape[1:] if type(first) is np.ndarray else ()


def _spread(name: Any, block: Block) -> list[Any]:
    """A column of lists counts as one column for each place in them."""
    return [f"{name}[{j}]" for j in range(width[0])] if (width := _width(block)) else [name]


def _table(
    blocks: list[Any], names: Any, rows: int, argument: str, read: Callable[[int, str], Block]
) -> Frame:
    """`blocks` has None for each column that is still to be read."""
    if not (unread := _kernels.unread(blocks)):
        return blocks, (rows, len(blocks)), names, None
    names = names if type(names) is list else names.tolist()
    for j in unread:
        blocks[j] = read(j, f"column {names[j]!r} of {argument}")
    names = [each for name, block in zip(names, blocks) for each in _spread(name, block)]
    return blocks, (rows, len(names)), names, None


def _chunked(arrays: list[Any]) -> Block:
    arrays = [array for array in arrays if len(array)] or arrays[:1]
    return arrays[0] if len(arrays) == 1 else arrays


def _list_width(shortest: int | None, longest: int | None, what: str) -> int:
    if shortest != longest:
        raise ValueError(f"{what} must hold lists of one length, but has {shortest} to {longest}")
    return shortest or 0


def _read_pandas(pandas: Any, values: Any, argument: str) -> Frame | None:
    # pandas stores columns of one type as rows of shared arrays. No public call shows those
    # without copying, and making a Series of each column takes longer than reading it.
    if isinstance(values, pandas.Series):
        held, name = values._values, values.name
        if _kernels.is_readable(held):
            return [held], held.shape, None if name is None else [name], values.index
        return _column(_pandas_column(pandas, held, argument), len(held), name, values.index)
    if not isinstance(values, pandas.DataFrame):
        if not isinstance(values, pandas.Index | pandas.api.extensions.ExtensionArray):
            return None
        blocks, shape, *_ = _read_pandas(pandas, pandas.Series(values), argument)  # type: ignore[misc]
        return blocks, shape, None, None
    names, stores = values.columns, values._mgr.blocks
    whole = len(stores) == 1 and stores[0].mgr_locs.indexer == slice(0, len(names), 1)
    if whole and _kernels.is_readable(held := stores[0].values):
        return [held.T], held.shape[::-1], names, values.index
    labels = names.tolist()
    columns: list[Any] = [None] * len(labels)
    others: dict[int, Any] = {}
    for store in stores:
        held = store.values
        into = columns if _kernels.is_readable(held) else others
        for j, column in zip(store.mgr_locs, held if held.ndim == 2 else [held]):
            into[j] = column
    blocks, shape, spread, _ = _table(
        columns,
        labels,
        len(values),
        argument,
        lambda j, what: _pandas_column(pandas, others[j], what),
    )
    return blocks, shape, names if spread == labels else spread, values.index


def _pandas_column(pandas: Any, column: Any, what: str) -> Block:
    """From the NumPy array or the extension array that holds a column."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        if dtype.kind == "O":
            missing = pandas.isna(column)
            if len(lists := column[~missing]) and isinstance(lists[0], np.ndarray | list):
                return _scattered(readable(lists.tolist(), what), missing)
        return readable(column, what)
    if isinstance(dtype, pandas.ArrowDtype):
        return _arrow_column(sys.modules["pyarrow"], column.__arrow_array__(), what)
    if isinstance(dtype, pandas.SparseDtype):
        raise TypeError(f"{what} is sparse; covary needs dense data: use .sparse.to_dense()")
    if dtype.kind not in "biuf":
        raise refusal(what, "U" if isinstance(dtype, pandas.StringDtype) else dtype.kind, dtype)
    if not (missing := column.isna()).any():
        return column.to_numpy(dtype.numpy_dtype)
    return with_gaps(column.to_numpy(dtype.numpy_dtype, na_value=0), missing)


def _scattered(present: Any, missing: Any) -> Any:
    """The rows that are present, with a row of NaN put in for each that is missing."""
    if not missing.any():
        return present
    rows = np.zeros((len(missing), *present.shape[1:]), present.dtype)
    rows[~missing] = present
    return with_gaps(rows, np.broadcast_to(missing[:, None], rows.shape))


class _PolarsNames:
    """Making a frame's names is a sixth of reading it, and many calls need none."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame

    def tolist(self) -> list[str]:
        return self.frame.columns

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.tolist(),)  # so that Dask sends the names without their frame


def _read_polars(polars: Any, values: Any, argument: str) -> Frame | None:
    if isinstance(values, polars.Series):
        name, (block,) = values.name or None, _view_polars(values, None)
        if type(block) is np.ndarray:
            return [block], block.shape, name and [name], None
        return _column(block or _polars_column(polars, values, argument), len(values), name)
    if isinstance(values, polars.DataFrame):
        return _table(
            _view_polars(values, values.width),
            _PolarsNames(values),
            values.height,
            argument,
            lambda j, what: _polars_column(polars, values.to_series(j), what),
        )
    if isinstance(values, polars.LazyFrame):
        raise TypeError(f"{argument} is a LazyFrame; collect() it, or stream it through Moments")
    return None


def _view_polars(values: Any, columns: int | None) -> list[Block | None]:
    """The public ways to a column take longer than a pass over thousands of its rows, and a
    frame's own Arrow stream joins its chunks. They remain for a release that lacks these names.
    A frame's `to_numpy` uses polars' threads, and so hangs after `fork`."""
    count = 1 if columns is None else columns
    try:
        series = [values._s].__getitem__ if columns is None else values._df.to_series
        return _kernels.view_polars(series, count, _plain_polars_types())
    except AttributeError:
        return [None] * count


def bare(values: Any) -> Any:
    """The array of a polars column of plain numbers, whose name labels no result; anything else
    as it is."""
    if library_of(values) == "polars" and "_s" in vars(values) and not values.null_count():
        (block,) = _view_polars(values, None)
        return block if type(block) is np.ndarray else values
    return values


@cache
def _plain_polars_types() -> frozenset[type]:
    """Those that NumPy has too."""
    polars = sys.modules["polars"]
    names = [f"{kind}{bits}" for kind in ("Int", "UInt", "Float") for bits in (8, 16, 32, 64)]
    return frozenset(getattr(polars, name) for name in ("Boolean", *names) if hasattr(polars, name))


def _polars_column(polars: Any, column: Any, what: str) -> Block:
    dtype = column.dtype
    if type(dtype) in _plain_polars_types():
        chunks = column.get_chunks() if column.n_chunks() > 1 else [column]
        return _chunked(list(map(_polars_chunk, chunks)))
    if isinstance(dtype, polars.List):
        lengths = column.list.len()
        width = _list_width(lengths.min(), lengths.max(), what)
        return _polars_column(polars, column.list.to_array(width), what)
    if isinstance(dtype, polars.Array):
        return _chunked([_polars_lists(polars, chunk, what) for chunk in column.get_chunks()])
    if dtype.is_integer():  # of 128 bits
        narrow = column.cast(polars.Int64, strict=False)
        if narrow.null_count() == column.null_count():
            return _polars_column(polars, narrow, what)
        return readable(column.to_list(), what)
    if dtype.is_numeric() or dtype == polars.Null:
        return _polars_column(polars, column.cast(polars.Float64), what)
    raise refusal(
        what, "M" if dtype.is_temporal() else "U" if dtype == polars.String else "O", dtype
    )


def _polars_chunk(chunk: Any) -> Any:
    if not chunk.null_count() or chunk.dtype.is_float():
        return chunk.to_numpy()
    return with_gaps(chunk.fill_null(strategy="zero").to_numpy(), chunk.is_null().to_numpy())


def _polars_lists(polars: Any, chunk: Any, what: str) -> Any:
    present = chunk.drop_nulls()
    if not len(present):
        return np.full((len(chunk), math.prod(chunk.dtype.shape)), np.nan, np.float32)
    flat = _polars_column(polars, present.reshape((-1,)), what)
    return _scattered(flat.reshape(len(present), -1), chunk.is_null().to_numpy())


def _read_arrow(arrow: Any, values: Any, argument: str) -> Frame | None:
    if isinstance(values, arrow.Array | arrow.ChunkedArray):
        return _column(_arrow_column(arrow, values, argument), len(values), None)
    if not isinstance(values, arrow.Table | arrow.RecordBatch):
        return None
    names = values.schema.names
    return _table(
        _borrow(values, len(names)) if names else [],
        names,
        values.num_rows,
        argument,
        lambda j, what: _arrow_column(arrow, values.column(j), what),
    )


def _arrow_column(arrow: Any, column: Any, what: str) -> Block:
    if not isinstance(column, arrow.ChunkedArray):
        column = arrow.chunked_array([column])
    if (block := _borrow(column)[0]) is not None:
        return block
    if isinstance(column.type, arrow.ListType | arrow.LargeListType):
        column = _fixed_size(arrow, column, what)  # one width for all the chunks
    chunks = column.chunks or [arrow.array([], column.type)]
    return _chunked([_arrow_chunk(arrow, chunk, what) for chunk in chunks])


def _arrow_chunk(arrow: Any, chunk: Any, what: str) -> Any:
    kind, types = chunk.type, arrow.types
    if types.is_floating(kind):
        return readable(chunk.to_numpy(zero_copy_only=False), what)
    if types.is_integer(kind) or types.is_boolean(kind):
        filled = chunk.fill_null(arrow.scalar(0).cast(kind)) if chunk.null_count else chunk
        array = readable(filled.to_numpy(zero_copy_only=False), what)
        return with_gaps(array, _nulls(chunk)) if chunk.null_count else array
    if types.is_fixed_size_list(kind):
        flat = _arrow_chunk(arrow, chunk.flatten(), what)  # which leaves out null lists
        width = kind.list_size * math.prod(flat.shape[1:])
        rows = flat.reshape(len(chunk) - chunk.null_count, width)
        return _scattered(rows, _nulls(chunk)) if chunk.null_count else rows
    if types.is_list(kind) or types.is_large_list(kind):
        return _arrow_chunk(arrow, _fixed_size(arrow, chunk, what), what)
    if isinstance(kind, arrow.FixedShapeTensorType):
        return _arrow_chunk(arrow, chunk.storage, what)
    if types.is_decimal(kind) or types.is_null(kind):
        return _arrow_chunk(arrow, chunk.cast(arrow.float64()), what)
    code = "M" if types.is_temporal(kind) else "U" if "string" in str(kind) else "O"
    raise refusal(what, code, kind)


def _nulls(chunk: Any) -> Any:
    return chunk.is_null().to_numpy(zero_copy_only=False)


def _fixed_size(arrow: Any, lists: Any, what: str) -> Any:
    from pyarrow import compute

    extremes = compute.min_max(compute.list_value_length(lists)).as_py()
    width = _list_width(extremes["min"], extremes["max"], what)
    return lists.cast(arrow.list_(lists.type.value_type, width))


_READERS: dict[str, Callable[[Any, Any, str], Frame | None]] = {
    "pandas": _read_pandas,
    "polars": _read_polars,
    "pyarrow": _read_arrow,
}
