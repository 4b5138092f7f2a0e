# The summary of a series or a pair, its merge rule, and one formula per statistic.
# Each lane holds a different summary: other series, other groups or other windows.

from libc.math cimport NAN

from lanes cimport (
    any_lane, choose, equal, greater, is_finite, keep, less, lesser, magnitude, mask, muladd,
    positive, product_error, root, splat, vec, zero,
)


cdef struct Centre:
    # A value x is held as (x * scale - origin) - offset. Two terms keep a mean exact at any
    # offset. The scale is 1, or 2**±700 for values whose squares would leave float64's range.
    vec scale, origin, offset


cdef struct Summary:
    vec count, weight
    vec divisor  # Σw - Σw²/Σw, which is n - 1 without weights, built up without cancellation
    Centre x
    vec xx
    Centre y
    # These stand for Sxy and Syy, since Syy - Sxy²/Sxx would cancel on a good fit.
    vec slope, residual


cdef struct Shares:
    # How two weights combine: each one's fraction of the total, and Wa Wb / (Wa + Wb).
    vec a, b, between


cdef enum Statistic:
    MEAN, VAR, STD, CENTRING, STANDARDISING, COV, CORR, LINE, ORTHOGONAL_LINE, SUMMARY


cdef enum:
    SUMMARY_FIELDS = 12
    # slope, intercept, r, n, mse, slope_stderr, intercept_stderr, and x and y of a central point
    LINE_FIELDS = 9


cdef inline mask needs_scale(vec size) noexcept nogil:
    return less(splat(1e100), size) | (positive(size) & less(size, splat(1e-100)))


cdef inline vec scale_for(vec size) noexcept nogil:
    """The scale that keeps the squares of values of this size in range."""
    cdef vec up = splat(5.260135901548374e210)  # 2**700
    return choose(needs_scale(size), choose(less(size, splat(1)), up, 1 / up), splat(1))


cdef inline vec ratio_or_zero(vec numerator, vec denominator) noexcept nogil:
    return keep(~equal(denominator, zero()), numerator / denominator)


cdef inline vec or_nan(mask defined, vec value) noexcept nogil:
    return choose(defined, value, splat(NAN))


cdef inline vec y_squares(const Summary* s) noexcept nogil:
    return muladd(s.slope * s.xx, s.slope, s.residual)


# Merging

cdef inline Shares shares_of(vec a, vec b) noexcept nogil:
    cdef Shares shares
    cdef vec inverse = ratio_or_zero(splat(1), a + b)
    shares.a = a * inverse
    shares.b = b * inverse
    shares.between = a * shares.b
    return shares


cdef inline vec merged_divisor(vec a, vec b, Shares shares) noexcept nogil:
    return muladd(a, shares.a, muladd(b, shares.b, shares.between + shares.between))


cdef inline vec merge_means(Centre a, Centre b, Shares shares, Centre* out) noexcept nogil:
    """Write the joint mean and return b's mean less a's."""
    cdef vec gap = (b.origin - a.origin) + (b.offset - a.offset)
    # Stepping from the heavier side keeps the rounding error below the joint deviation.
    cdef mask from_b = less(shares.a, shares.b), finite = is_finite(gap)
    cdef vec start = choose(from_b, b.origin, a.origin)
    cdef vec step = muladd(gap, choose(from_b, -shares.a, shares.b),
                           choose(from_b, b.offset, a.offset))
    out.scale = a.scale
    out.origin = choose(finite, start + step, a.origin + b.origin)
    out.offset = keep(finite, step - ((start + step) - start))
    return gap


cdef inline void merge(const Summary* a, const Summary* b, Summary* out) noexcept nogil:
    """The summary of a's rows and b's together, if their scales agree. `out` may be either.

    Chan, Golub and LeVeque's update. Every term added to a sum of squares is positive.
    """
    cdef Shares shares = shares_of(a.weight, b.weight)
    cdef vec dx = merge_means(a.x, b.x, shares, &out.x)
    cdef vec weighted_dx = shares.between * dx
    cdef vec xx = muladd(weighted_dx, dx, a.xx + b.xx)
    cdef vec dy = merge_means(a.y, b.y, shares, &out.y)
    cdef vec slope = ratio_or_zero(muladd(weighted_dx, dy, a.xx * a.slope + b.xx * b.slope), xx)
    cdef vec a_turn = a.slope - slope, b_turn = b.slope - slope, miss = muladd(-slope, dx, dy)
    out.residual = (a.residual + b.residual) + muladd(
        a.xx * a_turn, a_turn, muladd(b.xx * b_turn, b_turn, shares.between * miss * miss))
    out.slope = slope
    out.xx = xx
    out.divisor = merged_divisor(a.divisor, b.divisor, shares)
    out.weight = a.weight + b.weight
    out.count = a.count + b.count


cdef inline vec common_scale(Centre a, vec a_squares, Centre b, vec b_squares) noexcept nogil:
    """The scale of the larger values. Zeros suit any scale."""
    return choose(equal(magnitude(a.origin) + a_squares, zero()), b.scale,
                  choose(equal(magnitude(b.origin) + b_squares, zero()), a.scale,
                         lesser(a.scale, b.scale)))


cdef inline vec rescale_centre(Centre* centre, vec scale) noexcept nogil:
    cdef vec ratio = lesser(scale / centre.scale, splat(1))
    centre.scale = scale
    centre.origin *= ratio
    centre.offset *= ratio
    return ratio


cdef inline void rescale(Summary* s, vec x_scale, vec y_scale) noexcept nogil:
    cdef vec x_ratio = rescale_centre(&s.x, x_scale), y_ratio = rescale_centre(&s.y, y_scale)
    cdef vec xx = s.xx * x_ratio * x_ratio
    cdef mask flattened = less(xx, splat(1e-290)) & less(x_ratio, splat(1))
    s.residual = choose(flattened, y_squares(s), s.residual) * y_ratio * y_ratio
    s.slope = keep(~flattened, s.slope * (y_ratio / x_ratio))
    s.xx = xx


cdef inline mask is_unscaled(const Summary* s) noexcept nogil:
    return equal(s.x.scale, splat(1)) & equal(s.y.scale, splat(1))


cdef inline void merge_any(const Summary* a, const Summary* b, Summary* out) noexcept nogil:
    """`merge`, whatever the scales."""
    if not any_lane(~(is_unscaled(a) & is_unscaled(b))):
        merge(a, b, out)
        return
    cdef Summary left = a[0], right = b[0]
    cdef vec x_scale = common_scale(a.x, a.xx, b.x, b.xx)
    cdef vec y_scale = common_scale(a.y, y_squares(a), b.y, y_squares(b))
    rescale(&left, x_scale, y_scale)
    rescale(&right, x_scale, y_scale)
    merge(&left, &right, out)


cdef inline mask still_counts(vec weight) noexcept nogil:
    """Whether a weight that has faded can still be divided by."""
    return less(splat(1e-290), weight)


cdef inline vec shrunk(Centre* centre, vec squares, vec weight, mask left) noexcept nogil:
    """Return to scale 1 once the large values have faded, and return the ratio."""
    cdef mask small = less(magnitude(centre.origin) + root(squares / weight), splat(1e-120))
    cdef vec ratio = choose(small & less(centre.scale, splat(1)), 1 / centre.scale, splat(1))
    centre.scale = choose(left, centre.scale * ratio, splat(1))
    centre.origin *= ratio
    centre.offset *= ratio
    return ratio


cdef inline void fade(Summary* s, vec factor) noexcept nogil:
    """Multiply every weight by `factor`. Rows whose weight is gone leave only their count."""
    cdef mask left = still_counts(s.weight * factor)
    cdef vec x_ratio = splat(1), y_ratio = splat(1)
    if any_lane(~is_unscaled(s)):
        y_ratio = shrunk(&s.y, y_squares(s), s.weight, left)
        x_ratio = shrunk(&s.x, s.xx, s.weight, left)
        s.slope *= y_ratio / x_ratio
    s.weight, s.divisor = keep(left, s.weight * factor), keep(left, s.divisor * factor)
    s.x.origin, s.xx = keep(left, s.x.origin), keep(left, s.xx * x_ratio * x_ratio * factor)
    s.y.origin, s.slope = keep(left, s.y.origin), keep(left, s.slope)
    s.residual = keep(left, s.residual * y_ratio * y_ratio * factor)


# Statistics

cdef inline vec degrees(vec count, vec weight, vec divisor, double ddof) noexcept nogil:
    """What co-moments are divided by: n - ddof without weights, NaN with too few rows."""
    cdef vec left = weight * (1 - ddof) + divisor * ddof
    return or_nan(positive(left) & less(splat(ddof), count), left)


cdef inline vec in_units(vec value, vec a, vec b) noexcept nogil:
    """value * a * b, where either a * b or value * a may be out of range."""
    return choose(equal(a * b, splat(1)), value, value * a * b)


cdef inline vec covariance(vec xy, vec degrees, vec x_scale, vec y_scale) noexcept nogil:
    return in_units(xy / degrees, 1 / x_scale, 1 / y_scale)


cdef inline vec correlation(vec xy, vec x_norm, vec y_norm) noexcept nogil:
    cdef vec norms = x_norm * y_norm
    return or_nan(positive(norms) & is_finite(norms),
                  greater(lesser(xy / norms, splat(1)), splat(-1)))


cdef inline vec hypotenuse(vec a, vec b) noexcept nogil:
    cdef vec longer = greater(magnitude(a), magnitude(b))
    cdef vec ratio = ratio_or_zero(lesser(magnitude(a), magnitude(b)), longer)
    return longer * root(muladd(ratio, ratio, splat(1)))


cdef inline vec intercept_through(Centre x, Centre y, vec slope) noexcept nogil:
    return ((y.origin - slope * x.origin) - product_error(slope, x.origin)
            + (y.offset - slope * x.offset))


cdef inline void least_squares_line(const Summary* s, vec* line) noexcept nogil:
    cdef vec x_norm = root(s.xx), per_weight = 1 / s.weight
    cdef vec y_unit = 1 / s.y.scale
    cdef vec deviation = or_nan(less(splat(2), s.count), root(s.residual / (s.count - 2)))
    cdef vec per_x = 1 / x_norm
    cdef vec lever = s.x.origin * per_x
    line[0] = in_units(s.slope, y_unit, s.x.scale)
    line[1] = intercept_through(s.x, s.y, s.slope) * y_unit
    line[4] = keep(less(splat(2), s.count), s.residual) * per_weight * y_unit * y_unit
    line[5] = in_units(deviation * per_x, y_unit, s.x.scale)
    line[6] = deviation * root(muladd(lever, lever, per_weight)) * y_unit


cdef inline void orthogonal_line(const Summary* s, vec* line) noexcept nogil:
    """The first principal axis, with the standard errors of ODRPACK's linearisation."""
    cdef vec x_norm = root(s.xx) / s.x.scale, y_norm = root(y_squares(s)) / s.y.scale
    cdef vec unit = greater(x_norm, y_norm)
    cdef vec x = x_norm / unit, y = y_norm / unit
    cdef vec xy = x * (s.slope * root(s.xx) / s.y.scale / unit)
    cdef vec half_gap = (x - y) * (x + y) * 0.5
    cdef vec radius = hypotenuse(half_gap, xy)
    cdef vec slope = choose(less(half_gap, zero()), (radius - half_gap) / xy,
                            xy / (radius + half_gap))
    slope = or_nan(is_finite(slope), slope)
    # The axes' norms multiply to √(Sxx · residual), which gives the minor without cancelling.
    cdef vec major = root((x * x + y * y) * 0.5 + radius)
    cdef vec minor = keep(less(splat(2), s.count), x * root(s.residual) / s.y.scale / major)
    cdef vec deviation = minor / root(s.count - 2), secant = hypotenuse(splat(1), slope)
    cdef vec x_mean = s.x.origin / s.x.scale
    line[0] = slope
    line[1] = s.y.origin / s.y.scale - slope * x_mean
    line[4] = minor * (minor / s.weight)
    line[5] = deviation / unit / major * secant * secant
    line[6] = hypotenuse(deviation * secant / root(s.weight), x_mean * line[5])


cdef inline int field_count(Statistic statistic) noexcept nogil:
    return (SUMMARY_FIELDS if statistic == SUMMARY else LINE_FIELDS if statistic >= LINE else
            4 if CENTRING <= statistic <= STANDARDISING else 1)


cdef inline void evaluate(const Summary* s, Statistic statistic, double ddof, double min_count,
                          vec* fields) noexcept nogil:
    """Write the statistic's fields. They are NaN where it is undefined."""
    cdef mask defined = ~less(s.count, splat(min_count)) & positive(s.weight)
    cdef vec divisor = degrees(s.count, s.weight, s.divisor, ddof)
    cdef int i
    if statistic == SUMMARY:
        (<Summary*>fields)[0] = s[0]
    elif statistic == MEAN:
        fields[0] = or_nan(defined, (s.x.origin + s.x.offset) / s.x.scale)
    elif statistic == VAR:
        fields[0] = or_nan(defined, covariance(s.xx, divisor, s.x.scale, s.x.scale))
    elif statistic == STD:
        fields[0] = or_nan(defined, root(s.xx / divisor) / s.x.scale)
    elif statistic <= STANDARDISING:  # a `Centre`, and the factor for what it leaves
        (<Centre*>fields)[0], fields[3] = s.x, 1 / s.x.scale
        if statistic == STANDARDISING:
            fields[3] = choose(equal(s.xx, zero()), fields[3], 1 / root(s.xx / divisor))
        fields[3] = or_nan(defined, fields[3])
    elif statistic == COV:
        fields[0] = or_nan(defined & is_finite(s.residual),
                           covariance(s.slope * s.xx, divisor, s.x.scale, s.y.scale))
    elif statistic == CORR:
        fields[0] = or_nan(defined, correlation(s.slope * s.xx, root(s.xx), root(y_squares(s))))
    else:
        if statistic == LINE:
            least_squares_line(s, fields)
        else:
            orthogonal_line(s, fields)
        fields[2] = correlation(s.slope * s.xx, root(s.xx), root(y_squares(s)))
        fields[7] = s.x.origin / s.x.scale
        fields[8] = (s.y.origin + s.y.offset) / s.y.scale - fields[0] * (s.x.offset / s.x.scale)
        defined &= positive(s.xx) & is_finite(s.xx + s.residual)
        for i in range(LINE_FIELDS):
            fields[i] = or_nan(defined, fields[i])
        fields[3] = s.count
