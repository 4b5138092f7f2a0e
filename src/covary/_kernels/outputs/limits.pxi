# Intervals around a regression's fitted values, whose errors are the lengths of projected rows.

cdef void lengths_across(const double* runs, Py_ssize_t step, Py_ssize_t count, Py_ssize_t rows,
                         double* out) noexcept nogil:
    """The norms of the rows of `count` columns that start `step` apart."""
    cdef Py_ssize_t i, j
    cdef vec x, squares
    cdef int filled
    for i from 0 <= i < rows by LANES:
        squares, filled = zero(), lanes_left(rows - i)
        for j in range(count):
            x = load_first(runs + j * step + i, filled)
            squares = muladd(x, x, squares)
        store_first(out + i, root(squares), filled)
        if any_lane(~(less(splat(1e-280), squares) & less(squares, splat(1e280)))):
            for j in range(i, i + filled):
                out[j] = norm_of(runs + j, count, step)


def limits_around(estimates, errors, bint observed, deviations, double quantile):
    """Lower and upper limits in a last axis, for rows of estimates of each target. `errors` has a
    column for every target or one for all, in units of their `deviations`. A value that is to be
    `observed` has an error of 1 besides."""
    cdef Matrix middle = matrix_in(estimates), spread = matrix_in(errors)
    cdef const double* units = doubles(deviations, middle.columns)
    assert spread.rows == middle.rows and spread.columns in (1, middle.columns)
    cdef Py_ssize_t i, j, size = 2 * middle.rows * middle.columns
    cdef np.npy_intp[3] shape = [middle.rows, middle.columns if estimates.ndim > 1 else 2, 2]
    limits = new_array(estimates.ndim + 1, shape)
    cdef double* out = doubles(limits, size)
    cdef double reach
    for i in range(middle.rows):
        for j in range(middle.columns):
            reach = entry(spread, i, j if spread.columns > 1 else 0)[0]
            if observed and reach < 1e100:
                reach = sqrt(1 + reach * reach)
            reach = reach * units[j] * quantile
            out[0], out[1] = entry(middle, i, j)[0] - reach, entry(middle, i, j)[0] + reach
            out += 2
    return limits
