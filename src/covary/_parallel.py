"""The thread count, and work for the threads that has to be written in Python."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from . import _kernels
from ._arguments import check_count
from ._kernels import cpus

# Values per task: enough to dwarf the wait for the GIL, few enough to balance and to let Ctrl-C in.
TASK_VALUES = 2**20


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
    token = cpus.limit.set(check_count("n", n, positive=True))
    try:
        yield
    finally:
        cpus.limit.reset(token)


def fold_ranges[T](
    task: Callable[[int, int], T], size: int, step: int, combine: Callable[[T, T], T] | None = None
) -> T:
    """Combine task(start, stop) over equal ranges of at most about `step` that cover `size`.

    Without `combine` the tasks only write, and the result is whether they all returned true.
    """
    if size <= step:
        return task(0, size)
    count = -(-size // step)
    step = -(-size // (count + count % 2))
    if step > 64:
        step += -step % 16  # whole vectors
    return _kernels.fold_tasks(task, size, step, combine or (lambda a, b: a and b))


def rows_per_task(rows: int, cost: float) -> int:
    """How many rows make a task, when one row takes as long as reading `cost` values."""
    if rows * cost <= TASK_VALUES / 3:
        return rows or 1
    values = min(max(rows * cost / 4, TASK_VALUES / 3), max(TASK_VALUES, rows * cost / 12), 2**25)
    return max(int(values / cost), 1)
