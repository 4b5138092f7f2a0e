"""Arrays in the forms that the kernels take and give."""

import os
from collections.abc import Iterator

import numpy as np

from . import _kernels
from ._types import Floats


def no_shift(columns: int) -> Floats:
    shift = np.zeros((3, columns))
    shift[0] = 1
    return shift


def copy_rows(table: _kernels.Table, shift: Floats, start: int, stop: int) -> Floats:
    """Some rows as float64, less the means in a shift that scales nothing."""
    rows = np.empty((stop - start, table.columns))
    _kernels.center_rows(table, shift, shift[0], rows, start)
    return rows


def row_slices(table: _kernels.Table) -> list[slice]:
    """The table's rows, in cache-sized blocks."""
    step = max(2**16 // table.columns, min(2**19 // table.columns + 1, 256))
    return [slice(start, min(start + step, table.rows)) for start in range(0, table.rows, step)]


def row_blocks(
    table: _kernels.Table, shift: Floats | None = None
) -> Iterator[tuple[slice, Floats]]:
    """`copy_rows` of the whole table, a block at a time."""
    shift = no_shift(table.columns) if shift is None else shift
    for rows in row_slices(table):
        yield rows, copy_rows(table, shift, rows.start, rows.stop)


def pad_columns(matrix: Floats) -> Floats:
    """A copy whose rows the kernels can read in whole vectors."""
    columns = matrix.shape[-1]
    padded = np.zeros((*matrix.shape[:-1], columns + -columns % _kernels.COLUMN_PADDING))
    padded[..., :columns] = matrix
    return padded


def check_memory(rows: int, columns: int, what: str) -> None:
    """Refuse at once what the system would grant on credit and then be killed for."""
    size = 8 * rows * columns
    if size < 2**30 or not hasattr(os, "sysconf"):
        return
    if size > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise MemoryError(
            f"{what} would be {rows:,} × {columns:,} and need {size / 2**30:,.0f} GiB, "
            "more than this machine has"
        )
