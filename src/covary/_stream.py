"""The factor of rows that arrive in batches."""

from typing import Any

from . import _kernels
from ._factor import FINAL_TOLERANCE, Factor, factor, merge
from ._input import Data
from ._rows import Rows


def _capacity(columns: int) -> int:
    """How many rows may wait: enough to repay the factoring, which grows with the cube of the
    columns and has a fixed cost too, and never more than 24 MB."""
    return min(max(128 * columns, 2**13 // columns), 4096, 3 * 2**20 // columns)


class Stream:
    """A factor, and the first `count` rows of a backlog that have yet to join it.

    The rows that a stream stands for never change, so one thread may read it while another
    goes on from it.
    """

    __slots__ = ("_parts",)

    def __init__(self, summary: Factor | None = None, backlog: Any = None, count: int = 0) -> None:
        self._parts = summary, backlog, count

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self.factor(),)

    @property
    def n(self) -> int:
        summary, _, count = self._parts
        return count + (summary.n if summary else 0)

    def factor(self) -> Factor:
        """Of a stream that has rows."""
        summary, backlog, count = self._parts
        if count:
            values = backlog.values[:count]
            weights = None if backlog.weights is None else backlog.weights[:count]
            rows = Rows(Data("X", [values], values.shape), None, weights, "raise")
            waiting = Factor(*factor(rows, FINAL_TOLERANCE)[:-1], backlog.rounding.copy())
            summary = merge(summary, waiting) if summary else waiting
            self._parts = summary, None, 0
        assert summary
        return summary

    def extended(self, rows: Rows) -> Stream:
        """The stream with these rows too: the same one, if none of them counts."""
        summary, backlog, count = self._parts
        table = rows.table
        capacity = backlog.capacity if backlog else _capacity(table.columns)
        if 2 * table.rows <= capacity and rows.unit == 1:
            if count and (count + table.rows > capacity or count != backlog.count):
                summary, count = self.factor(), 0
            if not count:
                backlog = _kernels.Backlog(capacity, table.columns)
            if (longer := backlog.append(count, table, rows.weight_table, rows.omit)) is not None:
                return Stream(summary, backlog, longer) if longer > count else self
        if not (batch := factor(rows, FINAL_TOLERANCE)).n:
            return self
        return Stream(merge(summary, batch) if summary else batch, count and backlog, count)
