# Summaries and models built a row at a time by the merge rule alone. Nothing is subtracted and
# no centre is guessed, so this is right for any data; plain sums are faster where they serve.

cdef inline Centre scaled_value(vec value, vec error) noexcept nogil:
    """Between `scale_for`'s wide steps, squares are kept large enough to bear faded weights."""
    cdef vec size = magnitude(value), scale = scale_for(size)
    scale = choose(less(splat(1e100), size) & less(size, splat(1e200)), splat(2.0 ** -332), scale)
    scale = choose(less(splat(1e-130), size) & less(size, splat(1e-30)), splat(2.0 ** 332), scale)
    return Centre(scale, value * scale, error * scale)


cdef inline void load_row(Walker walker, const Buffer* buffer, const Runs* runs, Py_ssize_t i,
                          vec* out) noexcept nogil:
    """The summary of row i of each run alone: an empty one where there is no such row."""
    cdef Py_ssize_t j, inputs = walker.inputs
    cdef mask inside = less(splat(i), runs.lengths), present = inside
    cdef vec value, error, weight = splat(1)
    cdef Summary* summary = <Summary*>out
    if walker.weighted:
        weight = input_at(buffer.panels, inputs, i)
        present &= positive(weight)
    if walker.fading:
        fading_of(walker, out)[0] = Fading(
            choose(inside, input_at(buffer.panels, inputs + 1, i), splat(1)), splat(1))
    for j in range(inputs if walker.omit else 0):
        present &= is_number(input_at(buffer.panels, j, i))
    out[0], out[1] = keep(present, splat(1)), keep(present, weight)
    if not walker.modelling:
        summary.y, summary.divisor = no_centre(), zero()
        summary.slope = summary.residual = zero()
    for j in range(inputs):
        value, error = keep(present, input_at(buffer.panels, j, i)), zero()
        if buffer.rounded:
            error = keep(present, input_at(buffer.panels, inputs + 2 + j, i))
        if walker.modelling:
            out[2 + j], out[2 + inputs + j] = value, error
        elif j == 0:
            summary.x, summary.xx = scaled_value(value, error), value - value
        else:
            summary.y, summary.residual = scaled_value(value, error), value - value


cdef void clear(Walker walker, vec* summary) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(walker.size):
        summary[i] = zero()
    if walker.fading:
        fading_of(walker, summary)[0] = Fading(splat(1), splat(1))
    if not walker.modelling:
        (<Summary*>summary).x.scale = (<Summary*>summary).y.scale = splat(1)


cdef void combine(Walker walker, const vec* a, const vec* b, vec* out,
                  bint b_is_row) noexcept nogil:
    if walker.modelling:
        merge_models(&walker.spec, a, b, out, b_is_row)
    else:
        merge_any(<const Summary*>a, <const Summary*>b, <Summary*>out)


cdef void append(Walker walker, vec* earlier, const vec* later, bint later_is_row) noexcept nogil:
    """Merge later rows into `earlier`, which fades by as much as they span."""
    cdef Fading* own = fading_of(walker, earlier)
    cdef const Fading* more = fading_of(walker, later)
    cdef vec factor, applied
    cdef mask waits
    if walker.fading:
        # A ridge penalty does not fade with the weights, so there they cannot wait.
        waits = equal(later[1] + walker.spec.alpha, zero())
        factor = own.pending * more.applied
        applied = choose(waits, splat(1), factor)
        if walker.modelling:
            fade_model(&walker.spec, earlier, applied)
        else:
            fade(<Summary*>earlier, applied)
        own[0] = fading_by(own.applied * applied, choose(waits, factor, splat(1)) * more.pending)
    combine(walker, earlier, later, earlier, later_is_row)


cdef void append_runs(Walker walker, const Runs* runs, vec* summary) noexcept nogil:
    """Append the runs that are in the head buffer."""
    cdef Py_ssize_t i
    for i in range(runs.longest):
        load_row(walker, &walker.heads, runs, i, walker.spare)
        append(walker, summary, walker.spare, True)


cdef const vec* answer_for(Walker walker, const vec* summary) noexcept nogil:
    cdef vec* fields = walker.spare + 3 * walker.size
    if walker.modelling:
        evaluate_model(&walker.spec, summary, walker.answer.min_count, fields)
        if walker.fading:
            fields[5] *= root(fading_of(walker, summary).pending)  # residual_std
    else:
        evaluate(<const Summary*>summary, walker.answer.statistic, walker.answer.ddof,
                 walker.answer.min_count, fields)
    return fields
