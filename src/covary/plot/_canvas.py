"""What all the figures share: colours, text, legends and the cloud of points."""

import itertools
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm

from .._input import Data
from .._rows import Rows
from .._types import Floats, Values

# From Okabe and Ito's palette for colour-blind readers. Dashes tell the lines apart in grey too.
BLUE, VERMILION, GREEN, PURPLE, ORANGE = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"
_COLOURS = (BLUE, VERMILION, "black", GREEN, PURPLE, ORANGE)
_DASHES = ("-", "--", "-.", ":", (0, (6, 1, 1, 1, 1, 1)))
_GREY = "#555555"
_DENSITY = LinearSegmentedColormap.from_list("density", ["#cfcfcf", "#787878"])

MAX_MARKERS = 5000
MAX_DROPS, SAMPLED_DROPS = 1000, 150

# Whatever the rcParams, a name that `as_text` has escaped is drawn as it was written.
LITERAL: dict[str, Any] = {"usetex": False, "parse_math": True}


def axes_or_new(ax: Axes | None, projection: str | None = None) -> Any:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot(projection=projection)


def style(index: int) -> dict[str, Any]:
    return {"color": _COLOURS[index % len(_COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def unused_styles(ax: Axes) -> Iterator[dict[str, Any]]:
    """Line styles that differ from those of earlier calls on these axes."""
    drawn = sum(not str(line.get_label()).startswith("_") for line in ax.lines)
    return map(style, itertools.count(drawn))


def shorten(name: Any, limit: int) -> str:
    """A long name loses its middle, since names mostly differ at their ends."""
    text = " ".join(str(name).split())
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"


def as_text(name: Any, limit: int = 100, width: int = 100) -> str:
    """A user's name as a label that Matplotlib does not interpret."""
    text = textwrap.fill(shorten(name, limit), width).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text  # or a legend would skip it


def number(value: float) -> str:
    return f"{value:.4g}".replace("-", "−")


def name_axes(ax: Axes, x_name: Any, y_name: Any) -> None:
    ax.set_xlabel(as_text(x_name, width=22 if ax.name == "3d" else 60), **LITERAL)
    ax.set_ylabel(as_text(y_name, 90, width=22 if ax.name == "3d" else 34), **LITERAL)


def equalise(ax: Axes) -> None:
    """One scale for both axes, without which a right angle does not look like one."""
    shared = (ax.get_shared_x_axes(), ax.get_shared_y_axes())
    both_shared = all(len(group.get_siblings(ax)) > 1 for group in shared)
    ax.set_aspect("equal", adjustable="box" if both_shared else "datalim")


def add_legend(ax: Axes, *twins: Axes) -> None:
    """Below the axes, where it hides nothing, if a layout engine will make room there."""
    handles = [h for each in (ax, *twins) for h in each.get_legend_handles_labels()[0]]
    if not handles:
        return
    placement: dict[str, Any] = {"loc": "center right" if twins else "best"}  # "best" sees no twin
    if ax.figure.figure.get_layout_engine():
        widths = np.array([len(str(handle.get_label())) + 8 for handle in handles])
        room = 16 * ax.bbox.width / ax.figure.dpi  # both in characters
        counts = range(len(handles), 0, -1)
        fitting = (n for n in counts if sum(map(max, np.array_split(widths, n))) <= room)
        placement = {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "borderaxespad": (2.5 if ax.name == "3d" else 4.6) + 1.4 * ax.get_xlabel().count("\n"),
            "ncols": next(fitting, 1),
            "frameon": False,
        }
    for text in ax.legend(handles=handles, fontsize="small", **placement).get_texts():
        text.set(**LITERAL)


def with_names(given: Any) -> list[tuple[str | None, Any]]:
    """One thing, a list of them or a dict of them by name, as pairs of label and thing."""
    if isinstance(given, Mapping):
        return [(as_text(name, 40), item) for name, item in given.items()]
    return [(None, item) for item in (given if isinstance(given, list | tuple) else [given])]


def as_floats(data: Data) -> Floats:
    return np.asarray(data.array().real, np.float64).reshape(data.shape[0], -1)


def complete(points: Floats, rows: Rows) -> Floats:
    """The points that have no gap. They come from `rows`, in which an infinity is located."""
    finite = np.isfinite(points[:, 0]) & np.isfinite(points[:, 1])
    if finite.all():
        return points
    rows.refuse_nonfinite()
    if not finite.any():
        raise ValueError("no rows are left to draw: each has a missing value")
    return points[finite]


def read_pair(x: Values, y: Values, weights: Values = None) -> tuple[Rows, Data, Data]:
    if y is None:
        raise TypeError("y must hold real numbers, not None")
    rows = Rows.read(x, y, weights, "omit", argument="x")
    assert rows.y is not None
    for data in (rows.X, rows.y):
        if data.columns != 1:
            raise ValueError(f"{data.argument} must be one column, not shape {data.shape}")
    return rows, rows.X, rows.y


def read_points(x: Values, y: Values) -> tuple[Floats, list[Any]]:
    """The complete rows of [x y], and the names of the two columns."""
    rows, *columns = read_pair(x, y)
    points = complete(np.hstack([as_floats(data) for data in columns]), rows)
    return points, [(data.labels() or [data.argument])[0] for data in columns]


def draw_points(ax: Axes, points: Floats) -> None:
    """A marker for each point or, where those would merge into a blot, cells shaded by count."""
    n, (x, y) = len(points), points.T
    if n <= MAX_MARKERS:
        size, alpha = np.interp(np.log10(n), [1.3, 3.7], [28, 4]), 0.8 if n < 200 else 0.55
        ax.scatter(x, y, s=size, color=_GREY, alpha=alpha, linewidths=0, zorder=1.5)
        return
    counts, x_edges, y_edges = np.histogram2d(x, y, bins=int(min(n**0.5 / 2, 140)))
    cells = np.ma.masked_equal(counts.T, 0)
    shades = LogNorm(1, max(counts.max(), 2))
    mesh = ax.pcolormesh(x_edges, y_edges, cells, cmap=_DENSITY, norm=shades, rasterized=True)
    # Outlines keep cells visible when equal axes flatten them, or when there are only a few.
    mesh.set(edgecolor="face", linewidth=3 if cells.count() < cells.size / 20 else 1)
    mesh.sticky_edges.x[:] = mesh.sticky_edges.y[:] = []  # keep margins, so that outliers show
    ax.scatter([], [], marker="s", color=_DENSITY(0.6), label=f"{n:,} points, darker where denser")


def sample_for_drops(ax: Axes, points: Floats) -> Floats:
    """The points to join to a line: all of them, or as many as can be told apart."""
    if len(points) <= MAX_DROPS:
        return points
    # Seeded, so the figure is repeatable; not every k-th row, which would alias periodic data.
    sample = points[np.random.default_rng(0).choice(len(points), SAMPLED_DROPS, replace=False)]
    label = f"a sample of {SAMPLED_DROPS}"
    ax.scatter(
        sample[:, 0], sample[:, 1], s=8, color="black", linewidths=0, zorder=1.9, label=label
    )
    return sample


def draw_drops(ax: Axes, points: Floats, feet: Floats, colour: str) -> None:
    segments = list(np.stack([points, feet], axis=1))
    ax.add_collection(
        LineCollection(segments, colors=colour, linewidths=0.7, alpha=0.6, zorder=1.4)
    )


def feet_on(points: Floats, origin: Any, direction: Floats) -> Floats:
    """The nearest points on the line through `origin` along a unit `direction`."""
    return origin + ((points - origin) * direction).sum(axis=1, keepdims=True) * direction
