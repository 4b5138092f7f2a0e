"""Statistics of series, pairs and matrices, and centring."""

from functools import partial

import numpy as np

import covary

from .registry import as_frames, complete, library, operation


def numpy_statistic(name, case):
    x = np.asarray(case.x)
    if not case.weighted:
        ddof = {} if name == "mean" else {"ddof": 1}
        return getattr(np, "nan" + name if case.gaps else name)(x, axis=0, **ddof)
    w = case.weights if x.ndim == 1 else case.weights[:, None]
    if case.gaps:
        w, x = np.where(np.isnan(x), 0, w), np.nan_to_num(x)
    total = w.sum(axis=0)
    mean = (w * x).sum(axis=0) / total
    if name == "mean":
        return mean
    variance = (w * (x - mean) ** 2).sum(axis=0) / (total - (w * w).sum(axis=0) / total)
    return np.sqrt(variance) if name == "std" else variance


def onedal(case):
    """oneDAL's own interface and the name of the input's precision, if it takes this case."""
    if isinstance(case.X, np.ndarray) and not (case.weighted or case.gaps) and library("daal4py"):
        yield library("daal4py"), "float" if case.dtype == "float32" else "double"


@operation("mean", "columns", weights=True, gaps=True, statistic="mean")
@operation("var", "columns", weights=True, gaps=True, statistic="var")
@operation("std", "columns", weights=True, gaps=True, statistic="std")
def per_column(case, statistic):
    x, ddof = case.x, {} if statistic == "mean" else {"ddof": 1}
    yield "covary", partial(getattr(covary, statistic), x, **case.options)
    yield "NumPy", partial(numpy_statistic, statistic, case)
    for name, (held,) in as_frames(case, x):
        yield name, getattr(held, statistic)
    for name in ("bottleneck", "numbagg"):
        if isinstance(x, np.ndarray) and not case.weighted and library(name):
            yield name, partial(getattr(library(name), "nan" + statistic), x, axis=0, **ddof)
    for daal, precision in onedal(case) if statistic == "var" and x.shape[1:] else ():
        moments = partial(
            daal.low_order_moments, precision, estimatesToCompute="estimatesMeanVariance"
        )
        yield "oneDAL", lambda moments=moments: moments().compute(x).variance


@operation("cov", "matrix", weights=True, gaps=True, statistic="cov")
@operation("corr", "matrix", weights=True, gaps=True, statistic="corr")
def matrix(case, statistic):
    def with_numpy():
        X, weights = complete(case)
        result = np.atleast_2d(np.cov(X, rowvar=False, aweights=weights))
        deviations = np.sqrt(result.diagonal())
        return result if statistic == "cov" else result / deviations / deviations[:, None]

    def with_onedal(daal, precision):
        if statistic == "cov":
            return daal.covariance(precision).compute(case.X).covariance
        return (
            daal.covariance(precision, outputMatrixType="correlationMatrix")
            .compute(case.X)
            .correlation
        )

    yield "covary", partial(getattr(covary, statistic), case.X, **case.options)
    yield "NumPy", with_numpy
    for found in onedal(case):
        yield "oneDAL", partial(with_onedal, *found)


@operation("pairwise corr", "matrix", gaps=True)
def pairwise(case):
    yield "covary", partial(covary.corr, case.X, nan_policy="pairwise")
    if pandas := library("pandas"):
        yield "pandas", lambda: pandas.DataFrame(np.asarray(case.X), copy=False).corr()
    if numbagg := library("numbagg"):
        yield "numbagg", lambda: numbagg.nancorrmatrix(np.asarray(case.X).T)


@operation("center", "columns", weights=True, gaps=True, scale=False)
@operation("center(scale=True)", "columns", weights=True, gaps=True, scale=True)
def center(case, scale):
    def with_numpy():
        centred = np.asarray(case.x) - numpy_statistic("mean", case)
        if scale:
            centred /= numpy_statistic("std", case)
        return centred

    yield "covary", partial(covary.center, case.x, scale=scale, **case.options)
    yield "NumPy", with_numpy
    # It divides by n, which is the same to the benchmarks' tolerance only for many rows.
    if scale and not case.weighted and library("sklearn"):
        scaler = library("sklearn.preprocessing").StandardScaler
        yield "scikit-learn", lambda: scaler().fit_transform(case.X)


@operation("cov(x, y)", "series", weights=True, gaps=True, statistic="cov")
@operation("corr(x, y)", "series", weights=True, gaps=True, statistic="corr")
@operation("fit_line", "series", weights=True, gaps=True, statistic="line")
def pair(case, statistic):
    """Against the line, the peers give only its r, which is less work."""

    def with_numpy():
        X, weights, y = complete(case, case.y)
        (xx, xy), (_, yy) = np.cov(X[:, 0], y, aweights=weights)
        return xy if statistic == "cov" else xy / np.sqrt(xx * yy)

    x, y, options = case.x, case.y, case.options
    if statistic == "line":
        yield "covary", lambda: covary.fit_line(x, y, **options).r
    else:
        yield "covary", partial(getattr(covary, statistic), x, y, **options)
    yield "NumPy", with_numpy
    method = "cov" if statistic == "cov" else "corr"
    for name, (left, right) in as_frames(case, x, y):
        if name == "pandas":
            yield name, partial(getattr(left, method), right)
        else:
            frame = library("polars").DataFrame({"x": left, "y": right})
            yield name, partial(frame.select, getattr(library("polars"), method)("x", "y"))


@operation("fit_line per column", "columns")
def line_per_column(case):
    def with_numpy():
        t, Y = np.asarray(case.y), np.asarray(case.X)
        t, Y = t - t.mean(), Y - Y.mean(axis=0)
        return t @ Y / np.sqrt((t @ t) * np.einsum("ij,ij->j", Y, Y))

    yield "covary", lambda: covary.fit_line(case.y, case.X).r
    yield "NumPy", with_numpy


@operation("fit_line per row", "columns")
def line_per_row(case):
    def with_numpy():
        x, y = X - X.mean(axis=1, keepdims=True), Y - Y.mean(axis=1, keepdims=True)
        return np.einsum("ij,ij->i", x, y) / np.einsum("ij,ij->i", x, x)

    X = np.asarray(case.X)
    Y = X[::-1].copy(order="K")
    yield "covary", lambda: covary.fit_line(X, Y, axis=1).slope
    yield "NumPy", with_numpy
