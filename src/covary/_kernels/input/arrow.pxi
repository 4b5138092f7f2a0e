# Columns of numbers borrowed through Arrow's C stream interface, which polars and PyArrow offer:
# https://arrow.apache.org/docs/format/CStreamInterface.html

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.string cimport strchr

cdef extern from "Python.h":
    bint PyObject_GC_IsTracked(object)
    void PyObject_GC_UnTrack(void*)


cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags, n_children
    ArrowSchema** children
    ArrowSchema* dictionary
    void (*release)(ArrowSchema*) noexcept
    void* private_data


cdef struct ArrowArray:
    int64_t length, null_count, offset, n_buffers, n_children
    const void** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void (*release)(ArrowArray*) noexcept
    void* private_data


cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept
    const char* (*get_last_error)(ArrowArrayStream*) noexcept
    void (*release)(ArrowArrayStream*) noexcept
    void* private_data


cdef const char* ARROW_FORMATS = b"gfecsilCSIL"  # in the order of the kinds


@cython.final
cdef class Loan:
    """Some rows of a stream, whose memory stays where it is for as long as this object lives."""
    cdef ArrowArray array

    def __dealloc__(self):
        if self.array.release != NULL:
            self.array.release(&self.array)


@cython.final
@cython.no_gc
cdef class WithNulls:
    """A chunk of one column. A `Table` takes it in place of an array, and reads a null as NaN."""
    cdef np.ndarray stored  # with anything at all where the nulls are
    cdef Nullable values

    def __len__(self):
        return len(self.stored)

    def array(self):
        """A copy with NaN for the nulls."""
        cdef Patch run = turned(patch_of(self.stored))
        filled, run.kind = empty(run.columns), <Kind>&self.values
        widen(&run, doubles(filled, run.columns), 0)
        narrow = self.values.kind in (FLOAT32, FLOAT16)
        return filled.astype(self.stored.dtype) if narrow else filled


cdef bint may_round(np.ndarray column) except -1:
    cdef double spare[RUN]
    cdef Patch run = turned(patch_of(column))
    cdef Py_ssize_t left = run.columns
    while left:
        run.columns = min(left, <Py_ssize_t>RUN)
        if widen(&run, spare, 0):
            return True
        run.data, left = run.data + RUN * run.column_stride, left - run.columns
    return False


cdef borrow_chunk(Loan loan, const ArrowSchema* field, const ArrowArray* array):
    """None unless these are plain numbers. Metadata may give them another meaning."""
    cdef const char* code = strchr(ARROW_FORMATS, field.format[0])
    if code == NULL or field.dictionary != NULL or field.metadata != NULL:
        return None
    cdef Kind kind = code - ARROW_FORMATS
    cdef Py_ssize_t first = array.offset + (loan.array.offset if array != &loan.array else 0)
    cdef char* data = <char*>array.buffers[1] + first * size_of(kind)
    cdef np.npy_intp rows = loan.array.length
    stored = view_of(loan, data, 1, &rows, kind, np.NPY_ARRAY_CARRAY_RO)
    if not is_readable(stored):
        return None
    if not array.null_count or array.buffers[0] == NULL:
        return stored
    # What 64-bit integers lose as float64 is made good only in chunks without nulls.
    if kind in (INT64, UINT64) and may_round(stored):
        return None
    cdef WithNulls chunk = WithNulls.__new__(WithNulls)
    chunk.stored, chunk.values = stored, Nullable(data, kind, <uint8_t*>array.buffers[0], first)
    return chunk


cdef int check_stream(ArrowArrayStream* stream, int status) except -1:
    cdef const char* cause
    if status:
        cause = stream.get_last_error(stream)
        raise OSError(status, "" if cause == NULL else cause.decode("utf-8", "replace"))
    return 0


def borrow(capsule, bint table):
    """A block for each column of a table's stream, or for the one of a column's stream.
    It is None for a column that cannot be read in place, and if there are no rows."""
    cdef ArrowArrayStream* stream = <ArrowArrayStream*>PyCapsule_GetPointer(
        capsule, "arrow_array_stream")
    cdef ArrowSchema schema
    cdef Py_ssize_t j, chunks = 0
    cdef Loan loan
    cdef list blocks
    check_stream(stream, stream.get_schema(stream, &schema))
    try:
        blocks = [None] * (schema.n_children if table else 1)
        while True:
            loan = Loan.__new__(Loan)
            check_stream(stream, stream.get_next(stream, &loan.array))
            if loan.array.release == NULL:
                return blocks
            for j in range(len(blocks) if loan.array.length else 0):
                chunk = (borrow_chunk(loan, schema.children[j], loan.array.children[j]) if table
                         else borrow_chunk(loan, &schema, &loan.array))
                if chunks == 0 or chunk is None:
                    blocks[j] = chunk
                elif type(blocks[j]) is list:
                    blocks[j].append(chunk)
                elif blocks[j] is not None:
                    blocks[j] = [blocks[j], chunk]
            chunks += loan.array.length > 0
    finally:
        schema.release(&schema)


def unread(list blocks):
    """The positions of those that are None."""
    return [j for j in range(len(blocks)) if blocks[j] is None]


cdef inline void hide_from_collector(PyObject* owner) noexcept:
    """An array's owner can be in no cycle that Python could free, since it does not look inside
    arrays. Yet a thousand of them would set off collections that take longer than the pass."""
    if owner and PyObject_GC_IsTracked(<object>owner):
        PyObject_GC_UnTrack(owner)


def view_polars(series, Py_ssize_t count, frozenset plain_types):
    """A block or None for each of polars' compiled `series(j)`, as `borrow` gives. Asking for an
    array takes a third of the time of a stream, but hides the nulls."""
    cdef list blocks = []
    if not count:
        return blocks
    kind = type(series(0))  # one that lacks any of these is too old to be viewed safely
    null_count, to_view, lend = kind.null_count, kind.to_numpy_view, kind.__arrow_c_stream__
    for j in range(count):
        column = series(j)
        view = None if null_count(column) else to_view(column)
        if view is None and type(column.dtype()) in plain_types:  # a stream of objects can abort
            view = borrow(lend(column), False)[0]
        elif not is_readable(view) or (<np.ndarray>view).ndim != 1:
            view = None
        else:
            hide_from_collector(np.PyArray_BASE(view))
        blocks.append(view)
    return blocks
