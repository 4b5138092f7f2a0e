"""Every kernel, through the public API, on either side of each size at which its loops change."""

from copy import deepcopy
from functools import cache, cached_property

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from reference import (
    DTYPES,
    LAYOUTS,
    assert_near,
    centred,
    coefficient_error,
    exact_mse,
    exact_regression,
    laid_out,
    sample,
    slow_cov,
    slow_descent,
    slow_pca,
    slow_rows,
    slow_series,
    with_spectrum,
)

import covary

pytestmark = pytest.mark.usefixtures("instruction_set")


def around(*sizes):
    return [size + step for size in sizes for step in (-1, 0, 1)]


# Vectors, the pilot sample, blocks, dot products, runs, panels, and series long enough to be cut.
ROWS = [*range(3, 10), *around(16, 32, 64, 96, 128, 256, 512, 1024, 2048, 8192)]
# Vectors, tiles of 2, 3 and 6 vectors, changes of block height, tasks of whole series, and strips.
COLUMNS = [*range(1, 14), *around(16, 24, 32, 48, 64, 128, 256)]
MODES = ["plain", "weights", "gaps", "weights and gaps"]


class Case:
    """Data with its right answers, which every instruction set and layout then shares."""

    def __init__(self, shape, mode, dtype):
        rng = np.random.default_rng(shape)
        self.X, self.Y = np.moveaxis(sample(rng, (*shape, 2), dtype), -1, 0)
        self.y = self.Y[:, 0]
        self.weights, self.options = np.ones(shape[0]), {}
        if "weights" in mode:
            self.weights = rng.uniform(0.5, 2, shape[0])
            self.weights[4::7] = 0
            self.options["weights"] = self.weights
        if "gaps" in mode:
            for values, first in [(self.X, 3), (self.Y, 5)]:
                rows = np.arange(first, shape[0], 6)
                values[rows, rng.integers(shape[1], size=len(rows))] = np.nan
            self.options["nan_policy"] = "omit"
        self.row_weights = self.weights * ~np.isnan(self.X).any(axis=1)
        self.model_weights = self.row_weights * ~np.isnan(self.y)

    @cached_property
    def alone(self):
        return slow_series(self.X, self.X, self.weights[:, None])

    @cached_property
    def paired(self):
        return slow_series(self.X, self.Y, self.weights[:, None])

    @cached_property
    def cov(self):
        return slow_cov(self.X, self.row_weights)

    @cached_property
    def deviations(self):
        gaps = np.isnan(self.X)
        return np.where(gaps, np.nan, centred(self.X, self.weights[:, None] * ~gaps))

    @cached_property
    def coef(self):
        X, y = (slow_rows(a, self.model_weights) for a in (self.X, self.y[:, None]))
        return np.linalg.lstsq(X, y[:, 0], rcond=1e-12)[0]


@cache
def case_of(shape, mode="plain", dtype=np.float64):
    return Case(shape, mode, dtype)


def check_series(case, layout):
    X, Y = laid_out(case.X, layout), laid_out(case.Y, layout)
    alone, paired = case.alone, case.paired
    assert_near(covary.mean(X, **case.options), alone.mean, 1e-14)
    assert_near(covary.var(X, **case.options), alone.var, 1e-12)
    spread = np.sqrt(paired.var * paired.y_var)
    assert_near(covary.cov(X, Y, **case.options), paired.cov, 1e-12, spread)
    line = covary.fit_line(X, Y, **case.options)
    assert_near(line.n, paired.n, 0)
    assert_near(line.r, paired.corr, 1e-12, 1)
    assert_near(line.slope, paired.slope, 1e-12, spread / paired.var)
    assert_near(line.mse, paired.mse, 1e-12, paired.y_var)


def check_matrix(case, layout):
    matrix = covary.cov(laid_out(case.X, layout), **case.options)
    deviations = np.sqrt(case.cov.diagonal())
    assert_near(matrix, case.cov, 1e-12, np.outer(deviations, deviations))
    assert np.array_equal(matrix, matrix.T)


def check_centring(case, layout):
    result = covary.center(laid_out(case.X, layout), scale=True, **case.options)
    expected, present = case.deviations / np.sqrt(case.alone.var), case.weights > 0
    assert_near(result[present], expected[present], output_tolerance(result), 1)


def check_regression(case, layout):
    X = laid_out(case.X, layout)
    fit = covary.regress(X, laid_out(case.y, layout), **case.options)
    assert fit.n == np.count_nonzero(case.model_weights)
    assert_near(fit.coef, case.coef, 1e-9, np.linalg.norm(case.coef))


def output_tolerance(output):
    return 1e-6 if output.dtype == np.float32 else 1e-12


CHECKS = [check_series, check_matrix, check_centring, check_regression]


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("check", CHECKS)
class TestSizes:
    def test_every_count_of_rows(self, check, mode, layout):
        for rows in ROWS:
            check(case_of((rows, 3), mode), layout)

    def test_every_count_of_columns(self, check, mode, layout):
        for columns in COLUMNS:
            check(case_of((37, columns), mode), layout)

    def test_few_columns_in_one_run_and_in_many(self, check, mode, layout):
        for columns in range(1, 14):
            for rows in [97, 3001]:
                check(case_of((rows, columns), mode), layout)

    def test_several_blocks_both_ways(self, check, mode, layout):
        for shape in [(1031, 1), (1031, 2), (1031, 17), (263, 65), (515, 259)]:
            check(case_of(shape, mode), layout)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("check", CHECKS)
def test_every_type_in_every_layout(check, dtype):
    for layout in LAYOUTS:
        for shape, mode in [((41, 1), "plain"), ((41, 11), "weights"), ((1100, 9), "plain")]:
            check(case_of(shape, mode, dtype), layout)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("check", CHECKS)
def test_narrow_floats_with_gaps(check, layout, dtype):
    for columns in [1, 7, 8, 9, 17]:
        check(case_of((259, columns), "gaps", dtype), layout)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_weights_of_every_type(dtype):
    case = case_of((300, 5))
    weights = (np.arange(300) % 4).astype(dtype)
    matrix = slow_cov(case.X, weights)
    for layout in ["C", "strided", "reversed", "swapped"]:
        given = laid_out(weights, layout)
        assert_near(covary.cov(case.X, weights=given), matrix, 1e-12)
        assert_near(covary.var(case.X, weights=given), matrix.diagonal(), 1e-12)


def test_int64_of_every_size_is_rounded_once(rng):
    values = rng.integers(-(2**63), 2**63, 6400) >> np.arange(6400) % 64
    values[:4] = -(2**63), 2**63 - 1, 2**53 + 1, -(2**32)
    for layout in ["C", "strided"]:
        row = laid_out(values, layout)[None]
        assert_near(covary.mean(row), values.astype(float), 0)


def test_every_float16_is_decoded():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    assert_near(covary.mean(values[None]), values.tolist(), 0)


@pytest.mark.parametrize(
    ("shape", "mode", "layout"),
    [
        ((2**18 + 1, 1), "plain", "C"),
        ((2**18 + 1, 1), "weights and gaps", "C"),
        ((33_001, 9), "weights and gaps", "F"),
        ((33_001, 9), "plain", "C"),
        ((8192, 33), "weights", "F"),
        ((8193, 33), "weights", "F"),
        ((8193, 15), "gaps", "F"),
        ((8193, 16), "gaps", "F"),
        ((30, 10_001), "gaps", "C"),
        ((30, 10_001), "gaps", "F"),
    ],
)
def test_several_tasks(shape, mode, layout):
    for check in CHECKS if shape[0] > shape[1] else [check_series, check_centring]:
        check(case_of(shape, mode), layout)


@pytest.mark.parametrize(
    ("shape", "mode", "dtype"),
    [
        ((67, 513), "weights", np.float64),
        ((67, 2049), "gaps", np.float32),
        ((1024, 513), "plain", np.float64),
        ((1025, 512), "plain", np.float64),
        ((1025, 515), "weights and gaps", np.float64),
        ((1100, 259), "weights", np.int64),
        ((1025, 2048), "plain", np.float32),
    ],
)
def test_series_across_long_rows(shape, mode, dtype):
    check_series(case_of(shape, mode, dtype), "C")


def test_near_perfect_lines_across_long_rows():
    case = case_of((1025, 515))
    Y, some = 3 * case.X + 1e-8 * case.Y[::-1], [0, 257, 514]
    exact = [exact_regression(case.X[:, j], Y[:, j]).mse for j in some]
    assert_near(covary.fit_line(laid_out(case.X, "C"), Y).mse[some], exact, 1e-6)


@pytest.mark.parametrize("columns", around(1024))
def test_threads_share_one_large_matrix(columns):
    with covary.threads(3):
        check_matrix(case_of((21, columns), "weights and gaps"), "C")


def test_long_series_are_taken_in_groups():
    rows, columns = np.arange(8200), np.arange(2060)
    values = (rows[:, None] % 2 * (columns % 100)).astype(np.int8)
    assert_near(covary.var(values, ddof=0), (columns % 100) ** 2 / 4, 1e-12)


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("mode", ["gaps", "weights and gaps"])
def test_pairwise_matrices(mode, layout):
    for shape in [(37, p) for p in [1, 2, 3, *around(8, 16), 25]] + [(n, 5) for n in around(128)]:
        case = case_of(shape, mode)
        pairs = slow_series(case.X[:, :, None], case.X[:, None], case.weights[:, None, None])
        X, options = laid_out(case.X, layout), case.options | {"nan_policy": "pairwise"}
        assert_near(covary.cov(X, **options), pairs.cov, 1e-12, np.sqrt(pairs.var * pairs.y_var))
        assert_near(covary.corr(X, **options), pairs.corr, 1e-12, 1)


@pytest.mark.parametrize("columns", [1, 9, 33])
def test_a_gap_spoils_only_its_own_column(columns):
    for rows in [5, 17, 257]:
        case = case_of((rows, columns))
        for row, column in [(0, 0), (rows // 2, columns // 2), (rows - 1, columns - 1)]:
            X, spoiled = case.X.copy(), np.arange(columns) == column
            X[row, column] = np.nan
            for layout in ["C", "F"]:
                given = laid_out(X, layout)
                assert_near(covary.var(given), np.where(spoiled, np.nan, case.alone.var), 1e-12)
                assert np.array_equal(np.isnan(covary.cov(given)), spoiled | spoiled[:, None])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("order", ["C", "F"])
def test_centring_writes_all_of_out_and_nothing_else(order, dtype):
    for rows, columns in [(37, 1), (37, 7), (37, 9), (37, 257), (2049, 3)]:
        case = case_of((rows, columns))
        for step in [1, 2]:
            canvas = np.full((step * rows + 2, step * columns + 2), 7e7, dtype, order)
            out = canvas[1:-1:step, 1:-1:step]
            covary.center(case.X, out=out)
            assert_near(out, case.deviations, output_tolerance(out), 1)
            assert np.count_nonzero(canvas != 7e7) == out.size


@cache
def axes_of(columns, count):
    return covary.pca(case_of((columns + 3, columns)).X, count)


def check_projection(X, count, layout):
    model = deepcopy(axes_of(X.shape[1], count))  # without what another instruction set laid out
    scores = model.transform(laid_out(X, layout))
    deviations = X - model.mean
    tolerance, size = output_tolerance(scores), np.abs(X).max() + np.abs(model.mean).max()
    assert_near(scores, deviations @ model.components.T, tolerance, size)
    rebuilt = model.inverse_transform(laid_out(scores, layout))
    assert_near(rebuilt, scores @ model.components + model.mean, tolerance, size)


@pytest.mark.parametrize("layout", ["C", "F"])
def test_projections_of_every_size(layout):
    for rows in [1, 2, *ROWS[:-3], 70_001]:
        for count in [1, 3]:
            check_projection(case_of((rows, 3)).X, count, layout)
    for columns in COLUMNS[:-3]:
        for count in {1, (columns + 1) // 2, columns}:
            check_projection(case_of((37, columns)).X, count, layout)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize("layout", ["C", "F", "strided", "reversed"])
def test_few_and_many_scores_of_long_rows(layout, dtype):
    for columns in [49, 515]:
        X = (100 * case_of((67, columns)).X - 99e6).astype(dtype)
        for count in [1, 2, 3, 4, 8, 9, 17, columns]:
            check_projection(X, count, layout)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_columns_that_stream_from_memory(dtype):
    for shape in [(16_411, 8), (12_289, 17), (8191, 24), (513, 263)]:
        X = (100 * case_of(shape).X - 99e6).astype(dtype)
        for count in [1, 2, 3]:
            check_projection(X, count, "F")


@pytest.mark.parametrize("stride", [0, -8, 24, 2**40])
def test_an_axis_of_one_entry_may_have_any_stride(stride):
    case = case_of((67, 1))
    column = as_strided(case.X.copy(), (67, 1), (8, stride))
    row = as_strided(case.X.copy(), (1, 67), (stride, 8))
    assert_near(covary.var(column), case.alone.var, 1e-12)
    assert_near(covary.var(row, axis=1), case.alone.var, 1e-12)
    assert_near(covary.cov(column), case.cov, 1e-12)
    assert_near(covary.center(column), case.deviations, 1e-12, 1)
    assert_near(covary.regress(column, case.y).coef, case.coef, 1e-9)
    assert_near(covary.mean(row), case.X[:, 0], 0)


@pytest.mark.parametrize("layout", ["C", "F", "strided"])
def test_float32_scores_lose_nothing_to_an_offset(layout, rng):
    shapes = [(n, 35) for n in around(16, 32, 64, 1024)] + [(70, p) for p in around(2, 16, 32, 64)]
    for rows, columns in [*shapes, (4099, 67), (9, 1100)]:
        X = (1e5 + rng.standard_normal((rows, columns))).astype(np.float32)
        for count in {min(k, columns, rows - 1) for k in (1, 2, 3, 4, 5, 9, 33)}:
            model = covary.pca(X.astype(np.float64), count)
            deviations = centred(X, np.ones((rows, 1)))
            scores, length = (
                model.transform(laid_out(X, layout)),
                np.linalg.norm(deviations, axis=1),
            )
            assert_near(scores, deviations @ model.components.T, 1e-6, length.max())


@pytest.mark.parametrize("order", ["C", "F"])
def test_outputs_that_take_huge_pages(order):
    X = np.zeros((2**21 + 1, 2), np.int8, order)
    X[-1] = 1
    result = covary.center(X)
    assert result.flags[order]
    assert result.flags.writeable
    assert_near(result[[0, -1]], np.array([[0, 0], [1, 1]]) - 1 / len(X), 1e-15)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_projections_of_every_type(dtype):
    X = (np.arange(67 * 9).reshape(67, 9) % 7).astype(dtype)
    for layout in LAYOUTS:
        for count in [1, 4]:
            check_projection(X, count, layout)


@pytest.mark.parametrize("layout", ["C", "F"])
def test_error_and_gradient_of_every_size(layout):
    tall = [(n, p) for n in [1, 2, *ROWS, 110_001] for p in (1, 2, 3, 4)] + [
        (4099, 33),
        (1025, 515),
    ]
    for shape in tall + [(37, p) for p in [*COLUMNS, *around(512), 4099]]:
        X, y = case_of(shape).X - 1e6, case_of(shape).y - 1e6
        coef = np.linspace(-1, 2, shape[1])
        errors = X @ coef + 0.5 - y
        arguments = laid_out(X, layout), y, coef, 0.5
        assert_near(covary.mse(*arguments), np.mean(errors**2), 1e-12)
        expected = 2 * np.append(errors @ X, errors.sum()) / len(y)
        assert_near(
            np.append(*covary.mse_gradient(*arguments)), expected, 1e-12, max(abs(expected))
        )


@pytest.mark.parametrize("columns", [1, 2, 3])
@pytest.mark.parametrize("layout", ["C", "F"])
def test_the_error_of_a_few_float32_or_integer_columns(rng, columns, layout):
    X = rng.integers(-1000, 1000, (9001, columns))
    y, coef = X.sum(axis=1) + rng.integers(-9, 9, len(X)), np.ones(columns)
    expected = np.mean((X.sum(axis=1) - y) ** 2)
    for dtype in (np.float32, np.int64):
        arguments = laid_out(X.astype(dtype), layout), y.astype(dtype), coef, 0
        assert_near(covary.mse(*arguments), expected, 1e-12)
    # The later rows are too large for float64.
    X[2100:, 0] += 2**53
    y[2100:] += 2**53
    assert_near(covary.mse(laid_out(X, layout), y, coef, 0), expected, 1e-6)


def test_the_error_of_a_perfect_fit_whose_first_row_is_its_middle_one(rng):
    x = 1e6 * rng.standard_normal((101, 1))
    x[0] = x[50]
    arguments = x, 1.7 * x[:, 0], [1.7], 0
    assert_near(covary.mse(*arguments), exact_mse(*arguments)[0], 1e-6)


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("mode", ["plain", "weights"])
def test_descent_steps_of_every_size(mode, layout):
    for shape in [(37, p) for p in COLUMNS] + [(n, 1300) for n in [*around(8, 16), 1025]]:
        case = case_of(shape, mode)
        X, y, rate = laid_out(case.X - 1e6, layout), case.y - 1e6, 0.05 / shape[1]
        path = covary.gradient_descent(
            X, y, learning_rate=rate, tol=0, max_iter=3, history=True, **case.options
        ).history
        expected = slow_descent(X, y, rate, 3, np.zeros(shape[1]), 0, case.weights)
        assert_near(np.column_stack([path.coef, path.intercept, path.mse]), expected, 1e-12, 1)


@cache
def nearly_collinear(rows, mode):
    case = case_of((rows, 3), mode)
    X = (case.X - 1e6) @ [[1, 1, 0], [0, 1e-8, 0], [0, 0, 1]]
    y = X @ [1, 2, 3] + 1e-9 * (case.y - 1e6)
    return X, y, exact_regression(X, y, weights=case.model_weights)


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("mode", ["plain", "weights and gaps"])
def test_residuals_in_twice_the_precision(mode, layout):
    for rows in [*around(16, 64, 256), 2501]:
        X, y, exact = nearly_collinear(rows, mode)
        fit = covary.regress(laid_out(X, layout), y, **case_of((rows, 3), mode).options)
        assert coefficient_error(fit.coef, exact) < 1e-9
        assert_near(fit.residual_std, exact.residual_std, 1e-6)


@pytest.mark.parametrize("layout", ["C", "F"])
def test_residuals_of_near_perfect_lines(layout):
    for shape in [(n, 2) for n in [7, *around(256, 1024)]] + [(9, 17)]:
        case = case_of(shape)
        Y = 3 * case.X + 1e-8 * case.Y[::-1]
        exact = [exact_regression(x, y).mse for x, y in zip(case.X.T, Y.T)]
        assert_near(covary.fit_line(laid_out(case.X, layout), laid_out(Y, layout)).mse, exact, 1e-6)


@cache
def partly_weak(columns, weak):
    deviations = np.where(np.arange(columns) < weak, 1e-7, 1)
    X = with_spectrum(np.random.default_rng(weak), 10_000 // columns + 9, columns, deviations)
    return X, slow_pca(X)[0]


@pytest.mark.parametrize("layout", ["C", "F"])
def test_further_passes_over_weak_columns(layout):
    for columns, weak in [(3, 1), (8, 7), (9, 8), (17, 9), (18, 16), (31, 17), (50, 25), (51, 49)]:
        X, expected = partly_weak(columns, weak)
        deviations = np.sqrt(covary.pca(laid_out(X, layout)).explained_variance)
        assert_near(deviations, expected, 1e-13, 1)


@cache
def single_precision(columns, mode):
    case = case_of((4099, columns), mode, np.float32)
    return case, np.linalg.eigvalsh(case.cov)[::-1]


@pytest.mark.parametrize("mode", ["plain", "weights and gaps"])
@pytest.mark.parametrize("columns", [64, 65, 79, 97])
def test_float32_products(columns, mode):
    case, expected = single_precision(columns, mode)
    assert_near(covary.pca(case.X, **case.options).explained_variance, expected, 1e-4)


@pytest.mark.parametrize("layout", ["C", "F"])
def test_products_of_the_rows_of_wide_data(layout):
    for rows in [*range(17, 24), *around(120, 128, 240)]:
        X = case_of((rows, 1030)).X
        deviations, axes = (part[:3] for part in slow_pca(X))
        fit = covary.pca(laid_out(X, layout), 3)
        assert_near(np.sqrt(fit.explained_variance), deviations, 1e-12)
        assert_near(abs(fit.components), abs(axes), 1e-9, 1)
