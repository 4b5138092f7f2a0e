"""Keys, times and labels, against pandas."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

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


def test_ordered_categories_keep_their_order():
    sizes = ["small", "large", "small"]
    ordered = pd.Categorical(sizes, ["small", "medium", "large"], ordered=True)
    for keys in (ordered, pl.Series(sizes, dtype=pl.Enum(["small", "medium", "large"]))):
        assert covary.groupby(keys).keys.tolist() == ["small", "large"]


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
        (lambda: covary.groupby([1, "a"]), TypeError, "one kind"),
        (lambda: covary.groupby(pd.Series([1], [5])).mean(pd.Series([1])), ValueError, "indexes"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
