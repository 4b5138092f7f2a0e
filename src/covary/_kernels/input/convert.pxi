# Values of any stored type, as float64.

ctypedef fused real:
    double
    float

ctypedef fused stored:
    double
    float
    int32_t
    int64_t
    uint32_t
    uint64_t

ctypedef fused small:
    int8_t
    int16_t
    uint8_t
    uint16_t

cdef union FloatBits:
    float value
    uint32_t bits


cdef inline vec load_reals(const real* values) noexcept nogil:
    if real is double:
        return load(values)
    else:
        return load_floats(values)


cdef inline vec load_first_reals(const real* values, int count) noexcept nogil:
    if real is double:
        return load_first(values, count)
    else:
        return load_first_floats(values, count)


cdef inline double from_half(uint32_t half) noexcept nogil:
    """Decode a float16 without branches, so that the loop around it is vectorised."""
    cdef uint32_t exponent = half & 0x7c00, subnormal = exponent == 0
    cdef FloatBits number, implicit_one
    number.bits = ((half & 0x7fff) << 13) + (
        <uint32_t>(112 + subnormal + 112 * (exponent == 0x7c00)) << 23)
    implicit_one.bits = subnormal * (113 << 23)
    number.value -= implicit_one.value
    number.bits |= (half & 0x8000) << 16
    return number.value


cdef inline vec widened(const stored* values, Py_ssize_t stride, int count) noexcept nogil:
    """At most LANES values."""
    cdef vec v = zero()
    cdef int k
    if stored is int64_t:
        return from_integers(to_bits(
            load_first(<const double*>values, count) if stride == sizeof(int64_t) else
            widened(<const double*>values, stride, count)))
    else:
        for k in range(count):
            (<double*>&v)[k] = <double>(<const stored*>(<const char*>values + k * stride))[0]
        return v


cdef inline mask may_be_rounded(const stored* values, vec v) noexcept nogil:
    if stored is int64_t or stored is uint64_t:
        return less(splat(9007199254740991.0), magnitude(v))  # 2**53 - 1
    else:
        return positive(zero())


cdef inline bint widen_rows(const stored* values, const Patch* patch, Py_ssize_t stride,
                            double* out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t _, j, whole = patch.columns // LANES * LANES, row_stride = patch.row_stride
    # What is wanted next lies below a patch, or further along a single long run.
    cdef bint run = patch.rows == 1 and patch.columns >= 512
    cdef Py_ssize_t ahead = (not run) * row_stride * patch.rows or min(512 * stride, 8192)
    cdef int rest = patch.columns - whole
    cdef mask rounded = positive(zero())
    cdef const char* at
    cdef vec v
    for _ in range(patch.rows):
        at = <const char*>values
        for j from 0 <= j < whole by LANES:
            prefetch(at + ahead)
            if stride != sizeof(stored):
                prefetch(at + ahead + LANES // 2 * stride)
            v = widened(<const stored*>at, stride, LANES)
            store(out + j, v)
            rounded |= may_be_rounded(values, v)
            at += LANES * stride
        if rest:
            prefetch(at + ahead)
            v = widened(<const stored*>at, stride, rest)
            store_first(out + whole, v, rest)
            rounded |= may_be_rounded(values, v)
        values = <const stored*>(<const char*>values + row_stride)
        out += width
    return any_lane(rounded)


cdef bint widen_as(const stored* values, const Patch* patch, double* out,
                   Py_ssize_t width) noexcept nogil:
    if patch.column_stride == sizeof(stored):
        return widen_rows(values, patch, sizeof(stored), out, width)
    if patch.column_stride == 2 * sizeof(stored):
        return widen_rows(values, patch, 2 * sizeof(stored), out, width)
    return widen_rows(values, patch, patch.column_stride, out, width)


cdef bint widen_small(const small* values, const Patch* patch, bint half, double* out,
                      Py_ssize_t width) noexcept nogil:
    """A vector holds many more of these than of doubles, so the compiler shapes the loops."""
    cdef Py_ssize_t _, j, count = patch.columns, step = patch.column_stride // <int>sizeof(small)
    for _ in range(patch.rows):
        if step != 1:
            for j in range(count):
                out[j] = from_half(values[j * step]) if half else values[j * step]
        elif small is uint16_t and half:
            for j in range(count):
                out[j] = from_half(values[j])
        else:
            for j in range(count):
                out[j] = values[j]
        values, out = <const small*>(<const char*>values + patch.row_stride), out + width
    return False


cdef inline void blank_few(const uint8_t* valid, size_t bit, Py_ssize_t count, double* out,
                           Py_ssize_t step) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        if not valid[(bit + i) // 8] >> (bit + i) % 8 & 1:
            out[i * step] = NAN


cdef void widen_nullable(const Patch* patch, double* out, Py_ssize_t width) noexcept nogil:
    """The values are one column, which a patch may have as its one row."""
    cdef const Nullable* source = <const Nullable*>patch.kind
    cdef const uint8_t* valid = source.valid
    cdef Patch plain = patch[0]
    plain.kind = source.kind
    widen(&plain, out, width)
    cdef size_t bit = source.first_bit + (patch.data - source.data) // size_of(source.kind)
    if patch.rows > 1:
        blank_few(valid, bit, patch.rows, out, width)
        return
    cdef Py_ssize_t i, k, head = min(patch.columns, <Py_ssize_t>(-bit % 8))
    cdef Py_ssize_t tail = patch.columns - (patch.columns - head) % 8
    blank_few(valid, bit, head, out, 1)
    for i from head <= i < tail by 8:
        for k from 0 <= k < 8 by LANES:
            store(out + i + k, or_nan(lanes_in(valid[(bit + i) // 8] >> k), load(out + i + k)))
    blank_few(valid, bit + tail, patch.columns - tail, out + tail, 1)


cdef bint widen(const Patch* patch, double* out, Py_ssize_t width) noexcept nogil:
    """Copy a patch into rows `width` apart. Return whether a value may have been rounded."""
    cdef Kind kind = patch.kind
    if kind > SPLIT:
        widen_nullable(patch, out, width)
        return False
    if kind == FLOAT64 or kind == SPLIT:
        return widen_as(<const double*>patch.data, patch, out, width) or kind == SPLIT
    if kind == FLOAT32:
        return widen_as(<const float*>patch.data, patch, out, width)
    if kind == INT8:
        return widen_small(<const int8_t*>patch.data, patch, False, out, width)
    if kind == INT16:
        return widen_small(<const int16_t*>patch.data, patch, False, out, width)
    if kind == INT32:
        return widen_as(<const int32_t*>patch.data, patch, out, width)
    if kind == INT64:
        return widen_as(<const int64_t*>patch.data, patch, out, width)
    if kind == UINT8:
        return widen_small(<const uint8_t*>patch.data, patch, False, out, width)
    if kind == UINT16 or kind == FLOAT16:
        return widen_small(<const uint16_t*>patch.data, patch, kind == FLOAT16, out, width)
    if kind == UINT32:
        return widen_as(<const uint32_t*>patch.data, patch, out, width)
    return widen_as(<const uint64_t*>patch.data, patch, out, width)


cdef inline double rounding_of(const char* value, Kind kind) noexcept nogil:
    """What `widen` dropped from a 64-bit integer or a split value."""
    if kind == SPLIT:
        return (<const double*>value)[1]
    cdef uint64_t bits = (<const uint64_t*>value)[0]
    cdef int64_t low = bits & 0x7ff  # without these bits the rest fits a float64
    if kind == INT64:
        return (<double>(<int64_t>bits - low) - <double><int64_t>bits) + low
    return (<double>(bits - low) - <double>bits) + low
