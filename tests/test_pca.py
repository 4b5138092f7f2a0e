"""Principal components on every route, against LAPACK's SVD of accurately centred data."""

from functools import cache

import numpy as np
import pytest
from reference import KINDS, assert_near, awkward, centred, sample, slow_rows, with_spectrum

import covary
from covary import _krylov, _lapack, _spectrum

pytestmark = pytest.mark.usefixtures("instruction_set")

SHAPES = {"small": (30, 4), "small and wide": (6, 30), "tall": (3000, 4), "wide": (24, 500)}
SHAPES |= {"many columns": (330, 33), "square": (101, 101)}
LARGE = (400, 300)  # enough both ways for Krylov's method to have room


class Answer:
    def __init__(self, X, weights=None, scale=False):
        self.X, self.options = X, {"weights": weights, "scale": scale}
        self.rows = slow_rows(X, weights, scale)
        self.deviations = np.linalg.svd(self.rows, compute_uv=False)

    def check(self, n_components=None, **options):
        result = covary.pca(self.X, n_components, **self.options, **options)
        axes, expected = result.components, self.deviations[: result.n_components]
        relative = 1e-4 if self.X.dtype.char in "fe" else 1e-9
        allowed = np.maximum(relative * expected, 1e-13 * expected[0])
        assert_near(np.hypot.reduce(result.loadings, axis=1), expected, 1, allowed)
        assert_near(np.hypot.reduce(self.rows @ axes.T, axis=0), expected, 1, allowed)
        assert_near(axes @ axes.T, np.eye(len(axes)), 1e-9, 1)
        shares = (expected / np.hypot.reduce(self.deviations)) ** 2
        assert_near(result.explained_variance_ratio, shares, 2 * relative, 1)
        tie = max(relative, 10 * np.finfo("f2").eps * (self.X.dtype == "f2"))
        assert np.all(axes.max(axis=1) >= (1 - tie) * abs(axes).max(axis=1))
        return result


@cache
def hard(kind, shape, scale):
    return Answer(*awkward(kind, np.random.default_rng(shape), shape), scale)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", KINDS)
def test_hard_data(kind, shape):
    hard(kind, SHAPES[shape], False).check()
    hard(kind, SHAPES[shape], True).check(2)
    hard(kind, SHAPES[shape], True).check(2, solver="svd")


@cache
def graded(shape, smallest, dtype):
    deviations = np.geomspace(1, smallest, min(shape[0] - 1, shape[1]))
    return Answer(with_spectrum(np.random.default_rng(shape), *shape, deviations).astype(dtype))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("smallest", [1e-1, 2e-3, 1e-5, 1e-9, 1e-15])
def test_graded_spectra(smallest, shape):
    for dtype in ["f8", "f4"]:
        for n_components in [None, 3, 0.999]:
            graded(SHAPES[shape], smallest, dtype).check(n_components)


@pytest.mark.parametrize("smallest", [2e-3, 7e-4, 1e-9])
def test_many_tasks(smallest, rng):
    """Repeating the rows leaves the axes as they were, and makes rounding errors lean one way."""
    for _ in range(3):
        X = with_spectrum(rng, 4, 3, np.geomspace(1, smallest, 3))
        expected = Answer(X).deviations * np.sqrt(3 * 200_000)
        values = covary.pca(np.tile(X, (200_000, 1))).singular_values
        assert_near(values, expected, 1, np.maximum(1e-9 * expected, 1e-13 * expected[0]))


@cache
def embeddings(kind):
    rng = np.random.default_rng(8)
    if kind.startswith("two values"):
        X = rng.integers(0, 2, (5000, 64)) * rng.uniform(0.5, 1)
        X[:, 1] = X[:, 0] + float(kind.split()[-1]) * X[:, 1]
    else:
        X = with_spectrum(rng, 4100, 64, np.geomspace(1, 1e-4 if kind == "steep" else 0.1, 64))
        X = (X + 100 * (kind == "offset")) * {"huge": 1e25, "tiny": 1e-25}.get(kind, 1)
    return Answer(X.astype("f2" if kind == "float16" else "f4"))


@pytest.mark.parametrize(
    "kind",
    ["gentle", "steep", "offset", "huge", "tiny", "float16", "two values 0.1", "two values 0.03"],
)
def test_float32_arithmetic_is_used_only_where_it_is_enough(kind):
    embeddings(kind).check()
    embeddings(kind).check(8)


@cache
def large(kind):
    rng = np.random.default_rng(0)
    rows, columns = LARGE
    signal = {"tied": [3, 3, 3, 1], "steep": [1, 1e-4, 1e-8], "rank 1": [1]}.get(kind, [9, 5, 3, 2])
    noise = {"flat": 3, "steep": 1e-11, "rank 1": 0}.get(kind, 1e-3)
    X = with_spectrum(rng, rows, columns, signal) + noise * rng.standard_normal(LARGE)
    if kind == "float32":
        return Answer((X + 100).astype(np.float32))
    if kind == "weighted and scaled":
        return Answer(X + 1e6, rng.uniform(0, 2, rows) * (np.arange(rows) % 9 > 0), True)
    return Answer(X.T if kind == "wide" else X)


@pytest.mark.parametrize(
    ("kind", "iterative"),
    [
        *[(kind, True) for kind in ["gap", "tied", "wide", "float32", "weighted and scaled"]],
        *[(kind, False) for kind in ["flat", "steep", "rank 1"]],
    ],
)
def test_few_components_of_a_large_matrix(kind, iterative, monkeypatch):
    """Krylov's method answers where it can vouch for the result, and otherwise gives way."""
    found, top_axes = [], _krylov.top_axes
    monkeypatch.setattr(_krylov, "top_axes", lambda *a: found.append(top_axes(*a)) or found[-1])
    monkeypatch.setattr(_krylov, "affordable_passes", lambda *_: 9)
    large(kind).check(3)
    assert [pairs is not None for pairs in found] == [iterative]


def test_krylovs_method_is_tried_only_where_it_may_repay():
    assert _krylov.affordable_passes(20_000, 4000, 20) >= 5 > _krylov.affordable_passes(*LARGE, 3)


def test_no_result_depends_on_a_seed(monkeypatch):
    monkeypatch.setattr(_krylov, "affordable_passes", lambda *_: 9)
    state = np.random.get_state()
    first = covary.pca(large("tied").X, 3).components
    assert np.random.get_state()[2] == state[2]
    np.random.random()
    assert np.array_equal(covary.pca(large("tied").X, 3).components, first)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("scale", [False, True])
def test_the_three_solvers_agree(scale, shape):
    answer = hard("weights", SHAPES[shape], scale)
    auto = answer.check(3)
    for solver in ["svd", "covariance"]:
        other = answer.check(3, solver=solver)
        for name in ["components", "singular_values", "mean", "scale", "n", "rank"]:
            assert_near(
                getattr(other, name), getattr(auto, name), 1e-9, np.max(getattr(auto, name))
            )


@pytest.mark.parametrize("rows", [20, 6000])
@pytest.mark.parametrize("solver", ["auto", "svd", "covariance"])
def test_the_first_of_tied_entries_is_positive(solver, rows, rng):
    for _ in range(10):
        x = rng.standard_normal(rows)
        axis = covary.pca(np.c_[x, 0.3 - x], 1, solver=solver).components[0]
        assert_near(axis, [0.5**0.5, -(0.5**0.5)], 1e-9)


@pytest.mark.parametrize("shape", [(40, 6), (2000, 6), (330, 33), (24, 500)])
@pytest.mark.parametrize(
    ("choice", "count"), [(2, 2), (0.4, 1), (0.5, 1), (0.51, 2), (0.95, 4), ("elbow", 3)]
)
def test_choosing_how_many(choice, count, shape, rng):
    variances = [50, 38, 5, 4, 2, 1]
    result = covary.pca(with_spectrum(rng, *shape, np.sqrt(variances)), choice)
    assert result.n_components == count
    assert_near(result.explained_variance, variances[:count], 1e-9)
    assert_near(result.singular_values**2, np.multiply(variances[:count], shape[0] - 1), 1e-9)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dtype", "offset"), [("f8", 0), ("f8", 1e6), ("f4", 10)])
def test_rank_and_whitening_ignore_rounding(dtype, offset, shape, rng):
    X = (with_spectrum(rng, *SHAPES[shape], [9, 1, 0.1]) + offset).astype(dtype)
    result = covary.pca(X, whiten=True)
    assert (result.rank, result.n_components) == (3, min(X.shape))
    scores = result.transform(X)
    assert_near(np.cov(scores[:, :3].T), np.eye(3), 1e-4, 1)
    assert not scores[:, 3:].any()
    assert covary.pca(X, 2).rank == 2


@pytest.mark.parametrize("rows", [40, 6000])
def test_whitening_a_faint_component(rows, rng):
    X = with_spectrum(rng, rows, 2, [1, 1e-9])
    assert_near(np.cov(covary.pca(X, whiten=True).transform(X).T), np.eye(2), 1e-5, 1)


@pytest.mark.parametrize("shape", SHAPES)
def test_constant_columns_take_no_part(shape, rng):
    X = sample(rng, SHAPES[shape])
    X[:, 1] = 1e15 / 7
    result = Answer(X, scale=True).check(3)
    assert result.scale[1] == 1
    assert_near(result.components[:, 1], np.zeros(3), 1e-12, 1)
    nothing = covary.pca(np.full(X.shape, 0.1))
    assert nothing.rank == 0 and not nothing.explained_variance.any()


@pytest.mark.parametrize("kind", ["offset 1e14", "huge", "tiny", "int64", "mixed units"])
@pytest.mark.parametrize("shape", ["small", "tall", "wide"])
def test_scores_of_hard_data(shape, kind):
    answer = hard(kind, SHAPES[shape], True)
    result = covary.pca(answer.X, 3, scale=True)
    expected = answer.rows @ result.components.T * np.sqrt(len(answer.X) - 1)
    assert_near(result.transform(answer.X), expected, 1e-11, abs(expected).max())


def test_variances_beyond_the_float_range_are_infinite():
    result = covary.pca(hard("huge", SHAPES["small"], False).X)
    assert np.isposinf(result.explained_variance).all()
    assert "inf" in result.summary()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("whiten", [False, True])
def test_reconstruction(whiten, shape, rng):
    X = sample(rng, SHAPES[shape]) - 1e6 + 5
    full = covary.pca(X, scale=True, whiten=whiten)
    assert_near(full.inverse_transform(full.transform(X)), X, 1e-9, 1)
    assert_near(full.scale, X.std(axis=0, ddof=1), 1e-12)
    some = covary.pca(X, 2, whiten=whiten)
    lost = np.sum((some.inverse_transform(some.transform(X)) - X) ** 2) / (len(X) - 1)
    assert_near(lost, X.var(axis=0, ddof=1).sum() - some.explained_variance.sum(), 1e-9)


@pytest.mark.parametrize(("given", "output"), [("f2", "f4"), ("f4", "f4"), ("i4", "f8")])
def test_types_of_results(given, output, rng):
    X = sample(rng, (20, 3), given)
    result = covary.pca(X, 2)
    assert result.components.dtype == result.explained_variance.dtype == np.float64
    assert result.transform(X).dtype == result.inverse_transform(X[:, :2]).dtype == output


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("solver", ["auto", "svd", "covariance"])
def test_gaps(solver, shape, rng):
    X = sample(rng, SHAPES[shape])
    expected = Answer(X[1:]).deviations[:2] ** 2
    X[0, 1] = np.nan
    result = covary.pca(X, 2, solver=solver, nan_policy="omit")
    assert result.n == len(X) - 1
    assert_near(result.explained_variance, expected, 1e-9)
    assert np.isnan(covary.pca(X, 2, solver=solver, nan_policy="propagate").components).all()


def test_one_row_has_a_mean_and_no_variance():
    result = covary.pca([[1, 2, 3]])
    assert_near([*result.mean, *result.explained_variance, result.rank], [1, 2, 3, np.nan, 0], 0)


@pytest.mark.parametrize("smallest", [0.5, 0.02, 1e-5])
@pytest.mark.parametrize(("columns", "count"), [(40, 33), (131, 17), (768, 50)])
@pytest.mark.parametrize("whiten", [False, True])
def test_float32_scores_keep_their_digits(smallest, columns, count, whiten, rng):
    spectrum = np.r_[np.geomspace(1, smallest, count), np.full(columns - count, smallest / 20)]
    X = np.float32(with_spectrum(rng, 1003, columns, spectrum))
    result = covary.pca(X, count, whiten=whiten)
    expected = result.transform(X.astype(np.float64))
    scores = result.transform(X)
    assert scores.dtype == np.float32
    assert np.all(np.abs(scores - expected) <= 1e-4 * expected.std(axis=0))


@pytest.mark.parametrize("size", [1, 2, 3, 8, 9, 48, 49, 140])
@pytest.mark.parametrize(
    "kind", ["random", "graded", "close", "tied", "diagonal", "blocks", "zero"]
)
def test_leading_eigenpairs(kind, size, rng):
    values = {
        "graded": np.geomspace(1, 1e-10, size),
        "close": 1 - 1e-10 * np.arange(size),
        "tied": np.where(np.arange(size) < 3, 2.0, 1.0),
        "zero": np.zeros(size),
    }.get(kind, np.sort(rng.random(size))[::-1])
    turn = np.eye(size)[rng.permutation(size)]
    for part in {"diagonal": [], "blocks": np.array_split(range(size), 2)}.get(kind, [range(size)]):
        turn[part] = np.linalg.qr(rng.standard_normal((len(part),) * 2))[0] @ turn[part]
    for unit in [1, 1e190, 1e-190]:
        matrix = turn.T * values @ turn
        for count in {1, (size + 3) // 4, size}:
            found, vectors = _lapack.top_eigenpairs((matrix + matrix.T) / 2 * unit, count)
            assert_near(found / unit, values[:count], 1e-14, 1)
            assert_near(vectors @ vectors.T, np.eye(count), 1e-12, 1)
            assert_near(vectors @ matrix, values[:count, None] * vectors, 1e-13, 1)


@pytest.mark.parametrize("shape", [(10, 2), (47, 5), (48, 49), (49, 48), (13, 1100), (512, 17)])
@pytest.mark.parametrize("scale", [False, True])
def test_few_rows_are_decomposed_in_one_step(scale, shape, rng, monkeypatch):
    monkeypatch.setattr(_spectrum, "factor", None)
    monkeypatch.setattr(_spectrum, "comoments", None)
    monkeypatch.setattr(_spectrum, "Columns", None)
    X, weights = sample(rng, shape), rng.uniform(1, 9, shape[0])
    Answer(X, None, scale).check(2)
    X[0], weights[0] = np.inf, 0
    result = Answer(X, weights, scale).check(2)
    assert_near(result.mean, X[1] - centred(X[1:], weights[1:, None])[0], 1e-15)


@pytest.mark.parametrize("rows", [40, 3000])
@pytest.mark.parametrize("smallest", [1e-4, 1e-7, 1e-11, 0])
def test_one_faint_component_is_measured_along_its_axis(smallest, rows, rng, monkeypatch):
    Answer(with_spectrum(rng, rows, 4, [1, 0.5, 0.05, smallest])).check(4)  # by any route
    monkeypatch.setattr(_spectrum, "factor", None)
    Answer(with_spectrum(rng, rows, 9, [*np.geomspace(1, 0.05, 8), smallest])).check(9)


@pytest.mark.parametrize("shape", [(300, 60), (30, 200)])
@pytest.mark.parametrize("smallest", [0.1, 1e-12])
def test_few_components_of_a_stream(smallest, shape, rng):
    answer = graded(shape, smallest, "f8")
    moments = sum(covary.Moments().update(batch) for batch in np.split(answer.X, 3))
    for count in [1, 5, 25]:
        result, expected = moments.pca(count), answer.deviations[:count]
        allowed = np.maximum(1e-9 * expected, 1e-13 * expected[0])
        assert_near(np.sqrt(result.explained_variance), expected, 1, allowed)
        assert_near(
            np.hypot.reduce(answer.rows @ result.components.T, axis=0), expected, 1, allowed
        )
