"""Standard errors, tests and intervals, against statsmodels and the textbook formulas."""

import pickle
import weakref
from fractions import Fraction

import numpy as np
import pytest
import statsmodels.api as sm
from numpy import nan
from reference import assert_near, awkward, centred, exact_solve, floats, sample

import covary

pytestmark = pytest.mark.usefixtures("instruction_set")

COV_TYPES = ["classical", "HC0", "HC1", "HC2", "HC3"]


def uneven(rng, rows=30, columns=3):
    """A weak signal, so that p-values are not all 0, under noise that grows with a column."""
    X = sample(rng, (rows, columns)) - 1e6 + 1
    noise = rng.standard_normal(rows) * (1 + abs(X[:, 0]))
    return X, (X.sum(axis=1) + 2) * 3 / rows**0.5 + noise


def statsmodels_fit(X, y, cov_type="classical", weights=1.0):
    name = "nonrobust" if cov_type == "classical" else cov_type
    return sm.WLS(y, X, weights).fit(cov_type=name, use_t=True)


@pytest.mark.parametrize(("rows", "columns"), [(30, 1), (30, 3), (1200, 9)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_agrees_with_statsmodels(cov_type, weighted, intercept, rows, columns, rng):
    X, y = uneven(rng, rows, columns)
    weights = rng.uniform(1, 9, rows) if weighted else None
    design = sm.add_constant(X) if intercept else X
    theirs = statsmodels_fit(design, y, cov_type, weights if weighted else 1.0)
    fit = covary.regress(X, y, intercept=intercept, weights=weights, cov_type=cov_type)
    slopes, bands = slice(int(intercept), None), theirs.get_prediction(design[:5], weights=1.0)
    pairs = [
        (fit.coef, theirs.params[slopes]),
        (fit.stderr, theirs.bse[slopes]),
        (fit.tvalues, theirs.tvalues[slopes]),
        (fit.pvalues, theirs.pvalues[slopes]),
        (fit.conf_int(0.9), theirs.conf_int(0.1)[slopes]),
        (fit.r2, theirs.rsquared),
        (fit.adj_r2, theirs.rsquared_adj),
        (fit.fvalue, theirs.fvalue),
        (fit.f_pvalue, theirs.f_pvalue),
        (fit.residual_std, theirs.scale**0.5),
        (fit.intercept_stderr, theirs.bse[0] if intercept else nan),
        (fit.intercept_pvalue, theirs.pvalues[0] if intercept else nan),
        (fit.predict_interval(X[:5]), bands.conf_int()),
        (fit.predict_interval(X[:5], "prediction", 0.8), bands.conf_int(obs=True, alpha=0.2)),
    ]
    for ours, expected in pairs:
        assert_near(ours, expected, 1e-8)


def test_robust_errors_over_many_blocks_of_rows(rng):
    """Repeating the rows k times divides White's variances by k."""
    X, y = uneven(rng)
    fit = covary.regress(np.tile(X, (4900, 1)), np.tile(y, 4900), cov_type="HC0")
    assert_near(70 * fit.stderr, statsmodels_fit(sm.add_constant(X), y, "HC0").bse[1:], 1e-8)
    bands = fit.predict_interval(np.tile(X, (4900, 1)))
    assert_near(bands[-30:], bands[:30], 1e-12, 1)


@pytest.mark.parametrize("rows", [30, 3500])
@pytest.mark.parametrize(
    "kind", ["offset 1e14", "huge", "tiny", "int64", "float32", "absent rows", "huge weights"]
)
def test_robust_errors_of_hard_data(kind, rows, rng):
    values, weights = awkward(kind, rng, (rows, 4))
    shares = np.ones(rows) if weights is None else weights / weights.max()
    clean = centred(values, shares[:, None])[shares > 0]
    clean /= abs(clean).max()
    theirs = statsmodels_fit(sm.add_constant(clean[:, :3]), clean[:, 3], "HC3", shares[shares > 0])
    fit = covary.regress(values[:, :3], values[:, 3], weights=weights, cov_type="HC3")
    assert_near([*fit.stderr, fit.fvalue], [*theirs.bse[1:], theirs.fvalue], 1e-6)


@pytest.mark.parametrize("rows", [30, 3500])
@pytest.mark.parametrize("noise", [2.0**-20, 2.0**-40])
def test_robust_errors_of_a_near_perfect_fit(noise, rows, rng):
    """Every y here is exact, so the errors are those of the noise alone."""
    X, errors = rng.integers(-9, 9, (rows, 3)), noise * rng.integers(-9, 9, rows)
    fit = covary.regress(X, X @ [1, 2, 3] + errors, cov_type="HC1")
    assert_near(fit.stderr, statsmodels_fit(sm.add_constant(X), errors, "HC1").bse[1:], 1e-6)


@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_several_targets_with_gaps(cov_type, rng):
    X, y = uneven(rng)
    Y = np.column_stack([y, 1e9 * rng.standard_normal(30)])
    X[2, 1] = Y[7, 1] = nan
    kept = ~np.isin(np.arange(30), [2, 7])
    fit = covary.regress(X, Y, cov_type=cov_type, nan_policy="omit")
    for k in range(2):
        design = sm.add_constant(X[kept])
        theirs = statsmodels_fit(design, Y[kept, k], cov_type)
        assert_near(fit.conf_int()[k], theirs.conf_int()[1:], 1e-8)
        assert_near(fit.f_pvalue[k], theirs.f_pvalue, 1e-8)
        bands = theirs.get_prediction(design).conf_int(obs=True)
        assert_near(fit.predict_interval(X[kept], "prediction")[:, k], bands, 1e-8)


@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_dependent_columns_keep_the_inference_that_exists(cov_type, rng):
    x, y = uneven(rng, columns=1)
    X = np.column_stack([x, np.eye(3)[np.arange(30) % 3]])
    theirs = statsmodels_fit(sm.add_constant(X[:, :3]), y, cov_type)
    fit = covary.regress(X, y, cov_type=cov_type)
    assert_near([*fit.stderr, fit.intercept_stderr], [theirs.bse[1], nan, nan, nan, nan], 1e-8)
    assert_near([fit.adj_r2, fit.fvalue], [theirs.rsquared_adj, theirs.fvalue], 1e-8)
    assert_near(fit.predict_interval(X), theirs.get_prediction().conf_int(), 1e-8)
    assert np.isnan(fit.predict_interval([[1, 0, 0, 0]])).all()  # in none of the categories


def test_ridge_errors_follow_from_its_smoother(rng):
    X, y = uneven(rng)
    design = centred(X)
    estimator = np.linalg.solve(design.T @ design + 7 * np.eye(3), design.T)
    residuals = centred(y) - design @ estimator @ y
    deviation = np.sqrt(residuals @ residuals / (30 - 1 - np.trace(estimator @ design)))
    fit = covary.regress(X, y, alpha=7)
    assert_near(fit.residual_std, deviation, 1e-10)
    assert_near(fit.stderr, deviation * np.linalg.norm(estimator, axis=1), 1e-10)
    robust = covary.regress(X, y, alpha=7, cov_type="HC0")
    assert_near(robust.stderr, np.linalg.norm(estimator * residuals, axis=1), 1e-10)


@pytest.mark.parametrize("shape", [(1, 3), (3, 3), (4, 3), (30, 500)])
@pytest.mark.parametrize("cov_type", ["classical", "HC0", "HC3"])
def test_without_spare_rows_there_is_no_inference(cov_type, shape, rng):
    X, y = uneven(rng, *shape)
    fit = covary.regress(X, y, cov_type=cov_type)
    for value in [fit.residual_std, fit.stderr, fit.pvalues, fit.fvalue, fit.predict_interval(X)]:
        assert np.isnan(value).all()


def test_the_summary_shows_the_numbers_of_the_fit(rng):
    fit = covary.regress(*uneven(rng), cov_type="HC2")
    rows = {line.split()[0]: line.split()[1:] for line in fit.summary().splitlines()}
    expected = np.column_stack([fit.coef, fit.stderr, fit.tvalues, fit.pvalues, fit.conf_int()])
    assert_near(np.array([rows[f"x{j}"] for j in range(3)], float), expected, 1e-5)
    assert_near(float(rows["intercept"][0]), fit.intercept, 1e-5)
    assert "HC2" in fit.summary()


def test_column_names_stay_text_in_a_notebook(rng):
    pandas = pytest.importorskip("pandas")
    X, y = uneven(rng, columns=2)
    X, y = pandas.DataFrame(X, columns=["<b>age</b>", "R&D"]), pandas.Series(y, name="<i>pay")
    for result in [covary.regress(X, y), covary.pca(X)]:
        page = result.summary()._repr_html_()
        assert "&lt;b&gt;age" in page and "R&amp;D" in page
        assert "<b>" not in page and "<i>" not in page
        assert "<b>age</b>" in result.summary()


RESULTS = {
    "slope": lambda X, y: covary.fit_line(X, y),
    "pvalue": lambda X, y: covary.fit_line(X, y, method="orthogonal"),
    "stderr": lambda X, y: covary.regress(X, y, weights=abs(y), cov_type="HC3"),
    "coef": lambda X, y: covary.gradient_descent(X, y, history=True),
    "components": lambda X, y: covary.pca(X),
}


@pytest.mark.parametrize("field", RESULTS)
def test_results_stand_alone(field, rng):
    """They are read-only, survive pickling, and neither keep nor look back at the data."""
    X, y = uneven(rng)
    expected, result = getattr(RESULTS[field](X, y), field), RESULTS[field](X, y)
    X[:] = y[:] = 0
    watched = [weakref.ref(X), weakref.ref(y)]
    del X, y
    assert [reference() for reference in watched] == [None, None]
    for held in [result, pickle.loads(pickle.dumps(result))]:
        assert_near(getattr(held, field), expected, 1e-12)
        assert repr(held).startswith(type(held).__name__)
        with pytest.raises(AttributeError):
            setattr(held, field, 0)
        with pytest.raises(ValueError, match="read-only"):
            getattr(held, field)[0] = 0


@pytest.mark.parametrize("units", [[1e-20, 1e20, 1], [1e-12, 1e-6, 1]])
def test_ridge_errors_of_a_column_that_the_penalty_dwarfs(units, rng):
    X, y = rng.standard_normal((20, 3)) * units, rng.standard_normal(20)
    fit = covary.regress(X, y, alpha=1)
    # That coefficient is the column times the residuals of the fit on the others.
    others = X[:, 1:] - X[:, 1:].mean(axis=0)
    basis = np.linalg.qr(np.vstack([others, np.eye(2)]))[0][:20]
    column = X[:, 0] - X[:, 0].mean()
    influence = column - basis @ (basis.T @ column)
    np.testing.assert_allclose(fit.coef[0], influence @ y, rtol=1e-9)
    np.testing.assert_allclose(fit.stderr[0], np.linalg.norm(influence) * fit.residual_std, 1e-9)


def test_one_row_of_huge_weight_among_large_integers(rng):
    for _ in range(20):
        x, y = rng.integers(1000, size=5), rng.standard_normal(5)
        fit = covary.regress(2**60 + x, y, weights=[1, 1, 1, 1, 1e90])
        dx, dy = x - x[4], y - y[4]
        np.testing.assert_allclose(fit.coef, dx @ dy / (dx @ dx), rtol=1e-9)


def test_a_robust_f_test_with_no_variance_to_test_against_is_nan(rng):
    X = np.c_[rng.standard_normal((30, 3)), np.arange(30) == 3, np.arange(30) == 4]
    assert np.isnan(covary.regress(X, rng.standard_normal(30), cov_type="HC0").fvalue)


def test_ridge_errors_of_a_small_column_that_follows_a_large_one(rng):
    X, y = rng.standard_normal((50, 2)), rng.standard_normal(50)
    X[:, 0] = 1e-3 * (X[:, 1] + 1e-6 * X[:, 0])
    X[:, 1] *= 1e6
    fit = covary.regress(X, y, alpha=1, intercept=False)
    design = np.vectorize(Fraction)(X)
    responses = floats(exact_solve(design.T @ design + np.eye(2, dtype=int), design.T))
    assert_near(fit.stderr, fit.residual_std * np.linalg.norm(responses, axis=1), 1e-6)
