"""Gradient descent as a scikit-learn regressor."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import column_or_1d
from sklearn.utils._param_validation import Interval, StrOptions

from .._descent import descend
from .._surface import Surface, surface_of
from .._types import Values
from ._base import fitting
from ._linear import Regressor, published


class GradientDescentRegressor(Regressor, RegressorMixin, BaseEstimator):
    """Least squares by `covary.gradient_descent`, for one target.

    Parameters
    ----------
    learning_rate : float or "auto"
        A number gives plain steps. "auto" standardises the columns and adds momentum.
    tol : float
        Stop when every parameter's step is below this. 0 asks for exactly `max_iter` steps.
    max_iter : int
        Ending here warns, unless `tol` is 0.
    history : bool
        Whether to keep the state after each step in `history_`.

    Attributes
    ----------
    coef_, intercept_, n_iter_, converged_, history_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from covary.sklearn import GradientDescentRegressor
    >>> model = GradientDescentRegressor().fit([[0], [1], [2]], [1, 3, 5])
    >>> model.converged_, model.coef_.round(6)
    (True, array([2.]))
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "learning_rate": [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"})],
        "tol": [Interval(Real, 0, None, closed="left")],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "history": ["boolean"],
    }

    def __init__(
        self,
        *,
        learning_rate: float | str = "auto",
        tol: float = 1e-12,
        max_iter: int = 100_000,
        history: bool = False,
    ) -> None:
        self.learning_rate, self.tol, self.max_iter = learning_rate, tol, max_iter
        self.history = history

    @fitting
    def fit(self, X: Values, y: Values, sample_weight: Values = None) -> Self:
        """Descend from zero on arrays, data frames or Dask collections, and return self.

        Examples
        --------
        >>> from covary.sklearn import GradientDescentRegressor
        >>> model = GradientDescentRegressor(learning_rate=0.1, tol=0, max_iter=1)
        >>> model.fit([[0], [1], [2]], [1, 3, 5]).coef_.round(3)
        array([0.867])
        """
        sample = self._sample(X, y, sample_weight)
        if sample.y and not sample.flat:
            if sample.y.columns > 1:
                raise ValueError(f"y should be a 1d array, but has {sample.y.columns} columns")
            column_or_1d(np.empty((1, 1)), warn=True)  # for its warning about a column vector
        rows, plan = sample.rows, (self.learning_rate, self.max_iter)
        surface = surface_of(rows, *plan) if rows else Surface(sample.summary())
        options = {name: getattr(self, name) for name in self._parameter_constraints}
        descent = descend(surface, **options)
        self._begin(sample)
        self.__dict__.update(
            published(descent.coef[:, None], np.array([descent.intercept]), True, self._dtype)
        )
        self.n_iter_, self.converged_ = descent.n_iter, descent.converged
        self.history_ = descent.history
        return self
