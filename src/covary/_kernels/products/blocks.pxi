# One task's sums of products, a block of rows at a time: by tiles, or by dots for a few columns.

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
    # The products with a last column that has a vector to itself, such as y after 32 predictors.
    # Its tiles would be mostly padding.
    double* last
    bint has_last
    vec* dots  # where the columns are few, the lanes of their products, and then their `Powers`


cdef Py_ssize_t block_height(Py_ssize_t columns, Py_ssize_t kept, bint by_rows) noexcept nogil:
    """Rows per block: few enough that the panels stay in cache, and enough to repay each
    tile's trip to the products, and to each column if they lie apart."""
    if (columns > 4 * kept and columns > 512) or (by_rows and 24 < columns <= 64):
        return 64
    return 128 if columns <= 256 else 256


cdef inline void pack_doubles(Pass* job, Py_ssize_t rows, const double* last) noexcept nogil:
    """From the right, so that the last column is in the panel when the others need it."""
    cdef Py_ssize_t j, step = job.at.row * LANES
    cdef vec products
    for j from (job.right - 1) // LANES * LANES >= j >= 0 by LANES:
        if job.roots or job.panel != job.stage:
            products = pack_strip(job.stage + j, job.width, rows, job.roots,
                                  job.panel + j * job.at.strip, step, last,
                                  &job.powers[j // LANES])
        else:
            products = pack_strip(job.stage + j, job.width, rows, NULL, <double*>NULL,
                                  job.width, last, &job.powers[j // LANES])
        if last:
            store(job.last + j, load(job.last + j) + products)


cdef class BlockSums(Job):
    """The columns are the table's p, padded to `padded`; then, if `derive` is a matrix, the columns
    row @ derive; or, with `pairwise`, as `expand_gaps` lays them out. Only the products with the
    columns from `first_kept` on are kept, in rows `width` apart. The weights are raised to
    `power`: 0, 1 or 2. With `single`, the products within a block are float32.
    """
    cdef Table table, row_weights
    cdef bint omit, pairwise, single, by_dots
    cdef int power
    cdef Shift shift
    cdef const double* derive
    cdef Py_ssize_t padded, first_kept, columns, width, cells
    cdef Py_ssize_t recent_blocks

    cdef Pass dots_pass(self, Arena arena, Py_ssize_t rows) except *:
        cdef Py_ssize_t p = self.columns, columns = round_up(p, SQUARE)
        cdef Pass job = self.new_pass(arena, rows, DOT_ROWS if p <= 5 else DOT_ROWS // 2,
                                      p > 3 and self.table.rows * p > 2**20)
        job.stage = arena.take(columns * DOT_STEP)
        fill_with(0, job.stage + p * DOT_STEP, (columns - p) * DOT_STEP)
        job.dots = <vec*>arena.array(p * (columns + 3), sizeof(vec))
        return job

    cdef Pass tiles_pass(self, Arena arena, Py_ssize_t rows, bint every_column) except *:
        cdef Py_ssize_t height = block_height(self.columns, self.columns - self.first_kept,
                                              self.table.by_rows)
        cdef Pass job = self.new_pass(arena, rows, min(height, round_up(rows, LANES)), True)
        job.stage = job.panel = arena.zeros(job.height * job.width)
        job.at = Layout(1, job.width // LANES)
        cdef Py_ssize_t size = (job.height + 1) * round_up(self.columns, FLOAT_LANES)
        if self.single or self.columns > 64:  # the odd row staggers the strips across cache sets
            job.at = Layout(job.height + 1, 1)
            job.panel = arena.zeros(size) if self.single else arena.take(size)
        job.last, job.recent = arena.zeros(4 * job.width), NULL
        if every_column and rows > 2 * self.recent_blocks * job.height and self.cells < 2**17:
            job.recent = arena.zeros(self.cells)
        return job

    cdef Pass new_pass(self, Arena arena, Py_ssize_t rows, Py_ssize_t height,
                       bint fetch_ahead) except *:
        cdef Py_ssize_t p = self.table.columns
        cdef Pass job
        arena.leave_gap()
        self.recent_blocks = <Py_ssize_t>sqrt(rows // height) + 8
        job.height, job.width = height, panel_width(self.columns)
        job.roots = arena.take(height) if self.omit or self.row_weights else NULL
        job.ahead = new_lookahead(arena, height * p * (fetch_ahead and rows > 2 * height),
                                  max(3 * height, p))
        return job

    cdef void sum_dots(self, Pass* job, Py_ssize_t row, Py_ssize_t stop,
                       Tally* tally) noexcept nogil:
        cdef Py_ssize_t j, rows, end, p = self.columns
        cdef Powers* powers = <Powers*>(job.dots + p * round_up(p, SQUARE))
        while row < stop:
            end = min(row + self.recent_blocks * job.height, stop)
            memset(job.dots, 0, p * (round_up(p, SQUARE) + 3) * sizeof(vec))
            while row < end:
                rows = min(job.height, end - row)
                look_ahead(&job.ahead, self.table, row + rows, min(job.height, stop - row - rows))
                read_columns(self.table, row, rows, self.shift, job.stage, DOT_STEP)
                if job.roots:
                    weigh_turned_rows(self.row_weights, row, rows, self.omit, job.stage, DOT_STEP,
                                      p, job.roots)
                    self.take_roots(job, rows)
                for j in range(p):
                    weigh_column(job.stage + j * DOT_STEP, rows, job.roots, &powers[j])
                add_all_dots(job.stage, rows, p, job.dots, &job.ahead)
                row += rows
            self.flush_dots(job.dots, powers, tally)

    cdef void flush_dots(self, const vec* dots, const Powers* powers, Tally* tally) noexcept nogil:
        cdef Py_ssize_t i, j, p = self.columns
        cdef Powers* sums
        for i in range(p):
            sums = &tally.powers[i // LANES]
            (<double*>&sums.first)[i % LANES] += total(powers[i].first)
            (<double*>&sums.bits)[i % LANES] += any_lane(~equal(powers[i].bits, zero()))
            for j in range(i, p):
                tally.products[i * self.width + j] += total(dots[i * p + j])

    cdef void sum_tiles(self, Pass* job, Py_ssize_t row, Py_ssize_t stop,
                        Tally* tally) noexcept nogil:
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
        if self.single:
            for j from 0 <= j < job.right by LANES:
                pack_strip(job.stage + j, job.width, rows, job.roots, <float*>job.panel
                           + j % FLOAT_LANES + (j - j % FLOAT_LANES) * job.at.strip, FLOAT_LANES,
                           NULL, &job.powers[j // LANES])
            multiply_strips(<const fvec*>job.panel, job.at, rows, job.left, job.right, products,
                            self.width, &job.ahead)
            return
        if job.has_last:
            pack_doubles(job, rows, job.panel + (job.right - 1) * job.at.strip)
        else:
            pack_doubles(job, rows, NULL)
        multiply_strips(<const vec*>job.panel, job.at, rows, job.left,
                        job.right - job.has_last, products, self.width, &job.ahead)

    cdef void flush(self, Pass* job, double* products) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(job.right if job.has_last else 0):
            products[i * self.width + job.right - 1 - self.first_kept] += job.last[i]
            job.last[i] = 0
        if job.recent != products:
            add_multiple(products, 1, job.recent, self.cells)
            fill_with(0, job.recent, self.cells)
