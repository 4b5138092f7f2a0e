"""Figures of lines, descents and principal components. They need Matplotlib: the `plot` extra.

Each function draws on `ax`, or on a new figure, and returns the Axes without showing it. Rows
with a missing value are left out, and a large cloud of points is drawn as its density.
"""

from ._components import biplot, projection, scree
from ._descents import descent, loss_surface
from ._lines import line

__all__ = ["biplot", "descent", "line", "loss_surface", "projection", "scree"]
