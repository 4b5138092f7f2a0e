# A statistic of each row's window, from its sums. Rows for which those may have lost digits are
# marked, to be redone in `merged`.

cdef enum:
    MARK = 256  # rows that are marked together


@cython.final
cdef class WindowJob(Segmenter):
    cdef Answer answer
    cdef Py_ssize_t columns, stretch  # the columns and rows of a task
    cdef Py_ssize_t rows, stretches, together
    cdef Bench** benches  # one per thread
    cdef unsigned char* marks
    cdef bint marked

    cdef inline bint answer_rows(self, const double* windows, const Scan* scan, Py_ssize_t count,
                                 Mode mode, Statistic statistic) noexcept nogil:
        """Answer from the sums of some windows, and return whether any lost digits. As a loop of
        its own, its divisions overlap."""
        cdef double* out = self.answer.data + scan.column * self.rows + scan.row
        cdef double ddof = self.answer.ddof, min_count = self.answer.min_count
        cdef Py_ssize_t i, f, size = self.answer.size
        cdef vec fields[SUMMARY_FIELDS]
        cdef vec longest = splat(self.reach.rows), counts = lane_numbers() + splat(scan.row + 1)
        cdef mask lost, any_lost = positive(zero())
        cdef Summary summary
        for i from 0 <= i < count by LANES:
            lost = summarise_window(windows + i, lesser(counts, longest), statistic >= LINE, mode,
                                    &summary)
            evaluate(&summary, statistic, ddof, min_count, fields)
            if count - i >= LANES:
                for f in range(field_count(statistic)):
                    store(out + f * size + i, fields[f])
            else:
                lost &= less(lane_numbers(), splat(count - i))
                for f in range(field_count(statistic)):
                    store_first(out + f * size + i, fields[f], count - i)
            any_lost, counts = any_lost | lost, counts + splat(LANES)
        return any_lane(any_lost)

    cdef inline bint answer_any(self, const double* windows, const Scan* scan, Py_ssize_t count,
                                Mode mode) noexcept nogil:
        """Each statistic gets a loop of its own."""
        cdef Statistic wanted = self.answer.statistic
        if not mode.squares or (mode.general and wanted == MEAN):
            return self.answer_rows(windows, scan, count, mode, MEAN)
        if not mode.paired:
            return self.answer_rows(windows, scan, count, mode, VAR if wanted == VAR else STD)
        if wanted == COV:
            return self.answer_rows(windows, scan, count, mode, COV)
        if wanted == CORR:
            return self.answer_rows(windows, scan, count, mode, CORR)
        return self.answer_rows(windows, scan, count, mode,
                                LINE if wanted == LINE else ORTHOGONAL_LINE)

    cdef inline void advance(self, Bench* bench, Scan* scan, Py_ssize_t first_wanted,
                             Py_ssize_t until, Py_ssize_t limit, Mode mode) noexcept nogil:
        """Answer for pieces that start before `until`, or up to gaps that the mode cannot take."""
        cdef Py_ssize_t count
        cdef bint doubtful
        while scan.row < until:
            count = self.sum_next(bench, scan, first_wanted, limit, mode)
            if count < 0:
                return
            doubtful = scan.row < first_wanted
            if count and not doubtful and (
                    scan.spoiled or self.answer_any(bench.windows, scan, count, mode)):
                self.mark(scan.column, scan.row, scan.row + count)
                doubtful = True
            # Later windows inherit these sums. Rows of equal weight cannot move a mean that far.
            if mode.squares and is_weighted(mode) and doubtful and scan.growing:
                scan.spoiled |= has_cancelled(&scan.done, mode)
            scan.row += count

    cdef void mark(self, Py_ssize_t column, Py_ssize_t row, Py_ssize_t stop) noexcept nogil:
        memset(self.marks + column * divide_up(self.rows, MARK) + row // MARK, 1,
               (stop - 1) // MARK - row // MARK + 1)
        self.marked = True

    cdef void advance_any(self, Bench* bench, Scan* scan, Py_ssize_t first, Py_ssize_t until,
                          Py_ssize_t limit) noexcept nogil:
        cdef bint fading = self.reach.fading, counted = scan.counted, paired = self.y is not None
        cdef bint general = self.weights is not None or self.rates is not None
        if paired and fading and not general:
            self.advance(bench, scan, first, until, limit, Mode(True, True, True, True, False))
        elif paired and general:
            self.advance(bench, scan, first, until, limit, Mode(True, True, True, fading, True))
        elif general:
            self.advance(bench, scan, first, until, limit, Mode(True, False, True, fading, True))
        elif paired and counted:
            self.advance(bench, scan, first, until, limit, Mode(True, True, True, False, False))
        elif paired:
            self.advance(bench, scan, first, until, limit, Mode(True, True, False, False, False))
        elif self.answer.statistic == MEAN:
            self.advance_alone(bench, scan, first, until, limit, False)
        else:
            self.advance_alone(bench, scan, first, until, limit, True)

    cdef inline void advance_alone(self, Bench* bench, Scan* scan, Py_ssize_t first,
                                   Py_ssize_t until, Py_ssize_t limit, bint squares) noexcept nogil:
        if self.reach.fading and scan.counted:
            self.advance(bench, scan, first, until, limit, Mode(squares, False, True, True, False))
        elif self.reach.fading:
            self.advance(bench, scan, first, until, limit, Mode(squares, False, False, True, False))
        elif scan.counted:
            self.advance(bench, scan, first, until, limit, Mode(squares, False, True, False, False))
        else:
            self.advance(bench, scan, first, until, limit,
                         Mode(squares, False, False, False, False))

    cdef int plan(self) except -1:
        """A task that starts late first sums the window before it, so long windows are shared out
        by their columns, or else in two halves."""
        cdef Py_ssize_t n = self.rows, columns = self.x.columns, most = 1
        cdef double cost = 8 + 12 * (self.y is not None) + 6 * self.answer.fields
        if self.rates is None:
            most = max(n // self.reach.rows, 1 + (columns == 1 and n > 4 * SPAN))
        self.stretches = min(divide_up(n, task_length(n, cost, PIECE)), most - most % 2 or 1)
        self.stretch = divide_up(n, self.stretches)
        self.stretches = divide_up(n, self.stretch)
        self.together, self.columns = 1, task_length(columns, cost * self.stretch, 1)
        if self.x.by_rows and n > SPAN:
            self.together = self.columns = min(
                columns if self.stretches > 1 else divide_up(columns, 2), COLUMNS_TOGETHER)
        self.cut(divide_up(columns, self.columns) * self.stretches,
                 cost * self.columns * self.stretch, 1)

    cdef void work(self, Task task) noexcept nogil:
        cdef Py_ssize_t column = task.start // self.stretches * self.columns
        cdef Py_ssize_t stop = min(column + self.columns, self.x.columns)
        while column < stop:
            self.take_turns(self.benches[task.thread], column, min(self.together, stop - column),
                            task.start % self.stretches * self.stretch)
            column += self.together

    cdef void take_turns(self, Bench* bench, Py_ssize_t column, Py_ssize_t columns,
                         Py_ssize_t first) noexcept nogil:
        """Answer for a stretch of some columns, each a few rows at a time."""
        cdef Py_ssize_t j, limit = min(first + self.stretch, self.rows)
        cdef bint growing = self.reach.starts == NULL and first < self.reach.rows
        cdef Py_ssize_t until = 0 if growing else first
        cdef Scan* scan
        for j in range(columns):
            scan = bench.scans[j]
            scan.column, scan.row, scan.growing = column + j, until, growing
            scan.stop = min(self.reach.rows, limit) if growing else first
            scan.source, scan.done = self.source, no_sums()
            scan.counted, scan.spoiled = self.reach.starts != NULL, False
        while until < limit:
            until = min(until + 2 * SPAN, limit) if columns > 1 else limit
            for j in range(columns):
                bench.heads.stop = bench.tails.stop = 0
                while bench.scans[j].row < until:
                    self.advance_any(bench, bench.scans[j], first, until, limit)


cdef inline bint has_cancelled(const Sums* sums, Mode mode) noexcept nogil:
    cdef vec weight = sums.weights.total
    mode.fading = False
    return any_lane(cancels(sums.x, weight, mode) | cancels(sums.y, weight, mode))


def scan_windows(Table x not None, Table y, Table weights, fades, bint omit, Answer answer not None,
                 Py_ssize_t longest, starts):
    """Answer for windows of `longest` rows, or from `starts`; `fades` is as for `Walker`.
    Return None, or for each column which runs of MARK rows have to be redone."""
    cdef WindowJob job = WindowJob.__new__(WindowJob)
    cdef Py_ssize_t n = x.rows, mark_bytes = x.columns * divide_up(n, MARK)
    assert answer.size == n * x.columns
    job.aim(x, y, weights, fades, omit, reach_of(min(longest, n), starts, n, fades is not None))
    job.answer, job.rows = answer, n
    job.plan()
    cdef Arena arena = Arena()
    job.benches = <Bench**>arena.array(job.threads, sizeof(Bench*))
    for k in range(job.threads):
        job.benches[k] = new_bench(arena, job.together, 0 if starts is None and longest >= n else
                                   job.reach.rows // PIECE + 1)
    job.marks = <unsigned char*>arena.zeros(mark_bytes // 8 + 1)
    job.run()
    return job.marks[:mark_bytes] if job.marked else None
