# A regression in each group, from the products of its q columns, [X y].
#
# A record has q + 2 rows: the origin, the products with each column, and the sums. A row of
# deviations ends in two ones, so its sums end in the weight and the count. Products square the
# condition number, so only a group that has digits to spare is answered from them.

cdef inline void scatter_products(const Batch* batch, Py_ssize_t q, Py_ssize_t width, bint omit,
                                  bint weighted, bint rounded, const double* ones,
                                  double* records) noexcept nogil:
    """`ones` is a row with 1 for the weight and 2 for the count."""
    cdef Py_ssize_t i, j, k, rows = batch.rows
    cdef const double* row = batch.values[0]
    cdef double* deviations = batch.panels[1]
    cdef double* record
    cdef double* sums
    cdef double weight = 1
    cdef mask gaps
    cdef vec v
    for i in range(rows):
        record, gaps = records + batch.places[i], positive(zero())
        if weighted:
            weight = batch.values[2][i]
        for j from 0 <= j < width by LANES:
            gaps |= ~is_number(load(row + j))
        if weight == 0 or (omit and any_lane(gaps)):
            record = records - (q + 2) * width
        sums = record + (q + 1) * width
        if sums[q + 1] == 0:
            for j from 0 <= j < width by LANES:
                store(record + j, choose(positive(load(ones + j)), splat(-1), load(row + j)))
        for j from 0 <= j < width by LANES:
            v = load(row + j) - load(record + j)
            if rounded:
                v += load(batch.errors[0] + i * width + j)
            store(deviations + j, v)
            if weighted:
                v *= choose(less(splat(1), load(ones + j)), splat(1), splat(weight))
            store(sums + j, load(sums + j) + v)
            for k in range(min(j + LANES, q)):
                store(record + (k + 1) * width + j,
                      muladd(splat(deviations[k]), v, load(record + (k + 1) * width + j)))
        row += width


cdef void add_records(const double* records, const Py_ssize_t* at, Py_ssize_t q, Py_ssize_t width,
                      vec* model, vec* squares, vec* work) noexcept nogil:
    """Merge LANES records into a model whose triangle holds co-moments, and add their squares
    about their origins to `squares`."""
    cdef const double* sums = records + (q + 1) * width
    cdef vec product, weight = gathered(sums + q, at), inverse = ratio_or_zero(splat(1), weight)
    cdef Shares shares = shares_of(model[1], weight)
    cdef vec* firsts = work
    cdef vec* gaps = work + q
    cdef vec* u
    cdef Centre mean
    cdef Py_ssize_t i, j
    model[0] += gathered(sums + q + 1, at)
    model[1] += weight
    for j in range(q):
        firsts[j] = gathered(sums + j, at)
        mean = mean_from(Centre(splat(1), gathered(records + j, at), zero()), firsts[j] * inverse)
        gaps[j] = merge_means(Centre(splat(1), model[2 + j], model[2 + q + j]), mean, shares, &mean)
        model[2 + j], model[2 + q + j] = mean.origin, mean.offset
    for i in range(q):
        u = triangle_row(model + 2 + 2 * q, q, i)
        for j in range(i, q):
            product = muladd(shares.between * gaps[i], gaps[j],
                             gathered(records + (i + 1) * width + j, at))
            u[j] += muladd(-firsts[i] * inverse, firsts[j], product)
            if j == i:
                squares[i] += product


cdef mask factor_products(const ModelSpec* spec, vec* model, const vec* squares, vec longest,
                          bint underflowed) noexcept nogil:
    """Turn the co-moments into U and D. Return where each pivot is far above its rounding error,
    which grows with the squares that cancel in it and with the root of the count, or with the
    count itself of the `longest` record."""
    cdef Py_ssize_t i, j, k, q = spec.q
    cdef vec* triangle = model + 2 + 2 * q
    cdef vec* column = spec.work
    cdef vec* u
    cdef vec inverse, factor, cancelled, rank = zero()
    cdef vec growth = greater(root(model[0]), longest * (1e5 / <double>MOST_ALIKE))
    cdef mask sound, accurate = less(splat(1e-100), model[1])
    for i in range(q):
        u = triangle_row(triangle, q, i)
        back_substitute(triangle, q, i, column)
        cancelled = zero()
        for j in range(i + 1):
            cancelled = muladd(squares[j] * column[j], column[j], cancelled)
        # The residual sum is only ever wanted for its root, and is 0 without a row to spare.
        sound = less(cancelled * growth, u[i] * (1e5 if i + 1 < q else 1e6))
        if i + 1 == q and spec.intercept and not spec.alpha:
            u[i] = keep(sound, u[i])
            sound |= equal(model[0], rank + 1) & is_finite(cancelled)
        accurate &= sound | equal(cancelled + splat(underflowed), zero())
        inverse, rank = ratio_or_zero(splat(1), u[i]), rank + keep(positive(u[i]), splat(1))
        for j in range(i + 1, q):
            factor = u[j] * inverse
            for k in range(j, q):
                triangle_row(triangle, q, j)[k] -= factor * u[k]
            u[j] = factor
    return accurate


@cython.final
cdef class ModelScatter(Scatter):
    cdef ModelSpec spec
    cdef double* ones
    cdef Py_ssize_t work_size  # for each thread: that of `spec`, a model, its squares and fields

    cdef void add_batch(self, Batch* batch, Py_ssize_t row, Py_ssize_t slab,
                        double* records) noexcept nogil:
        cdef Py_ssize_t q = self.spec.q, width = self.width
        cdef bint weighted = self.weights is not None
        if row % self.part_rows == 0:
            memset(batch.panels[0], 0, batch.rows * width * sizeof(double))
        self.read_input(batch, 0, self.x, row, 0, q, width)
        if weighted:
            self.read_input(batch, 2, self.weights, row, 0, 1, 1)
        if weighted or batch.rounded:
            scatter_products(batch, q, width, self.omit, weighted, batch.rounded, self.ones,
                             records)
        elif width == LANES:
            scatter_products(batch, q, LANES, self.omit, False, False, self.ones, records)
        else:
            scatter_products(batch, q, width, self.omit, False, False, self.ones, records)

    cdef void answer_groups(self, Py_ssize_t slab, Py_ssize_t group, int count,
                            int thread) noexcept nogil:
        cdef ModelSpec spec = self.spec
        cdef Py_ssize_t k, q = spec.q
        cdef Py_ssize_t at[LANES]
        spec.work += thread * self.work_size
        cdef vec* model = spec.work + model_work(q)
        cdef vec* squares = model + model_size(q)
        cdef vec* fields = squares + q
        memset(model, 0, (model_size(q) + q) * sizeof(vec))
        for k in range(LANES):
            at[k] = (group + min(k, count - 1)) * self.record
        cdef vec before, longest = zero()
        for k in range(self.parts * self.copies):
            before = model[0]
            add_records(self.records_of(0, k), at, q, self.width, model, squares, spec.work)
            longest = greater(longest, model[0] - before)
        cdef mask doubtful = ~factor_products(&spec, model, squares, longest,
                                              atomic_load(&self.underflowed))
        evaluate_model(&spec, model, 1, fields)
        doubtful &= ~less(model[0], splat(1 if spec.alpha else q - 1 + spec.intercept))
        self.doubt(doubtful | less(fields[1], zero()), group, count)
        for k in range(self.answer.fields):
            store_first(self.answer.data + k * self.answer.size + group, fields[k], count)


def scatter_models(Table table not None, Table weights, bint omit, Answer answer not None, codes,
                   tuple model not None):
    """Fill the answer, given [X y] and a model as `Walker` takes it, with a scale of 1. Return
    either None or which groups must be redone."""
    cdef ModelScatter job = ModelScatter.__new__(ModelScatter)
    cdef Py_ssize_t q = table.columns
    job.x, job.weights, job.omit, job.answer = table, weights, omit, answer
    job.rows, job.groups, job.width = table.rows, answer.size, round_up(q + 2, LANES)
    job.record = (q + 2) * job.width
    cdef double cost = 10 + 0.5 * job.record
    job.plan(codes, 1, cost)
    job.ones = job.arena.zeros(job.width)
    job.ones[q], job.ones[q + 1] = 1, 2
    job.work_size = model_work(q) + model_size(q) + q + model_fields(q)
    job.spec = ModelSpec(
        q, model[0], model[1], model[2], doubles(model[3], q), doubles(model[4], q),
        <vec*>job.arena.take(LANES * job.work_size * job.most_threads))
    job.run_slabs(1, cost, 500 + 100 * q * q)
    return job.doubtful()
