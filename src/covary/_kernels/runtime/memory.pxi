# Working memory.

cdef extern from "<stdatomic.h>" nogil:
    ctypedef int atomic_int
    int atomic_load(atomic_int*)
    void atomic_store(atomic_int*, int)
    int atomic_exchange(atomic_int*, int)
    int atomic_fetch_add(atomic_int*, int)
    bint atomic_compare_exchange_strong(atomic_int*, int*, int)

cdef extern from *:
    const int COVARY_SLABS  # none in a checked build, where each block needs its own guards

cdef enum:
    CACHE_LINE = 64
    SLAB = 1 << 21  # bytes
    GAP = 512  # values between two threads' memory: a prefetcher takes lines from all of a page


cdef struct Slab:
    # Memory that is kept between calls. malloc would hand it back to the system each time, and
    # faulting it in again takes longer than a pass over 100,000 values.
    atomic_int taken
    char* bytes

cdef Slab slabs[4]


cdef inline Py_ssize_t divide_up(Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    return (count + step - 1) // step


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    return divide_up(count, step) * step


cdef inline int lanes_left(Py_ssize_t count) noexcept nogil:
    return <int>min(count, <Py_ssize_t>LANES)


cdef inline Py_ssize_t panel_width(Py_ssize_t columns) noexcept nogil:
    """A row length in whole vectors. Long rows get an odd number of cache lines, so that
    the values of one column do not all compete for one cache set."""
    return round_up(columns, LANES) if columns < 64 else round_up(columns, 8) | 8


cdef inline double* next_line(void* address) noexcept:
    return <double*>((<size_t>address + CACHE_LINE) & ~<size_t>(CACHE_LINE - 1))


@cython.final
cdef class Arena:
    """Aligned scratch memory that lives as long as this object."""
    cdef Slab* slab
    cdef Py_ssize_t used
    cdef void* latest  # of the blocks that did not fit; each starts with the one before's address

    def __cinit__(self, bint brief=True):
        for i in range(COVARY_SLABS * brief):
            if not atomic_exchange(&slabs[i].taken, True):
                self.slab = &slabs[i]
                self.slab.bytes = self.slab.bytes or <char*>malloc(SLAB + CACHE_LINE)
                break

    cdef double* take(self, Py_ssize_t doubles) except NULL:
        cdef Py_ssize_t size = doubles * sizeof(double)
        if self.slab and self.slab.bytes and size <= SLAB - self.used:
            size, self.used = self.used, self.used + round_up(size, CACHE_LINE)
            return next_line(self.slab.bytes) + size // sizeof(double)
        cdef void** block = <void**>malloc(size + CACHE_LINE)
        if block == NULL:
            raise MemoryError(f"cannot allocate {size / 2.0**30:.3g} GiB of working memory")
        block[0], self.latest = self.latest, block
        return next_line(block)

    cdef int leave_gap(self) except -1:
        self.take(GAP)

    cdef void* array(self, Py_ssize_t count, size_t item_size) except NULL:
        return self.take(count * item_size // sizeof(double) + 1)

    cdef double* zeros(self, Py_ssize_t doubles) except NULL:
        return <double*>memset(self.take(doubles), 0, doubles * sizeof(double))

    def __dealloc__(self):
        cdef void* block
        while self.latest:
            block, self.latest = self.latest, (<void**>self.latest)[0]
            free(block)
        if self.slab:
            atomic_store(&self.slab.taken, False)


cdef inline void fill_with(double value, double* out, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = value


cdef inline bint all_are_finite(const double* values, Py_ssize_t count) noexcept nogil:
    cdef words spoiled = splat_word(0)
    cdef Py_ssize_t i
    cdef vec x
    for i from 0 <= i < count by LANES:
        x = load_first(values + i, lanes_left(count - i))
        spoiled |= to_bits(x - x)
    return not any_lane(~equal(from_bits(spoiled), zero()))


def all_finite(np.ndarray array not None):
    """`np.isfinite(array).all()` for contiguous float64, in a tenth of the time of that call."""
    cdef Py_ssize_t size = np.PyArray_SIZE(array)
    return all_are_finite(doubles(array, size), size)
