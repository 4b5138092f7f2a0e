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
    Py_ssize_t tail, steps  # rows of the panels: each tail ends at the first, and the runs follow
    Py_ssize_t least_column, most_column
    vec lengths, tail_lengths
    double* panels


cdef struct Findings:
    mask gaps
    mask extreme  # values that have been rounded, or whose sums might leave float64's range


cdef inline void close_tile(Tile* tile) noexcept nogil:
    """Fill the lanes that are left, and make room for the longest tail and run."""
    cdef Lane* run
    cdef int k
    tile.tail = tile.steps = 0
    tile.least_column = tile.most_column = tile.lanes[0].column
    for k in range(LANES):
        run = &tile.lanes[k]
        if k >= tile.count:
            run[0] = tile.lanes[k - 1]
            run.wanted = 0
        tile.tail, tile.steps = max(tile.tail, run.middle - run.start), max(tile.steps, run.length)
        tile.least_column = min(tile.least_column, run.column)
        tile.most_column = max(tile.most_column, run.column)
        (<double*>&tile.lengths)[k] = run.length
        (<double*>&tile.tail_lengths)[k] = run.middle - run.start


cdef inline const double* address_of(Table table, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return <const double*>patch_at(block_of(table, column), row, column).data


cdef void copy_lanes(const real** lanes, Py_ssize_t stride, const Py_ssize_t* first,
                     Py_ssize_t rows, Py_ssize_t steps, double* panel) noexcept nogil:
    """Where a lane is past either end of the rows, any other stands in for it."""
    cdef const real* inside[LANES]
    cdef const real* stand_in
    cdef Py_ssize_t k, stop, step = 0
    while step < steps:
        stop, stand_in = steps, NULL
        for k in range(LANES):
            inside[k] = NULL
            if first[k] + step < 0:
                stop = min(stop, -first[k])
            elif first[k] + step < rows:
                stop, inside[k], stand_in = min(stop, rows - first[k]), lanes[k], lanes[k]
        for k in range(LANES):
            inside[k] = inside[k] if inside[k] else stand_in
        if stand_in:
            copy_steps(&inside[0], stride, step, stop, panel)
        else:
            memset(panel + step * LANES, 0, (stop - step) * sizeof(vec))
        step = stop


cdef mask convert_integers(double* panel, Py_ssize_t steps) noexcept nogil:
    """From the bits of int64. Return the lanes that may have been rounded."""
    cdef vec value, largest = zero()
    cdef Py_ssize_t i
    for i in range(steps):
        value = from_integers(to_bits(load(panel + i * LANES)))
        store(panel + i * LANES, value)
        largest = greater(largest, magnitude(value))
    return may_be_rounded(<const int64_t*>NULL, largest)


cdef inline words distance(vec value) noexcept nogil:
    """The two bits below the sign are 0 for sizes within 2**±256."""
    return to_bits(magnitude(value)) - to_bits(splat(2.0 ** -256))


cdef inline mask is_far(words distances) noexcept nogil:
    return ~equal(from_bits(distances & splat_word(3LL << 61)), zero())


cdef void screen(const double* panel, Py_ssize_t steps, Findings* found) noexcept nogil:
    """At a glance zeros and NaN look extreme, so anything that does gets a second look."""
    cdef words distances = splat_word(0)
    cdef vec value
    cdef mask numbers = positive(splat(1))
    cdef Py_ssize_t i
    for i in range((steps + 1) // 2):
        distances |= distance(load(panel + i * LANES)) | distance(
            load(panel + (steps - 1 - i) * LANES))
    if not any_lane(is_far(distances)):
        return
    distances = splat_word(0)
    for i in range(steps):
        value = load(panel + i * LANES)
        numbers &= is_number(value)
        distances |= to_bits(keep(positive(magnitude(value)), from_bits(distance(value))))
    found.gaps |= ~numbers
    found.extreme |= is_far(distances)


cdef void read_lanes(Table table, const Tile* tile, const Py_ssize_t* first, Py_ssize_t steps,
                     double* panel, Findings* found) noexcept nogil:
    """Copy so many rows from each lane's `first`: directly, if one common patch has them all."""
    cdef double spare[PANEL]
    cdef const char* lanes[LANES]
    cdef Py_ssize_t k, row, rows, column = min(tile.least_column, table.columns - 1)
    cdef Patch patch = patch_at(block_of(table, column), 0, column)
    cdef Kind kind = patch.kind
    cdef mask rounded = positive(zero())
    cdef bint is_rounded
    if kind in (FLOAT64, FLOAT32, INT64) and patch.rows == table.rows and (
            min(tile.most_column, table.columns - 1) < column + patch.columns):
        for k in range(LANES):
            lanes[k] = patch.data + first[k] * patch.row_stride + (
                tile.lanes[k].column - column) * patch.column_stride
    else:
        kind, patch.row_stride = FLOAT64, sizeof(double)
        for k in range(LANES):
            row, column = max(first[k], 0), min(tile.lanes[k].column, table.columns - 1)
            rows, is_rounded = max(min(first[k] + steps, table.rows) - row, 1), False
            lanes[k] = <const char*>(first[k] - row + column_values(
                block_of(table, column), row, rows, column, spare + k * steps, &is_rounded))
            rounded |= lanes_in(is_rounded << k)
    if kind == FLOAT32:
        copy_lanes(<const float**>lanes, patch.row_stride // 4, first, table.rows, steps, panel)
    else:
        copy_lanes(<const double**>lanes, patch.row_stride // 8, first, table.rows, steps, panel)
    if kind == INT64:
        rounded = convert_integers(panel, steps)
    if found:
        found.extreme |= rounded
        if kind != INT64:
            screen(panel, steps, found)
