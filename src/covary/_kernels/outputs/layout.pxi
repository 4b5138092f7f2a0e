# The route by which rows are multiplied by a matrix, and that matrix as the route reads it.

cdef enum Route:
    # Vectors multiply the rows where they lie, and tiles a centred copy of them.
    VECTORS, FLOAT_VECTORS, TILES, FLOAT_TILES


cdef Route route_for(Table table, Py_ssize_t outputs, bint single) noexcept:
    """Vectors add up along each row, or have their results turned, for every output. Tiles pay
    once, for the copy. The limits are where the two were measured to break even."""
    cdef Py_ssize_t j, p = table.columns
    cdef bint in_place = single and table.chunk_count == table.block_count  # as float32
    cdef Patch lines
    for j in range(table.block_count if in_place else 0):
        lines = table.chunks[j].first
        lines = lines if goes_by_rows(&table.blocks[j]) else turned(lines)
        in_place &= lines.kind == FLOAT32 and has_float_rows(&lines)
    if table.by_rows and goes_by_rows(table.blocks):
        if outputs <= min(1 + (p + 8) // 16, LANES + in_place * min(p // 128, 8)):
            return FLOAT_VECTORS if in_place and p >= 2 * FLOAT_LANES else VECTORS
    elif outputs <= min(2 * p, LANES * LANES // 2 if in_place else 3 * LANES // 2):
        return FLOAT_VECTORS if in_place else VECTORS
    return FLOAT_TILES if in_place or (single and outputs > LANES) else TILES


cdef inline void narrow_in_place(double* values, Py_ssize_t count) noexcept nogil:
    """To float32, in whole vectors."""
    cdef Py_ssize_t i
    for i from 0 <= i < count by LANES:
        store_floats(<float*>values + i, load(values + i))


@cython.final
cdef class LaidOut:
    """The matrix and then the bias: by columns for vectors, by padded rows for tiles."""
    cdef Arena arena
    cdef Shift shift
    cdef double* values
    cdef double* origin  # the means, in the route's precision
    cdef double* lacking  # what that leaves out, which vectors make up for in the bias
    cdef Matvec vectors

    def __cinit__(self, shift, Table matrix, bias, Route route, bint brief):
        cdef Py_ssize_t j, p = matrix.rows, k = matrix.columns
        cdef Py_ssize_t width = round_up(p if route < TILES else k, PADDING)
        cdef Py_ssize_t size = width * (k if route < TILES else p), biases = round_up(k, PADDING)
        cdef bint single = route in (FLOAT_VECTORS, FLOAT_TILES)
        self.arena = Arena(brief)
        self.shift = no_shift_for(p, self.arena) if shift is None else shift_in(shift, p)
        self.origin, self.lacking = self.arena.take(p + LANES), self.arena.take(p + LANES)
        for j in range(p):
            self.origin[j] = <float>self.shift.origin[j] if single else self.shift.origin[j]
            self.lacking[j] = (self.shift.origin[j] - self.origin[j]) + self.shift.offset[j]
        self.values = self.arena.take(size + biases)
        fill_with(bias if isinstance(bias, float) else 0, self.values + size, biases)
        cdef Table given = None if isinstance(bias, float) else table_of(bias)
        if given is not None:
            assert given.rows == k
            read_column(given, 0, k, 0, no_centre(), self.values + size)
        if route < TILES:
            for j in range(k):
                read_column(matrix, 0, p, j, no_centre(), self.values + j * width)
                self.values[size + j] -= dot(self.lacking, self.values + j * width, p)
        else:
            for j in range(p):
                fill_with(0, self.values + (j + 1) * width - PADDING, PADDING)
            for j from 0 <= j < k by PLAIN_SHIFT:
                read(matrix, 0, p, j, min(k - j, <Py_ssize_t>PLAIN_SHIFT), no_shift(),
                     self.values + j, width)
        if single:
            narrow_in_place(self.values, size + biases)
            narrow_in_place(self.origin, p)
            narrow_in_place(self.lacking, p)
        cdef char* last = <char*>self.values + size * (4 if single else 8)
        self.vectors = Matvec(<char*>self.origin, <char*>self.values, NULL, last, k, width, 0,
                              single, False, False, False, 0)
