"""RidgeCV: choosing among the alphas by scikit-learn's rules, scorers and splitters."""

import operator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import get_config, linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import process_routing

from .. import _kernels
from .._arguments import check_number
from .._factor import Factor
from .._ridge_cv import (
    LeaveOneOut,
    held_out_r2,
    intercepts,
    ridge_path,
    weighted,
    wide_leave_one_out,
)
from .._types import Floats, Values
from .._wide import Columns
from ._base import Attributes, fitting
from ._folds import Folds
from ._linear import Regressor, Ridge, published_ridge, solved_ridge
from ._sample import Sample


class _Predictions(RegressorMixin, BaseEstimator):
    """What lets a scorer be given predictions in place of X."""

    def predict(self, X: Floats) -> Floats:
        return X


class _Search(NamedTuple):
    """The scores of the alphas, and whatever was made on the way that the final fit can use."""

    scores: Floats  # one per alpha, or a row of them per target
    summary: Factor | None = None  # of all the rows; it has no root if there is a `path`
    path: Floats | None = None
    results: Floats | None = None  # for `cv_results_`


class RidgeCV(Regressor, linear_model.RidgeCV):
    """Ridge regression that chooses `alpha`, with the parameters of scikit-learn's class.

    All the alphas are scored together. Leave-one-out reads the rows twice; k-fold summarises each
    fold once and merges the summaries.

    Parameters
    ----------
    alphas : array_like
        Positive. With `cv`, 0 is allowed too.
    fit_intercept : bool
    scoring : str, callable or None
        None is the negative mean squared error for leave-one-out, and R² with `cv`.
    cv : int, splitter, iterable or None
        None is leave-one-out.
    gcv_mode
        Without effect: the decomposition is chosen by shape and conditioning.
    store_cv_results, alpha_per_target : bool
        For leave-one-out only.

    Attributes
    ----------
    alpha_, best_score_, coef_, intercept_, cv_results_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from covary.sklearn import RidgeCV
    >>> RidgeCV([0.1, 1, 10]).fit([[0], [1], [2], [3], [4]], [1, 0, 3, 1, 4]).alpha_
    10.0
    """

    @fitting
    def fit(self, X: Values, y: Values, sample_weight: Values = None, **params: Any) -> Self:
        """Choose `alpha_`, fit all the rows with it, and return self.

        `params` are routed to the scorer and the splitter, and need metadata routing enabled.

        Examples
        --------
        >>> from covary.sklearn import RidgeCV
        >>> X = np.arange(8.0)[:, None]
        >>> RidgeCV([0, 1], cv=2).fit(X, 2 * X[:, 0]).alpha_
        0.0
        """
        by_folds = self.cv is not None
        given = np.ravel(self.alphas).tolist()
        alphas = np.array([check_number("alphas", alpha, positive=not by_folds) for alpha in given])
        if not len(alphas):
            raise ValueError("alphas is empty")
        for option in ("store_cv_results", "alpha_per_target"):
            if by_folds and getattr(self, option):
                raise ValueError(f"cv!=None and {option}=True are incompatible")
        sample = self._sample(X, y, sample_weight)
        to_scorer, to_splitter = self._routed(sample, params)
        if by_folds:
            search = self._by_folds(sample, alphas, to_scorer, to_splitter)
        else:
            search = self._by_leave_one_out(sample, alphas, to_scorer)
        scores = np.asarray(search.scores, np.float64)
        finite = _kernels.all_finite(scores.ravel())
        if not (finite or np.isfinite(scores).any(axis=-1).all()):
            raise ValueError(
                "no alpha has a finite score: the squared errors overflow, or the scorer "
                "is undefined (R² needs at least 2 rows in each test fold)"
            )
        scores = scores if finite else np.where(np.isnan(scores), -np.inf, scores)
        best = scores.argmax(axis=-1)
        found = self._refitted(sample, search, alphas, best)
        self._begin(sample)
        self.__dict__.update(found)
        self.alpha_ = alphas[best] if best.ndim else float(alphas[best])
        self.best_score_ = scores.max(axis=-1)
        if self.store_cv_results and search.results is not None:
            results = search.results[:, 0] if sample.flat else search.results
            self.cv_results_: Any = results.astype(self._dtype, copy=False)
        return self

    def _refitted(self, sample: Sample, search: _Search, alphas: Floats, best: Any) -> Attributes:
        """The fit to all the rows with alphas[best]."""
        if search.path is not None and search.summary:
            coef = search.path[:, np.arange(search.path.shape[1]), best]
            return self._with_intercepts(sample, search.summary, coef, sample.X.output_type())
        summary = search.summary or (None if sample.rows else sample.summary())
        problem = sample.X.columns, bool(self.fit_intercept), np.ravel(alphas[best]).tolist()
        return solved_ridge(sample.rows, summary, *problem, sample.flat, sample.X.output_type())

    def _with_intercepts(
        self, sample: Sample, summary: Factor, coef: Floats, dtype: type
    ) -> Attributes:
        intercept = intercepts(summary, coef) if self.fit_intercept else None
        return published_ridge(coef, intercept, sample.flat, dtype)

    def _routed(self, sample: Sample, params: dict[str, Any]) -> tuple[Attributes, Attributes]:
        """The keyword arguments of the scorer and of the splitter."""
        weights = {} if sample.arguments[2] is None else {"sample_weight": sample.arguments[2]}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params, **weights)
            return dict(routed.scorer.score), dict(routed.splitter.split)
        if params:
            raise ValueError(
                "Passing extra keyword arguments to RidgeCV.fit is only supported if "
                f"enable_metadata_routing=True. Extra parameters passed are: {set(params)}"
            )
        return weights, {}

    def _by_leave_one_out(self, sample: Sample, alphas: Floats, to_scorer: Attributes) -> _Search:
        rows, p, intercept = sample.rows, sample.X.columns, bool(self.fit_intercept)
        if rows and rows.present() <= p + intercept and (columns := Columns(rows)).ordinary:
            errors, path = wide_leave_one_out(columns, intercept, alphas)
            search = self._scored(sample, errors, to_scorer)
            return search if path is None else search._replace(summary=columns.factor, path=path)
        summary = sample.summary()
        if summary.n < 2:
            raise ValueError("leave-one-out needs at least 2 rows, but got 1 sample")
        method = LeaveOneOut(summary, p, intercept, alphas)
        if self.scoring is not None or self.store_cv_results:
            errors = sample.reduce(method.errors, lambda a, b: np.concatenate([a, b]))
            return self._scored(sample, errors, to_scorer)._replace(summary=summary)
        squares, n = sample.reduce(
            lambda part: (method.sum_of_squares(part), part.table.rows),
            lambda a, b: tuple(map(operator.add, a, b)),
        )
        return _Search(self._pooled(-squares / n), summary)

    def _pooled(self, scores: Floats) -> Floats:
        if len(scores) == 1:
            return scores[0]
        return scores if self.alpha_per_target else scores.mean(axis=0)

    def _scored(self, sample: Sample, errors: Floats, to_scorer: Attributes) -> _Search:
        _, y, weights = sample.arguments
        if self.scoring is None:
            squares = weighted(errors, None if weights is None else np.asarray(weights)) ** 2
            return _Search(self._pooled(-squares.mean(axis=0)), results=squares)
        y = np.asarray(y, np.float64).reshape(errors.shape[:2])
        predicted = y[..., None] - errors
        score = partial(check_scoring(self, self.scoring), _Predictions(), **to_scorer)
        apart = self.alpha_per_target or sample.flat
        targets: Any = range(errors.shape[1]) if apart else [slice(None)]
        scores = [[score(each[k].T, y[:, k]) for each in predicted.T] for k in targets]
        return _Search(self._pooled(np.array(scores)), results=predicted)

    def _by_folds(
        self, sample: Sample, alphas: Floats, to_scorer: Attributes, to_splitter: Attributes
    ) -> _Search:
        intercept = bool(self.fit_intercept)
        # A fold's factor has the weights of the fit, so it can stand in only for a scorer of those.
        weighted_alike = to_scorer.get("sample_weight") is sample.arguments[2]
        by_factors = self.scoring is None or (self.scoring == "r2" and weighted_alike)
        if not (by_factors or sample.rows):
            raise ValueError(f"scoring={self.scoring!r} with cv is not supported for Dask input")
        folds = Folds(sample, check_cv(self.cv), to_splitter)
        scores = []
        for train, test, numbers in folds:
            path = ridge_path(train, sample.X.columns, intercept, alphas)
            if by_factors:
                scores.append(held_out_r2(train, test, path, intercept))
                continue
            X, y = (_safe_indexing(values, numbers) for values in sample.arguments[:2])
            extra = {name: _of_rows(value, numbers, folds.n) for name, value in to_scorer.items()}
            scorer = check_scoring(self, self.scoring)
            models = (self._model(sample, train, *each) for each in zip(alphas, path.T))
            scores.append(np.array([scorer(model, X, y, **extra) for model in models]))
        return _Search(np.mean(scores, axis=0), folds.whole)

    def _model(self, sample: Sample, train: Factor, alpha: float, coef: Floats) -> Ridge:
        """The fitted estimator that a scorer expects."""
        model = Ridge(alpha, fit_intercept=self.fit_intercept)
        model._begin(sample)
        model.__dict__.update(self._with_intercepts(sample, train, coef.T, np.float64))
        return model


def _of_rows(value: Any, rows: Any, n: int) -> Any:
    return _safe_indexing(value, rows) if np.shape(value)[:1] == (n,) else value
