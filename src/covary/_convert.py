"""One array of any kind, in a type that the kernels read, or the reason why it has none."""

import sys
from functools import cache
from typing import Any

import numpy as np

from . import _kernels

# A chunk, or a list of chunks that follow one another down the rows. A chunk is an array, or a
# `WithNulls` column, which only a `Table` reads as it is.
type Block = Any

_DATES = (
    "{0} holds dates or durations, which have no unit as numbers; convert them to days, as in "
    "(t - t.min()) / np.timedelta64(1, 'D')"
)


def held_chunks(block: Block) -> list[Any]:
    return block if type(block) is list else [block]


def chunks_of(block: Block) -> list[Any]:
    """As arrays. That copies a borrowed chunk if it has nulls."""
    return [chunk if type(chunk) is np.ndarray else chunk.array() for chunk in held_chunks(block)]


def is_lazy(values: Any) -> bool:
    """Whether this is a Dask collection, or wraps one as xarray can."""
    return _may_be_lazy(values.__class__) and (
        "dask" in sys.modules and sys.modules["dask"].is_dask_collection(values)
    )


@cache
def _may_be_lazy(held: type) -> bool:
    return hasattr(held, "__dask_graph__")  # which is slow to fail


def refusal(what: str, kind: str, dtype: Any) -> TypeError:
    """The error for values that are not real numbers, given a NumPy kind code."""
    if kind in "Mm":
        return TypeError(_DATES.format(what))
    held = "complex numbers" if kind == "c" else "text" if kind in "SUT" else "values"
    return TypeError(f"{what} must hold real numbers, but holds {held} of type {dtype}")


def with_gaps(values: Any, missing: Any) -> Any:
    """A copy with NaN where values are missing."""
    filled = values.astype(values.dtype if values.dtype.kind in "fc" else np.float64)
    if values.dtype.kind in "iu" and np.any((np.abs(filled) >= 2**53) & ~missing):
        filled = _split(values)
    filled[missing] = np.nan
    return filled


def _split(integers: Any) -> Any:
    """64-bit integers in a type that can hold a NaN and rounds none of them."""
    low = integers & 0x7FF
    rounded = integers.astype(np.float64)
    return _with_errors(rounded, ((integers - low).astype(np.float64) - rounded) + low)


def _with_errors(rounded: Any, errors: Any) -> Any:
    """float64 values; if rounding changed any, a complex array of each and its error."""
    if not np.any(errors):
        return rounded
    split = rounded.astype(np.complex128)
    split.imag = np.reshape(errors, rounded.shape)
    return split


def _may_have_rounded(array: Any) -> bool:
    """NumPy makes floats of a list's integers if one is past int64, or if a NaN is among them."""
    return bool(np.count_nonzero(np.abs(array) >= 2**53))


def joinable(array: Any) -> Any:
    """A readable array in a type that NumPy can combine with floats and round nothing."""
    wide = array.dtype.kind in "iu" and _may_have_rounded(array.astype(np.float64))
    return _split(array) if wide else array


def alike(arrays: list[Any]) -> list[Any]:
    """Arrays that NumPy can join and round nothing."""
    return arrays if len({array.dtype for array in arrays}) == 1 else list(map(joinable, arrays))


def joined(block: Block) -> Any:
    if type(block) is np.ndarray:
        return block
    chunks = chunks_of(block)
    return chunks[0] if len(chunks) == 1 else np.concatenate(alike(chunks))


def readable(values: Any, what: str) -> Any:
    """`values` as an array: in place if the kernels can read that."""
    if _kernels.is_readable(values):
        return values
    if is_lazy(values[0] if isinstance(values, list | tuple) and values else values):
        raise TypeError(
            f"{what} holds a Dask collection, which would have to be read into memory here; "
            "compute() it first if it fits"
        )
    masked = sys.modules.get("numpy.ma")
    if masked and isinstance(values, masked.MaskedArray):
        array = readable(values.data, what)
        return with_gaps(array, masked.getmaskarray(values)) if values.mask.any() else array
    kinds = set(map(type, values)) if isinstance(values, list | tuple) else ()
    if masked and any(issubclass(kind, masked.MaskedArray) for kind in kinds):
        return readable(masked.stack(values), what)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{what} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind == "O":
        return _from_objects(array, what)
    if array.dtype.kind == "f" and array.dtype.itemsize > 8:
        rounded = array.astype(np.float64)
        errors = np.subtract(array, rounded, np.zeros_like(array), where=np.isfinite(rounded))
        return _with_errors(rounded, errors)
    if isinstance(values, list | tuple) and array.dtype == np.float64 and _may_have_rounded(array):
        return _from_objects(np.array(values, object), what)
    if array.dtype.kind not in "biuf":
        raise refusal(what, array.dtype.kind, array.dtype)
    native = np.require(array, array.dtype.newbyteorder("="), "A")
    return native if _kernels.is_readable(native) else native.astype(np.float64)


def _from_objects(array: Any, what: str) -> Any:
    import datetime
    import decimal
    import numbers

    items = array.ravel().tolist()
    kinds = set(map(type, items))
    gaps = {type(None), type(getattr(sys.modules.get("pandas"), "NA", None))}
    for kind in kinds - gaps:
        if issubclass(kind, datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64):
            raise refusal(what, "M", kind)
        if not issubclass(kind, numbers.Real | decimal.Decimal | np.bool_):
            code = "U" if issubclass(kind, str | bytes) else "c" if kind is complex else "O"
            raise refusal(what, code, kind.__name__)
    rounded = np.array([np.nan if type(item) in gaps else item for item in items], np.float64)
    errors = np.zeros(len(items))
    for i in np.flatnonzero(np.abs(rounded) >= 2**53).tolist():
        if isinstance(items[i], numbers.Integral):
            errors[i] = int(items[i]) - int(rounded[i])
        if errors[i] and abs(rounded[i]) > 2**64:
            raise ValueError(
                f"{what} holds {items[i]}, which does not fit in 64 bits; subtract a common "
                "origin, or convert to float"
            )
    return _with_errors(rounded.reshape(array.shape), errors)
