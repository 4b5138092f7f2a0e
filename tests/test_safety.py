"""Threads, forks, interrupts, very large inputs, memory, and LAPACK's failures."""

import json
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from reference import assert_near, sample, slow_pca
from scipy.linalg import lapack

import covary
from covary import _kernels, _parallel

# Calls whose arithmetic is all in the kernels, and calls that also pass through LAPACK.
KERNELS = {
    "var": lambda X, y: covary.var(X),
    "one series": lambda X, y: covary.var(X.ravel(), nan_policy="omit"),
    "short series": lambda X, y: covary.std(X, axis=1),
    "cov": lambda X, y: covary.cov(X, weights=y),
    "large cov": lambda X, y: covary.cov(X.ravel()[:55_000].reshape(50, 1100)),
    "pairwise": lambda X, y: covary.corr(X, nan_policy="pairwise"),
    "center": lambda X, y: covary.center(X, scale=True),
    "fit_line": lambda X, y: covary.fit_line(X, y).slope_stderr,
    "mse_gradient": lambda X, y: covary.mse_gradient(X, y, X[0], 0)[0],
}
MODELS = {
    "regress": lambda X, y: covary.regress(X, y, weights=y).coef,
    "robust": lambda X, y: covary.regress(X, y, cov_type="HC3").stderr,
    "refined": lambda X, y: covary.regress(X, X[:, 0]).predict(X),
    "descent": lambda X, y: covary.gradient_descent(X, y).coef,
    "pca": lambda X, y: covary.pca(X, 1).transform(X),
}
CALLS = KERNELS | MODELS


@pytest.fixture(scope="module")
def data():
    """Enough for several tasks, and read-only."""
    values = sample(np.random.default_rng(0), (130_001, 10)) - 1e6 + 50
    X, y = values[:, 1:].copy(), values[:, 0].copy()
    X.flags.writeable = y.flags.writeable = False
    return X, y


def assert_same(name, actual, expected):
    assert_near(actual, expected, 0 if name in KERNELS else 1e-11, np.abs(expected).max())


def run_python(script, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", CALLS)
def test_the_thread_count_changes_nothing(name, data, instruction_set):
    results = []
    for count in [1, 2, 5]:
        with covary.threads(count):
            results.append(CALLS[name](*data))
    for result in results[1:]:
        assert_same(name, result, results[0])


def test_eight_python_threads_at_once(data):
    expected = {name: call(*data) for name, call in CALLS.items()}
    start = threading.Barrier(8)

    def work(index):
        names = np.roll(list(CALLS), 2 * index)[:7]
        start.wait()
        with covary.threads(1 + index % 3):
            return {name: CALLS[name](*data) for name in names}

    with ThreadPoolExecutor(8) as pool:
        for results in pool.map(work, range(8)):
            for name, result in results.items():
                assert_same(name, result, expected[name])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_fork_and_fit_again(data):
    """Another thread is fitting meanwhile, so the child may be born with its locks taken."""

    def fit():
        with covary.threads(2):
            return covary.regress(*data).coef

    def keep_fitting():
        while not finished.is_set():
            fit()
            covary.pca(data[0][:100])

    expected, finished = fit(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        background = pool.submit(keep_fitting)
        try:
            for _ in range(5):
                child = multiprocessing.get_context("fork").Process(
                    target=lambda: (assert_same("regress", fit(), expected), os._exit(0))
                )
                child.start()
                child.join(120)
                status = child.exitcode
                child.kill()
                assert status == 0
        finally:
            finished.set()
        background.result()
    assert_same("regress", fit(), expected)


ENDLESS = """
import signal, threading
import numpy as np, covary

X = np.broadcast_to(np.arange(4.0), (2**44, 4))
covary.pca(X[:9])
for attempt in [
    lambda: covary.var(X),
    lambda: covary.cov(X),
    lambda: covary.var(np.broadcast_to(1.0, (2**40, 1100))),
    lambda: covary.cov(np.broadcast_to(1.0, (2**40, 1100))),
    lambda: covary.fit_line(X[:, 0], X[:, 1]),
    lambda: covary.regress(X, X[:, 0]),
    lambda: covary.pca(X),
    lambda: covary.mse(X, X[:, 0], X[0], 0),
    lambda: covary.gradient_descent([1, 2], [2, 5], learning_rate=1e-20, tol=0, max_iter=2**60),
]:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        attempt()
    except KeyboardInterrupt:
        print(covary.var(np.arange(2**21) % 2, ddof=0))
"""


def test_ctrl_c_stops_a_pass_that_would_take_hours():
    assert_near(np.array(run_python(ENDLESS).split(), float), [0.25] * 9, 1e-12)


@pytest.fixture
def passes(monkeypatch):
    """The length of each pass that sums rows from now on."""
    lengths = []

    def record(name, rows_of):
        def recorded(*arguments):
            if (result := original(*arguments)) is not None or name == "error_sums":
                lengths.append(rows_of(*arguments))
            return result

        original = getattr(_kernels, name)
        monkeypatch.setattr(_kernels, name, recorded)

    for name in ["Products", "summarise_series", "error_sums"]:
        record(name, lambda table, *_: table.rows)
    for name in ["answer_plainly", "center_plainly"]:
        record(name, lambda statistic, x, *_: len(x))
    return lengths


@pytest.mark.parametrize("name", sorted(CALLS.keys() - {"large cov"}))
def test_ten_times_the_rows_take_no_more_passes(name, data, passes):
    X, y = (np.concatenate([values[:40_000]] * 3) for values in data)  # enough for tasks
    CALLS[name](X, y)
    visited = sum(passes)
    passes.clear()
    CALLS[name](np.tile(X, (10, 1)), np.tile(y, 10))
    assert 0 < sum(passes) <= 10 * visited


def test_well_conditioned_data_are_read_once(data, passes):
    for function in [covary.regress, covary.gradient_descent, lambda X, y: covary.pca(X)]:
        function(*data)
    assert passes == [len(data[0])] * 3


def test_more_rows_than_a_32_bit_count():
    n = 2**31 + 5
    x = np.zeros(n, np.int8)  # pages that are never written take no memory
    x[-1] = 100
    assert_near(covary.var(x), 100**2 / n, 1e-12)


def test_more_values_than_a_32_bit_count():
    X = np.broadcast_to(np.arange(256.0), (2**23 + 1, 256))
    assert_near(covary.var(X, axis=None), (256**2 - 1) / 12 * X.size / (X.size - 1), 1e-12)


@pytest.mark.parametrize("order", ["C", "F"])
def test_memory_maps(order, data, tmp_path):
    X, y = data[0][:20_000].copy(order), data[1][:20_000]
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for name, call in CALLS.items():
        assert_same(name, call(mapped, y), call(X, y))


@pytest.mark.parametrize("shape", [(9, 3), (4000, 3), (20, 600)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_writable_inputs_are_left_as_they_were(order, shape, rng):
    X, y, weights = sample(rng, shape).copy(order), *rng.uniform(1e99, 2e99, (2, shape[0]))
    X[1, 1] = np.nan
    before, options = np.c_[X, y, weights], {"weights": weights, "nan_policy": "omit"}
    for function in [covary.cov, covary.fit_line, covary.regress, covary.gradient_descent]:
        function(X, y, **options)
    for function in [covary.cov, covary.center, covary.pca]:
        function(X, **options)
    covary.pca(X, solver="svd", **options)
    assert_near(np.c_[X, y, weights], before, 0)
    assert X.flags.writeable and y.flags.writeable and weights.flags.writeable


MEASURE_MEMORY = """
import json, re
from pathlib import Path
import numpy as np, covary

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024

table = np.empty((2**23, 16))
table.reshape(-1, 2**12, 16)[:] = np.random.default_rng(0).uniform(1, 2, (2**12, 16))
table[:, 13] = table[:, 0] + 1e-9 * table[:, 1] ** 2
table[5, 12] = np.nan
calls = {
    "var": lambda t: covary.var(t, weights=t[:, 15]),
    "no axis": lambda t: covary.var(t.reshape(-1, 32, 32, 32, 8).T, axis=None),
    "strided integers": lambda t: covary.var(t.view(np.int32)[::-1, ::4]),
    "cov": lambda t: covary.cov(t, nan_policy="omit"),
    "Fortran float32": lambda t: covary.cov(t.view(np.float32).reshape(32, -1).T[:, :8]),
    "pairwise": lambda t: covary.corr(t[:, 10:14], weights=t[:, 15], nan_policy="pairwise"),
    "fit_line": lambda t: covary.fit_line(t[:, 0], t[:, 1]),
    "accurate regress": lambda t: covary.regress(t[:, :14], t[:, 14], nan_policy="omit"),
    "robust": lambda t: covary.regress(
        t[:, 11:13], t[:, 14], weights=t[:, 15], nan_policy="omit", cov_type="HC0"
    ),
    "descent": lambda t: covary.gradient_descent(t[:, :12], t[:, 14]),
    "pca": lambda t: covary.pca(t, nan_policy="omit"),
    "center": lambda t: covary.center(t, nan_policy="omit", out=t),
}
extra = {}
with covary.threads(2):
    for name, call in calls.items():
        call(table[:2**14].copy())
        Path("/proc/self/clear_refs").write_text("5")
        before = peak()
        call(table)
        extra[name] = peak() - before
print(json.dumps(extra))
"""


@pytest.mark.skipif(not Path("/proc/self/clear_refs").exists(), reason="needs Linux's peak memory")
@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="ASan holds freed memory")
def test_a_gigabyte_needs_under_40_megabytes_more():
    extra = json.loads(run_python(MEASURE_MEMORY))
    assert {name: megabytes for name, megabytes in extra.items() if megabytes >= 40} == {}


@pytest.mark.parametrize("function", [covary.cov, covary.corr])
@pytest.mark.parametrize("nan_policy", ["propagate", "pairwise"])
def test_a_million_columns_fail_before_any_pass(function, nan_policy, passes):
    X = np.broadcast_to(1.0, (10**9, 10**6))
    with pytest.raises(MemoryError, match=r"000,000 × .*000,000 and need [\d,]+ GiB"):
        function(X, nan_policy=nan_policy)
    assert passes == []


@pytest.fixture
def break_driver(monkeypatch):
    """Make a LAPACK routine report that it did not converge. Return the list of its calls."""

    def replace(name):
        driver, calls = getattr(lapack, name), []

        def failing(*arguments, **options):
            calls.append(name)
            return *[0 * output for output in driver(*arguments, **options)[:-1]], 1

        monkeypatch.setattr(lapack, name, failing)
        return calls

    return replace


@pytest.mark.parametrize(
    ("shape", "solver", "drivers"),
    [
        ((600, 2), "auto", ["dgesdd"]),
        ((4, 30), "svd", ["dgesdd"]),
        ((30, 4), "covariance", ["dgesdd"]),
    ],
)
def test_a_driver_that_fails_to_converge_is_replaced(shape, solver, drivers, break_driver, rng):
    X, calls = sample(rng, shape), [break_driver(name) for name in drivers]
    assert_near(covary.pca(X, 2, solver=solver).explained_variance, slow_pca(X)[0][:2] ** 2, 1e-9)
    assert all(calls)


def test_tied_eigenvalues_go_to_lapack_and_then_to_the_svd(break_driver):
    calls = [break_driver(name) for name in ["dsyevd", "dgesdd"]]
    assert_near(
        covary.pca(np.r_[np.eye(20), -np.eye(20)], 2).explained_variance, [2 / 39] * 2, 1e-9
    )
    assert all(calls)


def test_it_is_an_error_if_both_svd_drivers_fail(break_driver, rng):
    break_driver("dgesdd")
    break_driver("dgesvd")
    with pytest.raises(np.linalg.LinAlgError, match="SVD"):
        covary.pca(sample(rng, (30, 4)), solver="svd")


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_an_error_in_a_python_task_stops_the_pass_and_frees_the_pool(error):
    begun = []

    def task(start, stop):
        begun.append(start)
        if start == 5:
            raise error

    with covary.threads(3):
        with pytest.raises(error):
            _parallel.fold_ranges(task, 10**6, 1)
        assert len(begun) < 100
        together = threading.Barrier(3, timeout=60)
        assert _parallel.fold_ranges(lambda *_: together.wait() >= 0, 3, 1)


def test_python_tasks_are_combined_in_order_and_may_call_kernels(data):
    def task(start, stop):
        return [(start, covary.var(data[0])[0])]

    with covary.threads(3):
        results = _parallel.fold_ranges(task, 40, 1, list.__add__)
    assert results == [(start, covary.var(data[0])[0]) for start in range(40)]


def test_threads_that_share_one_matrix_give_the_same_bits(rng):
    X, results = rng.standard_normal((4000, 513)), set()
    for count in (1, 2, 5):
        with covary.threads(count):
            results.add(covary.cov(X).tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("count", [1, 2, 5])
def test_tasks_that_only_write_cover_each_row_once(count):
    def covered(size, step):
        rows = []
        _parallel.fold_ranges(lambda start, stop: rows.extend(range(start, stop)), size, step)
        return sorted(rows)

    with covary.threads(count):
        for size, step in [(7, 1), (100, 7), (1000, 90), (1001, 65)]:
            assert covered(size, step) == list(range(size))
