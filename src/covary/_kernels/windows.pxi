# A statistic of the window that ends at each row, at a cost that does not grow with its length.
#
# The rows are cut into segments whose windows all hold the segment's first row. A window is then
# a suffix of the tail before that row plus a prefix of the segment, each summed about that row's
# value (van Herk; Gil and Werman). Nothing is subtracted, so a row that has left leaves no trace.
# Windows that start at row 0 have no tail, and their origin follows their mean.
#
# Rows for which plain sums may lose digits are marked, to be redone in `merged_windows`.

cdef enum:
    FEW_ROWS = 18  # up to which adding up each window takes less time than setting up segments
    MARK = 256  # rows that are marked together
    COLUMNS_TOGETHER = 16  # that take turns, if they share their cache lines


cdef struct Scan:
    # How far one column has come.
    Sums done  # the segment's rows so far
    Source source
    Sums* later  # for each piece of the tail, the pieces after it
    Py_ssize_t column, row
    Py_ssize_t tail, anchor, stop  # the segment is from anchor to stop
    bint growing  # whether its windows start at row 0
    bint adrift  # whether it lacks a usable row to be the origin, and so ends at the next
    bint counted, spoiled


cdef struct Bench:
    # A thread's working memory.
    Span heads, tails
    double* suffixes
    double* windows  # the sums of the rows in hand
    Scan* scans[COLUMNS_TOGETHER]


@cython.final
cdef class WindowJob(Job):
    cdef Table x, y, weights, rates
    cdef Answer answer
    cdef Reach reach
    cdef Source source
    cdef Py_ssize_t rows, piece  # the most rows in a piece
    cdef Py_ssize_t columns, stretch  # of a task
    cdef Py_ssize_t together, stretches
    cdef Bench** benches
    cdef unsigned char* marks
    cdef bint marked

    cdef void read(self, Span* span, Py_ssize_t column, Py_ssize_t first,
                   Py_ssize_t stop) noexcept nogil:
        span.first, span.stop, span.gaps, span.extreme = first, stop, False, False
        read_span(self.x, column, span, 0)
        if self.y is not None:
            read_span(self.y, column, span, 1)
        if self.weights is not None:
            read_span(self.weights, column, span, 2)
        if self.rates is not None:
            read_span(self.rates, 0, span, 3)
        span.extreme |= span.gaps and self.reach.fading and not self.source.omit  # NaN cannot fade

    cdef inline const double* rows_at(self, Bench* bench, Scan* scan, Py_ssize_t first,
                                      Py_ssize_t stop, Py_ssize_t limit,
                                      Span* span) noexcept nogil:
        """Where these rows are. If they must be read into `span`, so are more, up to `limit`."""
        if bench.heads.first <= first and stop <= bench.heads.stop:
            span = &bench.heads
        elif first < span.first or stop > span.stop:
            self.read(span, scan.column, first, max(min(first + SPAN, limit), stop))
        scan.spoiled |= span.extreme
        scan.counted |= span.gaps
        return span.values + (first - span.first)

    cdef inline void begin_segment(self, Bench* bench, Scan* scan, Py_ssize_t limit,
                                   Mode mode) noexcept nogil:
        """Find its end and its origin, and sum each piece of its tail but the first."""
        cdef Py_ssize_t i, first, count, piece, row = scan.row
        cdef const double* rows
        scan.tail, scan.anchor = start_of(self.reach, row), row
        scan.stop = last_starting_by(self.reach, row, row, limit) + 1
        scan.growing, scan.spoiled, scan.adrift = False, False, True
        scan.done = no_sums()
        first = scan.tail if row - scan.tail < PIECE else row
        rows = self.rows_at(bench, scan, first, min(scan.stop, row + PIECE), limit, &bench.heads)
        if not mode.counted or is_usable(&scan.source, rows + (row - first), mode):
            anchor_at(&scan.source, rows + (row - first), mode)
            scan.adrift = False
        cdef bint wanted = scan.adrift
        piece = (row - scan.tail) // PIECE
        scan.later[piece] = no_sums()
        while piece >= (0 if wanted else 1):
            first = scan.tail + piece * PIECE
            count = min(row - first, <Py_ssize_t>PIECE)
            rows = self.rows_at(bench, scan, first, first + max(count, 1), 0, &bench.tails)
            for i in range(count - 1 if wanted else -1, -1, -1):
                if is_usable(&scan.source, rows + i, mode):  # it is the last to leave
                    anchor_at(&scan.source, rows + i, mode)
                    wanted = False
                    break
            if piece:
                scan.later[piece - 1] = scan.later[piece]
                add_all_rows(&scan.source, rows, count, mode, &scan.later[piece - 1])
            piece -= 1

    cdef inline Py_ssize_t follow_mean(self, Scan* scan, const double* rows, Py_ssize_t count,
                                       Mode mode) noexcept nogil:
        """Move a growing window's origin to its mean, or to the next row if that weighs more.
        Return how many of the rows it can serve, which it does until it has faded."""
        cdef Sums* done = &scan.done
        cdef Source* source = &scan.source
        cdef Py_ssize_t i
        if not mode.counted:
            done.weights.count = splat(scan.row)
        if not is_weighted(mode):
            done.weights.total = done.weights.count
        cdef double left = 1, held = lane(done.weights.total, 0), weight = 1
        if mode.fading:
            held *= rows[3 * SPAN_ROOM] if mode.general and source.has_rates else lane(source.rate, 0)
        if mode.general and source.has_weights:
            weight = rows[2 * SPAN_ROOM] or INFINITY
        scan.adrift = not held >= weight
        if scan.adrift and is_usable(source, rows, mode):
            move_origins(done, source, splat(rows[0]), splat(rows[SPAN_ROOM] if mode.paired else 0))
            scan.adrift = False
        elif held > 1e-100:
            move_origins(done, source, source.x_origin + done.x.first / done.weights.total,
                         source.y_origin + done.y.first / done.weights.total)
        for i in range(1, count if mode.general and source.has_rates else 0):
            left *= rows[3 * SPAN_ROOM + i]
            if left < 2.0 ** -10:
                return i
        return count

    cdef inline void sum_piece(self, Bench* bench, Scan* scan, const double* rows, Py_ssize_t count,
                               Py_ssize_t first_start, Mode mode) noexcept nogil:
        """Sum the windows of the next rows. Entry 0 of the suffixes starts at `first_start`."""
        cdef const Py_ssize_t* starts = self.reach.starts + scan.row if self.reach.starts else NULL
        cdef Source source = scan.source
        cdef Sums done, last
        get_sums(<const double*>&scan.done, LANES, NULL, mode, &done)
        scan_prefixes(&source, rows, count, &done, NULL if scan.growing else bench.suffixes,
                      starts if mode.counted else NULL, first_start, mode, bench.windows, &last)
        if not mode.fading:
            add_sums(&last, &done, mode.paired)
        pick_lane(&last, (count - 1) % LANES, mode, &scan.done)

    cdef inline bint answer_rows(self, const double* windows, Py_ssize_t column, Py_ssize_t row,
                                 Py_ssize_t count, Mode mode, Statistic statistic) noexcept nogil:
        """Answer from the sums of some windows, and return whether any lost digits. As a loop of
        its own, its divisions overlap."""
        cdef double* out = self.answer.data + column * self.rows + row
        cdef double ddof = self.answer.ddof, min_count = self.answer.min_count
        cdef Py_ssize_t i, f, size = self.answer.size
        cdef vec fields[SUMMARY_FIELDS]
        cdef vec longest = splat(self.reach.rows), counts = lane_numbers() + splat(row + 1)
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

    cdef inline Py_ssize_t sum_short(self, Bench* bench, Scan* scan, Py_ssize_t limit,
                                     Mode mode) noexcept nogil:
        """If windows are short, sum a few whole segments, which need no state, for as long as
        they start with a usable row. Return how many rows that was."""
        cdef Py_ssize_t i, count, done = 0, before = self.reach.rows - 1
        if self.reach.starts or before >= PIECE:
            return 0
        scan.spoiled = scan.growing = False
        cdef const double* rows = before + self.rows_at(
            bench, scan, scan.row - before, min(scan.row + before + 1, limit), limit, &bench.heads)
        cdef Py_ssize_t left = bench.heads.stop - scan.row
        cdef double* suffixes = bench.suffixes
        cdef double* windows = bench.windows
        cdef Source source = scan.source
        cdef Sums sums, nothing = no_sums()
        if scan.counted and not mode.counted:
            return 0
        if before < FEW_ROWS:
            done = min(left, <Py_ssize_t>SHORT_RUN)
            for i from 0 <= i < done by LANES:
                sum_directly(&source, rows + i, before + 1, mode, &sums)
                put_window(&sums, &source, windows + i, mode)
            return done
        left -= 0 if bench.heads.stop == limit else before
        while done < min(left, <Py_ssize_t>SHORT_RUN) and (
                not mode.counted or is_usable(&source, rows + done, mode)):
            count = min(before + 1, limit - scan.row - done)
            anchor_at(&source, rows + done, mode)
            scan_suffixes(&source, rows + done - before, before, &nothing, mode, suffixes)
            scan_prefixes(&source, rows + done, count, &nothing, suffixes, NULL, 0, mode,
                          windows + done, &sums)
            done += count
        return done

    cdef inline Py_ssize_t sum_next(self, Bench* bench, Scan* scan, Py_ssize_t first_wanted,
                                    Py_ssize_t limit, Mode mode) noexcept nogil:
        """Sum the windows of the next few rows, and return how many. Before `first_wanted` only
        the last is summed. Return -1 at gaps, if the mode cannot take them."""
        cdef Py_ssize_t i, count, piece, stop, first = 0, row = scan.row
        cdef const double* rows
        cdef Sums later
        if not mode.fading and row == scan.stop:
            count = self.sum_short(bench, scan, limit, mode)
            if count:
                scan.stop += count
                return count
            self.begin_segment(bench, scan, limit, mode)
        stop = min(row + self.piece, scan.stop, first_wanted if row < first_wanted else limit)
        if not (mode.fading or scan.growing):
            first = start_of(self.reach, row)
            piece = (first - scan.tail) // PIECE
            i = min(scan.tail + (piece + 1) * PIECE, scan.anchor)
            if i - scan.tail == (piece + 1) * PIECE:
                stop = last_starting_by(self.reach, i - 1, row, stop) + 1
            later = scan.later[piece]
            add_sums(&later, &scan.done, mode.paired)
            rows = self.rows_at(bench, scan, first, max(i, first + 1), 0, &bench.tails)
            scan_suffixes(&scan.source, rows, i - first, &later, mode, bench.suffixes)
        rows, count = self.rows_at(bench, scan, row, stop, limit, &bench.heads), stop - row
        if scan.counted and not mode.counted:
            scan.done.weights.count = splat(row)
            scan.stop = scan.stop if scan.growing else row
            return -1
        if mode.fading or scan.growing:
            count = self.follow_mean(scan, rows, count, mode)
        for i in range(count if mode.counted and scan.adrift else 0):
            if is_usable(&scan.source, rows + i, mode):
                count, scan.stop = i, scan.stop if scan.growing else row + i
                break
        if row < first_wanted:
            add_all_rows(&scan.source, rows, count, mode, &scan.done)
        elif count:
            self.sum_piece(bench, scan, rows, count, first, mode)
        return count

    cdef inline void advance(self, Bench* bench, Scan* scan, Py_ssize_t first_wanted,
                             Py_ssize_t until, Py_ssize_t limit, Mode mode,
                             Statistic statistic) noexcept nogil:
        """Answer for pieces that start before `until`, or up to gaps that the mode cannot take."""
        cdef Py_ssize_t count
        cdef bint doubtful
        while scan.row < until:
            count = self.sum_next(bench, scan, first_wanted, limit, mode)
            if count < 0:
                return
            doubtful = scan.row < first_wanted
            if count and not doubtful and (scan.spoiled or self.answer_rows(
                    bench.windows, scan.column, scan.row, count, mode, statistic)):
                self.mark(scan.column, scan.row, scan.row + count)
                doubtful = True
            # Later windows inherit these sums. Rows of equal weight cannot move a mean that far.
            if mode.squares and is_weighted(mode) and doubtful and scan.growing:
                scan.spoiled |= has_cancelled(&scan.done, mode)
            scan.row += count

    cdef void mark(self, Py_ssize_t column, Py_ssize_t row, Py_ssize_t stop) noexcept nogil:
        memset(self.marks + column * mark_count(self.rows) + row // MARK, 1,
               (stop - 1) // MARK - row // MARK + 1)
        self.marked = True

    cdef void advance_any(self, Bench* bench, Scan* scan, Py_ssize_t first, Py_ssize_t until,
                          Py_ssize_t limit) noexcept nogil:
        cdef Statistic wanted = self.answer.statistic
        cdef Statistic of_pair = max(wanted, COV)  # as it is, but the compiler then knows
        cdef Statistic spread = VAR if wanted == VAR else STD
        cdef bint fading = self.reach.fading, counted = scan.counted
        cdef bint general = self.weights is not None or self.rates is not None
        if self.y is not None:
            if fading:
                self.advance(bench, scan, first, until, limit, Mode(1, 1, 1, 1, 1), of_pair)
            elif general or counted:
                self.advance(bench, scan, first, until, limit, Mode(1, 1, 1, 0, general), of_pair)
            else:
                self.advance(bench, scan, first, until, limit, Mode(1, 1, 0, 0, 0), of_pair)
        elif general:
            self.advance(bench, scan, first, until, limit, Mode(1, 0, 1, fading, 1),
                         MEAN if wanted == MEAN else spread)
        elif wanted == MEAN:
            self.advance_plain(bench, scan, first, until, limit, False, MEAN)
        else:
            self.advance_plain(bench, scan, first, until, limit, True, spread)

    cdef inline void advance_plain(self, Bench* bench, Scan* scan, Py_ssize_t first,
                                   Py_ssize_t until, Py_ssize_t limit, bint squares,
                                   Statistic statistic) noexcept nogil:
        if self.reach.fading and scan.counted:
            self.advance(bench, scan, first, until, limit, Mode(squares, 0, 1, 1, 0), statistic)
        elif self.reach.fading:
            self.advance(bench, scan, first, until, limit, Mode(squares, 0, 0, 1, 0), statistic)
        elif scan.counted:
            self.advance(bench, scan, first, until, limit, Mode(squares, 0, 1, 0, 0), statistic)
        else:
            self.advance(bench, scan, first, until, limit, Mode(squares, 0, 0, 0, 0), statistic)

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


cdef inline Py_ssize_t mark_count(Py_ssize_t rows) noexcept nogil:
    return divide_up(rows, MARK)


def scan_windows(Table x not None, Table y, Table weights, fades, bint omit, Answer answer not None,
                 Py_ssize_t longest, starts):
    """Answer for windows of `longest` rows, or from `starts`; `fades` is as for `Walker`.
    Return None, or for each column which runs of MARK rows have to be redone."""
    cdef WindowJob job = WindowJob.__new__(WindowJob)
    cdef Py_ssize_t j, k, n = x.rows, columns = x.columns
    assert answer.size == n * columns
    job.x, job.y, job.weights, job.answer, job.rows = x, y, weights, answer, n
    job.reach, job.piece = reach_of(min(longest, n), starts, n, fades is not None), PIECE
    job.source.x_origin = job.source.y_origin = zero()
    job.source.rate = splat(fades if type(fades) is float else 1)
    if type(fades) is float:
        job.piece = <Py_ssize_t>min(1 + 10 / (1e-9 - log2(fades)), <double>PIECE)
        job.piece -= job.piece % LANES if job.piece > LANES else 0
    else:
        job.rates = fades
    job.source.omit, job.source.has_weights = omit, weights is not None
    job.source.has_rates = job.rates is not None
    # A task that starts late first sums the window before it, so long windows go by columns.
    cdef double cost = 8 + 12 * (y is not None) + 6 * answer.fields
    cdef Py_ssize_t values = task_length(n * columns, cost, 1), most = 1
    if job.rates is None:
        most = max(n // job.reach.rows, 1 if columns > 1 else 2)
    job.together = min(columns, <Py_ssize_t>COLUMNS_TOGETHER) if x.by_rows and n > SPAN else 1
    job.stretches = min(divide_up(n * job.together, values), most)
    job.stretches -= job.stretches % 2 if job.stretches > 1 else 0
    job.stretch = divide_up(n, job.stretches)
    job.stretches = divide_up(n, job.stretch)
    job.columns = max(divide_up(columns, divide_up(columns * job.stretch, values)),
                      job.together if job.stretches > 1 else min(job.together, divide_up(columns, 2))
                      if job.together > 1 else 1)
    job.cut(divide_up(columns, job.columns) * job.stretches, cost * job.columns * job.stretch, 1)
    cdef Arena arena = Arena()
    cdef Py_ssize_t pieces = job.reach.rows // PIECE + 1 if starts is not None or longest < n else 0
    cdef Bench* bench
    job.benches = <Bench**>arena.array(job.threads, sizeof(Bench*))
    for k in range(job.threads):
        arena.leave_gap()
        bench = job.benches[k] = <Bench*>arena.array(1, sizeof(Bench))
        bench.heads.values = arena.take(8 * SPAN_ROOM + 2 * SUMS_FIELDS * PIECE_ROOM + LANES) + LANES
        bench.tails.values = bench.heads.values + 4 * SPAN_ROOM
        bench.suffixes = bench.tails.values + 4 * SPAN_ROOM
        bench.windows = bench.suffixes + SUMS_FIELDS * PIECE_ROOM
        bench.heads.first = bench.tails.first = 0
        for j in range(job.together):
            bench.scans[j] = <Scan*>arena.array(1, sizeof(Scan))
            bench.scans[j].later = <Sums*>arena.array(pieces, sizeof(Sums))
    job.marks = <unsigned char*>arena.zeros(columns * mark_count(n) // 8 + 1)
    job.run()
    return job.marks[:columns * mark_count(n)] if job.marked else None
