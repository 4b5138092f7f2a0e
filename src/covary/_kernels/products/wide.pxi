# Products with the centred, weighted rows of a wide table, a block of columns at a time.

cdef enum:
    DEPTH = 256  # columns in a block


cdef void add_row_products(const double* panel, Py_ssize_t width, Py_ssize_t depth,
                           Py_ssize_t first, Py_ssize_t stop, Py_ssize_t rows, double* out,
                           Py_ssize_t out_width) noexcept nogil:
    """Add some rows of the upper triangle of panel @ panel.T. Both are padded to four rows."""
    cdef Py_ssize_t i, j, d, left, right
    cdef vec sums[4 * SQUARE]
    cdef double found[4 * SQUARE]
    cdef int a, b
    for left in range(first, rows, 120):  # so many rows stay in the second cache
        right = min(rows, left + 120)
        for i in range(first, min(stop, right), 4):
            for j from max(i, left) <= j < right by SQUARE:
                for a in range(4 * SQUARE):
                    sums[a] = zero()
                for d from 0 <= d < depth by LANES:
                    for a in range(4):
                        for b in range(SQUARE):
                            sums[4 * b + a] = muladd(
                                load(panel + (i + a) * width + d),
                                load(panel + min(j + b, right - 1) * width + d), sums[4 * b + a])
                for a in range(4 * SQUARE // LANES):
                    store(found + a * LANES, totals(sums + a * LANES))
                for b in range(min(right - j, <Py_ssize_t>SQUARE)):
                    for a in range(4):
                        out[(i + a) * out_width + j + b] += found[4 * b + a]


cdef class WideJob(Job):
    """Reads the first p columns of the rows whose weight has a positive root. The shift scales
    nothing, so its ones can stand for the factors."""
    cdef Table table
    cdef Shift shift
    cdef const double* roots
    cdef const double* factors
    cdef Py_ssize_t p, n

    cdef int aim(self, Table table, roots, shift, factors, Py_ssize_t p) except -1:
        self.table, self.shift, self.p = table, shift_in(shift, table.columns), p
        self.roots = doubles(roots, table.rows)
        self.factors = self.shift.scale if factors is None else doubles(factors, p)
        for i in range(table.rows):
            self.n += self.roots[i] > 0

    cdef void fill(self, Py_ssize_t column, Py_ssize_t columns, double* panel,
                   Py_ssize_t width) noexcept nogil:
        """Copy a block, and zero the rest of its last vector."""
        cdef Py_ssize_t j, stop, row = 0
        cdef const double* factors = self.factors + column
        cdef int count
        while row < self.table.rows:
            stop = row
            while stop < self.table.rows and self.roots[stop] > 0:
                stop += 1
            if stop > row:
                read(self.table, row, stop - row, column, columns, shift_from(self.shift, column),
                     panel, width)
            while row < stop:
                if self.roots[row] != 1 or self.factors != self.shift.scale or columns % LANES:
                    for j from 0 <= j < columns by LANES:
                        count = lanes_left(columns - j)
                        store(panel + j, load_first(panel + j, count) * self.roots[row]
                              * load_first(factors + j, count))
                panel, row = panel + width, row + 1
            row += 1


@cython.final
cdef class RowProducts(WideJob):
    """Tasks share the result by its rows, and no sum depends on how."""
    cdef Py_ssize_t column, stop, padded
    cdef double* panels
    cdef double* out

    cdef void work(self, Task task) noexcept nogil:
        cdef double* panel = self.panels + task.thread * self.padded * (DEPTH + 8)
        cdef Py_ssize_t j, columns
        for j from self.column <= j < self.stop by DEPTH:
            columns = min(self.stop - j, <Py_ssize_t>DEPTH)
            self.fill(j, columns, panel, DEPTH + 8)
            add_row_products(panel, DEPTH + 8, columns, self.boundary(task.start),
                             self.boundary(task.stop), self.n, self.out, self.padded)

    cdef Py_ssize_t boundary(self, Py_ssize_t part) noexcept nogil:
        """The first row of a part. Parts hold about equal areas of the triangle."""
        return <Py_ssize_t>round(self.padded / 4 * (1 - sqrt(1 - <double>part / self.size))) * 4


def wide_products(Table table not None, roots, shift, factors, Py_ssize_t p):
    """X @ X.T, where X is centred, its rows times `roots` and its columns times `factors`."""
    cdef RowProducts job = RowProducts.__new__(RowProducts)
    job.aim(table, roots, shift, factors, p)
    cdef Py_ssize_t n = job.n, step = (2**27 // (n * n + 64 * n) // DEPTH + 1) * DEPTH
    cdef double cost = p * n * n / 24.0
    cdef Py_ssize_t parts = max(min(thread_count(), n // 16, <Py_ssize_t>(cost / SHORTEST_TASK)), 1)
    job.cut(parts, cost / parts, 1)
    job.padded = round_up(n, 4)
    result = zeros(job.padded * job.padded)
    cdef Arena arena = Arena()
    job.panels = arena.zeros(job.threads * job.padded * (DEPTH + 8))
    job.out = doubles(result, 0)
    while job.stop < p:
        job.column, job.stop = job.stop, min(job.stop + step, p)
        job.run()
    fill_in(job.out, job.padded, n)
    return square_in(result, n)


@cython.final
cdef class RowCombinations(WideJob):
    cdef Py_ssize_t count, width, room
    cdef double* shares  # `count` × n, padded to whole vectors of rows
    cdef double* memory  # `room` values for each thread
    cdef double* out
    cdef Lookahead ahead

    cdef void work(self, Task task) noexcept nogil:
        cdef double* panel = self.memory + task.thread * self.room
        cdef double* result = panel + self.n * self.width
        cdef Lookahead ahead = self.ahead
        cdef Py_ssize_t k, columns, j = task.start
        while j < task.stop:
            columns = min(task.stop - j, self.width)
            self.fill(j, columns, panel, round_up(columns, PADDING))
            multiply_rows(self.shares, self.n, self.count, self.n, <const vec*>panel, columns,
                          result, self.width, &ahead)
            for k in range(self.count):
                memcpy(self.out + k * self.p + j, result + k * self.width, columns * sizeof(double))
            j += columns


def wide_combinations(Table table not None, roots, shift, factors, Py_ssize_t p, shares):
    """shares @ X, with X as for `wide_products`."""
    cdef RowCombinations job = RowCombinations.__new__(RowCombinations)
    job.aim(table, roots, shift, factors, p)
    cdef Matrix given = matrix_in(shares)
    cdef Py_ssize_t i, k, n = job.n, height = round_up(given.rows, LANES)
    assert given.columns == n
    cdef double cost = n * (3 + height / 12.0)
    job.cut(p, cost, task_length(p, cost, 48))
    job.count, job.width = given.rows, 240 if table.by_rows and n < 300 else 48
    job.room = (n + height) * job.width
    cdef Arena arena = Arena()
    job.memory, job.shares = arena.zeros(job.threads * job.room), arena.zeros(height * n)
    for k in range(job.count):
        for i in range(n):
            job.shares[k * n + i] = entry(given, k, i)[0]
    result = empty((job.count, p))
    job.out, job.ahead = doubles(result, 0), new_lookahead(arena, 0, n)
    job.run()
    return result
