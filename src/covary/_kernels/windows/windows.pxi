# A statistic of each row's window, from its sums, at a cost that does not grow with its length.
# Rows for which those may have lost digits are marked, to be redone in `merged`.

cdef enum:
    MARK = 256  # rows that are marked together
    CACHED_VALUES = 1 << 16  # up to which nothing need be fetched ahead

# At this rate the longest run's first row has 2**-14 of its weight left at the end, which is enough
# for an origin. Faster rates take shorter runs.
cdef double FASTEST_FADING = 2.0 ** (-14.0 / MOST_STEPS)


@cython.final
cdef class WindowJob(Job):
    cdef Table x, y, weights, rates
    cdef Answer answer
    cdef Reach reach
    cdef Options options
    cdef bint omit, general, sliding, has_middles, marked
    cdef bint whole_only  # whether a window that lacks a row has no answer, so none is counted
    cdef Py_ssize_t steps, segment, tail  # the rows of a run, a segment and a regular tail
    cdef Py_ssize_t columns, stretch, stretches  # a task has so many columns, and a stretch of rows
    cdef Scanner** scanners  # one per thread
    cdef unsigned char* marks

    cdef void size_runs(self) noexcept:
        """A long window is some whole runs and a few rows, and a run is some whole short ones.
        Long runs cost less to set up, but short ones fill the lanes sooner, and fit the cache."""
        cdef Py_ssize_t n = self.x.rows, longest = self.reach.rows, most = MOST_STEPS
        cdef double rate = lane(self.options.rate, 0), fastest = FASTEST_FADING
        while rate < fastest and most > 64:
            most, fastest = most // 2, fastest * fastest
        self.general = self.options.has_weights or self.options.has_rates or rate < fastest
        if n < LANES * most or 2 * longest <= most or self.reach.starts or rate < fastest:
            most = MOST_STEPS // 2 if rate < fastest else min(most, MOST_STEPS // 2)
        if self.answer.fields > 1:
            most = min(max(divide_up(n, LANES), 16), most, MOST_STEPS // 2)
        self.has_middles = longest > most
        if self.reach.starts or not self.sliding:
            self.steps = self.segment = divide_up(n, divide_up(n, most))
            return
        self.segment = longest // divide_up(longest, most)
        self.steps = self.segment * (1 if self.has_middles else most // longest)
        self.tail = self.segment - 1 + longest % self.segment

    cdef int plan(self) except -1:
        """A task that starts late first sums the window before it, in about half the time that
        answering takes. So long windows are shared out by their columns, or else in two parts."""
        cdef Py_ssize_t n = self.x.rows, columns = self.x.columns, longest = self.reach.rows
        cdef double cost = 4 + 6 * (self.y is not None) + 3 * self.answer.fields
        cdef Py_ssize_t tasks = divide_up(
            n * columns, task_length(n * columns, 2 * cost, 8 * self.steps))
        self.stretch, self.stretches, self.columns = n, 1, columns
        if tasks > 1:
            self.stretches = min(n // (4 * max(longest, self.steps)), tasks if (
                self.x.by_rows or columns % 2) else divide_up(tasks, columns))
            self.stretch = divide_up(n, self.stretches - self.stretches % 2 or 1)
            if self.stretches < 2 and columns == 1:
                self.stretch = min(n // 2 + longest // 4, n * 2 // 3)
            self.stretch = round_up(self.stretch, self.steps)
            self.stretches = divide_up(n, self.stretch)
            self.columns = divide_up(columns, divide_up(tasks, self.stretches))
            if self.x.by_rows:
                self.columns = max(self.columns, min(
                    divide_up(columns, 1 + (self.stretches == 1)), COLUMNS_TOGETHER))
        self.cut(divide_up(columns, self.columns) * self.stretches,
                 cost * self.columns * self.stretch, 1)

    cdef Scanner* new_scanner(self, Arena arena) except NULL:
        cdef Py_ssize_t j, runs = 1
        if self.has_middles and self.sliding:  # with `starts`, as many again may be cut short
            while runs < (2 if self.reach.starts else 1) * (self.reach.rows // self.steps + 2):
                runs *= 2
        arena.leave_gap()
        cdef Scanner* scanner = <Scanner*>arena.array(1, sizeof(Scanner))
        scanner.tile.panels = arena.take(max(4, self.answer.fields) * PANEL)
        scanner.tile.count = 0
        scanner.suffixes = <Partial*>arena.array(2 * MOST_STEPS + 1, sizeof(Partial))
        scanner.firsts = <Py_ssize_t*>arena.array(runs, sizeof(Py_ssize_t))
        scanner.middles, scanner.segment = no_rows(), self.segment
        scanner.options, scanner.reach = self.options, self.reach
        scanner.statistic = self.answer.statistic
        scanner.ddof, scanner.min_count = self.answer.ddof, self.answer.min_count
        for j in range(min(self.x.columns, <Py_ssize_t>COLUMNS_TOGETHER)):
            scanner.queues[j].runs = <Partial*>arena.array(divide_up(runs, LANES), sizeof(Partial))
            scanner.queues[j].ring = runs - 1
        return scanner

    cdef void work(self, Task task) noexcept nogil:
        cdef Py_ssize_t column, first_column = task.start // self.stretches * self.columns
        cdef Py_ssize_t stop_column = min(first_column + self.columns, self.x.columns)
        cdef Py_ssize_t first = task.start % self.stretches * self.stretch
        cdef Py_ssize_t stop = min(first + self.stretch, self.x.rows)
        cdef Py_ssize_t answered = max(first, min(self.whole_only * (self.reach.rows - 1), stop))
        cdef Py_ssize_t together = COLUMNS_TOGETHER if self.x.by_rows else 1
        cdef Scanner* scanner = self.scanners[task.thread]
        for column from first_column <= column < stop_column * (answered < stop) by together:
            self.deal(scanner, column, min(column + together, stop_column),
                      answered - answered % self.steps, stop)
            if scanner.tile.count and (self.x.by_rows or column + 1 == stop_column):
                self.do_tile(scanner)
        for column in range(first_column, stop_column):
            fill_with(NAN, self.answer.data + column * self.x.rows + first, answered - first)

    cdef void deal(self, Scanner* scanner, Py_ssize_t first_column, Py_ssize_t stop_column,
                   Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        """Cut a stretch of some columns into runs, and deal those out to the lanes."""
        cdef Py_ssize_t column, last, last_start, ring = scanner.queues[0].ring
        cdef Tile* tile = &scanner.tile
        cdef Queue* queue
        cdef Lane run = Lane(0, start_of(self.reach, first), 0, 0, 0, 0, 0, 0)
        run.first -= run.first % self.steps
        for column in range(first_column, stop_column):
            queue = queue_of(scanner.queues, column)
            queue.flip = queue.gaps_stop = queue.extremes_stop = 0
            if self.has_middles:
                queue.since_flip = no_rows()
        while run.first < stop:
            scanner.firsts[run.number & ring], last = run.first, run.first + self.steps - 1
            run.start = run.middle = run.first
            if run.first >= first:
                run.start = start_of(self.reach, run.first)
                if self.reach.starts:
                    last = last_starting_by(self.reach, min(run.start + self.steps - 1, run.first),
                                            run.first, min(last + 1, stop))
                if self.has_middles:
                    last_start = start_of(self.reach, last) if self.sliding else 0
                    while scanner.firsts[run.oldest & ring] < last_start:
                        run.oldest += 1
                    run.middle = scanner.firsts[run.oldest & ring] if last_start else 0
            run.length = min(last + 1, stop) - run.first
            run.wanted = run.length if run.first >= first else 0
            for column in range(first_column, stop_column):
                tile.lanes[tile.count] = run
                tile.lanes[tile.count].column = column
                tile.count += 1
                if tile.count == LANES:
                    self.do_tile(scanner)
            run.first, run.number = run.first + run.length, run.number + 1

    cdef void read(self, const Tile* tile, const Py_ssize_t* first, Py_ssize_t steps, double* panel,
                   Findings* found) noexcept nogil:
        read_lanes(self.x, tile, first, steps, panel, found)
        if self.y is not None:
            read_lanes(self.y, tile, first, steps, panel + YS, found)
        if self.weights is not None:
            read_lanes(self.weights, tile, first, steps, panel + WEIGHTS, found)
        if self.rates is not None:
            read_lanes(self.rates, tile, first, steps, panel + RATES, NULL)

    cdef Findings fill(self, Tile* tile) noexcept nogil:
        """Read the tails and the runs."""
        cdef Py_ssize_t tails[LANES]
        cdef Py_ssize_t runs[LANES]
        cdef Findings found
        cdef int k
        close_tile(tile)
        if not self.reach.starts and (tile.tail or tile.steps > self.segment):
            tile.tail = self.tail
        for k in range(LANES):
            tails[k], runs[k] = tile.lanes[k].middle - tile.tail, tile.lanes[k].first
        found.gaps = found.extreme = positive(zero())
        if not self.has_middles:
            self.read(tile, tails, tile.tail + tile.steps, tile.panels, &found)
        else:
            if tile.tail:
                self.read(tile, tails, tile.tail, tile.panels, NULL)
            self.read(tile, runs, tile.steps, tile.panels + tile.tail * LANES, &found)
        if self.reach.fading and not self.omit:
            found.extreme |= found.gaps  # NaN cannot fade
        if not self.omit:
            found.gaps = positive(zero())
        return found

    cdef void do_tile(self, Scanner* scanner) noexcept nogil:
        """Use the cheapest loops that its rows allow."""
        cdef Tile* tile = &scanner.tile
        cdef Findings found = self.fill(tile)
        cdef bint counted = any_lane(found.gaps) or self.reach.starts != NULL
        cdef bint general = self.general, wanted = False, all_full = True
        cdef const Lane* run
        cdef Queue* queue
        cdef int k
        for k in range(tile.count):
            run = &tile.lanes[k]
            queue = queue_of(scanner.queues, run.column)
            if has_lane(found.gaps, k):
                queue.gaps_stop = run.first + run.length
            if has_lane(found.extreme, k):
                queue.extremes_stop = run.first + run.length
            if run.wanted:
                wanted = True
                all_full &= self.whole_only or run.first + 1 - self.reach.rows >= queue.gaps_stop
                if run.start < queue.extremes_stop:
                    self.mark(run)
        if self.has_middles:
            general |= any_lane(scan(scanner, MIDDLES, counted, general))
        if wanted:
            self.answer_tile(scanner, tile.steps if counted or general else
                             0 if all_full or not tile.tail else min(self.segment, tile.steps),
                             general)
        tile.count = 0

    cdef inline void answer_tile(self, Scanner* scanner, Py_ssize_t counted,
                                 bint general) noexcept nogil:
        """The windows of the first so many steps have to be counted."""
        cdef const Tile* tile = &scanner.tile
        cdef const Lane* last = &tile.lanes[LANES - 1]
        cdef Py_ssize_t k, f, next_row = last.first + last.length
        cdef Runs places
        places.longest = tile.steps
        for k in range(LANES):
            places.first[k] = tile.lanes[k].column * self.x.rows + tile.lanes[k].first
            places.length[k] = tile.lanes[k].wanted
        scanner.soon_x = scanner.soon_y = scanner.soon_out = tile.panels
        scanner.field_size = 0
        if not self.x.by_rows and next_row < self.x.rows and self.answer.size > CACHED_VALUES:
            scanner.soon_out = self.answer.data + places.first[0]
            scanner.field_size = self.answer.size
            scanner.soon_x = address_of(self.x, next_row, last.column)
            if self.y is not None:
                scanner.soon_y = address_of(self.y, next_row, last.column)
        scanner.first_step, scanner.stop_step = 0, counted
        cdef mask lost = scan(scanner, ANSWERS, True, general)
        scanner.first_step, scanner.stop_step = counted, tile.steps
        lost |= scan(scanner, ANSWERS, False, general)
        for f in range(self.answer.fields):
            write_runs(&places, places.first, <vec*>(tile.panels + f * PANEL),
                       self.answer.data + f * self.answer.size)
        for k in range(tile.count if any_lane(lost) else 0):
            if tile.lanes[k].wanted and has_lane(lost, k):
                self.mark(&tile.lanes[k])

    cdef void mark(self, const Lane* run) noexcept nogil:
        cdef unsigned char* marks = self.marks + run.column * divide_up(self.x.rows, MARK)
        marks[run.first // MARK] = marks[(run.first + run.length - 1) // MARK] = self.marked = True


cpdef scan_windows(Table x, Table y, Table weights, fades, bint omit, Answer answer,
                   Py_ssize_t longest, starts):
    """Answer for windows of `longest` rows, or from `starts`; `fades` is as for `Walker`.
    Return None, or for each column which runs of MARK rows have to be redone."""
    assert x is not None and answer is not None
    cdef WindowJob job = WindowJob.__new__(WindowJob)
    cdef Py_ssize_t n = x.rows, mark_bytes = x.columns * divide_up(n, MARK)
    assert answer.size == n * x.columns
    job.x, job.y, job.weights, job.answer = x, y, weights, answer
    job.rates = None if type(fades) is float else fades
    job.reach = reach_of(min(longest, n), starts, n, fades is not None)
    job.whole_only = weights is fades is starts is None and answer.fields == 1 and (
        answer.min_count >= job.reach.rows)
    job.omit = omit and not job.whole_only
    job.options = Options(splat(fades if type(fades) is float else 1),
                          from_bits(splat_word(-job.omit)), weights is not None,
                          job.rates is not None)
    job.sliding = starts is not None or longest < n
    job.size_runs()
    job.plan()
    cdef Arena arena = Arena()
    job.scanners = <Scanner**>arena.array(job.threads, sizeof(Scanner*))
    for k in range(job.threads):
        job.scanners[k] = job.new_scanner(arena)
    job.marks = <unsigned char*>arena.zeros(mark_bytes // 8 + 1)
    job.run()
    return job.marks[:mark_bytes] if job.marked else None


def scan_plainly(str statistic, x, y, fades, Py_ssize_t longest, double min_count, double ddof,
                 type kind):
    """A statistic of one field, without gaps, as an array of that kind and the shape of x. None
    unless the arguments are plain arrays that fit, and no row has to be redone."""
    cdef Statistic wanted = STATISTICS[statistic]
    cdef Table right = None, left = plain_table(x)
    if left is None or (y is None) != (wanted < COV):
        return None
    if y is not None and (right := plain_partner(y, x)) is None:
        return None
    cdef Answer answer = Answer.__new__(Answer)
    cdef np.npy_intp[2] shape = [left.rows, left.columns]
    answer.hold(wanted, 1, ddof, min_count, new_array(left.chunks.ndim, shape, FLOAT64, True, kind))
    marks = scan_windows(left, right, None, fades, True, answer, longest, None)
    return None if marks else answer.values
