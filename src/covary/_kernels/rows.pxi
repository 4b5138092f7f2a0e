# Whole rows: their weights, which of them count, and a first centre for their columns.

cdef void weigh_rows(Table weights, Py_ssize_t row, Py_ssize_t rows, bint omit,
                     const double* stage, Py_ssize_t width, Py_ssize_t columns,
                     double* out) noexcept nogil:
    """The weight of each row, padded with zeros. With `omit`, a row with a gap has none."""
    cdef Py_ssize_t i, j
    cdef mask complete
    for i in range(round_up(rows, LANES)):
        out[i] = i < rows
    if weights is not None:
        read_column(weights, row, rows, 0, no_centre(), out)
    for i in range(rows if omit else 0):
        complete = is_number(zero())
        for j from 0 <= j < columns by LANES:
            complete &= is_number(load(stage + i * width + j))
        out[i] *= not any_lane(~complete)


def mark_complete(Table table not None, unsigned char[::1] complete):
    """Mark the rows that have no NaN."""
    cdef Py_ssize_t i, rows, row = 0, p = table.columns, width = round_up(p, LANES)
    cdef Py_ssize_t height = min(round_up(4096 // width + 1, 8), 256)
    cdef Arena arena = Arena()
    cdef double* stage = arena.zeros(height * (width + 1) + 2 * p)
    cdef double* flags = stage + height * width
    cdef Shift none = Shift(flags + height, flags + height + p, flags + height + p)
    with nogil:
        fill_with(1, none.scale, p)
        while row < table.rows:
            rows = min(height, table.rows - row)
            read(table, row, rows, 0, p, none, stage, width)
            weigh_rows(None, row, rows, True, stage, width, p, flags)
            for i in range(rows):
                complete[row + i] = flags[i] != 0
            row += rows


def guess_shift(Table table not None, Table weights, bint omit):
    """A first centre for each column: its rows are scale, origin and offset."""
    cdef Py_ssize_t i, j, p = table.columns, width = round_up(p, LANES)
    cdef Py_ssize_t rows = min(table.rows, <Py_ssize_t>PILOT_ROWS), row = (table.rows - rows) // 2
    result = zeros((3, p))
    cdef Shift shift = shift_in(result, p)
    cdef Arena arena = Arena()
    cdef double* values = arena.zeros(rows * width)
    cdef double strip[PILOT_ROWS][LANES]
    cdef double strip_weights[PILOT_ROWS][LANES]
    cdef double row_weights[PILOT_ROWS]
    for j in range(p):
        shift.scale[j] = 1
    read(table, row, rows, 0, p, shift, values, width)
    weigh_rows(weights, row, rows, omit, values, width, p, row_weights)
    for j from 0 <= j < p by LANES:
        for i in range(rows):
            store(strip[i], load(values + i * width + j))
            store(strip_weights[i], splat(row_weights[i]))
        store_first(shift.origin + j, pilot_origin(strip[0], NULL, strip_weights[0], rows, LANES),
                    lanes_left(p - j))
    return result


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


def extremes(Table table not None):
    """The least and the greatest value of a column, as float64. The least is NaN if any is."""
    cdef ExtremesJob job = ExtremesJob.__new__(ExtremesJob)
    cdef Arena arena = Arena()
    job.cut(table.rows, 1, task_length(table.rows, 1, 1))
    job.table, job.found = table, arena.take(2 + 2 * job.slots)
    job.run()
    return job.found[0], job.found[1]
