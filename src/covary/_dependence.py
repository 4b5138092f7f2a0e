"""Dependent columns: how many are independent, which, and the shortest fit that they allow."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from . import _kernels, _lapack
from ._cholesky import TAME
from ._comoments import COMOMENT_ERROR
from ._factor import Factor, compact
from ._lapack import length, matmul, norms, reordered, solve_triangle
from ._types import Floats, quietly

NULL = 1e-13  # a singular value below this fraction of the largest is zero
_ALIKE = 1e3  # a ratio of sizes whose square, times rounding, is below 1e-9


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


def stored_noise(factor: Factor, sizes: Floats, centred: bool) -> Floats:
    """The rounding in each column as stored, as a fraction of its size. 0 for a constant."""
    if not centred:
        return factor.rounding[: len(sizes)]
    return _kernels.stored_noise(sizes, factor.origin, factor.rounding, math.sqrt(factor.weight))


def doubt_limit(noise: Floats) -> float:
    """Unit-norm columns whose singular values all exceed this are independent."""
    return NULL * math.sqrt(len(noise)) + length(noise)


def rank_of_root(root: Floats, sizes: Floats, noise: Floats) -> int:
    design = compact(_kernels.unit_columns(root, sizes, len(root)))
    return len(_independent_directions(design, noise))


def rank_of_row_products(products: Floats, sizes: Floats, noise: Floats) -> int:
    values, stored = _lapack.top_eigenpairs(products)[0], length(noise * sizes)
    null = max(len(values) * COMOMENT_ERROR * values[0], stored * stored / len(values))
    return int(np.count_nonzero(values > null))


def _independent_directions(design: Floats, noise: Floats) -> Floats:
    """The right singular vectors of unit-norm columns, without those that are only rounding."""
    _, values, right = _lapack.svd(design)
    return right[values > np.maximum(NULL * values[0], matmul(np.abs(right), noise))]


class _Basis(NamedTuple):
    """As many unit-norm columns as their rank, and the regression of the rest on them."""

    order: Any  # of the columns, with these first
    inverse: Floats  # of their triangle
    solved: Floats  # the coefficients of the other columns, and then of the targets
    left: Floats  # what those leave of the other columns

    def is_clear(self, noise: Floats, limit: float) -> bool:
        """Whether no singular value lies near the line, and no large multiples cancel."""
        rank, noise = len(self.inverse), noise[self.order]
        free = len(noise) - rank
        recipe = np.abs(self.solved[:, :free])
        if not length(self.inverse) * limit < 1 or not length(recipe) < TAME * math.sqrt(free + 1):
            return False
        rounding = np.maximum(NULL, noise[rank:] + matmul(noise[:rank], recipe))
        return length(self.left / rounding) < 0.9


def _basis(system: Floats, order: Any, limit: float, rank: int | None = None) -> _Basis:
    """The first columns in `order`: `rank` of them, or as many as have a pivot above `limit`."""
    p = len(order)
    upper = reordered(system, np.concatenate([order, np.arange(p, system.shape[1])]))
    if rank is None:
        rank = int(np.count_nonzero(np.abs(upper.diagonal()[:p]) > limit))
    leading = np.asfortranarray(upper[:rank, :rank])
    solved = solve_triangle(leading, upper[:rank, rank:])
    return _Basis(order, _lapack.invert_triangle(leading), solved, upper[rank:, rank:p])


def _any_basis(system: Floats, noise: Floats, limit: float) -> _Basis:
    """For a triangle of unit-norm columns and the targets, by the cheapest way that is sure."""
    design = system[:, : len(noise)]
    if len(design) == len(noise):
        order = (np.abs(design.diagonal()) <= limit).argsort(kind="stable")
        if (basis := _basis(system, order, limit)).is_clear(noise, limit):
            return basis
    order = _lapack.pivot_order(design)
    if (basis := _basis(system, order, limit)).is_clear(noise, limit):
        return basis
    directions = _independent_directions(design, noise)
    order = _lapack.pivot_order(directions) if len(directions) else order
    return _basis(system, order, limit, len(directions))


def of_like_size(sizes: Floats) -> bool:
    """Whether no column's rounding is large enough to matter beside a smaller column."""
    varying = sizes[sizes > 0]
    return bool(varying.max() / _ALIKE <= varying.min())


def _of_large_columns(system: Floats, basis: _Basis, sizes: Floats, limit: float) -> _Basis:
    """Choose again, preferring columns that are large in the caller's units. Written in terms of
    small ones, two large twins would differ by rounding, and that would pass for a cheap column.
    """
    # The preference is tempered so that a large column's rounding cannot outweigh a small column.
    room = -math.log10(10 * limit * length(basis.inverse))
    if not room > 0 or of_like_size(sizes):
        return basis
    decades = np.log10(sizes[sizes > 0]) - math.log10(sizes.max())
    preference = np.zeros(len(sizes))
    preference[sizes > 0] = 10 ** (decades * min(room / -decades.min(), 1))
    order = _lapack.pivot_order(system[:, : len(sizes)] * preference)
    return _basis(system, order, limit, len(basis.inverse))


def minimum_norm(
    system: Floats, sizes: Floats, noise: Floats, weight: float
) -> tuple[Floats, Floats, float, Dependence]:
    """Of all the least-squares solutions, the shortest in the caller's units; with its whitener
    and inflation. `system` is a triangle of unit-norm columns and the targets.

    Each coefficient of a basic column is shared with the columns that depend on it. Finding
    those dependencies in standardised units, and clearing them of rounding, keeps a column of
    tiny units from being drawn into one that it has no part in.
    """
    limit = doubt_limit(noise)
    basis = _any_basis(system, noise, limit)
    if len(system) < len(sizes) and len(basis.inverse):
        if norms(basis.left).max() < NULL:  # the rows ran out, so the equations hold as stored
            noise = np.zeros(len(noise))
        basis = _of_large_columns(system, basis, sizes, limit)
    order, inverse, solved, _ = basis
    rank, growth = len(inverse), length(inverse)
    basic, free = order[:rank], order[rank:]
    recipe, blur, shortest = _kernels.dependencies(inverse, solved, order, sizes, noise, NULL)
    if len(shared := norms(recipe, 1).nonzero()[0]):
        used = norms(recipe).nonzero()[0]
        equations = np.concatenate([np.eye(len(shared)), recipe[shared][:, used]], 1)
        columns = np.concatenate([basic[shared], free[used]])
        tame = length(equations) < TAME * math.sqrt(len(columns))
        shortest[columns] = shortest_solution(equations, shortest[basic[shared]], tame)
    dependence = Dependence(basic, free, recipe, blur, sizes[free] / math.sqrt(weight))
    return shortest[:, rank:].copy(), shortest[:, :rank], growth * growth, dependence


@quietly
def shortest_solution(system: Floats, right: Floats, tame: bool = False) -> Floats:
    """The x of minimum norm with system @ x = right. A `tame` system is well conditioned."""
    solve = _by_rows(system) if tame else _by_sorted_columns(system)
    solution = solve(right)
    # A second round gives a large column's tiny entry its own digits.
    return solution + solve(right - matmul(system, solution))


def _by_rows(system: Floats) -> Callable[[Floats], Floats]:
    """As a combination of the rows, in which twins get their exact shares however small."""
    root = _lapack.cholesky(matmul(system, system.T))
    return lambda right: matmul(system.T, _lapack.solve_cholesky(root, right))


def _by_sorted_columns(system: Floats) -> Callable[[Floats], Floats]:
    """With the large columns first, pivoted QR is accurate for each of them whatever their sizes
    (Cox and Higham, 1998)."""
    by_size = (-norms(system)).argsort(kind="stable")
    orthogonal, triangle, pivots = _lapack.qr(system.T[by_size], pivoting=True)
    orthogonal = orthogonal[by_size.argsort()]
    return lambda right: matmul(orthogonal, solve_triangle(triangle, right[pivots], True))
