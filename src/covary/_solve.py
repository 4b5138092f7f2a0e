"""Least squares from a factor: full rank, ridge, or dependent columns."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _lapack
from ._factor import Factor, compact, stack
from ._lapack import matmul, norms
from ._types import Floats

NULL = 1e-13  # a singular value below this fraction of the largest is zero


@dataclass
class Solution:
    """A fit of k targets on p columns, in the caller's units."""

    factor: Factor  # of [X y]
    fits_intercept: bool
    alpha: float
    root: Floats  # the factor's, or without an intercept that of the raw columns
    sizes: Floats  # the norms of its columns
    coef: Floats  # p × k
    level: Floats  # the fitted values at the means of X; 0 without an intercept
    intercept: Floats
    residual_norm: Floats
    # The solved normal equations have the inverse whitener @ whitener.T. None if p exceeds n.
    whitener: Floats | None
    known_rank: int | None = None
    aliased: Any = False  # which coefficients the data do not determine
    intercept_aliased: bool = False

    @property
    def rank(self) -> int:
        if self.known_rank is None:
            p = len(self.coef)
            design = compact(self.root[:, :p]) / _units(self.sizes[:p])
            self.known_rank = len(_independent_svd(design, _noise(self.factor, self.sizes, p))[1])
        return self.known_rank

    def shift(self) -> Floats:
        """What to subtract from a row before applying `coef`."""
        shift = self.factor.shift(len(self.coef))
        if not self.fits_intercept:
            shift[1:] = 0
        return shift


def _units(sizes: Floats) -> Floats:
    return sizes + (sizes == 0)


def _noise(factor: Factor, sizes: Floats, p: int) -> Floats:
    """The rounding in each column as stored, as a fraction of its size. 0 for a constant."""
    stored = np.hypot(sizes[:p], factor.origin[:p] * math.sqrt(factor.weight))
    return factor.rounding[:p] * stored / np.where(sizes[:p] > 0, sizes[:p], np.inf)


def solve(factor: Factor, p: int, intercept: bool, alpha: float) -> Solution:
    """Regress the factor's other columns on its first p."""
    root = factor.root
    if not intercept:
        root = stack(root, np.nan_to_num(factor.origin[None] * math.sqrt(factor.weight)))
    sizes = norms(root)
    noise = _noise(factor, sizes, p) if intercept else factor.rounding[:p]
    solution = Solution(factor, intercept, alpha, root, sizes, *[None] * 5)  # type: ignore[arg-type]
    if np.isnan(factor.origin[:p]).any():
        solution.coef, solution.known_rank = np.full((p, len(sizes) - p), np.nan), 0
    elif not alpha:
        _least_squares(solution, root, _units(sizes[:p]), noise)
    elif len(root) < p:
        solution.coef = _short_ridge(root[:, :p], root[:, p:], alpha)
    else:
        penalised = stack(root, math.sqrt(alpha) * np.eye(p, len(sizes)), p)
        units = np.hypot(sizes[:p], math.sqrt(alpha))
        _least_squares(solution, penalised, units, np.zeros(p))
        solution.known_rank = None
    complete(solution, norms(root[:, p:] - matmul(root[:, :p], solution.coef)))
    return solution


def complete(solution: Solution, residual_norm: Floats) -> None:
    """Fill in what follows from the coefficients."""
    origin, p = solution.factor.origin, len(solution.coef)
    spoiled = origin[p:] - origin[p:]  # NaN for a target that met one
    solution.coef += spoiled
    solution.residual_norm = residual_norm + spoiled
    if solution.fits_intercept:
        solution.level = origin[p:]
        solution.intercept = origin[p:] - matmul(origin[:p], solution.coef)
    else:
        solution.level = solution.intercept = np.zeros(len(spoiled))


def _least_squares(solution: Solution, root: Floats, units: Floats, noise: Floats) -> None:
    p = len(units)
    if len(root) < root.shape[1] and len(root) >= p:
        root = compact(np.vstack([root, np.zeros((root.shape[1] - len(root), root.shape[1]))]))
    design, targets = root[:p, :p] / units, root[:p, p:]
    inverse = _lapack.invert_triangle(design) if len(design) == p else None
    # The inverse's norm bounds the smallest singular value, which spares most fits the SVD.
    if inverse is not None and _norm(inverse) * (NULL * math.sqrt(p) + _norm(noise)) < 1:
        solution.whitener, solution.known_rank = inverse / units[:, None], p
    else:
        left, values, right = _independent_svd(design, noise)
        _minimum_norm(solution, values, right, units, noise)
        targets = matmul(left.T, targets)
    assert solution.whitener is not None
    solution.coef = matmul(solution.whitener, targets)


def _norm(values: Floats) -> float:
    return float(norms(values.ravel("K")))


def _independent_svd(design: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
    """The SVD of unit-norm columns, without the directions that are only rounding."""
    left, values, right = _lapack.svd(design)
    real = values > np.maximum(NULL * values[0], matmul(np.abs(right), noise))
    return left[:, real], values[real], right[real]


def _minimum_norm(
    solution: Solution, values: Floats, right: Floats, units: Floats, noise: Floats
) -> None:
    """Set the whitener that gives, of all the solutions, the shortest in the caller's units.

    Some basic columns are solved for, and each coefficient is then shared with the columns that
    depend on it. Finding those dependencies in standardised units, and clearing them of
    rounding, keeps a column of tiny units from being drawn into one that it has no part in.
    """
    rank, p = right.shape
    solution.whitener, solution.known_rank = np.zeros((p, rank)), rank
    solution.aliased = np.ones(p, bool)
    mean = solution.factor.origin[:p]
    if not rank:
        solution.intercept_aliased = bool(mean.any())
        return
    order = _lapack.qr(right, pivoting=True)[2]
    basic, free = order[:rank], order[rank:]
    solved = _lapack.solve(right[:, basic], np.hstack([np.diag(1 / values), right[:, free]]))
    whitener, recipe = solved[:, :rank] / units[basic, None], solved[:, rank:]
    # Rounding reaches a basic column's entries in proportion to how weakly it is determined.
    blur = 2e-15 + noise[free] + matmul(noise[basic], np.abs(recipe))
    limit = np.minimum(norms(solved[:, :rank], 1)[:, None] * blur, 1e-3 / math.sqrt(rank))
    recipe[np.abs(recipe) <= limit] = 0
    recipe *= units[free] / units[basic, None]
    shared = recipe.any(axis=1)
    solution.aliased[basic[~shared]] = False
    solution.whitener[basic] = whitener
    if shared.any():
        columns = np.concatenate([basic[shared], free])
        sharing = np.vstack([np.eye(len(columns) - len(free)), recipe[shared].T])
        by_size = np.argsort(-np.abs(sharing).max(axis=1), kind="stable")
        orthogonal, triangle, pivots = _lapack.qr(sharing[by_size], pivoting=True)
        shares = _lapack.solve(triangle.T, whitener[shared][pivots])
        solution.whitener[columns[by_size]] = matmul(orthogonal, shares)
    miss = np.abs(mean[free] - matmul(mean[basic], recipe))
    scale = matmul(np.abs(mean[basic]), np.abs(recipe)) + np.abs(mean[free])
    spread = units[free] / math.sqrt(solution.factor.weight) * (solution.sizes[free] > 0)
    solution.intercept_aliased = bool(np.any(miss > np.maximum(1e-9, 10 * blur) * (scale + spread)))


def _short_ridge(design: Floats, targets: Floats, alpha: float) -> Floats:
    left, values, right = _lapack.svd(design)
    real = values > np.finfo(float).eps * math.sqrt(len(values)) * values[0]
    gains = 1 / (values[real] + alpha / values[real])
    return matmul(right[real].T, gains[:, None] * matmul(left[:, real].T, targets))
