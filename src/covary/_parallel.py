"""The thread pool, and a way to share out work whose result does not depend on it."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Generic, TypeVar

from ._arguments import check_count

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

T = TypeVar("T")

# Values per task: enough to dwarf the hand-over, few enough to balance and to let Ctrl-C in.
TASK_VALUES = 2**20

_limit: ContextVar[int | None] = ContextVar("covary_threads", default=None)


@contextmanager
def threads(n: int) -> Iterator[None]:
    """Run the kernels on `n` threads inside a ``with`` block.

    The setting belongs to the calling thread. It changes the speed and never the result.
    Outside such a block the count is ``COVARY_NUM_THREADS``, else ``OMP_NUM_THREADS``, else
    the number of CPUs that the process may use. LAPACK uses no more than this.

    Parameters
    ----------
    n : int
        At least 1.

    Examples
    --------
    >>> with covary.threads(1):
    ...     covary.var([1, 2, 6])
    7.0
    """
    token = _limit.set(check_count("n", n, positive=True))
    try:
        yield
    finally:
        _limit.reset(token)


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


def thread_count() -> int:
    if limit := _limit.get():
        return limit
    for name in ("COVARY_NUM_THREADS", "OMP_NUM_THREADS"):
        setting = os.environ.get(name, "").split(",")[0].strip()
        if setting.isdecimal() and int(setting):
            return int(setting)
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(min(cpus or 1, _cpu_quota()))


@cache
def _pool(workers: int) -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(workers, "covary")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


class _Fold(Generic[T]):
    """Tasks that threads claim in order, and whose results are combined in that order."""

    def __init__(
        self, task: Callable[[int], T], count: int, combine: Callable[[T, T], T], in_flight: int
    ) -> None:
        self.task, self.count, self.combine, self.in_flight = task, count, combine, in_flight
        self.claimed = self.combined = 0
        self.finished: dict[int, T] = {}
        self.progress = threading.Condition()
        self.result: T

    def work(self) -> None:
        try:
            while (index := self._claim()) is not None:
                self._deliver(index, self.task(index))
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """Let no further task begin."""
        with self.progress:
            self.count = 0
            self.progress.notify_all()
        # Ctrl-C on the way into or out of a `with` block leaves this thread holding the lock.
        with suppress(RuntimeError):
            while True:
                self.progress.release()

    def _claim(self) -> int | None:
        with self.progress:
            while self.combined + self.in_flight <= self.claimed < self.count:
                self.progress.wait()
            if self.claimed >= self.count:
                return None
            self.claimed += 1
            return self.claimed - 1

    def _deliver(self, index: int, part: T) -> None:
        with self.progress:
            self.finished[index] = part
            while self.combined in self.finished:
                part = self.finished.pop(self.combined)
                self.result = self.combine(self.result, part) if self.combined else part
                self.combined += 1
            self.progress.notify_all()


def fold(task: Callable[[int], T], count: int, combine: Callable[[T, T], T]) -> T:
    """Combine task(0), ..., task(count - 1) from left to right, running them on all threads."""
    if count == 1:
        return task(0)
    size = thread_count()
    job = _Fold(task, count, combine, 2 * size)
    helpers = []
    try:
        # The pool refuses work once the interpreter is exiting; the caller then does it all.
        with suppress(RuntimeError):
            for _ in range(min(size, count) - 1):
                helpers.append(_pool(size - 1).submit(job.work))
        job.work()
    finally:
        job.stop()  # Ctrl-C may have come outside `work`
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return job.result


def fold_ranges(
    task: Callable[[int, int], T], size: int, step: int, combine: Callable[[T, T], T] | None = None
) -> T:
    """`fold` task(start, stop) over equal ranges of at most about `step` that cover `size`.

    Without `combine` the tasks only write, and the result is whether they all returned true.
    """
    if size <= step:
        return task(0, size)
    count = -(-size // step)
    count += count % 2
    step = -(-size // count)
    if step > 64:
        step += -step % 16  # whole vectors
    count = -(-size // step)
    # Threads that write close together would each clear the same fresh huge page, so such tasks
    # take turns among as many stretches as there are threads.
    stretches = 1 if combine else min(thread_count(), count)
    length = count // stretches

    def in_turn(turn: int) -> T:
        place, stretch = divmod(turn, stretches)
        start = step * (stretch * length + place if place < length else turn)
        return task(start, min(size, start + step))

    return fold(in_turn, count, combine or (lambda a, b: a and b))


def rows_per_task(rows: int, cost: float) -> int:
    """How many rows make a task, when one row takes as long as reading `cost` values."""
    if rows * cost <= TASK_VALUES / 3:
        return rows or 1
    values = min(max(rows * cost / 4, TASK_VALUES / 3), max(TASK_VALUES, rows * cost / 12), 2**25)
    return max(int(values / cost), 1)
