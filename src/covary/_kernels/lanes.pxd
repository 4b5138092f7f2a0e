# Cython takes `vec` for a double, so + - * / on it pass through to the C compiler, which
# applies them to every lane. Comparisons and branches do not: use `less` and `choose`.

from libc.math cimport INFINITY

cdef extern from "lanes.h" nogil:
    enum:
        LANES
        FLOAT_LANES
        HAS_FMA
    ctypedef double vec
    ctypedef float fvec
    ctypedef long long mask  # a truth value per lane
    ctypedef long long words  # 64 bits per lane

    vec splat(double)
    fvec splat_float(float)
    double lane(vec, int)
    vec load(const double*)
    vec load_first(const double*, int)
    vec load_floats(const float*)
    vec load_first_floats(const float*, int)
    fvec load_first_singles(const float*, int)
    void store(double*, vec)
    void store_first(double*, vec, int)
    void store_floats(float*, vec)
    void store_first_floats(float*, vec, int)
    void store_first_singles(float*, fvec, int)
    vec muladd(vec, vec, vec)
    fvec muladd_float(fvec, fvec, fvec)
    vec root(vec)
    vec lesser(vec a, vec b)  # NaN where a is
    vec greater(vec a, vec b)  # NaN where a is
    vec evens(vec, vec, int step)
    vec odds(vec, vec, int step)
    vec lane_numbers()
    vec lanes_from(vec, vec, int)
    mask less(vec, vec)
    mask equal(vec, vec)
    vec choose(mask, vec, vec)
    vec keep(mask, vec)  # zero in the other lanes, even where they are NaN
    mask lanes_in(int bits)
    bint any_lane(mask)
    words splat_word(long long)
    words to_bits(vec)
    vec from_bits(words)
    vec from_integers(words)
    void prefetch(const void*)


cdef inline vec zero() noexcept nogil:
    return splat(0)


cdef inline bint has_lane(mask lanes, int k) noexcept nogil:
    return any_lane(lanes & lanes_in(1 << k))


cdef inline vec magnitude(vec v) noexcept nogil:
    return from_bits(to_bits(v) & ~to_bits(splat(-0.0)))


cdef inline mask positive(vec v) noexcept nogil:
    return less(zero(), v)


cdef inline mask is_number(vec v) noexcept nogil:
    return equal(v, v)


cdef inline mask is_finite(vec v) noexcept nogil:
    return less(magnitude(v), splat(INFINITY))


cdef inline double total(vec v) noexcept nogil:
    """The sum of the lanes, added pairwise."""
    cdef int step
    for step in range((LANES > 1) + (LANES > 2) + (LANES > 4)):
        v = evens(v, v, step) + odds(v, v, step)
    return lane(v, 0)


cdef inline vec totals(vec* square) noexcept nogil:
    """In lane k, the total of vector k of LANES, which are used up."""
    cdef int i, step
    for step in range((LANES > 1) + (LANES > 2) + (LANES > 4)):
        for i in range(LANES // 2 >> step):
            square[i] = (evens(square[2 * i], square[2 * i + 1], step)
                         + odds(square[2 * i], square[2 * i + 1], step))
    return square[0]


cdef inline void transpose(vec* square) noexcept nogil:
    """Transpose LANES vectors in place, by log2(LANES) rounds of shuffles."""
    cdef vec shuffled[LANES]
    cdef int i, step
    for step in range((LANES > 1) + (LANES > 2) + (LANES > 4)):
        for i in range(LANES // 2):
            shuffled[i] = evens(square[2 * i], square[2 * i + 1], step)
            shuffled[LANES // 2 + i] = odds(square[2 * i], square[2 * i + 1], step)
        for i in range(LANES):
            square[i] = shuffled[i]


cdef inline vec sum_error(vec a, vec b) noexcept nogil:
    """What rounding a + b loses, exactly (Knuth's two-sum)."""
    cdef vec rounded = a + b
    cdef vec b_part = rounded - a
    return (a - (rounded - b_part)) + (b - b_part)


cdef inline vec upper_half(vec v) noexcept nogil:
    cdef vec spread = v * 134217729.0  # 2**27 + 1
    return spread - (spread - v)


cdef inline vec product_error(vec a, vec b) noexcept nogil:
    """What rounding a * b loses, exactly (by Dekker's split where there is no FMA)."""
    if HAS_FMA:
        return muladd(a, b, -(a * b))
    cdef vec a_high = upper_half(a), b_high = upper_half(b)
    cdef vec a_low = a - a_high, b_low = b - b_high
    return ((a_high * b_high - a * b) + a_high * b_low + a_low * b_high) + a_low * b_low
