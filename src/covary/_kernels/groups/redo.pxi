# Groups that are redone from their sorted rows, one in each lane, by the merge rule alone.
#
# That leaves a model accurate enough to show which columns depend on the others. Where that is
# beyond doubt, as with a full set of dummies, the solution of minimum norm is found here by the
# rules of _solve.py. The other lanes keep a rank of -1, and go to that module one by one.

cdef mask drop_dependent(const ModelSpec* spec, vec* model, vec* sizes, vec* nulls,
                         vec* blurs) noexcept nogil:
    """Make zeros of the columns that depend on earlier ones, and return where that is clear.

    Row j of `nulls` becomes the combination of columns that is constant, or zeros if column j is
    kept; `blurs[j]` its relative rounding; and `sizes` the columns' norms.
    """
    cdef Py_ssize_t i, j, q = spec.q, p = q - 1
    cdef vec* triangle = model + 2 + 2 * q
    cdef vec* row = spec.work
    cdef vec* noise = row + q
    cdef vec* null
    cdef vec* u
    cdef vec share, length, rounding
    cdef mask dependent, clear = is_number(zero())
    for j in range(p):
        u, null = triangle_row(triangle, q, j), nulls + j * q
        sizes[j] = root(column_squares(triangle, q, j))
        noise[j] = hypotenuse(sizes[j], model[2 + j] * root(model[1])) * spec.rounding[j]
        noise[j] = keep(positive(sizes[j]), noise[j])
        back_substitute(triangle, q, j, null)
        length = rounding = zero()
        for i in range(j + 1):
            length = hypotenuse(length, null[i] * sizes[i])
            rounding = muladd(magnitude(null[i]), noise[i], rounding)
        dependent = positive(sizes[j]) & less(root(u[j]), greater(length * 1e-13, rounding) * 0.5)
        blurs[j] = keep(dependent, rounding / sizes[j] + 2.5e-14)
        clear &= ~dependent | (less(length, sizes[j] * 30) & less(blurs[j], splat(1e-4)))
        for i in range(j):
            # A term is rounding, or far above it and in units near enough to those of the column.
            share = magnitude(null[i]) * sizes[i] / sizes[j]
            null[i] = keep(dependent & less(blurs[j], share), null[i])
            clear &= equal(null[i], zero()) | (
                less(blurs[j] * 1e3, share) & less(sizes[i], sizes[j] * 1e3)
                & less(sizes[j], sizes[i] * 1e3))
            triangle_row(triangle, q, i)[j] = keep(~dependent, triangle_row(triangle, q, i)[j])
        null[j] = keep(dependent, splat(1))
        for i in range(j + 1, q):  # what the later columns had along its rounding returns to them
            null[i], row[i], u[i] = zero(), keep(dependent, u[i]), keep(~dependent, u[i])
        absorb(triangle, q, row, keep(dependent, u[j]), j + 1)
        u[j], model[2 + j] = keep(~dependent, u[j]), keep(~dependent, model[2 + j])
    return clear


cdef void take_out(const vec* direction, vec* x, Py_ssize_t p) noexcept nogil:
    """Leave of x what is perpendicular to a direction, which may be zeros."""
    cdef vec along = zero(), squares = zero()
    cdef Py_ssize_t i
    for i in range(p):
        along = muladd(direction[i], x[i], along)
        squares = muladd(direction[i], direction[i], squares)
    along = ratio_or_zero(along, squares)
    for i in range(p):
        x[i] = muladd(-along, direction[i], x[i])


cdef void evaluate_dependent(const ModelSpec* spec, const vec* given, vec* work,
                             vec* answers) noexcept nogil:
    """Replace the answers in doubt by those of minimum norm. The columns must be unscaled, and
    `work` have room for `dependent_work` vectors."""
    cdef Py_ssize_t i, j, q = spec.q, p = q - 1
    cdef vec* model = work
    cdef vec* fields = model + model_size(q)
    cdef vec* sizes = fields + model_fields(q)
    cdef vec* blurs = sizes + q
    cdef vec* basic = blurs + q  # the coefficients, with 0 for each dependent column
    cdef vec* nulls = basic + q
    cdef vec* coef = fields + 7
    cdef const vec* mean = given + 2
    cdef vec miss, terms
    memcpy(model, given, model_size(q) * sizeof(vec))
    if not spec.intercept:
        absorb(model + 2 + 2 * q, q, model + 2, model[1], 0)
        memset(model + 2, 0, q * sizeof(vec))
    cdef mask solved = drop_dependent(spec, model, sizes, nulls, blurs)
    evaluate_model(spec, model, 1, fields)
    solved &= less(answers[1], zero()) & positive(fields[1])
    for j in range(p):
        miss, terms = zero(), sizes[j] / root(model[1])
        for i in range(j + 1):
            miss = muladd(nulls[j * q + i], mean[i], miss)
            terms += magnitude(nulls[j * q + i] * mean[i])
            coef[p + i] = or_nan(equal(nulls[j * q + i], zero()), coef[p + i])
        # The intercept is determined only if a row of zeros obeys the same equation.
        fields[4] = or_nan(~less(greater(blurs[j] * 10, splat(1e-9)) * terms, magnitude(miss)),
                           fields[4])
        basic[j] = coef[j]
    for j in range(p):
        for i in range(2 * j):  # twice is enough for Gram and Schmidt
            take_out(nulls + i % j * q, nulls + j * q, p)
    for j in range(2 * p):
        take_out(nulls + j % p * q, coef, p)
    for j in range(p if spec.intercept else 0):
        fields[3] = muladd(basic[j] - coef[j], mean[j], fields[3])
    for i in range(model_fields(q)):
        answers[i] = choose(solved, fields[i], answers[i])


cdef inline Py_ssize_t dependent_work(Py_ssize_t q) noexcept nogil:
    return model_size(q) + model_fields(q) + q * (q + 3)


def walk_groups(Walker walker not None, const Py_ssize_t[::1] bounds,
                const Py_ssize_t[::1] positions):
    """Answer for the rows between each two bounds of the first column, at its position."""
    cdef Py_ssize_t f, group, done, groups = positions.shape[0]
    cdef vec* summary = walker.spare + walker.size
    cdef Arena arena = Arena()
    cdef vec* work = <vec*>arena.take(LANES * dependent_work(walker.inputs))
    cdef vec* fields
    cdef Runs runs
    cdef int k, count
    with nogil:
        select_column(walker, 0)
        for group from 0 <= group < groups by LANES:
            count, done = lanes_left(groups - group), 0
            if fetestexcept(FE_UNDERFLOW):
                feclearexcept(FE_UNDERFLOW)
            clear(walker, summary)
            while done == 0 or runs.longest == MAX_RUN:
                for k in range(LANES):
                    runs.first[k] = bounds[group + min(k, count)] + done
                    runs.length[k] = max(0, min(bounds[group + min(k + 1, count)] - runs.first[k],
                                                <Py_ssize_t>MAX_RUN))
                fetch(walker, &walker.heads, &runs)
                append_runs(walker, &runs, summary)
                done += MAX_RUN
            fields = <vec*>answer_for(walker, summary)
            if walker.modelling and fetestexcept(FE_UNDERFLOW):  # a column may pass for zeros
                fields[1] = splat(-1)
            elif walker.modelling and not walker.spec.alpha and any_lane(less(fields[1], zero())):
                evaluate_dependent(&walker.spec, summary, work, fields)
            for f in range(walker.answer.fields):
                for k in range(count):
                    walker.answer.data[f * walker.answer.size + positions[group + k]] = lane(
                        fields[f], k)
