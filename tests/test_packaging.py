"""What `import covary` loads, and which build of the kernels it picks."""

import ast
import os
import platform
import subprocess
import sys
from importlib import import_module, resources
from pathlib import Path

import pytest

import covary
from covary import _kernels

FITS = """
import numpy as np, covary
X = np.random.default_rng(0).normal(size=(300, 6)) + 1e6
X[:, 5] = X[:, 0] + X[:, 1]
fit = covary.regress(X[:, :4], X[:, 4])
print(covary.cov(X).tolist(), fit.coef.tolist(), fit.stderr.tolist(), covary.pca(X).rank)
try:
    covary.var(X, weights=-X[:, 0])
except ValueError as error:
    print(error)
"""


def python(code, *options, **environment):
    return subprocess.run(
        [sys.executable, *options, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


def printed(code, *options, **environment):
    process = python(code, *options, **environment)
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


def chosen(setting):
    return printed("import covary; print(covary._kernels.instruction_set)", COVARY_ISA=setting)


def test_import_loads_no_library_but_numpy():
    loaded = printed(
        "import sys, numpy; before = set(sys.modules); import covary\n"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    ).split()
    libraries = set(loaded) - sys.stdlib_module_names - {"numpy"}
    assert {name for name in libraries if "cython" not in name} == {"covary"}


@pytest.mark.skipif(sys.platform != "linux", reason="threads are counted in /proc")
def test_threads_start_on_first_use_and_not_at_import():
    script = """
import os, numpy
count = lambda: len(os.listdir("/proc/self/task"))
before = count()
import covary
print(count() - before, end=" ")
with covary.threads(3):
    covary.var(numpy.zeros(2**22))
print(count() - before)"""
    assert printed(script) == "0 2"


def test_import_picks_the_best_instruction_set():
    assert chosen("") == _kernels.supported()[-1]


@pytest.mark.parametrize("name", _kernels.supported())
def test_the_environment_overrides_the_choice(name):
    assert chosen(name) == name


def test_an_unknown_instruction_set_is_refused_with_the_choices():
    error = python("import covary", COVARY_ISA="sse9").stderr.splitlines()[-1]
    assert error.startswith("ImportError: COVARY_ISA='sse9'")
    assert error.endswith(", ".join(_kernels.supported()))


@pytest.mark.parametrize(("level", "name"), [(1, "avx2"), (1, "avx512"), (3, "avx512")])
def test_an_instruction_set_that_the_cpu_lacks_is_refused(monkeypatch, level, name):
    monkeypatch.setattr(_kernels.cpu, "level", lambda: level)
    with pytest.raises(ImportError, match=f"'{name}' cannot run on this machine"):
        _kernels.use(name)


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="reads /proc/cpuinfo"
)
def test_the_feature_level_agrees_with_linux():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    avx2 = {"avx", "avx2", "fma", "f16c", "bmi1", "bmi2", "abm", "movbe"}
    avx512 = avx2 | {"avx512f", "avx512dq", "avx512cd", "avx512bw", "avx512vl"}
    assert _kernels.cpu.level() == (4 if avx512 <= flags else 3 if avx2 <= flags else 1)


def test_each_build_has_its_own_vector_width(instruction_set):
    widths = {"baseline": (1, 2), "avx2": (4,), "avx512": (8,)}
    assert _kernels.VECTOR_LANES in widths[instruction_set]


def test_the_stubs_name_only_what_the_kernels_have(instruction_set):
    assert (resources.files(covary) / "py.typed").is_file()
    stubs = ast.parse((resources.files(_kernels) / "kernels.pyi").read_text(encoding="utf-8")).body
    names = {node.name for node in stubs if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    build = import_module(f"covary._kernels.{instruction_set}")
    assert names
    assert {name for name in names if name[0] != "_"} <= set(vars(build))


def test_results_and_errors_do_not_depend_on_asserts_or_docstrings():
    expected = printed(FITS)
    assert "weights" in expected
    assert printed(FITS, "-OO") == expected
