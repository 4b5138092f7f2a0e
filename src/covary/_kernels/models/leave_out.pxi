# Ridge regression's leave-one-out errors, for all the alphas in one pass.

@cython.final
cdef class LeaveOut(Job):
    cdef Table table, weights
    cdef Shift shift
    cdef Py_ssize_t p, rank, targets, alphas, padded, height, width, score_width, room
    cdef double least_leverage, unit
    cdef double* axes  # p × rank
    cdef double* shares  # from scores to each target's fitted values, `padded` apart
    cdef double* inverses  # from squared scores to leverages
    cdef Lookahead ahead
    cdef double* memory  # `room` values for each thread
    cdef double* parts  # sums of squares for each slot
    cdef double* sums
    cdef double* each

    cdef void work(self, Task task) noexcept nogil:
        cdef Py_ssize_t i, j, rows, row = task.start, outputs = self.targets * self.padded
        cdef Py_ssize_t width = self.width, score_width = self.score_width
        cdef double* panel = self.memory + task.thread * self.room
        cdef double* scores = panel + self.height * width
        cdef double* fitted = scores + self.height * score_width
        cdef double* leverages = fitted + self.height * outputs
        cdef double* weight = leverages + self.height * self.padded
        cdef double* sums = self.parts + task.slot * outputs
        cdef Lookahead ahead = self.ahead
        memset(sums, 0, outputs * sizeof(double))
        while row < task.stop:
            rows = min(self.height, task.stop - row)
            read(self.table, row, rows, 0, self.table.columns, self.shift, panel, width)
            weigh_rows(self.weights, row, rows, False, NULL, 0, 0, weight)
            multiply_rows(panel, width, rows, self.p, <const vec*>self.axes, self.rank, scores,
                          score_width, &ahead)
            multiply_rows(scores, score_width, rows, self.rank, <const vec*>self.shares, outputs,
                          fitted, outputs, &ahead)
            for i in range(rows * score_width // LANES):
                (<vec*>scores)[i] *= (<vec*>scores)[i]
            multiply_rows(scores, score_width, rows, self.rank, <const vec*>self.inverses,
                          self.padded, leverages, self.padded, &ahead)
            for j in range(self.targets):
                self.add_errors(row, rows, j, panel + self.p + j, fitted + j * self.padded,
                                leverages, weight, sums + j * self.padded)
            row += rows

    cdef inline void add_errors(self, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t target,
                                const double* observed, const double* fitted,
                                const double* leverages, const double* weights,
                                double* sums) noexcept nogil:
        cdef Py_ssize_t i, j, width = self.width, padded = self.padded
        cdef Py_ssize_t outputs = self.targets * padded
        cdef vec weight, error, squares
        cdef double* each = self.each
        for j from 0 <= j < self.alphas by LANES:
            squares = zero()
            for i in range(rows):
                weight = splat(weights[i] * self.unit)
                error = (observed[i * width] - load(fitted + i * outputs + j)) / (
                    1 - weight * (load(leverages + i * padded + j) + self.least_leverage))
                squares += keep(positive(weight), weight * error * error)
                if each:
                    store_first(each + ((row + i) * self.targets + target) * self.alphas + j, error,
                                lanes_left(self.alphas - j))
            store(sums + j, load(sums + j) + squares)

    cdef int gather(self, int slot, bint is_first) except -1:
        cdef Py_ssize_t k
        for k in range(self.targets):
            add_multiple(self.sums + k * self.alphas, 1,
                         self.parts + (slot * self.targets + k) * self.padded, self.alphas)


def leave_one_out(Table table not None, Table weights, double unit, shift, axes, eigenvalues, along,
                  alphas, double least_leverage, each=None):
    """The weighted sum of the squared errors for each target and alpha. `each`, if given, gets
    every row's errors.

    The rows of `axes` are eigenvectors of X.T @ X, and `along` is axes @ X.T @ y.
    """
    cdef Matrix vectors = matrix_in(axes), reach = matrix_in(along)
    cdef Py_ssize_t i, j, k, p = vectors.columns, rank = vectors.rows, count = len(alphas)
    cdef const double* values = doubles(eigenvalues, rank)
    cdef const double* penalties = doubles(alphas, count)
    cdef LeaveOut job = LeaveOut.__new__(LeaveOut)
    job.table, job.weights, job.unit, job.least_leverage = table, weights, unit, least_leverage
    job.shift, job.p, job.rank = shift_in(shift, p + reach.columns), p, rank
    job.targets, job.alphas, job.padded = reach.columns, count, round_up(count, LANES)
    cdef Py_ssize_t outputs = job.targets * job.padded
    cdef double cost = 8 + p + rank * (p + outputs + job.padded) / 8.0 + 2 * outputs
    job.cut(table.rows, cost, task_length(table.rows, cost, 32))
    job.height = min(round_up(table.rows, LANES), 64 if table.by_rows else 128)
    job.width, job.score_width = panel_width(table.columns), panel_width(rank)
    job.room = job.height * (job.width + job.score_width + outputs + job.padded + 1)
    cdef Arena arena = Arena()
    job.memory = arena.zeros(job.threads * job.room)
    job.parts, job.ahead = arena.take(job.slots * outputs), new_lookahead(arena, 0, p)
    job.axes = arena.zeros(p * round_up(rank, PADDING))
    job.shares = arena.zeros(rank * round_up(outputs, PADDING))
    job.inverses = arena.zeros(rank * round_up(job.padded, PADDING))
    for i in range(rank):
        for j in range(p):
            job.axes[j * round_up(rank, PADDING) + i] = entry(vectors, i, j)[0]
        for j in range(count):
            job.inverses[i * round_up(job.padded, PADDING) + j] = 1 / (values[i] + penalties[j])
            for k in range(job.targets):
                job.shares[i * round_up(outputs, PADDING) + k * job.padded + j] = (
                    entry(reach, i, k)[0] / (values[i] + penalties[j]))
    sums = zeros((job.targets, count))
    job.sums = doubles(sums, 0)
    job.each = NULL if each is None else doubles(each, table.rows * job.targets * count)
    job.run()
    return sums
