# Small steps from co-moments to a factor, and from that to a solution. Matrices that go to LAPACK
# are in Fortran order.

include "eigen.pxi"


def is_ordinary(shift):
    """Whether the means are finite, and no column had to be scaled to keep its squares in range."""
    cdef Py_ssize_t j, p = shift.shape[1]
    cdef Shift centres = shift_in(shift, p)
    for j in range(p):
        if centres.scale[j] != 1 or centres.origin[j] - centres.origin[j] != 0:
            return False
    return True


def diagonal_roots(comoments):
    """The norms of the columns that have these co-moments."""
    cdef Matrix matrix = matrix_in(comoments)
    result = empty(matrix.rows)
    cdef double* out = doubles(result, matrix.rows)
    for j in range(matrix.rows):
        out[j] = 0 if entry(matrix, j, j)[0] < 0 else sqrt(entry(matrix, j, j)[0])
    return result


def to_unit_columns(comoments, sizes):
    """Divide the columns by their norms, in place. A constant one stands alone with norm 1."""
    cdef Py_ssize_t i, j, p = len(sizes)
    cdef double* row = doubles(comoments, p * p)
    cdef const double* size = doubles(sizes, p)
    cdef Arena arena = Arena()
    cdef double* factor = arena.take(p)
    for j in range(p):
        factor[j] = 1 / size[j] if size[j] else 0
    for i in range(p):
        for j in range(p):
            row[j] *= factor[i] * factor[j]
        row[i] = 1
        row += p
    return comoments.T


def unit_columns(root, sizes, Py_ssize_t rows):
    """The first rows of as many columns as there are `sizes`, each divided by its size, or by 1
    if that is 0."""
    cdef Matrix given = matrix_in(root)
    cdef Py_ssize_t i, j, p = len(sizes)
    cdef const double* size = doubles(sizes, p)
    assert rows <= given.rows and p <= given.columns
    result = empty((p, rows))
    cdef double* out = doubles(result, p * rows)
    cdef double unit
    for j in range(p):
        unit = size[j] or 1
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
