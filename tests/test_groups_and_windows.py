"""Keys, times and labels, against pandas, and the groups that have to be redone."""

import datetime
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from reference import Exact, assert_near, exact_regression

import covary

WORDS = ["pear", None, "fig", "pear", "kumquat or two", "fig", None, "pear"]
NUMBERS = [30, None, -5, 30, 2**60 + 1, -5, None, 30]
DAYS = [None if word is None else datetime.date(2020, 1, len(word)) for word in WORDS]
VALUES = np.array([1.0, 100, 2, 3, 5, 8, 100, 14])


@pytest.mark.parametrize("keys", [WORDS, NUMBERS, DAYS])
@pytest.mark.parametrize(
    "hold",
    [
        list,
        lambda keys: np.array(keys, object),
        lambda keys: pd.Series(pd.array(keys)),
        lambda keys: pd.Series(keys, dtype=object).astype("category"),
        lambda keys: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(keys))),
        pl.Series,
        pa.array,
        lambda keys: pa.chunked_array([keys[:3], keys[3:]]),
        lambda keys: pa.array(keys).dictionary_encode(),
    ],
)
def test_keys_as_people_hold_them(keys, hold):
    groups = covary.groupby(hold(keys))
    distinct = sorted(set(keys) - {None})
    assert groups.keys.tolist() == distinct
    expected = [VALUES[[key == wanted for key in keys]].mean() for wanted in distinct]
    np.testing.assert_allclose(groups.mean(VALUES), expected)


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "i2", ">i4", "u4", "i8", "u8", "f4", "f8", "U3", "S9", "M8[s]"]
)
@pytest.mark.parametrize("spread", [1, 10**7])
def test_keys_of_every_array_type(dtype, spread, rng):
    keys = (rng.integers(-3000, 3000, 20_000) * spread).astype(dtype)[::2]
    x = rng.standard_normal(len(keys))
    distinct, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
    groups = covary.groupby(keys)
    np.testing.assert_array_equal(groups.keys, distinct)
    np.testing.assert_allclose(groups.mean(x), np.bincount(codes, x) / counts, atol=1e-13)


def test_missing_keys_and_signed_zeros():
    groups = covary.groupby([0.0, np.nan, -0.0, 2.5])
    assert groups.mean([1, 9, 3, 5]).tolist() == [2, 5]
    assert covary.groupby(np.ma.masked_equal([1, 9, 1], 9)).keys.tolist() == [1]
    assert covary.groupby(["a", np.nan, "a"]).keys.tolist() == ["a"]
    assert covary.groupby([np.nan, np.nan]).fit_line([1, 2], [3, 4]).slope.shape == (0,)


def test_lists_keep_their_keys_exact():
    for keys in ([2**60 + 1, np.nan, 2**60], [b"b", np.nan, b"a"]):
        groups = covary.groupby(keys)
        assert groups.keys.tolist() == [keys[2], keys[0]]
        assert groups.mean([1, 2, 4]).tolist() == [4, 1]
    assert covary.groupby([2**63 + 1, -1, 2**63]).mean([1, 2, 4]).tolist() == [2, 4, 1]


@pytest.mark.parametrize(
    "keys",
    [
        pl.Series([2**100 + 1, None, 2**100], dtype=pl.Int128),
        pd.arrays.ArrowExtensionArray(pa.array([2.0, np.nan, 1.0])),
        np.array([2, np.nan, 1], np.float16),
        np.array([1 + np.finfo(np.longdouble).eps, np.nan, 1], np.longdouble),
        pd.MultiIndex.from_tuples([("b", 1), ("a", None), ("a", 1)]),
        pd.DataFrame([[1, 2], [1, None], [1, 1]], columns=["a", "a"]),
        {"a": [1, 1, 1], "b": ["y", None, "x"]},
    ],
)
def test_rarer_keys(keys):
    assert covary.groupby(keys).mean([1, 2, 4]).to_frame()["mean"].tolist() == [4, 1]


@pytest.mark.parametrize("hold", [pd.Series, pl.Series, pa.array])
def test_keys_keep_their_time_zone(hold):
    days = pd.DatetimeIndex(["2024-03-02", None, "2024-03-01"], tz="Europe/Oslo")
    means = covary.groupby(hold(days)).mean([1, 2, 4]).to_frame()["mean"]
    assert means.to_dict() == {days[2]: 4, days[0]: 1}
    assert means.index.day.tolist() == [1, 2]


def test_text_keys_may_all_be_missing():
    for keys in (pl.Series([None], dtype=pl.String), pa.array([None], pa.string())):
        assert covary.groupby(keys).mean([1]).shape == (0,)


def test_ordered_categories_keep_their_order():
    sizes = ["small", "large", "small"]
    ordered = pd.Categorical(sizes, ["small", "medium", "large"], ordered=True)
    enum = pl.Series(sizes, dtype=pl.Enum(["small", "medium", "large"]))
    for keys in (ordered, enum, pa.array(ordered)):
        assert covary.groupby(keys).keys.tolist() == ["small", "large"]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("tiny", ["x", "balanced x", "y"])
def test_a_column_without_squares_is_not_taken_for_zeros(tiny, intercept, instruction_set, rng):
    X, y = rng.standard_normal((30, 2)), rng.standard_normal(30)
    if tiny == "y":
        y *= 1e-200
    else:
        X[:, 0] = 1e-200 * (X[:, 0] if tiny == "x" else np.tile([1, -1], 15))
    fits = covary.groupby(np.zeros(30)).regress(X, y, intercept=intercept)
    exact = exact_regression(X, y, intercept=intercept)
    assert_near(fits.coef[0], exact.coef, 1e-9)
    assert_near(fits.residual_std[0], exact.residual_std, 1e-9)


def test_a_constant_column_leaves_a_group_a_row_to_spare(instruction_set, rng):
    X = np.column_stack([np.ones(400), rng.standard_normal((400, 2))])
    y = X @ [1, 2, 3] + 1e-4 * rng.standard_normal(400)
    fits = covary.groupby(np.arange(400) // 4).regress(X, y)
    exact = [exact_regression(X[i : i + 4], y[i : i + 4]) for i in range(0, 400, 4)]
    assert_near(fits.residual_std, [fit.residual_std for fit in exact], 1e-6)


def test_one_large_group_of_repeated_values_among_many(instruction_set, rng):
    """Its terms all round alike, about a first row that is far from the rest."""
    keys = np.maximum(np.arange(600_000) - 550_000, 0)
    x = rng.choice([9.99, 19.99], len(keys))
    x[0] = 155.01
    values, counts = np.unique(x[keys == 0], return_counts=True)
    expected = Exact(values, weights=counts).var(ddof=0)[0]
    groups, other = covary.groupby(keys), rng.standard_normal(len(keys))
    assert_near(groups.var(x, ddof=0)[0], expected, 1e-9)
    line = groups.fit_line(other, x)
    assert_near(line.mse[0] / (1 - line.r[0] ** 2), expected, 1e-9)


def test_windows_are_redone_while_the_interpreter_shuts_down():
    script = """
import os, numpy as np, covary

class Late:
    def __del__(self, var=covary.rolling(50).var, x=np.tile([1e200, 1], 200_000), write=os.write):
        write(1, b"%d " % len(var(x)))

Late()  # while NumPy can still import what it needs
late = Late()
"""
    environment = os.environ | {"COVARY_NUM_THREADS": "2"}
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, env=environment, timeout=60) == b"400000 400000 "


@pytest.fixture
def flights(rng):
    table = pd.DataFrame(
        {
            "route": rng.choice(["b", "a", "c", None], 400),
            "day": rng.integers(3, size=400),
            "x": rng.standard_normal(400),
            "y": rng.standard_normal(400),
        },
        index=pd.Timestamp("2024-03-30", tz="Europe/Oslo")
        + pd.to_timedelta(np.sort(rng.integers(900, size=400)), "h"),
    )
    return table.assign(x=table.x.where(rng.random(400) > 0.1))


def test_several_key_columns_give_pandas_labels(flights):
    expected = flights.groupby(["route", "day"])[["x", "y"]].var()
    for keys in (flights[["route", "day"]], [flights.route, flights.day]):
        groups = covary.groupby(keys)
        assert groups.keys.tolist() == expected.index.tolist()
        pd.testing.assert_frame_equal(groups.var(flights[["x", "y"]]), expected)
        pd.testing.assert_series_equal(groups.var(flights.x), expected.x)
        assert groups.fit_line(flights.x, flights.y).to_frame().index.equals(expected.index)
    from_polars = covary.groupby(pl.from_pandas(flights[["route", "day"]]))
    np.testing.assert_allclose(from_polars.var(flights.x.to_numpy()), expected.x)


@pytest.mark.parametrize("name", ["mean", "var", "std"])
def test_windows_agree_with_pandas(name, flights):
    columns = flights[["x", "y"]]
    for ours, theirs in [
        (covary.rolling(7), columns.rolling(7)),
        (covary.rolling(300, min_count=3), columns.rolling(300, min_periods=3)),
        (covary.rolling("2D", times=flights.index), columns.rolling("2D")),
        (covary.rolling(pd.Timedelta("90min"), times=flights.index), columns.rolling("90min")),
        (covary.expanding(min_count=4), columns.expanding(4)),
        (covary.ewm(3.5), columns.ewm(halflife=3.5)),
    ]:
        pd.testing.assert_frame_equal(getattr(ours, name)(columns), getattr(theirs, name)())


def test_pairs_and_timed_weights_agree_with_pandas(flights):
    x, y = flights.x, flights.y
    np.testing.assert_allclose(covary.rolling(9).corr(x, y), x.rolling(9).corr(y))
    np.testing.assert_allclose(covary.ewm(4).cov(x, y), x.ewm(halflife=4).cov(y))
    timed = covary.ewm(datetime.timedelta(days=1), times=flights.index)
    np.testing.assert_allclose(timed.mean(x), x.ewm(halflife="1D", times=flights.index).mean())


@pytest.mark.parametrize("unit", ["D", "s", "ns"])
def test_a_span_is_open_on_the_left_in_any_unit(unit):
    times = np.array(["2024-01-01", "2024-01-02", "2024-01-03", "2024-01-03"], f"M8[{unit}]")
    for held in (times, pl.Series(times.astype("M8[us]")), times.astype("M8[D]").tolist()):
        assert covary.rolling("2D", times=held).mean([1, 3, 5, 10]).tolist() == [1, 2, 4, 6]
        assert covary.rolling("25h", times=held).mean([1, 3, 5, 10]).tolist() == [1, 2, 4, 6]


@pytest.mark.parametrize(
    ("span", "times"),
    [
        ("2ns", list(pd.to_datetime([1, 2, 3, 5]))),
        ("1.5D", pd.PeriodIndex([f"2024-01-0{day}" for day in (1, 2, 3, 5)], freq="D")),
        ("2D", [datetime.timedelta(days) for days in (1, 2, 3, 5)]),
        ("120000D", np.array(["1700", "1900", "2100"], "M8[ns]")),
        (2**63, np.array([0, 2**62, 2**63], np.uint64)),
    ],
)
def test_times_of_any_kind_and_reach(span, times):
    means = covary.rolling(span, times=times).mean([1, 2, 4, 8][: len(times)])
    assert means.tolist() == [1, 1.5, 3, 8][: len(times)]


def test_gaps_and_spans_past_int64():
    times = np.array(["1700", "2200"], "M8[ns]")
    assert covary.ewm("1D", times=times).mean([1, 3]).tolist() == [1, 3]
    assert covary.rolling(datetime.timedelta.max, times=times).mean([1, 3]).tolist() == [1, 2]


@pytest.mark.parametrize("timed", [False, True])
def test_ewm_keeps_its_answer_through_a_long_gap(timed, rng):
    x, y = rng.standard_normal((2, 5000))
    y[100:4000] = np.nan
    ewm = covary.ewm(1, times=np.arange(5000) if timed else None)
    np.testing.assert_allclose(ewm.mean(y), pd.Series(y).ewm(halflife=1).mean(), atol=1e-12)
    fits = ewm.regress(x, y)
    for values in (ewm.var(y), ewm.fit_line(x, y).slope, fits.coef[:, 0], fits.stderr[:, 0]):
        np.testing.assert_allclose(values[100:4000], values[99], rtol=1e-9, equal_nan=False)
    np.testing.assert_allclose(fits.residual_std[299], fits.residual_std[99] / 2**100, rtol=1e-9)
    np.testing.assert_allclose(ewm.var(y)[4001:], covary.ewm(1).var(y[4000:])[1:], rtol=1e-9)


def test_frames_of_results(flights):
    windows = covary.rolling(20, min_count=10)
    lines = windows.fit_line(flights.y, flights[["x", "y"]])
    table = lines.to_frame()
    assert table.index.equals(flights.index)
    np.testing.assert_array_equal(table["slope", "x"], lines.slope[:, 0])
    fits = windows.regress(flights[["x", "day"]], flights.y)
    np.testing.assert_array_equal(fits.to_frame()["coef", "day"], fits.coef[:, 1])
    np.testing.assert_array_equal(fits.to_frame()["r2"], fits.r2)
    matrices = covary.groupby(flights.day).corr(flights[["x", "y"]])
    np.testing.assert_array_equal(matrices.to_frame()["x", "y"], matrices[:, 0, 1])


def test_results_pickle_with_their_labels():
    groups = pickle.loads(pickle.dumps(covary.groupby(list("abab"))))
    x, y = [0, 0, 1, 1], [0, 5, 1, 8]
    for result in (groups.mean(x), groups.fit_line(x, y), groups.regress(x, y)):
        pd.testing.assert_frame_equal(
            pickle.loads(pickle.dumps(result)).to_frame(), result.to_frame()
        )
    assert type(groups.mean(x) * 2) is type(groups.mean(x)[::-1]) is np.ndarray


def test_a_trend_per_pixel_of_an_xarray_cube(rng):
    trends = rng.standard_normal((4, 5))
    years = np.arange(2000, 2030)
    cube = xr.DataArray(trends * years[:, None, None], {"year": years}, ("year", "lat", "lon"))
    cube[3, 1, 2] = np.nan
    slopes = xr.apply_ufunc(
        lambda t, values: covary.fit_line(t, values, axis=-1, nan_policy="omit").slope,
        cube.year,
        cube,
        input_core_dims=[["year"], ["year"]],
    )
    assert slopes.dims == ("lat", "lon")
    np.testing.assert_allclose(slopes, trends, rtol=1e-10)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: covary.rolling(2, times=[1, 3, 2]), ValueError, "sorted.*row 2"),
        (lambda: covary.ewm(2, times=[1, np.nan]), ValueError, "missing.*row 1"),
        (lambda: covary.rolling("2D"), TypeError, "needs times"),
        (lambda: covary.rolling("2D", times=[1, 2]), TypeError, "duration"),
        (lambda: covary.rolling(2, times=np.arange(2).astype("M8[D]")), TypeError, "duration"),
        (lambda: covary.rolling("1M", times=np.arange(2).astype("M8[D]")), ValueError, "timedelta"),
        (lambda: covary.rolling(0), ValueError, "window.*positive"),
        (lambda: covary.rolling(2, min_count=3), ValueError, "exceeds"),
        (lambda: covary.ewm(-1), ValueError, "halflife"),
        (lambda: covary.rolling(2, times=[1, 2]).mean([1, 2, 3]), ValueError, "2 rows.*3"),
        (lambda: covary.rolling(2).var([1, np.nan], nan_policy="raise"), ValueError, "row 1"),
        (lambda: covary.groupby([1, 2]).mean([1, 2, 3]), ValueError, "2 rows.*3"),
        (lambda: covary.groupby([[1, 2], [1]]), ValueError, "2 and 1 rows"),
        (lambda: covary.groupby([]), ValueError, "keys"),
        (lambda: covary.groupby(pa.array([], pa.string())), ValueError, "keys is empty"),
        (lambda: covary.groupby("shop"), TypeError, "columns themselves"),
        (lambda: covary.groupby(pl.col("shop")), TypeError, "columns themselves"),
        (lambda: covary.groupby(pl.LazyFrame({"a": [1]})), TypeError, "collect"),
        (lambda: covary.groupby([(1, 2), (1, 3), (2, 2)]), TypeError, "tuple per row"),
        (lambda: covary.groupby(pa.array([[1], [2]])), TypeError, "numbers, text or dates"),
        (lambda: covary.rolling(np.timedelta64(2, "D")), TypeError, "needs times"),
        (lambda: covary.ewm(np.timedelta64(2, "D")), TypeError, "pass times"),
        (lambda: covary.ewm("1D", times=[DAYS[0], pd.NaT]), ValueError, "missing.*row 1"),
        (
            lambda: covary.ewm("1D", times=np.ma.array([1, 2], "M8[D]", mask=[0, 1])),
            ValueError,
            "missing.*row 1",
        ),
        (
            lambda: covary.expanding().cov([[1, 2], [3, np.nan]], nan_policy="raise"),
            ValueError,
            "row 1, column 1;",
        ),
        (
            lambda: covary.groupby(pd.Series([1], [5])).regress([1], [1], weights=pd.Series([1])),
            ValueError,
            "keys and weights have different indexes",
        ),
        (
            lambda: covary.rolling(300).regress(np.broadcast_to(1.0, (300, 10**5)), np.ones(300)),
            MemoryError,
            "co-moments",
        ),
        (lambda: covary.groupby([1, "a"]), TypeError, "one kind"),
        (lambda: covary.groupby(pd.Series([1], [5])).mean(pd.Series([1])), ValueError, "indexes"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
