"""The squared error of a linear fit, as gradient descent needs to know it."""

import math
from functools import cached_property

import numpy as np

from . import _kernels, _lapack
from ._factor import (
    CACHED,
    FINAL_TOLERANCE,
    REFINED_TOLERANCE,
    Factor,
    column_norms,
    factor,
    require_rows,
)
from ._input import as_data
from ._lapack import length, matmul
from ._projection import Projection
from ._rows import Rows
from ._solve import solve
from ._types import Floats
from ._wide import Columns, is_wide, solve_wide


class Surface:
    """The squared error of centred [X y], held by its factor: a step costs p², whatever n is."""

    def __init__(self, summary: Factor) -> None:
        self.factor = require_rows(summary)
        self.p = len(summary.origin) - 1
        self.sizes = column_norms(summary.root)
        self.values_per_step = summary.root.size

    def slope(self, scale: Floats, steps: int) -> _kernels.Slope:
        """The kernel for so many steps, on columns times `scale`."""
        root = self.factor.root
        return _kernels.RootSlope(root, scale, len(root) == len(scale))

    @property
    def weight(self) -> float:
        return self.factor.weight

    def curvatures(self, factors: Floats) -> Floats:
        """The squared singular values of centred X times `factors`, descending."""
        return _lapack.svd(self.factor.root[:, : self.p] * factors)[1] ** 2

    def steepest_curvature(self) -> float:
        """The largest eigenvalue of the mean of x xᵀ, where x ends in a 1 for the intercept."""
        # The intercept's column takes the place of y: it has a mean of 1 and no spread.
        origin, root = self.factor.origin.copy(), self.factor.root.copy()
        origin[-1], root[:, -1] = 1, 0
        raw = self.factor._replace(origin=origin, root=root).root_about(False)
        largest = float(_lapack.svd(raw)[1][0]) / math.sqrt(self.factor.weight)
        return largest * largest

    def skip_ahead(self, start: Floats, rate: float, tol: float, steps: int) -> tuple[Floats, int]:
        """The point after as many plain steps as can be taken more cheaply than by `slope`, none
        of them short enough to end the descent; and how many that is."""
        return start, 0

    def minimum(self) -> tuple[Floats, int]:
        """The coefficients that `regress` gives, and the rank."""
        solution = solve(self.factor, self.p, True, 0.0)
        return solution.coef[:, 0], solution.rank

    def shortest(self, coef: Floats) -> Floats:
        """The coefficients of minimum norm that give the same fitted values."""
        root = self.factor.root.copy()
        root[:, -1] = matmul(root[:, :-1], coef)
        return Surface(self.factor._replace(root=root)).minimum()[0]


class RowSurface(Surface):
    """The same error, summed over the rows at every step. A factor of wide data is no smaller."""

    def __init__(self, columns: Columns) -> None:
        self.columns, self.factor, self.p = columns, columns.factor, columns.p
        self.sizes = columns.sizes
        self.values_per_step = columns.rows.table.rows * self.p

    def slope(self, scale: Floats, steps: int) -> _kernels.Slope:
        rows, n, q = self.columns.rows, self.columns.rows.table.rows, self.p + 1
        # A centred copy repays a few steps, and may take the room of a few Gram matrices.
        # Its rows are padded to whole vectors, which the narrowest would hardly fill.
        if steps > 4 and q > 4 and n * q <= max(CACHED, 4 * min(n, q) ** 2):
            copy = rows.centred(self.columns.shift, scale, order="C" if rows.table.by_rows else "F")
            return _kernels.RootSlope(copy, np.ones(q), False)
        return _kernels.RowSlope(rows.table, rows.weight_table, self.columns.shift, scale)

    @property
    def weight(self) -> float:
        return self.factor.weight / self.columns.rows.unit

    @cached_property
    def _by_factor(self) -> Surface:
        return Surface(factor(self.columns.rows, REFINED_TOLERANCE))

    def curvatures(self, factors: Floats) -> Floats:
        if not is_wide(self.columns.rows):
            return self._by_factor.curvatures(factors)
        return _lapack.top_eigenpairs(self.columns.gram(factors))[0]

    def steepest_curvature(self) -> float:
        if not is_wide(self.columns.rows):
            return self._by_factor.steepest_curvature()
        return float(_lapack.top_eigenpairs(self._raw_products[0], 1)[0][0]) / self.factor.weight

    @cached_property
    def _raw_products(self) -> tuple[Floats, Floats]:
        """The products between the weighted rows of [X 1], and that last column."""
        roots = self.columns.roots
        return self.columns.gram(centred=False) + roots[:, None] * roots, roots

    def skip_ahead(self, start: Floats, rate: float, tol: float, steps: int) -> tuple[Floats, int]:
        """Every step is a combination of the rows, so only the shares need following."""
        columns, n, p = self.columns, self.factor.n, self.p
        if p < 1.5 * n or steps < 8 + n / 8:  # the rows' products would not be repaid
            return start, 0
        products, roots = self._raw_products
        residuals = roots * start[p] - columns.targets(False)[:, 0]
        if start[:p].any():
            residuals += columns.combine_columns(start[:p, None], False)[:, 0]
        rate *= 2 / self.factor.weight
        # Steps far shorter than the first would be lost in its rounding.
        first = rate * math.sqrt(products.trace()) * length(residuals)
        least = max(2 * math.sqrt(p + 1) * tol, 1e-8 * first, 1e-12 * length(start))
        shares, taken, batch = np.zeros(n), 0, 2**26 // n**2 + 1  # Ctrl-C acts between batches
        while taken < steps:
            asked = min(batch, steps - taken)
            done, more = _kernels.descend_by_rows(products, residuals, rate, asked, least)
            shares, taken = shares + more, taken + done
            if done < asked:
                break
        moved = np.append(columns.combine_rows(shares[None], centred=False), matmul(roots, shares))
        return start + moved, taken

    def minimum(self) -> tuple[Floats, int]:
        solution = solve_wide(self.columns.rows, True, 0.0)
        return (solution.coef[:, 0], solution.rank) if solution else self._by_factor.minimum()

    def shortest(self, coef: Floats) -> Floats:
        rows = self.columns.rows
        fitted = Projection(self.factor.shift(self.p), coef)(rows.X.table())
        return RowSurface(Columns(rows.with_columns(rows.X, as_data(fitted, "y")))).minimum()[0]


def surface_of(rows: Rows, learning_rate: float | str, max_iter: int) -> Surface:
    """The rows themselves, if they are wide or the steps too few to repay a factor."""
    n, q = rows.table.rows, rows.table.columns
    fixed = not isinstance(learning_rate, str)
    # For each column: what steps on the rows cost beyond steps on a factor, and that factor.
    steps_cost, factor_cost = 30 * max_iter * (n - q / 2), q * (n + 1.5 * q)
    few = fixed and steps_cost < factor_cost
    if n * q > 2**13 and (is_wide(rows) or few) and (columns := Columns(rows)).ordinary:
        return RowSurface(columns)
    # Plain steps need the co-moments only to rounding, and their mse only to 1e-6.
    return Surface(factor(rows, REFINED_TOLERANCE if fixed or q == 2 else FINAL_TOLERANCE))
