"""Every call on Dask collections is checked against the same call in memory."""

import collections

import numpy as np
import pytest

import covary
from covary import Moments

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")

N = 60
LINE = ("slope", "intercept", "r", "n", "mse", "slope_stderr", "intercept_stderr", "pvalue")
REGRESSION = ("coef", "intercept", "n", "rank", "r2", "fvalue", "stderr", "intercept_stderr")
COMPONENTS = ("components", "explained_variance", "mean", "scale", "n", "rank")
FIELDS = {
    covary.Line: LINE,
    covary.Regression: REGRESSION,
    covary.PrincipalComponents: COMPONENTS,
    covary.Descent: ("coef", "intercept", "mse", "converged"),
}


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def X(rng):
    return rng.normal(size=(N, 4)) @ rng.normal(size=(4, 4)) + [0, 10, 1e6, -3]


@pytest.fixture
def y(X, rng):
    return (X - X.mean(0)) @ [1, -2, 3, 0.5] + rng.normal(size=N)


@pytest.fixture
def weights(rng):
    weights = rng.uniform(0.5, 2, N)
    weights[:20] = weights[41] = 0  # a whole partition, and one row
    return weights


def as_pandas(values):
    return pd.Series(values) if values.ndim == 1 else pd.DataFrame(values).add_prefix("c")


def unknown(values, chunks):
    """A Dask array that does not know how many rows its chunks have."""
    lazy = da.from_array(values, chunks)
    hidden = ((np.nan,) * lazy.numblocks[0], *lazy.chunks[1:])
    return da.Array(lazy.dask, lazy.name, hidden, lazy.dtype)


def frame(values, lengths):
    """A Dask frame with partitions of these lengths."""
    edges = np.cumsum([0, *lengths])
    return dd.from_map(lambda a, b: values.iloc[a:b], edges[:-1], edges[1:], meta=values.iloc[:0])


# How the first, second and third arguments are held.
LAYOUTS = {
    "same chunks": lambda v, k: da.from_array(v, {0: 20}),
    "one chunk": lambda v, k: da.from_array(v, -1),
    "single rows": lambda v, k: da.from_array(v, {0: 1}),
    "different chunks": lambda v, k: da.from_array(v, {0: (20, 7, 33)[k]}),
    "chunked columns": lambda v, k: da.from_array(v, (25, 3 - k, 2)[: v.ndim]),
    "empty chunks": lambda v, k: da.from_array(v, {0: (0, 25 + k, 0, 35 - k, 0)}),
    "unknown chunks": lambda v, k: unknown(v, {0: (20, 0, 40)}),
    "unknown with chunked columns": lambda v, k: unknown(v, (25, 3, 2)[: v.ndim]),
    "unknown and uneven": lambda v, k: unknown(v, {0: (20 + k, 40 - k)}),
    "unknown and more": lambda v, k: unknown(v, {0: (30, 7, 60)[k]}),
    "first lazy": lambda v, k: v if k else da.from_array(v, {0: 25}),
    "first unknown, lists": lambda v, k: v.tolist() if k else unknown(v, {0: 25}),
    "frames": lambda v, k: frame(as_pandas(v), (0, 20, 0, 40)),
    "uneven frames": lambda v, k: frame(as_pandas(v), (20 + k, 40 - k)),
    "frames of more partitions": lambda v, k: dd.from_pandas(as_pandas(v), npartitions=2 + k),
    "frame and arrays": lambda v, k: (
        (v, da.from_array(v, 7))[k - 1] if k else dd.from_pandas(as_pandas(v), npartitions=3)
    ),
    "frame and pandas": lambda v, k: as_pandas(v) if k else frame(as_pandas(v), (20, 40)),
}


@pytest.fixture(params=LAYOUTS)
def lazily(request):
    return lambda *arrays: [LAYOUTS[request.param](v, k) for k, v in enumerate(arrays)]


def assert_same(got, expected, rtol=1e-10, atol=0):
    assert type(got) is type(expected)
    assert getattr(got, "method", None) == getattr(expected, "method", None)
    if fields := FIELDS.get(type(expected)):
        for field in fields:
            assert_same(getattr(got, field), getattr(expected, field), rtol, atol)
        return
    for labels, expected_labels in zip(getattr(got, "axes", ()), getattr(expected, "axes", ())):
        assert list(labels) == list(expected_labels)
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(got, expected, rtol, atol)


def computed(values):
    return values.compute() if dask.is_dask_collection(values) else values


def in_memory(function, arguments, options):
    return function(*map(computed, arguments), **{k: computed(v) for k, v in options.items()})


def check(function, *arguments, rtol=1e-10, atol=0, **options):
    """The call on Dask collections gives what it gives once they are computed."""
    got = function(*arguments, **options)
    assert_same(computed(got), in_memory(function, arguments, options), rtol, atol)


def check_error(function, *arguments, **options):
    with pytest.raises((TypeError, ValueError)) as expected:
        in_memory(function, arguments, options)
    with pytest.raises(expected.type) as got:
        computed(function(*arguments, **options))
    assert str(expected.value) == str(got.value)


def test_statistics(lazily, X, y, weights):
    X, y, weights = lazily(X, y, weights)
    check(covary.mean, X)
    check(covary.std, X, axis=None)
    check(covary.var, X, ddof=0, weights=weights)
    check(covary.cov, X, y)
    check(covary.cov, X, weights=weights)
    check(covary.fit_line, X, y, weights=weights)


def test_models(lazily, X, y, weights):
    X, y, weights = lazily(X, y, weights)
    check(covary.regress, X, y, weights=weights)
    check(covary.pca, X, 2, scale=True, weights=weights)
    check(covary.gradient_descent, X, y, rtol=1e-6)


def test_outputs_as_large_as_the_data(lazily, X, y):
    X, y = lazily(X, y)
    components = covary.pca(X, 2)
    check(covary.center, X, scale=True, atol=1e-14)
    check(covary.center, y if dask.is_dask_collection(y) else X, atol=1e-14)
    check(covary.regress(X, y).predict, X)
    check(covary.regress(X, y).predict_interval, X)
    check(components.transform, X)
    check(components.inverse_transform, components.transform(X))


def test_only_the_later_arguments_are_lazy(X, y, weights):
    check(covary.regress, as_pandas(X), da.from_array(y, 7))
    check(covary.corr, y, da.from_array(X, (7, 3)))
    check(covary.corr, as_pandas(X), da.from_array(X[::-1], (7, 3)))
    check(covary.cov, X.T, axis=1, weights=unknown(weights, 7))
    check(covary.center, as_pandas(X), weights=da.from_array(weights, 7), atol=1e-14)


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_other_frames_beside_dask(library, X, y):
    module = pytest.importorskip(library)
    table = getattr(module, "table", None) or module.DataFrame
    held = table(dict(zip("abcd", X.T)))
    assert_same(covary.regress(held, da.from_array(y, 7)), covary.regress(X, y))
    assert_same(covary.cov(held, da.from_array(X, (7, 3))), covary.var(X))


@pytest.mark.parametrize(
    "options",
    [{"intercept": False}, {"alpha": 3.0}, *({"cov_type": f"HC{k}"} for k in range(4))],
    ids=str,
)
def test_regression_options(options, X, y, weights):
    X[50, 1] = np.nan
    X, targets = da.from_array(X, 20), da.from_array(np.c_[y, y**2], 13)
    check(covary.regress, X, targets, weights=weights, nan_policy="omit", rtol=1e-8, **options)


@pytest.mark.parametrize("solver", ["auto", "svd", "covariance"])
@pytest.mark.parametrize("n_components", [None, 0.9, "elbow"])
def test_pca_options(solver, n_components, X):
    check(covary.pca, da.from_array(X, 7), n_components, solver=solver, rtol=1e-9)


def test_wide_data(rng):
    X = da.from_array(rng.normal(size=(9, 30)), (2, 11))
    check(covary.pca, X, 3)
    assert_same(
        covary.regress(X, X[:, 0]).coef, covary.regress(X.compute(), X.compute()[:, 0]).coef
    )


def test_names_reach_the_models(X, y):
    table = dd.from_pandas(as_pandas(X).assign(price=y), npartitions=3)
    columns = ["c0", "c1", "c2", "c3"]
    fit = covary.regress(table[columns], table.price)
    assert "Regression of price" in str(fit.summary())
    assert_same(fit.predict(table[columns[::-1]]).compute(), fit.predict(X))
    for model in (fit.predict, covary.gradient_descent(table[columns], y).predict):
        with pytest.raises(ValueError, match="but the fit had"):
            model(table)


def test_moments_take_collections(X, y):
    moments = Moments().update(X[:9], y[:9]).update(da.from_array(X[9:], 7), y[9:])
    moments.update(da.from_array(X[:0]), y[:0]).update(unknown(X[:0], 1), y[:0])
    assert_same(moments.regress(), covary.regress(X, y))
    with pytest.raises(ValueError, match="row 59"):
        moments.update(da.from_array(X, 7), np.r_[y[1:], np.inf])
    assert moments.n == N


@pytest.mark.parametrize("axis", [0, 1, 2, -1, None])
@pytest.mark.parametrize("order", "CF")
def test_series_along_any_axis(axis, order, rng):
    cube = np.asarray(rng.normal(size=(8, 5, 6)), order=order)
    cube[2, 3, 4] = np.nan
    lazy, other = da.from_array(cube, (3, 2, 4)), da.from_array(rng.random((8, 5, 6)), (5, 5, 1))
    check(covary.var, lazy, axis=axis, weights=other, nan_policy="omit")
    check(covary.corr, lazy, other, axis=axis)
    if axis is not None:
        t = np.arange(cube.shape[axis]) ** 2
        check(covary.fit_line, t, lazy, axis=axis, method="orthogonal", nan_policy="omit")


def test_series_broadcast(rng):
    x, y = rng.normal(size=(8, 5, 1)), rng.normal(size=(8, 1, 6))
    check(covary.cov, da.from_array(x, 3), da.from_array(y, 4))
    check(covary.cov, x[:, :, 0].T, da.from_array((x * y).T, 2), axis=2)


def test_a_cube_is_never_joined_across_its_chunks(rng, monkeypatch):
    from covary import _dask

    shapes, of_series = set(), _dask._of_series
    monkeypatch.setattr(
        _dask, "_of_series", lambda *a, **k: shapes.add(k["y"].shape) or of_series(*a, **k)
    )
    covary.fit_line(np.arange(8), da.from_array(rng.normal(size=(8, 6, 6)), (8, 2, 3)))
    assert shapes == {(8, 2, 3)}


def test_rows_of_a_frame_as_series(X):
    table = frame(as_pandas(X).set_axis(np.arange(N) * 3), (0, 25, 0, 35))
    check(covary.var, table, axis=1)
    check(covary.corr, [1, 2, 4, 8], table, axis=1)
    check(covary.corr, table, X[::-1], axis=1)
    check(covary.cov, da.from_array(X.T, 3), axis=1)
    with pytest.raises(ValueError, match="pair every row"):
        covary.cov(table, axis=1)


@pytest.mark.parametrize("nan_policy", ["propagate", "omit", "pairwise"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("layout", ["chunked columns", "frames"])
def test_gaps_and_infinities(layout, nan_policy, weighted, X, y, weights):
    X = np.c_[X, np.full(N, 0.1), y]
    X[:25, 0] = X[40, 1] = np.nan
    X[50, 1] = np.inf
    X[41, 3] = -np.inf  # absent if weighted
    lazy = LAYOUTS[layout](X, 0)
    options = {"nan_policy": nan_policy, "weights": weights if weighted else None}
    check(covary.cov, lazy, **options)
    check(covary.corr, lazy, **options)
    check(covary.cov, lazy, y, atol=1e-30, **options)
    if nan_policy != "pairwise":
        check(covary.mean, lazy, **options)
        check(covary.var, lazy, **options)
        check(
            covary.fit_line, lazy[["c0", "c1"]] if layout == "frames" else lazy[:, :4], y, **options
        )
        check(covary.center, lazy, scale=True, atol=1e-14, **options)


def test_nothing_left_after_omitting(X, y):
    X[:, 0] = np.nan
    lazy = da.from_array(X, 25)
    check(covary.cov, lazy, nan_policy="omit")
    check(covary.var, lazy, nan_policy="omit")
    check(covary.cov, lazy[:1, 1:])
    check(covary.regress, lazy, y, nan_policy="propagate")
    check_error(covary.regress, lazy, y, nan_policy="omit")
    check_error(covary.pca, lazy, weights=np.zeros(N))


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_extreme_values_and_weights(size, X, y, weights):
    X[:20, 0] = 0
    X[:20, 1] = np.nan
    lazy = da.from_array(X * size, 20)
    check(covary.std, lazy, nan_policy="omit")
    check(covary.std, lazy, weights=weights)
    check(covary.corr, lazy, nan_policy="pairwise")
    check(covary.corr, lazy, nan_policy="omit")
    check(covary.regress, lazy, y * size, nan_policy="omit")
    weights[40:] *= 1000
    check(covary.var, da.from_array(X * 1e80, 20), weights=weights * size)
    check(covary.cov, da.from_array(X, 20), weights=weights * size)
    check(covary.regress, da.from_array(X, 20), y, weights=weights * size)


def test_large_integers_stay_exact():
    stamps = 2**62 + np.array([1, 2, 6] * 4)
    table = pd.DataFrame({"t": pd.array([*stamps, None], "Int64"), "x": np.float32(range(13))})
    lazy = dd.from_pandas(table, npartitions=5)
    assert covary.var(da.from_array(stamps, 5), ddof=0) == pytest.approx(14 / 3, 1e-14)
    assert covary.var(lazy, ddof=0, nan_policy="omit").t == pytest.approx(14 / 3, 1e-14)
    check(covary.cov, lazy, nan_policy="omit")
    check(covary.center, lazy, nan_policy="omit")


def test_output_types(X):
    for lazy in (da.from_array(np.float32(X), 7), frame(as_pandas(np.float32(X)), (0, N))):
        scores, centred = covary.pca(lazy, 2).transform(lazy), covary.center(lazy)
        assert scores.dtype == scores.compute().dtype == np.float32
        assert np.asarray(centred._meta).dtype == np.asarray(centred.compute()).dtype == np.float32
        assert covary.regress(X, X[:, :3]).predict(lazy).compute().shape == (N, 3)


def test_embedding_columns(X, tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    for k, part in enumerate(np.split(X, 3)):
        column = arrow.FixedSizeListArray.from_arrays(part.ravel(), 4)
        parquet.write_table(arrow.table({"e": column}), tmp_path / f"{k}.parquet")
    with dask.config.set({"dataframe.convert-string": False}):
        for options in ({}, {"dtype_backend": "pyarrow"}):
            lazy = dd.read_parquet(tmp_path, **options)
            for held in (lazy, lazy.e):
                components = covary.pca(held, 2)
                assert_same(components, covary.pca(X, 2))
                assert_same(components.transform(held).compute(), components.transform(X))
                assert_same(np.asarray(covary.center(held).compute()), covary.center(X), 0, 1e-14)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_errors_name_the_row_among_all_rows(lazily, value, X, y, weights):
    good_X, good_y, _ = lazily(X.copy(), y.copy(), weights)
    X[47, 3], y[33], weights[52] = value, value, -1
    X, y, weights = lazily(X, y, weights)
    check_error(covary.regress, good_X, y)
    check_error(covary.pca, X)
    check_error(covary.regress, good_X, good_y, weights=weights)
    if np.isnan(value):
        check_error(covary.var, X, nan_policy="raise")
        check_error(covary.cov, X, nan_policy="raise")
        check_error(covary.center, X, nan_policy="raise")


def test_errors_name_the_series_among_all_series(rng):
    cube = rng.normal(size=(8, 5, 6))
    cube[6, 3, 5] = np.nan
    for axis in (0, 1, None):
        check_error(covary.var, da.from_array(cube, (3, 2, 4)), axis=axis, nan_policy="raise")
    check_error(covary.var, frame(as_pandas(cube[..., 5]), (2, 0, 6)), axis=1, nan_policy="raise")


def test_other_errors_are_those_of_the_call_in_memory(X, y):
    lazy, table = da.from_array(X, (25, 3)), dd.from_pandas(as_pandas(X), npartitions=3)
    for held in (lazy, table, unknown(X, 25)):
        check_error(covary.regress, held, y[1:])
        check_error(covary.regress, held, unknown(y[1:], 25))
        check_error(covary.regress, held, None)
        check_error(covary.gradient_descent, held, X)
        check_error(covary.corr, held, X[:, :3])
        check_error(covary.corr, held, y[:1])
        check_error(covary.var, held, axis=2)
        check_error(covary.var, held, nan_policy="skip")
        check_error(covary.pca, held, 5)
        check_error(covary.pca, held, nan_policy="skip")
        check_error(covary.pca(X[:, :2]).transform, held)
    check_error(covary.cov, lazy, axis=None)
    check_error(covary.cov, lazy, y, axis=None)
    check_error(covary.var, lazy[:, 0], weights=X**2)
    check_error(covary.pca, lazy, weights=X**2)
    check_error(covary.pca, lazy[..., None])
    check_error(covary.var, lazy.sum())
    check_error(covary.var, lazy.astype(complex))
    check_error(covary.var, table.assign(city="Oslo"))
    check_error(covary.regress, table, pd.Series(y, np.arange(N)[::-1]))
    for empty in (lazy[:0], lazy[:, :0], table[table.c0 > 99], lazy[lazy[:, 0] > 99]):
        for function in (covary.var, covary.cov, covary.pca):
            check_error(function, empty)


def refuse_to_compute(*args, **kwargs):
    raise AssertionError("something was computed")


def test_outputs_stay_lazy(X, y):
    fit, components = covary.regress(X, y), covary.pca(X, 2)
    descent, line = covary.gradient_descent(X, y), covary.fit_line(X[:, 0], y)
    for lazy in (da.from_array(X, 3), unknown(X, 7), frame(as_pandas(X), (20, 40))):
        with dask.config.set(scheduler=refuse_to_compute):
            for function in (fit.predict, descent.predict, components.transform, line.predict):
                assert dask.is_dask_collection(function(lazy))
        assert type(covary.center(lazy)) is type(lazy)


def test_nothing_is_computed_into_memory_unasked(X, y):
    lazy = da.from_array(X, 7)
    with dask.config.set(scheduler=refuse_to_compute):
        for call in (
            lambda: covary.mse(lazy, y, np.ones(4), 0),
            lambda: covary.mse_gradient(X, lazy[:, 0], np.ones(4), 0),
            lambda: covary.gradient_descent(X, y, coef_init=lazy[0]),
            lambda: covary.var([lazy[:, 0], lazy[:, 1]]),
            lambda: covary.var(dask.delayed(X)),
            lambda: covary.var(frame(as_pandas(y), (20, 40)).sum()),
            lambda: covary.center(lazy, out=X),
            lambda: covary.groupby(np.arange(N) % 3).var(lazy),
            lambda: covary.groupby(da.arange(N) % 3),
            lambda: covary.groupby(frame(as_pandas(y), (20, 40))),
            lambda: covary.rolling(5).fit_line(y, lazy),
            lambda: covary.rolling(5, times=da.arange(N)),
            lambda: covary.ewm(5).regress(X, lazy[:, 0]),
        ):
            with pytest.raises(TypeError, match="Dask"):
                call()


def test_xarray_around_dask(X):
    xarray = pytest.importorskip("xarray")
    assert_same(covary.var(xarray.DataArray(da.from_array(X, 7))), covary.var(X))
    assert dask.is_dask_collection(covary.center(xarray.DataArray(da.from_array(X, 7))))


@pytest.mark.parametrize("kind", ["array", "unknown array", "frame"])
def test_each_partition_is_read_once(kind, X, y):
    reads = collections.Counter()
    whole = np.c_[X, y, np.arange(N)]

    def load(start):
        reads[start] += 1
        return (
            as_pandas(whole[start : start + 20]) if kind == "frame" else whole[start : start + 20]
        )

    if kind == "frame":
        table = dd.from_map(load, [0, 20, 40], meta=as_pandas(whole[:0]))
        X, y, weights = table[["c0", "c1", "c2", "c3"]], table.c4, table.c5
    else:
        shape = (20 if kind == "array" else np.nan, 6)
        blocks = [da.from_delayed(dask.delayed(load)(k), shape, float) for k in (0, 20, 40)]
        table = da.concatenate(blocks)
        X, y, weights = table[:, :4], table[:, 4], table[:, 5]
    for call in (covary.regress, covary.fit_line, covary.gradient_descent, covary.cov):
        reads.clear()
        call(X, y, weights=weights)
        assert reads == {0: 1, 20: 1, 40: 1}


@pytest.mark.parametrize(
    "call",
    [covary.var, covary.cov, covary.pca, lambda X: covary.center(X).sum().compute()],
    ids=["var", "cov", "pca", "center"],
)
def test_partitions_are_not_gathered(call):
    import tracemalloc

    lazy = da.random.default_rng(0).random((200_000, 8), chunks=(5000, 8))
    call(lazy[:100])
    tracemalloc.start()
    call(lazy)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < lazy.nbytes / 4


def test_on_worker_processes(X, y, weights, tmp_path):
    distributed = pytest.importorskip("distributed")
    table = as_pandas(X).assign(y=y, w=weights, note="text")
    dd.from_pandas(table, npartitions=6).to_parquet(tmp_path / "table")
    columns = ["c0", "c1", "c2", "c3"]
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path),
    )
    with cluster, distributed.Client(cluster) as client, dask.config.set(scheduler=client.get):
        table = dd.read_parquet(tmp_path / "table")
        kept = table[table.w > 0]  # which empties two partitions
        check(covary.regress, kept[columns], kept.y, weights=kept.w, cov_type="HC1")
        check(covary.corr, table[columns], nan_policy="pairwise")
        check(covary.center, kept[columns], atol=1e-14)
        check(covary.pca(table[columns], 2).transform, table[columns])
        lazy = da.from_array(X, (7, 3)).persist()
        check(covary.fit_line, y, lazy)
        check(covary.center, lazy, atol=1e-14)
        check(covary.gradient_descent, table.persist()[columns], y, rtol=1e-6)
        check(covary.center, table.persist()[columns], atol=1e-14)
        check(covary.regress, unknown(X, 30), unknown(y, 31))
        check_error(covary.regress, lazy, np.r_[y[1:], np.nan])
        assert all(client.run(lambda: "covary._dask" in __import__("sys").modules).values())


@pytest.fixture(params=["pandas", "polars", "pyarrow"])
def held(request):
    library = pytest.importorskip(request.param)
    make = library.table if request.param == "pyarrow" else library.DataFrame
    return lambda frame: make({name: frame[name].to_numpy() for name in frame})


@pytest.mark.parametrize(
    "call",
    [
        lambda table, series: covary.mean(table, axis=1, weights=series),
        lambda table, series: covary.fit_line(series, table, axis=1).slope,
        lambda table, series: covary.cov(table, axis=1, weights=series),
        lambda table, series: covary.cov(table, series, axis=-1, weights=da.ones(4, chunks=1)),
    ],
)
@pytest.mark.parametrize("partitions", [1, 2])
def test_a_series_along_the_columns_must_be_in_their_order(call, partitions, held, X):
    table, series = held(pd.DataFrame(X, columns=list("abcd"))), pd.Series([1.0, 2, 3, 5])
    aligned, reverse = (
        dd.from_pandas(series.set_axis(list(labels)), partitions, sort=False)
        for labels in ("abcd", "dcba")
    )
    np.testing.assert_allclose(call(table, aligned), call(X, series.to_numpy()), 1e-9)
    with pytest.raises(ValueError, match="differs from the columns"):
        call(table, reverse)


@pytest.mark.parametrize("axis", [0, 1, None])
def test_reordered_columns_are_not_paired_by_position(axis, held, X):
    frame = pd.DataFrame(X, columns=list("abcd"))
    lazy, weights = dd.from_pandas(frame, 3), da.ones(X.shape, chunks=(25, 1))
    expected = covary.cov(X, X, axis=axis)
    np.testing.assert_allclose(covary.cov(lazy, held(frame), axis=axis), expected, 1e-9)
    for x, given in ((lazy, None), (frame, weights)):
        with pytest.raises(ValueError, match="different columns"):
            covary.cov(x, held(frame[list("dcba")]), axis=axis, weights=given)


def test_starting_coefficients_must_be_in_the_order_of_the_columns(X, y):
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abcd")), 3)
    covary.gradient_descent(frame, y, coef_init=pd.Series(1.0, list("abcd")))
    with pytest.raises(ValueError, match="differs from the columns"):
        covary.gradient_descent(frame, y, coef_init=pd.Series(1.0, list("dcba")))
