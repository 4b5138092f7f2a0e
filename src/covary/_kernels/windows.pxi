# A summary of the window that ends at each row, at a cost that does not grow with its length.
#
# The rows are cut into segments, one per lane, whose windows all contain a common middle. A
# window is then a suffix of the rows before that middle, the middle, and a prefix of the rows
# after it: the two-stack method, with a tree of block summaries for the middle of long windows.

cdef enum:
    SEGMENT = 256
    BLOCK = MAX_RUN - SEGMENT


cdef struct Reach:
    # Row i's window starts at starts[i] or, without those, `rows` - 1 rows before it.
    const Py_ssize_t* starts
    Py_ssize_t rows
    bint fading  # such windows start at row 0 and have no tail


cdef struct Segments:
    Runs tails, heads
    Py_ssize_t first[LANES]  # the first row to answer for; a head may start before it
    Py_ssize_t middle[LANES]  # where the tail ends. The middle runs from there to the head.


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
        s.first[k], row = row, last + 1
    return row


# The tree: every whole block's summary, then those of pairs of blocks, and so on up.

cdef void load_nodes(Walker walker, const double* level, const Py_ssize_t* nodes,
                     vec* out) noexcept nogil:
    """One node per lane, or an empty summary for node -1."""
    cdef Py_ssize_t i
    cdef int k
    clear(walker, out)
    for k in range(LANES):
        for i in range(walker.size if nodes[k] >= 0 else 0):
            (<double*>out)[i * LANES + k] = level[nodes[k] * walker.size + i]


cdef void store_nodes(Walker walker, double* nodes, int count, const vec* summary) noexcept nogil:
    cdef Py_ssize_t i
    cdef int k
    for k in range(count):
        for i in range(walker.size):
            nodes[k * walker.size + i] = (<const double*>summary)[i * LANES + k]


cdef void append_any(Walker walker, vec* earlier, const vec* later) noexcept nogil:
    append(walker, MODEL if walker.form == MODEL else CAREFUL, earlier, later, False)


cdef void plant_leaves(Walker walker, double* tree, Py_ssize_t first,
                       Py_ssize_t stop) noexcept nogil:
    cdef vec* summary = walker.spare + walker.size
    cdef Py_ssize_t block
    cdef Runs runs
    cdef int k
    for block from first <= block < stop by LANES:
        for k in range(LANES):
            runs.first[k], runs.length[k] = (block + k) * BLOCK, BLOCK * (block + k < stop)
        clear(walker, summary)
        append_runs(walker, &runs, summary)
        store_nodes(walker, tree + block * walker.size, lanes_left(stop - block), summary)


cdef void grow_tree(Walker walker, double* level) noexcept nogil:
    cdef Py_ssize_t parent, count = walker.x.rows // BLOCK
    cdef Py_ssize_t nodes[LANES]
    cdef int k, side
    while count > 1:
        for parent from 0 <= parent < count // 2 by LANES:
            for side in range(2):
                for k in range(LANES):
                    nodes[k] = 2 * (parent + k) + side if parent + k < count // 2 else -1
                load_nodes(walker, level, nodes, walker.spare + side * walker.size)
            append_any(walker, walker.spare, walker.spare + walker.size)
            store_nodes(walker, level + (count + parent) * walker.size,
                        lanes_left(count // 2 - parent), walker.spare)
        level, count = level + count * walker.size, count // 2


cdef void summarise_middles(Walker walker, const double* level, const Segments* s,
                            vec* out) noexcept nogil:
    cdef Py_ssize_t ends[2][LANES]
    cdef Py_ssize_t nodes[LANES]
    cdef Py_ssize_t count = walker.x.rows // BLOCK
    cdef bint more = False, taken
    cdef int k, side
    clear(walker, out)
    for k in range(LANES):
        ends[0][k], ends[1][k] = s.middle[k] // BLOCK, s.heads.first[k] // BLOCK
        more |= ends[0][k] < ends[1][k]
    while more:
        # A fading window starts at row 0, so its nodes all come from the right, latest first.
        for side in range(2):
            taken = False
            for k in range(LANES):
                nodes[k] = -1
                if ends[0][k] < ends[1][k] and ends[side][k] % 2:
                    nodes[k], taken = ends[side][k] - side, True
                    ends[side][k] += 1 - 2 * side
            if taken:
                load_nodes(walker, level, nodes, walker.spare)
                append_any(walker, walker.spare, out)
                memcpy(out, walker.spare, walker.size * sizeof(vec))
        level, count, more = level + count * walker.size, count // 2, False
        for k in range(LANES):
            ends[0][k], ends[1][k] = ends[0][k] // 2, ends[1][k] // 2
            more |= ends[0][k] < ends[1][k]


cdef inline void slide_segments(Walker walker, Form form, Reach reach, const Segments* s,
                                vec* suffixes, double* out) noexcept nogil:
    """Answer for each row of the segments. The prefix starts as the middle."""
    cdef Py_ssize_t size = SERIES_FIELDS if form == SERIES else walker.size - 1
    cdef vec* prefix = walker.spare + walker.size
    cdef vec* window = prefix + walker.size
    cdef const vec* suffix
    cdef const vec* fields
    cdef Py_ssize_t places[LANES]
    cdef Py_ssize_t i, f, row, longest = s.tails.longest
    cdef Py_ssize_t field_count = walker.answer.fields, field_size = walker.answer.size
    cdef int k
    # Most batches are regular: each lane answers at every step, from the same suffix.
    cdef bint regular = reach.starts == NULL
    for k in range(LANES):
        regular &= (s.first[k] == s.heads.first[k] and s.heads.length[k] == s.heads.longest
                    and (s.tails.first[k] == s.first[k] + 1 - reach.rows or longest == 0))
    clear(walker, suffixes + longest * size)
    for i in range(longest - 1, -1, -1):
        load_row(walker, form, &walker.buffers[1], &s.tails, i, walker.spare)
        combine(walker, form, suffixes + (i + 1) * size, walker.spare, suffixes + i * size, True)
    for i in range(s.heads.longest):
        append_row(walker, form, prefix, &walker.buffers[0], &s.heads, i)
        if longest == 0:
            fields = answer_for(walker, form, prefix)
        else:
            suffix = suffixes + min(i, longest) * size
            if not regular:
                for k in range(LANES):
                    row = max(s.heads.first[k] + min(i, s.heads.length[k] - 1), 0)
                    places[k] = k + size * LANES * max(0, min(
                        start_of(reach, row) - s.tails.first[k], longest))
                for f in range(size):
                    walker.spare[f] = gathered(<const double*>(suffixes + f), places)
                suffix = walker.spare
            combine(walker, form, prefix, suffix, window, False)
            fields = answer_for(walker, form, window)
        for f in range(field_count):
            if regular:
                for k in range(LANES):
                    out[f * field_size + s.first[k] + i] = (<const double*>(fields + f))[k]
                continue
            for k in range(LANES):
                row = s.heads.first[k] + i
                if row >= s.first[k] and i < s.heads.length[k]:
                    out[f * field_size + row] = (<const double*>(fields + f))[k]


cdef void slide_column(Walker walker, Reach reach, const double* tree, Py_ssize_t row,
                       Py_ssize_t stop, vec* suffixes) noexcept nogil:
    cdef double* out = walker.answer.data + walker.column * walker.x.rows
    cdef Segments s
    cdef Form form
    while row < stop:
        row = plan(reach, row, stop, &s)
        summarise_middles(walker, tree, &s, walker.spare + walker.size)
        fetch(walker, &walker.buffers[0], &s.heads)
        fetch(walker, &walker.buffers[1], &s.tails)
        form = form_for(walker, walker.buffers[0].careful or (
            s.tails.longest and walker.buffers[1].careful), walker.spare + walker.size)
        if form == SERIES:
            slide_segments(walker, SERIES, reach, &s, suffixes, out)
        elif form == PAIR:
            slide_segments(walker, PAIR, reach, &s, suffixes, out)
        else:
            slide_segments(walker, form, reach, &s, suffixes, out)


def new_tree(Walker walker not None, Py_ssize_t longest):
    """Room for the tree of one column, or None if no window is long enough to need one."""
    if longest > SEGMENT or walker.fading:
        return empty((2 * (walker.x.rows // BLOCK), walker.size))


def plant(Walker walker not None, tree, Py_ssize_t column, Py_ssize_t first, Py_ssize_t stop):
    """Summarise some of the leaves, which are the first half of the tree."""
    cdef double* nodes = doubles(tree, 2 * stop * walker.size)
    with nogil:
        select_column(walker, column)
        plant_leaves(walker, nodes, first, stop)


def grow(Walker walker not None, tree):
    cdef double* nodes = doubles(tree, 2 * (walker.x.rows // BLOCK) * walker.size)
    with nogil:
        grow_tree(walker, nodes)


def slide(Walker walker not None, Py_ssize_t longest, const Py_ssize_t[::1] starts, tree,
          Py_ssize_t row, Py_ssize_t stop, Py_ssize_t column, Py_ssize_t stop_column):
    """Answer for some rows of some columns, with windows of `longest` rows or from `starts`.

    `tree` is the grown tree of the one column; without it, each column's is made here.
    """
    cdef Reach reach
    reach.starts, reach.rows, reach.fading = NULL, longest, walker.fading
    if starts is not None:
        reach.starts = &starts[0]
    own_tree = new_tree(walker, longest) if tree is None else None
    tree = own_tree if tree is None else tree
    cdef double* nodes = NULL if tree is None else doubles(tree, 0)
    cdef bint replant = own_tree is not None
    cdef Arena arena = Arena()
    cdef vec* suffixes = <vec*>arena.take(
        (min(longest, <Py_ssize_t>MAX_RUN) + 2) * walker.size * LANES)
    cdef Py_ssize_t j
    with nogil:
        for j in range(column, stop_column):
            select_column(walker, j)
            if replant:
                plant_leaves(walker, nodes, 0, walker.x.rows // BLOCK)
                grow_tree(walker, nodes)
            slide_column(walker, reach, nodes, row, stop, suffixes)


ctypedef fused time:
    int64_t
    double


def window_starts(const time[::1] times, time span, Py_ssize_t[::1] starts):
    """For sorted times, find each row's first row less than `span` before it. Return the most
    rows in any window."""
    cdef Py_ssize_t row = 0, start = 0, longest = 1
    cdef bint expired
    with nogil:
        while row < times.shape[0]:
            # One step of either pointer, with no branch to mispredict.
            if time is double:
                expired = times[row] - times[start] >= span
            else:
                expired = <uint64_t>times[row] - <uint64_t>times[start] >= <uint64_t>span
            starts[row] = start
            start += expired
            row += 1 - expired
            longest = max(longest, row - start)
    return longest
