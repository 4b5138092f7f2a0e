"""Co-moments to their triangular root, without the loss that squaring the columns would bring."""

import math
from typing import Any

import numpy as np

from . import _kernels, _lapack
from ._comoments import COMOMENT_ERROR, Comoments, derived_comoments
from ._lapack import length, matmul, norms, reordered, solve_triangle
from ._rows import Rows
from ._types import Floats

_RESOLVED = 3e-7  # a part of a column that its co-moments can tell from nothing
_NEGLIGIBLE = 1e-11  # a part of a column whose own rounding cannot matter


def root_of_comoments(matrix: Floats) -> Floats:
    """A root that is right to about 1e-7 of each column's norm, however weak they are."""
    sizes = _kernels.diagonal_roots(matrix)
    root, order = _lapack.pivoted_cholesky(_kernels.to_unit_columns(matrix.copy(), sizes))
    return reordered(root, order.argsort()) * sizes


def accurate_root(rows: Rows, known: Comoments, tolerance: float) -> Floats | None:
    """A root that is right to `tolerance` in every direction, or None if QR of the rows is the
    cheaper way to one. `known` is used up."""
    sizes = _kernels.diagonal_roots(known.matrix)
    gram = _kernels.to_unit_columns(known.matrix, sizes)
    root = _lapack.cholesky(gram)
    growth = _lapack.inverse_norms(root)
    if len(root) < len(gram) or not length(growth) < math.sqrt(tolerance / COMOMENT_ERROR):
        if _qr_is_cheaper(rows.table.rows, len(gram)):
            return None
        leading, order = _strong_first(gram, root, growth, tolerance)
        units = np.where(sizes, sizes, 1)
        root = _by_further_passes(rows, known.mean, gram, units, leading, order, tolerance)
    return _kernels.to_true_columns(root, sizes, known.mean)


def _qr_is_cheaper(rows: int, columns: int) -> bool:
    """On 16 columns it is as fast as a further pass, which also takes a while to set up."""
    return rows * columns * (columns - 16) <= 600_000


def _trusted(growth: Floats, tolerance: float) -> int:
    """How many leading columns have a factor that rounding in the co-moments moves by at most
    half the tolerance. `growth` holds the norms of the columns of that factor's inverse."""
    return _kernels.leading_within(growth, math.sqrt(tolerance / 2 / COMOMENT_ERROR))


def _strong_first(
    gram: Floats, root: Floats, growth: Floats, tolerance: float
) -> tuple[Floats, Any]:
    """The factor of some strong columns, and an order that puts them first. The given order
    serves if it leaves few others, and no large multiples of the strong ones cancel in them."""
    q, strong = len(gram), _trusted(growth, tolerance)
    if q - strong <= 8 + q // 8:
        leading = np.asfortranarray(root[:strong, :strong])
        multiples = _lapack.solve_cholesky(leading, gram[:strong, strong:])
        if norms(multiples).max() < _kernels.TAME:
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
