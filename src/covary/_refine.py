"""Iterative refinement of a regression, against residuals taken in twice the precision."""

import math

import numpy as np

from . import _kernels
from ._comoments import COMOMENT_ERROR
from ._factor import SMALL
from ._lapack import matmul
from ._parallel import fold_ranges, rows_per_task
from ._rows import Rows
from ._solve import Solution
from ._types import Floats


def exact_residual_sums(rows: Rows, shift: Floats, coefficients: Floats, target: int) -> Floats:
    """`residual_sums` over all the rows, rounded once."""
    table = rows.table

    def part(start: int, stop: int) -> Floats:
        return _kernels.residual_sums(
            table, rows.weight_table, rows.omit, shift, coefficients, target, start, stop
        )

    step = rows_per_task(table.rows, 4 * table.columns)
    parts = fold_ranges(part, table.rows, step, lambda a, b: np.vstack([a, b]))
    return parts[0] if len(parts) == 2 else np.array([math.fsum(column) for column in parts.T])


def refine(rows: Rows, solution: Solution) -> None:
    """Refine each target whose error may exceed 1e-9, and every target of a small input."""
    if solution.whitener is None or not solution.whitener.size:
        return
    factor, p = solution.factor, len(solution.coef)
    # Powers of two bring every column's norm near 1 and round nothing.
    shift = np.empty((3, len(solution.sizes)))
    scale = shift[0] = np.ldexp(1.0, -np.frexp(solution.sizes / math.sqrt(rows.unit))[1])
    shift[1:] = (factor.origin, factor.offset) if solution.fits_intercept else 0
    shift[1:] *= scale
    whitener = solution.whitener * (math.sqrt(rows.unit) / scale[:p, None])
    # One step multiplies the error by about this much, and the first solve has that error too.
    contraction = COMOMENT_ERROR * float(np.einsum("ij,ij", whitener, whitener))
    small = rows.table.rows * rows.table.columns <= SMALL
    allowed = 1e-4 if factor.rounding[:p].min() > 1e-8 else 1e-9
    for k, y_scale in enumerate(scale[p:].tolist()):
        coef = solution.coef[:, k] / scale[:p] * y_scale
        size = math.hypot(*coef.tolist())
        residual = solution.residual_norm[k] * y_scale / math.sqrt(rows.unit)
        error = contraction * (size + 10 * residual / math.sqrt(factor.n))
        if math.isfinite(size) and (small or error > allowed * size or residual < 1e-8 * size):
            goal = size * (1e-22 if small else 1e-11) / min(contraction, 1)
            _refine_target(rows, solution, k, shift, whitener, coef, max(goal, 1e-15 * size))


def _refine_target(
    rows: Rows,
    solution: Solution,
    k: int,
    shift: Floats,
    whitener: Floats,
    coef: Floats,
    goal: float,
) -> None:
    """Newton steps in the scaled columns, until one is shorter than `goal`."""
    p, weight = len(coef), solution.factor.weight / rows.unit
    scale, origin, offset = shift[:, :p]
    y_scale, y_origin, y_offset = shift[:, p + k].tolist()
    point = np.empty(p + 1)  # the coefficients, and the fit's value at the origin
    point[:p], point[p] = coef, y_offset - matmul(offset, coef)
    step = np.zeros(p + 1)
    previous = math.inf
    for _ in range(8):
        point += step
        sums = exact_residual_sums(rows, shift, point, p + k)
        residuals, before = sums[p:].tolist()
        lift = residuals / weight if solution.fits_intercept else 0.0
        gradient = sums[:p] - offset * residuals
        if solution.alpha:
            pull = solution.alpha / rows.unit * scale * scale
            step[:p] = matmul(whitener, matmul(gradient - pull * point[:p], whitener))
            change = matmul(step[:p], pull * (point[:p] + step[:p]))
        else:
            step[:p], change = matmul(whitener, matmul(gradient, whitener)), 0.0
        step[p] = lift - matmul(offset, step[:p])
        squares = before - matmul(step[:p], gradient) - change - lift * residuals
        length = math.hypot(*step[:p].tolist())
        if (length <= goal and squares >= 1e-4 * before) or length >= previous / 2:
            break
        previous = length
    solution.coef[:, k] = (point[:p] + step[:p]) * scale / y_scale
    solution.residual_norm[k] = math.sqrt(max(squares, 0)) * math.sqrt(rows.unit) / y_scale
    if solution.fits_intercept:
        solution.intercept[k] = _kernels.exact_intercept(y_origin, origin, point, step) / y_scale
