"""Gradient descent on the mean squared error."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from . import _kernels
from ._arguments import check_choice, check_count, check_number
from ._input import as_data, check_along_columns, lazy_adapter
from ._lapack import length, matmul
from ._mse import read_one_target, read_parameters
from ._projection import Projection
from ._surface import Surface, surface_of
from ._types import Floats, NanPolicy, Result, Values


@dataclass(frozen=True, eq=False, repr=False)
class History(Result):
    """The path of a descent. Entry k is the state after k steps, so entry 0 is the start.

    Attributes
    ----------
    coef : ndarray of shape (n_iter + 1, p)
    intercept, mse : ndarray of shape (n_iter + 1,)

    Examples
    --------
    >>> path = covary.gradient_descent([0, 1, 2], [1, 3, 5], history=True).history
    >>> path.coef[0], path.coef[-1].round(6)
    (array([0.]), array([2.]))
    """

    coef: Floats
    intercept: Floats
    mse: Floats

    def __repr__(self) -> str:
        return self._describe("mse")


@dataclass(frozen=True, eq=False, repr=False)
class Descent(Result):
    """Where a gradient descent ended.

    Attributes
    ----------
    coef : ndarray
    intercept, mse : float
    n_iter : int
        The number of steps taken.
    converged : bool
    history : History or None
        The path, if it was asked for.

    Examples
    --------
    >>> descent = covary.gradient_descent([0, 1, 2], [1, 3, 5])
    >>> descent.converged, descent.coef.round(6)
    (True, array([2.]))
    """

    coef: Floats
    intercept: float
    mse: float
    n_iter: int
    converged: bool
    history: History | None
    _names: list[Any] | None
    _shift: Floats | None  # a point near the data, where the fit has the value `_level`
    _level: float

    @cached_property
    def _projection(self) -> Projection:
        return Projection(self._shift, self.coef, self._level)

    def predict(self, X: Values) -> Floats:
        """The fitted value for each row. Named columns are matched by name.

        Examples
        --------
        >>> covary.gradient_descent([0, 1, 2], [1, 3, 5]).predict([10]).round(6)
        array([21.])
        """
        if lazy := lazy_adapter(X):
            return lazy.map_rows(self.predict, X, ())
        return self._projection.of(X, self._names)

    def __repr__(self) -> str:
        return self._describe("coef", "intercept", "mse", "n_iter", "converged")


def _run(
    surface: Surface, scale: Floats, state: Floats, momentum: float, max_iter: int, record: bool
) -> tuple[Floats, int, bool]:
    """Rows of point and mse (all, or the last alone), the steps taken, and whether they settled."""
    slope = surface.slope(scale, max_iter)
    batch = max(2**22 // (surface.values_per_step + 256), 1)  # Ctrl-C acts between batches
    path, n_iter = [], 0
    while True:
        steps = min(batch, max_iter - n_iter)
        history = np.empty((steps + 1, surface.p + 2)) if record else None
        taken, settled, error = _kernels.descend(
            slope, surface.weight, state, momentum, steps, history
        )
        if history is not None:
            path.append(history[:taken])
        n_iter += taken
        if settled or n_iter == max_iter or math.isnan(error):
            last = np.empty((1, surface.p + 2))
            last[0, :-1], last[0, -1] = state[0], error
            return np.concatenate([*path, last]) if path else last, n_iter, settled


def _at_fixed_rate(
    surface: Surface, start: Floats, rate: float, tol: float, max_iter: int, record: bool
) -> tuple[Floats, int, bool]:
    mean, p = surface.factor.origin, surface.p
    # The trace bounds the largest eigenvalue, and most rates pass without finding that.
    spread = length(surface.sizes[:p]) / math.sqrt(surface.factor.weight)
    bound = math.hypot(1, spread, length(mean[:p]))
    if rate * bound * bound >= 1 and rate * (steepest := surface.steepest_curvature()) >= 1:
        raise ValueError(
            f"learning_rate={rate:g} diverges on these data: the largest stable rate is just "
            f'below {1 / steepest:.6g}. Use a smaller one, or "auto"'
        )
    start, skipped = (start, 0) if record else surface.skip_ahead(start, rate, tol, max_iter)
    state = np.empty((5, p + 1))
    state[:2], state[2], state[3], state[4] = start, rate, tol, mean
    path, n_iter, settled = _run(surface, np.ones(p + 1), state, 0.0, max_iter - skipped, record)
    return path, skipped + n_iter, settled


def _accelerated(
    surface: Surface, start: Floats, tol: float, max_iter: int, record: bool
) -> tuple[Floats, int, bool, float]:
    """Nesterov's method on standardised columns, with the momentum that suits their spectrum.

    It also returns the fit's value at the means, which a large intercept would round away.
    """
    p, mean = surface.p, surface.factor.origin
    best, rank = surface.minimum()
    sizes = np.where(surface.sizes > 0, surface.sizes, math.sqrt(surface.factor.weight))
    deviations = sizes / math.sqrt(surface.factor.weight)
    scale = np.ldexp(1.0, -np.frexp(deviations)[1])
    curvatures = surface.curvatures(1 / sizes[:p])
    steepest, flattest = (curvatures[0], curvatures[rank - 1]) if rank else (1.0, 1.0)
    ease = math.sqrt(max(flattest / steepest, 1e-16))
    standardise = deviations[:p] / deviations[p]
    size = length(best * standardise)
    # A step of s leaves up to s / ease² to go.
    enough = min(tol, max(1e-10 * ease**2 * size, 4e-15 * size, 1e-17))
    to_kernel = np.append(scale[p] / scale[:p], scale[p])
    state = np.zeros((5, p + 1))
    state[:2] = np.append(start[:p], start[p] + matmul(mean[:p], start[:p]) - mean[p]) * to_kernel
    state[2] = np.append(0.5 / steepest / (deviations * scale)[:p] ** 2, 0.5)
    state[3] = enough * np.append(1 / standardise, deviations[p]) * to_kernel
    path, n_iter, settled = _run(surface, scale, state, (1 - ease) / (1 + ease), max_iter, record)
    path[:, :-1] /= to_kernel
    with np.errstate(over="ignore"):
        path[:, -1] = path[:, -1] / scale[p] / scale[p]
    if rank < p and settled:
        # Steps leave alone the part of `coef` that has no effect on the fit; drop it.
        path[-1, :p] = surface.shortest(path[-1, :p])
    level = float(path[-1, p] + mean[p])
    path[:, p] += mean[p] - matmul(path[:, :p], mean[:p])
    if record:
        path[0, :-1] = start
    miss = length((path[-1, :p] - best) * standardise)
    return path, n_iter, settled and miss <= 1e-6 * size + 1e-14, level


def descend(
    surface: Surface,
    names: list[Any] | None = None,
    *,
    learning_rate: float | str = "auto",
    coef_init: Values = None,
    intercept_init: float = 0.0,
    tol: float = 1e-12,
    max_iter: int = 100_000,
    history: bool = False,
) -> Descent:
    tol = check_number("tol", tol)
    max_iter = check_count("max_iter", max_iter)
    start = read_parameters(coef_init, intercept_init, surface.p, "coef_init")
    shift = level = None
    if not _kernels.all_finite(surface.factor.origin):
        path, n_iter, converged = np.full((1, surface.p + 2), np.nan), 0, False
    elif isinstance(learning_rate, str):
        check_choice("learning_rate", learning_rate, ("auto",))
        path, n_iter, converged, level = _accelerated(surface, start, tol, max_iter, history)
        shift = surface.factor.shift(surface.p)
    else:
        rate = check_number("learning_rate", learning_rate, positive=True)
        path, n_iter, converged = _at_fixed_rate(surface, start, rate, tol, max_iter, history)
    if tol and not converged and not math.isnan(path[-1, -1]):
        warnings.warn(
            f"gradient descent has not converged after {n_iter} steps; raise max_iter, or use "
            "regress, which solves the same problem directly",
            UserWarning,
            stacklevel=3,
        )
    kept = History(path[:, :-2], path[:, -2], path[:, -1]) if history else None
    intercept, error = path[-1, -2:].tolist()
    coef, level = path[-1, :-2].copy(), intercept if level is None else level
    return Descent(coef, intercept, error, n_iter, converged, kept, names, shift, level)


def gradient_descent(
    X: Values,
    y: Values,
    *,
    learning_rate: float | Literal["auto"] = "auto",
    coef_init: Values = None,
    intercept_init: float = 0.0,
    tol: float = 1e-12,
    max_iter: int = 100_000,
    history: bool = False,
    weights: Values = None,
    nan_policy: NanPolicy = "raise",
) -> Descent:
    """Fit y = X @ coef + intercept by gradient descent on the mean squared error.

    The data are read once. Each step then costs the same whatever the number of rows.

    Parameters
    ----------
    X, y, weights, nan_policy
        As for `regress`, with one target.
    learning_rate : float or "auto"
        A number gives plain steps of that multiple of the gradient; one that would diverge is a
        ValueError. "auto" standardises the columns and adds Nesterov momentum, and has converged
        only when it is within 1e-6 of the answer of `regress`.
    coef_init : array_like, optional
        Zeros by default.
    intercept_init : float
    tol : float
        Stop when every parameter's step is below this. "auto" measures steps in standardised
        units, and goes on past a looser `tol` until it is within 1e-6. 0 asks for exactly
        `max_iter` steps.
    max_iter : int
        Ending here warns, unless `tol` is 0.
    history : bool
        Whether to keep the state after each step.

    Returns
    -------
    Descent

    Examples
    --------
    >>> covary.gradient_descent([0, 1, 2], [1, 3, 5], learning_rate=0.1, tol=0, max_iter=1)
    Descent(coef=[0.866667], intercept=0.6, mse=3.20741, n_iter=1, converged=False)
    """
    if lazy := lazy_adapter(X, y, weights):
        summary, names = lazy.factor_for_descent(X, y, weights, nan_policy, coef_init)
        surface = Surface(summary)
    else:
        rows = read_one_target(X, y, weights, nan_policy)
        if coef_init is not None:
            check_along_columns(rows.X, as_data(coef_init, "coef_init"))
        surface = surface_of(rows, learning_rate, check_count("max_iter", max_iter))
        names = rows.X.labels()
    return descend(
        surface,
        names,
        learning_rate=learning_rate,
        coef_init=coef_init,
        intercept_init=intercept_init,
        tol=tol,
        max_iter=max_iter,
        history=history,
    )
