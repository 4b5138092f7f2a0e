# The p × p co-moments: read a block of rows, pack it into strips, and multiply by tiles.

cdef void expand_gaps(double* stage, Py_ssize_t width, Py_ssize_t rows,
                      Py_ssize_t padded) noexcept nogil:
    """Turn each row x into [x², x, 1], all zero where x is missing."""
    cdef Py_ssize_t i, j
    cdef vec x
    cdef double* at
    for i in range(rows):
        for j from 0 <= j < padded by LANES:
            at = stage + i * width + j
            x = load(at)
            store(at, keep(is_number(x), x * x))
            store(at + padded, keep(is_number(x), x))
            store(at + 2 * padded, keep(is_number(x), splat(1)))


cdef struct Pass:
    # One thread's share of a pass: the products with the columns from `left` to `right`.
    Py_ssize_t left, right, height, width
    bint single
    Shift shift
    const double* derive
    double* stage  # a block of rows, `height` × `width`
    double* panel  # the same in strips, or the stage itself if that is narrow
    Layout at
    double* roots  # of the block's weights, if it has any
    Weights weights
    Powers* powers
    Lookahead ahead
    # Repeated rows round alike, so a long run of blocks is added up in two stages.
    double* recent
    Py_ssize_t recent_blocks
    double* last  # the products with a last column that has a vector to itself


@cython.final
cdef class Products:
    """Sums of products about a fixed centre, over some of a table's rows.

    The columns are the table's p, padded to `padded`; then, if `derive` is a matrix, the columns
    row @ derive; or, with `pairwise`, as `expand_gaps` lays them out. Only the products with the
    columns from `first` on are kept. The weights are raised to `power`: 0, 1 or 2.
    """
    cdef Table table, row_weights
    cdef bint omit, pairwise
    cdef int power
    cdef object derive, shift
    cdef Arena arena
    cdef Weights weights
    cdef Powers* powers
    cdef double* data
    cdef Py_ssize_t width, size
    cdef readonly Py_ssize_t padded, first, columns
    cdef readonly object values

    def __cinit__(self, Table table not None, Table weights, bint omit, shift, derive=None,
                  Py_ssize_t derived=0, bint pairwise=False, int power=1):
        self.table, self.row_weights, self.omit, self.pairwise = table, weights, omit, pairwise
        self.shift, self.derive, self.power = shift, derive, power
        self.padded = round_up(table.columns, LANES)
        self.first = self.padded if pairwise or derived else 0
        self.columns = 3 * self.padded if pairwise else (
            self.padded + derived if derived else table.columns)
        self.width = panel_width(round_up(self.columns - self.first, FLOAT_LANES))
        self.values = zeros((round_up(self.columns, LANES), self.width))
        self.data, self.size = doubles(self.values, 0), round_up(self.columns, LANES) * self.width
        self.arena = Arena()
        self.powers = <Powers*>self.arena.zeros(3 * round_up(self.columns, LANES))

    def add_rows(self, Py_ssize_t row, Py_ssize_t stop, bint single=False, int part=0,
                 int parts=1):
        """Add rows, in float32 arithmetic if `single`. Threads may share them out by `part`."""
        cdef Arena arena = Arena()
        cdef Pass job = self.new_pass(arena, stop - row, single, part, parts)
        cdef Py_ssize_t rows, blocks = 0
        with nogil:
            if job.roots == NULL:
                job.weights = unit_weights(splat(stop - row))
            while row < stop:
                rows = min(job.height, stop - row)
                look_ahead(&job.ahead, self.table, row + rows, min(job.height, stop - row - rows))
                self.prepare_block(&job, row, rows)
                self.multiply_block(&job, rows)
                row, blocks = row + rows, blocks + 1
                if row == stop or blocks % job.recent_blocks == 0:
                    self.flush(&job)
        if part == parts - 1:
            add_weights(&self.weights,
                        job.weights if job.roots == NULL else pooled_weights(job.weights))
        return self

    cdef Pass new_pass(self, Arena arena, Py_ssize_t rows, bint single, int part,
                       int parts) except *:
        cdef Py_ssize_t p = self.table.columns, kept = self.columns - self.first
        cdef Pass job
        job.single, job.shift, job.derive = single, shift_in(self.shift, p), NULL
        if self.derive is not None:
            job.derive = doubles(self.derive, p * round_up(kept, PADDING))
        job.left, job.right = self.boundary(part, parts), self.boundary(part + 1, parts)
        job.width = panel_width(self.columns)
        job.height = min(block_height(self.columns, kept), round_up(rows, LANES))
        job.stage = job.panel = arena.zeros(job.height * job.width)
        job.at = Layout(1, job.width // LANES)
        if single or self.columns > 64:  # the odd row staggers the strips across cache sets
            job.at = Layout(job.height + 1, 1)
            job.panel = arena.zeros(job.at.strip * round_up(self.columns, FLOAT_LANES))
        job.roots = arena.take(job.height) if self.omit or self.row_weights else NULL
        job.weights = no_sums().weights
        job.powers = self.powers if part == parts - 1 else <Powers*>arena.zeros(3 * job.width)
        job.ahead = new_lookahead(arena, job.height * p * (rows > 2 * job.height),
                                  max(job.height, p))
        job.recent_blocks, job.recent = <Py_ssize_t>sqrt(rows / job.height) + 8, self.data
        if parts == 1 and rows > 2 * job.recent_blocks * job.height and self.size < 2**17:
            job.recent = arena.zeros(self.size)
        job.last = NULL
        if self.columns % LANES == 1 and kept in (1, self.columns) and not single and (
                part == parts - 1):
            job.last = arena.zeros(job.width)
        return job

    cdef void prepare_block(self, Pass* job, Py_ssize_t row, Py_ssize_t rows) noexcept nogil:
        cdef Py_ssize_t i, p = self.table.columns, derived = self.columns - self.padded
        cdef Weights block = no_sums().weights
        cdef vec weight
        read(self.table, row, rows, 0, p, job.shift, job.stage, job.width)
        if job.roots != NULL:
            weigh_rows(self.row_weights, row, rows, self.omit, job.stage, job.width, p, job.roots)
            for i from 0 <= i < rows by LANES:
                weight = load(job.roots + i)
                add_weight(&block, weight)
                if self.power < 2:
                    store(job.roots + i,
                          root(weight) if self.power else keep(positive(weight), splat(1)))
            add_weights(&job.weights, block)
        if job.derive != NULL:
            multiply_rows(job.stage, job.width, rows, p, <const vec*>job.derive, derived,
                          job.stage + self.padded, job.width, &job.ahead)
        elif self.pairwise:
            expand_gaps(job.stage, job.width, rows, self.padded)

    cdef void multiply_block(self, Pass* job, Py_ssize_t rows) noexcept nogil:
        cdef double* products = job.recent + job.left - self.first
        cdef Py_ssize_t j
        for j from 0 <= j < job.right by LANES:
            if job.single:
                pack_strip(job.stage + j, job.width, rows, job.roots, <float*>job.panel
                           + j % FLOAT_LANES + (j - j % FLOAT_LANES) * job.at.strip, FLOAT_LANES,
                           &job.powers[j // LANES])
            else:
                pack_strip(job.stage + j, job.width, rows, job.roots, job.panel + j * job.at.strip,
                           job.at.row * LANES, &job.powers[j // LANES])
        if job.single:
            multiply_strips(<const fvec*>job.panel, job.at, rows, job.left, job.right, products,
                            self.width, &job.ahead)
            return
        multiply_strips(<const vec*>job.panel, job.at, rows, job.left,
                        job.right - (job.last != NULL), products, self.width, &job.ahead)
        if job.last != NULL:
            multiply_last_column(<const vec*>job.panel, job.at, rows, job.right - 1, job.last,
                                 &job.ahead)

    cdef void flush(self, Pass* job) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(0 if job.last == NULL else job.right):
            self.data[i * self.width + job.right - 1 - self.first] += job.last[i]
            job.last[i] = 0
        for i in range(0 if job.recent == self.data else self.size):
            self.data[i], job.recent[i] = self.data[i] + job.recent[i], 0

    cdef Py_ssize_t boundary(self, int part, int parts) noexcept:
        """The first column of a part. Parts hold about equal areas of the triangle."""
        if part == parts:
            return self.columns
        cdef double area = <double>self.columns * self.columns - <double>self.first * self.first
        cdef double column = sqrt(<double>self.first * self.first + area * part / parts)
        return self.first + (<Py_ssize_t>column - self.first) // PADDING * PADDING

    def add(self, Products other not None):
        """Add the sums over other rows of the same table."""
        cdef Py_ssize_t i
        with nogil:
            add_weights(&self.weights, other.weights)
            for i in range(round_up(self.columns, LANES) // LANES):
                add_powers(&self.powers[i], other.powers[i])
            for i in range(self.size):
                self.data[i] += other.data[i]
        return self

    def totals(self):
        """The count, weight and divisor of the rows."""
        return (<Py_ssize_t>lane(self.weights.count, 0), lane(self.weights.total, 0),
                lane(divisor_of(self.weights), 0))

    def sums(self):
        """The weighted sum of each column."""
        result = empty(self.columns)
        cdef double* out = doubles(result, self.columns)
        cdef Py_ssize_t j
        for j from 0 <= j < self.columns by LANES:
            store_first(out + j, self.powers[j // LANES].first, lanes_left(self.columns - j))
        return result

    def settle(self, bint last):
        """The means, as a shift, and the centred co-moments, which take the place of `values`.

        Unless `last`, return None if the sums lost digits, and improve the shift for another pass.
        """
        cdef Py_ssize_t j, p = self.columns
        means = empty((3, p))
        cdef Shift shift = shift_in(self.shift, p), mean = shift_in(means, p)
        cdef double* deviations = self.arena.take(2 * self.padded)
        cdef double* sums = deviations + self.padded
        cdef bint again = False
        cdef Centre centre
        cdef Powers powers
        cdef vec deviation
        cdef int k, count
        for j from 0 <= j < p by LANES:
            count, powers = lanes_left(p - j), self.powers[j // LANES]
            for k in range(count):
                (<double*>&powers.second)[k] = self.data[(j + k) * (self.width + 1)]
            centre = load_centre(shift, j, count)
            deviation = ratio_or_zero(powers.first, self.weights.total)
            store_centre(mean, j, mean_from(centre, deviation), count)
            store(sums + j, or_nan(is_finite(deviation), powers.first))
            store(deviations + j, or_nan(is_finite(deviation), deviation))
            again |= any_lane(recentre(&centre, powers, self.weights.total, 0.9))
            store_centre(shift, j, centre, count)
        if again and not last:
            return None
        with nogil:
            centre_products(self.data, self.width, p, sums, deviations)
        return means, ndarray((p, p), buffer=self.values)


cdef inline Py_ssize_t block_height(Py_ssize_t columns, Py_ssize_t kept) noexcept nogil:
    """Rows per block: few enough that the panels stay in cache, and enough to repay each
    tile's trip to the products."""
    if columns > 4 * kept and columns > 512:
        return 64
    return 128 if columns <= 16 else 64 if columns <= 64 else 128 if columns <= 256 else 256
