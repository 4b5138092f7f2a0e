# Outputs as large as the data: centred rows, and their products with a matrix.

cdef enum:
    OUTPUT_PANEL = 2048  # values


cdef inline mask multiply(double* values, Py_ssize_t rows, Py_ssize_t width, int count,
                          vec factor) noexcept nogil:
    """Multiply `count` values of each row, and return the lanes that met an infinity."""
    cdef mask infinite = positive(zero())
    cdef vec value
    cdef Py_ssize_t i
    for i in range(rows):
        value = load_first(values + i * width, count) * factor
        infinite |= equal(magnitude(value), splat(INFINITY))
        store_first(values + i * width, value, count)
    return infinite


def center_rows(Table table not None, shift, factors, Table out not None, Py_ssize_t row,
                Py_ssize_t stop, Py_ssize_t column=0, Py_ssize_t out_row=0):
    """Write rows, centred and times a factor per column, to `out`, whose first entry stands for
    row `out_row` and column `column`. Return whether none of it is infinite."""
    cdef Shift centres = shift_from(shift_in(shift, table.columns), column)
    cdef const double* factor = doubles(factors, table.columns) + column
    cdef double spare[OUTPUT_PANEL + LANES]
    cdef double* panel = spare
    cdef Py_ssize_t j, left, columns, rows, width = min(round_up(out.columns, LANES), 256)
    cdef Py_ssize_t height = OUTPUT_PANEL // width if out.by_rows else OUTPUT_PANEL
    cdef mask infinite = positive(zero())
    # Contiguous float64 output can serve as the panel.
    cdef Patch target = patch_at(out.blocks, 0, 0)
    cdef bint direct = target.kind == FLOAT64 and sizeof(double) == (
        target.column_stride if out.by_rows else target.row_stride)
    if direct:
        width = target.row_stride // <Py_ssize_t>sizeof(double)
    with nogil:
        while row < stop:
            rows = min(height, stop - row)
            for left in range(0, out.columns if out.by_rows else 0, 256):
                columns = min(256, out.columns - left)
                if direct:
                    panel = <double*>patch_at(out.blocks, row - out_row, left).data
                read(table, row, rows, column + left, columns, shift_from(centres, left), panel,
                     width)
                for j from 0 <= j < columns by LANES:
                    infinite |= multiply(panel + j, rows, width, lanes_left(columns - j),
                                         load_first(factor + left + j, lanes_left(columns - j)))
                if not direct:
                    write(out, row - out_row, rows, left, columns, panel, width)
            for j in range(0 if out.by_rows else out.columns):
                if direct:
                    panel = <double*>patch_at(out.blocks, row - out_row, j).data
                read_column(table, row, rows, column + j, column_centre(centres, j), panel)
                infinite |= multiply(panel, rows // LANES, LANES, LANES, splat(factor[j]))
                infinite |= multiply(panel + rows // LANES * LANES, 1, 0, rows % LANES,
                                     splat(factor[j]))
                if not direct:
                    write(out, row - out_row, rows, j, 1, panel, 1)
            row += rows
    return not any_lane(infinite)


cdef bint project_on_vector(Table table, Shift shift, const double* coef, double bias, Table out,
                            Py_ssize_t row, Py_ssize_t stop, Py_ssize_t out_row) noexcept nogil:
    cdef double result[MATVEC_ROWS]
    cdef vec check = zero()
    cdef Py_ssize_t i, rows
    while row < stop:
        rows = min(matvec_height(table), stop - row)
        for i from 0 <= i < rows by LANES:
            store(result + i, zero())
        add_matvec(table, row, rows, table.columns, shift, coef, result, False)
        for i from 0 <= i < rows by LANES:
            store(result + i, load(result + i) + bias)
            check += load_first(result + i, lanes_left(rows - i)) * 0
        write(out, row - out_row, rows, 0, 1, result, 1)
        row += rows
    return total(check) == 0


def project_rows(Table table not None, shift, matrix, bias, Table out not None, Py_ssize_t row,
                 Py_ssize_t stop, Py_ssize_t out_row, bint single):
    """Write centred rows @ matrix + bias to `out`, from `out_row`. Return whether all is finite.

    The matrix's rows and the bias are padded to PADDING; one column comes as a vector. A matrix
    of float32 pairs viewed as float64, with `single`, asks for float32 arithmetic.
    """
    cdef Py_ssize_t p = table.columns, k = out.columns, padded = round_up(k, PADDING)
    cdef Shift centres = shift_in(shift, p)
    cdef const double* coef = doubles(matrix, p * padded >> single if k > 1 else p)
    cdef const double* constant = doubles(bias, padded)
    cdef bint finite
    if k == 1:
        with nogil:
            finite = project_on_vector(table, centres, coef, constant[0], out, row, stop, out_row)
        return finite
    cdef Py_ssize_t i, j, rows, width = panel_width(p)
    cdef Py_ssize_t out_width = panel_width(padded if single else k)
    cdef Py_ssize_t height = min(round_up(stop - row, LANES), max(
        OUTPUT_PANEL // max(width, out_width) // LANES * LANES, 32 if table.by_rows else 128))
    cdef Arena arena = Arena()
    cdef double* panel = arena.take(height * (width + out_width))
    cdef double* result = panel + height * width
    cdef Lookahead ahead = new_lookahead(arena, height * p * (stop - row > 2 * height), p)
    cdef vec value, check = zero()
    with nogil:
        while row < stop:
            rows = min(height, stop - row)
            read(table, row, rows, 0, p, centres, panel, width)
            look_ahead(&ahead, table, row + rows, min(height, stop - row - rows))
            memset(panel + rows * width, 0, (round_up(rows, LANES) - rows) * width * sizeof(double))
            if single:
                for i in range(rows):
                    for j from 0 <= j < p by LANES:
                        store_floats(<float*>(panel + i * width) + j, load(panel + i * width + j))
                multiply_rows(panel, width, rows, p, <const fvec*>coef, k, result, out_width,
                              &ahead)
            else:
                multiply_rows(panel, width, rows, p, <const vec*>coef, k, result, out_width, &ahead)
            for j from 0 <= j < k by LANES:
                for i in range(rows):
                    value = load(result + i * out_width + j) + load(constant + j)
                    store(result + i * out_width + j, value)
                    check = from_bits(to_bits(check) | to_bits(value - value))
            write(out, row - out_row, rows, 0, k, result, out_width)
            row += rows
    return total(check) == 0
