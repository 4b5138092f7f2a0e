"""Rows to a factor of their co-moments, as accurate as QR would make it; and merging factors."""

import math
from typing import Any, NamedTuple

import numpy as np

from . import _kernels, _lapack
from ._comoments import COMOMENT_ERROR, Comoments, comoments, derived_comoments
from ._input import Data
from ._lapack import length, matmul, norms, solve_triangle
from ._rows import Rows
from ._series import RESIDUAL, SLOPE, X_MEAN, XX, Y_MEAN, summarise
from ._tables import no_shift
from ._types import Floats

SMALL = 10_000  # values, up to which the most accurate method costs no more than its call

# How right a factor's co-moments must be. One that is the last word on its rows serves a PCA or
# a stream. One whose regression will be refined need only give standard errors.
FINAL_TOLERANCE = 1e-9
REFINED_TOLERANCE = 1e-7
_SMALL_TOLERANCE = 1e-11

_CHEAP_COPY = 20_000  # values, up to which QR costs less than setting up a further pass
_RESOLVED = 3e-7  # a part of a column that its co-moments can tell from nothing
_NEGLIGIBLE = 1e-11  # a part of a column whose own rounding cannot matter


class Factor(NamedTuple):
    """A summary of rows in which root.T @ root is the matrix of centred co-moments.

    `root` is upper triangular, or has fewer rows than columns. A column that met a NaN has a NaN
    mean and is zero in `root`.
    """

    n: int
    weight: float
    divisor: float  # n - 1, without weights
    origin: Floats
    offset: Floats  # the means are origin + offset
    root: Floats
    rounding: Floats  # the relative spacing of each column's type

    def shift(self, columns: int | None = None, centred: bool = True) -> Floats:
        """The means of the leading columns, or else zeros, as the kernels take them."""
        origin = self.origin[:columns]
        shift = no_shift(len(origin))
        if centred:
            shift[1], shift[2] = origin, self.offset[:columns]
        return shift

    def root_about(self, centred: bool) -> Floats:
        """`root`, or else the root of the columns as they are, with their means."""
        if centred:
            return self.root
        return stack(self.root, np.nan_to_num(self.origin[None] * math.sqrt(self.weight)))

    def without_root(self) -> "Factor":
        return Factor(*self[:5], np.empty((0, len(self.origin))), self.rounding)

    def take(self, columns: list[int]) -> "Factor":
        if columns == list(range(len(self.origin))):
            return self
        origin, offset, rounding = (
            self.origin[columns],
            self.offset[columns],
            self.rounding[columns],
        )
        return Factor(*self[:3], origin, offset, compact(self.root[:, columns]), rounding)


def compact(rows: Floats) -> Floats:
    """Rows with the same products: a triangle, if they are at least as many as the columns.
    It may overwrite them."""
    return _lapack.triangle(rows) if len(rows) >= rows.shape[1] else rows


def row_products(rows: Floats) -> Floats:
    """rows @ rows.T, by the threaded pass."""
    table = _kernels.Table([rows.T])
    return _kernels.Products(table, None, False, no_shift(len(rows))).uncentred()


def reordered(upper: Floats, order: Any) -> Floats:
    """The triangle of the same columns in another order. Those that stay in front cost nothing."""
    moved = upper.T[order].T
    first = next((j for j, column in enumerate(order.tolist()) if column != j), len(upper))
    if first < len(upper):
        moved[first:, first:] = _lapack.triangle(moved[first:, first:])
    return moved


def stack(root: Floats, rows: Floats, triangular_rows: int = 0) -> Floats:
    """The root after adding `rows`, the last `triangular_rows` of which are upper triangular."""
    if len(root) == root.shape[1]:
        return _lapack.extend_triangle(root, rows, triangular_rows)
    return compact(np.concatenate([root.T, rows.T], 1).T)


def merge(a: Factor, b: Factor) -> Factor:
    """The factor of a's rows and b's together."""
    if len(a.root) < len(b.root):
        a, b = b, a
    weight, divisor, origin, offset, between = _kernels.merge_centres(*a[1:5], *b[1:5])
    triangular = len(b.root) if len(b.root) == len(origin) else 0
    rows = np.empty((1 + len(b.root), len(origin)), order="F")
    rows[0], rows[1:] = between, b.root
    if _kernels.all_finite(origin):
        root = stack(a.root, rows, triangular)
    else:
        clean = np.isfinite(origin)
        root = stack(a.root * clean, np.where(clean, rows, 0), triangular)
    rounding = np.maximum(a.rounding, b.rounding)
    return Factor(a.n + b.n, weight, divisor, origin, offset, root, rounding)


def factor(rows: Rows, tolerance: float, known: Comoments | None = None) -> Factor:
    """The factor of the rows, with co-moments right to `tolerance` in every direction.

    `known` spares the first pass, and is used up. An infinity is an error; so is a NaN, unless
    the policy allows.
    """
    n, q = rows.table.rows, rows.table.columns
    root: Floats | None = None
    totals: Any
    if known is None and q <= 2 and n > 2 and (pair := _of_pair(rows, tolerance)):
        totals, mean, root = pair
    elif known is None and n <= (2 * q if n * q <= SMALL else q):
        rows = rows.without_gaps()
        summaries = rows.column_summaries()
        totals, mean = summaries[:3, 0].tolist(), summaries[X_MEAN]
    else:
        known = known or comoments(rows)
        totals, mean = known[:3], known.mean
    means = mean if _kernels.is_ordinary(mean) else mean / mean[0]
    origin, offset = means[1], means[2]
    if means is not mean and not _kernels.all_finite(origin):
        rows.refuse_nonfinite()
        return _of_clean_columns(rows, tolerance, np.isfinite(origin), totals)
    if totals[0] == 0:
        root = np.zeros((0, q))
    elif known is not None:
        root = _from_comoments(rows, known, _SMALL_TOLERANCE if n * q <= SMALL else tolerance)
    elif root is None:
        root = _by_reflections(rows, mean)
    if rows.unit != 1:
        with np.errstate(over="ignore"):
            root *= math.sqrt(rows.unit)
        if not np.isfinite(root).all():
            raise ValueError(
                "weights times the data's squares exceed 1e616; scale the weights down"
            )
    weight, divisor = totals[1] * rows.unit, totals[2] * rows.unit
    return Factor(int(totals[0]), weight, divisor, origin, offset, root, rows.rounding())


def rootless_factor(rows: Rows, known: Comoments) -> Factor:
    """The counts and means of ordinary co-moments."""
    n, weight, divisor, mean, _ = known
    return Factor(n, weight, divisor, mean[1], mean[2], mean[:0], rows.rounding())


def root_of_comoments(matrix: Floats) -> Floats:
    """A root that is right to about 1e-7 of each column's norm, however weak they are."""
    sizes = _kernels.diagonal_roots(matrix)
    root, order = _lapack.pivoted_cholesky(_kernels.to_unit_columns(matrix.copy(), sizes))
    return reordered(root, order.argsort()) * sizes


def _by_reflections(rows: Rows, mean: Floats) -> Floats:
    """Householder QR of a centred copy, or the copy itself if that is no larger."""
    return compact(rows.without_gaps().centred(mean, 1 / mean[0]))


def _columns(rows: Rows) -> Data:
    blocks = rows.X.blocks + (rows.y.blocks if rows.y else [])
    return Data("X", blocks, (rows.table.rows, rows.table.columns))


def _of_pair(rows: Rows, tolerance: float) -> tuple[list[float], Floats, Floats] | None:
    """The totals, means and root of one or two columns, from the faster kernel for series."""
    if rows.table.columns == 1:
        one = rows.column_summaries()
        s = one[: XX + 1, 0].tolist()
        return s[:3], one[X_MEAN], np.array([[math.sqrt(s[XX]) / s[X_MEAN][0]]])
    blocks: Any = rows.X.blocks + (rows.y.blocks if rows.y else [])
    if len(blocks) == 1:
        blocks = blocks[0].T if type(blocks[0]) is np.ndarray else rows.X.take([0, 1]).blocks
    x, y = _kernels.Table([blocks[0]]), _kernels.Table([blocks[1]])
    s = summarise(x, y, rows.weight_table, rows.omit, "summary")[:, 0].tolist()
    x_norm, y_scale = math.sqrt(s[XX]), s[Y_MEAN][0]
    along, across = s[SLOPE] * x_norm, math.sqrt(s[RESIDUAL])
    # That kernel takes a residual sum by subtraction, to 1e-7 at worst, unless it is so small a
    # part of y's squares that it has to be measured afresh.
    afresh = across < 0.9 * math.sqrt(_kernels.REFIT_SHARE) * abs(along)
    if tolerance < 1e-7 and across * math.sqrt(tolerance) < 2e-7 * abs(along) and not afresh:
        return None
    root = np.array([[x_norm / s[X_MEAN][0], along / y_scale], [0, across / y_scale]])
    return s[:3], np.array([*zip(s[X_MEAN], s[Y_MEAN])]), root


def _of_clean_columns(rows: Rows, tolerance: float, clean: Any, totals: list[float]) -> Factor:
    q = len(clean)
    origin, offset, root = np.full(q, np.nan), np.zeros(q), np.zeros((0, q))
    if clean.any():
        part = factor(
            rows.with_columns(_columns(rows).take(np.flatnonzero(clean).tolist())), tolerance
        )
        root = np.zeros((len(part.root), q))
        origin[clean], offset[clean], root[:, clean] = part.origin, part.offset, part.root
    weight, divisor = totals[1] * rows.unit, totals[2] * rows.unit
    return Factor(int(totals[0]), weight, divisor, origin, offset, root, rows.rounding())


def _from_comoments(rows: Rows, known: Comoments, tolerance: float) -> Floats:
    sizes = _kernels.diagonal_roots(known.matrix)
    gram = _kernels.to_unit_columns(known.matrix, sizes)
    root = _lapack.cholesky(gram)
    growth = _lapack.inverse_norms(root)
    if len(root) < len(gram) or not length(growth) < math.sqrt(tolerance / COMOMENT_ERROR):
        if rows.table.rows * len(gram) <= _CHEAP_COPY:
            return _by_reflections(rows, known.mean)
        units = np.where(sizes, sizes, 1)
        root = _by_further_passes(
            rows, known.mean, gram, units, *_split(gram, root, growth, tolerance), tolerance
        )
    return _kernels.to_true_columns(root, sizes, known.mean)


def _trusted(growth: Floats, tolerance: float) -> int:
    """How many leading columns have a factor that rounding in the co-moments moves by at most
    half the tolerance. `growth` holds the norms of the columns of that factor's inverse."""
    return _kernels.leading_within(growth, math.sqrt(tolerance / 2 / COMOMENT_ERROR))


def _split(gram: Floats, root: Floats, growth: Floats, tolerance: float) -> tuple[Floats, Any]:
    """The factor of some strong columns, and an order that puts them first. The given order
    serves if it leaves few others, and no large multiples of the strong ones cancel in them."""
    q, strong = len(gram), _trusted(growth, tolerance)
    if q - strong <= 8 + q // 8:
        leading = np.asfortranarray(root[:strong, :strong])
        if (
            norms(
                solve_triangle(leading, solve_triangle(leading, gram[:strong, strong:], True))
            ).max()
            < 30
        ):
            return leading, np.arange(q)
    root, order = _lapack.pivoted_cholesky(gram)
    rank = np.count_nonzero(root.diagonal() > _RESOLVED)
    strong = min(_trusted(_lapack.inverse_norms(root[:rank, :rank]), tolerance), q - 1)
    return np.asfortranarray(root[:strong, :strong]), order


def _by_further_passes(
    rows: Rows,
    mean: Floats,
    gram: Floats,
    units: Floats,
    leading: Floats,
    order: Any,
    tolerance: float,
) -> Floats:
    """The root of the co-moments of unit-norm columns that are nearly or exactly dependent.

    This is CholeskyQR, repeated, on the weak columns alone. Each is replaced by its whitened
    residual on the others, which a pass over the rows measures afresh at full relative
    precision. A pass costs n × columns × weak columns and gains about six digits.
    """
    q, s = len(gram), len(leading)
    strong, weak = order[:s], order[s:]
    root = np.zeros((q, q), order="F")
    root[:s, :s] = leading
    recipe = np.zeros((q, q - s))  # working columns = original columns @ recipe
    recipe[weak] = back = np.eye(q - s)  # weak columns, less a part in `root` = working @ back
    cross = gram[:, weak]
    own = cross[weak]
    for passes_left in range(4, -1, -1):
        along = solve_triangle(leading, cross[strong], True)
        root[:s, s:] += matmul(along, back)
        step, back, growth, carried, rank = _kernels.whiten(
            own, matmul(along.T, along), back, _RESOLVED
        )
        shares = solve_triangle(leading, matmul(along, step))
        trusted = min(_trusted(np.hypot(norms(shares), growth), tolerance), rank)
        if not passes_left or length(carried[trusted:]) < _NEGLIGIBLE:
            break
        recipe = matmul(recipe, step)
        recipe[strong] -= shares
        cross, own = derived_comoments(rows, mean, recipe / units[:, None])
        cross /= units[:, None]
    back[rank:] = 0
    root[s:, s:] = _lapack.triangle(back)
    return reordered(root, order.argsort())


def require_rows(summary: Factor) -> Factor:
    if not summary.n:
        raise ValueError("no rows are left to fit: each has a missing value or no weight")
    return summary
