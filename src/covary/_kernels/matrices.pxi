# Small steps on p × p results, where a NumPy call would cost more than the work.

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


def orient(const double[:, :] axes, double tie):
    """A copy of the rows, each with its largest entry positive: the first of those that reach
    `tie` times the largest."""
    cdef Py_ssize_t i, j, count = axes.shape[0], p = axes.shape[1]
    result = empty((count, p))
    cdef double* out = doubles(result, count * p)
    cdef double largest, sign
    for i in range(count):
        largest = 0
        for j in range(p):
            largest = max(largest, abs(axes[i, j]))
        j = 0
        while abs(axes[i, j]) < tie * largest:
            j += 1
        sign = -1 if axes[i, j] < 0 else 1
        for j in range(p):
            out[i * p + j] = sign * axes[i, j]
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


def row_norms(Table table not None):
    """The Euclidean norm of each row of a float64 array, without overflow or underflow."""
    cdef Patch patch = patch_at(table.blocks, 0, 0)
    result = empty(table.rows)
    cdef double* out = doubles(result, table.rows)
    cdef double value, size, scale, squares
    cdef Py_ssize_t i, j
    assert patch.kind == FLOAT64
    for i in range(table.rows):
        size = squares = 0
        for j in range(table.columns):
            value = (<const double*>(patch.data + j * patch.column_stride))[0]
            size, squares = size + abs(value), squares + value * value
        scale = lane(scale_for(splat(size)), 0)
        if scale != 1:
            squares = 0
            for j in range(table.columns):
                value = (<const double*>(patch.data + j * patch.column_stride))[0] * scale
                squares += value * value
        out[i] = sqrt(squares) / scale
        patch.data += patch.row_stride
    return result
