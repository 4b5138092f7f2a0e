"""Published answers: the worked examples of the tutorials, and NIST's certified values."""

import json
from decimal import Decimal

import numpy as np
import pytest
from reference import (
    NIST_LINEAR,
    assert_near,
    correct_digits,
    exact_regression,
    nist_linear,
    nist_univariate,
    read_csv,
)

import covary

pytestmark = pytest.mark.usefixtures("instruction_set")


@pytest.fixture
def example(reference_data):
    """An example's published results and its table, by name."""
    folder = reference_data / "tutorial"

    def load(name):
        published = json.loads((folder / "expected.json").read_text())[name]
        return published, read_csv(folder / published["file"]) if "file" in published else None

    return load


def assert_prints_as(values, printed):
    """To half a unit in the last place, or to 1e-13 where all of a float's digits were printed."""
    for value, text in zip(np.ravel(values), np.ravel(printed), strict=True):
        last_place = 10.0 ** Decimal(str(text)).as_tuple().exponent
        assert abs(value - float(text)) <= max(last_place / 2, 1e-13 * abs(float(text)))


def test_boston(example):
    published, table = example("boston_rm_medv")
    expected = published["simple_regression"]
    x, y, ddof = table[expected["x"]], table[expected["y"]], expected["ddof"]
    line = covary.fit_line(x, y)
    assert line.n == published["n"]
    assert_prints_as(covary.cov(x, y, ddof=ddof), expected["covariance"])
    assert_prints_as(covary.std(np.c_[x, y], ddof=ddof), [expected["sd_x"], expected["sd_y"]])
    assert_prints_as([covary.corr(x, y), line.r], [expected["correlation"]] * 2)
    assert_prints_as([line.slope, line.intercept], [expected["slope"], expected["intercept"]])


def test_two_hundred_steps_of_descent(example):
    published, _ = example("gradient_descent_11_points")
    x, y = published["x"], published["y"]
    slope, intercept = float(published["start_slope"]), float(published["start_intercept"])
    descent = covary.gradient_descent(
        x, y, learning_rate=float(published["learning_rate"]), coef_init=slope,
        intercept_init=intercept, max_iter=published["iterations"], tol=0, history=True,
    )  # fmt: skip
    errors = descent.history.mse
    assert_prints_as(
        [*descent.coef, descent.intercept], [published["slope"], published["intercept"]]
    )
    assert_prints_as(
        [errors[0], covary.mse(x, y, slope, intercept)], [published["initial_mse"]] * 2
    )
    assert_prints_as(errors[199], published["last_recorded_mse"])


@pytest.mark.parametrize("solver", ["auto", "svd", "covariance"])
@pytest.mark.parametrize("name", ["mtcars", "computer_survey"])
def test_principal_components(name, solver, example):
    published, table = example(name)
    expected = published["pca_scaled"]
    X = np.column_stack([table[column] for column in table.dtype.names if column != "car"])
    result = covary.pca(X, scale=expected["scale"], solver=solver)
    assert result.n == published["n"]
    assert_prints_as(np.sqrt(result.explained_variance), expected["sdev"])
    assert_prints_as(result.explained_variance_ratio.cumsum(), expected["cumulative_proportion"])
    for axis, printed in zip(result.components, np.array(expected["components"]), strict=True):
        shown = np.not_equal(printed, None)
        assert np.all(abs(axis[~shown]) < 0.1)  # R leaves these blank
        sign = np.sign(axis[shown] @ printed[shown].astype(float))
        assert_prints_as(sign * axis[shown], printed[shown])
    if name == "computer_survey":
        assert_prints_as(result.explained_variance_ratio, expected["proportion"])
        assert covary.pca(X, "elbow", scale=True, solver=solver).n_components == 2


def test_grade_point_averages(example):
    published, table = example("gpa")
    x, y = table["high_GPA"], table["univ_GPA"]
    line, expected = covary.fit_line(x, y), published["simple_regression"]
    assert_prints_as([line.slope, line.intercept], [expected["slope"], expected["intercept"]])
    assert_prints_as(covary.corr(x, y), published["correlation"]["correlation"])
    fit, expected = covary.regress(x, y), published["regression"]
    assert fit.n == published["n"]
    assert_prints_as([fit.intercept, *fit.coef], expected["coefficients"])
    assert_prints_as([fit.intercept_stderr, *fit.stderr], expected["coefficient_sd"])
    names = ["residual_sd", "r_squared", "f_statistic"]
    assert_prints_as([fit.residual_std, fit.r2, fit.fvalue], [expected[name] for name in names])


# Rounding these two sets to float64 leaves the exact solution only 7.6 and 13.2 digits.
DIGITS = dict.fromkeys(NIST_LINEAR, 13) | {"Filip": 7.1, "Wampler2": 12.7}


@pytest.mark.parametrize("name", NIST_LINEAR)
def test_nist_regressions(name, reference_data):
    X, y, certified = nist_linear(reference_data, name)
    intercept = certified["model"]["intercept"]
    fit = covary.regress(X, y, intercept=intercept)
    first = int(not intercept)
    assert (fit.n, fit.rank) == (certified["n"], certified["regression_df"])
    estimates = [fit.intercept, *fit.coef][first:]
    assert correct_digits(estimates, certified["coefficients"]) >= DIGITS[name]
    assert_near(fit.r2, float(certified["r_squared"]), 10 ** -DIGITS[name], 1)
    errors = [fit.residual_std, *[fit.intercept_stderr, *fit.stderr][first:]]
    if float(certified["residual_sd"]):
        assert correct_digits(errors, [certified["residual_sd"], *certified["coefficient_sd"]]) >= 6
        assert correct_digits(fit.fvalue, certified["f_statistic"]) >= 6
    else:  # a perfect fit, but for the rounding of y
        exact = exact_regression(X, y)
        expected = [exact.residual_std, exact.intercept_stderr, *exact.stderr]
        assert_near(errors, expected, 1e-6, np.add(expected, 1e-15))
        assert fit.fvalue > 1e30


@pytest.mark.parametrize("name", NIST_LINEAR)
def test_nist_regressions_on_the_route_for_large_data(name, reference_data):
    X, y, certified = nist_linear(reference_data, name)
    intercept, copies = certified["model"]["intercept"], 10_000 // X.size + 1
    exact = exact_regression(X, y, intercept=intercept)
    fit = covary.regress(np.tile(X, (copies, 1)), np.tile(y, copies), intercept=intercept)
    expected = exact.coef * exact.sizes
    assert_near(fit.coef * exact.sizes, expected, 1e-9, np.linalg.norm(expected))


def test_nist_straight_line(reference_data):
    X, y, certified = nist_linear(reference_data, "Norris")
    line = covary.fit_line(X[:, 0], y)
    assert correct_digits([line.intercept, line.slope], certified["coefficients"]) >= 12
    errors = [line.intercept_stderr, line.slope_stderr]
    assert correct_digits(errors, certified["coefficient_sd"]) >= 6


def test_nist_univariate(reference_data):
    # The last two differ from an offset in digits that float64 barely holds.
    allowed = {"NumAcc3": 9.4, "NumAcc4": 8.2}
    sets = list(nist_univariate(reference_data))
    assert len(sets) == 9
    for name, y, certified in sets:
        assert correct_digits(covary.mean(y), certified["mean"]) >= 14.5
        assert correct_digits(covary.std(y), certified["sd"]) >= allowed.get(name, 13)
