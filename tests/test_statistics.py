"""Means, variances, covariances, correlations and centring, against exact arithmetic."""

from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from numpy import inf, nan
from reference import KINDS, Exact, assert_near, awkward, centred, laid_out, sample, slow_series

import covary

pytestmark = pytest.mark.usefixtures("instruction_set")

ROWS = [12, 9000]  # within one block, and long enough to be cut into parts that merge


@cache
def hard(kind, rows):
    X, weights = awkward(kind, np.random.default_rng(rows), (rows, 3))
    return X, weights, Exact(X, weights=weights)


def assert_covariances(actual, exact, ddof=1):
    with np.errstate(over="ignore"):
        scale = np.outer(exact.std(ddof), exact.std(ddof))
    assert_near(actual, exact.cov(ddof), 1e-12, scale)


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("kind", KINDS)
class TestHardData:
    def test_columns(self, kind, rows):
        X, weights, exact = hard(kind, rows)
        for given, columns in [(X, slice(None)), (X[:, 0].copy(), 0)]:
            size = np.hypot(exact.mean(), exact.std(0))[columns]
            assert_near(covary.mean(given, weights=weights), exact.mean()[columns], 1e-14, size)
            for ddof in [0, 1]:
                options = {"weights": weights, "ddof": ddof}
                assert_near(covary.var(given, **options), exact.var(ddof)[columns], 1e-12)
                assert_near(covary.std(given, **options), exact.std(ddof)[columns], 1e-12)

    def test_matrices(self, kind, rows):
        X, weights, exact = hard(kind, rows)
        for nan_policy in ["propagate", "omit", "raise", "pairwise"]:
            options = {"weights": weights, "nan_policy": nan_policy}
            assert_covariances(covary.cov(X, **options), exact)
            assert_near(covary.corr(X, **options), exact.corr(), 1e-12, 1)

    def test_pairs(self, kind, rows):
        X, weights, exact = hard(kind, rows)
        x, y = X[:, :, None], X[:, None]
        assert_covariances(covary.cov(x, y, ddof=0, weights=weights), exact, 0)
        assert_near(covary.corr(x, y, weights=weights), exact.corr(), 1e-12, 1)

    def test_centring(self, kind, rows):
        X, weights, exact = hard(kind, rows)
        shares = np.ones(rows) if weights is None else weights / weights.max()
        expected, present = centred(X, shares[:, None]), shares > 0
        tolerance = 1e-6 if kind.startswith("float") else 1e-12
        for scale, unit in [(False, 1), (True, exact.std())]:
            result = covary.center(X, scale=scale, weights=weights)
            size = (abs(expected) + exact.std()) / unit
            assert_near(result[present], (expected / unit)[present], tolerance, size[present])


@pytest.mark.parametrize("period", [2, 17, 600_000])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rounding_does_not_build_up_over_many_tasks(dtype, period):
    """Two values repeated have rounding errors that all lean one way."""
    n, (low, high) = 600_000, np.array([1000.1, 1000.7], dtype).tolist()
    X = np.full((n, 2), low, dtype)
    X[::period] = high
    highs = len(X[::period])
    expected = float((Fraction(high) - Fraction(low)) ** 2 * highs * (n - highs) / n / (n - 1))
    assert_near(covary.var(X), [expected] * 2, 1e-12)
    assert_near(covary.var(X, weights=np.full(n, 0.1)), [expected] * 2, 1e-12)
    assert_near(covary.cov(X), [[expected] * 2] * 2, 1e-12)


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("value", [0.0, 0.1, 1e15 / 7, 1e200 / 3, 1e-200 / 3, 2**62 + 1])
def test_a_constant_column(value, rows, rng):
    X = np.column_stack([np.full(rows, value), np.arange(rows)])
    for weights in [None, rng.uniform(1, 9, rows)]:
        assert covary.mean(X, weights=weights)[0] == float(value)
        assert covary.var(X, weights=weights)[0] == 0
        assert np.isnan(covary.corr(*X.T, weights=weights))
        assert not covary.center(X, scale=True, weights=weights)[:, 0].any()
        for nan_policy in ["propagate", "pairwise"]:
            options = {"weights": weights, "nan_policy": nan_policy}
            assert not covary.cov(X, **options)[0].any()
            assert_near(covary.corr(X, **options), [[nan, nan], [nan, 1]], 0)


@pytest.mark.parametrize("rows", ROWS)
def test_correlations_of_exact_multiples_stay_within_one(rows, rng):
    X = rng.standard_normal((rows, 1)) * rng.uniform(-9, 9, 30)
    for r in [covary.corr(X), covary.corr(X, X[:, 0]), covary.corr(X, nan_policy="pairwise")]:
        assert np.all((abs(r) <= 1) & (abs(r) > 1 - 1e-12))
    assert np.all(covary.corr(X).diagonal() == 1)


def test_the_ends_of_the_float_range():
    assert_near(covary.mean([1.7e308, 1.7e308, -1.7e308]), 1.7e308 / 3, 1e-15)
    assert_near(covary.std([1.7e308, 0, -1.7e308]), 1.7e308, 1e-15)
    assert covary.std([0, 5e-324, 1e-323]) == 5e-324
    assert_near(covary.cov([0, 1e200, 2e200], [0, 1e-200, 2e-200]), 1, 1e-15)


def test_parts_of_a_series_may_differ_in_scale(rng):
    x = rng.standard_normal(12_000) * np.repeat([1e-200, 0, 1, 1e200], 3000)
    for part in [x, x[::-1], x[:6000], x[:9000]]:
        assert_near(covary.std(part), Exact(part).std()[0], 1e-12)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint64])
def test_integers_that_span_their_type(dtype):
    limits = np.iinfo(dtype)
    X = np.array([[limits.min, limits.max], [limits.max, limits.max - 1], [1, limits.max]], dtype)
    assert_near(covary.var(X), Exact(X).var(), 1e-12)
    assert_covariances(covary.cov(X), Exact(X))


@pytest.mark.parametrize("origin", [2**62, 2**63 - 1])
def test_large_python_integers(origin):
    assert_near(covary.var([origin, origin + 2, origin + 4]), 4, 1e-12)
    assert_near(covary.var([origin, None, origin + 2], nan_policy="omit"), 2, 1e-12)


def test_extended_precision_is_not_rounded_away():
    origin = 1 / np.finfo(np.longdouble).eps / 4
    assert_near(covary.var(origin + np.arange(3, dtype=np.longdouble)), 1, 1e-12)


def test_too_few_rows_give_nan():
    assert covary.mean([4]) == 4
    assert covary.var([4], ddof=0) == 0
    undefined = [
        covary.var([4]),
        covary.std([1, 2], ddof=2),
        covary.corr([1], [2]),
        covary.cov([[1, 2]]),
        covary.cov([[1, 2], [nan, 3]], nan_policy="omit"),
        covary.mean([nan, nan], nan_policy="omit"),
        covary.mean([1, 2], weights=[0, 0]),
        covary.var([1, 2], weights=[0, 3]),
    ]
    assert [np.isnan(value).all() for value in undefined] == [True] * len(undefined)


@pytest.mark.parametrize("ddof", [0, 1, 2])
def test_weights_are_those_of_numpy(ddof, rng):
    X, weights = rng.standard_normal((50, 3)), rng.uniform(0, 2, 50)
    expected = np.cov(X.T, aweights=weights, ddof=ddof)
    assert_near(covary.cov(X, weights=weights, ddof=ddof), expected, 1e-12, 1)
    assert_near(covary.var(X, weights=weights, ddof=ddof), expected.diagonal(), 1e-12)


class TestGaps:
    @pytest.mark.parametrize("rows", ROWS)
    @pytest.mark.parametrize("kind", ["offset 1e14", "huge", "drift", "int64", "weights"])
    def test_each_policy_keeps_its_own_rows(self, kind, rows):
        X, weights, _ = hard(kind, rows)
        weights = np.ones(rows) if weights is None else weights
        gaps = np.arange(rows)[:, None] % [4, 5, rows] == 1
        masked = np.ma.masked_array(X, gaps)

        def exact(*columns):
            return Exact(X[:, columns], weights=weights * ~gaps[:, columns].any(axis=1))

        options = {"weights": weights, "nan_policy": "omit"}
        assert_near(covary.std(masked, **options), [exact(j).std()[0] for j in range(3)], 1e-12)
        assert_covariances(covary.cov(masked, **options), exact(0, 1, 2))
        pairs = np.array([exact(0, j).corr()[0, 1] for j in range(3)])
        assert_near(covary.corr(masked[:, 0], masked, **options), pairs, 1e-12, 1)
        assert_near(covary.corr(masked, weights=weights, nan_policy="pairwise")[0], pairs, 1e-12, 1)
        assert np.isnan(covary.var(masked)).all()
        assert np.array_equal(np.isnan(covary.center(masked, **options)), gaps)

    @pytest.mark.parametrize("rows", ROWS)
    @pytest.mark.parametrize("rubbish", [7.3, 1e200])
    @pytest.mark.parametrize("nan_policy", ["omit", "pairwise"])
    def test_an_omitted_row_leaves_no_trace(self, nan_policy, rubbish, rows, rng):
        for _ in range(5):
            X, weights = rng.standard_normal((rows, 3)) * [1, 0, 1], rng.uniform(1, 2, rows)
            X[rows // 2] = nan, rubbish, rubbish
            options = {"weights": weights, "nan_policy": nan_policy}
            expected = [1, nan, slow_series(X[:, 0], X[:, 2], weights).corr]
            assert_near(covary.corr(X, **options)[0], expected, 1e-12, 1)
            assert_near(covary.corr(X[:, 0], X, **options), expected, 1e-12, 1)
            assert covary.cov(X, **options)[0, 1] == 0

    def test_pairs_that_share_only_rows_far_from_their_means(self, rng):
        X = rng.standard_normal((400, 4))
        X[:200, 0] += 1e12
        X[200:, 1] = X[:200, 2] = X[:, 3] = nan
        pairs = slow_series(X[:, :, None], X[:, None])
        assert np.isnan(pairs.corr[1, 2])
        assert_near(covary.corr(X, nan_policy="pairwise"), pairs.corr, 1e-12, 1)
        assert_near(covary.cov(X, nan_policy="pairwise"), pairs.cov, 1e-11)

    @pytest.mark.parametrize("rows", ROWS)
    @pytest.mark.parametrize("nan_policy", ["propagate", "omit", "raise"])
    def test_an_infinity_is_not_missing(self, nan_policy, rows):
        X, _, exact = hard("plain", rows)
        X = X.copy()
        X[3, 0] = -inf
        assert covary.mean(X, nan_policy=nan_policy)[0] == -inf
        assert_near(covary.var(X, nan_policy=nan_policy), [nan, *exact.var()[1:]], 1e-12)
        assert np.isnan(covary.corr(X[:, 0], X[:, 1], nan_policy=nan_policy))
        for policy in [nan_policy, "pairwise"]:
            matrix = covary.cov(X, nan_policy=policy)
            assert not np.isfinite(matrix[0]).any()
            assert_near(matrix[1:, 1:], exact.cov()[1:, 1:], 1e-12)


class TestAxes:
    @pytest.mark.parametrize("layout", ["C", "F", "strided", "reversed"])
    @pytest.mark.parametrize("shape", [(5, 11), (4, 9, 10), (3, 4, 5, 6), (300, 3, 7), (7, 1, 3)])
    def test_every_axis(self, shape, layout, rng):
        x, y = laid_out(sample(rng, shape), layout), sample(rng, shape)
        for axis in range(-len(shape), len(shape)):
            along = rng.uniform(1, 2, shape[axis]).reshape(-1, *[1] * (len(shape) - 1))
            each = rng.uniform(1, 2, shape)
            choices = [(None, None), (along.ravel(), along), (each, np.moveaxis(each, axis, 0))]
            for weights, rows_first in choices:
                slow = slow_series(np.moveaxis(x, axis, 0), np.moveaxis(y, axis, 0), rows_first)
                if shape[axis] > 1:
                    assert_near(covary.var(x, axis=axis, weights=weights), slow.var, 1e-12)
                    assert_near(covary.corr(x, y, axis=axis, weights=weights), slow.corr, 1e-12, 1)
                assert_near(covary.mean(x, axis=axis, weights=weights), slow.mean, 1e-14)

    @pytest.mark.parametrize(
        ("x_shape", "y_shape", "axis", "x_as"),
        [
            ((6,), (6, 4, 5), 0, (6, 1, 1)),
            ((6,), (4, 6, 5), 1, (1, 6, 1)),
            ((6,), (6, 6), -1, (1, 6)),
            ((6, 4, 1), (6, 1, 5), 0, (6, 4, 1)),
            ((5, 6), (4, 1, 6), -1, (1, 5, 6)),
        ],
    )
    def test_broadcasting(self, x_shape, y_shape, axis, x_as, rng):
        x, y = sample(rng, x_shape), sample(rng, y_shape)
        expected = slow_series(np.moveaxis(x.reshape(x_as), axis, 0), np.moveaxis(y, axis, 0)).cov
        assert_near(covary.cov(x, y, axis=axis), expected, 1e-12, 1)
        assert_near(covary.cov(y, x, axis=axis), expected, 1e-12, 1)

    @pytest.mark.parametrize("shape", [(30,), (1, 30), (7, 9), (3, 5, 4), (9000, 2)])
    @pytest.mark.parametrize("dtype", [np.float64, np.int64])
    def test_no_axis_flattens(self, dtype, shape, rng):
        x, y = sample(rng, shape, dtype), np.asfortranarray(sample(rng, shape))
        y.flat[::4] = nan
        weights = rng.uniform(0, 2, shape)
        slow = slow_series(x.ravel(), y.ravel(), weights.ravel())
        assert_near(covary.var(x, axis=None), slow_series(x.ravel(), 0).var, 1e-12)
        r = covary.corr(x, y, axis=None, weights=weights, nan_policy="omit")
        assert_near(r, slow.corr, 1e-12, 1)
        assert np.isnan(covary.mean(y, axis=None))

    def test_a_matrix_of_rows(self, rng):
        X = rng.standard_normal((3, 20))
        assert_near(covary.cov(X, axis=1), np.cov(X), 1e-12, 1)
        assert_near(covary.corr(X, axis=-1), np.corrcoef(X), 1e-12, 1)


@pytest.mark.parametrize(
    ("given", "large_output"),
    [("f8", "f8"), ("f4", "f4"), ("f2", "f4"), (">f4", "f4"), ("i2", "f8"), ("?", "f8")],
)
def test_types_of_results(given, large_output):
    X = np.array([[0, 1], [1, 1], [1, 0]], given)
    assert type(covary.var(X[:, 0])) is float
    assert covary.mean(X).dtype == covary.cov(X).dtype == np.float64
    assert covary.center(X).dtype == large_output


@pytest.mark.parametrize("order", ["C", "F"])
def test_centring_in_place(order, rng):
    X = sample(rng, (70_000, 5)).copy(order)
    expected = centred(X)
    assert covary.center(X, scale=True, ddof=0, out=X) is X
    assert_near(X, expected / expected.std(axis=0), 1e-12, 1)
