"""Standard errors, tests and intervals of a regression."""

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from . import _kernels, _lapack
from ._arguments import check_number
from ._lapack import length, matmul, norms
from ._projection import Projection
from ._refine import exact_residuals
from ._rows import Rows
from ._solve import Solution
from ._tables import row_blocks, row_slices
from ._types import Floats, quietly

COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3")


def plain(values: Any) -> Any:
    return values if np.ndim(values) else float(values)


def ratios(numerators: Any, denominators: Any) -> Any:
    """Infinite or NaN where a denominator is zero, with no warning."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return plain(np.divide(numerators, denominators))


def two_sided_pvalues(estimates: Any, errors: Any, degrees: Any) -> Any:
    from scipy.special import stdtr

    return plain(2 * stdtr(degrees, -np.abs(ratios(estimates, errors))))


def _quantiles(degrees: Any, level: float) -> Any:
    """How many standard errors an interval reaches to either side."""
    from scipy.special import stdtrit

    if not 0 < check_number("level", level) < 1:
        raise ValueError(f"level must be between 0 and 1, not {level}")
    return -stdtrit(degrees, (1 - level) / 2)


_quantile = lru_cache(typed=True)(_quantiles)  # it takes as long as the limits of 500 rows


@quietly
def intervals(estimates: Any, errors: Any, degrees: Any, level: float) -> Floats:
    """Lower and upper limits, in a last axis."""
    reach = _quantiles(degrees, level) * errors
    return np.stack([estimates - reach, estimates + reach], axis=-1)


def goodness_of_fit(
    unexplained: Any, n: Any, parameters: Any, intercept: bool
) -> tuple[Any, Any, Any]:
    """R², adjusted R² and F, from the fraction of the squares that is left as residual."""
    degrees = np.where(n > parameters + intercept, n - parameters - intercept, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        f_value = np.divide((1 - unexplained) * degrees, unexplained * parameters)
    adjusted = 1 - unexplained * (n - intercept) / degrees
    return 1 - unexplained, adjusted, np.where(parameters > 0, f_value, np.nan)


def _wald(estimates: Floats, covariance: Floats) -> float:
    """NaN if some combination of the estimates has no variance to be tested against."""
    sizes = np.sqrt(covariance.diagonal())
    if not np.all((sizes > 0) & (sizes < math.inf)):
        return math.nan
    values, vectors = _lapack.top_eigenpairs(covariance / sizes / sizes[:, None])
    if not values[-1] > 1e-12 * values[0]:
        return math.nan
    return float(np.sum(matmul(vectors, estimates / sizes) ** 2 / values))


class Inference:
    """The sampling distribution of a solution. Arrays have one leading entry per target.

    In whitened coordinates, the level at the mean followed by (x - mean) @ whitener, the
    estimates have covariance residual_std² times `meat`: the identity, for ordinary least squares.
    """

    def __init__(self, solution: Solution) -> None:
        self.solution = solution
        self.robust: Floats | None = None
        self.cov_type = "classical"

    @cached_property
    def _whitened_root(self) -> Floats:
        """Under ridge, the root of `meat`. Its squares add up to the number of parameters."""
        s = self.solution
        assert s.whitener is not None
        return matmul(s.root[:, : len(s.coef)], s.whitener)

    @cached_property
    def parameters(self) -> float:
        s = self.solution
        if not s.alpha:
            return s.rank
        if s.whitener is None or s.factor.n < len(s.coef):
            return math.nan
        return length(self._whitened_root) ** 2

    @cached_property
    def degrees(self) -> float:
        left = self.solution.factor.n - self.parameters - self.solution.fits_intercept
        return left if left > 0 else math.nan

    @cached_property
    def residual_std(self) -> Floats:
        return self.solution.residual_norm / math.sqrt(self.degrees)

    @cached_property
    @quietly
    def _design(self) -> Projection:
        """The map from a row of X to whitened coordinates."""
        s, whitener = self.solution, self.solution.whitener
        assert whitener is not None
        if s.alpha and self.cov_type == "classical":  # through `meat`, a small error would cancel
            whitener = matmul(whitener, self._whitened_root.T)
        level = np.zeros(1 + whitener.shape[1])
        level[0] = s.fits_intercept / math.sqrt(s.factor.weight)
        return Projection(s.shift(), np.column_stack([np.zeros(len(whitener)), whitener]), level)

    def _relative_errors(self, rows: Floats) -> Floats:
        """The standard error of each row, in whitened coordinates, times the estimates. It is in
        units of `residual_std`, with a column for each target or one for them all."""
        lengths = norms(rows, 1)[:, None]
        if self.robust is None:
            return lengths
        with np.errstate(over="ignore", invalid="ignore"):
            rows = rows / np.where(lengths > 0, lengths, 1)
            squares = [np.einsum("ij,ij->i", matmul(rows, meat), rows) for meat in self.robust]
            return lengths * np.sqrt(np.maximum(squares, 0)).T

    def _fitted_errors(self, table: _kernels.Table) -> Floats:
        """The same of the fitted value at each row: NaN where the data do not determine that."""
        s = self.solution
        if s.whitener is None:
            return np.full(table.rows, np.nan)
        if self.robust is None:
            errors = self._design.kernel.lengths(table)
        else:
            errors = np.empty((table.rows, len(self.robust)))
            for rows in row_slices(table):
                errors[rows] = self._relative_errors(self._design(table, rows.start, rows.stop))
        if s.dependence:
            with np.errstate(over="ignore", invalid="ignore"):
                for rows, centred in row_blocks(table, s.shift()):
                    errors[rows][~s.dependence.determines(centred)] = np.nan
        return errors

    @cached_property
    @quietly
    def stderr(self) -> Floats:
        s = self.solution
        if s.whitener is None:
            return np.full(s.coef.T.shape, np.nan)
        errors = self.residual_std[:, None] * self._relative_errors(self._design.matrix).T
        return np.where(s.dependence.aliased(), np.nan, errors) if s.dependence else errors

    @cached_property
    @quietly
    def intercept_stderr(self) -> Floats:
        s = self.solution
        if not s.fits_intercept:
            return np.full(len(s.intercept), np.nan)
        origin = _kernels.Table([np.zeros((1, len(s.coef)))])
        return self.residual_std * self._fitted_errors(origin)[0]

    def limits(self, table: _kernels.Table, fitted: Floats, observed: bool, level: float) -> Floats:
        """Around the fitted values of these rows, for their mean or for one that is `observed`."""
        quantile = _quantile(self.degrees, check_number("level", level))
        errors = self._fitted_errors(table)
        return _kernels.limits_around(fitted, errors, observed, self.residual_std, quantile)

    @property
    def unexplained(self) -> Floats:
        """The fraction of each target's squares that is left as residual."""
        s = self.solution
        return ratios(s.residual_norm, s.sizes[len(s.coef) :]) ** 2

    @cached_property
    @quietly
    def fit(self) -> tuple[Floats, Floats, Floats]:
        """R², adjusted R² and F; with robust errors, Wald's F."""
        s = self.solution
        r2, adjusted, f_value = goodness_of_fit(
            self.unexplained, s.factor.n, self.parameters, s.fits_intercept
        )
        if self.robust is not None and s.whitener is not None and s.whitener.size:
            p = len(s.coef)
            # The coefficients in whitened coordinates, over the residual deviation.
            fitted = matmul(self._whitened_root.T, matmul(s.root[:, :p], s.coef)).T
            scaled = ratios(fitted, self.residual_std[:, None])
            wald = [_wald(z, meat[1:, 1:]) for z, meat in zip(scaled, self.robust)]
            f_value = np.array(wald) / s.whitener.shape[1]
        return r2, adjusted, f_value

    @quietly
    def use_robust_errors(self, rows: Rows, cov_type: str) -> None:
        """White's sandwich. It needs each row's residual, so it cannot wait until asked for."""
        s = self.solution
        if s.whitener is None or math.isnan(self.degrees):
            return
        self.cov_type = cov_type  # which `_design` depends on
        k, size = s.coef.shape[1], 1 + s.whitener.shape[1]
        # In a near-perfect fit the coefficients' own rounding shows in the residuals. Being a
        # combination of the columns, it can be measured in one pass and taken out in the next.
        exact = not s.alpha and bool(np.any(s.residual_norm < 1e-7 * s.sizes[len(s.coef) :]))
        rounding = np.zeros((size, k))
        for design, errors in self._weighted_blocks(rows, exact) if exact else ():
            rounding += matmul(design.T, errors)
        meat = np.zeros((k, size, size))
        for design, errors in self._weighted_blocks(rows, exact):
            errors -= matmul(design, rounding)
            if cov_type in ("HC2", "HC3"):
                room = 1 - np.einsum("ij,ij->i", design, design)[:, None]
                # A row that fixes a parameter alone has no residual to learn from.
                errors /= np.where(room > 1e-12, room, np.nan) ** (0.5 if cov_type == "HC2" else 1)
            for target in range(k):
                scores = design * errors[:, target, None]
                meat[target] += matmul(scores.T, scores)
        self.robust = meat * (s.factor.n / self.degrees if cov_type == "HC1" else 1)

    def _weighted_blocks(self, rows: Rows, exact: bool) -> Iterator[tuple[Floats, Floats]]:
        """The whitened design and the standardised residuals of the rows that were used."""
        s, p = self.solution, len(self.solution.coef)
        shift, predictors = s.factor.shift(centred=s.fits_intercept), rows.X.table()
        deviation = np.where(self.residual_std > 0, self.residual_std, 1)
        for block, centred in row_blocks(rows.table, shift):
            weights = np.ones(len(centred)) if rows.weights is None else rows.weights[block]
            used = (weights > 0) & (~np.isnan(centred).any(axis=1) if rows.omit else True)
            roots = np.sqrt(weights[used, None] * np.float64(rows.unit))
            centred = centred if used.all() else centred[used]
            design = self._design(predictors, block.start, block.stop)[used]
            if exact:
                errors = exact_residuals(rows, shift, s.coef, block)[used]
            else:
                errors = centred[:, p:] - matmul(centred[:, :p], s.coef)
            yield design * roots, errors * (roots / deviation)
