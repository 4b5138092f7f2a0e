# What a loop needs to run in float64 or in float32 vectors. `like` only says which.

cdef inline vector lanes_of(const real* values, int count, const vector* like) noexcept nogil:
    if vector is vec:
        return load_first_reals(values, count)
    else:
        return load_first_singles(<const float*>values, count)


cdef inline vector entries(const char* array, Py_ssize_t i, int count,
                           const vector* like) noexcept nogil:
    """Of an array that is in the vectors' precision."""
    return lanes_of(<const double*>array + i, count, like) if vector is vec else lanes_of(
        <const float*>array + i, count, like)


cdef inline vector entry_splat(const char* array, Py_ssize_t i, const vector* like) noexcept nogil:
    if vector is vec:
        return splat((<const double*>array)[i])
    else:
        return splat_float((<const float*>array)[i])


cdef inline void add_times(vector* running, vector a, vector b) noexcept nogil:
    if vector is vec:
        running[0] = muladd(a, b, running[0])
    else:
        running[0] = muladd_float(a, b, running[0])


cdef inline vector row_totals(const vector* sums) noexcept nogil:
    """As `totals`. Working on copies leaves the sums in registers."""
    cdef vec square[LANES]
    cdef vector each
    cdef int k
    for k in range(LANES):
        each = sums[k]
        square[k] = load(<double*>&each) if vector is vec else load_floats(<float*>&each)
        if vector is fvec and FLOAT_LANES > LANES:
            square[k] += load_floats(<float*>&each + LANES)
    if vector is vec:
        return totals(square)
    else:
        store_floats(<float*>&each, totals(square))
        return each
