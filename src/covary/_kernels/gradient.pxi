# The squared error of a linear fit, and its gradient.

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
