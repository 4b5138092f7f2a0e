# Whole rows: which of them count, and a first centre for their columns.

cdef void weigh_rows(Table weights, Py_ssize_t row, Py_ssize_t rows, bint omit,
                     const double* stage, Py_ssize_t width, Py_ssize_t columns,
                     double* out) noexcept nogil:
    """The weight of each row, padded with zeros. With `omit`, a row with a gap has none."""
    cdef Py_ssize_t i, j
    cdef mask complete
    for i in range(round_up(rows, LANES)):
        out[i] = i < rows
    if weights is not None:
        read_column(weights, row, rows, 0, no_centre(), out)
    for i in range(rows if omit else 0):
        complete = is_number(zero())
        for j from 0 <= j < columns by LANES:
            complete &= is_number(load(stage + i * width + j))
        out[i] *= not any_lane(~complete)


cdef void weigh_turned_rows(Table weights, Py_ssize_t row, Py_ssize_t rows, bint omit,
                            const double* columns, Py_ssize_t step, Py_ssize_t count,
                            double* out) noexcept nogil:
    """`weigh_rows`, for a block that is held by columns."""
    cdef Py_ssize_t i, j
    cdef mask complete
    weigh_rows(weights, row, rows, False, NULL, 0, 0, out)
    for i from 0 <= i < rows * omit by LANES:
        complete = is_number(zero())
        for j in range(count):
            complete &= is_number(load(columns + j * step + i))
        store(out + i, keep(complete, load(out + i)))


def mark_complete(Table table not None, unsigned char[::1] complete):
    """Mark the rows that have no NaN."""
    cdef Py_ssize_t i, rows, row = 0, p = table.columns, width = round_up(p, LANES)
    cdef Py_ssize_t height = min(round_up(4096 // width + 1, 8), 256)
    cdef Arena arena = Arena()
    cdef double* stage = arena.zeros(height * (width + 1))
    cdef double* flags = stage + height * width
    cdef Shift none = no_shift_for(p, arena)
    with nogil:
        while row < table.rows:
            rows = min(height, table.rows - row)
            read(table, row, rows, 0, p, none, stage, width)
            weigh_rows(None, row, rows, True, stage, width, p, flags)
            for i in range(rows):
                complete[row + i] = flags[i] != 0
            row += rows


def guess_shift(Table table not None, Table weights, bint omit):
    """A first centre for each column: its rows are scale, origin and offset."""
    cdef Py_ssize_t i, j, p = table.columns, width = round_up(p, LANES)
    cdef Py_ssize_t rows = min(table.rows, <Py_ssize_t>PILOT_ROWS), row = (table.rows - rows) // 2
    result = zeros((3, p))
    cdef Shift shift = shift_in(result, p)
    cdef Arena arena = Arena()
    cdef double* values = arena.zeros(rows * width)
    cdef double strip[PILOT_ROWS][LANES]
    cdef double strip_weights[PILOT_ROWS][LANES]
    cdef double row_weights[PILOT_ROWS]
    for j in range(p):
        shift.scale[j] = 1
    read(table, row, rows, 0, p, shift, values, width)
    weigh_rows(weights, row, rows, omit, values, width, p, row_weights)
    for j from 0 <= j < p by LANES:
        for i in range(rows):
            store(strip[i], load(values + i * width + j))
            store(strip_weights[i], splat(row_weights[i]))
        store_first(shift.origin + j, pilot_origin(strip[0], NULL, strip_weights[0], rows, LANES),
                    lanes_left(p - j))
    return result
