"""A summary of rows that grows batch by batch, merges, and answers for all of them."""

import os
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _kernels, _storage
from ._arguments import check_choice, check_number
from ._factor import FINAL_TOLERANCE, Factor, compact, factor, merge
from ._gaps import NAN_POLICIES
from ._input import Data, as_matrix, as_predictors, labelled, lazy_adapter
from ._lapack import length, matmul, norms
from ._line import METHODS, Line, line_from
from ._pca import PrincipalComponents, check_components, components_from
from ._regression import Regression, regression_from
from ._rows import Rows
from ._series import evaluate, summaries_of
from ._solve import solve
from ._spectrum import of_factor
from ._stream import Stream
from ._types import Floats, NanPolicy, Values


class Layout(NamedTuple):
    """What the first batch looked like. Every other must match."""

    x_shape: tuple[int, ...]  # of one row
    y_shape: tuple[int, ...] | None
    names: list[Any] | None
    target_names: list[Any] | None
    labelled: bool  # whether statistics come back as pandas objects

    @property
    def p(self) -> int:
        return self.x_shape[0] if self.x_shape else 1

    @property
    def targets(self) -> int:
        return 0 if self.y_shape is None else self.y_shape[0] if self.y_shape else 1

    def named_by(self, other: Layout) -> Layout:
        """With the first names that any batch brings, so that later ones are matched to them."""
        layout = self
        if self.names is None and other.names is not None and self.x_shape == other.x_shape:
            layout = layout._replace(names=other.names, labelled=other.labelled)
        if self.target_names is None and other.target_names is not None:
            layout = layout._replace(target_names=other.target_names)
        return layout


class Moments:
    """The count, means and co-moments of all the rows seen so far, in constant memory.

    The co-moments are kept as a triangular factor, so a regression or PCA of a stream is about
    as accurate as a QR factorisation of all its rows. Instances pickle.

    Parameters
    ----------
    nan_policy : {"raise", "omit", "propagate"}
        "omit" drops every row that has a missing value. An infinity is always an error.

    Examples
    --------
    >>> moments = covary.Moments().update([0, 1], [1, 3]).update([2, 3], [5, 7])
    >>> moments.n, moments.mean(), moments.fit_line()
    (4, 1.5, Line(slope=2, intercept=1, r=1, n=4))
    """

    def __init__(self, *, nan_policy: NanPolicy = "raise") -> None:
        check_choice("nan_policy", nan_policy, NAN_POLICIES)
        self.nan_policy = nan_policy
        # One attribute, so that an interrupted update changes all of it or none.
        self._state: tuple[Stream, Layout] | None = None

    @property
    def n(self) -> int:
        """The number of rows, not counting those omitted or of weight 0."""
        return self._state[0].n if self._state else 0

    def update(self, X: Values, y: Values = None, *, weights: Values = None) -> Moments:
        """Add a batch of rows and return self. A batch that raises an error adds nothing.

        Parameters
        ----------
        X : array_like
            Rows of columns; one dimension is one column. Named columns are matched by name.
        y : array_like, optional
            Targets, for `regress` and `fit_line`: in every batch or in none.
        weights : array_like, optional
            Relative precisions, on the same scale in every batch.

        Examples
        --------
        >>> covary.Moments().update([[1, 2]]).update([[3, 6], [5, 10]]).mean()
        array([3., 6.])
        """
        if lazy := lazy_adapter(X, y, weights):
            self._state = self.merge(lazy.moments(X, y, weights, self.nan_policy))._state
            return self
        data = as_matrix(X, "X", allow_empty=True)
        targets = None if y is None else as_matrix(y, "y", allow_empty=True)
        layout = _layout_of(data, targets)
        stream, known = self._state or (Stream(), layout)
        if layout != known and data.shape[0]:
            data, targets = _matched(known, data, targets)
            layout = known.named_by(_layout_of(data, targets))
        rows = Rows.read(data, targets, weights, self.nan_policy, allow_empty=True)
        if rows.table.rows and (longer := stream.extended(rows)) is not stream:
            self._state = longer, layout
        return self

    def merge(self, other: Moments) -> Moments:
        """A new summary of the rows of both, which ``a + b`` gives too.

        Examples
        --------
        >>> (covary.Moments().update([1, 2]) + covary.Moments().update([6])).mean()
        3.0
        """
        if not isinstance(other, Moments):
            raise TypeError(f"other must be a Moments, not {type(other).__name__}")
        merged = Moments(nan_policy=self.nan_policy)
        merged._state = self._state or other._state
        if self._state and other._state:
            (mine, layout), (theirs, other_layout) = self._summary(), other._summary()
            theirs = theirs.take(_order_of(layout, other_layout))
            merged._state = Stream(merge(mine, theirs)), layout.named_by(other_layout)
        return merged

    def __add__(self, other: Moments) -> Moments:
        return self.merge(other) if isinstance(other, Moments) else NotImplemented

    def __radd__(self, other: int) -> Moments:
        return self + Moments() if other == 0 else NotImplemented  # so that sum() works

    def _summary(self) -> tuple[Factor, Layout]:
        if not self._state:
            raise ValueError("this Moments has no rows yet")
        stream, layout = self._state
        return stream.factor(), layout

    def _parts(self, with_targets: bool = False) -> tuple[Factor, Layout]:
        summary, layout = self._summary()
        if with_targets and not layout.targets:
            raise ValueError("this Moments has no y: pass one to update")
        return (summary if with_targets else summary.take(list(range(layout.p)))), layout

    def _per_column(self, statistic: str, ddof: float) -> Any:
        summary, layout = self._parts()
        summaries = summaries_of(*summary[:5], norms(summary.root))
        values = evaluate(summaries, statistic, check_number("ddof", ddof))[0]
        if not layout.x_shape:
            return values.item()
        return labelled(values, layout.names) if layout.labelled else values

    def mean(self) -> Any:
        """The mean of each column of X.

        Examples
        --------
        >>> covary.Moments().update([1, 2, 6]).mean()
        3.0
        """
        return self._per_column("mean", 0)

    def var(self, ddof: float = 1) -> Any:
        """The variance of each column of X.

        Examples
        --------
        >>> round(covary.Moments().update([1, 3, 5]).var(), 12)
        4.0
        """
        return self._per_column("var", ddof)

    def std(self, ddof: float = 1) -> Any:
        """The standard deviation of each column of X.

        Examples
        --------
        >>> round(covary.Moments().update([1, 3, 5]).std(), 12)
        2.0
        """
        return self._per_column("std", ddof)

    def _matrix(self, ddof: float | None) -> Any:
        summary, layout = self._parts()
        matrix = matrix_of(summary, ddof)
        return labelled(matrix, layout.names, layout.names) if layout.labelled else matrix

    def cov(self, ddof: float = 1) -> Any:
        """The covariance matrix of the columns of X.

        Examples
        --------
        >>> covary.Moments().update([[1, 2], [2, 1], [6, 9]]).cov().round(6)
        array([[ 7., 11.],
               [11., 19.]])
        """
        return self._matrix(check_number("ddof", ddof))

    def corr(self) -> Any:
        """The correlation matrix of the columns of X.

        Examples
        --------
        >>> covary.Moments().update([[1, 2], [2, 1], [6, 9]]).corr().round(2)
        array([[1.  , 0.95],
               [0.95, 1.  ]])
        """
        return self._matrix(None)

    def pca(
        self,
        n_components: int | float | Literal["elbow"] | None = None,
        *,
        scale: bool = False,
        whiten: bool = False,
    ) -> PrincipalComponents:
        """The principal components of the columns of X, as from `covary.pca`.

        Examples
        --------
        >>> covary.Moments().update([[1, 0], [-1, 0]]).update([[0, 3], [0, -3]]).pca(1)
        PrincipalComponents(n_components=1, explained_variance_ratio=[0.9])
        """
        choice = check_components(n_components)
        summary, layout = self._parts()
        return components_from(
            of_factor(summary, scale, choice), choice, scale, whiten, layout.names
        )

    def regress(self, intercept: bool = True, alpha: float = 0.0) -> Regression:
        """The regression of y on X, as from `covary.regress` with classical errors.

        Examples
        --------
        >>> covary.Moments().update([0, 1], [1, 3]).update([2], [5]).regress()
        Regression(coef=[2.], intercept=1, n=3)
        """
        summary, layout = self._parts(with_targets=True)
        solution = solve(summary, layout.p, bool(intercept), check_number("alpha", alpha))
        return regression_from(solution, not layout.y_shape, layout.names, layout.target_names)

    def fit_line(self, *, method: Literal["ols", "orthogonal"] = "ols") -> Line:
        """The line of y on X, which must each be one column.

        Examples
        --------
        >>> covary.Moments().update([0, 1], [1, 3]).update([2], [5]).fit_line()
        Line(slope=2, intercept=1, r=1, n=3)
        """
        check_choice("method", method, METHODS)
        summary, layout = self._parts(with_targets=True)
        if (layout.p, layout.targets) != (1, 1):
            raise ValueError("fit_line needs one column of X and one of y; use regress")
        root = compact(np.vstack([summary.root, np.zeros((2, 2))]))
        x_norm, along, residual = root[0, 0], root[0, 1], length(root[1:, 1])
        if not x_norm:
            along, residual = 0, length(root[:, 1])
        pair = summaries_of(*summary[:5], np.array([x_norm, residual]), along)
        return line_from(evaluate(pair, method), method)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a versioned .npz file, with no pickle inside, to exactly this path.

        The file appears whole or not at all.

        Examples
        --------
        >>> covary.Moments().update([1, 2, 6]).save("moments.npz")
        >>> covary.Moments.load("moments.npz").mean()
        3.0
        """
        summary, layout = self._summary() if self._state else (None, None)
        _storage.write(path, self.nan_policy, summary, layout and layout._asdict())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Moments:
        """Read what `save` wrote. A damaged, foreign or newer file is a ValueError.

        Examples
        --------
        >>> covary.Moments().update([1, 2, 6]).save("moments.npz")
        >>> covary.Moments.load("moments.npz").update([7]).mean()
        4.0
        """
        nan_policy, summary, layout = _storage.read(path)
        moments = cls(nan_policy=nan_policy)
        if summary is not None:
            moments._state = Stream(summary), Layout(**layout)
        return moments

    def __repr__(self) -> str:
        if not self._state:
            return "Moments(n=0)"
        layout = self._state[1]
        return f"Moments(n={self.n}, columns={layout.p}, targets={layout.targets})"


def moments_of(rows: Rows) -> Moments:
    moments = Moments(nan_policy=rows.nan_policy)  # type: ignore[arg-type]
    if rows.table.rows and (summary := factor(rows, FINAL_TOLERANCE)).n:
        moments._state = Stream(summary), _layout_of(rows.X, rows.y)
    return moments


def matrix_of(summary: Factor, ddof: float | None) -> Floats:
    """The covariance matrix of a factor's columns, or with no `ddof` their correlations."""
    scales = np.ldexp(1.0, np.minimum(-np.frexp(norms(summary.root))[1], 1000))
    root = summary.root * scales
    spoiled = summary.origin - summary.origin
    matrix = np.ascontiguousarray(matmul(root.T, root) + spoiled + spoiled[:, None])
    if ddof is None:
        return _kernels.to_correlations(matrix)
    return _kernels.to_covariances(matrix, scales, *summary[:3], ddof)


def _layout_of(X: Data, y: Data | None) -> Layout:
    is_frame = X.index is not None and len(X.shape) == 2
    y_shape, target_names = (y.shape[1:], y.labels()) if y else (None, None)
    return Layout(X.shape[1:], y_shape, X.labels(), target_names, is_frame)


def _matched(layout: Layout, X: Data, y: Data | None) -> tuple[Data, Data | None]:
    if (y is None) != (layout.y_shape is None):
        raise ValueError(f"y must be {'given' if y is None else 'left out'}, as in earlier batches")
    X = as_predictors(X, layout.p, layout.names)
    return X, y and as_predictors(y, layout.targets, layout.target_names, "y")


def _order_of(layout: Layout, other: Layout) -> list[int]:
    """Where each of the layout's columns is in the other's, by the rules for a new batch."""
    if layout == other:
        return list(range(layout.p + layout.targets))
    positions = np.arange(other.p + other.targets, dtype=np.float64)[None]

    def columns(argument: str, values: Floats, shape: Any, names: Any) -> Data:
        return Data(argument, [values if shape else values[0]], (1, *shape), names)

    X = columns("X", positions[:, : other.p], other.x_shape, other.names)
    y = None
    if other.y_shape is not None:
        y = columns("y", positions[:, other.p :], other.y_shape, other.target_names)
    return [int(j) for data in _matched(layout, X, y) if data for j in data.array().ravel()]
