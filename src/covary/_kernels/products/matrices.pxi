# Small float64 matrices and vectors, on which a NumPy call would cost more than the work.


cdef struct Matrix:
    double* data
    Py_ssize_t rows, columns, down, across  # the steps are in values


cdef Matrix matrix_in(np.ndarray array) except *:
    """A float64 array with any strides. One dimension is one column."""
    cdef Patch patch = patch_of(array)
    if patch.kind != FLOAT64 or array.ndim > 2:
        raise BufferError("expected a float64 vector or matrix")
    return Matrix(<double*>patch.data, patch.rows, patch.columns, patch.row_stride // 8,
                  patch.column_stride // 8)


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


cdef inline void add_multiple(double* out, double factor, const double* values,
                              Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, whole = count // LANES * LANES
    cdef int rest = count - whole
    for i from 0 <= i < whole by LANES:
        store(out + i, muladd(splat(factor), load(values + i), load(out + i)))
    store_first(out + whole, muladd(splat(factor), load_first(values + whole, rest),
                                    load_first(out + whole, rest)), rest)


cdef inline double largest_of(const double* values, Py_ssize_t count) noexcept nogil:
    """The largest magnitude."""
    cdef vec sizes = zero()
    cdef double largest = 0
    cdef Py_ssize_t i
    for i from 0 <= i < count by LANES:
        sizes = greater(magnitude(load_first(values + i, lanes_left(count - i))), sizes)
    for i in range(LANES):
        largest = max(largest, lane(sizes, i))
    return largest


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


cpdef double length(array) except? -1:
    """The Euclidean norm of all the entries."""
    cdef Matrix matrix = matrix_in(array)
    cdef double parts[2]
    if matrix.across == 1 and matrix.columns > 1:
        matrix = transposed(matrix)
    parts[0] = 0
    for j in range(matrix.columns):
        parts[1] = norm_of(entry(matrix, 0, j), matrix.rows, matrix.down)
        parts[0] = norm_of(parts, 2, 1) if j else parts[1]
    return parts[0]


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
