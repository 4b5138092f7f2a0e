# A centre for each column, which is applied as its values are read.

cdef enum:
    PLAIN_SHIFT = 2048  # the columns of `no_shift`


cdef struct Shift:
    # A `Centre` per column, applied on the way in.
    double* scale
    double* origin
    double* offset


cdef Shift shift_in(object array, Py_ssize_t columns) except *:
    cdef double* data = doubles(array, 3 * columns)
    return Shift(data, data + columns, data + 2 * columns)


cdef double ONES[PLAIN_SHIFT]
cdef double ZEROS[PLAIN_SHIFT]
fill_with(1, ONES, PLAIN_SHIFT)


cdef inline Shift no_shift() noexcept nogil:
    return Shift(&ONES[0], &ZEROS[0], &ZEROS[0])


cdef Shift no_shift_for(Py_ssize_t columns, Arena arena) except *:
    if columns <= PLAIN_SHIFT:
        return no_shift()
    cdef double* values = arena.zeros(2 * columns)
    fill_with(1, values, columns)
    return Shift(values, values + columns, values + columns)


cdef inline Shift shift_from(Shift shift, Py_ssize_t column) noexcept nogil:
    return Shift(shift.scale + column, shift.origin + column, shift.offset + column)


cdef inline Centre load_centre(Shift shift, Py_ssize_t column, int count) noexcept nogil:
    return Centre(load_first(shift.scale + column, count), load_first(shift.origin + column, count),
                  load_first(shift.offset + column, count))


cdef inline void store_centre(Shift shift, Py_ssize_t column, Centre centre,
                              int count) noexcept nogil:
    store_first(shift.scale + column, centre.scale, count)
    store_first(shift.origin + column, centre.origin, count)
    store_first(shift.offset + column, centre.offset, count)


cdef inline Centre column_centre(Shift shift, Py_ssize_t column) noexcept nogil:
    return Centre(splat(shift.scale[column]), splat(shift.origin[column]),
                  splat(shift.offset[column]))


cdef inline Centre no_centre() noexcept nogil:
    return Centre(splat(1), zero(), zero())


cdef inline vec centred(vec x, Centre centre) noexcept nogil:
    return muladd(x, centre.scale, -centre.origin) - centre.offset


cdef inline vec centred_part(const real* values, Py_ssize_t at, int count,
                             Centre centre) noexcept nogil:
    return centred(load_first_reals(<const real*>(<const char*>values + at), count), centre)
