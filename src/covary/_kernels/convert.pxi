# Values of any stored type, as float64.

ctypedef fused real:
    double
    float

ctypedef fused stored:
    double
    float
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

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


cdef inline bint widen_run(const stored* values, Py_ssize_t stride, Py_ssize_t count, bint half,
                           double* out) noexcept nogil:
    cdef uint64_t high_bits = 0
    cdef stored value
    cdef Py_ssize_t i
    for i in range(count):
        value = (<const stored*>(<const char*>values + i * stride))[0]
        if stored is uint16_t:
            out[i] = from_half(value) if half else value
        else:
            out[i] = <double>value
        if stored is int64_t:
            high_bits |= (<uint64_t>value + (<uint64_t>1 << 53)) >> 54
        elif stored is uint64_t:
            high_bits |= value >> 53
    return high_bits != 0


cdef bint widen_as(const stored* values, const Patch* patch, double* out,
                   Py_ssize_t width) noexcept nogil:
    cdef bint rounded = False, half = patch.kind == FLOAT16
    cdef Py_ssize_t i, count = patch.columns, stride = patch.column_stride
    cdef Py_ssize_t line, ahead = patch.row_stride * patch.rows or count * stride
    for i in range(patch.rows):
        prefetch(<const char*>values + ahead)
        for line in range(64, count * stride if stride <= 16 else 0, 64):
            prefetch(<const char*>values + ahead + line)
        if count < 8:  # too few to repay the start of a vectorised loop
            rounded |= widen_run(values, stride, count & 7, half, out + i * width)
        elif stride != sizeof(stored):
            rounded |= widen_run(values, stride, count, half, out + i * width)
        elif stored is uint16_t and half:
            widen_run(values, sizeof(stored), count, True, out + i * width)
        else:
            rounded |= widen_run(values, sizeof(stored), count, False, out + i * width)
        values = <const stored*>(<const char*>values + patch.row_stride)
    return rounded


cdef int64_t TO_SIGN_BIT[8]
TO_SIGN_BIT[:] = [63, 62, 61, 60, 59, 58, 57, 56]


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
    cdef mask nulls
    blank_few(valid, bit, head, out, 1)
    for i from head <= i < tail by 8:
        nulls = to_bits(zero()) + ~<int64_t>valid[(bit + i) // 8]
        for k from 0 <= k < 8 by LANES:
            store(out + i + k, choose((nulls << (<const mask*>(TO_SIGN_BIT + k))[0]) >> 63,
                                      splat(NAN), load(out + i + k)))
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
        return widen_as(<const int8_t*>patch.data, patch, out, width)
    if kind == INT16:
        return widen_as(<const int16_t*>patch.data, patch, out, width)
    if kind == INT32:
        return widen_as(<const int32_t*>patch.data, patch, out, width)
    if kind == INT64:
        return widen_as(<const int64_t*>patch.data, patch, out, width)
    if kind == UINT8:
        return widen_as(<const uint8_t*>patch.data, patch, out, width)
    if kind == UINT16 or kind == FLOAT16:
        return widen_as(<const uint16_t*>patch.data, patch, out, width)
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
