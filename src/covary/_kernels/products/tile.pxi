# The register tile that every matrix product is made of: LANES rows by a few vectors.

from cpython.pyport cimport PY_SSIZE_T_MAX

ctypedef fused vector:
    vec
    fvec

cdef enum:
    PADDING = 16  # a multiple of every vector width
    # With the vectors loaded and one broadcast, this many sums fill the registers.
    TILE_VECTORS = 3 + 3 * (LANES < 4)


cdef struct Product:
    # c[i, j] (+)= the sum over d < depth of a[i, d] * b[d, j]. Steps are in values for a and c,
    # and in vectors for b.
    Py_ssize_t depth, a_row, a_depth, b_depth, b_vector, c_row
    bint add


cdef struct Lookahead:
    # Cache lines that the next block of rows will need, followed by room for a tile's depth.
    # Tiles fetch them at an even pace, so that memory and arithmetic overlap throughout.
    const char** lines
    Py_ssize_t next, count, capacity
    Py_ssize_t pace  # steps to a line
    Py_ssize_t steps  # taken in this block, which set the next one's pace


cdef Lookahead new_lookahead(Arena arena, Py_ssize_t values, Py_ssize_t depth) except *:
    cdef Lookahead ahead
    ahead.next, ahead.count, ahead.capacity = 0, 0, min(values // 4, 8192) if values else 0
    ahead.pace, ahead.steps = depth, 0
    ahead.lines = <const char**>arena.take(ahead.capacity + depth)
    for i in range(ahead.capacity + depth):  # to fetch NULL would take a walk of the page tables
        ahead.lines[i] = <const char*>ahead.lines
    return ahead


cdef void look_ahead(Lookahead* ahead, Table table, Py_ssize_t row, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t i, k, runs, gap, span, lines, j = 0, count = 0
    cdef const char** out = ahead.lines
    cdef const Block* block
    cdef Patch patch
    while j < table.columns and rows > 0 and ahead.capacity:
        block = block_of(table, j)
        patch = patch_at(block, row, j)
        patch.rows = min(patch.rows, rows)
        runs, gap, span = patch.columns, patch.column_stride, patch.rows * patch.row_stride
        if block.by_rows:
            runs, gap, span = patch.rows, patch.row_stride, patch.columns * patch.column_stride
        if 0 < gap - span < CACHE_LINE or gap == span:
            runs, span = 1, runs * gap
        for k in range(runs if span <= 16 * patch.rows * patch.columns else 0):
            lines = min((span + CACHE_LINE - 1) // CACHE_LINE, ahead.capacity - count)
            for i in range(lines):
                out[count + i] = patch.data + k * gap + i * CACHE_LINE
            count += max(lines, 0)
        j += patch.columns
    ahead.pace = max(ahead.steps // count, 1) if count else PY_SSIZE_T_MAX
    ahead.next, ahead.count, ahead.steps = 0, count, 0


cdef inline const char** take_lines(Lookahead* ahead, Py_ssize_t count) noexcept nogil:
    cdef const char** lines = ahead.lines + ahead.next
    ahead.next = min(ahead.next + count, ahead.count)
    return lines


cdef inline void multiply_tile(const void* a, const vector* b, Product shape,
                               int vectors, Lookahead* ahead, vector* sums) noexcept nogil:
    """Leave the products in rows of TILE_VECTORS sums."""
    cdef const char** first_line = take_lines(ahead, 0)
    cdef const char** line = first_line
    cdef const char* column = <const char*>a
    cdef vector row[TILE_VECTORS]
    cdef vector factor
    cdef int i, j, at
    cdef Py_ssize_t _, pace = ahead.pace, left = shape.depth
    for i in range(LANES):
        for j in range(vectors):
            if vector is vec:
                sums[i * TILE_VECTORS + j] = zero()
            else:
                sums[i * TILE_VECTORS + j] = splat_float(0)
    while left > 0:
        prefetch(line[0])
        for _ in range(min(pace, left)):
            for j in range(vectors):
                row[j] = b[j * shape.b_vector]
            for i in range(LANES):
                for j in range(vectors):
                    at = i * TILE_VECTORS + j
                    if vector is vec:
                        factor = splat((<const double*>column)[i * shape.a_row])
                        sums[at] = muladd(factor, row[j], sums[at])
                    else:
                        factor = splat_float((<const float*>column)[i * shape.a_row])
                        sums[at] = muladd_float(factor, row[j], sums[at])
            b, column = b + shape.b_depth, column + shape.a_depth * (8 if vector is vec else 4)
        line, left = line + 1, left - pace
    take_lines(ahead, line - first_line)
    ahead.steps += shape.depth


cdef inline void tile(const void* a, const vector* b, double* c, Product shape,
                      int vectors, Lookahead* ahead) noexcept nogil:
    cdef vector sums[LANES * TILE_VECTORS]
    cdef vector products
    cdef vec part
    cdef int i, j, half, halves = 1 if vector is vec else FLOAT_LANES // LANES
    cdef double* out
    for i in range(LANES):
        for j in range(vectors * halves):
            prefetch(c + i * shape.c_row + j * LANES)
    multiply_tile(a, b, shape, vectors, ahead, sums)
    for i in range(LANES):
        for j in range(vectors):
            products = sums[i * TILE_VECTORS + j]
            for half in range(halves):
                out = c + i * shape.c_row + (j * halves + half) * LANES
                if vector is vec:
                    part = products
                else:
                    part = load_floats(<const float*>&products + half * LANES)
                store(out, load(out) + part if shape.add else part)


cdef inline void tile_of(const void* a, const vector* b, double* c, Product shape,
                         Py_ssize_t vectors, Lookahead* ahead) noexcept nogil:
    """A tile of up to TILE_VECTORS. Only a constant size keeps its sums in registers."""
    cdef Py_ssize_t values = LANES if vector is vec else FLOAT_LANES
    if vectors == TILE_VECTORS:
        tile(a, b, c, shape, TILE_VECTORS, ahead)
        return
    while vectors >= 2:
        tile(a, b, c, shape, 2, ahead)
        b, c, vectors = b + 2 * shape.b_vector, c + 2 * values, vectors - 2
    if vectors:
        tile(a, b, c, shape, 1, ahead)


cdef inline Py_ssize_t tile_vectors(Py_ssize_t left) noexcept nogil:
    """How many of the vectors left to take next. One alone would wait on its loads."""
    return 2 if left == TILE_VECTORS + 1 else min(left, <Py_ssize_t>TILE_VECTORS)


cdef void multiply_rows(const double* panel, Py_ssize_t width, Py_ssize_t rows, Py_ssize_t depth,
                        const vec* matrix, Py_ssize_t columns, double* out, Py_ssize_t out_width,
                        Lookahead* ahead) noexcept nogil:
    """out = panel @ matrix, with `rows` and `columns` rounded up to whole vectors. The matrix's
    rows are padded to PADDING."""
    cdef Py_ssize_t i, j, vectors, step = round_up(columns, PADDING) // LANES
    cdef Py_ssize_t done, band = 128  # rows of the matrix, which stay in the nearest cache
    cdef Product shape
    for done from 0 <= done < depth by band:
        shape, j = Product(min(band, depth - done), width, 1, step, 1, out_width, done > 0), 0
        while j * LANES < columns:
            vectors = tile_vectors(divide_up(columns, LANES) - j)
            for i from 0 <= i < rows by LANES:
                tile_of(panel + i * width + done, matrix + done * step + j,
                        out + i * out_width + j * LANES, shape, vectors, ahead)
            j += vectors
