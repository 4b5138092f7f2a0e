# A table's centred rows times a few vectors, and a vector times them. These do too little with each
# value to repay a copy, so floats are read where they lie.

cdef enum:
    MATVEC_ROWS = 2048
    ABREAST = 4  # columns that are read together
    MOST_RUNS = 64  # short columns that are found at a time
    MATVEC_PANEL = ABREAST * MATVEC_ROWS  # values


cdef struct Matvec:
    # Vector v has an entry per column at coef[v * coef_step], and one per row at
    # per_row[v * row_step], padded with zeros. One of the two is added to.
    Shift shift
    double* coef
    double* per_row
    Py_ssize_t vectors, coef_step, row_step
    bint transposed  # whether to add per_row @ rows to coef, where a 0 hides its row


cdef inline Matvec matvec_from(const Matvec* whole, Py_ssize_t column) noexcept nogil:
    cdef Matvec part = whole[0]
    part.shift, part.coef = shift_from(whole.shift, column), whole.coef + column
    return part


cdef inline bint goes_by_rows(const Block* block) noexcept nogil:
    return block.by_rows and block.columns > LANES // 3


cdef inline Py_ssize_t matvec_height(Table table, bint twice) noexcept nogil:
    """Rows to take at a time: if they are needed `twice`, so few that they stay in cache."""
    if goes_by_rows(table.blocks) and table.by_rows:
        return min(max(MATVEC_PANEL // 2 // table.columns // 8 * 8, 8), 512)
    return min(max(2**16 // table.columns // 8 * 8, 256), MATVEC_ROWS) if twice else MATVEC_ROWS


cdef inline Py_ssize_t matvec_task(Table table, Py_ssize_t rows, double cost) noexcept nogil:
    """Rows per task. Columns stream from memory only if they are read in long runs."""
    cdef Py_ssize_t least = 8 if table.by_rows else min(max(rows // 2, 8), <Py_ssize_t>MATVEC_ROWS)
    return round_up(task_length(rows, cost, least), 8)


cdef inline void add_dots(const real* values, const Py_ssize_t* at, Py_ssize_t ahead, Py_ssize_t j,
                          int count, Shift shift, const double* coef, vec* sums) noexcept nogil:
    cdef Centre centre = load_centre(shift, j, count)
    cdef vec factor = load_first(coef + j, count)
    cdef int k
    for k in range(LANES):
        prefetch(<const char*>(values + j) + at[k] + ahead)
        sums[k] = muladd(centred_part(values + j, at[k], count, centre), factor, sums[k])


cdef void rows_times_vector(const real* values, Py_ssize_t stride, Py_ssize_t rows,
                            Py_ssize_t columns, Shift shift, const double* coef,
                            double* out) noexcept nogil:
    cdef vec sums[LANES]
    cdef Py_ssize_t at[LANES]
    cdef Py_ssize_t i, j, whole = columns // LANES * LANES
    # Long rows are fetched a little ahead of where they are read, and then those that follow.
    cdef Py_ssize_t length = columns * sizeof(real), near = 1024 // sizeof(real)
    cdef Py_ssize_t turn = columns - near if length >= 2048 else 0
    cdef Py_ssize_t ahead = stride * LANES + 1024 - length if turn else (
        stride * LANES * (1 + READ_AHEAD // (LANES * length)))
    cdef int k
    for k in range(LANES):
        at[k] = k * stride
    for i from 0 <= i < rows by LANES:
        for k in range(LANES):
            sums[k] = zero()
            if rows - i < LANES:
                at[k] = min(k, rows - i - 1) * stride
        for j from 0 <= j < whole by LANES:
            add_dots(values, at, 1024 if j < turn else ahead, j, LANES, shift, coef, sums)
        if whole < columns:
            add_dots(values, at, ahead, whole, columns - whole, shift, coef, sums)
        store(out + i, load(out + i) + totals(sums))
        values = <const real*>(<const char*>values + LANES * stride)


cdef void vector_times_rows(const real* values, Py_ssize_t stride, Py_ssize_t rows,
                            Py_ssize_t columns, Shift shift, const double* shares,
                            double* out) noexcept nogil:
    cdef vec sums[4]  # separate chains hide the latency of each
    cdef Py_ssize_t i, j
    cdef Centre centre
    cdef int k, count
    cdef bint all_count = rows % 4 == 0
    for i in range(rows):
        all_count &= shares[i] != 0
    for j from 0 <= j < columns by LANES:
        count = lanes_left(columns - j)
        centre = load_centre(shift, j, count)
        sums[0] = sums[1] = sums[2] = sums[3] = zero()
        for i in range(0, rows, 4):
            for k in range(4):
                if all_count or (i + k < rows and shares[i + k] != 0):
                    sums[k] = muladd(centred_part(values + j, (i + k) * stride, count, centre),
                                     splat(shares[i + k]), sums[k])
        store_first(out + j, load_first(out + j, count) + (sums[0] + sums[1]) + (sums[2] + sums[3]),
                    count)


cdef void multiply_row_patch(const real* values, const Patch* patch,
                             const Matvec* job) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(job.vectors):
        if job.transposed:
            vector_times_rows(values, patch.row_stride, patch.rows, patch.columns, job.shift,
                              job.per_row, job.coef)
        else:
            rows_times_vector(values, patch.row_stride, patch.rows, patch.columns, job.shift,
                              job.coef + v * job.coef_step, job.per_row + v * job.row_step)


cdef inline void multiply_abreast(const real** given, int columns, Py_ssize_t rows,
                                  Matvec job) noexcept nogil:
    cdef const real* runs[ABREAST]
    cdef Centre centres[ABREAST]
    cdef vec x[ABREAST]
    cdef vec held[ABREAST]  # coefficients, or their sums
    cdef vec value
    cdef Py_ssize_t i, v
    cdef int k
    for k in range(columns):
        runs[k], centres[k] = given[k], column_centre(job.shift, k)
        held[k] = zero() if job.transposed else splat(job.coef[k])
    for i from 0 <= i < rows by LANES:
        for k in range(columns):
            x[k] = centred(load_reals(runs[k] + i) if rows - i >= LANES else
                           load_first_reals(runs[k] + i, rows - i), centres[k])
        for v in range(job.vectors):
            value = load(job.per_row + v * job.row_step + i)
            for k in range(columns):
                if job.transposed:
                    held[k] = muladd(value, keep(~equal(value, zero()), x[k]), held[k])
                else:
                    value = muladd(x[k], held[k] if job.vectors == 1 else
                                   splat(job.coef[v * job.coef_step + k]), value)
            if not job.transposed:
                store(job.per_row + v * job.row_step + i, value)
    for k in range(columns if job.transposed else 0):
        job.coef[k] += total(held[k])


cdef inline void multiply_columns(const real** runs, int columns, Py_ssize_t rows,
                                  Matvec job) noexcept nogil:
    """Assigning what is known gives each case its own loop."""
    if job.transposed:
        job.transposed, job.vectors = True, 1
        multiply_abreast(runs, columns, rows, job)
    elif job.vectors == 1:
        multiply_abreast(runs, columns, rows, job)
    else:
        multiply_abreast(runs, columns, rows, job)


cdef void multiply_runs(const real** runs, int columns, Py_ssize_t rows,
                        const Matvec* job) noexcept nogil:
    cdef int k, whole = columns // ABREAST * ABREAST
    for k from 0 <= k < whole by ABREAST:
        multiply_columns(runs + k, ABREAST, rows, matvec_from(job, k))
    for k in range(whole, columns):
        multiply_columns(runs + k, 1, rows, matvec_from(job, k))


cdef void add_matvec(Table table, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t columns,
                     const Matvec* whole) noexcept nogil:
    """Multiply at most MATVEC_ROWS rows of the first columns."""
    cdef double spare[MATVEC_PANEL + LANES]
    cdef const double* runs[MOST_RUNS]
    cdef const Block* block
    cdef Py_ssize_t k, count, most, j = 0
    cdef Patch patch
    cdef Matvec job
    cdef bint rounded
    while j < columns:
        block, job, rounded = block_of(table, j), matvec_from(whole, j), False
        patch = patch_at(block, row, j)
        if goes_by_rows(block):
            count = min(patch.columns, columns - j)
            if patch.rows < rows or not has_float_rows(&patch):
                count = min(count, MATVEC_PANEL // rows, PLAIN_SHIFT)
            if not float_rows(&patch, rows, count, spare):
                read(table, row, rows, j, count, job.shift, spare, count)
                patch, job.shift = panel_patch(spare, rows, count), no_shift()
            if patch.kind == FLOAT32:
                multiply_row_patch(<const float*>patch.data, &patch, &job)
            else:
                multiply_row_patch(<const double*>patch.data, &patch, &job)
            j += count
            continue
        most = min(columns - j, max(2048 // rows // ABREAST, 1) * ABREAST, MOST_RUNS)
        count = min(patch.columns, most)
        while count < most and not goes_by_rows(block_of(table, j + count)):
            count += 1
        if column_runs(table, row, rows, j, count, spare, runs, &rounded) == FLOAT32:
            multiply_runs(<const float**>runs, count, rows, &job)
        else:
            for k in range(count if rounded else 0):
                read_column(table, row, rows, j + k, column_centre(whole.shift, j + k),
                            spare + k * rows)
                runs[k], job.shift = spare + k * rows, no_shift()
            multiply_runs(runs, count, rows, &job)
        j += count
