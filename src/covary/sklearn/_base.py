"""What the estimators share: short paths past validation, and results solved when first read."""

from collections.abc import Callable
from functools import cache, lru_cache, wraps
from operator import attrgetter
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from .._factor import Factor
from .._input import Data
from .._types import Values
from ._sample import Sample, read_matrix

type Attributes = dict[str, Any]

_PLAIN = frozenset([type(None), bool, int, float, str, np.int64, np.float64])
_SEQUENCES = frozenset([tuple, list, np.ndarray])  # whose items scikit-learn's check ignores


class Fitted:
    """A fitted attribute. Once set it is an ordinary one, which hides this.

    Until then, the estimator's `_deferred` may name a function that gives it, and others with it.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        state = vars(estimator)
        if self.name not in state.get("_deferred", ()):
            raise NotFittedError(
                f"This {type(estimator).__name__} instance is not fitted yet. Call 'fit' with "
                "appropriate arguments before using this estimator."
            )
        for name, value in state["_deferred"][self.name]().items():
            state.setdefault(name, value)
        return state[self.name]


def reworded(error: ValueError) -> ValueError:
    """An error of covary's functions, in terms of the estimators' arguments."""
    if type(error) is ValueError:
        message = str(error).replace("weights ", "sample_weight ")
        advice = 'pass nan_policy="omit" to leave such values out'
        error.args = (message.replace(advice, "impute or drop such values first"),)
    return error


def fitting[Method: Callable[..., Any]](method: Method) -> Method:
    """Check the parameters before a method that fits, and reword its errors."""

    @wraps(method)
    def checked(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        kind: Any = type(self)
        values = _parameter_getter(kind)(self)
        if not (plain := _PLAIN.issuperset(map(type, values))):
            values = [() if type(value) in _SEQUENCES else value for value in values]
            plain = (_PLAIN | {tuple}).issuperset(map(type, values))
        if not (plain and _are_valid(kind, *values)):
            self._check_parameters()
        try:
            return method(self, *args, **kwargs)
        except ValueError as error:
            reworded(error)
            raise

    return checked  # type: ignore[return-value]


@cache
def _parameter_getter(kind: Any) -> Callable[[Any], Any]:
    names = kind._get_param_names()
    return attrgetter(*names) if len(names) > 1 else lambda each: [getattr(each, n) for n in names]


@lru_cache(1024, typed=True)
def _are_valid(kind: Any, *values: Any) -> bool:
    """Checking parameters takes as long as a small fit, and its verdict does not change."""
    try:
        kind(**dict(zip(kind._get_param_names(), values)))._check_parameters()
    except ValueError:
        return False
    return True


class Estimator(BaseEstimator):
    # The rows so far, for `partial_fit` to add to, or a function that gives them.
    _summary: Any = None
    # Column labels that are not strings, which scikit-learn would not check.
    _labels: list[Any] | None = None
    _dtype: type = np.float64
    _deferred: dict[str, Callable[[], Attributes]]  # present once fitted

    def _check_parameters(self) -> None:
        self._validate_params()
        if getattr(self, "positive", False):
            raise ValueError(f"positive=True is not supported by covary's {type(self).__name__}")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.array_api_support = False
        return tags

    def _begin(self, sample: Sample) -> None:
        """Forget any earlier fit, and note the columns of this one."""
        X, state = sample.X, self.__dict__
        labels = X.labels()
        strings = {issubclass(kind, str) for kind in set(map(type, labels))} if labels else ()
        if len(strings) > 1:
            raise TypeError(
                "Feature names are only supported if all input features have string names; "
                "convert them with X.columns = X.columns.astype(str)"
            )
        if "_deferred" in state:
            for name in [*self._deferred, "feature_names_in_", "cv_results_"]:
                state.pop(name, None)
        self._deferred = {}
        self._summary, self._dtype = None, X.output_type()
        self._labels = None if True in strings else labels
        self.n_features_in_ = X.columns
        if True in strings:
            self.feature_names_in_ = np.array(labels, object)

    def _defer(self, names: tuple[str, ...], function: Callable[[], Attributes]) -> None:
        """Have `function` give these attributes when one is next read."""
        for name in names:
            self.__dict__.pop(name, None)
        self._deferred = self._deferred | dict.fromkeys(names, function)

    def _add_batch(
        self, sample: Sample, summarise: Callable[[Sample], Any], merge: Callable[..., Any]
    ) -> bool:
        """Merge a batch into `_summary`, unless it raises. Return whether it had any rows."""
        fitted = "_deferred" in self.__dict__
        if fitted:
            self._check_columns(sample.X, sample.arguments[0])
            if self._summary is None:
                raise ValueError(
                    f"fit kept no summary of its rows for this {type(self).__name__} to add to; "
                    "give every batch, the first too, to partial_fit of a new one"
                )
        if (summary := summarise(sample)) is None:
            return False
        if fitted:
            summary = merge(self._summary() if callable(self._summary) else self._summary, summary)
            if sample.X.output_type() is np.float64:
                self._dtype = np.float64
        else:
            self._begin(sample)
        self._summary = summary
        return True

    def _read(self, X: Values) -> Data:
        """New rows, with the columns of the fit."""
        data = read_matrix(X)
        self._check_columns(data, X)
        return data

    def _check_columns(self, data: Data, X: Values) -> None:
        names = getattr(self, "feature_names_in_", None)
        if data.names is not None or names is not None:
            fitted = self._labels if names is None else np.asarray(names).tolist()
            if (given := data.labels()) != fitted:
                # This warns if only one side has names, and explains any other difference.
                validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
                if given and fitted:
                    raise ValueError(f"X has the columns {given}, but the fit had {fitted}")
        check_width(self, data, getattr(self, "n_features_in_", data.shape[1]))


def check_width(estimator: Estimator, data: Data, columns: int) -> None:
    if data.shape[1] != columns:
        raise ValueError(
            f"X has {data.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{columns} features as input."
        )


def kept_from_fit(summary: Factor, p: int) -> Factor | None:
    """The factor, if it summarises the rows. That of wide data is missing, or a copy of them."""
    return summary if summary.n > p and len(summary.root) else None
