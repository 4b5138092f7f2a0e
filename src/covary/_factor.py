"""Rows to a factor of their co-moments, as accurate as QR would make it; and merging factors."""

import math
from typing import Any, NamedTuple

import numpy as np

from . import _kernels, _lapack
from ._comoments import COMOMENT_ERROR, Comoments, comoments, derived_comoments
from ._input import Data
from ._lapack import matmul, norms
from ._rows import Rows
from ._series import RESIDUAL, SLOPE, X_MEAN, XX, Y_MEAN, summarise
from ._types import Floats

SMALL = 10_000  # values, up to which the most accurate method costs no more than its call

# How right a factor's co-moments must be. One that is the last word on its rows serves a PCA or
# a stream. One whose regression will be refined need only give standard errors.
FINAL_TOLERANCE = 1e-9
REFINED_TOLERANCE = 1e-7

_CHEAP_COPY = 50_000  # values, up to which QR costs less than setting up a further pass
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
        shift = np.zeros((3, len(origin)))
        shift[0] = 1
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
    """Rows with the same products: a triangle, if they are at least as many as the columns."""
    return _lapack.triangle(np.array(rows, order="F")) if len(rows) >= rows.shape[1] else rows


def stack(root: Floats, rows: Floats, triangular_rows: int = 0) -> Floats:
    """The root after adding `rows`, the last `triangular_rows` of which are upper triangular."""
    if len(root) == root.shape[1]:
        return _lapack.extend_triangle(root, rows, triangular_rows)
    return compact(np.vstack([root, rows]))


def merge(a: Factor, b: Factor) -> Factor:
    """The factor of a's rows and b's together."""
    if len(a.root) < len(b.root):
        a, b = b, a
    weight, divisor, origin, offset, between = _kernels.merge_centres(*a[1:5], *b[1:5])
    triangular = len(b.root) if len(b.root) == len(origin) else 0
    spoiled = np.isnan(origin)
    between[spoiled] = 0
    root = stack(a.root, np.vstack([between, b.root]), triangular)
    root[:, spoiled] = 0
    rounding = np.maximum(a.rounding, b.rounding)
    return Factor(a.n + b.n, weight, divisor, origin, offset, root, rounding)


def factor(rows: Rows, tolerance: float, known: Comoments | None = None) -> Factor:
    """The factor of the rows, with co-moments right to `tolerance` in every direction.

    `known` spares the first pass. An infinity is an error; so is a NaN, unless the policy allows.
    """
    n, q = rows.table.rows, rows.table.columns
    root: Floats | None = None
    if known is None and q <= 2 and n > 2 and (pair := _of_pair(rows, tolerance)):
        totals, mean, root = pair
    elif known is None and (n <= q or n * q <= SMALL):
        rows = rows.without_gaps()
        summaries = rows.column_summaries()
        totals, mean = summaries[:3, 0].tolist(), summaries[X_MEAN]
    else:
        known = known or comoments(rows)
        totals, mean = list(known[:3]), known.mean
    origin, offset = mean[1] / mean[0], mean[2] / mean[0]
    if not _kernels.all_finite(origin):
        rows.refuse_nonfinite()
        return _of_clean_columns(rows, tolerance, np.isfinite(origin), totals)
    if totals[0] == 0:
        root = np.zeros((0, q))
    elif known is not None:
        root = _from_comoments(rows, known, tolerance)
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


def _by_reflections(rows: Rows, mean: Floats) -> Floats:
    """Householder QR of a centred copy, or the copy itself if that is no larger."""
    root = rows.centred(mean, 1 / mean[0])
    return _lapack.triangle(root) if len(root) >= root.shape[1] else root


def _columns(rows: Rows) -> Data:
    blocks = rows.X.blocks + (rows.y.blocks if rows.y else [])
    return Data("X", blocks, (rows.table.rows, rows.table.columns))


def _of_pair(rows: Rows, tolerance: float) -> tuple[list[float], Floats, Floats] | None:
    """The totals, means and root of one or two columns, from the faster kernel for series."""
    if rows.table.columns == 1:
        one = rows.column_summaries()
        return one[:3, 0].tolist(), one[X_MEAN], np.sqrt(one[XX : XX + 1]) / one[X_MEAN][0]
    x, y = (rows.X, rows.y) if rows.y else (rows.X.take([0]), rows.X.take([1]))
    s = summarise(x.table(), y.table(), rows.weight_table, rows.omit, "summary")[:, 0].tolist()
    x_norm, y_scale = math.sqrt(s[XX]), s[Y_MEAN][0]
    along, across = s[SLOPE] * x_norm, math.sqrt(s[RESIDUAL])
    # That kernel takes a residual sum by subtraction, to 1e-7 at worst, unless it is so small a
    # part of a task's squares that it has to be measured afresh.
    afresh = across < 9e-4 * abs(along) and rows.table.rows < 2**17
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
    sizes = np.sqrt(np.maximum(known.matrix.diagonal(), 0))
    units = np.where(sizes > 0, sizes, 1)
    gram = known.matrix / units / units[:, None]
    np.fill_diagonal(gram, 1)  # a constant column stands alone, and its size makes it zero
    root = _lapack.cholesky(gram)
    inverse = None if root is None else _lapack.invert_triangle(root)
    if root is None or inverse is None or _errors(inverse)[-1] > tolerance:
        if rows.table.rows * len(gram) <= _CHEAP_COPY:
            return _by_reflections(rows.without_gaps(), known.mean)
        root = _by_further_passes(rows, known.mean, gram, units, tolerance)
    return root * (sizes / known.mean[0])


def _errors(inverse: Floats) -> Floats:
    """How far rounding in the co-moments can move the leading columns' factor: the running sum
    of their variance inflation factors, times that rounding."""
    return COMOMENT_ERROR * np.cumsum(np.einsum("ij,ij->j", inverse, inverse))


def _by_further_passes(
    rows: Rows, mean: Floats, gram: Floats, units: Floats, tolerance: float
) -> Floats:
    """The root of the co-moments of unit-norm columns that are nearly or exactly dependent.

    This is CholeskyQR, repeated, on the weak columns alone. Each is replaced by its whitened
    residual on the others, which a pass over the rows measures afresh at full relative
    precision. A pass costs n × columns × weak columns and gains about six digits.
    """
    q = len(gram)
    basis = np.eye(q)  # working columns = original columns @ basis
    back = np.eye(q)  # original columns = working columns @ back
    for passes_left in range(4, -1, -1):
        sizes = np.sqrt(np.maximum(gram.diagonal(), 1e-100))
        # Pivot by how much of the original columns each working column carries.
        reach = norms(back, 1)
        root, order = _lapack.pivoted_cholesky(gram * reach * reach[:, None])
        root /= (reach * sizes)[order]
        rank = int(np.argmin(np.append(root.diagonal(), 0) > 3e-7))
        root[rank:] = 0
        whitener = root + np.diag(np.arange(q) >= rank)
        inverse = _lapack.invert_triangle(whitener)
        assert inverse is not None
        trusted = min(int(np.searchsorted(_errors(inverse), tolerance)), rank)
        strong, weak = order[:trusted], order[trusted:]
        carried = back[order] * sizes[order, None]
        if not passes_left or np.all((reach * sizes)[weak] < _NEGLIGIBLE):
            break
        recipe = inverse[:, trusted:] / sizes[order, None]
        basis[:, weak] = matmul(basis[:, order], recipe)
        back[weak] = matmul(whitener[trusted:, trusted:], carried[trusted:])
        back[strong] -= matmul(recipe[:trusted], back[weak])
        cross, own = derived_comoments(rows, mean, basis[:, weak] / units[:, None])
        gram[:, weak] = matmul(basis.T, cross / units[:, None])
        gram[weak] = gram[:, weak].T
        gram[np.ix_(weak, weak)] = own
    return _lapack.triangle(matmul(root, carried))


def require_rows(summary: Factor) -> Factor:
    if not summary.n:
        raise ValueError("no rows are left to fit: each has a missing value or no weight")
    return summary
