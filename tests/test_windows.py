"""Every row of every kind of window, on either side of each length at which the scans change."""

from types import SimpleNamespace

import numpy as np
import pytest
from reference import DTYPES, LAYOUTS, assert_near, centred, exact_regression, laid_out

import covary

pytestmark = pytest.mark.usefixtures("instruction_set")

# Vectors; several windows to a run, or one; and middles of one or more runs, with rows to spare.
LENGTHS = [1, 2, 3, 8, 9, 42, 43, 64, 65, 127, 128, 129, 256, 257, 383, 1023, 1024, 1025, 3073]
MODES = ["plain", "gaps", "late gap", "long gaps", "weights"]
OFFSET = 2.0**40


def whole_numbers(rng, n, mode):
    """x, y and weights whose running sums are exact."""
    x, y = rng.integers(-500, 500, (2, n)).astype(float)
    weights = rng.integers(4, size=n) if mode == "weights" else None
    if mode == "gaps":
        x[rng.random(n) < 0.3] = y[::1024] = np.nan
    if mode == "late gap":  # the scan starts without counting its rows
        x[n * 2 // 3] = np.nan
    if mode == "long gaps":
        x[:40] = x[n // 4 : n // 4 + 1100] = y[n * 3 // 4 : n * 3 // 4 + 30] = np.nan
    return x, y, weights


def statistics_from(total_of, x, y, weights):
    """Each window's statistics, given what adds up its terms with a power of their fading."""
    w = np.where(np.isnan(x + y), 0, 1 if weights is None else weights)
    x, y = np.where(w > 0, x, 0), np.where(w > 0, y, 0)
    n, total, squared = (total_of(np.where(w > 0, w**k, 0), k) for k in range(3))
    sx, sy = total_of(w * x, 1), total_of(w * y, 1)
    xx, xy, yy = (
        total * total_of(w * a * b, 1) - sums
        for a, b, sums in [(x, x, sx * sx), (x, y, sx * sy), (y, y, sy * sy)]
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        divisor = np.where(n > 1, total * total - squared, np.nan)
        return SimpleNamespace(
            n=n, mean=sx / total, var=xx / divisor, cov=xy / divisor, y_var=yy / divisor
        )


def sums_from(starts):
    def total_of(terms, _):
        running = np.append(0, terms.cumsum())
        return running[1:] - running[starts]

    return total_of


def faded_sums(times, halflife):
    def total_of(terms, power):
        sums, running = [], 0
        for term, fade in zip(terms, 0.5 ** (power * np.diff(times, prepend=0) / halflife)):
            sums.append(running := running * fade + term)
        return np.array(sums)

    return total_of


def starts_of(length, n):
    return np.maximum(np.arange(n) + 1 - length, 0)


def check_every_row(windows, total_of, x, y, weights):
    alone, paired = (statistics_from(total_of, x, other, weights) for other in (x, y))
    assert_near(windows.mean(x, weights=weights), alone.mean, 1e-11, 500)
    x, y = x + OFFSET, y - OFFSET
    assert_near(windows.var(x, weights=weights), alone.var, 1e-10, 500**2)
    assert_near(windows.cov(x, y, weights=weights), paired.cov, 1e-10, 500**2)
    assert_near(windows.fit_line(x, y, weights=weights).n, paired.n, 0)


@pytest.mark.parametrize("mode", MODES)
def test_rolling_windows_of_every_length(mode, rng):
    data = whole_numbers(rng, 9001, mode)
    for length in [*LENGTHS, 9000, 9001, 9002]:
        windows = covary.rolling(length, min_count=1)
        check_every_row(windows, sums_from(starts_of(length, 9001)), *data)


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize(("n", "columns"), [(1025, 1), (3073, 18), (40_001, 3)])
def test_by_default_only_whole_windows_have_answers(n, columns, layout, rng):
    X, Y = rng.integers(-500, 500, (2, n, columns)).astype(float)
    X[rng.random(X.shape) < 5e-4] = X[0, 0] = Y[n // 2] = np.nan
    for length in [*LENGTHS, n - 1, n, n + 1]:
        windows, total_of = covary.rolling(length), sums_from(starts_of(length, n))
        x, y = laid_out(X + OFFSET, layout), laid_out(Y, layout)
        found = np.array([windows.mean(x) - OFFSET, windows.var(x), windows.cov(x, y)])
        for j in {0, columns // 2, columns - 1}:
            alone, paired = (statistics_from(total_of, X[:, j], b[:, j], None) for b in (X, Y))
            whole = np.array([alone.n, alone.n, paired.n]) == length
            expected = np.where(whole, [alone.mean, alone.var, paired.cov], np.nan)
            assert_near(found[0, :, j], expected[0], 1e-15, OFFSET)
            assert_near(found[1:, :, j], expected[1:], 1e-10, 500**2)


@pytest.mark.parametrize("length", [5, 128, 129, 1025])
def test_series_of_every_length(length, rng):
    for n in [*range(1, 12), 127, 128, 129, 1024, 1025, 1026, 2047, 2048, 2049, 2050]:
        windows = covary.rolling(length, min_count=1)
        check_every_row(windows, sums_from(starts_of(length, n)), *whole_numbers(rng, n, "plain"))


@pytest.mark.parametrize("mode", MODES)
def test_spans_of_uneven_times(mode, rng):
    steps = rng.integers(3, size=9001)
    steps[3000:4500], steps[[700, 7000]] = 0, 2000  # a burst, and jumps that empty a window
    times, data = steps.cumsum(), whole_numbers(rng, 9001, mode)
    for span in [1, 20, 110, 1024, 3000]:
        starts = np.searchsorted(times, times - span, "right")
        check_every_row(covary.rolling(span, times=times), sums_from(starts), *data)


@pytest.mark.parametrize("mode", MODES)
def test_expanding_windows(mode, rng):
    check_every_row(
        covary.expanding(), sums_from(np.zeros(40_001, int)), *whole_numbers(rng, 40_001, mode)
    )


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("mode", ["plain", "gaps", "late gap", "weights"])
def test_half_lives_of_every_size(mode, timed, rng):
    data = whole_numbers(rng, 2100, mode)
    times = rng.integers(3, size=2100).cumsum() if timed else np.arange(2100)
    for halflife in [1, 4.5, 4.6, 9, 9.2, 103, 1e18]:
        windows = covary.ewm(halflife, times=times if timed else None)
        check_every_row(windows, faded_sums(times, halflife), *data)


def test_a_tiny_half_life_leaves_the_last_two_rows(rng):
    x = rng.standard_normal(300)
    assert_near(covary.ewm(0.01).mean(x), x, 1e-15)
    assert_near(covary.ewm(0.01).var(x)[1:], np.diff(x) ** 2 / 2, 1e-9)


@pytest.mark.parametrize("unit", [1e-90, 1e100, 1e105, 1e150])
def test_a_tiny_half_life_keeps_the_squares_of_extreme_values(unit, rng):
    x, y = rng.standard_normal((2, 50))
    windows = covary.ewm(0.002, times=np.arange(50))
    assert_near(windows.var(x * unit)[1:], np.diff(x * unit) ** 2 / 2, 1e-9)
    assert_near(windows.fit_line(x * unit, y).slope[1:], np.diff(y) / np.diff(x * unit), 1e-9)


@pytest.mark.parametrize("length", [7, 300, 2500, 50_000])
def test_tasks_join_up_with_the_same_bits(length, rng):
    x, y, _ = data = whole_numbers(rng, 70_001, "late gap")
    windows = covary.rolling(length, min_count=1)
    check_every_row(windows, sums_from(starts_of(length, len(x))), *data)
    results = []
    for count in [1, 2, 5]:
        with covary.threads(count):
            results.append(windows.corr(x / 7, y / 7))
    np.testing.assert_array_equal(results[1:], results[:2])


@pytest.mark.parametrize("span", [7, 300, 5000])
def test_tasks_join_up_in_time(span, rng):
    times = rng.integers(3, size=70_001).cumsum()
    starts = np.searchsorted(times, times - span, "right")
    data = whole_numbers(rng, 70_001, "late gap")
    check_every_row(covary.rolling(span, times=times), sums_from(starts), *data)


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("columns", [2, 7, 16, 17, 35])
def test_columns_that_take_turns_keep_their_own_state(columns, layout, rng):
    X = np.column_stack([whole_numbers(rng, 9001, MODES[j % 4])[0] for j in range(columns)])
    X += np.arange(columns) * OFFSET
    X[5000, -1] = 1e200
    for windows in [covary.ewm(30), *(covary.rolling(n, min_count=1) for n in [5, 100, 1500])]:
        expected = np.column_stack([windows.std(x) for x in X.T])
        assert_near(windows.std(laid_out(X, layout)), expected, 1e-10)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type_in_every_layout(dtype, rng):
    small = rng.integers(2 if np.dtype(dtype).kind == "b" else 100, size=2100)
    x = small.astype(dtype)
    if x.dtype.kind in "iu":
        x = np.iinfo(dtype).max - x
    expected = statistics_from(sums_from(starts_of(30, 2100)), small, small, None).var
    for layout in LAYOUTS:
        assert_near(covary.rolling(30, min_count=1).var(laid_out(x, layout)), expected, 1e-10)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.int16])
@pytest.mark.parametrize("columns", [2, 3, 5, 9])
def test_neighbouring_columns_in_every_layout(columns, dtype, rng):
    for n, length in [(9, 4), (140, 30), (700, 300)]:
        X = rng.integers(100, size=(n, columns))
        total_of = sums_from(starts_of(length, n))
        expected = np.column_stack([statistics_from(total_of, x, x, None).var for x in X.T])
        for layout in LAYOUTS:
            result = covary.rolling(length, min_count=1).var(laid_out(X.astype(dtype), layout))
            assert_near(result, expected, 1e-10)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200, 1e60, 1e14])
@pytest.mark.parametrize("length", [5, 19, 1024, 2049])
def test_a_value_counts_in_exactly_its_own_windows(length, value, rng):
    x = whole_numbers(rng, 7000, "plain")[0]
    clean = np.sqrt(statistics_from(sums_from(starts_of(length, 7000)), x, x, None).var)
    clean[: length - 1] = np.nan
    for row in [0, length - 1, length, 2 * length, 2047, 2048, 6999]:
        spoiled, expected = x.copy(), clean.copy()
        spoiled[row] = value
        inside = slice(max(row, length - 1), row + length)
        expected[inside] = value / np.sqrt(length) if np.isfinite(value) else np.nan
        result = covary.rolling(length).std(spoiled, nan_policy="propagate")
        assert_near(result, expected, 1e-10)


@pytest.mark.parametrize("length", [5, 20, 1100])
def test_an_outlier_before_a_gap_leaves_no_trace_in_a_mean(length, rng):
    """The row before a gap is the origin of the sums that end there."""
    x = whole_numbers(rng, 4 * length, "plain")[0]
    x[2 * length : 2 * length + 2] = np.nan
    expected = statistics_from(sums_from(starts_of(length, len(x))), x, x, None).mean
    x[2 * length - 1], after = 1e60, slice(3 * length - 1, None)
    assert_near(covary.rolling(length, min_count=1).mean(x)[after], expected[after], 1e-11, 500)


@pytest.mark.parametrize("timed", [False, True])
def test_a_mean_forgets_an_outlier_in_its_first_row(timed, rng):
    x, times = rng.standard_normal(1500), np.arange(1500)
    x[0] = 1e60
    expected = statistics_from(faded_sums(times, 1), x, x, None).mean
    result = covary.ewm(1, times=times if timed else None).mean(x)
    assert_near(result, expected, 1e-9, np.abs(expected) + 1)


@pytest.mark.parametrize("gap", [100, 300, 700])
def test_an_outlier_fades_through_a_gap(gap, rng):
    x, times = rng.standard_normal(1500), np.arange(1500)
    x[499], x[500 : 500 + gap] = 1e12, np.nan
    expected = statistics_from(faded_sums(times, 10), x, x, None).mean
    assert_near(covary.ewm(10).mean(x), expected, 1e-11, np.abs(expected) + 1)


def hard_series(kind, rng, n):
    noise, rows = rng.standard_normal(n), np.arange(n)
    if kind == "level shifts":
        return noise + 1e12 * (rows // 1000 % 2), np.ones(n)
    if kind == "trend":
        return noise + 1e6 * rows, np.ones(n)
    if kind == "dying down":
        return noise * 0.9 ** (rows % 2000), np.ones(n)
    light = rows % 5 == 0  # which are the first rows of some segments
    return np.where(light, 1e9, noise), np.where(light, 1e-20, 1)


@pytest.mark.parametrize("kind", ["level shifts", "trend", "dying down", "light outliers"])
def test_an_origin_far_from_the_window_costs_no_digits(kind, rng):
    x, weights = hard_series(kind, rng, 4200)
    rows = np.r_[1:4200:97, 999:1003, 1019:1027, 2047:2051]
    ages = rows - np.arange(4200)[:, None]
    for windows, shares in [
        *((covary.rolling(length, min_count=1), ages < length) for length in [10, 20, 1100]),
        (covary.expanding(), 1),
        (covary.ewm(10), 0.5 ** (np.abs(ages) / 10)),
    ]:
        w = weights[:, None] * shares * (ages >= 0)
        expected = np.average(centred(np.broadcast_to(x[:, None], w.shape), w) ** 2, 0, w)
        result = windows.var(x, ddof=0, weights=weights if kind == "light outliers" else None)
        assert_near(result[rows], expected, 1e-9)


@pytest.mark.parametrize("length", [5, 19, 1025])
def test_a_constant_stretch_has_no_variance_at_all(length, rng):
    x = rng.standard_normal(4000) * 1e3
    x[1001:3500] = 0.1
    x[1500::7] = np.nan
    windows, inside = covary.rolling(length, min_count=2), slice(1000 + length, 3500)
    assert not windows.var(x)[inside].any()
    assert (windows.mean(x)[inside] == 0.1).all()
    assert np.isnan(windows.corr(x, np.arange(4000))[inside]).all()


@pytest.mark.parametrize("noise", [1e-3, 1e-5, 1e-8])
@pytest.mark.parametrize("length", [5, 19, 1025])
def test_near_perfect_lines_keep_their_residuals(length, noise, rng):
    x = rng.standard_normal(2200)
    y = 3 * x + noise * rng.standard_normal(2200)
    mse = covary.rolling(length).fit_line(x, y).mse
    for stop in [length, length + 1, 2049, 2200]:
        rows = slice(stop - length, stop)
        assert_near(mse[stop - 1], exact_regression(x[rows], y[rows]).mse, 1e-6)
