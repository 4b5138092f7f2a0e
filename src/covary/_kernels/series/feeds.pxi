# The inner loop of a series' summary: sums over vectors that lie evenly spaced.

cdef enum Form:
    DOUBLES, FLOATS
    REPEATED  # one float64 for every lane
    ANY_FORM


cdef struct Feed:
    # One vector's width of an input: in a panel, or where the caller has it. Steps are in bytes.
    Centre centre
    const char* values
    const char* ahead  # what is fetched for later
    Py_ssize_t step, ahead_step
    Form form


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


cdef inline void turn_to_next_columns(Feed* feed, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t size = LANES * (8 if feed.form == DOUBLES else 4)
    feed.values += size
    feed.ahead += size if feed.ahead_step == feed.step else rows * feed.ahead_step


cdef inline void add_row(Sums* sums, Feed* feeds, int count, Terms terms) noexcept nogil:
    cdef vec x = centred(next_of(&feeds[0], terms.values, count), feeds[0].centre)
    cdef vec y = zero(), weight = splat(1)
    if terms.paired:
        y = centred(next_of(&feeds[1], terms.values, count), feeds[1].centre)
    if terms.weighted:
        weight = next_of(&feeds[2], ANY_FORM, count)
    cdef mask present = positive(weight)
    if terms.omit:
        present &= is_number(x) & is_number(y)
    add_point(sums, x, y, weight, present, terms.paired, terms.weighted)


cdef inline void sum_rows(const Feed* given, Py_ssize_t rows, int count, Sums* sums,
                          Terms terms) noexcept nogil:
    cdef Feed feeds[3]
    feeds[0], feeds[1], feeds[2] = given[0], given[terms.paired], given[2 * terms.weighted]
    cdef Sums even = no_sums(), odd = no_sums()
    # A series has so few sums that a second chain is needed to hide their latency.
    while rows > 1 and not terms.paired:
        add_row(&even, feeds, count, terms)
        add_row(&odd, feeds, count, terms)
        rows -= 2
    while rows:
        add_row(&even, feeds, count, terms)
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


cdef inline void sum_forms(const Feed* feeds, Py_ssize_t rows, int count, Sums* sums, bint paired,
                           bint weighted, bint omit) noexcept nogil:
    cdef Form x = feeds[0].form, y = feeds[paired].form
    if x == y == DOUBLES:
        sum_rows(feeds, rows, count, sums, Terms(paired, weighted, omit, DOUBLES))
    elif x == y == FLOATS:
        sum_rows(feeds, rows, count, sums, Terms(paired, weighted, omit, FLOATS))
    else:
        sum_rows(feeds, rows, count, sums, Terms(paired, weighted, omit, ANY_FORM))


cdef void sum_feeds(const Feed* feeds, Py_ssize_t rows, int count, Sums* sums, bint paired,
                    bint weighted, bint omit) noexcept nogil:
    """Add up `count` lanes of x, y and the weights. Constant flags give each case its own loop.
    The rows are counted only if some may be absent."""
    if weighted and paired:
        sum_forms(feeds, rows, count, sums, True, True, omit)
    elif weighted:
        sum_forms(feeds, rows, count, sums, False, True, omit)
    elif omit and paired:
        sum_forms(feeds, rows, count, sums, True, False, True)
    elif omit:
        sum_forms(feeds, rows, count, sums, False, False, True)
    elif paired:
        sum_forms(feeds, rows, count, sums, True, False, False)
    else:
        sum_forms(feeds, rows, count, sums, False, False, False)
