# Which rows each window holds.

cdef struct Reach:
    # Row i's window starts at starts[i] or, without those, `rows` - 1 rows before it.
    const Py_ssize_t* starts
    Py_ssize_t rows
    bint fading  # such windows start at row 0 and have no tail


cdef Reach reach_of(Py_ssize_t longest, object starts, Py_ssize_t rows, bint fading) except *:
    cdef Reach reach
    reach.starts, reach.rows, reach.fading = NULL, longest, fading
    if starts is not None:
        reach.starts = indices(starts, rows)
    return reach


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
