"""Rows to a factor of their co-moments, as accurate as QR would make it; and merging factors."""

import math
from typing import Any, NamedTuple

import numpy as np

from . import _kernels, _lapack
from ._cholesky import accurate_root
from ._comoments import Comoments, comoments
from ._input import Data
from ._rows import Rows
from ._series import RESIDUAL, SLOPE, X_MEAN, XX, Y_MEAN, summarise
from ._tables import no_shift
from ._types import Floats

SMALL = 10_000  # values, up to which the most accurate method costs no more than its call
CACHED = 2**19  # values, up to which a copy of the rows stays in cache

# How right a factor's co-moments must be. One that is the last word on its rows serves a PCA or
# a stream. One whose regression will be refined need only give standard errors.
FINAL_TOLERANCE = 1e-9
REFINED_TOLERANCE = 1e-7

COARSE = 1e-8  # a type whose spacing exceeds this is float32 or narrower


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

    def without_root(self) -> Factor:
        return Factor(*self[:5], np.empty((0, len(self.origin))), self.rounding)

    def take(self, columns: list[int]) -> Factor:
        if columns == list(range(len(self.origin))):
            return self
        means, root = (self.origin[columns], self.offset[columns]), compact(self.root[:, columns])
        return Factor(*self[:3], *means, root, self.rounding[columns])


def compact(rows: Floats) -> Floats:
    """Rows with the same products: a triangle, if they are at least as many as the columns.
    It may overwrite them."""
    return _lapack.triangle(rows) if len(rows) >= rows.shape[1] else rows


def column_norms(root: Floats) -> Floats:
    """For a model, which needs them in range."""
    sizes = _lapack.norms(root)
    if not _kernels.all_finite(sizes):
        raise ValueError("the norm of a column exceeds float64's range, 1e308; scale it down")
    return sizes


def row_products(rows: Floats) -> Floats:
    """rows @ rows.T, by the threaded pass."""
    table = _kernels.Table([rows.T])
    return _kernels.Products(table, None, False, no_shift(len(rows))).uncentred()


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
    by_qr = n <= q or n * q <= SMALL
    root: Floats | None = None
    totals: Any
    if known is None and q <= 2 and n > 2 and (pair := _of_pair(rows, tolerance)):
        totals, mean, root = pair
    elif known is None and by_qr:
        rows = rows.without_gaps()
        summaries = rows.column_summaries()
        totals, mean = summaries[:3, 0].tolist(), summaries[X_MEAN]
    else:
        known = known or comoments(rows)
        totals, mean = known[:3], known.mean
    origin, offset = mean[1], mean[2]
    if not _kernels.is_ordinary(mean):
        origin, offset = origin / mean[0], offset / mean[0]
        if not _kernels.all_finite(origin):
            rows.refuse_nonfinite()
            return _of_clean_columns(rows, tolerance, np.isfinite(origin), totals)
    if totals[0] == 0:
        root = np.zeros((0, q))
    elif known is not None and not by_qr:
        root = accurate_root(rows, known, tolerance)
    if root is None and totals[0] > q:
        root = _kernels.triangle_of(rows.table, rows.weight_table, rows.omit, mean)
    elif root is None:  # the rows themselves are no larger than a triangle
        root = compact(rows.without_gaps().centred(mean, 1 / mean[0]))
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
        kept = _columns(rows).take(np.flatnonzero(clean).tolist())
        part = factor(rows.with_columns(kept), tolerance)
        root = np.zeros((len(part.root), q))
        origin[clean], offset[clean], root[:, clean] = part.origin, part.offset, part.root
    weight, divisor = totals[1] * rows.unit, totals[2] * rows.unit
    return Factor(int(totals[0]), weight, divisor, origin, offset, root, rows.rounding())


def require_rows(summary: Factor) -> Factor:
    if not summary.n:
        raise ValueError("no rows are left to fit: each has a missing value or no weight")
    return summary
