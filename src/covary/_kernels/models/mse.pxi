# The mean squared error of given coefficients, measured from a row in the middle of the data.

cdef double exact_dot(const double* a, const double* b, Py_ssize_t count,
                      double constant) noexcept nogil:
    """a @ b + constant, rounded once. Both are padded with zeros to whole vectors."""
    cdef Twofold lanes = exactly(zero()), running = exactly(splat(constant))
    cdef Py_ssize_t j
    for j from 0 <= j < count by LANES:
        add_product(&lanes, exactly(load(a + j)), exactly(load(b + j)))
    for j in range(min(count, <Py_ssize_t>LANES)):
        add_product(&running, Twofold(splat(lane(lanes.high, j)), splat(lane(lanes.low, j))),
                    exactly(splat(1)))
    return lane(running.high + running.low, 0)


def error_sums(Table table not None, coef, double intercept, bint with_gradient):
    """For [X y], the mean of r², where r is fitted less observed, and if asked its gradient, with
    the intercept's last. Return None if the residuals may be mostly rounding."""
    cdef Py_ssize_t j, p = table.columns - 1, width = round_up(p + 1, 8), n = table.rows
    cdef Arena arena = Arena()
    cdef double* first = arena.zeros(2 * width)
    cdef double* origin = first + width
    cdef Shift none = no_shift_for(p + 1, arena)
    cdef RowSlope slope = RowSlope.__new__(RowSlope)
    slope.read_from(table, None, origin, with_gradient)
    memcpy(slope.coef, doubles(coef, p), p * sizeof(double))
    slope.coef[p] = -1
    read(table, 0, 1, 0, p + 1, none, first, width)
    read(table, n // 2, 1, 0, p + 1, none, origin, width)
    cdef vec terms = zero(), middle
    for j from 0 <= j <= p by LANES:
        middle = keep(is_finite(load(origin + j)), load(origin + j))
        terms += magnitude((load(first + j) - middle) * load(slope.coef + j))
        store(origin + j, middle)
    slope.constant = exact_dot(origin, slope.coef, p + 1, intercept)
    slope.run()
    cdef double error = slope.sums[width] / n, bias = slope.sums[width + 1] / n
    # The terms of a residual are at least as large as y's. Those that cancel show in any row.
    if sqrt(error) <= 1e-6 * max(total(terms), sqrt(slope.sums[width + 2] / n)):
        return None
    if not with_gradient:
        return error, None
    gradient = empty(p + 1)
    cdef double* out = doubles(gradient, p + 1)
    for j in range(p):
        out[j] = 2 * (slope.sums[j] / n + origin[j] * bias)
    out[p] = 2 * bias
    return error, gradient
