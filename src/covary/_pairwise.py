"""Covariance and correlation matrices in which each pair of columns keeps its own rows."""

from typing import Any

import numpy as np

from . import _kernels
from ._comoments import sum_products
from ._rows import Rows
from ._series import COUNT, X_MEAN, evaluate, summarise
from ._tables import check_memory
from ._types import Floats


def pairwise_matrix(rows: Rows, statistic: str, ddof: float) -> Floats | None:
    """One tiled pass gives each pair's sums. The few that lost digits are redone as series.

    Return None if no value is missing, since the plain matrix is then the same and faster.
    """
    p = rows.table.columns
    check_memory(3 * p, 3 * p, "the pairwise sums")
    summaries = rows.column_summaries()
    if summaries[COUNT].min() == rows.table.rows:
        return None
    shift = summaries[X_MEAN]
    shift[1:, ~np.isfinite(shift[1])] = 0
    keep_gaps = Rows(rows.X, None, rows.weights, "propagate")
    products = sum_products(keep_gaps, shift, pairwise=True)
    counts = squared = None
    if rows.weights is not None:
        counts, squared = (sum_products(keep_gaps, shift, pairwise=True, power=k) for k in (0, 2))
    matrix, doubtful = _kernels.pairwise_statistic(products, counts, squared, statistic, ddof)
    for i in np.flatnonzero(doubtful.any(axis=1)).tolist():
        others = np.flatnonzero(doubtful[i])
        matrix[i, others] = matrix[others, i] = _as_series(rows, i, others, statistic, ddof)
    varies = evaluate(summaries, "std")[0] > 0
    if statistic == "corr":
        np.fill_diagonal(matrix, np.where(varies & np.isfinite(matrix.diagonal()), 1, np.nan))
    return matrix


def _as_series(rows: Rows, column: int, others: Any, statistic: str, ddof: float) -> Floats:
    pairs = rows.X.take([column] * len(others) + others.tolist())
    x, y = pairs.blocks[: len(others)], pairs.blocks[len(others) :]
    weights = None if rows.weights is None else _kernels.Table([rows.weights], False, len(others))
    return summarise(_kernels.Table(x), _kernels.Table(y), weights, True, statistic, ddof)[0]
