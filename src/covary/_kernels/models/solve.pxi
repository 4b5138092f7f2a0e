# Small steps from a factor to a solution. Matrices that go to LAPACK are in Fortran order.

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


def dependencies(inverse, solved, order, sizes, noise, double null):
    """Clear the rounding from the equations of free columns, and restore the caller's units.

    `order` lists the basic columns and then the free ones. `solved` regresses those and the
    targets on the basic ones, whose triangle has this `inverse`, all in unit norms. Return the
    equations, their relative rounding, and the p rows of [inverse, coefficients].
    """
    cdef Matrix weak = matrix_in(inverse), found = matrix_in(solved)
    cdef Py_ssize_t i, j, p = len(order), rank = weak.rows, free = p - rank
    cdef list columns = order.tolist()
    cdef const double* size = doubles(sizes, p)
    cdef const double* rounding = doubles(noise, p)
    equations, blurs = empty((rank, free)), empty(free)
    spread = zeros((found.columns - free + rank, p)).T
    cdef Matrix recipe = matrix_in(equations), out = matrix_in(spread)
    cdef double* blur = doubles(blurs, free)
    cdef Arena arena = Arena()
    cdef Py_ssize_t* column = <Py_ssize_t*>arena.array(p, sizeof(Py_ssize_t))
    cdef double* weakness = arena.zeros(rank)
    cdef double share
    for j in range(p):
        column[j] = columns[j]
    for j in range(out.columns):
        for i in range(j + 1 if j < rank else rank):
            share = entry(weak, i, j)[0] if j < rank else entry(found, i, j - rank + free)[0]
            entry(out, column[i], j)[0] = share / size[column[i]]
            weakness[i] += share * share if j < rank else 0
    for j in range(free):
        blur[j] = null / 4 + rounding[column[rank + j]]
        for i in range(rank):
            blur[j] += rounding[column[i]] * abs(entry(found, i, j)[0])
        for i in range(rank):
            # Rounding reaches a basic column's entry in proportion to how weakly it is determined.
            share = entry(found, i, j)[0]
            if abs(share) <= min(sqrt(weakness[i]) * blur[j], 1e-3 / sqrt(rank)):
                share = 0
            entry(recipe, i, j)[0] = share * size[column[rank + j]] / size[column[i]]
    return equations, blurs, spread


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
