"""A stream of batches, merged in any order, answers as the whole data do."""

import copy
import itertools
import json
import pickle
import threading
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary
from covary import Moments, _stream

N = 300


@pytest.fixture(autouse=True, params=["usual backlog", "short backlog", "no backlog"])
def backlog(request, monkeypatch):
    """These data would all wait in the usual one, and never be merged."""
    if request.param != "usual backlog":
        rows = 11 if request.param == "short backlog" else 0
        monkeypatch.setattr(_stream, "_capacity", lambda columns: rows)


@pytest.fixture
def X(rng):
    return rng.normal(size=(N, 4)) @ rng.normal(size=(4, 4)) + [0, 10, 1.7e9, -3]


@pytest.fixture
def y(X, rng):
    return (X - X.mean(0)) @ [1, -2, 3, 0.5] + rng.normal(size=N)


def stream(size, X, y=None, weights=None, nan_policy="raise"):
    moments = Moments(nan_policy=nan_policy)
    for start in range(0, len(X), size):
        batch = [None if v is None else v[start : start + size] for v in (X, y, weights)]
        moments.update(*batch[:2], weights=batch[2])
    return moments


def assert_answers_as(moments, X, y, **options):
    for name in ("mean", "var", "std"):
        assert_allclose(getattr(moments, name)(), getattr(covary, name)(X, **options), 1e-12)
    assert_allclose(moments.var(ddof=0), covary.var(X, ddof=0, **options), 1e-12)
    assert_allclose(moments.cov(ddof=2), covary.cov(X, ddof=2, **options), 1e-11)
    assert_allclose(moments.corr(), covary.corr(X, **options), atol=1e-12)
    for model in ({}, {"alpha": 2.5}, {"intercept": False}):
        fit, expected = moments.regress(**model), covary.regress(X, y, **model, **options)
        for field in ("coef", "intercept", "n", "rank", "r2", "residual_std", "stderr"):
            assert_allclose(getattr(fit, field), getattr(expected, field), 1e-9, err_msg=field)
    for model in ({}, {"n_components": 0.9, "scale": True, "whiten": True}):
        axes, expected = moments.pca(**model), covary.pca(X, **model, **options)
        assert_allclose(axes.explained_variance, expected.explained_variance, 1e-9)
        assert_allclose(axes.transform(X[:9]), expected.transform(X[:9]), atol=1e-9)


@pytest.mark.parametrize("size", [1, 2, 5, 64, N])
@pytest.mark.parametrize("weighted", [False, True])
def test_any_batch_size(size, weighted, X, y, rng):
    weights = rng.integers(0, 4, N) * 0.3 if weighted else None
    assert_answers_as(stream(size, X, y, weights), X, y, weights=weights)


def test_large_batches_and_several_targets(rng):
    X = rng.normal(size=(9000, 12)) @ rng.normal(size=(12, 12)) + 100
    Y = X @ rng.normal(size=(12, 2)) + rng.normal(size=(9000, 2))
    assert_answers_as(stream(4000, X, Y), X, Y)


def test_merging_in_any_order(X, y):
    parts = [Moments().update(X[a:b], y[a:b]) for a, b in itertools.pairwise([0, 1, 1, 4, N])]
    before = pickle.dumps(parts)
    for a, b, c, d in itertools.permutations(parts):
        assert_answers_as((a + b).merge(c + d), X, y)
    assert_answers_as(sum(parts), X, y)
    assert pickle.dumps(parts) == before


def test_a_merged_summary_is_independent_of_its_parts(X):
    part = Moments().update(X)
    merged = (part + Moments()).update(X)
    assert (part.n, merged.n, (part + part).n) == (N, 2 * N, 2 * N)
    assert_allclose(merged.var(ddof=0), part.var(ddof=0), 1e-14)


def test_pickles_and_goes_on(X, y):
    moments = pickle.loads(pickle.dumps(Moments(nan_policy="omit").update(X[:9], y[:9])))
    assert_answers_as(moments.update(X[9:], y[9:]).update(X[:1], [np.nan]), X, y)


def test_a_reused_buffer_does_not_change_the_summary(X):
    moments, buffer = Moments(), np.empty((2, 4))
    for batch in np.split(X, N // 2):
        buffer[:] = batch
        moments.update(buffer)
    assert_allclose(moments.cov(), covary.cov(X), 1e-11)


@pytest.mark.parametrize("method", ["ols", "orthogonal"])
@pytest.mark.parametrize("size", [1, 2, 50])
@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_lines(method, size, unit, X, y, rng):
    x, y, weights = X[:, 2] * unit, y * unit, rng.uniform(0.5, 2, N)
    line = stream(size, x, y, weights).fit_line(method=method)
    expected = covary.fit_line(x, y, weights=weights, method=method)
    assert line.method == method
    for field in ("slope", "intercept", "r", "n", "mse", "slope_stderr", "intercept_stderr"):
        assert_allclose(getattr(line, field), getattr(expected, field), 1e-10, err_msg=field)


def test_undefined_lines_and_statistics():
    assert np.isnan(stream(2, [0.1] * 5, [1, 2, 3, 4, 6]).fit_line().slope)
    assert stream(2, [1, 2, 3, 4, 6], [0.1] * 5).fit_line().slope == 0
    one = Moments().update([[1, 2]], [3])
    assert_array_equal(one.mean(), [1, 2])
    assert np.isnan([*one.var(), *one.cov().flat, *one.corr().flat]).all()


@pytest.mark.parametrize("size", [1, 7])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_values(size, unit, X, y):
    X = X[:40] - [0, 0, 1.7e9, 0]
    y = y[:40]
    moments, plain = stream(size, X * unit, y * unit), covary.regress(X, y)
    assert_allclose(moments.std() / unit, covary.std(X), 1e-12)
    assert_allclose(moments.corr(), covary.corr(X), atol=1e-12)
    assert_allclose(moments.regress().coef, plain.coef, 1e-9)
    assert_allclose(moments.regress().stderr, plain.stderr, 1e-9)
    assert_allclose(moments.pca().singular_values / unit, covary.pca(X).singular_values, 1e-9)
    mixed = stream(size, X * [unit, 1 / unit, 1, 1])
    assert_allclose(mixed.cov()[0, 1], covary.cov(X)[0, 1], 1e-12)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_scale_of_the_weights_does_not_matter(unit, X, y, rng):
    weights = rng.uniform(0.5, 2, N) * np.linspace(1, 1000, N)
    moments, plain = stream(40, X, y, weights * unit), stream(40, X, y, weights)
    assert_allclose(moments.cov(), plain.cov(), 1e-11)
    assert_allclose(moments.var(), plain.var(), 1e-12)
    assert_allclose(moments.regress().stderr, plain.regress().stderr, 1e-9)
    assert_allclose(moments.pca().explained_variance, plain.pca().explained_variance, 1e-9)


@pytest.mark.parametrize("size", [1, 4])
def test_exact_cases(size):
    steps = np.array([1, 2, 6] * 4)
    assert stream(size, 2**62 + steps).var(ddof=0) == pytest.approx(14 / 3, 1e-14)
    constant = stream(size, np.c_[steps, np.full(12, 1e15 / 7)])
    assert constant.var()[1] == 0
    assert_array_equal(constant.corr(), [[1, np.nan], [np.nan, np.nan]])


def test_a_long_stream_does_not_drift(rng):
    values = 1.7e15 + rng.integers(0, 50, 5000)
    values[0] += 1e5
    exact = [Fraction(int(value)) for value in values]
    mean = sum(exact) / len(exact)
    variance = sum((value - mean) ** 2 for value in exact) / (len(exact) - 1)
    assert stream(1, values).var() == pytest.approx(float(variance), 1e-12)


@pytest.mark.parametrize("size", [3, 2500])
def test_small_components_survive(size, rng):
    basis = np.linalg.qr(rng.normal(size=(6, 6)))[0]
    X = (rng.normal(size=(min(100 * size, 6000), 6)) * np.logspace(0, -10, 6)) @ basis
    expected = covary.pca(X, solver="svd").singular_values
    assert_allclose(stream(size, X).pca().singular_values, expected, 1e-9, 1e-13 * expected[0])


def test_more_columns_than_rows(rng):
    X, y = rng.normal(size=(9, 40)), rng.normal(size=9)
    moments = stream(2, X, y)
    assert_allclose(moments.pca(8).components, covary.pca(X, 8).components, atol=1e-9)
    assert (moments.pca().n_components, moments.pca().rank) == (9, 8)
    assert_allclose(moments.regress().coef, covary.regress(X, y).coef, 1e-9)


def test_a_column_that_is_constant_within_each_batch(X, y):
    X[:, 0] = np.arange(N) // 50
    assert_answers_as(stream(50, X, y), X, y)


NIST_DIGITS = {
    **dict.fromkeys(["Longley", "NoInt1", "NoInt2", "Norris", "Pontius", "Wampler2"], 10.5),
    "Filip": 6,
    "Wampler5": 5.5,
    "Wampler4": 7,
    "Wampler1": 8,
    "Wampler3": 8,
}


@pytest.mark.parametrize("name", NIST_DIGITS)
def test_nist_in_three_batches(name, reference_data):
    folder = reference_data / "nist" / "linear"
    certified = json.loads((folder / "certified.json").read_text())[name]
    model, table = certified["model"], np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
    y, X = table[:, 0], table[:, 1:]
    if X.shape[1] == 1:
        X = X ** np.arange(1, model["degree"] + 1)
    parts = [Moments().update(X[rows], y[rows]) for rows in np.array_split(range(len(y)), 3)]
    expected = np.array(certified["coefficients"], float)
    for a, b, c in itertools.permutations(parts):
        fit = (a + b + c).regress(intercept=model["intercept"])
        estimates = np.append(fit.intercept, fit.coef)[-len(expected) :]
        assert_allclose(estimates, expected, 10 ** -NIST_DIGITS[name])


def test_omitting_drops_whole_rows(X, y):
    X[:20, 0] = X[99, 2] = y[150] = np.nan
    X[5, 1] = np.inf  # in a row that is dropped
    kept = ~np.isnan(np.c_[X, y]).any(axis=1)
    for size in (1, 10, N):
        assert_answers_as(stream(size, X, y, nan_policy="omit"), X[kept], y[kept])


@pytest.mark.parametrize("size", [1, 40])
@pytest.mark.parametrize("row", [0, 150])
def test_a_propagated_gap_spoils_only_its_column(size, row, X, y):
    Y = np.c_[y, y]
    Y[row, 0] = np.nan
    fit = stream(size, X, Y, nan_policy="propagate").regress()
    assert np.isnan(fit.coef[0]).all()
    assert_allclose(fit.coef[1], covary.regress(X, y).coef, 1e-9)
    X[row, 1] = np.nan
    moments = stream(size, X, y, nan_policy="propagate")
    for name in ("mean", "var", "cov", "corr"):
        assert_allclose(getattr(moments, name)(), getattr(covary, name)(X), 1e-11)
    assert np.isnan([*moments.regress().coef, *moments.pca().explained_variance]).all()
    assert np.isnan(stream(size, X[:, 1], y, nan_policy="propagate").fit_line().slope)
    assert np.isnan(stream(size, y, X[:, 1], nan_policy="propagate").fit_line().slope)


@pytest.mark.parametrize(
    ("X", "y", "weights", "message"),
    [
        ([[1, 2], [3, np.nan]], [1, 2], None, "missing value .* row 1, column 1"),
        ([[1, 2], [3, 4]], [1, np.inf], None, "y has an infinite value at row 1"),
        ([[1, 2, 3]], [1], None, "X has 3 columns"),
        ([1, 2], [1, 2], None, "one row must have shape"),
        ([[1, 2]], None, None, "y must be given"),
        ([[1, 2]], [[1, 2]], None, "y has 2 columns"),
        ([[1, 2]], [1, 2], None, "X has 1 rows but y has 2"),
        ([[1, 2]], [1], [-1], "weights must be finite and not negative"),
        ([["a", "b"]], [1], None, "text"),
    ],
)
def test_a_failed_update_changes_nothing(X, y, weights, message):
    moments = Moments().update([[1, 2], [2, 1], [6, 9]], [1, 2, 3])
    before = pickle.dumps(moments)
    with pytest.raises((ValueError, TypeError), match=message):
        moments.update(X, y, weights=weights)
    assert pickle.dumps(moments) == before


def test_batches_without_rows_change_nothing():
    for moments in (Moments(nan_policy="omit"), Moments(nan_policy="omit").update([[1, 2]])):
        before = pickle.dumps(moments)
        moments.update([]).update(np.empty((0, 2))).update([[np.nan, 1]])
        moments.update([[np.inf, 1]], weights=[0])
        assert pickle.dumps(moments) == before


def test_questions_that_cannot_be_answered():
    with pytest.raises(ValueError, match="no rows yet"):
        Moments().mean()
    with pytest.raises(ValueError, match="has no y"):
        Moments().update([1, 2]).regress()
    with pytest.raises(ValueError, match="one column of X"):
        Moments().update([[1, 2]], [1]).fit_line()
    with pytest.raises(ValueError, match="X has 3 columns"):
        Moments().update([[1, 2]]) + Moments().update([[1, 2, 3]])
    with pytest.raises(ValueError, match="y must be"):
        Moments().update([[1]], [2]) + Moments().update([[1, 2]])
    with pytest.raises(TypeError, match="must be a Moments"):
        Moments().merge([1, 2])
    with pytest.raises(ValueError, match="nan_policy"):
        Moments(nan_policy="pairwise")


def test_named_columns_are_matched(X, y):
    pd = pytest.importorskip("pandas")
    frame, Y = pd.DataFrame(X, columns=list("abcd")), pd.DataFrame({"u": y, "v": y**2})
    named = Moments().update(frame[9:100], Y[9:100])
    turned = Moments().update(frame[100:][list("cadb")], Y[100:][["v", "u"]])
    updated = Moments().update(X[:9], Y[:9].to_numpy()).update(frame[9:100], Y[9:100])
    updated.update(frame[100:][list("cadb")], Y[100:][["v", "u"]])
    for moments in (updated, Moments().update(X[:9], Y[:9].to_numpy()) + named + turned):
        assert_answers_as(moments, frame, Y)
        pd.testing.assert_frame_equal(moments.corr(), frame.corr())
        pd.testing.assert_series_equal(moments.mean(), frame.mean())
    with pytest.raises(ValueError, match="has the columns"):
        named.update(frame.rename(columns={"a": "e"}), Y)


def test_memory_does_not_grow_with_the_rows(rng):
    def peak(batches):
        tracemalloc.start()
        for _ in range(batches):
            moments.update(batch)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    batch = rng.normal(size=(50, 8))
    moments = Moments().update(batch)
    assert peak(1000) < peak(50) + 10 * batch.nbytes < 200_000
    assert len(pickle.dumps(moments)) < 2000


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda m: m + Moments()])
def test_copies_go_their_own_ways(duplicate, X, y):
    first = Moments().update(X[:3], y[:3])
    second = duplicate(first)
    for row in range(3, 99, 2):
        first.update(X[row : row + 1], y[row : row + 1])
        second.update(X[row + 1 : row + 2], y[row + 1 : row + 2])
    for moments, start in [(first, 3), (second, 4)]:
        rows = np.r_[:3, start:99:2]
        assert_answers_as(moments, X[rows], y[rows])


def test_reading_from_another_thread_loses_no_rows(rng):
    def read():
        while not done.is_set():
            means.append(moments.mean())

    values, means, done = rng.normal(size=3000), [], threading.Event()
    moments = Moments().update(values[:1])
    reader = threading.Thread(target=read)
    reader.start()
    for value in values[1:]:
        moments.update([value])
    done.set()
    reader.join()
    running = np.cumsum(values) / np.arange(1, 3001)
    assert all(np.abs(running - mean).min() < 1e-14 for mean in np.unique(means))
    assert moments.n == 3000
    assert_allclose(moments.var(), values.var(ddof=1), 1e-12)


def test_batches_of_different_types_and_weighting(rng):
    a, b = rng.normal(100, 1, size=(2, 40)).astype(np.float32)
    X, y = np.column_stack([a, b, a + b]), rng.normal(size=40)
    weights = np.r_[np.ones(10), rng.uniform(1, 2, 10), np.ones(20)]
    moments = Moments()
    for start in range(0, 40, 5):
        rows = slice(start, start + 5)
        batch = X[rows] if start == 5 else X[rows].astype(np.float64)
        moments.update(batch, y[rows], weights=weights[rows] if 10 <= start < 20 else None)
    fit, expected = moments.regress(), covary.regress(X, y, weights=weights)
    assert fit.rank == expected.rank == 2  # one batch was float32, so that is the columns' rounding
    assert_allclose(moments.cov(), covary.cov(X, weights=weights), 1e-12)
