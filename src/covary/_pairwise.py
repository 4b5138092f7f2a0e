"""Covariance and correlation matrices in which each pair of columns keeps its own rows."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from . import _kernels
from ._comoments import sum_products
from ._rows import Rows
from ._series import COUNT, X_MEAN, summarise
from ._tables import check_memory
from ._types import Floats


def pairwise_matrix(rows: Rows, statistic: str, ddof: float) -> Floats | None:
    """One tiled pass gives each pair's sums. The few that lost digits are redone as series.

    Return None if the plain matrix is the same and faster.
    """
    n, p = rows.table.rows, rows.table.columns
    # Summing pair by pair takes about this many steps; setting up the tiles takes about 1e5.
    small = n <= 1024 and (n + 24) * p * (p + 8) <= 1e5
    if small and (matrix := _pair_by_pair(rows, statistic, ddof)) is not None:
        return matrix
    if p <= 3:  # a tile would be mostly padding
        matrix, (left, right) = np.empty((p, p)), zip(*combinations_with_replacement(range(p), 2))
        _fill_as_series(matrix, rows, left, right, statistic, ddof)
        return matrix
    check_memory(3 * p, 3 * p, "the pairwise sums")
    summaries = rows.column_summaries()
    if summaries[COUNT].min() == n:
        return None
    if n <= 64 and (matrix := _pair_by_pair(rows, statistic, ddof)) is not None:
        return matrix
    shift = summaries[X_MEAN]
    if not _kernels.all_finite(shift):
        shift[1:, ~np.isfinite(shift[1])] = 0
    keep_gaps = Rows(rows.X, None, rows.weights, "propagate", 1.0, rows.table)
    products = sum_products(keep_gaps, shift, pairwise=True)
    counts = squared = None
    if rows.weights is not None:
        counts, squared = (sum_products(keep_gaps, shift, pairwise=True, power=k) for k in (0, 2))
    matrix, doubts = _kernels.pairwise_statistic(products, counts, squared, statistic, ddof)
    for i, others in doubts.items():
        _fill_as_series(matrix, rows, [i] * len(others), others, statistic, ddof)
    return matrix


def _pair_by_pair(rows: Rows, statistic: str, ddof: float) -> Floats | None:
    """For so few rows that laying out the tiles would be most of the work."""
    return _kernels.small_pairwise(rows.table, statistic, ddof) if rows.weights is None else None


def _fill_as_series(
    matrix: Floats,
    rows: Rows,
    left: Sequence[int],
    right: Sequence[int],
    statistic: str,
    ddof: float,
) -> None:
    blocks, count = rows.X.take([*left, *right]).blocks, len(left)
    x, y = _kernels.Table(blocks[:count]), _kernels.Table(blocks[count:])
    weights = None if rows.weights is None else _kernels.Table([rows.weights], count)
    values = summarise(x, y, weights, True, statistic, ddof)[0].tolist()
    for i, j, value in zip(left, right, values):
        matrix[i, j] = matrix[j, i] = 1 if i == j and statistic == "corr" and value > 0 else value
