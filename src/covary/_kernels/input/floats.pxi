# Part of a table as contiguous floats: where they lie if they are that already, else widened.

cdef inline const double* column_values(const Block* block, Py_ssize_t row, Py_ssize_t rows,
                                        Py_ssize_t column, double* spare,
                                        bint* rounded) noexcept nogil:
    """Part of a column as contiguous float64: in place if it is that already, else in `spare`."""
    cdef Patch run, patch = patch_at(block, row, column)
    if patch.kind == FLOAT64 and patch.row_stride == sizeof(double) and patch.rows >= rows:
        return <const double*>patch.data
    cdef Py_ssize_t done = 0
    while True:
        run = Patch(patch.data, 1, min(patch.rows, rows - done), 0, patch.row_stride, patch.kind)
        rounded[0] |= widen(&run, spare + done, 0)
        done += run.columns
        if done == rows:
            return spare
        patch = patch_at(block, row + done, column)


cdef inline Patch panel_patch(double* panel, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    return Patch(<char*>panel, rows, columns, columns * sizeof(double), sizeof(double), FLOAT64)


cdef inline Patch turned(Patch patch) noexcept nogil:
    """Its columns as rows."""
    return Patch(patch.data, patch.columns, patch.rows, patch.column_stride, patch.row_stride,
                 patch.kind)


cdef inline bint has_float_rows(const Patch* patch) noexcept nogil:
    return patch.kind <= FLOAT32 and patch.column_stride == size_of(patch.kind)


cdef bint widen_into(Patch* patch, double* spare) noexcept nogil:
    """Move a patch to `spare`, and return whether a value may have been rounded."""
    cdef Patch flat = patch[0]
    if patch.row_stride == patch.columns * patch.column_stride:  # the rows make one run
        flat.rows, flat.columns, flat.row_stride = 1, patch.rows * patch.columns, 0
    patch[0] = panel_patch(spare, patch.rows, patch.columns)
    return widen(&flat, spare, patch.columns)


cdef inline bint float_rows(Patch* patch, Py_ssize_t rows, Py_ssize_t columns,
                            double* spare) noexcept nogil:
    """Make this a patch of so many rows of contiguous floats, if need be by widening it into
    `spare`. Return False if it is too small, or if that rounds a value."""
    if patch.rows < rows or patch.columns < columns:
        return False
    patch.rows, patch.columns = rows, columns
    return has_float_rows(patch) or not widen_into(patch, spare)


cdef Kind column_runs(Table table, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column, int count,
                      double* spare, const double** runs,
                      bint* rounded) noexcept nogil:
    """Point at parts of `count` columns, contiguous and all of the kind returned: in place if
    they are floats, else in `spare`."""
    cdef Patch patch = patch_at(block_of(table, column), row, column)
    cdef Kind kind = patch.kind
    cdef bint in_place = True
    cdef int k
    # Widening several at once fetches the columns that follow, so the last long ones go singly.
    if patch.columns >= count + (rows >= 512) and count > 1 and patch.rows >= rows:
        patch = turned(patch)
        patch.rows, patch.columns = count, rows
        if not has_float_rows(&patch):
            rounded[0] |= widen_into(&patch, spare)
        for k in range(count):
            runs[k] = <const double*>(patch.data + k * patch.row_stride)
        return patch.kind
    for k in range(count):
        if not patch.columns:
            patch = patch_at(block_of(table, column + k), row, column + k)
        runs[k] = <const double*>patch.data
        in_place &= patch.kind == kind <= FLOAT32 and patch.row_stride == size_of(kind) and (
            patch.rows >= rows)
        patch.data, patch.columns = patch.data + patch.column_stride, patch.columns - 1
    for k in range(0 if in_place else count):
        runs[k] = column_values(block_of(table, column + k), row, rows, column + k,
                                spare + k * rows, rounded)
    return kind if in_place else FLOAT64
