# Rows to the triangular factor of their products, by Householder reflections of one block at a
# time. LAPACK's QR needs a copy of all the rows, and on a few columns is several times slower.
#
# A triangle of q columns is held by rows, and a block by columns, padded with zeros.

cdef enum:
    TRIANGLE_VECTORS = 16  # of a block's column, which stays in registers as it reflects the rest
    TRIANGLE_ROWS = TRIANGLE_VECTORS * LANES
    TRIANGLE_STEP = TRIANGLE_ROWS + 8  # from one column to the next


cdef double prepare_pivot(double* top, double* block, Py_ssize_t rows,
                          Py_ssize_t columns) noexcept nogil:
    """Put the row with the largest first entry on top, since only then does a reflection keep the
    digits of the lighter ones (Powell and Reid, 1969). Bring the squares of the block's first
    column into range, and return the scale that did so."""
    cdef double size = largest_of(block, rows)
    cdef Py_ssize_t k, i = 0
    while abs(block[i]) < size:
        i += 1
    for k in range(columns if size > abs(top[0]) else 0):
        top[k], block[k * TRIANGLE_STEP + i] = block[k * TRIANGLE_STEP + i], top[k]
    cdef double scale = lane(scale_for(splat(abs(top[0]))), 0)
    for i in range(rows if scale != 1 else 0):
        block[i] *= scale
    return scale


cdef inline void reflect_column(double* top, double* block, int vectors,
                                Py_ssize_t columns) noexcept nogil:
    """Reflect a block's first column into the row on `top` of it."""
    cdef double scale = 1, first = top[0], squares = dot(block, block, vectors * LANES)
    if not (1e-200 < first * first < 1e200 and squares < 16 * first * first):
        scale = prepare_pivot(top, block, vectors * LANES, columns)
        first, squares = top[0] * scale, dot(block, block, vectors * LANES)
    if squares == 0:
        return
    cdef double length = copysign(sqrt(first * first + squares), first)
    cdef double loss = squares / (length * (first + length)), gain = length / (first + length)
    cdef vec normal[TRIANGLE_VECTORS]
    cdef vec products, other, share
    cdef vec* column
    cdef double old
    cdef Py_ssize_t j
    cdef int i
    for i in range(vectors):
        normal[i] = load(block + i * LANES) * (1 / length)
    for j in range(1, columns):
        column, products, other = <vec*>(block + j * TRIANGLE_STEP), zero(), zero()
        for i in range(vectors):
            products, other = other, muladd(normal[i], column[i], products)
        old = top[j]
        top[j] += total(products + other) - loss * old  # one rounding at full size per block
        share = splat(-gain * old - gain * top[j])
        for i in range(vectors):
            column[i] = muladd(share, normal[i], column[i])
    top[0] = length / scale


cdef void reflect_block(double* upper, Py_ssize_t q, double* block, Py_ssize_t rows) noexcept nogil:
    cdef int vectors = divide_up(rows, LANES)
    cdef Py_ssize_t j
    for j in range(q):
        if vectors == TRIANGLE_VECTORS:
            reflect_column(upper + j * (q + 1), block + j * TRIANGLE_STEP, TRIANGLE_VECTORS, q - j)
        else:
            reflect_column(upper + j * (q + 1), block + j * TRIANGLE_STEP, vectors, q - j)


cdef void reflect_matrix(double* upper, Matrix matrix, double* block) noexcept nogil:
    cdef Py_ssize_t i, j, row, rows
    for row from 0 <= row < matrix.rows by TRIANGLE_ROWS:
        rows = min(matrix.rows - row, <Py_ssize_t>TRIANGLE_ROWS)
        for j in range(matrix.columns):
            store(block + j * TRIANGLE_STEP + (rows - 1) // LANES * LANES, zero())
            for i in range(rows):
                block[j * TRIANGLE_STEP + i] = entry(matrix, row + i, j)[0]
        reflect_block(upper, matrix.columns, block, rows)


def extended_triangle(upper, rows):
    """The factor of an upper triangle's rows and some more."""
    cdef Matrix more = matrix_in(rows)
    cdef Arena arena = Arena()
    result = upper.copy()
    reflect_matrix(doubles(result, more.columns * more.columns), more,
                   arena.take(more.columns * TRIANGLE_STEP))
    return result


@cython.final
cdef class Reflections(Job):
    cdef Table table, weights
    cdef bint omit
    cdef Shift shift
    cdef double* upper
    cdef double* blocks  # one for each thread, followed by the roots of its weights
    cdef double* parts  # a triangle for each slot
    cdef Py_ssize_t block_room, part_room

    cdef void work(self, Task task) noexcept nogil:
        cdef Py_ssize_t i, j, row, rows, q = self.table.columns
        cdef double* block = self.blocks + task.thread * self.block_room
        cdef double* roots = block + q * TRIANGLE_STEP
        cdef double* upper = self.parts + task.slot * self.part_room
        cdef Powers unused = Powers(zero(), zero(), zero())
        fill_with(0, upper, q * q)
        for row from task.start <= row < task.stop by TRIANGLE_ROWS:
            rows = min(task.stop - row, <Py_ssize_t>TRIANGLE_ROWS)
            read_columns(self.table, row, rows, self.shift, block, TRIANGLE_STEP)
            if self.omit or self.weights is not None:
                weigh_turned_rows(self.weights, row, rows, self.omit, block, TRIANGLE_STEP, q,
                                  roots)
                for i from 0 <= i < rows by LANES:
                    store(roots + i, root(load(roots + i)))
                for j in range(q):
                    weigh_column(block + j * TRIANGLE_STEP, rows, roots, &unused)
            reflect_block(upper, q, block, rows)

    cdef int gather(self, int slot, bint is_first) except -1:
        cdef Py_ssize_t q = self.table.columns
        cdef double* part = self.parts + slot * self.part_room
        if is_first:
            memcpy(self.upper, part, q * q * sizeof(double))
        else:
            reflect_matrix(self.upper, Matrix(part, q, q, q, 1), self.blocks)


def triangle_of(Table table not None, Table weights, bint omit, shift):
    """The factor of a table's centred rows, each times the root of its weight."""
    cdef Py_ssize_t i, j, q = table.columns
    cdef Reflections job = Reflections.__new__(Reflections)
    result = zeros((q, q))
    job.table, job.weights, job.omit = table, weights, omit
    job.shift, job.upper = shift_in(shift, q), doubles(result, q * q)
    cdef double cost = q * (4 + q / 5.0)
    job.cut(table.rows, cost, task_length(table.rows, cost, 8 * q + TRIANGLE_ROWS), 4)
    cdef Arena arena = Arena()
    job.block_room, job.part_room = (q + 1) * TRIANGLE_STEP + GAP, q * q + GAP
    job.blocks = arena.take(job.threads * job.block_room)
    job.parts = arena.take(job.slots * job.part_room)
    job.run()
    for j in range(q):
        for i in range(j + 1 if job.shift.scale[j] != 1 else 0):
            job.upper[i * q + j] /= job.shift.scale[j]
    return result
