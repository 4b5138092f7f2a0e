"""Times and spans of time, as numbers in one unit."""

import datetime
import math
import re
import sys
from typing import Any

import numpy as np

from . import _frames
from ._convert import is_lazy
from ._input import Data, as_data, check_number
from ._types import Values

_UNITS = {"w": "W", "d": "D", "h": "h", "min": "m", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}


def read_times(times: Values, span: Any, argument: str) -> tuple[Data, float | int]:
    """Sorted int64 or float64 times, and the span in their unit."""
    index = (
        times.index if _frames.library_of(times) == "pandas" and hasattr(times, "iloc") else None
    )
    array = _as_array(times)
    if array.ndim != 1:
        raise ValueError(f"times must have one entry per row, not shape {array.shape}")
    if (array.dtype.kind in "mM") != isinstance(span, str | datetime.timedelta | np.timedelta64):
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
        tick = np.ones((), array.dtype.str.replace("M8", "m8"))[()]
        span = _in_ticks(_duration(span, argument), tick)
        array = array.astype(np.int64, copy=False)
    check_number(argument, span, positive=True)
    if array.dtype == np.uint64:
        array = (array - array[:1]).view(np.int64)
    array = np.ascontiguousarray(array, np.float64 if array.dtype.kind == "f" else np.int64)
    return Data("times", [array], array.shape, None, index), span


def _as_array(times: Values) -> Any:
    if is_lazy(times):
        raise TypeError("times is a Dask collection; windows need their rows in memory")
    if getattr(getattr(times, "dtype", None), "tz", None) is not None:
        return np.asarray(sys.modules["pandas"].DatetimeIndex(times).tz_convert(None))
    array = np.asarray(times)
    if array.dtype == object and array.size and isinstance(array.flat[0], datetime.date):
        return np.array([_in_utc(time) for time in array], "M8[us]")
    return array if array.dtype.kind in "mM" else as_data(times, "times").array().real


def _in_utc(time: Any) -> Any:
    if getattr(time, "tzinfo", None) is None:
        return time
    return time.astimezone(datetime.UTC).replace(tzinfo=None)


def _duration(span: Any, argument: str) -> Any:
    if not isinstance(span, str):
        return span.to_timedelta64() if hasattr(span, "to_timedelta64") else np.timedelta64(span)
    parts = re.fullmatch(r"\s*(\d+)\s*([a-zA-Z]+)\s*", span)
    if not parts or (unit := {"D": "d", "W": "w"}.get(parts[2], parts[2])) not in _UNITS:
        raise ValueError(
            f"{argument}={span!r} is not a whole number followed by one of W, D, h, min, s, ms, "
            "us or ns; pass a timedelta"
        )
    return np.timedelta64(int(parts[1]), _UNITS[unit])  # type: ignore[call-overload]


def _in_ticks(span: Any, tick: Any) -> float | int:
    """Exactly, where the span is a whole number of ticks."""
    if np.datetime_data(span.dtype)[0] in "YM":
        raise ValueError("months and years have no fixed length; give the span in days")
    ticks = float(span / tick)
    return int(span // tick) if math.isfinite(ticks) and not span % tick else ticks
