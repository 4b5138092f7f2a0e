"""Gradient descent at a fixed rate and with "auto"; the squared error and its gradient."""

import re
import warnings
from functools import cache

import numpy as np
import pytest
from reference import (
    KINDS,
    assert_near,
    awkward,
    coefficient_error,
    exact_mse,
    exact_regression,
    sample,
    slow_descent,
)
from sklearn.datasets import load_breast_cancer

import covary

pytestmark = [
    pytest.mark.usefixtures("instruction_set"),
    pytest.mark.filterwarnings("error::UserWarning"),
]

SHAPES = [(30, 1), (30, 3), (4000, 3), (5, 9), (20, 600)]


def ordinary(rng, rows=30, columns=3):
    values = sample(rng, (rows, columns + 1)) - 1e6 + 0.5
    return values[:, :-1], values[:, -1]


def largest_stable_rate(X, weights):
    design = np.column_stack([X, np.ones(len(X))]) * np.sqrt(weights / weights.sum())[:, None]
    return np.linalg.norm(design, 2) ** -2


@cache
def hard(kind, rows):
    values, weights = awkward(kind, np.random.default_rng(rows), (rows, 4))
    X, y = values[:, :3], values[:, 3]
    return X, y, weights, exact_regression(X, y, weights=weights)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_fixed_rate_takes_the_textbook_steps(shape, rng):
    (X, y), weights = ordinary(rng, *shape), rng.uniform(0, 3, shape[0])
    rate, start = 0.9 * largest_stable_rate(X, weights), rng.standard_normal(shape[1])
    descent = covary.gradient_descent(
        X, y, learning_rate=rate, coef_init=start, intercept_init=-2, weights=weights,
        tol=0, max_iter=400, history=True,
    )  # fmt: skip
    path, expected = descent.history, slow_descent(X, y, rate, 400, start, -2, weights)
    steps = np.column_stack([path.coef, path.intercept, path.mse])
    assert_near(steps, expected, 1e-11, abs(expected).max(axis=0))
    assert [*descent.coef, descent.intercept, descent.mse] == steps[-1].tolist()
    assert descent.n_iter == 400


def test_a_long_history_has_every_step_once(rng):
    X, y = ordinary(rng)
    path = covary.gradient_descent(
        X, y, learning_rate=1e-6, tol=0, max_iter=40_000, history=True
    ).history
    assert len(path.mse) == 40_001
    assert np.all(np.diff(path.mse) < 0)


def test_it_stops_only_when_every_step_is_small(rng):
    """On centred data the intercept's step is 0 from the start."""
    X, y = map(covary.center, ordinary(rng))
    descent = covary.gradient_descent(X, y, learning_rate=0.05, tol=1e-6, history=True)
    longest = abs(np.diff(descent.history.coef, axis=0)).max(axis=1)
    assert descent.converged
    assert longest[-1] < 1e-6 <= longest[:-1].min()


def test_steps_that_are_only_rounding_count_as_settled(rng):
    X, y = ordinary(rng)
    descent = covary.gradient_descent(X, 1e9 * y, learning_rate=0.1)
    assert descent.converged
    assert coefficient_error(descent.coef, exact_regression(X, 1e9 * y)) < 1e-9


@pytest.mark.parametrize("shape", SHAPES)
def test_a_diverging_rate_names_the_largest_stable_one(shape, rng):
    (X, y), weights = ordinary(rng, *shape), rng.uniform(0, 3, shape[0])
    limit, options = largest_stable_rate(X, weights), {"weights": weights, "tol": 0, "max_iter": 9}
    with pytest.raises(ValueError, match="largest stable rate") as caught:
        covary.gradient_descent(X, y, learning_rate=1.001 * limit, **options)
    assert_near(float(re.search(r"below ([\d.e-]+\d)", str(caught.value))[1]), limit, 1e-5)
    path = covary.gradient_descent(
        X, y, learning_rate=0.999 * limit, history=True, **options
    ).history
    assert np.all(np.diff(path.mse) < 0)


def test_any_ordinary_rate_diverges_on_huge_data():
    X, y, _, _ = hard("huge", 12)
    with pytest.raises(ValueError, match="largest stable rate"):
        covary.gradient_descent(X, y, learning_rate=1e-9)


@pytest.mark.parametrize("learning_rate", ["auto", 0.01])
def test_running_out_of_steps_warns(learning_rate, rng):
    with pytest.warns(UserWarning, match="not converged after 3 steps") as caught:
        descent = covary.gradient_descent(*ordinary(rng), learning_rate=learning_rate, max_iter=3)
    assert (descent.converged, descent.n_iter, descent.history) == (False, 3, None)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("rows", [12, 3500])
@pytest.mark.parametrize("kind", KINDS)
def test_auto_reaches_the_answer_or_says_that_it_has_not(kind, rows):
    X, y, weights, exact = hard(kind, rows)
    with warnings.catch_warnings(record=True, action="always") as caught:
        descent = covary.gradient_descent(X, y, weights=weights)
    assert len(caught) == (not descent.converged)
    assert descent.converged or kind.startswith(("outlier", "stiff"))  # these are ill-conditioned
    if descent.converged:
        assert coefficient_error(descent.coef, exact) < 1e-6
        assert_near(descent.mse, exact.mse, 1e-6)


def test_auto_converges_on_the_breast_cancer_data():
    X, y = load_breast_cancer(return_X_y=True)
    descent, fit = covary.gradient_descent(X, y), covary.regress(X, y)
    assert descent.converged
    assert_near(descent.coef, fit.coef, 1e-6)
    assert_near(descent.intercept, fit.intercept, 1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_auto_records_its_path_in_the_callers_units(shape, rng):
    X, y = ordinary(rng, *shape)
    X, start = X * np.geomspace(1, 1e3, shape[1]) + 50, np.full(shape[1], 0.01)
    descent = covary.gradient_descent(X, y, coef_init=start, intercept_init=3, history=True)
    path, fit = descent.history, covary.regress(X, y)
    assert [*path.coef[0], path.intercept[0]] == [*start, 3]
    errors = path.coef @ X.T + path.intercept[:, None] - y
    assert_near(path.mse, np.mean(errors**2, axis=1), 1e-9, path.mse + y.var())
    assert_near(descent.coef, fit.coef, 1e-6, np.linalg.norm(fit.coef))
    assert_near(descent.predict(X), fit.predict(X), 1e-6, 1)


def test_auto_shares_dependent_columns_as_regress_does(rng):
    a, b, y = rng.integers(-99, 99, (3, 60)).astype(float)
    X = np.column_stack([a * 2**20, b, a + b, np.full(60, 0.1), np.eye(3)[np.arange(60) % 3]])
    descent = covary.gradient_descent(X, y, coef_init=[0, 1, 1, 1, 1, 0, 0])
    assert descent.converged
    assert coefficient_error(descent.coef, exact_regression(X, y)) < 1e-6


@pytest.mark.parametrize("origin", [1.7e15, 1_700_000_000_000_000_000])
def test_predictions_far_from_the_origin(origin):
    x = origin + np.array([0, 1, 3])
    assert_near(covary.gradient_descent(x, [1, 2, 3]).predict(x), np.array([16, 25, 43]) / 14, 1e-6)


@pytest.mark.parametrize("shape", SHAPES[1:])
def test_gaps(shape, rng):
    X, y = ordinary(rng, *shape)
    expected = covary.regress(X[1:], y[1:]).coef
    X[0, 1] = np.nan
    descent = covary.gradient_descent(X, y, nan_policy="omit")
    assert_near(descent.coef, expected, 1e-6, np.linalg.norm(expected))
    descent = covary.gradient_descent(X, y, nan_policy="propagate")
    assert np.isnan(descent.coef).all() and not descent.converged
    assert np.isnan(covary.mse(X, y, expected, 0))


@pytest.mark.parametrize("rows", [12, 3500])
@pytest.mark.parametrize("kind", ["plain", "offset 1e14", "mixed units", "int64", "float32"])
def test_error_and_gradient_of_hard_data(kind, rows):
    X, y, _, exact = hard(kind, rows)
    best = exact.coef, exact.intercept
    assert_near(covary.mse(X, y, *best), exact_mse(X, y, *best)[0], 1e-9)
    near = exact.coef * 1.1, exact.intercept
    error, *gradient = exact_mse(X, y, *near)
    assert_near(covary.mse(X, y, *near), error, 1e-9)
    assert_near(np.append(*covary.mse_gradient(X, y, *near)), np.append(*gradient), 1e-9)


@pytest.mark.parametrize("noise", [1e-4, 1e-7, 1e-12, 0])
def test_error_of_a_near_perfect_fit(noise, rng):
    X, errors = ordinary(rng, 500)
    y = X @ [0.1, 0.2, 0.3] + 0.7 + noise * errors
    arguments = X, y, [0.1, 0.2, 0.3], 0.7
    assert_near(covary.mse(*arguments), exact_mse(*arguments)[0], 1e-6)


def test_error_when_the_terms_cancel(rng):
    a, b, errors = rng.standard_normal((3, 200))
    arguments = np.c_[a, a + 1e-9 * b], b + 1e-6 * errors, [-1e9, 1e9], 0
    assert_near(covary.mse(*arguments), exact_mse(*arguments)[0], 1e-6)


@pytest.mark.parametrize("shape", [(20, 600), (9, 70_000), (290, 300), (400, 390), (300, 130)])
@pytest.mark.parametrize("steps", [3, 60])
def test_steps_on_the_rows_or_their_products_are_the_same(steps, shape, rng):
    (X, y), weights = (
        ordinary(rng, *shape),
        rng.uniform(0, 3, shape[0]) * (np.arange(shape[0]) != 1),
    )
    rate, start = 0.9 * largest_stable_rate(X, weights), rng.standard_normal(shape[1])
    expected = slow_descent(X, y, rate, steps, start, -2, weights)
    for history in [False, True]:
        descent = covary.gradient_descent(
            X, y, learning_rate=rate, coef_init=start, intercept_init=-2, weights=weights,
            tol=0, max_iter=steps, history=history,
        )  # fmt: skip
        last = [*descent.coef, descent.intercept, descent.mse]
        assert_near(last, expected[-1], 1e-11, abs(expected).max(axis=0))
        assert descent.n_iter == steps


@pytest.mark.parametrize("tol", [1e-4, 1e-12])
def test_wide_data_stop_at_the_same_step_with_or_without_a_history(tol, rng):
    X, y = rng.standard_normal((20, 600)), rng.standard_normal(20)
    options = {"learning_rate": 0.2 * largest_stable_rate(X, np.ones(20)), "tol": tol}
    plain, recorded = (covary.gradient_descent(X, y, history=h, **options) for h in [False, True])
    assert plain.converged and plain.n_iter == recorded.n_iter
    assert_near(plain.coef, recorded.coef, 1e-12, abs(recorded.coef).max())
