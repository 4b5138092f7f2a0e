# Outputs as large as the data: centred rows, and their products with a matrix.

cdef enum:
    OUTPUT_PANEL = 2048  # values


cdef inline mask multiply(double* values, Py_ssize_t vectors, Py_ssize_t width,
                          vec factor) noexcept nogil:
    """Multiply vectors that lie `width` apart, and return the lanes that met an infinity."""
    cdef mask infinite = positive(zero())
    cdef vec value
    cdef Py_ssize_t i
    for i in range(vectors):
        value = load(values + i * width) * factor
        infinite |= equal(magnitude(value), splat(INFINITY))
        store(values + i * width, value)
    return infinite


def center_rows(Table table not None, shift, factors, Table out not None, Py_ssize_t row,
                Py_ssize_t stop, Py_ssize_t column=0, Py_ssize_t out_row=0):
    """Write rows, centred and times a factor per column, to `out`, whose first entry stands for
    row `out_row` and column `column`. Return whether none of it is infinite."""
    cdef Shift centres = shift_from(shift_in(shift, table.columns), column)
    cdef const double* factor = doubles(factors, table.columns) + column
    cdef Arena arena = Arena()
    cdef double* panel = arena.zeros(OUTPUT_PANEL)
    cdef mask infinite = positive(zero())
    cdef Py_ssize_t j, left, columns, rows, width = min(round_up(out.columns, LANES), 256)
    cdef Py_ssize_t height = OUTPUT_PANEL // width if out.by_rows else OUTPUT_PANEL
    with nogil:
        while row < stop:
            rows = min(height, stop - row)
            for left in range(0, out.columns if out.by_rows else 0, 256):
                columns = min(width, out.columns - left)
                read(table, row, rows, column + left, columns, shift_from(centres, left), panel,
                     width)
                for j from 0 <= j < columns by LANES:
                    infinite |= multiply(panel + j, rows, width,
                                         load_first(factor + left + j, lanes_left(columns - j)))
                write(out, row - out_row, rows, left, columns, panel, width)
            for j in range(0 if out.by_rows else out.columns):
                store(panel + (rows - 1) // LANES * LANES, zero())
                read_column(table, row, rows, column + j, column_centre(centres, j), panel)
                infinite |= multiply(panel, round_up(rows, LANES) // LANES, LANES, splat(factor[j]))
                write(out, row - out_row, rows, j, 1, panel, 1)
            row += rows
    return not any_lane(infinite)


cdef void dot_rows(const double* panel, Py_ssize_t width, Py_ssize_t rows, Py_ssize_t columns,
                   const double* coef, double* out) noexcept nogil:
    """out = panel @ coef, with `rows` and `columns` rounded up to whole vectors."""
    cdef vec sums[LANES]
    cdef Py_ssize_t i, j
    cdef int k
    for i from 0 <= i < rows by LANES:
        for k in range(LANES):
            sums[k] = zero()
        for j from 0 <= j < columns by LANES:
            for k in range(LANES):
                sums[k] = muladd(load(panel + (i + k) * width + j), load(coef + j), sums[k])
        transpose(sums)
        for k in range(1, LANES):
            sums[0] += sums[k]
        store(out + i, sums[0])


cdef inline void add_multiple(double factor, const double* values, Py_ssize_t count,
                              double* sums) noexcept nogil:
    cdef Py_ssize_t i, whole = count // LANES * LANES
    for i from 0 <= i < whole by LANES:
        store(sums + i, muladd(splat(factor), load(values + i), load(sums + i)))
    if whole < count:
        store(sums + whole, muladd(splat(factor), load_first(values + whole, count - whole),
                                   load(sums + whole)))


def project_rows(Table table not None, shift, matrix, bias, Table out not None, Py_ssize_t row,
                 Py_ssize_t stop, Py_ssize_t out_row):
    """Write centred rows @ matrix + bias to `out`, from `out_row`. Return whether all is finite.

    The matrix's rows and the bias are padded to PADDING; one column comes as a padded vector.
    """
    cdef Py_ssize_t p = table.columns, k = out.columns, padded = round_up(k, PADDING)
    cdef Shift centres = shift_in(shift, p)
    cdef const double* coef = doubles(matrix, p * padded if k > 1 else round_up(p, PADDING))
    cdef const double* constant = doubles(bias, padded)
    cdef bint by_columns = k == 1 and not table.by_rows and stop - row >= 4 * LANES
    cdef Py_ssize_t width = 1 if by_columns else panel_width(p)
    cdef Py_ssize_t out_width = panel_width(k) if k > 1 else 1
    cdef Py_ssize_t height = min(round_up(stop - row, LANES), max(
        OUTPUT_PANEL // max(width, out_width) // LANES * LANES,
        LANES if k == 1 else 32 if table.by_rows else 128))
    cdef Arena arena = Arena()
    cdef double* panel = arena.zeros(height * (width + out_width))
    cdef double* result = panel + height * width
    cdef Py_ssize_t i, j, rows
    cdef vec value, check = zero()
    with nogil:
        while row < stop:
            rows = min(height, stop - row)
            if by_columns:
                memset(result, 0, height * sizeof(double))
                for j in range(p):
                    read_column(table, row, rows, j, column_centre(centres, j), panel)
                    add_multiple(coef[j], panel, rows, result)
            else:
                read(table, row, rows, 0, p, centres, panel, width)
                if k == 1:
                    dot_rows(panel, width, rows, p, coef, result)
                else:
                    multiply_rows(panel, width, rows, p, coef, padded, k, result, out_width)
            for i from 0 <= i < (rows if k == 1 else 0) by LANES:
                value = load(result + i) + constant[0]
                check += value - value
                store(result + i, value)
            for i in range(0 if k == 1 else rows):
                for j from 0 <= j < k by LANES:
                    value = load(result + i * out_width + j) + load(constant + j)
                    store(result + i * out_width + j, value)
                    check += value - value
            write(out, row - out_row, rows, 0, k, result, out_width)
            row += rows
    return total(check) == 0
