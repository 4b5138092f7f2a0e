"""Bad input gets an error that names the argument, the cause and the place."""

import datetime

import numpy as np
import pytest
from numpy import inf, nan
from scipy import sparse

import covary

X = np.array([[1.0, 2], [2, 1], [4, 4], [7, 5], [9, 3]])
y = np.array([1.0, 3, 2, 6, 8])

OF_SERIES = [covary.mean, covary.var, covary.std, covary.cov, covary.corr]
OF_PAIRS = [covary.cov, covary.corr, covary.fit_line]
OF_MATRICES = [covary.center, covary.pca]
MODELS = [covary.regress, covary.gradient_descent]


def entry_points():
    """Each function with the names of the data arguments that it is given."""
    calls = [(f, ["x"]) for f in OF_SERIES] + [(f, ["x", "y"]) for f in OF_PAIRS]
    calls += [(f, ["X"]) for f in OF_MATRICES] + [(f, ["X", "y"]) for f in MODELS]
    return [pytest.param(f, names, id=f"{f.__name__}({', '.join(names)})") for f, names in calls]


every_function = pytest.mark.parametrize(("function", "names"), entry_points())


def call(function, names, **changes):
    return function(**{name: y if name == "y" else X for name in names} | changes)


def changed(values, place, value):
    values = values.copy()
    values[place] = value
    return values


@every_function
@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (list("12345"), "text"),
        (np.array([1, 2, "3", 4, 5], object), "text"),
        (y + 0j, "complex"),
        (sparse.csr_matrix(X), "sparse.*toarray"),
        (np.arange(5).astype("M8[D]"), r"dates.*timedelta64\(1, 'D'\)"),
        (np.arange(5).astype("m8[s]"), "durations"),
        ([datetime.date(2024, 1, day) for day in range(1, 6)], "dates"),
        ({1, 2, 3, 4, 5}, "set"),
    ],
)
def test_values_that_are_not_real_numbers(function, names, values, cause):
    for name in [*names, "weights"]:
        with pytest.raises(TypeError, match=f"^{name} .*{cause}"):
            call(function, names, **{name: values})


@every_function
def test_wrong_shapes(function, names):
    for name in names:
        with pytest.raises(ValueError, match=f"^{name} is not a rectangular"):
            call(function, names, **{name: [[1, 2], [3]]})
        with pytest.raises(ValueError, match=rf"^{name} .*shape \(\)"):
            call(function, names, **{name: 3.0})
    for name in [*names[1:], "weights"]:
        with pytest.raises(ValueError, match=f"5 rows but {name} has 4"):
            call(function, names, **{name: y[:4]})


@every_function
def test_empty_data(function, names):
    with pytest.raises(ValueError, match=f"^{names[0]} is empty"):
        function(*[[]] * len(names))
    with pytest.raises(ValueError, match=f"^{names[0]} is empty"):
        call(function, names, **{names[0]: X[:, :0]})


@every_function
@pytest.mark.parametrize("weight", [-1, nan, inf])
def test_impossible_weights(function, names, weight):
    with pytest.raises(ValueError, match=f"^weights .* row 3 has {weight}"):
        call(function, names, weights=changed(y, 3, weight))


@every_function
def test_an_unknown_nan_policy(function, names):
    with pytest.raises(ValueError, match=r"^nan_policy .*'omit'.* not 'drop'"):
        call(function, names, nan_policy="drop")


@every_function
@pytest.mark.parametrize("shape", [(9, 3), (40_000, 3), (30, 500)])
def test_a_refused_gap_is_located(function, names, shape, rng):
    data = {name: rng.standard_normal(shape[0] if name == "y" else shape) for name in names}
    row = shape[0] - 2
    for name in names:
        place, words = (row, f"row {row}") if name == "y" else ((row, 2), f"row {row}, column 2")
        spoiled = changed(data[name], place, nan)
        for given in [spoiled, np.ma.masked_array(data[name], np.isnan(spoiled))]:
            with pytest.raises(ValueError, match=f"^{name} has a missing .*{words}.*omit"):
                function(**data | {name: given}, nan_policy="raise")


@pytest.mark.parametrize("shape", [(9, 1), (9, 3), (40_000, 3), (30, 500)])
@pytest.mark.parametrize("nan_policy", ["raise", "omit", "propagate"])
def test_models_refuse_an_infinity(nan_policy, shape, rng):
    X, y = rng.standard_normal(shape), rng.standard_normal(shape[0])
    spoiled, message = changed(X, (7, 0), -inf), "^X has an infinite value at row 7, column 0"
    for solver in ["auto", "svd", "covariance"]:
        with pytest.raises(ValueError, match=message):
            covary.pca(spoiled, solver=solver, nan_policy=nan_policy)
    for function in MODELS:
        with pytest.raises(ValueError, match=message):
            function(spoiled, y, nan_policy=nan_policy)
        with pytest.raises(ValueError, match=r"^y has an infinite value at row 5"):
            function(X, changed(y, 5, inf), nan_policy=nan_policy)


@pytest.mark.parametrize("function", [*MODELS, lambda X, y, **options: covary.pca(X, **options)])
def test_models_need_a_row_and_refuse_gaps_by_default(function):
    with pytest.raises(ValueError, match="missing value"):
        function(changed(X, 1, nan), y)
    with pytest.raises(ValueError, match="no rows are left"):
        function(X * nan, y, nan_policy="omit")
    with pytest.raises(ValueError, match="no rows are left"):
        function(X, y, weights=0 * y)


def test_a_gap_in_a_row_without_weight_is_not_the_one_reported():
    with pytest.raises(ValueError, match="row 3"):
        covary.regress(changed(X, [1, 3], nan), y, weights=changed(y, 1, 0))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: covary.var(X, axis=2), "axis 2 is out of range"),
        (lambda: covary.var([10**30, 10**30 + 2]), "^x .*does not fit in 64 bits"),
        (lambda: covary.var(X, ddof=-1), "ddof .* not -1"),
        (lambda: covary.var(X, nan_policy="pairwise"), "nan_policy"),
        (lambda: covary.cov(X, axis=None), "axis=None"),
        (lambda: covary.cov(X, y, axis=None), r"equal shapes.*\(5, 2\).*\(5,\)"),
        (lambda: covary.cov(X, np.ones((5, 3))), "do not broadcast"),
        (lambda: covary.cov(X[None]), "x must have 1 or 2 dimensions"),
        (lambda: covary.cov(X, weights=X), "weights must have one entry per row"),
        (lambda: covary.center(X, out=np.empty((2, 5))), r"out has shape \(2, 5\)"),
        (lambda: covary.center(X, out=np.broadcast_to(0.0, X.shape)), "out must be writable"),
        (lambda: covary.center(X, out=X[::-1]), "out overlaps X"),
        (lambda: covary.fit_line(y, y, method="tls"), "method .*'orthogonal'"),
        (lambda: covary.regress(X, X[:, :, None]), "y must have 1 or 2 dimensions"),
        (lambda: covary.regress(X, y, alpha=-1), "alpha"),
        (lambda: covary.regress(X, y, alpha=nan), "alpha"),
        (lambda: covary.regress(X, y, cov_type="HC4"), "cov_type .*'HC3'"),
        (lambda: covary.regress(X, y).conf_int(95), "level must be between 0 and 1"),
        (lambda: covary.regress(X, y).predict(X.T), "5 columns, but the fit had 2"),
        (lambda: covary.regress(X, y).predict([1, 2]), r"one row must have shape \(1,"),
        (lambda: covary.regress(X, y).predict_interval(X, "mean"), "kind .*'prediction'"),
        (lambda: covary.gradient_descent(X, X), "y must be one column"),
        (lambda: covary.gradient_descent(X, y, learning_rate=0), "learning_rate .*positive"),
        (lambda: covary.gradient_descent(X, y, learning_rate="fast"), "learning_rate .*'auto'"),
        (lambda: covary.gradient_descent(X, y, tol=-1), "tol"),
        (lambda: covary.gradient_descent(X, y, max_iter=-1), "max_iter"),
        (lambda: covary.gradient_descent(X, y, max_iter=2.5), "max_iter .*whole"),
        (lambda: covary.gradient_descent(X, y, coef_init=[1]), "coef_init .* 2 columns"),
        (lambda: covary.gradient_descent(X, y, coef_init=[1, nan]), "coef_init .*finite"),
        (lambda: covary.mse(X, y, [1, 2, 3], 0), "coef .* 2 columns"),
        (lambda: covary.mse_gradient(X, y[:4], [1, 2], 0), "5 rows but y has 4"),
        (lambda: covary.pca(X, 3), "n_components=3 exceeds"),
        (lambda: covary.pca(X, 2, weights=y == 1), "n_components=2 exceeds"),
        *[(lambda k=k: covary.pca(X, k), "n_components") for k in [0, 1.5, True, "knee", nan]],
        (lambda: covary.pca(X, solver="randomized"), "solver .*'svd'"),
        (lambda: covary.pca(X, 1).transform(y), "1 columns, but the fit had 2"),
        (lambda: covary.pca(X, 1).inverse_transform(X), "Z has 2 columns"),
        (lambda: covary.threads(0).__enter__(), "^n must be .* not 0"),
    ],
)
def test_impossible_values(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


@pytest.mark.parametrize(
    ("attempt", "argument"),
    [
        (lambda: covary.var(X, ddof="1"), "ddof"),
        (lambda: covary.var(X, axis=(0, 1)), "axis"),
        (lambda: covary.center(X, out=np.empty(X.shape, int)), "out"),
        (lambda: covary.fit_line(y, None), "y"),
        (lambda: covary.regress(X, None), "y"),
        (lambda: covary.regress(X, y, alpha=[1, 2]), "alpha"),
        (lambda: covary.regress(X, y).predict([["a", "b"]]), "X"),
        (lambda: covary.gradient_descent(X, y, intercept_init="a"), "intercept_init"),
    ],
)
def test_impossible_types(attempt, argument):
    with pytest.raises(TypeError, match=f"^{argument} "):
        attempt()


@pytest.mark.parametrize("order", ["C", "F"])
def test_columns_are_numbered_whatever_the_memory_order(order):
    cube = np.ones((5, 3, 4), order=order)
    cube[2, 1, 2] = cube[2, 2, 0] = np.nan
    with pytest.raises(ValueError, match="row 2, column 6;"):
        covary.var(cube, nan_policy="raise")
