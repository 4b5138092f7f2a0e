# Sums of a different run of rows in each lane: what windows are made of.
#
# Sums are taken about an origin that is one of their own rows, or the mean of a fair share of
# them. So they cannot cancel by much, and a row that has left a window leaves no trace in it.

cdef enum:
    MOST_STEPS = 256  # rows in a run, each of which is a step down the panels
    PANEL = LANES * (3 * MOST_STEPS + 9)  # doubles: a tail, which may be two runs long, and a run
    YS = PANEL  # how far the other inputs' panels lie after x's
    WEIGHTS = 2 * PANEL
    RATES = 3 * PANEL


cdef struct Mode:
    # Constants, which give each case its own loops.
    Statistic statistic
    bint counted  # whether rows may be absent, or windows differ in length
    bint fading
    bint general  # whether weights and rates may be given row by row, and have any size


cdef struct Options:
    vec rate
    vec gap_bits  # all ones if NaN is a gap, and zeros if it is a value
    bint has_weights, has_rates


cdef struct Deviations:
    vec origin, first, second


cdef struct Partial:
    # The sums of part of a window. Without weights, `weight` is the count.
    vec count, weight, pairs
    Deviations x, y
    vec xy
    vec outgrown_at  # the weight at which too little of it has had a say in the origins


cdef enum Copy:
    EVERY_LANE, FIRST_LANE, FIRST_TO_EVERY_LANE, GATHERED_LANES


cdef inline bint is_paired(Mode mode) noexcept nogil:
    return mode.statistic >= COV


cdef inline bint has_squares(Mode mode) noexcept nogil:
    return mode.statistic not in (MEAN, COV)


cdef inline bint has_weights(Mode mode) noexcept nogil:
    return mode.fading or mode.general


cdef inline void copy_field(vec* out, const vec* field, bint wanted, Copy how,
                            const Py_ssize_t* places) noexcept nogil:
    if wanted and how == FIRST_LANE:
        (<double*>out)[0] = lane(field[0], 0)
    elif wanted and how == FIRST_TO_EVERY_LANE:
        out[0] = splat((<const double*>field)[0])
    elif wanted:
        out[0] = field[0] if how == EVERY_LANE else gathered(<const double*>field, places)


cdef inline void copy_sums(Partial* out, const Partial* sums, Mode mode, Copy how,
                           const Py_ssize_t* places) noexcept nogil:
    """Copy only what the mode needs, so that the compiler drops the work on the rest."""
    cdef bint paired = is_paired(mode), squares = has_squares(mode)
    copy_field(&out.count, &sums.count, has_weights(mode), how, places)
    copy_field(&out.weight, &sums.weight, mode.counted, how, places)
    copy_field(&out.pairs, &sums.pairs, has_weights(mode) and mode.statistic != MEAN, how, places)
    copy_field(&out.x.origin, &sums.x.origin, mode.counted, how, places)
    copy_field(&out.x.first, &sums.x.first, True, how, places)
    copy_field(&out.x.second, &sums.x.second, squares, how, places)
    copy_field(&out.y.origin, &sums.y.origin, paired and mode.counted, how, places)
    copy_field(&out.y.first, &sums.y.first, paired, how, places)
    copy_field(&out.y.second, &sums.y.second, paired and squares, how, places)
    copy_field(&out.xy, &sums.xy, paired, how, places)


cdef inline Partial no_rows() noexcept nogil:
    cdef Partial sums
    sums.count = sums.weight = sums.pairs = sums.xy = sums.outgrown_at = zero()
    sums.x = Deviations(zero(), zero(), zero())
    sums.y = sums.x
    return sums


cdef inline Deviations about(Deviations sums, vec weight, vec origin) noexcept nogil:
    cdef vec step = sums.origin - origin, first = muladd(step, weight, sums.first)
    return Deviations(origin, first, muladd(step, sums.first + first, sums.second))


cdef inline void move_origins(Partial* sums, vec x_origin, vec y_origin) noexcept nogil:
    cdef Deviations x = about(sums.x, sums.weight, x_origin)
    sums.xy = muladd(sums.x.origin - x_origin, sums.y.first,
                     muladd(sums.y.origin - y_origin, x.first, sums.xy))
    sums.x = x
    sums.y = about(sums.y, sums.weight, y_origin)


cdef inline void add_alike(Partial* sums, const Partial* more) noexcept nogil:
    """Add sums that have the same origins."""
    sums.pairs += muladd(more.weight, sums.weight, more.pairs)
    sums.count, sums.weight = sums.count + more.count, sums.weight + more.weight
    sums.x.first, sums.x.second = sums.x.first + more.x.first, sums.x.second + more.x.second
    sums.y.first, sums.y.second = sums.y.first + more.y.first, sums.y.second + more.y.second
    sums.xy += more.xy


cdef inline vec joint_mean(vec a, vec deviations, vec a_weight, vec b, vec b_weight) noexcept nogil:
    """The mean of rows about origins a and b, given the sum of all their deviations."""
    cdef mask from_b = less(a_weight, b_weight)
    cdef vec pull = (b - a) * choose(from_b, -a_weight, b_weight)
    cdef vec inverse = keep(still_counts(a_weight + b_weight), 1 / (a_weight + b_weight))
    return muladd(pull + deviations, inverse, choose(from_b, b, a))


cdef inline void join(Partial* sums, const Partial* more) noexcept nogil:
    """Add any other sums, and move the origins to the means."""
    cdef Partial other = more[0]
    cdef vec x_origin = joint_mean(sums.x.origin, sums.x.first + other.x.first, sums.weight,
                                   other.x.origin, other.weight)
    cdef vec y_origin = joint_mean(sums.y.origin, sums.y.first + other.y.first, sums.weight,
                                   other.y.origin, other.weight)
    move_origins(sums, x_origin, y_origin)
    move_origins(&other, x_origin, y_origin)
    add_alike(sums, &other)


cdef inline void fade_sums(Partial* sums, vec rate) noexcept nogil:
    sums.weight, sums.pairs = sums.weight * rate, sums.pairs * (rate * rate)
    sums.x.first, sums.x.second = sums.x.first * rate, sums.x.second * rate
    sums.y.first, sums.y.second = sums.y.first * rate, sums.y.second * rate
    sums.xy *= rate


cdef inline void start_at_row(Partial* sums, vec x, vec y) noexcept nogil:
    """Give these origins to the lanes that have no rows yet."""
    sums.x.origin = choose(positive(sums.weight), sums.x.origin, x)
    sums.y.origin = choose(positive(sums.weight), sums.y.origin, y)


cdef inline void make_way(Partial* sums, vec rate, vec x, vec y, vec weight) noexcept nogil:
    """Where the next row will outgrow the origins, move them to what will be the means."""
    cdef vec held = sums.weight * rate
    sums.outgrown_at *= rate
    cdef mask outgrown = less(sums.outgrown_at, held + weight)
    if any_lane(outgrown):
        x = joint_mean(sums.x.origin, sums.x.first * rate, held, x, weight)
        y = joint_mean(sums.y.origin, sums.y.first * rate, held, y, weight)
        move_origins(sums, choose(outgrown, x, sums.x.origin), choose(outgrown, y, sums.y.origin))
        sums.outgrown_at = choose(outgrown, (held + weight) * 1024, sums.outgrown_at)


cdef inline vec plus(vec earlier, vec rate, vec term, Mode mode) noexcept nogil:
    return muladd(earlier, rate, term) if mode.fading else earlier + term


cdef inline vec take_row(Partial* sums, const double* row, mask present, const Options* options,
                         Mode mode) noexcept nogil:
    """Add a row of the panels where it is present, and return what it faded the earlier ones by."""
    cdef vec x = load(row), y = load(row + YS) if is_paired(mode) else zero()
    cdef vec weight = splat(1), rate = options.rate if mode.fading else splat(1)
    if mode.general and options.has_weights:
        weight = load(row + WEIGHTS)
        present &= positive(weight)
    if mode.general and mode.fading and options.has_rates:
        rate = load(row + RATES)
    if mode.counted:
        present &= is_number(from_bits(to_bits(x + y if is_paired(mode) else x)
                                       & to_bits(options.gap_bits)))
        weight = keep(present, weight)
    sums.count += keep(present, splat(1)) if mode.general else weight
    if mode.general:
        make_way(sums, rate, keep(present, x), keep(present, y), weight)
    elif mode.counted:
        start_at_row(sums, keep(present, x), keep(present, y))
    x, y = x - sums.x.origin, y - sums.y.origin
    if mode.counted:
        x, y = keep(present, x), keep(present, y)
    cdef vec weighted_x = weight * x if mode.general else x
    cdef vec weighted_y = weight * y if mode.general else y
    sums.pairs = plus(sums.pairs, rate * rate, weight * rate * sums.weight, mode)
    sums.weight = plus(sums.weight, rate, weight, mode)
    sums.x.first = plus(sums.x.first, rate, weighted_x, mode)
    sums.x.second = plus(sums.x.second, rate, weighted_x * x, mode)
    sums.y.first = plus(sums.y.first, rate, weighted_y, mode)
    sums.y.second = plus(sums.y.second, rate, weighted_y * y, mode)
    sums.xy = plus(sums.xy, rate, weighted_x * y, mode)
    return rate


cdef inline void add_suffix(Partial* window, Partial* suffix, Mode mode) noexcept nogil:
    if mode.general:
        join(window, suffix)
        return
    if mode.counted:
        start_at_row(window, suffix.x.origin, suffix.y.origin)
        move_origins(suffix, window.x.origin, window.y.origin)
    add_alike(window, suffix)


cdef inline mask is_tiny(vec value, double limit) noexcept nogil:
    return positive(value) & less(value, splat(limit))


cdef inline mask has_faded(const Partial* sums, Mode mode) noexcept nogil:
    """Where sums are near enough to underflow that they may lose digits."""
    cdef mask faded = less(sums.weight, sums.count * 1e-100)
    if mode.statistic != MEAN:
        faded |= is_tiny(sums.pairs, 1e-100)
    if has_squares(mode):
        faded |= is_tiny(sums.x.second, 1e-250)
    if has_squares(mode) and is_paired(mode):
        faded |= is_tiny(sums.y.second, 1e-250)
    return faded


cdef inline mask summarise_window(const Partial* sums, Mode mode, Summary* out) noexcept nogil:
    """Return the lanes that may have lost digits."""
    cdef vec inverse = 1 / sums.weight, dy = sums.y.first * inverse
    cdef vec dx = sums.x.first / sums.weight if mode.statistic == MEAN else sums.x.first * inverse
    cdef vec xy = muladd(-sums.x.first, dy, sums.xy)
    cdef mask lost = positive(zero())
    out.count, out.weight, out.divisor = sums.weight, sums.weight, sums.weight - 1
    if has_weights(mode):
        out.count, out.divisor = sums.count, (sums.pairs + sums.pairs) * inverse
    out.x, out.y = Centre(splat(1), sums.x.origin, dx), Centre(splat(1), sums.y.origin, dy)
    out.xx = greater(muladd(-sums.x.first, dx, sums.x.second), zero())
    if mode.statistic == COV:  # it reads only the product of these
        out.xx, out.slope, out.residual = splat(1), xy, zero()
    elif is_paired(mode):
        out.slope = ratio_or_zero(xy, out.xx)
        out.residual = greater(muladd(-out.slope, xy, muladd(-sums.y.first, dy, sums.y.second)),
                               zero())
    if mode.statistic >= LINE:
        out.x = mean_from(Centre(splat(1), sums.x.origin, zero()), dx)
        out.y = mean_from(Centre(splat(1), sums.y.origin, zero()), dy)
        lost = less(out.residual, sums.y.second * 1e-7) & less(splat(2), out.count)
    return lost | has_faded(sums, mode) if mode.fading and mode.general else lost
