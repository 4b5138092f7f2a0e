# A different run of rows in each lane: how windows and small groups are read.

cdef enum:
    MAX_RUN = 320  # rows
    BUFFER = (LANES + 1) * MAX_RUN + 8  # a short run is read past its end, and then masked
    RUN_PANEL = LANES * (MAX_RUN + 1)


cdef struct Buffer:
    # Each input in turn: the columns, the weights, the rates of fading, and the columns' rounding
    # errors if `rounded`. `values` has them as stored, and `panels` with a run in each lane.
    double* values
    double* panels
    Py_ssize_t first, stop  # the rows in `values`, if they are consecutive
    bint rounded


cdef struct Runs:
    Py_ssize_t first[LANES]
    Py_ssize_t length[LANES]
    Py_ssize_t longest
    vec lengths


cdef struct Fading:
    # What a summary's rows multiply earlier weights by. The part after its last usable row is
    # kept apart from its own weights, or they would fade to nothing in a long gap.
    vec applied, pending


@cython.final
cdef class Walker:
    """The inputs, the answer and the working memory of one task.

    `fades` is what each row multiplies the earlier rows' weights by: a column, or one number.
    With `model`, which is (intercept, alpha, max_inflation, scale, rounding), x is [X y].
    """
    cdef Table x, y, weights, fades
    cdef Answer answer
    cdef Arena arena
    cdef object model
    cdef bint omit, paired, weighted, fading, modelling
    cdef ModelSpec spec
    cdef Py_ssize_t column, inputs
    cdef readonly Py_ssize_t size  # vectors in a summary, which ends in a Fading if weights fade
    cdef Buffer heads, tails
    cdef vec* spare  # three summaries, and the answer's fields

    def __cinit__(self, Table x not None, Table y, Table weights, fades, bint omit,
                  Answer answer not None, tuple model=None):
        self.x, self.y, self.weights = x, y, weights
        self.omit, self.weighted, self.fading = omit, weights is not None, fades is not None
        self.paired, self.modelling = y is not None, model is not None
        self.answer, self.arena, self.model = answer, Arena(), model
        self.inputs = x.columns if model else 1 + self.paired
        self.size = 2 * self.fading + (model_size(x.columns) if model else SUMMARY_FIELDS)
        self.spare = <vec*>self.arena.take(LANES * (3 * self.size + answer.fields))
        cdef Py_ssize_t slots = 2 * self.inputs + 2
        self.heads.values = self.arena.take(2 * slots * (BUFFER + RUN_PANEL))
        self.tails.values = self.heads.values + slots * BUFFER
        self.heads.panels = self.tails.values + slots * BUFFER
        self.tails.panels = self.heads.panels + slots * RUN_PANEL
        cdef double* rates = self.heads.panels + (self.inputs + 1) * RUN_PANEL
        if isinstance(fades, float):
            fill_with(fades, rates, min(RUN_PANEL, LANES * (x.rows + BLOCK)))
        else:
            self.fades = fades
        if model:
            self.spec = ModelSpec(
                x.columns, model[0], model[1], model[2], doubles(model[3], x.columns),
                doubles(model[4], x.columns), <vec*>self.arena.take(LANES * model_work(x.columns)))


cdef inline Fading* fading_of(Walker walker, const vec* summary) noexcept nogil:
    return <Fading*>(summary + walker.size - 2)


cdef inline Fading fading_by(vec applied, vec pending) noexcept nogil:
    return Fading(keep(still_counts(applied), applied), keep(still_counts(pending), pending))


cdef inline void select_column(Walker walker, Py_ssize_t column) noexcept nogil:
    walker.column = column
    walker.heads.stop = walker.tails.stop = 0


cdef inline void fill_column(Walker walker, Table table, Py_ssize_t column, double scale,
                             Buffer* buffer, Py_ssize_t at, Py_ssize_t row,
                             Py_ssize_t rows) noexcept nogil:
    cdef Centre centre = Centre(splat(scale), zero(), zero())
    cdef double* errors = buffer.values + (walker.inputs + 2) * BUFFER
    if read_rounded_column(table, row, rows, column, &centre, buffer.values + at):
        if not buffer.rounded:
            memset(errors, 0, walker.inputs * BUFFER * sizeof(double))
            buffer.rounded = True
        add_rounding(table, row, rows, column, scale, errors + at, 1)


cdef void fill(Walker walker, Buffer* buffer, Py_ssize_t at, Py_ssize_t row,
               Py_ssize_t rows) noexcept nogil:
    """Read rows of every input into the buffer's values."""
    cdef double* values = buffer.values + at
    cdef Py_ssize_t j
    for j in range(walker.inputs if walker.modelling else 1):
        fill_column(walker, walker.x, walker.column + j,
                    walker.spec.scale[j] if walker.modelling else 1, buffer, at + j * BUFFER, row,
                    rows)
    if walker.paired:
        fill_column(walker, walker.y, walker.column, 1, buffer, at + BUFFER, row, rows)
    if walker.weighted:
        read_column(walker.weights, row, rows, walker.column, no_centre(),
                    values + walker.inputs * BUFFER)
    if walker.fades is not None:
        read_column(walker.fades, row, rows, 0, no_centre(), values + (walker.inputs + 1) * BUFFER)


cdef void fetch(Walker walker, Buffer* buffer, Runs* runs) noexcept nogil:
    """Bring runs of at most MAX_RUN rows into the buffer's panels."""
    cdef Py_ssize_t slot, first = walker.x.rows, stop = 0
    cdef Py_ssize_t at[LANES]
    cdef const double* lanes[LANES]
    cdef int k
    runs.longest = 0
    for k in range(LANES):
        runs.longest = max(runs.longest, runs.length[k])
        (<double*>&runs.lengths)[k] = runs.length[k]
        if runs.length[k]:
            first, stop = min(first, runs.first[k]), max(stop, runs.first[k] + runs.length[k])
    if stop - first > LANES * MAX_RUN:
        buffer.stop, buffer.rounded = 0, False
        for k in range(LANES):
            at[k] = k * MAX_RUN
            if runs.length[k]:
                fill(walker, buffer, at[k], runs.first[k], runs.length[k])
    elif stop:
        # Runs that lie close are read in one piece, with enough to spare for the next few.
        if first < buffer.first or stop > buffer.stop:
            buffer.first, buffer.rounded = first, False
            buffer.stop = min(max(stop, first + MAX_RUN), walker.x.rows)
            fill(walker, buffer, 0, first, buffer.stop - first)
        for k in range(LANES):
            at[k] = runs.first[k] - buffer.first if runs.length[k] else 0
    for slot in range(2 * walker.inputs + 2 if stop else 0):
        if (slot < walker.inputs or (walker.weighted if slot == walker.inputs else
                                     walker.fades is not None if slot == walker.inputs + 1 else
                                     buffer.rounded)):
            for k in range(LANES):
                lanes[k] = buffer.values + slot * BUFFER + at[k]
            copy_steps(&lanes[0], 1, 0, round_up(runs.longest, LANES),
                       buffer.panels + slot * RUN_PANEL)


cdef inline void copy_singly(const real** lanes, Py_ssize_t stride, Py_ssize_t first,
                             Py_ssize_t stop, double* panel) noexcept nogil:
    cdef real values[LANES]
    cdef Py_ssize_t i, k
    for i in range(first, stop):
        for k in range(LANES):
            values[k] = lanes[k][i * stride]
        store(panel + i * LANES, load_reals(&values[0]))


cdef inline void blend_groups(const real** starts, const mask* from_group, Py_ssize_t groups,
                              Py_ssize_t stride, Py_ssize_t first, Py_ssize_t stop,
                              double* panel) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef vec row
    for i in range(first, stop):
        row = load_reals(starts[0] + i * stride)
        for k in range(1, groups):
            row = choose(from_group[k], load_reals(starts[k] + i * stride), row)
        prefetch(starts[groups - 1] + (i + stop) * stride)
        store(panel + i * LANES, row)


cdef void copy_steps(const real** lanes, Py_ssize_t stride, Py_ssize_t first, Py_ssize_t stop,
                     double* panel) noexcept nogil:
    """Copy whole vectors where they lie along a lane, or across groups of neighbouring lanes."""
    cdef Py_ssize_t i, k, step, groups = 0
    cdef const real* starts[LANES]
    cdef mask from_group[LANES]
    cdef vec square[LANES]
    if stride == 1 and stop - first >= LANES:
        memcpy(starts, lanes, sizeof(starts))
        for i from first <= i < stop by LANES:
            step = min(i, stop - LANES)
            for k in range(LANES):
                square[k] = load_reals(starts[k] + step)
            transpose(square)
            for k in range(LANES):
                store(panel + (step + k) * LANES, square[k])
        return
    for k in range(LANES):
        if k == 0 or lanes[k] != lanes[k - 1] + 1:
            starts[groups], from_group[groups] = lanes[k] - k, lanes_in(255 << k)
            groups += 1
    if groups <= LANES // 2 + 1 and stride > 1 and stop - first > LANES:
        step = LANES // 2  # a vector spills into so many of the rows around
        copy_singly(lanes, stride, first, first + step, panel)
        if groups == 1:
            blend_groups(&starts[0], from_group, 1, stride, first + step, stop - step, panel)
        elif groups == 2:
            blend_groups(&starts[0], from_group, 2, stride, first + step, stop - step, panel)
        else:
            blend_groups(&starts[0], from_group, groups, stride, first + step, stop - step, panel)
        first = stop - step
    copy_singly(lanes, stride, first, stop, panel)


cdef inline void write_square(const vec* results, double* out,
                              const Py_ssize_t* rows) noexcept nogil:
    """Alone, this stays in registers: stores are what writing has too many of."""
    cdef vec square[LANES]
    cdef int k
    for k in range(LANES):
        square[k] = results[k]
    transpose(square)
    for k in range(LANES):
        store(out + rows[k], square[k])


cdef void write_runs(const Runs* runs, const Py_ssize_t* wanted, const vec* results,
                     double* out) noexcept nogil:
    """Put each lane of a panel of results at its run's rows, from the first that is wanted."""
    cdef vec square[LANES]
    cdef Py_ssize_t i, j, row, first = 0, stop = runs.longest  # of the rows that all lanes have
    cdef int k
    for k in range(LANES):
        first, stop = max(first, wanted[k] - runs.first[k]), min(stop, runs.length[k])
    for i from 0 <= i < runs.longest by LANES:
        if first <= i <= stop - LANES:
            write_square(results + i, out + i, runs.first)
            continue
        for k in range(LANES):
            square[k] = results[i + k]
        transpose(square)
        for k in range(LANES):
            row = runs.first[k] + i
            if row >= wanted[k] and runs.length[k] - i >= LANES:
                store(out + row, square[k])
            else:
                for j in range(max(wanted[k] - row, 0), lanes_left(runs.length[k] - i)):
                    out[row + j] = lane(results[i + j], k)


cdef inline vec input_at(const double* panels, Py_ssize_t slot, Py_ssize_t i) noexcept nogil:
    return load(panels + slot * RUN_PANEL + i * LANES)


cdef inline vec gathered(const double* values, const Py_ssize_t* at) noexcept nogil:
    cdef vec v
    cdef int k
    for k in range(LANES):
        (<double*>&v)[k] = values[at[k]]
    return v
