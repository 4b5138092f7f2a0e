# Runs of rows as plain sums about a value from the run's own past. These are several times
# faster than `steps`, and show for each answer whether it has to be redone that way.

cdef struct Mode:
    # Constant flags give each case its own loop. Fading implies `weighted`.
    bint paired, weighted


cdef struct Source:
    const double* panels
    vec lengths, x_origin, y_origin
    bint omit, has_weights, fading


cdef inline Source source_of(Walker walker, const Buffer* buffer, const Runs* runs, vec x_origin,
                             vec y_origin) noexcept nogil:
    cdef Source source
    source.panels, source.lengths = buffer.panels, runs.lengths
    source.x_origin, source.y_origin = x_origin, y_origin
    source.omit, source.has_weights, source.fading = walker.omit, walker.weighted, walker.fading
    return source


cdef inline void add_run_row(Sums* sums, const Source* source, Py_ssize_t i,
                             Mode mode) noexcept nogil:
    cdef vec x = input_at(source.panels, 0, i), y = zero(), weight = splat(1)
    cdef mask present = less(splat(i), source.lengths)
    if mode.paired:
        y = input_at(source.panels, 1, i)
    if mode.weighted and source.fading:
        fade_sums(sums, input_at(source.panels, 2 + mode.paired, i), mode.paired)
    if mode.weighted and source.has_weights:
        weight = input_at(source.panels, 1 + mode.paired, i)
        present &= positive(weight)
    if source.omit:
        present &= is_number(x) & is_number(y)
    add_point(sums, x - source.x_origin, y - source.y_origin, weight, present, mode.paired,
              mode.weighted)


cdef void find_origins(Walker walker, const Buffer* buffer, const Runs* runs, bint backwards,
                       Py_ssize_t limit, mask* wanted, vec* origins) noexcept nogil:
    """Give the lanes that want origins the first usable row of their run, or the last."""
    cdef Py_ssize_t i, j, step
    cdef mask usable
    for step in range(min(runs.longest, limit)):
        if not any_lane(wanted[0]):
            return
        i = runs.longest - 1 - step if backwards else step
        usable = wanted[0] & less(splat(i), runs.lengths)
        if walker.weighted:
            usable &= positive(input_at(buffer.panels, walker.inputs, i))
        for j in range(walker.inputs):
            usable &= is_finite(input_at(buffer.panels, j, i))
        for j in range(walker.inputs):
            origins[j] = choose(usable, input_at(buffer.panels, j, i), origins[j])
        wanted[0] &= ~usable


cdef inline Sums sums_about_mean(const Summary* s) noexcept nogil:
    cdef Sums sums
    sums.weights = Weights(s.count, s.weight, s.divisor * s.weight * 0.5)
    sums.x = Powers(s.weight * s.x.offset, muladd(s.weight * s.x.offset, s.x.offset, s.xx), s.xx)
    sums.y = Powers(s.weight * s.y.offset, muladd(s.weight * s.y.offset, s.y.offset, y_squares(s)),
                    y_squares(s))
    sums.xy = muladd(sums.x.first, s.y.offset, s.slope * s.xx)
    return sums


cdef inline mask summarise_run(Sums* sums, const Source* source, Mode mode, bint residuals,
                               Summary* out) noexcept nogil:
    """Summarise the sums, and return the lanes in which they may have lost digits."""
    if not mode.weighted:
        sums.weights.total = sums.weights.count
    summarise(sums, Centre(splat(1), source.x_origin, zero()),
              Centre(splat(1), source.y_origin, zero()), mode.paired, out)
    cdef mask lost = doubtful(sums.x, sums.weights.total, 0.9999)
    if mode.weighted:
        lost |= positive(out.count) & less(out.weight, splat(1e-100))
        if source.fading:  # no factor, not even 0, clears sums of a NaN
            lost |= ~is_number(sums.x.second + sums.y.second)
    else:
        out.divisor = greater(out.count - 1, zero())
    if mode.paired:
        lost |= doubtful(sums.y, sums.weights.total, 0.9999)
        if residuals:
            lost |= less(out.residual, sums.y.second * 1e-8) & less(splat(2), out.count)
    return lost


cdef inline mask out_of_range(const vec* origins) noexcept nogil:
    return needs_scale(magnitude(origins[0])) | needs_scale(magnitude(origins[1]))
