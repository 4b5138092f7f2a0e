# A pass as tasks that depend only on its shape, so that the thread count never changes a bit.
#
# Costs are in the time that it takes to sum one float64 value, about 0.1 ns.

cdef object is_finalizing
from sys import is_finalizing

cdef enum:
    SHORTEST_TASK = 20_000
    LONGEST_TASK = 1 << 22  # which also bounds the terms of any running sum, and so its error
    WORTH_WAKING = 1 << 20


cdef struct Task:
    Py_ssize_t start, stop
    int thread  # whose working memory it may use
    int slot  # where it leaves its result for `gather`


cdef Py_ssize_t task_length(Py_ssize_t size, double cost, Py_ssize_t least) noexcept nogil:
    """How many of `size` items, which each cost so much, make a task: at least about `least`.
    Both the number of tasks and their length grow as the root of the work."""
    cdef double work = size * cost
    cdef Py_ssize_t count = <Py_ssize_t>min(
        max(1 + sqrt(work / 2 / SHORTEST_TASK), work / LONGEST_TASK), <double>(size // least))
    count -= count % (2 if count < 4 else 4)
    cdef Py_ssize_t length = divide_up(size, count) if count else size
    return round_up(length, 16) if length > 64 else max(length, 1)


cdef class Job:
    """A subclass calls `cut`, sets memory aside for `threads` and `slots`, and calls `run`."""
    cdef Py_ssize_t size, length, first
    cdef int threads, slots
    cdef bint worth_waking

    cdef void work(self, Task task) noexcept nogil:
        """Do one task, on any thread."""

    cdef int gather(self, int slot, bint is_first) except -1:
        """Take in a task's result. This is called for each in order, on the calling thread."""

    cdef int cut(self, Py_ssize_t size, double cost, Py_ssize_t length,
                 int slots_per_thread=16) except -1:
        """Plan tasks of `length` items."""
        cdef Py_ssize_t tasks = divide_up(size, length)
        self.size, self.length, self.worth_waking = size, length, size * cost >= WORTH_WAKING
        self.threads = min(tasks, thread_count()) if tasks > 1 else 1
        self.slots = min(tasks, self.threads * slots_per_thread) or 1

    cdef int run(self) except -1:
        """Do the tasks in rounds that fill the slots. Ctrl-C acts between rounds."""
        cdef int slot, tasks
        self.first = 0
        while self.first < self.size:
            tasks = min(divide_up(self.size - self.first, self.length), self.slots)
            if self.threads > 1 and take_pool(min(self.threads, tasks), self.worth_waking):
                pool.work, pool.job = work_on, <void*>self
                with nogil:
                    share_out(tasks)
            else:
                with nogil:
                    for slot in range(tasks):
                        work_on(<void*>self, slot, 0)
            for slot in range(tasks):
                self.gather(slot, self.first == slot == 0)
            self.first += tasks * self.length
            PyErr_CheckSignals()


cdef void work_on(void* job, int slot, int thread) noexcept nogil:
    cdef Py_ssize_t start = (<Job>job).first + slot * (<Job>job).length
    (<Job>job).work(Task(start, min(start + (<Job>job).length, (<Job>job).size), thread, slot))


@cython.final
cdef class PythonJob(Job):
    cdef object task, combine, result, error
    cdef list parts

    cdef void work(self, Task task) noexcept nogil:
        with gil:
            try:
                if self.error is None:
                    self.parts[task.slot] = self.task(task.start, task.stop)
            except BaseException as error:
                with cython.critical_section(self):
                    if self.error is None:
                        self.error = error

    cdef int gather(self, int slot, bint is_first) except -1:
        if self.error is not None:
            raise self.error
        part, self.parts[slot] = self.parts[slot], None
        self.result = part if is_first else self.combine(self.result, part)


def fold_tasks(task, Py_ssize_t size, Py_ssize_t length, combine):
    """Combine task(start, stop) from left to right, over ranges of `length` that cover `size`."""
    cdef PythonJob job = PythonJob()
    job.cut(size, WORTH_WAKING, length, 4)
    if is_finalizing():  # a thread that then asks for the GIL is ended, and would never report
        job.threads = 1
    job.task, job.combine, job.parts = task, combine, [None] * job.slots
    job.run()
    return job.result
