# The last small steps to published results, where a NumPy call would cost more than the work.

def standardisation(summaries, rounding, bint weighted):
    """From the summaries of columns: their means, as a shift and as they are; their variances;
    what to divide them by; and how many rows each had, as one number if that is the same.

    Weights of 1 count rows too, so a difference between the two also shows that there were any.
    """
    cdef Py_ssize_t j, p = summaries.shape[1]
    cdef const double* count = doubles(summaries, SUMMARY_FIELDS * p)
    cdef const double* weight = count + p
    cdef const double* spacing = doubles(rounding, p)
    means, variances, divisors = [
        Answer(statistic, p, 0).evaluate(summaries)[0] for statistic in ("mean", "var", "std")]
    shift = empty((3, p))
    cdef Shift given = Shift(<double*>count + 3 * p, <double*>count + 4 * p, <double*>count + 5 * p)
    cdef Shift centres = shift_in(shift, p)
    cdef const double* mean = doubles(means, p)
    cdef double* divisor = doubles(divisors, p)
    cdef bint alike = True
    for j in range(p):
        centres.scale[j], centres.offset[j] = 1, given.offset[j] / given.scale[j]
        centres.origin[j] = given.origin[j] / given.scale[j] if count[j] else NAN
        # A column of floats that varies by less than this varies by rounding alone.
        if divisor[j] <= abs(mean[j]) * min(2 * spacing[j], 2.0 ** -51):
            divisor[j] = 1
        weighted |= weight[j] != count[j]
        alike &= weight[j] == weight[0]
    seen = summaries[1].copy() if weighted else summaries[0].astype("int64")
    return shift, means, variances, divisors, seen[0] if alike else seen


def variances_of(singular_values, double divisor):
    """Infinite where they overflow, and NaN with no divisor, without a warning."""
    cdef Py_ssize_t k, count = len(singular_values)
    cdef const double* values = doubles(singular_values, count)
    result = empty(count)
    cdef double* out = doubles(result, count)
    for k in range(count):
        out[k] = values[k] / (divisor or NAN) * values[k]
    return result


def orient(axes, rounding):
    """A copy of the rows, each with its largest entry positive: the first of those that tie, to
    within what the columns' `rounding` allows."""
    cdef Matrix given = matrix_in(axes)
    cdef Py_ssize_t i, j, p = given.columns
    cdef const double* spacing = doubles(rounding, p)
    result = empty((given.rows, p))
    cdef double* out = doubles(result, given.rows * p)
    cdef const double* row
    cdef double largest, sign, tie = 1 - 1e-9
    for j in range(p):
        if spacing[j] > 1e-9:
            tie = 1 - 1e-6
            break
    for i in range(given.rows):
        row = entry(given, i, 0)
        if given.across != 1:
            for j in range(p):
                out[j] = row[j * given.across]
            row = out
        largest, j = largest_of(row, p), 0
        while abs(row[j]) < tie * largest:
            j += 1
        sign = -1 if row[j] < 0 else 1
        for j from 0 <= j < p by LANES:
            store_first(out + j, load_first(row + j, lanes_left(p - j)) * sign, lanes_left(p - j))
        out += p
    return result
