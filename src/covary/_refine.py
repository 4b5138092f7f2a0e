"""Iterative refinement of a regression, against residuals taken in twice the precision."""

import math

import numpy as np

from . import _kernels
from ._comoments import COMOMENT_ERROR
from ._factor import COARSE, SMALL
from ._lapack import length, matmul
from ._rows import Rows
from ._solve import Solution, Triangle
from ._types import Floats


def exact_residual_sums(rows: Rows, shift: Floats, coefficients: Floats, target: int) -> Floats:
    """`residual_sums` over all the rows, rounded once."""
    return _kernels.residual_sums(
        rows.table, rows.weight_table, rows.omit, shift, coefficients, target, 0, rows.table.rows
    )


def exact_residuals(rows: Rows, shift: Floats, coef: Floats, block: slice) -> Floats:
    """y - X @ coef for some centred rows, each rounded once."""
    p, offset = len(coef), shift[2]
    residuals = np.empty((coef.shape[1], block.stop - block.start))
    for k, out in enumerate(residuals):
        point = np.append(coef[:, k], offset[p + k] - matmul(offset[:p], coef[:, k]))
        _kernels.residual_sums(
            rows.table, None, False, shift, point, p + k, block.start, block.stop, out
        )
    return residuals.T


def refine(rows: Rows, solution: Solution) -> None:
    """Refine each target whose error may exceed 1e-9, and every target of a small input."""
    inflation = solution.estimate.inflation
    if not inflation:
        return
    factor, p, root_unit = solution.factor, len(solution.coef), math.sqrt(rows.unit)
    newton = _kernels.Newton(
        solution.sizes,
        factor.origin,
        factor.offset,
        p,
        factor.weight,
        solution.alpha,
        solution.fits_intercept,
        rows.unit,
    )
    # One step multiplies the error by about this much, and the first solve has that error too.
    contraction = min(2 * COMOMENT_ERROR * max(inflation, 1), 1)
    small = rows.table.rows * rows.table.columns <= SMALL
    allowed = 1e-9 if small or factor.rounding[:p].min() < COARSE else 1e-4
    for k, residual_norm in enumerate(solution.residual_norm.tolist()):
        y_scale, size = newton.start(solution.coef, k)
        residual = residual_norm * y_scale / root_unit
        error = contraction * (size + 10 * residual / math.sqrt(factor.n))
        near_perfect = residual < 1e-8 * size  # so that the factor has few digits of the residual
        if not math.isfinite(size) or not (small or near_perfect or error > allowed * size):
            continue
        # The step after the last would be `contraction` times as long: that is the error left.
        goal = size * max((1e-22 if small else 1e-11) / contraction, 1e-15)
        if (squares := _iterate(rows, solution, newton, p + k, goal)) is not None:
            solution.intercept[k] = newton.finish(solution.coef, k)
            solution.residual_norm[k] = math.sqrt(max(squares, 0)) * root_unit / y_scale


def _iterate(
    rows: Rows, solution: Solution, newton: _kernels.Newton, target: int, goal: float
) -> float | None:
    """Step until a step is shorter than `goal`, or they stop shrinking. Return the residual sum,
    or None if they diverge."""
    steps: list[float] = []
    found = solution.estimate.whitener
    whitener = found if isinstance(found, Triangle) else solution.whitener
    while True:
        sums = exact_residual_sums(rows, newton.shift, newton.point, target)
        before, after, step = newton.step(sums, whitener)
        if not step < 4 * solution.estimate.inflation + length(newton.point):
            return None  # rounding cannot have done so much
        # A residual sum that the step mostly removes is too rough to predict the next from.
        if step <= goal and after >= 1e-4 * before:
            return after
        steps.append(step)
        # The first step can leak into a weak direction as much as it mends, so it is not judged.
        if len(steps) == 8 or (len(steps) > 2 and not step < steps[-2] / 2):
            return after if step <= max(1e-12 * length(newton.point), steps[0]) else None
        newton.advance()
