"""The QR kernel, on either side of each size at which its loops change."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import LAYOUTS, assert_near, centred, exact_regression, laid_out

import covary
from covary import _kernels
from covary._comoments import comoments
from covary._rows import Rows

pytestmark = pytest.mark.usefixtures("instruction_set")


def triangle(X, weights=None, nan_policy="raise"):
    rows = Rows.read(X, None, weights, nan_policy)
    return _kernels.triangle_of(rows.table, rows.weight_table, rows.omit, comoments(rows).mean)


def with_positive_diagonal(upper):
    return upper * np.sign(upper.diagonal())[:, None]


@pytest.mark.parametrize("columns", [1, 2, 3, 7, 8, 9, 17])
@pytest.mark.parametrize("rows", [31, 32, 33, 56, 57, 64, 65, 120, 121, 128, 129, 257, 5000])
def test_agrees_with_lapack(rows, columns, rng):
    X = rng.normal(size=(rows, columns)) * rng.uniform(0.1, 10, columns) + 1e6
    weights = rng.uniform(0.5, 2, rows)
    weights[3::7] = 0
    gappy = X.copy()
    gappy[weights == 0, -1] = np.nan
    for values, given, nan_policy, counted in [
        (X, None, "raise", np.ones(rows)),
        (gappy, weights, "raise", weights),
        (gappy, None, "omit", np.sign(weights)),
    ]:
        weighted = centred(X, counted[:, None]) * np.sqrt(counted)[:, None]
        expected = with_positive_diagonal(np.linalg.qr(weighted, "r"))
        for layout in LAYOUTS:
            found = triangle(laid_out(values, layout), given, nan_policy)
            assert_near(with_positive_diagonal(found), expected, 1e-13, np.abs(expected).max(0))


@pytest.mark.parametrize("unit", [1e-300, 1e-160, 1e-90, 1e90, 1e160, 1e300])
def test_units_only_scale_their_column(unit, rng):
    X, units = rng.normal(size=(300, 4)), np.array([1, unit, 1, 1 / unit])
    expected = with_positive_diagonal(triangle(X))
    assert_allclose(with_positive_diagonal(triangle(X * units)) / units, expected, atol=1e-13)
    rows = (X - X.mean(0)) * units
    extended = _kernels.extended_triangle(np.linalg.qr(rows[:9], "r"), rows[9:])
    assert_allclose(with_positive_diagonal(extended) / units, expected, atol=1e-13)


def test_a_constant_column_stays_zero(rng):
    X = rng.normal(size=(300, 3))
    X[:, 1] = 0.1
    assert_array_equal(triangle(X)[:, 1], 0)


@pytest.mark.parametrize("heavy", [0, 100, 299])
def test_heavy_rows_in_any_place_leave_the_light_ones_their_digits(heavy, rng):
    X, y, weights = rng.normal(size=(301, 4)), rng.normal(size=301), np.ones(301)
    weights[heavy : heavy + 2] = 1e18
    exact = exact_regression(X, y, weights=weights)
    fit = covary.Moments().update(X, y, weights=weights).regress()
    assert_allclose(fit.coef, exact.coef, 1e-11)


def test_same_bits_on_any_number_of_threads(rng):
    X = rng.normal(size=(100_000, 6))
    results = []
    for count in (1, 2, 3):
        with covary.threads(count):
            results.append(triangle(X))
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


def test_repeated_rows_leave_an_exact_dependence_at_rounding(rng):
    X = np.tile(rng.integers(1000, size=(128, 4)), (8000, 1))
    X[:, 3] = X[:, 0] + 3 * X[:, 1]
    upper = triangle(X)
    assert abs(upper[3, 3]) < 1e-14 * np.linalg.norm(upper[:, 3])
