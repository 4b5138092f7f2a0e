# The range of a column, which is all that weights are checked by.

@cython.final
cdef class ExtremesJob(Job):
    cdef Table table
    cdef double* found  # the least and the greatest, and then those of each slot

    cdef void work(self, Task task) noexcept nogil:
        cdef double spare[4 * RUN]
        cdef const double* values
        cdef vec x
        cdef vec least[4]
        cdef vec most[4]
        cdef mask numbers = is_number(zero())
        cdef Py_ssize_t i, rows, row
        cdef bint rounded
        cdef int k
        for k in range(4):
            least[k], most[k] = splat(INFINITY), splat(-INFINITY)
        for row from task.start <= row < task.stop by 4 * RUN:
            rows = min(task.stop - row, 4 * RUN)
            values = column_values(self.table.blocks, row, rows, 0, spare, &rounded)
            if rows < LANES:
                for i in range(LANES):
                    spare[i] = values[min(i, rows - 1)]
                values, rows = spare, LANES
            for i from 0 <= i < rows by 4 * LANES:
                for k in range(4):
                    x = load(values + min(i + k * LANES, rows - LANES))
                    least[k], most[k] = lesser(least[k], x), greater(most[k], x)
                    numbers &= is_number(x)
        least[0] = lesser(lesser(least[0], least[1]), lesser(least[2], least[3]))
        most[0] = greater(greater(most[0], most[1]), greater(most[2], most[3]))
        cdef double low = INFINITY, high = -INFINITY
        for k in range(LANES):
            low, high = min(low, lane(least[0], k)), max(high, lane(most[0], k))
        self.found[2 + 2 * task.slot] = NAN if any_lane(~numbers) else low
        self.found[3 + 2 * task.slot] = high

    cdef int gather(self, int slot, bint is_first) except -1:
        cdef double low = self.found[2 + 2 * slot], high = self.found[3 + 2 * slot]
        if is_first or low < self.found[0] or low != low:
            self.found[0] = low
        if is_first or high > self.found[1]:
            self.found[1] = high


cpdef (double, double) extremes(Table table) except *:
    """The least and the greatest value of a column, as float64. The least is NaN if any is."""
    assert table is not None
    cdef ExtremesJob job = ExtremesJob.__new__(ExtremesJob)
    cdef Arena arena = Arena()
    job.cut(table.rows, 1, task_length(table.rows, 1, 1))
    job.table, job.found = table, arena.take(2 + 2 * job.slots)
    job.run()
    return job.found[0], job.found[1]
