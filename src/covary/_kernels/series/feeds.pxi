# The inner loop of a series' summary: sums over vectors that lie evenly spaced.

cdef enum Form:
    DOUBLES, FLOATS
    REPEATED  # one float64 for every lane
    ANY_FORM


cdef struct Feed:
    # Rows of an input: in a panel, or where the caller has them. Steps are in bytes, down a row and
    # across a vector.
    const char* values
    const char* ahead  # what is fetched for later
    Py_ssize_t step, ahead_step, across, ahead_across
    Form form
    Shift shift


cdef struct Terms:
    # Which sums are wanted, and the form of x and y if that is known.
    bint paired, weighted, omit
    Form values


cdef inline vec next_of(Feed* feed, Form form, int count) noexcept nogil:
    cdef const char* at = feed.values
    prefetch(feed.ahead)
    feed.values += feed.step
    feed.ahead += feed.ahead_step
    form = feed.form if form == ANY_FORM else form
    if form == DOUBLES:
        return load_first(<const double*>at, count)
    if form == FLOATS:
        return load_first_floats(<const float*>at, count)
    return splat((<const double*>at)[0])


cdef inline Feed feed_at(Feed feed, Py_ssize_t vector) noexcept nogil:
    feed.values += vector * feed.across
    feed.ahead += vector * feed.ahead_across
    return feed


cdef inline void add_row(Sums* sums, Feed* feeds, const Centre* centres, int count,
                         Terms terms) noexcept nogil:
    cdef vec x = centred(next_of(&feeds[0], terms.values, count), centres[0])
    cdef vec y = zero(), weight = splat(1)
    if terms.paired:
        y = centred(next_of(&feeds[1], terms.values, count), centres[1])
    if terms.weighted:
        weight = next_of(&feeds[2], ANY_FORM, count)
    cdef mask present = positive(weight)
    if terms.omit:
        present &= is_number(x) & is_number(y)
    add_point(sums, x, y, weight, present, terms.paired, terms.weighted)


cdef inline void sum_vector(const Feed* given, Py_ssize_t rows, Py_ssize_t vector, int count,
                            Sums* sums, Terms terms) noexcept nogil:
    cdef Feed feeds[3]
    cdef Centre centres[2]
    feeds[0], feeds[1] = feed_at(given[0], vector), feed_at(given[terms.paired], vector)
    feeds[2] = feed_at(given[2 * terms.weighted], vector)
    centres[0] = load_centre(feeds[0].shift, vector * LANES, LANES)
    centres[1] = load_centre(feeds[1].shift, vector * LANES, LANES)
    cdef Sums even = no_sums(), odd = no_sums()
    # A series has so few sums that a second chain is needed to hide their latency.
    while rows > 1 and not terms.paired:
        add_row(&even, feeds, centres, count, terms)
        add_row(&odd, feeds, centres, count, terms)
        rows -= 2
    while rows:
        add_row(&even, feeds, centres, count, terms)
        rows -= 1
    if terms.weighted or terms.omit:
        if not terms.paired:
            add_weights(&even.weights, odd.weights)
        add_weights(&sums.weights, even.weights)
    if terms.paired:
        add_powers(&sums.y, even.y)
        sums.xy += even.xy
    else:
        add_powers(&even.x, odd.x)
    add_powers(&sums.x, even.x)


cdef inline void sum_rows(const Feed* given, Py_ssize_t rows, Py_ssize_t columns, Sums* sums,
                          Terms terms) noexcept nogil:
    cdef Feed feeds[3]  # a copy, which storing the sums cannot change
    cdef size_t j
    feeds[0], feeds[1], feeds[2] = given[0], given[terms.paired], given[2 * terms.weighted]
    for j in range(divide_up(columns, LANES)):
        sum_vector(feeds, rows, j, lanes_left(columns - j * LANES), sums + j, terms)


cdef inline void sum_forms(const Feed* feeds, Py_ssize_t rows, Py_ssize_t columns, Sums* sums,
                           bint paired, bint weighted, bint omit) noexcept nogil:
    cdef Form x = feeds[0].form, y = feeds[paired].form
    if x == y == DOUBLES:
        sum_rows(feeds, rows, columns, sums, Terms(paired, weighted, omit, DOUBLES))
    elif x == y == FLOATS:
        sum_rows(feeds, rows, columns, sums, Terms(paired, weighted, omit, FLOATS))
    else:
        sum_rows(feeds, rows, columns, sums, Terms(paired, weighted, omit, ANY_FORM))


cdef void sum_feeds(const Feed* feeds, Py_ssize_t rows, Py_ssize_t columns, Sums* sums, bint paired,
                    bint weighted, bint omit) noexcept nogil:
    """Add up the columns of x, y and the weights. Constant flags give each case its own loop.
    The rows are counted only if some may be absent."""
    if weighted and paired:
        sum_forms(feeds, rows, columns, sums, True, True, omit)
    elif weighted:
        sum_forms(feeds, rows, columns, sums, False, True, omit)
    elif omit and paired:
        sum_forms(feeds, rows, columns, sums, True, False, True)
    elif omit:
        sum_forms(feeds, rows, columns, sums, False, False, True)
    elif paired:
        sum_forms(feeds, rows, columns, sums, True, False, False)
    else:
        sum_forms(feeds, rows, columns, sums, False, False, False)
