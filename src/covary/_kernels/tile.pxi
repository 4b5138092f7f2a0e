# The register tile that every matrix product is made of: LANES rows by a few vectors.

ctypedef fused vector:
    vec
    fvec

cdef enum:
    # With the vectors loaded and one broadcast, this many sums fill the registers.
    TILE_VECTORS = 3 + 3 * (LANES < 4)


cdef struct Product:
    # c[i, j] (+)= the sum over d < depth of a[i, d] * b[d, j]. Steps are in values for a and c,
    # and in vectors for b.
    Py_ssize_t depth, a_row, a_depth, b_depth, b_vector, c_row
    bint add


cdef inline void tile(const void* a, const vector* b, double* c, Product shape,
                      int vectors) noexcept nogil:
    cdef vector sums[LANES][TILE_VECTORS]
    cdef vector row[TILE_VECTORS]
    cdef vector factor
    cdef vec part
    cdef int i, j, half, halves = 1 if vector is vec else FLOAT_LANES // LANES
    cdef Py_ssize_t d
    cdef double* out
    for i in range(LANES):
        for j in range(vectors):
            if vector is vec:
                sums[i][j] = zero()
            else:
                sums[i][j] = splat_float(0)
            for half in range(halves):
                prefetch(c + i * shape.c_row + (j * halves + half) * LANES)
    for d in range(shape.depth):
        for j in range(vectors):
            row[j] = b[d * shape.b_depth + j * shape.b_vector]
        for i in range(LANES):
            if vector is vec:
                factor = splat((<const double*>a)[i * shape.a_row + d * shape.a_depth])
                for j in range(vectors):
                    sums[i][j] = muladd(factor, row[j], sums[i][j])
            else:
                factor = splat_float((<const float*>a)[i * shape.a_row + d * shape.a_depth])
                for j in range(vectors):
                    sums[i][j] = muladd_float(factor, row[j], sums[i][j])
    for i in range(LANES):
        for j in range(vectors):
            factor = sums[i][j]
            for half in range(halves):
                out = c + i * shape.c_row + (j * halves + half) * LANES
                if vector is vec:
                    part = factor
                else:
                    part = load_floats(<const float*>&factor + half * LANES)
                store(out, load(out) + part if shape.add else part)


cdef inline void tile_of(const void* a, const vector* b, double* c, Product shape,
                         Py_ssize_t vectors) noexcept nogil:
    """A tile of up to TILE_VECTORS. Only a constant size keeps its sums in registers."""
    cdef Py_ssize_t values = LANES if vector is vec else FLOAT_LANES
    if vectors == TILE_VECTORS:
        tile(a, b, c, shape, TILE_VECTORS)
        return
    while vectors >= 2:
        tile(a, b, c, shape, 2)
        b, c, vectors = b + 2 * shape.b_vector, c + 2 * values, vectors - 2
    if vectors:
        tile(a, b, c, shape, 1)


cdef inline Py_ssize_t tile_vectors(Py_ssize_t left) noexcept nogil:
    """How many of the vectors left to take next. One alone would wait on its loads."""
    return 2 if left == TILE_VECTORS + 1 else min(left, <Py_ssize_t>TILE_VECTORS)


cdef void multiply_rows(const double* panel, Py_ssize_t width, Py_ssize_t rows, Py_ssize_t depth,
                        const double* matrix, Py_ssize_t matrix_width, Py_ssize_t columns,
                        double* out, Py_ssize_t out_width) noexcept nogil:
    """out = panel @ matrix, with `rows` and `columns` rounded up to whole vectors."""
    cdef Py_ssize_t i, vectors, j = 0
    while j < columns:
        vectors = tile_vectors(round_up(columns - j, LANES) // LANES)
        for i from 0 <= i < rows by LANES:
            tile_of(panel + i * width, <const vec*>(matrix + j), out + i * out_width + j,
                    Product(depth, width, 1, matrix_width // LANES, 1, out_width, False), vectors)
        j += vectors * LANES
