# Centred rows times a matrix, plus a bias: predictions, scores, and rows from their scores.


cdef inline void output_tile(const double* panel, const vector* matrix, Product shape,
                             int vectors, const vector* bias, written* out, Py_ssize_t stride,
                             Py_ssize_t rows, Py_ssize_t columns, Lookahead* ahead) noexcept nogil:
    """Write the first rows and columns of a tile of panel @ matrix + bias."""
    cdef vector sums[LANES * TILE_VECTORS]
    cdef vector value
    cdef int i, j, values = LANES if vector is vec else FLOAT_LANES
    cdef Py_ssize_t left = columns - (vectors - 1) * values
    cdef written* at
    multiply_tile(panel, matrix, shape, vectors, ahead, sums)
    for i in range(LANES):
        for j in range(vectors):
            if i >= rows:  # as a bound of the loop, this would push the sums out of the registers
                continue
            value, at = sums[i * TILE_VECTORS + j] + bias[j], out + i * stride + j * values
            if vector is vec:
                store_reals(at, value, LANES if j + 1 < vectors else lanes_left(left))
            elif j + 1 < vectors or left >= values:
                (<fvec*>at)[0] = value
            else:
                store_first_singles(<float*>at, value, left)


cdef void output_rows(const double* panel, Py_ssize_t width, Py_ssize_t rows, Py_ssize_t depth,
                      const vector* matrix, Py_ssize_t columns, written* out,
                      Lookahead* ahead, bint far) noexcept nogil:
    """As `multiply_rows`, plus a bias that follows the matrix, into exactly these columns. If
    the matrix is float32, so is the start of each row of the panel. `far` says that the output
    is too large for the cache."""
    cdef Py_ssize_t values = LANES if vector is vec else FLOAT_LANES
    cdef Product shape = Product(depth, width if vector is vec else 2 * width, 1,
                                 round_up(columns, PADDING) // values, 1, 0, False)
    cdef Py_ssize_t top, i, j, k, vectors, all_vectors = divide_up(columns, values)
    # Rows are finished a few at a time, unless that would stream a large matrix through the cache.
    cdef Py_ssize_t band = LANES if depth * columns < 2**15 else rows
    cdef const vector* bias = matrix + depth * shape.b_depth
    cdef written* at
    for top from 0 <= top < rows by band:
        j = 0
        while j < all_vectors:
            vectors = tile_vectors(all_vectors - j)
            vectors = vectors if vectors == TILE_VECTORS else min(vectors, 2)
            for i from top <= i < min(top + band, rows) by LANES:
                at = out + i * columns + j * values
                for k in range(LANES * vectors if far else 0):
                    prefetch(at + max(LANES * columns, 512) + k % LANES * columns
                             + k // LANES * values)
                if vectors == TILE_VECTORS:
                    output_tile(panel + i * width, matrix + j, shape, TILE_VECTORS, bias + j, at,
                                columns, rows - i, columns - j * values, ahead)
                elif vectors == 2:
                    output_tile(panel + i * width, matrix + j, shape, 2, bias + j, at, columns,
                                rows - i, columns - j * values, ahead)
                else:
                    output_tile(panel + i * width, matrix + j, shape, 1, bias + j, at, columns,
                                rows - i, columns - j * values, ahead)
            j += vectors


cdef void centre_singles(const Patch* source, Py_ssize_t rows, LaidOut laid_out, double* panel,
                         Py_ssize_t width) noexcept nogil:
    """Copy float32 rows, centred, to the start of each row of a panel."""
    cdef Py_ssize_t i, j, p = source.columns
    cdef const float* values
    cdef fvec* out
    cdef int count
    for i in range(rows):
        values = <const float*>(source.data + i * source.row_stride)
        out = <fvec*>(panel + i * width)
        for j from 0 <= j < p by FLOAT_LANES:
            count = min(p - j, <Py_ssize_t>FLOAT_LANES)
            out[j // FLOAT_LANES] = (lanes_of(values + j, count, out)
                                     - entries(<char*>laid_out.origin, j, count, out)
                                     - entries(<char*>laid_out.lacking, j, count, out))


cdef void side_by_side(const real* runs, Py_ssize_t step, Py_ssize_t count, Py_ssize_t rows,
                       double* out) noexcept nogil:
    """Make rows of `count` runs that start `step` apart."""
    cdef const real* some[LANES]
    cdef Py_ssize_t j, k
    for j from 0 <= j < count by LANES:
        for k in range(LANES):
            some[k] = runs + min(j + k, count - 1) * step
        interleave(some, lanes_left(count - j), rows, no_centre(), out + j, count)


@cython.final
cdef class ProjectJob(Job):
    cdef Table table
    cdef LaidOut laid_out
    cdef Patch out
    cdef double** panels  # one per thread
    cdef Lookahead* aheads
    cdef Py_ssize_t row, height, width
    cdef Route route
    cdef bint lengths, checked, finite

    cdef void work(self, Task task) noexcept nogil:
        cdef Py_ssize_t i, rows
        cdef Patch first, out = self.out
        cdef Lookahead ahead
        cdef double* panel = self.panels[task.thread]
        if self.route >= TILES:
            ahead = self.aheads[task.thread]
        for i from task.start <= i < task.stop by self.height:
            out.data, out.rows = self.out.data + i * out.row_stride, min(self.height, task.stop - i)
            if self.route < TILES:
                self.fill_by_vectors(self.row + i, out, panel)
            else:
                rows = min(self.height, task.stop - i - out.rows)
                look_ahead(&ahead, self.table, self.row + i + out.rows, rows)
                self.fill_by_tiles(self.row + i, out, panel, &ahead)
            if self.checked:  # a value that is not finite spoils every output of its row
                first = Patch(out.data, 1, out.rows, 0, out.row_stride, out.kind)
                widen(&first, panel, 0)
                if not all_are_finite(panel, out.rows):
                    self.finite = False

    cdef void fill_by_vectors(self, Py_ssize_t row, Patch out, double* runs) noexcept nogil:
        cdef Matvec job = self.laid_out.vectors
        cdef Py_ssize_t k = job.vectors, step = self.height + PADDING
        cdef bint direct = k == 1 and job.single == (out.kind == FLOAT32) and not self.lengths
        job.per_row, job.row_step = out.data if direct else <char*>runs, step
        job.far = self.size * self.table.columns > IN_CACHE
        matvec(self.table, row, out.rows, self.table.columns, &job)
        if self.lengths:
            lengths_across(runs, step, k, out.rows, <double*>out.data)
            return
        cdef double* rows = <double*>out.data if out.kind == FLOAT64 else runs + k * step * (k > 1)
        if k > 1 and job.single:
            side_by_side(<const float*>runs, step, k, out.rows, rows)
        elif k > 1:
            side_by_side(<const double*>runs, step, k, out.rows, rows)
        if out.kind == FLOAT32 and not direct:
            write(out, panel_patch(rows, 1, out.rows * k))

    cdef void fill_by_tiles(self, Py_ssize_t row, Patch out, double* panel,
                            Lookahead* ahead) noexcept nogil:
        cdef Py_ssize_t i, p = self.table.columns, width = self.width, rows = out.rows
        cdef const double* matrix = self.laid_out.values
        cdef bint far = self.size * out.row_stride > 2**24
        cdef Patch source = patch_at(self.table.blocks, row, 0)
        if (self.route == FLOAT_TILES and source.rows >= rows and source.columns == p
                and source.kind == FLOAT32 and has_float_rows(&source)):
            centre_singles(&source, rows, self.laid_out, panel, width)
        else:
            read(self.table, row, rows, 0, p, self.laid_out.shift, panel, width)
            for i in range(rows if self.route == FLOAT_TILES else 0):
                narrow_in_place(panel + i * width, p)
        memset(panel + rows * width, 0, (round_up(rows, LANES) - rows) * width * sizeof(double))
        if self.route == FLOAT_TILES:
            output_rows(panel, width, rows, p, <const fvec*>matrix, out.columns, <float*>out.data,
                        ahead, far)
        elif out.kind == FLOAT32:
            output_rows(panel, width, rows, p, <const vec*>matrix, out.columns, <float*>out.data,
                        ahead, far)
        else:
            output_rows(panel, width, rows, p, <const vec*>matrix, out.columns, <double*>out.data,
                        ahead, far)

    cdef int fill(self) except -1:
        cdef Py_ssize_t thread, n = self.out.rows, p = self.table.columns
        cdef Py_ssize_t k = self.laid_out.vectors.vectors
        cdef bint tiles = self.route >= TILES
        cdef double cost = 0.3 + p + p / 5.0 * round_up(k, LANES if tiles else 1)
        if k > 1 or self.table.by_rows:  # then each row's values are turned or added up
            cost += 2 + 1.5 * k
        if tiles:
            self.cut(n, cost, round_up(task_length(n, cost, 8), 8))
            self.width = panel_width(p)
            self.height = max(OUTPUT_PANEL // self.width // 8, 4 if self.table.by_rows else 16) * 8
        else:
            self.cut(n, cost, matvec_task(self.table, n, cost))
            self.height = min(matvec_height(self.table, False), max(LONG_RUN // k // 64 * 64, 256))
        self.height = even_height(self.length, self.height)
        cdef Arena arena = Arena()
        self.panels = <double**>arena.array(self.threads, sizeof(double*))
        self.aheads = <Lookahead*>arena.array(self.threads, sizeof(Lookahead))
        for thread in range(self.threads):
            arena.leave_gap()
            self.panels[thread] = arena.take(
                self.height * self.width if tiles else 2 * k * (self.height + PADDING))
            if tiles:
                self.aheads[thread] = new_lookahead(
                    arena, self.height * p * (n * p > 2**17 and p * k > 64), p)
        self.run()


@cython.final
cdef class Projector:
    """The map to (rows - shift) @ matrix + bias. The shift may be None, and scales nothing; the
    bias may be a float. One that is `checked` is for a single call, and gives None where a row
    may not be finite."""
    cdef Table matrix
    cdef object shift, bias
    cdef bint flat, float32_will_do, checked
    cdef list layouts  # by route

    def __cinit__(self, shift, matrix, bias, bint float32_will_do, bint checked=False):
        self.shift, self.matrix, self.bias = shift, table_of(matrix), bias
        self.flat = self.matrix.chunks.ndim == 1
        self.float32_will_do, self.checked, self.layouts = float32_will_do, checked, [None] * 4

    def apply(self, Table table not None, bint narrow=False, Py_ssize_t row=0, Py_ssize_t stop=-1):
        """To all the rows or some, in float32 if `narrow`."""
        return self.project(table, narrow, False, row, table.rows if stop < 0 else stop)

    def apply_plainly(self, X, bint keep_type):
        """To a plain array of the right width; None for anything else."""
        cdef Table table = plain_table(X)
        if table is None or table.columns != self.matrix.rows:
            return None
        cdef bint narrow = keep_type and table.narrow
        return self.project(table, narrow, False, 0, table.rows)

    def lengths(self, Table table not None):
        """The norm of each row's image."""
        return self.project(table, False, True, 0, table.rows)

    cdef project(self, Table table, bint narrow, bint lengths, Py_ssize_t row, Py_ssize_t stop):
        assert table.columns == self.matrix.rows and stop <= table.rows
        cdef Py_ssize_t n = stop - row, k = 1 if lengths else self.matrix.columns
        cdef Kind kind = FLOAT32 if narrow else FLOAT64
        cdef Py_ssize_t size = size_of(kind)
        cdef np.npy_intp[2] shape = [n, k]
        out = new_array(1 if self.flat or lengths else 2, shape, kind)
        if not n * k:
            return out
        cdef ProjectJob job = ProjectJob.__new__(ProjectJob)
        job.out = Patch(<char*>data_of(out, n * k, size), n, k, k * size, size, kind)
        job.table, job.row, job.lengths = table, row, lengths
        job.checked, job.finite = self.checked, True
        job.route = VECTORS if lengths else route_for(table, k, narrow and self.float32_will_do)
        job.laid_out = self.layouts[job.route] = self.layouts[job.route] or LaidOut(
            self.shift, self.matrix, self.bias, job.route, self.checked)
        job.fill()
        return out if job.finite else None
