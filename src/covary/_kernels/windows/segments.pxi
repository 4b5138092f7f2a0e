# The sums of the window that ends at each row, at a cost that does not grow with its length.
#
# The rows are cut into segments whose windows all hold the segment's first row. A window is then
# a suffix of the tail before that row plus a prefix of the segment, each summed about that row's
# value (van Herk; Gil and Werman). Nothing is subtracted, so a row that has left leaves no trace.
# Windows that start at row 0 have no tail, and their origin follows their mean.

cdef enum:
    FEW_ROWS = 18  # up to which adding up each window takes less time than setting up segments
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
    bint counted  # whether a gap has been met
    bint spoiled  # whether plain sums cannot answer for this segment


cdef struct Bench:
    # A thread's working memory.
    Span heads, tails
    double* suffixes
    double* windows  # the sums of the rows in hand
    Scan* scans[COLUMNS_TOGETHER]


cdef Bench* new_bench(Arena arena, Py_ssize_t columns, Py_ssize_t pieces) except NULL:
    arena.leave_gap()
    cdef Bench* bench = <Bench*>arena.array(1, sizeof(Bench))
    bench.heads.values = arena.take(4 * SPAN_ROOM + LANES) + LANES
    bench.tails.values = arena.take(4 * SPAN_ROOM + LANES) + LANES
    bench.heads.first = bench.tails.first = 0
    bench.suffixes = arena.take(2 * SUMS_FIELDS * PIECE_ROOM)
    bench.windows = bench.suffixes + SUMS_FIELDS * PIECE_ROOM
    for j in range(columns):
        bench.scans[j] = <Scan*>arena.array(1, sizeof(Scan))
        bench.scans[j].later = <Sums*>arena.array(pieces, sizeof(Sums))
    return bench


cdef class Segmenter(Job):
    cdef Table x, y, weights, rates
    cdef Reach reach
    cdef Source source
    cdef Py_ssize_t piece  # the most rows in one

    cdef int aim(self, Table x, Table y, Table weights, fades, bint omit, Reach reach) except -1:
        self.x, self.y, self.weights, self.reach, self.piece = x, y, weights, reach, PIECE
        self.source.x_origin = self.source.y_origin = zero()
        self.source.rate = splat(fades if type(fades) is float else 1)
        if type(fades) is float:  # an origin serves for ten half-lives
            self.piece = <Py_ssize_t>min(1 + 10 / (1e-9 - <double>log2(fades or 1e-9)), PIECE)
            self.piece -= self.piece % LANES if self.piece > LANES else 0
        else:
            self.rates = fades
        self.source.omit, self.source.has_weights = omit, weights is not None
        self.source.has_rates = self.rates is not None

    cdef void read(self, Span* span, Py_ssize_t column, Py_ssize_t first,
                   Py_ssize_t stop) noexcept nogil:
        span.first, span.stop, span.gaps, span.extreme = first, stop, False, False
        read_span(self.x, column, span, 0)
        if self.y is not None:
            read_span(self.y, column, span, YS)
        if self.weights is not None:
            read_span(self.weights, column, span, WEIGHTS)
        if self.rates is not None:
            read_span(self.rates, 0, span, RATES)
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
            held *= rows[RATES] if mode.general and source.has_rates else lane(source.rate, 0)
        if mode.general and source.has_weights:
            weight = rows[WEIGHTS] or INFINITY
        scan.adrift = not held >= weight
        if scan.adrift and is_usable(source, rows, mode):
            move_origins(done, source, splat(rows[0]), splat(rows[YS] if mode.paired else 0))
            scan.adrift = False
        elif held > 1e-100:
            move_origins(done, source, source.x_origin + done.x.first / done.weights.total,
                         source.y_origin + done.y.first / done.weights.total)
        for i in range(1, count if mode.general and source.has_rates else 0):
            left *= rows[RATES + i]
            if left < 2.0 ** -10:
                return i
        return count

    cdef inline Py_ssize_t scan_tail(self, Bench* bench, Scan* scan, Py_ssize_t stop,
                                     Mode mode) noexcept nogil:
        """Make the suffixes of the piece in which the next window starts, with all the rows up to
        that window's last. Return the row, at most `stop`, up to which they serve."""
        cdef Py_ssize_t first = start_of(self.reach, scan.row), piece = (first - scan.tail) // PIECE
        cdef Py_ssize_t end = min(scan.tail + (piece + 1) * PIECE, scan.anchor)
        cdef Sums later = scan.later[piece]
        add_sums(&later, &scan.done, mode.paired)
        scan_suffixes(&scan.source,
                      self.rows_at(bench, scan, first, max(end, first + 1), 0, &bench.tails),
                      end - first, &later, mode, bench.suffixes)
        if end - scan.tail < (piece + 1) * PIECE:
            return stop
        return last_starting_by(self.reach, end - 1, scan.row, stop) + 1

    cdef inline void sum_piece(self, Bench* bench, Scan* scan, const double* rows, Py_ssize_t count,
                               Mode mode) noexcept nogil:
        """Sum the windows of the next rows, after `scan_tail`."""
        cdef const Py_ssize_t* starts = self.reach.starts + scan.row if self.reach.starts else NULL
        cdef Source source = scan.source
        cdef Sums done, last
        get_sums(<const double*>&scan.done, LANES, NULL, mode, &done)
        scan_prefixes(&source, rows, count, &done, NULL if scan.growing else bench.suffixes,
                      starts if mode.counted else NULL, mode, bench.windows, &last)
        if not mode.fading:
            add_sums(&last, &done, mode.paired)
        pick_lane(&last, (count - 1) % LANES, mode, &scan.done)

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
            scan_prefixes(&source, rows + done, count, &nothing, suffixes, NULL, mode,
                          windows + done, &sums)
            done += count
        return done

    cdef inline Py_ssize_t sum_next(self, Bench* bench, Scan* scan, Py_ssize_t first_wanted,
                                    Py_ssize_t limit, Mode mode) noexcept nogil:
        """Sum the windows of the next few rows, and return how many. Before `first_wanted` only
        the last is summed. Return -1 at gaps, if the mode cannot take them."""
        cdef Py_ssize_t i, count, stop, row = scan.row
        cdef const double* rows
        if not mode.fading and row == scan.stop:  # a fading window never stops growing
            count = self.sum_short(bench, scan, limit, mode)
            if count:
                scan.stop += count
                return count
            self.begin_segment(bench, scan, limit, mode)
        stop = min(row + self.piece, scan.stop, first_wanted if row < first_wanted else limit)
        if not (mode.fading or scan.growing):
            stop = self.scan_tail(bench, scan, stop, mode)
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
            self.sum_piece(bench, scan, rows, count, mode)
        return count
