"""Centred rows times a matrix, in one threaded pass: predictions and scores."""

from typing import Any

import numpy as np

from . import _kernels
from ._input import as_predictors
from ._lapack import norms
from ._types import Floats, Values


class Projection:
    """The map from a row x to (x - mean) @ matrix + bias, with `shift` holding the mean, if any.

    With `float32_will_do`, a product that is wanted in float32 is also formed in it.
    """

    def __init__(
        self, shift: Floats | None, matrix: Any, bias: Any = 0.0, float32_will_do: bool = False
    ) -> None:
        self.shift, self.matrix, self.float32_will_do = shift, matrix, float32_will_do
        self.bias = np.full(matrix.shape[1:] or 1, bias, np.float64)
        self.kernel = _kernels.Projector(shift, matrix, self.bias, float32_will_do)

    def __reduce__(self) -> tuple[Any, ...]:
        return Projection, (self.shift, self.matrix, self.bias, self.float32_will_do)

    def __call__(self, table: _kernels.Table, start: int = 0, stop: int = -1) -> Floats:
        """Of all the rows or some."""
        return self.kernel.apply(table, False, start, stop)

    def of(self, X: Values, names: Any, argument: str = "X", keep_type: bool = False) -> Any:
        """Of the caller's rows, whose columns are matched to `names`."""
        if (image := self.kernel.apply_plainly(X, keep_type)) is not None:
            return image
        table = as_predictors(X, len(self.matrix), names, argument).table()
        return self.kernel.apply(table, keep_type and table.narrow)


def scores_fit_float32(shares: Floats, deviations: Floats) -> bool:
    """Whether float32 products, which err by about 1e-6 of a row's length, leave each principal
    component's scores within 1e-4 of its deviation, and stay in range."""
    return bool(
        len(shares) and shares[-1] > 1e-4 and 1e-15 < deviations[-1] <= deviations[0] < 1e15
    )


def fits_float32(axes: Floats) -> bool:
    """Whether float32 can hold the entries of these axes that matter to each column."""
    sizes = norms(axes)
    return bool(np.all((sizes == 0) | ((sizes > 1e-25) & (sizes < 1e25))))
