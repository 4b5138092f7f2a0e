"""The routes from rows to principal axes, and the choice among them."""

import math
from typing import NamedTuple

import numpy as np

from . import _kernels, _krylov, _lapack
from ._comoments import COMOMENT_ERROR, Comoments, comoments, derived_comoments
from ._dependence import NULL
from ._factor import (
    CACHED,
    FINAL_TOLERANCE,
    SMALL,
    Factor,
    column_norms,
    factor,
    rootless_factor,
    row_products,
)
from ._lapack import length, matmul, norms
from ._rows import Rows
from ._tables import check_memory
from ._types import Floats
from ._wide import Columns

# An eigenvalue of a Gram matrix keeps the promised digits down to this fraction of the largest.
_RESOLVED = COMOMENT_ERROR / (2 * FINAL_TOLERANCE)
_RESOLVED_FOR_FLOAT32 = 1e-10  # the same, for the fewer digits that float32 input is promised
_RESOLVED_IN_FLOAT32 = 1e-4  # and if the products, too, were taken in float32
_APART = 2e-3  # a gap, as a fraction of the largest eigenvalue, that leaves an axis right to 1e-13

Choice = int | float | str | None


class Spectrum(NamedTuple):
    """The leading singular values and axes of the centred, and perhaps scaled, rows."""

    factor: Factor  # for the counts and means; it may have no root
    sizes: Floats  # the norms of the centred columns, before scaling
    values: Floats
    axes: Floats
    null: float = NULL  # the fraction of the largest value that this route cannot tell from 0


def column_factors(summary: Factor, sizes: Floats, scale: bool) -> Floats:
    """What each centred column is multiplied by. A constant one is left as it is."""
    if not scale or summary.n < 2:
        return np.ones(len(sizes))
    root_divisor = math.sqrt(summary.divisor)
    if np.any((sizes > 0) & (sizes < 1e-308 * root_divisor)):
        raise ValueError("a column's deviation is below float64's range, 1e-308; scale it up")
    return np.divide(root_divisor, sizes, np.ones(len(sizes)), where=sizes > 0)


def check_fits(count: int, limit: int) -> int:
    if count > limit:
        raise ValueError(f"n_components={count} exceeds min(rows, columns) = {limit}")
    return count


def choose_count(choice: Choice, values: Floats, limit: int) -> int:
    """How many components to keep, given all the singular values and min(n, p)."""
    if choice is None or isinstance(choice, int):
        return check_fits(choice or limit, limit)
    if not values[0] > 0:
        return 1
    variances = np.zeros(limit)
    variances[: len(values)] = (values[:limit] / values[0]) ** 2
    if isinstance(choice, str):
        return int(np.argmax(np.linspace(variances[0], variances[-1], limit) - variances)) + 1
    reached = np.cumsum(variances) / variances.sum()
    return min(int(np.searchsorted(reached, choice - 1e-14)) + 1, limit)


def of_factor(summary: Factor, scale: bool, choice: Choice = None) -> Spectrum:
    """From the factor, which has the singular values and axes of the rows: all of them by
    LAPACK's SVD, unless `choice` asks for a few that its products resolve."""
    root, sizes = summary.root, column_norms(summary.root)
    limit = min(summary.n, len(sizes))
    if not summary.n or not _kernels.all_finite(summary.origin):
        return Spectrum(
            summary, sizes, np.full(limit, np.nan), np.full((limit, len(sizes)), np.nan)
        )
    if len(sizes) == 1 and not scale:
        return Spectrum(summary, sizes, sizes, np.array([[1.0]]))
    if len(root) < limit:
        root = np.vstack([root, np.zeros((limit - len(root), len(sizes)))])
    root = root * column_factors(summary, sizes, scale) if scale else root
    # For a dozen values or fewer, the SVD is as fast.
    if isinstance(choice, int) and limit > max(choice, 12) and (leading := _leading(root, choice)):
        return Spectrum(summary, sizes, *leading)
    _, values, axes = _lapack.svd(root)
    return Spectrum(summary, sizes, values[:limit], axes[:limit])


def _leading(root: Floats, count: int) -> tuple[Floats, Floats] | None:
    """Singular values and axes from the smaller Gram matrix, if that resolves them and the sum
    of the other squares."""
    total, wide = length(root), len(root) < root.shape[1]
    if not 1e-100 < total < 1e100:
        return None
    values, vectors = _lapack.top_eigenpairs(row_products(root if wide else root.T), count)
    if not min(values[-1], total * total - values.sum()) > _RESOLVED * values[0]:
        return None
    values = np.sqrt(values)
    return values, matmul(vectors / values[:, None], root) if wide else vectors


def by_svd(rows: Rows, scale: bool) -> Spectrum:
    """LAPACK's SVD of a centred copy of the rows."""
    columns = Columns(rows)
    if not _kernels.all_finite(columns.sizes) or not columns.factor.n:
        return of_factor(factor(rows, FINAL_TOLERANCE), scale)
    check_memory(2 * rows.table.rows, columns.p, "the SVD of the centred data")
    factors = column_factors(columns.factor, columns.sizes, scale) / columns.shift[0]
    _, values, axes = _lapack.svd(columns.rows.centred(columns.shift, factors * rows.unit**0.5))
    return Spectrum(columns.factor, columns.sizes, values, axes)


def by_covariance(rows: Rows, scale: bool) -> Spectrum:
    """LAPACK's SVD of the covariance matrix, which loses the small components."""
    known = comoments(rows)
    if not (prepared := _scaled_comoments(rows, known, scale)):
        return of_factor(factor(rows, FINAL_TOLERANCE, known), scale)
    summary, sizes, matrix = prepared
    _, values, axes = _lapack.svd(matrix)
    return Spectrum(summary, sizes, np.sqrt(values), axes, 3e-8 * len(sizes) ** 0.25)


def by_fastest_route(rows: Rows, choice: Choice, scale: bool) -> Spectrum:
    """Each shortcut checks its own accuracy, and leaves the rest to the SVD of the factor."""
    n, p = rows.table.rows, rows.table.columns
    if found := _by_one_copy(rows, choice or p, scale):
        return found
    if p < 3 or (n < 16 and n * p <= SMALL):  # the SVD costs no more than a shortcut
        return of_factor(factor(rows, FINAL_TOLERANCE), scale)
    single = rows.X.output_type() is np.float32
    few = isinstance(choice, int) and _krylov.affordable_passes(n, p, choice) >= 5
    if (few or n <= p) and (columns := Columns(rows)).ordinary:
        if few and isinstance(choice, int):
            found = _by_iteration(columns, choice, scale, 1e-6 if single else FINAL_TOLERANCE)
        if not found and n <= p:
            found = _by_row_products(columns, choice, scale)
    if not found and single and n > p >= 64 and n >= 4096:
        found = _by_float32_products(rows, choice, scale)
    known = None
    if not found and n > p:
        known = comoments(rows)
        resolved = _RESOLVED_FOR_FLOAT32 if single else _RESOLVED
        found = _by_eigenpairs(rows, known, choice, scale, resolved)
    return found or of_factor(factor(rows, FINAL_TOLERANCE, known), scale)


def _by_one_copy(rows: Rows, count: Choice, scale: bool) -> Spectrum | None:
    """In one call to a kernel, if the table has few rows and one short side."""
    table = rows.table
    n, p = table.rows, table.columns
    small = min(n, p) <= _kernels.SMALL_SIDE and n <= 512 and n * p <= CACHED
    if not (small and type(count) is int and rows.unit == 1):
        return None
    found = _kernels.small_pca(table, rows.weight_table, rows.omit, scale, count, _RESOLVED)
    if not found:
        return None
    n, weight, divisor, columns, values, axes = found
    summary = Factor(n, weight, divisor, columns[0], columns[1], columns[:0], table.rounding())
    return Spectrum(summary, columns[2], values, axes)


def _by_iteration(columns: Columns, count: int, scale: bool, tolerance: float) -> Spectrum | None:
    factors = column_factors(columns.factor, columns.sizes, scale)
    pairs = _krylov.top_axes(columns, factors, count, tolerance)
    return Spectrum(columns.factor, columns.sizes, np.sqrt(pairs[0]), pairs[1]) if pairs else None


def _scaled_comoments(
    rows: Rows, known: Comoments, scale: bool
) -> tuple[Factor, Floats, Floats] | None:
    if known.n < 2 or rows.unit != 1 or not _kernels.is_ordinary(known.mean):
        return None
    sizes = _kernels.diagonal_roots(known.matrix)
    if not _kernels.all_finite(sizes):
        return None
    summary, matrix = rootless_factor(rows, known), known.matrix
    if scale:
        factors = column_factors(summary, sizes, scale)
        matrix = matrix * factors * factors[:, None]
    return summary, sizes, matrix


def _by_eigenpairs(
    rows: Rows, known: Comoments, choice: Choice, scale: bool, resolved: float
) -> Spectrum | None:
    if not (prepared := _scaled_comoments(rows, known, scale)):
        return None
    summary, sizes, matrix = prepared
    limit = min(known.n, len(sizes))
    wanted = choice if isinstance(choice, int) else limit
    # The diagonal brackets the eigenvalues, and can show at no cost that they are too far apart.
    if choice is None and matrix.diagonal().min() < resolved * matrix.diagonal().max():
        return None
    values, axes = _lapack.top_eigenpairs(matrix, wanted)
    roots = np.sqrt(values)
    count = choose_count(choice, roots, limit)
    if not values[count - 1] > resolved * values[0]:
        # One small value that lies far from the rest has a sharp axis, and is measured along it.
        # For a few columns, QR is faster.
        alone = count == len(sizes) > 8 and values[-2] > _APART * values[0]
        if not alone or resolved == _RESOLVED_IN_FLOAT32:
            return None
        last = axes[-1] * column_factors(summary, sizes, scale)
        roots[-1] = math.sqrt(max(derived_comoments(rows, known.mean, last[:, None])[1].item(), 0))
    return Spectrum(summary, sizes, roots, axes)


def _by_float32_products(rows: Rows, choice: Choice, scale: bool) -> Spectrum | None:
    """A vector holds twice as many of these."""
    known = comoments(rows, single=True)
    found = _by_eigenpairs(rows, known, choice, scale, _RESOLVED_IN_FLOAT32)
    if not (found and _in_float32_range(known, found.sizes)):
        return None
    count = choose_count(choice, found.values, min(known.n, len(found.sizes)))
    squares = (found.sizes * column_factors(found.factor, found.sizes, scale)) ** 2
    # Repeated values round alike, so a sum can be off by 1e-6 of its column's own squares.
    exposed = matmul(found.axes[:count] ** 2, squares)
    return found if np.all(found.values[:count] ** 2 > 0.03 * exposed) else None


def _in_float32_range(known: Comoments, sizes: Floats) -> bool:
    """Whether no float32 product underflowed. A column that did may look constant."""
    typical = np.where(sizes > 0, sizes / math.sqrt(known.n), np.abs(known.mean[1]))
    return bool(np.all((typical == 0) | (typical > 1e-12)))


def _by_row_products(columns: Columns, choice: Choice, scale: bool) -> Spectrum | None:
    n = columns.factor.n
    factors = column_factors(columns.factor, columns.sizes, scale) if scale else None
    wanted = choice if isinstance(choice, int) else n
    values, shares = _lapack.top_eigenpairs(columns.gram(factors), wanted)
    values[n - 1 :] = 0  # centring takes one dimension
    count = choose_count(choice, np.sqrt(values), n)
    real = min(count, n - 1)
    if not values[real - 1] > _RESOLVED * values[0]:
        return None
    axes = columns.combine_rows(shares[:real] / np.sqrt(values[:real, None]), factors)
    if count > real:
        axes = np.vstack([axes, _normal_to(axes)])
    return Spectrum(columns.factor, columns.sizes, np.sqrt(values), axes)


def _normal_to(axes: Floats) -> Floats:
    """A unit vector at right angles to orthonormal rows."""
    vector = np.zeros(axes.shape[1])
    vector[np.argmin(norms(axes))] = 1
    for _ in range(2):
        vector -= matmul(matmul(axes, vector), axes)
    return vector / length(vector)
