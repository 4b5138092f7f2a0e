"""The squared error of a linear fit, as gradient descent needs to know it."""

import math
from functools import cached_property

import numpy as np

from . import _kernels, _lapack
from ._factor import FINAL_TOLERANCE, REFINED_TOLERANCE, Factor, factor, require_rows
from ._input import (
    as_data,
)
from ._lapack import matmul, norms
from ._projection import Projection
from ._rows import Rows
from ._solve import solve
from ._tables import no_shift
from ._types import Floats
from ._wide import Columns, is_wide, solve_wide


class Surface:
    """The squared error of centred [X y], held by its factor: a step costs p², whatever n is."""

    def __init__(self, summary: Factor) -> None:
        self.factor = require_rows(summary)
        self.p = len(summary.origin) - 1
        self.sizes = norms(summary.root)
        self.values_per_step = summary.root.size

    def gradient(self, scale: Floats) -> "_kernels.Gradient":
        """The kernel, on columns times `scale`."""
        root = self.factor.root
        table = _kernels.Table(
            [np.ascontiguousarray(root) if len(root) else np.zeros((1, self.p + 1))]
        )
        return _kernels.Gradient(table, None, no_shift(self.p + 1) * scale)

    @property
    def weight(self) -> float:
        return self.factor.weight

    def curvatures(self, factors: Floats) -> Floats:
        """The squared singular values of centred X times `factors`, descending."""
        return _lapack.svd(self.factor.root[:, : self.p] * factors)[1] ** 2

    def steepest_curvature(self) -> float:
        """The largest eigenvalue of the mean of x xᵀ, where x ends in a 1 for the intercept."""
        design = np.zeros((len(self.factor.root) + 1, self.p + 1))
        design[1:, :-1] = self.factor.root[:, :-1] / math.sqrt(self.factor.weight)
        design[0, :-1], design[0, -1] = self.factor.origin[:-1], 1
        largest = float(_lapack.svd(design)[1][0])
        return largest * largest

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

    def gradient(self, scale: Floats) -> "_kernels.Gradient":
        rows = self.columns.rows
        return _kernels.Gradient(rows.table, rows.weight_table, self.columns.shift * scale)

    @property
    def weight(self) -> float:
        return self.factor.weight / self.columns.rows.unit

    @cached_property
    def _by_factor(self) -> Surface:
        return Surface(factor(self.columns.rows, REFINED_TOLERANCE))

    def curvatures(self, factors: Floats) -> Floats:
        return _lapack.top_eigenpairs(self.columns.gram(factors))[0]

    def steepest_curvature(self) -> float:
        if not is_wide(self.columns.rows):
            return self._by_factor.steepest_curvature()
        roots = self.columns.root_weights()[:, None] * math.sqrt(self.factor.weight)
        gram = _lapack.add_gram(self.columns.gram(centred=False), roots)
        return float(_lapack.top_eigenpairs(gram, 1)[0][0]) / self.factor.weight

    def minimum(self) -> tuple[Floats, int]:
        solution = solve_wide(self.columns.rows, True, 0.0)
        return (solution.coef[:, 0], solution.rank) if solution else self._by_factor.minimum()

    def shortest(self, coef: Floats) -> Floats:
        rows = self.columns.rows
        fitted = Projection(self.factor.shift(self.p), coef)(rows.X.table())[0]
        return RowSurface(Columns(rows.with_columns(rows.X, as_data(fitted, "y")))).minimum()[0]


def surface_of(rows: Rows) -> Surface:
    large = rows.table.rows * rows.table.columns > 2**18
    if large and is_wide(rows) and (columns := Columns(rows)).ordinary:
        return RowSurface(columns)
    return Surface(factor(rows, REFINED_TOLERANCE if rows.table.columns == 2 else FINAL_TOLERANCE))
