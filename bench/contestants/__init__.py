"""For each operation, covary's call and every other way to the same answer.

An operation yields (name, call) pairs: covary's first, then that of the peer whose answer on the
same values as float64 is the reference, then the other peers that are installed.
"""

import numpy as np

from . import estimators, models, statistics, subsets  # noqa: F401
from .registry import OPERATIONS


def answer_of(name, case, result):
    """A result as a flat float64 array that is the same for every right way to get it."""
    values = np.asarray(result, np.float64).ravel()
    if not name.startswith(("regress", "streamed regress", "LinearRegression.fit", "Ridge.fit")):
        return values
    # Fitted values can be compared on dependent columns, where coefficients cannot.
    sample = case.arrays[0][:50].astype(np.float64)
    sample = sample[~np.isnan(sample).any(axis=1)]
    return (sample - sample[:1]) @ values


def reference_answer(name, case):
    """None if no peer is installed."""
    for peer, call in OPERATIONS[name].contestants(case.as_float64()):
        if peer != "covary":
            return answer_of(name, case, call())
    return None


def disagreement(answer, reference):
    """The error that 99% of the entries are within, relative to the reference's size.

    The peers' own rounding shows in the few windows and groups that are nearly degenerate.
    """
    if answer.shape != reference.shape:
        return np.inf
    known = np.isfinite(reference)
    if not known.any():
        return 0.0
    size = np.maximum(np.abs(reference[known]), np.abs(reference[known]).mean()) + 1e-300
    errors = np.nan_to_num(np.abs(answer[known] - reference[known]) / size, nan=1)
    return float(np.quantile(errors, 0.99))


def tolerance(case):
    """Loose, so that a peer is set aside only when it is plainly wrong."""
    return 1e-3 if case.dtype == "float32" else 1e-5
