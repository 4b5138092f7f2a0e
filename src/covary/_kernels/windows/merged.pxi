# Windows by the merge rule alone: for regressions, and for rows that plain sums cannot answer.
#
# The rows are cut into segments, one per lane, whose windows all contain a common middle. A
# window is then a suffix of the rows before that middle, the middle, and a prefix of the rows
# after it: the two-stack method, with a tree of block summaries for the middle of long windows.

cdef enum:
    SEGMENT = MAX_RUN - BLOCK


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
    Py_ssize_t height  # of those panels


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


cdef void slide_by_steps(Walker walker, const Slider* slider, vec* prefix) noexcept nogil:
    """Answer by the merge rule. The prefix starts as the middle."""
    cdef const Segments* s = &slider.segments
    cdef Py_ssize_t i, f, longest = s.tails.longest, size = walker.size
    cdef vec* window = prefix + size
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
            slider.results[f * slider.height + i] = fields[f]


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
        slide_by_steps(walker, slider, middle)
        for f in range(walker.answer.fields):
            write_runs(&s.heads, s.first, slider.results + f * slider.height,
                       out + f * walker.answer.size)


def slide(Walker walker not None, Py_ssize_t longest, starts, tree, Py_ssize_t column,
          Py_ssize_t row, Py_ssize_t stop, const unsigned char[::1] marks):
    """Answer for some rows of a column, with windows of `longest` rows or from `starts`: only
    for those that are marked, if there are marks."""
    cdef Slider slider
    slider.reach = reach_of(longest, starts, walker.x.rows, walker.fading)
    cdef const double* nodes = NULL if tree is None else doubles(tree, tree_size(walker))
    cdef Arena arena = Arena()
    slider.height = round_up(min(longest, <Py_ssize_t>MAX_RUN), LANES) + 1
    slider.suffixes = <vec*>arena.take(slider.height * (walker.size + walker.answer.fields) * LANES)
    slider.results = slider.suffixes + slider.height * walker.size
    cdef Py_ssize_t end
    cdef bint every = marks is None
    with nogil:
        select_column(walker, column)
        while row < stop:
            end = row
            while end < stop and (every or marks[end // MARK]):
                end = min(round_up(end + 1, MARK), stop)
            slide_column(walker, &slider, nodes, row, end)
            row = round_up(end + 1, MARK)
