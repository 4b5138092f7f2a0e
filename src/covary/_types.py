"""Names for annotations, and the base of every result."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Literal

import numpy as np

type Floats = np.typing.NDArray[np.float64]
type Values = Any  # arrays, lists, and pandas, polars, PyArrow or Dask tables and columns
type NanPolicy = Literal["propagate", "omit", "raise"]


def quietly[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """An answer beyond float64's range is infinite or NaN, and needs no warning from NumPy."""

    @wraps(function)
    def quiet(*args: P.args, **kwargs: P.kwargs) -> T:
        with np.errstate(over="ignore", invalid="ignore"):
            return function(*args, **kwargs)

    return quiet


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A read-only record. Its arrays are read-only too."""

    def __post_init__(self) -> None:
        for value in self.__dict__.values():
            if type(value) is np.ndarray:
                # By keyword, `write` takes three times as long.
                value.setflags(False)  # type: ignore[call-arg]

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()

    def _describe(self, *fields: str) -> str:
        with np.printoptions(precision=6, threshold=12, linewidth=10**6):
            shown = (f"{name}={_brief(getattr(self, name))}" for name in fields)
            return f"{type(self).__name__}({', '.join(shown)})"


def read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value.setflags(write=False)
    return value


def _brief(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value).replace("\n", "")
