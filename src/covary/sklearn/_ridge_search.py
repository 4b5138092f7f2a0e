"""RidgeCV: choosing among the alphas by scikit-learn's rules, scorers and splitters."""

import operator
from typing import Any, Self

import numpy as np
from sklearn import get_config, linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import process_routing

from .._factor import Factor
from .._input import check_number
from .._ridge_cv import (
    LeaveOneOut,
    held_out_r2,
    path_intercepts,
    ridge_path,
    weighted,
    wide_leave_one_out,
)
from .._types import Floats, Values
from .._wide import Columns
from ._base import Attributes, fitting
from ._folds import Folds
from ._linear import Regressor, Ridge, published, published_ridge, ridge_solutions
from ._sample import Sample


class _Predictions(RegressorMixin, BaseEstimator):
    """What lets a scorer be given predictions in place of X."""

    def predict(self, X: Floats) -> Floats:
        return X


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
        alphas = np.array(
            [check_number("alphas", a, positive=not by_folds) for a in np.ravel(self.alphas)]
        )
        if not len(alphas):
            raise ValueError("alphas is empty")
        for option in ("store_cv_results", "alpha_per_target"):
            if by_folds and getattr(self, option):
                raise ValueError(f"cv!=None and {option}=True are incompatible")
        sample = self._sample(X, y, sample_weight)
        to_scorer, to_splitter = self._routed(sample, params)
        found: Attributes = {}
        if by_folds:
            scores, summary = self._fold_scores(sample, alphas, to_scorer, to_splitter)
        else:
            scores, summary = self._leave_one_out_scores(sample, alphas, to_scorer, found)
        best = np.argmax(np.where(np.isnan(scores), -np.inf, scores), axis=-1)
        chosen, score = alphas[best], np.take_along_axis(scores, best[..., None], -1)[..., 0]
        solutions = ridge_solutions(
            sample.rows,
            summary,
            sample.X.columns,
            bool(self.fit_intercept),
            np.ravel(chosen).tolist(),
        )
        self._begin(sample)
        vars(self).update(found | published_ridge(solutions, sample.flat, self._dtype))
        self.alpha_, self.best_score_ = (chosen, score) if best.ndim else (float(chosen), score[()])
        return self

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

    def _leave_one_out_scores(
        self, sample: Sample, alphas: Floats, to_scorer: Attributes, found: Attributes
    ) -> tuple[Floats, Factor | None]:
        """The scores, and any factor made on the way. `cv_results_` goes into `found`."""
        assert sample.y
        rows, p, intercept = sample.rows, sample.X.columns, bool(self.fit_intercept)
        per_target = self.alpha_per_target and sample.y.columns > 1
        summary = None if rows and rows.table.rows <= p + intercept else sample.summary()
        columns = Columns(rows) if rows and (not summary or summary.n <= p + intercept) else None
        if columns and not columns.ordinary:
            summary = sample.summary()
        if summary and summary.n <= intercept:
            raise ValueError("leave-one-out needs at least 2 rows, but got 1 sample")
        if columns and columns.ordinary:
            errors = wide_leave_one_out(columns, intercept, alphas)
        else:
            assert summary
            method = LeaveOneOut(summary, p, intercept, alphas)
            if self.scoring is None and not self.store_cv_results:
                squares, n = sample.reduce(
                    lambda part: (method.sum_of_squares(part), part.table.rows),
                    lambda a, b: tuple(map(operator.add, a, b)),
                )
                return -(squares if per_target else squares.mean(axis=0)) / n, summary
            errors = sample.reduce(method.errors, lambda a, b: np.concatenate([a, b]))
        if self.scoring is None:
            weights = sample.arguments[2]
            results = weighted(errors, None if weights is None else np.asarray(weights)) ** 2
            scores = -results.mean(axis=0 if per_target else (0, 1))
        else:
            y = np.asarray(sample.arguments[1], np.float64).reshape(*errors.shape[:2], 1)
            results = y - errors
            scorer = check_scoring(self, self.scoring)
            targets = range(y.shape[1]) if per_target else [0 if sample.flat else slice(None)]
            scores = np.array([
                [scorer(_Predictions(), results[:, k, a], y[:, k, 0], **to_scorer)
                 for a in range(len(alphas))]
                for k in targets
            ])[slice(None) if per_target else 0]  # fmt: skip
        if self.store_cv_results:
            results = results[:, 0] if sample.flat else results
            found["cv_results_"] = results.astype(sample.X.output_type(), copy=False)
        return scores, summary

    def _fold_scores(
        self, sample: Sample, alphas: Floats, to_scorer: Attributes, to_splitter: Attributes
    ) -> tuple[Floats, Factor | None]:
        """The mean score of each alpha, and any factor of all the rows made on the way."""
        p, intercept = sample.X.columns, bool(self.fit_intercept)
        by_r2 = self.scoring is None or (
            self.scoring == "r2"
            and ("sample_weight" in to_scorer) == (sample.arguments[2] is not None)
        )
        if not (by_r2 or sample.rows):
            raise ValueError(
                f"scoring={self.scoring!r} with cv is not supported on Dask collections"
            )
        folds = Folds(sample, check_cv(self.cv), to_splitter)
        scores = []
        for train, test, test_rows in folds:
            path = ridge_path(train, p, intercept, alphas)
            if by_r2:
                scores.append(held_out_r2(train, test, path, intercept))
                continue
            X, y = (_safe_indexing(values, test_rows) for values in sample.arguments[:2])
            extra = {name: _of_rows(value, test_rows, folds.n) for name, value in to_scorer.items()}
            scorer, intercepts = check_scoring(self, self.scoring), path_intercepts(train, path)
            model = Ridge(fit_intercept=intercept)
            model._begin(sample)
            scores.append([])
            for a, model.alpha in enumerate(alphas):
                level = intercepts[:, a] if intercept else None
                vars(model).update(published(path[..., a], level, sample.flat, np.float64))
                scores[-1].append(scorer(model, X, y, **extra))
        if np.isnan(scores).all():
            raise ValueError("no alpha has a score: R² needs at least 2 rows in each test fold")
        return np.mean(scores, axis=0), folds.whole


def _of_rows(value: Any, rows: Any, n: int) -> Any:
    return _safe_indexing(value, rows) if np.shape(value)[:1] == (n,) else value
