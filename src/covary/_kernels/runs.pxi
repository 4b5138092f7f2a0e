# Summaries built a row at a time, with a different run of rows in each lane.
#
# Windows and small groups are both made this way. Only the merge rule is used, so nothing is
# ever subtracted, and a value affects just the summaries that contain it.

cdef enum:
    MAX_RUN = 320  # rows
    BUFFER = (LANES + 1) * MAX_RUN + 8  # a short run is read past its end, and then masked


cdef enum Form:
    SERIES, PAIR
    CAREFUL  # a series or pair with values that need a scale, or integers past 2**53
    MODEL


cdef struct Buffer:
    # Rows of each input, BUFFER values apart: the columns, the weights, and the rates of fading.
    # The columns' rounding errors follow.
    double* values
    Py_ssize_t first, stop  # the rows held, if they are consecutive
    bint careful


cdef struct Runs:
    Py_ssize_t first[LANES]
    Py_ssize_t length[LANES]
    Py_ssize_t at[LANES]  # where each starts in the buffer
    Py_ssize_t longest
    vec lengths


@cython.final
cdef class Walker:
    """The inputs, the answer and the working memory of one task.

    With `model`, which is (intercept, alpha, max_inflation, scale, rounding), x is [X y].
    """
    cdef Table x, y, weights, fades
    cdef Answer answer
    cdef Arena arena
    cdef object model
    cdef bint omit, weighted, fading
    cdef Form form
    cdef ModelSpec spec
    cdef Py_ssize_t column, inputs
    cdef readonly Py_ssize_t size  # vectors in a summary, of which the last is its fading
    cdef Buffer buffers[2]
    cdef vec* spare  # three summaries, and the answer's fields

    def __cinit__(self, Table x not None, Table y, Table weights, Table fades, bint omit,
                  Answer answer not None, tuple model=None):
        self.x, self.y, self.weights, self.fades = x, y, weights, fades
        self.omit, self.weighted, self.fading = omit, weights is not None, fades is not None
        self.answer, self.arena, self.model = answer, Arena(), model
        self.form = MODEL if model else SERIES if y is None else PAIR
        self.inputs = x.columns if model else 1 if y is None else 2
        self.size = 1 + (model_size(x.columns) if model else SUMMARY_FIELDS)
        self.spare = <vec*>self.arena.take(LANES * (3 * self.size + answer.fields))
        for i in range(2):
            self.buffers[i].values = self.arena.take((2 * self.inputs + 2) * BUFFER)
        if model:
            self.spec = ModelSpec(
                x.columns, model[0], model[1], model[2], doubles(model[3], x.columns),
                doubles(model[4], x.columns), <vec*>self.arena.take(LANES * model_work(x.columns)))


cdef inline void select_column(Walker walker, Py_ssize_t column) noexcept nogil:
    walker.column = column
    walker.buffers[0].stop = walker.buffers[1].stop = 0


cdef bint fill_input(Walker walker, Table table, Py_ssize_t column, Py_ssize_t slot,
                     double* values, Py_ssize_t row, Py_ssize_t rows) noexcept nogil:
    """Read one input and its rounding errors. Return whether it needs the careful form."""
    cdef Centre centre = no_centre()
    cdef double* errors = values + (walker.inputs + 2 + slot) * BUFFER
    cdef mask extreme = positive(zero())
    cdef Py_ssize_t i
    values += slot * BUFFER
    if walker.form == MODEL:
        centre.scale = splat(walker.spec.scale[slot])
    store(values + rows // LANES * LANES, zero())
    cdef bint rounded = read_rounded_column(table, row, rows, column, &centre, values)
    memset(errors, 0, rows * sizeof(double))
    if rounded:
        add_rounding(table, row, rows, column, lane(centre.scale, 0), errors, 1)
    for i from 0 <= i < rows by LANES:
        extreme |= needs_scale(magnitude(load(values + i)))
    return rounded or any_lane(extreme)


cdef void fill(Walker walker, Buffer* buffer, Py_ssize_t at, Py_ssize_t row,
               Py_ssize_t rows) noexcept nogil:
    cdef double* values = buffer.values + at
    cdef Py_ssize_t j
    for j in range(walker.inputs if walker.form == MODEL else 1):
        buffer.careful |= fill_input(walker, walker.x, walker.column + j, j, values, row, rows)
    if walker.form == PAIR:
        buffer.careful |= fill_input(walker, walker.y, walker.column, 1, values, row, rows)
    if walker.weighted:
        read_column(walker.weights, row, rows, walker.column, no_centre(),
                    values + walker.inputs * BUFFER)
    if walker.fading:
        read_column(walker.fades, row, rows, 0, no_centre(), values + (walker.inputs + 1) * BUFFER)


cdef void fetch(Walker walker, Buffer* buffer, Runs* runs) noexcept nogil:
    """Bring runs of at most MAX_RUN rows into the buffer: in one piece, if they lie close."""
    cdef Py_ssize_t first = walker.x.rows, stop = 0
    cdef int k
    runs.longest = 0
    for k in range(LANES):
        runs.longest = max(runs.longest, runs.length[k])
        (<double*>&runs.lengths)[k] = runs.length[k]
        if runs.length[k]:
            first, stop = min(first, runs.first[k]), max(stop, runs.first[k] + runs.length[k])
    if stop - first > LANES * MAX_RUN:
        buffer.stop, buffer.careful = 0, False
        for k in range(LANES):
            runs.at[k] = k * MAX_RUN
            if runs.length[k]:
                fill(walker, buffer, runs.at[k], runs.first[k], runs.length[k])
        return
    if stop and (first < buffer.first or stop > buffer.stop):
        buffer.first, buffer.stop = first, min(max(stop, first + 2 * RUN), walker.x.rows,
                                               first + LANES * MAX_RUN)
        buffer.careful = False
        fill(walker, buffer, 0, first, buffer.stop - first)
    for k in range(LANES):
        runs.at[k] = runs.first[k] - buffer.first if runs.length[k] else 0


cdef inline vec gathered(const double* values, const Py_ssize_t* at) noexcept nogil:
    cdef vec v
    cdef int k
    for k in range(LANES):
        (<double*>&v)[k] = values[at[k]]
    return v


cdef inline void load_row(Walker walker, Form form, const Buffer* buffer, const Runs* runs,
                          Py_ssize_t i, vec* out) noexcept nogil:
    """The summary of row i of each run alone: an empty one where there is no such row."""
    cdef Py_ssize_t j, inputs = walker.inputs if form >= CAREFUL else 1 + (form == PAIR)
    cdef const double* values = buffer.values + i
    cdef const double* errors = values + (inputs + 2) * BUFFER
    cdef mask inside = less(splat(i), runs.lengths), present = inside
    cdef vec weight = splat(1), x, y = zero()
    cdef Summary* summary = <Summary*>out
    if walker.weighted:
        weight = gathered(values + inputs * BUFFER, runs.at)
        present &= positive(weight)
    if walker.fading:
        out[walker.size - 1] = choose(
            inside, gathered(values + (inputs + 1) * BUFFER, runs.at), splat(1))
    if form == MODEL:
        for j in range(inputs):
            out[2 + j] = gathered(values + j * BUFFER, runs.at)
            if walker.omit:
                present &= is_number(out[2 + j])
        for j in range(inputs):
            out[2 + j] = keep(present, out[2 + j])
            out[2 + inputs + j] = keep(present, gathered(errors + j * BUFFER, runs.at)
                                       ) if buffer.careful else zero()
    else:
        x = gathered(values, runs.at)
        if inputs == 2:
            y = gathered(values + BUFFER, runs.at)
        if walker.omit:
            present &= is_number(x) & is_number(y)
        x, y = keep(present, x), keep(present, y)
        summary.x, summary.xx, summary.divisor = Centre(splat(1), x, zero()), x - x, zero()
        if form != SERIES:
            summary.y, summary.slope, summary.residual = Centre(splat(1), y, zero()), zero(), y - y
        if form == CAREFUL:
            summary.x = scaled_value(x, keep(present, gathered(errors, runs.at)))
            if inputs == 2:
                summary.y = scaled_value(y, keep(present, gathered(errors + BUFFER, runs.at)))
    out[0], out[1] = keep(present, splat(1)), keep(present, weight)


cdef inline Centre scaled_value(vec value, vec error) noexcept nogil:
    cdef vec scale = scale_for(magnitude(value))
    return Centre(scale, value * scale, error * scale)


cdef void clear(Walker walker, vec* summary) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(walker.size - 1):
        summary[i] = zero()
    summary[walker.size - 1] = splat(1)
    if walker.form != MODEL:
        (<Summary*>summary).x.scale = (<Summary*>summary).y.scale = splat(1)


cdef inline void combine(Walker walker, Form form, const vec* a, const vec* b, vec* out,
                         bint b_is_row) noexcept nogil:
    if form == MODEL:
        merge_models(&walker.spec, a, b, out, b_is_row)
    elif form == CAREFUL:
        merge_any(<const Summary*>a, <const Summary*>b, <Summary*>out)
    else:
        merge(<const Summary*>a, <const Summary*>b, <Summary*>out, form == PAIR)


cdef inline void append(Walker walker, Form form, vec* earlier, const vec* later,
                        bint later_is_row) noexcept nogil:
    """Merge later rows into `earlier`, which fades by as much as they span."""
    cdef Py_ssize_t last = walker.size - 1
    if walker.fading:
        if form == MODEL:
            fade_model(&walker.spec, earlier, later[last])
        else:
            fade(<Summary*>earlier, later[last], form != SERIES, form == CAREFUL)
        earlier[last] = keep(still_counts(earlier[last] * later[last]), earlier[last] * later[last])
    combine(walker, form, earlier, later, earlier, later_is_row)


cdef inline void append_row(Walker walker, Form form, vec* summary, const Buffer* buffer,
                            const Runs* runs, Py_ssize_t i) noexcept nogil:
    load_row(walker, form, buffer, runs, i, walker.spare)
    append(walker, form, summary, walker.spare, True)


cdef inline Form form_for(Walker walker, bint careful, const vec* summary) noexcept nogil:
    """The form that some rows need, in order to join a summary."""
    if walker.form == MODEL:
        return MODEL
    cdef const Summary* s = <const Summary*>summary
    careful |= any_lane(~(equal(s.x.scale, splat(1)) & equal(s.y.scale, splat(1))))
    return CAREFUL if careful else walker.form


cdef void append_runs(Walker walker, Runs* runs, vec* summary) noexcept nogil:
    cdef Buffer* buffer = &walker.buffers[0]
    fetch(walker, buffer, runs)
    cdef Form form = form_for(walker, buffer.careful, summary)
    cdef Py_ssize_t i
    for i in range(runs.longest):
        if form == SERIES:
            append_row(walker, SERIES, summary, buffer, runs, i)
        elif form == PAIR:
            append_row(walker, PAIR, summary, buffer, runs, i)
        else:
            append_row(walker, form, summary, buffer, runs, i)


cdef inline const vec* answer_for(Walker walker, Form form, const vec* state) noexcept nogil:
    cdef vec* fields = walker.spare + 3 * walker.size
    cdef Summary summary
    if form == MODEL:
        evaluate_model(&walker.spec, state, walker.answer.min_count, fields)
        return fields
    summary = (<const Summary*>state)[0]
    if form != CAREFUL:
        summary.x.scale = summary.y.scale = splat(1)  # known, so the divisions fold away
    evaluate(&summary, walker.answer.statistic, walker.answer.ddof, walker.answer.min_count, fields)
    return fields


def summarise_ranges(Walker walker not None, const Py_ssize_t[::1] bounds,
                     const Py_ssize_t[::1] positions):
    """Answer for the rows between each two bounds of the first column, at its position."""
    cdef Py_ssize_t f, group, done, groups = positions.shape[0]
    cdef vec* summary = walker.spare + walker.size
    cdef const vec* fields
    cdef Runs runs
    cdef int k, count
    with nogil:
        select_column(walker, 0)
        for group from 0 <= group < groups by LANES:
            count, done = lanes_left(groups - group), 0
            clear(walker, summary)
            while done == 0 or runs.longest == MAX_RUN:
                for k in range(LANES):
                    runs.first[k] = bounds[group + min(k, count)] + done
                    runs.length[k] = max(0, min(bounds[group + min(k + 1, count)] - runs.first[k],
                                                <Py_ssize_t>MAX_RUN))
                append_runs(walker, &runs, summary)
                done += MAX_RUN
            fields = answer_for(walker, MODEL if walker.form == MODEL else CAREFUL, summary)
            for f in range(walker.answer.fields):
                for k in range(count):
                    walker.answer.data[f * walker.answer.size + positions[group + k]] = lane(
                        fields[f], k)
