# The leading eigenpairs of a symmetric matrix that has been made tridiagonal, one to a lane.
# LAPACK finds them one by one, which takes longer than its reduction.

SMALL_SIDE = 48  # up to which the reduction, too, costs less here than a call to LAPACK

# Once the matrix is scaled so that its eigenvalues lie in [-1, 1]:
cdef double TIED = 1e-11  # a gap below which two eigenvalues may be given the same vector
cdef double CLOSE = 1e-3  # a gap below which rounding mixes their vectors
cdef double LEAST_LINK = 1e-30  # in place of 0 beside the diagonal, so that no 0 / 0 arises
cdef double LEAST_PIVOT = 1e-40


cdef struct Tridiagonal:
    Py_ssize_t size
    double* diagonal
    double* beside  # beside[i] joins rows i - 1 and i, and is 0 at both ends
    double* reflectors  # the reduction, as `dsytrd` leaves it in a lower triangle
    double* scales


cdef Tridiagonal new_tridiagonal(Arena arena, Py_ssize_t n, double* reflectors) except *:
    cdef double* memory = arena.zeros(3 * n + 1)
    return Tridiagonal(n, memory, memory + n, reflectors, memory + 2 * n + 1)


cdef Tridiagonal reduced(Arena arena, double* matrix, Py_ssize_t n) except *:
    """Householder's reduction of a full symmetric matrix, which it overwrites."""
    cdef Tridiagonal t = new_tridiagonal(arena, n, matrix)
    cdef Py_ssize_t i, j, m
    cdef double* normal
    cdef double* image
    cdef double size, scale
    for i in range(n):
        normal, m, t.diagonal[i] = matrix + i * n + i + 1, n - i - 1, matrix[i * n + i]
        if m < 2 or not norm_of(normal + 1, m - 1, 1):
            t.beside[i + 1] = normal[0] if m else 0
            continue
        size = t.beside[i + 1] = -copysign(norm_of(normal, m, 1), normal[0])
        scale, image = (size - normal[0]) / size, t.diagonal + i + 1
        for j in range(1, m):
            normal[j] /= normal[0] - size
        normal[0], t.scales[i] = 1, scale
        for j in range(m):
            image[j] = scale * dot(normal + (j + 1) * n, normal, m)
        add_multiple(image, -scale / 2 * dot(image, normal, m), normal, m)
        for j in range(m):
            add_multiple(normal + (j + 1) * n, -normal[j], image, m)
        for j in range(m):
            add_multiple(normal + (j + 1) * n, -image[j], normal, m)
    return t


cdef void find_values(Tridiagonal t, Py_ssize_t first, double* out) noexcept nogil:
    """A vector of eigenvalues in [-1, 1], from the `first` largest down. As many exceed x as there
    are positive pivots in the matrix less x times the identity (Sturm). Each pivot waits on a
    division, so trying three points takes no longer than one."""
    cdef vec x[3]
    cdef vec pivot[3]
    cdef vec surplus[3]
    cdef vec middle = zero()
    cdef double reach = 0.5
    cdef Py_ssize_t i
    cdef int c
    for i in range(LANES):
        out[i] = -first - i
    while reach > 2e-17:
        for c in range(3):
            x[c], pivot[c], surplus[c] = middle + reach * (c - 1.0), splat(1), load(out)
        for i in range(t.size):
            for c in range(3):
                pivot[c] = (t.diagonal[i] - x[c]) - splat(t.beside[i] * t.beside[i]) / pivot[c]
                surplus[c] += keep(~less(pivot[c], zero()), splat(1))
        middle = choose(positive(surplus[1]), choose(positive(surplus[2]), x[2], x[1]) + reach / 2,
                        choose(positive(surplus[0]), x[1], x[0]) - reach / 2)
        reach /= 4
    store(out, middle)


cdef inline vec over_pivot(double value, vec pivot) noexcept nogil:
    cdef vec least = splat(LEAST_PIVOT)
    return splat(value) / choose(less(magnitude(pivot), least), least, pivot)


cdef void twisted_vectors(Tridiagonal t, vec value, vec* down, vec* up, vec* out) noexcept nogil:
    """Each lane's eigenvector. Eliminate from both ends, and solve outwards from the row where
    the two leave the smallest pivot (Parlett and Dhillon, 1997)."""
    cdef Py_ssize_t i, j, n = t.size
    cdef vec pivot, least = splat(INFINITY), twist = zero()
    down[0] = up[n - 1] = zero()
    for i in range(1, n):
        j = n - i
        down[i] = over_pivot(t.beside[i], t.diagonal[i - 1] - value - t.beside[i - 1] * down[i - 1])
        up[j - 1] = over_pivot(t.beside[j], t.diagonal[j] - value - t.beside[j + 1] * up[j])
    for i in range(n):
        pivot = magnitude(t.diagonal[i] - value - t.beside[i] * down[i] - t.beside[i + 1] * up[i])
        twist, least = choose(less(pivot, least), splat(i), twist), lesser(least, pivot)
    out[0] = keep(equal(twist, zero()), splat(1))
    for i in range(1, n):
        out[i] = choose(equal(twist, splat(i)), splat(1), -up[i - 1] * out[i - 1])
    for i in range(n - 1, 0, -1):
        out[i - 1] = choose(less(splat(i - 1), twist), -down[i] * out[i], out[i - 1])


cdef void orthonormalise(double* vectors, const double* values, Py_ssize_t count,
                         Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, j, k
    cdef double* vector
    cdef double scale
    for k in range(count):
        vector = vectors + k * n
        for j in range(k):
            if values[j] - values[k] < CLOSE:
                add_multiple(vector, -dot(vector, vectors + j * n, n), vectors + j * n, n)
        scale = 1 / sqrt(dot(vector, vector, n))
        for i in range(n):
            vector[i] *= scale


cdef void reflect_back(Tridiagonal t, double* vectors, Py_ssize_t count) noexcept nogil:
    """Undo the reduction, for as many vectors at a time as stay in cache."""
    cdef Py_ssize_t i, k, first, n = t.size
    cdef double* normal
    cdef double* tail
    for first in range(0, count, 32):
        for i in range(n - 1, 0, -1):
            normal = t.reflectors + (i - 1) * n + i
            normal[0] = 1
            for k in range(first, min(first + 32, count)):
                tail = vectors + k * n + i
                add_multiple(tail, -t.scales[i - 1] * dot(tail, normal, n - i), normal, n - i)


cdef tuple eigenpairs(Arena arena, Tridiagonal t, Py_ssize_t count):
    """The largest eigenvalues and their vectors, as rows. None if two of them are too close for
    their vectors to be told apart."""
    cdef Py_ssize_t i, j, k, n = t.size
    cdef double bound = 0
    for i in range(n):
        bound = max(abs(t.diagonal[i]) + abs(t.beside[i]) + abs(t.beside[i + 1]), bound)
    if not 0 < bound < INFINITY:
        return None
    for i in range(n):
        t.diagonal[i] /= bound
        t.beside[i] = t.beside[i] / bound if abs(t.beside[i]) > LEAST_LINK * bound else LEAST_LINK
    cdef vec* work = <vec*>arena.take((3 * n + 1) * LANES + count)
    cdef double* found = <double*>(work + 3 * n)
    for k from 0 <= k < count by LANES:
        find_values(t, k, found + k)
    values, vectors = empty(count), empty((count, n))
    cdef double* unscaled = doubles(values, count)
    for k in range(count):
        if k and not found[k - 1] - found[k] > TIED:
            return None
        unscaled[k] = max(found[k], 0) * bound
    cdef double* out = doubles(vectors, count * n)
    for k from 0 <= k < count by LANES:
        twisted_vectors(t, load(found + k), work + n, work + 2 * n, work)
        for j in range(lanes_left(count - k)):
            for i in range(n):
                out[(k + j) * n + i] = (<double*>work)[i * LANES + j]
    orthonormalise(out, found, count, n)
    reflect_back(t, out, count)
    return values, vectors


def leading_eigenpairs(reflectors, diagonal, beside, scales, Py_ssize_t count):
    """`eigenpairs`, from what `dsytrd` makes of a lower triangle."""
    cdef Py_ssize_t n = len(diagonal)
    cdef Arena arena = Arena()
    cdef Tridiagonal t = new_tridiagonal(arena, n, doubles(reflectors.T, n * n))
    memcpy(t.diagonal, doubles(diagonal, n), n * sizeof(double))
    memcpy(t.beside + 1, doubles(beside, n - 1), (n - 1) * sizeof(double))
    t.scales = doubles(scales, n - 1)
    return eigenpairs(arena, t, count)


def small_eigenpairs(symmetric, Py_ssize_t count):
    """`eigenpairs`, without LAPACK."""
    cdef Matrix given = matrix_in(symmetric)
    cdef Py_ssize_t i, j, n = given.rows
    cdef Arena arena = Arena()
    cdef double* matrix = arena.take(n * n)
    for i in range(n):
        for j in range(i + 1):
            matrix[i * n + j] = matrix[j * n + i] = entry(given, i, j)[0]
    return eigenpairs(arena, reduced(arena, matrix, n), count)
