# Small steps on p × p results, where a NumPy call would cost more than the work.

from libc.math cimport hypot


cdef struct Matrix:
    double* data
    Py_ssize_t rows, columns, down, across  # the steps are in values


cdef Matrix matrix_in(object array) except *:
    """A float64 array with any strides. One dimension is one column."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_RECORDS_RO)
    cdef bint fits = view.format[0] == b"d" and 1 <= view.ndim <= 2
    cdef Matrix matrix = Matrix(<double*>view.buf, 0, 1, 0, 0)
    if fits:
        matrix.rows, matrix.down = view.shape[0], view.strides[0] // view.itemsize
    if view.ndim == 2:
        matrix.columns, matrix.across = view.shape[1], view.strides[1] // view.itemsize
    PyBuffer_Release(&view)
    if not fits:
        raise BufferError("expected a float64 vector or matrix")
    return matrix


cdef inline Matrix transposed(Matrix matrix) noexcept nogil:
    return Matrix(matrix.data, matrix.columns, matrix.rows, matrix.across, matrix.down)


cdef inline double* entry(Matrix matrix, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return matrix.data + i * matrix.down + j * matrix.across


cdef inline double dot(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    cdef vec running = zero(), other = zero()
    cdef Py_ssize_t i, whole = count // LANES * LANES
    for i from 0 <= i < whole by LANES:
        running, other = other, muladd(load(a + i), load(b + i), running)
    return total(muladd(load_first(a + whole, count - whole), load_first(b + whole, count - whole),
                        running) + other)


cdef inline vec totals_of(const vec* vectors) noexcept nogil:
    """In each lane, the total of one of LANES vectors."""
    cdef vec sums[LANES]
    cdef int i, stage, half
    for i in range(LANES):
        sums[i] = vectors[i]
    for stage in range((LANES > 1) + (LANES > 2) + (LANES > 4)):
        half = LANES >> (stage + 1)
        for i in range(half):
            sums[i] = zip_low(sums[i], sums[i + half]) + zip_high(sums[i], sums[i + half])
    return sums[0]


cdef inline void add_multiple(double* out, double factor, const double* values,
                              Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, whole = count // LANES * LANES
    cdef int rest = count - whole
    for i from 0 <= i < whole by LANES:
        store(out + i, muladd(splat(factor), load(values + i), load(out + i)))
    store_first(out + whole, muladd(splat(factor), load_first(values + whole, rest),
                                    load_first(out + whole, rest)), rest)


cdef double norm_of(const double* values, Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    cdef double squares = dot(values, values, count) if step == 1 else 0, size = 0, scale
    cdef Py_ssize_t i
    for i in range(0 if step == 1 else count):
        squares += values[i * step] * values[i * step]
    if 1e-280 < squares < 1e280:
        return sqrt(squares)
    for i in range(count):
        size += abs(values[i * step])
    scale, squares = lane(scale_for(splat(size)), 0), 0
    for i in range(count if size else 0):
        squares += (values[i * step] * scale) * (values[i * step] * scale)
    return sqrt(squares) / scale


def norms(array, int axis=0):
    """Euclidean norms along an axis of a matrix, which neither overflow nor underflow."""
    cdef Matrix matrix = transposed(matrix_in(array)) if axis else matrix_in(array)
    result = empty(matrix.columns)
    cdef double* out = doubles(result, matrix.columns)
    for j in range(matrix.columns):
        out[j] = norm_of(entry(matrix, 0, j), matrix.rows, matrix.down)
    return result


def length(array):
    """The Euclidean norm of all the entries."""
    cdef Matrix matrix = matrix_in(array)
    cdef double result = 0
    if matrix.across == 1 and matrix.columns > 1:
        matrix = transposed(matrix)
    for j in range(matrix.columns):
        result = hypot(result, norm_of(entry(matrix, 0, j), matrix.rows, matrix.down))
    return result


cdef void centre_products(double* matrix, Py_ssize_t width, Py_ssize_t p, const double* sums,
                          const double* deviations) noexcept nogil:
    """Turn a padded upper triangle about a shift into full, contiguous co-moments."""
    cdef Py_ssize_t i, j, top, left
    for i in range(p):
        for j in range(i, p):
            matrix[i * p + j] = matrix[i * width + j] - sums[i] * deviations[j]
    for top in range(0, p, 32):
        for left in range(0, top + 1, 32):
            for i in range(top, min(top + 32, p)):
                for j in range(left, min(left + 32, i)):
                    matrix[i * p + j] = matrix[j * p + i]


def to_covariances(comoments, scales, double count, double weight, double divisor, double ddof):
    """Turn co-moments into covariances, in place."""
    cdef Py_ssize_t i, j, p = len(comoments)
    cdef double* row = doubles(comoments, p * p)
    cdef const double* scale = doubles(scales, p)
    cdef vec by = degrees(splat(count), splat(weight), splat(divisor), ddof)
    cdef int n
    for i in range(p):
        for j from 0 <= j < p by LANES:
            n = lanes_left(p - j)
            store_first(row + j, covariance(load_first(row + j, n), by, splat(scale[i]),
                                            load_first(scale + j, n)), n)
        row += p
    return comoments


def to_correlations(comoments):
    """Turn co-moments into correlations, in place."""
    cdef Py_ssize_t i, j, p = len(comoments)
    cdef double* row = doubles(comoments, p * p)
    cdef Arena arena = Arena()
    cdef double* norms = arena.zeros(p + LANES)
    cdef int n
    for i in range(p):
        norms[i] = sqrt(row[i * p + i])
    for i in range(p):
        for j from 0 <= j < p by LANES:
            n = lanes_left(p - j)
            store_first(row + j, correlation(load_first(row + j, n), splat(norms[i]),
                                             load(norms + j)), n)
        row[i] = round(row[i])  # exactly 1, or NaN
        row += p
    return comoments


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
    cdef vec sizes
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
        sizes = zero()
        for j from 0 <= j < p by LANES:
            sizes = greater(magnitude(load_first(row + j, lanes_left(p - j))), sizes)
        largest = 0
        for j in range(LANES):
            largest = max(largest, lane(sizes, j))
        j = 0
        while abs(row[j]) < tie * largest:
            j += 1
        sign = -1 if row[j] < 0 else 1
        for j from 0 <= j < p by LANES:
            store_first(out + j, load_first(row + j, lanes_left(p - j)) * sign, lanes_left(p - j))
        out += p
    return result


def upper_part(matrix, Py_ssize_t rows):
    """The upper triangle of the first rows, in Fortran order, as `np.triu` would take longer
    than a small factorisation to give."""
    cdef Py_ssize_t i, j, height = matrix.shape[0], columns = matrix.shape[1]
    cdef const double* values = doubles(matrix.T, height * columns)
    result = zeros((columns, rows))
    cdef double* out = doubles(result, columns * rows)
    for j in range(columns):
        for i in range(min(j + 1, rows, height)):
            out[j * rows + i] = values[j * height + i]
    return result.T


def uncentred(Products products not None):
    """The products as they were summed, as a full matrix that takes the place of `values`."""
    cdef Py_ssize_t p = products.columns
    cdef double* nothing = products.arena.zeros(p)
    centre_products(doubles(products.values, 0), products.width, p, nothing, nothing)
    return ndarray((p, p), buffer=products.values)
