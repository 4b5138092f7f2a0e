"""Least squares from a factor: full rank, ridge, or dependent columns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from . import _kernels, _lapack
from ._comoments import COMOMENT_ERROR, Comoments
from ._factor import (
    REFINED_TOLERANCE,
    Factor,
    compact,
    reordered,
    root_of_comoments,
    rootless_factor,
)
from ._factor import factor as factor_of
from ._lapack import length, matmul, norms, solve_triangle
from ._rows import Rows
from ._types import Floats, quietly

NULL = 1e-13  # a singular value below this fraction of the largest is zero


class Dependence(NamedTuple):
    """In the data, the free columns equal the basic ones times `recipe`."""

    basic: Any
    free: Any
    recipe: Floats
    blur: Floats  # for each free column, the rounding of that equation relative to its terms
    spread: Floats  # and the column's standard deviation

    def aliased(self) -> Any:
        """Which coefficients the data do not determine."""
        aliased = np.ones(len(self.basic) + len(self.free), bool)
        aliased[self.basic] = self.recipe.any(axis=1)
        return aliased

    def determines(self, rows: Floats) -> Any:
        """Which centred rows obey the same equations, and so have a unique fitted value."""
        basic, free = rows[:, self.basic], rows[:, self.free]
        terms = matmul(np.abs(basic), np.abs(self.recipe)) + np.abs(free) + self.spread
        miss = np.abs(free - matmul(basic, self.recipe))
        return np.all(miss <= np.maximum(1e-9, 10 * self.blur) * terms, axis=1)


class Triangle(NamedTuple):
    """The factor of columns that have been divided by `units`. Its inverse is a whitener."""

    upper: Floats
    units: Floats


class Estimate(NamedTuple):
    coef: Floats  # p × k
    # The solved normal equations have the inverse whitener @ whitener.T. None if p exceeds n.
    whitener: Floats | Triangle | None = None
    inflation: float = 0  # the trace of that inverse, for columns of norm 1
    rank: int | Callable[[], int] = 0
    dependence: Dependence | None = None


@dataclass
class Solution:
    """A fit of k targets on p columns, in the caller's units. Refinement improves it in place."""

    factor: Factor  # of [X y]
    fits_intercept: bool
    alpha: float
    known_root: (
        Floats | Callable[[], Floats]
    )  # the factor's, or without an intercept that of the raw columns
    sizes: Floats  # the norms of its columns
    residual_norm: Floats
    coef: Floats
    known_whitener: Floats | Triangle | None
    inflation: float
    known_rank: int | Callable[[], int]
    dependence: Dependence | None
    row_products: Floats | None = None  # X @ X.T, in place of the root of wide data

    def __post_init__(self) -> None:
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

    @property
    def root(self) -> Floats:
        if callable(self.known_root):
            self.known_root = self.known_root()
        return self.known_root

    @property
    def whitener(self) -> Floats | None:
        if isinstance(self.known_whitener, Triangle):
            upper, units = self.known_whitener
            self.known_whitener = _kernels.divide_rows(_lapack.invert_triangle(upper), units)
        return self.known_whitener

    @property
    def rank(self) -> int:
        if callable(self.known_rank):
            self.known_rank = self.known_rank()
        return self.known_rank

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
        known_root=first.root[:, :p],
        sizes=columns("sizes"),
        residual_norm=np.concatenate([solution.residual_norm for solution in solutions]),
        coef=np.hstack([solution.coef for solution in solutions]),
    )
    whole.intercept = np.concatenate([solution.intercept for solution in solutions])
    return whole


def _noise(factor: Factor, sizes: Floats, centred: bool) -> Floats:
    """The rounding in each column as stored, as a fraction of its size. 0 for a constant."""
    if not centred:
        return factor.rounding[: len(sizes)]
    return _kernels.stored_noise(sizes, factor.origin, factor.rounding, math.sqrt(factor.weight))


def solve(factor: Factor, p: int, intercept: bool, alpha: float) -> Solution:
    """Regress the factor's other columns on its first p."""
    root = factor.root_about(intercept)
    sizes = norms(root)
    own = sizes[:p]
    if not _kernels.all_finite(factor.origin[:p]):
        estimate = Estimate(np.zeros((p, len(sizes) - p)))
    elif not alpha:
        estimate = _least_squares(root, own, _noise(factor, own, intercept), factor.weight)
    else:
        ridge = _short_ridge(root, own, alpha) if len(root) < p else _ridge(root, own, alpha)
        estimate = Estimate(*ridge[:3], partial(rank_of, factor, root, own, intercept))
    if estimate.rank == p and len(root) == len(sizes):
        residual_norm = norms(root[p:, p:])
    else:
        residual_norm = _kernels.residual_norms(np.asfortranarray(root), estimate.coef)
    return Solution(factor, intercept, alpha, root, sizes, residual_norm, *estimate)


def solve_large_ridge(rows: Rows, known: Comoments, alpha: float) -> Solution | None:
    """Ridge with an intercept from the penalised co-moments, or None if they lose digits. Their
    Cholesky factor takes half the time of adding the penalty to that of the rows."""
    if not (known.n > len(known.matrix) and rows.unit == 1 and _kernels.is_ordinary(known.mean)):
        return None
    p, sizes = rows.X.columns, _kernels.diagonal_roots(known.matrix)
    units = np.concatenate([np.hypot(sizes[:p], math.sqrt(alpha)), sizes[p:]])
    upper = _lapack.cholesky(_kernels.to_unit_columns(known.matrix.copy(), units), True)
    growth = _lapack.inverse_norms(upper)
    if (
        len(upper) < len(units)
        or not (error := COMOMENT_ERROR * min(length(growth), 1e99) ** 2) < REFINED_TOLERANCE
    ):
        return None
    design = np.asfortranarray(upper[:p, :p])
    coef = _kernels.divide_rows(solve_triangle(design, upper[:p, p:]) * sizes[p:], units)
    # What is left of y is the residual and the penalty together.
    left, penalty = norms(upper[p:, p:]) * sizes[p:], math.sqrt(alpha) * norms(coef)
    if np.any(penalty > math.sqrt(1 - error / REFINED_TOLERANCE) * left):
        return None
    residual_norm = np.sqrt((left - penalty) * (left + penalty))
    root: Any
    # These co-moments resolve all that float32 holds, so the rows are not needed again, unless a
    # direction rests on the penalty alone: its error then grows as its inflation squared.
    if rows.rounding().min() > 1e-8 and COMOMENT_ERROR * growth[:p].max() ** 4 < 1e-6:
        summary, root = rootless_factor(rows, known), partial(root_of_comoments, known.matrix)
    else:
        root = (summary := factor_of(rows, REFINED_TOLERANCE, known)).root
    whitener, inflation = Triangle(design, units[:p]), length(growth[:p]) ** 2
    rank = partial(rank_of, summary, root, sizes[:p], True)
    return Solution(
        summary, True, alpha, root, sizes, residual_norm, coef, whitener, inflation, rank, None
    )


def rank_of(factor: Factor, root: Any, sizes: Floats, centred: bool) -> int:
    root = root() if callable(root) else root
    design = compact(_kernels.unit_columns(root, sizes, len(root)))
    return len(_independent_directions(design, _noise(factor, sizes, centred)))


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
    system = np.hstack([rows[:, :p], math.sqrt(alpha) * np.eye(len(rows))])
    return Estimate(_shortest_solution(system, rows[:, p:])[:p])


def _least_squares(root: Floats, sizes: Floats, noise: Floats, weight: float) -> Estimate:
    p, root = len(sizes), _triangular(root)
    limit = NULL * math.sqrt(p) + length(noise)
    design = _kernels.unit_columns(root, sizes, min(p, len(root)))
    # The inverse's norm bounds the smallest singular value, which spares most fits the SVD.
    if len(design) == p and (growth := length(_lapack.inverse_norms(design))) * limit < 1:
        # Substitution leaves a small residual; multiplying by the inverse would not.
        coef = _kernels.divide_rows(solve_triangle(design, root[:p, p:]), sizes)
        return Estimate(coef, Triangle(design, sizes), growth * growth, p)
    system = np.concatenate([design.T, root[:p, p:].T]).T
    return _minimum_norm(*_basic_columns(system, noise, limit), sizes, noise, weight)


def _independent_directions(design: Floats, noise: Floats) -> Floats:
    """The right singular vectors of unit-norm columns, without those that are only rounding."""
    _, values, right = _lapack.svd(design)
    return right[values > np.maximum(NULL * values[0], matmul(np.abs(right), noise))]


def _basic_columns(system: Floats, noise: Floats, limit: float) -> tuple[Floats, Floats, Any]:
    """Choose as many of the p unit-norm columns as their rank, and regress on them.

    `system` is a triangle of those columns and the targets. Return the inverse of the chosen
    ones' triangle; the coefficients of the other columns and the targets; and an order that has
    the chosen first. Ways to choose are tried from the cheapest on.
    """
    p, design = len(noise), system[:, : len(noise)]

    def regressed(order: Any, rank: Any = None) -> tuple[Floats, Floats, Floats]:
        upper = reordered(system, np.concatenate([order, np.arange(p, system.shape[1])]))
        if rank is None:
            rank = np.count_nonzero(np.abs(upper.diagonal()[:p]) > limit)
        leading = np.asfortranarray(upper[:rank, :rank])
        solved = solve_triangle(leading, upper[:rank, rank:])
        return _lapack.invert_triangle(leading), solved, upper[rank:, rank:p]

    def is_clear(order: Any, inverse: Floats, solved: Floats, left: Floats) -> bool:
        """Whether no singular value lies near the line, and no large multiples cancel."""
        rank, ordered = len(inverse), noise[order]
        recipe = np.abs(solved[:, : p - rank])
        if not (length(inverse) * limit < 1 and length(recipe) < 30 * math.sqrt(p - rank + 1)):
            return False
        return (
            length(left / np.maximum(NULL, ordered[rank:] + matmul(ordered[:rank], recipe))) < 0.9
        )

    if len(design) == p:
        order = (np.abs(design.diagonal()) <= limit).argsort(kind="stable")
        if is_clear(order, *(found := regressed(order))):
            return *found[:2], order
    order = _lapack.pivot_order(design)
    if not is_clear(order, *(found := regressed(order))):
        directions = _independent_directions(design, noise)
        order = _lapack.pivot_order(directions) if len(directions) else order
        found = regressed(order, len(directions))
    return *found[:2], order


def _minimum_norm(
    inverse: Floats, solved: Floats, order: Any, sizes: Floats, noise: Floats, weight: float
) -> Estimate:
    """Of all the least-squares solutions, the shortest in the caller's units.

    Each coefficient of a basic column is shared with the columns that depend on it. Finding
    those dependencies in standardised units, and clearing them of rounding, keeps a column of
    tiny units from being drawn into one that it has no part in.
    """
    rank = len(inverse)
    basic, free = order[:rank], order[rank:]
    recipe, blur, shortest = _kernels.dependencies(inverse, solved, order, sizes, noise, NULL)
    if len(shared := norms(recipe, 1).nonzero()[0]):
        used = norms(recipe).nonzero()[0]
        system = np.concatenate([np.eye(len(shared)), recipe[shared][:, used]], 1)
        columns = np.concatenate([basic[shared], free[used]])
        shortest[columns] = _shortest_solution(system, shortest[basic[shared]])
    dependence = Dependence(basic, free, recipe, blur, sizes[free] / math.sqrt(weight))
    growth = length(inverse)
    return Estimate(
        shortest[:, rank:].copy(), shortest[:, :rank], growth * growth, rank, dependence
    )


@quietly
def _shortest_solution(system: Floats, right: Floats) -> Floats:
    """The x of minimum norm with system @ x = right. With the large columns first, pivoted QR
    is accurate for each of them whatever their sizes (Cox and Higham, 1998)."""
    by_size = (-norms(system)).argsort(kind="stable")
    orthogonal, triangle, pivots = _lapack.qr(system.T[by_size], pivoting=True)
    orthogonal, system, right = orthogonal[by_size.argsort()], system[pivots], right[pivots]
    solution = matmul(orthogonal, solve_triangle(triangle, right, True))
    # A second round gives a large column's tiny entry its own digits.
    missing = right - matmul(system, solution)
    return solution + matmul(orthogonal, solve_triangle(triangle, missing, True))
