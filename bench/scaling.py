"""How time and extra memory grow at ten times the rows, or ten times the columns."""

import subprocess
import sys
import timeit
from functools import partial

import numpy as np
import scipy.linalg  # noqa: F401  (loaded now, so that its memory is not counted)
from machine import describe, duration
from report import markdown

import covary

CALLS = {
    "var": lambda X, y, keys: covary.var(X),
    "cov": lambda X, y, keys: covary.cov(X),
    "regress": lambda X, y, keys: covary.regress(X, y),
    "pca": lambda X, y, keys: covary.pca(X, 4),
    "center": lambda X, y, keys: covary.center(X),
    "grouped var": lambda X, y, keys: covary.groupby(keys).var(X),
    "rolling var": lambda X, y, keys: covary.rolling(100).var(X),
}
SHAPES = [(200_000, 32), (2_000_000, 32), (200_000, 320)]


def megabytes(field):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) / 1000


def measure(name, rows, columns):
    random = np.random.default_rng(0)
    data = random.random((rows, columns)), random.random(rows), random.integers(1000, size=rows)
    before = megabytes("VmRSS")
    seconds = min(timeit.repeat(partial(CALLS[name], *data), number=1, repeat=5))
    print(seconds, megabytes("VmHWM") - before)


def row(name):
    """Each shape runs in a new process, which has its own peak of memory."""
    results = []
    for shape in SHAPES:
        printed = subprocess.check_output([sys.executable, __file__, name, *map(str, shape)])
        results.append(tuple(map(float, printed.split())))
    (base, memory), *larger = results
    grown = (f"{seconds / base:.0f}× the time, {peak:.0f} MB" for seconds, peak in larger)
    return [name, f"{duration(base)}, {memory:.0f} MB", *grown]


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(sys.argv[1], *map(int, sys.argv[2:]))
    else:
        header = ["Call", *(f"{rows:,} × {columns}" for rows, columns in SHAPES)]
        print(describe(), markdown(header, list(map(row, CALLS))), sep="\n")
