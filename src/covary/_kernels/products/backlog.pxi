# Small batches of rows, copied end to end until they are enough to be worth factoring.

@cython.final
cdef class Backlog:
    """It only grows, so its first so many rows can be read at any time."""
    cdef readonly object values, weights  # which are None while there have been none
    cdef readonly object rounding  # the coarsest that each column has had
    cdef readonly Py_ssize_t count, capacity

    def __cinit__(self, Py_ssize_t capacity, Py_ssize_t columns):
        self.capacity = capacity
        self.values, self.rounding = empty((capacity, columns)), zeros(columns)

    @cython.critical_section
    def append(self, Py_ssize_t start, Table table not None, Table weights, bint omit):
        """Add the rows that count to the first `start`, and return the new count. None if others
        have taken their place, or if they are not all finite and exact as float64."""
        cdef Py_ssize_t n = table.rows, q = table.columns, kept = n
        cdef double* rows = doubles(self.values, (start + n) * q) + start * q
        cdef Arena arena = Arena()
        if start != self.count or read_rounded(table, 0, n, 0, q, no_shift_for(q, arena), rows, q):
            return None
        if weights is not None and self.weights is None:
            self.weights = empty(self.capacity + LANES)
            fill_with(1, doubles(self.weights, start), start)
        cdef double* weight = arena.take(n + LANES) if self.weights is None else doubles(
            self.weights, start + n + LANES) + start
        if self.weights is not None or not all_are_finite(rows, n * q):
            weigh_rows(weights, 0, n, False, NULL, 0, 0, weight)
            kept = close_up(rows, weight, n, q, omit)
        if kept < 0:
            return None
        if kept:
            self.note_rounding(table)
        self.count += kept
        return self.count

    cdef int note_rounding(self, Table table) except -1:
        cdef Py_ssize_t j, q = table.columns
        rounding = table.rounding()
        cdef double* coarsest = doubles(self.rounding, q)
        cdef const double* given = doubles(rounding, q)
        for j in range(q):
            coarsest[j] = max(coarsest[j], given[j])


cdef Py_ssize_t close_up(double* rows, double* weights, Py_ssize_t n, Py_ssize_t q,
                         bint omit) noexcept nogil:
    """Drop the rows that have no weight or are omitted. Return how many are left, or -1 if one of
    those is not finite."""
    cdef Py_ssize_t i, kept = 0
    for i in range(n):
        if weights[i] and all_are_finite(rows + i * q, q):
            if kept < i:
                memcpy(rows + kept * q, rows + i * q, q * sizeof(double))
            weights[kept] = weights[i]
            kept += 1
        elif weights[i] and not (omit and has_nan(rows + i * q, q)):
            return -1
    return kept


cdef inline bint has_nan(const double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        if values[i] != values[i]:
            return True
    return False
