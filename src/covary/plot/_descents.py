"""The course of a gradient descent: as lines, as a loss curve, or as a path on the surface."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from .. import Descent, History, fit_line, mean, std
from .._arguments import check_choice
from .._types import Floats, Values
from . import _canvas

Runs = Descent | Sequence[Descent] | Mapping[Any, Descent]

_LOSS = "mean squared error"
_HEIGHTS = LinearSegmentedColormap.from_list("heights", ["#fafafa", "#a8adb5"])
_MARKED_STEPS = 30
_NAMED_STEPS = 8


def descent(
    run: Runs,
    x: Values = None,
    y: Values = None,
    *,
    steps: Iterable[int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a descent's lines over the data or, without data, its loss by step.

    Parameters
    ----------
    run : Descent
        From ``gradient_descent(..., history=True)``. The loss can be drawn for any number of
        columns, and for a list of descents or a dict of them by name.
    x, y : array_like, optional
        One column each.
    steps : iterable of int, optional
        The steps whose lines are drawn between the first line and the last. By default a few
        from while the line still moves; ``()`` for none.
    ax : Axes, optional
        A new figure by default.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from covary import plot
    >>> x, y = [0, 1, 2, 3], [1, 3, 4, 8]
    >>> run = covary.gradient_descent(x, y, learning_rate=0.05, tol=0, max_iter=50, history=True)
    >>> [line.get_label() for line in plot.descent(run, x, y, steps=[1, 3]).lines]
    ['start', 'step 1', 'step 3', 'step 50 (last)']
    >>> plot.descent(run).get_ylabel()
    'mean squared error'
    """
    if x is None and y is None:
        if steps is not None:
            raise ValueError("steps chooses lines to draw over the data, so it needs x and y")
        return _draw_losses(_histories(run, "run"), ax)
    if x is None or y is None:
        raise TypeError("x and y must be given together")
    histories = _histories(run, "run", one_column=True)
    if len(histories) != 1:
        raise ValueError(f"run must be one descent to draw its lines, not {len(histories)}")
    path = histories[0][1]
    points, names = _canvas.read_points(x, y)
    between = _steps_between(path, steps)
    ends = np.array([points[:, 0].min(), points[:, 0].max()])
    heights = path.coef * ends + path.intercept[:, None]

    ax = _canvas.axes_or_new(ax)
    _canvas.draw_points(ax, points)
    ax.plot(ends, heights[0], "--", color=_canvas.VERMILION, linewidth=2, label="start")
    shades = colormaps["viridis_r"](np.linspace(0.12, 0.8, len(between)))
    named = between[:: math.ceil(len(between) / _NAMED_STEPS) or 1]
    for step, shade in zip(between, shades):
        label = f"step {step:,}" if step in named else None
        ax.plot(ends, heights[step], color=shade, linewidth=1.4, label=label)
    ax.plot(
        ends, heights[-1], color="black", linewidth=2, label=f"step {len(heights) - 1:,} (last)"
    )
    _canvas.name_axes(ax, *names)
    _canvas.add_legend(ax)
    return ax


def _histories(
    runs: Any, argument: str, one_column: bool = False
) -> list[tuple[str | None, History]]:
    histories = []
    for name, run in _canvas.with_names(runs):
        if not isinstance(run, Descent):
            raise TypeError(
                f"{argument} must be the result of gradient_descent, not {type(run).__name__}"
            )
        if run.history is None:
            raise ValueError(f"{argument} has no history; pass history=True to gradient_descent")
        if math.isnan(run.mse):
            raise ValueError(f'{argument} is NaN; pass nan_policy="omit" to gradient_descent')
        if one_column and len(run.coef) != 1:
            raise ValueError(
                f"{argument} has {len(run.coef)} coefficients, but this figure shows one slope; "
                "descent(run) draws the loss for any number"
            )
        histories.append((name, run.history))
    return histories


def _steps_between(path: History, steps: Iterable[int] | None) -> list[int]:
    last = len(path.mse) - 1
    if steps is None:
        # Past this share of the first excess loss, a line is hidden under the last one.
        excess = path.mse - path.mse[-1]
        moving = np.flatnonzero(excess > 1e-3 * excess[0]).max(initial=1)
        chosen = {min(int(step), last) for step in np.geomspace(1, moving, 5).round()}
    else:
        chosen = set(map(operator.index, steps))
    if outside := sorted(step for step in chosen if not 0 <= step <= last):
        raise ValueError(f"steps has {outside[0]}, but the descent's steps are 0 to {last}")
    return sorted(chosen - {0, last})


def _draw_losses(histories: list[tuple[str | None, History]], ax: Axes | None) -> Axes:
    ax = _canvas.axes_or_new(ax)
    for (name, path), style in zip(histories, _canvas.unused_styles(ax)):
        label = f"ends at {_canvas.number(path.mse[-1])}"
        marker = "." if len(path.mse) <= _MARKED_STEPS else ""
        ax.plot(path.mse, marker=marker, label=f"{name}: {label}" if name else label, **style)
    if any(
        path.mse.max() > 20 * path.mse[path.mse > 0].min(initial=np.inf) for _, path in histories
    ):
        ax.set_yscale("log")
    if any(len(path.mse) > 2000 for _, path in histories):  # or the early fall is one stroke
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.set_xlim(left=-0.3, auto=None)
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    _canvas.name_axes(ax, "step", _LOSS)
    _canvas.add_legend(ax)
    return ax


class _Bowl:
    """The mean squared error of any line: that of the best, plus a quadratic in the difference."""

    def __init__(self, x: Values, y: Values, weights: Values) -> None:
        rows, x_data, y_data = _canvas.read_pair(x, y, weights)
        x, y = (data.array().real.ravel() for data in (x_data, y_data))
        if (kept := ~(np.isnan(x) | np.isnan(y))).any():
            x, y, weights = x[kept], y[kept], None if weights is None else rows.weights[kept]
        self.best = fit_line(x, y, weights=weights)
        if math.isnan(self.best.slope):
            rows.refuse_nonfinite()
            raise ValueError("x needs two different values, or the surface has no lowest point")
        self.x_mean, self.x_std = mean(x, weights=weights), std(x, ddof=0, weights=weights)
        self.names = [data.labels() for data in (x_data, y_data)]

    def valley(self, slope: Any) -> Any:
        """The best intercept for each slope."""
        return self.best.intercept - self.x_mean * (slope - self.best.slope)

    def __call__(self, slope: Any, intercept: Any) -> Any:
        tilt = self.x_std * (slope - self.best.slope)
        return self.best.mse + tilt**2 + (intercept - self.valley(slope)) ** 2

    def frame(self, paths: list[History]) -> tuple[Floats, Floats]:
        """Limits of slope and intercept, with the lowest point in the middle and every path in."""
        best = self.best
        slope = max((np.abs(path.coef - best.slope).max() for path in paths), default=0)
        level = max((np.abs(path.intercept - best.intercept).max() for path in paths), default=0)
        y_std = math.hypot(best.mse**0.5, best.slope * self.x_std) or 1
        slope = max(slope, (0.1 if paths else 1) * y_std / self.x_std)
        level = max(level, (0.1 if paths else 1) * slope * math.hypot(self.x_std, self.x_mean))
        sides = np.array([-1.15, 1.15])
        return best.slope + slope * sides, best.intercept + level * sides


def loss_surface(
    x: Values,
    y: Values,
    runs: Runs = (),
    *,
    kind: Literal["contour", "3d"] | None = None,
    weights: Values = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean squared error over slope and intercept, with the paths of descents on it.

    Parameters
    ----------
    x, y : array_like
        One column each.
    runs : Descent, or a list or dict of them
        From ``gradient_descent(..., history=True)``. A dict's keys name the paths.
    kind : {"contour", "3d"}, optional
        By default contours, unless `ax` is 3-D.
    weights : array_like, optional
        Those that the descents were run with.
    ax : Axes, optional
        A new figure by default.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from covary import plot
    >>> x, y = [0, 1, 2, 3], [1, 3, 4, 8]
    >>> run = covary.gradient_descent(x, y, learning_rate=0.05, history=True)
    >>> plot.loss_surface(x, y, run, kind="3d").get_zlabel()
    'mean squared error'
    """
    given = "3d" if ax is not None and ax.name == "3d" else "contour"
    kind_drawn = given if kind is None else kind
    check_choice("kind", kind_drawn, ("contour", "3d"))
    if ax is not None and kind_drawn != given:
        raise ValueError('ax must be made with projection="3d" for kind="3d", and only for that')
    in_3d = kind_drawn == "3d"
    histories = _histories(runs, "runs", one_column=True)
    bowl = _Bowl(x, y, weights)

    axes = _canvas.axes_or_new(ax, "3d" if in_3d else None)
    frame = bowl.frame([path for _, path in histories])
    (_draw_bowl if in_3d else _draw_contours)(axes, bowl, *frame)

    def draw(slope: Any, intercept: Any, **style: Any) -> None:
        height = [bowl(slope, intercept)] if in_3d else []
        axes.plot(slope, intercept, *height, zorder=3, **style)

    for (name, path), style in zip(histories, _canvas.unused_styles(axes)):
        slope, intercept = path.coef[:, 0], path.intercept
        start = f"from slope {_canvas.number(slope[0])}, intercept {_canvas.number(intercept[0])}"
        strides = np.hypot(np.diff(slope) / np.ptp(frame[0]), np.diff(intercept) / np.ptp(frame[1]))
        marks = {
            "marker": ".",
            "markevery": np.append(False, strides > 0.015),
        }  # others would merge
        draw(slope, intercept, label=name or start, **marks, **style)
        draw(slope[:1], intercept[:1], marker="o", color=style["color"], markerfacecolor="white")
    lowest = np.array([[bowl.best.slope], [bowl.best.intercept]])
    star = {"marker": "*", "markersize": 12, "color": "black", "markerfacecolor": "#F0E442"}
    draw(*lowest, linestyle="", label=f"least error, {_canvas.number(bowl.best.mse)}", **star)
    x_names, y_names = bowl.names
    limit = 20 if in_3d else 48
    slope_name = f"slope of {_canvas.shorten(x_names[0], limit)}" if x_names else "slope"
    level_name = f"intercept ({_canvas.shorten(y_names[0], limit)})" if y_names else "intercept"
    _canvas.name_axes(axes, slope_name, level_name)
    _canvas.add_legend(axes)
    return axes


def _draw_contours(ax: Axes, bowl: _Bowl, slopes: Floats, intercepts: Floats) -> None:
    levels = _levels(bowl, slopes, bowl(slopes, intercepts[:, None]).max())
    # When x is far from 0 the valley is narrower than any even grid, so the grid follows it and
    # is finest along its floor.
    slope = np.linspace(slopes[0], slopes[1], 161)
    narrowest, widest = np.sqrt(levels[[1, -1]] - levels[0])
    offsets = narrowest * np.sinh(np.linspace(-1, 1, 201) * np.arcsinh(widest / narrowest))
    intercept = bowl.valley(slope) + offsets[:, None]
    grid = np.broadcast_to(slope, intercept.shape), intercept, bowl(slope, intercept)
    shades = _HEIGHTS(np.linspace(0, 1, len(levels) - 1))
    filled = ax.contourf(*grid, levels=levels, colors=shades)
    ax.contour(*grid, levels=levels[1:-1], colors="#707070", linewidths=0.4)
    ax.set(xlim=slopes, ylim=intercepts)
    ax.figure.colorbar(filled, ax=ax, label=_LOSS, ticks=levels[1:], format="{x:,.6g}")


def _levels(bowl: _Bowl, slopes: Floats, highest: float) -> Floats:
    """Heights from the floor to the rim, closer near the floor and rounded for the colour bar."""
    floor = bowl.best.mse
    first = (bowl(slopes[1], bowl.valley(slopes[1])) - floor) / 100
    rises = np.geomspace(min(first, (highest - floor) / 100), 1.1 * (highest - floor), 9)
    rounded = [round(floor + rise, 1 - math.floor(math.log10(rise))) for rise in rises]
    return np.array([floor, *rounded])


def _draw_bowl(ax: Any, bowl: _Bowl, slopes: Floats, intercepts: Floats) -> None:
    slope, intercept = np.meshgrid(*(np.linspace(a, b, 31) for a, b in (slopes, intercepts)))
    ax.computed_zorder = False  # or the surface may hide the paths that lie on it
    mesh = {"edgecolor": "#707070", "linewidth": 0.15, "alpha": 0.85, "zorder": 1}
    ax.plot_surface(slope, intercept, bowl(slope, intercept), cmap=_HEIGHTS, **mesh)
    ax.view_init(elev=32, azim=-68)
    ax.set_box_aspect(None, zoom=0.95)
    ax.locator_params(nbins=5)
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        axis.set_pane_color("#fafafa")
    ax.grid(False)
    ax.tick_params(labelsize="small")
    ax.tick_params(axis="z", pad=6)
    ax.xaxis.labelpad = ax.yaxis.labelpad = 8
    ax.set_zlabel(_LOSS, labelpad=14)
