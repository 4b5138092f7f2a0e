"""More columns than rows: work on the n × n side, reading a block of columns at a time."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from . import _kernels, _lapack
from ._comoments import COMOMENT_ERROR
from ._dependence import stored_noise
from ._factor import SMALL, Factor
from ._lapack import length, norms, solve_cholesky
from ._projection import Projection
from ._rows import Rows
from ._series import X_MEAN, XX
from ._solve import Estimate, Solution
from ._tables import check_memory, no_shift
from ._types import Floats

_AT_ONCE = 2**15  # columns, whose whole summaries are held together
_TINY = 256  # values, up to which the factor of the rows is no slower
# Errors of the dual solution: one that can stay, and one that a step against the rows will square.
_ACCURATE, _MENDABLE = 1e-10, 1e-6


def is_wide(rows: Rows) -> bool:
    n, p = rows.table.rows, rows.X.columns
    if n <= 2 * p:  # it is worth counting those that have weight
        n = rows.present()
    return n <= p and n * p > (SMALL if n == p else _TINY)


class Columns:
    """The columns of [X y], each summarised alone, and products with the centred rows of X."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows = rows.without_gaps()
        self.p, q = rows.X.columns, rows.table.columns
        self.shift, self.sizes = np.empty((3, q)), np.empty(q)
        for start in range(0, q, _AT_ONCE):
            piece = slice(start, start + _AT_ONCE)
            summaries = rows.column_summaries(range(q)[piece])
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
            with np.errstate(over="ignore"):  # the general route refuses such columns
                self.sizes *= math.sqrt(rows.unit) / self.shift[0]
        totals = int(n), weight * rows.unit, divisor * rows.unit
        self.factor = Factor(*totals, means[1], means[2], np.empty((0, q)), rows.rounding())

    @cached_property
    def _order(self) -> tuple[Any, Floats]:
        kept, roots = self.rows.heaviest_first()
        return kept, roots if self.rows.unit == 1 else roots * math.sqrt(self.rows.unit)

    # The rows that come and go, in their order, and the roots of their weights.
    kept = property(lambda self: self._order[0])
    roots = property(lambda self: self._order[1])

    def _operands(
        self, factors: Floats | None, centred: bool
    ) -> tuple[Any, Floats, Floats, Floats | None, int]:
        """For the kernels, which take the rows in the table's order."""
        kept, roots = self._order
        if type(kept) is not slice:
            roots = np.zeros(self.rows.table.rows)
            roots[kept] = self.roots
        return self.rows.table, roots, self._shift(centred), factors, self.p

    def _shift(self, centred: bool) -> Floats:
        return self.shift if centred else no_shift(len(self.sizes))

    def gram(self, factors: Floats | None = None, centred: bool = True) -> Floats:
        """X @ X.T, with the columns times `factors`."""
        check_memory(self.factor.n, self.factor.n, "the matrix of products between rows")
        gram = _kernels.wide_products(*self._operands(factors, centred))
        if type(self.kept) is slice:
            return gram
        places = self.kept.argsort().argsort()
        return gram.take(places, 0).take(places, 1)

    def combine_rows(
        self, shares: Floats, factors: Floats | None = None, centred: bool = True
    ) -> Floats:
        """shares @ X."""
        shares = shares if type(self.kept) is slice else shares[:, self.kept.argsort()]
        return _kernels.wide_combinations(*self._operands(factors, centred), shares)

    def combine_columns(self, coef: Floats, centred: bool) -> Floats:
        """X @ coef."""
        projection = Projection(self.factor.shift(self.p, centred), coef)
        return projection(self.rows.X.table())[self.kept] * self.roots[:, None]

    def copy(self, columns: range, centred: bool) -> Floats:
        shift = self._shift(centred)
        copy = self.rows.centred(shift, shift[0], columns)
        return copy if self.rows.unit == 1 else copy * math.sqrt(self.rows.unit)

    def targets(self, centred: bool) -> Floats:
        return self.copy(range(self.p, len(self.sizes)), centred)

    def root_weights(self) -> Floats:
        """The unit vector that centring has removed from every column."""
        return self.roots / length(self.roots)


def solve_wide(rows: Rows, intercept: bool, alpha: float) -> Solution | None:
    """The dual solution X.T (X X.T + alpha I)⁻¹ y, or None if that would lose digits."""
    columns = Columns(rows)
    if not columns.ordinary:
        return None
    factor, p, n = columns.factor, columns.p, columns.factor.n
    sizes = columns.sizes
    if not intercept:
        sizes = np.hypot(sizes, factor.origin * math.sqrt(factor.weight))
    gram, targets = columns.gram(centred=intercept), columns.targets(intercept)
    # Centred targets have no part along the null vector, so any eigenvalue will do there.
    null = columns.root_weights() * (intercept * math.sqrt(gram.trace() / n))
    system = null[:, None] * null
    system += gram
    system.ravel()[:: n + 1] += alpha
    largest = float(system.diagonal().max())
    root = _lapack.cholesky(system.T, overwrite=True)
    growth = length(_lapack.inverse_norms(root)) if len(root) == n else math.inf
    error = COMOMENT_ERROR * largest * growth * growth
    if not error < _MENDABLE:
        return None
    if not alpha and not growth * _stored_rounding(columns) < math.sqrt(n):
        return None  # some rows may differ by rounding alone
    dual = solve_cholesky(root, targets)
    coef = columns.combine_rows(dual.T, centred=intercept).T
    if error > _ACCURATE:
        left = targets - columns.combine_columns(coef, intercept) - alpha * dual
        step = solve_cholesky(root, left)
        dual += step
        coef += columns.combine_rows(step.T, centred=intercept).T
    fit = factor, intercept, alpha, sizes, alpha * norms(dual), Estimate(coef, rank=n - intercept)
    if alpha and n * p <= SMALL:  # the rows themselves give a sharper rank than their products
        return Solution(*fit, given_root=columns.copy(range(p), intercept))
    return Solution(*fit, row_products=gram)


def _stored_rounding(columns: Columns) -> float:
    """The norm of the rounding in X as it is stored."""
    sizes = columns.sizes[: columns.p]
    return length(sizes * stored_noise(columns.factor, sizes, True))
