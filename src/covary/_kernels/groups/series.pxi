# A statistic of each series, or pair of series, in each group.
#
# The fields of a record are vectors of neighbouring series or, if the series are few, numbers.

cdef enum:
    # The fields. Series and unweighted rows use only the first few.
    COUNT, X_FIRST, X_SECOND, X_ORIGIN, Y_FIRST, Y_SECOND, XY, Y_ORIGIN, WEIGHT, PAIRS


cdef inline Py_ssize_t record_fields(bint paired, bint weighted) noexcept nogil:
    return 10 if weighted else 8 if paired else 4


cdef inline void start_at(double* origin, const double* value, bint is_first) noexcept nogil:
    (<uint64_t*>origin)[0] |= (<const uint64_t*>value)[0] & -<uint64_t>is_first


cdef inline void scatter_numbers(const Batch* batch, double* records, bint paired, bint weighted,
                                 bint rounded, bint short_groups) noexcept nogil:
    """In short groups first rows are too many, and too hard to foresee, for a branch."""
    cdef const double* xs = batch.values[0]
    cdef const double* ys = batch.values[1]
    cdef const double* weights = batch.values[2]
    cdef double x, y = 0, weight = 1
    cdef double* record
    cdef bint is_first
    cdef Py_ssize_t i, rows = batch.rows
    for i in range(rows):
        prefetch(records + batch.places[i + 16])
        record, x = records + batch.places[i], xs[i]
        if paired:
            y = ys[i]
        if weighted:
            weight = weights[i]
        is_first = (<uint64_t*>record)[COUNT] == 0
        if short_groups or is_first:
            start_at(record + X_ORIGIN, xs + i, is_first)
            if paired:
                start_at(record + Y_ORIGIN, ys + i, is_first)
        x = x - record[X_ORIGIN] + batch.errors[0][i] if rounded else x - record[X_ORIGIN]
        record[COUNT] += 1
        record[X_FIRST] += weight * x
        record[X_SECOND] += weight * x * x
        if paired:
            y = y - record[Y_ORIGIN] + batch.errors[1][i] if rounded else y - record[Y_ORIGIN]
            record[Y_FIRST] += weight * y
            record[Y_SECOND] += weight * y * y
            record[XY] += weight * x * y
        if weighted:
            record[PAIRS] += weight * record[WEIGHT]
            record[WEIGHT] += weight


cdef inline void scatter_vectors(const Batch* batch, Py_ssize_t at, Py_ssize_t width, bint omit,
                                 double* records, bint paired, bint weighted,
                                 bint rounded) noexcept nogil:
    cdef const double* xs = batch.values[0]
    cdef const double* ys = batch.values[1]
    cdef vec x, y = zero(), weight = splat(1)
    cdef mask present, is_first, kept = equal(splat(omit), zero())
    cdef vec* record
    cdef Py_ssize_t i, rows = batch.rows
    for i in range(rows):
        record, x = <vec*>(records + batch.places[i]), load(xs + at)
        if paired:
            y = load(ys + at)
        present = kept | (is_number(x) & is_number(y))
        if weighted:
            weight = keep(present, load(batch.values[2] + at))
            present = positive(weight)
        is_first = present & equal(record[COUNT], zero())
        if any_lane(is_first):
            record[X_ORIGIN] = choose(is_first, x, record[X_ORIGIN])
            if paired:
                record[Y_ORIGIN] = choose(is_first, y, record[Y_ORIGIN])
        x -= record[X_ORIGIN]
        x = keep(present, x + load(batch.errors[0] + at) if rounded else x)
        record[COUNT] += keep(present, splat(1))
        record[X_FIRST] += weight * x
        record[X_SECOND] += weight * x * x
        if paired:
            y -= record[Y_ORIGIN]
            y = keep(present, y + load(batch.errors[1] + at) if rounded else y)
            record[Y_FIRST] += weight * y
            record[Y_SECOND] += weight * y * y
            record[XY] += weight * x * y
        if weighted:
            record[PAIRS] += weight * record[WEIGHT]
            record[WEIGHT] += weight
        at += width


cdef mask summarise_record(const vec* record, bint paired, bint weighted, bint underflowed,
                           Summary* out) noexcept nogil:
    """Return which lanes lost digits."""
    cdef Sums sums = no_sums()
    cdef vec unseen = splat(underflowed)
    cdef Centre x = no_centre(), y = no_centre()
    sums.weights = unit_weights(record[COUNT])
    if weighted:
        sums.weights = Weights(record[COUNT], record[WEIGHT], record[PAIRS])
    x.origin = record[X_ORIGIN]
    sums.x = Powers(record[X_FIRST], record[X_SECOND], record[X_SECOND] + unseen)
    if paired:
        y.origin, sums.xy = record[Y_ORIGIN], record[XY]
        sums.y = Powers(record[Y_FIRST], record[Y_SECOND], record[Y_SECOND] + unseen)
    summarise(&sums, x, y, paired, out)
    cdef mask lost = recentre(&x, sums.x, sums.weights.total, 0.999)
    lost |= less(out.xx * <double>MOST_ALIKE, sums.x.second * out.count)
    if paired:
        lost |= less(y_squares(out) * <double>MOST_ALIKE, sums.y.second * out.count)
    lost |= equal(magnitude(record[X_ORIGIN]), splat(INFINITY))  # which made its mean NaN
    if weighted:  # products of such weights underflow
        lost |= positive(out.count) & less(out.weight, splat(1e-100))
    return lost | recentre(&y, sums.y, sums.weights.total, 0.999) if paired else lost


@cython.final
cdef class SeriesScatter(Scatter):
    cdef Py_ssize_t column  # where the slabs in hand start
    cdef bint paired, weighted

    cdef void add_batch(self, Batch* batch, Py_ssize_t row, Py_ssize_t slab,
                        double* records) noexcept nogil:
        cdef Py_ssize_t j, width = self.width, column = self.column + slab * width
        cdef Py_ssize_t columns = min(width, self.x.columns - column)
        cdef bint paired = self.paired, weighted = self.weighted, omit = self.omit
        cdef bint short_groups = self.part_rows < 32 * self.groups
        if columns < width and row % self.part_rows == 0:
            for j in range(3):  # the lanes that no column fills
                memset(batch.panels[j], 0, batch.rows * width * sizeof(double))
        self.read_input(batch, 0, self.x, row, column, columns, width)
        if paired:
            self.read_input(batch, 1, self.y, row, column, columns, width)
        if weighted:
            self.read_input(batch, 2, self.weights, row, column, columns, width)
        if width == 1:
            self.leave_out(batch)
            if batch.rounded:
                scatter_numbers(batch, records, paired, weighted, True, True)
            elif weighted:
                scatter_numbers(batch, records, paired, True, False, short_groups)
            elif paired and short_groups:
                scatter_numbers(batch, records, True, False, False, True)
            elif paired:
                scatter_numbers(batch, records, True, False, False, False)
            elif short_groups:
                scatter_numbers(batch, records, False, False, False, True)
            else:
                scatter_numbers(batch, records, False, False, False, False)
            return
        for j from 0 <= j < columns by LANES:
            if paired or weighted or batch.rounded:
                scatter_vectors(batch, j, width, omit, records, paired, weighted, batch.rounded)
            else:
                scatter_vectors(batch, j, width, omit, records, False, False, False)
            records += record_fields(paired, weighted) * LANES

    cdef inline void leave_out(self, Batch* batch) noexcept nogil:
        cdef const double* x = batch.values[0]
        cdef const double* y = batch.values[self.paired]
        cdef const double* weights = batch.values[2]
        cdef Py_ssize_t* places = batch.places
        cdef Py_ssize_t i, nowhere = -self.record, rows = batch.rows
        for i in range(rows if self.omit else 0):
            places[i] = places[i] if (x[i] == x[i]) & (y[i] == y[i]) else nowhere
        for i in range(rows if self.weighted else 0):
            places[i] = places[i] if weights[i] != 0 else nowhere

    cdef void answer_groups(self, Py_ssize_t slab, Py_ssize_t group, int count,
                            int thread) noexcept nogil:
        cdef Py_ssize_t j, k, column = self.column + slab * self.width, columns = self.x.columns
        cdef Py_ssize_t fields = record_fields(self.paired, self.weighted)
        if self.width == 1:
            self.answer_lanes(slab, group * self.record, column * self.groups + group, count)
            return
        for k in range(group, group + count):
            for j from 0 <= j < min(self.width, columns - column) by LANES:
                self.answer_lanes(slab, k * self.record + j * fields, k * columns + column + j,
                                  lanes_left(columns - column - j))

    cdef void answer_lanes(self, Py_ssize_t slab, Py_ssize_t place, Py_ssize_t position,
                           int count) noexcept nogil:
        cdef Py_ssize_t at[LANES]
        cdef vec fields[10]
        cdef const vec* record
        cdef Summary summary, more
        cdef mask lost = positive(zero())
        cdef Py_ssize_t i, k, copy
        for k in range(LANES):
            at[k] = min(k, count - 1) * self.record
        for copy in range(self.parts * self.copies):
            record = <const vec*>(self.records_of(slab, copy) + place)
            if self.width == 1:
                if count == LANES and self.record % LANES == 0:
                    for k from 0 <= k < self.record by LANES:
                        for i in range(LANES):
                            fields[k + i] = load(<const double*>record + i * self.record + k)
                        transpose(fields + k)
                else:
                    for k in range(self.record):
                        fields[k] = gathered(<const double*>record + k, at)
                record = fields
            lost |= summarise_record(record, self.paired, self.weighted,
                                     atomic_load(&self.underflowed), &more if copy else &summary)
            if copy:
                merge(&summary, &more, &summary)
        if self.answer.statistic >= LINE:
            lost |= residual_cancelled(&summary, 1e-7)
        emit(self.answer, position, count, &summary)
        self.doubt(lost, position, count)


def scatter_series(Table x not None, Table y, Table weights, bint omit, Answer answer not None,
                   codes):
    """Fill the answer, which has a place for each series in each group. Return its fields ×
    series × groups, and either None or which of those series × groups must be redone."""
    cdef SeriesScatter job = SeriesScatter.__new__(SeriesScatter)
    cdef Py_ssize_t columns = x.columns, groups = answer.size // columns
    job.x, job.y, job.weights, job.omit, job.answer = x, y, weights, omit, answer
    job.rows, job.groups = x.rows, groups
    job.paired, job.weighted = y is not None, weights is not None
    cdef Py_ssize_t fields = record_fields(job.paired, job.weighted)
    cdef Py_ssize_t padded = round_up(columns, LANES)
    job.width = 1
    if groups * fields * LANES <= CACHED_RECORDS:  # then empty lanes cost little
        if columns > min(3 - x.by_rows if x.rows > 8 * groups else 4, LANES // 2):
            job.width = min(padded, 64 if 32 * groups * fields <= CACHED_RECORDS // 4 else 16)
    elif 4 * columns >= 3 * padded:
        job.width = LANES
    job.record = fields * job.width
    cdef double cost = fields * (2.5 + job.width * 0.5)
    cdef Py_ssize_t slabs = (columns + job.width - 1) // job.width
    cdef Py_ssize_t done, at_once = job.plan(codes, slabs, cost)
    for done from 0 <= done < slabs by at_once:
        job.column = done * job.width
        job.run_slabs(min(at_once, slabs - done), cost, 60 * fields * job.width)
    doubts = job.doubtful()
    if job.width == 1:
        return (answer.values.reshape(answer.fields, columns, groups),
                None if doubts is None else doubts.reshape(columns, groups))
    return (answer.values.reshape(answer.fields, groups, columns).transpose(0, 2, 1),
            None if doubts is None else doubts.reshape(groups, columns).T)
