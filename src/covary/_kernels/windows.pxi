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


cdef enum Way:
    DIRECTLY, IN_SEGMENTS, IN_PIECES  # as windows get longer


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

    cdef inline void anchor_at(self, Scan* scan, const double* row, Mode mode) noexcept nogil:
        scan.source.x_origin, scan.adrift = splat(row[0]), False
        scan.source.y_origin = splat(row[SPAN_ROOM] if mode.paired else 0)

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
            self.anchor_at(scan, rows + (row - first), mode)
        cdef bint wanted = scan.adrift
        piece = (row - scan.tail) // PIECE
        scan.later[piece] = no_sums()
        while piece >= (0 if wanted else 1):
            first = scan.tail + piece * PIECE
            count = min(row - first, <Py_ssize_t>PIECE)
            rows = self.rows_at(bench, scan, first, first + max(count, 1), 0, &bench.tails)
            for i in range(count - 1 if wanted else -1, -1, -1):
                if is_usable(&scan.source, rows + i, mode):  # it is the last to leave
                    self.anchor_at(scan, rows + i, mode)
                    wanted, scan.adrift = False, True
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

    cdef inline mask answer_piece(self, Scan* scan, const double* rows, Py_ssize_t count,
                                  const double* suffixes, Py_ssize_t first_start, Way way, Mode mode,
                                  Statistic statistic) noexcept nogil:
        """Answer for the next rows, and return whether any lost digits. Entry 0 of `suffixes` is
        for a window that starts at row `first_start`."""
        cdef double* out = self.answer.data + scan.column * self.rows + scan.row
        cdef const Py_ssize_t* starts = self.reach.starts
        cdef double ddof = self.answer.ddof, min_count = self.answer.min_count
        cdef Py_ssize_t i, f, size = self.answer.size, row = scan.row, reach = self.reach.rows
        cdef Py_ssize_t places[LANES]
        cdef vec fields[SUMMARY_FIELDS]
        cdef Source source = scan.source
        cdef Sums window, done = no_sums(), prefix = no_sums(), carry = no_sums()
        if way == IN_PIECES:
            get_sums(<const double*>&scan.done, LANES, NULL, mode, &done)
        cdef vec rates = source.rate, longest = splat(<double>self.reach.rows)
        cdef vec counts = lane_numbers() + splat(row + 1)
        cdef mask lost, any_lost = positive(zero())
        cdef Summary summary
        cdef int k
        if mode.fading:
            carry = done
        for i from 0 <= i < count by LANES:
            if way == DIRECTLY:
                sum_directly(&source, rows + i, reach, mode, &window)
            else:
                each_row(&source, rows + i, is_number(zero()), mode, &prefix)
                if mode.fading and mode.general and source.has_rates:
                    rates = load(rows + i + 3 * SPAN_ROOM)
                add_faded(&prefix, &carry, scan_lanes(&prefix, rates, 1, mode), mode)
                move_sums(&prefix, LANES, &carry)
                window = prefix
            if not mode.fading and way != DIRECTLY:
                window = done
                if mode.counted and way == IN_PIECES and starts:
                    for k in range(LANES):
                        places[k] = starts[row + min(i + k, count - 1)] - first_start
                    get_sums(suffixes, PIECE_ROOM, places, mode, &window)
                elif way == IN_SEGMENTS or suffixes:
                    get_sums(suffixes + i, PIECE_ROOM, NULL, mode, &window)
                add_sums(&window, &prefix, mode.paired)
            if not mode.counted:
                window.weights.count = lesser(counts, longest) if way == IN_PIECES else longest
                counts += splat(LANES)
            if not is_weighted(mode):
                window.weights.total = window.weights.count
            lost = summarise_window(&window, &source, mode, &summary)
            if mode.paired and statistic >= LINE:
                lost |= less(summary.residual, window.y.second * 1e-8) & less(splat(2), summary.count)
            evaluate(&summary, statistic, ddof, min_count, fields)
            if count - i >= LANES:
                for f in range(field_count(statistic)):
                    store(out + f * size + i, fields[f])
            else:
                lost &= less(lane_numbers(), splat(count - i))
                for f in range(field_count(statistic)):
                    store_first(out + f * size + i, fields[f], count - i)
            any_lost |= lost
        if way == IN_PIECES and row + count < scan.stop:
            if not mode.fading:
                add_sums(&prefix, &done, mode.paired)
            pick_lane(&prefix, (count - 1) % LANES, mode, &scan.done)
        return any_lost

    cdef inline bint slide_short(self, Bench* bench, Scan* shared, Py_ssize_t limit, Mode mode,
                                 Statistic statistic) noexcept nogil:
        """If windows are short, answer for whole segments within one span, which need no state,
        for as long as they start with a usable row. Return whether there were any."""
        cdef Py_ssize_t count, first = shared.row, before = self.reach.rows - 1
        if self.reach.starts or before >= PIECE:
            return False
        cdef Py_ssize_t stop = min(first + before + 1, limit)
        shared.spoiled = False
        cdef const double* rows = before + self.rows_at(bench, shared, first - before, stop, limit,
                                                        &bench.heads)
        if shared.spoiled or (shared.counted and not mode.counted):
            return False
        cdef Scan scan
        scan.source, scan.column, scan.row = shared.source, shared.column, first
        cdef Sums nothing = no_sums()
        cdef double* suffixes = bench.suffixes
        cdef mask lost = positive(zero())
        stop = bench.heads.stop
        if before < FEW_ROWS:
            lost = self.answer_piece(&scan, rows, stop - first, NULL, 0, DIRECTLY, mode, statistic)
            scan.row = stop
        while scan.row < (limit if stop == limit else stop - before) and (
                not mode.counted or is_usable(&scan.source, rows, mode)):
            count = min(before + 1, stop - scan.row)
            self.anchor_at(&scan, rows, mode)
            scan_suffixes(&scan.source, rows - before, before, &nothing, mode, suffixes)
            lost |= self.answer_piece(&scan, rows, count, suffixes, 0, IN_SEGMENTS, mode, statistic)
            rows, scan.row = rows + count, scan.row + count
        if any_lane(lost):
            self.mark(scan.column, first, scan.row)
        shared.row = shared.stop = scan.row
        shared.growing = False
        return scan.row > first

    cdef inline void advance(self, Bench* bench, Scan* scan, Py_ssize_t first_wanted,
                             Py_ssize_t until, Py_ssize_t limit, Mode mode,
                             Statistic statistic) noexcept nogil:
        """Answer for pieces that start before `until`. Stop early at gaps that the mode lacks."""
        cdef Py_ssize_t i, row, count, piece, first = 0, stop
        cdef const double* rows
        cdef double* suffixes
        cdef Sums later
        cdef bint lost = False
        while scan.row < until:
            if not mode.fading and scan.row == scan.stop:
                if self.slide_short(bench, scan, limit, mode, statistic):
                    continue
                self.begin_segment(bench, scan, limit, mode)
            row, suffixes = scan.row, NULL
            stop = min(row + self.piece, scan.stop if row >= first_wanted else
                       min(first_wanted, scan.stop))
            if not (mode.fading or scan.growing):
                first = start_of(self.reach, row)
                piece = (first - scan.tail) // PIECE
                i = min(scan.tail + (piece + 1) * PIECE, scan.anchor)
                if i - scan.tail == (piece + 1) * PIECE:
                    stop = last_starting_by(self.reach, i - 1, row, stop) + 1
                later, suffixes = scan.later[piece], bench.suffixes
                add_sums(&later, &scan.done, mode.paired)
                scan_suffixes(&scan.source, self.rows_at(bench, scan, first, max(i, first + 1), 0,
                                                         &bench.tails),
                              i - first, &later, mode, suffixes)
            rows, count = self.rows_at(bench, scan, row, stop, limit, &bench.heads), stop - row
            if scan.counted and not mode.counted:
                scan.done.weights.count = splat(row)
                scan.stop = scan.stop if scan.growing else row
                return
            if mode.fading or scan.growing:
                count = self.follow_mean(scan, rows, count, mode)
            for i in range(count if mode.counted and scan.adrift else 0):
                if is_usable(&scan.source, rows + i, mode):
                    count, scan.stop = i, scan.stop if scan.growing else row + i
                    break
            if row < first_wanted:
                add_all_rows(&scan.source, rows, count, mode, &scan.done)
            elif count:
                lost = scan.spoiled or any_lane(
                    self.answer_piece(scan, rows, count, suffixes, first, IN_PIECES, mode, statistic))
                if lost:
                    self.mark(scan.column, row, row + count)
            if mode.squares and (lost or row < first_wanted) and scan.growing:
                scan.spoiled |= has_cancelled(&scan.done, mode)
            scan.row += count

    cdef void mark(self, Py_ssize_t column, Py_ssize_t row, Py_ssize_t stop) noexcept nogil:
        memset(self.marks + column * mark_count(self.rows) + row // MARK, 1,
               (stop - 1) // MARK - row // MARK + 1)
        self.marked = True

    cdef void advance_any(self, Bench* bench, Scan* scan, Py_ssize_t first, Py_ssize_t until,
                          Py_ssize_t limit) noexcept nogil:
        cdef Statistic wanted = self.answer.statistic
        cdef Statistic spread = VAR if wanted == VAR else STD
        cdef bint fading = self.reach.fading, counted = scan.counted
        cdef bint general = self.weights is not None or self.rates is not None
        if self.y is not None:
            if fading:
                self.advance(bench, scan, first, until, limit, Mode(1, 1, 1, 1, 1), wanted)
            elif general or counted:
                self.advance(bench, scan, first, until, limit, Mode(1, 1, 1, 0, general), wanted)
            else:
                self.advance(bench, scan, first, until, limit, Mode(1, 1, 0, 0, 0), wanted)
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
    cdef vec weight = sums.weights.total if is_weighted(mode) else sums.weights.count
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
        bench.heads.values = arena.take(8 * SPAN_ROOM + 10 * PIECE_ROOM + LANES) + LANES
        bench.tails.values = bench.heads.values + 4 * SPAN_ROOM
        bench.suffixes = bench.tails.values + 4 * SPAN_ROOM
        bench.heads.first = bench.tails.first = 0
        for j in range(job.together):
            bench.scans[j] = <Scan*>arena.array(1, sizeof(Scan))
            bench.scans[j].later = <Sums*>arena.array(pieces, sizeof(Sums))
    job.marks = <unsigned char*>arena.zeros(columns * mark_count(n) // 8 + 1)
    job.run()
    return job.marks[:columns * mark_count(n)] if job.marked else None
