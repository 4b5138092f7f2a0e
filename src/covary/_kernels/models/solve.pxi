# Small steps from a factor to a solution. Matrices that go to LAPACK are in Fortran order.

def unit_columns(root, sizes, Py_ssize_t rows, Py_ssize_t targets=0):
    """The first rows of as many columns as there are `sizes`, each divided by its size, or by 1
    if that is 0; and of so many more as they are."""
    cdef Matrix given = matrix_in(root)
    cdef Py_ssize_t i, j, p = len(sizes), q = p + targets
    cdef const double* size = doubles(sizes, p)
    assert rows <= given.rows and q <= given.columns
    result = empty((q, rows))
    cdef double* out = doubles(result, q * rows)
    cdef double unit
    for j in range(q):
        unit = size[j] if j < p and size[j] else 1
        for i in range(rows):
            out[j * rows + i] = entry(given, i, j)[0] / unit
    return result.T


def divide_rows(coefficients, sizes):
    """Turn coefficients of unit-norm columns into those of the caller's, in place."""
    cdef Matrix coef = matrix_in(coefficients)
    cdef const double* size = doubles(sizes, coef.rows)
    cdef Py_ssize_t i, j
    for j in range(coef.columns):
        for i in range(coef.rows):
            entry(coef, i, j)[0] /= size[i]
    return coefficients


def intercepts(means, coefficients):
    """For each target, its mean less the means of the columns times its coefficients."""
    cdef Matrix coef = matrix_in(coefficients)
    cdef const double* mean = doubles(means, coef.rows + coef.columns)
    result = zeros(coef.columns)
    cdef double* out = doubles(result, coef.columns)
    cdef Py_ssize_t i, j
    for j in range(coef.columns):
        for i in range(coef.rows):
            out[j] += mean[i] * entry(coef, i, j)[0]
        out[j] = mean[coef.rows + j] - out[j]
    return result


def residual_norms(root, coefficients):
    """For each target in a root, the norm of what its coefficients leave of it."""
    cdef Matrix coef = matrix_in(coefficients)
    cdef Py_ssize_t j, k, rows = len(root)
    cdef const double* columns = doubles(root.T, rows * (coef.rows + coef.columns))
    result = empty(coef.columns)
    cdef double* out = doubles(result, coef.columns)
    cdef Arena arena = Arena()
    cdef double* left = arena.take(rows)
    for k in range(coef.columns):
        memcpy(left, columns + (coef.rows + k) * rows, rows * sizeof(double))
        for j in range(coef.rows):
            add_multiple(left, -entry(coef, j, k)[0], columns + j * rows, rows)
        out[k] = norm_of(left, rows, 1)
    return result


def stored_noise(sizes, means, rounding, double root_weight):
    """The rounding in each column as stored, as a fraction of its size about the mean. 0 for a
    constant."""
    cdef Py_ssize_t j, p = len(sizes)
    cdef const double* size = doubles(sizes, p)
    cdef const double* mean = doubles(means, p)
    cdef const double* spacing = doubles(rounding, p)
    result = empty(p)
    cdef double* out = doubles(result, p)
    cdef double ratio
    for j in range(p):
        ratio = mean[j] / size[j] * root_weight
        out[j] = spacing[j] * sqrt(1 + ratio * ratio) if size[j] else 0
    return result


def with_penalty(root, Py_ssize_t p, double size):
    """A square triangle and `size` times the first p rows of the identity, to be stacked.

    Of two rows, a reflection keeps the digits of the lighter only if the heavier is the pivot,
    so they change places where the penalty is the heavier.
    """
    cdef Py_ssize_t i, j, q = root.shape[1]
    upper, lower = zeros((q, q)).T, zeros((q, p)).T
    cdef Matrix given = matrix_in(root), heavy = matrix_in(upper), light = matrix_in(lower)
    for j in range(q):
        for i in range(min(j + 1, given.rows)):
            entry(heavy, i, j)[0] = entry(given, i, j)[0]
    for i in range(p):
        entry(light, i, i)[0] = size
        for j in range(i, q if abs(entry(heavy, i, i)[0]) < size else 0):
            entry(heavy, i, j)[0], entry(light, i, j)[0] = (
                entry(light, i, j)[0], entry(heavy, i, j)[0])
    return upper, lower
