"""The pass over the rows that gives their means and co-moments."""

from typing import NamedTuple

from . import _kernels
from ._rows import Rows
from ._tables import check_memory, pad_columns
from ._types import Floats

# The error of a co-moment, relative to its columns' norms, when repeated rows make it largest.
COMOMENT_ERROR = 4e-15


class Comoments(NamedTuple):
    """Centred sums of products. Column j is multiplied by mean[0, j], which is 1 unless its
    squares would leave float64's range; mean[1] + mean[2] are the means so scaled."""

    n: int
    weight: float
    divisor: float
    mean: Floats
    matrix: Floats


def sum_products(
    rows: Rows,
    shift: Floats,
    derive: Floats | None = None,
    *,
    single: bool = False,
    pairwise: bool = False,
    power: int = 1,
) -> _kernels.Products:
    """One threaded pass; see `Products` for `derive`, `pairwise` and `power`."""
    derived = 0 if derive is None else derive.shape[1]
    padded = None if derive is None else pad_columns(derive)
    return _kernels.Products(
        rows.table, rows.weight_table, rows.omit, shift, padded, derived, pairwise, power, single
    )


def comoments(rows: Rows, *, single: bool = False) -> Comoments:
    """The co-moments of the rows, from float32 products if `single`."""
    known = upper_comoments(rows, single)
    _kernels.to_symmetric(known.matrix)
    return known


def upper_comoments(rows: Rows, single: bool = False) -> Comoments:
    """The same, with nothing of use below the diagonal."""
    check_memory(rows.table.columns, rows.table.columns, "the covariance matrix")
    shift = _kernels.guess_shift(rows.table, rows.weight_table, rows.omit)
    passes = 0
    while True:
        passes += 1
        products = sum_products(rows, shift, single=single)
        if settled := products.settle(passes == _kernels.PASS_LIMIT):
            return Comoments(*products.totals(), *settled)


def derived_comoments(rows: Rows, mean: Floats, derive: Floats) -> tuple[Floats, Floats]:
    """With D = centred rows @ derive: the co-moments of the columns with D, and of D with D."""
    return sum_products(rows, mean, derive).with_derived()
