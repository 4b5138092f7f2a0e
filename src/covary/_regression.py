"""Linear regression on several columns, and its result."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from ._arguments import check_choice, check_number
from ._comoments import comoments
from ._factor import REFINED_TOLERANCE, factor, require_rows
from ._inference import COV_TYPES, Inference, intervals, plain, ratios, two_sided_pvalues
from ._input import as_data, as_predictors, lazy_adapter
from ._projection import Projection
from ._refine import refine
from ._report import Report, Section
from ._rows import Rows
from ._solve import Solution, joined, solve, solve_large_ridge
from ._types import Floats, NanPolicy, Result, Values, read_only
from ._wide import is_wide, solve_wide

_MANY_COLUMNS = 96  # past which adding a penalty to the factor is a large part of the time


class Tests:
    """What follows from the estimates, their errors and the degrees of freedom of any fit."""

    coef: Any
    stderr: Any
    intercept: Any
    intercept_stderr: Any
    fvalue: Any
    _parameters: Any
    _degrees: Any

    @property
    def tvalues(self) -> Floats:
        return ratios(self.coef, self.stderr)

    @property
    def pvalues(self) -> Floats:
        return two_sided_pvalues(self.coef, self.stderr, np.expand_dims(self._degrees, -1))

    @property
    def intercept_pvalue(self) -> Any:
        return two_sided_pvalues(self.intercept, self.intercept_stderr, self._degrees)

    @property
    def f_pvalue(self) -> Any:
        from scipy.special import fdtrc

        return plain(fdtrc(self._parameters, self._degrees, np.maximum(self.fvalue, 0)))

    def conf_int(self, level: float = 0.95) -> Floats:
        """Confidence limits for `coef`, with lower and upper in a last axis.

        Examples
        --------
        >>> covary.regress([0, 1, 2, 3], [1, 3, 4, 8]).conf_int(0.9).round(2)
        array([[0.96, 3.44]])
        """
        return intervals(self.coef, self.stderr, np.expand_dims(self._degrees, -1), level)


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Tests, Result):
    """A fitted linear model. Inference is computed when it is first read.

    With a 2-D `y`, every field but `n` and `rank` has one leading entry per target.

    Attributes
    ----------
    coef : ndarray
        One per column of X.
    intercept : float
    n : int
        The number of rows used.
    rank : int
        Of the centred columns; without an intercept, of the raw columns.
    r2, adj_r2, fvalue, f_pvalue : float
        Uncentred without an intercept. With robust errors, F is Wald's.
    residual_std : float
        For a row of weight 1.
    stderr, tvalues, pvalues : ndarray
        Aligned with `coef`. NaN for a coefficient that the data do not determine, and with
        more columns than rows.
    intercept_stderr, intercept_pvalue : float

    Examples
    --------
    >>> fit = covary.regress([[0, 1], [1, 0], [2, 2], [3, 1], [4, 4]], [3, 2, 8, 6, 13])
    >>> fit.coef.round(2), fit.stderr.round(2)
    (array([0.93, 2.09]), array([0.29, 0.3 ]))
    """

    coef: Floats
    intercept: Any
    n: int
    _inference: Inference
    _names: list[Any] | None
    _target_names: list[Any] | None

    def _per_target(self, values: Floats) -> Any:
        values = read_only(values.view())
        return values if self.coef.ndim == 2 else plain(values[0])

    rank = property(lambda self: self._inference.solution.rank)
    r2 = property(lambda self: self._per_target(self._inference.fit[0]))
    adj_r2 = property(lambda self: self._per_target(self._inference.fit[1]))
    fvalue = property(lambda self: self._per_target(self._inference.fit[2]))
    residual_std = property(lambda self: self._per_target(self._inference.residual_std))
    stderr = property(lambda self: self._per_target(self._inference.stderr))
    intercept_stderr = property(lambda self: self._per_target(self._inference.intercept_stderr))
    _parameters = property(lambda self: self._inference.parameters)
    _degrees = property(lambda self: self._inference.degrees)

    @cached_property
    def _projection(self) -> Projection:
        solution = self._inference.solution
        return Projection(solution.shift(), self.coef.T, solution.level)

    def predict(self, X: Values) -> Floats:
        """The fitted value for each row. Named columns are matched by name.

        Examples
        --------
        >>> covary.regress([0, 1, 2], [1, 3, 5]).predict([10, 20])
        array([21., 41.])
        """
        if lazy := lazy_adapter(X):
            return lazy.map_rows(self.predict, X, self.coef.shape[:-1])
        return self._projection.of(X, self._names)

    def predict_interval(
        self,
        X: Values,
        kind: Literal["confidence", "prediction"] = "confidence",
        level: float = 0.95,
    ) -> Floats:
        """Limits around `predict`, with lower and upper in a last axis.

        Parameters
        ----------
        X : array_like
        kind : {"confidence", "prediction"}
            For the mean response, or for a new observation of weight 1.
        level : float

        Examples
        --------
        >>> covary.regress([0, 1, 2, 3], [1, 3, 4, 8]).predict_interval([2], "prediction").round(1)
        array([[0.4, 9.8]])
        """
        check_choice("kind", kind, ("confidence", "prediction"))
        if lazy := lazy_adapter(X):
            limits = partial(self.predict_interval, kind=kind, level=level)
            return lazy.map_rows(limits, X, (*self.coef.shape[:-1], 2))
        table = as_predictors(X, self.coef.shape[-1], self._names).table()
        return self._inference.limits(table, self._projection(table), kind == "prediction", level)

    def summary(self) -> Report:
        """The coefficients and the fit, as text that a notebook shows as a table.

        Examples
        --------
        >>> print(covary.regress([0, 1, 2, 3], [1, 3, 4, 8]).summary())
        Regression of y
                   estimate  std. error         t          p      2.5%    97.5%
        intercept       0.7    0.793725  0.881917    0.47085  -2.71512  4.11512
        x0              2.2    0.424264   5.18545  0.0352362  0.374539  4.02546
        n = 4, rank = 1, R² = 0.930769, adjusted R² = 0.896154, residual std = 0.948683
        F = 26.8889, p = 0.0352362
        """
        return Report.of(*map(self._section, range(np.size(self.intercept))))

    def _section(self, k: int) -> Section:
        inference, solution = self._inference, self._inference.solution
        names = ["intercept", *(self._names or (f"x{j}" for j in range(len(solution.coef))))]
        estimates = np.append(solution.intercept[k], solution.coef[:, k])
        errors = np.append(inference.intercept_stderr[k], inference.stderr[k])
        rows = zip(
            names, estimates, errors, ratios(estimates, errors),
            two_sided_pvalues(estimates, errors, inference.degrees),
            *intervals(estimates, errors, inference.degrees, 0.95).T,
        )  # fmt: skip
        r2, adjusted, f_value = (values[k] for values in inference.fit)
        unnamed = f"y{k}" if self.coef.ndim == 2 else "y"
        return Section(
            f"Regression of {self._target_names[k] if self._target_names else unnamed}"
            + (f", ridge alpha = {solution.alpha:g}" if solution.alpha else "")
            + (f", {inference.cov_type} errors" if inference.robust is not None else ""),
            ["estimate", "std. error", "t", "p", "2.5%", "97.5%"],
            list(rows)[not solution.fits_intercept :],
            f"n = {self.n}, rank = {self.rank}, R² = {r2:.6g}, adjusted R² = {adjusted:.6g}, "
            f"residual std = {inference.residual_std[k]:.6g}\n"
            f"F = {f_value:.6g}, p = {np.ravel(self.f_pvalue)[k]:.6g}",
        )

    def __repr__(self) -> str:
        return self._describe("coef", "intercept", "n")


def regression_from(
    solution: Solution, one_target: bool, names: list[Any] | None, target_names: list[Any] | None
) -> Regression:
    coef = solution.coef[:, 0] if one_target else solution.coef.T
    intercept = solution.intercept.item() if one_target else solution.intercept
    return Regression(coef, intercept, solution.factor.n, Inference(solution), names, target_names)


def fit_rows(rows: Rows, intercept: bool, alpha: float) -> Solution:
    """Solve by the fastest route that keeps the coefficients within 1e-9."""
    if rows.omit and rows.table.rows < 2 * rows.table.columns:
        rows = rows.without_gaps()  # too few rows may be left
    if is_wide(rows) and (solution := solve_wide(rows, intercept, alpha)):
        return solution
    assert rows.y is not None
    p, k = rows.X.columns, rows.y.columns
    batch = max(2 * p, 128 - p)
    if k > 2 * batch:  # the targets' products with each other would be most of the work
        shared = rows.without_gaps()
        targets = (rows.y.span(range(k)[j : j + batch]) for j in range(0, k, batch))
        return joined([fit_rows(shared.with_columns(rows.X, y), intercept, alpha) for y in targets])
    known = solution = None
    if alpha and intercept and rows.table.rows > p + k > _MANY_COLUMNS:
        known = comoments(rows)
        solution = solve_large_ridge(rows, known, alpha)
    if not solution:
        solution = solve(require_rows(factor(rows, REFINED_TOLERANCE, known)), p, intercept, alpha)
    refine(rows, solution)
    return solution


def read_model(X: Values, y: Values, weights: Values, nan_policy: str) -> Rows:
    return Rows.read(X, as_data(y, "y"), weights, nan_policy)


def regress(
    X: Values,
    y: Values,
    *,
    intercept: bool = True,
    alpha: float = 0.0,
    weights: Values = None,
    nan_policy: NanPolicy = "raise",
    cov_type: Literal["classical", "HC0", "HC1", "HC2", "HC3"] = "classical",
) -> Regression:
    """Fit y = X @ coef + intercept by least squares.

    Dependent columns give the solution of minimum norm.

    Parameters
    ----------
    X : array_like
        Rows of predictors. One dimension is one column.
    y : array_like
        One target, or a column for each of several.
    intercept : bool
    alpha : float
        The ridge penalty on the squared norm of `coef`, never on the intercept.
    weights : array_like, optional
        Relative precisions, one per row. A row of weight 0 is absent.
    nan_policy : {"raise", "omit", "propagate"}
        "omit" drops every row that has a missing value. An infinity is always an error.
    cov_type : {"classical", "HC0", "HC1", "HC2", "HC3"}
        The standard errors: for equal variances, or White's robust forms.

    Returns
    -------
    Regression

    Examples
    --------
    >>> covary.regress([[0, 1], [1, 0], [2, 2], [3, 1]], [3, 2, 7, 6])
    Regression(coef=[1. 2.], intercept=1, n=4)
    """
    alpha = check_number("alpha", alpha)
    check_choice("cov_type", cov_type, COV_TYPES)
    if lazy := lazy_adapter(X, y, weights):
        return lazy.regress(X, y, bool(intercept), alpha, weights, nan_policy, cov_type)
    rows = read_model(X, y, weights, nan_policy)
    assert rows.y is not None
    solution = fit_rows(rows, bool(intercept), alpha)
    fit = regression_from(solution, len(rows.y.shape) == 1, rows.X.labels(), rows.y.labels())
    if cov_type != "classical":
        fit._inference.use_robust_errors(rows, cov_type)
    return fit
