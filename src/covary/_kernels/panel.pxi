# Copying between a table and a cache-sized float64 panel, whatever its types, strides and chunks.
# A kernel may read contiguous floats where they lie, and comes here for everything else.

cdef enum:
    RUN = 256  # rows of a column that are converted at a time
    READ_AHEAD = 4096  # bytes
    PLAIN_SHIFT = 512  # the columns of `no_shift`


cdef struct Shift:
    # A `Centre` per column, applied on the way in.
    double* scale
    double* origin
    double* offset


cdef Shift shift_in(object array, Py_ssize_t columns) except *:
    cdef double* data = doubles(array, 3 * columns)
    return Shift(data, data + columns, data + 2 * columns)


cdef double ONES[PLAIN_SHIFT]
cdef double ZEROS[PLAIN_SHIFT]
fill_with(1, ONES, PLAIN_SHIFT)


cdef inline Shift no_shift() noexcept nogil:
    return Shift(&ONES[0], &ZEROS[0], &ZEROS[0])


cdef inline Shift shift_from(Shift shift, Py_ssize_t column) noexcept nogil:
    return Shift(shift.scale + column, shift.origin + column, shift.offset + column)


cdef inline Centre load_centre(Shift shift, Py_ssize_t column, int count) noexcept nogil:
    return Centre(load_first(shift.scale + column, count), load_first(shift.origin + column, count),
                  load_first(shift.offset + column, count))


cdef inline void store_centre(Shift shift, Py_ssize_t column, Centre centre,
                              int count) noexcept nogil:
    store_first(shift.scale + column, centre.scale, count)
    store_first(shift.origin + column, centre.origin, count)
    store_first(shift.offset + column, centre.offset, count)


cdef inline Centre column_centre(Shift shift, Py_ssize_t column) noexcept nogil:
    return Centre(splat(shift.scale[column]), splat(shift.origin[column]),
                  splat(shift.offset[column]))


cdef inline Centre no_centre() noexcept nogil:
    return Centre(splat(1), zero(), zero())


cdef inline vec centred(vec x, Centre centre) noexcept nogil:
    return muladd(x, centre.scale, -centre.origin) - centre.offset


cdef inline int lanes_left(Py_ssize_t count) noexcept nogil:
    return <int>min(count, <Py_ssize_t>LANES)


cdef inline vec centred_part(const real* values, Py_ssize_t at, int count,
                             Centre centre) noexcept nogil:
    return centred(load_first_reals(<const real*>(<const char*>values + at), count), centre)


cdef inline void shift_down(const real* values, Py_ssize_t row_stride, Py_ssize_t rows,
                            Py_ssize_t ahead, int count, Centre centre, double* panel,
                            Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(rows):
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
    cdef Patch all_of_them = turned(patch)
    cdef int k
    if kind > FLOAT32 and patch.columns >= count > 1 and patch.rows >= rows:
        all_of_them.rows, all_of_them.columns = count, rows
        rounded[0] |= widen_into(&all_of_them, spare)
        for k in range(count):
            runs[k] = spare + k * rows
        return FLOAT64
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


cdef void write(Patch target, Patch panel) noexcept nogil:
    """Copy a panel to float64 or float32 values with any strides."""
    cdef Py_ssize_t _, j, whole = 0
    cdef const double* values = <const double*>panel.data
    if target.kind == FLOAT32 and target.column_stride == sizeof(float):
        whole = panel.columns // LANES * LANES
    for _ in range(panel.rows):
        for j from 0 <= j < whole by LANES:
            store_floats(<float*>target.data + j, load(values + j))
        for j in range(whole, panel.columns):
            if target.kind == FLOAT32:
                (<float*>(target.data + j * target.column_stride))[0] = <float>values[j]
            else:
                (<double*>(target.data + j * target.column_stride))[0] = values[j]
        target.data, values = target.data + target.row_stride, values + panel.columns
