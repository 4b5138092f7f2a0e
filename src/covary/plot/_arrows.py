"""Arrows from the origin, with labels that keep clear of one another."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.text import Annotation, Text

from .._types import Floats
from ._canvas import BLUE, LITERAL

# The places tried for a label: how far from its arrow's tip, in points, and how far round.
_GAPS, _TURNS = (
    grid.ravel() for grid in np.meshgrid(np.arange(3, 130, 5), np.radians(np.arange(-180, 180, 15)))
)
_NEEDS_LEADER = 10  # points


def draw_arrows(ax: Axes, tips: Floats, names: list[str], points: Floats) -> None:
    """Draw a named arrow to each tip. The names avoid the points too, if those are few."""
    arrow = {"arrowstyle": "-|>", "color": BLUE, "shrinkA": 0, "shrinkB": 0, "linewidth": 1.1}
    labels = []
    for tip, name in zip(tips, names):
        ax.annotate("", tuple(tip), (0, 0), arrowprops=arrow, zorder=3).set_in_layout(False)
        label = ax.annotate(
            name,
            tuple(tip),
            (0, 0),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize="small",
            color="#004a75",
            bbox={"boxstyle": "square,pad=0.1", "facecolor": "white", "alpha": 0.8, "linewidth": 0},
            arrowprops={**arrow, "arrowstyle": "-", "linestyle": ":", "linewidth": 0.7},
            zorder=4,
            in_layout=False,
            **LITERAL,
        )
        labels.append(label)
    ax.update_datalim(np.vstack([1.25 * tips, [0, 0]]))
    ax.autoscale_view()
    ax.add_artist(_Placer(labels, points[: 0 if len(points) > 200 else None]))


class _Placer(Artist):
    """Moves the labels just before they are drawn, when the size of the axes is at last known."""

    zorder = 0

    def __init__(self, labels: list[Annotation], points: Floats) -> None:
        super().__init__()
        self.labels, self.points = labels, points
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        point = renderer.points_to_pixels(1)
        origin = ax.transData.transform((0, 0)) / point
        tips = ax.transData.transform([label.xy for label in self.labels]) / point
        frame = ax.bbox.get_points() / point
        shafts = np.linspace(origin, tips, 40).reshape(-1, 2)
        markers = ax.transData.transform(self.points) / point
        taken: list[tuple[Floats, Floats]] = []
        for label, tip in zip(self.labels, tips):
            half = Text.get_window_extent(label, renderer).size / point / 2 + 1.5
            centres = _places(tip, origin, half)
            cost = _GAPS + 8 * np.abs(_TURNS)
            for penalty, marks in ((30, shafts), (12, markers)):
                cost += penalty * (np.abs(centres[:, None] - marks) < half).all(axis=2).any(axis=1)
            cost += 1e3 * ((centres - half < frame[0]) | (centres + half > frame[1])).any(axis=1)
            for centre, other_half in taken:
                cost += 1e3 * (np.abs(centres - centre) < half + other_half).all(axis=1)
            best = cost.argmin()
            taken.append((centres[best], half))
            label.xyann = tuple(centres[best] - tip)
            assert label.arrow_patch is not None
            label.arrow_patch.set_visible(_GAPS[best] > _NEEDS_LEADER)


def _places(tip: Floats, origin: Floats, half: Floats) -> Floats:
    """The centres of a box of this half size, with its edge at each gap and turn from the tip."""
    across, up = tip - origin
    angles = np.arctan2(up, across) + _TURNS
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    towards_edge = directions / np.abs(directions).max(axis=1, keepdims=True)
    return tip + _GAPS[:, None] * directions + half * towards_edge
