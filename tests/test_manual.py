"""All that the manual shows is run: docstrings, the pages' Python blocks and the examples."""

import doctest
import inspect
import os
import re
import subprocess
import sys
import textwrap
from functools import cached_property
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import covary
import covary.plot
import covary.sklearn

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
FIGURE_COUNTS = {"regression_tutorial.py": 7, "pca_tutorial.py": 9}

NAMES = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (covary, covary.sklearn, covary.plot)
    for name in module.__all__
}
# With those that a class inherits from covary, and without those from scikit-learn.
METHODS = {
    f"{owner}.{name}": method
    for owner, kind in NAMES.items()
    if inspect.isclass(kind)
    for name, method in inspect.getmembers(kind, inspect.isroutine)
    if not name.startswith("_")
    and getattr(method, "__module__", "").startswith("covary")
    and not isinstance(method, cached_property)  # which newer Pythons count as a routine
}
# An estimator's methods are scikit-learn's protocol, and its class's example shows them.
NEED_EXAMPLES = NAMES | {
    name: method for name, method in METHODS.items() if not name.startswith("covary.sklearn")
}
DOCSTRINGS = {name: item.__doc__ or "" for name, item in (NAMES | METHODS).items()}


@pytest.fixture(autouse=True)
def empty_folder_without_screen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    with matplotlib.rc_context(), np.printoptions():
        yield
    pyplot.close("all")


def file_name(path):
    return path.name


@pytest.mark.parametrize("name", NEED_EXAMPLES)
def test_public_name_has_an_example(name):
    assert re.search(r"^ *Examples\n *-+\n.*>>> ", DOCSTRINGS[name], re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("name", [name for name, text in DOCSTRINGS.items() if ">>>" in text])
def test_docstring_example(name):
    known = {"covary": covary, "np": np}
    test = doctest.DocTestParser().get_doctest(DOCSTRINGS[name], known, name, None, None)
    report = []
    failed, attempted = doctest.DocTestRunner(verbose=False).run(test, out=report.append)
    assert attempted
    assert not failed, "".join(report)


@pytest.mark.parametrize("name", NAMES)
def test_public_name_is_in_the_reference(name):
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert re.search(rf"`{name.rpartition('.')[2]}\b", reference)


def python_blocks(page):
    """Each block, after as many blank lines as make a traceback point into the page."""
    text = page.read_text(encoding="utf-8")
    for block in re.finditer(r"^ *```python\n(.*?)^ *```$", text, re.MULTILINE | re.DOTALL):
        yield "\n" * text.count("\n", 0, block.start(1)) + textwrap.dedent(block[1])


@pytest.mark.parametrize("page", [p for p in PAGES if any(python_blocks(p))], ids=file_name)
def test_page_runs_from_top_to_bottom(page):
    namespace = {"__name__": "__main__"}
    for block in python_blocks(page):
        exec(compile(block, str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=file_name)
def test_page_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("script", EXAMPLES, ids=file_name)
def test_example_runs(script, tmp_path):
    run = subprocess.run(
        [sys.executable, str(script)],
        env=os.environ | {"MPLBACKEND": "agg", "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout
    assert "Warning" not in run.stderr
    if script.name in FIGURE_COUNTS:
        assert len(list(tmp_path.rglob("*.png"))) == FIGURE_COUNTS[script.name]
