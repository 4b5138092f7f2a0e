# Centred rows, each column times a factor.

cdef enum:
    OUTPUT_PANEL = 2048  # values
    OUTPUT_STRIP = 256  # columns

ctypedef fused written:
    double
    float


cdef inline void store_reals(written* out, vec v, int count) noexcept nogil:
    if written is double:
        store_first(out, v, count)
    elif count == LANES:
        store_floats(out, v)
    else:
        store_first_floats(out, v, count)


cdef void write(Patch target, Patch panel) noexcept nogil:
    """Copy a panel to float64 or float32 values with any strides."""
    cdef Py_ssize_t _, j, whole = 0
    cdef const double* values = <const double*>panel.data
    if target.kind == FLOAT32 and target.column_stride == sizeof(float):
        whole = panel.columns // LANES * LANES
    for _ in range(panel.rows):
        for j from 0 <= j < whole by LANES:
            store_floats(<float*>target.data + j, load(values + j))
        for j in range(whole, panel.columns):
            if target.kind == FLOAT32:
                (<float*>(target.data + j * target.column_stride))[0] = <float>values[j]
            else:
                (<double*>(target.data + j * target.column_stride))[0] = values[j]
        target.data, values = target.data + target.row_stride, values + panel.columns


cdef inline mask scale_down(const real* values, Py_ssize_t stride, written* out,
                            Py_ssize_t out_stride, Py_ssize_t rows, Py_ssize_t ahead, int count,
                            Centre centre, vec factor) noexcept nogil:
    """Centre and scale `count` values of each row. Return the lanes that met an infinity."""
    cdef Py_ssize_t i
    cdef mask infinite = positive(zero())
    cdef vec value
    for i in range(rows):
        prefetch(<const char*>values + i * stride + ahead)
        value = centred_part(values, i * stride, count, centre) * factor
        infinite |= equal(magnitude(value), splat(INFINITY))
        store_reals(<written*>(<char*>out + i * out_stride), value, count)
    return infinite


cdef bint scale_patch(const real* values, written* out, const Patch* source, Py_ssize_t out_stride,
                      Shift shift, const double* factor, bint one_column) noexcept nogil:
    """Return whether no result is infinite. `one_column` comes as a patch of one row."""
    cdef Py_ssize_t j, height, rows = source.rows, stride = source.row_stride
    cdef Py_ssize_t whole = source.columns // LANES * LANES
    cdef Py_ssize_t ahead = stride * (8 + READ_AHEAD // (source.columns * <Py_ssize_t>sizeof(real)))
    cdef int rest = source.columns - whole
    cdef mask infinite = positive(zero())
    if one_column:
        infinite |= scale_down(values, LANES * sizeof(real), out, LANES * sizeof(written),
                               whole // LANES, READ_AHEAD, LANES, column_centre(shift, 0),
                               splat(factor[0]))
        infinite |= scale_down(values + whole, 0, out + whole, 0, rest > 0, 0, rest,
                               column_centre(shift, 0), splat(factor[0]))
    while rows and not one_column:
        height = min(rows, 4 if source.columns > LANES else rows)
        for j from 0 <= j < whole by LANES:
            infinite |= scale_down(values + j, stride, out + j, out_stride, height, ahead, LANES,
                                   load_centre(shift, j, LANES), load(factor + j))
        if rest:
            infinite |= scale_down(values + whole, stride, out + whole, out_stride, height, ahead,
                                   rest, load_centre(shift, whole, rest),
                                   load_first(factor + whole, rest))
        values = <const real*>(<const char*>values + height * stride)
        out, rows = <written*>(<char*>out + height * out_stride), rows - height
    return not any_lane(infinite)


cdef bint scale_into(const Patch* source, const Patch* target, Shift shift, const double* factor,
                     bint one_column) noexcept nogil:
    cdef const void* values = source.data
    cdef Py_ssize_t stride = target.row_stride
    if source.kind == FLOAT32 and target.kind == FLOAT32:
        return scale_patch(<const float*>values, <float*>target.data, source, stride, shift, factor,
                           one_column)
    if source.kind == FLOAT32:
        return scale_patch(<const float*>values, <double*>target.data, source, stride, shift,
                           factor, one_column)
    if target.kind == FLOAT32:
        return scale_patch(<const double*>values, <float*>target.data, source, stride, shift,
                           factor, one_column)
    return scale_patch(<const double*>values, <double*>target.data, source, stride, shift, factor,
                       one_column)


@cython.final
cdef class CentreJob(Job):
    """A task takes some rows of `out` or, if its columns are many and contiguous, some of those."""
    cdef Table table, out
    cdef Shift shift
    cdef const double* factor
    cdef Py_ssize_t row, column  # of the table, for the first entry of `out`
    cdef bint whole_columns, finite

    cdef void work(self, Task task) noexcept nogil:
        cdef Py_ssize_t i, j, rows = self.out.rows, columns = self.out.columns
        cdef Py_ssize_t height = OUTPUT_PANEL // min(columns, <Py_ssize_t>OUTPUT_STRIP)
        if self.out.by_rows:
            for i from task.start <= i < task.stop by height:
                for j from 0 <= j < columns by OUTPUT_STRIP:
                    self.fill(i, min(height, task.stop - i), j,
                              min(columns - j, <Py_ssize_t>OUTPUT_STRIP))
        elif self.whole_columns:
            for j in range(task.start, task.stop):
                for i from 0 <= i < rows by OUTPUT_PANEL:
                    self.fill(i, min(rows - i, <Py_ssize_t>OUTPUT_PANEL), j, 0)
        else:
            for i from task.start <= i < task.stop by OUTPUT_PANEL:
                for j in range(columns):
                    self.fill(i, min(task.stop - i, <Py_ssize_t>OUTPUT_PANEL), j, 0)

    cdef void fill(self, Py_ssize_t i, Py_ssize_t rows, Py_ssize_t j,
                   Py_ssize_t columns) noexcept nogil:
        """Fill a rectangle of `out`: of one column, if `columns` is 0."""
        cdef double spare[OUTPUT_PANEL + LANES]
        cdef Py_ssize_t row = self.row + i, column = self.column + j
        cdef Shift shift = shift_from(self.shift, column)
        cdef Patch source = patch_at(block_of(self.table, column), row, column)
        cdef Patch target = patch_at(self.out.blocks, i, j)
        if not columns:
            source, target = turned(source), turned(target)
        cdef Patch panel = panel_patch(spare, rows if columns else 1, columns or rows)
        if not float_rows(&source, panel.rows, panel.columns, spare):
            if columns:
                read(self.table, row, rows, column, columns, shift, spare, columns)
            else:
                read_column(self.table, row, rows, column, column_centre(shift, 0), spare)
            source, shift = panel, no_shift()
        cdef bint direct = has_float_rows(&target)
        if not scale_into(&source, &target if direct else &panel, shift, self.factor + column,
                          not columns):
            self.finite = False
        if not direct:
            write(target, panel)


cpdef center_rows(Table table, shift, factors, np.ndarray out, Py_ssize_t row=0,
                  Py_ssize_t column=0):
    """Fill `out` with the values from that row and column on, centred and times a factor per
    column. Return whether none of them is infinite."""
    assert table is not None and out is not None and np.PyArray_ISBEHAVED(out)
    cdef CentreJob job = CentreJob.__new__(CentreJob)
    job.table, job.out, job.row, job.column = table, table_of(out), row, column
    job.shift, job.factor = shift_in(shift, table.columns), doubles(factors, table.columns)
    cdef Py_ssize_t rows = job.out.rows, columns = job.out.columns
    assert row + rows <= table.rows and column + columns <= table.columns
    job.whole_columns = not (job.out.by_rows or table.by_rows) and columns >= 4 and (
        rows < LONGEST_TASK)
    job.finite = True
    if job.whole_columns:
        job.cut(columns, 2 * rows + 100, task_length(columns, 2 * rows + 100, 1))
    elif rows:
        job.cut(rows, 2 * columns + 4, task_length(rows, 2 * columns + 4, 4))
    job.run()
    return job.finite


cpdef np.ndarray output_like(Table table, int ndim):
    """An empty array of the table's shape and order."""
    cdef np.npy_intp[2] shape = [table.rows, table.columns]
    return new_array(ndim, shape, FLOAT32 if table.narrow else FLOAT64, not table.by_rows)


def center_plainly(str statistic, X, weights, double ddof, nan_policy):
    """Rows less their means, or None as from `answer_plainly`."""
    found = answer_plainly(statistic, X, None, weights, 0, ddof, nan_policy)
    if found is None:
        return None
    cdef Table table = table_of(X)
    out = output_like(table, table.chunks.ndim)
    center_rows(table, found, found[3], out)
    return out
