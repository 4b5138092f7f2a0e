# From the upper triangle of some products to a whole covariance or correlation matrix, in place.

cdef void close_up_upper(double* matrix, Py_ssize_t width, Py_ssize_t p, const double* sums,
                         const double* deviations) noexcept nogil:
    """Take the padding out of an upper triangle. With `sums`, centre its products too."""
    cdef Py_ssize_t i, j
    cdef vec value
    cdef int count
    for i in range(p):
        for j from i <= j < p by LANES:
            count = lanes_left(p - j)
            value = load_first(matrix + i * width + j, count)
            if sums:
                value -= load_first(deviations + j, count) * sums[i]
            store_first(matrix + i * p + j, value, count)


@cython.final
cdef class Mirroring(Job):
    """Copy an upper triangle to the lower, as it is or as covariances or correlations."""
    cdef double* matrix
    cdef Py_ssize_t p
    cdef const double* norms  # of the columns, for correlations
    cdef const double* scales  # of the columns, for covariances, unless they are all 1
    cdef double degrees  # for covariances

    cdef void work(self, Task task) noexcept nogil:
        cdef Py_ssize_t i, j, p = self.p
        for i from task.start * LANES <= i < task.stop * LANES by LANES:
            self.mirror_square(i, i, lanes_left(p - i), lanes_left(p - i))
            for j from i + LANES <= j <= p - LANES by LANES:
                self.mirror_square(i, j, LANES, LANES)
            if p % LANES and i + LANES < p:
                self.mirror_square(i, p - p % LANES, LANES, p % LANES)
            for j in range(i, i + lanes_left(p - i) if self.norms else i):
                self.matrix[j * (p + 1)] = round(self.matrix[j * (p + 1)])  # exactly 1, or NaN

    cdef inline void mirror_square(self, Py_ssize_t i, Py_ssize_t j, int rows,
                                   int columns) noexcept nogil:
        cdef Py_ssize_t p = self.p
        cdef double* upper = self.matrix + i * p + j
        cdef double* lower = self.matrix + j * p + i
        cdef vec square[LANES]
        cdef int k
        for k in range(LANES):
            square[k] = load_first(upper + k * p, columns) if k < rows else zero()
            if k < rows and (self.norms or self.degrees):
                square[k] = self.statistic(square[k], i + k, j, columns)
                store_first(upper + k * p, square[k], columns)
        transpose(square)
        for k in range(LANES):
            if k < columns:
                store_first(lower + k * p, square[k], k if i == j else rows)

    cdef inline vec statistic(self, vec xy, Py_ssize_t i, Py_ssize_t j, int count) noexcept nogil:
        if self.norms:
            return correlation(xy, splat(self.norms[i]), load_first(self.norms + j, count))
        if self.scales:
            return covariance(xy, splat(self.degrees), splat(self.scales[i]),
                              load_first(self.scales + j, count))
        return covariance(xy, splat(self.degrees), splat(1), splat(1))

    cdef int mirror(self, double* matrix, Py_ssize_t p) except -1:
        cdef Py_ssize_t bands = divide_up(p, LANES)
        self.matrix, self.p = matrix, p
        self.cut(bands, 3 * LANES * p, task_length(bands, 3 * LANES * p, 1))
        self.run()


cdef int fill_in(double* matrix, Py_ssize_t width, Py_ssize_t p) except -1:
    """Make a whole matrix of a padded upper triangle."""
    close_up_upper(matrix, width, p, NULL, NULL)
    (<Mirroring>Mirroring.__new__(Mirroring)).mirror(matrix, p)


def to_symmetric(upper):
    (<Mirroring>Mirroring.__new__(Mirroring)).mirror(doubles(upper, upper.size), len(upper))
    return upper


def to_covariances(comoments, scales, double count, double weight, double divisor, double ddof):
    cdef Mirroring job = Mirroring.__new__(Mirroring)
    cdef Py_ssize_t j, p = len(comoments)
    cdef const double* scale = doubles(scales, p)
    job.degrees = lane(degrees(splat(count), splat(weight), splat(divisor), ddof), 0)
    for j in range(p):
        if scale[j] != 1:
            job.scales = scale
    job.mirror(doubles(comoments, p * p), p)
    return comoments


def to_correlations(comoments):
    cdef Mirroring job = Mirroring.__new__(Mirroring)
    sizes = diagonal_roots(comoments)
    cdef Py_ssize_t p = len(comoments)
    job.norms = doubles(sizes, p)
    job.mirror(doubles(comoments, p * p), p)
    return comoments


def diagonal_roots(comoments):
    """The norms of the columns that have these co-moments."""
    cdef Matrix matrix = matrix_in(comoments)
    result = empty(matrix.rows)
    cdef double* out = doubles(result, matrix.rows)
    for j in range(matrix.rows):
        out[j] = 0 if entry(matrix, j, j)[0] < 0 else sqrt(entry(matrix, j, j)[0])
    return result
