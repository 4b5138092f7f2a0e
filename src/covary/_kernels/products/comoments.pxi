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


cdef struct Tally:
    Weights weights
    Powers* powers
    double* products


cdef struct Pass:
    # A thread's working memory, and its task: the products with the columns from `left` to `right`.
    Py_ssize_t left, right, height, width
    double* stage  # a block of rows, `height` × `width`
    double* panel  # the same in strips, or the stage itself if that is narrow
    Layout at
    double* roots  # of the block's weights, if it has any
    Weights weights
    Powers* powers
    Lookahead ahead
    # Repeated rows round alike, so a long run of blocks is added up in two stages.
    double* recent
    double* last  # the products with a last column that has a vector to itself
    bint has_last
    vec* dots  # where the columns are few, the lanes of their products, and then their `Powers`


@cython.final
cdef class Products(Job):
    """Sums of products about a fixed centre, from one pass over a table's rows.

    The columns are the table's p, padded to `padded`; then, if `derive` is a matrix, the columns
    row @ derive; or, with `pairwise`, as `expand_gaps` lays them out. Only the products with the
    columns from `first_kept` on are kept. The weights are raised to `power`: 0, 1 or 2. With
    `single`, the products within a block are float32.
    """
    cdef Table table, row_weights
    cdef bint omit, pairwise, single
    cdef int power
    cdef object centres
    cdef Shift shift
    cdef const double* derive
    cdef Arena arena
    cdef Tally total
    cdef Tally* tallies  # one per slot, or none if the tasks share the total by its columns
    cdef Pass* passes
    cdef Py_ssize_t width, cells, recent_blocks, row, stop
    cdef Py_ssize_t few  # the columns, derived ones included, if they are few enough for dots
    cdef double* lost  # what adding up the tallies has rounded away
    cdef Py_ssize_t padded, first_kept, columns
    cdef object values

    def __cinit__(self, Table table not None, Table weights, bint omit, shift, derive=None,
                  Py_ssize_t derived=0, bint pairwise=False, int power=1, bint single=False):
        cdef Py_ssize_t n = table.rows, p = table.columns
        self.table, self.row_weights, self.omit, self.pairwise = table, weights, omit, pairwise
        self.centres, self.shift, self.power, self.single = shift, shift_in(shift, p), power, single
        self.padded = round_up(p, LANES)
        self.first_kept = self.padded if pairwise or derived else 0
        self.columns = 3 * self.padded if pairwise else self.padded + derived if derived else p
        if derived:
            self.derive = doubles(derive, p * round_up(derived, PADDING))
        self.width = panel_width(round_up(self.columns - self.first_kept, FLOAT_LANES))
        self.values = zeros((round_up(self.columns, LANES), self.width))
        self.cells, self.arena = round_up(self.columns, LANES) * self.width, Arena()
        self.total.products = doubles(self.values, self.cells)
        self.total.powers = <Powers*>self.arena.zeros(3 * round_up(self.columns, LANES))
        cdef Py_ssize_t kept = derived or (3 * p if pairwise else p)
        cdef double cost = p + 12 + p * (4 * p if pairwise else 2 * derived or p / 2.0) / 5.0
        cdef Py_ssize_t longest = round_up(<Py_ssize_t>(2**30 / cost) + 1, 256)
        if p + derived <= FEW_COLUMNS and n >= 96 and not (pairwise or single):
            self.few, cost = p + derived, 2 + 1.5 * p + p * (2 * derived or p / 2.0) / 5.0
        if kept <= 64 or (kept <= 1024 and n >= 8 * kept):
            # Each task has its own matrix, so give it enough rows to be worth one.
            self.share_rows(cost, task_length(n, cost, min(16 * kept, n // 2 or 1, longest)))
        else:
            self.share_columns(cost, min(longest, n))

    cdef int share_rows(self, double cost, Py_ssize_t rows) except -1:
        self.cut(self.table.rows, cost, rows, 16 if self.cells < 2**13 else 2)
        cdef Arena scratch = self.prepare(min(rows, self.table.rows), True)
        cdef Py_ssize_t slot, powers = 3 * round_up(self.columns, LANES)
        if rows < self.table.rows:
            self.tallies = <Tally*>scratch.array(self.slots, sizeof(Tally))
            self.lost = scratch.zeros(self.cells)
            for slot in range(self.slots):
                scratch.leave_gap()
                self.tallies[slot].products = scratch.take(self.cells + powers)
                self.tallies[slot].powers = <Powers*>(self.tallies[slot].products + self.cells)
        self.row, self.stop = 0, self.table.rows
        self.run()
        del scratch

    cdef int share_columns(self, double cost, Py_ssize_t rows) except -1:
        """No sum depends on how the columns are shared, so each thread can take one part."""
        cdef int parts = min(thread_count(), self.columns // 32 + 1) if (
            cost * rows > 4 * SHORTEST_TASK) else 1
        self.cut(parts, cost * self.table.rows / parts, 1)
        cdef Arena scratch = self.prepare(rows, False)
        self.stop = 0
        while self.stop < self.table.rows:
            self.row, self.stop = self.stop, min(self.stop + rows, self.table.rows)
            self.run()
        del scratch

    cdef Arena prepare(self, Py_ssize_t rows, bint whole):
        """Working memory for tasks of so many rows, and of the `whole` matrix or a part."""
        cdef Arena arena = Arena()
        cdef Py_ssize_t thread, p = self.table.columns
        cdef Py_ssize_t height = min(block_height(self.columns, self.columns - self.first_kept),
                                     round_up(rows, LANES))
        cdef Pass* job
        height = DOT_ROWS // (1 + (self.few > 5)) if self.few else height
        self.recent_blocks = <Py_ssize_t>sqrt(rows // height) + 8
        self.passes = <Pass*>arena.array(self.threads, sizeof(Pass))
        for thread in range(self.threads):
            arena.leave_gap()
            job = &self.passes[thread]
            job.height, job.width = height, panel_width(self.columns)
            job.roots = arena.take(height) if self.omit or self.row_weights else NULL
            job.ahead = new_lookahead(arena, height * p * (rows > 2 * height and (
                not self.few or (p > 3 and self.table.rows * p > 2**20))), max(3 * height, p))
            if self.few:
                job.stage = arena.take(round_up(self.few, SQUARE) * DOT_STEP)
                memset(job.stage + self.few * DOT_STEP, 0, (round_up(self.few, SQUARE) - self.few) * DOT_STEP * 8)
                job.dots = <vec*>arena.take(LANES * self.few * (round_up(self.few, SQUARE) + 3))
                continue
            job.stage = job.panel = arena.zeros(height * job.width)
            job.at = Layout(1, job.width // LANES)
            if self.single or self.columns > 64:  # the odd row staggers the strips across cache sets
                job.at = Layout(height + 1, 1)
                job.panel = arena.take(job.at.strip * round_up(self.columns, FLOAT_LANES))
                if self.single:
                    memset(job.panel, 0, job.at.strip * round_up(self.columns, FLOAT_LANES) * 8)
            job.last = arena.zeros(4 * job.width)
            job.recent = NULL
            if whole and rows > 2 * self.recent_blocks * height and self.cells < 2**17:
                job.recent = arena.zeros(self.cells)
        return arena

    cdef void work(self, Task task) noexcept nogil:
        cdef Pass job = self.passes[task.thread]
        cdef Tally* tally = &self.total
        cdef Py_ssize_t row = self.row, stop = self.stop
        job.left, job.right = self.first_kept, self.columns
        if self.tallies:
            tally, row, stop = &self.tallies[task.slot], task.start, task.stop
            tally.weights = no_sums().weights
            memset(tally.products, 0, (self.cells + 3 * round_up(self.columns, LANES)) * 8)
        else:
            job.left, job.right = self.boundary(task.start), self.boundary(task.stop)
        job.weights = no_sums().weights if job.roots else unit_weights(splat(stop - row))
        if self.few:
            self.sum_dots(&job, row, stop, tally)
        else:
            self.sum_tiles(&job, row, stop, tally)
        if job.right == self.columns:
            add_weights(&tally.weights, pooled_weights(job.weights) if job.roots else job.weights)

    cdef void sum_dots(self, Pass* job, Py_ssize_t row, Py_ssize_t stop, Tally* tally) noexcept nogil:
        cdef Py_ssize_t i, j, rows, end, q = self.few, p = self.table.columns
        cdef Py_ssize_t first = p if self.derive else 0, padding = self.first_kept - first
        cdef Powers* powers = <Powers*>(job.dots + q * round_up(q, SQUARE))
        cdef double* sums
        while row < stop:
            end = min(row + self.recent_blocks * job.height, stop)
            memset(job.dots, 0, q * (round_up(q, SQUARE) + 3) * sizeof(vec))
            while row < end:
                rows = min(job.height, end - row)
                look_ahead(&job.ahead, self.table, row + rows, min(job.height, stop - row - rows))
                read_columns(self.table, row, rows, self.shift, job.stage, DOT_STEP)
                if job.roots:
                    weigh_rows(self.row_weights, row, rows, False, NULL, 0, 0, job.roots)
                    drop_incomplete(job.stage, rows, p * self.omit, job.roots)
                    self.take_roots(job, rows)
                for j in range(p, q):
                    combine_columns(job.stage, rows, p, self.derive + j - p,
                                    round_up(q - p, PADDING), job.stage + j * DOT_STEP)
                for j in range(q):
                    weigh_column(job.stage + j * DOT_STEP, rows, job.roots, &powers[j])
                add_all_dots(job.stage, rows, first, q, job.dots, &job.ahead)
                row += rows
            for i in range(q):
                end = i + padding * (i >= p)
                sums = <double*>&tally.powers[end // LANES] + end % LANES
                sums[0] += total(powers[i].first)
                sums[2 * LANES] += any_lane(~equal(powers[i].bits, zero()))
                for j in range(max(i, first), q):
                    tally.products[end * self.width + j - first] += total(job.dots[i * q + j])

    cdef void sum_tiles(self, Pass* job, Py_ssize_t row, Py_ssize_t stop, Tally* tally) noexcept nogil:
        cdef Py_ssize_t rows, blocks = 0
        cdef bint is_last = job.right == self.columns  # only that part sums the columns themselves
        job.powers = tally.powers if is_last else <Powers*>(job.last + job.width)
        job.has_last = is_last and self.columns % LANES == 1 and not self.single and (
            self.columns - self.first_kept in (1, self.columns))
        job.recent = job.recent if job.recent else tally.products
        while row < stop:
            rows = min(job.height, stop - row)
            look_ahead(&job.ahead, self.table, row + rows, min(job.height, stop - row - rows))
            self.prepare_block(job, row, rows)
            self.multiply_block(job, rows)
            row, blocks = row + rows, blocks + 1
            if row == stop or blocks % self.recent_blocks == 0:
                self.flush(job, tally.products)

    cdef int gather(self, int slot, bint is_first) except -1:
        cdef Py_ssize_t i
        cdef vec part, error
        if self.tallies:
            add_weights(&self.total.weights, self.tallies[slot].weights)
            for i in range(round_up(self.columns, LANES) // LANES):
                add_powers(&self.total.powers[i], self.tallies[slot].powers[i])
            for i in range(self.cells // LANES):
                part = (<vec*>self.tallies[slot].products)[i] + (<vec*>self.lost)[i]
                error = sum_error((<vec*>self.total.products)[i], part)
                (<vec*>self.lost)[i] = keep(is_number(error), error)
                (<vec*>self.total.products)[i] += part

    cdef void take_roots(self, Pass* job, Py_ssize_t rows) noexcept nogil:
        """Add up a block's weights, and leave in their place the root of their power."""
        cdef Weights block = no_sums().weights
        cdef Py_ssize_t i
        cdef vec weight
        for i from 0 <= i < rows by LANES:
            weight = load(job.roots + i)
            add_weight(&block, weight)
            if self.power < 2 and self.row_weights is not None:
                store(job.roots + i,
                      root(weight) if self.power else keep(positive(weight), splat(1)))
        add_weights(&job.weights, block)

    cdef void prepare_block(self, Pass* job, Py_ssize_t row, Py_ssize_t rows) noexcept nogil:
        cdef Py_ssize_t p = self.table.columns, derived = self.columns - self.padded
        read(self.table, row, rows, 0, p, self.shift, job.stage, job.width)
        if job.roots != NULL:
            weigh_rows(self.row_weights, row, rows, self.omit, job.stage, job.width, p, job.roots)
            self.take_roots(job, rows)
        if self.derive != NULL:
            multiply_rows(job.stage, job.width, rows, p, <const vec*>self.derive, derived,
                          job.stage + self.padded, job.width, &job.ahead)
        elif self.pairwise:
            expand_gaps(job.stage, job.width, rows, self.padded)

    cdef void multiply_block(self, Pass* job, Py_ssize_t rows) noexcept nogil:
        cdef double* products = job.recent + job.left - self.first_kept
        cdef Py_ssize_t j
        for j from 0 <= j < job.right by LANES:
            if self.single:
                pack_strip(job.stage + j, job.width, rows, job.roots, <float*>job.panel
                           + j % FLOAT_LANES + (j - j % FLOAT_LANES) * job.at.strip, FLOAT_LANES,
                           &job.powers[j // LANES])
            else:
                pack_strip(job.stage + j, job.width, rows, job.roots, job.panel + j * job.at.strip,
                           job.at.row * LANES, &job.powers[j // LANES])
        if self.single:
            multiply_strips(<const fvec*>job.panel, job.at, rows, job.left, job.right, products,
                            self.width, &job.ahead)
            return
        multiply_strips(<const vec*>job.panel, job.at, rows, job.left,
                        job.right - job.has_last, products, self.width, &job.ahead)
        if job.has_last:
            multiply_last_column(<const vec*>job.panel, job.at, rows, job.right - 1, job.last,
                                 &job.ahead)

    cdef void flush(self, Pass* job, double* products) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(job.right if job.has_last else 0):
            products[i * self.width + job.right - 1 - self.first_kept] += job.last[i]
            job.last[i] = 0
        for i in range(0 if job.recent == products else self.cells):
            products[i], job.recent[i] = products[i] + job.recent[i], 0

    cdef Py_ssize_t boundary(self, Py_ssize_t part) noexcept nogil:
        """The first column of a part. Parts hold about equal areas of the triangle."""
        if part == self.size:
            return self.columns
        cdef double first = self.first_kept, area = self.columns * self.columns - first * first
        cdef double column = sqrt(first * first + area * part / self.size)
        return self.first_kept + <Py_ssize_t>(column - first) // PADDING * PADDING

    def totals(self):
        """The count, weight and divisor of the rows."""
        return (<Py_ssize_t>lane(self.total.weights.count, 0), lane(self.total.weights.total, 0),
                lane(divisor_of(self.total.weights), 0))

    def uncentred(self):
        """The products as they were summed, as a full matrix that takes the place of `values`."""
        fill_in(self.total.products, self.width, self.columns, NULL, NULL)
        return ndarray((self.columns, self.columns), buffer=self.values)

    def with_derived(self):
        """The co-moments of the table's columns with the derived ones, and of those."""
        cdef Py_ssize_t i, j, at, p = self.table.columns, k = self.columns - self.padded
        result = empty((p + k, k))
        cdef double* out = doubles(result, (p + k) * k)
        cdef double* sums = self.arena.take(self.columns + LANES)
        for j from 0 <= j < self.columns by LANES:
            store(sums + j, self.total.powers[j // LANES].first)
        cdef double weight = lane(self.total.weights.total, 0)
        for i in range(p + k):
            at = i if i < p else self.padded + i - p
            for j in range(k):
                out[i * k + j] = out[(p + j) * k + i - p] if j < i - p else (
                    self.total.products[at * self.width + j]
                    - sums[at] * (sums[self.padded + j] / weight))
        return result[:p], result[p:]

    def settle(self, bint last):
        """The means, as a shift, and the centred co-moments, which take the place of `values`.

        Unless `last`, return None if the sums lost digits, and improve the shift for another pass.
        """
        cdef Py_ssize_t j, p = self.columns
        means = empty((3, p))
        cdef Shift shift = self.shift, mean = shift_in(means, p)
        cdef double* deviations = self.arena.take(2 * self.padded)
        cdef double* sums = deviations + self.padded
        cdef bint again = False
        cdef Centre centre
        cdef Powers powers
        cdef vec deviation
        cdef int k, count
        for j from 0 <= j < p by LANES:
            count, powers = lanes_left(p - j), self.total.powers[j // LANES]
            for k in range(count):
                (<double*>&powers.second)[k] = self.total.products[(j + k) * (self.width + 1)]
            centre = load_centre(shift, j, count)
            deviation = ratio_or_zero(powers.first, self.total.weights.total)
            store_centre(mean, j, mean_from(centre, deviation), count)
            store(sums + j, or_nan(is_finite(deviation), powers.first))
            store(deviations + j, or_nan(is_finite(deviation), deviation))
            again |= any_lane(recentre(&centre, powers, self.total.weights.total, 0.9))
            store_centre(shift, j, centre, count)
        if again and not last:
            return None
        with nogil:
            fill_in(self.total.products, self.width, p, sums, deviations)
        return means, ndarray((p, p), buffer=self.values)


cdef inline Py_ssize_t block_height(Py_ssize_t columns, Py_ssize_t kept) noexcept nogil:
    """Rows per block: few enough that the panels stay in cache, and enough to repay each
    tile's trip to the products."""
    if columns > 4 * kept and columns > 512:
        return 64
    return 128 if columns <= 16 else 64 if columns <= 64 else 128 if columns <= 256 else 256
