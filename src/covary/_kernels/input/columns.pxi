# Copying from a table to a panel that holds it column by column.

cdef void turn_rows(const real* values, const Patch* patch, int count, Centre centre, double* out,
                    Py_ssize_t step) noexcept nogil:
    """Copy `count` <= LANES columns of rows, centred, to columns `step` apart."""
    cdef Py_ssize_t i, rows = patch.rows, stride = patch.row_stride
    cdef vec square[LANES]
    cdef int k
    for i from 0 <= i < rows by LANES:
        for k in range(LANES):
            prefetch(<const char*>values + (RUN + k) * stride)
            square[k] = centred_part(values, min(k, rows - i - 1) * stride if rows - i < LANES else
                                     k * stride, count, centre)
        transpose(square)
        for k in range(LANES):
            if k < count:
                store(out + k * step + i, square[k])
        values = <const real*>(<const char*>values + LANES * stride)


cdef void read_columns(Table table, Py_ssize_t row, Py_ssize_t rows, Shift shift, double* out,
                       Py_ssize_t step) noexcept nogil:
    """Copy at most RUN rows, centred, to columns `step` apart, with zeros up to a whole vector."""
    cdef double spare[LANES * RUN]
    cdef const Block* block
    cdef Py_ssize_t j = 0
    cdef Patch patch
    cdef int count
    while j < table.columns:
        block = block_of(table, j)
        patch = patch_at(block, row, j)
        count = lanes_left(patch.columns)
        if not (block.by_rows and count > LANES // 4 and float_rows(&patch, rows, count, spare)):
            count = 1
            read_column(table, row, rows, j, column_centre(shift, j), out + j * step)
        elif patch.kind == FLOAT32:
            turn_rows(<const float*>patch.data, &patch, count, load_centre(shift, j, count),
                      out + j * step, step)
        else:
            turn_rows(<const double*>patch.data, &patch, count, load_centre(shift, j, count),
                      out + j * step, step)
        j += count
    for j in range(table.columns if rows % LANES else 0):
        store(out + j * step + rows, zero())
