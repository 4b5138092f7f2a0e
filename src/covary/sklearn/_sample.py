"""The arguments of `fit` and `predict`, read in place and refused in scikit-learn's words."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._convert import is_lazy
from .._factor import FINAL_TOLERANCE, Factor, factor, merge
from .._frames import library_of
from .._input import Data, as_data, lazy_adapter
from .._rows import Rows
from .._types import Values

_NO_WEIGHT = "sample_weight is zero for every row"


def read_matrix(X: Values, *, allow_empty: bool = False) -> Data:
    """X in two dimensions. Whatever needs converting or refusing is left to `check_array`."""
    if isinstance(X, np.ndarray):
        in_place = X.dtype.kind in "biuf" and X.ndim == 2 and not isinstance(X, np.matrix)
    else:
        in_place = library_of(X) is not None
    if in_place:
        data = as_data(X, "X")
        if len(data.shape) == 2 and data.shape[1] and (data.shape[0] or allow_empty):
            return data
    least = 0 if allow_empty else 1
    array = check_array(X, ensure_all_finite=False, ensure_min_samples=least, input_name="X")
    data = as_data(np.ma.array(array, mask=X.mask) if np.ma.isMaskedArray(X) else array, "X")
    data.names = getattr(X, "columns", None)
    return data


def read_target(y: Values) -> Data:
    """Like scikit-learn, take class labels such as "0" and "1", or categories, as numbers."""
    try:
        return as_data(y, "y")
    except TypeError:
        if np.asarray(y).dtype.kind in "Mm":
            raise
    options = {"ensure_2d": False, "ensure_all_finite": False, "input_name": "y"}
    data = as_data(check_array(y, dtype=np.float64, **options), "y")
    data.index = y.index if library_of(y) == "pandas" else None
    return data


class Sample:
    """The arguments of a fit. Only a `batch` may have no rows, or none with any weight.

    `X` and `y` give the columns' names, types and number. `rows` is None for Dask collections.
    """

    def __init__(
        self, X: Values, y: Values, weights: Values, nan_policy: str = "raise", batch: bool = False
    ) -> None:
        self.nan_policy, self.batch = nan_policy, batch
        self.rows: Rows | None = None
        if isinstance(weights, int | float | np.number):
            weights = np.full(len(X), weights)
        self.arguments = X, y, weights
        if lazy_adapter(X, y, weights):
            self.X = read_matrix(_header(X), allow_empty=True)
            self.y = None if y is None else as_data(_header(y), "y")
        else:
            self.X = read_matrix(X, allow_empty=batch)
            self.y = None if y is None else read_target(y)
            self.rows = Rows.read(self.X, self.y, weights, nan_policy, allow_empty=batch)
            if not (batch or self.rows.has_weight()):
                raise ValueError(_NO_WEIGHT)
        self.flat = self.y is not None and len(self.y.shape) == 1

    def reduce[T](self, function: Callable[[Rows], T | None], combine: Callable[[T, T], T]) -> Any:
        """`function` of each partition, combined in order. It gives None for rows of no weight."""
        if self.rows is None:
            lazy, read = lazy_adapter(*self.arguments), partial(Rows.read, allow_empty=self.batch)
            found = lazy.reduce_rows(function, combine, *self.arguments, self.nan_policy, read=read)
        else:
            found = function(self.rows) if self.rows.table.rows else None
        if found is None and not self.batch:
            raise ValueError("X has no rows" if self.arguments[2] is None else _NO_WEIGHT)
        return found

    def summary(self, tolerance: float = FINAL_TOLERANCE) -> Any:
        """The factor of [X y], or None for an empty batch. A looser `tolerance` is for a fit that
        will be refined against the rows, so it applies only to rows in memory."""
        return self.reduce(partial(_factor_of, tolerance if self.rows else FINAL_TOLERANCE), merge)


def _factor_of(tolerance: float, rows: Rows) -> Factor | None:
    summary = factor(rows, tolerance)
    return summary if summary.n else None


def _header(values: Values) -> Values:
    """An in-memory stand-in with the columns of a Dask collection."""
    if not is_lazy(values):
        return values
    if not hasattr(values, "divisions"):
        known = (
            values if np.isfinite(values.shape[1:]).all() else values.copy().compute_chunk_sizes()
        )
        return np.zeros((1, *known.shape[1:]), values.dtype)
    if object in np.ravel(values.dtypes if values.ndim == 2 else values.dtype):
        return values.head(1, npartitions=-1)  # only the data can tell how wide an embedding is
    return values._meta_nonempty
