"""Each headline workload, for covary, the textbook loops and every installed peer."""

import time
from dataclasses import replace
from functools import lru_cache, partial

import naive
import numpy as np
import pytest
from cases import Case
from contestants import OPERATIONS, answer_of, disagreement, reference_answer, tolerance
from contestants.models import descent_options
from contestants.registry import library
from machine import PAUSE
from workloads import CORE, LOOPS, WORKLOADS

from covary._descent import descend
from covary._rows import Rows
from covary._surface import RowSurface
from covary._wide import Columns


def python_loops(operation, case):
    columns, y = case.arrays[0].T.tolist(), case.arrays[1].tolist()
    if operation == "gradient_descent":
        options = descent_options(case)
        yield "Python loop", partial(naive.descent, columns[0], y, options["learning_rate"], case.k)
        surface = RowSurface(Columns(Rows.read(case.X, case.y)))
        yield "compiled per-row loop", lambda: descend(surface, **options).coef
        return
    loops = {
        "var": partial(naive.variance, columns[0]),
        "cov(x, y)": partial(naive.covariance, columns[0], y),
        "center": partial(naive.centre, columns[0]),
        "fit_line": partial(naive.correlation, columns[0], y),
        "pca": lambda: np.linalg.svd(naive.covariance_matrix(columns))[1][: case.k],
    }
    yield "Python loop", loops[operation]


def contestants(workload, case):
    yield from OPERATIONS[workload.operation].contestants(case)
    if workload.section == LOOPS:
        yield from python_loops(workload.operation, case)
    if "scikit-learn, in memory" in workload.against and library("sklearn"):
        whole = library("sklearn.decomposition").PCA(16)
        yield "scikit-learn, in memory", lambda: whole.fit(case.X).explained_variance_
    if workload.section == CORE and workload.case.rows * case.columns > 10**6:
        # OpenBLAS's workers keep spinning after a call, as they would in a pipeline.
        ours, square = dict(OPERATIONS[workload.operation].contestants(case))["covary"], np.eye(256)
        yield "covary after BLAS", lambda: (square @ square, ours())[1]


@lru_cache(1)
def prepared(workload):
    """The data and calls of one workload at a time, since together they would not fit."""
    case = replace(workload.case)
    return case, dict(contestants(workload, case)), reference_answer(workload.operation, case)


def entries():
    for workload in WORKLOADS:
        case = workload.case
        stand_in = Case(40, min(case.columns, 4), case.dtype, gaps=case.gaps, k=min(case.k, 4))
        names = [name for name, _ in contestants(workload, stand_in)]
        yield from (pytest.param(workload, name, id=f"{workload}: {name}") for name in names)


@pytest.mark.filterwarnings("ignore")  # the peers'
@pytest.mark.parametrize(("workload", "contestant"), list(entries()))
def test_speed(benchmark, record_property, workload, contestant):
    case, calls, reference = prepared(workload)
    if len(calls) == 1:
        pytest.skip("no peer for this workload is installed")
    call = calls[contestant]
    time.sleep(PAUSE)
    start = time.perf_counter()
    result = call()
    first = time.perf_counter() - start
    error = disagreement(answer_of(workload.operation, case, result), reference)
    del result
    benchmark.group, benchmark.name = str(workload), contestant
    benchmark.pedantic(call, rounds=1 if first > 0.3 else max(min(int(0.25 / first), 3000), 3))
    right = error <= tolerance(case)
    record_property("timing", (workload, contestant, benchmark.stats["min"], right))
    assert right or not contestant.startswith(("covary", "compiled", "Python"))
