"""Groups and windows."""

from functools import partial

import numpy as np

import covary

from .registry import as_frames, library, operation


@operation("grouped mean", "few", gaps=True, statistic="mean")
@operation("grouped var", "few", gaps=True, statistic="var")
@operation("grouped std", "few", gaps=True, statistic="std")
def grouped(case, statistic):
    yield "covary", lambda: getattr(covary.groupby(case.keys), statistic)(case.x)
    for name, (x,) in as_frames(case, case.x):
        if name == "pandas":
            yield name, lambda x=x: getattr(x.groupby(case.keys), statistic)()
        else:
            frame = library("polars").DataFrame(x).with_columns(key=case.keys)
            summary = getattr(library("polars").all(), statistic)()
            yield name, lambda f=frame, s=summary: f.group_by("key").agg(s).sort("key").drop("key")


@operation("grouped fit_line", "series", weights=True)
def grouped_line(case):
    def with_bincount():
        x, y, keys, w = (
            np.asarray(case.x, float),
            np.asarray(case.y, float),
            case.keys,
            case.weights,
        )
        counts, wx, wy = np.bincount(keys), x if w is None else w * x, y if w is None else w * y
        n = counts if w is None else np.bincount(keys, w)
        sx, sy, sxx, sxy = (np.bincount(keys, v) for v in (wx, wy, wx * x, wx * y))
        with np.errstate(all="ignore"):
            slopes = (n * sxy - sx * sy) / (n * sxx - sx * sx)
        return np.where(counts > 1, slopes, np.nan)[counts > 0]

    yield "covary", lambda: covary.groupby(case.keys).fit_line(case.x, case.y, **case.options).slope
    yield "NumPy", with_bincount


def normal_equations(case, accumulate):
    """Slopes from sums of the products of [1 X y], which `accumulate` takes over each set."""
    table = np.c_[np.ones(case.rows), np.asarray(case.X), np.asarray(case.y)]
    table[:, 1:] -= table[:, 1:].mean(axis=0)
    q = table.shape[1]
    sums = {
        (i, j): accumulate(table[:, i] * table[:, j]) for i in range(q - 1) for j in range(i, q)
    }
    products = np.array([[sums[min(i, j), max(i, j)] for j in range(q)] for i in range(q - 1)])
    products = np.moveaxis(products, -1, 0)
    products[~(products[:, 0, 0] >= q - 1)] = np.c_[np.eye(q - 1), np.full(q - 1, np.nan)]
    return np.linalg.solve(products[:, :, :-1], products[:, :, -1:])[:, 1:, 0]


@operation("grouped regress", "few")
def grouped_regression(case):
    present = np.bincount(case.keys) > 0
    yield "covary", lambda: covary.groupby(case.keys).regress(case.X, case.y).coef
    yield "NumPy", partial(normal_equations, case, lambda v: np.bincount(case.keys, v)[present])


@operation("rolling regress", "few")
def rolling_regression(case):
    def moving_sum(values):
        sums = np.cumsum(values)
        return np.r_[np.full(case.k - 1, np.nan), sums[case.k - 1 :] - np.r_[0, sums[: -case.k]]]

    yield "covary", lambda: covary.rolling(case.k).regress(case.X, case.y).coef
    yield "NumPy", partial(normal_equations, case, moving_sum)


@operation("rolling mean", "few", gaps=True, statistic="mean")
@operation("rolling var", "few", gaps=True, statistic="var")
@operation("rolling std", "few", gaps=True, statistic="std")
def rolling(case, statistic):
    """numbagg and bottleneck subtract what leaves the window, so one outlier spoils every later
    answer. These data have none, and so they count as right."""
    x, least = case.x, max(case.k // 2, 2)
    yield "covary", lambda: getattr(covary.rolling(case.k, min_count=least), statistic)(x)
    for name, (held,) in as_frames(case, x):
        if name == "pandas":
            yield name, getattr(held.rolling(case.k, least), statistic)
        else:
            method = getattr(library("polars").all(), f"rolling_{statistic}")
            frame = library("polars").DataFrame(held)
            yield name, partial(frame.select, method(case.k, min_samples=least))
    for name in ("numbagg", "bottleneck"):
        if isinstance(x, np.ndarray) and library(name):
            ddof = {"ddof": 1} if name == "bottleneck" and statistic != "mean" else {}
            move = getattr(library(name), f"move_{statistic}")
            yield name, partial(move, x, window=case.k, min_count=least, axis=0, **ddof)


@operation("rolling fit_line", "series")
def rolling_line(case):
    def every_field(mean, var, cov):
        x_mean, y_mean, xx, yy, xy, n = mean(x), mean(y), var(x), var(y), cov(x, y), case.k
        slope, r = xy / xx, xy / np.sqrt(xx * yy)
        mse = np.abs(yy - slope * xy) * ((n - 1) / n)
        slope_stderr = np.sqrt(mse / xx * (n / (n - 1) / (n - 2)))
        intercept_stderr = slope_stderr * np.sqrt(xx * ((n - 1) / n) + x_mean**2)
        return (slope, y_mean - slope * x_mean, r, mse, slope_stderr, intercept_stderr)[0]

    def windows(values):
        return pandas.Series(values, copy=False).rolling(case.k)

    x, y = np.asarray(case.x, float), np.asarray(case.y, float)
    yield "covary", lambda: covary.rolling(case.k).fit_line(case.x, case.y).slope
    if pandas := library("pandas"):
        yield (
            "pandas",
            partial(
                every_field,
                lambda v: windows(v).mean(),
                lambda v: windows(v).var(),
                lambda a, b: windows(a).cov(pandas.Series(b, copy=False)),
            ),
        )
    if numbagg := library("numbagg"):
        moves = (numbagg.move_mean, numbagg.move_var, numbagg.move_cov)
        yield "numbagg", partial(every_field, *(partial(move, window=case.k) for move in moves))


def as_pandas(values):
    return library("pandas").DataFrame(np.asarray(values), copy=False)


@operation("expanding mean", "few", gaps=True, statistic="mean")
@operation("expanding var", "few", gaps=True, statistic="var")
def expanding(case, statistic):
    yield "covary", lambda: getattr(covary.expanding(), statistic)(case.x)
    if library("pandas"):
        yield "pandas", lambda: getattr(as_pandas(case.x).expanding(), statistic)()


@operation("ewm mean", "few", gaps=True, statistic="mean")
@operation("ewm var", "few", gaps=True, statistic="var")
def ewm(case, statistic):
    x = case.x
    yield "covary", lambda: getattr(covary.ewm(case.k), statistic)(x)
    if library("pandas"):
        yield "pandas", lambda: getattr(as_pandas(x).ewm(halflife=case.k), statistic)()
    if isinstance(x, np.ndarray) and (numbagg := library("numbagg")):
        move = getattr(numbagg, f"move_exp_nan{statistic}")
        yield "numbagg", partial(move, x, alpha=1 - 0.5 ** (1 / case.k), axis=0)


@operation("rolling cov(x, y)", "series", gaps=True, fading=False, statistic="cov")
@operation("ewm corr(x, y)", "series", gaps=True, fading=True, statistic="corr")
def window_of_pair(case, fading, statistic):
    def with_pandas():
        held = as_pandas(x)[0]
        windows = held.ewm(halflife=case.k) if fading else held.rolling(case.k, least)
        return getattr(windows, statistic)(as_pandas(y)[0])

    x, y, least = case.x, case.y, max(case.k // 2, 2)
    if fading:
        yield "covary", lambda: covary.ewm(case.k).corr(x, y)
    else:
        yield "covary", lambda: covary.rolling(case.k, min_count=least).cov(x, y)
    if library("pandas"):
        yield "pandas", with_pandas
    if isinstance(x, np.ndarray) and (numbagg := library("numbagg")):
        if fading:
            yield "numbagg", partial(numbagg.move_exp_nancorr, x, y, alpha=1 - 0.5 ** (1 / case.k))
        else:
            yield "numbagg", partial(numbagg.move_cov, x, y, window=case.k, min_count=least)
