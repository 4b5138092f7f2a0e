# Summaries of series, or of pairs of series, each with its own gaps and weights.
#
# Series are taken a strip at a time. A vector holds one row of neighbouring series or, where
# each series is long and contiguous, neighbouring rows of one. `sum_feeds` serves both.

cdef enum:
    STRIP = PLAIN_SHIFT  # series
    SERIES_PANEL = 2048  # values
    CROWDED = 1024  # rows that are a multiple of so many bytes apart share a few cache sets


cdef double REFIT_BELOW = 1e-6  # of y's squares: a residual sum that is measured afresh


cdef struct Strip:
    Py_ssize_t row, rows, column, columns
    bint paired, weighted, omit
    bint along  # whether a vector holds neighbouring rows
    bint held  # whether the panels hold all of it already, as stored
    const Summary* lines  # if given, y is replaced by its residual from these
    Shift x, y, x_read, y_read
    double* panels[5]  # x, y, weights, and the rounding errors of x and y
    Sums* sums
    Summary* summaries


cdef inline Py_ssize_t panel_rows(Py_ssize_t width) noexcept nogil:
    return max(SERIES_PANEL // width, 8)


cdef void take_residuals(const Strip* strip, Py_ssize_t at, Py_ssize_t rows, Py_ssize_t width,
                         Centre x_centre, Centre y_centre, vec slope) noexcept nogil:
    """Centre raw panels, and leave in place of y its residual, rounded only once."""
    cdef vec x, y, x_error, y_error
    cdef Py_ssize_t _
    for _ in range(rows):
        x, y = load(strip.panels[0] + at), load(strip.panels[1] + at)
        x_error = sum_error(x, -x_centre.origin) + (load(strip.panels[3] + at) - x_centre.offset)
        y_error = sum_error(y, -y_centre.origin) + (load(strip.panels[4] + at) - y_centre.offset)
        x, y = x - x_centre.origin, y - y_centre.origin
        store(strip.panels[0] + at, x + x_error)
        store(strip.panels[1] + at,
              (y - slope * x) + (y_error - slope * x_error - product_error(slope, x)))
        at += width


cdef bint read_strip(Table table, const Strip* strip, Shift shift, Py_ssize_t row,
                     Py_ssize_t rows, Py_ssize_t first, Py_ssize_t columns, Py_ssize_t width,
                     double* panel, double* errors) noexcept nogil:
    """Read series `first` onwards of the strip: one alone if `columns` is 0. Rounding errors go
    to `errors` if that is given. Return whether there were any."""
    cdef Py_ssize_t j, column = strip.column + first
    cdef Centre centre = column_centre(shift, first)
    cdef bint rounded = (read_rounded(table, row, rows, column, columns, shift, panel, width)
                         if columns else
                         read_rounded_column(table, row, rows, column, &centre, panel))
    if errors != NULL:
        memset(errors, 0, round_up(rows * width, LANES) * sizeof(double))
    if rounded:
        for j in range(max(columns, 1)):
            add_rounding(table, row, rows, column + j, shift.scale[first + j],
                         (panel if errors == NULL else errors) + j, width)
    return rounded


cdef bint feed_from(Table table, const Strip* strip, int input, Shift shift, Py_ssize_t row,
                    Py_ssize_t rows, Py_ssize_t first, Py_ssize_t columns, Py_ssize_t width,
                    Feed* feed) noexcept nogil:
    """Point a feed at rows as `read_strip` takes them, and where they lie if it can. Return
    whether they have still to be centred."""
    cdef const Block* block = block_of(table, strip.column + first)
    cdef Patch patch = patch_at(block, row, strip.column + first)
    cdef double* panel = strip.panels[input]
    cdef bint repeated = columns and block.repeated and patch.columns >= columns
    cdef bint found = False
    if strip.lines and input < 2:
        pass
    elif strip.held:
        patch, found, repeated = panel_patch(panel, rows, width), True, False
    elif repeated or (not columns and rows % LANES == 0):
        patch = turned(patch)
        found = float_rows(&patch, 1, rows, panel)
        if found and repeated and patch.kind == FLOAT32:
            widen_into(&patch, panel)
    elif columns and block.by_rows:
        found = float_rows(&patch, rows, columns, panel)
    if not found:
        read_strip(table, strip, shift, row, rows, first, columns, width, panel,
                   strip.panels[3 + input] if strip.lines and input < 2 else NULL)
        patch, repeated = panel_patch(panel, rows, width), False
    feed.values = patch.data
    feed.form = REPEATED if repeated else FLOATS if patch.kind == FLOAT32 else DOUBLES
    feed.step = (sizeof(double) if repeated else patch.row_stride if columns else
                 LANES * patch.column_stride)
    feed.across = feed.ahead_across = 0 if repeated else LANES * patch.column_stride
    feed.ahead, feed.ahead_step = feed.values, feed.step
    if patch.data != <char*>panel:
        feed.ahead += feed.step * min(rows, table.rows - row - rows) if columns else READ_AHEAD
        # Whole rows are read a few columns at a time, but come faster if fetched in order.
        if columns and not repeated and 0 < feed.step <= width * patch.column_stride:
            feed.ahead_step = divide_up(feed.step, width // LANES)
            feed.ahead_across = rows * feed.ahead_step
        elif columns and feed.step % CROWDED == 0:  # into the sets that have been read
            feed.ahead -= 2 * CACHE_LINE
    return found


cdef void feed_all(Table x, Table y, Table weights, const Strip* strip, Py_ssize_t row,
                   Py_ssize_t rows, Py_ssize_t first, Py_ssize_t columns, Py_ssize_t width,
                   Shift x_shift, Shift y_shift, Feed* feeds) noexcept nogil:
    """Those shifts are for whatever is not centred as it is read."""
    feeds[0].shift = feeds[1].shift = no_shift()
    if feed_from(x, strip, 0, strip.x_read, row, rows, first, columns, width, feeds):
        feeds[0].shift = x_shift
    if strip.paired and feed_from(y, strip, 1, strip.y_read, row, rows, first, columns, width,
                                  feeds + 1):
        feeds[1].shift = y_shift
    if strip.weighted:
        feed_from(weights, strip, 2, no_shift(), row, rows, first, columns, width, feeds + 2)


cdef inline bint needs_no_panel(Table table) noexcept nogil:
    """Whether `feed_from` reads every row of this table where it lies, or as one value."""
    if table is None:
        return True
    cdef Patch patch = patch_at(table.blocks, 0, 0)
    return table.chunk_count == 1 and patch.columns == table.columns and (
        patch.kind <= INT32 if table.blocks.repeated else table.by_rows and has_float_rows(&patch))


cdef void sum_across(Table x, Table y, Table weights, Strip* strip) noexcept nogil:
    cdef Py_ssize_t width = round_up(strip.columns, LANES), height = panel_rows(width)
    cdef Py_ssize_t j, rows, done = 0
    cdef Feed feeds[3]
    if height < 24 and not strip.lines and (
            needs_no_panel(x) and needs_no_panel(y) and needs_no_panel(weights)):
        height = 24 if patch_at(x.blocks, 0, 0).row_stride % CROWDED else 8
    while done < strip.rows:
        rows = min(height, strip.rows - done)
        feed_all(x, y, weights, strip, strip.row + done, rows, 0, strip.columns, width, strip.x,
                 strip.y, feeds)
        for j from 0 <= j < width * (strip.lines != NULL) by LANES:
            take_residuals(strip, j, rows, width, load_centre(strip.x, j, LANES),
                           load_centre(strip.y, j, LANES), strip.lines[j // LANES].slope)
        sum_feeds(feeds, rows, strip.columns, strip.sums, strip.paired, strip.weighted, strip.omit)
        done += rows


cdef inline Shift shift_over(Centre* centre) noexcept nogil:
    return Shift(<double*>&centre.scale, <double*>&centre.origin, <double*>&centre.offset)


cdef void sum_along(Table x, Table y, Table weights, Strip* strip, int series) noexcept nogil:
    cdef Sums lanes = no_sums()
    cdef Py_ssize_t i, rows, padded, done = 0
    cdef Centre x_centre = column_centre(strip.x, series), y_centre = column_centre(strip.y, series)
    cdef Feed feeds[3]
    while done < strip.rows:
        rows = min(<Py_ssize_t>SERIES_PANEL, strip.rows - done)
        rows -= rows % LANES if rows > 16 * LANES else 0  # only the last few need padding
        padded = round_up(rows, LANES)
        feed_all(x, y, weights, strip, strip.row + done, rows, series, 0, 1, shift_over(&x_centre),
                 shift_over(&y_centre), feeds)
        if strip.lines:
            take_residuals(strip, 0, padded // LANES, LANES, x_centre, y_centre,
                           splat(lane(strip.lines.slope, series)))
        for i in range(rows, padded):
            strip.panels[0][i] = NAN if strip.omit else 0
            strip.panels[1][i] = strip.panels[2][i] = 0
        sum_feeds(feeds, padded // LANES, LANES, &lanes, strip.paired, strip.weighted, strip.omit)
        done += rows
    cdef Weights pooled = pooled_weights(lanes.weights)
    lanes.x.bits = keep(~equal(lanes.x.bits, zero()), splat(1))
    lanes.y.bits = keep(~equal(lanes.y.bits, zero()), splat(1))
    for i in range(SUMS_FIELDS):
        (<double*>strip.sums)[i * LANES + series] = (
            lane((<vec*>&pooled)[i], 0) if i < 3 else total((<vec*>&lanes)[i]))


cdef void sum_strip(Table x, Table y, Table weights, Strip* strip) noexcept nogil:
    cdef Py_ssize_t j, vectors = round_up(strip.columns, LANES) // LANES
    for j in range(vectors):
        strip.sums[j] = no_sums()
    if strip.along:
        for j in range(strip.columns):
            sum_along(x, y, weights, strip, j)
    else:
        sum_across(x, y, weights, strip)
    for j in range(0 if strip.weighted else vectors):
        strip.sums[j].weights = unit_weights(
            strip.sums[j].weights.count if strip.omit else splat(strip.rows))


cdef void guess_centres(Table x, Table y, Table weights, Strip* strip) noexcept nogil:
    cdef Py_ssize_t j, width = round_up(strip.columns, LANES)
    cdef Py_ssize_t rows = min(strip.rows, 4 + strip.rows // 16, <Py_ssize_t>PILOT_ROWS,
                               panel_rows(width))
    cdef Centre centre = no_centre()
    cdef const double* weight
    cdef const double* partner
    # Short series are about to be read whole, and their first rows start that stream.
    cdef Py_ssize_t row = strip.row + ((strip.rows - rows) // 2 if strip.rows > RUN else 0)
    strip.held = not strip.along and strip.rows <= (
        rows if needs_no_panel(x) else min(panel_rows(width), <Py_ssize_t>RUN))
    cdef Py_ssize_t height = strip.rows if strip.held else rows
    strip.held &= not read_strip(x, strip, no_shift(), row, height, 0, strip.columns, width,
                                 strip.panels[0], NULL)
    if strip.paired:
        strip.held &= not read_strip(y, strip, no_shift(), row, height, 0, strip.columns, width,
                                     strip.panels[1], NULL)
    if strip.weighted:
        read_strip(weights, strip, no_shift(), row, height, 0, strip.columns, width,
                   strip.panels[2], NULL)
    for j from 0 <= j < width by LANES:
        weight = strip.panels[2] + j if strip.weighted else NULL
        partner = strip.panels[1] + j if strip.paired and strip.omit else NULL
        centre.origin = pilot_origin(strip.panels[0] + j, partner, weight, rows, width)
        store_centre(strip.x, j, centre, LANES)
        if strip.paired:
            centre.origin = pilot_origin(strip.panels[1] + j, strip.panels[0] + j if partner
                                         else NULL, weight, rows, width)
        store_centre(strip.y, j, centre, LANES)
    strip.x_read, strip.y_read = strip.x, strip.y


cdef inline bint any_of_first(mask lanes, Py_ssize_t count) noexcept nogil:
    cdef vec ones = keep(lanes, splat(1))
    return any_lane(positive(load_first(<const double*>&ones, lanes_left(count))))


cdef bint settle(Strip* strip) noexcept nogil:
    """Turn sums into summaries. Return False, with better centres, if they lost digits."""
    cdef bint settled = True
    cdef const Sums* sums
    cdef Centre x, y
    cdef mask again
    cdef Py_ssize_t j
    for j from 0 <= j < strip.columns by LANES:
        sums, x, y = &strip.sums[j // LANES], load_centre(strip.x, j, LANES), load_centre(
            strip.y, j, LANES)
        summarise(sums, x, y, strip.paired, &strip.summaries[j // LANES])
        again = recentre(&x, sums.x, sums.weights.total, 0.95)
        if strip.paired:
            again |= recentre(&y, sums.y, sums.weights.total, 0.95)
        if any_of_first(again, strip.columns - j):
            settled = False
            store_centre(strip.x, j, x, LANES)
            store_centre(strip.y, j, y, LANES)
    return settled


cdef void summarise_strip(Table x, Table y, Table weights, Strip* strip) noexcept nogil:
    cdef int _
    guess_centres(x, y, weights, strip)
    for _ in range(MAX_PASSES):
        sum_strip(x, y, weights, strip)
        if settle(strip):
            break


cdef bint needs_refit(const Summary* lines, Py_ssize_t columns) noexcept nogil:
    """Whether any fit is so good that its residual sum cancelled."""
    cdef Py_ssize_t j
    for j from 0 <= j < columns by LANES:
        if any_of_first(residual_cancelled(&lines[j // LANES], REFIT_BELOW), columns - j):
            return True
    return False


cdef void summarise_residuals(Table x, Table y, Table weights, Strip* strip, const Summary* lines,
                              Summary* out) noexcept nogil:
    """Summarise x with the residuals from those lines, which are measured without rounding."""
    cdef Py_ssize_t j, vectors = round_up(strip.columns, LANES) // LANES
    for j in range(vectors):
        store_centre(strip.x, j * LANES, lines[j].x, LANES)
        store_centre(strip.y, j * LANES, lines[j].y, LANES)
    strip.x_read = Shift(strip.x.scale, &ZEROS[0], &ZEROS[0])
    strip.y_read = Shift(strip.y.scale, &ZEROS[0], &ZEROS[0])
    strip.lines, strip.held = lines, False
    sum_strip(x, y, weights, strip)
    strip.lines = NULL
    for j in range(vectors):
        summarise(&strip.sums[j], no_centre(), no_centre(), True, &out[j])


cdef inline void refit(Summary* line, const Summary* residuals) noexcept nogil:
    cdef mask cancelled = residual_cancelled(line, REFIT_BELOW)
    line.residual = choose(cancelled, residuals.residual, line.residual)
    line.slope += keep(cancelled, residuals.slope)


cdef Strip new_strip(Arena arena, Py_ssize_t columns, bint paired, bint weighted,
                     bint omit) except *:
    cdef Py_ssize_t i, width = round_up(columns, LANES)
    cdef Py_ssize_t per_series = 6 + (sizeof(Sums) + 2 * sizeof(Summary)) // sizeof(vec)
    cdef Py_ssize_t panel = max(8 * width, <Py_ssize_t>SERIES_PANEL) + 8
    cdef double* memory = arena.take(per_series * width + 5 * panel)
    cdef Strip strip
    strip.paired, strip.weighted, strip.omit, strip.lines = paired, weighted, omit, NULL
    strip.x = Shift(memory, memory + width, memory + 2 * width)
    strip.y = shift_from(strip.x, 3 * width)
    strip.sums = <Sums*>(memory + 6 * width)
    strip.summaries = <Summary*>(strip.sums + width // LANES)
    for i in range(5):
        strip.panels[i] = memory + per_series * width + i * panel
    return strip
