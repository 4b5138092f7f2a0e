# Gradient descent on squared error. The rows are the data's or, far fewer, its factor's.

cdef class Slope(Job):
    """The sum of the squared residuals of centred [X y], and half its gradient."""
    cdef Py_ssize_t p, width
    cdef Arena arena
    cdef double* coef  # then -1, for y
    cdef double* sums  # of r times each column, and after `width` the errors of `sum_errors`
    cdef double* parts  # the same for each slot, `width` + 8 apart

    cdef int prepare(self, Py_ssize_t rows, Py_ssize_t columns, double cost,
                     Py_ssize_t length) except -1:
        self.p, self.width, self.arena = columns - 1, round_up(columns, 8), Arena()
        self.cut(rows, cost, length, 16 if columns < 2**14 else 1)
        self.coef = self.arena.zeros((2 + self.slots) * (self.width + 8))
        self.sums, self.parts = self.coef + self.width, self.coef + 2 * self.width + 8

    cdef int gather(self, int slot, bint is_first) except -1:
        if is_first:
            memset(self.sums, 0, (self.width + 3) * sizeof(double))
        add_multiple(self.sums, 1, self.parts + slot * (self.width + 8), self.width + 3)

    cdef const double* measure(self) except NULL nogil:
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
            running = totals_of(dots)
            squares = muladd(running, running, squares)
            store(residuals, running)
            for j from first <= j < width by LANES:
                running = load(sums + j)
                for k in range(LANES):
                    running = muladd(load(rows + k * width + j), splat(residuals[k]), running)
                store(sums + j, running)
        sums[width] = total(squares)


@cython.final
cdef class RowSlope(Slope):
    """From the rows where they lie."""
    cdef Table table, weights
    cdef object centres
    cdef Shift shift
    cdef double constant  # added to each residual
    cdef bint with_gradient
    cdef double* running  # each thread's sums, a page apart

    def __init__(self, Table table not None, Table weights, shift):
        self.centres = shift
        self.read_from(table, weights, shift_in(shift, table.columns), True)

    cdef int read_from(self, Table table, Table weights, Shift shift, bint with_gradient) except -1:
        self.table, self.weights, self.shift = table, weights, shift
        self.with_gradient = with_gradient
        cdef double cost = (1 + with_gradient) * (table.columns + 4)
        self.prepare(table.rows, table.columns, cost, matvec_task(table, table.rows, cost))
        self.running = self.arena.take(self.threads * (self.width + 512))

    cdef void work(self, Task task) noexcept nogil:
        cdef double* sums = self.running + task.thread * (self.width + 512)
        memset(sums, 0, (self.width + 3) * sizeof(double))
        sum_errors(self.table, self.weights, self.shift, self.coef, self.constant,
                   self.with_gradient, task.start, task.stop, sums, sums + self.width)
        memcpy(self.parts + task.slot * (self.width + 8), sums, (self.width + 3) * sizeof(double))


def descend(Slope slope not None, double weight, state, double momentum, Py_ssize_t steps, history):
    """Take up to `steps` steps. Return how many, whether the last was below tolerance, and the mse.

    Each row of `state` has an entry per coefficient and a last one for the intercept. They are
    the point, where the last plain step ended, the rates, the tolerances, and the means of X and
    y. Each row of `history`, if given, gets a point and its mse, from the start on.
    """
    cdef Py_ssize_t j, taken = 0, p = slope.p, width = slope.width
    cdef double* given = doubles(state, 5 * (p + 1))
    cdef double* record = NULL if history is None else doubles(history, (steps + 1) * (p + 2))
    cdef Arena arena = Arena()
    cdef double* point = arena.zeros(6 * width)  # the same in whole vectors
    cdef double* landed = point + width
    cdef double* rates = landed + width
    cdef double* tolerances = rates + width
    cdef double* means = tolerances + width
    cdef double* of_x = means + width  # 1 for a coefficient
    for j in range(5):
        memcpy(point + j * width, given + j * (p + 1), (p + 1) * sizeof(double))
    fill_with(1, of_x, p)
    cdef double bias, mse, y_mean = means[p]
    means[p] = 1
    cdef const double* sums
    cdef vec at, step, tolerance, per_weight = splat(1 / weight)
    cdef mask moving = is_number(zero())
    with nogil:
        while True:
            at = zero()
            for j from 0 <= j < width by LANES:
                at = muladd(load(means + j), load(point + j), at)
                store(slope.coef + j, choose(positive(load(of_x + j)), load(point + j), splat(-1)))
            # The error is that of the centred rows, plus the line's miss at the mean, squared.
            bias, sums = total(at) - y_mean, slope.measure()
            mse = sums[width] / weight + bias * bias
            if record != NULL:
                memcpy(record, point, (p + 1) * sizeof(double))
                record[p + 1] = mse
                record += p + 2
            if not any_lane(moving) or taken == steps:
                break
            moving = positive(zero())
            for j from 0 <= j < width by LANES:
                at, tolerance = load(point + j), load(tolerances + j)
                step = 2 * load(rates + j) * muladd(
                    keep(positive(load(of_x + j)), load(sums + j)), per_weight,
                    load(means + j) * bias)
                # A step lost in the parameter's rounding is below any tolerance but 0.
                tolerance += keep(positive(tolerance), 5e-16 * magnitude(at))
                moving |= positive(load(rates + j)) & ~less(magnitude(step), tolerance)
                at -= step
                store(point + j, muladd(splat(momentum), at - load(landed + j), at))
                store(landed + j, at)
            taken += 1
    for j in range(2):
        memcpy(given + j * (p + 1), point + j * width, (p + 1) * sizeof(double))
    return taken, not any_lane(moving), mse


def descend_by_rows(products, residuals, double rate, Py_ssize_t steps, double least):
    """Plain steps for wide rows A, from `products` = A @ A.T, at n² each. They move the point by
    A.T @ shares. Return how many were taken before one was shorter than `least`, and the shares.
    `residuals` is kept up to date."""
    cdef Py_ssize_t i, taken = 0, n = len(residuals)
    cdef const double* row = doubles(products, n * n)
    cdef double* residual = doubles(residuals, n)
    shares, changes = zeros(n), empty(n)
    cdef double* share = doubles(shares, n)
    cdef double* change = doubles(changes, n)
    with nogil:
        while taken < steps:
            for i in range(n):
                change[i] = dot(row + i * n, residual, n)
            if not rate * sqrt(dot(change, residual, n)) > least:
                break
            add_multiple(share, -rate, residual, n)
            add_multiple(residual, -rate, change, n)
            taken += 1
    return taken, shares
