"""How many threads a pass may use."""

import math
import os
from contextlib import suppress
from contextvars import ContextVar
from functools import cache

limit: ContextVar[int] = ContextVar("covary_threads", default=0)  # inside `threads`, else 0


@cache
def _cpu_quota() -> float:
    """The CPUs that a container's control group allows, under version 2 or 1."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            words = []
            for name in files:
                with open(f"/sys/fs/cgroup/{name}") as file:
                    words += file.read().split()
            quota, period = map(int, words)
            if quota > 0:
                return math.ceil(quota / period)
    return math.inf


def default_count() -> int:
    for name in ("COVARY_NUM_THREADS", "OMP_NUM_THREADS"):
        setting = os.environ.get(name, "").split(",")[0].strip()
        if setting.isdecimal() and int(setting):
            return int(setting)
    return int(min(os.process_cpu_count() or 1, _cpu_quota()))
