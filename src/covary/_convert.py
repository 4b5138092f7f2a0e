"""One array of any kind, in a type that the kernels read, or the reason why it has none."""

import sys
from typing import Any

import numpy as np

# An array, or a list of arrays that follow one another down the rows.
Block = Any

READABLE = frozenset(np.dtype(code) for code in "dfe?bhilqBHILQ")

_DATES = (
    "{0} holds dates or durations, which have no unit as numbers; convert them to days, as in "
    "(t - t.min()) / np.timedelta64(1, 'D')"
)


def chunks_of(block: Block) -> list[Any]:
    return block if type(block) is list else [block]


def is_lazy(values: Any) -> bool:
    """Whether this is a Dask collection, or wraps one as xarray can."""
    return hasattr(type(values), "__dask_graph__") and (
        "dask" in sys.modules and sys.modules["dask"].is_dask_collection(values)
    )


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
    """64-bit integers as their float64 and its rounding error, in a complex array."""
    low = integers & 0x7FF
    split = integers.astype(np.complex128)
    split.imag = ((integers - low).astype(np.float64) - split.real) + low
    return split


def readable(values: Any, what: str, *, exact: bool = False) -> Any:
    """`values` as an array: in place if the kernels can read that. With `exact`, which is for
    arrays from this function, it has a type that others can join without rounding."""
    if exact:
        wide = values.dtype.kind in "iu" and np.any(np.abs(values.astype(np.float64)) >= 2**53)
        return _split(values) if wide else values
    if is_lazy(values[0] if isinstance(values, list | tuple) and values else values):
        raise TypeError(
            f"{what} holds a Dask collection, which would have to be read into memory here; "
            "compute() it first if it fits"
        )
    masked = sys.modules.get("numpy.ma")
    if masked and isinstance(values, masked.MaskedArray):
        array = readable(values.data, what)
        return with_gaps(array, masked.getmaskarray(values)) if values.mask.any() else array
    if masked and isinstance(values, list | tuple) and any(map(masked.isMaskedArray, values[:1])):
        return readable(masked.stack(values), what)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{what} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind == "O":
        return _from_objects(array, what)
    if array.dtype.kind not in "biuf":
        raise refusal(what, array.dtype.kind, array.dtype)
    native = array.dtype.newbyteorder("=")
    return np.require(array, native if native in READABLE else np.float64, "A")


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
    missing = np.array([type(item) in gaps for item in items], bool).reshape(array.shape)
    values = np.array([0 if type(item) in gaps else item for item in items]).reshape(array.shape)
    return with_gaps(values if values.dtype in READABLE else values.astype(np.float64), missing)
