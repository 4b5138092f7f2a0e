"""pandas, polars and PyArrow objects give what the same numbers give as an array."""

import datetime
import decimal
import gc
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary
from covary._input import as_data

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

N = 40
NULLABLE = {
    pa.int64(): pd.Int64Dtype(),
    pa.uint64(): pd.UInt64Dtype(),
    pa.uint8(): pd.UInt8Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.float32(): pd.Float32Dtype(),
    pa.float64(): pd.Float64Dtype(),
}


def in_chunks(table):
    return pa.concat_tables([table[:3], table[3:3], table[3:17], table[17:]])


# From an Arrow table. The first three would turn integers with nulls into floats.
HOLDERS = {
    "pandas": lambda table: table.to_pandas(),
    "pandas split": lambda table: table.to_pandas(split_blocks=True),
    "pandas sliced": lambda table: pa.concat_tables([table[:2], table]).to_pandas().iloc[2:],
    "pandas nullable": lambda table: table.to_pandas(types_mapper=NULLABLE.get),
    "pandas on Arrow": lambda table: in_chunks(table).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda table: pl.from_arrow(table),
    "polars chunked": lambda table: pl.from_arrow(in_chunks(table), rechunk=False),
    "Arrow": lambda table: table,
    "Arrow chunked": in_chunks,
    "Arrow sliced batch": lambda t: (
        pa.concat_tables([t[:2], t]).combine_chunks()[2:].to_batches()[0]
    ),
}


@pytest.fixture(params=HOLDERS)
def hold(request):
    return lambda columns: HOLDERS[request.param](pa.table(columns))


@pytest.fixture
def columns(rng):
    return {
        "price": rng.normal(1e6, 3, N),
        "rooms": rng.integers(-5, 9, N),
        "area": rng.normal(size=N).astype(np.float32),
        "garden": rng.random(N) < 0.5,
        "floor": rng.integers(0, 256, N, np.uint8),
        "tax": rng.normal(size=N),
    }


def stacked(columns):
    return np.column_stack([np.asarray(column, np.float64) for column in columns.values()])


def assert_same_answers(frame, array, **options):
    for function in (covary.mean, covary.var, covary.cov, covary.corr):
        assert_allclose(function(frame, **options), function(array, **options), 1e-12)
    assert_allclose(covary.center(frame, **options), covary.center(array, **options), atol=1e-12)
    y = np.arange(len(array)) ** 2
    fit, expected = covary.regress(frame, y, **options), covary.regress(array, y, **options)
    assert_allclose(fit.coef, expected.coef, 1e-9)
    assert_allclose(fit.predict(frame), expected.predict(array), 1e-9)
    assert_allclose(covary.corr(frame, y, **options), covary.corr(array, y, **options), 1e-12)
    scores = covary.pca(frame, 2, **options).transform(frame)
    assert_allclose(scores, covary.pca(array, 2, **options).transform(array), atol=1e-9)


def test_mixed_types(hold, columns):
    frame = hold(columns)
    assert_same_answers(frame, stacked(columns))
    assert_allclose(covary.var(frame, axis=1), stacked(columns).var(1, ddof=1), 1e-12)
    assert_allclose(covary.var(frame, axis=None), stacked(columns).var(ddof=1), 1e-12)


@pytest.mark.parametrize("rows", [N, 300])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_of_one_type(hold, rows, dtype, rng):
    array = rng.normal(size=(rows, 3)).astype(dtype)
    array[5, 1] = np.nan
    frame = hold({name: pa.array(array[:, j], from_pandas=True) for j, name in enumerate("abc")})
    assert_allclose(covary.var(frame, nan_policy="omit"), covary.var(array, nan_policy="omit"))
    assert np.asarray(covary.center(frame)).dtype == dtype


def test_columns_as_arguments(hold, columns):
    frame = hold(columns)
    line = covary.fit_line(frame["rooms"], frame["price"], weights=frame["floor"])
    expected = covary.fit_line(columns["rooms"], columns["price"], weights=columns["floor"])
    assert line.slope == pytest.approx(expected.slope, 1e-12)
    assert covary.mean(frame["garden"]) == pytest.approx(columns["garden"].mean(), 1e-15)


def test_nulls_are_missing_values(hold, columns):
    array = stacked(columns)
    for j, name in enumerate(columns):
        array[4 + 3 * j, j] = np.nan
        columns[name] = pa.array(columns[name], mask=np.isnan(array[:, j]))
    frame = hold(columns)
    assert_same_answers(frame, array, nan_policy="omit")
    assert np.isnan(covary.var(frame)).all()
    with pytest.raises(ValueError, match="row 4, column 'price'"):
        covary.pca(frame)


def test_a_column_of_only_nulls(hold):
    frame = hold({"a": [1.0, 2, 6], "b": pa.nulls(3), "c": pa.nulls(3, pa.int64())})
    assert_array_equal(covary.var(frame, nan_policy="omit"), [7, np.nan, np.nan])


@pytest.mark.parametrize("holder", list(HOLDERS)[3:])
@pytest.mark.parametrize("start", [2**53, 2**63 - 9, -(2**63), 2**64 - 9])
def test_large_integers_with_nulls_stay_exact(holder, start):
    steps = [1, 2, 6, None, 1, 2, 6] + [1, 2, 6] * 5
    values = [step and start + step for step in steps]
    column = pa.array(values, pa.uint64() if start > 2**63 else pa.int64())
    frame = HOLDERS[holder](pa.table({"t": column}))
    small = np.array(steps, float)
    assert covary.var(frame["t"], ddof=0, nan_policy="omit") == pytest.approx(14 / 3, 1e-14)
    assert covary.regress(frame, small, nan_policy="omit").coef == pytest.approx([1], 1e-12)
    assert_allclose(covary.center(frame["t"], nan_policy="omit"), small - 3, atol=1e-14)
    # Broadcasting one column against several joins its chunks.
    line = covary.fit_line(frame["t"], np.c_[small, 2 * small], nan_policy="omit")
    assert_allclose(line.slope, [1, 2], 1e-14)


@pytest.mark.parametrize("start", [2**53, 2**63 - 3, 2**64 - 7])
@pytest.mark.parametrize("gap", [[], [None], [np.nan]])
def test_python_integers_stay_exact(start, gap):
    values = [start + 1, start + 2, start + 6, *gap]
    for held in (values, pd.Series(values, dtype=object)):
        assert covary.var(held, nan_policy="omit") == 7


def test_integers_past_64_bits_are_refused():
    with pytest.raises(ValueError, match=r"x holds 1000.*1, which does not fit in 64 bits"):
        covary.var([10**30 + 1, 10**30 + 2])


@pytest.mark.parametrize("start", [2**60, 2**63])
def test_polars_integers_of_128_bits(start):
    column = pl.Series([start + 1, start + 2, start + 6, None], dtype=pl.Int128)
    assert covary.var(column, nan_policy="omit") == 7


def test_long_doubles_keep_their_digits():
    start = 1 / np.finfo(np.longdouble).eps
    assert covary.var(np.append(start + np.arange(3), np.nan), nan_policy="omit") == 1


def test_decimals(hold):
    prices = [decimal.Decimal(text) for text in ("1.25", "2.25", "6.25")]
    assert_array_equal(covary.var(hold({"price": [*prices, None]}), nan_policy="omit"), [7])


def test_half_precision(hold):
    frame = hold({"a": np.float16([1, 2, 6]), "b": np.float32([2, 1, 9])})
    assert_array_equal(covary.cov(frame), [[7, 11], [11, 19]])
    assert np.asarray(covary.center(frame)).dtype == np.float32


LISTS = {"fixed": lambda kind: pa.list_(kind, 3), "any": pa.list_, "large": pa.large_list}


@pytest.mark.parametrize("lists", LISTS)
def test_embedding_columns(hold, lists, rng):
    array = rng.normal(size=(N, 4))
    kind = LISTS[lists](pa.float64())
    rows = array[:, 1:].tolist()
    frame = hold({"x": array[:, 0], "e": pa.array(rows, kind)})
    assert_same_answers(frame, array)
    assert_same_answers(frame["e"], array[:, 1:])
    assert "e[2]" in str(covary.pca(frame).summary())

    rows[:3], rows[20], rows[9][1] = [None] * 3, None, None
    array[:3, 1:] = array[20, 1:] = array[9, 2] = np.nan
    frame = hold({"x": array[:, 0], "e": pa.array(rows, kind)})
    assert_same_answers(frame, array, nan_policy="omit")


def test_float32_embeddings_give_float32_scores(hold, rng):
    flat = rng.normal(size=3 * N).astype(np.float32)
    frame = hold({"e": pa.FixedSizeListArray.from_arrays(flat, 3)})
    assert covary.pca(frame, 2).transform(frame).dtype == np.float32


def test_lists_of_several_lengths_are_refused(hold):
    with pytest.raises(ValueError, match="column 'e' of x"):
        covary.var(hold({"e": [[1.0, 2]] * 3 + [[1.0, 2, 3]]}))


def test_tensor_columns(rng):
    array = rng.normal(size=(N, 2, 2))
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(array)
    nested = pa.array(array.tolist(), pa.list_(pa.list_(pa.float64(), 2), 2))
    for held in (tensors, nested, pl.Series(array)):
        assert_same_answers(held, array.reshape(N, 4))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["1", "2", "3"], "holds text"),
        (pa.array(["a", "b", "a"]).dictionary_encode(), "real numbers"),
        ([["a"], ["b"], ["c"]], "holds text"),
        ([{"a": 1}] * 3, "real numbers"),
        ([b"1", b"2", b"3"], "real numbers"),
        ([datetime.date(2024, 1, 1)] * 3, "convert them to days"),
        ([datetime.datetime(2024, 1, 1)] * 3, "convert them to days"),
        ([datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)] * 3, "convert them to days"),
        ([datetime.timedelta(1)] * 3, "convert them to days"),
    ],
)
def test_a_column_that_is_not_numbers_is_named(hold, values, cause):
    with pytest.raises(TypeError, match=f"column 'odd' of X .*{cause}"):
        covary.pca(hold({"fine": [1.0, 2, 6], "odd": values}))


@pytest.mark.parametrize(
    "values",
    [
        pd.Categorical([1, 2, 3]),
        pd.arrays.SparseArray([0.0, 0, 1]),
        pd.period_range("2024", periods=3),
        pd.interval_range(0, 3),
        [1j, 2, 3],
        [1.0, "n/a", 3],
    ],
    ids=["categorical", "sparse", "period", "interval", "complex", "mixed"],
)
def test_other_pandas_columns_are_refused(values):
    for frame in (pd.DataFrame({"odd": values}), pd.DataFrame({"fine": 1.0, "odd": values})):
        with pytest.raises(TypeError, match="column 'odd' of x"):
            covary.var(frame)


def test_a_lazy_frame_is_not_collected():
    with pytest.raises(TypeError, match="LazyFrame"):
        covary.var(pl.LazyFrame({"a": [1, 2]}))


def test_empty_frames(hold):
    frame = hold({"a": [1.0, 2, 4], "e": pa.array([[1.0, 2]] * 3, pa.list_(pa.float64(), 2))})
    with pytest.raises(ValueError, match="empty"):
        covary.var(frame[:0])
    assert covary.Moments().update(frame[:0]).update(frame).update(frame[:0]).n == 3
    plain = hold({"a": [1.0, 2, 4], "b": [1, 0, 3]})
    assert covary.pca(plain).transform(plain[:0]).shape == (0, 2)


def assert_in_place(frame, sources):
    for chunk in as_data(frame, "x").arrays():
        assert any(np.shares_memory(chunk, source) for source in sources)


@pytest.mark.parametrize("holder", list(HOLDERS)[4:-1])
def test_arrow_memory_is_read_in_place(holder, columns, rng):
    del columns["garden"]  # Arrow packs booleans into bits
    flat = rng.normal(size=3 * N)
    table = pa.table({
        **columns,
        "fixed": pa.FixedSizeListArray.from_arrays(flat, 3),
        "any": pa.LargeListArray.from_arrays(np.arange(N + 1) * 3, flat),
    })  # fmt: skip
    assert_in_place(HOLDERS[holder](table), [*columns.values(), flat])


def test_pandas_memory_is_read_in_place(columns):
    assert_in_place(pd.DataFrame(columns, copy=False), columns.values())
    mixed = pd.DataFrame(columns)
    assert_in_place(mixed, [mixed[name].to_numpy() for name in columns])
    for array in (stacked(columns), np.asfortranarray(stacked(columns))):
        frame = pd.DataFrame(array, copy=False)
        for view in (frame, frame.iloc[::2, ::-1], frame[3]):
            assert_in_place(view, [array])
    nullable = pd.arrays.IntegerArray(columns["rooms"], np.zeros(N, bool))
    assert_in_place(pd.DataFrame({"a": nullable}, copy=False), [columns["rooms"]])


def test_pandas_frames_that_have_been_worked_on(columns):
    frame = pd.DataFrame(columns)
    frame.insert(1, "ratio", frame.area / 3)
    frame["rooms"] = frame.rooms**2 / 7
    del frame["garden"]
    floats = frame.astype(float).copy()
    for held in (frame, frame.iloc[::-1, ::-1], floats[["tax", "price", "area"]], floats.T.T):
        assert_allclose(covary.cov(held), np.cov(held.to_numpy(float).T), 1e-9)
    assert_array_equal(covary.var(pd.DataFrame({"a": [1, None, 2.0, 6]}, dtype=object)[2:]), [8])
    assert_array_equal(covary.var(pd.DataFrame(np.array([[1], [2], [6]], ">f8"))), [7])
    assert covary.var(pd.Index([1, 2, 6])) == covary.var(pd.array([1, 2, 6])) == 7


def test_pandas_statistics_are_labelled(columns):
    frame = pd.DataFrame(columns, index=np.arange(N) * 2).astype({"area": float})
    repeated = frame.set_axis(list("abcabc"), axis=1)
    nested = frame.set_axis(pd.MultiIndex.from_product([["x", "y"], [1, 2, 3]]), axis=1)
    for held in (frame, repeated, nested):
        floats = held.astype(float)
        pd.testing.assert_series_equal(covary.var(held), floats.var())
        pd.testing.assert_series_equal(covary.mean(held, axis=1), floats.mean(axis=1))
        pd.testing.assert_frame_equal(covary.corr(held), floats.corr())
        pd.testing.assert_frame_equal(covary.center(held), floats - floats.mean())
    pd.testing.assert_series_equal(covary.center(frame.tax), frame.tax - frame.tax.mean())


@pytest.mark.parametrize("other", HOLDERS)
def test_reordered_columns_are_matched_by_name(hold, other, columns):
    frame, y = hold(columns), np.arange(N) ** 2
    backwards = HOLDERS[other](pa.table(dict(reversed(columns.items()))))
    for apply in (covary.regress(frame, y).predict, covary.pca(frame, 2).transform):
        assert_allclose(apply(backwards), apply(frame), atol=1e-9)


def test_other_columns_are_refused(hold, columns):
    predict = covary.regress(hold(columns), np.arange(N)).predict
    renamed = {name.upper(): column for name, column in columns.items()}
    for wrong in (renamed, {**columns, "extra": columns["tax"]}, dict(list(columns.items())[1:])):
        with pytest.raises(ValueError, match="but the fit had"):
            predict(hold(wrong))


def test_pandas_rows_with_different_indexes_are_refused(columns):
    frame = pd.DataFrame(columns)
    shuffled = frame.tax.sample(frac=1, random_state=0)
    for call in (
        lambda: covary.regress(frame, shuffled),
        lambda: covary.gradient_descent(frame, shuffled),
        lambda: covary.fit_line(frame.area, shuffled),
        lambda: covary.corr(frame, shuffled),
        lambda: covary.var(frame, weights=shuffled**2),
        lambda: covary.fit_line(np.arange(N), frame.area, weights=shuffled**2),
        lambda: covary.pca(frame, weights=shuffled**2),
        lambda: covary.Moments().update(frame, shuffled),
    ):
        with pytest.raises(ValueError, match="different indexes"):
            call()


def test_tables_read_back_from_parquet(columns, rng, tmp_path):
    embeddings = rng.normal(size=(N, 3))
    path = tmp_path / "table.parquet"
    pq.write_table(pa.table({**columns, "e": embeddings.tolist()}), path, row_group_size=15)
    for read in (pq.read_table, pl.read_parquet, pd.read_parquet):
        assert_same_answers(read(path), np.c_[stacked(columns), embeddings])


def test_reordered_columns_are_not_paired_by_position():
    table = pl.DataFrame({"a": [1.0, 2, 4], "b": [3.0, 1, 2]})
    with pytest.raises(ValueError, match="different columns"):
        covary.cov(table, table.select("b", "a"))


@pytest.mark.parametrize(
    "call",
    [
        lambda table, series: covary.mean(table, axis=1, weights=series),
        lambda table, series: covary.fit_line(series, table, axis=1),
        lambda table, series: covary.cov(table, axis=1, weights=series),
        lambda table, series: covary.mse(table, table.a, series, 0),
        lambda table, series: covary.gradient_descent(table, table.a, coef_init=series),
    ],
)
def test_a_series_along_the_columns_must_be_in_their_order(call, rng):
    table = pd.DataFrame(rng.standard_normal((9, 3)), columns=list("abc"))
    call(table, pd.Series([1.0, 2, 3], list("abc")))
    with pytest.raises(ValueError, match="differs from the columns"):
        call(table, pd.Series([1.0, 2, 3], list("cba")))


def test_a_mask_anywhere_in_a_list_counts():
    rows = [np.array([1.0, 2]), np.ma.array([3.0, 1000], mask=[0, 1])]
    assert covary.mean(rows, nan_policy="omit").tolist() == [2, 2]


NUMBER_TYPES = ["f8", "f4", "f2", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
LENDERS = {"Arrow": lambda column: column, "polars": lambda c: pl.from_arrow(c, rechunk=False)}


@pytest.mark.parametrize("lender", LENDERS)
@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_nulls_at_every_bit_offset(lender, dtype, instruction_set, rng):
    values, missing = rng.integers(100, size=2400).astype(dtype), rng.random(2400) < 0.3
    whole, expected = (
        pa.array(values, mask=missing),
        np.where(missing, np.nan, values.astype(float)),
    )
    for start in range(17):
        for size in (1, 7, 8, 9, 31, 2300):
            rows = slice(start, start + size)
            column = LENDERS[lender](whole[rows])
            assert_array_equal(covary.rolling(1).mean(column), expected[rows])
            assert_array_equal(as_data(column, "x").array(), expected[rows])
            assert_allclose(
                covary.var(column, nan_policy="omit"),
                covary.var(expected[rows], nan_policy="omit"),
                1e-13,
            )


@pytest.mark.parametrize("lender", LENDERS)
@pytest.mark.parametrize("rows", [90, 9000])
def test_columns_cut_in_different_places(lender, rows, instruction_set, rng):
    array = rng.integers(100, size=(rows, 4)).astype(float)
    array[rng.random(array.shape) < 0.1] = np.nan
    array[:20] = rng.integers(100, size=(20, 4))  # so that some chunks have no nulls
    columns = {}
    for j, kind in enumerate((pa.float64(), pa.float32(), pa.int64(), pa.uint8())):
        whole = pa.array(array[:, j], from_pandas=True).cast(kind)
        columns[f"x{j}"] = pa.chunked_array([whole[: 9 + j], whole[9 + j : 50], whole[50:]])
    frame = LENDERS[lender](pa.table(columns))[3:]
    assert_same_answers(frame, array[3:], nan_policy="omit")
    pairwise = {"nan_policy": "pairwise"}
    assert_allclose(covary.corr(frame, **pairwise), covary.corr(array[3:], **pairwise), 1e-12)
    assert_array_equal(as_data(frame, "x").array(), array[3:])
    if lender == "polars":
        assert frame.n_chunks("all") == [6] * 4


def test_large_integers_beside_a_chunk_with_nulls_stay_exact():
    column = pa.chunked_array([[2**60 + 1, 2**60 + 2, 2**60 + 6], [None, 0]])
    X = np.c_[[1, 2, 6, 0, 0], [2, 4, 12, 0, 0]]
    line = covary.fit_line(column, X, weights=[1, 1, 1, 0, 0])
    assert_allclose(line.slope, [1, 2], 1e-14)
    assert covary.groupby([0, 0, 0, 1, 1]).regress(column, X[:, 0]).coef[0] == pytest.approx(1)


@pytest.mark.parametrize("lender", LENDERS)
def test_columns_with_nulls_are_not_copied(lender, rng):
    values = rng.normal(size=10**6)
    column = LENDERS[lender](pa.array(values, mask=values > 2))
    tracemalloc.start()
    covary.var(column, nan_policy="omit")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 10
    assert type(as_data(column, "x").blocks[0]) is covary._kernels.WithNulls


@pytest.mark.parametrize("keep", [lambda data: data.table(), lambda data: data.arrays()])
@pytest.mark.parametrize("lender", LENDERS)
def test_borrowed_memory_lives_as_long_as_it_is_used(lender, keep):
    values = np.arange(1000.0)
    alive = weakref.ref(values)
    user = keep(as_data(LENDERS[lender](pa.table(dict.fromkeys("abc", values))), "x"))
    del values
    gc.collect()
    assert alive() is not None
    del user
    gc.collect()
    assert alive() is None


def test_unaligned_arrow_memory():
    memory = pa.py_buffer(b"." + np.array([1.0, 2, 6]).tobytes())[1:]
    assert covary.var(pa.Array.from_buffers(pa.float64(), 3, [None, memory])) == 7


@pytest.mark.parametrize("shape", [(20, 150), (300, 5)])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_polars_frames_of_any_shape(shape, dtype, rng):
    array = rng.integers(100, size=shape).astype(dtype)
    frame = pl.DataFrame(array, orient="row")
    for axis in (0, 1):
        assert_allclose(covary.var(frame, axis=axis), covary.var(array, axis=axis), 1e-13)
    frame[4, 2] = None
    assert np.flatnonzero(np.isnan(covary.var(frame))).tolist() == [2]
    assert np.flatnonzero(np.isnan(covary.var(frame, axis=1))).tolist() == [4]


@pytest.mark.parametrize("odd", ["f8", "f4", "i8"])
def test_short_wide_polars_frames_keep_each_type(odd, rng):
    steps = rng.integers(100, size=(9, 20))
    columns = {f"x{j}": 2**60 + column for j, column in enumerate(steps.T)}
    frame = pl.DataFrame(columns | {"x0": steps[:, 0].astype(odd)})
    assert_allclose(covary.var(frame), steps.var(0, ddof=1), 1e-13)
    frame[3, "x5"] = None
    assert_allclose(covary.var(frame, nan_policy="omit")[5], np.delete(steps[:, 5], 3).var(ddof=1))
    with pytest.raises(TypeError, match="column 'x7' of x"):
        covary.var(frame.with_columns(pl.col("x7").cast(pl.Duration)))


def test_float32_scores_of_a_frame_in_chunks(hold, instruction_set, rng):
    array = (1e4 + rng.normal(size=(300, 35))).astype(np.float32)
    frame = hold({f"x{j}": column for j, column in enumerate(array.T)})
    for count in (1, 4, 35):
        model = covary.pca(array, count)
        expected = (array - model.mean) @ model.components.T
        assert_allclose(model.transform(frame), expected, atol=1e-5)


@pytest.mark.parametrize("others", [0, 3])
@pytest.mark.parametrize(
    "odd",
    [
        pl.Series([object()] * 3),
        pl.Series(["a", "b", "a"], dtype=pl.Enum(["a", "b"])),
        pl.Series([datetime.time(1)] * 3),
        pl.Series(["a", "b", "a"], dtype=pl.Categorical),
    ],
)
def test_polars_columns_that_are_stored_as_numbers_are_refused(odd, others):
    frame = pl.DataFrame({"odd": odd, **{f"x{j}": [1, 2, 6] for j in range(others)}})
    with pytest.raises(TypeError, match="column 'odd' of x"):
        covary.var(frame)


def test_polars_is_read_without_its_private_names(monkeypatch, columns):
    def missing(*arguments):
        raise AttributeError("to_numpy_view")

    monkeypatch.setattr(covary._kernels, "view_polars", missing)
    frame, array = pl.DataFrame(columns), stacked(columns)
    frame[3, "rooms"], array[3, 1] = None, np.nan
    assert_same_answers(frame, array, nan_policy="omit")
    assert covary.var(frame["tax"]) == covary.var(columns["tax"])


def test_a_wide_polars_frame_gives_the_collector_no_work(rng):
    frame = pl.DataFrame(rng.normal(size=(3, 2000)), orient="row")
    gc.collect()
    before = len(gc.get_objects())
    data = as_data(frame, "X")
    assert len(gc.get_objects()) - before < data.columns / 10


def test_results_do_not_hold_on_to_a_polars_frame(rng):
    X, y = rng.normal(size=(N, 2)), rng.normal(size=N)
    frame = pl.DataFrame(X, ["a", "b"], orient="row")
    fit, moments = covary.regress(frame, y), covary.Moments().update(frame, y)
    assert pickle.loads(pickle.dumps(as_data(frame, "X").names)) == ["a", "b"]
    frame.columns = ["c", "d"]
    held = weakref.ref(frame)
    del frame
    assert held() is None
    swapped = pl.DataFrame(X[:, ::-1], ["b", "a"], orient="row")
    for model in (fit, moments.regress()):
        assert_allclose(model.predict(swapped), fit.predict(X), 1e-12)
