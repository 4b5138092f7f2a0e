"""Standardising columns as a scikit-learn transformer."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin

from .. import _kernels
from .._gaps import refuse_nonfinite
from .._input import Data, lazy_adapter
from .._rows import Rows
from .._series import in_true_units
from .._tables import no_shift
from .._types import Floats, Values
from ._base import Attributes, Estimator, Fitted, check_width, fitting
from ._outputs import Centre, refuse, shift_for
from ._sample import Sample, read_matrix


def _of_rows(rows: Rows) -> Floats | None:
    if not rows.has_weight():
        return None
    summaries = rows.column_summaries()
    if not _kernels.all_finite(summaries):
        refuse_nonfinite(rows.X, rows.weights, nan=False, infinity=True)
    return in_true_units(summaries, rows.unit)


def _summarise(sample: Sample) -> Floats | None:
    return sample.reduce(_of_rows, _kernels.merge_summaries)


def _published(
    summaries: Floats, with_mean: bool, with_std: bool, weighted: bool, rounding: Floats
) -> Attributes:
    shift, mean, variance, scale, seen = _kernels.standardisation(summaries, rounding, weighted)
    return {
        "mean_": mean if with_mean or with_std else None,
        "var_": variance if with_std else None,
        "scale_": scale if with_std else None,
        "n_samples_seen_": seen,
        "_centre": Centre(shift, mean),
    }


class StandardScaler(Estimator, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Remove each column's mean and divide by its deviation, as scikit-learn's class does.

    The variance divides by n. NaN is left out of the fit and passes through `transform`.

    Parameters
    ----------
    copy : bool
        If False, a writable float64 or float32 array is transformed in place.
    with_mean, with_std : bool

    Attributes
    ----------
    mean_, var_, scale_, n_samples_seen_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from covary.sklearn import StandardScaler
    >>> StandardScaler().fit_transform([[1], [np.nan], [5]]).ravel()
    array([-1., nan,  1.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        name: ["boolean"] for name in ("copy", "with_mean", "with_std")
    }

    mean_ = Fitted()
    var_ = Fitted()
    scale_ = Fitted()
    n_samples_seen_ = Fitted()
    _centre = Fitted()

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy, self.with_mean, self.with_std = copy, with_mean, with_std

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _results(self, sample: Sample) -> partial[Attributes]:
        rounding = (sample.rows or sample.X.table()).rounding()
        options = self.with_mean, self.with_std, sample.arguments[2] is not None, rounding
        return partial(_published, self._summary, *options)

    @fitting
    def fit(self, X: Values, y: Values = None, sample_weight: Values = None) -> Self:
        """Fit to an array, a data frame or a Dask collection, and return self.

        A `sample_weight` of k counts its row k times.

        Examples
        --------
        >>> from covary.sklearn import StandardScaler
        >>> StandardScaler().fit([[0], [4]], sample_weight=[3, 1]).var_
        array([3.])
        """
        sample = Sample(X, None, sample_weight, "omit")
        summaries = _summarise(sample)
        self._begin(sample)
        self._summary = summaries
        self.__dict__.update(self._results(sample)())
        return self

    @fitting
    def partial_fit(self, X: Values, y: Values = None, sample_weight: Values = None) -> Self:
        """Add a batch of any size. The result is that of one `fit` to all the rows so far.

        Examples
        --------
        >>> from covary.sklearn import StandardScaler
        >>> StandardScaler().partial_fit([[0]]).partial_fit([[4]]).scale_
        array([2.])
        """
        sample = Sample(X, None, sample_weight, "omit", batch=True)
        if self._add_batch(sample, _summarise, _kernels.merge_summaries):
            self._defer(_RESULTS, self._results(sample))
        return self

    def transform(self, X: Values, copy: bool | None = None) -> Any:
        """``(X - mean_) / scale_``, which is lazy for a Dask collection.

        Examples
        --------
        >>> from covary.sklearn import StandardScaler
        >>> StandardScaler().fit([[0], [4]]).transform([[8]])
        array([[3.]])
        """
        return self._standardised(X, copy)

    def _standardised(self, X: Values, copy: bool | None = True) -> Any:
        mean, scale = self.mean_, self.scale_
        if lazy := lazy_adapter(X):
            return lazy.map_rows(self._standardised, X, (self.n_features_in_,))
        data = self._read(X)
        if self.with_mean:
            shift = shift_for(mean, self.__dict__.get("_centre"))
        else:
            shift = no_shift(data.shape[1])
        check_width(self, data, shift.shape[1])
        return self._write(X, data, shift, np.divide(shift[0], scale if self.with_std else 1), copy)

    def inverse_transform(self, X: Values, copy: bool | None = None) -> Any:
        """``X * scale_ + mean_``, which is lazy for a Dask collection.

        Examples
        --------
        >>> from covary.sklearn import StandardScaler
        >>> StandardScaler().fit([[0], [4]]).inverse_transform([[3]])
        array([[8.]])
        """
        mean, scale = self.mean_, self.scale_
        if lazy := lazy_adapter(X):
            return lazy.map_rows(
                partial(self.inverse_transform, copy=True), X, (self.n_features_in_,)
            )
        data = read_matrix(X)
        check_width(self, data, getattr(self, "n_features_in_", data.shape[1]))
        shift = no_shift(data.shape[1])  # the kernel takes x to x * shift[0] - shift[1]
        factors = shift[0].copy()
        shift[0] = scale if self.with_std else 1
        shift[1] = np.negative(mean) if self.with_mean else 0
        return self._write(X, data, shift, factors, copy)

    def _write(
        self, X: Values, data: Data, shift: Floats, factors: Floats, copy: bool | None
    ) -> Any:
        table = data.table()
        in_place = (
            not (self.copy if copy is None else copy)
            and X is data.blocks[0]
            and X.dtype.char in "df"
            and X.flags.writeable
        )
        out = X if in_place else _kernels.output_like(table, 2)
        if not _kernels.center_rows(table, shift, factors, out):
            refuse(data, nan=False)
        return out


_RESULTS = tuple(name for name, value in vars(StandardScaler).items() if isinstance(value, Fitted))
