"""Points with the lines fitted to them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from .. import Descent, Line, Regression, fit_line, regress
from .._arguments import check_choice
from .._types import Floats, Values
from . import _canvas

Fitted = Line | Regression | Descent
type Fit = Literal["ols", "orthogonal"] | Fitted

_METHOD_NAMES = {"ols": "least squares", "orthogonal": "orthogonal"}


def line(
    x: Values,
    y: Values,
    fits: Fit | Sequence[Fit] | Mapping[Any, Fit] = "ols",
    *,
    residuals: bool = False,
    band: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw points with one or more fitted lines.

    Parameters
    ----------
    x, y : array_like
        One column each.
    fits : "ols", "orthogonal", Line, Regression or Descent, or a list or dict of them
        A method is fitted here. A dict's keys name the lines. An empty list draws only the points.
    residuals : bool
        Whether to join each point to each line: vertically, or for an orthogonal fit at right
        angles, on equal axes. Past 1,000 points, a sample of them is joined.
    band : float, optional
        The level, such as 0.95, of a confidence band around each least-squares line. For a
        weighted fit or robust errors, pass the result of `regress`.
    ax : Axes, optional
        A new figure by default.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from covary import plot
    >>> ax = plot.line([0, 1, 2, 3], [1, 3, 4, 8], band=0.95)
    >>> ax.lines[0].get_label()
    'least squares: y = 2.2x + 0.7'
    >>> ax.figure.savefig("line.png")
    """
    if band is not None and not 0 < band < 1:
        raise ValueError(f"band must be a level between 0 and 1, such as 0.95, not {band!r}")
    points, names = _canvas.read_points(x, y)
    lines = [(name, _fitted(fit, points)) for name, fit in _canvas.with_names(fits)]
    # The band is worked out first, so that an error leaves nothing half drawn.
    grid = np.linspace(points[:, 0].min(), points[:, 0].max(), 101)
    limits = [None if band is None else _band(fit, points, grid, band) for _, fit in lines]
    if band is not None and all(limit is None for limit in limits):
        raise ValueError("band needs a least-squares line among the fits")

    ax = _canvas.axes_or_new(ax)
    _canvas.draw_points(ax, points)
    joined = _canvas.sample_for_drops(ax, points) if residuals and lines else None
    for (name, fit), limit, style in zip(lines, limits, _canvas.unused_styles(ax)):
        ends = _ends(fit, points, joined)
        label = f"{name or _name(fit)}: {_equation(fit, np.abs(ends[:, 1]).max())}"
        ax.plot(*ends.T, linewidth=2, label=label, **style)
        if limit is not None:
            shading = {"color": style["color"], "alpha": 0.22, "linewidth": 0}
            ax.fill_between(grid, *limit.T, label=f"{100 * (band or 0):g}% confidence", **shading)
        if joined is not None:
            _canvas.draw_drops(ax, joined, _feet(fit, joined), style["color"])
            if _is_orthogonal(fit):
                _canvas.equalise(ax)
    _canvas.name_axes(ax, *names)
    _canvas.add_legend(ax)
    return ax


def _fitted(fit: Any, points: Floats) -> Fitted:
    if isinstance(fit, str):
        check_choice("fits", fit, tuple(_METHOD_NAMES))
        return fit_line(points[:, 0], points[:, 1], method=fit)  # type: ignore[arg-type]
    if not isinstance(fit, Fitted):
        raise TypeError(
            f"fits must hold method names or Line, Regression or Descent results, not {fit!r}"
        )
    if (count := np.size(_slopes(fit))) != 1:
        raise ValueError(
            f"each of fits must be one line, but a {type(fit).__name__} has {count} slopes"
        )
    return fit


def _slopes(fit: Fitted) -> Any:
    return fit.slope if isinstance(fit, Line) else fit.coef


def _slope(fit: Fitted) -> float:
    return np.asarray(_slopes(fit)).item()


def _is_orthogonal(fit: Fitted) -> bool:
    return isinstance(fit, Line) and fit.method == "orthogonal"


def _name(fit: Fitted) -> str:
    if isinstance(fit, Line):
        return _METHOD_NAMES[fit.method]
    return "regression" if isinstance(fit, Regression) else "gradient descent"


def _equation(fit: Fitted, height: float) -> str:
    slope, intercept = _slope(fit), np.asarray(fit.intercept).item()
    if not math.isfinite(slope):
        return "undefined"
    factor = _canvas.number(slope)
    equation = f"y = {factor} · x" if "e" in factor else f"y = {factor}x"
    if abs(intercept) <= 1e-13 * height:  # centred data leave only rounding
        return equation
    sign = "−" if intercept < 0 else "+"
    return f"{equation} {sign} {_canvas.number(abs(intercept))}"


def _feet(fit: Fitted, points: Floats) -> Floats:
    """Where each point's residual meets the line."""
    slope = _slope(fit)
    if not math.isfinite(slope):
        return np.full(points.shape, np.nan)
    above = np.column_stack([points[:, 0], fit.predict(points[:, 0])])
    if not _is_orthogonal(fit):
        return above
    return _canvas.feet_on(points, above, np.array([1, slope]) / math.hypot(1, slope))


def _ends(fit: Fitted, points: Floats, joined: Floats | None) -> Floats:
    """The stretch of the line that passes through the data and meets every residual drawn."""
    if not math.isfinite(_slope(fit)):
        return np.full((2, 2), np.nan)
    x = np.array([points[:, 0].min(), points[:, 0].max()])
    if _is_orthogonal(fit):  # across all of x, a steep one would dwarf the data
        feet = _feet(fit, points)[:, 0]
        x = np.clip(x, feet.min(), feet.max())
        if joined is not None:
            x = np.append(x, _feet(fit, joined)[:, 0])
    x = np.array([x.min(), x.max()])
    return np.column_stack([x, fit.predict(x)])


def _band(fit: Fitted, points: Floats, grid: Floats, level: float) -> Floats | None:
    if isinstance(fit, Descent) or _is_orthogonal(fit):
        return None
    if isinstance(fit, Line):
        if not math.isfinite(slope := _slope(fit)):
            return np.full((len(grid), 2), np.nan)
        same_rows = np.asarray(fit.n).item() == len(points)
        fit = regress(points[:, 0], points[:, 1])
        if not (
            same_rows
            and math.isclose(fit.coef[0], slope, rel_tol=1e-4, abs_tol=1e-4 * fit.stderr[0])
        ):
            raise ValueError(
                "band cannot be drawn for a Line fitted with weights or to other data; "
                "pass the result of regress instead"
            )
    return fit.predict_interval(grid, "confidence", level).reshape(len(grid), 2)
