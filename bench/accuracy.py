"""Print, as Markdown, how many digits covary and its peers get right with their default calls.

    python bench/accuracy.py DATA

DATA holds nist/linear: a CSV file for each of NIST's linear regression sets, and certified.json.
Without it, only the generated inputs are compared.
"""

import argparse
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler
from statsmodels.api import OLS
from statsmodels.multivariate.pca import PCA as StatsmodelsPCA
from statsmodels.stats.weightstats import DescrStatsW

import covary

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from reference import NIST_LINEAR, Exact, correct_digits, exact_regression, nist_linear, root


def with_ones(X, intercept):
    return np.column_stack([np.ones(len(X)), X]) if intercept else X


def estimates(fit, intercept):
    return [fit.intercept, *fit.coef] if intercept else fit.coef


def by_covary(X, y, intercept=True):
    return estimates(covary.regress(X, y, intercept=intercept), intercept)


def by_stream(X, y, intercept=True):
    moments = covary.Moments()
    for rows in np.array_split(np.arange(len(X)), min(len(X), 5)):
        moments.update(X[rows], y[rows])
    return estimates(moments.regress(intercept=intercept), intercept)


def by_numpy(X, y, intercept=True):
    return np.linalg.lstsq(with_ones(X, intercept), y, rcond=None)[0]


def by_sklearn(X, y, intercept=True):
    model = LinearRegression(fit_intercept=intercept).fit(X, y)
    return [model.intercept_, *model.coef_] if intercept else model.coef_


def by_statsmodels(X, y, intercept=True):
    return OLS(y, with_ones(X, intercept)).fit().params


def by_fractions(X, y, intercept=True):
    return estimates(exact_regression(X, y, intercept=intercept), intercept)


def exact_component_variances(X):
    """The eigenvalues of a 2 × 2 covariance matrix, in a form that does not cancel."""
    (xx, xy), (_, yy) = Exact(X).comoments / (len(X) - 1)
    larger = (xx + yy) / 2 + root((xx - yy) ** 2 / 4 + xy**2)
    return [larger, (xx * yy - xy**2) / larger]


# Each list of calls follows this order. None is a call that the library does not have.
LIBRARIES = ["covary", "NumPy", "scikit-learn", "statsmodels"]
REGRESSIONS = [by_covary, by_numpy, by_sklearn, by_statsmodels]
VARIANCES = [
    lambda X: covary.var(X, ddof=0),
    lambda X: np.var(X, axis=0),
    lambda X: StandardScaler().fit(X).var_,
    lambda X: DescrStatsW(X).var,
]
CORRELATIONS = [covary.corr, lambda X: np.corrcoef(X.T), None, lambda X: DescrStatsW(X).corrcoef]
COMPONENT_VARIANCES = [
    lambda X: covary.pca(X).explained_variance,
    None,
    lambda X: PCA().fit(X).explained_variance_,
    lambda X: StatsmodelsPCA(X, standardize=False).eigenvals / (len(X) - 1),
]


def nist_rows(folder):
    for name in NIST_LINEAR:
        X, y, certified = nist_linear(folder, name)
        arguments = X, y, certified["model"]["intercept"]
        calls = [by_fractions, by_stream, *REGRESSIONS]
        yield name, *(digits(call, arguments, certified["coefficients"]) for call in calls)


def generated_rows():
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((2000, 3))
    a, b, c = noise.T
    mixed = np.column_stack([a, a + b])
    years = rng.integers(1990, 2030, (2000, 1)).astype(float)
    near_1000 = (1000 + rng.standard_normal((500_000, 2)) / 10).astype(np.float32)
    stamps = 1_700_000_000_000_000_000 + rng.integers(0, 1000, (2000, 2))
    variances = VARIANCES, lambda X: Exact(X).var(0)
    correlations = CORRELATIONS, lambda X: Exact(X).corr()
    components = COMPONENT_VARIANCES, exact_component_variances
    regressions = REGRESSIONS, by_fractions
    for name, (calls, right), *arguments in [
        ("Variance of 500,000 float32 rows near 1000", variances, near_1000),
        ("Variance of int64 nanosecond timestamps", variances, stamps),
        ("Correlation of values near 1e200", correlations, 1e200 * mixed),
        ("PCA of columns offset by 1.7e9", components, mixed + 1.7e9),
        ("PCA of columns that differ by 1e-6", components, np.c_[a, a + 1e-6 * b]),
        ("Regression on Unix times", regressions, 1.7e9 + 3600 * mixed, a + c),
        ("Regression on units 1e8 apart", regressions, mixed * [1e8, 1], a + b + c),
        ("Regression on year, year² and year³", regressions, years ** [1, 2, 3], c),
    ]:
        expected = right(*arguments)
        yield name, *(digits(call, arguments, expected) for call in calls)


def digits(call, arguments, expected):
    if call is None:
        return ""
    with warnings.catch_warnings(action="ignore"):
        return f"{correct_digits(call(*arguments), expected):.1f}"


def print_table(header, rows):
    for row in [header, ["---", *["---:"] * (len(header) - 1)], *rows]:
        print("|", " | ".join(row), "|")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path, help="the folder that holds nist/linear")
    if folder := parser.parse_args().data:
        print_table(["NIST set", "exact", "covary, streamed", *LIBRARIES], nist_rows(folder))
    print_table(["Input", *LIBRARIES], generated_rows())
    print(", ".join(f"{name} {version(name)}" for name in LIBRARIES[1:]))


if __name__ == "__main__":
    main()
