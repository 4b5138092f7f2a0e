"""Straight lines, ordinary and orthogonal."""

from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from numpy import inf, nan
from reference import KINDS, Exact, assert_near, awkward, exact_regression, root, sample
from scipy import optimize, stats

import covary

pytestmark = pytest.mark.usefixtures("instruction_set")

FIELDS = ["slope", "intercept", "r", "mse", "slope_stderr", "intercept_stderr", "pvalue"]
METHODS = ["ols", "orthogonal"]


@cache
def hard(kind, rows):
    values, weights = awkward(kind, np.random.default_rng(rows), (rows, 2))
    return *values.T, weights, exact_regression(*values.T, weights=weights)


def assert_line(line, exact):
    assert line.n == exact.n
    assert_near(line.slope, exact.coef[0], 1e-9)
    assert_near(
        line.intercept, exact.intercept, 1e-9, abs(exact.intercept) + exact.intercept_stderr
    )
    assert_near(line.r**2, exact.r2, 1e-12, 1)
    assert_near(line.mse, exact.mse, 1e-6)
    assert_near(line.slope_stderr, exact.stderr[0], 1e-6)
    assert_near(line.intercept_stderr, exact.intercept_stderr, 1e-6)


@pytest.mark.parametrize("rows", [12, 9000])
@pytest.mark.parametrize("kind", KINDS)
def test_hard_data(kind, rows):
    x, y, weights, exact = hard(kind, rows)
    assert_line(covary.fit_line(x, y, weights=weights), exact)


@pytest.mark.parametrize("rows", [12, 9000])
@pytest.mark.parametrize("noise", [1e-3, 1e-7, 1e-11, 0])
def test_near_perfect_fits(noise, rows, rng):
    x = rng.uniform(100, 101, rows)
    y = x / 3 + 7 + noise * rng.standard_normal(rows)
    exact = exact_regression(x, y)
    line = covary.fit_line(x, y)
    assert_near([line.mse, line.slope_stderr], [exact.mse, exact.stderr[0]], 1e-6)


@pytest.mark.parametrize(
    ("x_unit", "y_unit"), [(1e-120, 1e120), (1e120, 1e-120), (1e200, 1e-90), (1e-200, 1e90)]
)
def test_units_far_apart(x_unit, y_unit):
    x, y, *_ = hard("plain", 12)
    x, y = x * x_unit, y * y_unit
    assert_line(covary.fit_line(x, y), exact_regression(x, y))


def test_agrees_with_scipy(rng):
    x, y = sample(rng, (2, 40)) - 1e6
    line, theirs = covary.fit_line(x, y), stats.linregress(x, y)
    assert_near(
        [line.slope, line.intercept, line.r, line.pvalue, line.slope_stderr, line.intercept_stderr],
        [*theirs, theirs.intercept_stderr],
        1e-10,
    )
    assert_near(
        line.predict([[0, 2]]), [[theirs.intercept, theirs.intercept + 2 * theirs[0]]], 1e-10
    )


@pytest.mark.parametrize("origin", [1.7e15, 1_700_000_000_000_000_000])
def test_predictions_far_from_the_origin(origin):
    x = origin + np.array([0, 1, 3])
    assert_near(covary.fit_line(x, [1, 2, 3]).predict(x), np.array([16, 25, 43]) / 14, 1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_two_points_have_a_line_but_no_errors(method):
    line = covary.fit_line([1, 4], [2, 8], method=method)
    assert_near([getattr(line, name) for name in FIELDS], [2, 0, 1, 0, nan, nan, nan], 1e-14, 1)


@pytest.mark.parametrize("rows", [7, 9000])
@pytest.mark.parametrize("method", METHODS)
def test_a_constant_y_is_exactly_flat(method, rows):
    line = covary.fit_line(np.arange(rows) / 3, np.full(rows, 1e15 / 7), method=method)
    assert_near([line.slope, line.intercept, line.mse, line.r], [0, 1e15 / 7, 0, nan], 0)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1], [2]),
        ([0.1] * 7, range(7)),
        (np.full(9000, 1e15 / 7), np.arange(9000)),
        ([1, 2, 3], [1, nan, 2]),
        ([1, inf, 3], [1, 5, 2]),
        ([1, 2, 3], np.ma.masked_equal([1, -999, 2], -999)),
    ],
)
def test_undefined_lines_are_nan(x, y, method):
    line = covary.fit_line(x, y, method=method)
    assert np.isnan([getattr(line, name) for name in FIELDS]).all()
    assert line.n == len(x)


@pytest.mark.parametrize("rows", [12, 9000])
def test_omitting_drops_whole_points(rows):
    x, y, *_ = hard("offset 1e9", rows)
    no_x, no_y = np.arange(rows) % 4 == 0, np.arange(rows) % 5 == 1
    line = covary.fit_line(np.where(no_x, nan, x), np.ma.masked_array(y, no_y), nan_policy="omit")
    assert_line(line, exact_regression(x, y, weights=~no_x & ~no_y))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_a_trend_per_pixel(axis, method, rng):
    t, cube = 2000 + np.arange(8), sample(rng, (8, 3, 5))
    cube[2, 1, 1], cube[:, 2, 2], cube[3, 0, 4] = nan, nan, inf
    given = np.moveaxis(cube, 0, axis).copy()
    lines = covary.fit_line(t, given, axis=axis, method=method, nan_policy="omit")
    alone = [covary.fit_line(t, y, method=method, nan_policy="omit") for y in cube.reshape(8, -1).T]
    for name in [*FIELDS, "n"]:
        expected = np.reshape([getattr(line, name) for line in alone], (3, 5))
        assert_near(getattr(lines, name), expected, 1e-10)
    assert np.argwhere(np.isnan(lines.slope)).tolist() == [[0, 4], [2, 2]]
    assert_near(lines.predict(t[:, None, None])[3], lines.slope * 2003 + lines.intercept, 1e-12)


def test_no_axis_fits_one_line():
    x, y, _, exact = hard("offset 1e9", 9000)
    assert_line(covary.fit_line(x.reshape(90, 4, 25), y.reshape(90, 4, 25), axis=None), exact)


def first_axis(x, y, weights=None):
    """The slope of the first principal axis and the mean square across it, without cancelling."""
    exact = Exact(x, y, weights=weights)
    (xx, xy), (_, yy) = exact.comoments / exact.comoments.trace()
    radius, half_gap = Fraction(root((xx - yy) ** 2 / 4 + xy**2)), (xx - yy) / 2
    slope = xy / (radius + half_gap) if half_gap > 0 else (radius - half_gap) / xy
    minor = (xx * yy - xy**2) / (Fraction(1, 2) + radius) * exact.comoments.trace() / exact.weight
    return float(slope), root(minor) * root(minor)


@pytest.mark.parametrize("kind", KINDS)
def test_orthogonal_lines_of_hard_data(kind):
    x, y, weights, _ = hard(kind, 12)
    line = covary.fit_line(x, y, weights=weights, method="orthogonal")
    slope, mse = first_axis(x, y, weights)
    assert_near(line.slope, slope, 1e-9)
    assert_near(line.mse, mse, 1e-6)


@pytest.mark.parametrize("slope", [1e-9, -1, 1e9])
def test_orthogonal_lines_that_are_near_perfect(slope, rng):
    x = rng.standard_normal(50)
    y = slope * (x + 1e-10 * rng.standard_normal(50))
    line = covary.fit_line(x, y, method="orthogonal")
    assert_near([line.slope, line.mse], first_axis(x, y), 1e-6)
    assert_near(line.slope * covary.fit_line(y, x, method="orthogonal").slope, 1, 1e-12)


def test_orthogonal_errors_are_those_of_the_full_problem(rng):
    """ODRPACK's model: fit a shift of each x too, and linearise at the solution."""
    x, y = sample(rng, (25, 2)).T - 1e6 + 3
    weights = rng.uniform(1, 4, 25)

    def residuals(point):
        (slope, intercept), shifts = point[:2], point[2:]
        return np.tile(weights, 2) ** 0.5 * np.append(slope * (x + shifts) + intercept - y, shifts)

    tight = dict.fromkeys(["xtol", "ftol", "gtol"], 1e-15)
    found = optimize.least_squares(residuals, np.append(1, np.zeros(26)), "cs", **tight)
    variances = np.linalg.inv(found.jac.T @ found.jac).diagonal() * 2 * found.cost / (25 - 2)
    line = covary.fit_line(x, y, weights=weights, method="orthogonal")
    assert_near([line.slope, line.intercept], found.x[:2], 1e-6)
    assert_near([line.slope_stderr, line.intercept_stderr], variances[:2] ** 0.5, 1e-6)
