"""Principal components: their axes, their variances, and scores with loadings."""

import operator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from .. import PrincipalComponents, pca
from .._input import Data, as_matrix, as_predictors
from .._rows import Rows
from .._spectrum import choose_count
from .._types import Values
from . import _canvas
from ._arrows import draw_arrows


def projection(
    X: Values,
    result: PrincipalComponents | None = None,
    *,
    onto: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw two centred columns with their principal axes, and the points projected on one.

    Parameters
    ----------
    X : array_like
        Two columns.
    result : PrincipalComponents, optional
        ``pca(X)`` by default. If it scaled the columns, they are drawn scaled.
    onto : int, optional
        The row of ``result.components`` to project on: 0 for PC1, 1 for PC2. Past 1,000 points,
        a sample of them is projected.
    ax : Axes, optional
        A new figure by default.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from covary import plot
    >>> ax = plot.projection([[1, 0], [-1, 0], [0, 3], [0, -3]], onto=0)
    >>> [line.get_label() for line in ax.lines]
    ['PC1 (90.0% of variance)', 'PC2 (10.0% of variance)']
    """
    data = as_matrix(X, "X")
    if data.columns != 2:
        raise ValueError(f"X must have two columns, not {data.columns}; biplot takes any number")
    result, data, names = _analysed(data, result, None)
    if onto is not None:
        _check_component("onto", onto, result.n_components)
    rows = Rows.read(data, nan_policy="omit")
    points = (_canvas.complete(_canvas.as_floats(data), rows) - result.mean) / result.scale

    ax = _canvas.axes_or_new(ax)
    _canvas.draw_points(ax, points)
    scores = np.einsum("ij,kj->ki", points, result.components)
    overhang = np.ptp(scores[0]) / 20
    for k, axis in enumerate(result.components):
        ends = np.outer([scores[k].min() - overhang, scores[k].max() + overhang], axis)
        ax.plot(*ends.T, linewidth=1.5, label=_name(result, k), **_canvas.style(k))
    if onto is not None:
        sample, colour = _canvas.sample_for_drops(ax, points), _canvas.style(onto)["color"]
        feet = _canvas.feet_on(sample, 0, result.components[onto])
        _canvas.draw_drops(ax, sample, feet, colour)
        marks = {"s": 16, "facecolors": "white", "edgecolors": colour, "linewidths": 0.8}
        ax.scatter(feet[:, 0], feet[:, 1], zorder=3, label=f"projected on PC{onto + 1}", **marks)
    treatment = "centred" if (result.scale == 1).all() else "standardised"
    _canvas.name_axes(ax, *(f"{name}, {treatment}" for name in names))
    _canvas.equalise(ax)
    _canvas.add_legend(ax)
    return ax


def scree(result: PrincipalComponents | Values, *, ax: Axes | None = None) -> Axes:
    """Draw each component's variance, the cumulative share and the elbow.

    Parameters
    ----------
    result : PrincipalComponents or array_like
        Data are passed to `pca`, unscaled. The elbow is the one that ``n_components="elbow"``
        keeps. It depends on every variance, so it is marked only if all components were kept.
    ax : Axes, optional
        A new figure by default.

    Returns
    -------
    Axes
        That of the variances. The cumulative share is on its twin.

    Examples
    --------
    >>> from covary import plot
    >>> X = np.vstack([np.diag([6, 2, 1]), -np.diag([6, 2, 1])])
    >>> [text.get_text() for text in plot.scree(covary.pca(X)).get_legend().get_texts()]
    ['variance', 'elbow at PC2 (97.6%)', 'cumulative share']
    """
    if not isinstance(result, PrincipalComponents):
        result = pca(result, nan_policy="omit")
    _check_result(result)
    count = result.n_components
    numbers, shares = np.arange(1, count + 1), result.explained_variance_ratio.cumsum()
    size = 5 if count <= 40 else 0

    ax = _canvas.axes_or_new(ax)
    twin: Any = ax.twinx()
    variances = result.explained_variance
    ax.plot(numbers, variances, "o-", color=_canvas.BLUE, markersize=size, label="variance")
    twin.plot(
        numbers, shares, "s--", color=_canvas.VERMILION, markersize=size, label="cumulative share"
    )
    if 2 < count == min(result.n, len(result.scale)):
        elbow = choose_count("elbow", result.singular_values, count)
        label = f"elbow at PC{elbow} ({shares[elbow - 1]:.1%})"
        ax.axvline(elbow, color="black", linestyle=":", linewidth=1.2, zorder=1, label=label)
    ax.set_ylim(np.array([-0.03, 1.05]) * variances[0])
    twin.set_ylim(-0.03, 1.05)
    if count > 100:  # or the few that matter are squeezed against the edge
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:,.0f}")
    else:
        ax.xaxis.set_major_locator(
            MaxNLocator(13, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
        )
    twin.yaxis.set_major_formatter(PercentFormatter(1))
    _canvas.name_axes(ax, "principal component", "variance")
    twin.set_ylabel("cumulative share of variance")
    _canvas.add_legend(ax, twin)
    return ax


def biplot(
    X: Values,
    result: PrincipalComponents | None = None,
    *,
    components: tuple[int, int] = (0, 1),
    max_loadings: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows' scores on two components, with a labelled arrow for each column's loadings.

    The scores are read off the bottom and left axes, and the loadings off the top and right.
    The scales are equal unless one component reaches over ten times as far as the other.

    Parameters
    ----------
    X : array_like
        Rows of columns.
    result : PrincipalComponents, optional
        ``pca(X)`` by default. For columns in different units, pass ``pca(X, scale=True)``.
    components : pair of int
        The rows of ``result.components`` to draw across and up: (0, 1) is PC1 and PC2.
    max_loadings : int
        Only so many arrows are drawn, the longest, and none too short to see. 0 gives the
        scores alone.
    ax : Axes, optional
        A new figure by default.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from covary import plot
    >>> plot.biplot([[1, 0], [-1, 0], [0, 3], [0, -3]]).get_xlabel()
    'PC1 (90.0% of variance)'
    """
    data, pair = as_matrix(X, "X"), list(components)
    if len(pair) != 2 or pair[0] == pair[1]:
        raise ValueError(f"components must be two different indexes, not {components!r}")
    if operator.index(max_loadings) < 0:
        raise ValueError(f"max_loadings must not be negative, not {max_loadings}")
    available = getattr(result, "n_components", min(data.shape[0], data.columns))
    for k in pair:
        _check_component("components", k, available)
    result, data, names = _analysed(data, result, max(pair) + 1)
    rows = Rows.read(data, nan_policy="omit")
    scores = _canvas.complete(result.transform(data)[:, pair].astype(np.float64), rows)
    loadings = result.loadings[pair].T
    reach = np.array([np.abs(column).max() for column in scores.T])
    # Equal scales keep the angles true, but would flatten so thin a cloud into a line.
    thin = 0 < 10 * reach.min() < reach.max() and max(pair) < result.rank
    lengths = np.hypot(*(loadings / (reach if thin else reach.max() or 1)).T)
    shown = np.argsort(-lengths, kind="stable")[:max_loadings]
    shown = shown[lengths[shown] >= lengths.max() / 50]  # a shorter arrow is smaller than its head

    ax = _canvas.axes_or_new(ax)
    _canvas.draw_points(ax, scores)
    for draw_zero in (ax.axhline, ax.axvline):
        draw_zero(0, color="#bbbbbb", linewidth=0.6, zorder=0.5)
    if max_loadings:
        stretch = 0.75 / (lengths.max() or 1)
        labels = [_canvas.as_text(names[j], 26) for j in shown]
        draw_arrows(ax, loadings[shown] * stretch, labels, scores)
        scales = partial(np.multiply, 1 / stretch), partial(np.multiply, stretch)
        top, right = (
            ax.secondary_xaxis("top", functions=scales),
            ax.secondary_yaxis("right", functions=scales),
        )
        which = f", the {len(shown)} longest of {len(names):,}" if len(shown) < len(names) else ""
        top.set_xlabel(f"loadings{which}", color=_canvas.BLUE)
        for secondary in (top, right):
            secondary.tick_params(colors=_canvas.BLUE)
        top.locator_params(axis="x", nbins=6)
    _canvas.name_axes(ax, *(_name(result, k) for k in pair))
    ax.locator_params(axis="x", nbins=6)
    if not thin:
        _canvas.equalise(ax)
    _canvas.add_legend(ax)
    return ax


def _analysed(
    data: Data, result: PrincipalComponents | None, n_components: int | None
) -> tuple[PrincipalComponents, Data, list[Any]]:
    """The result, the data with their columns in its order, and the names of those."""
    if result is None:
        result = pca(data, n_components, nan_policy="omit")
    _check_result(result)
    data = as_predictors(data, len(result.scale), result._names)
    return result, data, result._names or data.labels() or [f"x{j}" for j in range(data.columns)]


def _check_result(result: PrincipalComponents) -> None:
    if not isinstance(result, PrincipalComponents):
        raise TypeError(f"result must be the result of pca, not {type(result).__name__}")
    if np.isnan(result.singular_values[0]):
        raise ValueError('result is NaN; pass nan_policy="omit" to pca')
    if not result.rank:
        raise ValueError("the rows do not vary, so there are no components to draw")


def _check_component(argument: str, index: int, count: int) -> None:
    if not 0 <= operator.index(index) < count:
        raise ValueError(f"{argument} has {index}, but the components are 0 (PC1) to {count - 1}")


def _name(result: PrincipalComponents, k: int) -> str:
    return f"PC{k + 1} ({result.explained_variance_ratio[k]:.1%} of variance)"
