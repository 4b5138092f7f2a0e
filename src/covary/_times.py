"""Times and spans of time, as numbers in one unit."""

import datetime
import re
import sys
from fractions import Fraction
from typing import Any

import numpy as np

from . import _frames
from ._arguments import check_number
from ._convert import is_lazy
from ._input import Data, as_data
from ._types import Values

DURATIONS = (str, datetime.timedelta, np.timedelta64)

_NANOSECONDS = {"W": 604_800 * 10**9, "D": 86_400 * 10**9, "h": 3600 * 10**9, "m": 60 * 10**9}
_NANOSECONDS |= {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# As text, "m" would be too easily meant as months.
_UNITS = {unit: unit for unit in _NANOSECONDS if unit != "m"} | {"w": "W", "d": "D", "min": "m"}


def read_times(times: Values, span: Any, argument: str) -> tuple[Data, Any]:
    """Sorted int64 or float64 times, and the span in their unit."""
    index = (
        times.index if _frames.library_of(times) == "pandas" and hasattr(times, "iloc") else None
    )
    array = _as_array(times)
    if array.ndim != 1:
        raise ValueError(f"times must have one entry per row, not shape {array.shape}")
    if (array.dtype.kind in "mM") != isinstance(span, DURATIONS):
        raise TypeError(
            f'{argument} must be a duration such as "30D" for dates, and a number for numeric '
            f"times; it is {span!r} and times has type {array.dtype}"
        )
    unknown = np.isnat(array) if array.dtype.kind in "mM" else ~np.isfinite(array)
    if unknown.any():
        raise ValueError(f"times has a missing or infinite value at row {unknown.argmax()}")
    if (falls := array[1:] < array[:-1]).any():
        raise ValueError(f"times must be sorted, but row {falls.argmax() + 1} is before the last")
    if array.dtype.kind in "mM":
        if np.datetime_data(array.dtype)[0] in "YM":
            array = array.astype(f"{array.dtype.kind}8[D]")
        if np.datetime_data(array.dtype)[0] not in _NANOSECONDS:
            raise TypeError(f"times must be in nanoseconds or a longer unit, not {array.dtype}")
        if (length := _nanoseconds(span, argument)) <= 0:
            raise ValueError(f"{argument} must be positive, not {span!r}")
        array, span = array.astype(np.int64, copy=False), length / _tick(array.dtype)
    else:
        check_number(argument, span, positive=True)
    if array.dtype == np.uint64:
        array = (array ^ np.uint64(2**63)).view(np.int64)  # less 2**63
    array = np.ascontiguousarray(array, np.float64 if array.dtype.kind == "f" else np.int64)
    return Data("times", [array], array.shape, None, index), span


def _as_array(times: Values) -> Any:
    if is_lazy(times):
        raise TypeError("times is a Dask collection; windows need their rows in memory")
    if isinstance(times, str):
        raise TypeError(f"times must be the column itself, such as table['date'], not {times!r}")
    dtype = getattr(times, "dtype", None)
    if getattr(dtype, "tz", None) is not None:
        return np.asarray(sys.modules["pandas"].DatetimeIndex(times).tz_convert(None))
    if hasattr(dtype, "freq"):  # periods count from their start
        return np.asarray(sys.modules["pandas"].PeriodIndex(times).to_timestamp())
    array = np.asarray(times)
    if array.dtype == object and array.ndim == 1:
        first = next((time for time in array if time is not None), None)
        if isinstance(first, datetime.date | datetime.timedelta):
            kind = "M8" if isinstance(first, datetime.date) else "m8"
            return np.array([_for_numpy(time) for time in array], kind)
    if array.dtype.kind not in "mM":
        return as_data(times, "times").array().real
    return times.filled(np.array("NaT", array.dtype)) if np.ma.is_masked(times) else array


def _for_numpy(time: Any) -> Any:
    """A date in UTC or a duration, with pandas' nanoseconds."""
    if time is None or time != time:
        return None
    if hasattr(time, "to_numpy"):
        return time.to_numpy()
    if getattr(time, "tzinfo", None) is None:
        return time
    return time.astimezone(datetime.UTC).replace(tzinfo=None)


def _nanoseconds(span: Any, argument: str) -> Fraction:
    """Exactly: NumPy wraps around when it brings long and short units together."""
    if isinstance(span, str):
        parts = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-zA-Z]+)\s*", span)
        if not parts or parts[2] not in _UNITS:
            raise ValueError(
                f"{argument}={span!r} is not a number followed by one of W, D, h, min, s, ms, "
                "us or ns; pass a timedelta"
            )
        return Fraction(parts[1]) * _NANOSECONDS[_UNITS[parts[2]]]
    if isinstance(span := _for_numpy(span), datetime.timedelta):
        return Fraction(span // datetime.timedelta.resolution * 1000)
    if span is None or np.datetime_data(span.dtype)[0] not in _NANOSECONDS:
        raise ValueError(f"{argument} has no fixed length, like months and years; give it in days")
    return int(span.astype(np.int64)) * _tick(span.dtype)


def _tick(dtype: Any) -> Fraction:
    unit, count = np.datetime_data(dtype)
    return Fraction(_NANOSECONDS[unit] * count)
