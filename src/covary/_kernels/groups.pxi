# Summaries of unsorted groups: one pass adds each row to its group's record.
#
# A record holds sums about the group's first row. The few groups whose sums show that this lost
# digits are reported, to be redone from their rows.

cdef enum:
    # The fields of a record. Series and unweighted rows use only the first few.
    COUNT, X_ORIGIN, X_FIRST, X_SECOND, Y_ORIGIN, Y_FIRST, Y_SECOND, XY, WEIGHT, PAIRS


cdef inline Py_ssize_t record_size(bint paired, bint weighted) noexcept nogil:
    return 10 if weighted else 8 if paired else 4


cdef inline void scatter_rows(Walker walker, const int32_t* codes, Py_ssize_t rows,
                              Py_ssize_t ahead, double* records, bint paired, bint weighted,
                              bint rounded) noexcept nogil:
    cdef const double* values = walker.heads.values
    cdef const double* errors = values + (3 + paired) * BUFFER
    cdef Py_ssize_t i, size = record_size(paired, weighted)
    cdef double x, y = 0, weight = 1
    cdef bint omit = walker.omit
    cdef double* record
    for i in range(rows):
        prefetch(records + codes[i + ahead] * size)
        x = values[i]
        if paired:
            y = values[BUFFER + i]
        if weighted:
            weight = values[(1 + paired) * BUFFER + i]
        if codes[i] < 0 or weight == 0 or (omit and (x != x or y != y)):
            continue
        record = records + codes[i] * size
        if record[COUNT] == 0:
            record[X_ORIGIN] = x if x - x == 0 else 0
            if paired:
                record[Y_ORIGIN] = y if y - y == 0 else 0
        record[COUNT] += 1
        x = x - record[X_ORIGIN] + errors[i] if rounded else x - record[X_ORIGIN]
        record[X_FIRST] += weight * x
        record[X_SECOND] += weight * x * x
        if paired:
            y = y - record[Y_ORIGIN] + errors[BUFFER + i] if rounded else y - record[Y_ORIGIN]
            record[Y_FIRST] += weight * y
            record[Y_SECOND] += weight * y * y
            record[XY] += weight * x * y
        if weighted:
            record[PAIRS] += weight * record[WEIGHT]
            record[WEIGHT] += weight


def scatter(Walker walker not None, const int32_t[::1] codes, Py_ssize_t groups,
            Py_ssize_t column, Py_ssize_t row, Py_ssize_t stop):
    """The records of some rows of a column, and whether any value is extreme."""
    cdef bint paired = walker.paired, weighted = walker.weighted
    cdef mask extreme = positive(zero())
    cdef Py_ssize_t i, j, rows, ahead, size = record_size(paired, weighted)
    memory = zeros(round_up(groups, LANES) * size + 8)
    result = memory[-<size_t>doubles(memory, 0) % CACHE_LINE // sizeof(double):]
    cdef double* records = doubles(result, 0)
    cdef Buffer* buffer = &walker.heads
    with nogil:
        select_column(walker, column)
        while row < stop:
            rows, buffer.rounded = min(stop - row, <Py_ssize_t>RUN), False
            ahead = min(codes.shape[0] - row - rows, 32)
            fill(walker, buffer, 0, row, rows)
            for j in range(walker.inputs):
                for i from 0 <= i < rows by LANES:
                    extreme |= needs_scale(magnitude(
                        load_first(buffer.values + j * BUFFER + i, lanes_left(rows - i))))
            if weighted or buffer.rounded:
                scatter_rows(walker, &codes[row], rows, ahead, records, paired, weighted,
                             buffer.rounded)
            elif paired:
                scatter_rows(walker, &codes[row], rows, ahead, records, True, False, False)
            else:
                scatter_rows(walker, &codes[row], rows, ahead, records, False, False, False)
            row += rows
    return result, any_lane(extreme)


cdef mask summarise_records(Walker walker, const double* records, bint extreme,
                            Summary* out) noexcept nogil:
    """Summarise LANES records, and return which of them lost digits."""
    cdef bint paired = walker.paired
    cdef Py_ssize_t at[LANES]
    cdef vec count, bits = splat(extreme)
    cdef Sums sums = no_sums()
    cdef Centre x = no_centre(), y = no_centre()
    cdef int k
    for k in range(LANES):
        at[k] = k * record_size(paired, walker.weighted)
    count = gathered(records + COUNT, at)
    sums.weights = unit_weights(count)
    if walker.weighted:
        sums.weights = Weights(count, gathered(records + WEIGHT, at), gathered(records + PAIRS, at))
    x.origin = gathered(records + X_ORIGIN, at)
    sums.x = Powers(gathered(records + X_FIRST, at), gathered(records + X_SECOND, at), bits)
    if paired:
        y.origin, sums.xy = gathered(records + Y_ORIGIN, at), gathered(records + XY, at)
        sums.y = Powers(gathered(records + Y_FIRST, at), gathered(records + Y_SECOND, at), bits)
    summarise(&sums, x, y, paired, out)
    cdef mask lost = recentre(&x, sums.x, sums.weights.total, 0.999)
    if walker.weighted:  # products of such weights underflow
        lost |= positive(count) & less(out.weight, splat(1e-100))
    return lost | recentre(&y, sums.y, sums.weights.total, 0.999) if paired else lost


def answer_groups(Walker walker not None, list parts, Py_ssize_t first, Py_ssize_t group,
                  Py_ssize_t stop, unsigned char[::1] redo):
    """Merge the parts that `scatter` made, answer from position `first`, and mark the groups
    that must be redone."""
    cdef Py_ssize_t i, j, count = len(parts)
    cdef Py_ssize_t size = record_size(walker.paired, walker.weighted)
    cdef Arena arena = Arena()
    cdef const double** records = <const double**>arena.take(count)
    cdef bint extreme = any([part[1] for part in parts])
    cdef Summary summary, more
    cdef mask lost
    cdef int k
    for i in range(count):
        records[i] = doubles(parts[i][0], round_up(stop, LANES) * size)
    with nogil:
        for j from group <= j < stop by LANES:
            lost = summarise_records(walker, records[0] + j * size, extreme, &summary)
            for i in range(1, count):
                lost |= summarise_records(walker, records[i] + j * size, extreme, &more)
                merge(&summary, &more, &summary)
            if walker.answer.statistic >= LINE:
                lost |= residual_cancelled(&summary, 1e-7)
            emit(walker.answer, first + j, lanes_left(stop - j), &summary)
            for k in range(lanes_left(stop - j) if any_lane(lost) else 0):
                redo[j + k] = lane(keep(lost, splat(1)), k) != 0
