# From the upper triangle of some products to a whole covariance or correlation matrix, in place.

cdef void fill_in(double* matrix, Py_ssize_t width, Py_ssize_t p, const double* sums,
                  const double* deviations) noexcept nogil:
    """Close up and mirror a padded upper triangle. With `sums`, first centre its products."""
    cdef Py_ssize_t i, j, whole = p // LANES * LANES
    cdef vec square[LANES]
    cdef vec value
    cdef int k, count
    for i in range(p):
        for j from i <= j < p by LANES:
            count = lanes_left(p - j)
            value = load_first(matrix + i * width + j, count)
            if sums:
                value -= load_first(deviations + j, count) * sums[i]
            store_first(matrix + i * p + j, value, count)
    for i from 0 <= i < whole by LANES:
        for j from 0 <= j < i by LANES:
            for k in range(LANES):
                square[k] = load(matrix + (j + k) * p + i)
            transpose(square)
            for k in range(LANES):
                store(matrix + (i + k) * p + j, square[k])
    for i in range(p):
        for j in range(i // LANES * LANES if i < whole else 0, i):
            matrix[i * p + j] = matrix[j * p + i]


@cython.final
cdef class Finishing(Job):
    cdef double* matrix
    cdef const double* scales  # of the columns, for covariances
    cdef const double* norms  # for correlations
    cdef double degrees

    cdef void work(self, Task task) noexcept nogil:
        cdef Py_ssize_t i, j, p = self.size
        cdef double* row
        cdef vec value
        cdef int n
        for i in range(task.start, task.stop):
            row = self.matrix + i * p
            for j from 0 <= j < p by LANES:
                n = lanes_left(p - j)
                value = load_first(row + j, n)
                if self.norms:
                    value = correlation(value, splat(self.norms[i]), load_first(self.norms + j, n))
                elif self.scales:
                    value = covariance(value, splat(self.degrees), splat(self.scales[i]),
                                       load_first(self.scales + j, n))
                else:
                    value = covariance(value, splat(self.degrees), splat(1), splat(1))
                store_first(row + j, value, n)
            if self.norms:
                row[i] = round(row[i])  # exactly 1, or NaN

    cdef object finish(self, comoments):
        cdef Py_ssize_t p = len(comoments)
        self.matrix = doubles(comoments, p * p)
        self.cut(p, 3 * p, task_length(p, 3 * p, 1))
        self.run()
        return comoments


def to_covariances(comoments, scales, double count, double weight, double divisor, double ddof):
    cdef Finishing job = Finishing.__new__(Finishing)
    cdef Py_ssize_t j, p = len(comoments)
    cdef const double* scale = doubles(scales, p)
    job.degrees = lane(degrees(splat(count), splat(weight), splat(divisor), ddof), 0)
    for j in range(p):
        if scale[j] != 1:
            job.scales = scale
    return job.finish(comoments)


def to_correlations(comoments):
    cdef Finishing job = Finishing.__new__(Finishing)
    sizes = diagonal_roots(comoments)
    job.norms = doubles(sizes, len(comoments))
    return job.finish(comoments)


def diagonal_roots(comoments):
    """The norms of the columns that have these co-moments."""
    cdef Matrix matrix = matrix_in(comoments)
    result = empty(matrix.rows)
    cdef double* out = doubles(result, matrix.rows)
    for j in range(matrix.rows):
        out[j] = 0 if entry(matrix, j, j)[0] < 0 else sqrt(entry(matrix, j, j)[0])
    return result
