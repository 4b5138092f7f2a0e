# Centred rows times a matrix, plus a bias: predictions, scores, and rows from their scores.

cdef enum Route:
    VECTORS, TILES, FLOAT_TILES


cdef inline bint by_vectors(Table table, Py_ssize_t outputs) noexcept:
    """Whether so few outputs are better made one by one than from a copy of the rows."""
    if table.by_rows and goes_by_rows(table.blocks):
        return outputs == 1 or outputs <= min(table.columns // 16, 3, LANES)
    return outputs <= min(LANES, 2 * table.columns)


cdef inline void output_tile(const double* panel, const vector* matrix, Product shape,
                             int vectors, const vector* bias, written* out, Py_ssize_t stride,
                             Py_ssize_t rows, Py_ssize_t columns, Lookahead* ahead) noexcept nogil:
    """Write the first rows and columns of a tile of panel @ matrix + bias."""
    cdef vector sums[LANES * TILE_VECTORS]
    cdef vector value
    cdef int i, j, values = LANES if vector is vec else FLOAT_LANES
    cdef Py_ssize_t left = columns - (vectors - 1) * values
    cdef written* at
    multiply_tile(panel, matrix, shape, LANES, vectors, ahead, sums)
    for i in range(LANES):
        for j in range(vectors if i < rows else 0):
            value, at = sums[i * TILE_VECTORS + j] + bias[j], out + i * stride + j * values
            if vector is vec:
                store_reals(at, value, LANES if j + 1 < vectors else lanes_left(left))
            elif j + 1 < vectors or left >= values:
                (<fvec*>at)[0] = value
            else:
                store_first_singles(<float*>at, value, left)


cdef void output_rows(const double* panel, Py_ssize_t width, Py_ssize_t rows, Py_ssize_t depth,
                      const vector* matrix, Py_ssize_t columns, written* out,
                      Lookahead* ahead) noexcept nogil:
    """As `multiply_rows`, plus a bias that follows the matrix, into exactly these columns. If
    the matrix is float32, so is the start of each row of the panel."""
    cdef Py_ssize_t values = LANES if vector is vec else FLOAT_LANES
    cdef Product shape = Product(depth, width if vector is vec else 2 * width, 1,
                                 round_up(columns, PADDING) // values, 1, 0, False)
    cdef Py_ssize_t top, i, j, vectors, all_vectors = divide_up(columns, values)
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


@cython.final
cdef class ProjectJob(Job):
    cdef Table table
    cdef Shift shift
    cdef Patch out
    cdef const double* matrix
    cdef double** panels  # one per thread
    cdef Lookahead* aheads
    cdef Py_ssize_t row, height, width
    cdef Route route
    cdef bint checked, finite

    cdef void work(self, Task task) noexcept nogil:
        cdef Py_ssize_t i, rows
        cdef Patch out = self.out
        cdef Lookahead ahead
        for i from task.start <= i < task.stop by self.height:
            out.data, out.rows = self.out.data + i * out.row_stride, min(self.height, task.stop - i)
            if self.route == VECTORS:
                self.fill_by_vectors(self.row + i, out, self.panels[task.thread])
            else:
                ahead, rows = self.aheads[task.thread], min(self.height, task.stop - i - out.rows)
                look_ahead(&ahead, self.table, self.row + i + out.rows, rows)
                self.fill_by_tiles(self.row + i, out, self.panels[task.thread], &ahead)

    cdef void fill_by_vectors(self, Py_ssize_t row, Patch out, double* results) noexcept nogil:
        cdef Py_ssize_t i, v, p = self.table.columns, k = out.columns, step = self.height + 8
        cdef Matvec job = Matvec(self.shift, <double*>self.matrix, results, k, p + 1, step, False)
        cdef const double* runs[LANES]
        cdef Centre less_bias = no_centre()
        for v in range(k):
            for i from 0 <= i < out.rows by LANES:
                store(results + v * step + i, zero())
        add_matvec(self.table, row, out.rows, p, &job)
        if self.checked and not all_are_finite(results, out.rows):
            self.finite = False
        for v in range(LANES):
            runs[v] = results + min(v, k - 1) * step
            (<double*>&less_bias.offset)[v] = -self.matrix[min(v, k - 1) * (p + 1) + p]
        cdef double* rows = <double*>out.data if out.kind == FLOAT64 else results + k * step
        if k == 1:
            shift_run(<const double*>results, out.rows, &less_bias, rows)
        else:
            interleave(runs, k, out.rows, less_bias, rows, k)
        if out.kind == FLOAT32:
            out.column_stride = sizeof(float)
            write(out, panel_patch(rows, 1, out.rows * k))

    cdef void fill_by_tiles(self, Py_ssize_t row, Patch out, double* panel,
                            Lookahead* ahead) noexcept nogil:
        cdef Py_ssize_t i, j, p = self.table.columns, width = self.width, rows = out.rows
        read(self.table, row, rows, 0, p, self.shift, panel, width)
        memset(panel + rows * width, 0, (round_up(rows, LANES) - rows) * width * sizeof(double))
        for i in range(rows if self.checked else 0):
            if not all_are_finite(panel + i * width, p):
                self.finite = False
        if self.route == FLOAT_TILES:
            for i in range(rows):
                for j from 0 <= j < p by LANES:
                    store_floats(<float*>(panel + i * width) + j, load(panel + i * width + j))
            output_rows(panel, width, rows, p, <const fvec*>self.matrix, out.columns,
                        <float*>out.data, ahead)
        elif out.kind == FLOAT32:
            output_rows(panel, width, rows, p, <const vec*>self.matrix, out.columns,
                        <float*>out.data, ahead)
        else:
            output_rows(panel, width, rows, p, <const vec*>self.matrix, out.columns,
                        <double*>out.data, ahead)


@cython.final
cdef class LaidOut:
    """A matrix and then a bias: by columns for vectors, by padded rows for tiles."""
    cdef Arena arena
    cdef double* values

    def __cinit__(self, coefficients, bias, Route route, bint brief):
        cdef Table matrix = Table([coefficients]), biases
        cdef Py_ssize_t i, j, p = matrix.rows, k = matrix.columns, width = round_up(k, PADDING)
        self.arena = Arena(brief)
        self.values = self.arena.take((p + 1) * (k if route == VECTORS else width) + width)
        cdef double* last = self.values + ((p + 1) * k if route == VECTORS else p * width)
        for i in range(0 if route == VECTORS else p + 1):
            for j from width - PADDING <= j < width by LANES:
                store(self.values + i * width + j, zero())
        if isinstance(bias, float):
            fill_with(bias, last, k)
        else:
            biases = Table([bias])
            assert biases.rows == k
            read_column(biases, 0, k, 0, no_centre(), last)
        if route == VECTORS:
            for j in range(k):
                read_column(matrix, 0, p, j, no_centre(), self.values + j * (p + 1))
                self.values[j * (p + 1) + p] = last[j]
            return
        for j from 0 <= j < k by PLAIN_SHIFT:
            read(matrix, 0, p, j, min(k - j, <Py_ssize_t>PLAIN_SHIFT), no_shift(), self.values + j,
                 width)
        for i from 0 <= i < (p + 1) * width * (route == FLOAT_TILES) by LANES:
            store_floats(<float*>self.values + i, load(self.values + i))


def project(Table table not None, shift, matrix, bias, bint narrow, bint float32_will_do,
            dict kept, bint checked=False, Py_ssize_t row=0, Py_ssize_t stop=-1):
    """(rows - shift) @ matrix + bias, in float32 if `narrow`. The shift may be None, and the bias
    a float. `kept` holds the matrix as it was laid out in earlier calls. If `checked`, return
    None where a row may not be finite."""
    cdef tuple shape = matrix.shape
    cdef Py_ssize_t thread, p = table.columns, k = shape[1] if len(shape) > 1 else 1
    cdef Kind kind = FLOAT32 if narrow else FLOAT64
    cdef Py_ssize_t n = (table.rows if stop < 0 else stop) - row, size = size_of(kind)
    assert shape[0] == p and row + n <= table.rows
    out = empty(<object>(n, k) if len(shape) > 1 else <object>n, NUMPY_TYPES[kind])
    if not n * k:
        return out
    cdef ProjectJob job = ProjectJob.__new__(ProjectJob)
    job.out = Patch(<char*>data_of(out, n * k, size), n, k, k * size, size, kind)
    job.table, job.row, job.checked, job.finite = table, row, checked, True
    job.route = VECTORS if by_vectors(table, k) else (
        FLOAT_TILES if float32_will_do and narrow and k > LANES else TILES)
    cdef LaidOut laid_out = None if kept is None else kept.get(job.route)
    if laid_out is None:
        laid_out = LaidOut(matrix, bias, job.route, kept is None)
        if kept is not None:
            kept[job.route] = laid_out
    cdef Arena arena = Arena()
    job.matrix = laid_out.values
    job.shift = no_shift_for(p, arena) if shift is None else shift_in(shift, p)
    cdef double cost = 6 + p + 1.5 * k + p / 5.0 * round_up(k, 1 if job.route == VECTORS else LANES)
    if job.route == VECTORS:
        job.cut(n, cost, matvec_task(table, n, cost))
        job.height = min(matvec_height(table, False), max(2048 // k // 8 * 8, 256))
    else:
        job.cut(n, cost, round_up(task_length(n, cost, 8), 8))
        job.width = panel_width(p)
        job.height = max(OUTPUT_PANEL // job.width // 8 * 8, 32 if table.by_rows else 128)
    job.height = min(job.height, job.length)
    job.panels = <double**>arena.array(job.threads, sizeof(double*))
    job.aheads = <Lookahead*>arena.array(job.threads, sizeof(Lookahead))
    for thread in range(job.threads):
        arena.leave_gap()
        if job.route == VECTORS:
            job.panels[thread] = arena.take(2 * k * (job.height + 8))
        else:
            job.panels[thread] = arena.take(job.height * job.width)
            job.aheads[thread] = new_lookahead(
                arena, job.height * p * (n * p > 2**17 and p * k > 64), p)
    job.run()
    return out if job.finite else None
