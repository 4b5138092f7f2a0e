"""Ridge regression for many penalties at once, and their cross-validated errors.

Arrays have one axis for the targets and then one for the alphas, as scikit-learn's do.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from . import _kernels, _lapack
from ._comoments import COMOMENT_ERROR
from ._factor import Factor, merge, row_products
from ._lapack import length, matmul, norms
from ._projection import Projection
from ._rows import Rows
from ._solve import solve
from ._types import Floats
from ._wide import Columns

# Penalised eigenvalues of a Gram matrix that are this far apart still give solutions to 1e-9.
_RESOLVED = COMOMENT_ERROR / 1e-9
_RESOLVED_FOR_ERRORS = COMOMENT_ERROR / 1e-6  # as for the residuals of any fit


def _resolves(eigenvalues: Floats, alphas: Floats, resolved: float) -> bool:
    return bool(eigenvalues[-1] + min(alphas.tolist()) > resolved * eigenvalues[0])


def _resolved_eigenpairs(
    gram: Floats, alphas: Floats, rank: int | None = None, resolved: float = _RESOLVED
) -> tuple[Floats, Floats] | None:
    """The eigenpairs up to `rank`, unless forming `gram` has lost what the least alpha needs."""
    if not length(gram.diagonal()) < np.inf:
        raise ValueError("the squares of X overflow float64; rescale it to search over alphas")
    values, vectors = _lapack.top_eigenpairs(gram, rank)
    return (values, vectors) if _resolves(values, alphas, resolved) else None


def _decomposed(design: Floats, targets: Floats, alphas: Floats) -> tuple[Floats, Floats, Floats]:
    """The eigenvectors and eigenvalues of design.T @ design, and design.T @ targets along them."""
    tall = len(design) > design.shape[1]
    if tall and (pairs := _resolved_eigenpairs(row_products(design.T), alphas)):
        values, axes = pairs
        return axes, values, matmul(axes, matmul(design.T, targets))
    left, deviations, axes = _lapack.svd(design)
    return axes, deviations**2, deviations[:, None] * matmul(left.T, targets)


def _damped(along: Floats, values: Floats, alphas: Floats) -> Floats:
    return along[:, :, None] / (values[:, None, None] + alphas)


def _combine(matrix: Floats, shares: Floats) -> Floats:
    """matrix @ shares, for each target and alpha."""
    return matmul(matrix, shares.reshape(len(shares), -1)).reshape(-1, *shares.shape[1:])


def ridge_path(summary: Factor, p: int, intercept: bool, alphas: Floats) -> Floats:
    """The coefficients of the factor's other columns on its first p, from one decomposition."""
    if not alphas.all():
        path = np.repeat(solve(summary, p, intercept, 0.0).coef[..., None], len(alphas), 2)
        if alphas.any():
            path[..., alphas > 0] = ridge_path(summary, p, intercept, alphas[alphas > 0])
        return path
    root = summary.root_about(intercept)
    design, targets = np.ascontiguousarray(root[:, :p]), root[:, p:]
    rank = max(summary.n - intercept, 1)  # centring and merging add rows but no directions
    if len(design) <= p and (pairs := _resolved_eigenpairs(row_products(design), alphas, rank)):
        values, vectors = pairs
        dual = _combine(vectors.T, _damped(matmul(vectors, targets), values, alphas))
        return _combine(design.T, dual)
    axes, values, along = _decomposed(design, targets, alphas)
    return _combine(axes.T, _damped(along, values, alphas))


def intercepts(summary: Factor, coef: Floats) -> Floats:
    """The intercepts that go with the coefficients of one alpha."""
    return _kernels.intercepts(summary.origin, coef)


def _to_residuals(path: Floats) -> Floats:
    """What a row of [X y] is multiplied by to give its residuals."""
    _, targets, count = path.shape
    return np.concatenate([-path, np.repeat(np.eye(targets)[..., None], count, 2)])


def all_but_each(folds: Sequence[Factor]) -> Iterator[Factor]:
    """For each fold, the others merged: those before it with those after it."""
    after = list(accumulate(folds[:0:-1], merge))
    yield after.pop()
    for before in accumulate(folds[:-1], merge):
        yield merge(before, after.pop()) if after else before


def held_out_r2(train: Factor, test: Factor, path: Floats, intercept: bool) -> Floats:
    """R² on the test rows for each alpha, averaged over the targets, as `r2_score` defines it."""
    if test.n < 2:
        return np.full(path.shape[-1], np.nan)
    gap = (test.shift() - train.shift(centred=intercept))[1:].sum(axis=0)
    rows = np.vstack([test.root, gap * test.weight**0.5])
    errors = _combine(rows, _to_residuals(path))
    residual = norms(errors.reshape(len(errors), -1)).reshape(errors.shape[1:])
    total = norms(test.root[:, len(path) :])[:, None]
    unexplained = np.divide(residual, total, out=np.sign(residual), where=total > 0) ** 2
    return 1 - unexplained.mean(axis=0)


class LeaveOneOut:
    """Each row's residual under a fit to all the others, which is e / (1 - h).

    Here e is its residual under the fit to all rows and h its leverage. In the principal axes, h
    is a weighted sum of the row's squared scores, so all the alphas share one projection.
    """

    def __init__(self, summary: Factor, p: int, intercept: bool, alphas: Floats) -> None:
        root = summary.root_about(intercept)
        self.shape = root.shape[1] - p, len(alphas)
        self.model = (
            summary.shift(centred=intercept),
            *_decomposed(root[:, :p], root[:, p:], alphas),
            alphas,
            intercept / summary.weight,
        )

    def errors(self, rows: Rows) -> Floats:
        errors = np.empty((rows.table.rows, *self.shape))
        _kernels.leave_one_out(rows.table, rows.weight_table, rows.unit, *self.model, errors)
        return errors

    def sum_of_squares(self, rows: Rows) -> Floats:
        """The weighted sum of the squared errors, without holding them all."""
        return _kernels.leave_one_out(rows.table, rows.weight_table, rows.unit, *self.model)


def weighted(errors: Floats, weights: Any) -> Floats:
    """Errors times the roots of their rows' weights, in place. Weight 0 clears a NaN too."""
    if weights is not None:
        errors[weights == 0] = 0
        errors *= np.sqrt(weights, dtype=np.float64)[:, None, None]
    return errors


def wide_leave_one_out(
    columns: Columns, intercept: bool, alphas: Floats
) -> tuple[Floats, Floats | None]:
    """The errors of `LeaveOneOut` for rows that the columns can fit exactly, and the path of
    coefficients if it is as accurate as a refit would be.

    There h is near 1 and e near 0. With K = X X.T + alpha I, their ratio is K⁻¹y / diag(K⁻¹),
    in which nothing cancels.
    """
    rows, p, n = columns.rows, columns.p, columns.factor.n
    centre = columns.factor.shift(centred=intercept)
    gram, axes = columns.gram(centred=intercept), None
    # Centring has removed one direction, which must not count towards diag(K⁻¹). It is given a
    # negative eigenvalue, so that it is the one left out.
    if intercept:
        null = columns.root_weights()
        gram -= null[:, None] * (null * (gram.trace() / n or 1))
    if not (pairs := _resolved_eigenpairs(gram, alphas, n - intercept, _RESOLVED_FOR_ERRORS)):
        basis = _complement(null) if intercept else np.eye(n)
        design = columns.copy(range(p), intercept)
        left, deviations, axes = _lapack.svd(matmul(basis, design))
        pairs = deviations**2, matmul(left.T, basis)
    values, vectors = pairs
    shares = _damped(matmul(vectors, columns.targets(intercept)), values, alphas)
    dual = _combine(vectors.T, shares)
    errors = dual / matmul(vectors.T**2, 1 / (values[:, None] + alphas))[:, None]
    if axes is None:
        path = columns.combine_rows(dual.reshape(n, -1).T, centred=intercept).T
        path = path.reshape(p, *dual.shape[1:])
    else:
        path = _combine(axes.T * deviations, shares)
    if rows.weights is not None:
        # `Columns` may reorder the rows. One of weight 0 is out of the full fit already.
        every = np.empty((rows.table.rows, *dual.shape[1:]))
        if n < len(every):
            residuals = Projection(centre, _to_residuals(path).reshape(centre.shape[1], -1))
            every = residuals(rows.table).reshape(every.shape)
        every[columns.kept] = errors / columns.roots[:, None, None]
        errors = every
    accurate = axes is None and _resolves(values, alphas, _RESOLVED)
    return errors, path if accurate else None


def _complement(unit: Floats) -> Floats:
    """Orthonormal rows at right angles to a positive unit vector, by Householder's reflection."""
    normal = unit.copy()
    normal[0] += 1
    return (np.eye(len(unit)) - np.outer(normal, normal / normal[0]))[1:]
