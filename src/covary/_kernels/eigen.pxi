# The leading eigenpairs of a symmetric matrix that LAPACK has made tridiagonal, one to a lane.
# LAPACK finds them one by one, which takes longer than the reduction itself.

cdef enum:
    CHAINS = 4  # vectors bisected side by side, since each step waits on a division


cdef struct Tridiagonal:
    # Scaled so that its eigenvalues lie in [-1, 1]. beside[i] joins rows i - 1 and i.
    Py_ssize_t size
    double* diagonal
    double* beside


cdef inline void bisect(Tridiagonal t, Py_ssize_t first, int chains, double* out) noexcept nogil:
    """The eigenvalues from the `first` largest down. As many exceed x as there are positive
    pivots in the matrix less x times the identity (Sturm)."""
    cdef vec x[CHAINS]
    cdef vec pivot[CHAINS]
    cdef vec surplus[CHAINS]
    cdef double reach = 0.5
    cdef Py_ssize_t i
    cdef int c
    for i in range(chains * LANES):
        out[i] = -first - i
    for c in range(chains):
        x[c] = zero()
    while reach > 4e-17:
        for c in range(chains):
            pivot[c], surplus[c] = splat(1), load(out + c * LANES)
        for i in range(t.size):
            for c in range(chains):
                pivot[c] = (t.diagonal[i] - x[c]) - splat(t.beside[i] * t.beside[i]) / pivot[c]
                surplus[c] += keep(~less(pivot[c], zero()), splat(1))
        for c in range(chains):
            x[c] += choose(positive(surplus[c]), splat(reach), splat(-reach))
        reach /= 2
    for c in range(chains):
        store(out + c * LANES, x[c])


cdef inline vec over_pivot(double value, vec pivot) noexcept nogil:
    return splat(value) / choose(less(magnitude(pivot), splat(1e-40)), splat(1e-40), pivot)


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
    """Rounding mixes only the vectors whose eigenvalues are close."""
    cdef Py_ssize_t i, j, k
    cdef double* vector
    cdef double scale
    for k in range(count):
        vector = vectors + k * n
        for j in range(k):
            if values[j] - values[k] < 1e-3:
                add_multiple(vector, -dot(vector, vectors + j * n, n), vectors + j * n, n)
        scale = 1 / sqrt(dot(vector, vector, n))
        for i in range(n):
            vector[i] *= scale


cdef void reflect_back(double* vectors, Py_ssize_t count, Py_ssize_t n, double* reflectors,
                       const double* scales) noexcept nogil:
    """Undo the reduction, for as many vectors at a time as stay in cache."""
    cdef Py_ssize_t i, k, first
    cdef double* normal
    cdef double* tail
    for first in range(0, count, 32):
        for i in range(n - 1, 0, -1):
            normal = reflectors + (i - 1) * n + i
            normal[0] = 1
            for k in range(first, min(first + 32, count)):
                tail = vectors + k * n + i
                add_multiple(tail, -scales[i - 1] * dot(tail, normal, n - i), normal, n - i)


def leading_eigenpairs(reflectors, diagonal, beside, scales, Py_ssize_t count):
    """The largest eigenvalues and their vectors, as rows, from what `dsytrd` makes of a lower
    triangle. None if two of them are too close for their vectors to be told apart."""
    cdef Py_ssize_t i, j, k, n = len(diagonal)
    cdef Arena arena = Arena()
    cdef double* found = arena.zeros(count + CHAINS * LANES + 2 * n + 1)
    cdef Tridiagonal t = Tridiagonal(n, found + count + CHAINS * LANES, NULL)
    t.beside = t.diagonal + n
    memcpy(t.diagonal, doubles(diagonal, n), n * sizeof(double))
    memcpy(t.beside + 1, doubles(beside, n - 1), (n - 1) * sizeof(double))
    cdef double bound = 0
    for i in range(n):
        bound = max(bound, abs(t.diagonal[i]) + abs(t.beside[i]) + abs(t.beside[i + 1]))
    if not 0 < bound < INFINITY:
        return None
    for i in range(n):
        t.diagonal[i] /= bound
        t.beside[i] = t.beside[i] / bound if abs(t.beside[i]) > 1e-30 * bound else 1e-30
    if count <= LANES:
        bisect(t, 0, 1, found)
    for k from 0 <= k < (count if count > LANES else 0) by CHAINS * LANES:
        bisect(t, k, CHAINS, found + k)
    values, vectors = empty(count), empty((count, n))
    cdef double* unscaled = doubles(values, count)
    for k in range(count):
        if k and not found[k - 1] - found[k] > 1e-11:
            return None
        unscaled[k] = max(found[k], 0) * bound
    cdef double* out = doubles(vectors, count * n)
    cdef vec* work = <vec*>arena.take(3 * n * LANES)
    for k from 0 <= k < count by LANES:
        twisted_vectors(t, load(found + k), work + n, work + 2 * n, work)
        for j in range(lanes_left(count - k)):
            for i in range(n):
                out[(k + j) * n + i] = (<double*>work)[i * LANES + j]
    orthonormalise(out, found, count, n)
    reflect_back(out, count, n, doubles(reflectors.T, n * n), doubles(scales, n - 1))
    return values, vectors
