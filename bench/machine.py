"""The machine that the benchmarks run on, and its limits."""

import contextlib
import io
import os
import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.metadata import version

import numpy as np
import threadpoolctl
from contestants.registry import library

import covary

PAUSE = 0.12  # seconds: BLAS and OpenMP workers spin for about 0.1 after a call
PEERS = [("scikit-learn", "sklearn"), ("scikit-learn-intelex", "sklearnex")]
PEERS += [(name, name) for name in ("polars", "pandas", "numba", "numbagg", "bottleneck")]


def duration(seconds):
    if seconds >= 9.9995:
        return f"{seconds * 1e3:,.0f} ms"
    return f"{seconds * 1e6:.3g} µs" if seconds < 9.995e-4 else f"{seconds * 1e3:,.4g} ms"


def describe():
    with contextlib.redirect_stdout(io.StringIO()) as config:
        covary.show_config()
    pools = threadpoolctl.threadpool_info()
    kernels = sorted({pool["architecture"] for pool in pools if "architecture" in pool})
    peers = [f"{name} {version(name) if library(module) else 'MISSING'}" for name, module in PEERS]
    return f"{config.getvalue()}BLAS kernels: {', '.join(kernels)}\npeers: {', '.join(peers)}"


@cache
def limits():
    """Bytes read and float64 operations per second, on all cores: the best of any reader here,
    and NumPy's matrix product."""
    cores = os.cpu_count()
    data = np.ones(2**25)
    parts = np.array_split(data, cores)
    with ThreadPoolExecutor(cores) as pool:
        readers = (
            lambda: list(pool.map(np.max, parts)),
            lambda: data @ data,
            lambda: covary.mean(data),
        )
        reading = min(min(timeit.repeat(read, number=1, repeat=20)) for read in readers)
    a, b = np.ones((2, 2048, 2048))
    return 2**28 / reading, 2 * 2048**3 / min(timeit.repeat(lambda: a @ b, number=1, repeat=5))
