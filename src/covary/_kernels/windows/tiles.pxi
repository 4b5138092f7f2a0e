# A tile: a run of rows in each lane, after the tail of earlier rows that only some of its windows
# hold. The rows between the two, which they all hold, are the run's middle.

cdef struct Lane:
    Py_ssize_t column, first, length
    Py_ssize_t wanted  # its length, or 0 if it is summed only for the sake of later windows
    Py_ssize_t start, middle  # the rows at which the tail and the middle start
    Py_ssize_t number, oldest  # of this run, and of the first in its middle


cdef struct Tile:
    Lane lanes[LANES]  # any that are not in use repeat the last, and are not wanted
    int count
    bint by_rows  # whether neighbouring lanes mostly have the same rows, or else the same column
    Py_ssize_t tail, steps  # rows of the panels: each tail ends at the first, and the runs follow
    vec lengths, tail_lengths
    double* panels


cdef inline void close_tile(Tile* tile) noexcept nogil:
    """Fill the lanes that are left, and make room for the longest tail and run."""
    cdef Lane* run
    cdef int k
    tile.tail = tile.steps = 0
    for k in range(LANES):
        run = &tile.lanes[k]
        if k >= tile.count:
            run[0] = tile.lanes[k - 1]
            run.wanted = 0
        tile.tail, tile.steps = max(tile.tail, run.middle - run.start), max(tile.steps, run.length)
        (<double*>&tile.lengths)[k] = run.length
        (<double*>&tile.tail_lengths)[k] = run.middle - run.start


cdef inline const double* address_of(Table table, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return <const double*>patch_at(block_of(table, column), row, column).data


cdef inline bint read_neighbours(Table table, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column,
                                 int count, double* panel) noexcept nogil:
    cdef Patch patch = patch_at(block_of(table, column), row, column)
    if patch.kind <= FLOAT32 or patch.rows < rows or patch.columns < count:
        return read_rounded(table, row, rows, column, count, no_shift(), panel, LANES)
    patch.rows, patch.columns = rows, count
    return widen(&patch, panel, LANES)


cdef int read_across(Table table, const Tile* tile, const Py_ssize_t* first, Py_ssize_t rows,
                     double* panel) noexcept nogil:
    cdef Py_ssize_t row, stop
    cdef int count, k = 0, rounded = 0
    if tile.count < LANES or first[LANES - 1] + rows > table.rows:
        memset(panel, 0, rows * sizeof(vec))
    while k < tile.count:
        row, stop, count = max(first[k], 0), min(first[k] + rows, table.rows), 1
        while k + count < tile.count and tile.lanes[k + count].first == tile.lanes[k].first:
            count += 1
        if row < stop and read_neighbours(table, row, stop - row, tile.lanes[k].column, count,
                                          panel + (row - first[k]) * LANES + k):
            rounded |= ((1 << count) - 1) << k
        k += count
    return rounded


cdef inline const double* padded_values(Table table, Py_ssize_t column, Py_ssize_t first,
                                        Py_ssize_t rows, double* spare,
                                        bint* rounded) noexcept nogil:
    """As `column_values`, but the rows may run past either end."""
    cdef Py_ssize_t row = max(first, 0), count = min(first + rows, table.rows) - row
    cdef double* room = spare + (row - first)
    if count <= 0:
        return spare
    cdef const double* values = column_values(block_of(table, column), row, count, column, room,
                                              rounded)
    if count == rows:
        return values
    if values != room:
        memcpy(room, values, count * sizeof(double))
    memset(room + count, 0, (first + rows - row - count) * sizeof(double))
    return spare


cdef int read_lanes(Table table, const Tile* tile, const Py_ssize_t* first, Py_ssize_t rows,
                    double* panel) noexcept nogil:
    """Copy so many rows from each lane's `first`, with zeros for those past the table's end.
    Return a bit for each lane in which large integers may have been rounded."""
    if tile.by_rows and table.by_rows:
        return read_across(table, tile, first, rows, panel)
    cdef double spare[PANEL]
    cdef const double* values[LANES]
    cdef Py_ssize_t whole = round_up(rows, LANES)
    cdef int j, stop, k = 0, rounded = 0
    cdef bint is_rounded
    while k < LANES:  # lanes that follow one another down a column are read in one piece
        stop, is_rounded = k + 1, False
        while stop < LANES and tile.lanes[stop].column == tile.lanes[k].column and (
                0 <= first[stop] - first[stop - 1] <= whole):
            stop += 1
        values[k] = padded_values(table, min(tile.lanes[k].column, table.columns - 1), first[k],
                                  first[stop - 1] + whole - first[k], spare + k * whole,
                                  &is_rounded)
        for j in range(k, stop):
            values[j] = values[k] + (first[j] - first[k])
            rounded |= is_rounded << j
        k = stop
    lay_side_by_side(values, rows, panel)
    return rounded


cdef inline words far_exponents(vec size) noexcept nogil:
    """The three top bits are 0 for NaN, for 0, and for sizes within 2**±256."""
    return to_bits(keep(positive(size), from_bits(to_bits(size) - to_bits(splat(2.0 ** -256)))))


cdef mask screen(const double* panel, Py_ssize_t rows, mask* gaps) noexcept nogil:
    """Return the lanes whose sums might leave float64's range, and note those with NaN."""
    cdef words exponents = splat_word(0)
    cdef vec a, b, sizes = zero()
    cdef Py_ssize_t i
    for i in range((rows + 1) // 2):  # from both ends, since each sum waits for the last
        a, b = magnitude(load(panel + i * LANES)), magnitude(load(panel + (rows - 1 - i) * LANES))
        sizes += a + b
        exponents |= far_exponents(a) | far_exponents(b)
    gaps[0] |= ~is_number(sizes)
    return ~equal(from_bits(exponents >> 61), zero())


cdef bint may_need_screening(Table table) noexcept:
    cdef Py_ssize_t i
    for i in range(0 if table is None else table.chunk_count):
        if not INT8 <= table.chunks[i].kind <= UINT64:
            return True
    return False
