"""Identities that hold for any data, on examples that Hypothesis draws the same way every run."""

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from reference import (
    DTYPES,
    LAYOUTS,
    Exact,
    assert_near,
    centred,
    coefficient_error,
    exact_regression,
    laid_out,
)

import covary

pytestmark = pytest.mark.usefixtures("instruction_set")

seeded = settings(
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)

shapes = st.tuples(st.integers(2, 24), st.integers(2, 5))
# Small whole numbers tie, repeat and depend on one another far more often than floats do.
tables = arrays(np.float64, shapes, elements=st.integers(-9, 9))


def weights_for(table):
    return arrays(np.float64, len(table), elements=st.sampled_from([1, 0, 0.25, 3])).filter(
        lambda weights: np.count_nonzero(weights) > 1
    )


@st.composite
def any_values(draw):
    dtype = draw(st.sampled_from(DTYPES))
    finite = {"allow_nan": False, "allow_infinity": False} if dtype.kind == "f" else None
    return laid_out(draw(arrays(dtype, shapes, elements=finite)), draw(st.sampled_from(LAYOUTS)))


@seeded
@given(any_values(), st.data())
def test_moments_of_any_finite_values_are_exact(X, data):
    weights = data.draw(st.none() | weights_for(X))
    exact = Exact(X, weights=weights)
    smallest_normal = np.finfo(float).tiny
    assert_near(covary.std(X, weights=weights), exact.std(), 1e-12, exact.std() + smallest_normal)
    assert_near(covary.corr(X, weights=weights), exact.corr(), 1e-12, 1)
    assert_near(covary.corr(X[:, 0], X, weights=weights), exact.corr()[0], 1e-12, 1)


@seeded
@given(tables, st.integers(-(2**52), 2**52), st.integers(-600, 600), st.randoms())
def test_origin_unit_and_order_do_not_matter(X, origin, power, random):
    moved = np.ldexp(X + origin, power)[random.sample(range(len(X)), len(X))]
    assert_near(covary.std(moved), np.ldexp(covary.std(X), power), 1e-12)
    assert_near(covary.corr(moved), covary.corr(X), 1e-12, 1)
    assert_near(covary.fit_line(*moved.T[:2]).slope, covary.fit_line(*X.T[:2]).slope, 1e-11, 1)
    ours, theirs = (covary.pca(values).explained_variance_ratio for values in [moved, X])
    assert_near(ours, theirs, 1e-9, 1)


@seeded
@given(tables, st.data())
def test_dropping_masking_and_weighing_nothing_are_the_same(X, data):
    kept = data.draw(weights_for(X)) > 0
    masked = np.ma.masked_array(X, ~kept[:, None] & (np.arange(X.shape[1]) == 0))
    for answer in [
        covary.cov,
        lambda X, **options: covary.fit_line(X[:, 0], X[:, 1], **options).slope,
        lambda X, **options: covary.regress(X[:, 1:], X[:, 0], **options).coef,
        lambda X, **options: covary.pca(X, **options).explained_variance,
    ]:
        expected = answer(X[kept])
        assert_near(answer(masked, nan_policy="omit"), expected, 1e-9, 1 + abs(expected))
        assert_near(answer(X, weights=kept), expected, 1e-9, 1 + abs(expected))


@seeded
@given(tables, st.data())
def test_whole_weights_repeat_rows(X, data):
    counts = (4 * data.draw(weights_for(X))).astype(int)
    repeated = np.repeat(X, counts, axis=0)
    assert_near(covary.cov(X, weights=counts, ddof=0), covary.cov(repeated, ddof=0), 1e-12, 81)
    fit = covary.regress(X[:, 1:], X[:, 0], weights=counts, alpha=2)
    assert_near(fit.coef, covary.regress(repeated[:, 1:], repeated[:, 0], alpha=2).coef, 1e-9, 1)


@seeded
@given(tables, st.booleans(), st.data())
def test_regression_of_any_rank_is_exact(table, intercept, data):
    X, y = table[:, 1:], table[:, 0]
    options = {"weights": data.draw(st.none() | weights_for(table)), "intercept": intercept}
    fit, exact = covary.regress(X, y, **options), exact_regression(X, y, **options)
    assert fit.rank == exact.rank
    assert_near([*fit.coef, fit.intercept], [*exact.coef, exact.intercept], 1e-9, 1)
    assert_near(
        [*fit.stderr, fit.intercept_stderr], [*exact.stderr, exact.intercept_stderr], 1e-9, 1
    )


@seeded
@given(tables)
def test_descent_ends_at_the_least_squares_fit(table):
    X, y = table[:, 1:], table[:, 0]
    exact = exact_regression(X, y)
    assume(exact.coef.any())
    descent = covary.gradient_descent(X, y)
    assert descent.converged
    assert coefficient_error(descent.coef, exact) < 1e-6


@seeded
@given(tables)
def test_components_rotate_the_data_to_uncorrelated_scores(X):
    result = covary.pca(X)
    scores = result.transform(X)
    assert_near(covary.cov(scores), np.diag(result.explained_variance), 1e-12, 81)
    assert_near(result.loadings.T @ result.loadings, Exact(X).cov(), 1e-12, 81)
    assert_near(result.inverse_transform(scores), X, 1e-12, 9)
    assert result.rank == np.linalg.matrix_rank(centred(X), 1e-9)
