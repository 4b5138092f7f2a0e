# Sums of powers about a centre, and how that centre is found.
#
# A pass over the rows uses one fixed centre: the mean of a few rows from the middle. Its sums
# show whether that was near enough, and in range. If not, the pass is repeated about the mean
# it found. So the inner loops are plain multiply-adds, and still no offset costs digits.

cdef enum:
    PILOT_ROWS = 16
    MAX_PASSES = 6
    SUMS_FIELDS = 10


cdef struct Weights:
    vec count, total
    vec pairs  # the sum of w[i] * w[j] over i < j


cdef struct Powers:
    vec first, second
    vec bits  # the OR of all deviations: it tells zeros from squares that underflowed


cdef struct Sums:
    Weights weights
    Powers x, y
    vec xy


cdef inline Sums no_sums() noexcept nogil:
    cdef Sums sums
    sums.weights = Weights(zero(), zero(), zero())
    sums.x = Powers(zero(), zero(), zero())
    sums.y, sums.xy = sums.x, zero()
    return sums


cdef inline void add_weight(Weights* sums, vec weight) noexcept nogil:
    sums.count += keep(positive(weight), splat(1))
    sums.pairs = muladd(weight, sums.total, sums.pairs)
    sums.total += weight


cdef inline void add_weights(Weights* sums, Weights more) noexcept nogil:
    sums.count += more.count
    sums.pairs += muladd(more.total, sums.total, more.pairs)
    sums.total += more.total


cdef inline Weights unit_weights(vec count) noexcept nogil:
    return Weights(count, count, count * (count - 1) * 0.5)


cdef inline Weights pooled_weights(Weights lanes) noexcept nogil:
    """The weights of all lanes together, in every lane."""
    cdef double weight = 0, pairs = total(lanes.pairs)
    cdef int k
    for k in range(LANES):
        pairs += weight * lane(lanes.total, k)
        weight += lane(lanes.total, k)
    return Weights(splat(total(lanes.count)), splat(weight), splat(pairs))


cdef inline vec divisor_of(Weights weights) noexcept nogil:
    return ratio_or_zero(weights.pairs + weights.pairs, weights.total)


cdef inline void add_power(Powers* sums, vec deviation, vec weighted) noexcept nogil:
    sums.first += weighted
    sums.second = muladd(weighted, deviation, sums.second)
    sums.bits = from_bits(to_bits(sums.bits) | to_bits(deviation))


cdef inline void add_powers(Powers* sums, Powers more) noexcept nogil:
    sums.first += more.first
    sums.second += more.second
    sums.bits = from_bits(to_bits(sums.bits) | to_bits(more.bits))


cdef inline void add_point(Sums* sums, vec x, vec y, vec weight, mask present, bint paired,
                           bint weighted) noexcept nogil:
    """Add deviations where they are present. Without weights, only their count is kept."""
    x, y = keep(present, x), keep(present, y)
    cdef vec weighted_x = x, weighted_y = y
    if weighted:
        weight = keep(present, weight)
        weighted_x, weighted_y = weight * x, weight * y
        add_weight(&sums.weights, weight)
    else:
        sums.weights.count += keep(present, splat(1))
    add_power(&sums.x, x, weighted_x)
    if paired:
        add_power(&sums.y, y, weighted_y)
        sums.xy = muladd(weighted_x, y, sums.xy)


cdef inline vec pilot_origin(const double* values, const double* partner, const double* weights,
                             Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
    """The mean of the usable values in a few rows: exact for a constant, 0 if there are none."""
    cdef vec x, first = zero(), count = zero(), deviations = zero()
    cdef mask usable
    cdef Py_ssize_t i
    if weights == NULL and partner == NULL:
        for i in range(1, rows):
            deviations += load(values + i * width) - load(values)
        x, deviations = load(values) + deviations / splat(rows), zero()
        if not any_lane(~is_finite(x)):
            return x
    for i in range(rows):
        x = load(values + i * width)
        usable = is_finite(x)
        if weights != NULL:
            usable &= positive(load(weights + i * width))
        if partner != NULL:
            usable &= is_number(load(partner + i * width))
        first = choose(usable & equal(count, zero()), x, first)
        deviations += keep(usable, x - first)
        count += keep(usable, splat(1))
    x = first + ratio_or_zero(deviations, count)
    return choose(is_finite(x), x, first)


cdef inline Centre mean_from(Centre centre, vec deviation) noexcept nogil:
    """The centre moved by a mean deviation, with all that fits in its origin."""
    cdef vec step = centre.offset + deviation
    return Centre(centre.scale, centre.origin + step,
                  keep(is_finite(step), sum_error(centre.origin, step)))


cdef inline mask doubtful(Powers sums, vec weight, double limit) noexcept nogil:
    """Where the mean makes up more than `limit` of the squares, or they may be out of range."""
    return (less(sums.second * limit, sums.first * ratio_or_zero(sums.first, weight))
            | less(weight * 1e199, sums.second)
            | (less(sums.second, weight * 1e-199) & ~equal(sums.bits, zero())))


cdef inline mask recentre(Centre* centre, Powers sums, vec weight, double limit) noexcept nogil:
    """Improve the centre where the sums about it are doubtful. Return the lanes that need
    another pass."""
    if not any_lane(doubtful(sums, weight, limit) | needs_scale(magnitude(centre.origin))):
        return positive(zero())
    cdef vec deviation = ratio_or_zero(sums.first, weight)
    cdef vec size = magnitude(centre.origin) + root(ratio_or_zero(sums.second, weight))
    size = choose(equal(size, zero()) & ~equal(sums.bits, zero()), splat(1e-300), size)
    cdef vec scale = choose(equal(centre.scale, splat(1)) & positive(weight), scale_for(size),
                            centre.scale)
    cdef mask rescaled = ~equal(scale, centre.scale)
    cdef mask cancelled = less(sums.second * limit, sums.first * deviation) & ~rescaled
    cdef Centre mean = mean_from(centre[0], deviation)
    cdef mask only_rounding = less(magnitude(mean.origin), magnitude(centre.origin) * 1e-13)
    mean.origin, mean.offset = keep(~only_rounding, mean.origin), keep(~only_rounding, mean.offset)
    # A constant must become exact zeros, so keep only the offset that a 64-bit integer can have.
    cdef vec whole = keep(less(magnitude(mean.origin), splat(2e19)),
                          (mean.offset + 6755399441055744.0) - 6755399441055744.0)
    centre.origin = choose(cancelled, mean.origin, centre.origin * (scale / centre.scale))
    centre.offset = choose(cancelled, whole, centre.offset)
    centre.scale = scale
    return rescaled | cancelled


cdef inline vec centred_squares(Powers sums, vec deviation) noexcept nogil:
    return greater(muladd(-sums.first, deviation, sums.second), zero())


cdef inline void summarise(const Sums* sums, Centre x, Centre y, bint paired,
                           Summary* out) noexcept nogil:
    cdef vec dx = ratio_or_zero(sums.x.first, sums.weights.total), dy, xy
    cdef mask occupied = positive(sums.weights.total)
    out.count, out.weight = sums.weights.count, sums.weights.total
    out.divisor = divisor_of(sums.weights)
    out.x = mean_from(Centre(x.scale, keep(occupied, x.origin), x.offset), dx)
    out.xx = centred_squares(sums.x, dx)
    out.y, out.slope, out.residual = no_centre(), zero(), zero()
    if paired:
        dy = ratio_or_zero(sums.y.first, sums.weights.total)
        xy = muladd(-sums.x.first, dy, sums.xy)
        out.y = mean_from(Centre(y.scale, keep(occupied, y.origin), y.offset), dy)
        out.slope = ratio_or_zero(xy, out.xx)
        out.residual = greater(muladd(-out.slope, xy, centred_squares(sums.y, dy)), zero())


cdef inline mask residual_cancelled(const Summary* s, double limit) noexcept nogil:
    return less(s.residual, y_squares(s) * limit) & less(splat(2), s.count)
