"""Principal component analysis as a scikit-learn transformer."""

import math
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import decomposition
from sklearn.decomposition._pca import _infer_dimension
from sklearn.exceptions import NotFittedError

from .._factor import Factor, compact, merge
from .._input import lazy_adapter
from .._pca import components_from
from .._projection import scores_fit_float32
from .._spectrum import Spectrum, by_fastest_route, of_factor
from .._types import Values
from ._base import Attributes, Estimator, Fitted, check_width, fitting, kept_from_fit
from ._outputs import Centre, log_densities, project, project_plainly, shift_for
from ._sample import Sample, read_matrix


def _check_count(n_components: Any, limit: int, error: type[ValueError] = ValueError) -> None:
    if isinstance(n_components, int | np.integer) and n_components > limit:
        raise error(
            f"n_components={n_components} must be between 0 and min(n_samples, n_features)={limit}"
        )


def _choice(n_components: Any) -> Any:
    """What to ask of covary's PCA, which has neither "mle" nor a count of 0."""
    if n_components is None or isinstance(n_components, str):
        return None
    return max(int(n_components), 1) if n_components % 1 == 0 else float(n_components)


def _published(spectrum: Spectrum, n_components: Any, whiten: bool, dtype: type) -> Attributes:
    summary = spectrum.factor
    n, p = summary.n, len(summary.origin)
    result = components_from(spectrum, _choice(n_components), False, False, None)
    variances, count = result.explained_variance, result.n_components if n_components != 0 else 0
    if n_components == "mle":
        if n < p:
            raise NotFittedError("n_components='mle' is only supported if n_samples >= n_features")
        count = int(_infer_dimension(variances, n))
    noise = 0.0
    if left := min(n, p) - count:
        rest = spectrum.values[count:]
        squares: float = (rest * rest).sum()
        if len(rest) < left:
            squares = max((spectrum.sizes**2).sum() - (spectrum.values[:count] ** 2).sum(), 0)
        noise = dtype(squares / left / (summary.divisor or math.nan))
    mean, variances = result.mean.astype(dtype), variances[:count].astype(dtype)
    return {
        "components_": result.components[:count].astype(dtype),
        "explained_variance_": variances,
        "explained_variance_ratio_": result.explained_variance_ratio[:count].astype(dtype),
        "singular_values_": result.singular_values[:count].astype(dtype),
        "mean_": mean,
        "n_components_": count,
        "noise_variance_": noise,
        "_centre": Centre(summary.shift(), mean),
        "_null_variances": variances[~result._real[:count]] if whiten else [0],
    }


def _decomposed(summary: Factor, n_components: Any, whiten: bool, dtype: type) -> Attributes:
    _check_count(n_components, min(summary.n, len(summary.origin)), NotFittedError)
    return _published(of_factor(summary, False, _choice(n_components)), n_components, whiten, dtype)


def _merge(kept: Factor | Spectrum, batch: Factor) -> Factor:
    if isinstance(kept, Spectrum):
        kept = kept.factor._replace(root=compact(kept.values[:, None] * kept.axes))
    return merge(kept, batch)


class PCA(Estimator, decomposition.PCA):
    """Principal component analysis, with the parameters and attributes of scikit-learn's class.

    Parameters
    ----------
    n_components : int, float, "mle" or None
        A count, the fraction of the variance to keep, Minka's estimate, or min(n, p).
    whiten : bool
        Whether `transform` gives scores of unit variance.
    svd_solver, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Without effect: every solver gets the fastest route that keeps each standard deviation
        within 1e-9 (float32: 1e-4).
    copy
        Without effect: X is not changed.

    Attributes
    ----------
    components_, explained_variance_, explained_variance_ratio_, singular_values_, mean_
    noise_variance_, n_components_, n_samples_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from covary.sklearn import PCA
    >>> PCA(1).fit([[0, 0], [3, 4], [6, 8]]).components_.round(6)
    array([[0.6, 0.8]])
    """

    components_ = Fitted()
    explained_variance_ = Fitted()
    explained_variance_ratio_ = Fitted()
    singular_values_ = Fitted()
    mean_ = Fitted()
    n_components_ = Fitted()
    noise_variance_ = Fitted()
    _centre = Fitted()
    _null_variances = Fitted()  # those of the components that are only rounding

    @fitting
    def fit(self, X: Values, y: Values = None) -> Self:
        """Fit to an array, a data frame or a Dask collection, and return self.

        Examples
        --------
        >>> from covary.sklearn import PCA
        >>> PCA(0.8).fit([[1, 0], [-1, 0], [0, 3], [0, -3]]).n_components_
        1
        """
        sample = Sample(X, None, None)
        p = sample.X.columns
        _check_count(self.n_components, min(sample.X.shape) if sample.rows else p)
        if sample.rows and p >= 32:  # with fewer, keeping a factor for `partial_fit` costs little
            spectrum = by_fastest_route(sample.rows, _choice(self.n_components), False)
        else:
            spectrum = of_factor(sample.summary(), False, _choice(self.n_components))
            _check_count(self.n_components, min(spectrum.factor.n, p))
        found = _published(spectrum, self.n_components, self.whiten, sample.X.output_type())
        self._begin(sample)
        self.__dict__.update(found, n_samples_=spectrum.factor.n)
        self._summary = kept_from_fit(spectrum.factor, p)
        if not self._summary and self.n_samples_ > p == self.n_components_:
            self._summary = spectrum  # a whole spectrum is as good as a factor
        return self

    @fitting
    def partial_fit(self, X: Values, y: Values = None) -> Self:
        """Add a batch of any size. The result is that of one `fit` to all the rows so far.

        Examples
        --------
        >>> from covary.sklearn import PCA
        >>> PCA(1).partial_fit([[0, 0]]).partial_fit([[6, 8]]).components_.round(6)
        array([[0.6, 0.8]])
        """
        sample = Sample(X, None, None, batch=True)
        _check_count(self.n_components, getattr(self, "n_features_in_", sample.X.columns))
        if self._add_batch(sample, Sample.summary, _merge):
            self.n_samples_ = self._summary.n
            self._defer(
                _RESULTS,
                partial(_decomposed, self._summary, self.n_components, self.whiten, self._dtype),
            )
        return self

    def fit_transform(self, X: Values, y: Values = None) -> Any:
        """`fit`, then `transform` of the same rows.

        Examples
        --------
        >>> from covary.sklearn import PCA
        >>> PCA(1).fit_transform([[0, 0], [6, 8]]).round(6).ravel()
        array([-5.,  5.])
        """
        return self.fit(X)._scores(X)

    def transform(self, X: Values) -> Any:
        """The scores of each row, which are lazy for a Dask collection.

        With `whiten` they have unit variance, or are zero for a component that is only rounding.

        Examples
        --------
        >>> from covary.sklearn import PCA
        >>> PCA(1).fit([[0, 0], [6, 8]]).transform([[9, 12]]).round(6)
        array([[10.]])
        """
        return self._scores(X)

    def _shift(self) -> Any:
        return shift_for(self.mean_, self.__dict__.get("_centre"))

    def _scores(self, X: Values) -> Any:
        components = np.asarray(self.components_)
        if lazy := lazy_adapter(X):
            return lazy.map_rows(self._scores, X, components.shape[:1])
        data, matrix = self._read(X), components.T
        check_width(self, data, len(matrix))
        if self.whiten:
            deviations = np.sqrt(self.explained_variance_, dtype=np.float64)
            if len(null := getattr(self, "_null_variances", [0])):
                deviations[np.isin(self.explained_variance_, null)] = np.inf
            matrix = matrix / deviations
        single = components.dtype.char == "f" and scores_fit_float32(
            getattr(self, "explained_variance_ratio_", np.empty(0)),
            np.sqrt(getattr(self, "explained_variance_", np.zeros(1))),
        )
        return project(data, self._shift(), matrix, 0.0, components, single)

    def inverse_transform(self, X: Values) -> Any:
        """The rows that have these scores, in the original units.

        Examples
        --------
        >>> from covary.sklearn import PCA
        >>> PCA(1).fit([[0, 0], [6, 8]]).inverse_transform([[10]]).round(6)
        array([[ 9., 12.]])
        """
        matrix = components = np.asarray(self.components_)
        if not self.whiten and (rows := project_plainly(X, matrix, self.mean_)) is not None:
            return rows
        if lazy := lazy_adapter(X):
            return lazy.map_rows(self.inverse_transform, X, components.shape[1:])
        data = read_matrix(X)
        check_width(self, data, len(components))
        if self.whiten:
            matrix = components * np.sqrt(self.explained_variance_, dtype=np.float64)[:, None]
        return project(data, None, matrix, self.mean_, components, not self.whiten)

    def score_samples(self, X: Values) -> Any:
        """The log-likelihood of each row under probabilistic PCA. `score` is their mean.

        Examples
        --------
        >>> from covary.sklearn import PCA
        >>> PCA().fit([[-1], [0], [1]]).score_samples([[0], [2]]).round(3)
        array([-0.919, -2.919])
        """
        components = np.asarray(self.components_)
        if lazy := lazy_adapter(X):
            return lazy.map_rows(self.score_samples, X, ())
        data = self._read(X)
        variances = np.asarray(self.explained_variance_, np.float64)
        signal = np.maximum(variances - self.noise_variance_, 0)
        if self.whiten:  # as `get_covariance` has it
            signal *= variances
        loadings = components * np.sqrt(signal)[:, None]
        densities = log_densities(data, self._shift(), loadings, float(self.noise_variance_))
        dtype = data.output_type() if components.dtype.char == "f" else np.float64
        return densities.astype(dtype, copy=False)

    def score(self, X: Values, y: Values = None) -> float:
        """The mean of `score_samples`.

        Examples
        --------
        >>> from covary.sklearn import PCA
        >>> round(PCA().fit([[-1], [0], [1]]).score([[0], [2]]), 3)
        -1.919
        """
        return float(self.score_samples(X).mean(dtype=np.float64))


_RESULTS = tuple(name for name, value in vars(PCA).items() if isinstance(value, Fitted))
