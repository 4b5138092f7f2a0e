"""Group keys of any kind, as a number per row and the sorted distinct keys."""

import sys
from importlib import import_module
from typing import Any

import numpy as np

from . import _frames, _kernels
from ._convert import is_lazy
from ._types import Values

# Codes, which are int32 and -1 where the key is missing; each key column's value in each group;
# those columns' names; and pandas' row labels.
type Keys = tuple[Any, list[Any], list[Any], Any]

_INT64 = np.dtype(np.int64)


def read_keys(keys: Values) -> Keys:
    if type(keys) is np.ndarray and keys.ndim == 1 and keys.dtype.kind != "V":
        codes, distinct = _encode_array(keys)
        return codes, [distinct], [None], None
    columns, names = _key_columns(keys)
    if not columns:
        raise ValueError("keys has no columns")
    indexes = [c.index for c in columns if _frames.library_of(c) == "pandas" and hasattr(c, "iloc")]
    if not all(index.equals(indexes[0]) for index in indexes[1:]):
        raise ValueError("the key columns have different indexes; align them")
    codes, distinct = _encode(columns[0])
    if not len(codes):
        raise ValueError("keys is empty")
    levels = [distinct]
    for column in columns[1:]:
        more, distinct = _encode(column)
        if len(more) != len(codes):
            raise ValueError(f"the key columns have {len(codes)} and {len(more)} rows")
        pairs = np.where((codes < 0) | (more < 0), -1, codes * np.int64(len(distinct)) + more)
        codes, found = _encode_array(pairs, pairs < 0)
        levels = [
            *(level[found // len(distinct)] for level in levels),
            distinct[found % len(distinct)],
        ]
    return codes, levels, names, indexes[0] if indexes else None


def _key_columns(keys: Values) -> tuple[list[Any], list[Any]]:
    library, kind = _frames.library_of(keys), type(keys).__name__
    if kind == "LazyFrame":
        raise TypeError("keys is a LazyFrame; collect() it")
    if isinstance(keys, str) or not (hasattr(keys, "__len__") or is_lazy(keys)):
        raise TypeError(f"keys must be the columns themselves, such as table['shop'], not {keys!r}")
    if library == "pandas" and kind == "MultiIndex":
        return [keys.get_level_values(j) for j in range(keys.nlevels)], list(keys.names)
    if isinstance(keys, dict) or (library == "pandas" and keys.ndim == 2):
        return [column for _, column in keys.items()], list(keys)
    if library and hasattr(keys, "columns"):
        names = list(keys.column_names if library == "pyarrow" else keys.columns)
        return [keys[name] for name in names], names
    if isinstance(keys, np.ndarray) and keys.dtype.names:
        return [keys[name] for name in keys.dtype.names], list(keys.dtype.names)
    several = isinstance(keys, list | tuple) and keys and hasattr(keys[0], "__len__")
    if several and not isinstance(keys[0], str | bytes):
        if isinstance(keys[0], tuple) and len(keys) > len(keys[0]):
            raise TypeError("keys holds a tuple per row; pass its columns, as in list(zip(*keys))")
        columns = list(keys)
    else:
        columns = list(keys.T) if isinstance(keys, np.ndarray) and keys.ndim == 2 else [keys]
    names = [getattr(column, "name", None) for column in columns]
    return columns, [None if name == "" else name for name in names]


def _encode(column: Any) -> tuple[Any, Any]:
    if is_lazy(column):
        raise TypeError("keys is a Dask collection; groups need their rows in memory")
    if (library := _frames.library_of(column)) in _ENCODERS:
        return _ENCODERS[library](column, sys.modules[library])
    if isinstance(column, np.ma.MaskedArray):
        return _encode_array(column.data, np.ma.getmaskarray(column))
    array = np.asarray(column)
    # NumPy turns 1 and NaN beside text into text, and rounds large integers beside a NaN.
    if not hasattr(column, "dtype") and (
        array.dtype.kind in "SU" or (array.dtype.kind == "f" and (abs(array) >= 2**53).any())
    ):
        array = np.array(column, object)
    return _encode_array(array)


def _encode_pandas(column: Any, pandas: Any) -> tuple[Any, Any]:
    if isinstance(column.dtype, pandas.ArrowDtype):
        arrow = sys.modules["pyarrow"]
        return _encode_arrow(arrow.array(column), arrow)
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return _encode_array(column.to_numpy())
    codes, distinct = pandas.factorize(column)
    keys = np.asarray(distinct)
    # pandas sorts its own text far faster than NumPy, and knows the order of categories.
    has_order = getattr(column.dtype, "ordered", column.dtype != object)
    return _in_order(codes, keys, np.asarray(distinct.argsort()) if has_order else None)


def _encode_polars(column: Any, polars: Any) -> tuple[Any, Any]:
    dtype = column.dtype
    if dtype.is_nested():
        raise TypeError(f"keys must be numbers, text or dates, not {dtype}")
    if dtype in (polars.String, polars.Categorical):
        text = column.cast(polars.String)
        column = text.cast(polars.Enum(text.drop_nulls().unique().sort()))
    if column.dtype == polars.Enum:
        codes, found = _encode(column.to_physical())
        return codes, column.dtype.categories.to_numpy()[found.astype(np.intp)]
    if getattr(dtype, "time_zone", None) or str(dtype).endswith("Int128"):  # NumPy has neither
        codes = column.rank("dense").cast(polars.Int32).fill_null(0).to_numpy() - 1
        return codes, np.array(column.drop_nulls().unique().sort().to_list(), object)
    if column.has_nulls() and column.null_count() < len(column):
        filled = column.fill_null(column.drop_nulls()[0])
        return _encode_array(filled.to_numpy(), column.is_null().to_numpy())
    return _encode_array(column.to_numpy())


def _encode_arrow(column: Any, arrow: Any) -> tuple[Any, Any]:
    column = arrow.chunked_array(column if hasattr(column, "chunks") else [column])
    if getattr(column.type, "ordered", False):
        joined = column.combine_chunks()
        codes, found = _encode(joined.indices)
        return codes, joined.dictionary.to_numpy(zero_copy_only=False)[found.astype(np.intp)]
    if arrow.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if arrow.types.is_nested(column.type):
        raise TypeError(f"keys must be numbers, text or dates, not {column.type}")
    encoded = column.dictionary_encode().combine_chunks()
    codes, dictionary = encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary
    keys = dictionary.to_numpy(zero_copy_only=False)
    if getattr(column.type, "tz", None):
        keys = np.array(dictionary.to_pylist(), object)
    if column.type in (arrow.string(), arrow.large_string()) or not len(keys):
        order = import_module("pyarrow.compute").sort_indices(dictionary)
        return _in_order(codes, keys, order.to_numpy())
    ranks, distinct = _encode_array(keys)
    return _renumbered(codes, ranks), distinct


_ENCODERS = {"pandas": _encode_pandas, "polars": _encode_polars, "pyarrow": _encode_arrow}


def _encode_array(keys: Any, missing: Any = None) -> tuple[Any, Any]:
    if keys.ndim != 1 or not 0 < len(keys) < 2**31:
        raise ValueError(f"keys must be a column of 1 to 2**31 - 1 rows, not shape {keys.shape}")
    if missing is None and keys.dtype == _INT64 and keys.flags.carray:
        return _kernels.number_integers(keys) or _encode_by_hash(keys)
    kind = keys.dtype.kind
    if kind in "fmM":
        missing = np.isnan(keys) if missing is None else missing | np.isnan(keys)
    if missing is not None and missing.any():
        codes = np.full(len(keys), -1, np.int32)
        if missing.all():
            return codes, keys[:0]
        codes[~missing], distinct = _encode_array(keys[~missing])
        return codes, distinct
    if kind in "OT" or (kind == "f" and keys.itemsize > 8):
        return _encode_objects(keys.tolist())
    if kind not in "biufmMSU":
        raise TypeError(f"keys must be numbers, text or dates, not {keys.dtype}")
    if not (keys.dtype.isnative and (flags := keys.flags).c_contiguous and flags.aligned):
        keys = keys.astype(keys.dtype.newbyteorder("="))
    if kind in "bimM" or (kind == "u" and keys.itemsize < 8):
        numbers = keys.view(np.int64) if kind in "mM" else keys
        if kind == "u" or keys.itemsize < 4:
            numbers = keys.astype(np.int64 if keys.itemsize == 4 else np.int32)
        if dense := _kernels.number_integers(numbers):
            return dense[0], dense[1].astype(keys.dtype, copy=False)
    return _encode_by_hash(keys)


def _renumbered(codes: Any, numbers: Any) -> Any:
    codes = codes.astype(np.int32)
    _kernels.renumber(codes, numbers)
    return codes


def _encode_by_hash(keys: Any) -> tuple[Any, Any]:
    kind, size = keys.dtype.kind, -(-keys.itemsize // 8) * 8 or 8
    if kind in "SU":
        words = np.asarray(keys, f"{kind}{size // 4 if kind == 'U' else size}")
    else:
        words = np.add(keys, 0.0, dtype=np.float64) if kind == "f" else keys  # -0.0 is 0.0
        words = words.astype(np.int64) if words.itemsize < 8 else words
    codes, first_rows = _kernels.number_keys(words.view(np.uint64).reshape(len(keys), -1))
    return _in_order(codes, keys[first_rows])


def _encode_objects(keys: list[Any]) -> tuple[Any, Any]:
    nothing = getattr(sys.modules.get("pandas"), "NA", None)
    numbers = dict.fromkeys(keys, -1)
    distinct = [key for key in numbers if key is not None and key is not nothing and key == key]
    numbers.update(zip(distinct, range(len(distinct))))
    codes = np.fromiter(map(numbers.__getitem__, keys), np.int32, len(keys))
    return _in_order(codes, np.fromiter(distinct, object, len(distinct)))


def _in_order(codes: Any, distinct: Any, order: Any = None) -> tuple[Any, Any]:
    """Renumber the groups so that their keys are sorted."""
    try:
        order = np.argsort(distinct) if order is None else order
    except TypeError as error:
        raise TypeError(f"keys must be of one kind that can be sorted: {error}") from None
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return _renumbered(codes, ranks), distinct[order]


def key_index(levels: list[Any], names: list[Any]) -> Any:
    """The groups as a pandas index."""
    import pandas

    levels = [level.astype("f") if level.dtype.char == "e" else level for level in levels]
    if len(levels) == 1:
        return pandas.Index(levels[0], name=names[0])
    return pandas.MultiIndex.from_arrays(levels, names=names)
