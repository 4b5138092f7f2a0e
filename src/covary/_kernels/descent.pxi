# Gradient descent on squared error. The rows are the data's or, far fewer, its factor's.

@cython.final
cdef class Gradient:
    """Sums over the rows of [X y], centred, of w r x, w r and w r², where r = x @ coef + c - y."""
    cdef Table table, weights
    cdef object centres
    cdef Shift shift
    cdef Arena arena
    cdef Py_ssize_t p
    cdef bint with_gradient, narrow
    cdef double* coef  # ends in -1, for y
    cdef double* sums
    cdef double first, second

    def __cinit__(self, Table table not None, Table weights, shift, bint with_gradient=True):
        self.table, self.weights, self.centres = table, weights, shift
        self.shift, self.p = shift_in(shift, table.columns), table.columns - 1
        self.with_gradient, self.narrow = with_gradient, table.columns <= 4 and weights is None
        self.arena = Arena()
        self.coef = self.arena.take(2 * table.columns)
        self.sums = self.coef + table.columns
        self.coef[self.p] = -1

    cdef void add_rows(self, Py_ssize_t row, Py_ssize_t rows, double constant) noexcept nogil:
        cdef double residuals[MATVEC_ROWS]
        cdef double row_weights[MATVEC_ROWS]
        cdef vec r, weight, first = zero(), second = zero()
        cdef Py_ssize_t i
        weigh_rows(self.weights, row, rows, False, NULL, 0, 0, row_weights)
        for i from 0 <= i < rows by LANES:
            store(residuals + i, zero())
        add_matvec(self.table, row, rows, self.p + 1, self.shift, self.coef, residuals, False)
        for i from 0 <= i < rows by LANES:
            weight = load(row_weights + i)
            r = keep(positive(weight), load(residuals + i) + constant)
            first, second = muladd(weight, r, first), muladd(weight * r, r, second)
            store(residuals + i, weight * r)
        self.first += total(first)
        self.second += total(second)
        if self.with_gradient:
            add_matvec(self.table, row, rows, self.p, self.shift, residuals, self.sums, True)

    cdef inline bint add_narrow_rows(self, Py_ssize_t row, double constant,
                                     int columns) noexcept nogil:
        """The same for a full block of a few columns, in one loop with all else in registers.
        Return False, having added nothing, if their values do not fit float64."""
        cdef double spare[4][MATVEC_ROWS]
        cdef const double* values[4]
        cdef Centre centres[4]
        cdef vec x[4]
        cdef vec sums[4]
        cdef vec coef[4]
        cdef vec r, first = zero(), second = zero()
        cdef bint rounded = False
        cdef Py_ssize_t i
        cdef int j
        for j in range(columns):
            values[j] = column_values(block_of(self.table, j), row, MATVEC_ROWS, j, spare[j],
                                      &rounded)
            centres[j], coef[j], sums[j] = column_centre(self.shift, j), splat(self.coef[j]), zero()
        if rounded:
            return False
        for i from 0 <= i < MATVEC_ROWS by LANES:
            r = splat(constant)
            for j in range(columns):
                x[j] = centred(load(values[j] + i), centres[j])
                r = muladd(x[j], coef[j], r)
            for j in range(columns - 1):
                sums[j] = muladd(x[j], r, sums[j])
            first += r
            second = muladd(r, r, second)
        for j in range(columns - 1):
            self.sums[j] += total(sums[j])
        self.first += total(first)
        self.second += total(second)
        return True

    cdef void compute(self, const double* coef, double constant, Py_ssize_t row,
                      Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t j, rows, height = matvec_height(self.table)
        for j in range(self.p):
            self.coef[j], self.sums[j] = coef[j], 0
        self.first = self.second = 0
        while row < stop:
            rows = min(height, stop - row)
            if not (self.narrow and rows == MATVEC_ROWS and (
                    self.add_narrow_rows(row, constant, 2) if self.p == 1 else
                    self.add_narrow_rows(row, constant, 3) if self.p == 2 else
                    self.add_narrow_rows(row, constant, 4))):
                self.add_rows(row, rows, constant)
            row += rows

    def at(self, coef, double constant, Py_ssize_t row, Py_ssize_t stop):
        """The p + 2 sums over some rows."""
        cdef const double* point = doubles(coef, self.p)
        result = empty(self.p + 2)
        cdef double* out = doubles(result, self.p + 2)
        with nogil:
            self.compute(point, constant, row, stop)
            memcpy(out, self.sums, self.p * sizeof(double))
            out[self.p], out[self.p + 1] = self.first, self.second
        return result


def descend(Gradient gradient not None, double weight, state, double momentum, Py_ssize_t steps,
            history):
    """Take up to `steps` steps. Return how many, whether the last was below tolerance, and the mse.

    Each row of `state` has an entry per coefficient and a last one for the intercept. They are
    the point, where the last plain step ended, the rates, the tolerances, and the means of X and
    y. Each row of `history`, if given, gets a point and its mse, from the start on.
    """
    cdef Py_ssize_t j, taken = 0, p = gradient.p
    cdef double* point = doubles(state, 5 * (p + 1))
    cdef double* landed = point + (p + 1)
    cdef const double* rates = landed + (p + 1)
    cdef const double* tolerances = rates + (p + 1)
    cdef const double* means = tolerances + (p + 1)
    cdef double* record = NULL if history is None else doubles(history, (steps + 1) * (p + 2))
    cdef double bias, mse, step, target
    cdef bint settled = False
    with nogil:
        while True:
            # The error is that of the centred rows, plus the line's miss at the mean, squared.
            gradient.compute(point, 0, 0, gradient.table.rows)
            bias = point[p] - means[p]
            for j in range(p):
                bias += means[j] * point[j]
            mse = gradient.second / weight + bias * bias
            if record != NULL:
                memcpy(record, point, (p + 1) * sizeof(double))
                record[p + 1] = mse
                record += p + 2
            if settled or taken == steps:
                break
            settled = True
            for j in range(p + 1):
                step = 2 * rates[j] * (
                    gradient.sums[j] / weight + means[j] * bias if j < p else bias)
                # A step lost in the parameter's rounding is below any tolerance but 0.
                settled &= abs(step) < tolerances[j] + 5e-16 * abs(point[j]) * (tolerances[j] > 0)
                target = point[j] - step
                point[j] = target + momentum * (target - landed[j])
                landed[j] = target
            taken += 1
    return taken, settled, mse
