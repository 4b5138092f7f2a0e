# Residuals and their gradient in double-double, for iterative refinement.

cdef struct Twofold:
    vec high, low


cdef inline void add_product(Twofold* total, Twofold a, Twofold b) noexcept nogil:
    """total += a * b, as if in twice the precision (Ogita, Rump and Oishi's Dot2)."""
    cdef vec product = a.high * b.high
    total.low += sum_error(total.high, product) + muladd(
        a.low, b.high, muladd(a.high, b.low, product_error(a.high, b.high)))
    total.high += product


cdef inline Twofold normalised(Twofold x) noexcept nogil:
    return Twofold(x.high + x.low, sum_error(x.high, x.low))


cdef inline Twofold exactly(vec x) noexcept nogil:
    return Twofold(x, zero())


cdef void read_exactly(Table table, Py_ssize_t row, Py_ssize_t rows, Shift shift, Shift scale_only,
                       double* stage, double* out, Py_ssize_t height) noexcept nogil:
    """Read every column less its origin without rounding: `height` high parts, then as many
    low parts, for each in turn. The offset is not applied."""
    cdef Py_ssize_t i, j, q = table.columns, width = round_up(q, LANES), step = 2 * height + LANES
    cdef bint rounded = False
    cdef vec square[LANES]
    cdef Centre centre
    cdef Twofold x
    cdef double* high
    cdef int k
    if table.by_rows:
        rounded = read_rounded(table, row, rows, 0, q, scale_only, stage, width)
        for j from 0 <= j < q by LANES:
            for i from 0 <= i < rows by LANES:
                for k in range(LANES):
                    square[k] = load(stage + (i + k) * width + j)
                transpose(square)
                for k in range(LANES):
                    store(out + (j + k) * step + i, square[k])
    for j in range(q):
        high, centre = out + j * step, column_centre(scale_only, j)
        if not table.by_rows:
            rounded = read_rounded_column(table, row, rows, j, &centre, high)
        for i from 0 <= i < rows by LANES:
            store(high + height + i, sum_error(load(high + i), splat(-shift.origin[j])))
            store(high + i, load(high + i) - shift.origin[j])
        if rounded:
            add_rounding(table, row, rows, j, shift.scale[j], high + height, 1)
            for i from 0 <= i < rows by LANES:
                x = normalised(Twofold(load(high + i), load(high + height + i)))
                store(high + i, x.high)
                store(high + height + i, x.low)


@cython.final
cdef class ResidualJob(Job):
    cdef Table table, weights
    cdef bint omit
    cdef Shift shift
    cdef const double* coef
    cdef Py_ssize_t p, target, row, height, room
    cdef double* memory  # `room` values for each thread
    cdef Lookahead* aheads  # one for each thread
    cdef Twofold* parts  # p + 2 sums for each slot
    cdef Twofold* sums
    cdef double* each

    cdef void work(self, Task task) noexcept nogil:
        cdef Py_ssize_t i, j, rows, p = self.p, height = self.height, step = 2 * height + LANES
        cdef Py_ssize_t row = self.row + task.start, stop = self.row + task.stop
        cdef Py_ssize_t width = round_up(self.table.columns, LANES)
        cdef double* panel = self.memory + task.thread * self.room
        cdef double* residuals = panel + self.target * step
        cdef double* weight = panel + width * step
        cdef double* stage = weight + step
        cdef double* nothing = stage + width * height
        cdef Twofold* sums = self.parts + task.slot * (p + 2)
        cdef Twofold r, x, weighted, running
        cdef Lookahead ahead = self.aheads[task.thread]
        cdef const char** lines
        cdef vec w
        memset(sums, 0, (p + 2) * sizeof(Twofold))
        while row < stop:
            rows = min(height, stop - row)
            look_ahead(&ahead, self.table, row + rows, min(height, stop - row - rows))
            read_exactly(self.table, row, rows, self.shift,
                         Shift(self.shift.scale, nothing, nothing), stage, panel, height)
            weigh_turned_rows(self.weights, row, rows, self.omit, panel, step, self.table.columns,
                              weight)
            for i from 0 <= i < rows by LANES:
                r = Twofold(load(residuals + i), load(residuals + height + i))
                add_product(&r, exactly(splat(-self.coef[p])), exactly(splat(1)))
                lines = take_lines(&ahead, p)
                for j in range(p):
                    prefetch(lines[j])
                    x = Twofold(load(panel + j * step + i), load(panel + j * step + height + i))
                    add_product(&r, x, exactly(splat(-self.coef[j])))
                w = load(weight + i)
                r = normalised(present(r, w))
                if self.each:
                    store_first(self.each + row - self.row + i, r.high, lanes_left(rows - i))
                weighted = exactly(zero())
                add_product(&weighted, r, exactly(w))
                add_product(&sums[p], weighted, exactly(splat(1)))
                add_product(&sums[p + 1], weighted, r)
                store(residuals + i, weighted.high)
                store(residuals + height + i, weighted.low)
            for j in range(p):
                running = sums[j]
                for i from 0 <= i < rows by LANES:
                    x = Twofold(load(panel + j * step + i), load(panel + j * step + height + i))
                    add_product(&running, present(x, load(weight + i)),
                                Twofold(load(residuals + i), load(residuals + height + i)))
                sums[j] = normalised(running)
            row += rows

    cdef int gather(self, int slot, bint is_first) except -1:
        cdef Py_ssize_t j
        for j in range(self.p + 2):
            add_product(&self.sums[j], self.parts[slot * (self.p + 2) + j], exactly(splat(1)))
            self.sums[j] = normalised(self.sums[j])


def residual_sums(Table table not None, Table weights, bint omit, shift, coefficients,
                  Py_ssize_t target, Py_ssize_t row, Py_ssize_t stop, each=None):
    """With x the first p columns and y column `target`, each less its origin, and with
    r = y - x @ coefficients[:p] - coefficients[p]: the sums of w r x, w r and w r², each rounded
    once. `each`, if given, gets every r."""
    cdef Py_ssize_t i, j, p = len(coefficients) - 1, width = round_up(table.columns, LANES)
    cdef ResidualJob job = ResidualJob.__new__(ResidualJob)
    job.table, job.weights, job.omit = table, weights, omit
    job.p, job.target, job.row = p, target, row
    job.shift, job.coef = shift_in(shift, table.columns), doubles(coefficients, p + 1)
    job.each = NULL if each is None else doubles(each, stop - row)
    cdef double cost = 8 * (table.columns + 2)
    job.cut(stop - row, cost, task_length(stop - row, cost, 32), 4)
    job.height = min(round_up(stop - row, LANES), 32 if table.by_rows else 128)
    job.room = (width + 1) * (3 * job.height + LANES + 8)
    cdef Arena arena = Arena()
    job.memory = arena.zeros(job.threads * job.room + 2 * LANES * (p + 2) * (job.slots + 1))
    job.sums = <Twofold*>(job.memory + job.threads * job.room)
    job.parts = job.sums + p + 2
    job.aheads = <Lookahead*>arena.array(job.threads, sizeof(Lookahead))
    for i in range(job.threads):
        job.aheads[i] = new_lookahead(arena, job.height * width * (job.size * p > 2**16), p)
    job.run()
    result = empty(p + 2)
    cdef double* out = doubles(result, p + 2)
    cdef Twofold running
    for j in range(p + 2):
        running = exactly(zero())
        for i in range(LANES):
            add_product(&running, Twofold(splat(lane(job.sums[j].high, i)),
                                          splat(lane(job.sums[j].low, i))), exactly(splat(1)))
        out[j] = lane(running.high + running.low, 0)
    return result


cdef inline Twofold present(Twofold x, vec weight) noexcept nogil:
    return Twofold(keep(positive(weight), x.high), keep(positive(weight), x.low))
