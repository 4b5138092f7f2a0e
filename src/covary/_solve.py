"""Least squares from a factor: full rank, ridge, or dependent columns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from . import _kernels, _lapack
from ._cholesky import root_of_comoments
from ._comoments import COMOMENT_ERROR, Comoments
from ._dependence import (
    NULL,
    Dependence,
    doubt_limit,
    minimum_norm,
    rank_of_root,
    rank_of_row_products,
    shortest_solution,
    stored_noise,
)
from ._factor import COARSE, REFINED_TOLERANCE, Factor, column_norms, rootless_factor
from ._factor import factor as factor_of
from ._lapack import length, matmul, norms, solve_triangle
from ._rows import Rows
from ._types import Floats


class Triangle(NamedTuple):
    """The factor of columns that have been divided by `units`. Its inverse is a whitener."""

    upper: Floats
    units: Floats


class Estimate(NamedTuple):
    """What solving the normal equations gives."""

    coef: Floats  # p × k
    # Their inverse is whitener @ whitener.T. None if p exceeds n.
    whitener: Triangle | Callable[[], Floats] | None = None
    inflation: float = 0  # the trace of that inverse, for columns of norm 1
    rank: int = 0  # theirs, which under a penalty is not that of X
    dependence: Dependence | None = None


@dataclass
class Solution:
    """A fit of k targets on p columns, in the caller's units. Refinement improves it in place.

    What only inference needs is worked out when first read.
    """

    factor: Factor  # of [X y]
    fits_intercept: bool
    alpha: float
    sizes: Floats  # the norms of the columns of `root`
    residual_norm: Floats
    estimate: Estimate
    # Each route leaves one of these to stand for the rows.
    given_root: Floats | None = None
    comoments: Floats | None = None
    row_products: Floats | None = None  # X @ X.T

    def __post_init__(self) -> None:
        self.coef, self.dependence = self.estimate.coef, self.estimate.dependence
        origin, p = self.factor.origin, len(self.coef)
        if not _kernels.all_finite(origin):
            spoiled = origin[p:] - origin[p:] + (origin[:p] - origin[:p]).sum()
            self.coef += spoiled
            self.residual_norm += spoiled
        # The fitted values at `shift`.
        if self.fits_intercept:
            self.level = origin[p:]
            self.intercept = _kernels.intercepts(origin, self.coef)
        else:
            self.level = self.intercept = np.zeros(len(origin) - p)

    @cached_property
    def root(self) -> Floats:
        """The factor's, or without an intercept that of the raw columns. Wide data have none."""
        if self.comoments is not None:
            return root_of_comoments(self.comoments)
        return self.factor.root if self.given_root is None else self.given_root

    @cached_property
    def whitener(self) -> Floats | None:
        found = self.estimate.whitener
        if isinstance(found, Triangle):
            return _kernels.divide_rows(_lapack.invert_triangle(found.upper), found.units)
        return found and found()

    @cached_property
    def rank(self) -> int:
        if not self.alpha:
            return self.estimate.rank
        sizes = self.sizes[: len(self.coef)]
        if not _kernels.all_finite(self.factor.origin[: len(sizes)]):
            return 0
        noise = stored_noise(self.factor, sizes, self.fits_intercept)
        if self.row_products is not None:
            return rank_of_row_products(self.row_products, sizes, noise)
        return rank_of_root(self.root, sizes, noise)

    def shift(self) -> Floats:
        """What to subtract from a row before applying `coef`."""
        return self.factor.shift(len(self.coef), self.fits_intercept)


def joined(solutions: list[Solution]) -> Solution:
    """One solution from those for successive targets on the same columns. It has no y in `root`."""
    first, p = solutions[0], len(solutions[0].coef)

    def columns(name: str) -> Floats:
        arrays = [attrgetter(name)(solution) for solution in solutions]
        return np.concatenate([arrays[0][:p], *(array[p:] for array in arrays)])

    means = {name: columns(f"factor.{name}") for name in ("origin", "offset", "rounding")}
    whole = replace(
        first,
        factor=first.factor._replace(**means).without_root(),  # type: ignore[arg-type]
        given_root=first.root[:, :p],
        comoments=None,
        sizes=columns("sizes"),
        residual_norm=np.concatenate([solution.residual_norm for solution in solutions]),
        estimate=first.estimate._replace(coef=np.hstack([each.coef for each in solutions])),
    )
    whole.intercept = np.concatenate([solution.intercept for solution in solutions])
    return whole


def solve(factor: Factor, p: int, intercept: bool, alpha: float) -> Solution:
    """Regress the factor's other columns on its first p."""
    root = factor.root_about(intercept)
    sizes = column_norms(root)
    own = sizes[:p]
    if not _kernels.all_finite(factor.origin[:p]):
        estimate = Estimate(np.zeros((p, len(sizes) - p)))
    elif not alpha:
        estimate = _least_squares(root, own, stored_noise(factor, own, intercept), factor.weight)
    else:
        estimate = _short_ridge(root, own, alpha) if len(root) < p else _ridge(root, own, alpha)
    if not alpha and estimate.rank == p and len(root) == len(sizes):
        residual_norm = norms(root[p:, p:])
    else:
        residual_norm = _kernels.residual_norms(np.asfortranarray(root), estimate.coef)
    return Solution(factor, intercept, alpha, sizes, residual_norm, estimate, root)


def solve_large_ridge(rows: Rows, known: Comoments, alpha: float) -> Solution | None:
    """Ridge with an intercept from the penalised co-moments, or None if they lose digits. Their
    Cholesky factor takes half the time of adding the penalty to that of the rows."""
    if not (known.n > len(known.matrix) and rows.unit == 1 and _kernels.is_ordinary(known.mean)):
        return None
    p, sizes = rows.X.columns, _kernels.diagonal_roots(known.matrix)
    units = np.concatenate([np.hypot(sizes[:p], math.sqrt(alpha)), sizes[p:]])
    upper = _lapack.cholesky(_kernels.to_unit_columns(known.matrix.copy(), units), overwrite=True)
    growth = _lapack.inverse_norms(upper)
    whole = length(growth) if len(upper) == len(units) else math.inf
    spent = COMOMENT_ERROR * whole * whole / REFINED_TOLERANCE  # of the error that is allowed
    if not spent < 1:
        return None
    design = np.asfortranarray(upper[:p, :p])
    coef = _kernels.divide_rows(solve_triangle(design, upper[:p, p:]) * sizes[p:], units)
    # What is left of y is the residual and the penalty together.
    left, penalty = norms(upper[p:, p:]) * sizes[p:], math.sqrt(alpha) * norms(coef)
    if np.any(penalty > math.sqrt(1 - spent) * left):
        return None
    residual_norm = np.sqrt((left - penalty) * (left + penalty))
    estimate = Estimate(coef, Triangle(design, units[:p]), length(growth[:p]) ** 2, p)
    fit = True, alpha, sizes, residual_norm, estimate
    # These co-moments resolve all that float32 holds, so the rows are not needed again, unless a
    # direction rests on the penalty alone: its error then grows as its inflation squared.
    if rows.rounding().min() > COARSE and COMOMENT_ERROR * growth[:p].max() ** 4 < 1e-6:
        return Solution(rootless_factor(rows, known), *fit, comoments=known.matrix)
    summary = factor_of(rows, REFINED_TOLERANCE, known)
    return Solution(summary, *fit, summary.root)


def _triangular(root: Floats) -> Floats:
    return root if len(root) == root.shape[1] else _lapack.triangle(np.array(root, order="F"))


def _ridge(root: Floats, sizes: Floats, alpha: float) -> Estimate:
    p, penalty = len(sizes), math.sqrt(alpha)
    root = _lapack.extend_triangle(*_kernels.with_penalty(_triangular(root), p, penalty), p)
    return _least_squares(root, np.hypot(sizes, penalty), np.zeros(p), 1)


def _short_ridge(root: Floats, sizes: Floats, alpha: float) -> Estimate:
    """With fewer rows than columns, the residuals over √alpha are further unknowns of an
    underdetermined system. Combinations of rows that are only rounding are dropped first."""
    p = len(sizes)
    left, values, _ = _lapack.svd(_kernels.unit_columns(root, sizes, len(root)))
    rows = matmul(left[:, values > NULL * values[0]].T, root)
    if not len(rows):
        return Estimate(np.zeros((p, root.shape[1] - p)))
    system, targets = np.hstack([rows[:, :p], math.sqrt(alpha) * np.eye(len(rows))]), rows[:, p:]
    if _kernels.of_like_size(sizes):
        return Estimate(shortest_solution(system, targets)[:p])
    exact = np.zeros(system.shape[1])
    return Estimate(_least_squares(np.hstack([system, targets]), norms(system), exact, 1).coef[:p])


def _least_squares(root: Floats, sizes: Floats, noise: Floats, weight: float) -> Estimate:
    p = len(sizes)
    if len(root) >= p:
        root = _triangular(root)
        design = _kernels.unit_columns(root, sizes, p)
        # The inverse's norm bounds the smallest singular value, which spares most fits the SVD.
        growth = length(_lapack.inverse_norms(design))
        if growth * doubt_limit(noise) < 1:
            # Substitution leaves a small residual; multiplying by the inverse would not.
            coef = _kernels.divide_rows(solve_triangle(design, root[:p, p:]), sizes)
            return Estimate(coef, Triangle(design, sizes), growth * growth, p)
    system = _kernels.unit_columns(root, sizes, min(p, len(root)), root.shape[1] - p)
    coef, whitener, inflation, dependence = minimum_norm(system, sizes, noise, weight)
    return Estimate(coef, whitener, inflation, len(dependence.basic), dependence)
