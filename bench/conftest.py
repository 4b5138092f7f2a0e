from pathlib import Path

import pytest
from report import draw_chart, tables


def pytest_addoption(parser):
    parser.addoption("--chart", type=Path, help="draw the core speed-ups into this image")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    config.option.benchmark_columns = ["min", "median", "rounds"]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter, config):
    yield
    timings = [
        value
        for outcome in ("passed", "failed")
        for report in terminalreporter.stats.get(outcome, [])
        for name, value in report.user_properties
        if name == "timing"
    ]
    if timings:
        terminalreporter.section("speed-ups")
        terminalreporter.write_line(tables(timings))
        if path := config.getoption("--chart"):
            draw_chart(timings, path)
