"""Right answers that owe nothing to covary, and awkward arrays to ask about.

The exact references use rational arithmetic on the values as stored. The slow ones are plain
NumPy on twice-centred data, for shapes at which rationals would take too long.
"""

import json
import math
from fractions import Fraction
from types import SimpleNamespace

import numpy as np

# Exact references


def as_integers(column):
    """Python integers, and the unit that they count."""
    column = np.asarray(column)
    if column.dtype.kind != "f":
        return column.astype(object) + 0, Fraction(1)
    fractions, exponents = np.frexp(column.astype(np.float64))
    least = int(exponents.min())
    mantissas = np.ldexp(fractions, 53).astype(np.int64).astype(object)
    return mantissas << (exponents - least).astype(object), Fraction(2) ** (least - 53)


def rounded(value):
    """The nearest float, which may be infinite."""
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def root(value):
    """The square root of a rational of any size, as a float."""
    half = (value.numerator.bit_length() - value.denominator.bit_length()) // 2
    return rounded(Fraction(math.sqrt(value / Fraction(4) ** half)) * Fraction(2) ** half)


def floats(values, convert=rounded):
    return np.array([convert(value) for value in np.ravel(values)]).reshape(np.shape(values))


def columns_of(*arrays):
    return [column for a in map(np.asarray, arrays) for column in a.reshape(len(a), -1).T]


class Exact:
    """The moments of the columns of some arrays, over the rows that have weight."""

    def __init__(self, *arrays, weights=None):
        columns = columns_of(*arrays)
        weights = np.ones(len(columns[0]), int) if weights is None else np.asarray(weights)
        present = weights > 0
        w, w_unit = as_integers(weights[present])
        values, units = zip(*(as_integers(column[present]) for column in columns))
        size = len(values)
        self.n, self.weight = len(w), w.sum() * w_unit
        self.squared_weight = w.dot(w) * w_unit**2
        self.means = np.array([w.dot(x) * unit / w.sum() for x, unit in zip(values, units)])
        self.products = np.empty((size, size), object)
        for i in range(size):
            weighted = w * values[i]
            for j in range(i, size):
                product = weighted.dot(values[j]) * units[i] * units[j] * w_unit
                self.products[i, j] = self.products[j, i] = product
        self.comoments = self.products - np.outer(self.means, self.means) * self.weight

    def _covariances(self, ddof):
        return self.comoments / (self.weight - Fraction(ddof) * self.squared_weight / self.weight)

    def mean(self):
        return floats(self.means)

    def var(self, ddof=1):
        return floats(self._covariances(ddof).diagonal())

    def std(self, ddof=1):
        return floats(self._covariances(ddof).diagonal(), root)

    def cov(self, ddof=1):
        return floats(self._covariances(ddof))

    def corr(self):
        matrix = np.full(self.comoments.shape, np.nan)
        for (i, j), product in np.ndenumerate(self.comoments):
            if squares := self.comoments[i, i] * self.comoments[j, j]:
                matrix[i, j] = root(product**2 / squares) * (1 if product > 0 else -1)
        return matrix


def row_reduce(matrix, columns):
    """Gauss-Jordan elimination of the leading columns: the rows with pivots, and the pivots."""
    matrix, pivots = matrix * Fraction(1), []
    for j in range(columns):
        top = len(pivots)
        if (found := next((i for i in range(top, len(matrix)) if matrix[i, j]), None)) is None:
            continue
        matrix[[top, found]] = matrix[[found, top]]
        pivot_row = matrix[top] / matrix[top, j]
        matrix -= np.outer(matrix[:, j], pivot_row)
        matrix[top] = pivot_row
        pivots.append(j)
    return matrix[: len(pivots)], pivots


def exact_solve(matrix, right):
    size = len(matrix)
    return row_reduce(np.hstack([matrix, right]), size)[0][:, size:]


def exact_regression(X, y, *, weights=None, intercept=True, alpha=0):
    """The fit of one target: of minimum norm where columns are exactly dependent.

    Standard errors are for least squares, and NaN where the data do not determine an estimate.
    """
    moments = Exact(X, y, weights=weights)
    products = moments.comoments if intercept else moments.products
    p = len(products) - 1
    identity = np.eye(p, dtype=int).astype(object)
    gram, cross = products[:p, :p] + Fraction(alpha) * identity, products[:p, p]
    span, basic = row_reduce(gram, p)
    inverse = span.T @ exact_solve(span @ gram @ span.T, span) if basic else 0 * gram
    coef = inverse @ cross
    means = moments.means * intercept
    squares = products[p, p] - 2 * coef @ cross + coef @ products[:p, :p] @ coef
    degrees = moments.n - len(basic) - intercept

    def stderr(contrast, level=0):
        if degrees <= 0 or any(gram @ (inverse @ contrast) != contrast):
            return math.nan
        return root(squares / degrees * (contrast @ inverse @ contrast + level / moments.weight))

    return SimpleNamespace(
        coef=floats(coef),
        intercept=rounded(means[p] - means[:p] @ coef),
        n=moments.n,
        rank=len(basic),
        mse=rounded(squares / moments.weight),
        r2=rounded(1 - squares / products[p, p]) if products[p, p] else math.nan,
        residual_std=root(squares / degrees) if degrees > 0 else math.nan,
        stderr=np.array([stderr(row) for row in identity]),
        intercept_stderr=stderr(means[:p], 1) if intercept else math.nan,
        sizes=floats(products.diagonal()[:p], root),
    )


def coefficient_error(coef, exact):
    """The relative error in the norm of standardised columns."""
    return math.hypot(*((coef - exact.coef) * exact.sizes)) / math.hypot(*exact.coef * exact.sizes)


def exact_mse(X, y, coef, intercept):
    """The mean squared error and its gradient."""
    products = Exact(X, np.ones(len(y), int), y).products
    point = np.array([*map(Fraction, np.ravel(coef).tolist()), Fraction(intercept), -1])
    gradient = floats(2 * products @ point / len(y))
    return rounded(point @ products @ point / len(y)), gradient[:-2], gradient[-2]


# Slow references


def centred(X, weights=None):
    """Deviations from the mean along axis 0, right to rounding at any offset.

    `weights` broadcast against X, and a value of weight 0 gets a deviation of 0.
    """
    X = np.asarray(X)
    weights = np.broadcast_to(1.0 if weights is None else weights, X.shape)
    origin = np.take_along_axis(X, weights.argmax(axis=0)[None], 0)
    X = np.where(weights > 0, X, origin)
    if X.dtype.kind in "iu":
        deviations = np.where(origin > X, -1.0, 1.0) * (
            np.maximum(X, origin).astype(np.uint64) - np.minimum(X, origin).astype(np.uint64)
        )
    else:
        deviations = X.astype(np.float64) - origin
    total = np.maximum(pairwise_sum(weights), np.finfo(float).tiny)
    for _ in range(2):
        deviations -= pairwise_sum(weights * deviations) / total
    return deviations * (weights > 0)


def pairwise_sum(values):
    """Along axis 0. NumPy sums pairwise only along a contiguous axis."""
    return np.asfortranarray(values, np.float64).sum(axis=0)


def slow_series(x, y, weights=None):
    """Every statistic of each pair of series along axis 0, leaving out pairs with a gap."""
    x, y, w = np.broadcast_arrays(x, y, 1.0 if weights is None else weights)
    w = np.where(np.isnan(x) | np.isnan(y), 0, w.astype(np.float64))
    dx, dy = centred(x, w), centred(y, w)
    n, total = np.count_nonzero(w, axis=0), pairwise_sum(w)
    xx, xy, yy = (pairwise_sum(w * a * b) for a, b in [(dx, dx), (dx, dy), (dy, dy)])
    with np.errstate(divide="ignore", invalid="ignore"):
        divisor = np.where(n > 1, total - pairwise_sum(w * w) / total, np.nan)
        slope = xy / xx
        return SimpleNamespace(
            n=n,
            mean=pairwise_sum(w * np.where(w > 0, x, 0)) / total,
            var=xx / divisor,
            y_var=yy / divisor,
            cov=xy / divisor,
            corr=xy / np.sqrt(xx * yy),
            slope=slope,
            mse=pairwise_sum(w * (dy - slope * dx) ** 2) / total,
        )


def slow_rows(X, weights=None, scale=False):
    """Rows whose products with themselves sum to the covariance, or correlation, matrix."""
    w = np.ones(len(X)) if weights is None else np.asarray(weights, np.float64)
    w = w / w.max()
    divisor = 2 * math.fsum(w[1:] * np.cumsum(w)[:-1]) / w.sum()
    rows = centred(X, w[:, None]) * np.sqrt(w / divisor)[:, None]
    if scale:
        deviations = np.hypot.reduce(rows, axis=0)
        rows /= np.where(deviations > 0, deviations, 1)
    return rows


def slow_cov(X, weights=None):
    rows = slow_rows(X, weights)
    return rows.T @ rows


def slow_pca(X, weights=None, scale=False):
    """Standard deviations, right to about 1e-15 of the largest, and their axes."""
    return np.linalg.svd(slow_rows(X, weights, scale), full_matrices=False)[1:]


def slow_descent(X, y, rate, steps, coef, intercept, weights=None):
    """The textbook loop. Row k holds the coefficients, intercept and error after k steps."""
    design = np.column_stack([X, np.ones(len(y))]).astype(np.float64)
    shares = np.ones(len(y)) / len(y) if weights is None else weights / np.sum(weights)
    point, path = np.append(coef, intercept).astype(np.float64), []
    for _ in range(steps + 1):
        errors = design @ point - y
        path.append([*point, shares @ errors**2])
        point = point - rate * 2 * (shares * errors) @ design
    return np.array(path)


# Awkward arrays

DTYPES = [np.dtype(code) for code in "f8 f4 f2 i1 i2 i4 i8 u1 u2 u4 u8 ?".split()]  # noqa: SIM905
LAYOUTS = ["C", "F", "strided", "strided F", "reversed", "reversed F", "swapped", "unaligned"]


def laid_out(values, layout):
    """The same values, read-only, lying otherwise in memory."""
    order = "F" if layout.endswith("F") else "C"
    if layout.startswith("strided"):
        array = np.full([2 * size + 1 for size in values.shape], 99, values.dtype, order)
        array = array[(slice(1, None, 2),) * values.ndim]
    elif layout.startswith("reversed"):
        array = np.flip(np.empty_like(values, order=order))
    elif layout == "swapped":
        array = np.empty(values.shape, values.dtype.newbyteorder())
    elif layout == "unaligned":
        array = np.empty(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    else:
        array = np.empty_like(values, order=order)
    array[...] = values
    array.setflags(write=False)
    return array


def sample(rng, shape, dtype=np.float64):
    """Correlated columns far from 0: for integers, at the end of the type's range."""
    dtype = np.dtype(dtype)
    noise = rng.standard_normal(shape)
    noise += rng.standard_normal(noise.shape[:1] + (1,) * (noise.ndim - 1))
    if dtype.kind == "b":
        return noise > 0
    if dtype.kind == "f":
        return (noise + {8: 1e6, 4: 1e3, 2: 10}[dtype.itemsize]).astype(dtype)
    steps = np.clip(60 + 15 * noise, 0, 120).astype(dtype)
    limits = np.iinfo(dtype)
    return dtype.type(limits.min) + steps if limits.min else dtype.type(limits.max) - steps


def with_spectrum(rng, rows, columns, deviations):
    """Centred rows with these standard deviations along random axes."""
    scores = rng.standard_normal((rows, len(deviations)))
    scores = np.linalg.qr(scores - scores.mean(axis=0))[0] * math.sqrt(rows - 1)
    axes = np.linalg.qr(rng.standard_normal((columns, len(deviations))))[0]
    return scores * deviations @ axes.T


def _with_row(values, row, value):
    values = values.copy()
    values[row] = value
    return values


def _with_absent_rows(values, rng):
    """A third of the rows have no weight, the middle ones among them, and hold rubbish."""
    rows = np.arange(len(values))
    absent = (rows % 5 == 0) | (abs(rows - len(rows) / 2) < len(rows) / 12)
    rubbish = rng.choice([1e300, -np.inf, np.nan, 0], values[absent].shape)
    return _with_row(values, absent, rubbish), ~absent * rng.uniform(0.5, 2, len(rows))


def _weights(values, *, first):
    return _with_row(np.ones(len(values)), slice(len(first)), first)


_KINDS = {
    "plain": lambda z, rng: (z, None),
    "offset 1e9": lambda z, rng: (z + 1.7e9, None),
    "offset 1e14": lambda z, rng: (8 * z - 1.7e14, None),
    "huge": lambda z, rng: (1e200 * (z + 3), None),
    "tiny": lambda z, rng: (1e-200 * (z + 3), None),
    "mixed units": lambda z, rng: ((z + 3) * 10.0 ** rng.integers(-12, 13, z.shape[1:]), None),
    "outlier first": lambda z, rng: (_with_row(z, 0, 1e6 * z[0]), None),
    "outlier in the middle": lambda z, rng: (_with_row(z, len(z) // 2, 1e6 * z[0]), None),
    "drift": lambda z, rng: ((z.T + np.linspace(0, 1e3, len(z))).T, None),
    "float32": lambda z, rng: ((z + 1000).astype(np.float32), None),
    "float16": lambda z, rng: ((300 * z + 1000).astype(np.float16), None),
    "int16": lambda z, rng: (np.clip(8000 * z, -32768, 32767).astype(np.int16), None),
    "int64": lambda z, rng: ((40 * z).astype(np.int64) + 1_700_000_000_000_000_000, None),
    "uint64": lambda z, rng: (~(40 * abs(z)).astype(np.uint64), None),
    "big-endian": lambda z, rng: (laid_out(z + 100, "swapped"), None),
    "reversed": lambda z, rng: (laid_out(z + 100, "reversed F"), None),
    "weights": lambda z, rng: (z + 1.7e9, rng.lognormal(0, 2, len(z))),
    "huge weights": lambda z, rng: (z + 5, 1e250 * rng.uniform(1, 3, len(z))),
    "tiny weights": lambda z, rng: (z + 5, 1e-250 * rng.uniform(1, 3, len(z))),
    "stiff weights": lambda z, rng: (z + 5, _weights(z, first=[1e16, 1, 1e12])),
    "light outlier": lambda z, rng: (_with_row(z + 1.7e9, 0, 0), _weights(z, first=[1e-30])),
    "absent rows": lambda z, rng: _with_absent_rows(z + 1e6, rng),
}
KINDS = list(_KINDS)


def awkward(kind, rng, shape):
    """Correlated columns of a kind that goes wrong elsewhere, and their weights or None."""
    return _KINDS[kind](sample(rng, shape) - 1e6 + 1e-6 * rng.standard_normal(shape), rng)


# NIST's Statistical Reference Datasets

NIST_LINEAR = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST_LINEAR += [f"Wampler{k}" for k in range(1, 6)]


def read_csv(path):
    return np.genfromtxt(path, delimiter=",", names=True)


def nist_linear(data_folder, name):
    """X, y and the certified values. Powers are rounded once, so every platform has the same."""
    folder = data_folder / "nist" / "linear"
    certified = json.loads((folder / "certified.json").read_text())[name]
    table, model = read_csv(folder / certified["file"]), certified["model"]
    columns = [
        [float(Fraction(value) ** power) for value in table[predictor].tolist()]
        for predictor in model["predictors"]
        for power in range(1, model["degree"] + 1)
    ]
    return np.column_stack(columns), table[model["response"]], certified


def nist_univariate(data_folder):
    folder = data_folder / "nist" / "univariate"
    for name, certified in json.loads((folder / "certified.json").read_text()).items():
        yield name, read_csv(folder / certified["file"])["y"], certified


# Comparisons


def correct_digits(actual, expected):
    """The fewest significant digits that agree, from 0 to 15."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    error = np.max(np.abs(actual - expected) / np.abs(expected))
    return -math.log10(max(error, 1e-15)) if error < 1 else 0.0


def assert_near(actual, expected, tolerance, scale=None):
    """Equal shapes, NaN in the same places, and errors within `tolerance` times `scale`, which
    is the size of the expected value unless given."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    scale = np.broadcast_to(np.abs(expected if scale is None else scale), finite.shape)
    wrong = ~(np.abs(actual[finite] - expected[finite]) <= tolerance * scale[finite])
    assert not wrong.any(), (
        f"{wrong.sum()} of {actual.size} values are wrong in shape {actual.shape}: "
        f"{actual[finite][wrong][:4].tolist()} for {expected[finite][wrong][:4].tolist()}"
    )
