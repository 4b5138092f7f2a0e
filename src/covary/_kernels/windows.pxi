# A summary of the window that ends at each row, at a cost that does not grow with its length.
#
# The rows are cut into segments, one per lane, whose windows all contain a common middle. A
# window is then a suffix of the rows before that middle, the middle, and a prefix of the rows
# after it: the two-stack method, with a tree of block summaries for the middle of long windows.

cdef enum:
    SEGMENT = MAX_RUN - BLOCK


cdef struct Reach:
    # Row i's window starts at starts[i] or, without those, `rows` - 1 rows before it.
    const Py_ssize_t* starts
    Py_ssize_t rows
    bint fading  # such windows start at row 0 and have no tail


cdef struct Segments:
    Runs tails, heads
    Py_ssize_t first[LANES]  # the first row to answer for; a head may start before it
    Py_ssize_t middle[LANES]  # where the tail ends. The middle runs from there to the head.
    bint regular  # whether row i of each head has the suffix from row i of its tail


cdef struct Slider:
    Reach reach
    Segments segments
    vec* suffixes
    vec* results  # a panel for each field
    mask* lost  # for each row, the lanes that plain sums could not answer
    Py_ssize_t height  # of those panels


cdef inline Py_ssize_t start_of(Reach reach, Py_ssize_t row) noexcept nogil:
    return max(row + 1 - reach.rows, 0) if reach.starts == NULL else reach.starts[row]


cdef inline Py_ssize_t last_starting_by(Reach reach, Py_ssize_t limit, Py_ssize_t row,
                                        Py_ssize_t stop) noexcept nogil:
    """The last row before `stop` whose window starts by `limit`, as that of `row` does."""
    if reach.starts == NULL:
        return min(limit + reach.rows, stop) - 1
    while row + 1 < stop and reach.starts[row + 1] <= limit:
        row += 1
    return row


cdef Py_ssize_t plan(Reach reach, Py_ssize_t row, Py_ssize_t stop, Segments* s) noexcept nogil:
    """Cut a segment for each lane from `row` on, and return the row after them."""
    cdef Py_ssize_t start, last, head, span = min(round_up((stop - row) // LANES + 1, BLOCK),
                                                  <Py_ssize_t>SEGMENT)
    cdef int k
    s.regular = True
    for k in range(LANES):
        start, head, last = row, row, row - 1
        s.middle[k] = row
        if row < stop:
            start = start_of(reach, row)
            if row - start < SEGMENT and not reach.fading:
                last = last_starting_by(reach, row, row, min(row + span, stop))
            else:
                head = row // BLOCK * BLOCK
                last = last_starting_by(reach, min(start + SEGMENT - 1, head), row,
                                        min(head + span, stop))
                s.middle[k] = round_up(start_of(reach, last), BLOCK)
        s.tails.first[k], s.tails.length[k] = start, s.middle[k] - start
        s.heads.first[k], s.heads.length[k] = head, last + 1 - head
        s.regular &= s.middle[k] == start or (
            reach.starts == NULL and head == row and start == row + 1 - reach.rows)
        s.first[k], row = row, last + 1
    return row


cdef inline void find_suffixes(const Slider* slider, Py_ssize_t i, Py_ssize_t size,
                               Py_ssize_t* places) noexcept nogil:
    """Where each lane finds the suffix for row i of its head, if one has `size` vectors."""
    cdef const Segments* s = &slider.segments
    cdef Py_ssize_t row
    cdef int k
    for k in range(LANES):
        row = max(s.heads.first[k] + min(i, s.heads.length[k] - 1), 0)
        places[k] = k + size * LANES * max(0, min(start_of(slider.reach, row) - s.tails.first[k],
                                                  s.tails.longest))


cdef inline mask slide_sums(Walker walker, const Slider* slider, const Summary* middle,
                            const vec* origins, Mode mode, Statistic statistic) noexcept nogil:
    """Answer from plain sums. Return the lanes in which any answer must be redone."""
    cdef const Segments* s = &slider.segments
    cdef Source head = source_of(walker, &walker.heads, &s.heads, origins[0], origins[1])
    cdef Source tail = source_of(walker, &walker.tails, &s.tails, origins[0], origins[1])
    cdef Py_ssize_t i, longest = s.tails.longest, size = sums_size(mode.paired, mode.weighted)
    cdef Py_ssize_t places[LANES]
    cdef double ddof = walker.answer.ddof, min_count = walker.answer.min_count
    cdef mask unfit = out_of_range(origins) | ~is_unscaled(middle), any_lost = unfit, lost
    cdef Sums prefix = no_sums(), window
    cdef vec fields[SUMMARY_FIELDS]
    cdef Summary summary
    cdef int f
    put_sums(&prefix, slider.suffixes + longest * size, mode.paired, mode.weighted)
    for i in range(longest - 1, -1, -1):
        add_run_row(&prefix, &tail, i, mode)
        put_sums(&prefix, slider.suffixes + i * size, mode.paired, mode.weighted)
    prefix = sums_about_mean(middle)
    if mode.weighted and head.fading:
        fade_sums(&prefix, fading_of(walker, <const vec*>middle).pending, mode.paired)
    for i in range(s.heads.longest):
        add_run_row(&prefix, &head, i, mode)
        if s.regular:
            get_sums(slider.suffixes + min(i, longest) * size, &window, mode.paired, mode.weighted)
        else:
            find_suffixes(slider, i, size, places)
            for f in range(size):
                walker.spare[f] = gathered(<const double*>(slider.suffixes + f), places)
            get_sums(walker.spare, &window, mode.paired, mode.weighted)
        add_sums(&window, &prefix, mode.paired)
        lost = unfit | summarise_run(&window, &head, mode, statistic >= LINE, &summary)
        slider.lost[i] = lost
        any_lost |= lost & less(splat(i), head.lengths)
        evaluate(&summary, statistic, ddof, min_count, fields)
        for f in range(field_count(statistic)):
            slider.results[f * slider.height + i] = fields[f]
    return any_lost


cdef mask slide_by_sums(Walker walker, const Slider* slider, const Summary* middle) noexcept nogil:
    cdef const Segments* s = &slider.segments
    cdef Statistic statistic = walker.answer.statistic
    cdef bint weighted = walker.weighted or walker.fading
    # Origins come from rows that every window of the segment has, or else from the nearest
    # earlier ones. Later rows serve only where the windows before them are empty.
    cdef vec origins[2]
    cdef mask wanted = ~positive(middle.weight)
    origins[0], origins[1] = middle.x.origin, middle.y.origin
    find_origins(walker, &walker.heads, &s.heads, False, 1, &wanted, origins)
    find_origins(walker, &walker.tails, &s.tails, True, MAX_RUN, &wanted, origins)
    find_origins(walker, &walker.heads, &s.heads, False, MAX_RUN, &wanted, origins)
    if walker.paired and weighted:
        return slide_sums(walker, slider, middle, origins, Mode(True, True), statistic)
    if walker.paired:
        return slide_sums(walker, slider, middle, origins, Mode(True, False), statistic)
    if statistic == MEAN and weighted:
        return slide_sums(walker, slider, middle, origins, Mode(False, True), MEAN)
    if statistic == MEAN:
        return slide_sums(walker, slider, middle, origins, Mode(False, False), MEAN)
    statistic = VAR if statistic == VAR else STD
    if weighted:
        return slide_sums(walker, slider, middle, origins, Mode(False, True), statistic)
    return slide_sums(walker, slider, middle, origins, Mode(False, False), statistic)


cdef void slide_by_steps(Walker walker, const Slider* slider, vec* prefix,
                         bint only_lost) noexcept nogil:
    """Answer by the merge rule. The prefix starts as the middle."""
    cdef const Segments* s = &slider.segments
    cdef Py_ssize_t i, f, longest = s.tails.longest, size = walker.size
    cdef vec* window = prefix + size
    cdef vec* result
    cdef const vec* suffix
    cdef const vec* fields
    cdef Py_ssize_t places[LANES]
    clear(walker, slider.suffixes + longest * size)
    for i in range(longest - 1, -1, -1):
        load_row(walker, &walker.tails, &s.tails, i, walker.spare)
        combine(walker, slider.suffixes + (i + 1) * size, walker.spare, slider.suffixes + i * size,
                True)
    for i in range(s.heads.longest):
        load_row(walker, &walker.heads, &s.heads, i, walker.spare)
        append(walker, prefix, walker.spare, True)
        if only_lost and not any_lane(slider.lost[i]):
            continue
        suffix = slider.suffixes + min(i, longest) * size
        if not s.regular:
            find_suffixes(slider, i, size, places)
            for f in range(size):
                walker.spare[f] = gathered(<const double*>(slider.suffixes + f), places)
            suffix = walker.spare
        if longest:
            combine(walker, prefix, suffix, window, False)
        fields = answer_for(walker, window if longest else prefix)
        for f in range(walker.answer.fields):
            result = slider.results + f * slider.height + i
            result[0] = choose(slider.lost[i], fields[f], result[0]) if only_lost else fields[f]


cdef inline void write_square(const vec* results, double* out,
                              const Py_ssize_t* rows) noexcept nogil:
    """Alone, this stays in registers: stores are what writing has too many of."""
    cdef vec square[LANES]
    cdef int k
    for k in range(LANES):
        square[k] = results[k]
    transpose(square)
    for k in range(LANES):
        store(out + rows[k], square[k])


cdef void write_segments(const Segments* s, const vec* results, double* out) noexcept nogil:
    """Put each lane of a panel of results at its segment's rows."""
    cdef vec square[LANES]
    cdef Py_ssize_t i, j, row, first = 0, stop = s.heads.longest  # of the rows that all lanes have
    cdef int k
    for k in range(LANES):
        first, stop = max(first, s.first[k] - s.heads.first[k]), min(stop, s.heads.length[k])
    for i from 0 <= i < s.heads.longest by LANES:
        if first <= i <= stop - LANES:
            write_square(results + i, out + i, s.heads.first)
            continue
        for k in range(LANES):
            square[k] = results[i + k]
        transpose(square)
        for k in range(LANES):
            row = s.heads.first[k] + i
            if row >= s.first[k]:
                store_first(out + row, square[k], lanes_left(max(s.heads.length[k] - i, 0)))
            else:
                for j in range(s.first[k] - row, lanes_left(s.heads.length[k] - i)):
                    out[row + j] = lane(results[i + j], k)


cdef void slide_column(Walker walker, Slider* slider, const double* tree, Py_ssize_t row,
                       Py_ssize_t stop) noexcept nogil:
    cdef double* out = walker.answer.data + walker.column * walker.x.rows
    cdef Segments* s = &slider.segments
    cdef vec* middle = walker.spare + walker.size
    cdef Py_ssize_t f
    while row < stop:
        row = plan(slider.reach, row, stop, s)
        summarise_blocks(walker, tree, s.middle, s.heads.first, middle)
        fetch(walker, &walker.heads, &s.heads)
        fetch(walker, &walker.tails, &s.tails)
        if walker.modelling or walker.heads.rounded or (s.tails.longest and walker.tails.rounded):
            slide_by_steps(walker, slider, middle, False)
        elif any_lane(slide_by_sums(walker, slider, <const Summary*>middle)):
            slide_by_steps(walker, slider, middle, True)
        for f in range(walker.answer.fields):
            write_segments(s, slider.results + f * slider.height, out + f * walker.answer.size)


def slide(Walker walker not None, Py_ssize_t longest, const Py_ssize_t[::1] starts, trees,
          Py_ssize_t column, Py_ssize_t stop_column, Py_ssize_t row, Py_ssize_t stop):
    """Answer for some rows of some columns, with windows of `longest` rows or from `starts`."""
    cdef Slider slider
    slider.reach.starts, slider.reach.rows, slider.reach.fading = NULL, longest, walker.fading
    if starts is not None:
        slider.reach.starts = &starts[0]
    cdef double* nodes = NULL
    if trees is not None:
        nodes = doubles(trees, (stop_column - column) * tree_size(walker))
    cdef Arena arena = Arena()
    slider.height = round_up(min(longest, <Py_ssize_t>MAX_RUN), LANES) + 1
    slider.suffixes = <vec*>arena.take(
        slider.height * (walker.size + walker.answer.fields + 1) * LANES)
    slider.results = slider.suffixes + slider.height * walker.size
    slider.lost = <mask*>(slider.results + slider.height * walker.answer.fields)
    cdef Py_ssize_t j
    with nogil:
        for j in range(column, stop_column):
            select_column(walker, j)
            slide_column(walker, &slider, nodes, row, stop)
            if nodes != NULL:
                nodes += tree_size(walker)


ctypedef fused time:
    int64_t
    double


cdef inline Py_ssize_t expired(time then, time now, time span) noexcept nogil:
    if time is double:
        return now - then >= span
    else:
        return <uint64_t>now - <uint64_t>then >= <uint64_t>span


def window_starts(const time[::1] times, time span, Py_ssize_t[::1] starts, Py_ssize_t row,
                  Py_ssize_t stop):
    """For some rows of sorted times, find the first row less than `span` before each. Return the
    most rows in any of those windows."""
    cdef Py_ssize_t middle, start = 0, high = row, longest = 1
    with nogil:
        while start < high:
            middle = (start + high) // 2
            if expired(times[middle], times[row], span):
                start = middle + 1
            else:
                high = middle
        while row < stop:
            # Most rows drop no more than three, which are counted without a branch to mispredict.
            if start + 3 <= row:
                start += (expired(times[start], times[row], span)
                          + expired(times[start + 1], times[row], span)
                          + expired(times[start + 2], times[row], span))
            while expired(times[start], times[row], span):
                start += 1
            starts[row] = start
            row += 1
            longest = max(longest, row - start)
    return longest
