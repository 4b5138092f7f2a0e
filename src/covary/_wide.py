"""More columns than rows: work on the n × n side, reading a block of columns at a time."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from . import _kernels, _lapack
from ._comoments import COMOMENT_ERROR
from ._factor import SMALL, Factor
from ._lapack import length, matmul, norms, solve_triangle
from ._rows import Rows
from ._series import X_MEAN, XX
from ._solve import Solution
from ._tables import check_memory, no_shift
from ._types import Floats


def is_wide(rows: Rows) -> bool:
    n, p = rows.table.rows, rows.X.columns
    return n <= p and (n * p > SMALL or p >= max(2 * n, 64))


class Columns:
    """The columns of [X y], each summarised alone, and products with the centred rows of X."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows = rows.without_gaps()
        summaries = rows.column_summaries()
        n, weight, divisor = summaries[:3, 0].tolist()
        self.p, self.shift = rows.X.columns, summaries[X_MEAN]
        self.sizes = np.sqrt(summaries[XX] * rows.unit) / self.shift[0]
        # Other data are left to the general route, which has the errors and the cold paths.
        self.ordinary = n > 1 and _kernels.all_finite(self.sizes) and np.all(self.shift[0] == 1)
        origin, offset = self.shift[1:] / self.shift[0]
        rootless = np.zeros((0, len(self.sizes)))
        self.factor = Factor(
            int(n),
            weight * rows.unit,
            divisor * rows.unit,
            origin,
            offset,
            rootless,
            rows.rounding(),
        )

    def _blocks(self, columns: range, factors: Floats | None, centred: bool) -> Iterator[Floats]:
        step = max(2**19 // self.rows.table.rows, 256)
        order = "C" if self.rows.table.by_rows else "F"
        shift = self.shift if centred else no_shift(len(self.sizes))
        scaled = np.full(len(self.sizes), math.sqrt(self.rows.unit))
        scaled[: self.p] *= 1 if factors is None else factors
        for start in range(0, len(columns), step):
            yield self.rows.centred(shift, scaled, columns[start : start + step], order)

    def gram(self, factors: Floats | None = None, centred: bool = True) -> Floats:
        """The upper triangle of X @ X.T, with the columns times `factors`."""
        check_memory(self.factor.n, self.factor.n, "the matrix of products between rows")
        gram = np.zeros((self.factor.n,) * 2, order="F")
        for block in self._blocks(range(self.p), factors, centred):
            gram = _lapack.add_gram(gram, block)
        return gram

    def combine_rows(
        self, shares: Floats, factors: Floats | None = None, centred: bool = True
    ) -> Floats:
        """shares @ X."""
        blocks = self._blocks(range(self.p), factors, centred)
        return np.hstack([matmul(shares, block) for block in blocks])

    def targets(self, centred: bool) -> Floats:
        return np.hstack(list(self._blocks(range(self.p, len(self.sizes)), None, centred)))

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
    sizes = columns.sizes
    if not intercept:
        sizes = np.hypot(sizes, factor.origin * math.sqrt(factor.weight))
    gram, targets = columns.gram(centred=intercept), columns.targets(intercept)
    typical = gram.trace() / n
    if intercept:
        # Centred targets have no part along the null vector, so any eigenvalue will do there.
        gram = _lapack.add_gram(gram, columns.root_weights()[:, None] * math.sqrt(typical))
    stored = length(factor.rounding[:p] * np.hypot(sizes, factor.origin * factor.weight**0.5)[:p])
    penalised = gram.copy(order="F")
    np.einsum("ii->i", penalised)[:] += alpha
    root = _trusted_root(penalised, 0 if alpha else stored)
    if root is None:
        return None
    dual = solve_triangle(root, solve_triangle(root, targets, True))
    coef = columns.combine_rows(dual.T, centred=intercept).T
    rank = partial(_rank, gram, stored, intercept) if alpha else n - intercept
    residual_norm = alpha * norms(dual)
    return Solution(
        factor, intercept, alpha, factor.root, sizes, residual_norm, coef, None, rank, None
    )


def _trusted_root(gram: Floats, noise: float) -> Floats | None:
    """The Cholesky factor, if rounding cannot move a solution by 1e-9."""
    if (root := _lapack.cholesky(gram)) is None:
        return None
    growth = _lapack.inverse_norm(root)
    error = COMOMENT_ERROR * gram.diagonal().max() * growth
    return root if error < 1e-9 and noise * math.sqrt(growth / len(gram)) < 1 else None


def _rank(gram: Floats, noise: float, intercept: bool) -> int:
    values = _lapack.top_eigenpairs(gram)[0]
    null = max(len(gram) * COMOMENT_ERROR * values[0], noise * noise / len(gram))
    return max(int(np.count_nonzero(values > null)) - intercept, 0)
