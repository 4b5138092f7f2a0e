"""Regression, gradient descent and PCA."""

from functools import cache, partial

import numpy as np

import covary

from .registry import complete, estimators_named, library, operation


@operation("regress", "matrix", weights=True, gaps=True, alpha=0.0)
@operation("regress(alpha=10)", "matrix", weights=True, gaps=True, alpha=10.0)
def regression(case, alpha):
    def with_peer(estimator):
        X, weights, y = complete(case, case.y) if case.gaps else (case.X, case.weights, case.y)
        return estimator(**{"alpha": alpha} if alpha else {}).fit(X, y, weights).coef_

    yield "covary", lambda: covary.regress(case.X, case.y, alpha=alpha, **case.options).coef
    for name, estimator in estimators_named(
        "linear_model", "Ridge" if alpha else "LinearRegression"
    ):
        yield name, partial(with_peer, estimator)


@operation("predict", "columns")
def predict(case):
    fit = covary.regress(case.X[:500], case.y[:500], alpha=1)
    yield "covary", partial(fit.predict, case.X)
    yield "NumPy", lambda: np.asarray(case.X) @ fit.coef + fit.intercept


@operation("Line.predict", "series")
def predict_on_line(case):
    line = covary.fit_line(case.x, case.y)
    yield "covary", partial(line.predict, case.x)
    yield "NumPy", lambda: np.asarray(case.x) * line.slope + line.intercept


@operation("predict_interval", "few")
def interval(case):
    def with_numpy():
        X = np.asarray(case.X) - mean
        leverages = np.einsum("ij,ij->i", X @ inverse, X) + 1 / fit.n
        return (X @ fit.coef + level)[:, None] + np.sqrt(leverages)[:, None] * reach

    sample = case.head(500).as_float64()
    fit, mean, level = covary.regress(sample.X, sample.y), sample.X.mean(axis=0), sample.y.mean()
    inverse = np.linalg.pinv((sample.X - mean).T @ (sample.X - mean))
    quantiles = library("scipy.stats").t.ppf([0.025, 0.975], fit.n - fit.rank - 1)
    reach = quantiles * fit.residual_std
    yield "covary", partial(fit.predict_interval, case.X)
    yield "NumPy", with_numpy


@operation("mse", "columns", gradient=False)
@operation("mse_gradient", "columns", gradient=True)
def error(case, gradient):
    def with_numpy():
        X = np.asarray(case.X)
        residuals = X @ coef + 1.5 - np.asarray(case.y)
        return 2 / case.rows * (residuals @ X) if gradient else residuals @ residuals / case.rows

    coef = np.linspace(1, 2, case.columns)
    if gradient:
        yield "covary", lambda: covary.mse_gradient(case.X, case.y, coef, 1.5)[0]
    else:
        yield "covary", partial(covary.mse, case.X, case.y, coef, 1.5)
    yield "NumPy", with_numpy


def descent_options(case):
    """k steps at a rate that is stable."""
    rate = 0.5 / (1 + np.square(case.arrays[0][:1000], dtype=float).mean(axis=0).sum())
    return {"learning_rate": float(rate), "tol": 0, "max_iter": case.k}


@cache
def numba_descent():
    @library("numba").njit(fastmath=True)
    def descend(x, y, rate, steps):
        slope = intercept = 0.0
        for _ in range(steps):
            by_slope = by_intercept = 0.0
            for i in range(len(x)):
                residual = intercept + slope * x[i] - y[i]
                by_slope += residual * x[i]
                by_intercept += residual
            slope -= 2 * rate * by_slope / len(x)
            intercept -= 2 * rate * by_intercept / len(x)
        return slope

    return descend


@operation("gradient_descent", "matrix")
def descent(case):
    def with_numpy():
        X, y = np.asarray(case.X, float), np.asarray(case.y)
        coef, intercept = np.zeros(case.columns), 0.0
        for _ in range(case.k):
            residuals = X @ coef + intercept - y
            coef -= 2 * rate / case.rows * (residuals @ X)
            intercept -= 2 * rate * residuals.mean()
        return coef

    options = descent_options(case)
    rate = options["learning_rate"]
    yield "covary", lambda: covary.gradient_descent(case.X, case.y, **options).coef
    yield "NumPy", with_numpy
    if case.columns == 1 and library("numba"):
        yield "numba", lambda: numba_descent()(np.asarray(case.x), np.asarray(case.y), rate, case.k)


@operation("pca", "matrix", gaps=True)
def pca(case):
    def with_numpy():
        X = complete(case)[0]
        X = X - X.mean(axis=0)
        tall = len(X) >= case.columns
        values, vectors = np.linalg.eigh(X.T @ X if tall else X @ X.T)
        _axes = vectors if tall else X.T @ vectors[:, -case.k :]
        return values[::-1][: case.k] / (len(X) - 1)

    def with_peer(estimator):
        return estimator(case.k).fit(complete(case)[0] if case.gaps else case.X).explained_variance_

    yield "covary", lambda: covary.pca(case.X, case.k, **case.options).explained_variance
    yield "NumPy", with_numpy
    for name, estimator in estimators_named("decomposition", "PCA"):
        yield name, partial(with_peer, estimator)


@operation("transform", "columns", inverse=False)
@operation("inverse_transform", "columns", inverse=True)
def transform(case, inverse):
    fit = covary.pca(case.X[:500], case.k, solver="svd")
    scores = fit.transform(case.X)
    axes, mean = fit.components.astype(scores.dtype), fit.mean.astype(scores.dtype)
    if inverse:
        yield "covary", partial(fit.inverse_transform, scores)
        yield "NumPy", lambda: np.add(product := scores @ axes, mean, out=product)
    else:
        yield "covary", partial(fit.transform, case.X)
        yield "NumPy", lambda: np.subtract(z := np.asarray(case.X) @ axes.T, axes @ mean, out=z)


@operation("streamed pca", "matrix")
def streamed_pca(case):
    def ours():
        moments = covary.Moments()
        for batch in batches:
            moments.update(batch)
        return moments.pca(count).explained_variance

    def with_peer(estimator):
        fitted = estimator()
        for batch in batches:
            fitted.partial_fit(batch)
        return fitted.explained_variance_[:count]

    count = min(case.columns, case.rows // 2, 16)
    batches = [case.X[start : start + case.k] for start in range(0, case.rows, case.k)]
    yield "covary", ours
    for name, package in (("scikit-learn", "sklearn"), ("oneDAL", "sklearnex.preview")):
        if found := library(f"{package}.decomposition"):
            yield name, partial(with_peer, found.IncrementalPCA)


@operation("streamed regress", "matrix")
def streamed_regression(case):
    def ours():
        moments = covary.Moments()
        for X, y in batches:
            moments.update(X, y)
        return moments.regress().coef

    def with_numpy():
        products, origin = 0, np.append(*(values[0] for values in case.arrays)).astype(float)
        for X, y in batches:
            table = np.column_stack([np.asarray(X), np.asarray(y)]) - origin
            table = np.column_stack([np.ones(len(table)), table])
            products += table.T @ table
        sums = products[0, 1:]
        products = products[1:, 1:] - np.outer(sums, sums / products[0, 0])
        return np.linalg.lstsq(products[:-1, :-1], products[:-1, -1], rcond=1e-13)[0]

    cuts = [slice(start, start + case.k) for start in range(0, case.rows, case.k)]
    batches = [(case.X[cut], case.y[cut]) for cut in cuts]
    yield "covary", ours
    yield "NumPy", with_numpy
    if found := library("sklearnex.linear_model"):

        def with_onedal():
            fitted = found.IncrementalLinearRegression()
            for X, y in batches:
                fitted.partial_fit(X, y)
            return fitted.coef_

        yield "oneDAL", with_onedal
