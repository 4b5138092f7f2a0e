"""Principal component analysis, and its result."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from . import _kernels
from ._arguments import check_choice
from ._factor import Factor, require_rows
from ._input import lazy_adapter
from ._lapack import length, matmul
from ._projection import Projection, fits_float32, scores_fit_float32
from ._report import Report, Section
from ._rows import Rows
from ._spectrum import (
    Choice,
    Spectrum,
    by_covariance,
    by_fastest_route,
    by_svd,
    check_fits,
    choose_count,
    column_factors,
)
from ._types import Floats, NanPolicy, Result, Values, read_only

SOLVERS = ("auto", "svd", "covariance")
_WHOLE = (int, np.integer)


@dataclass(frozen=True, eq=False, repr=False)
class PrincipalComponents(Result):
    """The principal axes of a data set, largest first.

    Attributes
    ----------
    components : ndarray of shape (n_components, p)
        Unit axes, each with its largest entry positive.
    explained_variance, explained_variance_ratio, singular_values : ndarray
        One per component. The ratio is of the variance of all the columns.
    loadings : ndarray of shape (n_components, p)
        The components times their standard deviations.
    mean, scale : ndarray of shape (p,)
        What is subtracted from each column, and what it is then divided by.
    n, n_components : int
        The rows used, and the components kept.
    rank : int
        How many of those components are more than rounding.

    Examples
    --------
    >>> result = covary.pca([[0, 0], [3, 4], [6, 8]])
    >>> result.components[0].round(6), result.rank
    (array([0.6, 0.8]), 1)
    """

    components: Floats
    singular_values: Floats
    n_components: int
    _scaled: bool
    _factor: Factor  # without its root
    _sizes: Floats
    _null: float
    _whiten: bool
    _names: list[Any] | None

    n = property(lambda self: self._factor.n)
    mean = property(lambda self: self._factor.origin + self._factor.offset)
    loadings = property(lambda self: self.components * self._deviations[:, None])
    rank = property(lambda self: int(np.count_nonzero(self._real)))

    @cached_property
    def scale(self) -> Floats:
        return read_only(1 / column_factors(self._factor, self._sizes, self._scaled))

    @property
    def _deviations(self) -> Floats:
        return self.singular_values / math.sqrt(self._factor.divisor or math.nan)

    @property
    def explained_variance(self) -> Floats:
        return _kernels.variances_of(self.singular_values, self._factor.divisor)

    @property
    def explained_variance_ratio(self) -> Floats:
        total = length(self._sizes / self.scale if self._scaled else self._sizes)
        return (self.singular_values / (total or math.nan)) ** 2

    @cached_property
    def _real(self) -> Any:
        """Which components stand above the rounding of the arithmetic and of the input."""
        summary = self._factor
        stored = np.hypot(self._sizes, summary.origin * math.sqrt(summary.weight))
        noise = np.where(self._sizes > 0, summary.rounding * stored / self.scale, 0)
        floor = matmul(np.abs(self.components), noise)
        return self.singular_values > np.maximum(floor, self._null * self.singular_values[0])

    @cached_property
    def _forward(self) -> Projection:
        matrix = self.components.T / self.scale[:, None]
        if self._whiten:
            matrix /= np.where(self._real, self._deviations, np.inf)
        ordinary = bool(1e-15 < self.scale.min() <= self.scale.max() < 1e15)
        single = ordinary and scores_fit_float32(self.explained_variance_ratio, self._deviations)
        return Projection(self._factor.shift(), matrix, 0.0, single)

    @cached_property
    def _backward(self) -> Projection:
        matrix = (self.loadings if self._whiten else self.components) * self.scale
        return Projection(None, matrix, self.mean, fits_float32(matrix))

    def transform(self, X: Values) -> Any:
        """The scores of each row. Named columns are matched by name.

        With `whiten` they have unit variance, or are zero for a component that is only rounding.

        Examples
        --------
        >>> covary.pca([[0, 0], [3, 4], [6, 8]], 1).transform([[6, 8]]).round(6)
        array([[5.]])
        """
        if lazy := lazy_adapter(X):
            return lazy.map_rows(self.transform, X, (self.n_components,))
        return self._forward.of(X, self._names, "X", True)

    def inverse_transform(self, Z: Values) -> Any:
        """The rows that have these scores, in the original units.

        Examples
        --------
        >>> covary.pca([[0, 0], [3, 4], [6, 8]], 1).inverse_transform([[5]]).round(6)
        array([[6., 8.]])
        """
        if lazy := lazy_adapter(Z):
            return lazy.map_rows(self.inverse_transform, Z, self.scale.shape)
        return self._backward.of(Z, None, "Z", True)

    def summary(self) -> Report:
        """The variances and components, as text that a notebook shows as tables.

        Examples
        --------
        >>> print(covary.pca([[0, 0], [3, 4], [6, 8]], 1).summary())
        Principal components
             std  variance  share  cumulative
        PC1    5        25      1           1
        n = 3, rank = 1
        <BLANKLINE>
        Components
            PC1
        x0  0.6
        x1  0.8
        """
        labels = [f"PC{k + 1}" for k in range(self.n_components)]
        names = self._names or [f"x{j}" for j in range(len(self.scale))]
        shares = self.explained_variance_ratio
        variances = zip(labels, self._deviations, self.explained_variance, shares, shares.cumsum())
        return Report.of(
            Section(
                "Principal components",
                ["std", "variance", "share", "cumulative"],
                list(variances),
                f"n = {self.n}, rank = {self.rank}",
            ),
            Section("Components", labels, list(zip(names, *self.components)), ""),
        )

    def __repr__(self) -> str:
        return self._describe("n_components", "explained_variance_ratio")


def check_components(n_components: Any) -> Choice:
    if n_components is None or (isinstance(n_components, str) and n_components == "elbow"):
        return n_components
    if not isinstance(n_components, bool):
        if isinstance(n_components, _WHOLE) and n_components >= 1:
            return int(n_components)
        if isinstance(n_components, float | np.floating) and 0 < n_components <= 1:
            return float(n_components)
    raise ValueError(
        'n_components must be a count, a fraction of the variance in (0, 1], "elbow" or None, '
        f"not {n_components!r}"
    )


def components_from(
    spectrum: Spectrum, choice: Choice, scale: bool, whiten: bool, names: list[Any] | None
) -> PrincipalComponents:
    summary, sizes = require_rows(spectrum.factor), spectrum.sizes
    count = choose_count(choice, spectrum.values, min(summary.n, len(sizes)))
    return PrincipalComponents(
        _kernels.orient(spectrum.axes[:count], summary.rounding),
        spectrum.values[:count].copy(),
        count,
        bool(scale),
        summary.without_root() if len(summary.root) else summary,
        sizes,
        spectrum.null,
        bool(whiten),
        names,
    )


def pca(
    X: Values,
    n_components: int | float | Literal["elbow"] | None = None,
    *,
    scale: bool = False,
    whiten: bool = False,
    solver: Literal["auto", "svd", "covariance"] = "auto",
    weights: Values = None,
    nan_policy: NanPolicy = "raise",
) -> PrincipalComponents:
    """Find the directions in which the rows of `X` vary most.

    Parameters
    ----------
    X : array_like
        Rows of columns.
    n_components : int, float, "elbow" or None
        A count; the fraction of the variance to keep; all up to the point of the scree curve
        that lies farthest below the chord between its ends; or min(n, p).
    scale : bool
        Whether to standardise the columns first.
    whiten : bool
        Whether `transform` gives scores of unit variance.
    solver : {"auto", "svd", "covariance"}
        "svd" decomposes a centred copy of the data. "covariance" decomposes the covariance
        matrix, and so loses components below about 1e-8 of the largest. "auto" takes the fastest
        route that keeps each standard deviation within 1e-9.
    weights, nan_policy
        As for `regress`.

    Returns
    -------
    PrincipalComponents

    Examples
    --------
    >>> covary.pca([[1, 0], [-1, 0], [0, 3], [0, -3]], 0.8)
    PrincipalComponents(n_components=1, explained_variance_ratio=[0.9])
    """
    choice = check_components(n_components)
    check_choice("solver", solver, SOLVERS)
    if lazy := lazy_adapter(X, weights):
        return lazy.pca(X, choice, scale, whiten, solver, weights, nan_policy)
    rows = Rows.read(X, None, weights, nan_policy)
    if isinstance(choice, int):
        check_fits(choice, min(rows.table.rows, rows.table.columns))
    if solver == "auto":
        spectrum = by_fastest_route(rows, choice, scale)
    else:
        spectrum = (by_svd if solver == "svd" else by_covariance)(rows, scale)
    return components_from(spectrum, choice, scale, whiten, rows.X.labels())
