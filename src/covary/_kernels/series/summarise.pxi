# A statistic of every series in a table. A task takes whole series or, if they are few or lie by
# rows, some rows of many, whose summaries are then merged.

cdef enum:
    LONG_SERIES = 8192  # rows
    CACHED_STRIP = 512  # series whose sums stay in the nearest cache


@cython.final
cdef class SeriesJob(Job):
    cdef Table x, y, weights
    cdef Answer answer
    cdef Strip* strips  # one per thread
    cdef Py_ssize_t strip_width, first_column  # which is the first to be answered
    cdef Py_ssize_t column, columns, vectors  # the series in hand
    cdef bint residuals
    # Where tasks take some of the rows: the summaries of each slot, what they are merged into,
    # and the lines, if this is the pass that measures their residuals.
    cdef Summary* parts
    cdef Summary* merged
    cdef const Summary* lines

    cdef void work(self, Task task) noexcept nogil:
        cdef Strip strip = self.strips[task.thread]
        cdef Py_ssize_t j = task.start, stop = task.stop
        strip.row, strip.rows = 0, self.x.rows
        if self.parts:
            strip.row, strip.rows, j, stop = task.start, task.stop - task.start, 0, self.columns
        while j < stop:
            strip.column, strip.columns = self.column + j, min(self.strip_width, stop - j)
            if self.parts:
                strip.summaries = self.parts + task.slot * self.vectors + j // LANES
            if not self.lines:
                summarise_strip(self.x, self.y, self.weights, &strip)
            elif needs_refit(self.lines + j // LANES, strip.columns):
                summarise_residuals(self.x, self.y, self.weights, &strip, self.lines + j // LANES,
                                    strip.summaries)
            if not self.parts:
                self.finish_strip(&strip)
            j += strip.columns

    cdef void finish_strip(self, Strip* strip) noexcept nogil:
        """Among many short series a few are near-perfect by chance: only the stretch that holds
        those is measured again."""
        cdef Py_ssize_t j, first = strip.columns, stop = 0
        cdef Summary* lines = strip.summaries
        cdef Summary* residuals = lines + divide_up(strip.columns, LANES)
        cdef Strip stretch = strip[0]
        for j from 0 <= j < strip.columns * self.residuals by LANES:
            if needs_refit(lines + j // LANES, lanes_left(strip.columns - j)):
                first, stop = min(first, j), min(j + LANES, strip.columns)
        if stop:
            stretch.column, stretch.columns = strip.column + first, stop - first
            summarise_residuals(self.x, self.y, self.weights, &stretch, lines + first // LANES,
                                residuals)
            for j from first <= j < stop by LANES:
                refit(lines + j // LANES, residuals + (j - first) // LANES)
        self.emit_all(lines, strip.column, strip.columns)

    cdef void emit_all(self, const Summary* summaries, Py_ssize_t column,
                       Py_ssize_t columns) noexcept nogil:
        cdef Py_ssize_t j
        for j from 0 <= j < columns by LANES:
            emit(self.answer, column - self.first_column + j, lanes_left(columns - j),
                 &summaries[j // LANES])

    cdef int gather(self, int slot, bint is_first) except -1:
        cdef Py_ssize_t j
        for j in range(self.vectors if self.parts else 0):
            if is_first:
                self.merged[j] = self.parts[j]
            else:
                merge_any(&self.merged[j], &self.parts[slot * self.vectors + j], &self.merged[j])

    cdef int run_in_parts(self, Summary* lines) except -1:
        cdef Py_ssize_t j
        self.merged, self.lines = lines, NULL
        self.run()
        if self.residuals and needs_refit(lines, self.columns):
            self.merged, self.lines = lines + self.vectors, lines
            self.run()
            for j in range(self.vectors):
                refit(&lines[j], &self.merged[j])
        self.emit_all(lines, self.column, self.columns)


cdef int answer_series(Table x, Table y, Table weights, bint omit, Answer answer,
                       Py_ssize_t first) except -1:
    """Fill in the answer for as many columns of x, or of x and y, from the first."""
    cdef Py_ssize_t columns = answer.size
    assert x.rows and first + columns <= x.columns
    assert y is None or (y.rows == x.rows and y.columns == x.columns)
    assert weights is None or (weights.rows == x.rows and weights.columns == x.columns)
    cdef SeriesJob job = SeriesJob.__new__(SeriesJob)
    job.x, job.y, job.weights, job.answer = x, y, weights, answer
    job.residuals = y is not None and answer.statistic >= LINE
    job.first_column = job.column = first
    cdef bint by_rows = x.by_rows or (y is not None and y.by_rows)
    cdef Py_ssize_t k, rows = x.rows, at_once = min(columns, <Py_ssize_t>STRIP)
    cdef double cost = 1 + 1.5 * (y is not None) + 2 * (weights is not None)
    cdef double row_cost = cost * (round_up(at_once, LANES) if by_rows else at_once)
    if LONG_SERIES < rows <= LONGEST_TASK and columns >= 16 and not by_rows:
        # Memory comes fastest in long runs.
        job.cut(columns, cost * rows, task_length(columns, cost * rows, 1))
    elif rows <= (4 * RUN if by_rows and columns <= STRIP else LONG_SERIES) and (
            columns >= (128 if by_rows else 4 * LANES)):
        cost *= rows + 32
        k = task_length(columns, cost, min(columns // 2, CACHED_STRIP) if by_rows else LANES)
        job.cut(columns, cost, round_up(k, LANES))
    else:
        k = RUN + at_once // 4 if by_rows else SERIES_PANEL
        rows = min(task_length(rows, row_cost, k), rows)
        job.cut(x.rows, row_cost, rows, 16 if at_once < 64 else 4)
        if rows == x.rows:
            job.cut(columns, 0, columns)
    if by_rows and rows > 2 * PILOT_ROWS:  # memory comes fastest in whole rows
        job.strip_width = CACHED_STRIP if rows == x.rows else STRIP
    else:  # a short contiguous series is read in one piece, beside as many others as fit
        job.strip_width = LANES if rows > RUN else min(SERIES_PANEL // rows // LANES * LANES, 256)
    cdef Arena arena = Arena()
    job.strips = <Strip*>arena.array(job.threads, sizeof(Strip))
    for k in range(job.threads):
        arena.leave_gap()
        job.strips[k] = new_strip(arena, min(job.strip_width, columns), y is not None,
                                  weights is not None, omit)
        job.strips[k].along = columns == 1 or (rows > RUN and not by_rows)
    if rows == x.rows:
        return job.run()
    job.vectors = round_up(at_once, LANES) // LANES
    cdef Summary* lines = <Summary*>arena.array((2 + job.slots) * job.vectors, sizeof(Summary))
    job.parts = lines + 2 * job.vectors
    while job.column < first + columns:
        job.columns = min(at_once, first + columns - job.column)
        job.run_in_parts(lines)
        job.column += at_once


def summarise_series(Table x not None, Table y, Table weights, bint omit, str statistic,
                     double ddof, Py_ssize_t first, Py_ssize_t columns):
    """The statistic of some columns of x, or of x and y, with one row per field."""
    cdef Answer answer = Answer(statistic, columns, ddof)
    answer_series(x, y, weights, omit, answer, first)
    return answer.values
