# The small steps of iterative refinement, between its passes over the rows.

cdef double exact_value(double level, const double* x, Py_ssize_t p, const double* high,
                        const double* low) noexcept nogil:
    """level + c - x @ coef, rounded once, where [coef, c] is high + low."""
    cdef Twofold running = exactly(splat(level))
    cdef Py_ssize_t j
    for j in range(p + 1):
        add_product(&running, exactly(splat(-x[j] if j < p else 1)),
                    Twofold(splat(high[j]), splat(low[j])))
    return lane(running.high + running.low, 0)


cdef double rescaled(double value, double times, double over) noexcept nogil:
    """By two powers of two, either of which alone might take it out of range."""
    cdef int up, down
    frexp(times, &up)
    frexp(over, &down)
    return ldexp(value, up - down)


cdef int solve_by_triangle(upper, units, double* factors, double* values) except -1:
    """Multiply the values by the inverse co-moments of columns that are divided by `factors`."""
    cdef Py_ssize_t j, p = len(units)
    cdef const double* column = doubles(upper.T, p * p)
    cdef const double* unit = doubles(units, p)
    for j in range(p):
        factors[j] /= unit[j]
        values[j] = (values[j] * factors[j] - dot(column + j * p, values, j)) / column[j * p + j]
    for j in range(p - 1, -1, -1):
        values[j] /= column[j * p + j]
        add_multiple(values, -values[j], column + j * p, j)
        values[j] *= factors[j]


cdef int solve_by_whitener(whitener, const double* factors, double* values,
                           double* spare) except -1:
    """The same, where the columns may be dependent."""
    cdef Py_ssize_t i, j, p = whitener.shape[0], rank = whitener.shape[1]
    cdef const double* columns = doubles(whitener.T, p * rank)
    cdef double* given = <double*>memcpy(spare + p, values, p * sizeof(double))
    memset(values, 0, p * sizeof(double))
    for i in range(rank):
        for j in range(p):
            spare[j] = columns[i * p + j] * factors[j]
        add_multiple(values, dot(spare, given, p), spare, p)


@cython.final
cdef class Newton:
    """Newton steps on a regression, in columns scaled by powers of two to norms near 1.

    `point` is one target's coefficients and then its fitted value at the origin. With `shift` it
    goes to `residual_sums`, whose result gives the next step. Weights are in units of `unit`.
    """
    cdef readonly object shift, point
    cdef Arena arena
    cdef Shift centres
    cdef Py_ssize_t p
    cdef double weight, alpha, root_unit
    cdef bint intercept
    cdef double* at
    cdef double* move
    cdef double* work

    def __cinit__(self, sizes, origin, offset, Py_ssize_t p, double weight, double alpha,
                  bint intercept, double unit):
        cdef Py_ssize_t j, q = len(sizes)
        cdef const double* size = doubles(sizes, q)
        cdef const double* high = doubles(origin, q)
        cdef const double* low = doubles(offset, q)
        cdef int exponent
        self.p, self.intercept, self.root_unit = p, intercept, sqrt(unit)
        self.weight, self.alpha = weight / unit, alpha / unit
        self.shift, self.point, self.arena = empty((3, q)), empty(self.p + 1), Arena()
        self.centres, self.at = shift_in(self.shift, q), doubles(self.point, 0)
        self.move = self.arena.take(4 * p + 1)
        self.work = self.move + p + 1
        for j in range(q):
            frexp(max(size[j] / sqrt(unit), 1e-300) if size[j] else 1, &exponent)
            self.centres.scale[j] = ldexp(1, -exponent)
            self.centres.origin[j] = high[j] * self.centres.scale[j] * intercept
            self.centres.offset[j] = low[j] * self.centres.scale[j] * intercept

    def start(self, coefficients, Py_ssize_t k):
        """Start from target k's coefficients. Return that target's scale, and their length."""
        cdef Matrix coef = matrix_in(coefficients)
        cdef Py_ssize_t j, y = self.p + k
        self.at[self.p] = self.centres.offset[y]
        for j in range(self.p):
            self.at[j] = rescaled(entry(coef, j, k)[0], self.centres.scale[y],
                                  self.centres.scale[j])
            self.at[self.p] -= self.centres.offset[j] * self.at[j]
        return self.centres.scale[y], norm_of(self.at, self.p, 1)

    cdef inline double pull(self, Py_ssize_t j, double coef) noexcept:
        """The ridge penalty's share of the gradient."""
        return self.alpha * self.centres.scale[j] * coef * self.centres.scale[j]

    def step(self, sums, whitener):
        """Find the next step. Return the residual sum before and after it, and its length.

        `whitener` is a matrix, or a triangle and the units of its columns.
        """
        cdef Py_ssize_t j, p = self.p
        cdef double* gradient = doubles(sums, p + 2)
        cdef double residuals = gradient[p], before = gradient[p + 1], squares = 0
        self.move[p] = residuals / self.weight * self.intercept
        cdef double after = before - self.move[p] * residuals
        for j in range(p):
            gradient[j] -= self.centres.offset[j] * residuals
            self.move[j] = gradient[j] - self.pull(j, self.at[j])
            self.work[j] = self.root_unit / self.centres.scale[j]
        if isinstance(whitener, tuple):
            solve_by_triangle(whitener[0], whitener[1], self.work, self.move)
        else:
            solve_by_whitener(whitener, self.work, self.move, self.work + p)
        for j in range(p):
            self.move[p] -= self.centres.offset[j] * self.move[j]
            after -= self.move[j] * (gradient[j] + self.pull(j, self.at[j] + self.move[j]))
            squares += self.move[j] * self.move[j]
        return before, after, sqrt(squares)

    def advance(self):
        for j in range(self.p + 1):
            self.at[j] += self.move[j]

    def finish(self, coefficients, Py_ssize_t k):
        """Write the coefficients after the last step, and return the intercept."""
        cdef Matrix coef = matrix_in(coefficients)
        cdef Py_ssize_t j, y = self.p + k
        for j in range(self.p):
            entry(coef, j, k)[0] = rescaled(self.at[j] + self.move[j], self.centres.scale[j],
                                            self.centres.scale[y])
        return exact_value(self.centres.origin[y], self.centres.origin, self.p, self.at,
                           self.move) / self.centres.scale[y]
