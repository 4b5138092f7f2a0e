"""Least squares and ridge as scikit-learn regressors."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.metrics import r2_score

from .. import _lapack
from .._arguments import check_number
from .._cholesky import root_of_comoments
from .._factor import REFINED_TOLERANCE, Factor, merge
from .._frames import library_of
from .._input import as_data, check_aligned, lazy_adapter
from .._refine import refine
from .._regression import fit_rows
from .._rows import Rows
from .._solve import Solution, solve
from .._statistics import mean, var
from .._types import Floats, Values
from .._wide import is_wide
from ._base import Attributes, Estimator, Fitted, check_width, fitting, kept_from_fit
from ._outputs import project
from ._sample import Sample, read_target


def _targets(sample: Sample) -> str:
    assert sample.y
    count, labels = sample.y.columns, sample.y.labels()
    return f"the columns {labels}" if labels and count > 1 else f"{count} column(s)"


class Regressor(Estimator):
    coef_ = Fitted()
    intercept_ = Fitted()

    def _sample(self, X: Values, y: Values, weights: Values, batch: bool = False) -> Sample:
        if y is None:
            raise ValueError(
                f"This {type(self).__name__} estimator requires y to be passed, but the target y "
                "is None."
            )
        sample = Sample(X, y, weights, batch=batch)
        if batch and (given := _targets(sample)) != getattr(self, "_targets", given):
            raise ValueError(f"y has {given}, but earlier batches had {self._targets}")
        return sample

    def _begin(self, sample: Sample) -> None:
        super()._begin(sample)
        self._targets = _targets(sample)

    def predict(self, X: Values) -> Any:
        """``X @ coef_.T + intercept_``, which is lazy for a Dask collection.

        Examples
        --------
        >>> from covary.sklearn import LinearRegression
        >>> LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).predict([[10]])
        array([21.])
        """
        coef = np.asarray(self.coef_)
        if lazy := lazy_adapter(X):
            return lazy.map_rows(self.predict, X, coef.shape[:-1])
        data = self._read(X)
        check_width(self, data, coef.shape[-1])
        return project(data, None, coef.T, self.intercept_, coef)

    def score(self, X: Values, y: Values, sample_weight: Values = None) -> float:
        """R² of the predictions, as `sklearn.metrics.r2_score` defines it.

        Examples
        --------
        >>> from covary.sklearn import LinearRegression
        >>> LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).score([[0], [1]], [1, 5])
        0.5
        """
        predicted = np.asarray(self.predict(X))
        observed = np.asarray(y)
        if np.ma.is_masked(y):
            raise ValueError("Input y contains NaN: it has masked values")
        if library_of(X) == library_of(y) == "pandas":
            check_aligned(as_data(X, "X"), read_target(y))
        if observed.shape == predicted.shape and observed.dtype.kind in "iuf":
            weights = None if sample_weight is None else np.asarray(sample_weight)
            total = var(observed, ddof=0, weights=weights)
            errors = np.subtract(observed, predicted, dtype=np.float64)
            residual = mean(np.square(errors, out=errors), weights=weights)
            if np.all((total > 0) & np.isfinite(total + residual)):
                return float(1 - np.mean(residual / total))
        # Odd shapes, constant targets and bad values have conventions and messages of their own.
        return r2_score(observed, predicted, sample_weight=sample_weight)


def published(coef: Floats, intercept: Floats | None, flat: bool, dtype: type) -> Attributes:
    """p × k coefficients and k intercepts as scikit-learn shapes them. `flat` is for a 1-D y."""
    return {
        "coef_": np.array(coef[:, 0] if flat else coef.T, dtype, order="C"),
        "intercept_": 0.0 if intercept is None else intercept.astype(dtype)[0 if flat else ...],
    }


def _solution(
    rows: Rows | None, summary: Factor | None, p: int, intercept: bool, alpha: float
) -> Solution:
    """From the factor if there is one. Rows in memory refine it, or take its place."""
    if summary is None:
        assert rows
        return fit_rows(rows, intercept, alpha)
    solution = solve(summary, p, intercept, alpha)
    if rows:
        refine(rows, solution)
    return solution


def _least_squares(solution: Solution, flat: bool, dtype: type) -> Attributes:
    intercept = solution.intercept if solution.fits_intercept else None
    return published(solution.coef, intercept, flat, dtype) | {"rank_": solution.rank}


def _solved(summary: Factor, p: int, intercept: bool, flat: bool, dtype: type) -> Attributes:
    return _least_squares(solve(summary, p, intercept, 0.0), flat, dtype)


def _singular_values(summary: Factor, p: int, intercept: bool, dtype: type) -> Attributes:
    return _singular_of(summary.root_about(intercept)[:, :p], summary.n, dtype)


def _singular_of(root: Floats, n: int, dtype: type) -> Attributes:
    return {"singular_": _lapack.svd(root)[1][:n].astype(dtype)}


def _singular_of_wide(row_products: Floats, rank: int, dtype: type) -> Attributes:
    squares = _lapack.top_eigenpairs(row_products)[0]
    squares[rank:] = 0
    return {"singular_": np.sqrt(squares).astype(dtype)}


class LinearRegression(Regressor, linear_model.LinearRegression):
    """Ordinary least squares, with the parameters and attributes of scikit-learn's class.

    Parameters
    ----------
    fit_intercept : bool
    copy_X, n_jobs
        Without effect: X is neither copied nor changed.
    tol : float
        At most 1e-6. Only directions that are lost in rounding are left out of the fit.
    positive : bool
        Must be False.

    Attributes
    ----------
    coef_, intercept_, rank_, singular_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from covary.sklearn import LinearRegression
    >>> LinearRegression().fit([[0, 1], [1, 0], [2, 2], [3, 1]], [3, 2, 7, 6]).coef_
    array([1., 2.])
    """

    rank_ = Fitted()
    singular_ = Fitted()

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if getattr(self, "tol", 0) > 1e-6:
            raise ValueError(
                f"tol={self.tol} is not supported by covary's LinearRegression, which never cuts "
                "off small singular values; use Ridge, or PCA first"
            )

    @fitting
    def fit(self, X: Values, y: Values, sample_weight: Values = None) -> Self:
        """Fit to arrays, data frames or Dask collections, and return self.

        Examples
        --------
        >>> from covary.sklearn import LinearRegression
        >>> LinearRegression().fit([[0], [1], [2]], [1, 3, 9], sample_weight=[1, 1, 0]).coef_
        array([2.])
        """
        sample = self._sample(X, y, sample_weight)
        rows, p, intercept = sample.rows, sample.X.columns, bool(self.fit_intercept)
        solution = _solution(rows, None if rows else sample.summary(), p, intercept, 0.0)
        self._begin(sample)
        self.__dict__.update(_least_squares(solution, sample.flat, self._dtype))
        self._summary = kept_from_fit(solution.factor, p)
        singular: Callable[[], Attributes]
        singular = partial(_singular_of, solution.root[:, :p], solution.factor.n, self._dtype)
        if solution.row_products is not None:
            singular = partial(_singular_of_wide, solution.row_products, self.rank_, self._dtype)
        elif not self._summary:  # this root is a copy of the rows, and is not kept
            singular = singular().copy
        self._defer(("singular_",), singular)
        return self

    @fitting
    def partial_fit(self, X: Values, y: Values, sample_weight: Values = None) -> Self:
        """Add a batch of any size. The result is that of one `fit` to all the rows so far.

        Examples
        --------
        >>> from covary.sklearn import LinearRegression
        >>> model = LinearRegression().partial_fit([[0]], [1]).partial_fit([[2]], [5])
        >>> model.coef_.round(6)
        array([2.])
        """
        sample = self._sample(X, y, sample_weight, batch=True)
        if self._add_batch(sample, Sample.summary, merge):
            problem = self._summary, sample.X.columns, bool(self.fit_intercept)
            solved = partial(_solved, *problem, sample.flat, self._dtype)
            self._defer(("coef_", "intercept_", "rank_"), solved)
            self._defer(("singular_",), partial(_singular_values, *problem, self._dtype))
        return self


def solved_ridge(
    rows: Rows | None,
    summary: Factor | None,
    p: int,
    intercept: bool,
    alphas: list[float],
    flat: bool,
    dtype: type,
) -> Attributes:
    """With one alpha for all the targets or one for each, from the rows, their factor or both."""
    if len(set(alphas)) == 1:
        solution = _solution(rows, summary, p, intercept, alphas[0])
        coef, intercepts = solution.coef, solution.intercept
    else:
        coef, intercepts = np.empty((p, len(alphas))), np.empty(len(alphas))
        for k, alpha in enumerate(alphas):
            own = rows.with_columns(rows.X, rows.y.take([k])) if rows and rows.y else None
            solution = _solution(
                own, summary and summary.take([*range(p), p + k]), p, intercept, alpha
            )
            coef[:, k], intercepts[k] = solution.coef[:, 0], solution.intercept[0]
    return published_ridge(coef, intercepts if intercept else None, flat, dtype)


def _rows_behind(solution: Solution) -> Any:
    """The factor for `partial_fit` to add to, or how to find it."""
    if solution.comoments is not None:
        return partial(_with_root, solution.factor, solution.comoments)
    return kept_from_fit(solution.factor, len(solution.coef))


def _with_root(summary: Factor, comoments: Floats) -> Factor:
    return summary._replace(root=root_of_comoments(comoments))


def published_ridge(coef: Floats, intercept: Floats | None, flat: bool, dtype: type) -> Attributes:
    found = published(coef, intercept, flat, dtype)
    if coef.shape[1] == 1:  # scikit-learn's ridge flattens a single column of y
        found["coef_"] = found["coef_"].ravel()
    return found


class Ridge(Regressor, linear_model.Ridge):
    """Ridge regression, with the parameters and attributes of scikit-learn's class.

    Parameters
    ----------
    alpha : float or array_like
        The penalty on the squared norm of `coef_`: one for all the targets, or one for each.
    fit_intercept : bool
    copy_X, max_iter, tol, solver, random_state
        Without effect: every solver gets the direct solution, and X is not changed.
    positive : bool
        Must be False.

    Attributes
    ----------
    coef_, intercept_, n_iter_, solver_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from covary.sklearn import Ridge
    >>> Ridge(alpha=2).fit([[0], [1], [2]], [1, 3, 5]).coef_
    array([1.])
    """

    def _alphas(self, sample: Sample) -> list[float]:
        alphas = [self.alpha] if type(self.alpha) is float else np.ravel(self.alpha).tolist()
        if sample.y and len(alphas) not in (1, sample.y.columns):
            raise ValueError(
                "Number of targets and number of penalties do not correspond: "
                f"{len(alphas)} != {sample.y.columns}"
            )
        return [check_number("alpha", alpha) for alpha in alphas]

    def _begin(self, sample: Sample) -> None:
        super()._begin(sample)
        self.n_iter_, self.solver_ = 1, "cholesky"

    @fitting
    def fit(self, X: Values, y: Values, sample_weight: Values = None) -> Self:
        """Fit to arrays, data frames or Dask collections, and return self.

        Examples
        --------
        >>> from covary.sklearn import Ridge
        >>> ridge = Ridge(alpha=np.array([0, 2]))
        >>> ridge.fit([[0], [1], [2]], [[1, 1], [3, 3], [5, 5]]).coef_.ravel()
        array([2., 1.])
        """
        sample = self._sample(X, y, sample_weight)
        rows, p, alphas = sample.rows, sample.X.columns, self._alphas(sample)
        problem, dtype = (p, bool(self.fit_intercept), alphas), sample.X.output_type()
        if rows and len(alphas) == 1 and rows.table.columns <= 2 * p + 128:
            solution = fit_rows(rows, bool(self.fit_intercept), alphas[0])
            intercept = solution.intercept if solution.fits_intercept else None
            found = published_ridge(solution.coef, intercept, sample.flat, dtype)
            kept = _rows_behind(solution)
        else:
            summary = None if rows and is_wide(rows) else sample.summary(REFINED_TOLERANCE)
            found = solved_ridge(rows, summary, *problem, sample.flat, dtype)
            kept = summary and kept_from_fit(summary, p)
        self._begin(sample)
        self.__dict__.update(found, _summary=kept)
        return self

    @fitting
    def partial_fit(self, X: Values, y: Values, sample_weight: Values = None) -> Self:
        """Add a batch of any size. The result is that of one `fit` to all the rows so far.

        Examples
        --------
        >>> from covary.sklearn import Ridge
        >>> Ridge(alpha=2).partial_fit([[0]], [1]).partial_fit([[2]], [5]).coef_.round(6)
        array([1.])
        """
        sample = self._sample(X, y, sample_weight, batch=True)
        alphas = self._alphas(sample)
        if self._add_batch(sample, Sample.summary, merge):
            problem = self._summary, sample.X.columns, bool(self.fit_intercept), alphas
            solved = partial(solved_ridge, None, *problem, sample.flat, self._dtype)
            self._defer(("coef_", "intercept_"), solved)
        return self
