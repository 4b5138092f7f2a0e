# Working memory, and checked access to the arrays that Python allocates.

cdef enum:
    CACHE_LINE = 64


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    return (count + step - 1) // step * step


cdef inline Py_ssize_t panel_width(Py_ssize_t columns) noexcept nogil:
    """A row length in whole vectors. Long rows get an odd number of cache lines, so that
    the values of one column do not all compete for one cache set."""
    return round_up(columns, LANES) if columns < 64 else round_up(columns, 8) | 8


@cython.final
cdef class Arena:
    """Aligned scratch memory that lives as long as this object."""
    cdef void* latest  # each block starts with the address of the one before

    cdef double* take(self, Py_ssize_t doubles) except NULL:
        cdef void** block = <void**>malloc(doubles * sizeof(double) + 2 * CACHE_LINE)
        if block == NULL:
            raise MemoryError(f"cannot allocate {doubles * 8 / 2**30:.3g} GiB of working memory")
        block[0], self.latest = self.latest, block
        return <double*>((<size_t>block + CACHE_LINE) & ~<size_t>(CACHE_LINE - 1))

    cdef void* array(self, Py_ssize_t count, size_t item_size) except NULL:
        return self.take(count * item_size // sizeof(double) + 1)

    cdef double* zeros(self, Py_ssize_t doubles) except NULL:
        return <double*>memset(self.take(doubles), 0, doubles * sizeof(double))

    def __dealloc__(self):
        cdef void* block
        while self.latest:
            block, self.latest = self.latest, (<void**>self.latest)[0]
            free(block)


cdef double* doubles(object array, Py_ssize_t count) except NULL:
    """The data of a C-contiguous float64 array of at least `count` values.

    A typed memoryview would do, but costs as much as summarising a thousand values.
    """
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef double* data = <double*>view.buf
    cdef bint fits = view.itemsize == sizeof(double) and view.len >= count * view.itemsize
    PyBuffer_Release(&view)
    if not fits:
        raise BufferError(f"expected at least {count} float64 values")
    return data


def all_finite(array):
    """`np.isfinite(array).all()` for contiguous float64, in a tenth of the time of that call."""
    cdef Py_ssize_t i, size = array.size
    cdef const double* values = doubles(array, size)
    for i in range(size):
        if values[i] - values[i] != 0:
            return False
    return True
