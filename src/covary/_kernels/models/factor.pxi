# Small steps from co-moments to a factor. Matrices that go to LAPACK are in Fortran order.

def is_ordinary(shift):
    """Whether the means are finite, and no column had to be scaled to keep its squares in range."""
    cdef Py_ssize_t j, p = shift.shape[1]
    cdef Shift centres = shift_in(shift, p)
    for j in range(p):
        if centres.scale[j] != 1 or centres.origin[j] - centres.origin[j] != 0:
            return False
    return True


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


def to_true_columns(root, sizes, shift):
    """Undo `to_unit_columns`, and the shift's scaling, on a triangle in place."""
    cdef Py_ssize_t i, j, p = len(sizes)
    cdef Matrix upper = matrix_in(root)
    cdef const double* size = doubles(sizes, p)
    cdef const double* scale = shift_in(shift, p).scale
    cdef double factor
    assert upper.rows == upper.columns == p
    for j in range(p):
        factor = size[j] / scale[j]
        for i in range(j + 1):
            entry(upper, i, j)[0] *= factor
    return root


def leading_within(growth, double limit):
    """How many leading entries have a norm below the limit."""
    cdef Py_ssize_t j, count = len(growth)
    cdef const double* values = doubles(growth, count)
    cdef double squares = 0
    for j in range(count):
        squares += values[j] * values[j]
        if not squares < limit * limit:
            return j
    return count


def whiten(own, explained, back, double resolved):
    """Gram and Schmidt on k working columns, from their co-moments `own` less the part that is
    `explained`. The original columns are the working ones times `back`, and the next pivot is
    the one that carries most of them. Once a pivot is not a `resolved` part of its column, the
    rest are only divided by their norms.

    Return the matrix that takes the working columns to new ones; the new `back`; for each new
    column, how much it magnifies rounding and how much of the original ones its pivot carried;
    and how many were resolved.
    """
    cdef Matrix given = matrix_in(own), part = matrix_in(explained), old = matrix_in(back)
    cdef Py_ssize_t i, j, pivot, k = given.rows, rank = k
    result = zeros((2 * k + 2, k))
    cdef double* step = doubles(result, 0)  # transposed
    cdef double* new = step + k * k
    cdef double* growth = new + k * k
    cdef double* carried = growth + k
    cdef Arena arena = Arena()
    cdef double* left = arena.zeros(3 * k * k + 3 * k)
    cdef double* recipes = left + k * k  # of each working column's remainder
    cdef double* rows = recipes + k * k  # of `back`
    cdef double* sizes = rows + k * k
    cdef double* reach = sizes + k  # negative once a column has been the pivot
    cdef double* scaled = reach + k
    cdef double size, share
    for i in range(k):
        for j in range(k):
            left[i * k + j] = entry(given, i, j)[0] - entry(part, i, j)[0]
            rows[i * k + j] = entry(old, i, j)[0]
        recipes[i * k + i], sizes[i] = 1, sqrt(max(entry(given, i, i)[0], 1e-100))
        reach[i] = norm_of(rows + i * k, k, 1)
    for j in range(k):
        pivot, size = 0, -INFINITY
        for i in range(k):
            if reach[i] >= 0 and not left[i * k + i] * reach[i] * reach[i] <= size:
                pivot, size = i, left[i * k + i] * reach[i] * reach[i]
        size = sqrt(left[pivot * k + pivot])
        if j >= rank or not size > resolved * sizes[pivot]:
            rank, size = min(j, rank), sizes[pivot]
        carried[j], reach[pivot] = reach[pivot] * sizes[pivot], -1
        add_multiple(step + j * k, 1 / size, recipes + pivot * k, k)
        add_multiple(new + j * k, size, rows + pivot * k, k)
        for i in range(k):
            scaled[i] = step[j * k + i] * sizes[i]
            if j < rank and reach[i] >= 0:
                share = left[pivot * k + i] / size
                add_multiple(left + i * k, -share / size, left + pivot * k, k)
                add_multiple(recipes + i * k, -share, step + j * k, k)
                add_multiple(new + j * k, share, rows + i * k, k)
        growth[j] = norm_of(scaled, k, 1)
    return result[:k].T, result[k : 2 * k], result[2 * k], result[2 * k + 1], rank
