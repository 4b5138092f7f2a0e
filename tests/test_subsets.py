"""Every group and window against the plain call on its rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import assert_near

import covary

pytestmark = pytest.mark.usefixtures("instruction_set")

LINE_FIELDS = ("slope", "intercept", "r", "mse", "slope_stderr", "intercept_stderr")


def awkward(rng, n, *, offset=0.0, gaps=False, outlier=None, scale=1.0):
    x = rng.standard_normal(n)
    y = 2 * x + rng.standard_normal(n)
    x, y = (x + offset) * scale, (y - offset) * scale
    for values in (x, y):
        if outlier is not None:
            values[rng.integers(n, size=2)] = outlier
        if gaps:
            values[rng.random(n) < 0.15] = np.nan
    return x, y


def assert_close(got, expected, scale=0.0):
    if not np.isfinite(expected):
        assert not np.isfinite(got)
    elif np.isfinite(scale):
        assert abs(got - expected) <= 1e-9 * max(abs(expected), scale)


def check_against_plain_calls(subsets, members, x, y, weights=None, nan_policy="omit"):
    """`members` maps a position in the result to its rows and what their weights are faded by."""
    options = {"weights": weights, "nan_policy": nan_policy}
    single = {name: getattr(subsets, name)(x, **options) for name in ("mean", "var", "std")}
    paired = {name: getattr(subsets, name)(x, y, **options) for name in ("cov", "corr")}
    lines = {m: subsets.fit_line(x, y, method=m, **options) for m in ("ols", "orthogonal")}
    for at, (rows, fading) in members.items():
        own = {**options, "weights": fading if weights is None else weights[rows] * fading}
        a, b = x[rows], y[rows]
        x_std, y_std = covary.std(a, **own), covary.std(b, **own)
        for name, values in single.items():
            scale = x_std if name == "mean" and np.isfinite(x_std) else 0
            assert_close(values[at], getattr(covary, name)(a, **own), scale)
        assert_close(paired["cov"][at], covary.cov(a, b, **own), x_std * y_std)
        assert_close(paired["corr"][at], covary.corr(a, b, **own), 1)
        line = covary.fit_line(a, b, **own)
        assert lines["ols"].n[at] == lines["orthogonal"].n[at] == line.n
        steep = y_std / x_std if x_std else np.nan
        lever = y_std + abs(covary.mean(a, **own)) * steep
        for name, scale in zip(LINE_FIELDS, (steep, lever, 1, y_std * y_std, steep, lever)):
            assert_close(getattr(lines["ols"], name)[at], getattr(line, name), scale)
        if abs(line.r) > 0.01:
            expected = covary.fit_line(a, b, method="orthogonal", **own).slope
            assert_close(lines["orthogonal"].slope[at], expected, steep)


def window_members(rng, starts, fading=lambda rows: np.ones(len(rows)), count=25):
    n = len(starts)
    chosen = {*range(min(n, 4)), n - 1, *rng.integers(n, size=count).tolist()}
    return {i: (rows := np.arange(starts[i], i + 1), fading(rows)) for i in chosen}


def make_subsets(kind, rng, n, size, count=25):
    times = np.cumsum(rng.choice([0, 1, 2, 40 * size], n, p=[0.2, 0.5, 0.299, 0.001]))
    if kind == "groups":
        keys = rng.integers(n // size + 1, size=n)
        groups = covary.groupby(keys)
        members = [np.flatnonzero(keys == key) for key in groups.keys[:count]]
        return groups, {at: (rows, np.ones(len(rows))) for at, rows in enumerate(members)}
    if kind == "rows":
        starts = np.maximum(np.arange(n) + 1 - size, 0)
        return covary.rolling(size, min_count=1), window_members(rng, starts, count=count)
    if kind == "span":
        starts = np.searchsorted(times, times - size, side="right")
        return covary.rolling(size, times=times), window_members(rng, starts, count=count)
    starts = np.zeros(n, int)
    if kind == "expanding":
        return covary.expanding(), window_members(rng, starts, count=count)
    halflife = max(size, n / 100)  # no weight fades to nothing
    if kind == "ewm":
        subsets, ages = covary.ewm(halflife), np.arange(n)
    else:
        ages = np.cumsum(rng.integers(3, size=n))
        subsets = covary.ewm(halflife, times=ages)
    return subsets, window_members(
        rng, starts, lambda rows: 0.5 ** ((ages[rows[-1]] - ages[rows]) / halflife), count
    )


KINDS = ["groups", "rows", "span", "expanding", "ewm", "ewm by time"]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 2**32),
    n=st.sampled_from([1, 2, 9, 63, 65, 300, 2100, 5000]),
    size=st.sampled_from([1, 2, 3, 7, 64, 255, 256, 257, 321, 1000]),
    offset=st.sampled_from([0, 1.7e9]),
    scale=st.sampled_from([1, 1, 1e-200, 1e180]),
    outlier=st.sampled_from([None, 1e12, 1e200, np.inf]),
    gaps=st.booleans(),
    weighted=st.booleans(),
    nan_policy=st.sampled_from(["omit", "omit", "propagate"]),
)
def test_equal_the_plain_call(kind, seed, n, size, weighted, nan_policy, **faults):
    rng = np.random.default_rng(seed)
    x, y = awkward(rng, n, **faults)
    weights = rng.choice([0, 0.5, 1, 30], n) if weighted else None
    subsets, members = make_subsets(kind, rng, n, size, n if n < 70 else 25)
    check_against_plain_calls(subsets, members, x, y, weights, nan_policy)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [5, 700, 90_000])
def test_long_series_are_cut_into_tasks(kind, size, rng):
    n = 300_001
    x, y = awkward(rng, n, offset=1.7e9, gaps=True)
    subsets, members = make_subsets(kind, rng, n, size, 3)
    check_against_plain_calls(subsets, members, x, y)


@pytest.mark.parametrize("size", [1, 3, 100, 257, 600])
def test_every_row_has_its_own_window(size, rng):
    n = 3000
    times = np.cumsum(rng.choice([0, 1, 3, 500], n, p=[0.3, 0.5, 0.198, 0.002]))
    rows = np.arange(n)
    for windows, starts in [
        (covary.rolling(size, min_count=1), np.maximum(rows + 1 - size, 0)),
        (covary.rolling(size, times=times), np.searchsorted(times, times - size, side="right")),
    ]:
        np.testing.assert_allclose(windows.mean(rows), (starts + rows) / 2, rtol=1e-13)


@pytest.mark.parametrize("kind", KINDS)
def test_integers_past_2_53(kind, rng):
    x = 1_700_000_000_000_000_000 + rng.integers(1000, size=500)
    subsets, members = make_subsets(kind, rng, 500, 6)
    check_against_plain_calls(subsets, members, x, 3 * x + rng.integers(50, size=500))


@pytest.mark.parametrize("kind", KINDS)
def test_many_columns_are_separate_series(kind, rng):
    market, returns = rng.standard_normal(700), rng.standard_normal((700, 3, 4))
    returns[rng.random(returns.shape) < 0.1] = np.nan
    subsets, _ = make_subsets(kind, rng, 700, 300)
    for cube in (returns, np.asfortranarray(returns)):
        slopes = subsets.fit_line(market, cube).slope
        for i, j in np.ndindex(3, 4):
            expected = subsets.fit_line(market, returns[:, i, j]).slope
            np.testing.assert_array_equal(slopes[:, i, j], expected)


@pytest.mark.parametrize("kind", ["groups", "rows"])
@pytest.mark.parametrize("nan_policy", ["omit", "pairwise"])
def test_matrices(kind, nan_policy, rng):
    X = rng.standard_normal((200, 3))
    X[rng.random(X.shape) < 0.1] = np.nan
    subsets, members = make_subsets(kind, rng, 200, 30)
    for name in ("cov", "corr"):
        matrices = getattr(subsets, name)(X, nan_policy=nan_policy)
        np.testing.assert_array_equal(matrices, matrices.transpose(0, 2, 1))
        if name == "corr":
            assert set(np.nan_to_num(matrices.diagonal(0, 1, 2), nan=1).flat) == {1}
        for at, (rows, _) in members.items():
            expected = getattr(covary, name)(X[rows], nan_policy=nan_policy)
            np.testing.assert_allclose(matrices[at], expected, atol=1e-12)


REGRESSION_FIELDS = (
    "coef intercept stderr intercept_stderr residual_std r2 adj_r2 fvalue f_pvalue pvalues "
    "tvalues intercept_pvalue n rank"
)


def check_regressions(subsets, members, X, y, weights=None, rtol=1e-8, **options):
    fits = subsets.regress(X, y, weights=weights, **options)
    for at, (rows, fading) in members.items():
        own = fading if weights is None else weights[rows] * fading
        n = np.count_nonzero(~np.isnan(np.c_[X, y][rows]).any(axis=1) & (own > 0))
        if n <= X.shape[1] + 2:
            assert np.all(fits.n[at] == n)
            continue
        fit = covary.regress(X[rows], y[rows], weights=own, nan_policy="omit", **options)
        for name in REGRESSION_FIELDS.split():
            got = getattr(fits, name)[at]
            np.testing.assert_allclose(got, getattr(fit, name), rtol=rtol, err_msg=name)
        np.testing.assert_allclose(fits.conf_int(0.9)[at], fit.conf_int(0.9), rtol=100 * rtol)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [12, 400])
@pytest.mark.parametrize(
    "options", [{}, {"intercept": False}, {"alpha": 3.0}, {"alpha": 3.0, "intercept": False}]
)
def test_regressions(kind, size, options, rng):
    X = rng.standard_normal((1500, 3)) * [1, 1e3, 1e-2] + [5, 0, 0.01]
    y = X @ [1, 1e-3, 50] + rng.standard_normal(1500)
    X[rng.random(X.shape) < 0.03] = np.nan
    subsets, members = make_subsets(kind, rng, 1500, size, 6)
    check_regressions(subsets, members, X, y, rng.choice([0, 0.5, 1, 3], 1500), **options)


@pytest.mark.parametrize("kind", ["groups", "rows"])
@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1), (0, 1e200), (0, 1e-200)])
def test_regressions_in_any_units_on_two_targets(kind, offset, scale, rng):
    X = rng.standard_normal((600, 2))
    y = X @ [[1, 2], [3, -1]] + rng.standard_normal((600, 2))
    y[rng.random(y.shape) < 0.05] = np.nan
    check_regressions(*make_subsets(kind, rng, 600, 40, 6), (X + offset) * scale, y * scale)


def test_hard_and_large_groups_are_refitted_from_their_rows(rng):
    keys = np.repeat(np.arange(5), [50, 50, 50, 50, 20_000])
    X = rng.standard_normal((len(keys), 3))
    X[keys == 0, 2] = X[keys == 0, 0] + 1e-8 * X[keys == 0, 2]
    X[keys == 1, 2] = X[keys == 1, :2].sum(axis=1)
    X[keys == 2, 1] = 4
    y = X.sum(axis=1) + rng.standard_normal(len(keys))
    members = {k: (rows := np.flatnonzero(keys == k), np.ones(len(rows))) for k in range(5)}
    check_regressions(covary.groupby(keys), members, X, y)


def test_undefined_fits_are_nan_and_stop_nothing(rng):
    X, y = rng.standard_normal((60, 2)), rng.standard_normal(60)
    X[5, 0], X[20:30], X[40:50, 1] = np.inf, np.nan, 2 * X[40:50, 0]
    grouped = covary.groupby(np.arange(60) // 10).regress(X, y)
    assert np.isnan(grouped.coef).any(axis=1).tolist() == [True, False, True, False, False, False]
    assert grouped.rank.tolist() == [0, 2, 0, 2, 1, 2]
    rolled = covary.rolling(10).regress(X, y)
    assert np.isnan(rolled.coef[[14, 29, 49]]).all()
    np.testing.assert_allclose(rolled.coef[[19, 39, 59]], grouped.coef[[1, 3, 5]], rtol=1e-12)


@pytest.mark.parametrize("outlier", [1e200, np.inf])
def test_a_faded_outlier_leaves_no_trace(outlier, rng):
    x = rng.standard_normal(4000)
    spoiled = np.where(np.arange(4000) == 3, outlier, x)
    ewm = covary.ewm(1)
    np.testing.assert_allclose(ewm.var(spoiled)[2500:], ewm.var(x)[2500:], rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_same_bits_on_any_number_of_threads(kind, rng):
    x, y = awkward(rng, 400_000, gaps=True)
    subsets, _ = make_subsets(kind, rng, 400_000, 500, 0)
    results = []
    for count in (1, 2, 5):
        with covary.threads(count):
            results.append(subsets.fit_line(x, y).slope.tobytes())
    assert len(set(results)) == 1


def test_an_extreme_value_spoils_no_regression(rng):
    X, y = rng.standard_normal((90, 2)), rng.standard_normal(90)
    X[45, 0] = 1e200
    fits = covary.rolling(20).regress(X, y)
    for at in (30, 45, 60, 65, 89):
        rows = slice(at - 19, at + 1)
        np.testing.assert_allclose(fits.coef[at], covary.regress(X[rows], y[rows]).coef, rtol=1e-9)


@pytest.mark.parametrize("windows", [covary.rolling(20), covary.ewm(20)])
def test_a_later_extreme_changes_no_regression(windows, rng):
    X, y = rng.standard_normal((90, 2)), rng.standard_normal(90)
    y[30], X[80, 0] = 1e200, 1e250
    before = windows.regress(X[:80], y[:80]).coef[19:]
    assert np.isfinite(before).all()
    np.testing.assert_array_equal(windows.regress(X, y).coef[19:80], before)


@pytest.mark.parametrize("spoiler", [np.nan, np.inf])
def test_a_long_gap_in_time_clears_ewm(spoiler, rng):
    x, times = rng.standard_normal(900), np.arange(900) + 10**6 * (np.arange(900) >= 20)
    x[5] = spoiler
    means = covary.ewm(3, times=times).mean(x, nan_policy="propagate")
    np.testing.assert_allclose(means[20:], covary.ewm(3).mean(x[20:]), atol=1e-12)


def test_a_sparse_near_perfect_fit_keeps_its_residual(rng):
    x = np.where(np.arange(2000) % 64 < 2, rng.standard_normal(2000), np.nan)
    y = 3 * x + 1e-9 * rng.standard_normal(2000)
    expected = covary.fit_line(x, y, nan_policy="omit").mse
    np.testing.assert_allclose(covary.expanding().fit_line(x, y).mse[-1], expected, rtol=1e-5)


def test_a_heavy_row_spoils_no_other_group():
    variances = covary.groupby([0, 1, 1, 1]).var([0, 1, 2, 6], weights=[1e200, 1, 1, 1])
    np.testing.assert_allclose(variances[1], 7)


@pytest.mark.parametrize("kind", ["groups", "rows"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_ridge_has_the_rank_of_the_data(kind, dtype, rng):
    a, b = 100 + 10 * rng.standard_normal((2, 300))
    a, b = a.astype(dtype), b.astype(dtype)
    X = np.c_[a, b, a + b, np.eye(3, dtype=dtype)[rng.integers(3, size=300)]]
    y = rng.standard_normal(300)
    subsets, members = make_subsets(kind, rng, 300, 30)
    ranks = subsets.regress(X, y, alpha=1).rank
    for at, (rows, _) in members.items():
        assert ranks[at] == covary.regress(X[rows], y[rows]).rank


@pytest.mark.parametrize("shape", [(30, 40, 7), (150, 20_000)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_groups_of_many_short_series(shape, order, rng):
    t, weights = rng.standard_normal(shape[0]), rng.choice([0, 1, 2.5], shape[0])
    cube = np.asarray(1e9 + rng.standard_normal(shape), order=order)
    cube[rng.random(shape) < 0.1] = np.nan
    keys = rng.choice([np.nan, 0, 0, 0, 1], shape[0])
    groups = covary.groupby(keys)
    lines, variances = groups.fit_line(t, cube, weights=weights), groups.var(cube)
    for key in (0, 1):
        own = keys == key
        line = covary.fit_line(t[own], cube[own], weights=weights[own], nan_policy="omit")
        np.testing.assert_allclose(lines.slope[key], line.slope, atol=1e-12)
        np.testing.assert_allclose(variances[key], covary.var(cube[own], nan_policy="omit"))


def test_tiny_predictors_are_not_taken_for_constants(rng):
    X, y = rng.standard_normal((30, 2)), rng.standard_normal(30)
    weights = np.append(np.ones(29), 1e90)
    fits = covary.groupby(weights).regress(X * [1, 1e-118], y, weights=weights)
    expected = covary.regress(X[:29], y[:29]).coef / [1, 1e-118]
    np.testing.assert_allclose(fits.coef[0], expected, rtol=1e-9)
    ridge = covary.rolling(30).regress(X * [1e-170, 1], y, alpha=1).coef[-1, 1]
    assert np.isnan(ridge) or np.isclose(ridge, covary.regress(X[:, 1], y, alpha=1).coef[0])


def by_key(keys, count=6):
    chosen = np.unique(keys[keys == keys])[:count]
    return {
        at: (rows := np.flatnonzero(keys == k), np.ones(len(rows))) for at, k in enumerate(chosen)
    }


@pytest.mark.parametrize("columns", [2, 3, 8, 9, 70])
@pytest.mark.parametrize(("n", "count"), [(50, 4), (9000, 3), (9000, 2000)])
@pytest.mark.parametrize("kind", ["C", "F", "integers", "tiny", "huge"])
def test_groups_of_several_columns(columns, n, count, kind, rng):
    keys = np.where(rng.random(n) < 0.05, np.nan, rng.integers(count, size=n))
    X, Y = rng.integers(1000, size=(2, n, columns))
    if kind == "integers":
        X, Y = X + 2**62, Y - 2**60
    else:
        scale = {"tiny": 1e-200, "huge": 1e180}.get(kind, 1.0)
        X, Y = (np.asarray(v * scale, order="F" if kind == "F" else "C") for v in (X, Y))
        X[rng.random(X.shape) < 0.1], X[: n // 3, 0] = np.nan, 0
    groups = covary.groupby(keys)
    for weights in (None, rng.choice([0, 0.5, 3], (n, columns))):
        for policy in ("omit", "propagate"):
            options = {"weights": weights, "nan_policy": policy}
            deviations, slopes = groups.std(X, **options), groups.fit_line(X, Y, **options).slope
            for at, (rows, _) in by_key(keys, 3).items():
                options["weights"] = None if weights is None else weights[rows]
                np.testing.assert_allclose(deviations[at], covary.std(X[rows], **options), 1e-10)
                expected = covary.fit_line(X[rows], Y[rows], **options).slope
                np.testing.assert_allclose(slopes[at], expected, 1e-9, 1e-10)


@pytest.mark.parametrize("columns", [1, 8])
def test_squares_that_underflow_are_not_taken_for_zeros(columns):
    x = np.outer([0, 1e-200, -1e-200, 0, 0, 0], np.ones(columns))
    np.testing.assert_allclose(covary.groupby([0, 0, 0, 1, 1, 1]).std(x).T, [[1e-200, 0]] * columns)


@pytest.mark.parametrize("columns", [5, 40])
def test_perfect_lines_in_many_columns_keep_their_residuals(columns, rng):
    x, keys = rng.standard_normal(300), rng.integers(3, size=300)
    Y = np.outer(x, np.arange(1, columns + 1)) + 1e-9 * rng.standard_normal((300, columns))
    lines = covary.groupby(keys).fit_line(x, Y)
    for at, (rows, _) in by_key(keys).items():
        np.testing.assert_allclose(lines.mse[at], covary.fit_line(x[rows], Y[rows]).mse, 1e-5)


@pytest.mark.parametrize("p", [1, 2, 5, 6, 7, 15, 23, 24])
@pytest.mark.parametrize("count", [2, 19])
def test_group_regressions_of_any_width(p, count, rng):
    X = rng.standard_normal((6000, p)) + 50
    y = X @ rng.standard_normal(p) + rng.standard_normal(6000)
    X[rng.random(X.shape) < 0.01] = np.nan
    keys = np.where(rng.random(6000) < 0.05, np.nan, rng.integers(count, size=6000))
    for weights in (None, rng.choice([0, 0.5, 3], 6000)):
        check_regressions(covary.groupby(keys), by_key(keys, 2), X, y, weights)


@pytest.mark.parametrize("size", [6, 300, 40_000])
@pytest.mark.parametrize("fault", ["collinear", "perfect", "outlier first"])
def test_group_regressions_keep_their_digits_as_products_lose_them(size, fault, rng):
    keys = np.tile(np.arange(12), size)
    closeness = 10.0 ** (-keys / 2)
    X, noise = rng.standard_normal((len(keys), 3)).round(1), rng.standard_normal(len(keys))
    if fault == "collinear":
        X[:, 2] = X[:, 0] + closeness * X[:, 2]
    elif fault == "outlier first":
        X[:12] /= closeness[:12, None]
    y = X @ [1, 2, 3] + noise * (closeness if fault == "perfect" else 1)
    fits = covary.groupby(keys).regress(X, y)
    for key in range(12):
        fit, spread = covary.regress(X[key::12], y[key::12]), X[key::12].std(axis=0)
        error = np.linalg.norm((fits.coef[key] - fit.coef) * spread)
        assert error <= 1e-9 * np.linalg.norm(fit.coef * spread)
        np.testing.assert_allclose(fits.residual_std[key], fit.residual_std, 1e-8)


def test_groups_have_the_same_bits_on_any_number_of_threads(rng):
    X, keys = rng.standard_normal((200_000, 5)), rng.integers(-3, 900, size=200_000) * 2
    results = set()
    for count in (1, 2, 5):
        with covary.threads(count):
            groups = covary.groupby(keys)
            answers = groups.keys, groups.var(X), groups.regress(X[:, 1:], X[:, 0]).coef
        results.add(b"".join(answer.tobytes() for answer in answers))
    assert len(results) == 1


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("span", [1, 5, 3000, 300_000])
@pytest.mark.parametrize("place", ["zero", "least", "greatest", "across 2**31"])
def test_integer_keys_anywhere_in_their_range(dtype, span, place, rng):
    limits = np.iinfo(dtype)
    starts = {"zero": 0, "least": limits.min, "greatest": limits.max - span}
    steps = rng.integers(span, size=200_000)
    steps[-1] = span  # a key that only the last task sees
    keys = (steps + starts.get(place, 2**31 - 2)).astype(dtype)
    groups, (distinct, codes) = covary.groupby(keys), np.unique(keys, return_inverse=True)
    np.testing.assert_array_equal(groups.keys, distinct, strict=True)
    np.testing.assert_array_equal(groups.mean(codes), np.arange(len(distinct)))


def dependent_columns(kind, n, rng):
    a, b, c = rng.standard_normal((3, n))
    dummies, more = np.eye(3)[rng.integers(3, size=(2, n))]
    return {
        "dummies": np.c_[dummies, a],
        "two sets of dummies": np.c_[a, dummies, more],
        "rare dummies": np.c_[np.eye(4)[rng.choice(4, n, p=[0.6, 0.34, 0.03, 0.03])], a],
        "sum": np.c_[a, b, a + b, c],
        "sum at an offset": np.c_[a + 1e4, b, (a + 1e4) + b + 7, c],
        "copies": np.c_[a, 3 * a, b, -a, np.full(n, 2.0)],
        "far units": np.c_[a * 1e9, a, b * 1e-9],
        "integers": np.c_[a * 99, b * 99].astype(int) @ [[1, 0, 2], [0, 1, -1]],
        "float32": np.float32(np.c_[a, b, c])
        @ np.float32([[1, 0, 1, 0], [0, 1, 1, 0], [0, 0, 0, 1]]),
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        "dummies",
        "two sets of dummies",
        "rare dummies",
        "sum",
        "sum at an offset",
        "copies",
        "far units",
        "integers",
        "float32",
    ],
)
@pytest.mark.parametrize("intercept", [True, False])
def test_groups_with_dependent_columns(kind, intercept, rng):
    X, keys = dependent_columns(kind, 900, rng), rng.integers(20, size=900)
    y = X[:, 0] / X[:, 0].std() + rng.standard_normal(900)
    rtol = 1e-4 if kind == "float32" else 1e-8
    for weights in (None, rng.choice([0, 0.5, 3], 900)):
        groups, members = covary.groupby(keys), by_key(keys, 20)
        check_regressions(groups, members, X, y, weights, rtol, intercept=intercept)


@pytest.mark.parametrize("kind", ["dummies", "sum", "copies", "integers"])
def test_clearly_dependent_groups_need_no_call_each(kind, monkeypatch, rng):
    monkeypatch.delattr(covary._groups, "_fit_alone")
    X = dependent_columns(kind, 900, rng)
    fits = covary.groupby(rng.integers(20, size=900)).regress(X, rng.standard_normal(900))
    assert set(fits.rank) == {np.linalg.matrix_rank(X - X.mean(axis=0))}


def test_nearly_dependent_groups_have_the_rank_of_the_plain_call(rng):
    keys = np.tile(np.arange(60), 30)
    X, y = rng.standard_normal((len(keys), 3)), rng.standard_normal(len(keys))
    X[:, 2] = X[:, 0] + X[:, 1] + 10 ** (-10 - keys / 10) * X[:, 2]
    ranks = [covary.regress(X[key::60], y[key::60]).rank for key in range(60)]
    assert covary.groupby(keys).regress(X, y).rank.tolist() == ranks
    assert set(ranks) == {2, 3}


@pytest.mark.parametrize("count", [3, 700, 50_000])
@pytest.mark.parametrize("kind", ["far apart", "text"])
def test_hashed_keys(count, kind, rng):
    keys = rng.integers(count, size=150_000) * 10**12
    keys = keys.astype("S20") if kind == "text" else keys
    groups, (distinct, codes) = covary.groupby(keys), np.unique(keys, return_inverse=True)
    np.testing.assert_array_equal(groups.keys, distinct)
    np.testing.assert_array_equal(groups.mean(codes), np.arange(len(distinct)))


@pytest.mark.parametrize("columns", [1, 9, 30])
def test_no_key_at_all_gives_no_answers(columns, rng):
    groups, X = covary.groupby(np.full(5000, np.nan)), rng.standard_normal((5000, columns))
    assert groups.var(X).shape == groups.fit_line(X[:, 0], X).slope.shape == (0, columns)
    assert groups.regress(X, X[:, 0]).coef.shape == (0, columns)


@pytest.mark.parametrize("columns", [1, 8])
def test_a_group_that_starts_with_an_infinity_has_that_mean(columns):
    x = np.outer([-np.inf, 1, 1, np.inf, 2, 4], np.ones(columns))
    means = covary.groupby([0, 0, 1, 1, 2, 2]).mean(x)
    np.testing.assert_array_equal(means.T, [[-np.inf, np.inf, 3]] * columns)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-200, 1), (1, 1e-200)])
def test_a_tiny_column_whose_mean_in_each_window_is_zero(x_unit, y_unit):
    x, y = np.tile([1.0, -1, 2, -2], 3), np.tile([2.0, -2, 1, -1], 3)
    fits = covary.rolling(4).regress(x * x_unit, y * y_unit)
    assert_near(fits.coef[3:, 0], np.full(9, 0.8 * y_unit / x_unit), 1e-12)
    assert_near(fits.residual_std[3:], np.full(9, 1.8**0.5 * y_unit), 1e-12)


def test_a_tiny_penalty_still_holds_back_a_tinier_column(rng):
    x, z = rng.standard_normal((2, 40))
    X, y = np.c_[x * 1e-200, z], 3 * x + z
    fits = covary.expanding().regress(X, y, alpha=1e-300)
    assert_near(fits.coef[-1, 1], covary.fit_line(z, y).slope, 1e-9)
