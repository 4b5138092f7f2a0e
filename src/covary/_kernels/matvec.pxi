# A table's centred rows times a vector, and a vector times them. These do too little with each
# value to repay a copy, so floats are read where they lie.

cdef enum:
    MATVEC_ROWS = 512
    MATVEC_PANEL = 4096  # values


cdef inline Py_ssize_t matvec_height(Table table) noexcept nogil:
    """Rows to take at a time, so that a second product finds them in cache."""
    cdef Py_ssize_t values = MATVEC_PANEL if table.by_rows else 16 * MATVEC_PANEL
    return min(max(values // table.columns // 8 * 8, 8 if table.by_rows else 128), MATVEC_ROWS)


cdef inline vec centred_part(const real* values, Py_ssize_t at, int count,
                             Centre centre) noexcept nogil:
    return centred(load_first_reals(<const real*>(<const char*>values + at), count), centre)


cdef void rows_times_vector(const real* values, Py_ssize_t stride, Py_ssize_t rows,
                            Py_ssize_t columns, Shift shift, const double* coef,
                            double* out) noexcept nogil:
    cdef vec sums[LANES]
    cdef Py_ssize_t at[LANES]
    cdef Py_ssize_t i, j
    cdef Centre centre
    cdef vec factor
    cdef int k, count
    cdef Py_ssize_t ahead = stride * LANES * (1 + READ_AHEAD // (LANES * 8 * columns))
    for i from 0 <= i < rows by LANES:
        for k in range(LANES):
            sums[k], at[k] = zero(), min(i + k, rows - 1) * stride
        for j from 0 <= j < columns by LANES:
            count = lanes_left(columns - j)
            centre, factor = load_centre(shift, j, count), load_first(coef + j, count)
            for k in range(LANES):
                prefetch(<const char*>(values + j) + at[k] + ahead)
                sums[k] = muladd(centred_part(values + j, at[k], count, centre), factor, sums[k])
        transpose(sums)
        for k in range(1, LANES):
            sums[0] += sums[k]
        store(out + i, load(out + i) + sums[0])


cdef void vector_times_rows(const real* values, Py_ssize_t stride, Py_ssize_t rows,
                            Py_ssize_t columns, Shift shift, const double* shares,
                            double* out) noexcept nogil:
    cdef vec sums[4]  # separate chains hide the latency of each
    cdef Py_ssize_t i, j
    cdef Centre centre
    cdef int k, count
    for j from 0 <= j < columns by LANES:
        count = lanes_left(columns - j)
        centre = load_centre(shift, j, count)
        sums[0] = sums[1] = sums[2] = sums[3] = zero()
        for i in range(0, rows, 4):
            for k in range(4):
                if i + k < rows and shares[i + k] != 0:
                    sums[k] = muladd(centred_part(values + j, (i + k) * stride, count, centre),
                                     splat(shares[i + k]), sums[k])
        store_first(out + j, load_first(out + j, count) + (sums[0] + sums[1]) + (sums[2] + sums[3]),
                    count)


cdef void run_times_scalar(const real* values, Py_ssize_t rows, const Centre* given, double coef,
                           double* out) noexcept nogil:
    cdef Py_ssize_t i, whole = rows // LANES * LANES
    cdef Centre centre = given[0]
    for i from 0 <= i < whole by LANES:
        prefetch(values + i + rows)
        store(out + i, muladd(centred(load_reals(values + i), centre), splat(coef), load(out + i)))
    if whole < rows:
        store(out + whole, muladd(centred_part(values + whole, 0, rows - whole, centre),
                                  splat(coef), load(out + whole)))


cdef double vector_times_run(const real* values, Py_ssize_t rows, const Centre* given,
                             const double* shares) noexcept nogil:
    cdef vec share, running = zero(), other = zero()
    cdef Centre centre = given[0]
    cdef Py_ssize_t i
    for i from 0 <= i < rows by LANES:
        share = load(shares + i)
        running, other = other, muladd(share, keep(~equal(share, zero()), centred_part(
            values + i, 0, lanes_left(rows - i), centre)), running)
    return total(running + other)


cdef inline void multiply_patch(const real* values, Patch patch, Shift shift, const double* vector,
                                double* out, Py_ssize_t column, bint by_rows,
                                bint transposed) noexcept nogil:
    cdef Centre centre = column_centre(shift, 0)
    if by_rows and transposed:
        vector_times_rows(values, patch.row_stride, patch.rows, patch.columns, shift, vector,
                          out + column)
    elif by_rows:
        rows_times_vector(values, patch.row_stride, patch.rows, patch.columns, shift,
                          vector + column, out)
    elif transposed:
        out[column] += vector_times_run(values, patch.rows, &centre, vector)
    else:
        run_times_scalar(values, patch.rows, &centre, vector[column], out)


cdef void add_matvec(Table table, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t columns, Shift shift,
                     const double* vector, double* out, bint transposed) noexcept nogil:
    """Add rows @ vector to `out` or, if `transposed`, vector @ rows, where a 0 hides its row.

    At most MATVEC_ROWS rows, and whatever has an entry per row is padded with zeros.
    """
    cdef double panel[MATVEC_PANEL]
    cdef double ones[RUN]
    cdef double nothing[RUN]
    cdef const Block* block
    cdef Py_ssize_t i, step, j = 0
    cdef Patch patch
    while j < columns:
        block = block_of(table, j)
        patch = patch_at(block, row, j)
        step = patch.column_stride if block.by_rows else patch.row_stride
        if patch.rows < rows:
            step = 0
        patch.rows, patch.columns = rows, min(patch.columns, columns - j) if block.by_rows else 1
        if patch.kind == FLOAT64 and step == sizeof(double):
            multiply_patch(<const double*>patch.data, patch, shift_from(shift, j), vector, out, j,
                           block.by_rows, transposed)
        elif patch.kind == FLOAT32 and step == sizeof(float):
            multiply_patch(<const float*>patch.data, patch, shift_from(shift, j), vector, out, j,
                           block.by_rows, transposed)
        else:
            patch.columns = min(patch.columns, MATVEC_PANEL // rows, RUN)
            patch.row_stride = patch.columns * sizeof(double)
            for i in range(patch.columns):
                ones[i], nothing[i] = 1, 0
            if block.by_rows:
                read(table, row, rows, j, patch.columns, shift_from(shift, j), panel, patch.columns)
            else:
                read_column(table, row, rows, j, column_centre(shift, j), panel)
            multiply_patch(<const double*>panel, patch, Shift(&ones[0], &nothing[0], &nothing[0]),
                           vector, out, j, block.by_rows, transposed)
        j += patch.columns
