"""Whole rows of X and y with their weights: what matrices and models are computed from."""

from typing import Any

import numpy as np

from . import _kernels
from ._arguments import check_choice
from ._gaps import NAN_POLICIES, complete_rows, refuse_nonfinite
from ._input import Data, as_matrix, as_weights, check_same_rows
from ._series import summarise
from ._types import Floats, Values


class Rows:
    """The table [X y]. `unit` is what the weights have been divided by."""

    __slots__ = ("X", "nan_policy", "omit", "table", "unit", "weight_table", "weights", "y")

    def __init__(
        self,
        X: Data,
        y: Data | None,
        weights: Any,
        nan_policy: str,
        unit: float = 1.0,
        table: Any = None,
    ) -> None:
        self.X, self.y, self.weights, self.unit = X, y, weights, unit
        self.nan_policy, self.omit = nan_policy, nan_policy == "omit"
        self.table = table or _kernels.Table(X.blocks if y is None else X.blocks + y.blocks)
        self.weight_table = None if weights is None else _kernels.Table([weights])

    @classmethod
    def read(
        cls,
        X: Values,
        y: Values = None,
        weights: Values = None,
        nan_policy: str = "raise",
        *,
        argument: str = "X",
        allow_empty: bool = False,
    ) -> Rows:
        if nan_policy not in NAN_POLICIES:
            check_choice("nan_policy", nan_policy, NAN_POLICIES)
        data = as_matrix(X, argument, allow_empty=allow_empty)
        targets = None if y is None else as_matrix(y, "y", allow_empty=allow_empty)
        if targets is not None:
            check_same_rows(data, targets)
        if weights is None:
            return cls(data, targets, None, nan_policy)
        checked, unit = as_weights(weights)
        if len(checked.shape) != 1:
            raise ValueError(f"weights must have one entry per row, not shape {checked.shape}")
        check_same_rows(data, checked)
        if targets is not None:
            check_same_rows(targets, checked)
        return cls(data, targets, checked.blocks[0], nan_policy, unit)

    def with_columns(self, X: Data, y: Data | None = None) -> Rows:
        return Rows(X, y, self.weights, self.nan_policy, self.unit)

    def without_gaps(self) -> Rows:
        """The same rows, with no weight on those that "omit" leaves out."""
        if not self.omit:
            return self
        complete = complete_rows(self.table)
        weights = self.weights
        if not complete.all():
            weights = complete if weights is None else weights * complete
        return Rows(self.X, self.y, weights, "raise", self.unit, self.table)

    def present(self) -> int:
        """How many rows have weight, whether or not they have gaps."""
        return self.table.rows if self.weights is None else int(np.count_nonzero(self.weights))

    def refuse_nonfinite(self) -> None:
        """Raise for the first infinity, or for the first NaN unless the policy allows it."""
        rows = self.without_gaps()
        for data in filter(None, (self.X, self.y)):
            refuse_nonfinite(data, rows.weights, nan=self.nan_policy == "raise", infinity=True)

    def has_weight(self) -> bool:
        return self.weights is None or bool(self.weights[0] or self.weights.any())

    def rounding(self) -> Floats:
        return self.table.rounding()

    def column_summaries(
        self, only: range | None = None, statistic: str = "summary", ddof: float = 1
    ) -> Floats:
        """The summary of each column alone, or a statistic of it."""
        table, weights = self.table, None
        if self.weights is not None:
            weights = _kernels.Table([self.weights], table.columns)
        return summarise(table, None, weights, self.omit, statistic, ddof, only)

    def centred(
        self, shift: Floats, factors: Floats, columns: range | None = None, order: Any = "F"
    ) -> Floats:
        """A copy of the rows that have weight: centred, and times the weight's root."""
        table = self.table
        copy = np.empty((table.rows, len(columns) if columns else table.columns), order=order)
        _kernels.center_rows(table, shift, factors, copy, 0, columns[0] if columns else 0)
        if self.weights is None:
            return copy
        kept, roots = self.heaviest_first()
        copy = copy[kept]
        return np.multiply(copy, roots[:, None], out=copy)

    def heaviest_first(self) -> tuple[Any, Floats]:
        """The rows that have weight, and its root, in the order that keeps QR stable. Any order
        does so if the weights are of one size."""
        if self.weight_table is None:
            return slice(None), np.ones(self.table.rows)
        least, most = _kernels.extremes(self.weight_table)
        kept: Any = slice(None)
        if not most < 16 * least:
            kept = np.argsort(self.weights, kind="stable")[
                : -np.count_nonzero(self.weights) - 1 : -1
            ]
        return kept, np.sqrt(self.weights[kept], dtype=np.float64)
