"""Dependent columns: how many are independent, which, and the shortest fit that they allow."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from . import _kernels, _lapack
from ._comoments import COMOMENT_ERROR
from ._factor import Factor, compact
from ._lapack import length, matmul, norms, reordered, solve_triangle
from ._types import Floats, quietly

NULL = _kernels.NULL_SHARE
_FEW_ROWS = 160  # up to which the kernel's QR is faster than LAPACK's two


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


def _basis_from(order: Any, rank: int, upper: Floats) -> _Basis:
    leading = np.asfortranarray(upper[:rank, :rank])
    solved = solve_triangle(leading, upper[:rank, rank:])
    return _Basis(order, _lapack.invert_triangle(leading), solved, upper[rank:, rank : len(order)])


def _in_order(system: Floats, order: Any) -> Floats:
    """The triangle of the columns in this order, and the targets."""
    columns = np.concatenate([order, np.arange(len(order), system.shape[1])])
    if len(system) < len(order):
        return _lapack.triangle(system.T[columns].T)
    return reordered(system, columns)


def _leading_basis(system: Floats, p: int, limit: float, pivoting: bool) -> _Basis:
    """The columns that have a pivot above `limit`: as they come, or each the largest left."""
    if len(system) <= _FEW_ROWS:
        return _basis_from(*_kernels.ranked_triangle(system, p, limit, pivoting))
    if pivoting:
        order = _lapack.pivot_order(system[:, :p])
    else:
        order = (np.abs(system.diagonal()[:p]) <= limit).argsort(kind="stable")
    upper = _in_order(system, order)
    return _basis_from(order, int(np.count_nonzero(np.abs(upper.diagonal()[:p]) > limit)), upper)


def _any_basis(system: Floats, noise: Floats, limit: float) -> _Basis:
    """By the cheapest way that is sure."""
    p = len(noise)
    for pivoting in (False, True) if len(system) == p else (True,):
        if _kernels.is_clear(*(basis := _leading_basis(system, p, limit, pivoting)), noise, limit):
            return basis
    directions = _independent_directions(system[:, :p], noise)
    order = _lapack.pivot_order(directions) if len(directions) else basis.order
    return _basis_from(order, len(directions), _in_order(system, order))


def _of_large_columns(system: Floats, basis: _Basis, sizes: Floats, limit: float) -> _Basis:
    """Choose again, preferring columns that are large in the caller's units. Written in terms of
    small ones, two large twins would differ by rounding, and that would pass for a cheap column.
    """
    # The preference is tempered so that a large column's rounding cannot outweigh a small column.
    if not (room := -math.log10(10 * limit * length(basis.inverse))) > 0:
        return basis
    decades = np.log10(sizes[sizes > 0]) - math.log10(sizes.max())
    preference = np.zeros(len(sizes))
    preference[sizes > 0] = 10 ** (decades * min(room / -decades.min(), 1))
    order = _lapack.pivot_order(system[:, : len(sizes)] * preference)
    return _basis_from(order, len(basis.inverse), _in_order(system, order))


def minimum_norm(
    system: Floats, sizes: Floats, noise: Floats, weight: float
) -> tuple[Floats, Callable[[], Floats], float, Dependence]:
    """Of all the least-squares solutions, the shortest in the caller's units; with what gives its
    whitener, and its inflation. `system` is unit-norm columns and targets: a triangle, or short.

    Each coefficient of a basic column is shared with the columns that depend on it. Finding
    those dependencies in standardised units, and clearing them of rounding, keeps a column of
    tiny units from being drawn into one that it has no part in.
    """
    limit = doubt_limit(noise)
    basis = _any_basis(system, noise, limit)
    if len(system) < len(sizes) and len(basis.inverse):
        if (
            max(norms(basis.left).tolist()) < NULL
        ):  # the rows ran out, so the equations hold as stored
            noise = np.zeros(len(noise))
        if not _kernels.of_like_size(sizes):
            basis = _of_large_columns(system, basis, sizes, limit)
    order, inverse, solved, _ = basis
    rank, growth = len(inverse), length(inverse)
    basic, free = order[:rank], order[rank:]
    recipe, blur, spread = _kernels.dependencies(order, inverse, solved, sizes, noise)
    dependence = Dependence(basic, free, recipe, blur, sizes[free] / math.sqrt(weight))
    whitener = partial(_shared_out, order, recipe, spread[:, :rank])
    return _shared_out(order, recipe, spread[:, rank:]), whitener, growth * growth, dependence


def _shared_out(order: Any, recipe: Floats, of_basic: Floats) -> Floats:
    """The shortest coefficients that fit as these do, which are 0 for the free columns."""
    shortest = of_basic.copy("F")
    if not _kernels.share_coefficients(order, recipe, shortest):
        shared, used = norms(recipe, 1).nonzero()[0], norms(recipe).nonzero()[0]
        equations = np.concatenate([np.eye(len(shared)), recipe[shared][:, used]], 1)
        columns = order[np.concatenate([shared, len(recipe) + used])]
        shortest[columns] = shortest_solution(equations, shortest[order[shared]])
    return shortest


@quietly
def shortest_solution(system: Floats, right: Floats) -> Floats:
    """The x of minimum norm with system @ x = right. With the large columns first, pivoted QR is
    accurate for each of them whatever their sizes (Cox and Higham, 1998)."""
    by_size = (-norms(system)).argsort(kind="stable")
    orthogonal, triangle, pivots = _lapack.qr(system.T[by_size], pivoting=True)
    orthogonal = orthogonal[by_size.argsort()]

    def solve(right: Floats) -> Floats:
        return matmul(orthogonal, solve_triangle(triangle, right[pivots], True))

    solution = solve(right)
    # A second round gives a large column's tiny entry its own digits.
    return solution + solve(right - matmul(system, solution))
