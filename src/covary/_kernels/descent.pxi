# Gradient descent on squared error. The rows are the data's or, far fewer, its factor's.

cdef class Slope(Job):
    """The sum of the squared residuals of centred [X y], and half its gradient."""
    cdef Py_ssize_t p, width
    cdef Arena arena
    cdef double* coef  # ends in -1, for y
    cdef double* sums  # of the residuals times each column, and in place of y's, their squares
    cdef double* parts  # the same for each slot

    cdef int prepare(self, Py_ssize_t rows, Py_ssize_t columns, double cost) except -1:
        self.p, self.width, self.arena = columns - 1, round_up(columns, 8), Arena()
        self.cut(rows, cost, round_up(task_length(rows, cost, 2 * LANES), LANES))
        self.coef = self.arena.zeros((2 + self.slots) * self.width)
        self.sums, self.parts = self.coef + self.width, self.coef + 2 * self.width
        self.coef[self.p] = -1

    cdef int gather(self, int slot, bint is_first) except -1:
        if is_first:
            memset(self.sums, 0, self.width * sizeof(double))
        add_multiple(self.sums, 1, self.parts + slot * self.width, self.width)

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

    def __cinit__(self, root, scale):
        cdef Matrix given = matrix_in(root)
        cdef const double* factor = doubles(scale, given.columns)
        cdef Py_ssize_t i, j, top, rows = round_up(given.rows or 1, LANES)
        self.triangular = given.rows == given.columns
        self.prepare(rows, given.columns, given.columns / (1.0 + self.triangular))
        self.root = self.arena.zeros(rows * self.width)
        for top in range(0, given.rows, 8):
            for j in range(top * self.triangular, given.columns):
                for i in range(top, min(top + 8, given.rows)):
                    self.root[i * self.width + j] = entry(given, i, j)[0] * factor[j]

    cdef void work(self, Task task) noexcept nogil:
        cdef Py_ssize_t i, j, first, width = self.width
        cdef double* sums = self.parts + task.slot * width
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
            transpose(dots)
            for k in range(1, LANES):
                dots[0] += dots[k]
            squares = muladd(dots[0], dots[0], squares)
            store(residuals, dots[0])
            for j from first <= j < width by LANES:
                running = load(sums + j)
                for k in range(LANES):
                    running = muladd(load(rows + k * width + j), splat(residuals[k]), running)
                store(sums + j, running)
        sums[self.p] = total(squares)


@cython.final
cdef class RowSlope(Slope):
    """From the rows where they lie."""
    cdef list gradients
    cdef void** by_thread

    def __cinit__(self, Table table not None, Table weights, shift):
        self.prepare(table.rows, table.columns, 2 * table.columns)
        self.gradients = [Gradient(table, weights, shift) for _ in range(self.threads)]
        self.by_thread = <void**>self.arena.array(self.threads, sizeof(void*))
        for k in range(self.threads):
            self.by_thread[k] = <void*>self.gradients[k]

    cdef void work(self, Task task) noexcept nogil:
        cdef void* own = self.by_thread[task.thread]
        cdef double* sums = self.parts + task.slot * self.width
        (<Gradient>own).compute(self.coef, 0, task.start, task.stop)
        memcpy(sums, (<Gradient>own).sums, self.p * sizeof(double))
        sums[self.p] = (<Gradient>own).second


def descend(Slope slope not None, double weight, state, double momentum, Py_ssize_t steps, history):
    """Take up to `steps` steps. Return how many, whether the last was below tolerance, and the mse.

    Each row of `state` has an entry per coefficient and a last one for the intercept. They are
    the point, where the last plain step ended, the rates, the tolerances, and the means of X and
    y. Each row of `history`, if given, gets a point and its mse, from the start on.
    """
    cdef Py_ssize_t j, taken = 0, p = slope.p
    cdef double* point = doubles(state, 5 * (p + 1))
    cdef const double* means = point + 4 * (p + 1)
    cdef double* record = NULL if history is None else doubles(history, (steps + 1) * (p + 2))
    cdef const double* sums
    cdef double bias, mse, per_weight = 1 / weight
    cdef mask moving = ~positive(zero())
    cdef int count
    memcpy(slope.coef, point, p * sizeof(double))
    with nogil:
        while True:
            # The error is that of the centred rows, plus the line's miss at the mean, squared.
            sums = slope.measure()
            bias = point[p] - means[p] + dot(means, point, p)
            mse = sums[p] / weight + bias * bias
            if record != NULL:
                memcpy(record, point, (p + 1) * sizeof(double))
                record[p + 1] = mse
                record += p + 2
            if not any_lane(moving) or taken == steps:
                break
            moving = step_down(point + p, p + 1, 1, splat(bias), momentum)
            for j from 0 <= j < p by LANES:
                count = lanes_left(p - j)
                moving |= step_down(point + j, p + 1, count, muladd(
                    load(sums + j), splat(per_weight), load_first(means + j, count) * bias), momentum)
                store_first(slope.coef + j, load_first(point + j, count), count)
            taken += 1
    return taken, not any_lane(moving), mse


cdef inline mask step_down(double* state, Py_ssize_t width, int count, vec half_gradient,
                           double momentum) noexcept nogil:
    """Move `count` parameters of a descent's state, and return those that have not settled."""
    cdef vec point = load_first(state, count), landed = load_first(state + width, count)
    cdef vec rate = load_first(state + 2 * width, count)
    cdef vec tolerance = load_first(state + 3 * width, count)
    cdef vec step = 2 * rate * half_gradient, target = point - step
    store_first(state, muladd(splat(momentum), target - landed, target), count)
    store_first(state + width, target, count)
    # A step lost in the parameter's rounding is below any tolerance but 0.
    return positive(rate) & ~less(magnitude(step), tolerance + keep(positive(tolerance), 5e-16 * magnitude(point)))
