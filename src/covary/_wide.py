"""More columns than rows: work on the n × n side, reading a block of columns at a time."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from . import _kernels, _lapack
from ._comoments import COMOMENT_ERROR
from ._factor import SMALL, Factor, row_products
from ._lapack import length, matmul, norms, solve_triangle
from ._rows import Rows
from ._series import X_MEAN, XX
from ._solve import Solution, rank_of
from ._tables import check_memory, no_shift
from ._types import Floats

_AT_ONCE = 2**15  # columns, whose whole summaries are held together


def is_wide(rows: Rows) -> bool:
    n, p = rows.table.rows, rows.X.columns
    return n <= p and n * p > (SMALL if n == p else 256)


class Columns:
    """The columns of [X y], each summarised alone, and products with the centred rows of X."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows = rows.without_gaps()
        self.p, q = rows.X.columns, rows.table.columns
        self.shift, self.sizes = np.empty((3, q)), np.empty(q)
        for start in range(0, q, _AT_ONCE):
            summaries = rows.column_summaries(range(q)[piece := slice(start, start + _AT_ONCE)])
            self.shift[:, piece], self.sizes[piece] = summaries[X_MEAN], summaries[XX]
        n, weight, divisor = summaries[:3, 0].tolist()
        np.sqrt(self.sizes, out=self.sizes)
        # Other data are left to the general route, which has the errors and the cold paths.
        self.ordinary = (
            n > 1 and _kernels.is_ordinary(self.shift) and _kernels.all_finite(self.sizes)
        )
        means = self.shift
        if not self.ordinary or rows.unit != 1:
            means = means / means[0]
            self.sizes *= math.sqrt(rows.unit) / self.shift[0]
        totals = int(n), weight * rows.unit, divisor * rows.unit
        self.factor = Factor(*totals, means[1], means[2], np.empty((0, q)), rows.rounding())
        self._only_block: Any = None  # if X makes just one, after the arguments that gave it

    def _blocks(self, columns: range, factors: Floats | None, centred: bool) -> Iterator[Floats]:
        rows, order = self.rows, "C" if self.rows.table.by_rows else "F"
        step = max(2**19 // rows.table.rows, 4 * rows.table.rows)
        shift = self.shift if centred else no_shift(len(self.sizes))
        scaled = shift[0] if factors is None else np.concatenate([factors, shift[0, self.p :]])
        scaled = scaled if rows.unit == 1 else scaled * math.sqrt(rows.unit)
        if columns.start or len(columns) > step:
            for start in range(0, len(columns), step):
                yield rows.centred(shift, scaled, columns[start : start + step], order)
            return
        if not ((kept := self._only_block) and kept[0] is factors and kept[1] == centred):
            self._only_block = factors, centred, rows.centred(shift, scaled, columns, order)
        yield self._only_block[2]

    def gram(self, factors: Floats | None = None, centred: bool = True) -> Floats:
        """X @ X.T, with the columns times `factors`."""
        check_memory(self.factor.n, self.factor.n, "the matrix of products between rows")
        blocks = self._blocks(range(self.p), factors, centred)
        gram = row_products(next(blocks))
        for block in blocks:
            gram += row_products(block)
        return gram

    def combine_rows(
        self, shares: Floats, factors: Floats | None = None, centred: bool = True
    ) -> Floats:
        """shares @ X."""
        combined, start = np.empty((len(shares), self.p)), 0
        for block in self._blocks(range(self.p), factors, centred):
            combined[:, start : (start := start + block.shape[1])] = matmul(shares, block)
        return combined

    def combine_columns(self, coef: Floats, centred: bool) -> Floats:
        """X @ coef."""
        combined, start = np.zeros((self.factor.n, coef.shape[1])), 0
        for block in self._blocks(range(self.p), None, centred):
            combined += matmul(block, coef[start : (start := start + block.shape[1])])
        return combined

    def targets(self, centred: bool) -> Floats:
        return np.concatenate([*self._blocks(range(self.p, len(self.sizes)), None, centred)], 1)

    def root_weights(self) -> Floats:
        """The unit vector that centring has removed from every column."""
        roots = self.rows.heaviest_first()[1]
        return roots / length(roots)


def solve_wide(rows: Rows, intercept: bool, alpha: float) -> Solution | None:
    """The dual solution X.T (X X.T + alpha I)⁻¹ y, or None if that would lose digits."""
    columns = Columns(rows)
    if not columns.ordinary:
        return None
    factor, p, n = columns.factor, columns.p, columns.factor.n
    sizes = (
        np.hypot(columns.sizes, factor.origin * math.sqrt(factor.weight))
        if not intercept
        else columns.sizes
    )
    stored = _stored_rounding(columns)
    gram, targets = columns.gram(centred=intercept), columns.targets(intercept)
    # Centred targets have no part along the null vector, so any eigenvalue will do there.
    null = columns.root_weights() * (intercept * math.sqrt(gram.trace() / n))
    system = null[:, None] * null
    system += gram
    system.ravel()[:: n + 1] += alpha
    largest = float(system.diagonal().max())
    root = _lapack.cholesky(system.T, True)
    growth = length(_lapack.inverse_norms(root)) if len(root) == n else math.inf
    error = COMOMENT_ERROR * largest * growth * growth
    if not (error < 1e-6 and (alpha or stored * growth < math.sqrt(n))):
        return None
    dual = solve_triangle(root, solve_triangle(root, targets, True))
    coef = columns.combine_rows(dual.T, centred=intercept).T
    if error > 1e-10:  # a step against the rows themselves squares that error
        left = targets - columns.combine_columns(coef, intercept) - alpha * dual
        dual += (step := solve_triangle(root, solve_triangle(root, left, True)))
        coef += columns.combine_rows(step.T, centred=intercept).T
    rank: Any = n - intercept
    if alpha and n * p <= SMALL:
        design = next(columns._blocks(range(p), None, intercept))
        rank = partial(rank_of, factor, design, sizes[:p], intercept)
    elif alpha:
        rank = partial(_rank, gram, stored)
    estimate = coef, None, 0, rank, None
    return Solution(
        factor, intercept, alpha, factor.root, sizes, alpha * norms(dual), *estimate, gram
    )


def _stored_rounding(columns: Columns) -> float:
    """The norm of the rounding in X as it is stored."""
    factor, sizes = columns.factor, columns.sizes[: columns.p]
    noise = _kernels.stored_noise(sizes, factor.origin, factor.rounding, math.sqrt(factor.weight))
    noise *= sizes
    return length(noise)


def _rank(gram: Floats, noise: float) -> int:
    values = _lapack.top_eigenpairs(gram)[0]
    null = max(len(gram) * COMOMENT_ERROR * values[0], noise * noise / len(gram))
    return int(np.count_nonzero(values > null))
