"""Least squares and ridge on every route, against exact arithmetic."""

import itertools
import pickle
from fractions import Fraction
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from numpy import nan
from reference import (
    KINDS,
    assert_near,
    awkward,
    centred,
    coefficient_error,
    exact_regression,
    exact_solve,
    floats,
    sample,
    with_spectrum,
)

import covary
from covary import _cholesky

pytestmark = pytest.mark.usefixtures("instruction_set")

ROWS = [40, 3500]  # by QR and always refined; and past 10,000 values, from the co-moments


@pytest.fixture(params=["QR", "further passes"])
def either_remedy(request, monkeypatch):
    """For ill-conditioned columns. Further passes are for more than exact arithmetic can check."""
    monkeypatch.setattr(_cholesky, "_qr_is_cheaper", lambda *shape: request.param == "QR")


def problem(build):
    """Turn a builder of X, y and options into a cached one that adds the exact fit."""

    @cache
    def built(*arguments):
        X, y, options = build(np.random.default_rng(1), *arguments)
        return X, y, options, exact_regression(X, y, **options)

    return built


def check(X, y, options, exact):
    fit = covary.regress(X, y, **options)
    assert fit.n == exact.n
    assert coefficient_error(fit.coef, exact) < (1e-4 if X.dtype.char in "fe" else 1e-9)
    if not options.get("alpha"):
        assert fit.rank == exact.rank
        for name in ["residual_std", "stderr", "intercept_stderr"]:
            assert_near(getattr(fit, name), getattr(exact, name), 1e-6)
    return fit


@problem
def hard(rng, kind, rows, columns):
    values, weights = awkward(kind, rng, (rows, columns + 1))
    return values[:, :-1], values[:, -1], {"weights": weights}


@pytest.mark.parametrize(("rows", "columns"), [(12, 1), (12, 3), (3500, 3)])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.usefixtures("either_remedy")
def test_hard_data(kind, rows, columns):
    *_, exact = case = hard(kind, rows, columns)
    fit = check(*case)
    assert_near(fit.intercept, exact.intercept, 1e-9, abs(exact.intercept) + exact.intercept_stderr)
    assert_near(fit.r2, exact.r2, 1e-9, 1)


@problem
def conditioned(rng, rows, condition, noise, intercept):
    X = with_spectrum(rng, rows, 4, np.geomspace(1, 1 / condition, 4)) + intercept
    y = X @ [1, -2, 3, 1] + noise * rng.standard_normal(rows)
    weights = rng.lognormal(0, 1, rows) if noise == 1 else None
    return X * [1, 1e7, 1e-7, 3], y, {"intercept": intercept, "weights": weights}


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("condition", [1, 1e2, 1e3, 1e4, 1e6, 1e8, 1e10])
@pytest.mark.usefixtures("either_remedy")
def test_ill_conditioned_designs_and_near_perfect_fits(condition, rows):
    for noise, intercept in [(1, True), (1e-7, False), (1e-13, True)]:
        check(*conditioned(rows, condition, noise, intercept))


@problem
def few_rows(_, condition, seed):
    rng = np.random.default_rng(seed)
    half = with_spectrum(rng, 4, 3, np.geomspace(1, 1 / condition, 3))
    fitted, errors = half @ np.linalg.svd(half)[2][0], rng.standard_normal(4)
    return np.r_[half, half], np.r_[fitted + errors, fitted - errors], {}


@pytest.mark.parametrize("condition", [500, 1400, 1e9])
@pytest.mark.usefixtures("either_remedy")
def test_many_tasks(condition):
    """Repeating the rows leaves the fit as it was, and makes rounding errors lean one way."""
    for seed in [0, 2, 6]:
        X, y, _, exact = few_rows(condition, seed)
        fit = covary.regress(np.tile(X, (100_000, 1)), np.tile(y, 100_000))
        assert coefficient_error(fit.coef, exact) < 1e-9
        assert_near(fit.residual_std**2 * (fit.n - 4) / fit.n, exact.mse, 1e-6)


@problem
def polynomial(rng, rows):
    year = rng.integers(1990, 2030, rows)
    return year[:, None] ** [1, 2, 3, 4], np.sin(year / 9) + rng.standard_normal(rows) / 100, {}


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.usefixtures("either_remedy")
def test_a_polynomial_in_calendar_years(rows):
    check(*polynomial(rows))


@problem
def close_in_float32(rng, rows, alpha):
    a, b = rng.standard_normal((2, rows))
    X = np.column_stack([1000 * a, 1000 * a + b / 4, b * b])
    return X.astype(np.float32), (a + b).astype(np.float32), {"alpha": alpha}


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.usefixtures("either_remedy")
def test_nearly_equal_float32_columns(alpha, rows):
    check(*close_in_float32(rows, alpha))


@problem
def penalised(rng, rows, unit, alpha, intercept):
    values = sample(rng, (rows, 4)) - 1e6 + 2
    options = {"alpha": alpha, "intercept": intercept, "weights": rng.uniform(1, 9, rows)}
    return values[:, :3] * unit, values[:, 3], options


@pytest.mark.parametrize("rows", [2, 3, *ROWS])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("unit", "alpha"), [(1, 1e-9), (1, 5), (1, 1e25), (1e-14, 1), ((1e12, 1, 1e-3), 1), (1e150, 1)]
)
def test_ridge(unit, alpha, intercept, rows):
    check(*penalised(rows, unit, alpha, intercept))


def test_ridge_on_data_far_below_the_penalty():
    X, y, _, _ = hard("tiny", 12, 3)
    fit = covary.regress(X, y, alpha=1)
    assert_near([*fit.coef, fit.intercept], [0, 0, 0, y.mean()], 1e-12)


DEPENDENT = {
    "duplicate": lambda a, b, codes: [a, b, a],
    "total": lambda a, b, codes: [a, a + b, b],
    "total at an offset": lambda a, b, codes: [a + 2**30, b + 2**30, a + b + 2**31],
    "other units": lambda a, b, codes: [a * 2.0**-20, b, a * 2.0**20],
    "large part of a total": lambda a, b, codes: [a, b * 2.0**50, a + b],
    "constant": lambda a, b, codes: [a, 0 * a + 0.1, b],
    "zero": lambda a, b, codes: [0 * a, a, b],
    "one-hot": lambda a, b, codes: [a, *codes, b],
}


@problem
def dependent(rng, kind, rows, unit, intercept):
    a, b = rng.integers(-999, 999, (2, rows)).astype(float)
    columns = DEPENDENT[kind](a, b, np.eye(3)[:, np.arange(rows) % 3])
    others = rng.standard_normal((2, rows))
    X = np.column_stack([others[0] * unit, *columns, others[1] * unit])
    y = (a + b) / 500 + others.sum(axis=0) + rng.standard_normal(rows)
    return X, y, {"intercept": intercept}


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("kind", DEPENDENT)
@pytest.mark.usefixtures("either_remedy")
def test_dependent_columns_give_the_shortest_solution(kind, rows):
    for unit, intercept in [(1, True), (1e-12, True), (1e12, "offset" in kind)]:
        check(*dependent(kind, rows, unit, intercept))


@pytest.mark.parametrize("rows", [9, 159, 160, 161, 162, 400])
@pytest.mark.parametrize(
    ("rank", "columns"), [(1, 5), (3, 4), (7, 8), (7, 19), (8, 160), (150, 160), (150, 161)]
)
def test_combinations_of_fewer_columns(rank, columns, rows, rng):
    rank = min(rank, rows - 2)
    basis, mixing = rng.integers(-99, 99, (rows, rank)), rng.integers(-3, 4, (rank, columns))
    X, y = (basis @ mixing).astype(float), rng.standard_normal((rows, 11))
    of_basis = np.linalg.lstsq(basis - basis.mean(axis=0), y - y.mean(axis=0), rcond=None)[0]
    expected = np.linalg.pinv(mixing) @ of_basis
    for fit in [covary.regress(X, y), covary.Moments().update(X, y).regress()]:
        assert fit.rank == rank
        assert_near(fit.coef.T, expected, 1e-9, np.abs(expected).max())


@pytest.mark.parametrize("rows", ROWS)
def test_dependent_fits_keep_their_errors_when_pickled(rows):
    X, y, _, exact = dependent("total", rows, 1, True)
    fit = pickle.loads(pickle.dumps(covary.regress(X, y)))
    assert_near(fit.stderr, exact.stderr, 1e-6)


def test_dependent_columns_do_not_draw_in_their_neighbours(rng):
    for _ in range(30):
        X, y = 1e-12 * rng.standard_normal((60, 6)), rng.standard_normal(60)
        X[:, 1] = rng.integers(0, 2, 60)
        X[:, 2], X[:, 4] = 1 - X[:, 1], 3
        fit, without = covary.regress(X, y), covary.regress(X[:, [0, 1, 3, 5]], y)
        a, b, c, d = without.coef
        assert_near(fit.coef, [a, b / 2, -b / 2, c, 0, d], 1e-9)
        assert np.isnan(fit.stderr).tolist() == [False, True, True, False, True, False]


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 0), ("f4", 100), ("f8", 0), ("f8", 1e9)])
@pytest.mark.usefixtures("either_remedy")
def test_a_rounded_total_is_still_dependent(dtype, offset, rows, rng):
    a, b = (rng.standard_normal((2, rows)) + offset).astype(dtype)
    y = a - b + rng.standard_normal(rows)
    fit, (first, second) = (
        covary.regress(np.c_[a, b, a + b], y),
        covary.regress(np.c_[a, b], y).coef,
    )
    total = (first + second) / 3
    assert fit.rank == 2
    assert_near(fit.coef, [first - total, second - total, total], 1e-4, 1)


def test_integers_have_no_rounding_to_hide_in(rng):
    a = rng.integers(-(10**9), 10**9, 50) + 2**60
    X, y = np.c_[a, a + rng.integers(0, 3, 50)], rng.standard_normal(50)
    check(X, y, {}, exact_regression(X, y))


@pytest.mark.parametrize("rows", [1, 7, 9000])
def test_constant_columns_alone_leave_the_mean(rows, rng):
    y = rng.standard_normal(rows)
    fit = covary.regress(np.full((rows, 2), 0.1), y)
    assert_near([*fit.coef, fit.rank, fit.intercept], [0, 0, 0, y.mean()], 1e-12)


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.usefixtures("either_remedy")
def test_a_constant_target(rows, rng):
    fit = covary.regress(sample(rng, (rows, 3)), np.full(rows, 1e15 / 7))
    assert_near([*fit.coef, fit.residual_std, fit.intercept], [0, 0, 0, 0, 1e15 / 7], 0)


@cache
def wide(columns, largest, alpha, intercept, repeat=False):
    """The exact dual solution, on integers so that it is quick."""
    rng = np.random.default_rng(columns)
    X, y, weights = rng.integers(0, 99, (8, columns)), rng.integers(0, 99, 8), rng.integers(1, 9, 8)
    X[:, 5] *= largest
    X[1] = X[0 if repeat else 1]
    rows, w = np.c_[X, y].astype(object), weights.astype(object)
    rows = rows * w.sum() - intercept * w @ rows
    design, target = rows[:, :-1], rows[:, -1:]
    penalty = np.diag([Fraction(alpha) * w.sum() ** 2 / each for each in w])
    dual = exact_solve(design @ design.T + penalty + (intercept and not alpha), target)
    exact = SimpleNamespace(coef=floats(design.T @ dual[:, 0]), sizes=X.std(axis=0))
    return X.astype(float), y, {"alpha": alpha, "intercept": intercept, "weights": weights}, exact


@pytest.mark.parametrize("columns", [20, 1300])
@pytest.mark.parametrize("largest", [1, 10**3, 10**12])
@pytest.mark.parametrize(("alpha", "intercept"), [(0, True), (0, False), (50, True), (50, False)])
def test_more_columns_than_rows(alpha, intercept, largest, columns):
    X, y, options, exact = wide(columns, largest, alpha, intercept)
    fit = covary.regress(X, y, **options)
    assert coefficient_error(fit.coef, exact) < 1e-9
    assert fit.rank == 8 - intercept


@pytest.mark.parametrize("columns", [20, 1300])
@pytest.mark.parametrize("alpha", [1, 1e-6, 1e-12])
def test_wide_ridge_with_a_repeated_row(alpha, columns):
    X, y, options, exact = wide(columns, 1, alpha, True, repeat=True)
    assert coefficient_error(covary.regress(X, y, **options).coef, exact) < 1e-9


@pytest.mark.parametrize("kind", ["offset 1e14", "huge", "tiny", "int64", "float32", "absent rows"])
def test_wide_hard_data_are_fitted_exactly(kind, rng):
    values, weights = awkward(kind, rng, (24, 601))
    shares = np.ones(24) if weights is None else weights
    deviations = centred(values, shares[:, None])[shares > 0]
    deviations /= abs(deviations).max()
    expected = np.linalg.lstsq(deviations[:, :-1], deviations[:, -1], rcond=1e-10)[0]
    fit = covary.regress(values[:, :-1], values[:, -1], weights=weights)
    assert_near(fit.coef, expected, 1e-4 if kind == "float32" else 1e-9, np.linalg.norm(expected))


def test_wide_data_with_repeated_rows(rng):
    X, y = np.tile(rng.standard_normal((10, 500)), (3, 1)), rng.standard_normal(30)
    fit = covary.regress(X, y)
    assert fit.rank == 9
    assert_near(fit.predict(X[:10]), y.reshape(3, 10).mean(axis=0), 1e-9, 1)


@pytest.mark.parametrize(("rows", "targets"), [(20, 1), (20, 30), (300, 40), (3500, 5)])
@pytest.mark.parametrize("alpha", [0, 2])
def test_each_target_is_fitted_as_if_alone(alpha, rows, targets, rng):
    X = with_spectrum(rng, rows, 3, [1, 1e-2, 1e-5]) + 3
    noise = rng.standard_normal((rows, targets)) * np.geomspace(1, 1e-12, targets)
    Y = (X @ rng.standard_normal((3, targets)) + noise) * np.geomspace(1e-30, 1e30, targets)
    Y[:, -1] = Y[:, 0]
    fit = covary.regress(X, Y, alpha=alpha)
    assert fit.coef.shape == fit.stderr.shape == (targets, 3)
    for k, y in enumerate(Y.T):
        alone = covary.regress(X, y, alpha=alpha)
        assert_near(fit.coef[k], alone.coef, 1e-9, np.linalg.norm(alone.coef))
        assert_near(fit.stderr[k], alone.stderr, 1e-6)
        assert_near(fit.predict(X[:5])[:, k], alone.predict(X[:5]), 1e-9, abs(y).max())


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.usefixtures("either_remedy")
def test_an_omitted_row_leaves_no_trace(rows, rng):
    for _ in range(12):
        X, y = rng.standard_normal((rows, 3)) * [1, 0, 1], rng.standard_normal(rows)
        X[rows // 2], y[3] = [nan, rng.uniform(1, 9), 1e9], nan
        weights, kept = rng.uniform(1, 2, rows), ~np.isnan(X[:, 0] + y)
        fit = covary.regress(X, y, weights=weights, nan_policy="omit")
        clean = covary.regress(X[kept][:, [0, 2]], y[kept], weights=weights[kept])
        assert (fit.n, fit.rank) == (rows - 2, 2)
        assert_near(fit.coef, np.insert(clean.coef, 1, 0), 1e-9, np.linalg.norm(clean.coef))


@pytest.mark.parametrize("rows", ROWS)
def test_a_gap_propagates_to_what_it_touches(rows, rng):
    X, Y = sample(rng, (rows, 3)), sample(rng, (rows, 2))
    expected = covary.regress(X, Y[:, 0]).coef
    Y[5, 1] = nan
    assert_near(covary.regress(X, Y, nan_policy="propagate").coef, [expected, [nan] * 3], 1e-9, 1)
    X[6, 0] = nan
    assert np.isnan(covary.regress(X, Y, nan_policy="propagate").coef).all()


@pytest.mark.parametrize("kind", ["offset 1e14", "int64", "huge"])
def test_predictions_lose_nothing_to_the_origin(kind):
    X, y, _, exact = hard(kind, 12, 3)
    deviations = centred(y)
    expected = centred(X) @ exact.coef
    assert_near(covary.regress(X, deviations).predict(X), expected, 1e-9, abs(deviations).max())


@pytest.mark.parametrize(("condition", "levels"), [(1e9, 0), (1e3, 40)])
@pytest.mark.usefixtures("either_remedy")
def test_many_weak_or_one_hot_columns(condition, levels, rng):
    """Each row comes twice with opposite errors, so the exact coefficients are those put in."""
    half = np.round(2.0**38 * with_spectrum(rng, 300, 33, np.geomspace(1, 1 / condition, 33)))
    coef, errors = rng.integers(-9, 10, 33), rng.integers(-(2**30), 2**30, 300)
    codes = np.arange(300)[:, None] % 40 == np.arange(levels)
    X, y = np.tile(np.c_[half, codes], (2, 1)), np.r_[half @ coef + errors, half @ coef - errors]
    fit = covary.regress(X, y)
    assert fit.rank == 33 + max(levels - 1, 0)
    assert coefficient_error(fit.coef[:33], SimpleNamespace(coef=coef, sizes=half.std(0))) < 1e-9
    assert_near(fit.residual_std, np.linalg.norm(errors) * np.sqrt(2 / (599 - fit.rank)), 1e-6)


@pytest.mark.parametrize("rows", [30, 700])
@pytest.mark.parametrize("options", [{}, {"alpha": 2.0}, {"intercept": False}, {"cov_type": "HC1"}])
def test_hundreds_of_targets(rows, options, rng):
    X = rng.standard_normal((rows, 3)) + 50
    y = X @ rng.standard_normal((3, 400)) + rng.standard_normal((rows, 400))
    y[4, 399] = nan
    fit = covary.regress(X, y, nan_policy="omit", **options)
    for k in (0, 124, 125, 399):
        alone = covary.regress(np.delete(X, 4, 0), np.delete(y[:, k], 4), **options)
        for field in ("coef", "intercept", "stderr", "r2", "fvalue", "residual_std"):
            np.testing.assert_allclose(getattr(fit, field)[k], getattr(alone, field), rtol=1e-8)
        np.testing.assert_allclose(fit.predict(X)[:, k], alone.predict(X), rtol=1e-9)
    with pytest.raises(ValueError, match="row 4, column 399"):
        covary.regress(X, y)


def test_refinement_mends_a_first_solve_that_has_no_digit():
    """At a condition number of 1e9, a large residual leaves QR alone an error of about 100."""
    for seed in range(20):
        X, y, _, exact = few_rows(1e9, seed)
        assert coefficient_error(covary.regress(X, y).coef, exact) < 1e-9


def penalised_by_qr(X, y, alpha):
    """The coefficients, and the inverse of the penalised co-moments' factor."""
    p = X.shape[1]
    rows = np.r_[centred(np.c_[X, y]), np.sqrt(alpha) * np.eye(p, p + 1)]
    upper = np.linalg.qr(rows, "r")
    return np.linalg.solve(upper[:p, :p], upper[:p, p]), np.linalg.inv(upper[:p, :p])


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("alpha", [1e-9, 3, 1e12])
@pytest.mark.parametrize("dependent", [False, True])
def test_ridge_on_a_hundred_columns(dependent, alpha, dtype, rng):
    X = rng.integers(-99, 99, (300, 110)).astype(dtype)
    if dependent:
        X[:, 7], X[:, 50] = 3, X[:, 0] + X[:, 90]
    y = (X @ rng.standard_normal(110) + rng.standard_normal(300)).astype(dtype)
    fit, (coef, inverse) = covary.regress(X, y, alpha=alpha), penalised_by_qr(X, y, alpha)
    design = centred(X)
    assert fit.rank == 110 - 2 * dependent
    assert_near(design @ fit.coef, design @ coef, 1e-9, abs(design @ coef).max())
    if alpha > 1:
        degrees = 299 - np.sum((design @ inverse) ** 2)
        deviation = np.linalg.norm(centred(y) - design @ coef) / np.sqrt(degrees)
        errors = deviation * np.linalg.norm(design @ inverse @ inverse.T, axis=0)
        assert_near(fit.coef, coef, 1e-9, np.linalg.norm(coef))
        assert_near(fit.residual_std, deviation, 1e-6)
        assert_near(fit.stderr, errors, 1e-6, errors + 1e-9 * errors.max())
        assert_near(
            pickle.loads(pickle.dumps(covary.regress(X, y, alpha=alpha))).stderr, fit.stderr, 0
        )


@pytest.mark.parametrize("rows", [150, 900])
@pytest.mark.parametrize("place", [2, 40, 99])
@pytest.mark.parametrize("gap", [0, 1, 2**12])
@pytest.mark.usefixtures("either_remedy")
def test_one_weak_column_among_a_hundred(gap, place, rows, rng):
    """Whether it comes early or late, and is dependent or only nearly so."""
    half = rng.integers(-(2**30), 2**30, (rows, 100)).astype(float)
    half[:, place] = half[:, 0] + half[:, 1] + gap * rng.integers(-9, 9, rows)
    coef, errors = rng.integers(-9, 10, 100), rng.integers(-(2**20), 2**20, rows)
    coef[place] = coef[0] + coef[1]  # which makes it the shortest solution too
    fit = covary.regress(np.tile(half, (2, 1)), np.r_[half @ coef + errors, half @ coef - errors])
    assert fit.rank == 99 + (gap > 0)
    assert_near(fit.coef, coef, 1e-9, np.linalg.norm(coef))
    assert_near(fit.residual_std**2 * (2 * rows - 1 - fit.rank), 2.0 * errors @ errors, 1e-6)


@pytest.mark.parametrize("condition", [1, 300, 3000, 1e6])
@pytest.mark.parametrize("alpha", [0, 1e-6])
def test_wide_data_are_refined_when_their_products_lose_digits(alpha, condition, rng):
    X = with_spectrum(rng, 70, 200, np.geomspace(1, 1 / condition, 69))
    y = rng.standard_normal(70)
    left, values, right = np.linalg.svd(centred(X), full_matrices=False)
    expected = (centred(y) @ left * values / (values**2 + alpha))[:69] @ right[:69]
    assert_near(covary.regress(X, y, alpha=alpha).coef, expected, 1e-9, np.linalg.norm(expected))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(30, 1), (30, 3), (8000, 3), (300, 100), (4, 9), (20, 600)])
@pytest.mark.parametrize("options", [{}, {"alpha": 1}, {"intercept": False}, {"cov_type": "HC1"}])
def test_extreme_units_raise_no_warning(options, shape, rng):
    X, y = rng.standard_normal(shape) + 3, rng.standard_normal(shape[0])
    for x_unit, y_unit in itertools.product([1e200, 1, 1e-200], repeat=2):
        for total in [X[:, -1], X[:, 0] * 2]:
            fit = covary.regress(np.c_[X[:, :-1], total] * x_unit, y * y_unit, **options)
            assert f"rank = {fit.rank}" in fit.summary()


@pytest.mark.parametrize("rows", ROWS)
def test_columns_at_the_ends_of_the_range(rows, rng):
    X = rng.integers(-9, 9, (rows, 3)).astype(float)
    y = X @ [1, 2, 3] + rng.integers(-3, 3, rows)
    tiny, huge = X * [2.0**-1040, 1, 1], X * [2.0**1020, 1, 1]
    coef = covary.regress(tiny, y * 2.0**-100).coef
    assert_near(coef * [2.0**-940, 2.0**100, 2.0**100], covary.regress(X, y).coef, 1e-9)
    with pytest.raises(ValueError, match="below float64's range"):
        covary.pca(tiny, scale=True)
    for fit in [
        lambda: covary.regress(huge, y),
        lambda: covary.regress(X, huge[:, 0]),
        lambda: covary.Moments().update(huge, y).regress(),
        lambda: covary.gradient_descent(huge, y),
        lambda: covary.pca(huge),
        lambda: covary.pca(huge, solver="svd"),
    ]:
        with pytest.raises(ValueError, match="exceeds float64's range"):
            fit()


@pytest.mark.parametrize("alpha", [0, 2])
def test_gaps_that_leave_fewer_rows_than_columns(alpha, rng):
    X, y = sample(rng, (44, 40)), rng.standard_normal(44)
    X[::5, 3] = nan
    kept, weights = np.arange(44) % 5 > 0, rng.lognormal(0, 2, 44)
    rows = centred(np.c_[X, y][kept], weights[kept, None]) * np.sqrt(weights[kept, None])
    left, values, right = np.linalg.svd(rows[:, :-1], full_matrices=False)
    expected = (rows[:, -1] @ left * values / (values**2 + alpha))[:34] @ right[:34]
    fit = covary.regress(X, y, alpha=alpha, weights=weights, nan_policy="omit")
    assert (fit.n, fit.rank) == (35, 34)
    assert_near(fit.coef, expected, 1e-9, np.linalg.norm(expected))


@pytest.mark.parametrize("alpha", [0, 1e-8, 1])
@pytest.mark.parametrize("size", [1e9, 1e18])
def test_large_twins_share_their_coefficient_among_few_rows(size, alpha, rng):
    twin, other = size * (1 + rng.random((2, 4)) / 100)
    X, y = np.column_stack([np.eye(4)[:, :3], twin, other, 4 * twin]), rng.standard_normal(4)
    fit = covary.regress(X, y, intercept=False, alpha=alpha)
    assert coefficient_error(fit.coef, exact_regression(X, y, intercept=False, alpha=alpha)) < 1e-9


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("rows", [2, 5, 6, 7])
def test_ridge_has_errors_only_with_as_many_rows_as_columns(rows, intercept, rng):
    X, y = rng.standard_normal((rows, 6)), rng.standard_normal(rows)
    options = {"alpha": 10, "intercept": intercept}
    stream = covary.Moments().update(X[:1], y[:1]).update(X[1:], y[1:])
    plain = covary.regress(X, y, **options)
    assert np.isnan([plain.residual_std, *plain.stderr]).tolist() == [rows < 6] * 7
    grouped = covary.groupby(np.zeros(rows, int)).regress(X, y, **options)
    for fit in (stream.regress(**options), grouped):
        assert_near(np.ravel(fit.coef), plain.coef, 1e-9)
        assert_near(np.ravel(fit.stderr), plain.stderr, 1e-9)
        assert_near(np.ravel(fit.residual_std), [plain.residual_std], 1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_wide_float32_has_one_answer_by_every_route(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(1000, 1, (30, 200)).astype(np.float32), rng.standard_normal(30)
    expected = np.linalg.lstsq(centred(X), centred(y), rcond=1e-10)[0]
    fits = covary.regress(X, y), covary.Moments().update(X, y).regress()
    for fit in (*fits, covary.gradient_descent(X, y)):
        assert_near(fit.coef, expected, 1e-7, np.linalg.norm(expected))
