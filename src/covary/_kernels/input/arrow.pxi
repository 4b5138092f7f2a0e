# Columns of numbers borrowed through Arrow's C stream interface, which polars and PyArrow offer:
# https://arrow.apache.org/docs/format/CStreamInterface.html

from cpython.buffer cimport PyBuffer_FillInfo
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.string cimport strchr

cdef object frombuffer
from numpy import frombuffer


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


# In the order of the kinds.
cdef const char* ARROW_FORMATS = b"gfecsilCSIL"
cdef list BUFFER_FORMATS = b"d f e b h i q B H I Q".split()
cdef list NUMPY_TYPES = [dtype(code) for code in "f8 f4 f2 i1 i2 i4 i8 u1 u2 u4 u8".split()]


@cython.final
cdef class Loan:
    """Some rows of a stream, whose memory stays where it is for as long as this object lives."""
    cdef ArrowArray array

    def __dealloc__(self):
        if self.array.release != NULL:
            self.array.release(&self.array)


@cython.final
@cython.no_gc
cdef class Borrowed:
    """A chunk of one column. A `Table` takes it in place of an array, and reads a null as NaN."""
    cdef Loan loan
    cdef Py_ssize_t rows, itemsize
    cdef Nullable values  # `valid` is NULL if there are no nulls

    @property
    def dtype(self):
        return NUMPY_TYPES[self.values.kind]

    def __len__(self):
        return self.rows

    def __getbuffer__(self, Py_buffer* view, int flags):
        if self.values.valid != NULL:
            raise BufferError("a buffer cannot show nulls")
        self.lend(view, flags)
        view.format = <bytes>BUFFER_FORMATS[self.values.kind]

    def array(self):
        """In place, unless there are nulls to be made NaN."""
        if self.values.valid == NULL:
            return frombuffer(self, NUMPY_TYPES[self.values.kind])
        filled = empty(self.rows)
        cdef Patch run = Patch(self.values.data, 1, self.rows, 0, self.itemsize, self.kind())
        widen(&run, doubles(filled, self.rows), 0)
        return filled.astype(self.dtype) if self.values.kind in (FLOAT32, FLOAT16) else filled

    cdef inline Kind kind(self) noexcept:
        return self.values.kind if self.values.valid == NULL else <Kind>&self.values

    cdef int lend(self, Py_buffer* view, int flags) except -1:
        PyBuffer_FillInfo(view, self, self.values.data, self.rows * self.itemsize, True, flags)
        view.itemsize, view.shape, view.strides = self.itemsize, &self.rows, &self.itemsize
        return 0

    cdef bint may_round(self) noexcept:
        cdef double spare[RUN]
        cdef Py_ssize_t row
        cdef Patch run
        for row from 0 <= row < self.rows by 256:
            run = Patch(self.values.data + row * self.itemsize, 1, min(self.rows - row, 256), 0,
                        self.itemsize, self.values.kind)
            if widen(&run, spare, 0):
                return True
        return False


cdef Borrowed borrow_chunk(Loan loan, const ArrowSchema* field, const ArrowArray* array):
    """None unless these are plain numbers. Metadata may give them another meaning."""
    cdef const char* code = strchr(ARROW_FORMATS, field.format[0])
    if code == NULL or field.dictionary != NULL or field.metadata != NULL:
        return None
    cdef Borrowed chunk = Borrowed.__new__(Borrowed)
    cdef Kind kind = code - ARROW_FORMATS
    cdef Py_ssize_t first = array.offset + (loan.array.offset if array != &loan.array else 0)
    chunk.loan, chunk.rows, chunk.itemsize = loan, loan.array.length, size_of(kind)
    chunk.values.data = <char*>array.buffers[1] + first * chunk.itemsize
    chunk.values.kind, chunk.values.first_bit = kind, first
    if array.null_count:
        chunk.values.valid = <const uint8_t*>array.buffers[0]
    if <size_t>chunk.values.data & (chunk.itemsize - 1):
        return None
    # What 64-bit integers lose as float64 is made good only in chunks without nulls.
    if chunk.values.valid != NULL and kind in (INT64, UINT64) and chunk.may_round():
        return None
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


def view_polars(list columns, frozenset plain_types):
    """A block or None for each of polars' compiled series, as `borrow` gives. Asking for an array
    takes a third of the time of a stream, but hides the nulls."""
    cdef list blocks = []
    if columns and not hasattr(columns[0], "__arrow_c_stream__"):
        return [None] * len(columns)  # before polars 1.3, a view of dates can crash
    for column in columns:
        view = None if column.null_count() else column.to_numpy_view()
        if view is None and type(column.dtype()) in plain_types:  # a stream of objects can abort
            view = borrow(column.__arrow_c_stream__(), False)[0]
        elif view is not None and (view.ndim != 1 or view.dtype not in PLAIN_TYPES):
            view = None
        blocks.append(view)
    return blocks
