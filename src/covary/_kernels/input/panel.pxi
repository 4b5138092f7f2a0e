# Copying from a table to a cache-sized float64 panel, whatever its types, strides and chunks.
# A kernel may read contiguous floats where they lie, and comes here for everything else.

cdef enum:
    RUN = 256  # rows of a column that are converted at a time
    READ_AHEAD = 4096  # bytes


cdef inline void shift_down(const real* values, Py_ssize_t row_stride, Py_ssize_t rows,
                            Py_ssize_t ahead, int count, Centre centre, double* panel,
                            Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(rows):
        if ahead:
            prefetch(<const char*>values + ahead)
        store_first(panel + i * width, centred(load_first_reals(values, count), centre), count)
        values = <const real*>(<const char*>values + row_stride)


cdef void shift_rows(const real* values, Py_ssize_t row_stride, Py_ssize_t rows,
                     Py_ssize_t columns, Shift shift, double* panel,
                     Py_ssize_t width) noexcept nogil:
    """Copy rows, centred: a few at a time, so that each centre is loaded once for them all."""
    cdef Py_ssize_t j, height, whole = columns // LANES * LANES
    cdef int rest = columns - whole
    cdef Py_ssize_t ahead = row_stride * (8 + READ_AHEAD // (columns * <Py_ssize_t>sizeof(real)))
    if row_stride == columns * <Py_ssize_t>sizeof(real):
        ahead = 0  # the processor sees these coming, and asking for more stalls the copy
    while rows:
        height = min(rows, 8 if columns > LANES else rows)
        for j from 0 <= j < whole by LANES:
            shift_down(values + j, row_stride, height, ahead, LANES, load_centre(shift, j, LANES),
                       panel + j, width)
        if rest:
            shift_down(values + whole, row_stride, height, ahead, rest,
                       load_centre(shift, whole, rest), panel + whole, width)
        values = <const real*>(<const char*>values + height * row_stride)
        panel, rows = panel + height * width, rows - height


cdef void shift_run(const real* values, Py_ssize_t count, const Centre* given,
                    double* out) noexcept nogil:
    cdef Centre centre = given[0]
    cdef Py_ssize_t i, whole = count // LANES * LANES
    cdef int rest = count - whole
    for i from 0 <= i < whole by LANES:
        prefetch(<const char*>(values + i) + READ_AHEAD)
        store(out + i, centred(load_reals(values + i), centre))
    if rest:
        store_first(out + whole, centred(load_first_reals(values + whole, rest), centre), rest)


cdef void add_rounding(Table table, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column,
                       double scale, double* out, Py_ssize_t width) noexcept nogil:
    """Add to a column of a panel what its integers past 2**53 lost as float64."""
    cdef const Block* block = block_of(table, column)
    cdef Py_ssize_t i, done = 0
    cdef Patch patch
    while done < rows:
        patch = patch_at(block, row + done, column)
        if patch.kind in (INT64, UINT64, SPLIT):
            for i in range(min(patch.rows, rows - done)):
                out[(done + i) * width] += scale * rounding_of(
                    patch.data + i * patch.row_stride, patch.kind)
        done += patch.rows


cdef bint read_rounded_column(Table table, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column,
                              const Centre* centre, double* out) noexcept nogil:
    """`read_column` without `add_rounding`. Return whether that is due."""
    cdef const Block* block = block_of(table, column)
    cdef Patch patch = patch_at(block, row, column)
    cdef bint rounded = False
    if patch.kind == FLOAT32 and patch.row_stride == sizeof(float) and patch.rows >= rows:
        shift_run(<const float*>patch.data, rows, centre, out)
    else:
        shift_run(column_values(block, row, rows, column, out, &rounded), rows, centre, out)
    return rounded


cdef inline void read_column(Table table, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column,
                             Centre centre, double* out) noexcept nogil:
    """Copy part of one column, centred."""
    if read_rounded_column(table, row, rows, column, &centre, out):
        add_rounding(table, row, rows, column, lane(centre.scale, 0), out, 1)


cdef bint read_by_rows(const Block* block, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column,
                       Py_ssize_t columns, Shift shift, double* panel,
                       Py_ssize_t width) noexcept nogil:
    cdef bint rounded = False
    cdef double spare[4 * RUN]
    cdef Patch patch
    while rows:
        patch = patch_at(block, row, column)
        patch.rows, patch.columns = min(patch.rows, rows), columns
        if patch.kind == FLOAT64 and patch.column_stride == sizeof(double):
            shift_rows(<const double*>patch.data, patch.row_stride, patch.rows, columns, shift,
                       panel, width)
        elif patch.kind == FLOAT32 and patch.column_stride == sizeof(float):
            shift_rows(<const float*>patch.data, patch.row_stride, patch.rows, columns, shift,
                       panel, width)
        elif columns < 64:
            patch.rows = min(patch.rows, 4 * RUN // columns)
            rounded |= widen_into(&patch, spare)
            shift_rows(<const double*>spare, columns * sizeof(double), patch.rows, columns, shift,
                       panel, width)
        else:
            rounded |= widen(&patch, panel, width)
            shift_rows(<const double*>panel, width * sizeof(double), patch.rows, columns, shift,
                       panel, width)
        row += patch.rows
        rows -= patch.rows
        panel += patch.rows * width
    return rounded


cdef void interleave(const real** runs, int count, Py_ssize_t rows, Centre centre,
                     double* panel, Py_ssize_t width) noexcept nogil:
    """Lay `count` <= LANES runs side by side, centred. All of `runs` must be readable."""
    cdef vec square[LANES]
    cdef Py_ssize_t i, whole = rows // LANES * LANES
    cdef int k, rest = rows - whole
    # Short runs are whole columns, and the next ones follow them in memory.
    cdef Py_ssize_t ahead = rows if runs[LANES - 1] - runs[0] > LANES * rows else LANES * rows
    for i from 0 <= i < whole by LANES:
        for k in range(LANES):
            prefetch(runs[k] + i + ahead)
            square[k] = load_reals(runs[k] + i)
        transpose(square)
        for k in range(LANES):
            store_first(panel + (i + k) * width, centred(square[k], centre), count)
    if rest:
        for k in range(LANES):
            square[k] = load_first_reals(runs[k] + whole, rest)
        transpose(square)
        for k in range(LANES):
            if k < rest:
                store_first(panel + (whole + k) * width, centred(square[k], centre), count)


cdef bint read_by_columns(Table table, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column,
                          int count, Shift shift, double* panel, Py_ssize_t width) noexcept nogil:
    cdef double spare[LANES * RUN]
    cdef const double* runs[LANES]
    cdef bint rounded = False
    cdef Py_ssize_t done, height
    cdef Kind kind
    cdef int k
    for done from 0 <= done < rows by RUN:
        height = min(rows - done, <Py_ssize_t>RUN)
        kind = column_runs(table, row + done, height, column, count, spare, runs, &rounded)
        for k in range(count, LANES):
            runs[k] = runs[count - 1]
        if kind == FLOAT32:
            interleave(<const float**>runs, count, height, load_centre(shift, 0, count), panel,
                       width)
        else:
            interleave(runs, count, height, load_centre(shift, 0, count), panel, width)
        panel += RUN * width
    return rounded


cdef bint read_repeated(const Block* block, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column,
                        Py_ssize_t columns, Shift shift, double* panel,
                        Py_ssize_t width) noexcept nogil:
    """Copy one column into `columns` of the panel."""
    cdef double spare[RUN]
    cdef const double* values
    cdef bint rounded = False
    cdef Py_ssize_t i, j, done, height
    cdef Centre centre
    cdef int count
    for done from 0 <= done < rows by RUN:
        height = min(rows - done, <Py_ssize_t>RUN)
        values = column_values(block, row + done, height, column, spare, &rounded)
        for j from 0 <= j < columns by LANES:
            count = lanes_left(columns - j)
            centre = load_centre(shift, j, count)
            for i in range(height):
                prefetch(values + i + height)
                store_first(panel + i * width + j, centred(splat(values[i]), centre), count)
        panel += RUN * width
    return rounded


cdef bint read_rounded(Table table, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column,
                       Py_ssize_t columns, Shift shift, double* panel,
                       Py_ssize_t width) noexcept nogil:
    """`read` without `add_rounding`. Return whether that is due."""
    cdef const Block* block
    cdef Py_ssize_t count, j = 0
    cdef bint rounded = False
    while j < columns:
        block = block_of(table, column + j)
        if block.by_rows or (rows == 1 and block.columns > 1 and not block.repeated):
            count = min(patch_at(block, row, column + j).columns, columns - j)
            rounded |= read_by_rows(block, row, rows, column + j, count, shift_from(shift, j),
                                    panel + j, width)
        elif block.repeated or j + 1 == columns:
            count = min(block.column + block.columns - column - j, columns - j)
            rounded |= read_repeated(block, row, rows, column + j, count, shift_from(shift, j),
                                     panel + j, width)
        else:
            count = lanes_left(columns - j)
            rounded |= read_by_columns(table, row, rows, column + j, count, shift_from(shift, j),
                                       panel + j, width)
        j += count
    return rounded


cdef void read(Table table, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column,
               Py_ssize_t columns, Shift shift, double* panel, Py_ssize_t width) noexcept nogil:
    """Copy a rectangle, centred, into rows `width` apart. `shift` starts at `column`."""
    cdef Py_ssize_t j
    if read_rounded(table, row, rows, column, columns, shift, panel, width):
        for j in range(columns):
            add_rounding(table, row, rows, column + j, shift.scale[j], panel + j, width)
