"""Least squares from a factor: full rank, ridge, or dependent columns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from . import _kernels, _lapack
from ._factor import Factor, compact, stack
from ._lapack import length, matmul, norms, solve_triangle
from ._types import Floats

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


class Estimate(NamedTuple):
    coef: Floats  # p × k
    # The solved normal equations have the inverse whitener @ whitener.T. None if p exceeds n.
    whitener: Floats | None = None
    rank: int | Callable[[], int] = 0  # or how to find it, if it did not come for free
    dependence: Dependence | None = None


@dataclass
class Solution:
    """A fit of k targets on p columns, in the caller's units. Refinement improves it in place."""

    factor: Factor  # of [X y]
    fits_intercept: bool
    alpha: float
    root: Floats  # the factor's, or without an intercept that of the raw columns
    sizes: Floats  # the norms of its columns
    residual_norm: Floats
    coef: Floats
    whitener: Floats | None
    known_rank: int | Callable[[], int]
    dependence: Dependence | None

    def __post_init__(self) -> None:
        origin, p = self.factor.origin, len(self.coef)
        if not _kernels.all_finite(origin):
            spoiled = origin[p:] - origin[p:] + (origin[:p] - origin[:p]).sum()
            self.coef += spoiled
            self.residual_norm += spoiled
        # The fitted values at `shift`.
        if self.fits_intercept:
            self.level = origin[p:]
            self.intercept = self.level - matmul(origin[:p], self.coef)
        else:
            self.level = self.intercept = np.zeros(len(origin) - p)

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
        root=first.root[:, :p],
        sizes=columns("sizes"),
        residual_norm=np.concatenate([solution.residual_norm for solution in solutions]),
        coef=np.hstack([solution.coef for solution in solutions]),
    )
    whole.intercept = np.concatenate([solution.intercept for solution in solutions])
    return whole


def _units(sizes: Floats) -> Floats:
    return np.where(sizes, sizes, 1.0)


def _noise(factor: Factor, sizes: Floats, centred: bool) -> Floats:
    """The rounding in each column as stored, as a fraction of its size. 0 for a constant."""
    p = len(sizes)
    if not centred:
        return factor.rounding[:p]
    root_weight = math.sqrt(factor.weight)
    columns = zip(sizes.tolist(), factor.origin.tolist(), factor.rounding.tolist())
    return np.array(
        [size and eps * math.hypot(1, mean * root_weight / size) for size, mean, eps in columns]
    )


def solve(factor: Factor, p: int, intercept: bool, alpha: float) -> Solution:
    """Regress the factor's other columns on its first p."""
    root = factor.root_about(intercept)
    sizes = norms(root)
    if not _kernels.all_finite(factor.origin[:p]):
        estimate = Estimate(np.zeros((p, len(sizes) - p)))
    elif not alpha:
        noise = _noise(factor, sizes[:p], intercept)
        estimate = _least_squares(root, sizes[:p], noise, factor.weight)
    elif len(root) < p:
        estimate = _short_ridge(root, sizes[:p], alpha)
    else:
        estimate = _ridge(root, sizes[:p], alpha, factor.weight)
    if alpha:
        estimate = estimate._replace(rank=partial(_rank, factor, root, sizes[:p], intercept))
    if estimate.rank == p and len(root) == len(sizes):
        residual_norm = norms(root[p:, p:])
    else:
        residual_norm = norms(root[:, p:] - matmul(root[:, :p], estimate.coef))
    return Solution(factor, intercept, alpha, root, sizes, residual_norm, *estimate)


def _rank(factor: Factor, root: Floats, sizes: Floats, centred: bool) -> int:
    if not _kernels.all_finite(factor.origin[: len(sizes)]):
        return 0
    design = compact(root[:, : len(sizes)]) / _units(sizes)
    return len(_independent_directions(design, _noise(factor, sizes, centred)))


def _ridge(root: Floats, sizes: Floats, alpha: float, weight: float) -> Estimate:
    p = len(sizes)
    upper, lower = root, math.sqrt(alpha) * np.eye(p, root.shape[1])
    if len(root) < root.shape[1]:
        upper = _lapack.triangle(np.array(root, order="F"))
    # Of two rows, a reflection keeps the digits of the lighter only if the heavier is the pivot.
    if (swap := np.abs(upper.diagonal()[:p]) < math.sqrt(alpha)).any():
        upper = upper.copy()
        upper[:p][swap], lower[swap] = lower[swap], upper[:p][swap]
    units = np.hypot(sizes, math.sqrt(alpha))
    return Estimate(*_least_squares(stack(upper, lower, p), units, np.zeros(p), weight)[:2])


def _short_ridge(root: Floats, sizes: Floats, alpha: float) -> Estimate:
    """With fewer rows than columns, the residuals over √alpha are further unknowns of an
    underdetermined system. Combinations of rows that are only rounding are dropped first."""
    p = len(sizes)
    left, values, _ = _lapack.svd(root[:, :p] / _units(sizes))
    rows = matmul(left[:, values > NULL * values[0]].T, root)
    if not len(rows):
        return Estimate(np.zeros((p, root.shape[1] - p)))
    system = np.hstack([rows[:, :p], math.sqrt(alpha) * np.eye(len(rows))])
    return Estimate(_shortest_solution(system, rows[:, p:])[:p])


def _least_squares(root: Floats, sizes: Floats, noise: Floats, weight: float) -> Estimate:
    p, units = len(sizes), _units(sizes)
    if p <= len(root) < root.shape[1]:
        root = _lapack.triangle(np.array(root, order="F"))
    design, targets = root[:p, :p] / units, root[:p, p:]
    inverse = _lapack.invert_triangle(design) if len(design) == p else None
    # The inverse's norm bounds the smallest singular value, which spares most fits the SVD.
    if inverse is not None and length(inverse) * (NULL * math.sqrt(p) + length(noise)) < 1:
        # Substitution leaves a small residual; multiplying by the inverse would not.
        return Estimate(solve_triangle(root[:p, :p], targets), inverse / units[:, None], p)
    return _minimum_norm(design, targets, units, noise, sizes / math.sqrt(weight))


def _independent_directions(design: Floats, noise: Floats) -> Floats:
    """The right singular vectors of unit-norm columns, without those that are only rounding."""
    _, values, right = _lapack.svd(design)
    return right[values > np.maximum(NULL * values[0], matmul(np.abs(right), noise))]


def _basic_columns(design: Floats, noise: Floats) -> tuple[Floats, Floats, Any, Any]:
    """Q and R of as many columns as the rank, which columns those are, and the others."""
    orthogonal, triangle, order = _lapack.qr(design, pivoting=True)
    limit = NULL * math.sqrt(len(noise)) + length(noise)
    rank = int(np.count_nonzero(np.abs(triangle.diagonal()) > limit))
    leading, (basic, free) = triangle[:rank, :rank], (order[:rank], order[rank:])
    if rank and (inverse := _lapack.invert_triangle(leading)) is not None:
        # Pivoting settles the rank unless a singular value lies near the line.
        recipe = np.abs(matmul(inverse, triangle[:rank, rank:]))
        rounding = np.maximum(NULL, noise[free] + matmul(noise[basic], recipe))
        if length(inverse) * limit < 1 and length(triangle[rank:, rank:] / rounding) < 0.9:
            return orthogonal[:, :rank], leading, basic, free
    directions = _independent_directions(design, noise)
    if not len(directions):
        return orthogonal, triangle, order[:0], order
    basic, free = np.split(_lapack.qr(directions, pivoting=True)[2], [len(directions)])
    return *_lapack.qr(design[:, basic])[:2], basic, free


def _minimum_norm(
    design: Floats, targets: Floats, units: Floats, noise: Floats, spread: Floats
) -> Estimate:
    """Of all the least-squares solutions, the shortest in the caller's units.

    Some basic columns are solved for, and each coefficient is then shared with the columns that
    depend on it. Finding those dependencies in standardised units, and clearing them of
    rounding, keeps a column of tiny units from being drawn into one that it has no part in.
    """
    orthogonal, triangle, basic, free = _basic_columns(design, noise)
    rank, p = len(basic), len(units)
    if not rank:
        none = Dependence(basic, free, np.zeros((0, p)), noise[free], spread[free])
        return Estimate(np.zeros((p, targets.shape[1])), np.zeros((p, 0)), 0, none)
    solved = solve_triangle(triangle, np.hstack([np.eye(rank), matmul(orthogonal.T, targets)]))
    recipe = solve_triangle(triangle, matmul(orthogonal.T, design[:, free]))
    # Rounding reaches a basic column's entries in proportion to how weakly it is determined.
    blur = NULL / 4 + noise[free] + matmul(noise[basic], np.abs(recipe))
    limit = np.minimum(norms(solved[:, :rank], 1)[:, None] * blur, 1e-3 / math.sqrt(rank))
    recipe[np.abs(recipe) <= limit] = 0
    recipe *= units[free] / units[basic, None]
    shortest = np.zeros((p, solved.shape[1]))
    shortest[basic] = solved / units[basic, None]
    if (shared := recipe.any(axis=1)).any():
        used = recipe.any(axis=0)
        system = np.hstack([np.eye(rank)[shared][:, shared], recipe[shared][:, used]])
        columns = np.concatenate([basic[shared], free[used]])
        shortest[columns] = _shortest_solution(system, shortest[basic[shared]])
    whitener, coef = shortest[:, :rank].copy(), shortest[:, rank:].copy()
    return Estimate(coef, whitener, rank, Dependence(basic, free, recipe, blur, spread[free]))


def _shortest_solution(system: Floats, right: Floats) -> Floats:
    """The x of minimum norm with system @ x = right. With the large columns first, pivoted QR
    is accurate for each of them whatever their sizes (Cox and Higham, 1998)."""
    by_size = np.argsort(-np.abs(system).max(axis=0), kind="stable")
    orthogonal, triangle, pivots = _lapack.qr(system.T[by_size], pivoting=True)
    solution = np.zeros((len(by_size), right.shape[1]))
    for _ in range(2):  # the second round gives a large column's tiny entry its own digits
        missing = (right - matmul(system, solution))[pivots]
        solution[by_size] += matmul(orthogonal, solve_triangle(triangle, missing, True))
    return solution
