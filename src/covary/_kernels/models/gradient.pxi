# The squared error of a linear fit, and its gradient.

cdef enum:
    NARROW = 4  # columns of [X y], up to which residuals need never leave the registers


cdef inline void sum_few_errors(const real** runs, int columns, Py_ssize_t rows,
                                const double* origin, const double* coef, double constant,
                                double* gradient, double* errors) noexcept nogil:
    cdef vec x[NARROW]
    cdef vec sums[NARROW]
    cdef vec r, y_term, first = zero(), second = zero(), squares = zero()
    cdef Py_ssize_t i
    cdef int j, p = columns - 1
    cdef mask present
    for j in range(columns):
        sums[j] = zero()
    for i from 0 <= i < rows by LANES:
        for j in range(columns):
            prefetch(<const char*>(runs[j] + i) + READ_AHEAD // 2)
            x[j] = (load_reals(runs[j] + i) if rows - i >= LANES else
                    load_first_reals(runs[j] + i, rows - i)) - origin[j]
        r = y_term = x[p] * coef[p]
        for j in range(p):
            r = muladd(x[j], splat(coef[j]), r)
        r += constant
        if rows - i < LANES:
            present = less(lane_numbers(), splat(rows - i))
            r, y_term = keep(present, r), keep(present, y_term)
        for j in range(p):
            sums[j] = muladd(x[j], r, sums[j])
        first, second, squares = first + r, muladd(r, r, second), muladd(y_term, y_term, squares)
    for j in range(p):
        gradient[j] += total(sums[j])
    errors[0] += total(second)
    errors[1] += total(first)
    errors[2] += total(squares)


cdef void sum_run_errors(const real** runs, Py_ssize_t columns, Py_ssize_t rows,
                         const double* origin, const double* coef, double constant,
                         double* gradient, double* errors) noexcept nogil:
    if columns == 2:
        sum_few_errors(runs, 2, rows, origin, coef, constant, gradient, errors)
    elif columns == 3:
        sum_few_errors(runs, 3, rows, origin, coef, constant, gradient, errors)
    else:
        sum_few_errors(runs, NARROW, rows, origin, coef, constant, gradient, errors)


cdef Py_ssize_t sum_narrow_errors(Table table, const double* origin, const double* coef,
                                  double constant, Py_ssize_t row, Py_ssize_t stop,
                                  double* gradient, double* errors) noexcept nogil:
    """`sum_errors` of a few columns, in one loop. Return the row that it reached, which is short
    of `stop` if there are integers that float64 cannot hold."""
    cdef double spare[NARROW * MATVEC_ROWS + LANES]
    cdef const double* runs[NARROW]
    cdef Py_ssize_t rows, q = table.columns
    cdef bint rounded = False
    while row < stop:
        rows = min(stop - row, <Py_ssize_t>MATVEC_ROWS)
        if column_runs(table, row, rows, 0, q, spare, runs, &rounded) == FLOAT32:
            sum_run_errors(<const float**>runs, q, rows, origin, coef, constant, gradient, errors)
        elif rounded:
            break
        else:
            sum_run_errors(runs, q, rows, origin, coef, constant, gradient, errors)
        row += rows
    return row


cdef void sum_errors(Table table, Table weights, const double* origin, const double* coef,
                     double constant, bint with_gradient, Py_ssize_t row, Py_ssize_t stop,
                     double* gradient, double* errors, double* residuals) noexcept nogil:
    """With r = ([x y] - origin) @ coef + constant, add Σ w r x to `gradient`, and to `errors`
    Σ w r², Σ w r and the squares of y's term. `residuals` is room for 2 * LONG_RUN."""
    cdef double* row_weights = residuals + LONG_RUN
    cdef Matvec forth = Matvec(<char*>origin, <char*>coef, <char*>residuals, NULL, 1, 0, 0, False,
                               True, False, table.rows * table.columns > IN_CACHE, 0)
    cdef Matvec back = forth
    back.coef, back.transposed = <char*>gradient, True
    cdef Py_ssize_t i, rows, p = table.columns - 1
    cdef Py_ssize_t height = even_height(stop - row, matvec_height(table, with_gradient))
    cdef vec r, weight, first, second
    if weights is None and 0 < p < NARROW:
        row = sum_narrow_errors(table, origin, coef, constant, row, stop, gradient, errors)
    while row < stop:
        rows = min(height, stop - row)
        if weights is not None:
            weigh_rows(weights, row, rows, False, NULL, 0, 0, row_weights)
        read_column(table, row, rows, p, column_centre(shift_to(origin + p), 0), residuals)
        second = zero()  # sums that lived across a call would be kept in memory
        for i from 0 <= i < rows by LANES:
            r = load_first(residuals + i, lanes_left(rows - i)) * coef[p]
            second = muladd(r, r, second)
            store(residuals + i, r)
        errors[2] += total(second)
        matvec(table, row, rows, p, &forth)
        first = second = zero()
        for i from 0 <= i < rows by LANES:
            weight = load(row_weights + i) if weights is not None else keep(
                less(lane_numbers(), splat(rows - i)), splat(1))
            r = keep(positive(weight), load(residuals + i) + constant)
            first, second = muladd(weight, r, first), muladd(weight * r, r, second)
            store(residuals + i, weight * r)
        errors[0] += total(second)
        errors[1] += total(first)
        if with_gradient:
            matvec(table, row, rows, p, &back)
        row += rows


cdef class Slope(Job):
    """The sum of the squared residuals of centred [X y], and half its gradient."""
    cdef Py_ssize_t p, width
    cdef Py_ssize_t first_sum  # that is wanted: past the gradient, if only the errors are
    cdef Arena arena
    cdef double* coef  # then -1, for y
    cdef double* sums  # of r times each column, and after `width` the errors of `sum_errors`
    cdef double* parts  # the same for each slot, `width` + 8 apart

    cdef int prepare(self, Py_ssize_t rows, Py_ssize_t columns, double cost,
                     Py_ssize_t length) except -1:
        self.p, self.width, self.arena = columns - 1, round_up(columns, 8), Arena()
        self.cut(rows, cost, length, 16 if columns < 2**14 else 1)
        self.coef, self.sums = self.arena.zeros(self.width), self.arena.take(self.width + 8)
        self.parts = self.arena.take(self.slots * (self.width + 8))

    cdef int gather(self, int slot, bint is_first) except -1:
        cdef Py_ssize_t first = self.first_sum
        if is_first:
            memset(self.sums + first, 0, (self.width + 3 - first) * sizeof(double))
        add_multiple(self.sums + first, 1, self.parts + slot * (self.width + 8) + first,
                     self.width + 3 - first)

    cdef double* measure(self) except NULL nogil:
        if self.length >= self.size:  # a step may take less time than the GIL would
            self.work(Task(0, self.size, 0, 0))
            return self.parts
        with gil:
            self.run()
        return self.sums


@cython.final
cdef class RootSlope(Slope):
    """From a factor, with the columns times `scale`. The zeros of a triangle are not read."""
    cdef double* root
    cdef bint triangular

    def __cinit__(self, root, scale, bint triangular):
        cdef Matrix given = matrix_in(root)
        cdef const double* factor = doubles(scale, given.columns)
        cdef Py_ssize_t i, j, top, rows = round_up(given.rows or 1, LANES)
        self.triangular = triangular
        cdef double cost = given.columns / (1.0 + self.triangular)
        self.prepare(rows, given.columns, cost, round_up(task_length(rows, cost, 2 * LANES), LANES))
        self.root = self.arena.zeros(rows * self.width)
        for top in range(0, given.rows, 8):
            for j in range(top * self.triangular, given.columns):
                for i in range(top, min(top + 8, given.rows)):
                    self.root[i * self.width + j] = entry(given, i, j)[0] * factor[j]

    cdef void work(self, Task task) noexcept nogil:
        cdef Py_ssize_t i, j, first, width = self.width
        cdef double* sums = self.parts + task.slot * (width + 8)
        cdef const double* rows
        cdef vec dots[LANES]
        cdef vec running, squares = zero()
        cdef double residuals[LANES]
        cdef int k
        for j from 0 <= j < width by LANES:
            store(sums + j, zero())
        for i from task.start <= i < task.stop by LANES:
            rows, first = self.root + i * width, i * self.triangular
            for k in range(LANES):
                dots[k] = zero()
            for j from first <= j < width by LANES:
                for k in range(LANES):
                    dots[k] = muladd(load(rows + k * width + j), load(self.coef + j), dots[k])
            running = totals(dots)
            squares = muladd(running, running, squares)
            store(residuals, running)
            for j from first <= j < width by LANES:
                running = load(sums + j)
                for k in range(LANES):
                    running = muladd(load(rows + k * width + j), splat(residuals[k]), running)
                store(sums + j, running)
        sums[width], sums[width + 1], sums[width + 2] = total(squares), 0, 0


@cython.final
cdef class RowSlope(Slope):
    """From the rows where they lie, with the columns times `scale`. The shift scales nothing."""
    cdef Table table, weights
    cdef object centres, scales
    cdef const double* origin
    cdef const double* offset
    cdef const double* scale
    cdef double constant  # added to each residual
    cdef double* running  # each thread's sums and residuals, a page apart

    def __init__(self, Table table not None, Table weights, shift, scale):
        cdef Shift centres = shift_in(shift, table.columns)
        self.centres, self.scales = shift, scale
        self.offset, self.scale = centres.offset, doubles(scale, table.columns)
        self.read_from(table, weights, centres.origin, True)

    cdef int read_from(self, Table table, Table weights, const double* origin,
                       bint with_gradient) except -1:
        self.table, self.weights, self.origin = table, weights, origin
        cdef double cost = (1 + with_gradient) * (table.columns + 4)
        self.prepare(table.rows, table.columns, cost, matvec_task(table, table.rows, cost))
        self.first_sum = 0 if with_gradient else self.width
        self.running = self.arena.take(self.threads * (self.width + 2 * LONG_RUN + GAP))

    cdef double* measure(self) except NULL nogil:
        cdef Py_ssize_t j
        for j in range(self.p + 1):
            self.coef[j] *= self.scale[j]
        self.constant = -dot(self.offset, self.coef, self.p + 1)
        cdef double* sums = Slope.measure(self)
        for j in range(self.p):
            sums[j] *= self.scale[j]
        return sums

    cdef void work(self, Task task) noexcept nogil:
        cdef double* sums = self.running + task.thread * (self.width + 2 * LONG_RUN + GAP)
        cdef Py_ssize_t first = self.first_sum, size = (self.width + 3 - first) * sizeof(double)
        memset(sums + first, 0, size)
        sum_errors(self.table, self.weights, self.origin, self.coef, self.constant,
                   first == 0, task.start, task.stop, sums, sums + self.width,
                   sums + self.width + 8)
        memcpy(self.parts + task.slot * (self.width + 8) + first, sums + first, size)
