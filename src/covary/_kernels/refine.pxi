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


def residual_sums(Table table not None, Table weights, bint omit, shift, coefficients,
                  Py_ssize_t target, Py_ssize_t row, Py_ssize_t stop, each=None):
    """With x the first p columns and y column `target`, each less its origin, and with
    r = y - x @ coefficients[:p] - coefficients[p]: the sums of w r x, w r and w r².

    Each comes as a high part, in row 0, and a low part, in row 1. `each`, if given, gets every r.
    """
    cdef Py_ssize_t p = len(coefficients) - 1
    cdef const double* coef = doubles(coefficients, p + 1)
    cdef Shift centres = shift_in(shift, table.columns)
    cdef Py_ssize_t height = min(round_up(stop - row, LANES), 32 if table.by_rows else 128)
    cdef Py_ssize_t i, j, rows, step = 2 * height + LANES
    result = empty((2, p + 2))
    cdef double* out = doubles(result, 2 * (p + 2))
    cdef Arena arena = Arena()
    cdef Py_ssize_t width = round_up(table.columns, LANES)
    cdef double* panel = arena.zeros(width * (step + height + 1) + step + 2 * LANES * (p + 2))
    cdef double* residuals = panel + target * step
    cdef double* weight = panel + width * step
    cdef double* stage = weight + step
    cdef double* nothing = stage + width * height
    cdef Twofold* sums = <Twofold*>(nothing + width)
    cdef Twofold r, x, weighted, running
    cdef vec w
    cdef double* kept = NULL if each is None else doubles(each, stop - row)
    with nogil:
        while row < stop:
            rows = min(height, stop - row)
            weigh_rows(weights, row, rows, False, NULL, 0, 0, weight)
            read_exactly(table, row, rows, centres, Shift(centres.scale, nothing, nothing), stage,
                         panel, height)
            for j in range(table.columns if omit else 0):
                drop_gaps(panel + j * step, rows, weight)
            for i from 0 <= i < rows by LANES:
                r = Twofold(load(residuals + i), load(residuals + height + i))
                add_product(&r, exactly(splat(-coef[p])), exactly(splat(1)))
                for j in range(p):
                    x = Twofold(load(panel + j * step + i), load(panel + j * step + height + i))
                    add_product(&r, x, exactly(splat(-coef[j])))
                w = load(weight + i)
                r = normalised(present(r, w))
                if kept != NULL:
                    store_first(kept, r.high, lanes_left(rows - i))
                    kept += LANES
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
        for j in range(p + 2):
            running = exactly(zero())
            for i in range(LANES):
                add_product(&running, Twofold(splat(lane(sums[j].high, i)),
                                              splat(lane(sums[j].low, i))), exactly(splat(1)))
            running = normalised(running)
            out[j], out[p + 2 + j] = lane(running.high, 0), lane(running.low, 0)
    return result


cdef inline Twofold present(Twofold x, vec weight) noexcept nogil:
    return Twofold(keep(positive(weight), x.high), keep(positive(weight), x.low))


cdef inline void drop_gaps(const double* values, Py_ssize_t rows, double* weight) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < rows by LANES:
        store(weight + i, keep(is_number(load(values + i)), load(weight + i)))


cdef double exact_value(double level, const double* x, Py_ssize_t p, const double* high,
                        const double* low) noexcept nogil:
    """level + c - x @ coef, rounded once, where [coef, c] is high + low."""
    cdef Twofold running = exactly(splat(level))
    cdef Py_ssize_t j
    for j in range(p + 1):
        add_product(&running, exactly(splat(-x[j] if j < p else 1)),
                    Twofold(splat(high[j]), splat(low[j])))
    return lane(running.high + running.low, 0)


def miss_at(Table table not None, shift, point):
    """x @ coef + c - y, rounded once, for the row [x, y] at the origin and the point [coef, c].
    Also the sum of the sizes of those terms, less the origin's, in the table's first row."""
    cdef Py_ssize_t j, p = len(point) - 1
    cdef const double* row = shift_in(shift, p + 1).origin
    cdef const double* coef = doubles(point, p + 1)
    cdef Twofold running = exactly(splat(coef[p]))
    cdef double size = 0
    cdef Arena arena = Arena()
    cdef double* first = arena.take(p + 1)
    read(table, 0, 1, 0, p + 1, shift_in(shift, p + 1), first, p + 1)
    for j in range(p + 1):
        add_product(&running, exactly(splat(row[j])), exactly(splat(coef[j] if j < p else -1)))
        size += abs(first[j] * (coef[j] if j < p else 1))
    return lane(running.high + running.low, 0), size


@cython.final
cdef class Newton:
    """Newton steps on a regression, in columns scaled by powers of two to norms near 1.

    `point` is one target's coefficients and then its fitted value at the origin. With `shift` it
    goes to `residual_sums`, whose result gives the next step. Weights are in units of `unit`.
    """
    cdef readonly object shift, point
    cdef readonly double inflation  # the sum of the variance inflation factors
    cdef Arena arena
    cdef Shift centres
    cdef Py_ssize_t p, rank
    cdef double weight, alpha
    cdef bint intercept
    cdef double* whitener
    cdef double* at
    cdef double* move
    cdef double* work

    def __cinit__(self, sizes, origin, offset, const double[:, :] whitener, double weight,
                  double alpha, bint intercept, double unit):
        cdef Py_ssize_t i, j, q = len(sizes)
        cdef const double* size = doubles(sizes, q)
        cdef const double* high = doubles(origin, q)
        cdef const double* low = doubles(offset, q)
        cdef int exponent
        self.p, self.rank = whitener.shape[0], whitener.shape[1]
        self.intercept = intercept
        self.weight, self.alpha = weight / unit, alpha / unit
        self.shift, self.point, self.arena = empty((3, q)), empty(self.p + 1), Arena()
        self.centres, self.at = shift_in(self.shift, q), doubles(self.point, 0)
        self.whitener = self.arena.take((self.p + 1) * (self.rank + 1))
        self.move = self.whitener + self.p * self.rank
        self.work = self.move + self.p + 1
        for j in range(q):
            frexp(max(size[j] / sqrt(unit), 1e-300) if size[j] else 1, &exponent)
            self.centres.scale[j] = ldexp(1, -exponent)
            self.centres.origin[j] = high[j] * self.centres.scale[j] * intercept
            self.centres.offset[j] = low[j] * self.centres.scale[j] * intercept
        cdef double value
        for j in range(self.p):
            for i in range(self.rank):
                value = whitener[j, i] * (sqrt(unit) / self.centres.scale[j])
                self.whitener[j * self.rank + i] = value
                self.inflation += value * value

    def start(self, const double[:, :] coef, Py_ssize_t k):
        """Start from target k's coefficients, and return that target's scale."""
        cdef Py_ssize_t j, y = self.p + k
        self.at[self.p] = self.centres.offset[y]
        for j in range(self.p):
            self.at[j] = coef[j, k] / self.centres.scale[j] * self.centres.scale[y]
            self.at[self.p] -= self.centres.offset[j] * self.at[j]
        return self.centres.scale[y]

    cdef inline double pull(self, Py_ssize_t j, double coef) noexcept:
        """The ridge penalty's share of the gradient."""
        return self.alpha * self.centres.scale[j] * coef * self.centres.scale[j]

    def step(self, sums):
        """Find the next step. Return the residual sum before and after it, and its length."""
        cdef Py_ssize_t i, j, p = self.p
        cdef double* gradient = doubles(sums, p + 2)
        cdef double residuals = gradient[p], before = gradient[p + 1], descent, squares = 0
        self.move[p] = residuals / self.weight * self.intercept
        cdef double after = before - self.move[p] * residuals
        memset(self.work, 0, self.rank * sizeof(double))
        for j in range(p):
            gradient[j] -= self.centres.offset[j] * residuals
            descent = gradient[j] - self.pull(j, self.at[j])
            for i in range(self.rank):
                self.work[i] += self.whitener[j * self.rank + i] * descent
        for j in range(p):
            self.move[j] = 0
            for i in range(self.rank):
                self.move[j] += self.whitener[j * self.rank + i] * self.work[i]
            self.move[p] -= self.centres.offset[j] * self.move[j]
            after -= self.move[j] * (gradient[j] + self.pull(j, self.at[j] + self.move[j]))
            squares += self.move[j] * self.move[j]
        return before, after, sqrt(squares)

    def advance(self):
        for j in range(self.p + 1):
            self.at[j] += self.move[j]

    def finish(self, double[:, :] coef, Py_ssize_t k):
        """Write the coefficients after the last step, and return the intercept."""
        cdef Py_ssize_t j, y = self.p + k
        for j in range(self.p):
            coef[j, k] = (self.at[j] + self.move[j]) * self.centres.scale[j] / self.centres.scale[y]
        return exact_value(self.centres.origin[y], self.centres.origin, self.p, self.at,
                           self.move) / self.centres.scale[y]
